"""Symmetric coefficient-sized matrices that never store a large random effect's square in full.

Coefficients come in two runs: the *head*, which is dense, and the *tail*, which belongs to one term
with many levels. No row of data touches two of its levels, so the tail's corner of XᵀWX is block
diagonal, and its corner of the inverse is block diagonal plus low rank. Most models have no tail.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from gamformula.linalg import Array, Cholesky, NotPositiveDefinite
from gamformula.memory import check_memory
from gamformula.parallel import product

_SPARSE_FROM, _SPARSE_SHARE = 200, 0.04  # columns of the side, and the share of its entries that are not zero


@dataclass(frozen=True)
class LowRank:
    """The square matrix ``block_diagonal(blocks) + left @ right.T``."""

    blocks: Array
    left: Array
    right: Array

    @classmethod
    def of_blocks(cls, blocks: Array) -> Self:
        nothing = np.zeros((blocks.shape[0] * blocks.shape[1], 0))
        return cls(blocks, nothing, nothing)

    @property
    def size(self) -> int:
        return len(self.left)

    @property
    def transposed(self) -> "LowRank":
        return LowRank(self.blocks.transpose(0, 2, 1), self.right, self.left)

    def __add__(self, other: "LowRank") -> "LowRank":
        left, right = np.hstack([self.left, other.left]), np.hstack([self.right, other.right])
        return LowRank(self.blocks + other.blocks, left, right)

    def __mul__(self, factors: Array | float) -> "LowRank":
        """Scale the columns."""
        factors = np.broadcast_to(factors, self.size)
        return LowRank(
            self.blocks * factors.reshape(len(self.blocks), 1, -1), self.left, self.right * factors[:, None]
        )

    def _apply_blocks(self, vectors: Array) -> Array:
        levels, block, _ = self.blocks.shape
        stacked = vectors.reshape(levels, block, vectors.size // self.size)
        return (self.blocks * stacked if block == 1 else self.blocks @ stacked).reshape(vectors.shape)

    def __matmul__(self, vectors: Array) -> Array:
        return self._apply_blocks(vectors) + product(self.left, product(self.right.T, vectors))

    def times(self, other: "LowRank") -> "LowRank":
        left = np.hstack([self._apply_blocks(other.left), self.left])
        return LowRank(
            self.blocks @ other.blocks, left, np.hstack([other.right, other.transposed @ self.right])
        )

    def trimmed(self) -> "LowRank":
        """Return the same matrix without any columns of zeros in its factors."""
        kept = self.left.any(axis=0) & self.right.any(axis=0)
        return self if kept.all() else LowRank(self.blocks, self.left[:, kept], self.right[:, kept])

    def compressed(self) -> "LowRank":
        """Return the same matrix with a rank no greater than its size."""
        if self.left.shape[1] <= self.size:
            return self
        return LowRank(self.blocks, product(self.left, self.right.T), np.eye(self.size))

    def diagonal_blocks(self) -> Array:
        shape = (*self.blocks.shape[:2], self.left.shape[1])
        return self.blocks + np.einsum("lar,lbr->lab", self.left.reshape(shape), self.right.reshape(shape))

    def diagonal(self) -> Array:
        return self.blocks.diagonal(axis1=1, axis2=2).ravel() + np.einsum("ir,ir->i", self.left, self.right)

    def product_diagonal(self, other: "LowRank") -> Array:
        """Return the diagonal of ``self @ other``."""
        own = np.einsum("lab,lba->la", self.blocks, other.diagonal_blocks()).ravel()
        return own + np.einsum("ir,ir->i", self.left, other.transposed @ self.right)

    def product_trace(self, other: "LowRank") -> float:
        """Return the sum of `product_diagonal`, at half its cost or less."""
        own = np.einsum("lab,lba->", self.blocks, other.diagonal_blocks())
        own += np.einsum("ir,ir->", other._apply_blocks(self.left), self.right)
        across = product(self.right.T, other.left)
        back = across if other is self else product(other.right.T, self.left)
        return float(own + np.einsum("rs,sr->", across, back))

    def toarray(self) -> Array:
        check_memory(3.0 * self.size**2, f"a dense matrix of {self.size:,} coefficients squared")
        levels, block, _ = self.blocks.shape
        full = product(self.left, self.right.T)
        full.reshape(levels, block, levels, block)[np.arange(levels), :, np.arange(levels)] += self.blocks
        return full


@dataclass(frozen=True)
class Bordered:
    """The symmetric matrix ``[[head, side.T], [side, tail]]``. Without a tail it is just `head`."""

    head: Array
    side: Array = None
    tail: LowRank | None = None

    @property
    def size(self) -> int:
        return len(self.head) + (self.tail.size if self.tail else 0)

    def __add__(self, other: "Bordered") -> "Bordered":
        if not (self.tail and other.tail):
            return Bordered(self.head + other.head)
        return Bordered(self.head + other.head, self.side + other.side, self.tail + other.tail)

    def __mul__(self, factor: float) -> "Bordered":
        if not self.tail:
            return Bordered(self.head * factor)
        return Bordered(self.head * factor, self.side * factor, self.tail * factor)

    def __matmul__(self, vectors: Array) -> Array:
        if not self.tail:
            return self.head @ vectors
        top, bottom = vectors[: len(self.head)], vectors[len(self.head) :]
        return np.concatenate(
            [
                product(self.head, top) + product(self.side.T, bottom),
                product(self.side, top) + self.tail @ bottom,
            ]
        )

    def diagonal(self) -> Array:
        return np.append(self.head.diagonal(), self.tail.diagonal()) if self.tail else self.head.diagonal()

    def product_diagonal(self, other: "Bordered") -> Array:
        """Return the diagonal of ``self @ other``."""
        top = np.einsum("ij,ij->i", self.head, other.head)
        if not (self.tail and other.tail):
            return top
        across = self.side * other.side
        return np.append(
            top + across.sum(axis=0), across.sum(axis=1) + self.tail.product_diagonal(other.tail)
        )

    def plus(self, diagonal: Array, head: Array | None = None) -> "Bordered":
        """Add a diagonal matrix, and perhaps a dense one to the head."""
        total = self.head.copy() if head is None else self.head + head
        total.flat[:: len(total) + 1] += diagonal[: len(total)]
        if not self.tail:
            return Bordered(total)
        levels, block, _ = self.tail.blocks.shape
        blocks = self.tail.blocks + diagonal[len(total) :].reshape(levels, block, 1) * np.eye(block)
        return Bordered(total, self.side, LowRank(blocks, self.tail.left, self.tail.right))

    def sandwich(self, diagonal: Array, head: Array | None = None) -> "Bordered":
        """Return ``self @ S @ self``, for S a diagonal matrix and perhaps a dense one on the head."""
        top, bottom = diagonal[: len(self.head)], diagonal[len(self.head) :]

        def times_head(rows: Array) -> Array:
            return rows * top if head is None else rows * top + rows @ head

        if not self.tail:
            return Bordered(product(times_head(self.head), self.head))
        scaled, beside = self.tail * bottom, times_head(self.side)
        return Bordered(
            product(times_head(self.head), self.head) + product(self.side.T * bottom, self.side),
            product(beside, self.head) + scaled @ self.side,
            scaled.times(self.tail) + LowRank(np.zeros_like(self.tail.blocks), beside, self.side).trimmed(),
        )

    def on_pattern(self) -> "Bordered":
        """Keep only the entries that XᵀWX can have. They are all that a row's quadratic form needs."""
        if not self.tail or not self.tail.left.size:
            return self
        return Bordered(self.head, self.side, LowRank.of_blocks(self.tail.diagonal_blocks()))

    def restricted(self, kept: Array) -> "Bordered":
        """Keep some of the head's coefficients, and all of the tail's."""
        return Bordered(self.head[np.ix_(kept, kept)], self.side[:, kept] if self.tail else None, self.tail)

    def padded(self, kept: Array, size: int) -> "Bordered":
        """Undo `restricted`, filling a head of the given size with zeros."""
        head, side = np.zeros((size, size)), None
        head[np.ix_(kept, kept)] = self.head
        if self.tail:
            side = np.zeros((self.tail.size, size))
            side[:, kept] = self.side
        return Bordered(head, side, self.tail)

    def toarray(self) -> Array:
        return (
            np.block([[self.head, self.side.T], [self.side, self.tail.toarray()]]) if self.tail else self.head
        )


