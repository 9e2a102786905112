"""Tail probabilities of weighted sums of chi-squared variables."""

from collections.abc import Callable

import numpy as np

from gamformula.linalg import Array

_SHARES = np.linspace(0, 1, 129)
_LOGITS = 54 * _SHARES - 20
_NEGLIGIBLE = 1e-12
_AGREEMENT = 1e-4  # between one step and half of it; the finer sum is then good to about its square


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
        df + np.zeros(len(weights)),
    )
    shift = statistic
    if np.isfinite(residual_df):
        weights, df, shift = (
            np.concatenate([weights, [-statistic / residual_df]]),
            np.concatenate([df, [residual_df]]),
            0.0,
        )
    if shift > 1e4 * (df.sum() + 1):
        return 0.0

    # The pole at zero is part of the integrand, so the saddle lies between it and the first branch point
    # at one half. The contour need only pass near it, so two rounds of a grid search are enough.
    logits = _LOGITS
    for _ in range(2):
        s = 0.5 / (1 + np.exp(-logits))
        slopes = (df * weights) @ (1 / (1 - 2 * weights[:, None] * s)) - shift - 1 / s
        at = min(max(int(slopes.searchsorted(0)), 1), len(s) - 1)
        logits = logits[at - 1] + (logits[at] - logits[at - 1]) * _SHARES
    saddle = s[at]
    rates = 2 * weights / (1 - 2 * weights * saddle)
    width = (df @ rates**2 / 2 + saddle**-2) ** -0.5

    def integrand(nodes: Array, lean: float) -> Array:
        """Evaluate on a hyperbola that bends right by `lean` for each unit that it climbs."""
        cosh, sinh = width * np.cosh(nodes), width * np.sinh(nodes)
        path = lean * (cosh - width) + 1j * sinh
        real, imaginary = rates[:, None] * path.real, rates[:, None] * sinh
        # The complex logarithm of 1 - rates * path, in real arithmetic, which is several times as fast.
        moduli, angles = np.log1p(real * (real - 2) + imaginary**2), np.arctan2(imaginary, 1 - real)
        exponent = df.dot(angles) * 0.5j - df.dot(moduli) / 4 - shift * path
        return np.exp(exponent) * (lean * sinh + 1j * cosh) / (saddle + path)

    with np.errstate(all="ignore"):
        peak = np.exp(-df @ np.log1p(-2 * weights * saddle) / 2 - shift * saddle)
        return float(min(max(peak * _integrate(integrand) / np.pi, 0), 1))


def _integrate(integrand: Callable[[Array, float], Array]) -> float:
    """Integrate the imaginary part over the positive line.

    Leaning damps the oscillation, but too much of it brushes past a high-order branch point.
    """
    for lean in (0.4, 0.1, 0.025, 0.0):
        step, values = 0.125, np.zeros(0)
        for end in (8, 24, 64):  # the integrand usually dies out within the first stretch
            values = np.concatenate([values, integrand(np.arange(len(values) * step, end, step), lean)])
            sizes = np.abs(values)
            if (faint := sizes < _NEGLIGIBLE * sizes[0]).any():
                values = values[: faint.argmax()]
                break
        if sizes[: len(values)].max() < 2 * sizes[0]:
            break
    reach = len(values) * step
    coarse, fine = (
        2 * step * (values[::2].sum() - values[0] / 2).imag,
        step * (values.sum() - values[0] / 2).imag,
    )
    while abs(fine - coarse) > _AGREEMENT * abs(fine) and step > 1e-3:
        coarse, fine = fine, (fine + step * integrand(np.arange(step / 2, reach, step), lean).imag.sum()) / 2
        step /= 2
    return float(fine)
