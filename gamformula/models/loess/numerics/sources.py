"""The data as local fits read it: sums over tied rows, or over small cells of nearby rows."""

from dataclasses import dataclass

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.numerics.polynomials import exponents, monomials, product_places
from gamformula.models.loess.numerics.radii import radii

_RUN = 2**13
_PILOT_NEIGHBOURS, _PILOT_ROWS = 12, 128
# Odd 64-bit multipliers, which fold a cell's coordinates into one key.
_MIXERS = np.array([1, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9])


@dataclass(frozen=True)
class Sites:
    """The distinct points among the rows, in sorted order. Row i is at ``points[of_row[i]]``."""

    points: Array
    counts: Array
    of_row: Array

    @classmethod
    def of(cls, x: Array) -> "Sites":
        order = np.argsort(x[:, 0])
        if x.shape[1] > 1 and not np.diff(x[order, 0]).all():
            order = np.lexsort(x.T[::-1])
        x = x.take(order, axis=0)
        fresh = np.append(True, (x[1:] != x[:-1]).any(axis=1))
        of_row = np.empty_like(order)
        of_row[order] = fresh.cumsum() - 1
        return cls(x.compress(fresh, axis=0), np.bincount(of_row), of_row)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.of_row, values)

    def sample(self, size: int) -> Array:
        """Return the points of evenly spaced rows."""
        ends = self.counts.cumsum()
        return self.points[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]


@dataclass(frozen=True)
class Sources:
    """Groups of rows: either tied, or spread over a cell that is small beside any neighbourhood it meets.

    Attributes
    ----------
    points, counts, blur : ndarray
        Each group's centroid, its number of rows, and their typical standard deviation along an axis.
    origins : ndarray
        One row of each group, from which the moments measure.
    design, response : ndarray, shape (monomials, groups)
        Sums of w, and of w y, times each monomial. Tied rows need only the constant.
    noise : ndarray or None
        Like `design`, for the variance of w y, if that is not w.
    covariances : ndarray, shape (groups, d, d), optional
        Of the rows in each cell. Tied rows have none.
    """

    points: Array
    counts: Array
    blur: Array
    origins: Array
    design: Array
    response: Array
    noise: Array | None
    covariances: Array | None = None

    @classmethod
    def exact(cls, sites: Sites, y: Array, weights: Array, noise: Array | None = None) -> "Sources":
        sums = (None if each is None else sites.sums(each)[None] for each in (weights, weights * y, noise))
        return cls(sites.points, sites.counts, np.zeros(len(sites.points)), sites.points, *sums)

    def merged(self, cell: Array, degree: int) -> "Sources":
        """Merge tied sources by `cell`. Fits to the cells still reproduce polynomials exactly."""
        size, dimension = int(cell.max()) + 1, self.points.shape[1]
        member = np.empty(size, dtype=int)
        member[cell] = np.arange(len(cell))
        origins = self.points[member]
        offsets = np.ascontiguousarray((self.points - origins.take(cell, axis=0)).T)

        def moments(weights: Array, order: int) -> Array:
            sums = np.zeros((len(exponents(dimension, order)), size))
            step = max(_RUN, size)
            for run in (slice(at, at + step) for at in range(0, len(cell), step)):
                sums += [
                    np.bincount(cell[run], row, size)
                    for row in monomials(offsets[:, run], order, weights[run])
                ]
            return sums

        products = moments(self.counts, 2)[product_places(dimension, 1, 1)].T
        counts = products[:, 0, 0]
        means = products[:, 0, 1:] / counts[:, None]
        covariances = products[:, 1:, 1:] / counts[:, None, None] - means[:, None] * means[:, :, None]
        return Sources(
            origins + means,
            counts.astype(int),
            np.sqrt(np.maximum(np.einsum("cii->c", covariances), 0) / dimension),
            origins,
            moments(self.design[0], 2 * degree + 1),
            moments(self.response[0], degree + 1),
            None if self.noise is None else moments(self.noise[0], 2 * degree),
            covariances,
        )


def cells(sites: Sites, share: float, fineness: float) -> Array:
    """Find each site's cell: a cube whose side is about `fineness` times the local radius.

    A neighbourhood holds a `share` of the rows.
    """
    pilot = sites.sample(min(len(sites.of_row), max(_PILOT_ROWS, int(_PILOT_NEIGHBOURS / share))))
    ones, rank = np.ones(len(pilot), dtype=int), max(1, int(share * len(pilot)))

    def sides(points: Array) -> Array:
        return fineness * radii(points, pilot, ones, np.zeros(len(pilot)), rank)

    cell = np.empty(len(sites.points), dtype=int)
    active, points = np.arange(len(sites.points)), sites.points  # those with no cell yet
    side = float(np.quantile(sides(sites.sample(_PILOT_ROWS)), 0.7)) or fineness
    used = 0
    while len(active):
        keys = np.floor(points / side).clip(-(2.0**62), 2.0**62).astype(np.int64) @ _MIXERS[: points.shape[1]]
        _, cube, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        member = np.empty(len(sizes), dtype=int)
        member[cube] = np.arange(len(cube))
        final = (sizes == 1) | (side <= 1.6 * sides(points[member]))
        cell[active] = (used + final.cumsum() - 1)[cube]
        active, points = active[~final[cube]], points[~final[cube]]
        used += int(final.sum())
        side /= 2
        if side < 1e-15:  # only rounding tells these points apart
            cell[active] = used + np.arange(len(active))
            break
    return cell
