"""The penalty of smooths and independent random effects: S(ρ) = Σ exp(ρⱼ) Pⱼ, plus a part that is given.

So Sⱼ = exp(ρⱼ) Pⱼ, and Sⱼₖ is Sⱼ if j = k and zero otherwise.

Each Pⱼ is a weighted sum of squares along *directions*. Nearly always the design makes the directions the
coefficients themselves, so that S is diagonal and stays exact however far the smoothing parameters spread.
Penalties that cannot be diagonalised together are *coupled*, and get extra directions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.fit.coupling import Coupling, Projection, weighted_square
from gamformula.fit.penalty import Components, Multiple, Penalty, Squares, TotalPenalty
from gamformula.fit.ranges import RangeFinder, Ranges
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, diagonal_matrix
from gamformula.matrix import PenaltyMatrix, Symmetric


@dataclass(frozen=True)
class SmoothingPenalty(Penalty):
    """A sum of penalties, each with a smoothing parameter.

    Attributes
    ----------
    weights : ndarray, shape (parameters, directions)
        What each free smoothing parameter multiplies. The coefficients come first, then `extra`.
    fixed : ndarray, shape (directions,)
        The part whose smoothing parameters are given.
    extra : ndarray
        The extra directions, as rows over the first coefficients.
    coupled : tuple of (slice, slice)
        For each term with extra directions, its rows and columns in `extra`.
    cone : ndarray, optional
    terms : tuple of slice
        Each term's coefficients. Only the search needs them.
    floors : ndarray, optional
        The least value of each smoothing parameter, whose penalty is part of `fixed`. So λⱼ is that plus exp(ρⱼ).
    """

    weights: Array
    fixed: Array
    extra: Array
    coupled: tuple[tuple[slice, slice], ...] = ()
    cone: Array | None = None
    terms: tuple[slice, ...] = ()
    floors: Array | None = None

    @classmethod
    def none(cls, size: int) -> Self:
        """Return the penalty of a model that has none."""
        return cls(np.zeros((0, size)), np.zeros(size), np.zeros((0, 0)))

    @cached_property
    def count(self) -> int:
        return len(self.weights)

    @cached_property
    def size(self) -> int:
        return len(self.fixed) - len(self.extra)

    @cached_property
    def diagonal_part(self) -> Array:
        """The coefficients that are penalised as directions of their own."""
        return np.flatnonzero((self.weights.sum(axis=0) + self.fixed)[: self.size])

    @cached_property
    def penalised(self) -> Array:
        mask = np.zeros(self.size, dtype=bool)
        mask[self.diagonal_part] = True
        for _, columns in self.coupled:
            mask[columns] = True
        return mask

    @cached_property
    def log_determinant_at_zero(self) -> Taylor | None:
        """log|S|₊ at ρ = 0, if it is linear in ρ. It is when no direction has two penalties, as in most models."""
        every = np.vstack([self.weights, self.fixed])
        if self.coupled or np.count_nonzero(every) > len(self.diagonal_part):
            return None
        ranks = np.count_nonzero(self.weights, axis=1).astype(float)
        return Taylor(np.log(every[every != 0]).sum(), ranks, np.zeros((self.count, self.count)))

    @cached_property
    def couplings(self) -> list[Coupling]:
        """Each coupled term's own directions."""
        return [Coupling(rows, columns, self.extra[rows, columns].copy()) for rows, columns in self.coupled]

    def at(self, log_sp: Array) -> "WeightedSum":
        return WeightedSum(self, log_sp)

    def above(self, floors: Array) -> Self:
        """Return the penalty whose smoothing parameters cannot fall below some values."""
        return (
            replace(self, fixed=self.fixed + floors @ self.weights, floors=floors) if floors.any() else self
        )

    def smoothing_parameters(self, log_sp: Array) -> Array:
        return np.exp(log_sp) if self.floors is None else self.floors + np.exp(log_sp)

    def components(self, log_sp: Array) -> Components:
        shares = np.exp(log_sp) / self.smoothing_parameters(log_sp)
        return Components(-np.diag(shares), np.ones(self.count, dtype=bool))

    def ranges(self, information: Symmetric) -> Ranges:
        precision = np.abs(self.diagonal_of(information))
        if self.coupled:
            precision[self.size :] /= np.sum(self.extra**2, axis=1) ** 2
        return self._range_finder(precision)

    @cached_property
    def _range_finder(self) -> RangeFinder:
        return RangeFinder(self.weights)

    @cached_property
    def same_term(self) -> Array:
        on_coefficients, on_extra = np.hsplit(self.weights, [self.size])
        touched = on_coefficients > 0
        for rows, columns in self.coupled:
            touched[:, columns] |= on_extra[:, rows].any(axis=1, keepdims=True)
        owners = np.array([touched[:, term].any(axis=1) for term in self.terms])
        return owners.T @ owners

    def leaves_free(self, vanished: Array) -> bool:
        remaining = self.weights[~vanished].sum(axis=0) + self.fixed
        freed = self.weights[vanished].any(axis=0) & (remaining == 0)
        if freed[: self.size].any():
            return True
        for rows, columns in self.coupled:
            directions = self.extra[rows, columns][remaining[self.size :][rows] > 0]
            width = directions.shape[1]
            if len(directions) < width or np.linalg.matrix_rank(directions) < width:
                return True
        return False

    def along(self, vectors: Array) -> Array:
        """Return the components of coefficient vectors along the directions."""
        if not self.coupled:
            return vectors
        return np.concatenate([vectors, *(own.directions @ vectors[own.columns] for own in self.couplings)])

    def combine(self, components: Array) -> Array:
        """Apply the transpose of `along`."""
        if not self.coupled:
            return components
        vectors = components[: self.size].copy()
        for own in self.couplings:
            vectors[own.columns] += own.directions.T @ components[self.size :][own.rows]
        return vectors

    def diagonal_of(self, matrix: Symmetric) -> Array:
        """Return the quadratic form of a matrix in each direction."""
        if not self.coupled:
            return matrix.diagonal()
        forms = [
            np.vecdot(own.directions @ matrix.block(own.columns), own.directions) for own in self.couplings
        ]
        return np.concatenate([matrix.diagonal(), *forms])

    def dense_part(self, weights: Array) -> Array | None:
        """Return the sum of the extra directions' weighted squares, unless it is zero."""
        if not weights.any():
            return None
        dense = np.zeros((self.extra.shape[1],) * 2)
        for own in self.couplings:
            dense[own.columns, own.columns] = weighted_square(own.directions, weights[own.rows])
        return dense


