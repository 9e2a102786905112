"""Numbers that a cast to float64 would misread: decimals in single precision, and long identifiers."""

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.linalg import Array

EXACT_BELOW = 2**53  # from here on, float64 skips some whole numbers
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(309)])
_BLOCK = 2**14  # temporaries of this length stay in the cache


def power_of_ten(exponent: Array | int) -> Array:
    """Return the nearest float to each power of ten, from 0 to 308. NumPy's own power can be a unit off."""
    return _POWERS_OF_TEN.take(exponent, mode="clip")


def is_narrow(values: Array | np.generic) -> bool:
    """Whether these are floats of fewer digits than float64."""
    return values.dtype in (np.float16, np.float32)


def widened(values: Array) -> Array:
    """Return numbers as float64. A float32 0.2 becomes 0.2, where a cast would give 0.20000000298."""
    if not is_narrow(values):
        return values.astype(float)
    flat = values.reshape(-1)
    result = np.empty(len(flat))
    with np.errstate(all="ignore"):
        for start in range(0, len(flat), _BLOCK):
            result[start : start + _BLOCK] = _short_decimals(flat[start : start + _BLOCK])
    return result.reshape(values.shape)


def _short_decimals(narrow: Array) -> Array:
    """Replace each value by the short decimal that it stands for, if there is one."""
    result = cast = narrow.astype(float)
    magnitude = np.floor(np.log10(np.abs(cast))).astype(int)
    certain = np.finfo(narrow.dtype).precision
    for digits in (certain + 1, certain):  # the shorter comes last, and wins
        places = digits - 1 - magnitude
        up, down = power_of_ten(places), power_of_ten(-places)  # one of the two is 1
        decimal = np.rint(cast * up / down) * down / up
        result = np.where(decimal.astype(narrow.dtype) == narrow, decimal, result)
    return result


def refuse_rounded_codes(distinct: Array) -> None:
    """Refuse, as levels, floats so large that different whole numbers have become the same one."""
    if distinct.dtype.kind != "f":
        return
    limits = np.finfo(distinct.dtype)
    for value in distinct[np.abs(distinct) >= 2.0 ** (limits.nmant + 1)]:
        if distinct.dtype.type(f"{value:.{limits.precision}g}") != value:  # a round number lost nothing
            raise UnsuitableData(
                f"{value:.0f} has more digits than {distinct.dtype} holds, so different levels may have been "
                "rounded to one. Read the column from its source as text or as integers, such as "
                "dtype='Int64', which allows missing values."
            )
