"""Give a fitted model its robust covariance, and say in the summary what that is."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator
from gamformula.inference.robust.measure import Loners, measure
from gamformula.inference.significance import wald_test
from gamformula.inference.statistics import Statistics
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Model
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_NOTICEABLE = 1e-3  # a share of a coefficient's variance


def with_robust_covariance(model: Model, prepared: Prepared, optimum: Optimum, options: FitOptions) -> Model:
    """Measure the covariance that the options ask for, and put it in place of the model's own."""
    estimator, design = options.robust, model.design
    assert estimator
    sandwich, loners = measure(
        estimator, optimum.problem, prepared.data, design, model.posterior, model.separated
    )
    posterior = replace(model.posterior, sandwich=sandwich)
    remarks, warnings = _describe(estimator, design, posterior, loners)
    if options.allows_for_design and design.estimated:
        remarks.insert(1, "Smoothness allows for each term's design effect")
    return replace(
        model,
        family=hooks_for(model.family).with_robust_errors(prepared, optimum, estimator, posterior),
        posterior=posterior,
        statistics=_statistics(model, estimator, posterior),
        remarks=(*model.remarks, *remarks),
        warnings=(*model.warnings, *warnings),
    )


def _statistics(model: Model, estimator: Estimator, posterior: Posterior) -> Statistics:
    """Add the figures that belong to the robust covariance."""
    sandwich = posterior.sandwich
    assert sandwich
    statistics = replace(
        model.statistics,
        vcov=estimator.name,
        sampling_weights=estimator.sampling_weights,
        sampling_column=estimator.sampling_column,
        clusters=min((len(margin.codes) for margin in estimator.margins), default=0),
    )
    if statistics.has_design_effect:  # the optimism of the likelihood is tr(H⁻¹(XᵀWX + Δ))
        design_df = np.vdot(posterior.inverse.block(sandwich.places), sandwich.excess)
        statistics = replace(statistics, design_df=float(design_df))
    if model.kind == "lm":
        statistics = replace(statistics, overall_wald=_overall_wald(model.design, posterior))
    return statistics


def _overall_wald(design: Design, posterior: Posterior) -> float:
    """Return the Wald statistic of all a linear model's coefficients but the intercept."""
    term, source = design.terms[0], design.layout.parametric[0]
    if source.last is not None or not posterior.scale > 0:
        return np.nan
    own, to_public = design.ordinary_part(term)
    rows = to_public[~term.aliased][int(source.has_intercept) :]
    covariance = posterior.for_test_of(len(rows)).covariance.block(own)
    return wald_test(rows, posterior.coefficients[own], covariance, np.inf).statistic


def _describe(
    estimator: Estimator, design: Design, posterior: Posterior, loners: list[Loners]
) -> tuple[list[str], list[str]]:
    """Return what the summary should say of the covariance, and any warnings."""
    layout, remarks, warnings = design.layout, [_title(estimator)], []
    if estimator.sampling_weights:
        column = f" ({estimator.sampling_column})" if estimator.sampling_column else ""
        remarks.append(f"Rows have sampling weights{column}, scaled to a mean of 1")
    nuisance = frozenset(layout.eliminated) | estimator.nested.intersection(layout.penalised)
    labels = [label for at in sorted(nuisance) for label in _nuisance_labels(layout, at)]
    if labels:
        remarks.append(
            f"There is no robust test of {listing(labels)}. Given the other terms, the model's errors are used"
        )
    if not estimator.clusterings and loners and loners[0].number:
        remarks.append(f"Rows that leave no residual ({loners[0].number:,}) are given the model's variance")
    for margin, own in zip(estimator.margins, loners, strict=False):
        for label, size in _lone_terms(design, posterior, own):
            if size >= len(margin.codes) - 1:
                remarks.append(
                    f"{label} has coefficients for each cluster, whose errors are partly the model's"
                )
                continue
            warnings.append(
                f"{label} rests on a single cluster of {margin.name}, as when only one was treated. Clusters cannot "
                "show how it varies, so its errors take that cluster's rows as independent, and may be far too small. "
                "Merge any levels that occur in only one cluster."
            )
    return remarks, warnings


def _lone_terms(design: Design, posterior: Posterior, loners: Loners) -> Iterator[tuple[str, int]]:
    """Yield the parametric terms that owe some variance to the loners, each with its number of coefficients."""
    assert posterior.sandwich
    for block in design.parametric if loners.number else ():
        source = design.layout.parametric[block.source]
        own, to_public = design.ordinary_part(block)
        at = np.searchsorted(posterior.sandwich.places, np.arange(own.start, own.stop))
        part, whole = (
            np.einsum("ij,ij->i", to_public @ inverse, to_public)
            for inverse in (loners.inverse[np.ix_(at, at)], posterior.inverse.block(own))
        )
        is_lone = (part > _NOTICEABLE * whole) & ~block.aliased
        for term, places in zip(source.terms, source.places, strict=True):
            if term.parts and is_lone[places].any():
                yield term.label, len(places)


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
    return (layout.sources[at].sparse_label,)
