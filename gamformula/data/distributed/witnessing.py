"""The few rows that stand for a whole frame while a model is set up."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.data.distributed.frames import expressions, stacked
from gamformula.data.distributed.tasks import each_partition, total
from gamformula.data.source import Request
from gamformula.errors import DataError, FormulaError, listing
from gamformula.formula import comparisons
from gamformula.formula.evaluate import PartialEvaluator
from gamformula.formula.reading import mentioned, names_in, with_trials
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Chain, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.usable import usable_rows
from gamformula.formula.values import Column, Factor, Numeric, is_whole
from gamformula.linalg import Array

_FACTORS = {"factor", "as.factor", "C", "ordered", "as.ordered", "relevel", "droplevels", "interaction"}
_COMPARISONS = {*comparisons.SYMBOLS, "%in%"}
_FEW = 101  # distinct whole numbers to look at: enough to tell codes from amounts
_MANY_WITNESSES = 50_000
# Evenly spaced rows show the response's spread: so many in all, and at least so many from each partition.
_SAMPLE, _LEAST_SAMPLE = 2000, 20


class _Found(NamedTuple):
    """Some witnesses, and the number of usable rows that they were chosen from."""

    pieces: list[pd.DataFrame]
    rows: int


def witnesses(frame: Any, request: Request) -> tuple[pd.DataFrame, int]:
    """Gather a few rows from which the usual model frame learns what it would from them all.

    They show every level of every factor, and the extremes of every number. Also count the usable rows.
    """
    response = Use(request.formula.response, "group" if request.family.categorical else "by")
    roots = expressions(request)
    inner = [Use(node, "group") for root in roots for node in _inner_factors(root)]
    pick = partial(
        _witnesses,
        roots,
        [*request.uses, response, *inner],
        mentioned(request.env, roots, frame.columns),
        request.arguments,
        request.family.counts_trials,
        max(_SAMPLE // frame.npartitions, _LEAST_SAMPLE),
    )
    found = total(each_partition(pick, frame), partial(_gathered, pick))
    if not found.rows:
        counts = frame.count().compute()
        empty = counts.index[counts == 0].tolist()
        cause = (
            f"there are no values in {listing(empty)}" if empty else "each has a missing value or weight zero"
        )
        raise DataError(f"no usable rows: {cause if counts.any() else 'the data is empty'}")
    return stacked(found.pieces), found.rows


def _inner_factors(root: Node) -> Iterator[Node]:
    """Yield the parts of an expression whose levels matter even where only numbers come of them."""
    for node in root.walk():
        is_factor = isinstance(node, Call) and node.function.name in _FACTORS
        is_comparison = isinstance(node, Chain) and node.operators[0] in _COMPARISONS
        if node is not root and (is_factor or is_comparison):
            yield node


def _gathered(pick: Callable[[pd.DataFrame], _Found], first: _Found, second: _Found) -> _Found:
    """Join witnesses, and choose among them again before they grow with the number of partitions."""
    pieces = first.pieces + second.pieces
    if sum(map(len, pieces)) > _MANY_WITNESSES:
        pieces = pick(stacked(pieces)).pieces
    return _Found(pieces, first.rows + second.rows)


def _witnesses(
    nodes: list[Node],
    uses: list[Use],
    env: dict[str, Any],
    arguments: dict[str, Any],
    trials: bool,
    sample: int,
    part: pd.DataFrame,
) -> _Found:
    """Choose some of a partition's rows. The first of `nodes` is the response."""
    table = Table(part)
    columns, _, used, *_ = usable_rows(table, nodes, env, **arguments)

    def on(marked: Array) -> PartialEvaluator:
        rows = slice(None) if marked.all() else marked  # a slice copies nothing
        kept = {name: column.take(rows) for name, column in columns.items()}
        return PartialEvaluator(kept, table.index[rows], env, {})

    if trials and used.any():
        with suppress(FormulaError, DataError):  # the model frame reports any real fault
            used = with_trials(used, on(used).evaluate(nodes[0]))
    if not (count := int(used.sum())):
        return _Found([], 0)
    evaluator = on(used)
    chosen = [np.linspace(0, count - 1, sample).astype(int)]
    for use in uses:
        chosen += _rows_for(use, evaluator)
    places = np.unique(np.concatenate(chosen))
    return _Found([part.iloc[places if count == len(part) else np.flatnonzero(used)[places]]], count)


def _rows_for(use: Use, evaluator: PartialEvaluator) -> list[Array]:
    """Find rows that show a variable, and the levels of the columns that it is computed from."""
    node, role = use
    named = [evaluator.columns[name.name] for name in names_in([node]) if name.name in evaluator.columns]
    try:
        value = evaluator.evaluate(node)
    except (FormulaError, DataError):  # a fault of the data, or labels for levels that are elsewhere
        codes = [column for column in named if isinstance(column, Factor) or is_whole(column)]
        return [_one_of_each(codes), *(_telling_rows(column, role) for column in named)]
    shown = [value] if isinstance(value, Factor | Numeric) else []
    factors = [column for column in named if role != "number" and _has_levels(column)]
    if isinstance(value, Factor) and factors and not isinstance(node, Name):
        # What a level gives may depend on levels that only other partitions have.
        return [_one_of_each([value, *factors])]
    return [_telling_rows(column, role) for column in shown + factors]


def _has_levels(column: Column) -> bool:
    """Whether this is a factor, and not date text, of which every row may have its own."""
    return isinstance(column, Factor) and column.zone is None


def _one_of_each(columns: list[Column]) -> Array:
    """Find the first row of each combination of values."""
    keys = [column.codes if isinstance(column, Factor) else _exact(column) for column in columns]
    return np.flatnonzero(~pd.DataFrame(dict(enumerate(keys))).duplicated())


def _exact(column: Numeric) -> Array:
    return column.values if column.originals is None else column.originals


def _firsts(values: Array) -> Array:
    """Find the first row of each value, in the values' order. Only the distinct ones are sorted."""
    rows = np.flatnonzero(~pd.Series(values, copy=False).duplicated().to_numpy())
    return rows[np.argsort(values[rows])]


def _telling_rows(column: Column, role: str) -> Array:
    if isinstance(column, Factor):
        return _firsts(column.codes)[: _FEW if role == "number" else None]
    values = column.values.reshape(len(column.values), -1)
    ends = [*values.argmin(axis=0), *values.argmax(axis=0), *(values != np.round(values)).argmax(axis=0)]
    if role in ("by", "group", "region") and (is_whole(column) or column.unit):
        firsts = _firsts(_exact(column))
        return np.append(ends, firsts[: _FEW if role == "by" else None])
    return np.array(ends)
