"""Survival curves from a Cox model."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.errors import DataError, FormulaError, Unsuitable, warn
from gamformula.families import CoxPH
from gamformula.families.cox import Baseline
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NewRows, Rows
from gamformula.formula.table import Table
from gamformula.formula.values import as_numeric
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.cox_formula import strata_key
from gamformula.models.additive.new_data import new_rows
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import included_terms
from gamformula.models.output import critical_value
from gamformula.parallel import split_rows

_COPIES = 16  # how many arrays with an entry per row and time are held at once
_RUN_NUMBERS = 2**21


def survival_curves(
    state: FitState, new: Any, *, times: Any, level: float, exclude: Any, unconditional: bool, offset: Any
) -> pd.DataFrame:
    """Tabulate S(t) = exp(-H(t)) for each row and time, with an interval that is symmetric in log H."""
    model = state.model
    if not isinstance(model.family, CoxPH):
        raise FormulaError(f'survival curves need family="cox.ph"; this model is {model.family.name}')
    if is_distributed(new):
        raise DataError("survival curves need rows in memory. Pass new.compute().")
    baseline = model.family.baseline
    multiple = critical_value(level, model.statistics.test_df)
    times_given = times is not None
    times = read_times(times) if times_given else np.unique(baseline.times)
    terms = included_terms(model.design, exclude)
    data = new_rows(model, state.training, new, terms, offset)
    count = len(data.index)
    check_memory(_COPIES * float(count) * len(times), f"{count:,} curves at {len(times):,} `times`")

    strata = _strata(model.recipe, new, data)
    if times_given:
        warn_beyond_follow_up(baseline.ends[strata[strata >= 0]], times.max())
    hazard, log_error = _cumulative_hazard(state, baseline, data.rows, strata, times, terms, unconditional)
    hazard[strata < 0] = np.nan
    survival, log_hazard = np.exp(-hazard), np.log(hazard)
    quantities = {
        "survival": survival,
        "se": survival * hazard * log_error,
        "lower": np.exp(-np.exp(log_hazard + multiple * log_error)),
        "upper": np.exp(-np.exp(log_hazard - multiple * log_error)),
    }
    places = {"row": data.index.to_flat_index().repeat(len(times)), "time": np.tile(times, count)}
    return pd.DataFrame(places | {name: data.spread(values).ravel() for name, values in quantities.items()})


def _strata(recipe: Recipe, new: Any, data: NewRows) -> Array:
    """Return each complete row's stratum, or -1 if that is missing."""
    key = strata_key(recipe)
    if not key:
        return np.zeros(len(data.rows), dtype=np.intp)
    own = data if new is None else recipe.apply(new, [key], None, False)
    codes = own.spread(own.rows.codes(key))[data.complete]
    return np.where(np.isnan(codes), -1, codes).astype(np.intp)


def warn_beyond_follow_up(ends: Array, latest: float) -> None:
    """Warn if the latest time asked for is after some stratum's follow-up."""
    if (ends < latest).any():
        warn(
            f"`times` reaches {latest:g}, but follow-up ended at {ends.min():g}. "
            "The curves are only held level beyond that."
        )


def _cumulative_hazard(
    state: FitState,
    baseline: Baseline,
    rows: Rows,
    strata: Array,
    times: Array,
    terms: list[str],
    unconditional: bool,
) -> tuple[Array, Array]:
    """Return the cumulative hazard and the standard error of its log, by row and time.

    For a row x, var log H(t) = v(t) + (x - m(t))ᵀ V (x - m(t)), where v is the baseline's own variance,
    m the mean row of the risk sets up to t, and V the coefficients' covariance.
    """
    design = state.model.design
    covariance = design.to_columns.congruent(state.covariance(unconditional))
    columns = design.to_columns @ state.model.posterior.coefficients
    hazard, variance = np.zeros((2, len(rows), len(times)))
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        matrix = design.layout.matrices(rows.take(own), set(terms))[0][0]
        steps = baseline.steps(np.full(len(times), stratum), times)
        hazard[own] = baseline.cumulative(steps, (rows.offset[own] + matrix.matvec(columns))[:, None])

        centred = matrix.values()
        centred[:, : baseline.centres.shape[1]] -= baseline.centres[stratum]
        matrix = matrix.with_values(centred)
        of_rows = matrix.row_quadratic(covariance, matrix)[:, None]
        begun = np.flatnonzero(steps >= 0)
        for run in (
            split_rows(len(begun), max(_RUN_NUMBERS // max(covariance.size, 1), 1)) if len(begun) else ()
        ):
            at = begun[run]
            means = baseline.mean_rows(steps[at])
            images = (covariance @ means.T).T
            across = np.column_stack([matrix.matvec(image) for image in images])
            of_steps = baseline.variance[steps[at]] + np.sum(images * means, axis=1)
            variance[np.ix_(own, at)] = of_steps + of_rows - 2 * across
    return hazard, np.sqrt(np.maximum(variance, 0))


def read_times(times: Any) -> Array:
    """Read the `times` argument. Durations are days."""
    try:
        values = as_numeric(Table({"times": pd.Series(times)}).column("times")).values
    except (Unsuitable, ValueError, TypeError):
        raise FormulaError(f"`times` must be a number or a list of numbers, not {times!r}") from None
    if not len(values):
        raise FormulaError("`times` must be finite and not negative, but it is empty")
    unusable = values[~(np.isfinite(values) & (values >= 0))]
    if len(unusable):
        raise FormulaError(f"`times` must be finite and not negative, but it has {unusable[0]:g}")
    return values
