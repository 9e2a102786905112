"""The kinds of table, behind one interface. A column is touched only when it is asked for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Sized
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.formula.precision import EXACT_BELOW

_FEW_ENTRIES = 40
_FLOAT, _INT = np.dtype(float), np.dtype(np.int64)


class ColumnReader:
    """Columns by position, each given as a pandas Series that has lost nothing."""

    labels: list[Any]
    index: pd.Index

    def series(self, place: int) -> pd.Series:
        """Return one column."""
        raise NotImplementedError

    def listed(self, place: int) -> Sequence[Any] | None:
        """Return a column's entries if they are Python's own values, which are quicker to read without pandas."""
        return None

    def select(self, places: Collection[int]) -> None:
        """Take note of the columns that are about to be used."""

    def to_pandas(self) -> pd.DataFrame:
        """Return every column."""
        columns = {place: self.series(place) for place in range(len(self.labels))}
        return pd.DataFrame(columns, self.index).set_axis(self.labels, axis=1)


class PandasSource(ColumnReader):
    """A pandas DataFrame."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.labels, self.index = frame, frame.columns.tolist(), frame.index

    def series(self, place: int) -> pd.Series:
        return self.frame[self.labels[place]]

    def listed(self, place: int) -> Sequence[Any] | None:
        return self._plain_columns.get(place)

    @cached_property
    def _plain_columns(self) -> dict[int, list]:
        """The ordinary numbers of a tiny table, all at once. Making a Series of each takes far longer."""
        if len(self.index) * len(self.labels) > _FEW_ENTRIES:
            return {}
        columns = zip(self.frame.dtypes.tolist(), self.frame.to_numpy(dtype=object).T.tolist(), strict=True)
        return {place: own for place, (dtype, own) in enumerate(columns) if dtype is _FLOAT or dtype is _INT}

    def to_pandas(self) -> pd.DataFrame:
        return self.frame


class _ForeignSource(ColumnReader):
    """A polars DataFrame, an Arrow table, or another that gives a column by its name."""

    def __init__(self, table: Any, labels: list[str]) -> None:
        self.table, self.labels, self.index = table, labels, pd.RangeIndex(len(table))

    def series(self, place: int) -> pd.Series:
        return as_series(self.table[self.labels[place]])


class _RowSource(ColumnReader):
    """One row, as from ``frame.iloc[0]``."""

    def __init__(self, row: pd.Series) -> None:
        self.values, self.labels, self.index = row.array, row.index.tolist(), pd.Index([row.name])

    def series(self, place: int) -> pd.Series:
        return pd.Series([self.values[place]], self.index)


class _DictSource(ColumnReader):
    """A dict of arrays and scalars. The entries that are used decide how many rows it has."""

    def __init__(self, data: Mapping[Any, Any]) -> None:
        self.labels, self.entries = list(data), list(data.values())
        self.lengths = [_length(entry) for entry in self.entries]
        self.index, self.measured = pd.RangeIndex.from_range(range(1)), None
        self.select(range(len(self.labels)))

    def listed(self, place: int) -> Sequence[Any] | None:
        entry = self.entries[place]
        if self.lengths[place] is None:
            return [entry] if len(self.index) == 1 else None
        return entry if isinstance(entry, list) and len(entry) == len(self.index) else None

    def select(self, places: Collection[int]) -> None:
        arrays = [place for place in places if self.lengths[place] is not None]
        if arrays:
            counts = Counter(self.lengths[place] for place in arrays)
            values_held = {length: count * (length or 0) for length, count in counts.items()}
            typical = max(arrays, key=lambda place: values_held[self.lengths[place]])
            self.index, self.measured = pd.RangeIndex(self.lengths[typical]), self.labels[typical]

    def series(self, place: int) -> pd.Series:
        name, entry, length = self.labels[place], self.entries[place], self.lengths[place]
        if length is None:
            return pd.Series(entry, self.index)
        if length != len(self.index):
            raise DataError(
                f"the columns differ in length: {name!r} has {length:,} values and "
                f"{self.measured!r} has {len(self.index):,}"
            )
        if getattr(entry, "ndim", 1) > 2:
            raise DataError(f"column {name!r} has shape {entry.shape}; it must be a vector or a matrix")
        return as_series(entry)


