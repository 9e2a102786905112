"""Fit to a Dask DataFrame. Partitions stay on the workers; only summaries and coefficient-sized sums travel.

Nothing is cached: each pass is a fresh task graph over the frame, so a lost worker costs only the
recomputation of its tasks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamformula import progress
from gamformula.bases import Covariates
from gamformula.bases.base import thinning_ranks
from gamformula.design.boundary import check_inside
from gamformula.design.columns import Columns
from gamformula.design.data import Chunk, Data, Keys
from gamformula.design.layout import SHARD_ROWS
from gamformula.design.smooth import points
from gamformula.design.spec import SmoothSpec
from gamformula.errors import DataError, FormulaError, collecting
from gamformula.families import Family, Response
from gamformula.fit.shards import combine
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.reading import usable_rows
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Factor, Numeric, as_factor, is_whole
from gamformula.linalg import Array, numerics
from gamformula.models.response import doubts, read_response

Result = TypeVar("Result")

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
_FAN_IN = 8
_BUCKET_POINTS = 2**21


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


def _reduce(tasks: list[Any]) -> Any:
    """Combine the tasks' results in a tree on the workers, in a fixed order, and fetch the total."""
    import dask

    while len(tasks) > 1:
        groups = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(_combine_all)(*group) for group in groups]
    return next(task.compute() for task in progress.tracked(tasks, 1))


def _combine_all(*results: Any) -> Any:
    return reduce(combine, results)


def _each(function: Callable[..., Any], items: Sequence[Any], *arguments: Any) -> list[Any]:
    """Make a task of ``function(item, *arguments)`` for each item. The function is sent only once."""
    import dask

    shared = dask.delayed(_Job(function), traverse=False)
    return [dask.delayed(_Job.run)(shared, item, *arguments) for item in items]


@dataclass(frozen=True)
class _Job:
    function: Callable[..., Any]

    @numerics()
    def run(self, *arguments: Any) -> Any:
        with collecting():  # the model frame gives any warning once, from the witnesses
            return self.function(*arguments)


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
    found = [part for part in _reduce(_each(pick, frame.to_delayed())) if len(part)]
    if not found:
        raise DataError("no usable rows: every row has a missing value or weight zero")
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


@dataclass(frozen=True)
class _Reader:
    """Turns a partition into evaluated rows, as the model frame does for a whole table."""

    response: Node
    recipe: Recipe
    family: Family
    levels: tuple[str, ...]

    def read(self, part: pd.DataFrame) -> tuple[Chunk, int]:
        rows, column, weights, index, missing = self.recipe.training_rows(part, self.response)
        if not len(rows):
            return Chunk(rows, Response(weights, weights)), missing
        chunk = Chunk(rows, read_response(self.response, column, weights, index, self.family, self.levels))
        return chunk if chunk.response.weights.all() else chunk.take(chunk.response.weights > 0), missing

    def chunk(self, part: pd.DataFrame) -> Chunk:
        return self.read(part)[0]

    def census(self, part: pd.DataFrame) -> tuple[int, list[str]]:
        chunk, missing = self.read(part)
        return missing, doubts(self.response, self.family, chunk.response) if len(chunk.rows) else []


@dataclass(frozen=True)
class DaskData:
    """The `Data` interface over partitions. `read` turns each into a `Chunk`."""

    partitions: Sequence[Any]
    read: Callable[[Any], Chunk]
    local = False

    @classmethod
    def of(
        cls, frame: Any, formula: Formula, recipe: Recipe, family: Family, levels: tuple[str, ...]
    ) -> tuple["DaskData", int, list[str]]:
        """Check every partition. Also return how many rows have missing values, and any warning."""
        reader, partitions = _Reader(formula.response, recipe, family, levels), frame.to_delayed()
        missing, notes = _reduce(_each(reader.census, partitions))
        return cls(partitions, reader.chunk), missing, notes[:1]

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        return _reduce(_each(partial(_sum_partition, self.read, function, most), self.partitions))

    def thinned(self, every: int) -> "DaskData":
        import dask

        return DaskData(dask.persist(*_each(partial(_thin, self.read, every), self.partitions)), _as_it_is)

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        import dask

        whole = _each(partial(_summarise_partition, self.read, wanted), self.partitions)
        parts = dask.persist([[task[at] for task in whole] for at in range(len(wanted))])[0]
        return {keys: _merge_summaries(parts.pop(0)) for keys in wanted}  # each is released once merged


