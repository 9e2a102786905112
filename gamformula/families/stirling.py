"""The pieces of a saddle-point density, which stay accurate where log-gamma functions would cancel."""

import numpy as np
from scipy import special

from gamformula.linalg import Array

LOG_TWO_PI = float(np.log(2 * np.pi))
_SERIES_FROM = 20  # beyond this, the first term left out of the series is under 1e-17
_SERIES = [1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]  # of x⁻⁹, x⁻⁷ and so on


def stirling_remainder(x: Array | float) -> Array:
    """Return log Γ(x) − (x − ½) log x + x − ½ log 2π."""
    small, inverse = np.minimum(x, _SERIES_FROM), 1 / np.maximum(x, _SERIES_FROM)
    exact = special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_TWO_PI / 2
    series = inverse * np.polyval(_SERIES, inverse * inverse)
    return np.where(small < _SERIES_FROM, exact, series)


def stirling_derivatives(x: Array, count: int) -> list[Array]:
    """Return the first few derivatives of `stirling_remainder`: up to three."""
    is_small, inverse = x < _SERIES_FROM, 1 / np.maximum(x, _SERIES_FROM)
    small, powers, coefficients = x[is_small], np.arange(9, 0, -2), np.array(_SERIES)
    exact = (
        lambda: special.digamma(small) - np.log(small) + 0.5 / small,
        lambda: special.zeta(2, small) - 1 / small - 0.5 / small**2,
        lambda: -2 * special.zeta(3, small) + 1 / small**2 + 1 / small**3,
    )
    derivatives = []
    for k in range(count):
        coefficients = coefficients * -(powers + k)
        derivatives.append(inverse ** (k + 2) * np.polyval(coefficients, inverse * inverse))
        derivatives[k][is_small] = exact[k]()
    return derivatives


def log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    """Return log(top / bottom), given an accurate ``top - bottom``."""
    excess = difference / bottom
    result = np.log1p(np.maximum(excess, -0.99))
    return np.log(top / bottom, out=result, where=excess < -0.99)


def poisson_divergence(count: Array, mean: Array) -> Array:
    """Return half the Poisson deviance of positive counts."""
    return count * log_ratio(count, mean, count - mean) - (count - mean)
