"""What `poly`, `bs`, `ns` and `cut` share: reading the variable, and minding its range and the term's size."""

import numpy as np

from gamformula.errors import UnsuitableData, warn
from gamformula.formula import arguments
from gamformula.formula.values import Value
from gamformula.linalg import Array
from gamformula.memory import check_memory

_WELL_OUTSIDE = 0.1  # as a share of the training range


def covariate(x: Value) -> Array:
    """Require one column of numbers, none of them infinite. Missing values pass through."""
    values = arguments.vector(x)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise UnsuitableData(f"the value is {values[row]}. Remove such rows or change the expression.", row)
    return values


def observed(values: Array) -> Array:
    """Return the values to learn from, which must vary."""
    seen = values[~np.isnan(values)]
    if not seen.size:
        raise UnsuitableData("the value is nan in every row. Change the expression.", 0)
    if seen.min() == seen.max():
        raise UnsuitableData(f"the variable is {seen[0]:g} in every row used. Remove the term.")
    return seen


def check_width(rows: int, width: int, function: str) -> None:
    """Refuse a term too wide to build, or to fit once built."""
    width = min(width, 10**100)
    check_memory(2.0 * rows * width + 10.0 * width**2, f"{function}() with {width:,} columns")


def variable_name(names: list[str], at: int, function: str) -> str:
    """Name a function's positional argument in a message."""
    return "".join(names[at : at + 1]) or f"the variable in {function}()"


def outside_notes(values: Array, limits: Array, name: str, curve: str) -> list[str]:
    """Return any warning of values that lie well outside `limits`, the training range."""
    low, high = limits
    margin = _WELL_OUTSIDE * (high - low)
    if not np.count_nonzero(outside := (values < low - margin) | (values > high + margin)):
        return []
    return [
        f"{name} has values such as {values.flat[outside.argmax()]:.10g}, well outside its training range of "
        f"{low:.10g} to {high:.10g}. The {curve} is extrapolated there."
    ]


def warn_if_outside(values: Array, limits: Array, name: str, curve: str) -> None:
    """Give that warning."""
    for note in outside_notes(values, limits, name, curve):
        warn(note)
