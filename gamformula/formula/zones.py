"""Give a column's time zone a name that a saved model can hold, and remember it for prediction."""

import datetime
import zoneinfo
from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from gamformula.linalg import Array

UTC = "UTC"
MIXED = "several zones"  # times whose offsets from UTC fit no single zone
_PROBES = 50


class Zones:
    """The zone of each column of times. A fit learns them, and prediction is held to them.

    Parameters
    ----------
    names : dict, optional
        The zones already known, by column.
    local : bool
        Whether dates are spelled in their column's zone, rather than in UTC.
    """

    def __init__(self, names: Mapping[str, str] | None = None, local: bool = True) -> None:
        self.names, self._local = dict(names or {}), local

    def learn(self, column: str, instants: Array, walls: Array, zone: datetime.tzinfo | None = None) -> None:
        """Note a new column's zone, given its times in UTC and as its own clocks show them."""
        self.names[column] = _zone_name(instants, walls, zone)

    def of(self, column: str) -> str:
        """Return the zone in which a column's dates are spelled."""
        return self.names[column] if self._local else UTC


def in_zone(instants: Array, zone: str) -> pd.DatetimeIndex:
    """Show times in a named zone. Those in UTC, or in no single zone, are shown without one."""
    times = pd.DatetimeIndex(instants)
    return times if zone in (UTC, MIXED) else times.tz_localize(UTC).tz_convert(zone)


def offset_name(offsets: Array) -> str:
    """Name the offset from UTC that some times state: empty if none states one, and `MIXED` if they differ."""
    distinct = pd.unique(offsets[~np.isnat(offsets)])
    if len(distinct) == 1:
        return str(datetime.timezone(pd.Timedelta(distinct[0]).to_pytimedelta()))
    return MIXED if len(distinct) else ""


def _zone_name(instants: Array, walls: Array, zone: datetime.tzinfo | None) -> str:
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's, or pytz's
        return key
    known = ~np.isnat(instants)
    instants, walls = instants[known], walls[known]
    offset = offset_name(walls - instants)
    if not offset:
        return UTC
    fixed = None if offset == MIXED else offset
    if fixed and (zone is None or zone.utcoffset(None) is not None):
        return fixed
    # Other zone objects have no public name, so find a zone that keeps the same time.
    hinted = sorted((name for name in _all_zones() if name in repr(zone)), key=len, reverse=True)
    candidates = [*hinted, *([fixed] if fixed else _all_zones())]
    return next((name for name in candidates if _keeps_time(name, instants, walls)), MIXED)


@cache
def _all_zones() -> list[str]:
    """List the zones of the IANA database that are named for a place."""
    return sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _keeps_time(zone: str, instants: Array, walls: Array) -> bool:
    few = slice(None, None, max(len(instants) // _PROBES, 1))
    return all(
        np.array_equal(in_zone(instants[rows], zone).tz_localize(None).to_numpy(), walls[rows])
        for rows in (few, slice(None))
    )
