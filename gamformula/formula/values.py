"""What an expression evaluates to: a numeric column, a factor, or a constant."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula.syntax import format_number
from gamformula.linalg import Array

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
_LOOKS_NUMERIC = re.compile(r"[\s$€£¥+\-−(]*[0-9.,][0-9.,\s'’]*(?:[eE][+-]?[0-9]+)?[\s%$€£)]*")
_TRUTH = {"true": 1, "false": 0}
LOGICAL_LEVELS = ("FALSE", "TRUE")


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
        The values as given, where float64 would misname them as levels: 19-digit identifiers, float32.
    """

    values: Array
    names: tuple[str, ...] = ()
    unit: Literal["time", "duration"] | None = None
    originals: Array | None = None

    @property
    def missing(self) -> Array:
        gaps = np.isnan(self.values)
        return gaps if gaps.ndim == 1 else gaps.any(axis=1)

    @property
    def width(self) -> int:
        return 1 if self.values.ndim == 1 else self.values.shape[1]

    def take(self, rows: Array | slice) -> "Numeric":
        return Numeric(
            self.values[rows], self.names, self.unit, None if self.originals is None else self.originals[rows]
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
    """

    codes: Array
    levels: tuple[str, ...]
    kind: Literal["text", "logical", "category", "factor", "ordered"] = "factor"

    @property
    def missing(self) -> Array:
        return self.codes < 0

    def take(self, rows: Array | slice) -> "Factor":
        return Factor(self.codes[rows], self.levels, self.kind)

    def lookup(self, by_level: Sequence[Any] | Array, missing: Any) -> Array:
        """Give each row the entry of `by_level` that belongs to its level."""
        return np.append(np.asarray(by_level, dtype=type(missing)), missing)[self.codes]

    def recode(self, levels: Sequence[str]) -> "Factor":
        """Express the column in other levels, matched by value. Rows with no match become missing."""
        return Factor(self.lookup(match_levels(self.levels, levels), -1), tuple(levels), self.kind)

    def drop_unused(self) -> "Factor":
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if used.all():
            return self
        levels = tuple(level for level, keep in zip(self.levels, used, strict=True) if keep)
        return replace(self, codes=self.lookup(np.cumsum(used) - 1, -1), levels=levels)


Column = Numeric | Factor
# A constant is a zero- or one-dimensional ndarray, None, or any other object taken from `env`.
Value = Any


def parse_number(text: str) -> float:
    """Read a decimal number; NaN if `text` is not one."""
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def level_label(value: object) -> str:
    """Name a level, so that 3, 3.0 and "3" all get the same name."""
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[int(value)]
    if isinstance(value, float | np.floating):
        value = float(str(value))  # a float32 0.1 is the level 0.1
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else format_number(value)
    if isinstance(value, pd.Timestamp):
        value = value.tz_convert(None) if value.tzinfo else value
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _level_value(label: str) -> object:
    if label.lower() in _TRUTH:
        return _TRUTH[label.lower()]
    if not _NUMBER.fullmatch(label):
        return label
    return int(label) if label.isdigit() and len(label) < 100 else float(label)


def match_levels(labels: Sequence[str], levels: Sequence[str]) -> Array:
    """Find each label among `levels`, by name or else by unambiguous value; -1 if it is not there."""
    by_name = {level: at for at, level in enumerate(levels)}
    found = np.array([by_name.get(label, -1) for label in labels], dtype=np.intp)
    if (found < 0).any():
        by_value: dict[object, int] = {}
        for at, value in enumerate(map(_level_value, levels)):
            by_value[value] = -1 if value in by_value else at
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = by_value.get(_level_value(labels[at]), -1)
    return found


def logical(truth: Array, missing: Array | bool = False) -> Factor:
    """Make a logical column."""
    return Factor(np.where(missing, -1, truth.astype(np.intp)), LOGICAL_LEVELS, "logical")


def as_numeric(column: Column) -> Numeric:
    """Read a column as numbers. Text converts if every value in use parses."""
    if isinstance(column, Numeric):
        return column
    if column.kind == "logical":
        return Numeric(column.lookup([level == "TRUE" for level in column.levels], math.nan))
    if column.kind in ("factor", "ordered"):
        raise Unsuitable("this is a factor, but numbers are needed here")
    values = column.lookup([parse_number(level) for level in column.levels], math.nan)
    if (failed := np.isnan(values) & ~column.missing).any():
        row = int(failed.argmax())
        raise UnsuitableData(
            f"numbers are needed here, but {describe_text(column.levels[column.codes[row]])}", row
        )
    return Numeric(values)


def mostly_numbers(levels: Sequence[str]) -> bool:
    """Whether most levels look like numbers, allowing for decimal commas, currency signs and the like."""
    return 2 * sum(bool(_LOOKS_NUMERIC.fullmatch(level)) for level in levels) > len(levels)


def describe_text(text: str) -> str:
    """Say that `text` is not a number, and what to do if it looks like one."""
    if not math.isnan(parse_number(text.replace(".", "").replace(",", "."))) and "," in text:
        return f"{text!r} is not a number (for such commas, read the file with decimal=',' or thousands=',')"
    return f"{text!r} is not a number"


def as_factor(column: Column) -> Factor:
    """Read a column as a factor. Numbers become levels in increasing order."""
    if isinstance(column, Factor):
        return column
    if column.values.ndim > 1:
        raise Unsuitable("several columns cannot form a factor")
    codes, distinct = pd.factorize(column.values if column.originals is None else column.originals, sort=True)
    if column.unit:
        spans = pd.to_timedelta(distinct, unit="D").round("ms")
        distinct = spans + pd.Timestamp(0) if column.unit == "time" else spans
    return from_labels(
        np.where(column.missing, -1, codes), [level_label(value) for value in distinct], "factor"
    )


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
