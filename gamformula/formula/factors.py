"""The functions that make and rearrange factors."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, UnsuitableData, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.arguments import AbsentLevel, State, is_column, is_text
from gamformula.formula.elementwise import elementwise
from gamformula.formula.levels import match_levels
from gamformula.formula.sequences import MAX_SEQUENCE
from gamformula.formula.syntax import Call
from gamformula.formula.values import (
    Factor,
    Numeric,
    Value,
    as_factor,
    as_numeric,
    from_labels,
    logical,
    mostly_numbers,
)
from gamformula.linalg import Array

_SHORT_TRUTH = {"T": "TRUE", "F": "FALSE"}


def factor(
    x: Value, levels: Value = None, labels: Value = None, ordered: Value = None, *, state: State
) -> Factor:
    """R's ``factor``. A value that is not among the given levels is an error, not a missing value."""
    result = as_factor(arguments.column(x)).drop_unused()
    is_ordered = result.kind == "ordered" if ordered is None else arguments.flag(ordered, "ordered")
    if levels is not None:
        state["levels"] = arguments.labels(levels, "levels")
        if len(set(state["levels"])) < len(state["levels"]):
            raise Unsuitable("levels must not repeat")
        result = replace(result, by_value=result.by_value or not is_text(levels))
    elif labels is not None and "levels" not in state:
        state["levels"] = list(result.levels)
    if "levels" in state:
        result = conform(result, state["levels"])
    if labels is not None:
        result = from_labels(result.codes, _new_names(labels, len(result.levels)), "factor")
    return Factor(result.codes, result.levels, "ordered" if is_ordered else "factor", result.by_value)


def relabels(call: Call) -> bool:
    """Whether a call of `factor`, or of a function like it, gives the levels other names."""
    by_position = len(call.positional) > 2 and call.function.name != "C"
    return by_position or any(key.name.casefold() == "labels" for key in call.named)


def _new_names(labels: Value, count: int) -> list[str]:
    names = arguments.labels(labels, "labels")
    if len(names) == 1 and count > 1:
        return [f"{names[0]}{number}" for number in range(1, count + 1)]
    if len(names) != count:
        raise Unsuitable(f"there are {count} levels but {len(names)} labels")
    return names


def ordered(x: Value, levels: Value = None, labels: Value = None, *, state: State) -> Factor:
    """R's ``ordered``."""
    return factor(x, levels, labels, True, state=state)


def to_factor(x: Value) -> Factor:
    """R's ``as.factor``. Unlike ``factor``, it keeps the unused levels of what is a factor already."""
    column = as_factor(arguments.column(x))
    if column.kind in ("text", "logical"):
        column = column.drop_unused()
    return replace(column, kind="ordered" if column.kind == "ordered" else "factor", zone=None)


def to_ordered(x: Value) -> Factor:
    """R's ``as.ordered``."""
    return x if isinstance(x, Factor) and x.kind == "ordered" else ordered(x, state={})


def droplevels(x: Value) -> Factor:
    """R's ``droplevels``."""
    return as_factor(arguments.column(x)).drop_unused()


def levels_of(x: Value, *, state: State) -> Array:
    """R's ``levels``, of the rows that the model is fitted to."""
    if "value" not in state:
        if not isinstance(x, Factor):
            raise Unsuitable("only a factor has levels. For whole numbers, write factor() around them.")
        state["value"] = np.array(x.drop_unused().levels, dtype=str)
    return state["value"]


def count_levels(x: Value, *, state: State) -> Array:
    """R's ``nlevels``."""
    return np.asarray(float(len(levels_of(x, state=state))))


def conform(column: Factor, levels: list[str]) -> Factor:
    """Express a factor in the given levels, refusing any row that has another."""
    result = column.recode(levels)
    if np.count_nonzero(unknown := result.missing != column.missing):
        row = int(unknown.argmax())
        level = column.levels[column.codes[row]]
        raise UnsuitableData(
            f"the level {level!r} is not one of {listing(levels)}.{suggest(level, levels)}", row
        )
    return result


def relevel(x: Value, ref: Value, *, state: State) -> Factor:
    """R's ``relevel``: `ref` is a level's name, or its position counted from 1."""
    column = to_factor(x)
    if column.kind == "ordered":
        raise Unsuitable("an ordered factor has no reference level")
    if state:  # trained: the model frame matches levels by name
        return column
    levels, used = column.levels, column.drop_unused().levels
    if is_text(ref):
        name = arguments.labels(ref, "ref")[0]
    elif (position := arguments.integer(ref, "ref")) <= len(levels):
        name = levels[position - 1]
    else:
        raise AbsentLevel(
            f"ref={position} is a position, and there are {len(levels)} levels. For a name, write "
            f'ref="{position}".',
            column,
        )
    if (at := int(match_levels([name], used, column.by_value)[0])) < 0:
        raise AbsentLevel(f"there is no level {name!r} among {listing(used)}.{suggest(name, used)}", column)
    state["reference"] = used[at]
    moved = column.recode([used[at], *(level for level in levels if level != used[at])])
    return replace(moved, by_value=column.by_value)


