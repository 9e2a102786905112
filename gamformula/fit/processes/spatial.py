"""Errors whose correlation falls with distance. Forecasting them is simple kriging.

With the past rows' correlation matrix C = LLᵀ, and a new row's correlations c with them, its error has the mean
cᵀC⁻¹e and the variance 1 − ‖L⁻¹c‖².
"""

from dataclasses import dataclass

import numpy as np
import scipy

from gamformula.fit.processes.base import Conditional, Places, Process
from gamformula.linalg import Array
from gamformula.memory import check_memory

_COPIES = 4  # of a group's matrix
_JITTER = 1e-10  # rows may share a place, or be so close that C is singular to rounding


@dataclass(frozen=True)
class SpatialProcess(Process):
    """Rows that are d apart have the correlation (1 − nugget)·exp(−(d / range)^power).

    The `metric` is the power of a Minkowski distance.
    """

    range: float
    nugget: float
    power: float
    metric: float

    points = "coordinates"

    def condition(self, past: Places, new: Places) -> Conditional:
        rows = np.flatnonzero(np.isin(past.groups, new.groups))
        past, new_members = past.take(rows), _members(new.groups)
        variances, blocks = np.ones(len(new)), []
        for group, own in _members(past.groups).items():
            wanted = new_members[group]
            root = self._root(past.points[own])
            across = self._correlations(past.points[own], new.points[wanted])
            whitened = scipy.linalg.solve_triangular(root, across, lower=True)
            variances[wanted] = np.maximum(1 - np.sum(whitened**2, axis=0), 0)
            blocks.append((wanted, own, scipy.linalg.solve_triangular(root.T, whitened).T))

        def forecast(errors: Array) -> Array:
            means = np.zeros((len(new), errors.shape[1]))
            for wanted, own, weights in blocks:
                means[wanted] = weights @ errors[own]
            return means

        return Conditional(rows, forecast, variances)

    def draw(self, places: Places, rng: np.random.Generator, count: int) -> Array:
        errors = rng.standard_normal((len(places), count))
        for own in _members(places.groups).values():
            errors[own] = self._root(places.points[own]) @ errors[own]
        return errors

    def _correlations(self, first: Array, second: Array) -> Array:
        what = f"the correlations between {len(first):,} and {len(second):,} rows of one group"
        check_memory(_COPIES * float(len(first)) * len(second), what, "Pass fewer rows at a time.")
        distances = scipy.spatial.distance.cdist(first, second, "minkowski", p=self.metric)
        return (1 - self.nugget) * np.exp(-((distances / self.range) ** self.power))

    def _root(self, points: Array) -> Array:
        matrix = self._correlations(points, points)
        np.fill_diagonal(matrix, 1 + _JITTER)
        return np.linalg.cholesky(matrix)


def _members(groups: Array) -> dict[int, Array]:
    """Return the positions of each group's rows."""
    order = np.argsort(groups, kind="stable")
    codes, starts = np.unique(groups[order], return_index=True)
    return dict(zip(codes.tolist(), np.split(order, starts)[1:], strict=True))
