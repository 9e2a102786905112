"""Tests that a term is zero."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from gamformula.design.terms import Design, Term, as_array
from gamformula.inference.chi_squares import upper_tail
from gamformula.inference.posterior import Posterior
from gamformula.linalg import EPSILON, Array, Cholesky, balanced_root, eigh, symmetric_root
from gamformula.matrix import PenaltyMatrix, Symmetric
from gamformula.parallel import product

_LARGEST_SPECTRUM = 400  # beyond this many levels, a random effect's null law is matched by its moments


class Test(NamedTuple):
    """A statistic on the chi-squared scale, its reference degrees of freedom and its p-value."""

    statistic: float
    df: float
    p_value: float


def chi_squared_test(statistic: float, df: float, residual_df: float) -> Test:
    """Refer a statistic to χ², or to F if the scale was estimated on finitely many degrees of freedom."""
    if not df > 0:
        return Test(np.nan, df, np.nan)
    known = np.isinf(residual_df)
    return Test(
        statistic,
        df,
        special.chdtrc(df, statistic) if known else special.fdtrc(df, residual_df, statistic / df),
    )


def wald_test(rows: Array, coefficients: Array, covariance: Array, residual_df: float) -> Test:
    """Test that ``rows @ coefficients`` is zero."""
    rows = np.linalg.qr(rows.T)[0].T  # the same hypothesis, well conditioned
    values = rows @ coefficients
    statistic = values @ np.linalg.solve(rows @ covariance @ rows.T, values) if covariance.any() else np.inf
    return chi_squared_test(float(statistic), len(rows), residual_df)


def smooth_test(posterior: Posterior, design: Design, term: Term, residual_df: float) -> Test:
    """Test a smooth as mgcv's summary does."""
    own = design.internal(term)
    if own.start == own.stop or not (residual_df > 0 and posterior.scale > 0):
        return Test(np.nan, float(posterior.reference_df[own].sum()), np.nan)
    if term.free:
        return _fractional_rank_test(posterior, term, own, residual_df)
    return random_effect_test(posterior, own, random_places(design, term), residual_df)


def random_places(design: Design, but: Term) -> list[slice]:
    """Return where the random effects stand, other than one term."""
    return [design.internal(term) for term in design.smooths if design.is_random(term) and term is not but]


def _fractional_rank_test(posterior: Posterior, term: Term, own: slice, residual_df: float) -> Test:
    """Wood (2013a): a Wald test on the fitted values, with a pseudo-inverse whose rank is the term's df.

    With the rank k + ν, and z the fitted values' standardised principal components, the statistic is

        z₁² + … + zₖ² + ν zₖ₊₁² ± √(2ν(1 − ν)) zₖ zₖ₊₁

    The sign is arbitrary, so the p-value is the mean over both.
    """
    scores = _principal_scores(posterior, term, own)
    rank = min(float(posterior.reference_df[own].sum()), len(scores))
    whole, part = int(rank), rank % 1
    if whole <= 0 or part < 1e-9 or part > 1 - 1e-9:
        count = min(max(round(rank), 1), len(scores))
        return chi_squared_test(float(scores[:count] @ scores[:count]), count, residual_df)
    last, extra = scores[whole - 1 : whole + 1]
    squares = scores[:whole] @ scores[:whole] + part * extra**2
    cross = np.sqrt(2 * part * (1 - part)) * last * extra
    # Under the null hypothesis it is a weighted sum of χ² variables.
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    weights, counts = np.array([larger, 1 + part - larger, 1]), np.array([1, 1, whole - 1])
    p_values = [upper_tail(squares + sign * cross, weights, counts, _whole(residual_df)) for sign in (1, -1)]
    return Test(float(squares + cross), rank, float(np.mean(p_values)))


def _principal_scores(posterior: Posterior, term: Term, own: slice) -> Array:
    """Return z, with the component of the largest variance first."""
    root = symmetric_root(posterior.information.block(own), EPSILON)
    values, vectors = eigh(root @ posterior.covariance.block(own) @ root.T)
    usable = values > EPSILON**0.9 * values.max(initial=0)
    values, vectors = values[usable][::-1], vectors[:, usable][:, ::-1]
    # R signs each eigenvector by its inner product with the term's first basis function.
    to_public = as_array(term.to_public)
    first = root @ np.linalg.lstsq(to_public, np.eye(1, len(to_public))[0], rcond=0)[0]
    signs = np.where(first @ vectors < -1e-7 * np.linalg.norm(first), -1, 1)
    return signs * (root @ posterior.coefficients[own] @ vectors) / np.sqrt(values)


