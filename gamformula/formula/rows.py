"""Evaluated variables on some rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gamformula.formula.originals import Originals
from gamformula.formula.roles import Role
from gamformula.formula.syntax import Node
from gamformula.formula.values import Column, Factor, Numeric
from gamformula.linalg import Array

# The offset that stands for the log of zero, which would fill every formula with NaN; and a mean as small as it gives.
NO_EXPOSURE, VANISHED = -200.0 - 2**-20, 1e-40


class Use(NamedTuple):
    """An expression, and the part that it plays in the model."""

    node: Node
    role: Role

    @property
    def key(self) -> str:
        """Identifies the evaluated variable in a frame."""
        return f"{self.role}:{self.node.label}"


@dataclass(frozen=True)
class Rows:
    """Evaluated variables, by `Use.key`, on some rows. In a random effect, code -1 is an unseen level.

    The rows of a fit keep the `originals`, so that they can be evaluated again with a column changed.
    """

    variables: Mapping[str, Column]
    offset: Array
    originals: Originals | None = None

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, rows: Array | slice) -> "Rows":
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        variables = {key: column.take(rows) for key, column in self.variables.items()}
        return Rows(variables, self.offset[rows], self.originals and self.originals.take(rows))

    def numbers(self, key: str) -> Array:
        column = self.variables[key]
        assert isinstance(column, Numeric)
        return column.values

    def width(self, key: str) -> int:
        """Return a variable's number of columns."""
        column = self.variables[key]
        return column.width if isinstance(column, Numeric) else 1

    def codes(self, key: str) -> Array:
        column = self.variables[key]
        assert isinstance(column, Factor)
        return column.codes


@dataclass(frozen=True)
class NewRows:
    """Data to predict from. `rows` holds the rows of `index` that are `complete`."""

    rows: Rows
    index: pd.Index
    complete: Array
    notes: list[str] = field(default_factory=list)

    @cached_property
    def unexposed(self) -> Array:
        """Marks those of the `rows` whose exposure is zero."""
        return self.rows.offset == NO_EXPOSURE

    def where(self, kept: Array) -> "NewRows":
        """Treat as incomplete the `rows` that are not marked."""
        if np.count_nonzero(kept) == len(kept):
            return self
        complete = self.complete.copy()
        complete[complete] = kept
        return replace(self, rows=self.rows.take(np.flatnonzero(kept)), complete=complete)

    def with_zeros(self, values: Array) -> Array:
        """Put zero for what is left of a mean, its error or a response, where there is no exposure."""
        unexposed = self.unexposed
        if np.count_nonzero(unexposed):
            values[unexposed] = np.where(np.abs(values[unexposed]) < VANISHED, 0, values[unexposed])
        return values

    def spread(self, values: Array) -> Array:
        """Put results for the complete rows back among all rows, with NaN for the others."""
        if len(self.rows) == len(self.index):
            return values
        result = np.full((len(self.index), *values.shape[1:]), np.nan)
        result[self.complete] = values
        return result


def points(rows: Rows, keys: Collection[str], each: int = 1) -> Array:
    """Return some variables as the columns of an array. A factor gives its codes.

    A row gives a point for each column of any matrices, or else `each` points. Vectors are repeated to match.
    """
    columns = [rows.variables[key] for key in keys]
    values = [column.codes if isinstance(column, Factor) else column.values for column in columns]
    if each > 1 or max([own.ndim for own in values]) > 1:
        each = max(each, *map(rows.width, keys))
        values = [np.broadcast_to(v if v.ndim > 1 else v[:, None], (len(v), each)).ravel() for v in values]
    return np.array(values, dtype=float).T
