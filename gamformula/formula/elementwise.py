"""Apply a NumPy function to any mixture of columns and constants."""

from collections.abc import Callable

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.formula import arguments
from gamformula.formula.arguments import is_column
from gamformula.formula.values import Numeric, Value, as_numeric, logical
from gamformula.linalg import Array


def elementwise(function: Callable[..., Array], *values: Value) -> Value:
    """Apply a NumPy function to columns and constants. Logical results become logical columns."""
    if not any(map(is_column, values)):
        constants = [arguments.numbers(value, "each operand") for value in values]
        if len({len(constant) for constant in constants} - {1}) > 1:
            raise Unsuitable("these vectors differ in length")
        return function(*constants)
    columns = [as_numeric(value) if is_column(value) else None for value in values]
    wide = [column for column in columns if column and column.values.ndim > 1]
    if len({column.values.shape for column in wide}) > 1:
        raise Unsuitable("these have different numbers of columns")
    arrays = [_operand(column or value, bool(wide)) for column, value in zip(columns, values, strict=True)]
    result = function(*arrays)
    if result.dtype != bool:
        return Numeric(result, wide[0].names if wide else ())
    if result.ndim > 1 and result.shape[1] > 1:
        raise Unsuitable("only single columns can be compared")
    missing = np.any(np.isnan(np.broadcast_arrays(*arrays)), axis=0)
    return logical(result.reshape(-1), missing.reshape(-1))


def _operand(value: Value, as_matrix: bool) -> Array:
    if isinstance(value, Numeric):
        return value.values[:, None] if as_matrix and value.values.ndim == 1 else value.values
    constant = arguments.numbers(value, "each operand")
    if len(constant) != 1:
        raise Unsuitable(
            f"a column cannot be combined with a vector of {len(constant)}. Put the vector in the data."
        )
    return constant
