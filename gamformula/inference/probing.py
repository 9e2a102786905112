"""The null law of a random effect's test, where its matrices can only be multiplied by vectors.

The statistic is a sum of χ²₁ variables weighted by the eigenvalues of K = PC (see `zero_variance`). K is
self-adjoint in the inner product that C gives. Its largest eigenvalues are found from a subspace. The others are
matched by a scaled χ², whose two moments are estimated from random signs z, as E zᵀKz = tr K (Hutchinson 1989;
Meyer, Musco, Musco and Woodruff 2021). The seed is fixed.
"""

from collections.abc import Callable

import numpy as np

from gamformula.inference.chi_squares import upper_tail
from gamformula.linalg import Array, eigh

LinearMap = Callable[[Array], Array]

_BATCH = 32  # vectors, and the size of the subspace
_FIRST_PROBES, _BATCHES = 4, 6
_BEYOND_DOUBT = 1e-40  # a p-value from the first probes
_NEGLIGIBLE = 1e-10


def probed_p_value(
    statistic: float, precision: LinearMap, sampling: LinearMap, size: int, residual_df: float
) -> float:
    """Return the p-value of b̂ᵀPb̂/φ, given the products with P and with C."""
    rng = np.random.default_rng(0)

    def signs(count: int) -> Array:
        return rng.choice([-1.0, 1.0], (size, count))

    def moments(probes: Array, deflated: Array) -> Array:
        """Estimate tr K and tr K² as the means of zᵀKy and zᵀK²y, where y is z less its part in the subspace."""
        once = precision(sampling(deflated))
        twice = precision(sampling(once))
        return np.array([np.vdot(probes, once), np.vdot(probes, twice)]) / probes.shape[1]

    first = signs(_FIRST_PROBES)
    rough = _tail(statistic, np.zeros(0), moments(first, first), residual_df)
    if rough < _BEYOND_DOUBT:
        return rough

    basis, images = _leading_subspace(precision, sampling, signs(_BATCH))
    moved = precision(images)  # K times the basis
    largest = np.linalg.eigvalsh(images.T @ moved)
    # K's traces within the subspace are exact, and the probes supply the rest.
    rest = np.array([0, np.vdot(moved, sampling(moved)) - largest @ largest])
    for _ in range(_BATCHES):
        probes = signs(_BATCH)
        rest += moments(probes, probes - basis @ (images.T @ probes)) / _BATCHES
    return _tail(statistic, largest, rest, residual_df)


def _leading_subspace(precision: LinearMap, sampling: LinearMap, start: Array) -> tuple[Array, Array]:
    """Return X and CX, where XᵀCX = I and X nearly spans K's leading eigenvectors."""
    images = sampling(start)
    for _ in range(2):
        basis = precision(images)
        images = sampling(basis)
        values, vectors = eigh(basis.T @ images)
        kept = values > _NEGLIGIBLE * values.max(initial=0)
        rescaling = vectors[:, kept] / np.sqrt(values[kept])
        basis, images = basis @ rescaling, images @ rescaling
    return basis, images


def _tail(statistic: float, largest: Array, rest: Array, residual_df: float) -> float:
    """Refer the statistic to some known weights, plus a scaled χ² with the rest's two moments."""
    weights = largest[largest > 0]
    counts = np.ones(len(weights))
    total, squares = rest
    if total > 0 and squares > 0:
        weights, counts = np.append(weights, squares / total), np.append(counts, total**2 / squares)
    return upper_tail(statistic, weights, counts, residual_df)
