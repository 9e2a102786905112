"""Smoothing parameters as variance components: each is the scale over the variance of its term's prior."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gamformula.design.terms import Design
from gamformula.fit.covariance_penalty import covariance_entries
from gamformula.fit.iterate import Iterate
from gamformula.fit.uncertainty import parameter_root, scale_profile
from gamformula.inference.bar_terms import GroupCovariance, group_covariances
from gamformula.inference.posterior import Posterior
from gamformula.inference.tables import table
from gamformula.linalg import Array

Interval = tuple[float, ...]  # an estimate and its two ends


def likelihood_uncertainty(best: Iterate, hessian: Array) -> tuple[float, Array]:
    """Return REML's or ML's own scale, and the standard error of each component's log, the scale's last.

    A component's log standard deviation is (log φ - log λ) / 2. For a correlation the standard error is that of
    Fisher's z, which does not involve the scale.
    """
    profile = scale_profile(best)
    jacobian, are_variances = best.surrogate.criterion.penalty.components(best.log_sp)
    with_scale = np.append(are_variances, True)
    gradients = np.outer(with_scale, profile.gradient)
    gradients[: len(jacobian), : len(jacobian)] += jacobian
    variances = np.sum((gradients @ parameter_root(hessian)) ** 2, axis=1) + with_scale * profile.noise
    return profile.scale, np.sqrt(variances) / 2


def component_table(
    design: Design,
    posterior: Posterior,
    likelihood: tuple[float, Array] | None,
    scale_known: bool,
    multiple: float,
) -> pd.DataFrame:
    """Return the standard deviation behind each estimated smoothing parameter, and any estimated scale."""
    scale, errors = likelihood or (posterior.scale, np.full(len(design.estimated) + 1, np.nan))
    margins = dict(zip(design.estimated, multiple * errors, strict=False))
    sp = dict(zip(design.estimated, np.exp(posterior.log_sp), strict=True))
    for name, floor in design.min_sp.items():
        sp[name] += floor / design.sp_unit
    shared = zip(design.shared_parameters, design.smoothing.weights, strict=True)
    rescalings = {name: _rescaling(design, weights) for name, weights in shared}
    for part in design.own_penalties:
        rescalings |= zip(part.parameters, part.penalty.rescalings, strict=True)
    of_bars: dict[str, tuple[str, Interval]] = {}
    for covariance in group_covariances(design, posterior, scale):
        own = design.own_penalty(covariance.label)
        names = own.parameters if own else (covariance.label,)
        if names[0] in margins:
            of_bars |= zip(names, _bar_components(covariance, [margins[name] for name in names]), strict=True)

    rows: dict[str, Interval] = {}
    for name in design.estimated:
        if name in of_bars:
            rows.update([of_bars[name]])
            continue
        rows[name] = _deviation_interval(np.sqrt(scale / (sp[name] * rescalings[name])), margins[name])
    if not scale_known:
        rows["scale"] = _deviation_interval(np.sqrt(scale), multiple * errors[-1])
    return table(rows, ["std_dev", "lower", "upper"])


def _deviation_interval(deviation: float, margin: float) -> Interval:
    """Return an interval that is symmetric in the logarithm."""
    return deviation, deviation / np.exp(margin), deviation * np.exp(margin)


def _bar_components(covariance: GroupCovariance, margins: Sequence[float]) -> Iterator[tuple[str, Interval]]:
    """Yield a bar term's standard deviations and then its correlations, under lme4's names.

    On a boundary the curvature says nothing about the distance to the truth, so the interval is everything.
    """
    names, group = covariance.by_level.columns, covariance.by_level.name
    for row, column, margin in zip(*covariance_entries(len(names)), margins, strict=True):
        if row == column:
            deviation = covariance.deviations[row]
            interval = _deviation_interval(deviation, margin) if deviation else (0.0, 0.0, np.inf)
            name = f"sd_{names[row]}|{group}"
        else:
            correlation = covariance.correlations[row, column]
            ends = np.tanh(np.arctanh(correlation) + np.array([-margin, margin]))  # by Fisher's z
            interval = (correlation, *ends) if covariance.rank > 1 else (correlation, -1.0, 1.0)
            name = f"cor_{names[row]}.{names[column]}|{group}"
        yield name, (interval[0], np.nan, np.nan) if np.isnan(margin) else interval


def _rescaling(design: Design, weights: Array) -> float:
    """Return the factor by which the design multiplied the basis's own penalty, given the product."""
    penalty = design.smoothing
    diagonal = weights[: penalty.size].copy()
    diagonal[: penalty.extra.shape[1]] += weights[penalty.size :] @ penalty.extra**2
    if any(diagonal[design.internal(term)].any() for term in design.parametric):
        return 1.0  # the user's own matrix is taken as it is
    term = next((term for term in design.smooths if diagonal[design.internal(term)].any()), None)
    if term is None:
        return np.nan  # the term was dropped
    scaled = diagonal[design.internal(term)]
    if isinstance(term.to_columns, int):  # independent random coefficients
        return float(scaled.max())
    source, to_basis = design.layout.penalised[term.source], term.to_columns
    roots = source.given_roots
    if source.curve and not source.curve.groups:
        basis = source.curve.basis
        roots = basis.roots
        if basis.coordinates is not None:
            lengths = np.linalg.norm(basis.coordinates, axis=0)
            to_basis = np.linalg.lstsq(basis.coordinates / lengths, to_basis)[0] / lengths[:, None]
    for root in roots:
        own = np.sum((root @ to_basis) ** 2, axis=0)
        factor = scaled.sum() / own.sum()
        if np.abs(factor * own - scaled).max() < 1e-4 * scaled.max():
            return float(factor)
    return 1.0  # the penalty that `select` adds is no multiple of the basis's, and is not rescaled
