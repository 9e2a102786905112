"""The rows to predict or simulate for, and their prior weights. `new=None` stands for the training rows."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gamformula.design.boundary import inside_only
from gamformula.errors import FormulaError, warn
from gamformula.formula.lags import Lagged
from gamformula.formula.rows import NewRows
from gamformula.inference.members import index_keys
from gamformula.inference.new_groups import slope_keys
from gamformula.inference.predict import prediction_notes
from gamformula.linalg import Array
from gamformula.models.additive.model import Model, Training
from gamformula.models.base import require_training


def new_rows(
    model: Model,
    training: Training | None,
    new: Any,
    terms: Collection[str],
    offset: Any,
    *,
    with_offsets: bool = True,
    with_random_slopes: bool = False,
    with_family: bool = False,
    with_unexposed: bool = False,
    others: Sequence[str] = (),
) -> NewRows:
    """Evaluate the variables of some terms and any `others`, and warn of values that the fit has not seen.

    The covariates of random slopes set the variance of a new response, even if those terms are left out. Under
    grouped families, anything on the scale of the response needs the variable that gives each row's family.
    `with_unexposed` admits the log of a zero exposure as an offset, if that gives the family a mean of zero.
    """
    if new is None:
        if offset is not None:
            raise FormulaError("`offset` goes with new data. Pass the rows as `new` too.")
        training = require_training(training)
        return NewRows(training.rows, training.index, np.ones(model.statistics.nobs, dtype=bool))
    design = model.design
    keys = [*design.layout.needs(terms), *others]
    if with_offsets:
        keys += [key for _, key in design.layout.offsets]
    if with_random_slopes:
        keys += slope_keys(design, model.recipe)
    if with_family:
        keys += index_keys(model.family)
    data = model.recipe.apply(new, keys, offset, with_offsets, with_unexposed and model.vanishes_unexposed)
    data = inside_only(data, design.layout.bounded, terms)
    for note in data.notes + prediction_notes(design, data.rows, terms) + _lag_notes(model, data, keys):
        warn(note)
    return data


def _lag_notes(model: Model, data: NewRows, keys: list[str]) -> list[str]:
    """Explain a table in which no row can be predicted, if its lags are the likely cause."""
    if len(data.rows) or not len(data.index):
        return []
    lagged = [node for key in keys if isinstance(node := model.recipe.uses[key].node, Lagged)]
    return [
        f"every prediction is NaN. A row needs {node.label}, from the new rows or from those passed as `history`."
        for node in lagged[:1]
    ]


def new_weights(model: Model, training: Training | None, new: Any, data: NewRows, weights: Any) -> Array:
    """Return the prior weights of the complete rows: those given, or else found as they were in the fit."""
    if new is None and weights is None:
        return require_training(training).response.weights
    if weights is None and _response_gave_trials(model):
        warn(
            "the fit took its numbers of trials from the response, so those of the new rows are unknown "
            "and each counts as one trial. Pass the numbers of trials as weights=."
        )
        weights = 1.0
    table = data.index if new is None else new
    return model.recipe.new_weights(table, weights)[data.complete]


def _response_gave_trials(model: Model) -> bool:
    """Tell whether the response was successes and failures, other than of one trial in every row."""
    if not model.family.counts_trials:
        return False
    if model.recipe.weights_argument or model.statistics.sampling_weights:
        return model.recipe.response_width == 2
    total_weight = model.statistics.response_digest[-1]
    return total_weight != model.statistics.nobs
