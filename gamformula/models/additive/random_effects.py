"""`random_covariance` and `random_effects` for gam."""

import pandas as pd

from gamformula.errors import FormulaError
from gamformula.inference.bar_terms import group_covariances, level_table
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState


def random_covariance(state: FitState) -> dict[str, pd.DataFrame]:
    """Return each bar term's covariance matrix."""
    model = state.model
    _require_bar_terms(model)
    covariances = group_covariances(model.design, model.posterior, prior_scale(state))
    return {covariance.by_level.name: covariance.table() for covariance in covariances}


def random_effects(model: Model) -> dict[str, pd.DataFrame]:
    """Return each bar term's coefficients, with a row for each level."""
    _require_bar_terms(model)
    tables = model.design.by_level.items()
    return {by_level.name: level_table(model.design, model.posterior, term) for term, by_level in tables}


def prior_scale(state: FitState) -> float:
    """Return the scale that was estimated along with the variances: REML's or ML's own, if there is one."""
    model = state.model
    if model.has_free_scale and state.derived.component_errors is not None:
        return state.derived.component_errors[0]
    return model.posterior.scale


def _require_bar_terms(model: Model) -> None:
    if not model.design.by_level:
        raise FormulaError(
            'this model has no bar term, such as (1 | g). For s(g, bs="re"), use variance_components() and '
            'effect("s(g)").'
        )
