"""Columns that are polynomials of low degree within the cells of a grid: large splines and their products.

A row of a 10 by 10 cubic tensor product has 100 entries, but only 16 monomials. Cross-products are
summed over the monomials cell by cell, and turned into those of the columns afterwards.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gamformula.linalg import Array, row_kronecker
from gamformula.matrix.base import Matrix
from gamformula.matrix.dense import CACHE_FLOATS, Dense


class Axis(NamedTuple):
    """Some functions of one covariate. On row i they are ``powers[i] @ table[piece[i]]``."""

    piece: Array
    powers: Array
    table: Array


class _Batches(NamedTuple):
    """The rows, dealt into batches of one length that each lie in one cell, so that BLAS can take them."""

    cells: Array  # of each batch
    rows: Array  # shape (batches, length); padding repeats the first row
    slots: Array  # where each row stands among those
    monomials: Array  # shape (batches, monomials, length); zero in the padding


@dataclass(frozen=True)
class Cellwise(Matrix):
    """A matrix whose rows are the Kronecker products of those of its axes. There must be some rows.

    It is quick beside itself and beside a row-major `Dense`. Beside anything else it is written out.
    """

    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes[0].piece), math.prod(self._sizes[2])

    @property
    def monomials(self) -> int:
        return math.prod(self._sizes[1])

    @property
    def stored(self) -> int:
        return 2 * self.monomials

    @cached_property
    def _sizes(self) -> tuple[tuple[int, ...], ...]:
        """Each axis's number of pieces, then of powers, then of functions."""
        return tuple(zip(*(axis.table.shape for axis in self.axes), strict=True))

    @cached_property
    def _batches(self) -> _Batches:
        cell = np.ravel_multi_index([axis.piece for axis in self.axes], self._sizes[0])
        counts = np.bincount(cell)
        length = min(max(len(cell) // int(np.count_nonzero(counts)) // 3, 4), 128)
        needed = -(-counts // length)
        padding = needed * length - counts
        order = np.argsort(cell.astype(np.min_scalar_type(len(counts))), kind="stable")
        slots, rows = np.empty_like(order), np.zeros(needed.sum() * length, dtype=np.intp)
        slots[order] = np.arange(len(cell)) + np.repeat(np.cumsum(padding) - padding, counts)
        rows[slots] = np.arange(len(cell))
        powers = [axis.powers.T.take(rows, axis=1).T for axis in self.axes]
        powers[0] *= (slots[rows] == np.arange(len(rows)))[:, None]
        monomials = row_kronecker(powers).T.reshape(self.monomials, -1, length).transpose(1, 0, 2)
        return _Batches(np.repeat(np.arange(len(counts)), needed), rows.reshape(-1, length), slots, monomials)

    def _runs(self, values: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of batches that fit in cache, with their rows of some values."""
        rows = self._batches.rows
        step = max(CACHE_FLOATS // (rows.shape[1] * max(values.shape[1], 1)), 1)
        for at in range(0, len(rows), step):
            yield (run := slice(at, at + step)), values.take(rows[run], axis=0, mode="clip")

    def _by_cell(self, sums: Array) -> Array:
        """Add up the batches of each cell."""
        cells = self._batches.cells
        members = sparse.csc_array(
            (np.ones(len(cells)), cells, np.arange(len(cells) + 1)), (math.prod(self._sizes[0]), len(cells))
        )
        return members @ sums.reshape(len(cells), -1)

    def _to_columns(self, sums: Array) -> Array:
        """Turn sums by cell and monomial into sums by column."""
        tables = [axis.table.reshape(-1, axis.table.shape[2]).T for axis in self.axes]
        return _along_axes(tables, _by_axis(sums, self._sizes[:2]))

    def _to_monomials(self, coefficients: Array) -> Array:
        """Apply the transpose of `_to_columns`, giving shape (cells, monomials, vectors)."""
        tables = [axis.table.reshape(-1, axis.table.shape[2]) for axis in self.axes]
        return _by_kind(_along_axes(tables, coefficients), self._sizes[:2])

    @property
    def _pair_tables(self) -> list[Array]:
        """For each axis, the map from pairs of functions to pieces and pairs of powers."""
        pairs = (axis.table[:, :, None, :, None] * axis.table[:, None, :, None, :] for axis in self.axes)
        return [pair.reshape(-1, pair.shape[-1] ** 2) for pair in pairs]

    def matvec(self, coefficients: Array) -> Array:
        cells, _, slots, monomials = self._batches
        return (self._to_monomials(coefficients)[cells].transpose(0, 2, 1) @ monomials).take(slots)

    def rmatvec(self, values: Array) -> Array:
        _, rows, _, monomials = self._batches
        return self._to_columns(self._by_cell(monomials @ values.take(rows)[:, :, None]))[:, 0]

    def gram(self, weights: Array, other: Matrix) -> Array:
        if not (other is self or isinstance(other, Dense)):
            return self._written.gram(weights, other)
        (pieces, powers, functions), (cells, rows, _, monomials) = self._sizes, self._batches
        weighted = monomials * weights.take(rows)[:, None]
        if isinstance(other, Dense):
            sums = np.empty((len(cells), self.monomials, other.shape[1]))
            for run, values in self._runs(other.values):
                np.matmul(weighted[run], values, out=sums[run])
            return self._to_columns(self._by_cell(sums))
        sums = _by_axis(self._by_cell(weighted @ monomials.transpose(0, 2, 1)), (pieces, powers, powers))
        return _by_kind(_along_axes([t.T for t in self._pair_tables], sums), (functions, functions))[..., 0]

    def row_quadratic(self, middle: Array, other: Matrix) -> Array:
        if not (other is self or isinstance(other, Dense)):
            return self._written.row_quadratic(middle, other)
        (pieces, powers, functions), (cells, _, slots, monomials) = self._sizes, self._batches
        if isinstance(other, Dense):
            middle = self._to_monomials(middle).astype(middle.dtype, copy=False)
            images = np.empty(monomials.shape, middle.dtype)
            for run, values in self._runs(other.values):
                values = values.astype(middle.dtype, copy=False)
                np.matmul(middle[cells[run]], values.transpose(0, 2, 1), out=images[run])
        else:
            middle = _along_axes(self._pair_tables, _by_axis(middle, (functions, functions)))
            images = _by_kind(middle, (pieces, powers, powers))[cells, ..., 0] @ monomials
        return np.einsum("bmi,bmi->bi", images, monomials).take(slots)

    @property
    def _written(self) -> Dense:
        """All the entries, row-major as sparse products want them. They are never kept, as `stored` promises."""
        values, *others = (powers[:, None] @ table[piece] for piece, powers, table in self.axes)
        for other in others:
            values = values.reshape(len(values), -1, 1) * other
        return Dense(values.reshape(self.shape))

    def premultiply(self, left: Any) -> Array:
        return self._written.premultiply(left)

    def row_dot(self, table: Array, rows: Array | None = None) -> Array:
        return self._written.row_dot(table, rows)

    def toarray(self) -> Array:
        return self._written.values


def _along_axes(matrices: Sequence[Array], values: Array) -> Array:
    """Multiply by the Kronecker product of some matrices, one factor at a time."""
    done = 1
    for matrix in matrices:
        values = values.reshape(done, matrix.shape[1], -1)
        values = values[..., 0] @ matrix.T if values.shape[2] == 1 else matrix @ values
        done *= len(matrix)
    return values.reshape(done, -1)


def _swapped(values: Array, sizes: Array) -> Array:
    """Reorder leading indices, whose sizes are the entries of `sizes`, from by row to by column."""
    order = np.arange(sizes.size).reshape(sizes.shape).T.ravel()
    return values.reshape(*sizes.ravel(), -1).transpose(*order, -1).reshape(*sizes.prod(axis=0), -1)


def _by_axis(values: Array, kinds: Sequence[Sequence[int]]) -> Array:
    """Regroup an index for each kind (cell, monomial, column) into an index for each axis."""
    return _swapped(values, np.array(kinds))


def _by_kind(values: Array, kinds: Sequence[Sequence[int]]) -> Array:
    """Undo `_by_axis`."""
    return _swapped(values, np.array(kinds).T)
