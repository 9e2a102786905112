"""Read the columns that a formula names, and evaluate its expressions on them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, UnsuitableData, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.arguments import State
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.functions import NAMED_CONSTANTS, Function
from gamformula.formula.lags import Lagged, Past
from gamformula.formula.originals import Originals, offset_columns
from gamformula.formula.parse import CONTRAST_NAMES
from gamformula.formula.rows import NO_EXPOSURE, Rows, Use
from gamformula.formula.syntax import Call, Index, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.values import Column, Factor, Numeric, as_numeric
from gamformula.linalg import Array


def names_in(nodes: Iterable[Node]) -> list[Name]:
    """Return every name in some expressions."""
    return [name for root in nodes for name in root.names]


def mentioned(env: Mapping[str, Any], nodes: Sequence[Node], columns: Container[str]) -> dict[str, Any]:
    """Return the entries of `env` that some expressions use. A column hides a constant of its name."""
    called = {node.function.name for root in nodes for node in root.walk() if isinstance(node, Call)}
    names = called | {name.name for name in names_in(nodes) if name.name not in columns}
    return {name: value for name, value in env.items() if name in names}


def unknown_column(name: Name, table: Table) -> FormulaError:
    """Return the error for a name that is no column, with the likely cause."""
    advice = suggest(name.name, [*table.names, *filter(None, table.index.names)])
    if not advice and isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex) and table.index.name is None:
        advice = f" If it is the index, name that: data.rename_axis({name.name!r})."
    elif any(column.startswith("Unnamed: ") for column in table.names[1:]):
        advice += " Some columns are unnamed: if the file has lines above its header, read it with skiprows=."
    elif any(name.name in column.replace("\t", ";").split(";") for column in table.names):
        advice = " The file seems to have been read with the wrong separator; try sep=';' or sep='\\t'."
    columns = f" The columns are {listing(table.names, 8)}." if table.names else " The data has no columns."
    return name.error(f"no column named {name.name!r}.{advice or columns}")


def read_columns(
    table: Table, nodes: Sequence[Node], wanted: Any, env: Any
) -> tuple[dict[str, Column], Array]:
    """Read the columns that `nodes` name, and mark the rows that have them all.

    A name is a column if it is in `wanted`. A column whose gaps the formula handles itself, through
    ``is.na``, rules out no row. Nor does one that is lagged, until its past has been read.
    """
    table.select([name.name for name in names_in(nodes) if name.name in wanted])
    columns, gaps = {}, np.zeros(len(table), dtype=bool)
    for root in nodes:
        for name in root.names:
            if (
                wanted is table
                and (name.name in env or _is_constant(name, root))
                and name.name not in table.names
            ):
                continue  # a constant hides a level of the index, though not a column
            if name.name in wanted and name.name in table:
                columns[name.name] = column = table.column(name.name)
                if not (name.name in root.tested_for_gaps or isinstance(root, Lagged)):
                    gaps |= column.missing
            elif name.name in wanted or wanted is table:
                raise _unknown_constant(name, root, table) or unknown_column(name, table)
    return columns, ~gaps


def _unknown_constant(name: Name, root: Node, table: Table) -> FormulaError | None:
    """Return the error for an unknown name that is indexed or stands for contrasts, and so is hardly a column."""
    to_env = f"pass it as env={{{name.name!r}: ...}}"
    for call in (node for node in root.walk() if isinstance(node, Call)):
        if isinstance(call, Index) and name is call.arguments[0]:
            return name.error(
                f"no column or constant named {name.name!r}.{suggest(name.name, table.names)} If it is the table, "
                f"name the column alone and pass the table as `data`. Otherwise {to_env}."
            )
        if call.function.name == "C" and name in call.arguments[1:2]:
            return name.error(
                f"no contrasts named {name.name!r}.{suggest(name.name, sorted(CONTRAST_NAMES))} For a matrix, {to_env}."
            )
    return None


def _is_constant(name: Name, root: Node) -> bool:
    return name.name in NAMED_CONSTANTS and name is not root


def read_argument(table: Table, given: Any, argument: str, log_zero: bool = False) -> Array | None:
    """Read `weights` or `offset`: a column name, a number, or a value per row. With `log_zero` it may be −∞."""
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
        if (infinite := np.isposinf(values) if log_zero else np.isinf(values)).any():
            raise UnsuitableData("the value is infinite", int(infinite.argmax()))
    except UnsuitableData as problem:
        raise DataError(f"{_describe(given, argument, table, problem.row or 0)}: {problem}") from None
    return values


def _describe(given: Any, argument: str, table: Table, row: int) -> str:
    column = f" (column {given!r})" if isinstance(given, str) else ""
    return f"`{argument}`{column}, row {table.index[row : row + 1].tolist()[0]!r}"


def positive_weights(weights: Array, table: Table, given: Any) -> Array:
    """Mark the rows of positive weight, refusing any that is negative."""
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise DataError(
            f"{_describe(given, 'weights', table, row)}: {weights[row]:g} is negative; no kind of weight can be"
        )
    return weights > 0


def evaluator_on(
    table: Table,
    columns: dict[str, Column],
    rows: Array,
    env: Mapping[str, Any],
    states: dict[str, State],
    substitutes: Mapping[Function, Function] | None = None,
) -> Evaluator:
    """Return an evaluator for some of the rows."""
    if np.count_nonzero(rows) == len(rows):
        return Evaluator(columns, table.index, env, states, substitutes)
    taken = {name: column.take(rows) for name, column in columns.items()}
    return Evaluator(taken, table.index[rows], env, states, substitutes)


def evaluate_column(evaluator: Evaluator, node: Node) -> Column:
    """Evaluate an expression that must give a finite value for every row."""
    value = evaluator.evaluate(node)
    with node.blamed(evaluator.index):
        return finite(arguments.column(value))


def evaluate_response(evaluator: Evaluator, node: Node) -> Column:
    """Like any column, except that the second of two may be infinite, to mark censoring."""
    column = evaluator.evaluate(node)
    if not (isinstance(column, Numeric) and column.width > 1):
        with node.blamed(evaluator.index):
            return finite(arguments.column(column))
    censored = np.isinf(column.values) & (np.arange(column.width) == 1)
    with node.blamed(evaluator.index):
        finite(Numeric(np.where(censored, 0, column.values)))
    return column


def with_trials(used: Array, response: Column) -> Array:
    """Narrow the rows used to those with some trials, if the response on them is successes and failures."""
    if not (isinstance(response, Numeric) and response.width == 2):
        return used
    narrowed = used.copy()
    narrowed[used] = response.values.any(axis=1)
    return narrowed


def finite(column: Column) -> Column:
    """Refuse a value that is missing or infinite."""
    bad = column.missing if isinstance(column, Factor) else ~np.isfinite(column.values)
    if np.count_nonzero(bad):
        place = np.unravel_index(bad.argmax(), bad.shape)
        what = "missing" if isinstance(column, Factor) else f"{column.values[place]}"
        count = int(bad.reshape(len(bad), -1).any(axis=1).sum())
        raise UnsuitableData(
            f"the value is {what} ({count:,} such row{'s' * (count > 1)}). "
            "Remove those rows or change the expression.",
            int(place[0]),
        )
    return column


def rows_of_fit(
    evaluator: Evaluator,
    variables: dict[str, Column],
    uses: Iterable[Use],
    offsets: Sequence[Node],
    offset_argument: Any,
    extra: Array | None,
) -> Rows:
    """Join evaluated variables to their total offset, and to the columns that both came from."""
    names = {name.name for name in names_in([*(use.node for use in uses), *offsets])}
    columns = {
        name: column
        for name, column in evaluator.columns.items()
        if name in names or isinstance(column, Past)
    }
    originals = Originals(offset_columns(offset_argument, extra) | columns, evaluator.index)
    return Rows(variables, total_offset(evaluator, offsets, extra), originals)


def total_offset(
    evaluator: Evaluator, nodes: Sequence[Node], extra: Array | None, log_zero: bool = False
) -> Array:
    """Add up the offset terms and the `offset` argument. With `log_zero`, a total of −∞ becomes `NO_EXPOSURE`."""
    total = np.zeros(len(evaluator.index)) if extra is None else extra
    for node in nodes:
        value = evaluator.evaluate(node)
        with node.blamed(evaluator.index):
            if not arguments.is_column(value):
                total = total + arguments.number(value, "a constant offset")
                continue
            values = arguments.vector(value)
            finite(Numeric(np.where(values == -np.inf, 0, values) if log_zero else values))
            total = total + values
    return np.where(total == -np.inf, NO_EXPOSURE, total) if log_zero else total
