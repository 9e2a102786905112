"""Find the distinct values in a column of numbers."""

import numpy as np
import pandas as pd

from gamformula.linalg import Array

_MANY = 2000  # values; for fewer, a hash table is as quick as counting


def distinct_codes(values: Array, sort: bool) -> tuple[Array, Array]:
    """Return each value's place among the distinct ones, and those. They are in order at least if `sort` is set."""
    if len(values) >= _MANY and values.dtype == np.float64 and (counted := _by_counting(values)):
        return counted
    return pd.factorize(values, sort=sort)


def _by_counting(values: Array) -> tuple[Array, Array] | None:
    """Code whole numbers in a short range, such as ages or hours, without hashing. Return None for others."""
    if not (values[0].is_integer() and values[-1].is_integer()):
        return None
    low, high = values.min(), values.max()
    if not (high - low < len(values) and max(-low, high) < 2**53):
        return None
    whole = values.astype(np.intp)
    if (whole != values).any():
        return None
    whole -= int(low)
    is_present = np.bincount(whole) > 0
    places = whole if is_present.all() else (np.cumsum(is_present) - 1).take(whole)
    return places, low + np.flatnonzero(is_present)
