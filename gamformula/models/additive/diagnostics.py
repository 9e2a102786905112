"""`check` for gam, lm and glm."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError
from gamformula.families import Response
from gamformula.inference import checks
from gamformula.inference.shuffle import Shuffle, generators
from gamformula.inference.statistics import quantile_residuals
from gamformula.linalg import Array
from gamformula.models.additive.model import Model, Training
from gamformula.models.additive.state import FitState
from gamformula.models.base import require_training
from gamformula.models.output import check_level
from gamformula.report.check import Check

_CHECKED_ROWS = 50_000  # enough that each level of a `by` factor gets its share


def check(state: FitState, level: float, seed: int) -> Check:
    """Test the size of each basis and the dispersion, and tabulate the residuals' plots."""
    model, family = state.model, state.model.family
    training = require_training(state.training)
    check_level(level)
    shuffle = Shuffle(training.rows, training.response, seed)
    shuffling, simulating = generators(seed, 4)[2:]
    independent = _independent_response(training)

    picked = shuffle.pick(_CHECKED_ROWS if family.row_sum else model.statistics.nobs)
    response, eta = independent.take(picked), training.eta[picked]
    by_predictor = checks.predictor_residuals(family, response, eta)
    rows = training.rows.take(picked)
    bases = checks.basis_table(model.design, model.posterior, rows, by_predictor, shuffling)

    # The plots show fewer rows still, in the order of the data.
    kind, residuals = _plotted_residuals(model, response, eta, shuffle.uniforms()[picked], by_predictor[:, 0])
    shown = np.flatnonzero(np.isfinite(residuals))[: checks.MOST_ROWS]
    shown = shown[np.argsort(picked[shown])]
    index, residuals = training.index[picked[shown]], residuals[shown]
    observed = training.response.y[picked[shown]]
    envelope_level = level if kind == "quantile" else None
    return Check(
        family,
        model.statistics,
        bool(model.correlation),
        model.warnings,
        bases,
        checks.dispersion(family, independent, training.eta, model.statistics),
        kind,
        checks.qq_table(residuals, index, envelope_level, simulating),
        pd.DataFrame({"linear_predictor": eta[shown, 0], "residual": residuals}, index),
        checks.histogram_table(residuals),
        pd.DataFrame({"fitted": family.mean(eta[shown]), "observed": observed}, index),
    )


def _independent_response(training: Training) -> Response:
    """Return the response, with any correlation taken out of its residuals."""
    response = training.response
    if training.errors.independent:
        return response
    fitted, root_weights = training.eta[:, 0], np.sqrt(response.weights)
    pearson = root_weights * (response.y - fitted)
    return replace(response, y=fitted + training.errors.standardised(pearson) / root_weights)


def _plotted_residuals(
    model: Model, response: Response, eta: Array, uniforms: Array, others: Array
) -> tuple[str, Array]:
    """Return quantile residuals or, if the family has no distribution function, standardised others."""
    try:
        return "quantile", quantile_residuals(model.family, response, eta, model.statistics.scale, uniforms)
    except FormulaError:
        return "standardised", others / np.sqrt(np.mean(others**2))
