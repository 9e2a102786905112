"""Tests on the chi-squared scale, and tail probabilities of weighted sums of such variables."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.linalg import Array

_LAST_SADDLE = 0.5 - 1e-15  # just short of the first branch point
_AT_SADDLE = 0.03  # in widths of the integrand; any contour gives the same integral
_MOST_STEPS = 200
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
    sizes, counts = weights.tolist(), (df + np.zeros(len(weights))).tolist()
    if not any(sizes):
        return 0.0 if sizes and statistic > 0 else 1.0
    if gap and max(counts) > _NARROW_LAW:
        return sum(upper_tail(own, weights, df, residual_df) for own in (statistic, statistic + gap)) / 2
    largest = max(sizes)
    if not statistic > 1e-280 * largest:
        return 1.0 if statistic >= 0 else np.nan
    sizes = [size / largest for size in sizes]
    statistics = [float(own / largest) for own in ([statistic, statistic + gap] if gap else [statistic])]
    if math.isinf(statistics[0]):
        return 0.0
    if math.isinf(residual_df):
        if statistics[0] > 1e4 * (sum(counts) + 1):
            return 0.0
        return _mean_tail(sizes, [counts] * len(statistics), statistics)
    # Each statistic is the weight of a denominator of its own.
    denominators = [[residual_df, 0], [0, residual_df]] if gap else [[residual_df]]
    sizes += [-own / residual_df for own in statistics]
    return _mean_tail(sizes, [counts + own for own in denominators], [0.0] * len(statistics))


def _mean_tail(weights: list[float], counts: list[list[float]], limits: list[float]) -> float:
    """Return the mean of P(Σⱼ wⱼ χ²(dⱼ) > x) over some rows of d and their x, on the contour of the first."""
    saddle = _saddle_point(weights, counts[0], limits[0])
    rates = [2 * weight / (1 - 2 * weight * saddle) for weight in weights]
    bend = sum(count * rate * rate for count, rate in zip(counts[0], rates, strict=True)) / 2
    width = (bend + saddle**-2) ** -0.5
    halves, shifts, scaled_rates = np.array(counts) / -2, np.array(limits), width * np.array(rates)[:, None]
    log_peaks = halves.dot([math.log1p(-2 * weight * saddle) for weight in weights]) - saddle * shifts
    shares = np.exp(log_peaks - log_peaks[0]) / len(limits)

    def integrand(path: _Path) -> Array:
        # The complex logarithm of 1 − rate·z, in real arithmetic, which is several times as fast.
        real, imaginary = scaled_rates * path.real, scaled_rates * path.imaginary
        log_moduli = np.log1p(real * (real - 2) + imaginary * imaginary)
        angles = np.arctan2(imaginary, 1 - real)
        exponent = halves.dot(log_moduli) / 2 - 1j * halves.dot(angles)
        if limits[0]:
            exponent -= width * shifts[:, None] * path.points
        return shares.dot(np.exp(exponent)) * path.slopes / (saddle / width + path.points)

    with np.errstate(all="ignore"):
        return float(min(max(np.exp(log_peaks[0]) * _integrate(integrand) / np.pi, 0), 1))


class _Path(NamedTuple):
    """Points z of a contour, in widths from the saddle point, with their parts and the contour's slopes."""

    points: Array
    real: Array
    imaginary: Array
    slopes: Array


def _hyperbola(lean: float, first: float, end: float, step: float) -> _Path:
    """Return a stretch of the contour that bends right by `lean` for each unit that it climbs."""
    nodes = np.arange(first, end, step)
    cosh, sinh = np.cosh(nodes), np.sinh(nodes)
    real = lean * (cosh - 1)
    return _Path(real + 1j * sinh, real, sinh, lean * sinh + 1j * cosh)


_stretch = cache(_hyperbola)


def _saddle_point(weights: list[float], df: list[float], shift: float) -> float:
    """Solve K'(s) - x - 1/s = 0 between the pole at zero and the first branch point, at one half.

    The left side rises, so Newton's method can keep a bracket. SciPy's solvers take as long to import as
    thirty small fits, and the terms are few enough for lists to beat arrays.
    """
    terms = list(zip(df, weights, strict=True))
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


def _integrate(integrand: Callable[[_Path], Array]) -> float:
    """Integrate the imaginary part over the positive line.

    Leaning damps the oscillation, but too much of it brushes past a high-order branch point. The integrand then
    rises again.
    """
    for lean in (0.4, 0.1, 0.025, 0.0):
        step, values = 0.125, np.zeros(0)
        for end in (6, 24, 64):  # the integrand usually dies out within the first stretch
            values = np.concatenate((values, integrand(_stretch(lean, len(values) * step, end, step))))
            sizes = np.abs(values)
            if faint := int((sizes < _NEGLIGIBLE * sizes[0]).argmax()):
                values = values[:faint]
                break
        sizes = sizes[: len(values)]
        if not np.count_nonzero(sizes > 2 * np.minimum.accumulate(sizes)):
            break
    heights, reach = values.imag.tolist(), len(values) * step
    coarse = 2 * step * (sum(heights[::2]) - heights[0] / 2)
    fine = step * (sum(heights) - heights[0] / 2)
    while abs(fine - coarse) > _AGREEMENT * abs(fine) and step > 1e-3:
        coarse = fine
        fine = (fine + step * integrand(_hyperbola(lean, step / 2, reach, step)).imag.sum()) / 2
        step /= 2
    return float(fine)
