"""The tables of tests: R's summary, and the tests of nonlinearity."""

from dataclasses import replace

import pandas as pd

from gamformula.inference import tables
from gamformula.inference.bar_terms import group_covariances
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.models.additive.hypotheses import coefficient_ratio_name
from gamformula.models.additive.random_effects import prior_scale
from gamformula.models.additive.state import FitState
from gamformula.report.summary import Summary


def full_summary(state: FitState, exponentiate: bool = False) -> Summary:
    """Return the tests, and the variances of any bar terms."""
    model = state.model
    tests = summarise(state)
    if exponentiate:
        ratio = coefficient_ratio_name(model)
        ratios = tables.with_intervals(tests.parametric, model.statistics.test_df, 0.95, exponentiate=True)
        tests = replace(tests, parametric=ratios, ratio=ratio)
    if not model.design.by_level:
        return tests
    scale = prior_scale(state)
    covariances = tuple(group_covariances(model.design, model.posterior, scale))
    return replace(tests, covariances=covariances, residual_variance=scale if model.has_free_scale else None)


def summarise(state: FitState) -> Summary:
    """Test each coefficient, parametric term and smooth."""
    model = state.model
    inputs = (model.posterior, model.design, model.statistics.test_df, state.derived.satterthwaite)
    return Summary(
        kind=model.kind,
        formula=model.formula,
        family=model.family.title,
        link=model.family.link_names,
        parametric=tables.parametric_table(*inputs),
        terms=tables.term_tests(*inputs).frame(),
        smooths=tables.smooth_tests(*inputs).frame(),
        statistics=model.statistics,
        remarks=model.remarks,
        warnings=model.warnings,
    )


def nonlinearity(state: FitState) -> pd.DataFrame:
    """Test each smooth against a straight line or a plane."""
    model = state.model
    return nonlinearity_table(
        model.posterior, model.design, model.statistics.test_df, state.derived.satterthwaite
    )
