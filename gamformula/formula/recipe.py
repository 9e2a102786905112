"""The recipe that evaluates a model's variables on new data as it did on the training rows."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, UnsuitableData, listing, warn
from gamformula.formula import arguments
from gamformula.formula.arguments import State
from gamformula.formula.conventions import Conventions
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.factors import conform
from gamformula.formula.lagging import read_pasts
from gamformula.formula.originals import Originals, column_node
from gamformula.formula.precision import is_narrow
from gamformula.formula.reading import (
    evaluate_column,
    evaluate_response,
    evaluator_on,
    finite,
    names_in,
    positive_weights,
    read_argument,
    read_columns,
    rows_of_fit,
    total_offset,
    with_trials,
)
from gamformula.formula.roles import RANDOM_ROLES, cast
from gamformula.formula.rows import NewRows, Rows, Use
from gamformula.formula.series import in_history
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.usable import usable_rows
from gamformula.formula.values import Column, Factor, Numeric, as_factor, as_numeric, unit_of
from gamformula.linalg import Array

_UNITS = {None: "numbers", "time": "dates or times", "duration": "durations"}


def kind_of(column: Column) -> str:
    """Say how a column is stored: as "text", as "numbers", or as "float32" or "float16"."""
    if isinstance(column, Factor):
        return "numbers" if column.by_value else "text"
    narrow = column.originals is not None and is_narrow(column.originals)
    return np.asarray(column.originals).dtype.name if narrow else "numbers"


@dataclass(frozen=True)
class Recipe:
    """All that is needed to evaluate a model's variables on new data. It holds no rows.

    Attributes
    ----------
    uses : dict
        The variables, by key.
    levels : dict
        The training levels of those that are factors.
    offsets : tuple of Node
    offset_argument, weights_argument : str or bool
        The column that the argument named; True if it was an array; else False.
    units : dict
        For each column used, "time", "duration" or None.
    zones : dict
        The time zone of each column of times.
    env : dict
        The entries of the user's `env` that the formula uses.
    states : dict
        What the data-dependent functions learned.
    widths : dict
        The number of columns of each variable that is a matrix.
    response_width : int
        The number of columns of the response: two for ``cbind(successes, failures)``.
    kinds : dict
        How each column used was stored; see `kind_of`.
    conventions : Conventions
        The rules by which columns are read and expressions evaluated.
    """

    uses: dict[str, Use]
    levels: dict[str, tuple[str, ...]]
    offsets: tuple[Node, ...]
    offset_argument: str | bool
    weights_argument: str | bool
    units: dict[str, str | None]
    zones: dict[str, str]
    env: dict[str, Any]
    states: dict[str, State]
    widths: dict[str, int]
    response_width: int
    kinds: dict[str, str]
    conventions: Conventions

    @property
    def names(self) -> list[str]:
        """The columns that the formula uses, and any that `offset` and `weights` named."""
        given = (self.offset_argument, self.weights_argument)
        return [*self.units, *(name for name in given if isinstance(name, str))]

    def table(self, data: Any, history: Any = None) -> Table:
        """Open new data, to be read in the fit's time zones. A table that is open already is left as it is."""
        if isinstance(data, Table):
            return data
        if isinstance(data, list) and not data:  # no records, and so no names
            data = dict.fromkeys(self.names, np.zeros(0))
        earlier = None
        if history is not None:
            with in_history():
                earlier = self.table(history)
        table = Table(data, self.conventions.zones(self.zones), earlier)
        table.select(self.units)
        return table

    def apply(
        self,
        data: Any,
        keys: Iterable[str] | None = None,
        offset: Any = None,
        offsets: bool = True,
        log_zero: bool = False,
    ) -> NewRows:
        """Evaluate variables on new data.

        Parameters
        ----------
        data : table
        keys : iterable of str, optional
            The variables that are needed; by default, all.
        offset : str or array, optional
            Takes the place of the `offset` argument of the fit.
        offsets : bool
            Whether offsets are needed at all.
        log_zero : bool
            Whether an offset may be the log of zero.
        """
        table = self.table(data)
        uses = [self.uses[key] for key in (self.uses if keys is None else keys)]
        if offset is None and offsets and self.offset_argument:
            if self.offset_argument is True:
                raise DataError(
                    "the model was fitted with an array as `offset`, so the new rows need one too. "
                    "Pass offset= to predict (0 for none)."
                )
            offset = self.offset_argument
        offset_nodes = self.offsets if offsets else ()
        nodes = [*(use.node for use in uses), *offset_nodes]
        columns, complete = self.read(table, nodes, self.units)
        extra = read_argument(table, offset if offsets else None, "offset", log_zero)
        if extra is not None:
            complete &= ~np.isnan(extra)
        evaluator = self._evaluator(table, columns, complete)
        notes: list[str] = []
        variables = {use.key: self._variable(evaluator, use, notes) for use in uses}
        total = total_offset(evaluator, offset_nodes, None if extra is None else extra[complete], log_zero)
        return NewRows(Rows(variables, total), table.index, complete, notes)

    def read(
        self, table: Table, nodes: Sequence[Node], wanted: Container[str]
    ) -> tuple[dict[str, Column], Array]:
        """Do what `read_columns` and `read_pasts` do, and give the columns the meaning that they had in the fit."""
        columns, complete = read_columns(table, nodes, wanted, ())
        for name, column in columns.items():
            if name in self.units:
                columns[name] = column = self._as_fitted(name, column, table)
                self._check_unit(name, column)
        pasts, has_past = read_pasts(table, nodes, columns, self.env)
        return {**columns, **pasts}, complete & has_past

    def evaluate(self, originals: Originals, keys: Iterable[str], notes: list[str]) -> dict[str, Column]:
        """Evaluate variables on complete rows. Any unseen level of a random effect is added to the `notes`."""
        evaluator = self.evaluator(originals)
        return {key: self._variable(evaluator, self.uses[key], notes) for key in keys}

    def evaluator(self, originals: Originals) -> Evaluator:
        """Return what evaluates expressions on some rows as the fit did."""
        return Evaluator(
            originals.columns, originals.index, self.env, self.states, self.conventions.substitutes
        )

    def groups(self, data: Any, key: str) -> Factor:
        """Code the levels that a factor has in new data, seen or not. A gap or an absent column gives -1."""
        table, node = self.table(data), self.uses[key].node
        codes = np.full(len(table), -1)
        if not all(name.name in table for name in names_in([node]) if name.name in self.units):
            return Factor(codes, ())
        columns, complete = read_columns(table, [node], self.units, ())
        columns = self._all_as_fitted(columns, table)
        factor = as_factor(evaluate_column(self._evaluator(table, columns, complete), node))
        codes[complete] = factor.codes
        return Factor(codes, factor.levels)

    def training_rows(
        self, data: Any, response: Node, trials: bool
    ) -> tuple[Rows, Column, Array, pd.Index, int]:
        """Evaluate part of the training data: its variables, response, weights, index and count of gaps.

        With `trials`, a binomial row that has none is left out.
        """
        table = self.table(data)
        nodes = [response, *self.offsets, *(use.node for use in self.uses.values())]
        named = (self.weights_argument or None, self.offset_argument or None)
        columns, complete, used, prior, extra = usable_rows(table, nodes, self.env, *named)
        columns = self._all_as_fitted(columns, table)
        evaluator = self._evaluator(table, columns, used)
        outcome = evaluate_response(evaluator, response)
        if trials and ((tried := with_trials(used, outcome)) != used).any():
            used, outcome = tried, outcome.take(tried[used])
            evaluator = self._evaluator(table, columns, used)
        variables = {key: self._variable(evaluator, use, None) for key, use in self.uses.items()}
        extra = None if extra is None else extra[used]
        rows = rows_of_fit(
            evaluator, variables, self.uses.values(), self.offsets, self.offset_argument, extra
        )
        weights = np.ones(len(rows)) if prior is None else prior[used]
        return rows, outcome, weights, evaluator.index, int((~complete).sum())

    def new_weights(self, data: Any, weights: Any) -> Array:
        """Return prior weights for new rows: as given, else from the column that the fit used, else one."""
        table = self.table(pd.DataFrame(index=data) if isinstance(data, pd.Index) else data)
        if weights is None and isinstance(self.weights_argument, str) and self.weights_argument in table:
            weights = self.weights_argument
        if weights is None and self.weights_argument:
            warn(
                "the model was fitted with weights, so new rows are taken to have weight 1. Pass "
                "weights= for others."
            )
        values = read_argument(table, 1.0 if weights is None else weights, "weights")
        positive_weights(values, table, weights)
        return values

    def _evaluator(self, table: Table, columns: dict[str, Column], rows: Array) -> Evaluator:
        return evaluator_on(table, columns, rows, self.env, self.states, self.conventions.substitutes)

    def _all_as_fitted(self, columns: dict[str, Column], table: Table) -> dict[str, Column]:
        return {name: self._as_fitted(name, column, table) for name, column in columns.items()}

    def _as_fitted(self, name: str, column: Column, table: Table) -> Column:
        """Give a column the meaning that it had in the fit, however it is stored now."""
        kind, unit = self.kinds.get(name), self.units[name]
        if unit and column.missing.all():  # nothing shows its type
            column = _all_missing(len(table), unit)
        if isinstance(column, Numeric):
            return self.conventions.read_numbers(column, kind, table, name)
        if unit != "time":
            return replace(column, by_value=column.by_value or kind not in ("text", None), zone=None)
        dates = replace(column, zone=table.zones.of(name))
        if kind == "text":
            return dates
        with column_node(name).blamed(table.index):
            return as_numeric(dates)

    def _check_unit(self, name: str, column: Column) -> None:
        unit = unit_of(column)
        if unit != self.units[name] and not column.missing.all():
            found = _UNITS[unit] if isinstance(column, Numeric) else "text"
            expected = _UNITS[self.units[name]] if self.units[name] else "no dates or durations"
            raise DataError(
                f"column {name!r} holds {found}, but it held {expected} when the model was fitted"
            )

    def _variable(self, evaluator: Evaluator, use: Use, notes: list[str] | None) -> Column:
        """Evaluate one variable. An unseen level of a random effect is noted, or without `notes` refused."""
        value = evaluator.evaluate(use.node)
        with use.node.blamed(evaluator.index):
            column = finite(arguments.column(value))
            if use.key not in self.levels:
                numbers = as_numeric(column) if use.role == "term" else cast(column, use.node, "number")
                return _of_width(numbers, self.widths.get(use.key, 1), or_one=use.role != "term")
            levels = self.levels[use.key]
            factor = self.conventions.to_match(as_factor(column), levels)
            if notes is None or use.role not in RANDOM_ROLES:
                return conform(factor, list(levels))
        known = factor.recode(levels)
        if known.missing.any():
            unseen = [factor.levels[code] for code in np.unique(factor.codes[known.missing])]
            notes.append(
                f"{use.node.label} has levels that the fit never saw: {listing(unseen)}. "
                "Their random effect is taken as zero, the population value; `sample` draws one for each."
            )
        return known


def _all_missing(rows: int, unit: str) -> Column:
    if unit == "time":
        return Factor(np.full(rows, -1), (), "text")
    return Numeric(np.full(rows, np.nan), unit="duration", originals=np.zeros(rows, "timedelta64[s]"))


def _of_width(column: Column, width: int, or_one: bool) -> Column:
    """Require as many columns as in the fit. A functional term also takes one, to show its smooth."""
    assert isinstance(column, Numeric)
    if not len(column.values):  # with no complete row, a column of arrays has no width to show
        return column if column.width == width else Numeric(np.zeros((0, width) if width > 1 else 0))
    if column.width != width and not (or_one and column.width == 1):
        raise UnsuitableData(
            f"this has {column.width} column{'s' * (column.width > 1)}, but it had {width} when the model was fitted"
        )
    return column
