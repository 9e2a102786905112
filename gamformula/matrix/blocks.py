"""One linear predictor's model matrix, put together from differently stored parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix
from gamformula.matrix.bordered import Bordered
from gamformula.matrix.cellwise import Cellwise
from gamformula.matrix.dense import Dense
from gamformula.matrix.full import Full
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.symmetric import Symmetric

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

    def gram(self, weights: Array, other: Self) -> Symmetric:
        """Return ``X.T @ diag(weights) @ other``, plus its transpose if `other` is another predictor's."""
        head = np.zeros((self.head, self.head))
        for (rows, left), (columns, right) in self._pairs(other):
            head[rows[:, None], columns] = block = left.gram(weights, right)
            if right is not left:
                head[columns[:, None], rows] = block.T
        if not self.tail_shape:
            return Full(head)
        side = np.zeros((self.size - self.head, self.head))
        for tail, columns, matrix in self._borders(other):
            side[:, columns] = tail.gram(weights, matrix)
        own = self.tail if other is self else None
        blocks = own.diagonal_blocks(weights) if own else np.zeros((*self.tail_shape, self.tail_shape[1]))
        return Bordered(head, side, LowRank.of_blocks(blocks))

    def row_quadratic(self, middle: Symmetric, other: Self) -> Array:
        """Return the diagonal of ``X @ middle @ other.T``."""
        head = middle.head if isinstance(middle, Bordered) else middle.toarray()
        mirrored = 2 if other is self else 1  # each pair of different parts then stands for two
        result = np.zeros(self.rows)
        for (rows, left), (columns, right) in self._pairs(other):
            forms = left.row_quadratic(head[rows[:, None], columns], right)
            result += forms if right is left else mirrored * forms
        if isinstance(middle, Bordered):
            for tail, columns, matrix in self._borders(other):
                result += mirrored * tail.row_quadratic(middle.side[:, columns], matrix)
            if self.tail and other is self:
                result += self.tail.block_quadratic(middle.tail.diagonal_blocks())
        return result

    def values(self) -> Array:
        """Return each row's entries, less the zeros that a tail has at the row's other levels.

        Rows of these can be mixed, and put back by `with_values`, unless that `would_join_levels`.
        """
        head = Blocks(self.rows, self.parts, self.head).toarray()
        if self.tail is None:
            return head
        return np.hstack([head, np.ones((self.rows, 1)) if self.tail.factors is None else self.tail.factors])

    def with_values(self, values: Array) -> Self:
        """Return a matrix of the same pattern."""
        head, factors = np.hsplit(values, [self.head])
        tail = self.tail and replace(self.tail, factors=factors)
        return replace(self, parts=((np.arange(self.head), Dense(head)),), tail=tail)

    def would_join_levels(self, mixed: Array) -> bool:
        """Tell whether mixing each marked row with the one before it would give a row two of the tail's levels."""
        return self.tail is not None and bool(np.diff(self.tail.index)[mixed[1:]].any())

    def toarray(self) -> Array:
        """Return the entries."""
        result = np.zeros((self.rows, self.size))
        for columns, matrix in self.parts:
            result[:, columns] = matrix.toarray()
        if self.tail:
            result[:, self.head :] = self.tail.toarray()
        return result
