"""Times and durations as days, and back.

An *instant* is a NumPy datetime64 in UTC. A *wall* time is one as a local clock shows it.
"""

import numpy as np
import pandas as pd

from gamformula.formula.zones import MIXED, UTC, in_zone
from gamformula.linalg import Array

DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "s")
_TICKS_IN_DAY = {"ns": 86_400e9, "us": 86_400e6, "ms": 86_400e3}


def _days_and_rest(instants: Array) -> tuple[Array, Array]:
    dates = instants.astype("datetime64[D]")
    return dates.astype(np.int64).astype(float), instants - dates


def days_since_1970(instants: Array) -> Array:
    """Return times as days. Today's are then exact to about a third of a microsecond."""
    whole, rest = _days_and_rest(instants)
    return whole + rest / DAY


def days_between(later: Array, earlier: Array) -> Array:
    """Subtract times to the nanosecond, whatever their units."""
    (last_day, last_rest), (first_day, first_rest) = _days_and_rest(later), _days_and_rest(earlier)
    nanoseconds = (last_rest - first_rest) / np.timedelta64(1, "ns")
    return ((last_day - first_day) * _TICKS_IN_DAY["ns"] + nanoseconds) / _TICKS_IN_DAY["ns"]


def as_durations(days: Array, largest: float) -> Array:
    """Return days as timedelta64, in the finest unit that float64 tells apart at the `largest` size."""
    blur = np.spacing(largest)
    unit = next((unit for unit, ticks in _TICKS_IN_DAY.items() if blur * ticks < 1), "ms")
    whole = np.trunc(days)
    rest = np.round((days - whole) * _TICKS_IN_DAY[unit])
    return whole.astype("timedelta64[D]") + rest.astype(f"timedelta64[{unit}]")


def as_times(days: Array, largest: float, zone: str) -> pd.DatetimeIndex:
    """Return days since 1970 as times in a zone."""
    return in_zone(_EPOCH + as_durations(days, largest), zone)


def from_walls(walls: Array, zone: str) -> Array:
    """Return the instants at which a zone's clocks first reach some times."""
    if zone in (UTC, MIXED):
        return walls
    first = np.ones(len(walls), dtype=bool)
    local = pd.DatetimeIndex(walls).tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
    return local.tz_convert(None).to_numpy()


def time_labels(instants: Array, zone: str) -> list[str]:
    """Name times as levels, by the zone's clock. An hour that the clock repeats also gets its offset."""
    times = in_zone(instants, zone)
    walls = times.tz_localize(None)
    labels = [str(wall).removesuffix(" 00:00:00") for wall in walls]
    for at in np.flatnonzero(from_walls(walls.to_numpy(), zone) != instants):
        labels[at] = str(times[at])
    return labels
