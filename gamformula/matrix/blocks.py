"""One linear predictor's model matrix, put together from differently stored parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np
from scipy import sparse

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix
from gamformula.matrix.bordered import Bordered
from gamformula.matrix.cellwise import Cellwise
from gamformula.matrix.dense import Dense
from gamformula.matrix.full import Full
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.symmetric import Symmetric
from gamformula.matrix.tail_rows import Tail, TailRows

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
    tail : TailRows, optional
        The remaining columns. It is set whenever the model has a tail, in any predictor.
    """

    rows: int
    parts: tuple[tuple[Array, Matrix], ...]
    head: int
    tail: TailRows | None = None

    @classmethod
    def of(
        cls, rows: int, parts: Sequence[tuple[Array, Matrix]], head: int, tail: Tail | None = None
    ) -> Self:
        """Arrange parts for speed: the dense and the narrow ones are merged into one array."""
        kept: list[tuple[Array, Matrix]] = []
        merged, in_tail = [], []
        cellwise = [matrix for _, matrix in parts if isinstance(matrix, Cellwise)]
        widest = max(cellwise, key=lambda matrix: matrix.shape[1], default=None)
        for columns, matrix in parts:
            if len(columns) and columns[0] >= head:
                assert isinstance(matrix, Indexed)
                in_tail.append((slice(columns[0] - head, columns[-1] + 1 - head), matrix))
            elif matrix is widest or (isinstance(matrix, Indexed) and len(columns) > _WIDEST_EXPANDED):
                kept.append((columns, matrix))
            else:
                merged.append((columns, matrix.toarray()))
        if merged:
            places = np.concatenate([columns for columns, _ in merged])
            values = np.empty((rows, len(places)), order="C" if widest else "F")
            np.concatenate([block for _, block in merged], axis=1, out=values)
            kept.append((places, Dense(values)))
        return cls(rows, tuple(kept), head, TailRows(rows, tail, tuple(in_tail)) if tail else None)

    @property
    def size(self) -> int:
        return self.head + (self.tail.tail.size if self.tail else 0)

    @property
    def stored(self) -> int:
        """About how many numbers are stored for each row."""
        return sum(matrix.stored for _, matrix in self.parts) + (self.tail.stored if self.tail else 0)

    @cached_property
    def _whole(self) -> Dense | None:
        """The one array that holds every column in order, if there is one. Products with it need no indexing."""
        if self.tail or len(self.parts) != 1:
            return None
        columns, matrix = self.parts[0]
        return matrix if isinstance(matrix, Dense) and columns.tolist() == list(range(self.head)) else None

    def matvec(self, coefficients: Array) -> Array:
        """Return ``X @ coefficients``."""
        if self._whole:
            return self._whole.matvec(coefficients)
        result = self.tail.matvec(coefficients[self.head :]) if self.tail else np.zeros(self.rows)
        for columns, matrix in self.parts:
            result += matrix.matvec(coefficients[columns])
        return result

    def matmat(self, columns: Array) -> Array:
        """Return ``X @ columns``."""
        result = self.dense_columns() @ columns[: self.head]
        if self.tail:
            result += self.tail.tosparse() @ columns[self.head :]
        return result

    def rmatvec(self, values: Array) -> Array:
        """Return ``X.T @ values``."""
        if self._whole:
            return self._whole.rmatvec(values)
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

    def _borders(self, other: Self) -> Iterator[tuple[slice, Indexed, Array, Matrix]]:
        """Pair each part of a tail with each part of the opposite matrix's head."""
        for owner, opposite in [(self, self)] if other is self else [(self, other), (other, self)]:
            assert owner.tail is not None
            for in_tail, in_head in product(owner.tail.parts, opposite.parts):
                yield *in_tail, *in_head

    def gram(self, weights: Array, other: Self) -> Symmetric:
        """Return ``X.T @ diag(weights) @ other``, plus its transpose if `other` is another predictor's."""
        if other is self and self._whole:
            return Full(self._whole.gram(weights, self._whole))
        head = np.zeros((self.head, self.head))
        for (rows, left), (columns, right) in self._pairs(other):
            block = left.gram(weights, right)
            if other is not self:  # two predictors may share columns
                head[rows[:, None], columns] += block
                head[columns[:, None], rows] += block.T
                continue
            head[rows[:, None], columns] = block
            if right is not left:
                head[columns[:, None], rows] = block.T
        if self.tail is None or other.tail is None:
            return Full(head)
        side = np.zeros((self.size - self.head, self.head))
        for levels, indexed, columns, matrix in self._borders(other):
            side[levels, columns] += indexed.gram(weights, matrix)
        return Bordered(head, side, LowRank.of(self.tail.gram(weights, other.tail)))

    def row_quadratic(self, middle: Symmetric, other: Self) -> Array:
        """Return the diagonal of ``X @ middle @ other.T``."""
        head = middle.head if isinstance(middle, Bordered) else middle.toarray()
        if other is self and self._whole:
            return self._whole.row_quadratic(head, self._whole)
        mirrored = 2 if other is self else 1  # each pair of different parts then stands for two
        result = np.zeros(self.rows)
        for (rows, left), (columns, right) in self._pairs(other):
            forms = left.row_quadratic(head[rows[:, None], columns], right)
            result += forms if right is left else mirrored * forms
        if isinstance(middle, Bordered) and self.tail and other.tail:
            for levels, indexed, columns, matrix in self._borders(other):
                result += mirrored * indexed.row_quadratic(middle.side[levels, columns], matrix)
            result += self.tail.row_quadratic(middle.tail, other.tail)
        return result

    def dense_columns(self) -> Array:
        """Return the entries of the head."""
        return Blocks(self.rows, self.parts, self.head).toarray()

    def values(self) -> Array:
        """Return each row's entries, less the zeros that a tail has at the row's other levels.

        Rows of these can be mixed, and put back by `with_values`, unless that `would_join_levels`.
        """
        head = self.dense_columns()
        return head if self.tail is None else np.hstack([head, *self.tail.values()])

    def with_values(self, values: Array) -> Self:
        """Return a matrix of the same pattern."""
        head, factors = np.hsplit(values, [self.head])
        tail = self.tail and self.tail.with_values(factors)
        return replace(self, parts=((np.arange(self.head), Dense(head)),), tail=tail)

    def would_join_levels(self, mixed: Array) -> bool:
        """Tell whether mixing each marked row with the one before it would give a row two levels of a large term."""
        parts = self.tail.parts if self.tail else ()
        return any(np.diff(matrix.index)[mixed[1:]].any() for _, matrix in parts)

    def sparse_marks(self) -> sparse.csr_array:
        """Mark the columns of the tail in which each row can be other than zero."""
        assert self.tail is not None
        return self.tail.marks()

    def toarray(self) -> Array:
        """Return the entries."""
        result = np.zeros((self.rows, self.size))
        for columns, matrix in self.parts:
            result[:, columns] = matrix.toarray()
        for levels, indexed in self.tail.parts if self.tail else ():
            result[:, self.head :][:, levels] = indexed.toarray()
        return result
