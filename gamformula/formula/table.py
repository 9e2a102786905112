"""Read the user's table, whatever its library and column types, without changing it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, Unsuitable, warn
from gamformula.formula.columns import read_column, read_listed
from gamformula.formula.sources import PandasSource, as_series, source_of
from gamformula.formula.values import Column, Numeric, as_numeric, unit_of
from gamformula.formula.zones import Zones
from gamformula.linalg import Array

_FLOAT = np.dtype(float)


class Table:
    """The columns of a pandas, polars or Arrow table, or of a dict of arrays. Each is read on first use.

    A named level of the index serves as a column too, unless a column has its name.

    Parameters
    ----------
    data : table or dict
    zones : Zones, optional
        Those of a fitted model's columns.
    history : Table, optional
        Earlier rows, from which lags are taken too.
    """

    def __init__(self, data: Any, zones: Zones | None = None, history: "Table | None" = None) -> None:
        self._source = source_of(data)
        self.zones = zones or Zones()
        self.history = history
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self._source.labels):
            self._places.setdefault(str(name), []).append(place)
        self._columns: dict[str, Column] = {}
        self._length = len(self.index)

    @property
    def names(self) -> list[str]:
        """The columns, without the index."""
        return list(self._places)

    @property
    def index(self) -> pd.Index:
        return self._source.index

    def to_pandas(self) -> pd.DataFrame:
        return self._source.to_pandas()

    def __contains__(self, name: str) -> bool:
        return name in self._places or name in self.index.names

    def __len__(self) -> int:
        return self._length

    def select(self, names: Iterable[str]) -> None:
        """Say which columns will be used. A dict's other entries may then have any length."""
        self._source.select([self._places[name][0] for name in dict.fromkeys(names) if name in self._places])
        if len(self.index) != self._length:
            self._length = len(self.index)
            self._columns.clear()

    def column(self, name: str) -> Column:
        """Return a private copy of a column, as numbers or as a factor."""
        if name not in self._columns:
            entries = self._source.listed(self._place(name)) if name in self._places else None
            plain = read_listed(entries, name, self.zones) if entries else None
            self._columns[name] = plain or read_column(self._series(name), name, self.zones)
        return self._columns[name]

    def _series(self, name: str) -> pd.Series:
        if name not in self._places:
            return pd.Series(self.index.get_level_values(name), self.index)
        return self._source.series(self._place(name))

    def _place(self, name: str) -> int:
        place, *others = self._places[name]
        if others:
            raise DataError(f"the data has {1 + len(others)} columns named {name!r}. Rename all but one.")
        return place

    def dtype(self, name: str) -> Any:
        """Return the type that pandas gives a column."""
        return self._series(name).dtype

    def is_ordered(self, name: str) -> bool:
        """Tell whether a column is an ordered categorical, of pandas or of Arrow."""
        dtype = self.dtype(name)
        return bool(getattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered", False))

    def times(self) -> dict[str, Array]:
        """Return the columns and index levels that hold dates or times, in any form, as numbers."""
        found = {}
        for name in dict.fromkeys([*self.names, *(own for own in self.index.names if isinstance(own, str))]):
            with suppress(DataError, Unsuitable):  # no model could use such a column
                series = self._series(name)
                if series.dtype.kind in "biufc":
                    continue
                column = read_column(series, name, Zones())
                if unit_of(column) == "time":
                    found[name] = as_numeric(column).values
        return found

    def preload(self, names: Iterable[str]) -> None:
        """Read the float columns among `names` in one block, which is far quicker when there are thousands."""
        if not isinstance(self._source, PandasSource):
            return
        frame = self._source.frame
        dtypes = frame.dtypes.tolist()
        single = {name: places[0] for name in names if len(places := self._places.get(name, [])) == 1}
        plain = {name: place for name, place in single.items() if dtypes[place] is _FLOAT}
        block = np.array(frame.take(list(plain.values()), axis=1).to_numpy(dtype=float).T, order="C")
        self._columns.update(zip(plain, map(Numeric, block), strict=True))

    def per_row(self, given: Any, argument: str) -> Column:
        """Read an argument that gives a value for each row, by position."""
        values = as_series(given) if isinstance(given, pd.Series | list | tuple) else np.asarray(given)
        if values.shape != (len(self),):
            raise DataError(
                f"`{argument}` must be a column name, or one value for each of the {len(self):,} rows; "
                f"it has shape {values.shape}"
            )
        index = given.index if isinstance(given, pd.Series) else self.index
        if (
            not index.equals(self.index)
            and index.is_unique
            and self.index.is_unique
            and index.isin(self.index).all()
        ):
            warn(
                f"`{argument}` has the data's index in another order, but rows go by position. "
                "Name a column of the data instead, or pass .to_numpy() if the order is right."
            )
        return read_column(pd.Series(values), argument, Zones())
