"""Columns stored in full."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix

CACHE_FLOATS = 2**17  # temporaries of this size stay in a core's cache
_SHORTEST_RUN = 4096  # rows; BLAS is slower on fewer


@dataclass(frozen=True)
class Dense(Matrix):
    """A plain array. Column-major order is fastest.

    Sums over rows use `np.dot`, since `@` holds the interpreter's lock if its result is small.
    """

    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def _runs(self) -> list[slice]:
        rows, columns = self.shape
        step = max(CACHE_FLOATS // max(columns, 1), _SHORTEST_RUN)
        return [slice(at, at + step) for at in range(0, max(rows, 1), step)]

    def matvec(self, coefficients: Array) -> Array:
        return self.values @ coefficients

    def rmatvec(self, values: Array) -> Array:
        return np.dot(values, self.values)

    def gram(self, weights: Array, other: Matrix) -> Array:
        if other is not self:
            return other.premultiply(self.values.T * weights)
        if not np.count_nonzero(weights != 1):
            return np.dot(self.values.T, self.values)
        roots = np.sqrt(np.maximum(weights, 0))
        runs = (self.values[run].T * roots[run] for run in self._runs())
        # NumPy sends these to syrk, at half the cost of a general product.
        total = reduce(iadd, (np.dot(scaled, scaled.T) for scaled in runs))
        if np.count_nonzero(negative := weights < 0):
            scaled = self.values[negative].T * np.sqrt(-weights[negative])
            total -= np.dot(scaled, scaled.T)
        return total

    def row_quadratic(self, middle: Array, other: Matrix) -> Array:
        if not isinstance(other, Dense):  # it may be wide, and can do this without writing its rows out
            return other.row_quadratic(middle.T, self)
        if other is not self or len(self.values) < len(middle) or self.values.size < CACHE_FLOATS // 4:
            return other.row_dot(self.values @ middle)
        # By symmetry, only the blocks of `middle` on and above its diagonal need be multiplied out.
        edges = np.linspace(0, len(middle), 2 + min(len(middle) // 50, 5)).astype(int)
        upper, result = np.triu(middle) + np.triu(middle.T, 1), np.zeros(self.shape[0])
        for run in self._runs():
            columns = self.values[run].T.astype(middle.dtype, copy=False)
            images = np.empty_like(columns)
            for first, last in pairwise(edges):
                np.matmul(upper[first:last, first:], columns[first:], out=images[first:last])
            result[run] = np.einsum("ji,ji->i", images, columns)
        return result

    def premultiply(self, left: Any) -> Array:
        return left @ self.values

    def row_dot(self, table: Array, rows: Array | None = None) -> Array:
        return np.einsum("ij,ij->i", self.values, table if rows is None else table[rows])

    def toarray(self) -> Array:
        return self.values