def interaction(*x: Value, drop: Value = False, sep: Value = None) -> Factor:
    """R's ``interaction``. As a term, it loses the combinations that never occur whatever `drop` is."""
    if not x:
        raise Unsuitable("interaction() needs at least one column")
    joint = "." if sep is None else "".join(arguments.labels(sep, "sep"))
    return combine(x, joint, first_fastest=True, drop=arguments.flag(drop, "drop"))


def combine(columns: Sequence[Value], joint: str, first_fastest: bool, drop: bool) -> Factor:
    """Make a factor with a level for each combination of levels, or with `drop` for each that occurs."""
    parts = [to_factor(column) for column in columns]
    drop = drop or math.prod(len(part.levels) for part in parts) > MAX_SEQUENCE
    present = ~np.any([part.missing for part in parts], axis=0)
    cells = np.zeros(np.count_nonzero(present), dtype=np.intp)
    combinations: list[tuple[str, ...]] = [()]
    for part in parts[::-1] if first_fastest else parts:  # from the slowest to the fastest
        size = len(part.levels)
        cells = cells * size + part.codes[present]
        kept = np.arange(0 if drop else len(combinations) * size)
        if drop:
            cells, kept = pd.factorize(cells, sort=True)
        combinations = [(*combinations[cell // size], part.levels[cell % size]) for cell in kept.tolist()]
    names = tuple(joint.join(levels[::-1] if first_fastest else levels) for levels in combinations)
    if len(set(names)) < len(names):
        raise Unsuitable(
            f"joined with {joint!r}, different combinations get the same name. "
            'Write interaction(a, b, sep="|") in place of the two factors, with a separator that no level has.'
        )
    codes = np.full(len(present), -1)
    codes[present] = cells
    return Factor(codes, names)


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """R's ``ifelse``, except that a factor gives its levels rather than their positions."""
    condition, branches = arguments.vector(test), [value for value in (yes, no) if not arguments.is_na(value)]
    are_labels = all(map(_has_labels, branches)) and any(branch.zone is None for branch in branches)
    if are_labels or any(map(is_text, branches)):
        return _choose_labels(condition, _branch(yes), _branch(no))
    result = elementwise(lambda t, a, b: np.where(np.isnan(t), np.nan, np.where(t != 0, a, b)), test, yes, no)
    if all(map(_is_logical, branches)):
        return logical(result.values == 1, result.missing)
    return result


def _has_labels(value: Value) -> bool:
    return isinstance(value, Factor) and value.kind != "logical"


def _is_logical(value: Value) -> bool:
    if isinstance(value, Factor):
        return value.kind == "logical"
    return isinstance(value, np.ndarray) and value.dtype == bool


def _branch(value: Value) -> Factor:
    if is_column(value):
        return as_factor(value)
    if arguments.is_na(value):
        return Factor(np.array([-1]), ())
    if len(labels := arguments.labels(value, "a label")) != 1:
        raise Unsuitable(f"a column cannot be combined with a vector of {len(labels)}")
    return Factor(np.array([0]), tuple(labels))


def _choose_labels(condition: Array, yes: Factor, no: Factor) -> Factor:
    otherwise = np.where(no.missing, -1, no.codes + len(yes.levels))
    codes = np.where(np.isnan(condition), -1, np.where(condition != 0, yes.codes, otherwise))
    return from_labels(codes, yes.levels + no.levels, "text", sort=True)


def to_number(x: Value, *, state: State) -> Value:
    """R's ``as.numeric``: the value of text, and the position of a factor's level."""
    if not is_column(x):
        return arguments.numbers(x, "x")
    if "levels" not in state:
        named = isinstance(x, Factor) and x.kind == "category" and not mostly_numbers(x.levels)
        by_position = named or (isinstance(x, Factor) and x.kind in ("factor", "ordered"))
        state["levels"] = list(x.levels) if by_position else None
    if state["levels"] is None:
        return Numeric(as_numeric(x).values, getattr(x, "names", ()))
    column = conform(as_factor(x), state["levels"])
    return Numeric(column.lookup(np.arange(1, len(column.levels) + 1), math.nan))


def to_logical(x: Value) -> Value:
    """R's ``as.logical``: whether a number is other than zero, or text says TRUE."""
    if isinstance(x, Factor):
        x = from_labels(x.codes, [_SHORT_TRUTH.get(level, level) for level in x.levels], "text")
    return elementwise(lambda values: values != 0, x)


def to_text(x: Value) -> Factor:
    """R's ``as.character``."""
    column = as_factor(arguments.column(x))
    return replace(from_labels(column.codes, column.levels, "text", sort=True), by_value=column.by_value)
