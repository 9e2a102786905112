"""What is particular to the formula of a Cox model: its response and its strata."""

from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.formula.parse import parse_formula
from gamformula.formula.reading import names_in
from gamformula.formula.recipe import Recipe
from gamformula.formula.survival import is_call
from gamformula.formula.syntax import Call, Name, Node, quote_name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.formula.values import Column, Factor, Numeric


def as_survival(formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
    """Return the formula with a ``Surv`` response, and the weights. mgcv's own spelling is translated."""
    if not is_call(formula.response, "Surv"):
        formula, weights = _translated(formula, table, weights), None
    separate = [term[0] for term in formula.terms if len(term) == 1 and is_call(term[0], "strata")]
    if len(separate) > 1:
        raise separate[1].error("put all the stratifying variables in one term, as in strata(a, b)")
    for term in formula.terms:
        for node in term:
            if is_call(node, "strata") and node.label not in [own.label for own in separate]:
                raise node.error(f"{node.label} must also be a term of its own. Add + {node.label}.")
    return replace(formula, intercept=True), weights  # factors are coded against the baseline hazard


def _translated(formula: Formula, table: Table, weights: Any) -> Formula:
    """Read ``time ~ ...`` or ``cbind(time, stratum) ~ ...``, whose `weights` name a column of 0 and 1."""
    node = formula.response
    table.select(name.name for name in names_in([node]))
    time, stratum = _time_and_stratum(node, table)
    right = parse_formula(formula.text)[1].label
    if stratum and weights is not None:
        right += f" + strata({stratum})"
    if isinstance(weights, str) and weights in table and _is_status(table.column(weights)):
        return expand_formula(f"Surv({time}, {quote_name(weights)}) ~ {right}", table.names, bars=True)
    status = stratum if stratum and weights is None and isinstance(node, Name) else "status"
    text = f"Surv({time}, {status}) ~ {right}"
    raise node.error(
        f"the cox.ph family needs to know which times are censored. Write {text}, with no `weights` "
        "unless they are case weights. (As in mgcv, `weights` may instead name a status column of 0 and 1.)"
    )


def _time_and_stratum(response: Node, table: Table) -> tuple[str, str | None]:
    """Spell the time in mgcv's response, and the stratum if it has a second column."""
    if isinstance(response, Call) and is_call(response, "cbind") and len(response.children) == 2:
        return response.children[0].label, response.children[1].label
    if isinstance(response, Name) and response.name in table:
        column = table.column(response.name)
        if isinstance(column, Numeric) and column.width == 2:
            return f"column({response.label}, 1)", f"column({response.label}, 2)"
    return response.label, None


def _is_status(column: Column) -> bool:
    if isinstance(column, Factor):
        return column.kind == "logical"
    return bool(np.isin(column.values[~column.missing], (0, 1)).all())


def strata_columns(recipe: Recipe) -> set[str]:
    """Return the columns that any strata are made from."""
    key = strata_key(recipe)
    return {name.name for name in names_in([recipe.uses[key].node])} if key else set()


def strata_key(recipe: Recipe) -> str | None:
    """Return the key of the variable that holds the strata, if there is one."""
    return next(
        (key for key, use in recipe.uses.items() if use.role == "term" and is_call(use.node, "strata")), None
    )
