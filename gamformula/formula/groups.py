"""Evaluate what follows a bar: a factor with a level for each combination of values that occurs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.formula import arguments
from gamformula.formula.arguments import State
from gamformula.formula.factors import combine
from gamformula.formula.levels import match_levels
from gamformula.formula.values import Factor, Numeric, Value, as_factor, from_labels
from gamformula.linalg import Array


def as_groups(value: Value, label: str) -> Factor:
    """Read the column called `label` as levels, unless it holds measurements."""
    column = arguments.column(value)
    if isinstance(column, Numeric) and not column.unit:
        values = arguments.vector(column)
        fractional = np.isfinite(values) & (values != np.round(values))
        if fractional.any():
            row = int(fractional.argmax())
            raise UnsuitableData(
                f"{label} should name groups, but {values[row]:.6g} looks like a measurement. If each value is a "
                f"group, write factor({label}). A random slope goes before a bar, as in ({label} | g).",
                row,
            )
    return as_factor(column).drop_unused()


def combined_groups(factors: Sequence[Factor], state: State) -> Factor:
    """Join some factors. `state` keeps each one's training levels, so that new data is matched by value."""
    if len(factors) == 1:
        return factors[0]
    if "factor_levels" in state:
        factors = [_respelled(*pair) for pair in zip(factors, state["factor_levels"], strict=True)]
    else:
        state["factor_levels"] = [list(factor.levels) for factor in factors]
    return combine(factors, ":", first_fastest=False, drop=True)


def is_within(inner: Array, outer: Array) -> bool:
    """Tell whether each group of one coding lies inside one group of another."""
    parents = np.zeros(inner.max() + 1, dtype=outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())


def _respelled(factor: Factor, known: Sequence[str]) -> Factor:
    """Spell each level as the known level of its value, if there is one."""
    places = match_levels(factor.levels, known, factor.by_value).tolist()
    labels = [known[at] if at >= 0 else level for at, level in zip(places, factor.levels, strict=True)]
    return replace(from_labels(factor.codes, labels, "factor"), by_value=False)
