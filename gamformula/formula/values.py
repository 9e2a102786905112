"""What an expression evaluates to: a numeric column, a factor, or a constant."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, UnsuitableData, listing
from gamformula.formula import date_text
from gamformula.formula.contrasts import Contrasts
from gamformula.formula.distinct import distinct_codes
from gamformula.formula.levels import (
    LOGICAL_LEVELS,
    TRUTH,
    level_label,
    level_value,
    match_levels,
    parse_number,
    shared_numbers,
)
from gamformula.formula.precision import EXACT_BELOW, is_narrow, refuse_rounded_codes, widened
from gamformula.formula.times import days_since_1970, time_labels
from gamformula.formula.zones import UTC, offset_name
from gamformula.linalg import Array

_LOOKS_NUMERIC = re.compile(r"[\s$€£¥+\-−(]*[0-9.,][0-9.,\s'’]*(?:[eE][+-]?[0-9]+)?[\s%$€£)]*")


@dataclass(frozen=True)
class Numeric:
    """A numeric column, or several (from `poly` or `cbind`, say).

    Attributes
    ----------
    values : ndarray of float, shape (n,) or (n, k)
        NaN marks a missing value.
    names : tuple of str
        What R appends to the expression to name each of several columns.
    unit : {None, "time", "duration"}
        Times are days since 1970-01-01 UTC, and durations are days.
    originals : ndarray, optional
        The values as given, where float64 would misname them as levels: 19-digit identifiers, float32,
        times and durations.
    zone : str
        The zone in which times are named, and in which date text beside them is read.
    covariates : tuple of ndarray
        For the columns of `poly`, `bs` or `ns`, the values that they are functions of.
    stated_zone : str
        The zone or offset that times came with, if any. In new data it need not be the fit's `zone`.
    """

    values: Array
    names: tuple[str, ...] = ()
    unit: Literal["time", "duration"] | None = None
    originals: Array | None = None
    zone: str = UTC
    covariates: tuple[Array, ...] = ()
    stated_zone: str = ""

    @property
    def missing(self) -> Array:
        gaps = np.isnan(self.values)
        return gaps if gaps.ndim == 1 else gaps.any(axis=1)

    @property
    def width(self) -> int:
        return 1 if self.values.ndim == 1 else self.values.shape[1]

    @property
    def has_long_integers(self) -> bool:
        """Whether only `originals` tells some of these whole numbers apart."""
        return self.originals is not None and self.originals.dtype.kind in "iuO"

    def take(self, rows: Array | slice) -> "Numeric":
        originals = None if self.originals is None else self.originals[rows]
        covariates = tuple(x[rows] for x in self.covariates)
        return Numeric(
            self.values[rows], self.names, self.unit, originals, self.zone, covariates, self.stated_zone
        )


@dataclass(frozen=True)
class Factor:
    """A categorical column.

    Attributes
    ----------
    codes : ndarray of int
        Positions in `levels`; -1 marks a missing value.
    levels : tuple of str
    kind : {"text", "logical", "category", "factor", "ordered"}
        Where it came from. The last two are made by functions in the formula.
    by_value : bool
        Whether the levels stand for numbers, so that their spelling does not matter.
    zone : str, optional
        Given if the levels are ISO dates: the zone of those that state none.
    contrasts : Contrasts, optional
        What `C()` asked for.
    """

    codes: Array
    levels: tuple[str, ...]
    kind: Literal["text", "logical", "category", "factor", "ordered"] = "factor"
    by_value: bool = False
    zone: str | None = None
    contrasts: Contrasts | None = None

    @property
    def missing(self) -> Array:
        return self.codes < 0

    def take(self, rows: Array | slice) -> "Factor":
        return Factor(self.codes[rows], self.levels, self.kind, self.by_value, self.zone, self.contrasts)

    def lookup(self, by_level: Sequence[Any] | Array, missing: Any) -> Array:
        """Give each row the entry of `by_level` that belongs to its level."""
        table = np.empty(len(by_level) + 1, dtype=type(missing))
        table[:-1], table[-1] = by_level, missing
        return table[self.codes]

    def recode(self, levels: Sequence[str]) -> "Factor":
        """Express the column in other levels, matched by value. Rows with no match become missing."""
        if self.by_value and (shared := shared_numbers(levels)):
            self._refuse_ambiguous(shared, levels)
        places = match_levels(self.levels, levels, self.by_value)
        return Factor(self.lookup(places, -1), tuple(levels), self.kind)

    def _refuse_ambiguous(self, shared: set[object], levels: Sequence[str]) -> None:
        ambiguous = self.lookup([level_value(level) in shared for level in self.levels], False)
        if ambiguous.any():
            row = int(ambiguous.argmax())
            number = self.levels[self.codes[row]]
            spellings = [level for level in levels if level_value(level) == level_value(number)]
            raise UnsuitableData(
                f"the number {number} could be any of the levels {listing(spellings)}. Give the column as text.",
                row,
            )

    def drop_unused(self) -> "Factor":
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        if np.count_nonzero(counts) == len(counts):
            return self
        used = counts > 0
        levels = tuple(level for level, keep in zip(self.levels, used, strict=True) if keep)
        return replace(self, codes=self.lookup(np.cumsum(used) - 1, -1), levels=levels)


Column = Numeric | Factor
# A constant is a zero- or one-dimensional ndarray, None, or any other object taken from `env`.
Value = Any


def from_numbers(raw: Array) -> Numeric:
    """Make a column from NumPy's integers or floats."""
    values = widened(raw)
    long = raw.dtype.kind in "iu" and np.abs(values).max(initial=0) >= EXACT_BELOW
    return Numeric(values, originals=raw.copy() if long or is_narrow(raw) else None)


