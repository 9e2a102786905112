"""R's operators on columns and constants. Arithmetic is in float64."""

from collections.abc import Callable

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.formula import arguments, comparisons, factors, mathematics, sequences
from gamformula.formula.arguments import State, is_column
from gamformula.formula.elementwise import elementwise
from gamformula.formula.times import days_between
from gamformula.formula.values import Factor, Numeric, Value, as_numeric, logical
from gamformula.linalg import Array

_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": mathematics.power,
    "%%": mathematics.remainder,
    "%/%": mathematics.quotient,
}


def apply_unary(symbol: str, value: Value) -> Value:
    """Apply a sign or a negation."""
    if symbol == "(":
        return value
    if symbol == "+":
        return as_numeric(value) if isinstance(value, Factor) else value
    return elementwise(np.negative if symbol == "-" else np.logical_not, value)


def apply_binary(symbol: str, left: Value, right: Value, state: State) -> Value:
    """Apply one of R's binary operators."""
    if symbol in _ARITHMETIC:
        return _arithmetic(symbol, left, right)
    if symbol in comparisons.SYMBOLS:
        return comparisons.compare(symbol, left, right, state)
    if symbol == ":":
        return _colon(left, right)
    if symbol == "%in%":
        return comparisons.member(left, right, state)
    return _logic(symbol, left, right)


def _arithmetic(symbol: str, left: Value, right: Value) -> Value:
    """Use the values as given in the two cases where float64 would lose the digits that matter."""
    left, right = (as_numeric(value) if is_column(value) else value for value in (left, right))
    if symbol == "-" and comparisons.is_time(left) and comparisons.is_time(right):
        return Numeric(days_between(left.originals, right.originals))
    if symbol in ("%%", "%/%") and isinstance(left, Numeric) and left.has_long_integers and _is_count(right):
        assert left.originals is not None
        whole, divisor = left.originals.astype(object), int(right.item())
        exact = whole % divisor if symbol == "%%" else whole // divisor
        return Numeric(np.where(left.missing, np.nan, exact.astype(float)), originals=exact)
    return elementwise(_ARITHMETIC[symbol], left, right)


def _is_count(value: Value) -> bool:
    if not isinstance(value, np.ndarray) or value.size != 1 or arguments.is_text(value):
        return False
    return value.item() >= 1 and float(value.item()).is_integer()


def _logic(symbol: str, left: Value, right: Value) -> Value:
    """R's three-valued logic: one known side can settle the answer although the other is missing."""
    settles = symbol == "|"

    def combine(a: Array, b: Array) -> Array:
        settled = (~np.isnan(a) & ((a != 0) == settles)) | (~np.isnan(b) & ((b != 0) == settles))
        return np.where(settled, settles, np.where(np.isnan(a) | np.isnan(b), np.nan, not settles))

    result = elementwise(combine, left, right)
    if not is_column(result):
        return result == 1
    values = arguments.vector(result)
    return logical(values == 1, np.isnan(values))


def _colon(left: Value, right: Value) -> Value:
    if isinstance(left, Factor) and isinstance(right, Factor):
        return factors.combine([left, right], ":", first_fastest=False, drop=False)
    if is_column(left) or is_column(right):
        raise Unsuitable("inside a function, ':' joins two factors or makes a sequence of constants")
    return sequences.seq(left, right)
