"""`effect` and `difference` for gam, lm and glm."""

from typing import Any

import pandas as pd

from gamformula.errors import FormulaError, choose, listing
from gamformula.inference.averaging import WithGuesses
from gamformula.inference.effects import Estimator
from gamformula.inference.functions import TermFunction, term_function
from gamformula.models.additive.coefficients import coef
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import find_one_term, short_name_matches, term_groups
from gamformula.models.output import critical_value


def effect(
    state: FitState,
    term: str,
    *,
    at: Any,
    derivative: int,
    along: str | None,
    level: float,
    simultaneous: bool,
    scale: str,
    with_mean: bool,
    unconditional: bool,
) -> pd.DataFrame:
    """Tabulate a term, or a derivative of it."""
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    return estimator.effect(named_function(state, term), at, _order(derivative, along), along)


def difference(
    state: FitState,
    term: str,
    *,
    first: Any,
    second: Any,
    at: Any,
    derivative: int,
    along: str | None,
    level: float,
    simultaneous: bool,
    main_effect: bool,
    unconditional: bool,
) -> pd.DataFrame:
    """Tabulate the differences in a term between levels of its factor."""
    function = _function_with_factor(state, term)
    if not function.parametric:
        function = estimable_function(state, list(function.source.labels))
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean=False, scale="link")
    order = _order(derivative, along)
    return estimator.difference(function, (first, second), at, order, along, main_effect)


def make_estimator(
    state: FitState, level: float, simultaneous: bool, unconditional: bool, with_mean: bool, scale: str
) -> Estimator:
    """Check the arguments that shape a band, and gather what it takes to estimate any term with one."""
    model, derived = state.model, state.derived
    design, family, df = model.design, model.family, model.statistics.test_df
    multiple = critical_value(level, df)
    links = None
    if choose("scale", scale, ("link", "response")) == "response":
        if not family.outputs_are_linked:
            raise FormulaError(
                f"in the {family.name} family the response is not a link's inverse of one predictor. "
                'Use scale="link", or predict() on a grid.'
            )
        links = list(family.outputs.values())
    return Estimator(
        design,
        design.to_columns @ model.posterior.coefficients,
        design.to_columns.congruent(state.covariance(unconditional)),
        lambda: derived.gram,
        model.posterior.information,
        lambda: WithGuesses(derived.margins, design.layout, derived.ranges),
        model.separated,
        model.statistics.nobs,
        level,
        df,
        multiple,
        simultaneous,
        with_mean,
        links,
    )


def named_function(state: FitState, name: Any) -> TermFunction:
    """Return the term that the user names, as a function of its covariates."""
    return estimable_function(state, find_one_term(state.model, name))


def estimable_function(state: FitState, labels: list[str]) -> TermFunction:
    """Return a term as a function of its covariates, unless all its coefficients are aliased."""
    model = state.model
    function = term_function(model.design.layout, model.recipe, labels, state.derived.ranges)
    if function.parametric:
        names = [name for term in function.source.terms if term.label in labels for name in term.names]
        if coef(model)[names].isna().all():
            raise FormulaError(
                f"{function.label} cannot be told apart from the other terms, so it has no effect of its own"
            )
    return function


def _function_with_factor(state: FitState, name: Any) -> TermFunction:
    """Resolve the term of a difference. One with no factor stands for the term that varies it by a factor."""
    try:
        candidates = [named_function(state, name)]
    except FormulaError:
        matches = short_name_matches(state.model, name) if isinstance(name, str) else []
        if not matches:
            raise
        candidates = [estimable_function(state, labels) for labels in matches]
    named = candidates[0]
    if not any(function.factors for function in candidates):
        candidates += _functions_of(state, _numeric_names(named))
    grouped = [own for own in candidates if own.factors and own.predictor == named.predictor]
    if len(grouped) > 1:
        choices = listing([own.label for own in grouped])
        raise FormulaError(f"{name} varies with a factor in several terms. Name one of {choices}.")
    return grouped[0] if grouped else named


def _functions_of(state: FitState, names: set[str]) -> list[TermFunction]:
    """List the terms whose numeric covariates are just those named."""
    model = state.model
    groups = [labels for labels in term_groups(model.design) if names <= _variable_names(model, labels)]
    functions = [estimable_function(state, labels) for labels in groups]
    return [function for function in functions if _numeric_names(function) == names]


def _variable_names(model: Model, labels: list[str]) -> set[str]:
    return {model.recipe.uses[key].node.label for key in model.design.layout.needs(labels)}


def _numeric_names(function: TermFunction) -> set[str]:
    return {function.covariates[at].node.label for at in function.numeric}


def _order(derivative: Any, along: str | None) -> int:
    if not (pd.api.types.is_scalar(derivative) and derivative in (0, 1, 2)):
        raise FormulaError(f"derivative must be 0, 1 or 2, not {derivative!r}")
    if along is not None and not derivative:
        raise FormulaError("`along` names the covariate of a derivative. Pass derivative=1 or 2 with it.")
    return int(derivative)
