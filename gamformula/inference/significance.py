"""Tests that a term is zero."""

import numpy as np

from gamformula.design.terms import Design, Term
from gamformula.inference.chi_squares import (
    EmpiricalDf,
    Test,
    chi_squared_test,
    hotelling,
    upper_tail,
    whole_df,
)
from gamformula.inference.posterior import Posterior
from gamformula.inference.zero_variance import marginal_precision, random_effect_test, random_places
from gamformula.linalg import EPSILON, Array, eigh, symmetric_root

_LARGEST_DENSE = 1000  # coefficients; a larger field with islands is tested as if it were fully penalised


def wald_test(rows: Array, coefficients: Array, covariance: Array, residual_df: float) -> Test:
    """Test that ``rows @ coefficients`` is zero."""
    factor, _ = hotelling(len(rows), residual_df)
    if np.isnan(factor):  # the clusters are too few for a covariance of full rank
        return Test(np.nan, len(rows), np.nan)
    rows = np.linalg.qr(rows.T)[0].T  # the same hypothesis, well conditioned
    values = rows @ coefficients
    statistic = values @ np.linalg.solve(rows @ covariance @ rows.T, values) if covariance.any() else np.inf
    return chi_squared_test(float(statistic), len(rows), residual_df)


def wide_wald_test(posterior: Posterior, own: slice, residual_df: float) -> Test:
    """Test that a run of very many coefficients is zero, without forming their covariance."""
    estimate = posterior.coefficients[own]
    if not posterior.can_test(own):
        return Test(np.nan, len(estimate), np.nan)
    if posterior.sandwich:
        covariance = posterior.for_test_of(len(estimate)).covariance.block(own)
        return wald_test(np.eye(len(estimate)), estimate, covariance, residual_df)
    statistic = estimate @ marginal_precision(posterior, own)(estimate) / np.float64(posterior.scale)
    return chi_squared_test(float(statistic), len(estimate), residual_df)


def smooth_test(posterior: Posterior, design: Design, term: Term, residual_df: float) -> Test:
    """Test a smooth as mgcv's summary does."""
    own = design.internal(term)
    if own.start == own.stop or not (residual_df > 0 and posterior.scale > 0 and posterior.can_test(own)):
        return Test(np.nan, float(posterior.reference_df[own].sum()), np.nan)
    posterior = posterior.for_test_of(posterior.reference_df[own].sum())
    if term.free and (own.stop <= posterior.information.dense_size or own.stop - own.start <= _LARGEST_DENSE):
        return _fractional_rank_test(posterior, term, own, residual_df)
    return random_effect_test(posterior, own, random_places(design, term), residual_df)


def _fractional_rank_test(posterior: Posterior, term: Term, own: slice, residual_df: float) -> Test:
    """Wood (2013a): a Wald test on the fitted values, with a pseudo-inverse whose rank is the term's df.

    With the rank k + ν, and z the fitted values' standardised principal components, the statistic is

        z₁² + … + zₖ² + ν zₖ₊₁² ± √(2ν(1 − ν)) zₖ zₖ₊₁

    The sign is arbitrary, so the p-value is the mean over both.
    """
    scores = _principal_scores(posterior, term, own)
    rank = min(float(posterior.reference_df[own].sum()), len(scores))
    if isinstance(residual_df, EmpiricalDf):  # leave the denominator as many degrees of freedom
        rank = min(rank, (residual_df + 1) / 2)
    whole, part = int(rank), rank % 1
    if whole <= 0 or part < 1e-9 or part > 1 - 1e-9:
        count = min(max(round(rank), 1), len(scores))
        return chi_squared_test(float(scores[:count] @ scores[:count]), count, residual_df)
    factor, residual_df = hotelling(rank, residual_df)
    scores = scores * np.sqrt(factor)
    last, extra = scores[whole - 1 : whole + 1]
    squares = scores[:whole] @ scores[:whole] + part * extra**2
    cross = np.sqrt(2 * part * (1 - part)) * last * extra
    # Under the null hypothesis it is a weighted sum of χ² variables.
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    weights, counts = np.array([larger, 1 + part - larger, 1]), np.array([1, 1, whole - 1])
    p_value = upper_tail(squares - abs(cross), weights, counts, whole_df(residual_df), gap=2 * abs(cross))
    return Test(float(squares + cross), rank, p_value)


def _principal_scores(posterior: Posterior, term: Term, own: slice) -> Array:
    """Return z, with the component of the largest variance first."""
    root = symmetric_root(posterior.information.block(own), EPSILON)
    values, vectors = eigh(root.dot(posterior.covariance.block(own)).dot(root.T))
    values, vectors = values[::-1], vectors[:, ::-1]
    usable = np.count_nonzero(values > EPSILON**0.9 * values[:1].clip(0))
    values, vectors = values[:usable], vectors[:, :usable]
    # R signs each eigenvector by its inner product with the term's first basis function.
    first = root.dot(term.first_function)
    scores = root.dot(posterior.coefficients[own]).dot(vectors) / np.sqrt(values)
    return np.where(first.dot(vectors) < -1e-7 * first.dot(first) ** 0.5, -scores, scores)
