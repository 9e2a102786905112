"""Piecewise polynomials: the one form in which every spline of a single covariate is evaluated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from gamformula.linalg import Array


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
        breaks, (_, terms, functions) = self.breaks, self.taylor.shape
        if self.cyclic:
            x = wrap(x, breaks[0], breaks[-1])
        piece = np.searchsorted(breaks, x, side="right")
        piece -= x == breaks[-1]
        step = x - breaks[np.maximum(piece - 1, 0)]
        powers, power = np.zeros((len(x), terms)), np.ones(len(x))
        for order in range(derivative, terms):
            powers[:, order] = math.perm(order, derivative) * power
            power = power * step
        places = (piece[:, None] * terms + np.arange(terms)).ravel()
        shape = (len(x), len(self.taylor) * terms)
        selector = sparse.csr_array(
            (powers.ravel(), places, np.arange(0, powers.size + 1, terms)), shape=shape
        )
        return selector @ self.taylor.reshape(-1, functions)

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