def _whole(residual_df: float) -> float:
    return max(1.0, float(np.round(residual_df)))


def random_effect_test(posterior: Posterior, own: slice, random: list[slice], residual_df: float) -> Test:
    """Wood (2013b): test that some fully penalised coefficients have zero variance.

    The coefficients in `random` are other random effects, which vary from sample to sample under the
    null hypothesis. All other terms are taken as fixed. The statistic is b̂ᵀPb̂/φ, for a precision matrix P.
    If b̂ has the sampling covariance φC, that is a sum of χ²₁ variables weighted by the eigenvalues of PC.
    """
    is_random = np.zeros(len(posterior.coefficients), dtype=bool)
    for places in random:
        is_random[places] = True
    few_levels = own.stop - own.start <= _LARGEST_SPECTRUM
    test = _spectral_test if few_levels or own.stop <= posterior.information.dense_size else _two_moment_test
    return test(posterior, own, is_random, _whole(residual_df))


def _spectral_test(posterior: Posterior, own: slice, is_random: Array, residual_df: float) -> Test:
    """Find all the eigenvalues. C is a block of H⁻¹(XᵀWX + Sᵣ)H⁻¹, with Sᵣ the other random effects' penalty."""
    inverse = posterior.inverse
    if is_random.any():
        precision = _test_metric(posterior, is_random).schur_complement(own).toarray()
    else:
        precision = Cholesky(inverse.block(own)).inverse()
    columns = inverse @ np.eye(inverse.size, own.stop - own.start, -own.start)
    score_covariance = posterior.information.plus(posterior.total_penalty.matrix.masked(is_random))
    sampling = product(columns.T, score_covariance @ columns)

    root = balanced_root(precision)
    weights = np.linalg.eigvalsh(root @ sampling @ root.T)
    weights = weights[weights > EPSILON**0.8 * weights.max(initial=0)]
    statistic = float(np.sum((root @ posterior.coefficients[own]) ** 2)) / posterior.scale
    return Test(statistic, len(weights), upper_tail(statistic, weights, 1.0, residual_df))


def _two_moment_test(posterior: Posterior, own: slice, is_random: Array, residual_df: float) -> Test:
    """Match the null law's mean and variance by a scaled χ² (Satterthwaite), which needs only two traces."""
    inverse, estimate = posterior.inverse, posterior.coefficients[own]
    precision = _test_metric(posterior, is_random).schur_complement(own)
    sampling = inverse - inverse.sandwich(posterior.total_penalty.matrix.masked(~is_random))
    first, second = precision.product_moments(sampling.corner(own))
    statistic = float(estimate @ (precision @ estimate)) / posterior.scale
    p_value = chi_squared_test(statistic * first / second, first**2 / second, residual_df).p_value
    return Test(statistic, _informed_rank(posterior, own), p_value)


def _test_metric(posterior: Posterior, is_random: Array) -> Symmetric:
    """Return the matrix whose Schur complement is P.

    Without other random effects it is XᵀWX + S. With them it is that matrix for the other
    coefficients, plus GᵀS⁻¹G for their cross-product G with the random effects; that is the
    statistic that mgcv reports. The null law accounts for the metric, so the test is valid with any.
    """
    if not is_random.any():
        return posterior.hessian
    variances = posterior.total_penalty.matrix.masked(is_random).pseudo_inverse()
    metric = posterior.hessian + posterior.information.sandwich(variances)
    return metric.masked(~is_random).plus(PenaltyMatrix(is_random.astype(float)))


def _informed_rank(posterior: Posterior, own: slice) -> int:
    """Count a random effect's directions that have data and that the unpenalised terms do not already span."""
    information = posterior.information
    free = np.flatnonzero(~posterior.penalty.penalised)
    free = free[(free < own.start) | (free >= own.stop)]
    units = (np.arange(information.size)[:, None] == free).astype(float)
    across = (information @ units)[own]
    corner = information.corner(own)  # block diagonal, as no row has two levels
    inverse = corner.blockwise_inverse()
    # The squared cosines of the angles between the effect's columns and the unpenalised ones.
    cosines = linalg.eigvalsh(across.T @ (inverse @ across), information.block(free))
    return round(inverse.product_trace(corner)) - int((cosines > 1 - 1e-9).sum())
