"""The variance of a sum of serially correlated scores, by Andrews's (1991) quadratic spectral kernel."""

import numpy as np
import scipy
from scipy import special

from gamformula.linalg import Array

_MOST_CORRELATED = 0.99  # the bandwidth has a pole at one


def long_run_variance(scores: Array, bandwidth: float) -> Array:
    """Return Σᵢ Σⱼ k((i − j) / bandwidth) uᵢuⱼᵀ, where k(x) = 3·j₁(z) / z for z = 6πx / 5."""
    rows = len(scores)
    angles = 1.2 * np.pi * np.arange(1, rows) / bandwidth
    kernel = 3 * special.spherical_jn(1, angles) / angles
    length = scipy.fft.next_fast_len(2 * rows, real=True)
    circular = np.concatenate([[1], kernel, np.zeros(length - 2 * rows + 1), kernel[::-1]])
    gains = scipy.fft.rfft(circular).real
    smoothed = (scipy.fft.irfft(gains * scipy.fft.rfft(column, length), length)[:rows] for column in scores.T)
    return np.array([column @ scores for column in smoothed])


def plug_in_bandwidth(scores: Array) -> float:
    """Return 1.3221 (αn)^⅕, which is best if each column is AR(1), with correlation ρ and innovation variance σ².

    α = Σ 4ρ²σ⁴ / (1 − ρ)⁸  /  Σ σ⁴ / (1 − ρ)⁴
    """
    variances = np.einsum("ij,ij->j", scores, scores)
    if not variances.any():
        return 1.0
    lagged = np.einsum("ij,ij->j", scores[1:], scores[:-1])
    rho = np.minimum(lagged / np.where(variances > 0, variances, 1), _MOST_CORRELATED)
    innovations = variances / variances.max() * (1 - rho**2)
    weights = innovations**2 / (1 - rho) ** 4
    alpha = np.average(4 * rho**2 / (1 - rho) ** 4, weights=weights)
    return max(float(1.3221 * (alpha * len(scores)) ** 0.2), 1e-3)
