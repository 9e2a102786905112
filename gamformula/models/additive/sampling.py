"""`sample` for gam, lm and glm."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.design.terms import Design
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Family
from gamformula.fit.correlations import Correlation
from gamformula.fit.processes import Places
from gamformula.formula.rows import NewRows, Rows
from gamformula.formula.table import Table
from gamformula.formula.values import Factor
from gamformula.inference.forecast import error_draws
from gamformula.inference.members import members_of, responses_of
from gamformula.inference.new_groups import GroupEffect, new_group_effects
from gamformula.inference.predictive import score_quantile
from gamformula.inference.sampling import coefficient_draws, predictor_draws, response_draws
from gamformula.inference.shuffle import generators
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.history import is_forecast, open_new, placed, read_forecast, warn_if_coarse
from gamformula.models.additive.model import Model
from gamformula.models.additive.new_data import new_rows, new_weights
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import included_terms
from gamformula.models.base import require_training


def sample(
    state: FitState,
    new: Any,
    *,
    kind: str,
    draws: int,
    seed: int,
    exclude: str | Iterable[str] | None,
    unconditional: bool,
    offset: Any,
    weights: Any,
    history: Any,
) -> pd.DataFrame:
    """Draw coefficients from the posterior, and carry them as far towards a new response as is asked."""
    model = state.model
    design, family = model.design, model.family
    kind = choose("sample type", kind, ("mean", "link", "prediction", "coef"))
    _check_sampling(model, new, draws)
    coefficient_rng, response_rng, group_rng = generators(seed, 3)
    covariance = state.covariance(unconditional)
    batches: Iterable[tuple[slice, Array]] = coefficient_draws(
        model.posterior.coefficients, covariance, draws, coefficient_rng
    )
    if kind == "coef":
        if not (new is None and exclude is None and history is None):
            raise FormulaError(
                'type="coef" draws all the coefficients, so it takes no `new`, `history` or `exclude`'
            )
        return _coefficient_table(design, (batch for _, batch in batches), draws)

    of_response = kind == "prediction"
    terms = included_terms(design, exclude)
    table = open_new(model, new, history, offset, weights)
    data = new_rows(
        model,
        state.training,
        table,
        terms,
        offset,
        with_random_slopes=of_response,
        with_family=kind != "link",
        with_unexposed=True,
    )
    labels = _labels(family, kind)
    width = family.predictors + 3 * len(labels)
    check_memory(float(width) * draws * len(data.index), f"{draws:,} draws for {len(data.index):,} rows")

    forecast, places = None, None
    if table is not None and is_forecast(model, table):
        prior_weights = new_weights(model, None, table, data, weights)
        data, forecast = read_forecast(model, table, data, terms, prior_weights, offset, weights)
        batches = list(batches)
        past_draws = predictor_draws(design, forecast.past.rows, design.layout.labels, batches, draws)
        past_etas = past_draws[:, :, 0].T
    elif of_response and model.process and len(data.rows) > 1:
        data, places = _placed(state, table, data)

    values = predictor_draws(design, data.rows, terms, batches, draws)  # by draw, row and predictor
    for effect in _group_effects(model, table, data, terms, with_excluded=of_response):
        effect.add_draws(values, group_rng)
    if forecast and of_response:
        scores = forecast.score_draws(past_etas, response_rng)
        values = _correlated_responses(model, values, forecast.new.weights, scores)
    elif forecast:
        values = forecast.eta_draws(values[:, :, 0].T, past_etas).T[:, :, None]
    elif of_response:
        prior_weights = new_weights(model, state.training, table, data, weights)
        values = _responses(model, data.rows, places, values, prior_weights, response_rng)
    if kind == "mean":
        values = np.array([responses_of(family, data.rows, eta) for eta in values])
    elif kind == "link":
        values[:, data.unexposed, 0] = -np.inf
    return _draw_table(family, data, values, kind)


def _labels(family: Family, kind: str) -> Sequence[str]:
    """Name the values that one draw has for each row."""
    if kind == "link":
        return family.predictor_names
    if kind == "mean":
        return list(family.outputs)
    return list(family.response_names) or ["y"]


def _draw_table(family: Family, data: NewRows, values: Array, kind: str) -> pd.DataFrame:
    """Lay out values by draw, row and label, as a column for each label and draw."""
    labels, columns = _labels(family, kind), _draw_numbers(len(values))
    if len(labels) > 1:
        columns = pd.MultiIndex.from_product([labels, columns])
    values = values.transpose(1, 2, 0).reshape(len(data.rows), len(columns))
    values = data.spread(data.with_zeros(values))
    if kind == "prediction":
        values = family.labelled(values)
    return pd.DataFrame(values, data.index, columns, copy=False)


def _check_sampling(model: Model, new: Any, draws: Any) -> None:
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise FormulaError(f"draws must be a whole number of one or more, not {draws!r}")
    if is_distributed(new):
        raise DataError("sample needs its rows in memory. Pass part of the Dask DataFrame, after .compute().")
    if not model.statistics.scale >= 0:
        raise DataError("the model has a coefficient for every row, so there is no posterior to draw from")


def _draw_numbers(draws: int) -> pd.Index:
    return pd.RangeIndex(draws, name="draw")


def _coefficient_table(design: Design, batches: Iterable[Array], draws: int) -> pd.DataFrame:
    count = len(design.names)
    check_memory(2.0 * draws * count, f"{draws:,} draws of {count:,} coefficients")
    values = np.hstack([(design.to_public @ batch)[design.shown] for batch in batches])
    values[design.aliased] = np.nan
    return pd.DataFrame(values, design.names, _draw_numbers(draws), copy=False)


def _group_effects(
    model: Model, new: Any, data: NewRows, terms: list[str], with_excluded: bool
) -> list[GroupEffect]:
    @cache
    def levels(key: str) -> Factor:
        if new is None:
            return Factor(data.rows.codes(key), model.recipe.levels[key])
        return model.recipe.groups(new, key).take(data.complete)

    return new_group_effects(
        model.design, model.recipe, model.posterior, data.rows, terms, levels, with_excluded
    )


def _placed(state: FitState, table: Table | None, data: NewRows) -> tuple[NewRows, Places]:
    """Place the rows among the correlated errors."""
    if table is not None:
        return placed(state.model, table, data)
    errors = require_training(state.training).errors
    assert isinstance(errors, Correlation)
    return data, errors.places()


def _correlated_responses(model: Model, etas: Array, weights: Array, scores: Array) -> Array:
    """Turn normal scores, with a column for each draw of the linear predictors, into responses."""
    warn_if_coarse(model, etas.mean(axis=0), weights)
    family, scale = model.family, model.statistics.scale
    values = score_quantile(
        family, etas.reshape(-1, 1), None, np.tile(weights, len(etas)), scale, scores.T.ravel()
    )
    return values.reshape(etas.shape)


def _responses(
    model: Model, rows: Rows, places: Places | None, etas: Array, weights: Array, rng: np.random.Generator
) -> Array:
    """Simulate a response from each draw of the linear predictors. Rows that have `places` are correlated."""
    if model.process and places is not None:
        scores = np.hstack(list(error_draws(model.process, places, rng, len(etas))))
        return _correlated_responses(model, etas, weights, scores)
    family = model.family
    values = np.empty((*etas.shape[:2], len(family.response_names) or 1))
    for member, own, scale in members_of(family, rows, model.statistics.scale):
        for simulated, eta in zip(values, etas, strict=True):
            draws = response_draws(member, eta[own], weights[own], scale, rng)
            simulated[own] = draws.reshape(-1, values.shape[2])
    if count := int(np.isnan(values).sum()):
        warn(
            f"{count:,} of the simulated responses are NaN, because the {family.link.name} link gave no "
            f"mean that the {family.name} family allows. The log or logit link always would."
        )
    return values
