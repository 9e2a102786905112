"""`evaluate` and `calibration` for gam, lm and glm."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk
from gamformula.data.distributed import is_distributed
from gamformula.data.local import LocalData
from gamformula.data.sampling_weights import as_sampled
from gamformula.errors import DataError, FormulaError, warn
from gamformula.families import Response
from gamformula.fit.totals import Totals
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.rows import NewRows, Rows
from gamformula.formula.table import Table
from gamformula.inference.held_out import calibration_table, log_density
from gamformula.inference.null_model import null_deviance
from gamformula.linalg import Array
from gamformula.models.additive.history import is_forecast, open_new, read_forecast
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Model
from gamformula.models.additive.new_data import new_rows
from gamformula.models.additive.observed import Observed, narrowed, observed
from gamformula.models.additive.term_names import included_terms
from gamformula.models.output import check_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Options(NamedTuple):
    """The arguments that the methods share with `predict`, as the user gave them."""

    exclude: Any = None
    offset: Any = None
    weights: Any = None
    history: Any = None


class _Predicted(NamedTuple):
    """Rows with their response and linear predictors. A forecast leaves each only a share of its variance."""

    rows: Rows
    response: Response
    eta: Array
    variance_shares: Array | None


def evaluate(model: Model, new: Any, options: Options) -> pd.Series:
    """Score the predictions for some rows."""
    family, scale, hooks = model.family, model.posterior.scale, hooks_for(model.family)
    rows, response, eta, variance_shares = _predicted(model, new, options)
    deviance, null, loglik = hooks.losses(family, response, eta, model.design.layout.offset(rows), scale)
    if variance_shares is not None:  # a working correlation has no likelihood
        sharpened = replace(response, weights=response.weights / variance_shares)
        loglik = log_density(family, sharpened, eta, scale) if family.linear else np.nan
    null = _null_deviance(model, rows, response, null)

    columns = hooks.residual_columns(family, response, eta, "response")
    squares = family.response_residuals(response, eta) ** 2 if columns is None else (columns**2).mean(axis=1)
    scores = {
        "nobs": len(rows),
        "deviance": deviance,
        "loglik": loglik,
        "deviance_explained": 1 - deviance / null if null > 0 else np.nan,
        "rmse": np.sqrt(np.average(squares, weights=response.weights)),
    }
    return pd.Series(scores, dtype=float)


def _null_deviance(model: Model, rows: Rows, response: Response, known: float) -> float:
    """Return what a summary would give for these rows, unless they leave nothing to explain."""
    layout = model.design.layout
    intercept = model.kind == "gam" or INTERCEPT in layout.labels
    if not (np.ptp(response.y) or response.extra is not None):
        return np.nan
    if intercept and not np.isnan(known):
        return known
    totals = Totals.of(model.family, response)
    return null_deviance(LocalData(Chunk(rows, response)), layout, totals, model.family, intercept)


def calibration(model: Model, new: Any, options: Options, bins: int, level: float) -> pd.DataFrame:
    """Tabulate the observed and expected means of each outcome that the family predicts."""
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise FormulaError(f"bins must be a whole number of one or more, not {bins!r}")
    check_level(level)
    _, response, eta, variance_shares = _predicted(model, new, options)
    scale = model.posterior.scale * (1 if variance_shares is None else variance_shares)
    outcomes = hooks_for(model.family).outcomes(model.family, response.as_observed(), eta, scale)
    if response.sampling is not None:
        outcomes = [own._replace(weights=own.weights * response.sampling[own.rows]) for own in outcomes]
    tables = {outcome.name: calibration_table(outcome, bins, level) for outcome in outcomes}
    if len(tables) > 1:
        return pd.concat(tables, names=["output"]).reset_index("output").reset_index(drop=True)
    ((name, table),) = tables.items()
    table.attrs["output"] = name
    return table


def plot_calibration(table: pd.DataFrame, ax: Any) -> "Figure":
    """Draw that table."""
    from gamformula.report.plots.calibration import draw_calibration

    return draw_calibration(table, ax)


def _predicted(model: Model, new: Any, options: Options) -> _Predicted:
    if new is None or is_distributed(new):
        raise DataError(
            "scores need a table in memory, with the response. Of a Dask DataFrame, .compute() a part."
        )
    table = open_new(model, new, options.history, options.offset, options.weights)
    assert table is not None
    terms = included_terms(model.design, options.exclude)
    others = hooks_for(model.family).response_keys(model.recipe)
    data = new_rows(model, None, table, terms, options.offset, with_unexposed=True, others=others)
    data, response = _exposed(_weighted(model, table, data, options.weights))
    eta, variance_shares = model.eta(data.rows, terms), None
    if is_forecast(model, table):
        arguments = options.offset, options.weights
        placed, forecast = read_forecast(model, table, data, terms, response.weights, *arguments)
        data, response = placed, response.take(placed.complete[data.complete])
        eta, variance_shares = forecast.eta, forecast.errors.variances
    if not len(data.rows):
        raise DataError("there is no row to score: none is complete, with its response and a positive weight")
    return _Predicted(data.rows, response, eta, variance_shares)


def _weighted(model: Model, table: Table, data: NewRows, weights: Any) -> Observed:
    """Read the response. If the fit had sampling weights, that is what these rows' weights are."""
    statistics = model.statistics
    if not statistics.sampling_weights:
        return observed(model, table, data, weights)
    if weights is None and statistics.sampling_column not in table:
        warn(
            "the model was fitted with sampling weights, and these rows have none. Pass weights= for theirs."
        )
    elif weights is None:
        weights = statistics.sampling_column
    data, response = observed(model, table, data, weights)
    return Observed(data, as_sampled(response))


def _exposed(rows: Observed) -> Observed:
    """Leave out the rows that have no exposure, and so can only be zero."""
    unexposed = rows.data.unexposed
    if (impossible := unexposed & (rows.response.y != 0)).any():
        label = rows.data.index[rows.data.complete][impossible].tolist()[0]
        raise DataError(
            f"row {label!r} has no exposure, so the model says that its response is zero. It is not."
        )
    return narrowed(rows, ~unexposed)
