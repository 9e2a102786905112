"""Poisson's equation on a square grid whose lines stop at a region's boundary.

Each grid line is a chain of *stations*: the nodes inside the region, and the points where the line
crosses the boundary. Differences and interpolation only ever join neighbours in a chain, so nothing
passes over a gap, however much narrower than a cell it is. Joining a node to a crossing at its true
distance keeps the matrix symmetric and the solution accurate to second order.
"""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import sparse

from gamformula.bases.polygon import Region
from gamformula.linalg import Array

_SHORTEST_LINK = 1e-9


class Grid:
    """The points with whole coordinates in a region that lies in the positive quadrant.

    A function on the grid has a value at each station: first the nodes, then the crossings.

    Attributes
    ----------
    nodes : ndarray, shape (nodes, 2)
    crossings : ndarray, shape (crossings, 2)
    places : ndarray, shape (crossings,)
        Where on the boundary each crossing is.
    """

    def __init__(self, region: Region) -> None:
        self.region = region
        lines = [np.arange(np.ceil(extent)) for extent in region.starts.max(axis=0)]
        (upright, upright_places), (level, level_places) = (region.crossings(lines[a], a) for a in (0, 1))
        x, y = (values.ravel() for values in np.meshgrid(*lines, indexing="ij"))
        inside = (np.searchsorted(upright, x + 1j * y) & np.searchsorted(level, y + 1j * x)) % 2 == 1
        x, y = x[inside], y[inside]
        self.nodes = np.column_stack([x, y])
        self.crossings = np.column_stack(
            [np.append(upright.real, level.imag), np.append(upright.imag, level.real)]
        )
        self.places = np.append(upright_places, level_places)
        self.size = len(x) + len(self.places)
        self._chains = [_chain(x + 1j * y, upright, 0), _chain(y + 1j * x, level, len(upright))]

    def solver(self) -> Callable[..., Array]:
        """Factorise the Laplacian, and return ``solve(load, rim)``.

        That gives, at all stations, the functions f with -∇²f = `load` at the nodes and f = `rim` at the
        crossings. Each has a column per function, and is zero if left out.
        """
        count, parts = len(self.nodes), []
        for keys, stations in self._chains:
            linked = np.flatnonzero(np.minimum(stations[:-1], stations[1:]) < count)
            strengths = 1 / np.maximum(np.diff(keys.imag)[linked], _SHORTEST_LINK)
            pairs = stations[linked], stations[linked + 1]
            parts.append(sparse.csr_array((strengths, pairs), shape=(self.size, self.size)))
        links = parts[0] + parts[1]
        links = (links + links.T)[:count]
        laplacian = sparse.diags_array(links.sum(axis=1)) - links[:, :count]
        factors = scipy.sparse.linalg.splu(
            laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

        def solve(load: Array = 0.0, rim: Array = None) -> Array:
            rim = np.zeros((len(self.places), load.shape[1])) if rim is None else rim
            return np.vstack([factors.solve(load + links[:, count:] @ rim), rim])

        return solve

    def interpolation(self, points: Array) -> tuple[sparse.csr_array, sparse.csr_array, Array]:
        """Express values at some points by those at the stations and at some further boundary places.

        Returns the weights on the stations, the weights on those places, and the places. A point takes
        its value from its left and right: from the boundary if that comes first, or else from the next
        upright chain. In a whole cell that is bilinear interpolation. A point outside has no weights.
        """
        inside, shores, places = self.region.chords(points)
        rows, (x, y) = np.tile(np.flatnonzero(inside), (2, 1)), points[inside].T
        lines = np.floor(x) + np.array([[0], [1]])
        ashore = np.array([shores[0] >= lines[0], shores[1] <= lines[1]])
        across = _linear_weights(np.abs(np.where(ashore, shores, lines) - x))

        keys, stations = self._chains[0]
        met = (lines + 1j * y)[~ashore]
        ends = (np.searchsorted(keys, met) + np.array([[-1], [0]])).clip(0, len(keys) - 1)
        # Rounding can put a point just past the end of its chain; the next chain then gets no weight.
        upward = _linear_weights(np.where(keys[ends].real == met.real, np.abs(keys[ends] - met), 1e30))
        on_stations = sparse.csr_array(
            ((upward * across[~ashore]).ravel(), (np.tile(rows[~ashore], 2), stations[ends].ravel())),
            shape=(len(points), self.size),
        )

        others = np.flatnonzero(~inside)
        own_places = self.region.places(points[others])
        on_edge = ~np.isnan(own_places)
        places = np.append(places[ashore], own_places[on_edge])
        weights = np.append(across[ashore], np.ones(on_edge.sum()))
        on_places = sparse.csr_array(
            (weights, (np.append(rows[ashore], others[on_edge]), np.arange(len(places)))),
            shape=(len(points), len(places)),
        )
        return on_stations, on_places, places


def _chain(nodes: Array, crossings: Array, skipped: int) -> tuple[Array, Array]:
    """Sort one direction's stations along their lines. Return them as line + i position, and their numbers."""
    keys = np.append(crossings, nodes)
    stations = np.append(len(nodes) + skipped + np.arange(len(crossings)), np.arange(len(nodes)))
    # A node exactly on the boundary counts as inside only where a line leaves, so it sorts first.
    order = np.lexsort((stations, keys.imag, keys.real))
    return keys[order], stations[order]


def _linear_weights(distances: Array) -> Array:
    """Weight two neighbours, given the distance to each in an array of shape (2, n)."""
    distances = np.maximum(distances, 1e-30)
    return distances[::-1] / distances.sum(axis=0)
