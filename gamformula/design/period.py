"""Find the cycle of a cyclic smooth, and tell whether it is known or only a guess."""

from typing import NamedTuple

import numpy as np

from gamformula.bases import Covariates
from gamformula.errors import Unsuitable
from gamformula.linalg import Array

# Cycles of a measured quantity, whose values can include both ends.
_MEASURED = (1, 2 * np.pi, 7, 12, 24, 52, 60, 360, 365, 1440, 86_400)
# Days of a month, parts of a day, weeks of a long year, hours of a week, and days and hours of a year.
_COUNTED = (31, 48, 96, 53, 168, 366, 8760)
_FEW_CODES = 12  # 0 to 7 and 0 to 12 are 8 and 13 codes: no week or year is numbered with both its ends
_LONG_CYCLE = 360  # values do not fill so long a cycle by chance, so it may start anywhere

# How far a value may lie from its grid point, in steps. A grid without holes is the harder to mistake.
_ROUNDING, _ROUNDING_IF_FULL = 0.02, 0.35
_LEAST_FULL = 6  # values
_LEAST_MARGIN, _MOST_MARGIN = 0.02, 0.1  # the share of a cycle that a sample may miss at its ends
_OUTER_GAPS = 8  # a random sample misses as many gaps at its ends about once in 100 times


class Cycle(NamedTuple):
    """Where a cycle starts and ends.

    If that is a guess, `guessed_range` holds the values that may be predicted at. Otherwise any may.
    """

    start: float
    end: float
    guessed_range: tuple[float, float] | None = None


class EvenSpacing(NamedTuple):
    """Evenly spaced points that hold all the values, to within `error`. `firsts` has each one's first value."""

    firsts: Array
    step: float
    error: float


def find_period(values: Array, period: tuple[float, ...], knots: Array | None) -> Cycle:
    """Return the cycle, given the sorted distinct values and the user's settings.

    Hours 0 to 23 span 23 but repeat every 24. So values on a regular grid get one step more than
    their range, unless they hold both ends of a familiar cycle.
    """
    first, last = float(values[0]), float(values[-1])
    if knots is not None:
        start, end = float(knots.min()), float(knots.max())
        if end == start:
            raise Unsuitable("the knots of a cyclic smooth must include both ends of the cycle")
        if period and not np.isclose(np.diff(np.append(0, period))[-1], end - start):
            raise Unsuitable(f"period= disagrees with the knots, which run from {start:g} to {end:g}")
        return Cycle(start, end)
    if period:
        return Cycle(first, first + period[0]) if len(period) == 1 else Cycle(period[0], period[1])
    if len(values) < 2:  # the basis refuses so few
        return Cycle(first, last)

    grid = find_grid(values)
    if grid and _holds_both_ends(first, last, grid):
        return Cycle(first, last)
    step = grid.step if grid else 0.0
    length = last - first + step
    missed = _likely_missed(values[grid.firsts] if grid else values, step)
    margin = float(np.clip(missed, _LEAST_MARGIN * length, _MOST_MARGIN * length))
    familiar = _familiar_length(first, last, length, margin)
    if familiar is None:
        slack = _ROUNDING * step + grid.error if grid and missed < step / 2 else margin
        return Cycle(first, first + length, (first - slack, first + length + slack))
    rounded = grid is not None and abs(length - familiar) <= 2 * grid.error + 1e-9 * length
    return Cycle(first, first + (familiar if rounded else length))


def without_rounding_noise(covariates: Covariates) -> Covariates:
    """Merge values that stand for the same point of a grid, as the times of day from timestamps can."""
    grid = find_grid(covariates.line())
    if grid is None or len(grid.firsts) == len(covariates.points):
        return covariates
    return Covariates(covariates.points[grid.firsts], np.add.reduceat(covariates.counts, grid.firsts))


def find_grid(values: Array) -> EvenSpacing | None:
    """Return a grid that the values fill at least half of, if there is one."""
    if len(values) < 2:
        return None
    gaps = np.diff(values)
    # Any gaps that are mere noise lie below a wide break among the gaps' sizes.
    sizes = np.sort(gaps)
    breaks = sizes[:-1][sizes[:-1] < 2 * _ROUNDING * sizes[1:]]
    for noise in (0.0, *breaks):
        firsts = np.flatnonzero(np.append(True, gaps > noise))
        step, error = _spacing(values[firsts])
        spread = float((np.maximum.reduceat(values, firsts) - values[firsts]).max())
        if step and spread <= 2 * _ROUNDING * step and (not noise or len(firsts) > 3):
            return EvenSpacing(firsts, step, error + spread)
    return None


def _spacing(points: Array) -> tuple[float, float]:
    """Return the step of the points' grid, or zero if they have none, and how far they stray from it."""
    gaps = np.diff(points)
    span = float(points[-1] - points[0])
    steps = np.round(gaps / np.median(gaps[gaps < 1.5 * gaps.min()]))
    step = span / float(steps.sum())
    error = float(np.abs(gaps - step * steps).max())
    if steps.sum() <= 2 * len(gaps) and error <= _ROUNDING * step:
        return step, error
    step = span / len(gaps)
    error = float(np.abs(points - points[0] - step * np.arange(len(points))).max())
    return (step, error) if len(points) >= _LEAST_FULL and error <= _ROUNDING_IF_FULL * step else (0.0, 0.0)


def _likely_missed(points: Array, step: float) -> float:
    """Return how much a sample may well miss at the ends of a cycle, from how sparse it is there."""
    gaps = np.diff(points)
    outer = np.append(gaps[:_OUTER_GAPS], gaps[-_OUTER_GAPS:])
    return _OUTER_GAPS * float(outer.mean() - step)


def _holds_both_ends(first: float, last: float, grid: EvenSpacing) -> bool:
    """Tell whether a grid runs from the start of a familiar cycle to its end, as 0 to 360 and -180 to 180 do."""
    tolerance = min(max(2 * grid.error, 5e-4 * (last - first)), grid.step / 2)
    return any(
        abs(first - origin) < tolerance and abs(last - origin - length) < tolerance
        for length in _MEASURED
        for origin in _origins(length, first)
        if length > _FEW_CODES or abs(grid.step - 1) > _ROUNDING
    )


def _familiar_length(first: float, last: float, length: float, margin: float) -> float | None:
    """Return the familiar cycle that the values fill but for a margin, if any.

    The length alone does not tell: hours 8 to 19 are not the twelve months.
    """
    for familiar in sorted((*_MEASURED, *_COUNTED), key=lambda known: abs(known - length)):
        if abs(familiar - length) > margin:
            break
        slack = _LEAST_MARGIN * familiar
        origins = _origins(familiar, first)
        within = any(origin - slack <= first and last <= origin + familiar + slack for origin in origins)
        counted_from_one = familiar >= 7 and first >= 1 and last < familiar + 1
        if within or counted_from_one or familiar >= _LONG_CYCLE:
            return familiar
    return None


def _origins(length: float, first: float) -> tuple[float, ...]:
    """Return where a cycle usually starts. One of length 1, such as a decimal year, starts at any whole number."""
    return (round(first) if length == 1 else 0, -length / 2)
