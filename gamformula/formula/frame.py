"""The model frame: the evaluated variables on the usable rows, and the recipe to repeat that on new data."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, UnsuitableData, listing, suggest, warn
from gamformula.formula import arguments
from gamformula.formula.arguments import State
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.factors import conform
from gamformula.formula.functions import NAMED_CONSTANTS
from gamformula.formula.roles import Role, cast, lookalike_levels
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Factor, Numeric, as_factor, as_numeric
from gamformula.linalg import Array

_UNITS = {None: "numbers", "time": "dates or times", "duration": "durations"}


class Use(NamedTuple):
    """An expression, and the part that it plays in the model."""

    node: Node
    role: Role

    @property
    def key(self) -> str:
        """Identifies the evaluated variable in a frame."""
        return f"{self.role}:{self.node.label}"


@dataclass(frozen=True)
class Rows:
    """Evaluated variables, by `Use.key`, on some rows. In a random effect, code -1 is an unseen level."""

    variables: Mapping[str, Column]
    offset: Array

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, rows: Array | slice) -> "Rows":
        return Rows({key: column.take(rows) for key, column in self.variables.items()}, self.offset[rows])

    def numbers(self, key: str) -> Array:
        column = self.variables[key]
        assert isinstance(column, Numeric)
        return column.values

    def width(self, key: str) -> int:
        """Return a variable's number of columns."""
        column = self.variables[key]
        return column.width if isinstance(column, Numeric) else 1

    def codes(self, key: str) -> Array:
        column = self.variables[key]
        assert isinstance(column, Factor)
        return column.codes


