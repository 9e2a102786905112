"""Read the matrix of responses, whatever holds it, and cut it into batches of bounded size."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.errors import DataError, FormulaError, listing, suggest
from gamformula.formula.table import Table


@dataclass(frozen=True)
class Responses:
    """A `matrix` with a column for each of the `names`: a DataFrame, or an array that is dense, sparse or Dask's."""

    matrix: Any
    names: pd.Index

    @classmethod
    def read(cls, given: Any, data: Any, rows: int) -> Self:
        """Check the user's responses against the `data`, which is a DataFrame or a dict of columns."""
        matrix = _as_matrix(given, data)
        if len(matrix.shape) != 2:
            raise DataError(
                f"`responses` must have a column for each response, but has shape {matrix.shape}. "
                "For one response, use gf.gam."
            )
        _check_shape(matrix.shape, rows)
        if not isinstance(matrix, pd.DataFrame):
            return cls(matrix, pd.RangeIndex(matrix.shape[1]))
        names = matrix.columns.to_flat_index()
        if not names.is_unique:
            repeated = names[names.duplicated()].unique().tolist()
            raise DataError(
                f"`responses` has several columns named {listing(repeated)}. Give each its own name."
            )
        return cls(matrix, names)

    @property
    def on_dask(self) -> bool:
        return hasattr(self.matrix, "__dask_graph__")

    def block(self, columns: slice) -> Any:
        """Return some columns, stored as they were."""
        if isinstance(self.matrix, pd.DataFrame):
            return self.matrix.iloc[:, columns]
        return self.matrix[:, columns]

    def column(self, name: Hashable) -> pd.Series:
        """Return one response."""
        if not pd.api.types.is_hashable(name):
            raise TypeError(f"give the name of one response, not a {type(name).__name__}")
        if name not in self.names:
            raise KeyError(f"no response named {name!r}.{suggest(name, self.names)}")
        at = self.names.get_loc(name)
        return as_frame(self.block(slice(at, at + 1))).iloc[:, 0]


def as_frame(block: Any) -> pd.DataFrame:
    """Bring a block of responses into memory, in full."""
    if hasattr(block, "__dask_graph__"):
        block = block.compute()
    return pd.DataFrame(block.toarray() if sparse.issparse(block) else block)


def _as_matrix(given: Any, data: Any) -> Any:
    if sparse.issparse(given):
        return sparse.csc_array(given) if given.ndim == 2 else given
    if isinstance(given, list | tuple | range | pd.Index) or _is_array_of_names(given, data):
        return _named_columns(list(given), data)
    if isinstance(given, pd.DataFrame | pd.Series | np.ndarray):
        return given
    if hasattr(given, "__dask_graph__"):
        if not hasattr(given, "chunks"):
            raise DataError("give `responses` as a Dask array: responses.to_dask_array(lengths=True)")
        return given
    try:
        table = Table(given)
    except DataError:
        raise DataError(
            "`responses` must be a table, a NumPy, sparse or Dask array, or a list of the data's columns, "
            f"not {type(given).__name__}"
        ) from None
    return table.to_pandas()


def _is_array_of_names(given: Any, data: Any) -> bool:
    is_vector = isinstance(given, np.ndarray | pd.Series) and given.ndim == 1 and len(given) > 0
    return is_vector and all(isinstance(name, str) and name in data for name in given)


def _named_columns(names: list[Any], data: Any) -> pd.DataFrame:
    for name in names:
        if not isinstance(name, Hashable):
            raise DataError(
                "a list of `responses` must hold names of the data's columns. Give values as a DataFrame or an "
                "array, with a column for each response."
            )
        if name not in data:
            raise FormulaError(f"no column named {name!r} for `responses`.{suggest(name, list(data))}")
    if isinstance(data, pd.DataFrame):
        return data[names]
    return Table({name: data[name] for name in names}).to_pandas()[names]


def _check_shape(shape: tuple[Any, ...], rows: int) -> None:
    if np.isnan(shape).any():
        raise DataError("the size of `responses` is not known. Call its compute_chunk_sizes() first.")
    if shape[0] != rows:
        advice = " If each response is a row, transpose it with .T." * (shape[1] == rows)
        raise DataError(f"`responses` has {shape[0]:,} rows and the data has {rows:,}.{advice}")
    if not shape[1]:
        raise DataError("`responses` has no columns")
