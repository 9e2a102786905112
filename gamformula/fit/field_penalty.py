"""The penalty of a Markov random field with very many regions: λ times a sparse matrix P.

P is positive definite on all but the term's first `free` coefficients, on which it is zero. So log|S|₊ is linear in
log λ. If the model `select`s terms, a second smoothing parameter multiplies the identity on those first ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gamformula.errors import Unsuitable
from gamformula.fit.penalty_sum import TermPenalty, TermTotal
from gamformula.fit.ranges import RangeFinder, Ranges
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, symmetric_root
from gamformula.matrix import PenaltyMatrix, Symmetric


@dataclass(frozen=True, kw_only=True)
class FieldPenalty(TermPenalty):
    """λP.

    Attributes
    ----------
    precision : sparse array
        P, on all the term's coefficients.
    log_determinant : float
        log|P|₊.
    rescaling : float
        What the penalty that the user gave was multiplied by.
    free : int
    select : bool
    """

    precision: sparse.csr_array
    log_determinant: float
    rescaling: float
    free: int
    select: bool

    @property
    def width(self) -> int:
        return self.precision.shape[0]

    @property
    def count(self) -> int:
        return 1 + self.select

    @cached_property
    def penalised(self) -> Array:
        return np.any([part.diagonal() > 0 for part in self.parts], axis=0)

    @cached_property
    def parts(self) -> list[sparse.csr_array]:
        """What each smoothing parameter multiplies, at the model's size."""
        own = [self.precision, sparse.diags_array(1.0 * (np.arange(self.width) < self.free))]
        placing = sparse.eye_array(self.model_size, self.width, k=-self.start, format="csr")
        return [sparse.csr_array(placing @ part @ placing.T) for part in own[: self.count]]

    @property
    def ranks(self) -> Array:
        return np.array([self.width - self.free, self.free][: self.count])

    @property
    def rescalings(self) -> Array:
        return np.array([self.rescaling, 1.0][: self.count])

    def at(self, log_sp: Array) -> "FieldTotal":
        return FieldTotal(self, log_sp)

    def ranges(self, information: Symmetric) -> Ranges:
        """Take the middle for the roughest patterns. The smoothest are penalised up to `width` times less."""
        diagonals = np.array([part.diagonal() for part in self.parts])
        diagonals[:, self.start + self.free] = 0  # the coefficient that stands for no function
        lower, middle, upper = RangeFinder(diagonals)(np.abs(information.diagonal()))
        return Ranges(lower, middle, upper + np.log(self.width))

    def parameters_for(self, sp: Array) -> Array:
        if (sp == 0).any():
            raise Unsuitable(
                "a field of so many regions cannot have sp=0 in the argument `sp`. Write fx=TRUE."
            )
        return super().parameters_for(sp)


class FieldTotal(TermTotal):
    """A `FieldPenalty` at given smoothing parameters. Sⱼₖ is Sⱼ if j = k, and zero otherwise."""

    def __init__(self, penalty: FieldPenalty, log_sp: Array) -> None:
        self._penalty, self._log_sp, self.count = penalty, log_sp, penalty.count
        self._parts = [np.exp(own) * part for own, part in zip(log_sp, penalty.parts, strict=True)]
        self.matrix = self._as_penalty(sum(self._parts[1:], self._parts[0]))

    def _as_penalty(self, matrix: sparse.csr_array) -> PenaltyMatrix:
        return PenaltyMatrix(np.zeros(self._penalty.model_size), sparse=matrix)

    def prior_covariance(self, kept: Array) -> PenaltyMatrix:
        assert not kept[self._penalty.start]  # a field is no random effect, and has no new groups
        return PenaltyMatrix(np.zeros(len(kept)))

    def root(self, term: slice) -> Array:
        return symmetric_root(self.matrix.postmultiply(np.eye(self._penalty.model_size)[term])[:, term])

    def log_determinant(self) -> Taylor:
        ranks = self._penalty.ranks
        value = self._penalty.log_determinant + ranks @ self._log_sp
        return Taylor(value, ranks.astype(float), np.zeros((self.count, self.count)))

    def derivative_products(self, coefficients: Array) -> Array:
        return np.column_stack([part @ coefficients for part in self._parts])

    def second_derivative_forms(self, left: Array, right: Array) -> Array:
        return np.diag(left @ self.derivative_products(right))

    def derivative_traces(self, matrix: Symmetric) -> tuple[Array, Array]:
        traces = np.array([matrix.penalty_diagonal(part).sum() for part in self.derivatives])
        return traces, np.diag(traces)

    @cached_property
    def derivatives(self) -> list[PenaltyMatrix]:
        return [self._as_penalty(part) for part in self._parts]
