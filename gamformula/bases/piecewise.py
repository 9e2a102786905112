"""Piecewise polynomials: the one form in which every spline of a single covariate is evaluated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.linalg import Array

_CACHE_FLOATS = 2**15
_CELLS_PER_BREAK = 16


@dataclass(frozen=True)
class Piecewise:
    """Several functions that are polynomials between the same breaks.

    Attributes
    ----------
    breaks : ndarray, shape (pieces + 1,)
    taylor : ndarray, shape (pieces + 2, degree + 1, functions)
        Taylor coefficients. Entry 0 serves below the first break and expands about it; entry i
        expands about break i - 1, so the last one serves beyond the last break.
    cyclic : bool
        Whether values wrap around instead.
    """

    breaks: Array
    taylor: Array
    cyclic: bool = False

    @classmethod
    def from_spline(
        cls, spline: Callable[[Array, int], Array], breaks: Array, degree: int, cyclic: bool = False
    ) -> Self:
        """Convert a SciPy spline, continuing it as a straight line beyond its ends."""
        origins = np.append(breaks[0], breaks)
        taylor = np.stack(
            [spline(origins, order) / math.factorial(order) for order in range(degree + 1)], axis=1
        )
        taylor[[0, -1], 2:] = 0
        return cls(breaks, taylor, cyclic)

    def __call__(self, x: Array, derivative: int = 0) -> Array:
        """Evaluate the functions, or a derivative of them."""
        if self.cyclic:
            x = wrap(x, self.breaks[0], self.breaks[-1])
        table, piece = self._by_power, self._locate(x)
        step = x - self._origins.take(piece)
        result = np.zeros((table.shape[1], len(x)))
        if derivative:
            table = table[derivative:] * np.array(
                [math.perm(k, derivative) for k in range(derivative, len(table))]
            ).reshape(-1, 1, 1)
        run = max(_CACHE_FLOATS // table.shape[1], 256)
        for at in range(0, len(x) if len(table) else 0, run):  # Horner's rule, on runs that stay in cache
            pieces, steps = piece[at : at + run], step[at : at + run]
            total = table[-1].take(pieces, axis=1, mode="clip")
            for coefficients in table[-2::-1]:
                total *= steps
                total += coefficients.take(pieces, axis=1, mode="clip")
            result[:, at : at + run] = total
        return result.T

    @cached_property
    def _by_power(self) -> Array:
        return np.ascontiguousarray(self.taylor.transpose(1, 2, 0))

    @cached_property
    def _origins(self) -> Array:
        return np.append(self.breaks[0], self.breaks)

    @cached_property
    def _ends(self) -> Array:
        """Where each piece stops. The last break itself belongs to the piece before it."""
        return np.append(self.breaks[:-1], [np.nextafter(self.breaks[-1], np.inf), np.inf])

    def _cell(self, x: Array) -> Array:
        low, high, cells = self.breaks[0], self.breaks[-1], _CELLS_PER_BREAK * len(self.breaks) + 1000
        return np.clip((x - low) * (cells / (high - low)), 0, cells).astype(np.intp)

    @cached_property
    def _first_in_cell(self) -> Array:
        cells = self._cell(self._ends[:-1])
        return np.searchsorted(cells, np.arange(cells[-1] + 2))

    def _locate(self, x: Array) -> Array:
        """Return each value's piece. For many values, a table of even cells beats a binary search."""
        if len(x) < 2000:
            return self._ends.searchsorted(x, side="right")
        piece = self._first_in_cell.take(self._cell(x), mode="clip")
        late = np.flatnonzero(x >= self._ends.take(piece))
        piece[late] = self._ends.searchsorted(x[late], side="right")
        return piece

    def roughness_root(self, order: int, null_dimension: int) -> Array:
        """Return the root of the penalty that integrates the square of a derivative between the ends."""
        nodes, weights = np.polynomial.legendre.leggauss(max(self.taylor.shape[1] - order, 1))
        halves = np.diff(self.breaks)[:, None] / 2
        # Steps are taken from each piece's own origin, which stays exact however far that is from zero.
        steps = halves * (nodes + 1)
        rows = sum(
            math.perm(power, order) * (steps ** (power - order))[:, :, None] * self.taylor[1:-1, None, power]
            for power in range(order, self.taylor.shape[1])
        )
        rows = (np.sqrt(halves * weights)[:, :, None] * rows).reshape(steps.size, -1)
        _, values, vectors = np.linalg.svd(rows, full_matrices=False)
        rank = rows.shape[1] - null_dimension
        return values[:rank, None] * vectors[:rank]


def wrap(x: Array, start: float, end: float) -> Array:
    """Move values into the cycle from `start` to `end`, leaving those already in it untouched."""
    outside = (x < start) | (x > end)
    return np.where(outside, start + np.mod(x - start, end - start), x) if outside.any() else x
