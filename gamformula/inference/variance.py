"""Smoothing parameters as variance components: each is the scale over the variance of its term's prior."""

import numpy as np
import pandas as pd

from gamformula.design.terms import Design
from gamformula.fit.criteria import Laplace
from gamformula.fit.iterate import Iterate
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

_FLAT = 1e-10  # less curvature than this is rounding error


def likelihood_uncertainty(best: Iterate, hessian: Array) -> tuple[float, Array]:
    """Return REML's or ML's own scale, and the standard error of each component's log, the scale's last.

    `hessian` is the criterion's with the scale profiled out. So the log of the scale is a function of the
    other parameters, plus independent noise whose variance comes from the curvature in the scale alone.

    With penalised deviance D and saturated log-likelihood l, that curvature is c = D / 2φ - d²l / d(log φ)²,
    and the function's gradient is ∇D / 2φc. A component's log standard deviation is (log φ - log λ) / 2.
    """
    criterion = best.surrogate.criterion
    assert isinstance(criterion, Laplace)
    misfit = criterion.misfit(best.surrogate.solve(best.x))
    scale = criterion.best_scale(misfit.value)
    log_scale_gradient = np.zeros(len(best.x))
    noise_variance = 0.0
    if criterion.scale is None:
        _, _, saturated_curvature = criterion.saturated(np.log(scale))
        curvature = misfit.value / (2 * scale) - saturated_curvature
        log_scale_gradient = misfit.gradient / (2 * scale * curvature)
        noise_variance = criterion.gamma / curvature
    log_sp_gradients = np.eye(len(best.log_sp), len(best.x))
    gradients = np.vstack([log_scale_gradient - log_sp_gradients, log_scale_gradient])
    values, vectors = np.linalg.eigh(hessian)
    variances = (gradients @ vectors) ** 2 @ (1 / np.maximum(values, _FLAT)) + noise_variance
    return float(scale), np.sqrt(variances) / 2


def component_table(
    design: Design,
    posterior: Posterior,
    likelihood: tuple[float, Array] | None,
    scale_known: bool,
    multiple: float,
) -> pd.DataFrame:
    """Return the standard deviation behind each estimated smoothing parameter, and any estimated scale."""
    names = [name for name, value in design.sp.items() if np.isnan(value)]
    scale, errors = likelihood or (posterior.scale, np.full(len(names) + 1, np.nan))
    precisions = np.exp(posterior.log_sp) * [
        _rescaling(design, weights) for weights in design.penalty.weights
    ]
    deviations = np.sqrt(scale / np.append(precisions, 1))
    factors = np.exp(multiple * errors)
    table = pd.DataFrame(
        {"std_dev": deviations, "lower": deviations / factors, "upper": deviations * factors},
        [*names, "scale"],
    )
    return table.iloc[:-1] if scale_known else table


def _rescaling(design: Design, weights: Array) -> float:
    """Return the factor by which the design multiplied the basis's own penalty, given the product."""
    penalty = design.penalty
    diagonal = weights[: penalty.size].copy()
    diagonal[: penalty.extra.shape[1]] += weights[penalty.size :] @ penalty.extra**2
    term = next((term for term in design.smooths if diagonal[design.internal(term)].any()), None)
    if term is None:
        return np.nan  # the term was dropped
    scaled = diagonal[design.internal(term)]
    if isinstance(term.to_columns, int):  # independent random coefficients
        return float(scaled.max())
    curve = design.layout.penalised[term.source].curve
    if curve is None or curve.groups:
        return 1.0
    basis, to_basis = curve.basis, term.to_columns
    if basis.coordinates is not None:
        lengths = np.linalg.norm(basis.coordinates, axis=0)
        to_basis = np.linalg.lstsq(basis.coordinates / lengths, to_basis)[0] / lengths[:, None]
    for root in basis.roots:
        own = np.sum((root @ to_basis) ** 2, axis=0)
        factor = scaled.sum() / own.sum()
        if np.abs(factor * own - scaled).max() < 1e-4 * scaled.max():
            return float(factor)
    return 1.0  # the penalty that `select` adds is no multiple of the basis's, and is not rescaled