class WeightedSum(TotalPenalty):
    """S at given smoothing parameters. The rows of `parts` are the weights of each Sⱼ on the directions.

    Products go by way of the directions, as the entries of a coupled S lose its weak parts to rounding.
    """

    def __init__(self, penalty: SmoothingPenalty, log_sp: Array) -> None:
        multipliers = np.exp(log_sp)
        self._penalty, self._log_sp = penalty, log_sp
        self._parts = multipliers[:, None] * penalty.weights
        self._total = multipliers.dot(penalty.weights) + penalty.fixed
        self.count, self.cone = penalty.count, penalty.cone
        size = penalty.size
        dense = penalty.dense_part(self._total[size:]) if penalty.coupled else None
        self.matrix = PenaltyMatrix(self._total[:size], dense)

    def __matmul__(self, coefficients: Array) -> Array:
        return self._penalty.combine(self._total * self._penalty.along(coefficients))

    def roughness(self, coefficients: Array) -> Array:
        components = self._penalty.along(coefficients)
        return self._total.dot(components * components)

    def trace(self, matrix: Symmetric) -> float:
        return self._total.dot(self._penalty.diagonal_of(matrix))

    def root(self, term: slice) -> Array:
        penalty = self._penalty
        roots = [np.diag(np.sqrt(self._total[term]))]
        for rows, _ in self._coupled_within(term):
            roots.append(np.sqrt(self._total[penalty.size :][rows, None]) * penalty.extra[rows, term])
        return np.vstack(roots)

    def with_diagonal(self, term: slice, diagonal: Array) -> Penalty:
        penalty, fixed = self._penalty, self._total.copy()
        fixed[term] = diagonal
        for rows, _ in self._coupled_within(term):
            fixed[penalty.size :][rows] = 0
        return SmoothingPenalty(np.zeros((0, len(fixed))), fixed, penalty.extra, penalty.coupled)

    def _coupled_within(self, term: slice) -> list[tuple[slice, slice]]:
        return [
            (rows, columns)
            for rows, columns in self._penalty.coupled
            if term.start <= columns.start < term.stop
        ]

    def derivative_products(self, coefficients: Array) -> Array:
        return self._penalty.combine((self._parts * self._penalty.along(coefficients)).T)

    def second_derivative_forms(self, left: Array, right: Array) -> Array:
        return diagonal_matrix(self._parts.dot(self._penalty.along(left) * self._penalty.along(right)))

    def derivative_traces(self, matrix: Symmetric) -> tuple[Array, Array]:
        traces = self._parts.dot(self._penalty.diagonal_of(matrix))
        return traces, diagonal_matrix(traces)

    def pair_traces(self, first: Symmetric, second: Symmetric) -> Array:
        if self._penalty.coupled:
            return super().pair_traces(first, second)
        return first.diagonal_pair_traces(second, self._parts)

    @cached_property
    def derivatives(self) -> list[PenaltyMatrix]:
        penalty = self._penalty
        diagonals, on_extra = self._parts[:, : penalty.size], self._parts[:, penalty.size :]
        if not penalty.coupled:
            return [PenaltyMatrix(diagonal) for diagonal in diagonals]
        squares = [penalty.dense_part(weights) for weights in on_extra]
        return [PenaltyMatrix(*parts) for parts in zip(diagonals, squares, strict=True)]

    def split_derivatives(self) -> tuple[dict[int, PenaltyMatrix], list[Squares]]:
        penalty = self._penalty
        if not (penalty.coupled and any(own.has_few_directions for own in penalty.couplings)):
            return dict(enumerate(self.derivatives)), []
        diagonals, on_extra = self._parts[:, : penalty.size], self._parts[:, penalty.size :].copy()
        squares = []
        for own in penalty.couplings:
            if own.has_few_directions:
                squares.append(Squares(own.columns, own.directions, on_extra[:, own.rows].copy()))
                on_extra[:, own.rows] = 0
        is_left = diagonals.any(axis=1) | on_extra.any(axis=1)
        left = np.flatnonzero(is_left).tolist()
        return {j: PenaltyMatrix(diagonals[j], penalty.dense_part(on_extra[j])) for j in left}, squares

    def log_determinant(self) -> Taylor:
        """Expand log|S|₊, whose derivatives are tr(S⁻Sⱼ) and tr(S⁻Sⱼₖ) − tr(S⁻SⱼS⁻Sₖ)."""
        if linear := self._penalty.log_determinant_at_zero:
            return Taylor(linear.value + linear.gradient.dot(self._log_sp), linear.gradient, linear.hessian)
        diagonal = self._penalty.diagonal_part
        totals = self._total.take(diagonal)
        shares = self._parts.take(diagonal, 1) / totals
        value, traces, pair_traces = np.log(totals).sum(), shares.sum(axis=1), shares.dot(shares.T)
        for projection, on_term in self._projections if self._penalty.coupled else ():
            own = np.flatnonzero(on_term.any(axis=1))
            first, second = projection.traces(on_term[own])
            value += projection.log_determinant
            traces[own] += first
            pair_traces[np.ix_(own, own)] += second
        return Taylor(value, traces, diagonal_matrix(traces) - pair_traces)

    @cached_property
    def _projections(self) -> list[tuple[Projection, Array]]:
        """For each coupled term, its projection, and each Sⱼ's shares of its directions' weights."""
        size, found = self._penalty.size, []
        for own in self._penalty.couplings:
            totals = self._total[size:][own.rows]
            found.append((own.at(totals), self._parts[:, size:][:, own.rows] / totals))
        return found

    def multiple(self, j: int, largest_rank: int) -> Multiple | None:
        penalty, part = self._penalty, self._parts[j]
        if np.count_nonzero(part) > largest_rank:
            return None
        own = part[: penalty.size].nonzero()[0]
        weights, on_extra = part[own], part[penalty.size :]
        shares = weights / self._total[own]
        if not np.count_nonzero(on_extra):
            return Multiple(own, diagonal_matrix(np.sqrt(weights)), shares)

        directions = np.sqrt(on_extra[on_extra > 0])[:, None] * penalty.extra[on_extra > 0]
        touched = np.flatnonzero(directions.any(axis=0))
        places = np.union1d(own, touched)
        root = np.zeros((len(own) + len(directions), len(places)))
        root[np.arange(len(own)), places.searchsorted(own)] = np.sqrt(weights)
        root[len(own) :, places.searchsorted(touched)] = directions[:, touched]
        coupled_shares = [projection.eigenvalues(on_term[j]) for projection, on_term in self._projections]
        return Multiple(places, root, np.concatenate([shares, *coupled_shares]))
