"""lubridate's calendar functions, which read the clock of a column's own time zone, and the cycles that they make."""

from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula import arguments, date_text
from gamformula.formula.arguments import State
from gamformula.formula.syntax import Call, Chain, Literal, Node, Unary
from gamformula.formula.values import Column, Factor, Numeric, Value, as_numeric
from gamformula.formula.zones import MIXED, UTC, in_zone
from gamformula.linalg import Array

_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class _Field(NamedTuple):
    """A part of a date: how to read it from clock times, its first value, and how many values make up its cycle."""

    read: Callable[[Array], Array]
    first: int = 0
    length: int = 0


def _within(part: str, whole: str, first: int = 0) -> Callable[[Array], Array]:
    """Count one of NumPy's units of time within a longer one."""
    return lambda walls: (walls.astype(f"M8[{part}]") - walls.astype(f"M8[{whole}]")).astype(float) + first


def _days_since_monday(walls: Array) -> Array:
    return (walls.astype("M8[D]").astype(np.int64) + 3) % 7  # 1970 began on a Thursday


_month, _yday = _within("M", "Y", 1), _within("D", "Y", 1)
_FIELDS = {
    "year": _Field(lambda walls: walls.astype("M8[Y]").astype(float) + 1970),
    "quarter": _Field(lambda walls: (_month(walls) + 2) // 3, 1, 4),
    "month": _Field(_month, 1, 12),
    "week": _Field(lambda walls: (_yday(walls) + 6) // 7, 1, 53),
    "isoweek": _Field(lambda walls: pd.DatetimeIndex(walls).isocalendar()["week"].to_numpy(float), 1, 53),
    "yday": _Field(_yday, 1, 366),
    "mday": _Field(_within("D", "M", 1), 1, 31),
    "day": _Field(_within("D", "M", 1), 1, 31),
    "wday": _Field(_days_since_monday, 1, 7),
    "hour": _Field(_within("h", "D"), 0, 24),
    "minute": _Field(_within("m", "h"), 0, 60),
    "second": _Field(lambda walls: (walls - walls.astype("M8[m]")) / np.timedelta64(1, "s"), 0, 60),
}
_OF_THE_CLOCK = ("hour", "minute", "second")  # a time of day has these too


def _read(name: str, x: Value, state: State) -> Array:
    """Return a field of some times, with NaN for any that is missing."""
    times = _as_times(arguments.column(x), name)
    assert times.originals is not None
    if times.unit == "duration":
        walls = np.datetime64(0, "s") + times.originals
    else:
        _check_zone(times, state)
        is_utc = times.zone == UTC
        walls = (
            times.originals if is_utc else in_zone(times.originals, times.zone).tz_localize(None).to_numpy()
        )
    present = ~times.missing
    values = np.full(len(walls), np.nan)
    values[present] = _FIELDS[name].read(walls[present])
    return values


def _as_times(column: Column, name: str) -> Numeric:
    if isinstance(column, Factor) and column.zone is None and len(column.codes):
        first = column.levels[column.codes.max()]
        is_date = date_text.mostly_dates(column.levels)
        raise UnsuitableData(date_text.not_iso(first) if is_date else f"{first!r} is not a date or a time")
    times = as_numeric(column)
    if times.originals is None or not (times.unit == "time" or (times.unit and name in _OF_THE_CLOCK)):
        raise UnsuitableData(
            f"this needs a column of dates or times, not of {'durations' if times.unit else 'numbers'}. "
            "Convert the column with pd.to_datetime(), and do any arithmetic on it beforehand."
        )
    return times


def _check_zone(times: Numeric, state: State) -> None:
    """Refuse times whose local clock cannot be known.

    A fit to times with no zone, or with a mere offset from UTC, does not say what its clocks show at another offset.
    """
    if times.zone == MIXED:
        raise UnsuitableData(
            "the times are in several zones, so they have no one calendar. Convert them to one zone or, to keep "
            "each row's own clock, remove their offsets."
        )
    is_offset = times.zone.startswith(UTC) and times.zone != UTC
    knows_zone = state.setdefault("knows_zone", bool(times.stated_zone) and not is_offset)
    if not knows_zone and times.stated_zone not in ("", UTC, times.zone):
        fitted = f"only the offset {times.zone}" if is_offset else "no time zone"
        raise UnsuitableData(
            f"these times are in {times.stated_zone}, but those of the fit had {fitted}, so its clock is unknown. "
            "Give the new times as that clock shows them, or fit to times in a named zone, with .dt.tz_localize() "
            "or .dt.tz_convert()."
        )


def _function(name: str) -> Callable[..., Value]:
    def field(x: Value, *, state: State) -> Numeric:
        return Numeric(_read(name, x, state))

    return field


def month(x: Value, label: Value = False, abbr: Value = True, *, state: State) -> Column:
    """Return the month, from 1 for January, or its name."""
    return _labelled(_read("month", x, state), _MONTHS, label, abbr)


def wday(
    x: Value, label: Value = False, abbr: Value = True, week_start: Value = 7, *, state: State
) -> Column:
    """Return the day of the week or its name. It is 1 on the day `week_start`, which counts from 1 for Monday."""
    start = arguments.integer(week_start, "week_start") - 1
    if start >= len(_DAYS):
        raise Unsuitable("week_start must be from 1, for Monday, to 7, for Sunday")
    return _labelled((_read("wday", x, state) - start) % 7 + 1, _DAYS[start:] + _DAYS[:start], label, abbr)


def _labelled(numbers: Array, names: list[str], label: Value, abbreviate: Value) -> Column:
    if not arguments.flag(label, "label"):
        return Numeric(numbers)
    length = 3 if arguments.flag(abbreviate, "abbr") else None
    return Factor(np.nan_to_num(numbers).astype(np.intp) - 1, tuple(name[:length] for name in names))


FUNCTIONS = {name: _function(name) for name in _FIELDS} | {"month": month, "wday": wday}


def is_calendar_call(node: Node, env: Container[str]) -> bool:
    """Tell whether an expression calls one of these functions, and not one of the user's by the same name."""
    return isinstance(node, Call) and node.function.name in _FIELDS and node.function.name not in env


def calendar_cycle(node: Node, env: Container[str]) -> tuple[float, ...]:
    """Return the two ends of the cycle that an expression runs through, if the calendar says. Otherwise nothing.

    It does for a sum of multiples of calendar fields, if the others only divide up the steps of one. So
    ``hour(t) + minute(t) / 60`` runs from 0 to 24, and ``24 * (wday(t) - 1) + hour(t)`` from 0 to 168.
    """
    multiples = _as_sum(node, env)
    constant = multiples.pop(_ONE, 0.0)
    if not multiples or min(multiples.values()) <= 0 or not all(_FIELDS[name].length for name in multiples):
        return ()
    leading = max(multiples, key=multiples.__getitem__)
    step = multiples[leading]
    reach = sum(
        multiple * (_FIELDS[name].length - 1) for name, multiple in multiples.items() if name != leading
    )
    if reach >= step:
        return ()
    start = constant + sum(multiple * _FIELDS[name].first for name, multiple in multiples.items())
    return start, start + step * _FIELDS[leading].length


_Sum = dict[str, float]  # the multiple of each field, and of `_ONE`
_ONE = "1"


def _as_sum(node: Node, env: Container[str]) -> _Sum:
    """Read an expression as a sum of multiples of fields. The result is empty if it is no such thing."""
    match node:
        case Literal(value=float(value)):
            return {_ONE: value}
        case Call() if is_calendar_call(node, env):
            return {node.function.name: 1.0}
        case Call(arguments=(inside,)) if node.function.name == "I":
            return _as_sum(inside, env)
        case Unary(operator="(" | "+" | "-"):
            return _times(_as_sum(node.operand, env), -1.0 if node.operator == "-" else 1.0)
        case Chain():
            total = _as_sum(node.operands[0], env)
            for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                total = _combined(operator, total, _as_sum(operand, env))
            return total
    return {}


def _combined(operator: str, left: _Sum, right: _Sum) -> _Sum:
    if not (left and right):
        return {}
    if operator in ("+", "-"):
        right = _times(right, -1.0 if operator == "-" else 1.0)
        return {name: left.get(name, 0.0) + right.get(name, 0.0) for name in left | right}
    if operator == "*" and set(left) == {_ONE}:
        return _times(right, left[_ONE])
    if operator in ("*", "/") and set(right) == {_ONE} and right[_ONE]:
        return _times(left, right[_ONE] if operator == "*" else 1 / right[_ONE])
    return {}


def _times(total: _Sum, factor: float) -> _Sum:
    return {name: factor * multiple for name, multiple in total.items()}
