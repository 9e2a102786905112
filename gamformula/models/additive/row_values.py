"""What a fit says of each training row: its fitted value, its residuals and its influence."""

from dataclasses import replace

import pandas as pd

from gamformula.errors import FormulaError, choose
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.inference import statistics
from gamformula.inference.influence import influence as independent_influence
from gamformula.inference.influence import whitened_influence
from gamformula.inference.members import responses_of
from gamformula.inference.shuffle import Shuffle
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.state import FitState
from gamformula.models.base import require_training


def fitted(state: FitState) -> pd.Series | pd.DataFrame:
    """Return the family's outputs, with a column for each if it has several."""
    family, training = state.model.family, require_training(state.training)
    values = responses_of(family, training.rows, training.eta)
    if values.shape[1] > 1:
        return pd.DataFrame(values, training.index, list(family.outputs))
    return pd.Series(values[:, 0], training.index, name="fitted")


def residuals(state: FitState, kind: str, seed: int = 0) -> pd.Series | pd.DataFrame:
    """Return one kind of residual, with a column for each response if there are several."""
    model, family = state.model, state.model.family
    kinds = [*statistics.RESIDUAL_TYPES, "quantile"]
    if not family.row_sum:
        kinds.append("martingale")
    kind = choose("residual type", kind, kinds).replace("martingale", "response")
    training = require_training(state.training)
    response, eta = training.response, training.eta
    if (columns := hooks_for(family).residual_columns(family, response, eta, kind)) is not None:
        return pd.DataFrame(columns, training.index, list(family.response_names))
    if kind == "quantile":
        uniforms = Shuffle(training.rows, response, seed).uniforms()
        values = statistics.quantile_residuals(family, response, eta, model.statistics.scale, uniforms)
    else:
        values = statistics.residuals(family, response, eta, kind, model.posterior.scale)
    return pd.Series(values, training.index, name="residual")


def standardised_residuals(state: FitState) -> pd.Series:
    """Return the Pearson residuals, whitened if the errors are correlated."""
    pearson = residuals(state, "pearson")
    if pearson.ndim > 1:  # several responses, whose deviance residuals are the whitened ones
        return residuals(state, "deviance")
    values = require_training(state.training).errors.standardised(pearson.to_numpy()).values
    return pd.Series(values, pearson.index, name=pearson.name, copy=True)


def influence(state: FitState) -> pd.DataFrame:
    """Return the leverages and Cook's distances."""
    model, training = state.model, require_training(state.training)
    if not model.family.row_sum:
        raise FormulaError(f"rows have no separate influence under the {model.family.name} family")
    if training.errors.independent:
        response = training.response
        if response.sampling is not None:
            response = replace(response, weights=response.weights * response.sampling)
        values = independent_influence(
            model.family, model.design, model.posterior, training.rows, response, training.eta
        )
    else:
        assert state.resumable  # there whenever the rows are
        problem = state.resumable.problem(model)
        assert isinstance(problem, CorrelatedProblem)
        values = whitened_influence(model.design, model.posterior, problem)
    return pd.DataFrame(values, training.index, ["leverage", "cooks_distance"])
