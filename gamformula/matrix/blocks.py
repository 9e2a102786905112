"""One linear predictor's model matrix, put together from differently stored parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix
from gamformula.matrix.bordered import Bordered, LowRank
from gamformula.matrix.cellwise import Cellwise
from gamformula.matrix.dense import Dense
from gamformula.matrix.indexed import Indexed

_WIDEST_EXPANDED = 24  # up to here, BLAS on the full columns beats summing by index


@dataclass(frozen=True)
class Blocks:
    """A model matrix over all of a model's coefficients; columns that no part covers are zero.

    Attributes
    ----------
    rows : int
    parts : tuple of (ndarray, Matrix)
        Each part's column numbers, all in the head, and its values.
    head : int
        The number of columns in the head (see `Bordered`).
    tail : Indexed, optional
        The remaining columns.
    tail_shape : tuple of int, optional
        The tail's levels and block size. It is set whenever the model has a tail, in any predictor.
    """

    rows: int
    parts: tuple[tuple[Array, Matrix], ...]
    head: int
    tail: Indexed | None = None
    tail_shape: tuple[int, int] | None = None

    @classmethod
    def of(
        cls,
        rows: int,
        parts: Sequence[tuple[Array, Matrix]],
        head: int,
        tail_shape: tuple[int, int] | None = None,
    ) -> Self:
        """Arrange parts for speed: the dense and the narrow ones are merged into one array."""
        kept: list[tuple[Array, Matrix]] = []
        merged, tail = [], None
        cellwise = [matrix for _, matrix in parts if isinstance(matrix, Cellwise)]
        widest = max(cellwise, key=lambda matrix: matrix.shape[1], default=None)
        for columns, matrix in parts:
            if len(columns) and columns[0] >= head:
                assert isinstance(matrix, Indexed)
                tail = matrix
            elif matrix is widest or (isinstance(matrix, Indexed) and len(columns) > _WIDEST_EXPANDED):
                kept.append((columns, matrix))
            else:
                merged.append((columns, matrix.toarray()))
        if merged:
            places = np.concatenate([columns for columns, _ in merged])
            values = np.empty((rows, len(places)), order="C" if widest else "F")
            np.concatenate([block for _, block in merged], axis=1, out=values)
            kept.append((places, Dense(values)))
        return cls(rows, tuple(kept), head, tail, tail_shape)

    @property
    def size(self) -> int:
        return self.head + (self.tail_shape[0] * self.tail_shape[1] if self.tail_shape else 0)

    @property
    def stored(self) -> int:
        """About how many numbers are stored for each row."""
        matrices = [matrix for _, matrix in self.parts] + [self.tail] * bool(self.tail)
        return sum(matrix.stored for matrix in matrices if matrix)

    def matvec(self, coefficients: Array) -> Array:
        """Return ``X @ coefficients``."""
        result = self.tail.matvec(coefficients[self.head :]) if self.tail else np.zeros(self.rows)
        for columns, matrix in self.parts:
            result += matrix.matvec(coefficients[columns])
        return result

    def rmatvec(self, values: Array) -> Array:
        """Return ``X.T @ values``."""
        result = np.zeros(self.size)
        for columns, matrix in self.parts:
            result[columns] = matrix.rmatvec(values)
        if self.tail:
            result[self.head :] = self.tail.rmatvec(values)
        return result

    def _pairs(self, other: Self) -> list[tuple[tuple[Array, Matrix], ...]]:
        return list(
            combinations_with_replacement(self.parts, 2)
            if other is self
            else product(self.parts, other.parts)
        )

    def _borders(self, other: Self) -> list[tuple[Indexed, Array, Matrix]]:
        """Pair the tail with each part of the opposite matrix."""
        owner, opposite = (self, other) if self.tail else (other, self)
        return [(owner.tail, *part) for part in opposite.parts] if owner.tail else []

    def gram(self, weights: Array, other: Self) -> Bordered:
        """Return ``X.T @ diag(weights) @ other``, plus its transpose if `other` is another predictor's."""
        head = np.zeros((self.head, self.head))
        for (rows, left), (columns, right) in self._pairs(other):
            head[rows[:, None], columns] = block = left.gram(weights, right)
            if right is not left:
                head[columns[:, None], rows] = block.T
        if not self.tail_shape:
            return Bordered(head)
        side = np.zeros((self.size - self.head, self.head))
        for tail, columns, matrix in self._borders(other):
            side[:, columns] = tail.gram(weights, matrix)
        own = self.tail if other is self else None
        blocks = own.diagonal_blocks(weights) if own else np.zeros((*self.tail_shape, self.tail_shape[1]))
        return Bordered(head, side, LowRank.of_blocks(blocks))

    def row_quadratic(self, middle: Bordered, other: Self) -> Array:
        """Return the diagonal of ``X @ middle @ other.T``."""
        result, mirrored = np.zeros(self.rows), 2 if other is self else 1
        for (rows, left), (columns, right) in self._pairs(other):
            result += (1 if right is left else mirrored) * left.row_quadratic(
                middle.head[rows[:, None], columns], right
            )
        for tail, columns, matrix in self._borders(other):
            result += mirrored * tail.row_quadratic(middle.side[:, columns], matrix)
        if self.tail and middle.tail and other is self:
            result += self.tail.block_quadratic(middle.tail.diagonal_blocks())
        return result

    def toarray(self) -> Array:
        """Return the entries."""
        result = np.zeros((self.rows, self.size))
        for columns, matrix in self.parts:
            result[:, columns] = matrix.toarray()
        if self.tail:
            result[:, self.head :] = self.tail.toarray()
        return result
