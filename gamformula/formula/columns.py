"""Read a pandas Series of any type as numbers or as a factor."""

import datetime
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, UnsuitableData
from gamformula.formula import date_text
from gamformula.formula.factor_matrix import FactorMatrix
from gamformula.formula.levels import level_label
from gamformula.formula.precision import EXACT_BELOW, is_narrow, refuse_rounded_codes, widened
from gamformula.formula.sources import from_arrow
from gamformula.formula.times import DAY, time_labels
from gamformula.formula.values import Column, Factor, Numeric, from_labels, from_numbers, from_times, logical
from gamformula.formula.zones import UTC, Zones, offset_name
from gamformula.linalg import Array

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIME_KINDS = {"datetime64", "datetime", "date", "period"}


def read_column(series: pd.Series, name: str, zones: Zones) -> Column:
    """Return a private copy of a column. If it holds times, `zones` learns their zone."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return from_numbers(series.values)
    if isinstance(dtype, pd.ArrowDtype):
        return read_column(from_arrow(series.array.__arrow_array__()).set_axis(series.index), name, zones)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(series.sparse.to_dense(), name, zones)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _categories(series, name, zones)
    if series.dtype.kind in "iuf":
        return _nullable_numbers(series)
    kind = _kind(series)
    if kind in _NUMBER_KINDS:
        return _boxed_numbers(series, name)
    if kind == "boolean":
        return logical(series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy())
    if kind in _TIME_KINDS:
        return _times(series, name, zones)
    if kind in ("timedelta64", "timedelta", "time"):
        spans = pd.to_timedelta(series.map(str, na_action="ignore") if kind == "time" else series)
        return Numeric(spans.to_numpy() / DAY, unit="duration", originals=spans.to_numpy(copy=True))
    if kind == "nested":
        return _matrix(series, name)
    if kind == "complex":
        raise DataError(f"column {name!r} holds {kind} values, which a model cannot use")
    codes, distinct = pd.factorize(series)
    return _text(codes, [level_label(value) for value in distinct.tolist()], name, zones)


def read_listed(entries: Sequence[Any], name: str, zones: Zones) -> Column | None:
    """Read Python's floats, ints or strings as `read_column` would. Give None for anything else."""
    types = set(map(type, entries))
    if types == {str}:
        places = {label: at for at, label in enumerate(sorted(set(entries)))}
        return _text(np.array([places[label] for label in entries]), list(places), name, zones)
    if types == {float} or (
        types and types <= {int, float} and all(abs(own) < EXACT_BELOW for own in entries)
    ):
        return Numeric(np.array(entries, dtype=float))
    return None


def _text(codes: Array, labels: list[str], name: str, zones: Zones) -> Factor:
    text = from_labels(codes, labels, "text", sort=True)
    return _as_date_text(text, name, zones) if date_text.mostly_iso(text.levels) else text


def _kind(series: pd.Series) -> str:
    if series.dtype.kind in "Mm":
        return "datetime" if series.dtype.kind == "M" else "timedelta"
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind not in ("mixed", "mixed-integer", "unknown-array"):
        return kind
    values = series.dropna().tolist()
    if any(pd.api.types.is_list_like(value) for value in values):
        return "nested"
    if all(isinstance(value, datetime.date) for value in values):
        return "datetime" if values else "empty"
    return "floating" if all(pd.api.types.is_number(value) for value in values) else "text"


def _categories(series: pd.Series, name: str, zones: Zones) -> Factor:
    codes, categories = series.cat.codes.to_numpy(np.intp), series.cat.categories
    if isinstance(categories, pd.DatetimeIndex):
        times = _times(categories.to_series(), name, zones)
        assert times.originals is not None
        labels = time_labels(times.originals, times.zone)
        return replace(from_labels(codes, labels, "category"), zone=times.zone)
    numeric = categories.dtype.kind in "iuf"
    distinct = categories.to_numpy() if numeric else categories
    try:
        refuse_rounded_codes(distinct)
    except UnsuitableData as problem:
        raise DataError(f"column {name!r}: {problem}") from None
    factor = from_labels(codes, [level_label(value) for value in distinct], "category")
    if factor.levels and all(map(date_text.is_iso, factor.levels)):
        return _as_date_text(factor, name, zones)
    return replace(factor, by_value=numeric)


