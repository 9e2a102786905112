"""The rules for reading columns and evaluating formulas, where more than one has been in use.

A model's coefficients belong to the variables as they were computed at its fit. So its recipe names the rules that
it was fitted under, and goes on using them. To change a rule, add a choice to `RULES` and make it the default.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import choose
from gamformula.formula import arguments, comparisons
from gamformula.formula.arguments import State, is_text
from gamformula.formula.date_text import read_date_constants
from gamformula.formula.elementwise import elementwise
from gamformula.formula.factors import factor
from gamformula.formula.functions import FUNCTIONS, Function
from gamformula.formula.levels import match_levels, shared_numbers
from gamformula.formula.operators import apply_binary
from gamformula.formula.precision import EXACT_BELOW, is_narrow
from gamformula.formula.table import Table
from gamformula.formula.times import days_since_1970
from gamformula.formula.values import Factor, Numeric, Value, as_factor, from_numbers, logical
from gamformula.formula.zones import UTC, Zones


@dataclass(frozen=True)
class Conventions:
    """A choice from `RULES` for each matter. docs/format.md says what they mean. A new fit takes the defaults."""

    numbers: str = "fitted precision"
    dates: str = "own zone"
    levels: str = "by spelling"
    operators: str = "exact"
    round: str = "nearest decimal"
    log: str = "exact powers"
    factor: str = "by spelling"

    def __post_init__(self) -> None:
        for matter, choice in asdict(self).items():
            choose(f"convention for {matter}", choice, RULES[matter])

    def read_numbers(self, column: Numeric, kind: str | None, table: Table, name: str) -> Numeric:
        """Give the table's column `name` the values that the fit would have seen. It was of `kind` then."""
        return RULES["numbers"][self.numbers](column, kind, table, name)

    def zones(self, names: Mapping[str, str]) -> Zones:
        """Return the zones in which to read new data, given those of the training columns."""
        return RULES["dates"][self.dates](names)

    def to_match(self, column: Factor, levels: Sequence[str]) -> Factor:
        """Prepare a factor to be matched with its training levels."""
        return RULES["levels"][self.levels](column, levels)

    @cached_property
    def substitutes(self) -> dict[Function, Function]:
        """The definition to call for each function that has several."""
        return {
            apply_binary: RULES["operators"][self.operators],
            FUNCTIONS["round"]: RULES["round"][self.round],
            FUNCTIONS["log"]: RULES["log"][self.log],
            FUNCTIONS["factor"]: RULES["factor"][self.factor],
        }


def _in_fitted_precision(column: Numeric, kind: str | None, table: Table, name: str) -> Numeric:
    """Read floats as the fit did, so that each falls on the same side of a break."""
    if column.originals is not None or kind not in ("float16", "float32") or column.width > 1:
        return column
    with np.errstate(over="ignore"):
        narrow = column.values.astype(kind)
    was_widened = np.array_equal(narrow, column.values, equal_nan=True)
    return from_numbers(narrow) if was_widened else column


def _cast_to_float64(column: Numeric, kind: str | None, table: Table, name: str) -> Numeric:
    """Widen floats by a plain cast. As levels, times are named to the millisecond."""
    originals = column.originals
    if originals is None:
        has_long_floats = column.width == 1 and (np.abs(column.values) >= EXACT_BELOW).any()
        return replace(column, originals=column.values.astype(object)) if has_long_floats else column
    if is_narrow(originals):
        is_single = table.dtype(name) == np.float32
        return Numeric(originals.astype(float), originals=originals if is_single else None)
    if column.unit:
        spans = pd.to_timedelta(column.values, unit="D").round("ms")
        rounded = spans + pd.Timestamp(0) if column.unit == "time" else spans
        return replace(column, originals=rounded.to_numpy())
    return column


def _match_by_spelling(column: Factor, levels: Sequence[str]) -> Factor:
    return column


def _match_by_value(column: Factor, levels: Sequence[str]) -> Factor:
    """Let text match the one level of the same value, as "007" does "7"."""
    return replace(column, by_value=not shared_numbers(list(levels)))


def _round_scaled(x: Value, digits: Value = 0) -> Value:
    places = min(arguments.integer(digits, "digits", -300), 300)
    return elementwise(lambda values: np.round(values, places), x)


def _log_as_ratio(x: Value, base: Value = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    return elementwise(lambda values, bases: np.log(values) / np.log(bases), x, base)


def _factor_by_value(x: Value, *others: Value, state: State, **named: Value) -> Factor:
    column = _match_by_value(as_factor(arguments.column(x)), state.get("levels", []))
    return factor(column, *others, state=state, **named)


def _operate_in_float64(symbol: str, left: Value, right: Value, state: State) -> Value:
    if symbol == "%in%":
        column, wanted = as_factor(arguments.column(left)), arguments.labels(right, "the right side of %in%")
        return logical(column.lookup(match_levels(column.levels, wanted) >= 0, False))
    return apply_binary(symbol, _as_float64(left, right), _as_float64(right, left), state)


def _as_float64(value: Value, other: Value) -> Value:
    """Let text match by its value, and forget all of a number or a time but its float64."""
    if isinstance(value, Factor):
        return replace(value, by_value=value.by_value or not arguments.is_column(other))
    if is_text(value) and comparisons.is_time(other):
        return days_since_1970(read_date_constants(value.ravel().tolist(), UTC))
    if isinstance(value, Numeric) and (value.unit or not is_text(other)):
        return Numeric(value.values, value.names)
    return value


RULES: dict[str, dict[str, Callable[..., Any]]] = {
    "numbers": {"fitted precision": _in_fitted_precision, "cast to float64": _cast_to_float64},
    "dates": {"own zone": Zones, "UTC": partial(Zones, local=False)},
    "levels": {"by spelling": _match_by_spelling, "by value": _match_by_value},
    "operators": {"exact": apply_binary, "float64": _operate_in_float64},
    "round": {"nearest decimal": FUNCTIONS["round"], "scaled": _round_scaled},
    "log": {"exact powers": FUNCTIONS["log"], "ratio": _log_as_ratio},
    "factor": {"by spelling": FUNCTIONS["factor"], "by value": _factor_by_value},
}
