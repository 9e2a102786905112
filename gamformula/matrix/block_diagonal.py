"""The core of a model with one large term. No row of data has two of its levels, so each level has a block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import stacks
from gamformula.matrix.core import CoreFactor, Explicit, Inverted, LinearMap
from gamformula.matrix.penalty_matrix import PenaltyMatrix


@dataclass(frozen=True)
class BlockDiagonal(Explicit, Inverted):
    """Equal square blocks, shape (levels, width, width). Their inverses and products are of the same kind."""

    blocks: Array

    @property
    def size(self) -> int:
        return self.blocks.shape[0] * self.blocks.shape[1]

    def diagonal(self) -> Array:
        return stacks.diagonals(self.blocks)

    def at(self, rows: Array, columns: Array) -> Array:
        width = self.blocks.shape[1]
        levels, offsets = np.divmod(rows, width)
        other_levels, other_offsets = np.divmod(columns, width)
        return np.where(levels == other_levels, self.blocks[levels, offsets, other_offsets], 0)

    def toarray(self) -> Array:
        levels, width, _ = self.blocks.shape
        whole = np.zeros((levels, width, levels, width))
        whole[np.arange(levels), :, np.arange(levels)] = self.blocks
        return whole.reshape(self.size, self.size)

    def on_pattern(self, left: Array, right: Array) -> "BlockDiagonal":
        shape = (*self.blocks.shape[:2], left.shape[1])
        return BlockDiagonal(
            self.blocks + np.einsum("lar,lbr->lab", left.reshape(shape), right.reshape(shape))
        )

    def masked(self, kept: Array) -> "BlockDiagonal":
        by_level = kept.reshape(len(self.blocks), -1)
        return BlockDiagonal(np.where(by_level[:, :, None] & by_level[:, None, :], self.blocks, 0))

    def __add__(self, other: "BlockDiagonal") -> "BlockDiagonal":
        return BlockDiagonal(self.blocks + other.blocks)

    def __mul__(self, factor: float) -> "BlockDiagonal":
        return BlockDiagonal(self.blocks * factor)

    def __matmul__(self, vectors: Array) -> Array:
        return stacks.applied(self.blocks, vectors)

    def _as_blocks(self, penalty: PenaltyMatrix) -> Array:
        levels, width, _ = self.blocks.shape
        blocks = np.zeros((levels, width, width), order="F")
        if penalty.sparse is not None:
            # Side by side, the blocks are the matrix with each column's number taken within its level.
            sparse = penalty.sparse
            narrow = type(sparse)((sparse.data, sparse.indices % width, sparse.indptr), (self.size, width))
            blocks += narrow.toarray().reshape(blocks.shape)
        offsets = np.arange(width)
        blocks[:, offsets, offsets] += penalty.diagonal.reshape(levels, width)
        return blocks

    def _times(self, penalty: PenaltyMatrix) -> Array:
        if penalty.is_diagonal:
            return self.blocks * penalty.diagonal.reshape(len(self.blocks), 1, -1)
        return stacks.times(self.blocks, self._as_blocks(penalty))

    def plus(self, penalty: PenaltyMatrix) -> "BlockDiagonal":
        total = self._as_blocks(penalty)
        total += self.blocks
        return BlockDiagonal(total)

    def inner(self, other: "BlockDiagonal") -> float:
        return stacks.product_trace(self.blocks, other.blocks)

    def factorise(self) -> CoreFactor:
        roots = stacks.inverse_cholesky(self.blocks)
        log_determinant = -2 * float(np.log(stacks.diagonals(roots)).sum())
        if not np.isfinite(log_determinant):
            raise NotPositiveDefinite
        return CoreFactor(log_determinant, BlockDiagonal(stacks.squared(roots)), roots)

    def sandwich(self, penalty: PenaltyMatrix) -> "BlockDiagonal":
        return BlockDiagonal(stacks.times(self._times(penalty), self.blocks))

    def pair_traces(self, other: "BlockDiagonal", penalties: Sequence[PenaltyMatrix]) -> Array:
        ours = [self._times(penalty) for penalty in penalties]
        theirs = ours if other is self else [other._times(penalty) for penalty in penalties]
        return np.array([[stacks.product_trace(left, right) for right in theirs] for left in ours])

    def plus_square(self, change: Array) -> "BlockDiagonal":
        return BlockDiagonal(self.blocks + stacks.times(change.mT, change))

    def colouring(self) -> tuple[LinearMap, LinearMap]:
        whitening = stacks.inverse_cholesky(self.blocks)
        cholesky = stacks.times(self.blocks, whitening.mT)
        return partial(stacks.applied, cholesky), partial(stacks.applied, whitening)
