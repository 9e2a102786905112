"""`effect` and `difference` for gam, lm and glm."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose, listing, suggest, warn
from gamformula.families import LINKS
from gamformula.formula.lags import axis_of
from gamformula.inference.averaging import WithGuesses
from gamformula.inference.covariates import names_of
from gamformula.inference.effects import BAND_COLUMNS, Estimator
from gamformula.inference.functions import TermFunction, term_function
from gamformula.inference.tables import denominators
from gamformula.inference.term_contrasts import TermContrasts
from gamformula.models.additive.coefficients import coef
from gamformula.models.additive.cox_formula import strata_columns
from gamformula.models.additive.model import Model
from gamformula.models.additive.ratios import require_ratio
from gamformula.models.additive.state import FitState
from gamformula.models.additive.term_names import find_one_term, short_name_matches, term_groups
from gamformula.models.output import check_level


def effect(
    state: FitState,
    term: str | None,
    *,
    at: Any,
    derivative: int,
    along: str | None,
    level: float,
    simultaneous: bool,
    scale: str,
    reference: Any,
    cumulative: bool,
    with_mean: bool,
    unconditional: bool | None,
) -> pd.DataFrame:
    """Tabulate a term or a derivative of it, or else every term."""
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean, scale)
    order = _order(derivative, along)
    if term is not None:
        function = named_function(state, term)
        function = function.cumulative() if cumulative else function
        return for_terms(estimator, state.model, [function], reference).effect(function, at, order, along)
    if order:
        raise FormulaError("a derivative is that of one term. Name it, as in effect('s(x)', derivative=1).")
    if cumulative:
        raise FormulaError(
            "a sum over lags is that of one term. Name it, as in effect('dl(x)', cumulative=True)."
        )
    functions = all_functions(state, term_groups(state.model.design))
    if not functions:
        raise FormulaError("the model has no term but an intercept")
    estimator = for_terms(estimator, state.model, functions, reference)
    if reference is not None:
        estimator = replace(estimator, terms=replace(estimator.terms, apart=True))
    return _long_table(estimator, functions, at)


def _long_table(estimator: Estimator, functions: list[TermFunction], at: Any) -> pd.DataFrame:
    """Stack the terms' tables. Each takes every combination of the values that `at` gives its covariates."""
    if not (at is None or isinstance(at, Mapping)):
        raise FormulaError(
            "with no term named, `at` must be a dict of values by covariate, as in {'age': [20, 40]}"
        )
    values = {name: own if pd.api.types.is_list_like(own) else [own] for name, own in (at or {}).items()}
    _check_covariates("at", values, functions)
    tables = []
    for function in functions:
        own = {
            name: values[name] for name in values if name in names_of(function.covariates, function.recipe)
        }
        points = (
            pd.MultiIndex.from_product(list(own.values()), names=list(own)).to_frame(index=False)
            if own
            else None
        )
        tables.append(estimator.effect(function, points, 0, None))
    stacked = pd.concat(tables, ignore_index=True)
    labels = np.repeat([function.label for function in functions], [len(table) for table in tables])
    stacked.insert(0, "term", labels, allow_duplicates=True)
    stacked = pd.concat([stacked.drop(columns=BAND_COLUMNS), stacked[BAND_COLUMNS]], axis=1)
    stacked.attrs = {
        "df": min(table.attrs["df"] for table in tables),
        "multiple": max(table.attrs["multiple"] for table in tables),
    }
    return stacked


def for_terms(estimator: Estimator, model: Model, functions: list[TermFunction], reference: Any) -> Estimator:
    """Check that some terms have any ratios that are wanted, and read the reference for them."""
    for function in functions if estimator.ratios else ():
        require_ratio(model, function.predictor, 'scale="ratio"')
    if reference is None:
        return estimator
    if estimator.links and not estimator.ratios:
        raise FormulaError(
            '`reference` goes with scale="link" or "ratio". For differences in the mean, use compare().'
        )
    if not isinstance(reference, Mapping | pd.Series):
        # Any lagged terms claim it, since they need one. A number's transform has two scales, and so two names.
        firsts = {
            name
            for function in [function for function in functions if function.has_lags] or functions
            for own in [own for own in function.covariates if own.lags is None][:1]
            for name in ([own.name] if own.levels else names_of([own], model.recipe))
        }
        if not firsts:
            raise FormulaError("there is no covariate left for `reference` to set here. Leave it out.")
        if len(firsts) > 1:
            raise FormulaError(
                f"say which of {listing(sorted(firsts))} `reference` is for, as in "
                f"{{{min(firsts, key=len)!r}: {reference!r}}}"
            )
        reference = {firsts.pop(): reference}
    reference = dict(reference)
    _check_covariates("reference", reference, functions)
    for name, value in reference.items():
        if name in strata_columns(model.recipe):
            raise FormulaError(
                f"each stratum has its own baseline hazard, so no value of {name!r} is a reference for the others. "
                "Leave it out of `reference`, and each is compared with itself."
            )
        if pd.api.types.is_list_like(value):
            raise FormulaError(f"`reference` takes one value of {name}, not {value!r}")
    return replace(estimator, reference=reference)


