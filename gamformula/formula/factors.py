"""The functions that make and rearrange factors."""

import math
from dataclasses import replace

import numpy as np

from gamformula.errors import Unsuitable, UnsuitableData, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.arguments import State, is_text
from gamformula.formula.operators import combine
from gamformula.formula.values import (
    Factor,
    Numeric,
    Value,
    as_factor,
    as_numeric,
    from_labels,
    match_levels,
    mostly_numbers,
)


def factor(
    x: Value, levels: Value = None, labels: Value = None, ordered: Value = False, *, state: State
) -> Factor:
    """R's ``factor``. A value that is not among the given levels is an error, not a missing value."""
    result = as_factor(arguments.column(x))
    if levels is not None:
        state["levels"] = arguments.labels(levels, "levels")
        if len(set(state["levels"])) < len(state["levels"]):
            raise Unsuitable("levels must not repeat")
    elif labels is not None and "levels" not in state:
        state["levels"] = list(result.drop_unused().levels)
    if "levels" in state:
        result = conform(result, state["levels"])
    if labels is not None:
        names = arguments.labels(labels, "labels")
        if len(names) != len(result.levels):
            raise Unsuitable(f"there are {len(result.levels)} levels but {len(names)} labels")
        result = from_labels(result.codes, names, "factor")
    return replace(result, kind="ordered" if arguments.flag(ordered, "ordered") else "factor")


def ordered(x: Value, levels: Value = None, labels: Value = None, *, state: State) -> Factor:
    """R's ``ordered``."""
    return factor(x, levels, labels, True, state=state)


def conform(column: Factor, levels: list[str]) -> Factor:
    """Express a factor in the given levels, refusing any row that has another."""
    result = column.recode(levels)
    if (unknown := result.missing & ~column.missing).any():
        row = int(unknown.argmax())
        level = column.levels[column.codes[row]]
        raise UnsuitableData(
            f"the level {level!r} is not one of {listing(levels)}.{suggest(level, levels)}", row
        )
    return result


def relevel(x: Value, ref: Value, *, state: State) -> Factor:
    """R's ``relevel``: `ref` is a level's name, or its position counted from 1."""
    column = as_factor(arguments.column(x))
    if column.kind == "ordered":
        raise Unsuitable("an ordered factor has no reference level")
    if state:  # trained: the model frame matches levels by name
        return replace(column, kind="factor")
    levels = column.drop_unused().levels
    if is_text(ref):
        name = arguments.labels(ref, "ref")[0]
        if (at := int(match_levels([name], levels)[0])) < 0:
            raise Unsuitable(f"there is no level {name!r} among {listing(levels)}.{suggest(name, levels)}")
    elif (at := arguments.integer(ref, "ref") - 1) >= len(levels):
        raise Unsuitable(
            f"ref={at + 1} is a position, and there are {len(levels)} levels. For a name, write "
            f'ref="{at + 1}".'
        )
    state["reference"] = levels[at]
    return replace(column.recode([levels[at], *levels[:at], *levels[at + 1 :]]), kind="factor")


def interaction(*x: Value, drop: Value = True, sep: Value = None) -> Factor:
    """R's ``interaction``. Combinations that never occur are always dropped."""
    arguments.flag(drop, "drop")
    if not x:
        raise Unsuitable("interaction() needs at least one column")
    joint = "." if sep is None else "".join(arguments.labels(sep, "sep"))
    return combine([as_factor(arguments.column(value)) for value in x], joint, first_fastest=True)


def to_number(x: Value, *, state: State) -> Value:
    """R's ``as.numeric``: the value of text, and the position of a factor's level."""
    if not arguments.is_column(x):
        return arguments.numbers(x, "x")
    if "levels" not in state:
        named = isinstance(x, Factor) and x.kind == "category" and not mostly_numbers(x.levels)
        by_position = named or (isinstance(x, Factor) and x.kind in ("factor", "ordered"))
        state["levels"] = list(x.levels) if by_position else None
    if state["levels"] is None:
        return Numeric(as_numeric(x).values, getattr(x, "names", ()))
    column = conform(as_factor(x), state["levels"])
    return Numeric(column.lookup(np.arange(1, len(column.levels) + 1), math.nan))


def to_text(x: Value) -> Factor:
    """R's ``as.character``."""
    column = as_factor(arguments.column(x))
    return from_labels(column.codes, column.levels, "text", sort=True)
