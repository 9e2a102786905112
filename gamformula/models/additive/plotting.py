"""`plot` for gam, lm and glm, and the tables that it draws."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, warn
from gamformula.inference.effects import Estimator
from gamformula.inference.functions import TermFunction
from gamformula.inference.panels import Panel, Quantity, term_panels, with_residuals
from gamformula.models.additive.effects import all_functions, estimable_function, for_terms, make_estimator
from gamformula.models.additive.model import Model
from gamformula.models.additive.ratios import require_ratio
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
    reference: Any,
    residuals: bool,
    rug: bool,
    level: float,
    simultaneous: bool,
    with_mean: bool,
    unconditional: bool | None,
    too_far: float,
    ax: Any,
) -> "Figure":
    """Draw each term in a panel."""
    from gamformula.report.plots.canvas import sample_rows
    from gamformula.report.plots.terms import draw_terms

    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    estimator, panels = _panels(state, estimator, terms, reference, too_far)
    if residuals:
        chosen = sample_rows(state.model.statistics.nobs)
        panels = _with_partial_residuals(state, estimator, panels, chosen)
    return draw_terms(panels, [_quantity(state.model, estimator, panel.term) for panel in panels], rug, ax)


def plot_data(
    state: FitState,
    terms: Any,
    *,
    scale: str,
    reference: Any,
    level: float,
    simultaneous: bool,
    with_mean: bool,
    unconditional: bool | None,
    too_far: float,
) -> dict[str, pd.DataFrame]:
    """Return the table behind each panel."""
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    return {panel.name: panel.table for panel in _panels(state, estimator, terms, reference, too_far)[1]}


def _panels(
    state: FitState, estimator: Estimator, terms: Any, reference: Any, too_far: float
) -> tuple[Estimator, list[Panel]]:
    """Lay the terms out. Also return the estimator, with the reference."""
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
    estimator = for_terms(estimator, state.model, functions, reference)
    return estimator, [
        panel for function in functions for panel in term_panels(estimator, function, rows, too_far)
    ]


def _default_functions(state: FitState) -> list[TermFunction]:
    """List the terms that can be drawn, and warn of any others."""
    groups = term_groups(state.model.design)
    if len(groups) > _MOST_TERMS:
        warn(f"only the first {_MOST_TERMS} of {len(groups):,} terms are shown. Choose with `terms`.")
    return all_functions(state, groups[:_MOST_TERMS])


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


def _quantity(model: Model, estimator: Estimator, term: TermFunction) -> Quantity:
    """Say what a term's panels show."""
    reference = estimator.with_own_reference(term).reference_of(term)
    against = ", ".join(f"{name} = {value}" for name, value in reference.items())
    if not estimator.links or term.is_linked_only(estimator.ratios):
        return Quantity(f"Difference from {against}" if against else "Partial effect", "link")
    if estimator.ratios:
        ratio = require_ratio(model, term.predictor, 'scale="ratio"')
        return Quantity(f"{ratio} against {against}" if against else ratio, "ratio")
    response = model.formula.partition("~")[0].strip()
    if model.family.response_names:
        return Quantity(f"Mean of {model.family.response_names[term.predictor]}", "response")
    return Quantity(f"{list(model.family.outputs)[term.predictor].capitalize()} of {response}", "response")
