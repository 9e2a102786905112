"""Read the user's table, whatever its library and column types, without changing it."""

import datetime
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import narwhals
import numpy as np
import pandas as pd

from gamformula.errors import DataError, listing, warn
from gamformula.formula.values import Column, Numeric, from_labels, level_label, logical
from gamformula.linalg import Array

_DAY = pd.Timedelta(days=1)
_FLOAT = np.dtype(float)
_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class Table:
    """The columns of a pandas, polars or Arrow table, or of a dict of arrays.

    Parameters
    ----------
    data : table or dict
    zones : dict, optional
        For each column of times, the zone in which to read values that carry none.
    """

    def __init__(self, data: Any, zones: Mapping[str, str] | None = None) -> None:
        self._frame = _to_pandas(data)
        self.index: pd.Index = self._frame.index
        self.zones = dict(zones or {})
        self._places: dict[str, list[int]] = {}
        self._labels = self._frame.columns.tolist()
        for place, name in enumerate(self._labels):
            self._places.setdefault(str(name), []).append(place)
        self._columns: dict[str, Column] = {}

    @property
    def names(self) -> list[str]:
        return list(self._places)

    def to_pandas(self) -> pd.DataFrame:
        return self._frame

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __len__(self) -> int:
        return len(self.index)

    def column(self, name: str) -> Column:
        """Return a private copy of a column, as numbers or as a factor."""
        if name not in self._columns:
            place, *others = self._places[name]
            if others:
                raise DataError(f"the data has {1 + len(others)} columns named {name!r}. Rename all but one.")
            self._columns[name] = self._read(self._frame[self._labels[place]], name)
        return self._columns[name]

    def preload(self, names: Iterable[str]) -> None:
        """Read the float columns among `names` in one block, which is far quicker when there are thousands."""
        dtypes = self._frame.dtypes.tolist()
        single = {name: places[0] for name in names if len(places := self._places.get(name, [])) == 1}
        plain = {name: place for name, place in single.items() if dtypes[place] is _FLOAT}
        block = np.array(self._frame.take(list(plain.values()), axis=1).to_numpy(dtype=float).T, order="C")
        self._columns.update(zip(plain, map(Numeric, block), strict=True))

    def per_row(self, given: Any, argument: str) -> Column:
        """Read an argument that gives a value for each row, by position."""
        values = pd.Series(given) if isinstance(given, pd.Series | list | tuple) else np.asarray(given)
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
        return self._read(pd.Series(values), argument)

    def _read(self, series: pd.Series, name: str) -> Column:
        dtype = series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            return _numbers(series.to_numpy())
        if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
            series = series.array.__arrow_array__().to_pandas()
        if isinstance(series.dtype, pd.CategoricalDtype):
            labels = [level_label(value) for value in series.cat.categories]
            return from_labels(series.cat.codes.to_numpy(np.intp), labels, "category")
        kind = pd.api.types.infer_dtype(series, skipna=True)
        if kind in ("mixed", "mixed-integer", "unknown-array") or series.dtype.kind in "Mm":
            kind = {"M": "datetime", "m": "timedelta"}.get(series.dtype.kind) or _kind_of_values(series)
        if kind in _NUMBER_TYPES:
            return _boxed_numbers(series, kind == "integer")
        if kind == "boolean":
            return logical(series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy())
        if kind in ("datetime64", "datetime", "date", "period"):
            return Numeric(self._days(series, name), unit="time")
        if kind in ("timedelta64", "timedelta"):
            return Numeric(_floats(pd.to_timedelta(series) / _DAY), unit="duration")
        if kind == "time":
            return Numeric(
                _floats(pd.to_timedelta(series.map(str, na_action="ignore")) / _DAY), unit="duration"
            )
        if kind == "nested":
            return _matrix(series, name)
        if kind == "complex":
            raise DataError(f"column {name!r} holds {kind} values, which a model cannot use")
        codes, distinct = pd.factorize(series)
        return from_labels(codes, [level_label(value) for value in distinct], "text", sort=True)

    def _days(self, series: pd.Series, name: str) -> Array:
        if isinstance(series.dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        elif isinstance(series.dtype, pd.ArrowDtype):
            series = series.array.__arrow_array__().to_pandas(date_as_object=False)
        elif series.dtype == object:  # objects may each carry a zone of their own
            series = pd.to_datetime(series, utc=any(getattr(value, "tzinfo", None) for value in series))
        times = pd.DatetimeIndex(series)
        zone = self.zones.setdefault(name, str(times.tz or "UTC"))
        if times.tz is None and zone != "UTC":
            raise DataError(
                f"column {name!r} has no time zone, but the model was fitted to times in {zone}. "
                "Give it one with .dt.tz_localize()."
            )
        instants = (times.tz_convert(None) if times.tz else times).to_numpy()
        days = instants.astype("datetime64[D]")
        return days.astype(np.int64) + (instants - days) / np.timedelta64(1, "D")


def _to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):  # one row, as from frame.iloc[0]
        return pd.DataFrame([data.to_dict()], index=[data.name])
    if isinstance(data, Mapping):
        return _from_dict(data)
    if hasattr(data, "__dask_graph__"):
        raise DataError(
            "only gam, lm, glm and their predict take a Dask DataFrame. Here, bring the data into memory with "
            "data.compute()."
        )
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise DataError(
            "the data must be a pandas or polars DataFrame, an Arrow table or a dict of arrays, "
            f"not {type(data).__name__}"
        )
    return pd.DataFrame({name: _from_narwhals(frame[name]) for name in frame.columns})


