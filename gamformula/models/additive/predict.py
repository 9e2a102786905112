"""`predict` for gam, lm and glm."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.errors import DataError, FormulaError, choose
from gamformula.families import Family
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.rows import NewRows
from gamformula.formula.table import Table
from gamformula.inference.new_groups import new_group_covariance
from gamformula.inference.predict import (
    centred_terms,
    coded_column_means,
    linear_predictors,
    prediction_matrix,
    standard_errors,
)
from gamformula.inference.predictive import score_quantile
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.models.additive import response_scale
from gamformula.models.additive.history import (
    is_forecast,
    needs_lags,
    open_new,
    read_forecast,
    warn_if_coarse,
)
from gamformula.models.additive.model import Model, Training
from gamformula.models.additive.new_data import new_rows, new_weights
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import included_terms, term_labels
from gamformula.models.output import as_pandas, check_level, choose_interval, critical_value, with_errors
from gamformula.threads import numerics

_FEW_ROWS = 100


@dataclass(frozen=True)
class _Request:
    """The checked arguments of `predict`, with all that they need of a fit besides its model.

    Attributes
    ----------
    kind, interval : str
    terms : frozenset of str
        Those that are not excluded.
    multiple : float
        The interval's half-width in standard errors.
    covariance : Symmetric or None
        In the layout's columns, if standard errors are wanted.
    centring_gram : Symmetric or None
        XᵀX, if terms are to be centred as R's `lm` and `glm` centre them.
    offset, weights, probs
        As the user gave them.
    """

    kind: str
    interval: str | None
    terms: frozenset[str]
    multiple: float
    covariance: Symmetric | None
    centring_gram: Symmetric | None
    offset: Any
    weights: Any
    probs: Any


def predict(
    state: FitState,
    new: Any,
    *,
    kind: str,
    se: bool,
    interval: str | None,
    level: float,
    exclude: str | Iterable[str] | None,
    unconditional: bool,
    offset: Any,
    weights: Any,
    probs: Any,
    history: Any,
) -> Any:
    """Predict for a table in memory, lazily for one on Dask, or for the training rows."""
    model = state.model
    kind = choose("prediction type", kind, ("response", "link", "terms", "lpmatrix", "quantile"))
    interval = choose_interval(interval)
    _check_combination(model.family, kind, se, interval, probs)
    lazy = is_distributed(new)
    if lazy and not all(value is None or np.isscalar(value) for value in (offset, weights)):
        raise DataError("with a Dask DataFrame, `offset` and `weights` must be column names or numbers")
    check_level(level)
    multiple = critical_value(level, model.statistics.test_df) if interval else 0.0
    terms = (
        model.design.layout.labels if exclude is None else frozenset(included_terms(model.design, exclude))
    )
    table = None if lazy and history is None else open_new(model, new, history, offset, weights)

    # A few rows are not worth the time that it takes to move BLAS's threads.
    is_small = table is not None and history is None and len(table) <= _FEW_ROWS
    with np.errstate(all="ignore") if is_small else numerics():
        covariance = state.column_covariance(unconditional) if se or interval else None
        centred = kind == "terms" and model.kind != "gam" and INTERCEPT in model.design.layout.labels
        gram = state.derived.gram if centred else None
        request = _Request(kind, interval, terms, multiple, covariance, gram, offset, weights, probs)
        if lazy:
            return _predict_lazily(model, request, new)
        return _predict_table(model, state.training, request, table)


def _check_combination(family: Family, kind: str, se: bool, interval: str | None, probs: Any) -> None:
    on_response_scale = kind == "response" or (kind == "link" and family.linear)
    if interval == "prediction" and not on_response_scale:
        raise FormulaError('a prediction interval is for a new response, so it needs type="response"')
    if kind in ("lpmatrix", "quantile") and (se or interval):
        raise FormulaError(f'type="{kind}" has no standard errors or intervals')
    if (kind == "quantile") != (probs is not None):
        raise FormulaError('type="quantile" and `probs` go together, as in type="quantile", probs=[0.1, 0.9]')
    if family.categorical and (kind == "quantile" or interval == "prediction"):
        raise FormulaError(
            f"the {family.name} family's response is a class label, which has no quantiles or "
            "prediction interval. predict() gives each class's probability."
        )


def _predict_lazily(model: Model, request: _Request, new: Any) -> Any:
    """Map over the partitions of a Dask DataFrame. The workers get the model without its data."""
    recipe = model.recipe
    if needs_lags(model, request.terms):
        raise DataError(
            "dl() takes its lags from other rows, so it needs them in memory. Pass data.compute()."
        )
    used = {*recipe.names, request.offset, request.weights}
    new = new[[name for name in new.columns if str(name) in used]]
    work = partial(_predict_partition, model, request)
    return new.map_partitions(work, meta=work(new._meta))


@numerics()
def _predict_partition(model: Model, request: _Request, part: pd.DataFrame) -> Any:
    return _predict_table(model, None, request, model.recipe.table(part))


def _predict_table(model: Model, training: Training | None, request: _Request, new: Table | None) -> Any:
    design, kind = model.design, request.kind
    data = new_rows(
        model,
        training,
        new,
        request.terms,
        request.offset,
        with_offsets=kind not in ("terms", "lpmatrix"),
        with_random_slopes=request.interval == "prediction",
        with_family=kind in ("response", "quantile"),
        with_unexposed=True,
    )
    if kind == "lpmatrix":
        matrix = prediction_matrix(design, data.rows, request.terms)
        return as_pandas(data, {"fit": matrix}, design.names)
    if kind == "terms":
        return _term_contributions(model, request, data)

    if new is not None and is_forecast(model, new):
        return _forecast(model, request, new, data)

    eta, eta_covariance = linear_predictors(
        design.layout, data.rows, model.column_coefficients, request.covariance, request.terms
    )
    eta += design.layout.offset(data.rows, request.terms)
    if kind != "quantile" and request.interval != "prediction":
        return _means_or_links(model, request, data, eta, eta_covariance)
    weights = new_weights(model, training, new, data, request.weights)
    if kind == "quantile":
        return _quantiles(model, request.probs, data, eta, weights)
    return _prediction_interval(model, request, data, eta, eta_covariance, weights)


def _forecast(model: Model, request: _Request, new: Table, data: NewRows) -> Any:
    """Predict given the residuals of the history."""
    family, scale, terms = model.family, model.statistics.scale, request.terms
    weights = new_weights(model, None, new, data, request.weights)
    data, forecast = read_forecast(model, new, data, terms, weights, request.offset, request.weights)
    eta, weights = forecast.new.eta, forecast.new.weights
    if request.kind == "quantile" or request.interval == "prediction":
        warn_if_coarse(model, eta, weights)
    if request.kind == "quantile":
        levels = _probabilities(request.probs)
        values = [
            score_quantile(family, eta, None, weights, scale, forecast.quantile_scores(p)) for p in levels
        ]
        return _quantile_table(model, request.probs, data, np.column_stack(values)[:, None])

    variances = np.zeros((len(eta), 1, 1))
    if request.covariance is not None:
        variances = forecast.variances(model.design.layout, request.covariance, terms)
    at_forecast = variances * forecast.stretch[:, None] ** 2
    if request.interval != "prediction":
        return _means_or_links(model, request, data, forecast.eta, at_forecast)
    variances = variances + _new_group_covariance(model, request, data)
    scores = forecast.interval_scores(variances, request.multiple)
    lower, upper = (score_quantile(family, eta, variances, weights, scale, own) for own in scores)
    intervals = response_scale.fitted_values(family, forecast.eta, at_forecast) | {
        "lower": lower,
        "upper": upper,
    }
    return _interval_table(model, data, {name: values[:, None] for name, values in intervals.items()})


def _means_or_links(model: Model, request: _Request, data: NewRows, eta: Array, eta_covariance: Array) -> Any:
    family, has_errors = model.family, request.covariance is not None
    multiple = request.multiple if request.interval else None
    if request.kind == "link":
        eta[data.unexposed, 0] = -np.inf
        errors = standard_errors(eta_covariance) if has_errors else None
        found = _labelled(data, with_errors(eta, errors, multiple), family.predictor_names)
    else:
        means = response_scale.means(family, data.rows, eta, eta_covariance if has_errors else None, multiple)
        found = _labelled(data, means, list(family.outputs))
    if has_errors:
        found.attrs["df"] = model.statistics.test_df
    return found


def _labelled(data: NewRows, quantities: dict[str, Array], labels: Sequence[str]) -> Any:
    """Tabulate quantities that have a column for each label, or else only one."""
    quantities = {name: data.with_zeros(values) for name, values in quantities.items()}
    if len(labels) > 1:
        return as_pandas(data, quantities, list(labels))
    return as_pandas(data, {name: values[:, 0] for name, values in quantities.items()})


def _prediction_interval(
    model: Model, request: _Request, data: NewRows, eta: Array, eta_covariance: Array, weights: Array
) -> pd.DataFrame:
    family, scale = model.family, model.statistics.scale
    covariances = eta_covariance, eta_covariance + _new_group_covariance(model, request, data)
    intervals = response_scale.prediction_intervals(
        family, data.rows, eta, covariances, weights, scale, request.multiple
    )
    return _interval_table(model, data, intervals)


def _new_group_covariance(model: Model, request: _Request, data: NewRows) -> Array:
    return new_group_covariance(
        model.design, model.recipe, model.posterior, data.rows, request.terms, request.multiple
    )


def _interval_table(model: Model, data: NewRows, intervals: dict[str, Array]) -> pd.DataFrame:
    found = _labelled(data, intervals, model.family.response_names)
    found.attrs["interval"] = "prediction"
    return found


def _quantiles(model: Model, probs: Any, data: NewRows, eta: Array, weights: Array) -> Any:
    scale, levels = model.statistics.scale, _probabilities(probs)
    values = response_scale.quantiles(model.family, data.rows, eta, weights, scale, levels)
    return _quantile_table(model, probs, data, values)


def _quantile_table(model: Model, probs: Any, data: NewRows, values: Array) -> Any:
    """Tabulate quantiles by row, response and probability."""
    names, levels = model.family.response_names, _probabilities(probs)
    if not np.ndim(probs):
        return _labelled(data, {"fit": values[:, :, 0]}, names)
    columns = pd.MultiIndex.from_product([names, levels]) if names else levels
    values = data.with_zeros(values.reshape(len(values), len(columns)))
    return pd.DataFrame(data.spread(values), data.index, columns)


def _probabilities(probs: Any) -> list[float]:
    values = np.atleast_1d(np.asarray(probs, dtype=object)).tolist()
    if not (values and all(isinstance(p, float | np.floating) and 0 < p < 1 for p in values)):
        raise FormulaError(
            f"probs must be numbers strictly between 0 and 1, such as [0.1, 0.9], not {probs!r}"
        )
    return [float(p) for p in values]


def _term_contributions(model: Model, request: _Request, data: NewRows) -> pd.DataFrame:
    design = model.design
    labels = [
        label for label in term_labels(design) if label in request.terms and not label.startswith(INTERCEPT)
    ]
    if request.centring_gram is not None:
        by_term = centred_terms(design, model.posterior, request.centring_gram, data.rows, labels)
    else:
        coefficients, covariance = model.column_coefficients, request.covariance
        by_term = [
            linear_predictors(design.layout, data.rows, coefficients, covariance, {label}) for label in labels
        ]
    values = np.zeros((len(data.rows), len(labels)))
    errors = None if request.covariance is None else np.zeros_like(values)
    sources = design.layout.sources
    predictor_of = {
        label: k
        for source, k in zip(sources, design.layout.predictors, strict=True)
        for label in source.labels
    }
    for at, (eta, eta_covariance) in enumerate(by_term):
        k = predictor_of[labels[at]]
        values[:, at] = eta[:, k] + design.layout.known_parts(data.rows, {labels[at]})[:, k]
        if errors is not None:
            errors[:, at] = standard_errors(eta_covariance)[:, k]
    multiple = request.multiple if request.interval else None
    table = as_pandas(data, with_errors(values, errors, multiple), labels)
    table.attrs["constant"] = _constant(model, request)
    return table


def _constant(model: Model, request: _Request) -> float | list[float]:
    """Return what each linear predictor has beside its terms and offsets: its intercept, and any terms' means."""
    design = model.design
    constants = [0.0] * design.layout.predictor_count
    for block in design.parametric:
        source = design.layout.parametric[block.source]
        means = np.zeros(source.width)
        if request.centring_gram is not None:
            means = coded_column_means(source, request.centring_gram)
        if source.has_intercept:
            means[0] = 1
        included = np.array(
            [term.label in request.terms for term in source.terms for _ in term.names], dtype=bool
        )
        coefficients = block.to_public @ model.posterior.coefficients[design.internal(block)]
        for k in design.layout.predictors_of(block.source):
            constants[k] += float(means[included] @ coefficients[included])
    return constants[0] if len(constants) == 1 else constants
