"""Block-diagonal changes of coordinates, applied to coefficient-sized things and never to rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.symmetric import Symmetric


@dataclass(frozen=True)
class Transform:
    """A block-diagonal matrix T. It leaves any coefficients beyond its last block as they are.

    Attributes
    ----------
    blocks : tuple of ndarray or int
        An integer stands for the identity of that size.
    """

    blocks: tuple[Array | int, ...]

    @cached_property
    def spans(self) -> list[tuple[slice, slice]]:
        """The rows and the columns of each block."""
        spans, row, column = [], 0, 0
        for block in self.blocks:
            height, width = (block, block) if isinstance(block, int) else block.shape
            spans.append((slice(row, row := row + height), slice(column, column := column + width)))
        return spans

    @cached_property
    def transposed(self) -> "Transform":
        return Transform(tuple(block if isinstance(block, int) else block.T for block in self.blocks))

    def __matmul__(self, vectors: Array) -> Array:
        parts = [
            vectors[columns] if isinstance(block, int) else block @ vectors[columns]
            for block, (_, columns) in zip(self.blocks, self.spans, strict=True)
        ]
        return np.concatenate([*parts, vectors[self.spans[-1][1].stop if self.spans else 0 :]])

    def congruent(self, matrix: Symmetric) -> Symmetric:
        """Return ``T @ matrix @ T.T``."""
        return matrix.transformed(self.__matmul__)
