"""Count times in whole steps, as a series in discrete time needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData
from gamformula.formula.values import Numeric
from gamformula.formula.zones import in_zone
from gamformula.linalg import Array

_ROUNDING = 1e-6  # of a step
_MICROSECONDS = {"day": 86_400e6, "hour": 3_600e6, "minute": 60e6, "second": 1e6, "microsecond": 1.0}


class Steps(NamedTuple):
    """The whole steps from each row's time back to the one before it, and a step in words if it has a length."""

    gaps: Array
    unit: str


def whole_steps(times: Numeric, firsts: Array) -> Steps:
    """Measure sorted times, of which the `firsts` start a series and get a gap of zero.

    Numbers are taken in steps of one. Dates and durations are taken in the longest step that divides every gap.
    """
    if times.unit is None:
        gaps = gaps_between(times.values, firsts)
        whole = np.round(gaps)
        uneven = np.abs(gaps - whole) > _ROUNDING * (whole > 0)
        if uneven.any():
            row = int(uneven.argmax())
            raise UnsuitableData(
                f"this is {gaps[row]:.6g} after the time before, which is no whole number", row
            )
        return Steps(whole.astype(np.int64), "")
    ticks, tick = _ticks(times)
    gaps = gaps_between(ticks, firsts)
    step = max(int(np.gcd.reduce(gaps)), 1)
    return Steps(gaps // step, _in_words(step, tick))


def gaps_between(times: Array, firsts: Array) -> Array:
    """Return how long each sorted time comes after the one before; zero for the `firsts` of a series."""
    return np.where(firsts, 0, np.diff(times, prepend=times[0]))


def _ticks(times: Numeric) -> tuple[Array, str]:
    """Count times in calendar months or days if they keep to those, and otherwise in microseconds."""
    if times.originals is None:
        return np.round(times.values * 86_400e3).astype(np.int64) * 1000, "microsecond"
    if times.unit == "duration":
        return times.originals.astype("timedelta64[us]").astype(np.int64), "microsecond"
    walls = in_zone(times.originals, times.zone).tz_localize(None)
    if (walls - walls.normalize()).nunique() > 1:
        return times.originals.astype("datetime64[us]").astype(np.int64), "microsecond"
    if _is_monthly(walls):
        return walls.to_numpy().astype("datetime64[M]").astype(np.int64), "month"
    return walls.to_numpy().astype("datetime64[D]").astype(np.int64), "day"


def _is_monthly(dates: pd.DatetimeIndex) -> bool:
    return bool(dates.day.nunique() == 1 or dates.is_month_end.all())


def _in_words(count: int, tick: str) -> str:
    if tick == "microsecond":
        tick = next(name for name, length in _MICROSECONDS.items() if count % length == 0)
        count //= int(_MICROSECONDS[tick])
    return f"{count:,} {tick}{'s' * (count > 1)}"
