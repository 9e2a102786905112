"""`sample` for gam, lm and glm."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.design.terms import Design
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.formula.rows import NewRows, Rows
from gamformula.formula.values import Factor
from gamformula.inference.members import members_of, responses_of
from gamformula.inference.new_groups import GroupEffect, new_group_effects
from gamformula.inference.sampling import coefficient_draws, predictor_draws, response_draws
from gamformula.inference.shuffle import generators
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.model import Model
from gamformula.models.additive.new_data import new_rows, new_weights
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import included_terms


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
) -> pd.DataFrame:
    """Draw coefficients from the posterior, and carry them as far towards a new response as is asked."""
    model = state.model
    design, family = model.design, model.family
    kind = choose("sample type", kind, ("mean", "link", "prediction", "coef"))
    _check_sampling(model, new, draws)
    coefficient_rng, response_rng, group_rng = generators(seed, 3)
    covariance = state.covariance(unconditional)
    batches = coefficient_draws(model.posterior.coefficients, covariance, draws, coefficient_rng)
    if kind == "coef":
        if not (new is None and exclude is None):
            raise FormulaError('type="coef" draws all the coefficients, so it takes no `new` or `exclude`')
        return _coefficient_table(design, (batch for _, batch in batches), draws)

    of_response = kind == "prediction"
    terms = included_terms(design, exclude)
    data = new_rows(
        model, state.training, new, terms, offset, with_random_slopes=of_response, with_family=kind != "link"
    )
    responses = list(family.response_names) or ["y"]
    labels = {"link": family.predictor_names, "mean": list(family.outputs), "prediction": responses}[kind]
    width = family.predictors + 3 * len(labels)
    check_memory(float(width) * draws * len(data.index), f"{draws:,} draws for {len(data.index):,} rows")

    values = predictor_draws(design, data.rows, terms, batches, draws)  # by draw, row and predictor
    for effect in _group_effects(model, new, data, terms, with_excluded=of_response):
        effect.add_draws(values, group_rng)
    if kind == "mean":
        values = np.array([responses_of(family, data.rows, eta) for eta in values])
    elif of_response:
        _warn_of_correlation(model, data)
        prior_weights = new_weights(model, state.training, new, data, weights)
        values = _new_responses(model, data.rows, values, prior_weights, response_rng)

    columns = _draw_numbers(draws)
    if len(labels) > 1:
        columns = pd.MultiIndex.from_product([labels, columns])
    values = data.spread(values.transpose(1, 2, 0).reshape(len(data.rows), len(columns)))
    if of_response:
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


def _warn_of_correlation(model: Model, data: NewRows) -> None:
    if model.correlation and len(data.rows) > 1:
        warn(
            "new responses are drawn without the correlation of the model's errors. Each row's draws are "
            "right, but not those of a total or difference over rows."
        )


def _new_responses(model: Model, rows: Rows, etas: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Simulate a response from each draw of the linear predictors."""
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