def from_times(instants: Array, zone: str, stated_zone: str) -> Numeric:
    """Make a column from times in UTC."""
    return Numeric(
        days_since_1970(instants), unit="time", originals=instants, zone=zone, stated_zone=stated_zone
    )


def logical(truth: Array, missing: Array | bool = False) -> Factor:
    """Make a logical column."""
    return Factor(np.where(missing, -1, truth.astype(np.intp)), LOGICAL_LEVELS, "logical")


def unit_of(column: Column) -> str | None:
    """Return "time", "duration" or None. Date text counts as times."""
    if isinstance(column, Numeric):
        return column.unit
    return None if column.zone is None else "time"


def as_numeric(column: Column) -> Numeric:
    """Read a column as numbers. Text converts if every value in use parses."""
    if isinstance(column, Numeric):
        return column
    if column.codes.ndim > 1:
        raise UnsuitableData("numbers are needed here, not a matrix of levels")
    if column.kind == "logical":
        return Numeric(column.lookup([level == "TRUE" for level in column.levels], math.nan))
    if column.kind in ("factor", "ordered"):
        raise Unsuitable("this is a factor, but numbers are needed here")
    if column.zone is not None:
        return _as_dates(column, column.zone)
    values = column.lookup(
        [TRUTH.get(level.lower(), parse_number(level)) for level in column.levels], math.nan
    )
    if (failed := np.isnan(values) & ~column.missing).any():
        row = int(failed.argmax())
        raise UnsuitableData(
            f"numbers are needed here, but {describe_text(column.levels[column.codes[row]])}", row
        )
    return Numeric(values)


def _as_dates(text: Factor, zone: str) -> Numeric:
    walls, offsets = date_text.walls_and_offsets(text.levels)
    instants = date_text.instants_of(text.levels, walls, offsets, zone)
    instants = np.append(instants, np.datetime64("NaT", "s"))[text.codes]
    if (failed := np.isnat(instants) & ~text.missing).any():
        row = int(failed.argmax())
        raise UnsuitableData(
            f"{text.levels[text.codes[row]]!r} is not a date such as '2020-01-31'. {date_text.CONVERT}.", row
        )
    return from_times(instants, zone, offset_name(offsets))


def mostly_numbers(levels: Sequence[str]) -> bool:
    """Whether most levels look like numbers, allowing for decimal commas, currency signs and the like."""
    return 2 * sum(bool(_LOOKS_NUMERIC.fullmatch(level)) for level in levels) > len(levels)


def describe_text(text: str) -> str:
    """Say that `text` is not a number, and what to do if it looks like one."""
    if date_text.is_iso(text):
        return f"{text!r} is a date"
    if date_text.mostly_dates([text]):
        return f"{text!r} is a date that is not spelled like '2020-01-31'. {date_text.CONVERT}."
    if not math.isnan(parse_number(text.replace(".", "").replace(",", "."))) and "," in text:
        return f"{text!r} is not a number (for such commas, read the file with decimal=',' or thousands=',')"
    return f"{text!r} is not a number"


def as_factor(column: Column) -> Factor:
    """Read a column as a factor. Numbers become levels in increasing order."""
    if isinstance(column, Factor):
        return column
    if column.values.ndim > 1:
        raise Unsuitable("several columns cannot form a factor")
    exact = column.values if column.originals is None else column.originals
    codes, distinct = _coded(exact, column.missing)
    if column.unit == "time":
        return from_labels(codes, time_labels(distinct, column.zone), "factor")
    if column.unit == "duration":
        return from_labels(codes, [str(span) for span in pd.TimedeltaIndex(distinct)], "factor")
    distinct = distinct.astype(exact.dtype)  # pandas widens float16
    refuse_rounded_codes(distinct)
    factor = from_labels(codes, [level_label(value) for value in distinct], "factor")
    return Factor(factor.codes, factor.levels, by_value=True)


def _coded(values: Array, missing: Array) -> tuple[Array, Array]:
    """Return each value's place among the sorted distinct ones, and those. A single one needs no hash table."""
    if len(values) == 1 and not missing[0]:
        return np.zeros(1, dtype=np.intp), values
    if not missing.any():
        return distinct_codes(values, sort=True)
    codes = np.full(len(values), -1)
    codes[~missing], distinct = distinct_codes(values[~missing], sort=True)
    return codes, distinct


def from_labels(codes: Array, labels: Sequence[str], kind: Any, sort: bool = False) -> Factor:
    """Make a factor from codes into `labels`, merging labels that are equal."""
    levels = tuple(sorted(set(labels)) if sort else dict.fromkeys(labels))
    factor = Factor(codes, tuple(labels), kind)
    return factor if levels == factor.levels else factor.recode(levels)


def is_whole(column: Column) -> bool:
    """Whether a column holds whole numbers only, and so might be group codes."""
    if not isinstance(column, Numeric) or column.unit or column.values.ndim > 1:
        return False
    return bool((column.values == np.round(column.values)).all())
