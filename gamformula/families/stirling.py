"""The pieces of a saddle-point density, which stay accurate where log-gamma functions would cancel."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from gamformula.linalg import Array

LOG_TWO_PI = float(np.log(2 * np.pi))
_SERIES_FROM = 20  # beyond this, the first term left out of the series is under 1e-17
_SERIES = {9: 1 / 1188, 7: -1 / 1680, 5: 1 / 1260, 3: -1 / 360, 1: 1 / 12}  # by the power of 1 / x
_FEW, _ADDED_TERMS = 200, 12


def stirling_remainder(x: Array | float) -> Array:
    """Return log Γ(x) − (x − ½) log x + x − ½ log 2π."""
    if np.ndim(x) == 0:
        return _remainder(x) if x < _SERIES_FROM else _series(1 / x, 0)
    return _piecewise(x, _remainder, 0)


def stirling_derivatives(x: Array, count: int) -> list[Array]:
    """Return the first few derivatives of `stirling_remainder`: up to three."""
    return [_piecewise(x, exact, order) for order, exact in enumerate(_DERIVATIVES[:count], 1)]


def _remainder(x: Array) -> Array:
    return special.gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_TWO_PI / 2


_DERIVATIVES = (
    lambda x: special.digamma(x) - np.log(x) + 0.5 / x,
    lambda x: hurwitz(2, x) - 1 / x - 0.5 / x**2,
    lambda x: -2 * hurwitz(3, x) + 1 / x**2 + 1 / x**3,
)


def _piecewise(x: Array, exact: Callable[[Array], Array], order: int) -> Array:
    """Return a derivative of the remainder: by its `exact` form where x is small, and else by the series."""
    is_small = x < _SERIES_FROM
    if is_small.all():
        return exact(x)
    values = _series(1 / np.maximum(x, _SERIES_FROM), order)
    values[is_small] = exact(x[is_small])
    return values


def _series(inverse: Array, order: int) -> Array:
    square, total = inverse * inverse, 0.0
    for coefficient in _coefficients(order):
        total = total * square + coefficient
    return total * inverse ** (order + 1)


@cache
def _coefficients(order: int) -> list[float]:
    """Return the coefficients of a derivative of the series."""
    return [own * math.prod(-power - k for k in range(order)) for power, own in _SERIES.items()]


def hurwitz(power: int, x: Array) -> Array:
    """Return ζ(power, x) = Σₖ (x + k)^−power, for the power 2 or 3: ψ′(x), or −ψ″(x) / 2.

    On many values this is several times as fast as SciPy's. The first terms are added, and Stirling's series gives
    the rest.
    """
    if np.size(x) < _FEW:
        return special.zeta(power, x)
    total = 0.0
    for k in range(_ADDED_TERMS):
        inverse = 1 / (x + k)
        total = total + (inverse * inverse if power == 2 else inverse * inverse * inverse)
    inverse = 1 / (x + _ADDED_TERMS)
    if power == 2:
        return total + inverse * (1 + inverse / 2) + _series(inverse, 2)
    return total + (inverse * inverse * (1 + inverse) - _series(inverse, 3)) / 2


def log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    """Return log(top / bottom), given an accurate ``top - bottom``."""
    excess = difference / bottom
    if excess.min(initial=0) >= -0.99:
        return np.log1p(excess)
    result = np.log1p(np.maximum(excess, -0.99))
    return np.log(top / bottom, out=result, where=excess < -0.99)


def poisson_divergence(count: Array, mean: Array) -> Array:
    """Return half the Poisson deviance of positive counts."""
    return count * log_ratio(count, mean, count - mean) - (count - mean)