def _from_narwhals(series: Any) -> Any:
    """Convert column by column, since polars needs pyarrow to convert a whole table."""
    if series.dtype == narwhals.Enum:
        return pd.Categorical(series.to_list(), categories=list(series.dtype.categories))
    if getattr(series.dtype, "time_zone", None):
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(series.dtype.time_zone)
    if series.dtype == narwhals.Categorical and series.implementation.is_pyarrow():
        return series.to_native().to_pandas()
    plain = series.dtype.is_numeric() or series.dtype.is_temporal()
    return series.to_numpy() if plain else pd.Series(series.to_list(), dtype=object)


def _from_dict(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: getattr(values, "array", values) for name, values in data.items()}  # Series: no aligning
    for name, values in columns.items():
        if getattr(values, "ndim", 1) > 2:
            raise DataError(f"column {name!r} has shape {values.shape}; it must be a vector or a matrix")
        if getattr(values, "ndim", 1) == 2:
            matrix = (
                np.ma.filled(values.astype(float), np.nan)
                if np.ma.isMaskedArray(values)
                else np.asarray(values)
            )
            columns[name] = matrix[:, 0] if matrix.shape[1] == 1 else np.fromiter(matrix, object, len(matrix))
    lengths = {name: len(values) for name, values in columns.items() if pd.api.types.is_list_like(values)}
    if len(set(lengths.values())) > 1:
        raise DataError(f"the columns differ in length: {listing(list(lengths.items()))}")
    return pd.DataFrame(columns, index=range(max(lengths.values(), default=1)))


def _kind_of_values(series: pd.Series) -> str:
    values = series.dropna().tolist()
    if any(pd.api.types.is_list_like(value) for value in values):
        return "nested"
    if all(isinstance(value, datetime.date) for value in values):
        return "datetime" if values else "empty"
    return "floating" if all(pd.api.types.is_number(value) for value in values) else "text"


def _matrix(series: pd.Series, name: str) -> Numeric:
    """Read a column whose entries are equally long arrays of numbers, or missing."""
    present = series.notna().to_numpy()
    entries = series[present].tolist()
    lengths = np.array(
        [len(entry) if isinstance(entry, Sized) and not isinstance(entry, str) else 1 for entry in entries]
    )
    if (uneven := lengths != lengths[0]).any():
        first, other = series.index[present][[0, uneven.argmax()]].tolist()
        raise DataError(
            f"column {name!r} holds arrays of different lengths: {lengths[0]} in row {first!r} and "
            f"{lengths[uneven][0]} in row {other!r}. A matrix covariate needs equally many values in each row."
        )
    values = np.full((len(series), lengths[0]), np.nan)
    try:
        given = np.array(entries)
        given = np.where(pd.isna(given), np.nan, given).astype(float) if given.dtype == object else given
    except (TypeError, ValueError):
        given = np.zeros(0)
    if given.ndim != 2 or not given.size or given.dtype.kind not in "biuf":
        raise DataError(
            f"column {name!r} holds nested values that are not rows of numbers, which a model cannot use"
        )
    values[present] = given
    if lengths[0] == 1:
        return Numeric(values[:, 0])
    return Numeric(values, tuple(str(at + 1) for at in range(lengths[0])))


def _floats(series: pd.Series) -> Array:
    return series.to_numpy(dtype=float, na_value=np.nan, copy=True)


def _numbers(raw: Array) -> Numeric:
    values = raw.astype(float)
    if raw.dtype == np.float32:
        return Numeric(values, originals=raw.copy())
    rounded = raw.dtype.kind in "iu" and np.abs(values).max(initial=0) >= 2**53
    return Numeric(values, originals=raw.copy() if rounded else None)


def _boxed_numbers(series: pd.Series, integer: bool) -> Numeric:
    try:
        values = _floats(series)
    except (ValueError, ArithmeticError) as problem:
        raise DataError(f"column {series.name!r} has a value that is no usable number: {problem}") from None
    rounded = integer and bool((np.abs(values) >= 2**53).any())
    return Numeric(values, originals=series.to_numpy(dtype=object, na_value=0) if rounded else None)
