"""`check` for gam, lm and glm."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError
from gamformula.families import Family, Response
from gamformula.inference import checks, statistics
from gamformula.inference.shuffle import Shuffle, generators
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
    independent = _independent_response(family, training)
    # Whitened residuals of counts or proportions belong to no response that the family has a distribution for.
    working = not (training.errors.independent or family.linear)

    picked = shuffle.pick(_CHECKED_ROWS if family.row_sum else model.statistics.nobs)
    response, eta = independent.take(picked), training.eta[picked]
    if working:
        by_predictor = statistics.residuals(family, response, eta, "pearson")[:, None]
    else:
        by_predictor = checks.predictor_residuals(family, response, eta)
    rows = training.rows.take(picked)
    bases = checks.basis_table(model.design, model.posterior, rows, by_predictor, shuffling)

    # The plots show fewer rows still, in the order of the data.
    if working:
        kind, residuals = _standardised(by_predictor[:, 0])
    else:
        kind, residuals = _plotted_residuals(
            model, response, eta, shuffle.uniforms()[picked], by_predictor[:, 0]
        )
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
        _dispersion(model, training, independent),
        kind,
        checks.qq_table(residuals, index, envelope_level, simulating),
        pd.DataFrame({"linear_predictor": eta[shown, 0], "residual": residuals}, index),
        checks.histogram_table(residuals),
        pd.DataFrame(
            {"fitted": family.moments(response.take(shown), eta[shown])[0], "observed": observed}, index
        ),
    )


def _independent_response(family: Family, training: Training) -> Response:
    """Return the response, with any correlation taken out of its residuals."""
    response, eta = training.response, training.eta
    if training.errors.independent:
        return response
    whitened = training.errors.standardised(statistics.residuals(family, response, eta, "pearson")).values
    deviations = np.sqrt(family.response_variance(eta, response.weights))
    return replace(response, y=family.mean(eta) + whitened * deviations)


def _dispersion(model: Model, training: Training, independent: Response) -> checks.Dispersion | None:
    """Measure overdispersion on the `independent` response, if the response itself can show any."""
    measured = checks.dispersion(model.family, training.response, training.eta, model.statistics)
    if measured is None or training.errors.independent:
        return measured
    return checks.dispersion(model.family, independent, training.eta, model.statistics)


def _plotted_residuals(
    model: Model, response: Response, eta: Array, uniforms: Array, others: Array
) -> tuple[str, Array]:
    """Return quantile residuals or, if the family has no distribution function, standardised others."""
    scale = model.statistics.scale
    try:
        return "quantile", statistics.quantile_residuals(model.family, response, eta, scale, uniforms)
    except FormulaError:
        return _standardised(others)


def _standardised(residuals: Array) -> tuple[str, Array]:
    return "standardised", residuals / np.sqrt(np.mean(residuals**2))
