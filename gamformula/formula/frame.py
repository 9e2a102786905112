"""The model frame: the evaluated variables on the usable rows."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError
from gamformula.formula import arguments
from gamformula.formula.conventions import Conventions
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.lags import Lagged, Past
from gamformula.formula.misreadings import numbers_as_levels, refuse_misreading
from gamformula.formula.reading import (
    evaluate_column,
    evaluate_response,
    evaluator_on,
    mentioned,
    names_in,
    rows_of_fit,
    unknown_column,
    with_trials,
)
from gamformula.formula.recipe import Recipe, kind_of
from gamformula.formula.roles import cast, lookalike_levels
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.usable import usable_rows, why_no_rows
from gamformula.formula.values import Column, Factor, Numeric, unit_of
from gamformula.linalg import Array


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
    used, usable : ndarray of bool
        Which rows of the data those are, and which they would be if every binomial row had trials.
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
    usable: Array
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


def own_copy(env: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the user's constants, lest a later change to them change a fitted model."""
    return {name: value if callable(value) else deepcopy(value) for name, value in env.items()}


def check_removed(formula: Formula, table: Table, env: Mapping[str, Any]) -> None:
    """Refuse a misspelling among the names that a formula removes."""
    for name in names_in(formula.removed):
        if name.name not in table and name.name not in env:
            raise unknown_column(name, table)


def build_frame(
    formula: Formula,
    table: Table,
    uses: Sequence[Use],
    *,
    weights: Any = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
    keep: Array | None = None,
    trials: bool = False,
    represents: int | None = None,
) -> ModelFrame:
    """Evaluate a model's variables on the rows that have them all and a positive weight.

    Rows are dropped before anything is evaluated, so that dropped rows influence nothing. `keep` can
    rule out further rows, and with `trials` so can a binomial response that has none. If the table is a
    sample, it `represents` that many usable rows.
    """
    env = check_env(env)
    by_key = {use.key: use for use in uses}
    nodes = [formula.response, *(use.node for use in by_key.values()), *formula.offsets]
    check_removed(formula, table, env)
    _refuse_response_at_lag_zero(formula.response, nodes)
    columns, complete, used, prior, extra = usable_rows(table, nodes, env, weights, offset)
    used = usable = used if keep is None else used & keep
    if not used.any():
        raise DataError(why_no_rows(table, columns, complete))

    env = own_copy(mentioned(env, nodes, columns))
    evaluator = evaluator_on(table, columns, used, env, {})
    response = evaluate_response(evaluator, formula.response)
    if trials and ((tried := with_trials(used, response)) != used).any():
        if not tried.any():
            raise formula.response.data_error("no usable rows: every row has zero trials")
        used, evaluator = tried, evaluator_on(table, columns, tried, env, {})
        response = evaluate_response(evaluator, formula.response)
    variables, notes = {}, list(formula.notes)
    for key, use in by_key.items():
        variables[key] = column = _variable(use, formula, evaluator, represents or len(evaluator.index))
        if isinstance(column, Factor):
            _check_levels(column, use.node)
            notes += lookalike_levels(column, use.node) + numbers_as_levels(use, column, columns, complete)
    notes += [
        f"{label} depends on the other rows, so predictions for new data will be wrong. Compute it as a column."
        for label, state in evaluator.states.items()
        if state.get("by_row") is False
    ]
    columns = {name: column for name, column in columns.items() if not isinstance(column, Past)}
    recipe = Recipe(
        uses=by_key,
        levels={key: column.levels for key, column in variables.items() if isinstance(column, Factor)},
        offsets=formula.offsets,
        offset_argument=offset if isinstance(offset, str) else offset is not None,
        weights_argument=weights if isinstance(weights, str) else weights is not None,
        units={name: unit_of(column) for name, column in columns.items()},
        zones=table.zones.names,
        env=env,
        states={label: state for label, state in evaluator.states.items() if state},
        widths={key: c.width for key, c in variables.items() if isinstance(c, Numeric) and c.width > 1},
        response_width=response.width if isinstance(response, Numeric) else 1,
        kinds={name: kind_of(column) for name, column in columns.items()},
        conventions=Conventions(),
    )
    extra = None if extra is None else extra[used]
    rows = rows_of_fit(evaluator, variables, by_key.values(), formula.offsets, offset, extra)
    prior = np.ones(len(rows)) if prior is None else prior[used]
    missing = len(table) - int(complete.sum())
    return ModelFrame(
        rows, response, prior, evaluator.index, used, usable, missing, recipe, list(dict.fromkeys(notes))
    )


def _variable(use: Use, formula: Formula, evaluator: Evaluator, count: int) -> Column:
    """Evaluate a variable and cast it for its role, unless it looks misread in a table of `count` usable rows."""
    node, role = use
    column = evaluate_column(evaluator, node)
    with node.blamed(evaluator.index):
        column = cast(column, node, role)
        refuse_misreading(use, column, evaluator.columns, count)
        is_parametric = any(node is own for term in formula.terms for own in term)
        if role == "number" and is_parametric:
            arguments.vector(column)  # only a smooth can sum over a matrix
    return column


def _refuse_response_at_lag_zero(response: Node, nodes: Sequence[Node]) -> None:
    names = {name.name for name in response.names}
    for node in nodes:
        if isinstance(node, Lagged) and not node.first and names == {own.name for own in node.operand.names}:
            raise node.error(
                f"at lag 0 this is the response itself. For its earlier values, write lags=c(1, {max(node.last, 3)})."
            )


def _check_levels(factor: Factor, node: Node) -> None:
    if len(factor.levels) < 2:
        raise node.data_error(
            f"{node.label} has the single level {factor.levels[0]!r} in the rows used, and needs two or "
            "more. Leave it out of the model."
        )
