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


class Step(NamedTuple):
    """So many ticks: calendar months, calendar days or microseconds. Times that are numbers have no `tick`."""

    length: int = 1
    tick: str = ""

    @property
    def words(self) -> str:
        """Its length in words, if it is a length of time."""
        count, tick = self
        if tick == "microsecond":
            tick = next(name for name, length in _MICROSECONDS.items() if count % length == 0)
            count //= int(_MICROSECONDS[tick])
        return f"{count:,} {tick}{'s' * (count > 1)}" if tick else ""


class Steps(NamedTuple):
    """The whole steps from each row's time back to the one before it."""

    gaps: Array
    step: Step


def whole_steps(times: Numeric, firsts: Array) -> Steps:
    """Measure sorted times, of which the `firsts` start a series and get a gap of zero.

    Numbers are taken in steps of one. Dates and durations are taken in the longest step that divides every gap.
    """
    if times.unit is None:
        return Steps(whole_gaps(times.values, firsts, Step()), Step())
    tick = _tick(times)
    gaps = gaps_between(ticks(times, tick), firsts)
    length = max(int(np.gcd.reduce(gaps)), 1)
    return Steps(gaps // length, Step(length, tick))


def whole_gaps(counted: Array, firsts: Array, step: Step) -> Array:
    """Return the gaps between sorted `ticks` in steps, refusing any that is not whole."""
    gaps = gaps_between(counted, firsts) / step.length
    whole = np.round(gaps)
    uneven = np.abs(gaps - whole) > _ROUNDING * (whole > 0)
    if uneven.any():
        row = int(uneven.argmax())
        steps = "" if step == Step() else f" steps of {step.words or step.length}"
        raise UnsuitableData(
            f"this is {gaps[row]:.6g}{steps} after the time before, which is no whole number", row
        )
    return whole.astype(np.int64)


def gaps_between(times: Array, firsts: Array) -> Array:
    """Return how long each sorted time comes after the one before; zero for the `firsts` of a series."""
    return np.where(firsts, 0, np.diff(times, prepend=times[:1]))


def ticks(times: Numeric, tick: str) -> Array:
    """Count times in ticks. Months and days are those of the local calendar."""
    if not tick:
        return times.values
    if times.originals is None:
        return np.round(times.values * 86_400e3).astype(np.int64) * 1000
    if tick == "microsecond":
        return times.originals.astype(f"{times.originals.dtype.kind}8[us]").astype(np.int64)
    return _walls(times).to_numpy().astype("M8[M]" if tick == "month" else "M8[D]").astype(np.int64)


def _tick(times: Numeric) -> str:
    """Choose calendar months or days if the times keep to those, and otherwise microseconds."""
    if times.originals is None or times.unit == "duration":
        return "microsecond"
    walls = _walls(times)
    if (walls - walls.normalize()).nunique() > 1:
        return "microsecond"
    return "month" if walls.day.nunique() == 1 or walls.is_month_end.all() else "day"


def _walls(times: Numeric) -> pd.DatetimeIndex:
    return in_zone(times.originals, times.zone).tz_localize(None)
