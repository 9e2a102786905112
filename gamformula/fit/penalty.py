"""The total penalty as a function of the log smoothing parameters.

Every penalty is a weighted sum of squares along *directions*. Nearly always the design makes the
directions the coefficients themselves, so the penalty is diagonal and stays exact however far the
smoothing parameters spread. Penalties that cannot be diagonalised together get extra directions.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import linalg

from gamformula.linalg import Array
from gamformula.matrix import Bordered


class Taylor(NamedTuple):
    """A function of the log smoothing parameters, to second order."""

    value: float
    gradient: Array
    hessian: Array

    def plus(self, other: "Taylor", factor: float = 1.0) -> "Taylor":
        return Taylor(
            self.value + factor * other.value,
            self.gradient + factor * other.gradient,
            self.hessian + factor * other.hessian,
        )


@dataclass(frozen=True)
class Penalty:
    """All of a model's penalties.

    Attributes
    ----------
    weights : ndarray, shape (parameters, directions)
        What each free smoothing parameter multiplies. The coefficients come first, then `extra`.
    fixed : ndarray, shape (directions,)
        The part whose smoothing parameters are given.
    extra : ndarray, shape (extra directions, head)
    coupled : tuple of (slice, slice)
        For each term with extra directions, its rows and columns in `extra`.
    cone : ndarray, shape (constraints, head), optional
        The penalty is infinite unless every entry of ``cone @ coefficients`` is at least zero.
    terms : tuple of slice
        Each term's coefficients. Only the search needs them.
    """

    weights: Array
    fixed: Array
    extra: Array
    coupled: tuple[tuple[slice, slice], ...] = ()
    cone: Array | None = None
    terms: tuple[slice, ...] = ()

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.fixed) - len(self.extra)

    @cached_property
    def diagonal_part(self) -> Array:
        """The coefficients that are penalised as directions of their own."""
        return np.flatnonzero((self.weights.sum(axis=0) + self.fixed)[: self.size])

    @cached_property
    def penalised(self) -> Array:
        """Whether each coefficient is penalised. The others span the penalty's null space."""
        mask = np.zeros(self.size, dtype=bool)
        mask[self.diagonal_part] = True
        for _, columns in self.coupled:
            mask[columns] = True
        return mask

    @cached_property
    def same_term(self) -> Array:
        """Whether each pair of smoothing parameters has penalties on one term."""
        touched = self.weights[:, : self.size] > 0
        for rows, columns in self.coupled:
            touched[:, columns] |= self.weights[:, self.size :][:, rows].any(axis=1, keepdims=True)
        owners = np.array([touched[:, term].any(axis=1) for term in self.terms])
        return owners.T @ owners

    def leaves_free(self, removed: Array) -> bool:
        """Tell whether removing some smoothing parameters' penalties leaves a direction with none."""
        remaining = self.weights[~removed].sum(axis=0) + self.fixed
        if (self.weights[removed].any(axis=0) & (remaining == 0))[: self.size].any():
            return True
        for rows, columns in self.coupled:
            directions = self.extra[rows, columns][remaining[self.size :][rows] > 0]
            if (
                len(directions) < directions.shape[1]
                or np.linalg.matrix_rank(directions) < directions.shape[1]
            ):
                return True
        return False

    def along(self, vectors: Array) -> Array:
        """Return the components of coefficient vectors along the directions."""
        return (
            np.concatenate([vectors, self.extra @ vectors[: self.extra.shape[1]]])
            if self.coupled
            else vectors
        )

    def combine(self, components: Array) -> Array:
        """Apply the transpose of `along`."""
        if not self.coupled:
            return components
        vectors = components[: self.size].copy()
        vectors[: self.extra.shape[1]] += self.extra.T @ components[self.size :]
        return vectors

    def diagonal_of(self, matrix: Bordered) -> Array:
        """Return the quadratic form of a matrix in each direction."""
        if not self.coupled:
            return matrix.diagonal()
        return np.append(matrix.diagonal(), np.einsum("ij,ij->i", self.extra @ matrix.head, self.extra))

    def at(self, log_sp: Array) -> "TotalPenalty":
        return TotalPenalty(self, np.exp(log_sp)[:, None] * self.weights)


