"""The estimated coefficients, their covariance and the smoothing parameters, under R's names."""

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError
from gamformula.inference.variance import component_table
from gamformula.matrix import Full
from gamformula.memory import check_memory
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState
from gamformula.models.output import critical_value


def coef(model: Model) -> pd.Series:
    """Return the public coefficients, with NaN for the aliased ones."""
    design = model.design
    values = (design.to_public @ model.posterior.coefficients)[design.shown]
    return pd.Series(np.where(design.aliased, np.nan, values), design.names, name="coef")


def cov(state: FitState, unconditional: bool) -> pd.DataFrame:
    """Return the covariance matrix of the public coefficients."""
    design = state.model.design
    count = len(design.names)
    check_memory(4.0 * count**2, f"the covariance matrix of {count:,} coefficients")
    public = design.to_public.congruent(Full(state.covariance(unconditional).toarray()))
    values = public.toarray()[np.ix_(design.shown, design.shown)]
    values = (values + values.T) / 2
    values[design.aliased] = values[:, design.aliased] = np.nan
    return pd.DataFrame(values, design.names, design.names)


def smoothing_parameters(model: Model) -> pd.Series:
    """Return the given smoothing parameters and the estimated ones together, on mgcv's scale."""
    design = model.design
    sp = pd.Series(design.sp, dtype=float, name="sp")
    estimated = sp.isna().to_numpy()
    sp[estimated] = design.penalty.smoothing_parameters(model.posterior.log_sp) * design.sp_unit
    return sp


def variance_components(state: FitState, level: float) -> pd.DataFrame:
    """Tabulate the estimated smoothing parameters as standard deviations."""
    model = state.model
    multiple = critical_value(level, np.inf)
    if not model.design.estimated:
        raise FormulaError(
            "variance components come from estimated smoothing parameters, and this model has none"
        )
    errors = state.derived.component_errors
    return component_table(model.design, model.posterior, errors, not model.has_free_scale, multiple)