def _as_date_text(text: Factor, name: str, zones: Zones) -> Factor:
    """Mark text as dates, in the zone that its offsets show."""
    if name not in zones.names:
        walls, offsets = date_text.walls_and_offsets(text.levels)
        zones.learn(name, walls - offsets, walls)
    return replace(text, zone=zones.of(name))


def _nullable_numbers(series: pd.Series) -> Numeric:
    column = from_numbers(series.to_numpy(dtype=series.dtype.numpy_dtype, na_value=0))
    column.values[series.isna().to_numpy()] = np.nan
    return column


def _boxed_numbers(series: pd.Series, name: str) -> Numeric:
    """Read Python objects that are numbers, such as ints and Decimals."""
    try:
        values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
    except (ValueError, TypeError, ArithmeticError) as problem:
        raise DataError(f"column {name!r} has a value that is no usable number: {problem}") from None
    present = ~np.isnan(values)
    entries = series.to_numpy(dtype=object)[present]
    if len(entries) and all(isinstance(entry, np.generic) and is_narrow(entry) for entry in entries):
        return from_numbers(values.astype(entries[0].dtype))
    long = np.abs(values[present]) >= EXACT_BELOW
    whole = np.isfinite(values[present]).all() and (values[present] == np.floor(values[present])).all()
    if not (long.any() and whole) or any(isinstance(entry, float) for entry in entries[long]):
        return Numeric(values)
    identifiers = np.zeros(len(values), dtype=object)
    identifiers[present] = np.array([int(entry) for entry in entries], dtype=object)
    return Numeric(values, originals=identifiers)


def _times(series: pd.Series, name: str, zones: Zones) -> Numeric:
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype == object:
        instants, stated = _boxed_times(series, name, zones)
    else:
        times = pd.DatetimeIndex(series)
        stated = "" if times.tz is None else str(times.tz)
        instants = (times.tz_convert(None) if stated else times).to_numpy(copy=True)
        if stated and name not in zones.names:
            zones.learn(name, instants, times.tz_localize(None).to_numpy(), times.tz)
    if not stated and zones.names.setdefault(name, UTC) != UTC and not np.isnat(instants).all():
        raise DataError(
            f"column {name!r} has no time zone, but the model was fitted to times in {zones.names[name]}. "
            "Give it one with .dt.tz_localize()."
        )
    return from_times(instants, zones.of(name), stated)


def _boxed_times(series: pd.Series, name: str, zones: Zones) -> tuple[Array, str]:
    """Return the instants of objects that may each carry a zone of their own, and the offset that they state."""
    present = series.notna().to_numpy()
    entries = series.to_numpy()[present]
    aware = np.array([getattr(entry, "tzinfo", None) is not None for entry in entries], dtype=bool)
    if aware.any() and not aware.all():
        row = series.index[present][[aware.argmin()]].tolist()[0]
        raise DataError(f"column {name!r} has times with a zone, but none in row {row!r}. Give them all one.")
    try:
        instants = pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_convert(None).to_numpy()
    except (ValueError, TypeError) as problem:
        raise DataError(f"column {name!r} has a value that is no usable date: {problem}") from None
    if not aware.any():
        return instants, ""
    offsets = np.array([entry.utcoffset() for entry in entries], dtype="timedelta64[s]")
    if name not in zones.names:
        shared = len({str(entry.tzinfo) for entry in entries}) == 1
        walls = instants[present] + offsets
        zones.learn(name, instants[present], walls, entries[0].tzinfo if shared else None)
    return instants, offset_name(offsets)


def _matrix(series: pd.Series, name: str) -> Column:
    """Read a column whose entries are equally long arrays of numbers or of text, or missing."""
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
        if given.ndim == 2 and given.dtype.kind in "UO":
            boxed = np.array(entries, dtype=object)
            if pd.api.types.infer_dtype(boxed.ravel(), skipna=True) == "string":
                return FactorMatrix.of(boxed, present)
        given = np.where(pd.isna(given), np.nan, given).astype(float) if given.dtype == object else given
    except (TypeError, ValueError):
        given = np.zeros(0)
    if given.ndim != 2 or not given.size or given.dtype.kind not in "biuf":
        raise DataError(
            f"column {name!r} holds nested values that are not rows of numbers, which a model cannot use"
        )
    values[present] = widened(given)
    if lengths[0] == 1:
        return Numeric(values[:, 0])
    return Numeric(values, tuple(str(at + 1) for at in range(lengths[0])))