@dataclass(frozen=True)
class NewRows:
    """Data to predict from. `rows` holds the rows of `index` that are `complete`."""

    rows: Rows
    index: pd.Index
    complete: Array
    notes: list[str] = field(default_factory=list)

    def spread(self, values: Array) -> Array:
        """Put results for the complete rows back among all rows, with NaN for the others."""
        if len(self.rows) == len(self.index):
            return values
        result = np.full((len(self.index), *values.shape[1:]), np.nan)
        result[self.complete] = values
        return result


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
    widths: dict[str, int] = field(default_factory=dict)

    def apply(
        self, data: Any, keys: Iterable[str] | None = None, offset: Any = None, offsets: bool = True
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
        """
        table = Table(data, self.zones)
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
        columns, complete = _read_columns(table, nodes, self.units, ())
        for name, column in columns.items():
            self._check_unit(name, column)
        extra = _argument(table, offset if offsets else None, "offset")
        complete &= ~np.isnan(extra) if extra is not None else True
        evaluator = _evaluator(table, columns, complete, self.env, self.states)
        notes: list[str] = []
        variables = {use.key: self._variable(evaluator, use, notes) for use in uses}
        total = _offset(evaluator, offset_nodes, None if extra is None else extra[complete])
        return NewRows(Rows(variables, total), table.index, complete, notes)

    def training_rows(self, data: Any, response: Node) -> tuple[Rows, Column, Array, pd.Index, int]:
        """Evaluate part of the training data: its variables, response, weights, index and count of gaps."""
        table, nodes = (
            Table(data, self.zones),
            [response, *self.offsets, *(use.node for use in self.uses.values())],
        )
        named = (self.weights_argument or None, self.offset_argument or None)
        columns, complete, used, prior, extra = usable_rows(table, nodes, self.env, *named)
        evaluator = _evaluator(table, columns, used, self.env, self.states)
        variables = {key: self._variable(evaluator, use, []) for key, use in self.uses.items()}
        rows = Rows(variables, _offset(evaluator, self.offsets, None if extra is None else extra[used]))
        weights = np.ones(len(rows)) if prior is None else prior[used]
        return rows, _evaluate_response(evaluator, response), weights, evaluator.index, int((~complete).sum())

    def new_weights(self, data: Any, weights: Any) -> Array:
        """Return prior weights for new rows: as given, else from the column that the fit used, else one."""
        table = Table(pd.DataFrame(index=data) if isinstance(data, pd.Index) else data)
        if weights is None and isinstance(self.weights_argument, str) and self.weights_argument in table:
            weights = self.weights_argument
        if weights is None and self.weights_argument:
            warn(
                "the model was fitted with weights, so new rows are taken to have weight 1. Pass "
                "weights= for others."
            )
        values = _argument(table, 1.0 if weights is None else weights, "weights")
        _positive(values, table, weights)
        return values

    def _check_unit(self, name: str, column: Column) -> None:
        unit = column.unit if isinstance(column, Numeric) else None
        if unit != self.units[name] and not column.missing.all():
            found = _UNITS[unit] if isinstance(column, Numeric) else "text"
            expected = _UNITS[self.units[name]] if self.units[name] else "no dates or durations"
            raise DataError(
                f"column {name!r} holds {found}, but it held {expected} when the model was fitted"
            )

    def _variable(self, evaluator: Evaluator, use: Use, notes: list[str]) -> Column:
        column = _evaluate_column(evaluator, use.node)
        with use.node.blamed(evaluator.index):
            if use.key not in self.levels:
                numbers = as_numeric(column) if use.role == "term" else cast(column, use.node, "number")
                return _of_width(numbers, self.widths.get(use.key, 1), or_one=use.role != "term")
            factor, levels = as_factor(column), self.levels[use.key]
            if use.role not in ("group", "random"):
                return conform(factor, list(levels))
        known = factor.recode(levels)
        if known.missing.any():
            unseen = [factor.levels[code] for code in np.unique(factor.codes[known.missing])]
            notes.append(
                f"{use.node.label} has levels that the fit never saw: {listing(unseen)}. "
                "Their random effect is taken as zero, the population value."
            )
        return known


@dataclass(frozen=True)
class ModelFrame:
    """The rows that a model is fitted to.

    Attributes
    ----------
    rows : Rows
    response : Numeric or Factor
    weights : ndarray
        Prior weights, all positive.
    index : pandas.Index
        The labels of the rows used.
    used : ndarray of bool
        Which rows of the data those are.
    missing : int
        How many rows were dropped for missing values.
    recipe : Recipe
    notes : list of str
        Warnings about the formula and the data.
    """

    rows: Rows
    response: Column
    weights: Array
    index: pd.Index
    used: Array
    missing: int
    recipe: Recipe
    notes: list[str]


def term_uses(formula: Formula) -> list[Use]:
    """List the variables of the parametric terms."""
    return [Use(node, "term") for term in formula.terms for node in term]


def check_env(env: Any) -> dict[str, Any]:
    """Return the user's `env` as a dict."""
    if env is not None and not isinstance(env, Mapping):
        raise FormulaError(f"`env` must be a dict of names and values, not {type(env).__name__}")
    return dict(env or {})


def build_frame(
    formula: Formula,
    table: Table,
    uses: Sequence[Use],
    *,
    weights: Any = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
    keep: Array | None = None,
) -> ModelFrame:
    """Evaluate a model's variables on the rows that have them all and a positive weight.

    Rows are dropped before anything is evaluated, so that dropped rows influence nothing. `keep` can
    rule out further rows.
    """
    env = check_env(env)
    by_key = {use.key: use for use in uses}
    nodes = [formula.response, *(use.node for use in by_key.values()), *formula.offsets]
    for name in _names(formula.removed):
        if name.name not in table and name.name not in env:
            raise _unknown_column(name, table)
    columns, complete, used, prior, extra = usable_rows(table, nodes, env, weights, offset)
    used = used if keep is None else used & keep
    if not used.any():
        raise DataError(_why_no_rows(table, columns, complete))

    called = {node.function.name for root in nodes for node in root.walk() if isinstance(node, Call)}
    mentioned = called | {name.name for name in _names(nodes) if name.name not in columns}
    env = {
        name: value if callable(value) else deepcopy(value)
        for name, value in env.items()
        if name in mentioned
    }
    evaluator = _evaluator(table, columns, used, env, {})
    response = _evaluate_response(evaluator, formula.response)
    variables, notes = {}, list(formula.notes)
    for key, (node, role) in by_key.items():
        column = _evaluate_column(evaluator, node)
        with node.blamed(evaluator.index):
            variables[key] = column = cast(column, node, role)
            if role == "number" and any(node is own for term in formula.terms for own in term):
                arguments.vector(column)  # only a smooth can sum over a matrix
        if isinstance(column, Factor):
            _check_levels(column, node)
            notes += lookalike_levels(column, node)
    notes += [
        f"{label} depends on the other rows, so predictions for new data will be wrong. Compute it as a column."
        for label, state in evaluator.states.items()
        if state.get("by_row") is False
    ]
    recipe = Recipe(
        by_key,
        {key: column.levels for key, column in variables.items() if isinstance(column, Factor)},
        formula.offsets,
        offset if isinstance(offset, str) else offset is not None,
        weights if isinstance(weights, str) else weights is not None,
        {name: column.unit if isinstance(column, Numeric) else None for name, column in columns.items()},
        table.zones,
        env,
        {label: state for label, state in evaluator.states.items() if state},
        {key: c.width for key, c in variables.items() if isinstance(c, Numeric) and c.width > 1},
    )
    rows = Rows(variables, _offset(evaluator, formula.offsets, None if extra is None else extra[used]))
    prior = np.ones(len(rows)) if prior is None else prior[used]
    missing = len(table) - int(complete.sum())
    return ModelFrame(
        rows, response, prior, evaluator.index, used, missing, recipe, list(dict.fromkeys(notes))
    )


def usable_rows(
    table: Table, nodes: Sequence[Node], env: Mapping[str, Any], weights: Any = None, offset: Any = None
) -> tuple[dict[str, Column], Array, Array, Array | None, Array | None]:
    """Return the columns that `nodes` name, the complete rows, the usable rows, the weights and the offset."""
    columns, complete = _read_columns(table, nodes, table, env)
    prior, extra = _argument(table, weights, "weights"), _argument(table, offset, "offset")
    for values in (prior, extra):
        complete &= ~np.isnan(values) if values is not None else True
    return (
        columns,
        complete,
        complete if prior is None else complete & _positive(prior, table, weights),
        prior,
        extra,
    )


def _names(nodes: Iterable[Node]) -> list[Name]:
    return [node for root in nodes for node in root.walk() if isinstance(node, Name)]


def _unknown_column(name: Name, table: Table) -> FormulaError:
    advice = suggest(name.name, table.names)
    if name.name in table.index.names:
        advice = " It is in the index; use data.reset_index()."
    elif any(column.startswith("Unnamed: ") for column in table.names[1:]):
        advice += " Some columns are unnamed: if the file has lines above its header, read it with skiprows=."
    elif any(name.name in column.replace("\t", ";").split(";") for column in table.names):
        advice = " The file seems to have been read with the wrong separator; try sep=';' or sep='\\t'."
    return name.error(
        f"no column named {name.name!r}.{advice or f' The columns are {listing(table.names, 8)}.'}"
    )


def _read_columns(
    table: Table, nodes: Sequence[Node], wanted: Any, env: Any
) -> tuple[dict[str, Column], Array]:
    """Read the columns that `nodes` name, and mark the rows that have them all.

    A name is a column if it is in `wanted`. A column whose gaps the formula handles itself, through
    ``is.na``, rules out no row.
    """
    columns, complete = {}, np.ones(len(table), dtype=bool)
    for root in nodes:
        tests = [node for node in root.walk() if isinstance(node, Call) and node.function.name == "is.na"]
        tested = {name.name for name in _names(tests)}
        for name in _names([root]):
            if name.name in wanted and name.name in table:
                columns[name.name] = column = table.column(name.name)
                complete &= True if name.name in tested else ~column.missing
            elif name.name in wanted or (
                wanted is table and name.name not in env and not _is_constant(name, root)
            ):
                raise _unknown_column(name, table)
    return columns, complete


def _is_constant(name: Name, root: Node) -> bool:
    return name.name in NAMED_CONSTANTS and name is not root


def _argument(table: Table, given: Any, argument: str) -> Array | None:
    """Read `weights` or `offset`: a column name, a number, or a value per row."""
    if given is None:
        return None
    if isinstance(given, str) and given not in table:
        advice = suggest(given, table.names) or " For an expression, pass its values as an array."
        if argument == "offset" and "(" in given:
            advice = f" Put an expression in the formula: + offset({given})."
        raise FormulaError(f"no column named {given!r} for `{argument}`.{advice}")
    if isinstance(given, str):
        column = table.column(given)
    else:
        column = table.per_row(np.full(len(table), given) if np.isscalar(given) else given, argument)
    try:
        if (values := as_numeric(column).values).ndim > 1:
            raise UnsuitableData(f"one number is needed for each row, not {values.shape[1]}")
        if np.isinf(values).any():
            raise UnsuitableData("the value is infinite", int(np.isinf(values).argmax()))
    except UnsuitableData as problem:
        raise DataError(f"{_describe(given, argument, table, problem.row or 0)}: {problem}") from None
    return values


def _describe(given: Any, argument: str, table: Table, row: int) -> str:
    column = f" (column {given!r})" if isinstance(given, str) else ""
    return f"`{argument}`{column}, row {table.index[row : row + 1].tolist()[0]!r}"


def _positive(weights: Array, table: Table, given: Any) -> Array:
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise DataError(
            f"{_describe(given, 'weights', table, row)}: {weights[row]:g} is negative; weights cannot be"
        )
    return weights > 0


def _why_no_rows(table: Table, columns: dict[str, Column], complete: Array) -> str:
    if not len(table):
        return "no usable rows: the data is empty"
    if complete.any():
        return "no usable rows: every row has weight zero"
    gaps = sorted(((int(column.missing.sum()), name) for name, column in columns.items()), reverse=True)
    worst = ", ".join(f"{name!r} lacks {count:,}" for count, name in gaps[:5] if count)
    return f"no usable rows: each of the {len(table):,} has a missing value ({worst or 'in the weights or offset'})"


def _evaluator(
    table: Table, columns: dict[str, Column], rows: Array, env: Mapping[str, Any], states: dict[str, State]
) -> Evaluator:
    if rows.all():
        return Evaluator(columns, table.index, env, states)
    return Evaluator(
        {name: column.take(rows) for name, column in columns.items()}, table.index[rows], env, states
    )


def _evaluate_column(evaluator: Evaluator, node: Node) -> Column:
    value = evaluator.evaluate(node)
    with node.blamed(evaluator.index):
        return _finite(arguments.column(value))


def _evaluate_response(evaluator: Evaluator, node: Node) -> Column:
    """Like any column, except that the second of ``cbind(y, limit)`` may be infinite, to mark censoring."""
    if not (isinstance(node, Call) and node.function.name == "cbind"):
        return _evaluate_column(evaluator, node)
    column = evaluator.evaluate(node)
    assert isinstance(column, Numeric)
    censored = np.isinf(column.values) & (np.arange(column.values.shape[1]) == 1)
    with node.blamed(evaluator.index):
        _finite(Numeric(np.where(censored, 0, column.values)))
    return column


def _finite(column: Column) -> Column:
    bad = column.missing if isinstance(column, Factor) else ~np.isfinite(column.values)
    if bad.any():
        place = np.unravel_index(bad.argmax(), bad.shape)
        what = "missing" if isinstance(column, Factor) else f"{column.values[place]}"
        count = int(bad.reshape(len(bad), -1).any(axis=1).sum())
        raise UnsuitableData(
            f"the value is {what} ({count:,} such row{'s' * (count > 1)}). "
            "Remove those rows or change the expression.",
            int(place[0]),
        )
    return column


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


def _offset(evaluator: Evaluator, nodes: Sequence[Node], extra: Array | None) -> Array:
    total = np.zeros(len(evaluator.index)) if extra is None else extra
    for node in nodes:
        value = evaluator.evaluate(node)
        with node.blamed(evaluator.index):
            constant = not arguments.is_column(value)
            total = total + (
                arguments.number(value, "a constant offset") if constant else arguments.vector(_finite(value))
            )
    return total


def _check_levels(factor: Factor, node: Node) -> None:
    if len(factor.levels) < 2:
        raise node.data_error(
            f"{node.label} has the single level {factor.levels[0]!r} in the rows used, so it has no effect "
            "to estimate. Remove it from the formula."
        )
