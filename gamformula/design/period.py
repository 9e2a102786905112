"""Find the cycle of a cyclic smooth."""

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.linalg import Array

_FAMILIAR_CYCLES = np.array([1, 2 * np.pi, 7, 12, 24, 52, 60, 360, 365, 1440])
_ROUNDING = 0.02  # how far, in steps, a value read from a file may lie from its grid point


def find_period(values: Array, period: tuple[float, ...], knots: Array | None) -> tuple[float, float]:
    """Return where the cycle starts and ends, given the sorted distinct values and the user's settings.

    Hours 0 to 23 span 23 but repeat every 24. So values on a regular grid get one step more than
    their range, unless the range is already a whole familiar cycle.
    """
    first, span = float(values[0]), float(values[-1] - values[0])
    if knots is not None:
        start, end = float(knots.min()), float(knots.max())
        if end == start:
            raise Unsuitable("the knots of a cyclic smooth must include both ends of the cycle")
        if period and not np.isclose(np.diff(np.append(0, period))[-1], end - start):
            raise Unsuitable(f"period= disagrees with the knots, which run from {start:g} to {end:g}")
        return start, end
    if period:
        return (first, first + period[0]) if len(period) == 1 else (period[0], period[1])
    if len(values) < 2 or np.isclose(span, _FAMILIAR_CYCLES, rtol=1e-5, atol=0).any():
        return first, float(values[-1])
    return first, float(values[-1]) + _grid_step(values)


def _grid_step(values: Array) -> float:
    """Return the step of a grid that the values fill at least half of; zero if there is none."""
    gaps = np.diff(values)
    steps = np.round(gaps / np.median(gaps[gaps < 1.5 * gaps.min()]))
    if steps.sum() > 2 * len(gaps):
        return 0.0
    step = float((values[-1] - values[0]) / steps.sum())
    return step if np.abs(gaps / step - steps).max() <= _ROUNDING else 0.0
