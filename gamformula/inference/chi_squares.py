"""Tail probabilities of weighted sums of chi-squared variables."""

import numpy as np
from scipy import optimize

from gamformula.linalg import Array

_STEP, _REACH = 0.125, 60.0
_NODES = np.arange(0, _REACH, _STEP)
_LEAN = 0.4  # how far the contour bends to the right for each unit that it climbs
_PATH = _LEAN * (np.cosh(_NODES) - 1) + 1j * np.sinh(_NODES)
_TANGENT = (_LEAN * np.sinh(_NODES) + 1j * np.cosh(_NODES)) * np.where(_NODES > 0, _STEP, _STEP / 2)


def upper_tail(
    statistic: float, weights: Array, df: Array | float = 1.0, residual_df: float = np.inf
) -> float:
    """Return P(Σ weights · χ²(df) > statistic · χ²(residual_df) / residual_df), for positive weights.

    The moment generating function is inverted along a contour through the saddle point, where the
    trapezoid rule converges geometrically and keeps its relative accuracy far into the tail.
    """
    if not statistic > 1e-280 * weights.max(initial=0) or not len(weights):
        return 1.0 if statistic >= 0 or not len(weights) else np.nan
    if np.isinf(statistic):
        return 0.0
    statistic, weights, df = (
        statistic / weights.max(),
        weights / weights.max(),
        np.broadcast_to(df, weights.shape),
    )
    shift = statistic
    if np.isfinite(residual_df):
        weights, df, shift = np.append(weights, -statistic / residual_df), np.append(df, residual_df), 0.0
    if shift > 1e4 * (df.sum() + 1):
        return 0.0

    def slope(s: float) -> float:
        return float(df @ (weights / (1 - 2 * weights * s)) - shift - 1 / s)

    # The pole at zero is part of the integrand, so the saddle lies between it and the first branch point.
    saddle = optimize.brentq(slope, 0.1 / (df.sum() + 1), 0.5 * (1 - 1e-15), xtol=1e-14, rtol=1e-10)
    rates = 2 * weights / (1 - 2 * weights * saddle)
    width = (df @ rates**2 / 2 + saddle**-2) ** -0.5
    # Many degrees of freedom make the integrand die out within a few widths.
    count = int(np.clip(10 + 100 / df[np.abs(rates) * width > 1e-3].sum(initial=1e-9), 0, _REACH) / _STEP)
    path = width * _PATH[:count]
    with np.errstate(under="ignore"):
        exponent = -np.log1p(-np.outer(path, rates)) @ df / 2 - shift * path
        integral = (np.exp(exponent) * width * _TANGENT[:count] / (saddle + path)).imag.sum() / np.pi
        peak = np.exp(-df @ np.log1p(-2 * weights * saddle) / 2 - shift * saddle)
    return float(np.clip(peak * integral, 0, 1))
