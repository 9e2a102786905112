"""Comparisons and ``%in%``: numbers as numbers, text as text, and times as instants."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, listing, suggest, warn
from gamformula.formula import arguments
from gamformula.formula.arguments import AbsentLevel, State, is_column, is_text
from gamformula.formula.date_text import read_date_constants
from gamformula.formula.elementwise import elementwise
from gamformula.formula.levels import level_value, match_levels, parse_number
from gamformula.formula.precision import EXACT_BELOW
from gamformula.formula.times import DAY, days_between
from gamformula.formula.values import Column, Factor, Numeric, Value, as_factor, as_numeric, logical
from gamformula.linalg import Array

SYMBOLS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_EQUALITIES = ("==", "!=")
_MIRRORED = str.maketrans("<>", "><")


def is_time(value: Value) -> bool:
    """Whether `value` is a column of times."""
    return isinstance(value, Numeric) and value.unit == "time"


def compare(symbol: str, left: Value, right: Value, state: State) -> Value:
    """Apply a comparison operator."""
    if is_column(left) and is_column(right):
        return _compare_columns(symbol, left, right, state)
    if is_column(right):
        return compare(symbol.translate(_MIRRORED), right, left, state)
    if not is_column(left) or arguments.is_na(right):
        return elementwise(SYMBOLS[symbol], left, right)
    if not isinstance(right, np.ndarray) or right.dtype.kind not in "biufU":
        raise Unsuitable('a column compares with a number or with text. Write a date as "2020-01-31".')
    if right.size != 1:
        raise Unsuitable("to compare with several values, use %in%")
    if symbol in _EQUALITIES and _goes_by_level(left, right, state):
        return _equal_to_level(symbol, as_factor(left), right, state)
    if _goes_by_order(left, right, state):
        return _order_of_level(symbol, as_factor(left), right, state)
    numbers = as_numeric(left)
    if is_time(numbers) and is_text(right):
        return _compare_times(symbol, numbers, read_date_constants(right.ravel().tolist(), numbers.zone))
    return elementwise(SYMBOLS[symbol], numbers, _amounts(right, numbers))


def member(left: Value, right: Value, state: State) -> Factor:
    """R's ``%in%``."""
    column, wanted = arguments.column(left), arguments.labels(right, "the right side of %in%")
    if _goes_by_level(column, right, state):
        factor = as_factor(column)
        if "levels" not in state:
            absent = _learn_levels(factor, right, state)
            if absent and is_text(right):
                advice = suggest(absent[0], factor.levels)
                warn(f"no row has the value {listing(absent)} that %in% asks for.{advice}")
        found = _has_level(factor, state)
    elif is_time(column) and is_text(right):
        times = as_numeric(column)
        found = pd.Index(times.originals).isin(read_date_constants(wanted, times.zone))
    else:
        numbers = as_numeric(column)
        amounts = arguments.numbers(_amounts(right, numbers), "the right side of %in%")
        found = np.isin(arguments.vector(numbers), amounts)
    has_na = right.dtype.kind == "f" and np.isnan(right).any()
    return logical(np.where(column.missing, has_na, found))


def _is_made(column: Column) -> bool:
    """Whether a function in the formula made this a factor, so that it is no longer numbers."""
    return isinstance(column, Factor) and column.kind in ("factor", "ordered")


def _goes_by_level(column: Column, constant: Value, state: State) -> bool:
    """Whether equality with a constant is a matter of levels' names rather than of amounts."""
    if isinstance(column, Numeric) and column.unit:
        return False
    if "levels" in state or is_text(constant) or _is_made(column):
        return True
    if isinstance(column, Numeric):
        return column.has_long_integers
    return column.kind != "logical" and column.zone is None and not column.by_value


def _goes_by_order(column: Column, constant: Value, state: State) -> bool:
    """Whether less and more refer to the order of levels."""
    if isinstance(column, Numeric):
        return "levels" in state and not column.unit
    return column.zone is None and (is_text(constant) or _is_made(column))


def _amounts(constant: Value, beside: Numeric) -> Value:
    """Read text that stands beside a column of numbers or durations."""
    if not is_text(constant):
        return constant
    amounts = []
    for text in constant.ravel().tolist():
        amount = parse_number(text)
        if math.isnan(amount) and beside.unit == "duration":
            amount = pd.to_timedelta([text], errors="coerce").to_numpy()[0] / DAY
        if math.isnan(amount):
            expected = "a duration such as '90 min' or '01:30:00'" if beside.unit else "a number"
            raise Unsuitable(f"{text!r} is not {expected}, as the other side is")
        amounts.append(amount)
    return np.array(amounts)


