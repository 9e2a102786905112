"""Check values for the functions and operators that a formula uses.

Each call is evaluated by itself, on made-up columns, with its constants and with what it learned in the fit. Were
calls nested, a last digit that differs between machines could tip a `floor` or a comparison.
"""

import zlib
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd

from gamformula.formula.arguments import State
from gamformula.formula.calendar import is_calendar_call
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.reading import names_in
from gamformula.formula.recipe import Recipe
from gamformula.formula.syntax import Call, Chain, Node, Unary
from gamformula.formula.values import Column, Factor, Numeric, Value, from_times, logical
from gamformula.formula.zones import UTC
from gamformula.linalg import Array
from gamformula.storage.checks import shares
from gamformula.storage.records import CheckValue

# Both signs, ties for rounding, and a power of ten.
_NUMBERS = np.array([0.15, 0.35, 0.65, 2.5, -1.25, 7.0, 1000.0, 0.9])
_ROWS = len(_NUMBERS)
_MOST_CALLS = 200  # a formula with more repeats itself


def formula_checks(recipe: Recipe) -> Iterator[CheckValue]:
    """Check each call in a model's variables and offsets, except those of the user's own functions."""
    calls: dict[str, Node] = {}
    for root in (*(use.node for use in recipe.uses.values()), *recipe.offsets):
        for node in root.walk():
            if isinstance(node, Call | Chain | Unary) and not _is_theirs(node, recipe):
                calls.setdefault(node.source[node.start : node.end], node)
    for text, node in list(calls.items())[:_MOST_CALLS]:
        yield CheckValue(f"the expression {text}", partial(_values, recipe, node))


def _is_theirs(node: Node, recipe: Recipe) -> bool:
    return isinstance(node, Call) and callable(recipe.env.get(node.function.name))


def _values(recipe: Recipe, call: Node) -> Array:
    """Return a call's result, with a row for each made-up row. A level is represented by a hash of its name."""
    result = _SingleCall(recipe, call).evaluate(call)
    if isinstance(result, Factor):
        hashes = np.array([*(zlib.crc32(level.encode()) % 10_000 for level in result.levels), np.nan])
        return hashes[result.codes, None]
    if isinstance(result, Numeric):
        values = result.values.reshape(_ROWS, -1)
    else:
        values = np.asarray(result, dtype=float).reshape(-1, 1)
    return np.column_stack([values, np.full(len(values), 1e-6)])  # a floor for the tolerance, around zeros


class _SingleCall(Evaluator):
    """Evaluates one call, and makes up each of its arguments that is a column."""

    def __init__(self, recipe: Recipe, call: Node) -> None:
        labels = {node.label for node in call.walk()}
        states = {label: deepcopy(recipe.states[label]) for label in labels if label in recipe.states}
        super().__init__({}, pd.RangeIndex(_ROWS), recipe.env, states, recipe.conventions.substitutes)
        self._recipe = recipe
        self._checked = call
        self._made = 0  # how many columns so far; each gets other values

    def evaluate(self, node: Node) -> Value:
        if _is_theirs(node, self._recipe):
            if not self._uses_columns(node):
                raise LookupError("only the user's function knows this constant")
            return self._made_up(node)
        if node is self._checked or not self._is_column(node):
            return super().evaluate(node)
        return self._made_up(node)

    def _uses_columns(self, node: Node) -> bool:
        return any(name.name in self._recipe.units for name in names_in([node]))

    def _is_column(self, node: Node) -> bool:
        """Tell whether an expression has a value for each row. A statistic such as ``mean(x)`` has not."""
        if "value" in self.states.get(node.label, {}):
            return False
        if not node.children:
            return self._uses_columns(node)
        return any(self._is_column(child) for child in node.children)

    def _made_up(self, node: Node) -> Column:
        """Return a column that suits the call: of the levels or in the range that it learned, if any."""
        state = self.states.get(self._checked.label, {})
        stream = self._made
        self._made += 1
        levels = [state["reference"], "other"] if "reference" in state else state.get("levels")
        if levels:
            return Factor(np.arange(_ROWS) % len(levels), tuple(levels))
        if is_calendar_call(self._checked, self.env):
            return from_times((2e9 * shares(_ROWS)).astype(np.int64).astype("M8[s]"), UTC, "")
        if self._is_condition(node):
            return logical(np.arange(_ROWS) % (stream + 2) == 0, False)
        span = _learned_range(state, stream)
        if span is not None:
            return Numeric(span[0] + (span[-1] - span[0]) * shares(_ROWS, stream))
        return Numeric(np.roll(_NUMBERS, stream))

    def _is_condition(self, node: Node) -> bool:
        call = self._checked
        return (
            isinstance(call, Call)
            and call.function.name in ("ifelse", "np.where")
            and node is call.arguments[0]
        )


def _learned_range(state: State, argument: int) -> Array | None:
    if "variables" in state:
        return state["variables"][argument]["range"]
    if "breaks" in state:
        finite = state["breaks"][np.isfinite(state["breaks"])]
        return finite if len(finite) > 1 else None
    return state.get("range")
