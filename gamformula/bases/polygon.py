"""Plane regions bounded by polygons. A point is inside if an odd number of the loops enclose it.

Points are held as complex numbers x + iy where that shortens the geometry. NumPy orders those by their
real and then their imaginary parts, so line + i position also sorts the points along parallel lines.
"""

from collections.abc import Sequence

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.linalg import EPSILON, Array

# An offset that keeps evenly spaced lines off the round coordinates at which people draw edges.
OFF_ROUND = 2**0.5 - 1
_POINTS_AT_ONCE, _EDGES_AT_ONCE = 2**13, 2**8


class Region:
    """The edges of some loops, each an array of shape (vertices, 2) that does not repeat its first vertex.

    A *place* on the boundary is twice the number of its loop, plus the share of the loop that precedes
    it. Points within `tolerance` of an edge are on it.
    """

    def __init__(self, loops: Sequence[Array], tolerance: float) -> None:
        self.tolerance = tolerance
        self.starts = np.vstack(loops)
        self.ends = np.vstack([np.roll(loop, -1, axis=0) for loop in loops])
        lengths = [edge_lengths(loop) for loop in loops]
        self._shares = np.concatenate([own / own.sum() for own in lengths])
        self._places = np.concatenate(
            [2 * at + (np.cumsum(own) - own) / own.sum() for at, own in enumerate(lengths)]
        ).clip(0)

    def crossings(self, levels: Array, axis: int = 1) -> tuple[Array, Array]:
        """Find where the boundary crosses the lines on which coordinate `axis` has some sorted `levels`.

        Returns the crossings, sorted, as line number + i position, and their places. They alternate
        between entering and leaving the region, because an edge includes its lower end only.
        """
        start, end = self.starts[:, axis], self.ends[:, axis]
        edge, line = _runs(*np.searchsorted(levels, [np.minimum(start, end), np.maximum(start, end)]))
        along = (levels[line] - start[edge]) / (end - start)[edge]
        position = self.starts[edge, 1 - axis] + along * (self.ends - self.starts)[edge, 1 - axis]
        order = np.argsort(keys := line + 1j * position, kind="stable")
        return keys[order], self._place(edge, along)[order]

    def chords(self, points: Array) -> tuple[Array, Array, Array]:
        """Look left and right from some points.

        Returns which are inside and, for those, the x and the place at which the boundary is met on
        each side, with shape (2, inside).
        """
        levels, line = np.unique(points[:, 1], return_inverse=True)
        keys, places = self.crossings(levels)
        after = np.searchsorted(keys, line + 1j * points[:, 0])
        inside = after % 2 == 1
        sides = after[inside] + np.array([[-1], [0]])
        return inside, keys.imag[sides], places[sides]

    def places(self, points: Array) -> Array:
        """Return the place of each point that is on the boundary, and NaN for the others."""
        order = np.argsort(points[:, 1])
        low, high = np.sort([self.starts[:, 1], self.ends[:, 1]], axis=0)
        edge, at = _runs(*np.searchsorted(points[order, 1], [low - self.tolerance, high + self.tolerance]))
        span = _complex(self.ends - self.starts)[edge]
        offset = _complex(points)[order[at]] - _complex(self.starts)[edge]
        along = (offset / span).real.clip(0, 1)
        near = np.abs(offset - along * span) <= self.tolerance
        places = np.full(len(points), np.nan)
        places[order[at[near]]] = self._place(edge[near], along[near])
        return places

    def outside(self, points: Array) -> Array:
        """Mark the points that are neither inside nor on the boundary."""
        outside = np.zeros(len(points), dtype=bool)
        for at in range(0, len(points), _POINTS_AT_ONCE):
            doubtful = at + np.flatnonzero(~self.chords(points[at : at + _POINTS_AT_ONCE])[0])
            outside[doubtful] = np.isnan(self.places(points[doubtful]))
        return outside

    def area(self, lines: int = 500) -> float:
        """Estimate the area from its widths at evenly spaced heights."""
        step = np.ptp(self.starts[:, 1]) / lines
        ends = self.crossings(self.starts[:, 1].min() + step * (np.arange(lines) + OFF_ROUND))[0].imag
        return float(step * (ends[1::2] - ends[::2]).sum())

    def clash(self) -> tuple[int, int] | None:
        """Return two edges that cross or run along each other, if there are any. Edges may touch."""
        starts, ends = _complex(self.starts - self.starts[0]), _complex(self.ends - self.starts[0])
        # Only edges that overlap in a sweep can meet. It is oblique, as many edges may share an x or a y.
        low, high = np.sort((np.array([starts, ends]) * np.exp(1j)).real, axis=0)
        order = np.argsort(low)
        reach = np.searchsorted(low[order], high[order], side="right")
        for at in range(0, len(order), _EDGES_AT_ONCE):
            own = np.arange(at, min(at + _EDGES_AT_ONCE, len(order)))
            which, later = _runs(own + 1, reach[own])
            pairs = order[np.array([own[which], later])]
            # Each edge's ends, as distances along (real) and across (imaginary) the other edge.
            span = ends[pairs] - starts[pairs]
            seen = (np.array([starts[pairs[::-1]], ends[pairs[::-1]]]) - starts[pairs]) * np.abs(span) / span
            sides = np.sign(seen.imag) * (np.abs(seen.imag) > self.tolerance)
            shared = np.ptp(seen.real.clip(0, np.abs(span)), axis=0) > 2 * self.tolerance
            bad = (sides[0] * sides[1] < 0).all(axis=0) | (~sides.any(axis=0) & shared).any(axis=0)
            if bad.any():
                first, second = sorted(pairs[:, bad.argmax()].tolist())
                return first, second
        return None

    def _place(self, edge: Array, along: Array) -> Array:
        return self._places[edge] + along * self._shares[edge]


