"""Columns whose rows repeat: factors, random effects, and smooths of covariates with few values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gamformula.linalg import Array, row_kronecker
from gamformula.matrix.base import Matrix


@dataclass(frozen=True)
class Indexed(Matrix):
    """A matrix whose row i is the Kronecker product of ``table[index[i]]`` and ``factors[i]``.

    Attributes
    ----------
    index : ndarray of int, shape (n,)
    levels : int
        How many values the index can take.
    table : ndarray or sparse array, shape (levels, columns), optional
        By default the identity, which gives each level columns of its own.
    factors : ndarray, shape (n, block), optional
        By default a column of ones.
    """

    index: Array
    levels: int
    table: Any = None
    factors: Array | None = None

    @property
    def block(self) -> int:
        return 1 if self.factors is None else self.factors.shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), (self.levels if self.table is None else self.table.shape[1]) * self.block

    @property
    def stored(self) -> int:
        return 1 + self.block

    @property
    def _full_table(self) -> Array:
        return np.eye(self.levels) if self.table is None else _array(self.table)

    def _by_level(self, coefficients: Array) -> Array:
        """Apply the table along the first axis, giving a row for each level and factor."""
        if self.table is None:
            return coefficients
        result = self.table @ coefficients.reshape(self.table.shape[1], -1)
        return result.reshape(self.levels * self.block, *coefficients.shape[1:])

    def _by_column(self, sums: Array) -> Array:
        """Apply the transpose of `_by_level`."""
        if self.table is None:
            return sums
        return (self.table.T @ sums.reshape(self.levels, -1)).reshape(self.shape[1], *sums.shape[1:])

    def _selector(self, weights: Array) -> sparse.csc_array:
        """Return the sparse matrix that sums weighted rows by level and factor."""
        rows, block = len(self.index), self.block
        entries = weights if self.factors is None else (self.factors * weights[:, None]).ravel()
        places = self.index if block == 1 else (self.index[:, None] * block + np.arange(block)).ravel()
        starts = np.arange(0, rows * block + 1, block)
        return sparse.csc_array((entries, places, starts), shape=(self.levels * block, rows))

    def _times(self, values: Array) -> Array:
        """Multiply by a matrix that has a row for each level and factor."""
        return self._selector(np.ones(len(self.index))).T @ values

    def matvec(self, coefficients: Array) -> Array:
        values = self._by_level(coefficients)
        if self.factors is None:
            return values[self.index]
        return np.einsum("ij,ij->i", self.factors, values.reshape(-1, self.block)[self.index])

    def rmatvec(self, values: Array) -> Array:
        if self.factors is None:
            return self._by_column(np.bincount(self.index, values, self.levels))
        return self._by_column(self._selector(values).sum(axis=1))

    def diagonal_blocks(self, weights: Array) -> Array:
        """Return each level's weighted cross-product of the factors, shape (levels, block, block)."""
        if self.factors is None:
            return np.bincount(self.index, weights, self.levels)[:, None, None]
        return (self._selector(weights) @ self.factors).reshape(self.levels, self.block, self.block)

    def block_quadratic(self, blocks: Array) -> Array:
        """Return the quadratic form of each row's factors in its level's block."""
        if self.factors is None:
            return blocks[:, 0, 0][self.index]
        return np.einsum("ij,ij->i", self._times(blocks.reshape(-1, self.block)), self.factors)

    def gram(self, weights: Array, other: Matrix) -> Array:
        if other is not self:
            return self._by_column(other.premultiply(self._selector(weights)))
        weighted = self.diagonal_blocks(weights)[:, :, None, :] * self._full_table[:, None, :, None]
        return self._by_column(weighted.reshape(self.levels * self.block, -1))

    def row_quadratic(self, middle: Array, other: Matrix) -> Array:
        images = self._by_level(middle)
        if other is self:  # a row meets only its own level's block
            by_level = images.reshape(self.levels, self.block, -1, self.block)
            return self.block_quadratic((self._full_table[:, None, None] @ by_level)[:, :, 0])
        if self.factors is None:
            return other.row_dot(images, self.index)
        if not isinstance(other, Indexed):
            return other.row_dot(self._times(images))
        # Apply its table once, and not for each factor.
        images, other = other._by_level(images.T).T, replace(other, table=None)
        first = self.index * self.block
        return sum(self.factors[:, at] * other.row_dot(images, first + at) for at in range(self.block))

    def premultiply(self, left: Any) -> Array:
        return self._by_column(_array(self._selector(np.ones(len(self.index))) @ left.T)).T

    def row_dot(self, table: Array, rows: Array | None = None) -> Array:
        values, rows = self._by_level(table.T), np.arange(len(table)) if rows is None else rows
        if self.factors is None:
            return values[self.index, rows]
        return np.einsum(
            "ij,ij->i", self.factors, values.reshape(self.levels, self.block, -1)[self.index, :, rows]
        )

    def toarray(self) -> Array:
        if self.table is None:
            columns = np.zeros((self.levels, len(self.index)))
            columns[self.index, np.arange(len(self.index))] = 1
        else:
            columns = _array(self.table).T.take(self.index, axis=1)
        return (
            columns.T if self.factors is None else row_kronecker([columns.T, np.asfortranarray(self.factors)])
        )


def _array(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
