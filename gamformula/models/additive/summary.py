"""The tables of tests: R's summary, and the tests of nonlinearity."""

from dataclasses import replace

import pandas as pd

from gamformula.inference.bar_terms import group_covariances
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.inference.tables import SummaryTests, with_intervals
from gamformula.models.additive.hypotheses import coefficient_ratio_name
from gamformula.models.additive.random_effects import prior_scale
from gamformula.models.additive.state import FitState
from gamformula.report.summary import Summary


def full_summary(state: FitState, exponentiate: bool = False) -> Summary:
    """Return the tests, and the variances of any bar terms."""
    model, tests, ratio = state.model, summary_tests(state), None
    if exponentiate:
        ratio = coefficient_ratio_name(model)
        ratios = with_intervals(tests.parametric, model.statistics.test_df, 0.95, exponentiate=True)
        tests = tests._replace(parametric=ratios)
    summary = Summary(
        kind=model.kind,
        formula=model.formula,
        family=model.family.title,
        link=model.family.link_names,
        tests=tests,
        statistics=model.statistics,
        remarks=model.remarks,
        warnings=model.warnings,
        ratio=ratio,
    )
    if not model.design.by_level:
        return summary
    scale = prior_scale(state)
    covariances = tuple(group_covariances(model.design, model.posterior, scale))
    return replace(
        summary, covariances=covariances, residual_variance=scale if model.has_free_scale else None
    )


def summary_tests(state: FitState) -> SummaryTests:
    """Test each coefficient, parametric term and smooth."""
    model = state.model
    return SummaryTests.of(
        model.posterior, model.design, model.statistics.test_df, state.derived.satterthwaite
    )


def nonlinearity(state: FitState) -> pd.DataFrame:
    """Test each smooth against a straight line or a plane."""
    model = state.model
    return nonlinearity_table(
        model.posterior, model.design, model.statistics.test_df, state.derived.satterthwaite
    )
