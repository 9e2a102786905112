"""Cubic spline interpolation between local fits on a rectangular grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from gamformula.linalg import Array

_TAIL = 2e-4  # the share of values left outside at each end, so that a stray one does not stretch the grid
_WIDE_GAP = 1 / 16  # of the range


@dataclass(frozen=True)
class VertexGrid:
    """Quantities known at the vertices of a grid.

    Attributes
    ----------
    axes : tuple of ndarray
        The knots, all of them values that occur in the data.
    hollow : tuple of ndarray of bool
        The intervals that hold no data, where nothing vouches for the interpolation.
    values : ndarray
        An axis per variable, and a last one for the quantity.
    """

    axes: tuple[Array, ...]
    hollow: tuple[Array, ...]
    values: Array

    def covers(self, points: Array) -> Array:
        covered = np.ones(len(points), dtype=bool)
        for knots, hollow, x in zip(self.axes, self.hollow, points.T, strict=True):
            covered &= (knots[0] <= x) & (x <= knots[-1])
            for at in np.flatnonzero(hollow):
                covered &= (x <= knots[at]) | (knots[at + 1] <= x)
        return covered

    def interpolate(self, points: Array) -> Array:
        coefficients, knots, degrees = self.values, [], []
        for axis, x in enumerate(self.axes):
            spline = scipy.interpolate.make_interp_spline(
                x, coefficients, min(3, len(x) - 1), axis=axis, check_finite=False
            )
            coefficients = np.moveaxis(spline.c, 0, axis)
            knots.append(spline.t)
            degrees.append(spline.k)
        if len(knots) == 1:
            return scipy.interpolate.BSpline(knots[0], coefficients, degrees[0])(points[:, 0])
        coefficients = np.ascontiguousarray(coefficients)
        return scipy.interpolate.NdBSpline(tuple(knots), coefficients, tuple(degrees))(points)


def first_knots(levels: Array, count: int) -> Array:
    """Choose among sorted distinct values, halfway between even spacing and even ranks, and around wide gaps."""
    tail = int(_TAIL * len(levels))
    levels = levels[tail : len(levels) - tail]
    if len(levels) <= count:
        return levels
    position = (levels - levels[0]) / (levels[-1] - levels[0])
    gaps = np.flatnonzero(np.diff(position) > _WIDE_GAP)
    chosen = np.searchsorted(position + np.linspace(0, 1, len(levels)), np.linspace(0, 2, count))
    return levels[np.unique(np.concatenate([chosen, gaps, gaps + 1]))]


def split(knots: Array, levels: Array, intervals: Array) -> Array:
    """Add to each of some intervals the value in it that is next to its middle, if it has any."""
    low, high = knots[intervals], knots[intervals + 1]
    above = np.searchsorted(levels, (low + high) / 2)
    return np.union1d(knots, levels[above - (levels[above] == high)])


def build(
    axes: Sequence[Array], levels: Sequence[Array], evaluate: Callable[[Array], Array], old: VertexGrid | None
) -> VertexGrid:
    """Evaluate three quantities at the vertices, other than those that a coarser grid already has."""
    vertices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = np.empty((*vertices.shape[:-1], 3))
    fresh = np.ones(vertices.shape[:-1], dtype=bool)
    if old:
        kept = np.ix_(*map(np.searchsorted, axes, old.axes))
        values[kept], fresh[kept] = old.values, False
    values[fresh] = evaluate(vertices[fresh])
    hollow = (np.diff(np.searchsorted(each, knots)) == 1 for each, knots in zip(levels, axes, strict=True))
    return VertexGrid(tuple(axes), tuple(hollow), values)