def _sum_partition(
    read: Callable[[Any], Chunk], function: Callable[[Chunk], Any], most: int, part: Any
) -> Any:
    return reduce(combine, map(function, read(part).split(most)), None)


def _thin(read: Callable[[Any], Chunk], every: int, part: Any) -> Chunk:
    return read(part).thinned(every)


def _as_it_is(chunk: Chunk) -> Chunk:
    return chunk


def _summarise_partition(
    read: Callable[[Any], Chunk], wanted: Sequence[Keys], part: Any
) -> list[Covariates | None]:
    rows: Rows = read(part).rows
    return [Covariates.of(points(rows, keys)) if len(rows) else None for keys in wanted]


def _merge_summaries(parts: list[Any]) -> Covariates:
    """Find the points at given ranks among all distinct points, without gathering those.

    The workers regroup the points into ranges of the first covariate, so that ranks add across ranges.
    """
    import dask

    probes, count = _reduce(_each(_probe, parts))
    inner = np.quantile(probes, np.linspace(0, 1, 2 + count // _BUCKET_POINTS)[1:-1])
    edges = np.concatenate([[-np.inf], np.unique(inner), [np.inf]])
    pieces = _each(partial(_cut, edges), parts)
    buckets = dask.persist(
        *(dask.delayed(_merge)(*(piece[at] for piece in pieces)) for at in range(len(edges) - 1))
    )
    sizes, totals, dimensions = np.array(_reduce(_each(_measure, buckets))).T
    ranks = thinning_ranks(int(sizes.sum()), int(dimensions.max()))
    starts, before = np.cumsum(sizes) - sizes, np.cumsum(totals) - totals
    picks = [
        dask.delayed(_pick)(bucket, ranks[(ranks >= start) & (ranks < start + size)] - start, below)
        for bucket, start, size, below in zip(buckets, starts, sizes, before, strict=True)
        if size
    ]
    chosen, cumulative = map(np.concatenate, _reduce(picks))
    return Covariates(chosen, np.diff(cumulative, prepend=0), total_distinct=int(sizes.sum()))


def _probe(summary: Covariates | None) -> tuple[list[float], int]:
    if summary is None:
        return [], 0
    return summary.points[:: max(len(summary.points) // 50, 1), 0].tolist(), len(summary.points)


def _cut(edges: Array, summary: Covariates | None) -> list[Covariates | None]:
    if summary is None:
        return [None] * (len(edges) - 1)
    ends = np.searchsorted(summary.points[:, 0], edges)
    runs = map(slice, ends[:-1], ends[1:])
    return [
        Covariates(summary.points[run], summary.counts[run]) if run.stop > run.start else None for run in runs
    ]


def _merge(*summaries: Covariates | None) -> Covariates | None:
    present = [summary for summary in summaries if summary]
    return present[0].merge(*present[1:]) if present else None


def _measure(summary: Covariates | None) -> list[tuple[int, int, int]]:
    return [
        (len(summary.points), int(summary.counts.sum()), summary.points.shape[1]) if summary else (0, 0, 0)
    ]


def _pick(summary: Covariates, ranks: Array, below: int) -> tuple[list[Array], list[Array]]:
    return [summary.points[ranks]], [below + np.cumsum(summary.counts, dtype=np.int64)[ranks]]


def check_all_inside(spec: SmoothSpec, source: Columns, data: Data) -> None:
    """Refuse rows, in any partition, that lie outside a smooth's boundary."""
    if any(margin.basis.bounded for margin in spec.margins):
        data.sum(partial(_check_chunk_inside, spec, source))


def _check_chunk_inside(spec: SmoothSpec, source: Columns, chunk: Chunk) -> None:
    check_inside(spec, source, chunk.rows, pd.RangeIndex(len(chunk.rows)))
