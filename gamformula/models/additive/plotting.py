"""`plot` for gam, lm and glm, and the tables that it draws."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, warn
from gamformula.inference.effects import Estimator
from gamformula.inference.functions import TermFunction
from gamformula.inference.panels import Panel, term_panels, with_residuals
from gamformula.models.additive.effects import estimable_function, make_estimator
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import find_named_terms, term_groups
from gamformula.models.base import require_training

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TERMS = 36


def plot(
    state: FitState,
    terms: Any,
    *,
    scale: str,
    residuals: bool,
    rug: bool,
    level: float,
    simultaneous: bool,
    with_mean: bool,
    unconditional: bool,
    too_far: float,
    ax: Any,
) -> "Figure":
    """Draw each term in a panel."""
    from gamformula.report.plots.canvas import sample_rows
    from gamformula.report.plots.terms import draw_terms

    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    panels = _panels(state, estimator, terms, too_far)
    if residuals:
        chosen = sample_rows(state.model.statistics.nobs)
        panels = _with_partial_residuals(state, estimator, panels, chosen)
    response_names = _response_names(state.model) if estimator.links else None
    return draw_terms(panels, response_names, rug, ax)


def plot_data(
    state: FitState,
    terms: Any,
    *,
    scale: str,
    level: float,
    simultaneous: bool,
    with_mean: bool,
    unconditional: bool,
    too_far: float,
) -> dict[str, pd.DataFrame]:
    """Return the table behind each panel."""
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    return {panel.name: panel.table for panel in _panels(state, estimator, terms, too_far)}


def _panels(state: FitState, estimator: Estimator, terms: Any, too_far: float) -> list[Panel]:
    if not (isinstance(too_far, Real) and too_far >= 0):
        raise FormulaError(f"too_far must be a share of the panel, such as 0.1, or 0, not {too_far!r}")
    if terms is None:
        functions = _default_functions(state)
    else:
        names = terms if pd.api.types.is_list_like(terms) else [terms]
        found = (labels for name in names for labels in find_named_terms(state.model, name))
        functions = [estimable_function(state, labels) for labels in found]
    if not functions:
        raise FormulaError("there is no term to plot, other than an intercept")
    rows = state.training.rows if state.training else None
    return [panel for function in functions for panel in term_panels(estimator, function, rows, too_far)]


def _default_functions(state: FitState) -> list[TermFunction]:
    """List the terms that can be drawn, and warn of any others."""
    groups = term_groups(state.model.design)
    if len(groups) > _MOST_TERMS:
        warn(f"only the first {_MOST_TERMS} of {len(groups):,} terms are shown. Choose with `terms`.")
    functions = []
    for labels in groups[:_MOST_TERMS]:
        try:
            functions.append(estimable_function(state, labels))
        except FormulaError as problem:
            warn(f"{labels[0]} is not shown: {problem}")
    return functions


def _with_partial_residuals(
    state: FitState, estimator: Estimator, panels: list[Panel], chosen: Any
) -> list[Panel]:
    family, training = state.model.family, require_training(state.training)
    if not family.row_sum:
        raise FormulaError(f"the {family.name} family has no working residuals to add to a term")
    _, score, information = family.derivatives(training.response.take(chosen), training.eta[chosen], True)
    working_weights = information.diagonal(axis1=1, axis2=2)
    working_residuals = np.where(working_weights > 0, score / working_weights, np.nan)
    rows = training.rows.take(chosen)
    return [with_residuals(estimator, panel, rows, working_residuals) for panel in panels]


def _response_names(model: Model) -> list[str]:
    response = model.formula.partition("~")[0].strip()
    return [f"{name.capitalize()} of {response}" for name in model.family.outputs]
