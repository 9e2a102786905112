"""The columns of the data that a model's variables were evaluated from."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.formula.lags import Past
from gamformula.formula.syntax import Name
from gamformula.formula.values import Column, Factor, Numeric
from gamformula.linalg import Array

GIVEN_OFFSET = "(offset)"  # the column that stands for an `offset` argument other than a name


@dataclass(frozen=True)
class Originals:
    """Private copies of some columns. A variable that is just a column shares its memory.

    Attributes
    ----------
    columns : dict
    index : pandas.Index
        The rows' labels, for messages.
    selections : tuple of ndarray or slice
        The rows to take, in turn. A fit takes rows all the time and never looks at these, so `read` does it.
    """

    columns: Mapping[str, Column]
    index: pd.Index
    selections: tuple[Array | slice, ...] = ()

    def take(self, rows: Array | slice) -> "Originals":
        return Originals(self.columns, self.index, (*self.selections, rows))

    def read(self) -> "Originals":
        """Return the rows that were taken."""
        columns, index = self.columns, self.index
        for rows in self.selections:
            columns = {name: column.take(rows) for name, column in columns.items()}
            index = index[rows]
        return Originals({name: _compact(column) for name, column in columns.items()}, index)

    def changed(self, columns: Mapping[str, Column]) -> "Originals":
        """Return rows that have been `read`, with other values in some columns.

        Such a column loses its `Past`, so that it has the new value at every lag.
        """
        lost = self.pasts(columns)
        kept = {name: column for name, column in self.columns.items() if name not in lost}
        return Originals({**kept, **columns}, self.index)

    def pasts(self, sources: Container[str]) -> dict[str, Past]:
        """Return the earlier values of some columns."""
        return {
            name: own for name, own in self.columns.items() if isinstance(own, Past) and own.source in sources
        }


def _compact(column: Column) -> Column:
    """Drop the levels of other rows if they are very many, as they are when text holds numbers."""
    if isinstance(column, Factor) and len(column.levels) > 2 * len(column.codes) + 1000:
        return column.drop_unused()
    return column


def column_node(name: str) -> Name:
    """Return the expression that is just a column."""
    return Name(name, 0, len(name), name)


def offset_column(argument: Any) -> str:
    """Name the column that holds an `offset` argument."""
    return argument if isinstance(argument, str) else GIVEN_OFFSET


def offset_columns(argument: Any, values: Array | None) -> dict[str, Column]:
    """Return that column, if there is one."""
    return {} if values is None else {offset_column(argument): Numeric(values)}
