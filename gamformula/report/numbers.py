"""Format columns of numbers as R's coefficient tables do."""

from collections.abc import Iterable

import numpy as np

SIGNIFICANCE_KEY = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_SMALLEST_P = 2e-16


def significant(value: float, digits: int = 4) -> str:
    """Format one number to some significant digits, keeping all of a moderate number's whole part."""
    if not np.isfinite(value):
        return {"nan": "NA", "inf": "Inf", "-inf": "-Inf"}[str(value)]
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value:.{digits}g}"


def aligned(values: Iterable[float], digits: int = 4) -> list[str]:
    """Format numbers with common decimals, enough to give the smallest its digits, or else in scientific notation."""
    numbers = np.array(list(values), dtype=float)
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    low, high = np.floor(np.log10([sizes.min(), sizes.max()])).astype(int) if len(sizes) else (0, 0)
    decimals = max(digits - 1 - low, 1)
    style = f".{decimals}f" if decimals + max(high, 0) <= digits + 3 else f".{digits - 1}e"
    return [format(value, style) if np.isfinite(value) else significant(value) for value in numbers]


def fixed(values: Iterable[float], decimals: int = 3) -> list[str]:
    """Format statistics to a fixed number of decimals, unless they are huge."""
    return [f"{value:.{decimals}f}" if abs(value) < 1e7 else significant(value) for value in values]


def p_value(p: float) -> str:
    """Format a p-value."""
    if np.isnan(p):
        return "NA"
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P}"
    return f"{p:.2e}" if p < 1e-4 else f"{p:#.3g}"


def stars(p: float) -> str:
    """Return a p-value's significance code."""
    return next((code for bound, code in _STARS if p < bound), "")
