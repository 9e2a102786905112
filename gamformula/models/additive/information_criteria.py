"""AIC and BIC, and the degrees of freedom that they charge."""

import numpy as np

from gamformula.models.additive.state import FitState


def aic(state: FitState) -> float:
    """Return 2 df - 2 log L."""
    return 2 * (likelihood_df(state) - state.model.statistics.loglik)


def bic(state: FitState) -> float:
    """Return log(n) df - 2 log L."""
    statistics = state.model.statistics
    return float(np.log(statistics.nobs)) * likelihood_df(state) - 2 * statistics.loglik


def likelihood_df(state: FitState) -> float:
    """Count the effective coefficients, and every other parameter of the likelihood that was estimated."""
    model = state.model
    df = state.corrected_edf + model.family.parameter_count + model.has_free_scale + model.correlation_df
    df += model.statistics.design_df
    if state.derived.corrected_covariance is None:
        return df
    # The corrected covariance, like the plain one, takes no account of shape constraints.
    return df - float(model.posterior.constrained_df.sum())
