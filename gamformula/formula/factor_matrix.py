"""A column of the data that holds several levels in each row. A formula reads it only through `member`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData
from gamformula.formula import arguments
from gamformula.formula.levels import level_label
from gamformula.formula.values import Factor, Numeric, Value, as_factor, from_labels
from gamformula.linalg import Array


class FactorMatrix(Factor):
    """Factors that share their levels, side by side: `codes` has shape (n, columns)."""

    @classmethod
    def of(cls, entries: Array, present: Array) -> "FactorMatrix":
        """Read the text of the rows that are `present`."""
        codes, distinct = pd.factorize(entries.ravel())
        flat = from_labels(codes, [level_label(value) for value in distinct.tolist()], "text", sort=True)
        table = np.full((len(present), entries.shape[1]), -1)
        table[present] = flat.codes.reshape(entries.shape)
        return cls(table, flat.levels, flat.kind)

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    @property
    def missing(self) -> Array:
        return (self.codes < 0).any(axis=1)

    def take(self, rows: Array | slice) -> "FactorMatrix":
        return replace(self, codes=self.codes[rows])

    def drop_unused(self) -> "FactorMatrix":
        return self


def member(x: Value, position: Value, width: Value) -> Factor:
    """Return a column, counting from 1, of a matrix of levels that must have `width` columns."""
    matrix, at = arguments.column(x), arguments.integer(position, "position")
    expected = arguments.integer(width, "width", least=at)
    if not len(matrix.missing):  # with no rows, a column of arrays has no width to show
        return Factor(np.zeros(0, dtype=np.intp), ())
    found = matrix.width if isinstance(matrix, Numeric | FactorMatrix) else 1
    if found != expected:
        raise UnsuitableData(f"this has {found} column{'s' * (found > 1)}, but needs {expected}")
    if isinstance(matrix, Numeric):
        return as_factor(Numeric(matrix.values.reshape(-1, found)[:, at - 1]))
    codes = matrix.codes.reshape(-1, found)[:, at - 1]
    return Factor(codes, matrix.levels, matrix.kind, matrix.by_value)
