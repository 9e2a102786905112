"""The few rows that stand for a whole frame while a model is set up."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, listing
from gamformula.families import Binomial, Family
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.reading import evaluator_on, mentioned, usable_rows, with_trials
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Factor, Numeric, as_factor, is_whole
from gamformula.linalg import Array
from gamformula.models.distributed.frames import expressions
from gamformula.models.distributed.tasks import each_partition, total

_FACTORS = {"factor", "as.factor", "C", "ordered", "as.ordered"}
_FEW = 101  # distinct whole numbers to look at: enough to tell codes from amounts
_MANY_WITNESSES = 50_000
# Evenly spaced rows show the response's spread: so many in all, and at least so many from each partition.
_SAMPLE, _LEAST_SAMPLE = 2000, 20


def witnesses(
    frame: Any,
    formula: Formula,
    uses: Sequence[Use],
    family: Family,
    env: dict[str, Any],
    arguments: Mapping[str, Any],
) -> pd.DataFrame:
    """Gather a few rows from which the usual model frame learns what it would from them all.

    They show every level of every factor, and the extremes of every number.
    """
    response = Use(formula.response, "group" if family.categorical else "by")
    roots = expressions(formula, uses)
    inner = [  # the levels of these matter even where only numbers come of them
        Use(node, "group")
        for root in roots
        for node in root.walk()
        if node is not root and isinstance(node, Call) and node.function.name in _FACTORS
    ]
    pick = partial(
        _witnesses,
        roots,
        [*uses, response, *inner],
        mentioned(env, roots, frame.columns),
        dict(arguments),
        isinstance(family, Binomial),
        max(_SAMPLE // frame.npartitions, _LEAST_SAMPLE),
    )
    found = total(each_partition(pick, frame), partial(_gathered, pick))
    if not found:
        counts = frame.count().compute()
        empty = counts.index[counts == 0].tolist()
        cause = (
            f"there are no values in {listing(empty)}" if empty else "each has a missing value or weight zero"
        )
        raise DataError(f"no usable rows: {cause if counts.any() else 'the data is empty'}")
    return _stacked(found)


def _gathered(
    pick: Callable[[pd.DataFrame], list[pd.DataFrame]], first: list[pd.DataFrame], second: list[pd.DataFrame]
) -> list[pd.DataFrame]:
    """Join witnesses, and choose among them again before they grow with the number of partitions."""
    both = first + second
    return pick(_stacked(both)) if sum(map(len, both)) > _MANY_WITNESSES else both


def _stacked(found: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(found)
    for name in rows.columns[[isinstance(dtype, pd.CategoricalDtype) for dtype in found[0].dtypes]]:
        if not isinstance(rows[name].dtype, pd.CategoricalDtype):  # the partitions' categories differ
            rows[name] = rows[name].astype("category")
    return rows


def _witnesses(
    nodes: list[Node],
    uses: list[Use],
    env: dict[str, Any],
    arguments: dict[str, Any],
    trials: bool,
    sample: int,
    part: pd.DataFrame,
) -> list[pd.DataFrame]:
    """Choose some of a partition's rows. The first of `nodes` is the response."""
    table = Table(part)
    columns, _, used, *_ = usable_rows(table, nodes, env, **arguments)
    if trials and used.any():
        with suppress(FormulaError, DataError):  # the model frame reports any real fault
            used = with_trials(used, evaluator_on(table, columns, used, env, {}).evaluate(nodes[0]))
    if not used.any():
        return []
    columns = {name: column.take(used) for name, column in columns.items()}
    chosen = [np.linspace(0, used.sum() - 1, sample).astype(int)]
    for node, role in uses:
        named = [
            columns[name.name] for name in node.walk() if isinstance(name, Name) and name.name in columns
        ]
        try:
            shown = [Evaluator(columns, table.index[used], env, {}).evaluate(node)]
        except (FormulaError, DataError):  # it may name a level that only another partition has
            shown = [as_factor(column) if is_whole(column) else column for column in named]
        shown += [column for column in named if isinstance(column, Factor) and role != "number"]
        chosen += [_telling_rows(column, role) for column in shown if isinstance(column, Factor | Numeric)]
    return [part.iloc[np.flatnonzero(used)[np.unique(np.concatenate(chosen))]]]


def _telling_rows(column: Column, role: str) -> Array:
    if isinstance(column, Factor):
        return np.unique(column.codes, return_index=True)[1][: _FEW if role == "number" else None]
    values = column.values.reshape(len(column.values), -1)
    ends = [*values.argmin(axis=0), *values.argmax(axis=0), *(values != np.round(values)).argmax(axis=0)]
    if role in ("by", "group", "region") and (is_whole(column) or column.unit):
        exact = values if column.originals is None else column.originals
        return np.append(ends, np.unique(exact, return_index=True)[1][: _FEW if role == "by" else None])
    return np.array(ends)
