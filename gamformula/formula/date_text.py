"""Dates written as text: ISO 8601 is read, and other spellings are only recognised."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable
from gamformula.formula.times import from_walls
from gamformula.formula.zones import MIXED
from gamformula.linalg import Array

_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])(?:st|nd|rd|th)?", r"(?:0[1-9]|1[0-2])", r"(?:1[6-9]|2[01])\d\d"
_ISO = re.compile(
    rf"""\s*(?P<wall>\d{{4}}-{_MONTH}-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)? | {_YEAR}-{_MONTH})
    (?:(?<!-\d\d)\s?(?P<offset>Z|UTC|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?))?\s*""",
    re.VERBOSE | re.ASCII,
)
_MONTH_NAME = r"""(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?
    |sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"""
_ANY_SPELLING = re.compile(
    rf"""\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    (?:{_YEAR}[-/.]{_DAY}[-/.]{_DAY}
      |{_DAY}[-/.]\s?{_DAY}[-/.]\s?{_YEAR}
      |{_DAY}/{_DAY}/\d\d | [0-3]\d[-.][0-3]\d[-.]\d\d
      |(?:{_DAY}[-/.\s]*)?{_MONTH_NAME}[-/,\s]*(?:{_YEAR}|\d\d)
      |{_MONTH_NAME}[-\s]{_DAY}[-,\s]+{_YEAR}
      |{_YEAR}[-/\s]{_MONTH_NAME}(?:[-/\s]{_DAY})?
      |(?:0?[1-9]|1[0-2])/{_YEAR})
    (?:[T,\s]+\d\d?:\d\d.*)?\s*""",
    re.VERBOSE | re.IGNORECASE,
)
_DIGITS_ONLY = re.compile(rf"{_YEAR}{_MONTH}(?:0[1-9]|[12]\d|3[01])")
_PROBES = 100

CONVERT = "Convert the column with pd.to_datetime(..., format=...)"


def not_iso(text: str) -> str:
    """Say what to do about a date in another spelling."""
    return f"{text!r} looks like a date, but only the spelling '2020-01-31' is read as one. {CONVERT}."


def _mostly(test: Callable[[str], object], texts: Sequence[str]) -> bool:
    few = texts[:: max(len(texts) // _PROBES, 1)]
    return 2 * sum(bool(test(text)) for text in few) > len(few)


def is_iso(text: str) -> bool:
    """Whether text has the form of an ISO 8601 month, date or time."""
    return bool(_ISO.fullmatch(text))


def mostly_iso(texts: Sequence[str]) -> bool:
    """Whether most texts have that form."""
    return _mostly(_ISO.fullmatch, texts)


def mostly_dates(texts: Sequence[str]) -> bool:
    """Whether most texts are dates in any common spelling."""
    return mostly_iso(texts) or _mostly(_ANY_SPELLING.fullmatch, texts)


def all_compact_dates(texts: Sequence[str]) -> bool:
    """Whether all texts are dates such as 20200131, which would also pass for numbers."""
    return all(map(_DIGITS_ONLY.fullmatch, texts))


def date_value(text: str) -> datetime.datetime | None:
    """Return a value that is equal for all ISO spellings of a time; None for other text."""
    if (match := _ISO.fullmatch(text)) and len(match["wall"]) > len("2020-01"):
        with suppress(ValueError):
            minutes = _minutes(match["offset"])
            zone = datetime.timezone(datetime.timedelta(minutes=minutes)) if minutes else None
            return pd.Timestamp(match["wall"], tz=zone)
    return None


def _minutes(offset: str | None) -> int | None:
    if offset is None:
        return None
    if offset in ("Z", "UTC"):
        return 0
    digits = offset[1:].replace(":", "")
    minutes = 60 * int(digits[:2]) + int(digits[2:] or 0)
    return -minutes if offset[0] == "-" else minutes


def walls_and_offsets(texts: Sequence[str]) -> tuple[Array, Array]:
    """Split ISO text into clock times and offsets from UTC. Either is NaT where the text has none."""
    matches = [_ISO.fullmatch(text) for text in texts]
    clocks = np.array([match and match["wall"] for match in matches], dtype=object)
    walls = pd.to_datetime(clocks, format="ISO8601", errors="coerce").to_numpy()
    codes, spellings = pd.factorize(np.array([match and match["offset"] for match in matches], dtype=object))
    offsets = np.array([*map(_minutes, spellings), None], dtype="timedelta64[m]")
    return walls, offsets[codes]


def read_dates(texts: Sequence[str], zone: str) -> Array:
    """Return the instants of ISO text; NaT for other text. What has no offset is read in `zone`."""
    return instants_of(texts, *walls_and_offsets(texts), zone)


def instants_of(texts: Sequence[str], walls: Array, offsets: Array, zone: str) -> Array:
    """Do the same for text that has been split."""
    local = np.isnat(offsets) & ~np.isnat(walls)
    if zone == MIXED and local.any():
        raise Unsuitable(
            f"the times are in several zones, so {texts[int(local.argmax())]!r} is ambiguous. "
            "Give its offset, as in '2020-01-31 00:00+01:00'."
        )
    instants = walls - offsets
    instants[local] = from_walls(walls[local], zone)
    return instants


def read_date_constants(texts: Sequence[str], zone: str) -> Array:
    """Read the dates written in a formula, where short forms such as "2020" or "2020-1-5" will do too."""
    spelled = []
    for text in texts:
        parsed = pd.to_datetime(text, format="ISO8601", errors="coerce")
        spelled.append(text if is_iso(text) else parsed.isoformat())
    instants = read_dates(spelled, zone)
    if np.isnat(instants).any():
        raise Unsuitable(f"{texts[int(np.isnat(instants).argmax())]!r} is not a date such as '2020-01-31'")
    return instants
