"""Square matrices that are block diagonal plus low rank, as a large random effect's covariance is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.parallel import product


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

    def apply_blocks(self, vectors: Array) -> Array:
        """Multiply by the block-diagonal part alone."""
        levels, block, _ = self.blocks.shape
        stacked = vectors.reshape(levels, block, vectors.size // self.size)
        return (self.blocks * stacked if block == 1 else self.blocks @ stacked).reshape(vectors.shape)

    def __matmul__(self, vectors: Array) -> Array:
        return self.apply_blocks(vectors) + product(self.left, product(self.right.T, vectors))

    def times(self, other: "LowRank") -> "LowRank":
        left = np.hstack([self.apply_blocks(other.left), self.left])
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

    def masked(self, kept: Array) -> "LowRank":
        """Put zeros in the rows and columns that are not `kept`."""
        by_level = kept.reshape(len(self.blocks), -1)
        blocks = np.where(by_level[:, :, None] & by_level[:, None, :], self.blocks, 0)
        left, right = (np.where(kept[:, None], factor, 0) for factor in (self.left, self.right))
        return LowRank(blocks, left, right).trimmed()

    def blockwise_inverse(self) -> "LowRank":
        """Return the pseudo-inverse of the block-diagonal part, which must be symmetric."""
        return LowRank.of_blocks(np.linalg.pinv(self.blocks, hermitian=True))

    def solve(self, vectors: Array) -> Array:
        """Use Woodbury's identity, (D + LRᵀ)⁻¹ = D⁻¹ − D⁻¹L(I + RᵀD⁻¹L)⁻¹RᵀD⁻¹."""
        inverse = LowRank.of_blocks(np.linalg.inv(self.blocks))
        plain, left = inverse.apply_blocks(vectors), inverse.apply_blocks(self.left)
        capacitance = np.eye(left.shape[1]) + self.right.T @ left
        return plain - left @ np.linalg.solve(capacitance, self.right.T @ plain)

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
        own += np.einsum("ir,ir->", other.apply_blocks(self.left), self.right)
        across = product(self.right.T, other.left)
        back = across if other is self else product(other.right.T, self.left)
        return float(own + np.einsum("rs,sr->", across, back))

    def product_moments(self, other: "LowRank") -> tuple[float, float]:
        """Return the traces of ``self @ other`` and of its square."""
        if other.left.shape[1] > other.size / 2:  # the factors are larger than the whole matrix
            whole = self @ other.toarray()
            return whole.trace(), np.einsum("ij,ji->", whole, whole)
        both = self.times(other)
        return both.diagonal().sum(), both.product_trace(both)

    def block(self, places: Array) -> Array:
        """Return the entries in some rows and the same columns."""
        levels, offsets = np.divmod(places, self.blocks.shape[1])
        same_level = levels[:, None] == levels
        within = self.blocks[levels[:, None], offsets[:, None], offsets] * same_level
        return within + self.left[places] @ self.right[places].T

    def toarray(self) -> Array:
        check_memory(3.0 * self.size**2, f"a dense matrix of {self.size:,} coefficients squared")
        levels, block, _ = self.blocks.shape
        full = product(self.left, self.right.T)
        full.reshape(levels, block, levels, block)[np.arange(levels), :, np.arange(levels)] += self.blocks
        return full
