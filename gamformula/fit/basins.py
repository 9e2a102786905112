"""The range of each smoothing parameter, and a scan of it for other local optima."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from gamformula.fit import newton
from gamformula.fit.criteria import Line
from gamformula.fit.penalty import Penalty
from gamformula.fit.solution import Solution
from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Bordered

_WIDEST_SCAN = 500
_MOST_TRADES = 10
_STRANDED = 8.0  # so far above its starting value, a log smoothing parameter is as good as infinite
_PROMISING = 1.5  # another basin this close in value may win once the other parameters adapt
_COUPLED = 0.15  # a correlation between log smoothing parameters that lets one stand in for the other


class Ranges(NamedTuple):
    """Each log smoothing parameter's bounds and starting value.

    At the bounds the penalty is negligible, or overwhelming, in every one of its directions.
    """

    lower: Array
    initial: Array
    upper: Array

    @classmethod
    def of(cls, penalty: Penalty, information: Bordered) -> Self:
        lengths = np.append(np.ones(penalty.size), np.sum(penalty.extra**2, axis=1))
        precision = penalty.diagonal_of(information) / lengths**2
        ranges = np.zeros((3, len(penalty.weights)))
        for j, weights in enumerate(penalty.weights):
            seen = precision[weights > 0]
            balance = np.log(np.maximum(seen, 1e-8 * seen.max() or 1) / weights[weights > 0])
            ranges[:, j] = balance.min() - 22, balance.mean(), balance.max() + 18
        return cls(*ranges)


def other_basins(surrogate: Surrogate, x: Array, ranges: Ranges, exact: bool) -> Iterator[Array]:
    """Yield other minima of the surrogate that beat the one at `x` or, unless it is `exact`, come close."""
    count, solution = len(ranges.lower), surrogate.solve(x)
    lower, upper = np.append(ranges.lower, x[count:]), np.append(ranges.upper, x[count:])
    seen, bar = [_shrinkage(solution)], None
    for start in _restarts(surrogate, solution, x, ranges):
        bar = surrogate(x).value + (-1e-4 if exact else _PROMISING / 3) if bar is None else bar
        found, value = newton.minimise(surrogate, start, lower, upper)
        # At the lower bound the model interpolates, where GCV and ML have spurious minima.
        if value < bar and (found[:count] > ranges.lower).all():
            shrinkage = _shrinkage(surrogate.solve(found))
            if min(np.abs(shrinkage - other).max() for other in seen) > 0.02:
                seen.append(shrinkage)
                yield found


def _shrinkage(solution: Solution) -> Array:
    """Return the degrees of freedom that each penalty removes. Unlike its parameter, that levels off."""
    return solution.strength.traces(solution.inverse)


def _restarts(surrogate: Surrogate, solution: Solution, x: Array, ranges: Ranges) -> Iterator[Array]:
    """Vary each parameter alone over its range, and yield the other dips. Then let rivals trade places."""
    head, count = surrogate.criterion.penalty.extra.shape[1], len(ranges.lower)
    places = np.arange(len(x))
    for j, weights in enumerate(solution.strength.parts):
        columns, here = np.flatnonzero(weights), x[j]
        if columns[-1] >= head or len(columns) > _WIDEST_SCAN:
            dips = [ranges.initial[j]] if here > ranges.initial[j] + _STRANDED else []
        else:
            steps = np.arange(-np.floor(here - ranges.lower[j]), max(ranges.upper[j] - here, 1), 1.0)
            values = surrogate.along(solution, Line(columns, weights[columns], np.exp(steps)))
            dips = (here + steps[_other_dips(values, int(np.abs(steps).argmin()))]).tolist()
        for dip in dips:
            yield np.where(places == j, dip, x)
    # A penalty that has run off to infinity feels no pull back, although its term might explain a
    # pattern better than an overlapping one does. To find out, both must move at once.
    stranded = x[:count] > ranges.initial + _STRANDED
    for j, rivals in _rivals(surrogate, ranges, stranded) if count > 1 and stranded.any() else ():
        start = x.copy()
        start[rivals], start[j] = ranges.initial[rivals] + 6, ranges.initial[j] - 1
        yield start
        if (
            len(both := rivals[stranded[rivals]]) and j < both.min()
        ):  # or they may be holding each other there
            yield np.where(np.isin(places, [j, *both]), np.append(ranges.initial + 2, x[count:]), x)


def _rivals(surrogate: Surrogate, ranges: Ranges, which: Array) -> list[tuple[int, Array]]:
    """Pair some parameters with the others whose penalties act on much the same functions."""
    middle = surrogate.criterion.penalty.at(ranges.initial)
    try:
        inverse = Solution(surrogate.model, middle).inverse
    except NotPositiveDefinite:
        return []
    overlaps = middle.pair_traces(inverse, inverse)
    coupled = overlaps > _COUPLED * np.sqrt(np.outer(overlaps.diagonal(), overlaps.diagonal()))
    np.fill_diagonal(coupled, False)
    return [(j, np.flatnonzero(row)) for j, row in enumerate(coupled) if which[j] and row.any()][
        :_MOST_TRADES
    ]


def _other_dips(values: Array, home: int) -> list[int]:
    """Return the local minima that a ridge separates from `home`, other than at the first point."""
    values = np.concatenate([np.fmin(values, np.inf), [np.inf]])
    dips = 1 + ((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])).nonzero()[0]
    found = []
    for side in (dips[dips < home][::-1], dips[dips > home]):
        last = home
        for dip in side:
            ridge = values[min(dip, last) : max(dip, last) + 1].max()
            apart = ridge > max(values[dip], values[last]) + 1e-4 or values[dip] < values[last] - 1e-4
            if apart and values[dip] < values[home] + _PROMISING:
                found.append(last := int(dip))
    return sorted(found, key=values.__getitem__)