class TotalPenalty:
    """The penalty S = Σ S_j at given smoothing parameters, each S_j including its parameter."""

    def __init__(self, penalty: Penalty, parts: Array) -> None:
        self.penalty, self.parts = penalty, parts
        self.total = parts.sum(axis=0) + penalty.fixed
        self.diagonal = self.total[: penalty.size]
        self.dense = _weighted_square(penalty.extra, self.total[penalty.size :]) if penalty.coupled else None

    def __matmul__(self, coefficients: Array) -> Array:
        return self.penalty.combine(self.total * self.penalty.along(coefficients))

    def roughness(self, coefficients: Array) -> float:
        """Return βᵀSβ."""
        return float(self.total @ self.penalty.along(coefficients) ** 2)

    def added_to(self, information: Bordered) -> Bordered:
        return information.plus(self.diagonal, self.dense)

    def between(self, matrix: Bordered) -> Bordered:
        """Return ``matrix @ S @ matrix``."""
        return matrix.sandwich(self.diagonal, self.dense)

    def pulls(self, coefficients: Array) -> Array:
        """Return each S_j β as a column."""
        return self.penalty.combine((self.parts * self.penalty.along(coefficients)).T)

    def traces(self, matrix: Bordered) -> Array:
        """Return each ``trace(matrix @ S_j)``."""
        return self.parts @ self.penalty.diagonal_of(matrix)

    def pair_traces(self, first: Bordered, second: Bordered) -> Array:
        """Return each ``trace(first @ S_j @ second @ S_k)``."""
        penalty, head = self.penalty, len(first.head)
        top = np.delete(self.parts, np.s_[head : penalty.size], axis=1) if first.tail else self.parts

        def widened(rows: Array) -> Array:
            return np.hstack([rows, rows @ penalty.extra.T]) if penalty.coupled else rows

        if penalty.coupled:  # there can be many more directions than coefficients
            matrices = np.array(
                [np.diag(row[:head]) + _weighted_square(penalty.extra, row[head:]) for row in top]
            )
            left = first.head @ matrices.reshape(len(top), head, head)
            right = left if second is first else second.head @ matrices.reshape(left.shape)
            traces = left.reshape(len(top), head**2) @ right.transpose(0, 2, 1).reshape(len(top), head**2).T
        else:
            traces = top @ (first.head * second.head) @ top.T
        if first.tail and second.tail:
            bottom = self.parts[:, head : penalty.size]
            across = bottom @ (widened(first.side) * widened(second.side)) @ top.T
            traces += across + across.T
            own = {j: first.tail * bottom[j] for j in np.flatnonzero(bottom.any(axis=1))}
            other = own if second is first else {j: second.tail * bottom[j] for j in own}
            for j, k in combinations_with_replacement(own, 2):
                traces[j, k] += (trace := own[j].product_trace(other[k]))
                traces[k, j] += trace * (j != k)
        return traces

    def log_determinant(self) -> Taylor:
        """Return the log of the product of S's positive eigenvalues."""
        penalty = self.penalty
        totals = self.total.take(penalty.diagonal_part)
        shares = self.parts.take(penalty.diagonal_part, 1) / totals
        value, gradient, pairs = np.log(totals).sum(), shares.sum(axis=1), shares @ shares.T
        for log_determinant, whitened in self._whitened:
            size = whitened.shape[1]
            flat = whitened.reshape(len(whitened), size**2)
            value += log_determinant
            gradient, pairs = gradient + flat[:, :: size + 1].sum(axis=1), pairs + flat @ flat.T
        return Taylor(value, gradient, np.diag(gradient) - pairs)

    @cached_property
    def _whitened(self) -> list[tuple[float, Array]]:
        """For each term with extra directions, its log |S|, and each S_j in coordinates where S is I."""
        penalty, found = self.penalty, []
        for rows, columns in penalty.coupled:
            # Pivoted QR of rows sorted by size keeps small penalties accurate beside huge ones.
            totals, parts = self.total[penalty.size :][rows], self.parts[:, penalty.size :][:, rows]
            stacked = np.sqrt(totals)[:, None] * penalty.extra[rows, columns]
            order = np.argsort(-np.abs(stacked).max(axis=1))
            q, r, _ = linalg.qr(stacked[order], mode="economic", pivoting=True, check_finite=False)
            whitened = np.array([_weighted_square(q, row) for row in (parts / totals)[:, order]])
            found.append((2 * np.log(np.abs(r.diagonal())).sum(), whitened))
        return found

    def isolated(self, j: int) -> tuple[Array, Array]:
        """Return a root of S_j, which must not reach the tail, and its eigenvalues relative to S."""
        penalty, part = self.penalty, self.parts[j]
        own = np.flatnonzero(part[: penalty.size])
        root = np.zeros((len(own), penalty.extra.shape[1]))
        root[np.arange(len(own)), own] = np.sqrt(part[own])
        shares = [part[own] / self.total[own]]
        if (extra := part[penalty.size :]).any():
            root = np.vstack([root, np.sqrt(extra[extra > 0])[:, None] * penalty.extra[extra > 0]])
            shares += [np.linalg.eigvalsh(whitened[j]).clip(0, 1 - 1e-14) for _, whitened in self._whitened]
        return root, np.concatenate(shares)


def _weighted_square(rows: Array, weights: Array) -> Array:
    """Return ``rows.T @ diag(weights) @ rows``, for weights that are mostly zero."""
    some = rows[weights > 0] * np.sqrt(weights[weights > 0])[:, None]
    return some.T @ some
