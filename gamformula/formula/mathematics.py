"""The mathematical functions whose last digit in NumPy is not R's.

That digit decides a row's side of a threshold, as in ``floor(log(x, 10))`` or ``x > mean(x)``.
"""

import numpy as np

from gamformula.formula.precision import power_of_ten
from gamformula.linalg import Array

_SIGNIFICANT = 15  # decimal digits that float64 always holds


def log(x: Array, base: Array) -> Array:
    """Return logarithms, exact for the powers of 2 and of 10."""
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))


def round_to(x: Array, digits: Array) -> Array:
    """Round to the nearer of the two candidates as float64 holds them, and to the even one in a tie."""
    places = np.clip(np.floor(np.nan_to_num(digits) + 0.5), -308, 308).astype(int)
    size = np.abs(x)
    unit = np.where(places < 0, 1 / power_of_ten(-places), power_of_ten(places))
    scaled = size * unit
    steps = np.floor(scaled)
    below, above = steps / unit, np.ceil(scaled) / unit
    gap_below, gap_above = size - below, above - size
    down = (gap_below < gap_above) | ((gap_below == gap_above) & (steps % 2 == 0))
    rounded = np.copysign(np.where(down, below, above), x)
    exponent = np.frexp(x)[1] - 0.5
    too_fine = places + exponent * np.log10(2) > _SIGNIFICANT
    result = np.where(places == 0, np.rint(x), np.where(too_fine, x, rounded))
    return np.where(np.isnan(digits), np.nan, result)


def power(x: Array, exponent: Array) -> Array:
    """R's ``^``. NumPy's `power` trades the last digit for speed, and then 10^-5 is not 1e-5."""
    return np.square(x) if exponent.shape == (1,) and exponent[0] == 2 else np.float_power(x, exponent)


def remainder(x: Array, divisor: Array) -> Array:
    """R's ``%%``. It is never the divisor itself, which NumPy gives for a tiny negative number."""
    result = np.mod(x, divisor)
    return np.where((result == divisor) & np.isfinite(divisor), 0.0, result)


def quotient(x: Array, divisor: Array) -> Array:
    """R's ``%/%``."""
    return np.where(np.isinf(x), x / divisor, np.floor_divide(x, divisor))


def mean(values: Array) -> float:
    """Return the mean in extended precision, so that the mean of 0.1, 0.2 and 0.3 is 0.2."""
    rough = values.mean(dtype=np.longdouble)
    return float(rough + (values - rough).mean() if np.isfinite(rough) else rough)


def total(values: Array) -> float:
    """Return the sum in extended precision."""
    return float(values.sum(dtype=np.longdouble))


def variance(values: Array) -> float:
    """Return the sample variance."""
    return float(total((values - mean(values)) ** 2) / np.float64(len(values) - 1))


def quantiles(values: Array, shares: Array) -> Array:
    """Interpolate between order statistics, counted from 1: type 7 of Hyndman and Fan (1996)."""
    position = 1 + (len(values) - 1) * shares
    ordered = np.sort(values)
    low, high = ordered[np.floor(position).astype(int) - 1], ordered[np.ceil(position).astype(int) - 1]
    fraction = position - np.floor(position)
    return np.where(low == high, low, (1 - fraction) * low + fraction * high)