def _check_covariates(argument: str, names: Iterable[str], functions: list[TermFunction]) -> None:
    known = sorted(
        {name for function in functions for name in names_of(function.covariates, function.recipe)}
    )
    for name in names:
        if name not in known:
            raise FormulaError(
                f"`{argument}` names {name!r}, but the covariates here are {listing(known, 10)}.{suggest(name, known)}"
            )


def all_functions(state: FitState, groups: list[list[str]]) -> list[TermFunction]:
    """List the terms that can be shown, and warn of any others."""
    functions = []
    for labels in groups:
        try:
            functions.append(estimable_function(state, labels))
        except FormulaError as problem:
            warn(f"{labels[0]} is not shown: {problem}")
    return functions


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
    unconditional: bool | None,
) -> pd.DataFrame:
    """Tabulate the differences in a term between levels of its factor."""
    function = _function_with_factor(state, term)
    if not function.parametric:
        function = estimable_function(state, list(function.source.labels))
    estimator = make_estimator(state, level, simultaneous, unconditional, with_mean=False, scale="link")
    order = _order(derivative, along)
    return estimator.difference(function, (first, second), at, order, along, main_effect)


def make_estimator(
    state: FitState, level: float, simultaneous: bool, unconditional: bool | None, with_mean: bool, scale: str
) -> Estimator:
    """Check the arguments that shape a band, and gather what it takes to estimate any term with one."""
    model, derived = state.model, state.derived
    design, family, df = model.design, model.family, model.statistics.test_df
    check_level(level)
    dfs = denominators(model.posterior, design, derived.satterthwaite) if derived.satterthwaite else {}
    scale = choose("scale", scale, ("link", "response", "ratio"))
    links = [LINKS["log"]] * family.predictors if scale == "ratio" else None
    if scale == "response":
        if not family.outputs_are_linked:
            raise FormulaError(
                f"in the {family.name} family the response is not a link's inverse of one predictor. "
                'Use scale="link", or predict() on a grid.'
            )
        links = list(family.outputs.values())
    terms = TermContrasts(
        design=design,
        covariance=state.column_covariance(bool(unconditional)),
        gram=lambda: derived.gram,
        information=model.posterior.information,
        margins=lambda: WithGuesses(derived.margins, design.layout, derived.ranges),
        separated=model.separated,
        rows=model.statistics.nobs,
    )
    takes_smoothness_as_known = unconditional is not None and not unconditional
    band_covariance = cache(lambda: design.to_columns.congruent(state.band_covariance))
    return Estimator(
        terms=terms,
        coefficients=model.column_coefficients,
        band_covariance=None if takes_smoothness_as_known else band_covariance,
        level=level,
        df=lambda label: dfs.get(label, df),
        simultaneous=simultaneous,
        with_mean=with_mean,
        links=links,
        ratios=scale == "ratio",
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
    return {axis_of(model.recipe.uses[key].node).label for key in model.design.layout.needs(labels)}


def _numeric_names(function: TermFunction) -> set[str]:
    return {function.covariates[at].node.label for at in function.numeric}


def _order(derivative: Any, along: str | None) -> int:
    if not (pd.api.types.is_scalar(derivative) and derivative in (0, 1, 2)):
        raise FormulaError(f"derivative must be 0, 1 or 2, not {derivative!r}")
    if along is not None and not derivative:
        raise FormulaError("`along` names the covariate of a derivative. Pass derivative=1 or 2 with it.")
    return int(derivative)
