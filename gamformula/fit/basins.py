"""A scan of the smoothing parameters for other local optima. It works on the surrogate, and so needs no rows.

A log smoothing parameter far from the middle of its range is *stranded*: the criterion is flat there, so no gradient
leads back even if a better optimum lies within. Two penalties are *coupled* if they belong to one term or act on much
the same functions, since one can then do the other's work. The scan proposes restarts that undo both situations.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from gamformula.fit import newton, pirls
from gamformula.fit.criteria import Criterion
from gamformula.fit.line import Line
from gamformula.fit.penalty import Penalty
from gamformula.fit.ranges import Ranges
from gamformula.fit.solution import Solution
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, NotPositiveDefinite

_WIDEST_SCAN = 500  # coefficients
_MOST_OF_A_KIND, _BLIND_TRIES = 20, 3
_STRANDED = 8.0  # so far from the middle of its range, a log smoothing parameter may have no gradient back
_PROMISING = 1.5  # another basin this close in value may win once the other parameters adapt
_STEEP_FALL = 10.0
_COUPLED = 0.15  # a correlation between two penalties' effects that lets one stand in for the other
_CONFOUNDED = 0.999  # that correlation, if both act on one function that the data cannot assign to either
_CROWD = 20  # curves that sum to zero can trade places when up to about ten are not lines
_APART = 1e-8  # a cross derivative of log|S|₊ that is only rounding error
_TILT = 4.0  # in log smoothing parameter, either side of the middle
_FAINT = 14.0  # so far below the middle, penalties decide little but what the data cannot
_ROWS_EACH = 20  # for each coefficient
_CLEAR_WIN, _FEW_ROWS = 2.0, 250
_JOINT_SHIFTS = np.arange(-28.0, 13.0, 4.0)


class _Restart(NamedTuple):
    """Log smoothing parameters from which to descend.

    Attributes
    ----------
    log_sp : ndarray
    margin : float
        By how much the surrogate's minimum from there must win.
    probe : bool
        Whether to go to the rows at once, as the surrogate promises more than can be believed.
    """

    log_sp: Array
    margin: float = 0.0
    probe: bool = False


def other_basins(surrogate: Surrogate, x: Array, ranges: Ranges, exact: bool) -> Iterator[Array]:
    """Yield other minima of the surrogate that beat the one at `x`.

    Unless the surrogate is `exact`, also yield those that come close, and points that only the rows can judge.
    """
    count, solution = len(ranges.lower), surrogate.solve(x)
    log_sp, parameters = x[:count], x[count:]
    lower, upper = np.concatenate((ranges.lower, parameters)), np.concatenate((ranges.upper, parameters))
    penalty = surrogate.criterion.penalty
    seen: list[Array] = []
    blind_tries = _BLIND_TRIES
    slack = -1e-4 if exact else _PROMISING / 3
    value_here = None
    for restart in _restarts(surrogate, solution, log_sp, ranges):
        start = np.append(restart.log_sp, parameters).clip(lower, upper)
        if restart.probe:
            if not exact:
                yield start
            continue
        if value_here is None:  # most scans find nothing, and so never need these
            value_here = surrogate(x).value
            seen.append(_shrinkage(penalty, solution))
        bar = value_here + slack - restart.margin
        watched = _Watched(surrogate)
        found, value = newton.minimise(watched, start, lower, upper)
        if watched.met_cliff:
            if blind_tries and np.isfinite(surrogate(start).value):
                blind_tries -= 1
                yield start
        elif value < bar and not _interpolates(surrogate, found[:count], ranges):
            try:
                shrinkage = _shrinkage(penalty, surrogate.solve(found))
            except NotPositiveDefinite:  # Newton's last step is taken on trust
                continue
            if min(np.abs(shrinkage - other).max() for other in seen) > 0.02:
                seen.append(shrinkage)
                yield found


@dataclass
class _Watched:
    """A surrogate that notes whether it was asked for a point where its Hessian is not positive definite.

    If some rows' losses are concave, the surrogate falls without limit on the way to such a point.
    """

    surrogate: Surrogate
    met_cliff: bool = False

    def __call__(self, x: Array) -> Taylor:
        expansion = self.surrogate(x)
        self.met_cliff |= not (np.isfinite(expansion.value) or self.surrogate.criterion.family.canonical)
        return expansion


def has_few_rows(criterion: Criterion) -> bool:
    """Tell whether a model with faint penalties could come near to interpolating its rows."""
    return criterion.totals.rows < _ROWS_EACH * criterion.penalty.size


def _interpolates(surrogate: Surrogate, log_sp: Array, ranges: Ranges) -> bool:
    """Tell whether part of the model has lost all penalty, with few rows to hold it. Such minima are spurious."""
    criterion, vanished = surrogate.criterion, log_sp <= ranges.lower
    return bool(has_few_rows(criterion) and vanished.any() and criterion.penalty.leaves_free(vanished))


def _shrinkage(penalty: Penalty, solution: Solution) -> Array:
    """Return the degrees of freedom that each penalty removes. Unlike its parameter, that levels off.

    For a parameter of another kind it is the slope of log|H| − log|S|₊, without its arbitrary sign.
    """
    total_penalty = solution.total_penalty
    removed = total_penalty.derivative_traces(solution.inverse)[0]
    if penalty.logarithmic.all():
        return removed
    return np.where(penalty.logarithmic, removed, np.abs(removed - total_penalty.log_determinant().gradient))


def _restarts(surrogate: Surrogate, solution: Solution, log_sp: Array, ranges: Ranges) -> Iterator[_Restart]:
    penalty = surrogate.criterion.penalty
    yield from map(_Restart, penalty.restarts(log_sp))
    yield from _each_alone(surrogate, solution, log_sp, ranges)
    stranded = penalty.logarithmic & (np.abs(log_sp - ranges.middle) > _STRANDED)
    if np.count_nonzero(penalty.logarithmic) < 2 or (penalty.size > _WIDEST_SCAN and not stranded.any()):
        return
    faint = np.where(penalty.logarithmic, ranges.middle - _FAINT, log_sp)
    coupling = _coupling(surrogate, faint)
    # Each penalty is in its own term, and like itself. Most models have no other such pairs.
    if np.count_nonzero(penalty.same_term | (coupling > _COUPLED)) == len(log_sp):
        return
    rivals = _rivals_within_terms(penalty, faint, coupling)
    yield from map(_Restart, islice(_favour_each(log_sp, ranges, rivals), _MOST_OF_A_KIND))
    # With few rows, overlapping terms have several optima of much the same support, and the far ones are
    # often wild between the rows. So a regular optimum, which is the one that mgcv reaches, is left only for
    # a clearly better one. With many rows every start must lead to the same fit, and the margin vanishes.
    margin = 0.0 if stranded.any() else _CLEAR_WIN * min(_FEW_ROWS / surrogate.criterion.totals.rows, 1)
    for start in _several_at_once(surrogate, log_sp, ranges, stranded, coupling > _COUPLED):
        yield _Restart(start, margin)


def _rivals_within_terms(penalty: Penalty, faint: Array, coupling: Array) -> Array:
    """Mark the pairs of one term's penalties that act on separate coefficients, yet on the same function.

    If sets of levels each have a variance, the intercept can take the mean of any one set. The others must then
    vary enough to reach their own means, so there is an optimum for each choice.
    """
    both_movable = penalty.logarithmic & penalty.logarithmic[:, None]
    others = ~np.eye(len(faint), dtype=bool)
    confounded = penalty.same_term & both_movable & others & (coupling > _CONFOUNDED)
    if not confounded.any():
        return confounded
    cross_derivatives = penalty.at(faint).log_determinant().hessian
    return confounded & (np.abs(cross_derivatives) < _APART)


def _favour_each(log_sp: Array, ranges: Ranges, rivals: Array) -> Iterator[Array]:
    """Make each penalty firm in turn, and its rivals slack."""
    for j in np.flatnonzero(rivals.any(axis=1)):
        start = np.where(rivals[j], ranges.middle - _TILT, log_sp)
        start[j] = ranges.middle[j] + _TILT
        yield start


def _several_at_once(
    surrogate: Surrogate, log_sp: Array, ranges: Ranges, stranded: Array, alike: Array
) -> Iterator[Array]:
    """Move penalties that can stand in for each other: those of one term, or of terms that overlap."""
    penalty = surrogate.criterion.penalty
    movable = penalty.logarithmic
    overlapping = alike & ~penalty.same_term & movable & movable[:, None]
    coupled = (overlapping | penalty.same_term) & movable & ~np.eye(len(log_sp), dtype=bool)
    suspect = overlapping.any(axis=1) | (stranded & coupled.any(axis=1))
    if not suspect.any():
        return
    groups = scipy.sparse.csgraph.connected_components(coupled, directed=False)[1]
    for group in np.unique(groups[suspect]):
        yield from _shift_together(surrogate, log_sp, ranges, groups == group)
    for moves in (
        _restore_and_raise_others(log_sp, ranges, coupled, alike),
        _exchange_pairs(log_sp, ranges, overlapping),
        _restore_alone(log_sp, ranges, penalty.same_term @ overlapping.any(axis=1)),
        _shrink_one_side(log_sp, ranges, overlapping, penalty.same_term),
    ):
        yield from islice(moves, _MOST_OF_A_KIND)


def _each_alone(
    surrogate: Surrogate, solution: Solution, log_sp: Array, ranges: Ranges
) -> Iterator[_Restart]:
    """Vary each parameter over its range with the others held, and yield the other dips."""
    for j in surrogate.criterion.penalty.logarithmic.nonzero()[0].tolist():
        here = log_sp[j]
        part = solution.total_penalty.multiple(j, _WIDEST_SCAN)
        # A scan is cheap only among the coefficients that are stored densely.
        if part is None or np.count_nonzero(part.places >= solution.hessian.dense_size):
            if here > ranges.middle[j] + _STRANDED:
                yield _Restart(_with_entry(log_sp, j, ranges.middle[j]))
            continue
        home = math.floor(here - ranges.lower[j])
        steps = np.arange(-home, max(ranges.upper[j] - here, 1), 1.0)
        values = surrogate.along(Line(solution, part, np.exp(steps)))
        if (fall := _nearest_fall(values, home)) is not None:
            yield _Restart(_with_entry(log_sp, j, here + steps[fall]), probe=True)
        for dip in _other_dips(values, home):
            yield _Restart(_with_entry(log_sp, j, here + steps[dip]))


def _with_entry(log_sp: Array, j: int, value: float) -> Array:
    return np.where(np.arange(len(log_sp)) == j, value, log_sp)


def _shift_together(surrogate: Surrogate, log_sp: Array, ranges: Ranges, group: Array) -> Iterator[Array]:
    """Shift a group of coupled parameters as one, from the middle of their ranges, and yield the dips.

    Two terms that nearly span the same functions differ by little, so it takes huge coefficients in both
    to use the difference. That basin opens only when all their penalties are faint at once.
    """
    shifted = (np.clip(ranges.middle + shift, ranges.lower + 1, ranges.upper) for shift in _JOINT_SHIFTS)
    points = [np.where(group, moved, log_sp) for moved in shifted]
    values = np.array([surrogate(np.append(point, surrogate.parameters)).value for point in points])
    padded = np.concatenate([[np.inf], values, [np.inf]])
    for at in np.flatnonzero((values < padded[:-2]) & (values <= padded[2:])):
        yield points[at]


def _restore_and_raise_others(log_sp: Array, ranges: Ranges, coupled: Array, alike: Array) -> Iterator[Array]:
    """Bring back a penalty that has run off to infinity, while raising those that took over its work.

    None did if a crowd of its term's penalties is at work and none is like it, as with many curves that sum to zero.
    It then acts as if alone, and `_each_alone` has scanned it.
    """
    infinite = log_sp > ranges.middle + _STRANDED
    in_crowd = ((coupled & ~infinite).sum(axis=1) > _CROWD) & ~(coupled & alike).any(axis=1)
    for j in np.flatnonzero(infinite & coupled.any(axis=1)):
        if not in_crowd[j]:
            start = np.where(coupled[j], ranges.middle + 6, log_sp)
            start[j] = ranges.middle[j] - 1
            yield start
        partners = np.flatnonzero(coupled[j] & infinite)
        if len(partners) and j < partners.min():  # they may be holding each other there
            yield np.where(np.isin(np.arange(len(log_sp)), [j, *partners]), ranges.middle + 2, log_sp)


def _exchange_pairs(log_sp: Array, ranges: Ranges, overlapping: Array) -> Iterator[Array]:
    """Hand one penalty's work to an overlapping one that has run off to infinity, and leave the rest alone."""
    heights = log_sp - ranges.middle
    infinite = heights > _STRANDED
    for idle, busy in np.argwhere(overlapping & infinite[:, None] & ~infinite):
        swapped = heights.copy()
        swapped[idle], swapped[busy] = heights[busy], _STRANDED
        yield ranges.middle + swapped


