"""The test that a random effect, or any fully penalised term, has a variance of zero."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from gamformula.design.terms import Design, Term
from gamformula.inference.chi_squares import Test, chi_squared_test, upper_tail, whole_df
from gamformula.inference.posterior import Posterior
from gamformula.inference.probing import probed_p_value
from gamformula.linalg import EPSILON, Array, Cholesky, NotPositiveDefinite, balanced_root, unit_vectors
from gamformula.matrix import PenaltyMatrix, Symmetric
from gamformula.parallel import product

_LARGEST_SPECTRUM = 400  # beyond this many levels, a random effect's null law is matched by its moments
_FEW_ENTRIES = 10**6  # the same, in levels times coefficients, where that takes probing
_FAINT = 1e-8


def random_places(design: Design, but: Term) -> list[slice]:
    """Return where the random effects stand, other than one term."""
    return [design.internal(term) for term in design.smooths if design.is_random(term) and term is not but]


def random_effect_test(posterior: Posterior, own: slice, random: list[slice], residual_df: float) -> Test:
    """Wood (2013b): test that some fully penalised coefficients have zero variance.

    The coefficients in `random` are other random effects, which vary from sample to sample under the
    null hypothesis. All other terms are taken as fixed. The statistic is b̂ᵀPb̂/φ, for a precision matrix P.
    If b̂ has the sampling covariance φC, that is a sum of χ²₁ variables weighted by the eigenvalues of PC.
    A robust covariance changes only C. It covers no term in a sparse tail, so all the eigenvalues are then found.
    """
    is_random = np.zeros(len(posterior.coefficients), dtype=bool)
    for places in random:
        is_random[places] = True
    information, levels = posterior.information, own.stop - own.start
    is_small = levels * information.size <= _FEW_ENTRIES and not information.has_corners
    if levels <= _LARGEST_SPECTRUM or is_small or own.stop <= information.dense_size:
        return _spectral_test(posterior, own, is_random, whole_df(residual_df))
    test = _two_moment_test if information.has_corners else _probed_test
    return test(posterior, own, is_random, whole_df(residual_df))


def _spectral_test(posterior: Posterior, own: slice, is_random: Array, residual_df: float) -> Test:
    """Find all the eigenvalues."""
    units = np.eye(own.stop - own.start)
    if not is_random.any():
        precision = Cholesky(posterior.inverse.block(own)).inverse()
    elif posterior.information.has_corners:
        precision = _test_metric(posterior, is_random).schur_complement(own).toarray()
    else:
        precision = _precision(posterior, own, is_random)(units)
    columns = posterior.inverse @ _padded(units, own, posterior.inverse.size)
    sampling = product(columns.T, _score_covariance(posterior, is_random) @ columns)
    if posterior.sandwich:
        sampling += posterior.sandwich.excess_of(columns)

    try:
        root = Cholesky(precision).lower.T
    except NotPositiveDefinite:  # some levels have no information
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


def _probed_test(posterior: Posterior, own: slice, is_random: Array, residual_df: float) -> Test:
    """Find the null law from products with vectors."""
    inverse, estimate = posterior.inverse, posterior.coefficients[own]
    precision = _precision(posterior, own, is_random)
    score_covariance = _score_covariance(posterior, is_random)

    def sampling(vectors: Array) -> Array:
        return (inverse @ (score_covariance @ (inverse @ _padded(vectors, own, inverse.size))))[own]

    statistic = float(estimate @ precision(estimate)) / posterior.scale
    p_value = probed_p_value(statistic, precision, sampling, len(estimate), residual_df)
    return Test(statistic, _informed_rank(posterior, own), p_value)


def _score_covariance(posterior: Posterior, is_random: Array) -> Symmetric:
    """Return XᵀWX + Sᵣ, with Sᵣ the other random effects' penalty. C is a block of H⁻¹ times this times H⁻¹."""
    return posterior.information.plus(posterior.total_penalty.matrix.masked(is_random))


def _padded(vectors: Array, own: slice, size: int) -> Array:
    whole = np.zeros((size, *vectors.shape[1:]))
    whole[own] = vectors
    return whole


def marginal_precision(posterior: Posterior, own: slice) -> Callable[[Array], Array]:
    """Return the product with the inverse of a block of H⁻¹, which is the Schur complement of H."""
    hessian = posterior.hessian
    others = np.ones(hessian.size, dtype=bool)
    others[own] = False
    factor = hessian.factorise_among(others)

    def times(vectors: Array) -> Array:
        images = hessian @ _padded(vectors, own, hessian.size)
        return (images - hessian @ factor.solve((others * images.T).T))[own]

    return times


def _precision(posterior: Posterior, own: slice, is_random: Array) -> Callable[[Array], Array]:
    """Return the product with P, which is the Schur complement of `_test_metric`, without forming either.

    That needs the inverse of the metric for the fixed terms. If those include a large one, the metric is H.
    """
    hessian, information = posterior.hessian, posterior.information
    others = np.ones(hessian.size, dtype=bool)
    others[own] = False
    fixed = np.flatnonzero(others & ~is_random)
    if fixed.max(initial=-1) >= hessian.dense_size:
        return marginal_precision(posterior, own)

    variances = posterior.total_penalty.prior_covariance(is_random)

    def metric(vectors: Array) -> Array:
        return hessian @ vectors + information @ (variances @ (information @ vectors))

    columns = metric(unit_vectors(fixed, hessian.size))
    sizes = np.sqrt(columns[fixed].diagonal())
    across = columns[own] / sizes
    regression = linalg.pinvh(columns[fixed] / np.outer(sizes, sizes)) @ across.T
    return lambda vectors: metric(_padded(vectors, own, hessian.size))[own] - across @ (regression @ vectors)


def _test_metric(posterior: Posterior, is_random: Array) -> Symmetric:
    """Return the matrix whose Schur complement is P.

    Without other random effects it is XᵀWX + S. With them it is that matrix for the other
    coefficients, plus GᵀS⁻¹G for their cross-product G with the random effects; that is the
    statistic that mgcv reports. The null law accounts for the metric, so the test is valid with any.
    """
    if not is_random.any():
        return posterior.hessian
    metric = posterior.hessian + posterior.information.sandwich(
        posterior.total_penalty.prior_covariance(is_random)
    )
    return metric.masked(~is_random).plus(PenaltyMatrix(is_random.astype(float)))


def _informed_rank(posterior: Posterior, own: slice) -> int:
    """Count a random effect's directions that have data and that the unpenalised terms do not already span."""
    information = posterior.information
    free = np.flatnonzero(~posterior.penalty.penalised[: information.dense_size])
    free = free[(free < own.start) | (free >= own.stop)]
    rank, explained = regression_on(information, own, free)
    # The squared cosines of the angles between the effect's columns and the unpenalised ones.
    cosines = linalg.eigvalsh(explained, information.block(free))
    return rank - int((cosines > 1 - 100 * _FAINT).sum())


def regression_on(information: Symmetric, own: slice, others: Array) -> tuple[int, Array]:
    """Return the rank of one term's columns, and the cross-products of some others' projections on them.

    The rank is the degrees of freedom that the term would have alone, under a faint ridge.
    """
    is_own = np.zeros(information.size, dtype=bool)
    is_own[own] = True
    alone = information.masked(is_own)
    sizes = alone.diagonal()
    inverse = alone.plus(PenaltyMatrix(np.where(sizes > 0, _FAINT * sizes, 1))).factorise().inverse()
    across = (information @ unit_vectors(others, information.size)) * is_own[:, None]
    return round(alone.product_trace(inverse)), across.T @ (inverse @ across)