class _RecordSource(ColumnReader):
    """A list of dicts, as JSON gives. A record that lacks a name has a missing value there."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self.records, self.index = records, pd.RangeIndex(len(records))
        self.labels = list(dict.fromkeys(chain.from_iterable(records)))

    def listed(self, place: int) -> Sequence[Any]:
        return [record.get(self.labels[place]) for record in self.records]

    def series(self, place: int) -> pd.Series:
        return as_series(self.listed(place))


def _length(entry: Any) -> int | None:
    if isinstance(entry, int | float | str):
        return None
    if shape := getattr(entry, "shape", None):
        return shape[0]
    return len(entry) if pd.api.types.is_list_like(entry) and isinstance(entry, Sized) else None


def without_nested_extras(data: dict[Any, Any], used: Collection[str]) -> dict[Any, Any]:
    """Drop a record's unused lists and dicts, which would pass for columns and set its number of rows.

    A dict is a record if it has some `used` entries, and all are single values.
    """
    lengths = {_length(entry) for name, entry in data.items() if str(name) in used}
    if lengths != {None}:
        return data
    return {name: entry for name, entry in data.items() if not isinstance(entry, list | dict)}


def source_of(data: Any) -> ColumnReader:
    """Wrap the user's table."""
    if isinstance(data, pd.DataFrame):
        return PandasSource(data)
    if isinstance(data, pd.Series):
        return _RowSource(data)
    if isinstance(data, Mapping):
        return _DictSource(data)
    if isinstance(data, list | tuple) and all(isinstance(record, Mapping) for record in data):
        return _RecordSource(data)
    if isinstance(data, list | tuple) and any(isinstance(record, Mapping) for record in data):
        at = next(at for at, record in enumerate(data) if not isinstance(record, Mapping))
        raise DataError(
            f"each record must be a dict, but the one at position {at} is {type(data[at]).__name__}"
        )
    if hasattr(data, "__dask_graph__"):
        raise DataError(
            "only gam, lm, glm and their predict take a Dask DataFrame. Here, bring the data into memory with "
            "data.compute()."
        )
    import narwhals

    if narwhals.dependencies.is_pyarrow_table(data):  # narwhals would refuse any name that repeats
        return _ForeignSource(data, data.column_names)
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise DataError(
            "the data must be a pandas or polars DataFrame, an Arrow table, a dict of arrays or a list of records, "
            f"not {type(data).__name__}"
        )
    return _ForeignSource(frame, frame.columns)


def as_series(values: Any) -> pd.Series:
    """Return any library's array as a Series, with integers kept whole beside missing values."""
    if isinstance(values, pd.Series | pd.Index):
        return pd.Series(values.array, dtype=values.dtype)  # by position, whatever the index
    if type(values).__module__.startswith("pyarrow"):
        return from_arrow(values)
    if len(getattr(values, "shape", ())) == 2:
        return _from_matrix(values)
    if np.ma.isMaskedArray(values) and values.dtype.kind in "iu":
        return pd.Series(pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values)))
    if isinstance(values, list | tuple):
        series = pd.Series(values)
        rounded = series.dtype == float and (np.abs(series.to_numpy()) >= EXACT_BELOW).any()
        return pd.Series(values, dtype=object) if rounded else series
    if isinstance(values, np.ndarray):
        return pd.Series(values)
    import narwhals

    wrapped = narwhals.from_native(values, series_only=True, pass_through=True)
    return _from_narwhals(wrapped) if isinstance(wrapped, narwhals.Series) else pd.Series(values)


def from_arrow(values: Any) -> pd.Series:
    """Convert an Arrow array."""
    if str(values.type) in ("int64", "uint64") and values.null_count:  # as floats, these could be rounded
        gaps = np.asarray(values.is_null())
        return pd.Series(pd.arrays.IntegerArray(np.asarray(values.fill_null(0)), gaps))
    return values.to_pandas(date_as_object=False)


def _from_matrix(values: Any) -> pd.Series:
    matrix = np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
    return pd.Series(matrix[:, 0] if matrix.shape[1] == 1 else np.fromiter(matrix, object, len(matrix)))


def _from_narwhals(series: Any) -> pd.Series:
    """Convert without pyarrow, which polars would need for its own conversion."""
    import narwhals

    dtype = series.dtype
    if dtype == narwhals.Enum:
        return pd.Series(pd.Categorical(series.to_list(), categories=list(dtype.categories)))
    if dtype == narwhals.Categorical:
        return pd.Series(pd.Categorical(series.to_list()))
    if getattr(dtype, "time_zone", None):
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone))
    if dtype in (narwhals.Int128, narwhals.UInt128) or not (dtype.is_numeric() or dtype.is_temporal()):
        if dtype in (narwhals.Array, narwhals.List) and dtype.inner.is_float():
            return as_series(series.to_numpy())
        return pd.Series(series.to_list(), dtype=object)
    if dtype.is_integer() and series.null_count():
        return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy()))
    return pd.Series(series.to_numpy())
