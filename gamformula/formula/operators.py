"""Arithmetic, comparison and logic on columns and constants. All arithmetic is in float64."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, listing, suggest, warn
from gamformula.formula import arguments
from gamformula.formula.arguments import State, is_column, is_text
from gamformula.formula.values import (
    Factor,
    Numeric,
    Value,
    as_factor,
    as_numeric,
    logical,
    match_levels,
)
from gamformula.linalg import Array

MAX_SEQUENCE = 1_000_000

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def elementwise(function: Callable[..., Array], *values: Value) -> Value:
    """Apply a NumPy function to columns and constants. Logical results become logical columns."""
    if not any(map(is_column, values)):
        constants = [arguments.numbers(value, "each operand") for value in values]
        if len({len(constant) for constant in constants} - {1}) > 1:
            raise Unsuitable("these vectors differ in length")
        return function(*constants)
    columns = [as_numeric(value) if is_column(value) else None for value in values]
    wide = [column for column in columns if column and column.values.ndim > 1]
    if len({column.values.shape for column in wide}) > 1:
        raise Unsuitable("these have different numbers of columns")
    arrays = [_operand(column or value, bool(wide)) for column, value in zip(columns, values, strict=True)]
    result = function(*arrays)
    if result.dtype != bool:
        return Numeric(result, wide[0].names if wide else ())
    if result.ndim > 1 and result.shape[1] > 1:
        raise Unsuitable("only single columns can be compared")
    missing = np.any(np.isnan(np.broadcast_arrays(*arrays)), axis=0)
    return logical(result.reshape(-1), missing.reshape(-1))


def _operand(value: Value, as_matrix: bool) -> Array:
    if isinstance(value, Numeric):
        return value.values[:, None] if as_matrix and value.values.ndim == 1 else value.values
    constant = arguments.numbers(value, "each operand")
    if len(constant) != 1:
        raise Unsuitable(
            f"a column cannot be combined with a vector of {len(constant)}. Put the vector in the data."
        )
    return constant


def apply_unary(symbol: str, value: Value) -> Value:
    """Apply a sign or a negation."""
    if symbol in "(+":
        return value
    return elementwise(np.negative if symbol == "-" else np.logical_not, value)


def apply_binary(symbol: str, left: Value, right: Value, state: State) -> Value:
    """Apply one of R's binary operators."""
    if symbol in _ARITHMETIC:
        return elementwise(_ARITHMETIC[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, left, right, state)
    if symbol == ":":
        return _colon(left, right)
    if symbol == "%in%":
        return _member(left, right, state)
    return _logic(symbol, left, right)


def _logic(symbol: str, left: Value, right: Value) -> Value:
    """R's three-valued logic: one known side can settle the answer although the other is missing."""
    settles = symbol == "|"

    def combine(a: Array, b: Array) -> Array:
        settled = (~np.isnan(a) & ((a != 0) == settles)) | (~np.isnan(b) & ((b != 0) == settles))
        return np.where(settled, settles, np.where(np.isnan(a + b), np.nan, not settles))

    result = elementwise(combine, left, right)
    if not is_column(result):
        return result == 1
    values = arguments.vector(result)
    return logical(values == 1, np.isnan(values))


def _colon(left: Value, right: Value) -> Value:
    if isinstance(left, Factor) and isinstance(right, Factor):
        return combine([left, right], ":", first_fastest=False)
    if is_column(left) or is_column(right):
        raise Unsuitable("inside a function, ':' joins two factors or makes a sequence of constants")
    first, last = arguments.number(left, "the start"), arguments.number(right, "the end")
    count = checked_length(abs(last - first) + 1 + 1e-10)
    return first + np.sign(last - first) * np.arange(count)


def combine(factors: Sequence[Factor], joint: str, first_fastest: bool) -> Factor:
    """Make a factor with a level for each combination of the given factors' levels."""
    factors = [factor.drop_unused() for factor in factors]
    checked_length(math.prod(len(factor.levels) for factor in factors))
    order = slice(None, None, -1 if first_fastest else 1)
    names = [joint.join(parts[order]) for parts in product(*(factor.levels for factor in factors[order]))]
    if len(set(names)) < len(names):
        raise Unsuitable(
            f"joined with {joint!r}, different combinations get the same name. Use interaction(sep=)."
        )
    codes = np.zeros_like(factors[0].codes)
    for factor in factors[order]:
        codes = codes * len(factor.levels) + factor.codes
    return Factor(np.where(np.any([factor.missing for factor in factors], axis=0), -1, codes), tuple(names))


def checked_length(length: float) -> int:
    """Refuse a constant vector too long to be meant."""
    if not 0 <= length <= MAX_SEQUENCE:
        raise Unsuitable(
            f"this makes a vector of length {length:,.0f}; it must be from 0 to {MAX_SEQUENCE:,}"
        )
    return int(length)


def _member(left: Value, right: Value, state: State) -> Factor:
    factor, wanted = as_factor(arguments.column(left)), arguments.labels(right, "the right side of %in%")
    if is_text(right) and "checked" not in state:
        state["checked"] = True
        if absent := [
            name for name, at in zip(wanted, match_levels(wanted, factor.levels), strict=True) if at < 0
        ]:
            warn(
                f"no row has the value {listing(absent)} that %in% asks for.{suggest(absent[0], factor.levels)}"
            )
    return logical(factor.lookup(match_levels(factor.levels, wanted) >= 0, False))


def _compare(symbol: str, left: Value, right: Value, state: State) -> Value:
    if is_column(right) and not is_column(left):
        return _compare(symbol.translate(str.maketrans("<>", "><")), right, left, state)
    compare = _COMPARISONS[symbol]
    if isinstance(left, Numeric) and left.unit == "time" and is_text(right):
        return elementwise(
            compare, left, np.array([_days(text) for text in arguments.labels(right, "a date")])
        )
    if isinstance(left, Factor) and isinstance(right, Factor) and symbol in ("==", "!="):
        return logical(compare(left.recode(right.levels).codes, right.codes), left.missing | right.missing)
    by_level = is_text(right) or (isinstance(left, Factor) and left.kind in ("factor", "ordered"))
    if not by_level or not is_column(left) or is_column(right):
        return elementwise(compare, left, right)
    factor, wanted = as_factor(left), arguments.labels(right, "the value")
    if len(wanted) != 1:
        raise Unsuitable("to compare with several values, use %in%")
    if "levels" not in state:
        if match_levels(wanted, factor.levels)[0] < 0:
            raise Unsuitable(f"no row has the value {wanted[0]!r}.{suggest(wanted[0], factor.levels)}")
        if symbol not in ("==", "!=") and factor.kind == "text":
            raise Unsuitable(
                "text has no order. Use ordered(g, levels=...), or convert the column to numbers or dates."
            )
        state["levels"] = wanted if symbol in ("==", "!=") else list(factor.levels)
    codes = factor.recode(state["levels"]).codes
    unknown = factor.missing if symbol in ("==", "!=") else codes < 0
    return logical(compare(codes, match_levels(wanted, state["levels"])[0]), unknown)


def _days(text: str) -> float:
    try:
        instant = pd.to_datetime(text, format="ISO8601", utc=True)
    except ValueError:
        raise Unsuitable(f"{text!r} is not a date such as '2020-01-31'") from None
    return (instant - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
