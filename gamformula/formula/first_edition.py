"""What formulas and columns meant in release 0.1.0.

A saved model's coefficients belong to the variables as they were computed at its fit. So a model from that
release goes on computing them this way, even where the way was not R's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.formula import arguments, comparisons
from gamformula.formula.arguments import State, is_text
from gamformula.formula.date_text import read_date_constants
from gamformula.formula.elementwise import elementwise
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.factors import factor
from gamformula.formula.functions import FUNCTIONS
from gamformula.formula.levels import match_levels, shared_numbers
from gamformula.formula.operators import apply_binary
from gamformula.formula.precision import EXACT_BELOW, is_narrow
from gamformula.formula.times import days_since_1970
from gamformula.formula.values import Factor, Numeric, Value, as_factor, logical
from gamformula.formula.zones import UTC


class FirstEvaluator(Evaluator):
    """Evaluates expressions as that release did, given the states that it learned."""

    def _apply(self, function: Callable[..., Value], /, *positional: Any, **named: Any) -> Value:
        return _FORMER.get(function, function)(*positional, **named)


def as_read(column: Numeric, dtype: Any) -> Numeric:
    """Return a column as it was read: floats by a plain cast, and as levels, times to the millisecond."""
    originals = column.originals
    if originals is None:
        has_long_floats = column.width == 1 and (np.abs(column.values) >= EXACT_BELOW).any()
        return replace(column, originals=column.values.astype(object)) if has_long_floats else column
    if is_narrow(originals):
        return Numeric(originals.astype(float), originals=originals if dtype == np.float32 else None)
    if column.unit:
        spans = pd.to_timedelta(column.values, unit="D").round("ms")
        rounded = spans + pd.Timestamp(0) if column.unit == "time" else spans
        return replace(column, originals=rounded.to_numpy())
    return column


def as_matched(column: Factor, levels: list[str]) -> Factor:
    """Let text match the one level of the same value, as "007" did "7"."""
    return replace(column, by_value=not shared_numbers(levels))


def _round(x: Value, digits: Value = 0) -> Value:
    places = min(arguments.integer(digits, "digits", -300), 300)
    return elementwise(lambda values: np.round(values, places), x)


def _log(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    return elementwise(lambda values, bases: np.log(values) / np.log(bases), x, base)


def _factor(x: Value, *others: Value, state: State, **named: Value) -> Factor:
    column = as_matched(as_factor(arguments.column(x)), state.get("levels", []))
    return factor(column, *others, state=state, **named)


def _operate(symbol: str, left: Value, right: Value, state: State) -> Value:
    if symbol == "%in%":
        column, wanted = as_factor(arguments.column(left)), arguments.labels(right, "the right side of %in%")
        return logical(column.lookup(match_levels(column.levels, wanted) >= 0, False))
    return apply_binary(symbol, _operand(left, right), _operand(right, left), state)


def _operand(value: Value, other: Value) -> Value:
    """Operators matched text by its value, and knew numbers and times only as float64."""
    if isinstance(value, Factor):
        return replace(value, by_value=value.by_value or not arguments.is_column(other))
    if is_text(value) and comparisons.is_time(other):
        return days_since_1970(read_date_constants(value.ravel().tolist(), UTC))
    if isinstance(value, Numeric) and (value.unit or not is_text(other)):
        return Numeric(value.values, value.names)
    return value


_FORMER: dict[Callable[..., Value], Callable[..., Value]] = {
    FUNCTIONS["round"]: _round,
    FUNCTIONS["log"]: _log,
    FUNCTIONS["factor"]: _factor,
    apply_binary: _operate,
}