class Factorisation:
    """Solves with a positive definite `Bordered` matrix whose tail is block diagonal, by eliminating the tail."""

    def __init__(self, matrix: Bordered) -> None:
        self.tail_inverse: LowRank | None = None
        if not matrix.tail:
            self.schur = Cholesky(matrix.head)
            self.log_determinant = self.schur.log_determinant
            return
        blocks = matrix.tail.blocks
        try:
            roots = np.sqrt(blocks) if blocks.shape[1] == 1 else np.linalg.cholesky(blocks)
        except np.linalg.LinAlgError:
            raise NotPositiveDefinite from None
        if not (roots.diagonal(axis1=1, axis2=2) > 0).all():
            raise NotPositiveDefinite
        self.tail_root = 1 / roots if blocks.shape[1] == 1 else np.linalg.inv(roots)
        self.tail_inverse = LowRank.of_blocks(self.tail_root.transpose(0, 2, 1) @ self.tail_root)
        self.regression = self.tail_inverse._apply_blocks(matrix.side)
        self._sparse = None
        # Crossed random effects leave the side mostly zero, as few pairs of their levels ever meet.
        if (
            len(matrix.head) >= _SPARSE_FROM
            and np.count_nonzero(met := self.regression != 0) < _SPARSE_SHARE * met.size
        ):
            self._sparse = _as_sparse(self.regression, met)
            explained = (_as_sparse(matrix.side, matrix.side != 0).T @ self._sparse).toarray()
        else:
            explained = product(matrix.side.T, self.regression)
        self.schur = Cholesky(matrix.head - explained)
        self.log_determinant = self.schur.log_determinant + 2 * np.log(roots.diagonal(axis1=1, axis2=2)).sum()

    def solve(self, right: Array) -> Array:
        if not self.tail_inverse:
            return self.schur.solve(right)
        split = self.regression.shape[1]
        top = self.schur.solve(right[:split] - self.regression.T @ right[split:])
        return np.concatenate([top, self.tail_inverse @ right[split:] - self.regression @ top])

    def inverse(self) -> Bordered:
        head = self.schur.inverse()
        if not self.tail_inverse:
            return Bordered(head)
        side = product(self.regression, -head) if self._sparse is None else self._sparse @ -head
        return Bordered(head, side, LowRank(self.tail_inverse.blocks, side, -self.regression))


def _as_sparse(matrix: Array, kept: Array) -> sparse.csr_array:
    """Convert, several times as fast as SciPy does from floats."""
    return sparse.csr_array((matrix[kept], np.divmod(np.flatnonzero(kept), kept.shape[1])), shape=kept.shape)
