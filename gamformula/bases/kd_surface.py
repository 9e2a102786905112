"""The interpolation by which loess makes a surface of its local fits (Cleveland and Grosse 1991).

A k-d tree cuts the points' bounding box into cells. Loess is fitted at the cells' corners, the *vertices*, and
its values and slopes there are blended by cubics. With a wide span the cells are few, and the blend differs from
a fit at every point by a standard error or more, so it is part of what lo() means.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.bases.base import Covariates
from gamformula.linalg import Array

_MARGIN = 0.005  # the box reaches this share of each range beyond the points


class _Cell(NamedTuple):
    """A box, with its lower and upper corners as rows, and the places of the points in it."""

    box: Array
    members: Array


# Some vertices, one for each of a cell's points; the axis of a slope there, or -1 for the value; and its multiples.
_Share = tuple[Array, int, Array]


def interpolation(rows: Covariates, most: int) -> tuple[Array, sparse.csr_array]:
    """Return the vertices of cells with at `most` so many rows, and the map from them to values at the points.

    The map takes, for each vertex in turn, the value and then the slope in each covariate. Points with a count of zero
    play no part in the tree, and any outside its box take the nearest value within.
    """
    points, dimension = rows.points, rows.points.shape[1]
    cells = list(_cells(rows, most))
    vertices = np.unique([corner for cell in cells for corner in product(*cell.box.T)], axis=0)
    entries = []
    for box, members in cells:
        x = points[members].clip(*box)
        shares = (
            _along(vertices, np.arange(len(vertices)), x, 0) if dimension == 1 else _blend(vertices, box, x)
        )
        entries += [(multiples, members, at * (dimension + 1) + axis + 1) for at, axis, multiples in shares]
    multiples, members, columns = map(np.concatenate, zip(*entries, strict=True))
    shape = (len(points), len(vertices) * (dimension + 1))
    return vertices, sparse.csr_array((multiples, (members, columns)), shape=shape)


def _cells(rows: Covariates, most: int) -> Iterator[_Cell]:
    """Halve each cell across its points' longest side, until it holds few enough rows."""
    counted = rows.points[rows.counts > 0]
    low, high = counted.min(axis=0), counted.max(axis=0)
    margin = _MARGIN * np.where(high > low, high - low, 1 + np.abs(high))
    waiting = [_Cell(np.array([low - margin, high + margin]), np.arange(len(rows.points)))]
    while waiting:
        cell = waiting.pop()
        x, counts = rows.points[cell.members], rows.counts[cell.members]
        if counts.sum() <= most:
            yield cell
            continue
        axis = int(np.ptp(x[counts > 0], axis=0).argmax())
        cut = _median(x[counts > 0, axis], counts[counts > 0])
        if cut in cell.box[:, axis]:
            yield cell
            continue
        below, above, is_below = cell.box.copy(), cell.box.copy(), x[:, axis] <= cut
        below[1, axis] = above[0, axis] = cut
        waiting += [_Cell(below, cell.members[is_below]), _Cell(above, cell.members[~is_below])]


def _median(values: Array, counts: Array) -> float:
    """Return the value that ends the run of ties nearest to the middle row, and is not the largest if it can be."""
    distinct, places = np.unique(values, return_inverse=True)
    ends = np.bincount(places, counts).cumsum()
    misses = np.abs(ends[:-1] - (ends[-1] + 1) // 2 - 0.25)  # of two that are as near, the later
    return float(distinct[misses.argmin() if len(misses) else 0])


def _hermite(x: Array, ends: Array) -> tuple[Array, Array]:
    """Return the cubics that carry the value, and those that carry the slope, from each of two ends."""
    length = ends[1] - ends[0]
    u = (x - ends[0]) / length
    rising = u**2 * (3 - 2 * u)
    return np.array([1 - rising, rising]), np.array([u * (1 - u) ** 2, u**2 * (u - 1)]) * length


def _along(vertices: Array, chain: Array, x: Array, axis: int) -> list[_Share]:
    """Interpolate between the neighbours in a `chain` of vertices along an axis."""
    stops = vertices[chain, axis]
    upper = np.searchsorted(stops, x[:, axis]).clip(1, len(chain) - 1)
    ends = np.array([upper - 1, upper])
    values, slopes = _hermite(x[:, axis], stops[ends])
    by_value = [(chain[end], -1, cubic) for end, cubic in zip(ends, values, strict=True)]
    return by_value + [(chain[end], axis, cubic) for end, cubic in zip(ends, slopes, strict=True)]


def _blend(vertices: Array, box: Array, x: Array) -> Iterator[_Share]:
    """Add the surfaces that join each pair of opposite edges, and subtract the one that joins the corners.

    An edge passes through the vertices of the smaller cells beside it, so that the surface is continuous.
    """
    in_box = ((box[0] <= vertices) & (vertices <= box[1])).all(axis=1)
    for across, side in product((0, 1), (0, 1)):
        values, slopes = _hermite(x[:, across], box[:, across])
        edge = np.flatnonzero(in_box & (vertices[:, across] == box[side, across]))
        # The corners' surface is the same from either pair of edges, so each pair takes away half of it.
        for chain, sign in ((edge, 1.0), (edge[[0, -1]], -0.5)):
            for at, axis, multiples in _along(vertices, chain, x, 1 - across):
                yield at, axis, sign * values[side] * multiples
                if axis < 0:
                    yield at, across, sign * slopes[side] * multiples
