"""Symmetric matrices with every entry stored, as nearly all models have them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gamformula.linalg import Array, Cholesky, balanced_root, covariance_root, triangular_inverse
from gamformula.matrix.arrow import SMALLEST_ARROW, ArrowCholesky
from gamformula.matrix.core import LinearMap
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.symmetric import Factorisation, Root, Sampler, Symmetric
from gamformula.matrix.transform import Transform
from gamformula.parallel import product


@dataclass(slots=True)
class Full(Symmetric):
    """A symmetric matrix as an array. Fits share these, so nothing may write to one."""

    entries: Array

    @property
    def size(self) -> int:
        return len(self.entries)

    @property
    def dense_size(self) -> int:
        return len(self.entries)

    def diagonal(self) -> Array:
        return self.entries.diagonal()

    def at(self, rows: Array, columns: Array) -> Array:
        return self.entries[rows, columns]

    def block(self, places: slice | Array) -> Array:
        if isinstance(places, slice):
            return self.entries[places, places]
        return self.entries.take(places, 0).take(places, 1)

    def corner(self, term: slice) -> LowRank:
        return LowRank.of_array(self.block(term))

    def toarray(self) -> Array:
        return self.entries

    def is_finite(self) -> bool:
        return math.isfinite(self.entries.sum())

    def __add__(self, other: "Full") -> "Full":
        return Full(self.entries + other.entries)

    def __mul__(self, factor: float) -> "Full":
        return Full(self.entries * factor)

    def __matmul__(self, vectors: Array) -> Array:
        return self.entries.dot(vectors)

    def columns_times(self, places: slice | Array, vectors: Array) -> Array:
        return self.entries[places].T.dot(vectors)

    def plus(self, penalty: PenaltyMatrix) -> "Full":
        total = self.entries.copy()
        if penalty.dense is not None:
            width = len(penalty.dense)
            total[:width, :width] += penalty.dense
        if penalty.sparse is not None:
            total += penalty.sparse.toarray()
        total.ravel()[:: len(total) + 1] += penalty.diagonal  # a view, as the copy is contiguous
        return Full(total)

    def plus_squares(self, roots: Sequence[Root]) -> "Full":
        columns = np.hstack([root.columns for root in roots])
        return Full(self.entries + columns @ columns.T)

    def plus_product(self, left: Array, right: Array) -> "Full":
        added = product(left, right.T)
        return Full(self.entries + (added + added.T) / 2)

    def sandwich(self, penalty: PenaltyMatrix) -> "Full":
        return Full(product(penalty.postmultiply(self.entries), self.entries))

    def transformed(self, transform: Transform) -> "Full":
        return Full(transform @ (transform @ self.entries).T)

    def masked(self, kept: Array) -> "Full":
        return Full(np.where(np.outer(kept, kept), self.entries, 0))

    def on_pattern(self) -> "Full":
        return self

    def product_trace(self, other: "Full") -> float:
        return float(np.vdot(self.entries, other.entries))

    def pair_traces(self, other: "Full", penalties: Sequence[PenaltyMatrix]) -> Array:
        count = len(penalties)
        if all(penalty.is_diagonal for penalty in penalties):
            diagonals = np.array([penalty.diagonal for penalty in penalties])
            return self.diagonal_pair_traces(other, diagonals.reshape(count, self.size))
        left = np.reshape([penalty.postmultiply(self.entries) for penalty in penalties], (count, -1))
        right = np.reshape([penalty.postmultiply(other.entries).T for penalty in penalties], (count, -1))
        return left @ right.T

    def diagonal_pair_traces(self, other: "Full", diagonals: Array) -> Array:
        """Use that tr(A Sⱼ B Sₖ) = sⱼᵀ(A ∘ B)sₖ."""
        return diagonals.dot(self.entries * other.entries).dot(diagonals.T)

    def factorise(self) -> "FullFactorisation":
        return FullFactorisation(self.entries)

    def schur_complement(self, term: slice) -> LowRank:
        # Projecting the columns of a root works even if the matrix is singular to rounding.
        root = balanced_root(self.entries)
        others = np.linalg.qr(np.delete(root, term, axis=1))[0]
        residual = root[:, term] - others @ (others.T @ root[:, term])
        return LowRank.of_array(residual.T @ residual)

    def sampler(self) -> Sampler:
        root = covariance_root(self.entries, np.sqrt(self.diagonal()))
        return lambda rng, count: root @ rng.standard_normal((count, self.size)).T


class FullFactorisation(Factorisation):
    """Cholesky's factorisation H = LLᵀ."""

    def __init__(self, entries: Array) -> None:
        arrow = ArrowCholesky.find(entries) if len(entries) >= SMALLEST_ARROW else None
        self._entries, self._cholesky = entries, arrow or Cholesky(entries)
        self.log_determinant = self._cholesky.log_determinant

    def solve(self, right: Array) -> Array:
        return self._cholesky.solve(right)

    def inverse(self) -> Full:
        return Full(self._cholesky.inverse())

    def inverse_root(self, axes: LinearMap | None = None) -> Root:
        in_order = self._cholesky if isinstance(self._cholesky, Cholesky) else Cholesky(self._entries)
        root = triangular_inverse(in_order.lower.T)
        if axes is None or not root.size:
            return Root(root)
        # If TL⁻ᵀ = RQ, then L⁻ᵀQᵀ is another root, which T takes to the triangle R.
        triangle, rotation = linalg.rq(axes(root), mode="economic", check_finite=False)
        signs = np.sign(triangle[-len(root) :].diagonal())
        return Root(root @ rotation.T * signs)
