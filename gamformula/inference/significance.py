"""Tests that a term is zero."""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from gamformula.design.terms import Design, Term, as_array
from gamformula.inference.chi_squares import upper_tail
from gamformula.inference.posterior import Posterior
from gamformula.linalg import EPSILON, Array, Cholesky, eigh, symmetric_root
from gamformula.matrix import Bordered, LowRank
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
    """Wood (2013a): a Wald test on the fitted values, with a pseudo-inverse whose rank is the term's df."""
    root = symmetric_root(posterior.information.head[own, own], EPSILON)
    values, vectors = eigh(root @ posterior.covariance.head[own, own] @ root.T)
    usable = values > EPSILON**0.9 * values.max(initial=0)
    values, vectors = values[usable][::-1], vectors[:, usable][:, ::-1]
    # R signs each eigenvector by its inner product with the term's first basis function.
    first = (
        root
        @ lapack.dgels(to_public := as_array(term.to_public), np.eye(len(to_public), 1))[1][
            : to_public.shape[1], 0
        ]
    )
    signs = np.where(first @ vectors < -1e-7 * np.linalg.norm(first), -1, 1)
    scores = signs * (root @ posterior.coefficients[own] @ vectors) / np.sqrt(values)
    rank = min(float(posterior.reference_df[own].sum()), len(values))
    whole, part = int(rank), rank % 1
    if whole <= 0 or part < 1e-9 or part > 1 - 1e-9:
        count = min(max(round(rank), 1), len(values))
        return chi_squared_test(float(scores[:count] @ scores[:count]), count, residual_df)
    last, extra = scores[whole - 1 : whole + 1]
    plain, cross = (
        scores[:whole] @ scores[:whole] + part * extra**2,
        np.sqrt(2 * part * (1 - part)) * last * extra,
    )
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    weights, counts = np.array([larger, 1 + part - larger, 1]), np.array([1, 1, whole - 1])
    p_values = [upper_tail(plain + sign * cross, weights, counts, _whole(residual_df)) for sign in (1, -1)]
    return Test(float(plain + cross), rank, float(np.mean(p_values)))


def _whole(residual_df: float) -> float:
    return max(1.0, float(np.round(residual_df)))


def random_effect_test(posterior: Posterior, own: slice, random: list[slice], residual_df: float) -> Test:
    """Wood (2013b): test that some fully penalised coefficients have zero variance.

    The coefficients in `random` are other random effects, which vary from sample to sample under the
    null hypothesis. All other terms are taken as fixed.
    """
    inverse, total_penalty = posterior.inverse, posterior.total_penalty
    is_random = np.zeros(inverse.size, dtype=bool)
    for places in random:
        is_random[places] = True
    metric, estimate = _test_metric(posterior, is_random), posterior.coefficients[own]
    if own.start < len(inverse.head):
        precision = _schur(metric.head, own) if random else Cholesky(inverse.head[own, own]).inverse()
        gains = inverse @ np.eye(inverse.size, own.stop - own.start, -own.start)
        spread = posterior.information.plus(np.where(is_random, total_penalty.diagonal, 0))
        return _spectral_test(
            estimate, precision, product(gains.T, spread @ gains), posterior.scale, residual_df
        )
    sampling = (
        inverse + inverse.sandwich(np.where(is_random, 0, total_penalty.diagonal), total_penalty.dense) * -1.0
    )
    assert metric.tail and sampling.tail
    schur = (
        metric.tail
        + LowRank(
            0 * metric.tail.blocks, metric.side, -Cholesky(metric.head).solve(metric.side.T).T
        ).trimmed()
    )
    if schur.size <= _LARGEST_SPECTRUM:
        return _spectral_test(
            estimate, schur.toarray(), sampling.tail.toarray(), posterior.scale, residual_df
        )
    statistic = float(estimate @ (schur @ estimate)) / posterior.scale
    first, second = _moments(schur, sampling.tail)
    p_value = chi_squared_test(statistic * first / second, first**2 / second, _whole(residual_df)).p_value
    return Test(statistic, _tail_rank(posterior), p_value)


def _moments(metric: LowRank, sampling: LowRank) -> tuple[float, float]:
    """Return the traces of the product and of its square."""
    if sampling.left.shape[1] > sampling.size / 2:  # the factors are larger than the whole matrix
        whole = metric @ sampling.toarray()
        return whole.trace(), np.einsum("ij,ji->", whole, whole)
    both = metric.times(sampling)
    return both.diagonal().sum(), both.product_trace(both)


def _test_metric(posterior: Posterior, is_random: Array) -> Bordered:
    """Return the matrix whose Schur complement measures the size of a tested effect.

    Without other random effects it is XᵀWX + S. With them it is that matrix for the other
    coefficients, plus GᵀS⁻¹G for their cross-product G with the random effects; that is the
    statistic that mgcv reports. The null law accounts for the metric, so the test is valid with any.
    """
    hessian = posterior.total_penalty.added_to(posterior.information)
    if not is_random.any():
        return hessian
    split, information = len(hessian.head), posterior.information
    variances = np.where(is_random, 1 / np.where(is_random, posterior.total_penalty.diagonal, 1), 0)
    metric = hessian + information.sandwich(variances)
    kept = np.flatnonzero(~is_random[:split])
    metric = (
        (Bordered(metric.head) if is_random[split:].any() else metric).restricted(kept).padded(kept, split)
    )
    return metric.plus(is_random.astype(float))


def _balanced_root(matrix: Array) -> Array:
    """Return a root of a matrix whose diagonal can span twenty orders of magnitude."""
    scales = np.sqrt(np.abs(matrix.diagonal()) + 1e-300)
    return symmetric_root(matrix / np.outer(scales, scales)) * scales


def _schur(matrix: Array, own: slice) -> Array:
    """Return the Schur complement for some coefficients, even if the matrix is singular to rounding."""
    root = _balanced_root(matrix)
    others = np.linalg.qr(np.delete(root, own, axis=1))[0]
    residual = root[:, own] - others @ (others.T @ root[:, own])
    return residual.T @ residual


def _spectral_test(
    estimate: Array, precision: Array, sampling: Array, scale: float, residual_df: float
) -> Test:
    root = _balanced_root(precision)
    weights = np.linalg.eigvalsh(root @ sampling @ root.T)
    weights = weights[weights > EPSILON**0.8 * weights.max(initial=0)]
    statistic = float(np.sum((root @ estimate) ** 2)) / scale
    return Test(statistic, len(weights), upper_tail(statistic, weights, 1.0, _whole(residual_df)))


def _tail_rank(posterior: Posterior) -> int:
    """Count the tail's directions that have data and that the unpenalised terms do not already span."""
    information = posterior.information
    assert information.tail
    free = np.flatnonzero(~posterior.penalty.penalised[: len(information.head)])
    inverses = np.linalg.pinv(information.tail.blocks, hermitian=True)
    side = information.side[:, free]
    root = np.linalg.inv(np.linalg.cholesky(information.head[np.ix_(free, free)]))
    explained = np.linalg.eigvalsh(root @ side.T @ (LowRank.of_blocks(inverses) @ side) @ root.T)
    return round(np.vdot(inverses, information.tail.blocks)) - int((explained > 1 - 1e-9).sum())
