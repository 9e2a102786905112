"""What can be fitted by partition, and the few rows that stand for a whole frame while a model is set up."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.families import Family
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.reading import usable_rows
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Factor, Numeric, as_factor, is_whole
from gamformula.linalg import Array
from gamformula.models.distributed.tasks import each_partition, total

# Functions whose result for a row depends on all the other rows.
_GLOBAL = {
    "scale",
    "mean",
    "median",
    "min",
    "max",
    "sum",
    "var",
    "sd",
    "range",
    "quantile",
    "poly",
    "bs",
    "ns",
    "cut",
}
_FACTORS = {"factor", "as.factor", "C", "ordered", "as.ordered"}
_FEW = 101  # distinct whole numbers to look at: enough to tell codes from amounts
_MANY_WITNESSES = 50_000


def is_distributed(data: Any) -> bool:
    """Whether `data` is a Dask DataFrame. Dask is not imported to find out."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "map_partitions") and hasattr(data, "columns")


def narrowed(
    frame: Any, formula: Formula, uses: Sequence[Use], family: Family, arguments: Mapping[str, Any]
) -> Any:
    """Refuse what cannot be done by partition, and keep only the columns that the model names."""
    if not family.row_sum:
        raise DataError(
            f"the {family.name} likelihood is not a sum over rows, so it cannot be fitted on Dask. Pass data.compute()."
        )
    for name, given in arguments.items():
        if not (given is None or isinstance(given, str)):
            raise DataError(f"with a Dask DataFrame, `{name}` must be the name of a column")
    nodes = [node for root in _roots(formula, uses) + list(formula.removed) for node in root.walk()]
    for node in nodes:
        if (
            isinstance(node, Call)
            and node.function.name.removeprefix("np.") in _GLOBAL
            and not _is_explicit(node)
        ):
            raise node.error(
                f"{node.function.name}() learns from all rows at once, which a Dask DataFrame does not allow. "
                "Use s(), or compute the column first."
            )
    named = {node.name for node in nodes if isinstance(node, Name)} | set(arguments.values())
    unknown = named - {None, *frame.columns}  # a misspelling is best reported with all columns in view
    return frame if unknown else frame[[name for name in frame.columns if name in named]]


def _is_explicit(node: Call) -> bool:
    """Whether the arguments leave a data-dependent function nothing to learn."""
    named = {key.name: value for key, value in node.named.items()}
    breaks = named.get("breaks") or [*node.positional, None, None][1]
    return {
        "poly": "raw" in named and named["raw"].label in ("TRUE", "T"),
        "cut": isinstance(breaks, Call) and breaks.function.name in ("c", "seq"),
        "bs": {"knots", "Boundary.knots"} <= named.keys(),
        "ns": {"knots", "Boundary.knots"} <= named.keys(),
    }.get(node.function.name, False)


def _roots(formula: Formula, uses: Sequence[Use]) -> list[Node]:
    return [formula.response, *formula.offsets, *(use.node for use in uses)]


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
    roots = _roots(formula, uses)
    inner = [  # the levels of these matter even where only numbers come of them
        Use(node, "group")
        for root in roots
        for node in root.walk()
        if node is not root and isinstance(node, Call) and node.function.name in _FACTORS
    ]
    pick = partial(_witnesses, roots, [*uses, response, *inner], env, dict(arguments))
    found = total(each_partition(pick, frame), partial(_gathered, pick))
    if not found:
        raise DataError("no usable rows: every row has a missing value or weight zero")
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
    nodes: list[Node], uses: list[Use], env: dict[str, Any], arguments: dict[str, Any], part: pd.DataFrame
) -> list[pd.DataFrame]:
    table = Table(part)
    columns, _, used, *_ = usable_rows(table, nodes, env, **arguments)
    if not used.any():
        return []
    columns = {name: column.take(used) for name, column in columns.items()}
    chosen = [np.linspace(0, used.sum() - 1, 20).astype(int)]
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
        return np.append(ends, np.unique(values, return_index=True)[1][: _FEW if role == "by" else None])
    return np.array(ends)
