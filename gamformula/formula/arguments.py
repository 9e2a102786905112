"""Turn the values passed to a formula's functions into what each function needs, or refuse them."""

from typing import Any

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.formula.levels import level_label
from gamformula.formula.values import Column, Factor, Numeric, Value, as_numeric
from gamformula.linalg import Array

# What a data-dependent function learned from the training rows. Empty until it has been trained.
State = dict[str, Any]


class AbsentLevel(Unsuitable):
    """A formula names a level that no row has. If the rows are only part of the data, `result` will do."""

    def __init__(self, message: str, result: Column) -> None:
        super().__init__(message)
        self.result = result


def is_column(value: Value) -> bool:
    """Whether `value` has an entry for each row."""
    return isinstance(value, Numeric | Factor)


def is_text(value: Value) -> bool:
    """Whether `value` is a constant made of strings."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "U"


def is_na(value: Value) -> bool:
    """Whether `value` is the constant NA."""
    return isinstance(value, np.ndarray) and value.size == 1 and value.item() != value.item()


def column(value: Value) -> Column:
    """Require a column."""
    if not is_column(value):
        raise Unsuitable("a column of the data is needed here, not a constant")
    return value


def vector(value: Value) -> Array:
    """Require one column of numbers."""
    values = as_numeric(column(value)).values
    if values.ndim > 1 and values.shape[1] > 1:
        raise Unsuitable(f"one column is needed here, not {values.shape[1]}")
    return values.reshape(-1)


def numbers(value: Value, name: str) -> Array:
    """Require constant numbers, as a one-dimensional array."""
    if not isinstance(value, np.ndarray | int | float) or np.asarray(value).dtype.kind not in "biuf":
        raise Unsuitable(f"{name} must be a number or a vector of numbers")
    return np.asarray(value, dtype=float).reshape(-1)


def finite(value: Value, name: str) -> Array:
    """Require constant numbers, none of them missing or infinite."""
    values = numbers(value, name)
    if not np.isfinite(values).all():
        raise Unsuitable(f"{name} must be finite")
    return values


def number(value: Value, name: str) -> float:
    """Require one finite number."""
    values = finite(value, name)
    if len(values) != 1:
        raise Unsuitable(f"{name} must be a single number")
    return float(values[0])


def integer(value: Value, name: str, least: int = 1) -> int:
    """Require one whole number, no smaller than `least`."""
    given = number(value, name)
    if given < least or not given.is_integer():
        raise Unsuitable(f"{name} must be a whole number of at least {least}, not {given:g}")
    return int(given)


def flag(value: Value, name: str) -> bool:
    """Require TRUE or FALSE."""
    if is_column(value) or np.size(value) != 1 or np.asarray(value).item() not in (True, False):
        raise Unsuitable(f"{name} must be TRUE or FALSE")
    return bool(np.asarray(value).item())


def labels(value: Value, name: str) -> list[str]:
    """Require constants that name levels."""
    if not isinstance(value, np.ndarray):
        raise Unsuitable(f'{name} must be a constant such as c("a", "b")')
    return [level_label(entry) for entry in value.reshape(-1)]
