"""What the summary of a fit says of its robust covariance."""

from dataclasses import replace

import numpy as np

from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator, has_design_effect
from gamformula.inference.robust.measure import nuisance_sources
from gamformula.inference.significance import wald_test
from gamformula.inference.statistics import Statistics
from gamformula.models.additive.stages import FitOptions


def robust_statistics(
    statistics: Statistics, options: FitOptions, design: Design, posterior: Posterior
) -> Statistics:
    """Add the figures that belong to the robust covariance."""
    estimator, sandwich = options.robust, posterior.sandwich
    assert estimator
    assert sandwich
    statistics = replace(
        statistics,
        vcov=estimator.name,
        sampling_weights=estimator.sampling_weights,
        sampling_column=estimator.sampling_column,
        clusters=min((len(margin.codes) for margin in estimator.margins), default=0),
    )
    if statistics.has_design_effect:  # the optimism of the likelihood is tr(H⁻¹(XᵀWX + Δ))
        design_df = np.vdot(posterior.inverse.block(sandwich.places), sandwich.excess)
        statistics = replace(statistics, design_df=float(design_df))
    if options.kind == "lm":
        statistics = replace(statistics, overall_wald=_overall_wald(design, posterior))
    return statistics


def _overall_wald(design: Design, posterior: Posterior) -> float:
    """Return the Wald statistic of all a linear model's coefficients but the intercept."""
    term, source = design.terms[0], design.layout.parametric[0]
    if source.last is not None or not posterior.scale > 0:
        return np.nan
    own, to_public = design.ordinary_part(term)
    rows = to_public[~term.aliased][int(source.has_intercept) :]
    return wald_test(rows, posterior.coefficients[own], posterior.covariance.block(own), np.inf).statistic


def describe_robust(estimator: Estimator, design: Design, loners: list[int]) -> tuple[list[str], list[str]]:
    """Return what the summary should say of the covariance, and any warnings."""
    layout, remarks, warnings = design.layout, [_title(estimator)], []
    if estimator.sampling_weights:
        column = f" ({estimator.sampling_column})" if estimator.sampling_column else ""
        remarks.append(f"Rows have sampling weights{column}, scaled to a mean of 1")
    if has_design_effect(estimator.name, estimator.sampling_weights):
        remarks.append(
            f"AIC {'and smoothness allow' if design.estimated else 'allows'} for the design effect"
        )
    nuisance = nuisance_sources(estimator, design)
    labels = [label for at in sorted(nuisance) for label in _nuisance_labels(layout, at)]
    if labels:
        remarks.append(
            f"There is no robust test of {listing(labels)}. Given the other terms, its errors are the model's"
        )
    if not estimator.clusterings and any(loners):
        remarks.append(
            f"Rows with a coefficient to themselves ({loners[0]:,}) have no residual, so their variance is the model's"
        )
    for margin, count in zip(estimator.margins, loners, strict=False):
        name = margin.keys[0].partition(":")[2]
        if count == len(margin.codes):
            remarks.append(
                f"Each cluster of {name} has coefficients to itself, whose errors are partly the model's"
            )
        elif count and not margin.nested & nuisance & set(layout.parametric):
            warnings.append(
                f"some coefficients are determined by a single cluster of {name} ({count:,} of {len(margin.codes):,} "
                "clusters have such), as when only one was treated. Clusters cannot show how those vary, so their "
                "errors take the rows as independent, and may be far too small. Merge any levels that occur in only "
                "one cluster."
            )
    return remarks, warnings


def _title(estimator: Estimator) -> str:
    if estimator.name == "HAC":
        return (
            "Standard errors: HAC, robust to unequal variances and to correlation along the order of the rows"
        )
    if not estimator.clusterings:
        return f"Standard errors: {estimator.name}, robust to unequal variances"
    counts = [len(margin.codes) for margin in estimator.margins]
    return (
        f"Standard errors: clustered by {estimator.name[1:]} ({' and '.join(f'{count:,}' for count in counts)} "
        f"clusters), by the jackknife; tests have {min(counts) - 1:,} degrees of freedom"
    )


def _nuisance_labels(layout: Layout, at: int) -> tuple[str, ...]:
    if at in layout.penalised:
        return layout.sources[at].labels
    source = layout.parametric[at]
    assert source.last is not None
    return (source.terms[source.last].label,)
