"""`check` for gam, lm and glm."""

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk
from gamformula.data.local import LocalData
from gamformula.errors import FormulaError
from gamformula.families import Response
from gamformula.inference import checks, statistics
from gamformula.inference.misfit.dispersion import (
    Dispersion,
    can_be_overdispersed,
    dispersion,
    excess_zeros,
    is_binary,
)
from gamformula.inference.misfit.sample import FittedRows, Sortings
from gamformula.inference.misfit.serial import Series
from gamformula.inference.shuffle import Shuffle, generators
from gamformula.linalg import Array
from gamformula.models.additive.model import Diagnosis, Model, Training
from gamformula.models.additive.self_check import fitted_rows
from gamformula.models.additive.state import FitState
from gamformula.models.additive.suspects import ordering_name
from gamformula.models.base import require_training
from gamformula.models.output import check_level
from gamformula.report.check import Check

_CHECKED_ROWS = 50_000  # enough that each level of a `by` factor gets its share


def check(state: FitState, level: float, seed: int) -> Check:
    """Test the size of each basis, the dispersion and the zeros, and tabulate the residuals' plots."""
    model, family = state.model, state.model.family
    training = require_training(state.training)
    check_level(level)
    shuffle = Shuffle(training.rows, training.response, seed)
    shuffling, simulating = generators(seed, 4)[2:]
    independent = training.independent_response(family)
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
    diagnosis, stats = training.diagnosis, model.statistics
    fitted = fitted_rows(
        model, training, LocalData(Chunk(training.rows, training.response)), training.rows, Sortings()
    )
    series = _series(fitted, diagnosis)
    return Check(
        family=family,
        statistics=stats,
        correlated=bool(model.correlation),
        warnings=tuple(warning for warning in model.warnings if warning not in diagnosis.warnings),
        findings=diagnosis.warnings + diagnosis.hints,
        basis=bases,
        dispersion=_dispersion(model, training, fitted),
        zeros=excess_zeros(family, training.response, training.eta, stats),
        along=ordering_name(model.recipe, training.rows, series.ordering) if series else None,
        autocorrelation=checks.autocorrelation_table(series, level),
        residual_type=kind,
        qq=checks.qq_table(residuals, index, envelope_level, simulating),
        residuals=pd.DataFrame({"linear_predictor": eta[shown, 0], "residual": residuals}, index),
        histogram=checks.histogram_table(residuals),
        response=pd.DataFrame(
            {"fitted": family.moments(response.take(shown), eta[shown])[0], "observed": observed}, index
        ),
    )


def _series(rows: FittedRows, diagnosis: Diagnosis) -> Series | None:
    """Return the residuals in the order that the fit blamed, or else in the one likeliest to hold correlation."""
    suspects = diagnosis.suspects
    if suspects is None or not suspects.orderings:
        return None
    orderings = [diagnosis.serial] if diagnosis.serial else suspects.orderings
    samples = rows.samples(suspects.keys, orderings, by_content=True)
    candidates = [Series.of(samples.along(ordering), ordering) for ordering in orderings]
    candidates = [series for series in candidates if np.isfinite(series.neighbours.correlation)]

    def interest(series: Series) -> tuple[bool, bool, float]:
        return not series.is_tied, suspects.is_time(series), -series.neighbours.p_value

    return max(candidates, key=interest, default=None)


def _dispersion(model: Model, training: Training, rows: FittedRows) -> Dispersion | None:
    if not can_be_overdispersed(model.family, model.statistics) or is_binary(model.family, training.response):
        return None
    measured = dispersion(rows, model.statistics)
    return measured[0] if measured else None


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
