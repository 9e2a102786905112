"""Symmetric matrices that are a core plus a part of low rank, as the covariance of a model's large terms is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import stacks
from gamformula.matrix.block_diagonal import BlockDiagonal
from gamformula.matrix.core import Core, Explicit, Inverted
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.memory import check_memory
from gamformula.parallel import product


@dataclass(frozen=True)
class LowRank:
    """The matrix T = C + LRᵀ, for a `core` C. LRᵀ is symmetric, although `left` and `right` differ."""

    core: Core
    left: Array
    right: Array

    @classmethod
    def of(cls, core: Core) -> Self:
        """Return the core alone."""
        nothing = np.zeros((core.size, 0))
        return cls(core, nothing, nothing)

    @classmethod
    def of_array(cls, entries: Array) -> Self:
        return cls.of(BlockDiagonal(entries[None]))

    @property
    def size(self) -> int:
        return len(self.left)

    @property
    def explicit(self) -> Explicit:
        assert isinstance(self.core, Explicit)
        return self.core

    @property
    def inverted(self) -> Inverted:
        assert isinstance(self.core, Inverted)
        return self.core

    def with_core(self, core: Core) -> "LowRank":
        return LowRank(core, self.left, self.right)

    # Entries

    @cached_property
    def on_pattern(self) -> Explicit:
        """The entries that the Hessian can have."""
        return self.core.on_pattern(self.left, self.right)

    def diagonal(self) -> Array:
        return self.core.diagonal() + np.einsum("ir,ir->i", self.left, self.right)

    def at(self, rows: Array, columns: Array) -> Array:
        low_rank = np.einsum("ir,ir->i", self.left.take(rows, 0), self.right.take(columns, 0))
        return self.core.at(rows, columns) + low_rank

    def block(self, places: Array) -> Array:
        """Return the entries in some rows and the same columns."""
        count = len(places)
        check_memory(6.0 * count**2, f"a dense matrix of {count:,} coefficients squared")
        of_core = self.core.at(places.repeat(count), np.tile(places, count)).reshape(count, count)
        return of_core + product(self.left[places], self.right[places].T)

    def toarray(self) -> Array:
        check_memory(4.0 * self.size**2, f"a dense matrix of {self.size:,} coefficients squared")
        return self.core.toarray() + product(self.left, self.right.T)

    # Arithmetic

    def __add__(self, other: "LowRank") -> "LowRank":
        return self.with_core(self.core + other.core).plus_product(other.left, other.right)

    def plus_product(self, left: Array, right: Array) -> "LowRank":
        """Add ``left @ right.T``."""
        if not self.left.size:
            return LowRank(self.core, left, right)
        return LowRank(self.core, np.hstack([self.left, left]), np.hstack([self.right, right]))

    def __mul__(self, factor: float) -> "LowRank":
        return LowRank(self.core * factor, self.left, self.right * factor)

    def __matmul__(self, vectors: Array) -> Array:
        result = self.core @ vectors
        if self.left.size:
            result += product(self.left, product(self.right.T, vectors))
        return result

    def trimmed(self) -> "LowRank":
        """Return the same matrix without any columns of zeros in its factors."""
        kept = self.left.any(axis=0) & self.right.any(axis=0)
        return self if kept.all() else LowRank(self.core, self.left[:, kept], self.right[:, kept])

    def compressed(self) -> "LowRank":
        """Return the same matrix with a rank no greater than its size."""
        if self.left.shape[1] <= self.size:
            return self
        return LowRank(self.core, product(self.left, self.right.T), np.eye(self.size))

    def masked(self, kept: Array) -> "LowRank":
        """Put zeros in the rows and columns that are not `kept`."""
        left, right = (np.where(kept[:, None], factor, 0) for factor in (self.left, self.right))
        return LowRank(self.core.masked(kept), left, right).trimmed()

    def sandwich(self, penalty: PenaltyMatrix) -> "LowRank":
        """Return TST = CSC + (CSL)Rᵀ + L(TSR)ᵀ."""
        result = LowRank(self.inverted.sandwich(penalty), self.core @ (penalty @ self.left), self.right)
        return result.plus_product(self.left, self @ (penalty @ self.right))

    def near_identity_congruent(self, left: Array, right: Array) -> "LowRank":
        """Return (I + UVᵀ)T(I + UVᵀ)ᵀ = T + U(TV)ᵀ + (TV + U·VᵀTV)Uᵀ, given U and V."""
        images = self @ right
        return self.plus_product(left, images).plus_product(images + left @ (right.T @ images), left)

    def inverse(self, core_inverse: Inverted) -> tuple[float, "LowRank"]:
        """Return log|T| − log|C| and T⁻¹, for a positive definite T.

        By Woodbury's identity, with the capacitance K = I + RᵀC⁻¹L, they are log|K| and C⁻¹ − C⁻¹LK⁻¹RᵀC⁻¹.
        """
        if not self.left.size:
            return 0.0, LowRank.of(core_inverse)
        left, right = core_inverse @ self.left, core_inverse @ self.right
        capacitance = np.eye(left.shape[1]) + product(self.right.T, left)
        sign, log_determinant = np.linalg.slogdet(capacitance)
        if not (sign > 0 and np.isfinite(log_determinant)):
            raise NotPositiveDefinite
        return float(log_determinant), LowRank(
            core_inverse, product(left, -np.linalg.inv(capacitance)), right
        )

    # Traces

    def product_trace(self, other: "LowRank") -> float:
        """Return tr(TB), for a T whose core is explicit."""
        return self.explicit.inner(other.on_pattern) + float(np.vdot(self.right, other @ self.left))

    def pair_traces(self, other: "LowRank", penalties: Sequence[PenaltyMatrix]) -> Array:
        """Return the matrix of tr(T Sⱼ B Sₖ): each core with the other, with the other's low rank, and those two."""
        traces = self.inverted.pair_traces(other.core, penalties)
        rights = [penalty @ self.right for penalty in penalties]
        mixed = self._traces_with_core(other.core, penalties, rights)
        ours = np.array([product(right.T, other.left) for right in rights])
        if other is self:
            return traces + 2 * mixed + np.einsum("jrs,ksr->jk", ours, ours)
        rights = [penalty @ other.right for penalty in penalties]
        mixed += other._traces_with_core(self.core, penalties, rights)
        theirs = np.array([product(right.T, self.left) for right in rights])
        return traces + mixed + np.einsum("jrs,ksr->jk", ours, theirs)

    def _traces_with_core(self, core: Core, penalties: Sequence[PenaltyMatrix], rights: list[Array]) -> Array:
        """Return the matrix of tr(RᵀSⱼ C Sₖ L), given each SⱼR."""
        images = (core @ (penalty @ self.left) for penalty in penalties)
        return np.array([[np.einsum("ir,ir->", right, image) for right in rights] for image in images])

    def product_moments(self, other: "LowRank") -> tuple[float, float]:
        """Return the traces of TB and of its square, where both cores are block diagonal.

        With B = D + UVᵀ, the product is CD + [CU, L][V, BR]ᵀ.
        """
        if other.left.shape[1] > other.size / 2:  # the factors are larger than the whole matrix
            whole = self @ other.toarray()
            return whole.trace(), np.einsum("ij,ji->", whole, whole)
        assert isinstance(self.core, BlockDiagonal)
        assert isinstance(other.core, BlockDiagonal)
        blocks = stacks.times(self.core.blocks, other.core.blocks)
        left = np.hstack([self.core @ other.left, self.left])
        right = np.hstack([other.right, other @ self.right])
        across = product(right.T, left)
        first = stacks.diagonals(blocks).sum() + across.trace()
        mixed = np.einsum("ir,ir->", stacks.applied(blocks, left), right)
        return first, stacks.product_trace(blocks, blocks) + 2 * mixed + np.einsum("rs,sr->", across, across)
