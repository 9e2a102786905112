"""Errors whose correlation falls with distance: (1 − nugget)·f(d / range) for two rows that are d apart.

A group's C is dense, and L is the inverse of its Cholesky factor. Groups of one size are factorised together.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import scipy

from gamformula.fit.correlations.base import AT_LIMIT, Correlation, Groups
from gamformula.fit.error_structure import Whitened
from gamformula.fit.processes import SpatialProcess
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.parallel import split_rows

METRICS = {"euclidean": 2.0, "maximum": np.inf, "manhattan": 1.0}  # each one's power, as a Minkowski distance
_COPIES = 4  # how many arrays the size of a group's C are held at once
_BATCH_NUMBERS = 2**18
_SMALL_GROUP = 24  # up to here, one general solve for a batch beats a triangular one for each group
_MEASURED_GROUPS = 200
_STARTING_RANGES, _STARTING_NUGGET = 4, 0.2
_SHORTEST_RANGE, _LONGEST_RANGE = 1 / 20, 1e4  # as multiples of the least and of the greatest distance
_NUGGET_BOUND = 18.0


class Spatial(Correlation):
    """θ is the log of the range in usual distances between neighbours, and then the logit of any nugget.

    Parameters
    ----------
    points : ndarray, shape (n, dimensions)
        The coordinates of the arranged rows.
    power : float
        One of the `METRICS`.
    """

    exponent: ClassVar[float]  # f(d) = exp(−d^exponent)

    def __init__(self, title: str, groups: Groups, points: Array, nugget: bool, power: float) -> None:
        largest = int(groups.sizes[-1])
        advice = 'Split the rows into independent groups in `form`, or use a smooth such as s(x, y, bs="gp").'
        check_memory(_COPIES * float(largest) ** 2, f"{title} with {largest:,} rows in a group", advice)
        self.names = ("range", "nugget") if nugget else ("range",)
        self._power = power
        nearest, extent = _distances(groups, points, power)
        self._usual = float(np.median(nearest))
        self._points = (points - points[0]) / self._usual
        self._least, self._greatest = nearest.min() / self._usual, extent / self._usual
        super().__init__(title, groups)

    @property
    def points(self) -> Array:
        return self._points * self._usual

    def process(self) -> SpatialProcess:
        extent, *nugget = self.to_values(self.free).tolist()
        return SpatialProcess(extent, sum(nugget), self.exponent, self._power)

    @property
    def _has_nugget(self) -> bool:
        return len(self.names) > 1

    @property
    def allowed(self) -> str:
        return "a positive range" + ", and a nugget strictly between 0 and 1" * self._has_nugget

    def whiten(self, values: Array, run: slice) -> Whitened:
        points = self._points[run] * np.exp(-self.free[0])
        whitened, log_determinant = np.empty_like(values), 0.0
        for rows, size in _batches(self.groups.edges_within(run)):
            try:
                roots = np.linalg.cholesky(self._matrices(points[rows].reshape(-1, size, points.shape[1])))
            except np.linalg.LinAlgError:
                return Whitened(np.full_like(values, np.nan), np.nan)
            solved = _solve_lower(roots, values[rows].reshape(len(roots), size, -1))
            whitened[rows] = solved.reshape(-1, values.shape[1])
            log_determinant += 2 * float(np.log(roots.diagonal(axis1=1, axis2=2)).sum())
        return Whitened(whitened, log_determinant)

    def _matrices(self, points: Array) -> Array:
        """Return C for each of a stack of groups."""
        count, size, _ = points.shape
        if size <= _SMALL_GROUP:
            distances = np.linalg.norm(points[:, :, None] - points[:, None], self._power, axis=-1)
        else:
            distances = np.empty((count, size, size))
            for own, result in zip(points, distances, strict=True):
                scipy.spatial.distance.cdist(own, own, "minkowski", p=self._power, out=result)
        matrices = np.exp(-(distances**self.exponent), out=distances)
        if self._has_nugget:
            matrices *= scipy.special.expit(-self.free[1])
            matrices[:, np.arange(size), np.arange(size)] = 1
        return matrices

    def to_values(self, free: Array) -> Array:
        return np.append(self._usual * np.exp(free[0]), scipy.special.expit(free[1:]))

    def to_free(self, values: Array) -> Array:
        return np.append(np.log(values[0] / self._usual), scipy.special.logit(values[1:]))

    def starts(self) -> list[Array]:
        nugget = [scipy.special.logit(_STARTING_NUGGET)] * self._has_nugget
        ranges = np.geomspace(0.5, max(self._greatest / 3, 4), _STARTING_RANGES)
        return [np.array([log_range, *nugget]) for log_range in np.log(ranges)]

    def bounds(self) -> tuple[Array, Array]:
        nugget = np.full(int(self._has_nugget), _NUGGET_BOUND)
        lower, upper = np.log([_SHORTEST_RANGE * self._least, _LONGEST_RANGE * self._greatest])
        return np.append(lower, -nugget), np.append(upper, nugget)

    def notes(self) -> list[str]:
        if not self.estimated or self.free[0] < self.bounds()[1][0] - AT_LIMIT:
            return []
        return [
            "the range of the correlation grows without limit, so the errors do not look stationary, and the "
            "scale and the intercept's standard error mean nothing. Add a trend in the coordinates."
        ]


class Exponential(Spatial):
    """f(d) = exp(−d)."""

    exponent = 1.0


class SquaredExponential(Spatial):
    """f(d) = exp(−d²), which nlme calls Gaussian."""

    exponent = 2.0


def _distances(groups: Groups, points: Array, power: float) -> tuple[Array, float]:
    """Return the distances from places to their nearest in the largest groups, and the greatest extent of those."""
    nearest, extent = [], 0.0
    for start, size in zip(groups.edges[-2::-1], groups.sizes[::-1], strict=True):
        places = np.unique(points[start : start + size], axis=0)
        if len(places) > 1:
            nearest.append(scipy.spatial.KDTree(places).query(places, k=[2], p=power)[0][:, 0])
            extent = max(extent, float(np.linalg.norm(np.ptp(places, axis=0), power)))
        if len(nearest) == _MEASURED_GROUPS:
            break
    return np.concatenate(nearest), extent


def _batches(edges: Array) -> Iterator[tuple[slice, int]]:
    """Split groups that ascend in size into batches of one size. Yield each one's rows and that size."""
    sizes, firsts, counts = np.unique(np.diff(edges), return_index=True, return_counts=True)
    for size, first, count in zip(sizes.tolist(), firsts, counts, strict=True):
        for batch in split_rows(count, max(_BATCH_NUMBERS // size**2, 1)):
            yield slice(edges[first + batch.start], edges[first + batch.stop]), size


def _solve_lower(roots: Array, values: Array) -> Array:
    """Solve a stack of lower triangular systems."""
    if roots.shape[1] <= _SMALL_GROUP:
        return np.linalg.solve(roots, values)
    systems = zip(roots, values, strict=True)
    return np.array([scipy.linalg.solve_triangular(*own, lower=True, check_finite=False) for own in systems])