def split_places(places: Array) -> tuple[Array, Array]:
    """Return the loop that each place is on, and the share of that loop which precedes it."""
    loops = np.floor(places / 2 + 0.25)
    return loops, places - 2 * loops


def edge_lengths(loop: Array) -> Array:
    """Return the distance from each vertex to the next."""
    return np.abs(_complex(np.roll(loop, -1, axis=0) - loop))


def tolerance_for(loops: Sequence[Array]) -> float:
    """Return the distance below which two points of a region differ only by rounding."""
    vertices = np.vstack(loops)
    return float(1e-10 * np.ptp(vertices, axis=0).max() + 4 * EPSILON * np.abs(vertices).max())


def standard_loops(given: Sequence[Array]) -> tuple[Array, ...]:
    """Check some polygons, and list each one's vertices once, anticlockwise from the leftmost."""
    tolerance, loops = tolerance_for(given), []
    for number, vertices in enumerate(given, 1):
        loop = vertices[edge_lengths(vertices) > tolerance]
        if len(loop) < 3:
            raise UnsuitableData(f"polygon {number} of the boundary needs at least 3 different vertices")
        corners = _complex(loop - loop[0])
        if (corners.conj() * np.roll(corners, -1)).imag.sum() < 0:
            loop, corners = loop[::-1], corners[::-1]
        # The slight tilt settles ties between vertices in a way that rounding cannot upset.
        loops.append(np.roll(loop, -int((corners.real + OFF_ROUND / 100 * corners.imag).argmin()), axis=0))
    region = Region(loops, tolerance)
    if clash := region.clash():
        first, second = (
            "({:.8g}, {:.8g}) to ({:.8g}, {:.8g})".format(*region.starts[at], *region.ends[at])
            for at in clash
        )
        raise UnsuitableData(
            f"the boundary's edge from {first} crosses or runs along its edge from {second}. List the "
            "vertices in order around each polygon, give each island as a polygon of its own, merge "
            "polygons that share a side, and give a barrier some width."
        )
    return tuple(loops)


def _complex(points: Array) -> Array:
    return points[:, 0] + 1j * points[:, 1]


def _runs(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Spell out ranges of integers: return which range each member is from, and the member."""
    counts = stops - starts
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (stops - np.cumsum(counts))[which]