def _restore_alone(log_sp: Array, ranges: Ranges, which: Array) -> Iterator[Array]:
    """Bring back each of some penalties from infinity. A scan of it misses a dip that needs the others to adapt."""
    for j in np.flatnonzero(which & (log_sp > ranges.middle + _STRANDED)).tolist():
        yield _with_entry(log_sp, j, ranges.middle[j] - _STRANDED)


def _shrink_one_side(log_sp: Array, ranges: Ranges, overlapping: Array, same_term: Array) -> Iterator[Array]:
    """Leave the work that overlapping terms share to one side: shrink away a term, or one penalty's rivals."""
    working = overlapping.any(axis=1) & (log_sp < ranges.middle + _STRANDED)
    for losers in np.unique(np.vstack([same_term[working], overlapping[working]]) & working, axis=0):
        if losers.any():
            yield np.where(losers, ranges.middle + _STRANDED, log_sp)


def _coupling(surrogate: Surrogate, log_sp: Array) -> Array:
    """Return a correlation for each pair of penalties. It is high if they act on much the same functions."""
    total_penalty = surrogate.criterion.penalty.at(log_sp)
    inverse = pirls.damped(surrogate.model, total_penalty).inverse
    overlaps = total_penalty.pair_traces(inverse, inverse)
    sizes = np.sqrt(overlaps.diagonal() * overlaps.diagonal()[:, None])
    return np.divide(overlaps, sizes, out=np.zeros(overlaps.shape), where=sizes > 0)


def _nearest_fall(values: Array, home: int) -> int | None:
    """Return the nearest point that is far below `home`, if there is one.

    The weights move with the fit, so the bottom of such a fall is a mirage. Its first slope is often real.
    """
    fallen = (values < values[home] - _STEEP_FALL).nonzero()[0]
    return int(fallen[np.abs(fallen - home).argmin()]) if len(fallen) else None


def _other_dips(values: Array, home: int) -> list[int]:
    """Return the local minima that a ridge separates from `home`, other than at the first point."""
    heights = [*np.fmin(values, np.inf).tolist(), np.inf]
    dips = [at for at in range(1, len(values)) if heights[at - 1] > heights[at] <= heights[at + 1]]
    found = []
    for side in ([dip for dip in reversed(dips) if dip < home], [dip for dip in dips if dip > home]):
        last = home
        for dip in side:
            ridge = max(heights[min(dip, last) : max(dip, last) + 1])
            apart = ridge > max(heights[dip], heights[last]) + 1e-4 or heights[dip] < heights[last] - 1e-4
            if apart and heights[dip] < heights[home] + _PROMISING:
                found.append(last := dip)
    return sorted(found, key=heights.__getitem__)
