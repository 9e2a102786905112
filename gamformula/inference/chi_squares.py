"""Tests on the chi-squared scale, and tail probabilities of weighted sums of such variables."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.linalg import Array

_LAST_SADDLE = 0.5 - 1e-15  # just short of the first branch point
_AT_SADDLE, _MOST_STEPS = 1e-6, 200  # the former in widths of the integrand
_NEGLIGIBLE = 1e-12
_NARROW_LAW = 100  # degrees of freedom; with more, two statistics have saddle points too far apart
_AGREEMENT = 1e-4  # between one step and half of it; the finer sum is then good to about its square


class Test(NamedTuple):
    """A statistic on the chi-squared scale, its reference degrees of freedom and its p-value."""

    statistic: float
    df: float
    p_value: float


class EmpiricalDf(float):
    """The degrees of freedom ν of a covariance that clusters estimated as a whole, and not just in its scale."""


def hotelling(df: float, residual_df: float) -> tuple[float, float]:
    """Return what multiplies a Wald statistic before it is referred to F, and the denominator's degrees of freedom.

    With an `EmpiricalDf`, a statistic of rank r is Hotelling's T², and T²(ν − r + 1) / νr is F(r, ν − r + 1).
    """
    if not isinstance(residual_df, EmpiricalDf):
        return 1.0, residual_df
    left = residual_df - df + 1
    return (left / residual_df, left) if left >= 1 else (np.nan, np.nan)


def chi_squared_test(statistic: float, df: float, residual_df: float) -> Test:
    """Refer a statistic to χ², or to F if the scale was estimated on finitely many degrees of freedom."""
    if not df > 0:
        return Test(np.nan, df, np.nan)
    factor, residual_df = hotelling(df, residual_df)
    statistic, known = factor * statistic, np.isinf(residual_df)
    return Test(
        statistic,
        df,
        special.chdtrc(df, statistic) if known else special.fdtrc(df, residual_df, statistic / df),
    )


def whole_df(residual_df: float) -> float:
    """Round residual degrees of freedom, as mgcv does for a weighted sum."""
    return max(1.0, float(np.rint(residual_df)))


def upper_tail(
    statistic: float, weights: Array, df: Array | float = 1.0, residual_df: float = np.inf, gap: float = 0.0
) -> float:
    """Return P(Σ weights · χ²(df) > statistic · χ²(residual_df) / residual_df), for positive weights.

    That is P(Q > x) for Q = Σ wⱼ χ²(dⱼ), with one negative weight if `residual_df` is finite. With the
    cumulant generating function K(s) = -Σ dⱼ log(1 - 2wⱼs) / 2,

        P(Q > x) = 1 / (2πi) ∫ exp(K(s) - sx) / s ds.

    The contour goes through the saddle point, where the trapezoid rule converges geometrically and keeps
    its relative accuracy far into the tail.

    With a `gap`, return the mean of the tails at `statistic` and at ``statistic + gap``. The gap must lie between
    zero and five times the statistic. As a rule one contour then serves both.
    """
    if gap and np.max(df) > _NARROW_LAW:
        return sum(upper_tail(own, weights, df, residual_df) for own in (statistic, statistic + gap)) / 2
    if not len(weights):
        return 1.0
    largest = weights.max()
    if not statistic > 1e-280 * largest:
        return 1.0 if statistic >= 0 else np.nan
    statistic, gap, weights = statistic / largest, gap / largest, weights / largest
    if math.isinf(statistic):
        return 0.0
    df = df + np.zeros(len(weights))
    shift = statistic
    if math.isfinite(residual_df):
        weights = np.concatenate([weights, [-statistic / residual_df]])
        df = np.concatenate([df, [residual_df]])
        shift = 0.0
    if shift > 1e4 * (df.sum() + 1):
        return 0.0

    saddle = _saddle_point(weights, df, float(shift))
    rates = 2 * weights / (1 - 2 * weights * saddle)
    width = (df @ rates**2 / 2 + saddle**-2) ** -0.5

    def integrand(nodes: Array, lean: float) -> Array:
        """Evaluate on a hyperbola that bends right by `lean` for each unit that it climbs."""
        cosh = width * np.cosh(nodes)
        sinh = width * np.sinh(nodes)
        path = lean * (cosh - width) + 1j * sinh
        real = rates[:, None] * path.real
        imaginary = rates[:, None] * sinh
        # The complex logarithm of 1 - rates * path, in real arithmetic, which is several times as fast.
        moduli = np.log1p(real * (real - 2) + imaginary**2)
        angles = np.arctan2(imaginary, 1 - real)
        exponent = df.dot(angles) * 0.5j - df.dot(moduli) / 4 - shift * path
        s = saddle + path
        values = np.exp(exponent) * (lean * sinh + 1j * cosh) / s
        return values * (1 + _change_over_gap(s, statistic, gap, residual_df)) / 2 if gap else values

    with np.errstate(all="ignore"):
        peak = np.exp(-df @ np.log1p(-2 * weights * saddle) / 2 - shift * saddle)
        return float(min(max(peak * _integrate(integrand) / np.pi, 0), 1))


def _change_over_gap(s: Array, statistic: float, gap: float, residual_df: float) -> Array:
    """Return the integrand at x + gap over that at x. Its factor in x is exp(−sx), or (1 + 2sx/ν)^(−ν/2)."""
    if math.isinf(residual_df):
        return np.exp(-gap * s)
    return np.exp(-residual_df / 2 * special.log1p(gap / statistic * s / (residual_df / 2 / statistic + s)))


def _saddle_point(weights: Array, df: Array, shift: float) -> float:
    """Solve K'(s) - x - 1/s = 0 between the pole at zero and the first branch point, at one half.

    The left side rises, so Newton's method can keep a bracket. SciPy's solvers take as long to import as
    thirty small fits, and the terms are few enough for lists to beat arrays.
    """
    terms = list(zip(df.tolist(), weights.tolist(), strict=True))
    low, high, s = 0.0, _LAST_SADDLE, 0.25
    for _ in range(_MOST_STEPS):
        value, slope = -shift - 1 / s, s**-2
        for count, weight in terms:
            rate = weight / (1 - 2 * weight * s)
            value += count * rate
            slope += 2 * count * rate * rate
        if value * value < _AT_SADDLE**2 * slope:
            break
        low, high = (low, s) if value > 0 else (s, high)
        s -= value / slope
        if not low < s < high:
            s = (low + high) / 2
    return s


def _integrate(integrand: Callable[[Array, float], Array]) -> float:
    """Integrate the imaginary part over the positive line.

    Leaning damps the oscillation, but too much of it brushes past a high-order branch point.
    """
    for lean in (0.4, 0.1, 0.025, 0.0):
        step, values = 0.125, np.zeros(0)
        for end in (8, 24, 64):  # the integrand usually dies out within the first stretch
            values = np.concatenate([values, integrand(np.arange(len(values) * step, end, step), lean)])
            sizes = np.abs(values)
            faint = sizes < _NEGLIGIBLE * sizes[0]
            if faint.any():
                values = values[: faint.argmax()]
                break
        if sizes[: len(values)].max() < 2 * sizes[0]:
            break
    reach = len(values) * step
    coarse = 2 * step * (values[::2].sum() - values[0] / 2).imag
    fine = step * (values.sum() - values[0] / 2).imag
    while abs(fine - coarse) > _AGREEMENT * abs(fine) and step > 1e-3:
        coarse = fine
        fine = (fine + step * integrand(np.arange(step / 2, reach, step), lean).imag.sum()) / 2
        step /= 2
    return float(fine)
