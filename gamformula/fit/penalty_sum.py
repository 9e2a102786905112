"""A penalty that is a sum of parts on disjoint coefficients.

The first part is the `SmoothingPenalty` that most terms share. Each other is the `TermPenalty` of one term,
such as the inverse covariance of correlated slopes. No two parts share a coefficient or a parameter, so
log|S|₊ is the sum of theirs, and Sⱼₖ is zero between parts.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from gamformula.fit.penalty import Components, Multiple, Penalty, Squares, TotalPenalty
from gamformula.fit.ranges import Ranges
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array
from gamformula.matrix import PenaltyMatrix, Symmetric


@dataclass(frozen=True, kw_only=True)
class TermPenalty(Penalty):
    """The penalty that one term supplies for itself. It has the model's size, and is zero on all other terms.

    Attributes
    ----------
    start : int
        The term's first coefficient.
    model_size : int
        The number of coefficients in the model. Both are set by `placed`.
    """

    start: int = 0
    model_size: int = 0

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of the term's coefficients."""

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + self.width)

    @cached_property
    def penalised(self) -> Array:
        mask = np.zeros(self.model_size, dtype=bool)
        mask[self.places] = True
        return mask

    @property
    def least_variance(self) -> float:
        """The smallest eigenvalue that S⁻ can have. It stands for zero."""
        return 0.0

    @property
    def rescalings(self) -> Array:
        """What the design multiplied the matrix of each smoothing parameter by. Its variance is reported without."""
        return np.ones(self.count)

    def placed(self, start: int, model_size: int, information: Array) -> Self:
        """Put the penalty in a model. `information` is the diagonal of XᵀWX in the term's columns."""
        return replace(self, start=start, model_size=model_size)

    def parameters_for(self, sp: Array) -> Array:
        """Undo `smoothing_parameters`, or raise `Unsuitable`. NaN stands for one that is to be estimated."""
        return np.log(sp)


class TermTotal(TotalPenalty):
    """A `TermPenalty` at one ρ."""

    def with_diagonal(self, term: slice, diagonal: Array) -> Penalty:
        penalty = SmoothingPenalty.none(len(self.matrix.diagonal))
        penalty.fixed[term] = diagonal
        return penalty


@dataclass(frozen=True)
class PenaltySum(Penalty):
    """The sum of some parts. All their parameters, one part after another, are called θ.

    Attributes
    ----------
    parts : tuple of Penalty
    held : ndarray
        θ, with NaN for those that are free.
    free : ndarray of int
        The place in θ of each of the sum's own parameters.
    """

    parts: tuple[Penalty, ...]
    held: Array
    free: Array

    @property
    def cone(self) -> Array | None:  # type: ignore[override]
        return self.parts[0].cone

    @property
    def count(self) -> int:
        return len(self.free)

    @cached_property
    def penalised(self) -> Array:
        return np.any([part.penalised for part in self.parts], axis=0)

    @cached_property
    def runs(self) -> list[slice]:
        """Each part's places in θ."""
        ends = np.cumsum([part.count for part in self.parts]).tolist()
        return [slice(end - part.count, end) for part, end in zip(self.parts, ends, strict=True)]

    def theta(self, log_sp: Array) -> Array:
        theta = self.held.copy()
        theta[self.free] = log_sp
        return theta

    def by_part(self, log_sp: Array) -> list[tuple[Penalty, Array]]:
        """Pair each part with its parameters."""
        theta = self.theta(log_sp)
        return [(part, theta[run]) for part, run in zip(self.parts, self.runs, strict=True)]

    def joined(self, pieces: Sequence[Array]) -> Array:
        """Join arrays whose last axes run over each part's parameters, and keep the free ones."""
        return np.concatenate(pieces, axis=-1)[..., self.free]

    def joined_squares(self, squares: Sequence[Array]) -> Array:
        """Join matrices over each part's parameters into one that is block diagonal, and keep the free ones."""
        whole = np.zeros((len(self.held), len(self.held)), dtype=squares[-1].dtype)
        for run, square in zip(self.runs, squares, strict=True):
            whole[run, run] = square
        return whole.take(self.free, 0).take(self.free, 1)

    def at(self, log_sp: Array) -> "TotalSum":
        return TotalSum(self, log_sp)

    def ranges(self, information: Symmetric) -> Ranges:
        return Ranges(*self.joined([np.array(part.ranges(information)) for part in self.parts]))

    def smoothing_parameters(self, log_sp: Array) -> Array:
        return self.joined([part.smoothing_parameters(own) for part, own in self.by_part(log_sp)])

    def components(self, log_sp: Array) -> Components:
        jacobians, are_variances = zip(
            *(part.components(own) for part, own in self.by_part(log_sp)), strict=True
        )
        return Components(self.joined_squares(jacobians), self.joined(are_variances))

    @cached_property
    def logarithmic(self) -> Array:
        return self.joined([part.logarithmic for part in self.parts])

    @cached_property
    def same_term(self) -> Array:
        return self.joined_squares([part.same_term for part in self.parts])

    def leaves_free(self, vanished: Array) -> bool:
        marked = np.zeros(len(self.held), dtype=bool)
        marked[self.free] = vanished
        pairs = zip(self.parts, self.runs, strict=True)
        return any(marked[run].any() and part.leaves_free(marked[run]) for part, run in pairs)

    def restarts(self, log_sp: Array) -> Iterator[Array]:
        theta = self.theta(log_sp)
        for part, run in zip(self.parts, self.runs, strict=True):
            for start in part.restarts(theta[run]) if np.isnan(self.held[run]).all() else ():
                moved = theta.copy()
                moved[run] = start
                yield moved[self.free]


