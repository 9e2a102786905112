"""Rows that come with their response: held-out rows, and the history of a forecast."""

from typing import Any, NamedTuple

import numpy as np

from gamformula.data.response import read_response
from gamformula.families import Response
from gamformula.formula.factors import conform
from gamformula.formula.originals import Originals
from gamformula.formula.reading import evaluate_response
from gamformula.formula.rows import NewRows
from gamformula.formula.table import Table
from gamformula.formula.values import Column, Factor, as_factor
from gamformula.linalg import Array
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Model


class Observed(NamedTuple):
    """Rows, of which those that are complete have a `response`."""

    data: NewRows
    response: Response


def observed(model: Model, table: Table, data: NewRows, weights: Any) -> Observed:
    """Read the response of some rows. As in a fit, one that lacks it or has no weight is left out."""
    recipe, node = model.recipe, model.response
    columns, complete = recipe.read(table, [node], recipe.units)
    prior = recipe.new_weights(table, weights)
    data = data.where((complete & (prior > 0))[data.complete])
    if not len(data.rows):
        return Observed(data, Response(np.zeros(0), np.zeros(0)))

    evaluator = recipe.evaluator(Originals(columns, table.index).take(data.complete).read())
    outcome = evaluate_response(evaluator, node)
    with node.blamed(evaluator.index):
        levels = _levels(model, outcome)
        outcome = conform(as_factor(outcome), list(levels)) if levels else outcome
    response = read_response(node, outcome, prior[data.complete], evaluator.index, model.family, levels)
    response = hooks_for(model.family).extend_response(response, recipe, data.rows)
    return narrowed(Observed(data, response), response.weights > 0)  # a binomial row may have no trials


def narrowed(rows: Observed, kept: Array) -> Observed:
    """Keep some of the complete rows."""
    return Observed(rows.data.where(kept), rows.response.take(kept))


def _levels(model: Model, outcome: Column) -> tuple[str, ...]:
    """Return the levels that the response had in the fit. A file may not say what failure was called."""
    levels = model.response_levels
    if not levels or levels[0]:
        return levels
    present = outcome.drop_unused().levels if isinstance(outcome, Factor) else ()
    return next((level for level in present if level != levels[1]), ""), levels[1]