def _learn_levels(factor: Factor, constant: Array, state: State) -> list[str]:
    """Find the levels that constants name, and return the constants that name none.

    Levels that only resemble those, as "250.10" does "250.1", are noted too. That keeps them apart
    when new data holds one without the other.
    """
    if constant.dtype.kind == "f" and (np.isfinite(constant) & (np.abs(constant) >= EXACT_BELOW)).any():
        raise Unsuitable("a number this long loses its last digits in a formula. Write it in quotes.")
    by_value = factor.by_value or not is_text(constant)
    if not is_text(constant) and factor.kind in ("text", "category"):
        _require_some_number(factor)
    by_meaning: dict[object, list[str]] = {}
    for level in factor.levels:
        by_meaning.setdefault(level_value(level), []).append(level)

    named, similar, absent = [], [], []
    for label in arguments.labels(constant, "the value"):
        alike = by_meaning.get(level_value(label), [])
        equal = [level for level in alike if match_levels([level], [label], by_value)[0] == 0]
        named += equal if equal and label not in alike else [label]
        similar += alike
        if not equal:
            absent.append(label)
    state["levels"] = list(dict.fromkeys(named))
    state["others"] = sorted(set(similar) - set(named))
    return absent


def _require_some_number(text: Factor) -> None:
    if text.levels and all(isinstance(level_value(level), str) for level in text.levels):
        raise Unsuitable(f"this compares a number with text such as {text.levels[0]!r}")


def _has_level(factor: Factor, state: State) -> Array:
    codes = factor.recode([*state["levels"], *state.get("others", [])]).codes
    return (codes >= 0) & (codes < len(state["levels"]))


def _equal_to_level(symbol: str, factor: Factor, constant: Value, state: State) -> Factor:
    absent = [] if "levels" in state else _learn_levels(factor, constant, state)
    result = logical(_has_level(factor, state) == (symbol == "=="), factor.missing)
    if absent and (is_text(constant) or _is_made(factor)):
        raise AbsentLevel(f"no row has the value {absent[0]!r}.{suggest(absent[0], factor.levels)}", result)
    return result


def _order_of_level(symbol: str, factor: Factor, constant: Value, state: State) -> Factor:
    wanted, by_value = arguments.labels(constant, "the value"), factor.by_value or not is_text(constant)
    if "levels" not in state:
        if factor.kind == "text":
            raise Unsuitable(
                "text has no order. Use ordered(g, levels=...), or convert the column to numbers or dates."
            )
        if match_levels(wanted, factor.levels, by_value)[0] < 0:
            message = f"no row has the value {wanted[0]!r}.{suggest(wanted[0], factor.levels)}"
            raise AbsentLevel(message, logical(np.zeros(len(factor.codes)), factor.missing))
        state["levels"] = list(factor.levels)
    codes = factor.recode(state["levels"]).codes
    return logical(SYMBOLS[symbol](codes, match_levels(wanted, state["levels"])[0]), codes < 0)


def _compare_times(symbol: str, times: Numeric, others: Any) -> Factor:
    gaps = days_between(np.asarray(times.originals), others)
    return logical(SYMBOLS[symbol](gaps, 0), np.isnan(gaps))


def _compared_as_levels(*pair: Column) -> bool:
    """Tell whether equality goes by level: both are factors, or one was made a factor or is too long for floats."""
    if all(isinstance(column, Factor) for column in pair):
        return True
    has_long_integers = any(isinstance(column, Numeric) and column.has_long_integers for column in pair)
    return has_long_integers or any(map(_is_made, pair))


def _compare_columns(symbol: str, left: Column, right: Column, state: State) -> Value:
    if symbol in _EQUALITIES and _compared_as_levels(left, right):
        same = _same_level(as_factor(left), as_factor(right))
        return logical(same == (symbol == "=="), left.missing | right.missing)
    if isinstance(left, Factor) and isinstance(right, Factor) and left.kind == right.kind == "ordered":
        return _order_of_factors(symbol, left, right, state)
    first, second = as_numeric(left), as_numeric(right)
    if is_time(first) and is_time(second):
        return _compare_times(symbol, first, second.originals)
    return elementwise(SYMBOLS[symbol], first, second)


def _same_level(left: Factor, right: Factor) -> Array:
    """Compare text with text by its spelling, and anything else by value."""
    spelled = not any(factor.by_value or factor.kind == "logical" for factor in (left, right))
    meanings = [level if spelled else level_value(level) for level in (*left.levels, *right.levels)]
    numbers = {meaning: number for number, meaning in enumerate(meanings)}
    codes, split = [numbers[meaning] for meaning in meanings], len(left.levels)
    return left.lookup(codes[:split], -1) == right.lookup(codes[split:], -1)


def _order_of_factors(symbol: str, left: Factor, right: Factor, state: State) -> Factor:
    if "levels" not in state:
        if left.levels != right.levels:
            raise Unsuitable("these have different levels. Give both the same with ordered(g, levels=...).")
        state["levels"] = list(left.levels)
    first, second = (factor.recode(state["levels"]).codes for factor in (left, right))
    return logical(SYMBOLS[symbol](first, second), (first < 0) | (second < 0))
