"""Piecewise polynomials: the one form in which every spline of a single covariate is evaluated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from gamformula.linalg import Array, powers_of

_FEW, _MANY = 4, 1000  # values; for fewer, quick methods cost more to set up than they save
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
        return self._evaluate(self.taylor, x, derivative)

    def combine(self, x: Array, coefficients: Array) -> Array:
        """Evaluate combinations of the functions, which are piecewise polynomials themselves."""
        if len(x) < _FEW:
            return self(x) @ coefficients
        table = self.taylor.reshape(-1, len(coefficients)) @ coefficients
        values = self._evaluate(table.reshape(*self.taylor.shape[:2], -1), x, 0)
        return values.reshape(len(x), *coefficients.shape[1:])

    def local(self, x: Array) -> tuple[Array, Array, Array]:
        """Return `piece`, `powers` and `table`, for which value i has ``powers[i] @ table[piece[i]]``.

        The powers are of a position that runs from -1 to 1 across the piece, so that little cancels.
        """
        (piece, step), (halves, table) = self._steps(x), self._centred
        return piece, powers_of(step / halves.take(piece) - 1, table.shape[1] - 1).T, table

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        halves, order = np.pad(np.diff(self.breaks) / 2, 1, mode="edge"), self.taylor.shape[1]
        scaled = self.taylor * np.vander(halves, order, increasing=True)[:, :, None]
        return halves, linalg.pascal(order, "upper", exact=False) @ scaled

    def _steps(self, x: Array) -> tuple[Array, Array]:
        """Return each value's piece, and its distance from that piece's origin."""
        x = wrap(x, *self._range) if self.cyclic else x
        return (piece := self._locate(x)), x - self._origins.take(piece)

    def _evaluate(self, taylor: Array, x: Array, derivative: int) -> Array:
        (piece, step), order = self._steps(x), taylor.shape[1]
        if len(x) < _FEW and not derivative:
            powers = step[:, None] ** self._exponents
        else:
            powers = _derivatives_of_powers(step, order, derivative)
        if len(x) < _MANY:
            return (powers[:, None] @ taylor.take(piece, axis=0))[:, 0]
        # One sparse product does the lookup and the arithmetic together, outside the interpreter's lock.
        places = self._places.take(piece, axis=0).ravel()
        starts = np.arange(0, places.size + 1, order, dtype=places.dtype)
        rows = sparse.csr_array((powers.ravel(), places, starts), shape=(len(x), self._places.size))
        return rows @ taylor.reshape(self._places.size, -1)

    @cached_property
    def _exponents(self) -> Array:
        return np.arange(float(self.taylor.shape[1]))

    @cached_property
    def _places(self) -> Array:
        """Number the Taylor coefficients by piece and power."""
        return np.arange(math.prod(self.taylor.shape[:2]), dtype=np.int32).reshape(self.taylor.shape[:2])

    @cached_property
    def _range(self) -> tuple[float, float]:
        return float(self.breaks[0]), float(self.breaks[-1])

    @cached_property
    def _origins(self) -> Array:
        return np.concatenate([self.breaks[:1], self.breaks])

    @cached_property
    def _ends(self) -> Array:
        """Where each piece stops. The last break itself belongs to the piece before it."""
        return np.concatenate([self.breaks[:-1], [math.nextafter(self.breaks[-1], math.inf), math.inf]])

    def _cell(self, x: Array) -> Array:
        low, high, cells = self.breaks[0], self.breaks[-1], _CELLS_PER_BREAK * len(self.breaks) + 1000
        return np.clip((x - low) * (cells / (high - low)), 0, cells).astype(np.intp)

    @cached_property
    def _first_in_cell(self) -> Array:
        cells = self._cell(self._ends[:-1])
        return np.searchsorted(cells, np.arange(cells[-1] + 2))

    def _locate(self, x: Array) -> Array:
        """Return each value's piece. For many values, a table of even cells beats a binary search."""
        if len(x) < _MANY:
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


def _derivatives_of_powers(x: Array, order: int, derivative: int) -> Array:
    """Return a derivative of each power of x below some order."""
    powers = np.zeros((len(x), order))
    powers[:, derivative : derivative + 1] = math.factorial(derivative)
    for k in range(derivative + 1, order):
        np.multiply(powers[:, k - 1], x, out=powers[:, k])
    if derivative:
        powers[:, derivative:] *= [math.comb(k, derivative) for k in range(derivative, order)]
    return powers


def wrap(x: Array, start: float, end: float) -> Array:
    """Move values into the cycle from `start` to `end`, leaving those already in it untouched."""
    outside = (x < start) | (x > end)
    return np.where(outside, start + np.mod(x - start, end - start), x) if np.count_nonzero(outside) else x
