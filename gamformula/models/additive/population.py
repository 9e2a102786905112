"""The rows that `means`, `compare` and `slopes` average over: the fit's own, or a table in memory or on Dask."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk, Data
from gamformula.data.distributed import is_distributed
from gamformula.data.distributed.tasks import each_partition, total
from gamformula.errors import DataError, FormulaError, collecting, warn
from gamformula.fit.shards import combine
from gamformula.formula.originals import GIVEN_OFFSET, Originals, column_node, offset_columns
from gamformula.formula.reading import evaluate_response, names_in, positive_weights, read_argument
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.values import as_numeric
from gamformula.linalg import Array
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState
from gamformula.parallel import split_rows, threaded_map

OfRows = Callable[[Rows, Array], Any]  # takes some rows, which have their `originals`, and their weights


class Population(Protocol):
    """Weighted rows."""

    def sum(self, function: OfRows, most: int) -> Any:
        """Apply a function to chunks of at most `most` rows, and `combine` the results. None if there are no rows."""


@dataclass(frozen=True)
class FittedRows:
    """The rows of the fit, wherever they are. Each counts by any sampling weight, and `by_trials` if that is set."""

    data: Data
    by_trials: bool

    def sum(self, function: OfRows, most: int) -> Any:
        return self.data.sum(partial(_on_chunk, function, self.by_trials), most)


def _on_chunk(function: OfRows, by_trials: bool, chunk: Chunk) -> Any:
    response = chunk.response.as_observed()
    weights = response.weights if by_trials else np.ones(len(chunk.rows))
    return function(chunk.rows, weights if response.sampling is None else weights * response.sampling)


@dataclass(frozen=True)
class TableRows:
    """Rows in this process, none of whose variables has been evaluated."""

    originals: Originals
    weights: Array

    def sum(self, function: OfRows, most: int) -> Any:
        def one(run: slice) -> Any:
            weights = self.weights[run]
            return function(Rows({}, np.zeros(len(weights)), self.originals.take(run)), weights)

        runs = split_rows(len(self.weights), most) if len(self.weights) else []
        return reduce(combine, threaded_map(one, runs), None)


@dataclass(frozen=True)
class _Reader:
    """Reads the columns `wanted` by some expressions, on the rows that have them all and a positive weight.

    Attributes
    ----------
    offset : number or array, optional
        The values of `GIVEN_OFFSET`, or the name of a column that has them.
    weights : sequence of str, number or array
        Their product is a row's weight.
    trials : Node, optional
        A response of successes and failures, whose totals multiply the weights.
    """

    recipe: Recipe
    nodes: Sequence[Node]
    wanted: Collection[str]
    offset: Any
    weights: Sequence[Any]
    trials: Node | None

    def __call__(self, data: Any) -> tuple[TableRows, int]:
        """Return the rows, and how many were left out for a missing value."""
        table = self.recipe.table(data)
        columns, complete = self.recipe.read(table, self.nodes, self.wanted)
        columns |= offset_columns(None, read_argument(table, self.offset, "offset"))
        weights = self._weights(table)
        complete &= ~np.isnan(weights)
        if GIVEN_OFFSET in columns:
            complete &= ~columns[GIVEN_OFFSET].missing
        used = complete & (weights > 0)
        originals = Originals(columns, table.index)
        if not used.all():
            originals = originals.take(used).read()
        return TableRows(originals, weights[used]), int((~complete).sum())

    def _weights(self, table: Table) -> Array:
        weights = np.ones(len(table))
        for given in self.weights:
            values = np.asarray(read_argument(table, given, "weights"))
            positive_weights(values, table, given)
            weights *= values
        if self.trials is None:
            return weights
        columns, complete = self.recipe.read(table, [self.trials], self.recipe.units)
        evaluator = self.recipe.evaluator(Originals(columns, table.index).take(complete).read())
        trials = np.full(len(table), np.nan)
        trials[complete] = as_numeric(evaluate_response(evaluator, self.trials)).values.sum(axis=1)
        return weights * trials


@dataclass(frozen=True)
class PartitionedRows:
    """The rows of a Dask DataFrame, read on the workers."""

    frame: Any
    reader: _Reader

    def sum(self, function: OfRows, most: int) -> Any:
        result, missing = total(
            each_partition(partial(_on_partition, self.reader, function, most), self.frame)
        )
        _warn_of_gaps(missing)
        return result


def _on_partition(reader: _Reader, function: OfRows, most: int, part: Any) -> tuple[Any, int]:
    rows, missing = reader(part)
    return rows.sum(function, most), missing


def _warn_of_gaps(missing: int) -> None:
    if missing:
        warn(f"the average leaves out {missing:,} of the rows of `data`, for missing values.")


def fitted_rows(state: FitState, by_trials: bool) -> Population:
    """Return the rows of the fit. `by_trials` makes a binomial row count once for each of its trials."""
    if state.resumable is None:
        raise DataError(
            "a loaded model holds no rows to average over. Pass them as data=: those that it was fitted to, "
            "or any others."
        )
    return FittedRows(state.resumable.data, by_trials and state.model.family.counts_trials)


def given_rows(
    model: Model,
    data: Any,
    nodes: Sequence[Node],
    wanted: Collection[str],
    offset: Any,
    weights: Any,
    by_trials: bool,
) -> Population:
    """Return the rows of the user's table. Without `weights`, they are weighted as the fit's would be."""
    lazy = is_distributed(data)
    if lazy and not all(value is None or np.isscalar(value) for value in (offset, weights)):
        raise DataError("with a Dask DataFrame, `offset` and `weights` must be column names or numbers")
    table = model.recipe.table(data._meta if lazy else data)
    factors, trials = [weights], None
    if weights is None:
        with collecting() as notes:
            factors, trials = _weights_as_fitted(model, table, by_trials)
        if notes and (lazy or len(table) > 1):
            warn(notes[0])
    reader = _Reader(model.recipe, nodes, wanted, offset, factors, trials)
    if lazy:
        reader(data._meta)  # an absent column is best reported with all columns in view
        used = {*wanted, offset, *factors, *(name.name for name in names_in([trials] if trials else []))}
        return PartitionedRows(data[[name for name in data.columns if str(name) in used]], reader)
    rows, missing = reader(data)
    _warn_of_gaps(missing)
    return rows


def _weights_as_fitted(model: Model, table: Table, by_trials: bool) -> tuple[list[Any], Node | None]:
    """Return the columns of weights, and any response that gives the numbers of trials."""
    recipe, statistics = model.recipe, model.statistics
    columns: list[str | bool] = []  # True stands for an array
    response = None
    if statistics.sampling_weights:
        columns.append(statistics.sampling_column or True)
    if by_trials and model.family.counts_trials:
        if recipe.weights_argument and not statistics.sampling_weights:
            columns.append(recipe.weights_argument)
        response = model.response if recipe.response_width == 2 else None
    needed = [name.name for name in names_in([response] if response else []) if name.name in recipe.units]
    if all(isinstance(name, str) and name in table for name in [*columns, *needed]):
        return columns, response
    kind = "sampling weights" if statistics.sampling_weights else "numbers of trials"
    warn(
        f"the fit's rows count by their {kind}, but `data` does not give those, so each of its rows counts "
        "once. Pass weights= for other weights, or weights=1 to confirm this."
    )
    return [], None


def read_values(recipe: Recipe, values: dict[str, list], rows: int) -> Originals:
    """Read lists of so many values as columns of the model."""
    table = recipe.table(pd.DataFrame(values, pd.RangeIndex(rows)))
    columns, _ = recipe.read(table, [column_node(name) for name in values], values)
    return Originals(columns, table.index)


def refuse_without_data(**arguments: Any) -> None:
    """Refuse arguments that describe the rows of `data`, when there is none."""
    for name, value in arguments.items():
        if value is not None:
            raise FormulaError(f"`{name}` goes with `data`. Pass the rows to average over as data= too.")