class TotalSum(TotalPenalty):
    """A `PenaltySum` at one ρ."""

    def __init__(self, penalty: PenaltySum, log_sp: Array) -> None:
        self._penalty = penalty
        self._parts = penalty.by_part(log_sp)
        self._totals = [part.at(own) for part, own in self._parts]
        self.count, self.cone = penalty.count, penalty.cone
        self.matrix = _added([total.matrix for total in self._totals])

    def __matmul__(self, coefficients: Array) -> Array:
        return reduce(add, (total @ coefficients for total in self._totals))

    def roughness(self, coefficients: Array) -> Array:
        return reduce(add, (total.roughness(coefficients) for total in self._totals))

    def trace(self, matrix: Symmetric) -> float:
        return sum(total.trace(matrix) for total in self._totals)

    def prior_covariance(self, kept: Array) -> PenaltyMatrix:
        return _added([total.prior_covariance(kept) for total in self._totals])

    def _owner(self, term: slice) -> int:
        """Return the part that a term belongs to."""
        owns = [part.penalised[term].any() for part in self._penalty.parts]
        return int(np.argmax(owns))

    def root(self, term: slice) -> Array:
        return self._totals[self._owner(term)].root(term)

    def with_diagonal(self, term: slice, diagonal: Array) -> Penalty:
        owner, held = self._owner(term), list(self._parts)
        held[owner] = self._totals[owner].with_diagonal(term, diagonal), np.zeros(0)
        parts, values = zip(*held, strict=True)
        return PenaltySum(parts, np.concatenate(values), np.zeros(0, dtype=np.intp))

    def log_determinant(self) -> Taylor:
        values, gradients, hessians = zip(*(total.log_determinant() for total in self._totals), strict=True)
        return Taylor(sum(values), self._penalty.joined(gradients), self._penalty.joined_squares(hessians))

    def derivative_products(self, coefficients: Array) -> Array:
        return self._penalty.joined([total.derivative_products(coefficients) for total in self._totals])

    def second_derivative_forms(self, left: Array, right: Array) -> Array:
        return self._penalty.joined_squares(
            [total.second_derivative_forms(left, right) for total in self._totals]
        )

    def derivative_traces(self, matrix: Symmetric) -> tuple[Array, Array]:
        firsts, seconds = zip(*(total.derivative_traces(matrix) for total in self._totals), strict=True)
        return self._penalty.joined(firsts), self._penalty.joined_squares(seconds)

    @cached_property
    def derivatives(self) -> list[PenaltyMatrix]:
        of_theta = [derivative for total in self._totals for derivative in total.derivatives]
        return [of_theta[at] for at in self._penalty.free]

    def split_derivatives(self) -> tuple[dict[int, PenaltyMatrix], list[Squares]]:
        penalty, squares = self._penalty, []
        of_theta: dict[int, PenaltyMatrix] = {}
        for total, run in zip(self._totals, penalty.runs, strict=True):
            matrices, own_squares = total.split_derivatives()
            of_theta |= {run.start + j: matrix for j, matrix in matrices.items()}
            for own in own_squares:
                weights = np.pad(own.weights, ((run.start, len(penalty.held) - run.stop), (0, 0)))
                squares.append(own._replace(weights=weights[penalty.free]))
        return {j: of_theta[at] for j, at in enumerate(penalty.free) if at in of_theta}, squares

    def multiple(self, j: int, largest_rank: int) -> Multiple | None:
        at = self._penalty.free[j]
        pairs = zip(self._totals, self._penalty.runs, strict=True)
        total, run = next((total, run) for total, run in pairs if at < run.stop)
        return total.multiple(at - run.start, largest_rank)


def _added(matrices: Sequence[PenaltyMatrix]) -> PenaltyMatrix:
    """Add the parts' matrices, of which only the first can have a dense part."""
    sparse = [matrix.sparse for matrix in matrices if matrix.sparse is not None]
    diagonal = reduce(add, (matrix.diagonal for matrix in matrices))
    return PenaltyMatrix(diagonal, matrices[0].dense, reduce(add, sparse) if sparse else None)
