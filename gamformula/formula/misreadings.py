"""Catch, at the fit, a column that would most likely be taken for something that it is not."""

import math
import re
from collections.abc import Mapping

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.formula import date_text
from gamformula.formula.levels import parse_number
from gamformula.formula.roles import MOST_CODES
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Name, Node
from gamformula.formula.values import Column, Factor, Numeric, as_factor, describe_text, mostly_numbers
from gamformula.linalg import Array

_SEPARATED = re.compile(r"-?[0-9.]+(?:,[0-9]+|(?:,[0-9]{3})+(?:\.[0-9]+)?)")  # 0,5 or 1,200.50
_NEARLY_ALL = 0.8  # as a share of the rows
_FEWEST_TICKS = 1000  # over a range of times, counted in the smallest step that float64 can take there


def refuse_misreading(use: Use, variable: Column, columns: Mapping[str, Column], rows: int) -> None:
    """Check a variable, given the columns that it may be computed from and the number of rows fitted."""
    node, role = use
    if isinstance(variable, Numeric):
        if isinstance(node, Name) and node.name in columns:
            _refuse_compact_dates(columns[node.name])
        for name in node.walk():
            if isinstance(name, Name) and name.name in columns:
                _refuse_blurred_times(columns[name.name], name)
    elif variable.kind == "text" and role in ("term", "by") and isinstance(node, Name):
        _refuse_as_levels(variable, node, rows)


def numbers_as_levels(use: Use, factor: Factor, columns: Mapping[str, Column], complete: Array) -> list[str]:
    """Warn of a few numbers that are text, and so levels, only through how their file was read.

    `columns` has all the rows of the data, of which some are `complete`.
    """
    node, role = use
    if factor.kind != "text" or role not in ("term", "by") or not isinstance(node, Name):
        return []
    if not mostly_numbers(factor.levels):
        return []
    strays = [level for level in factor.levels if math.isnan(parse_number(level))]
    if not strays:  # the cause may be in a row that was dropped, such as one of units
        dropped = as_factor(columns[node.name]).take(~complete).drop_unused()
        strays = [level for level in dropped.levels if math.isnan(parse_number(level))]
    elif not all(_SEPARATED.fullmatch(level) for level in strays):
        return []
    return [
        f"{node.label} was fitted as {len(factor.levels)} levels, because {describe_text(stray)}. "
        f"For a slope, convert the column to numbers; for levels, write factor({node.label})."
        for stray in strays[:1]
    ]


def _refuse_as_levels(text: Factor, node: Name, rows: int) -> None:
    levels = text.levels
    if len(levels) <= MOST_CODES:
        return
    keep = f"write factor({node.label}) for its {len(levels):,} levels"
    if date_text.mostly_dates(levels):
        raise node.data_error(
            f"{node.label} holds dates stored as text, such as {levels[0]!r}. For a trend, convert the "
            f"column with pd.to_datetime. Otherwise drop it, or {keep}."
        )
    if mostly_numbers(levels):
        _refuse_numeric_text(text, node, f"Convert the column to numbers, or {keep}.")
    if len(levels) > _NEARLY_ALL * rows:
        raise node.data_error(
            f"{node.label} is text that differs in nearly all of the {rows:,} rows, as names and ids do "
            f"({levels[0]!r}, {levels[1]!r}, ...). Drop it, convert it, or {keep}."
        )


def _refuse_numeric_text(text: Factor, node: Name, advice: str) -> None:
    unparsed = text.lookup([math.isnan(parse_number(level)) for level in text.levels], False)
    if not unparsed.any():
        raise node.data_error(
            f"{node.label} holds numbers stored as text, such as {text.levels[0]!r}. {advice}"
        )
    row = int(unparsed.argmax())
    raise UnsuitableData(
        f"this is mostly numbers, but {describe_text(text.levels[text.codes[row]])}. {advice}", row
    )


def _refuse_compact_dates(column: Column) -> None:
    """Refuse to take text such as "20200131" for numbers."""
    if isinstance(column, Factor):
        levels = column.drop_unused().levels
        if len(levels) > MOST_CODES and date_text.all_compact_dates(levels):
            raise UnsuitableData(date_text.not_iso(column.levels[column.codes[0]]), 0)


def _refuse_blurred_times(column: Column, node: Node) -> None:
    if isinstance(column, Numeric) and column.unit == "time" and _are_blurred(column):
        raise node.data_error(
            f"the times in {node.label} all lie within a millisecond, too close to tell apart as dates. "
            "Subtract the earliest from the column, which makes them durations."
        )


def _are_blurred(times: Numeric) -> bool:
    present = ~times.missing
    days = times.values[present]
    if not len(days) or np.ptp(days) >= _FEWEST_TICKS * np.spacing(np.abs(days).max()):
        return False
    return len(np.unique(days)) < len(np.unique(np.asarray(times.originals)[present]))
