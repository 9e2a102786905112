"""Rules about input that hold for every fitting function."""

import io
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fitters import FITTERS, fit_with
from support import close, quietly, simulated

import gamformula as gf

pytestmark = [pytest.mark.tables, pytest.mark.parametrize("fitter", FITTERS)]


def clean():
    """Whole-numbered x, so that every storage type and shift holds it exactly."""
    data = simulated().head(120)
    return pd.DataFrame({"x": (100 * data.x).round().astype(int), "y": data.y})


@cache
def reference(fitter):
    return fit_with(fitter, clean()).fitted.to_numpy()


def times(unit, zone=None):
    instants = pd.to_datetime(1_600_000_000 + 3600 * clean().x, unit="s").dt.as_unit(unit)
    return instants.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else instants


SAME_DATA = {
    "shifted by 1e9": lambda d: d.assign(x=d.x + 1e9),
    "scaled by 1e12": lambda d: d.assign(x=d.x * 1e12),
    "scaled by 1e-12": lambda d: d.assign(x=d.x * 1e-12),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow columns": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "int8": lambda d: d.astype({"x": "int8"}),
    "decimals": lambda d: d.map(lambda value: Decimal(str(value))),
    "text response": lambda d: d.astype({"y": "string"}),
    "polars": lambda d: pl.DataFrame(d.to_dict("list")),
    "arrow table": lambda d: pa.table(d.to_dict("list")),
    "dict": lambda d: d.to_dict("list"),
    "duplicate index": lambda d: d.set_axis([0] * len(d)),
    "multi-level index": lambda d: d.set_index([d.x % 3, d.x % 2]).rename_axis(["a", "b"]),
    "gaps elsewhere": lambda d: d.assign(unused=None)[["unused", "y", "x"]],
    "dates": lambda d: d.assign(x=(pd.Timestamp("2020-01-01") + pd.to_timedelta(d.x, unit="D")).dt.date),
    "zoned times": lambda d: d.assign(x=times("ms", "Asia/Seoul")),
    "durations": lambda d: d.assign(x=pd.to_timedelta(d.x, unit="min")),
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_the_same_data_in_another_form(fitter, form):
    data = SAME_DATA[form](clean())
    fit = fit_with(fitter, data)
    close(fit.fitted, reference(fitter), 0, 1e-4)
    close(fit.predict(data), reference(fitter), 0, 1e-4)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e12), (0, 1e-12)])
def test_units_of_the_response(fitter, shift, factor):
    if factor != 1 and fitter == "elastic_net":
        pytest.skip("by its definition, the mixture of the two penalties depends on the response's units")
    fit = fit_with(fitter, clean().assign(y=lambda d: shift + factor * d.y))
    close((fit.fitted - shift) / factor, reference(fitter), 0, 1e-4)


def test_row_order_and_the_callers_state(fitter):
    shuffled = clean().sample(frac=1, random_state=1)
    before, state = shuffled.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    fit = fit_with(fitter, shuffled)
    assert shuffled.equals(before)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    shuffled["x"] = shuffled["y"] = 0
    assert fit.fitted.index.equals(before.index)
    close(fit.fitted.sort_index(), reference(fitter), 0, 1e-6)


@pytest.mark.parametrize(
    "name", ["Solar.R", "my column", "возраст", "나이", "class", "lambda", "s", "C", "pi"]
)
def test_any_column_name(fitter, name):
    function, formula = FITTERS[fitter]
    fit = function(
        formula.replace("x", f"`{name}`" if " " in name else name), clean().rename(columns={"x": name})
    )
    close(fit.fitted, reference(fitter), 0, 1e-6)


def test_rows_with_missing_values_are_dropped_and_counted(fitter):
    extra = pd.DataFrame({"x": [500, None, None], "y": [None, 3.0, None]}, index=[-1, -2, -3], dtype=float)
    data = pd.concat([extra, clean()])
    fit = fit_with(fitter, data)
    close(fit.fitted, reference(fitter), 0, 1e-6)
    assert "3 observations deleted" in str(fit.summary())
    predictions = fit.predict(data.iloc[1:])
    assert predictions.index.equals(data.index[1:])
    close(predictions, [np.nan, np.nan, *reference(fitter)], 0, 1e-6)
    assert fit.predict(data.iloc[[1]]).isna().all()
    assert fit.predict(data.iloc[:0]).empty


def test_zero_weights_are_absent_rows(fitter):
    data = pd.concat([clean().assign(w=1), pd.DataFrame({"x": [900, -50], "y": [1e3, 0], "w": 0})])
    if fitter == "lowess":
        pytest.skip("lowess takes no weights")
    fit = fit_with(fitter, data, weights="w")
    assert fit.nobs == 120
    close(fit.fitted, reference(fitter), 0, 1e-6)
    with pytest.raises(gf.DataError, match=r"'w'.*-1 is negative"):
        fit_with(fitter, data.assign(w=data.w - 1), weights="w")


def test_times_predict_alike_in_any_unit_or_zone(fitter):
    fit = fit_with(fitter, clean().assign(x=times("ns", "Europe/Paris")))
    close(fit.predict({"x": times("s", "America/Lima")}), reference(fitter), 0, 1e-4)
    with pytest.raises(gf.DataError, match="'x' holds numbers"):
        fit.predict(clean())


def test_a_wild_value_is_refused_or_harmless(fitter):
    if fitter not in ("gam", "gam, GCV", "loess", "lowess", "smooth_spline"):
        pytest.skip("a global polynomial or line is rightly pulled by a distant point")
    data = pd.concat([clean(), pd.DataFrame({"x": [10**8], "y": [0.0]})])
    try:
        close(quietly(fit_with, fitter, data).fitted[:120], reference(fitter), 0, 0.1)
    except gf.DataError as error:
        assert "100000000" in str(error) or "1e+08" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(x=d.x.astype(float).where(d.index != 7, np.inf)), r"row 7.*inf"),
        (lambda d: d.assign(y=d.y.where(d.index != 7, -np.inf)), r"y, row 7.*-inf"),
        (lambda d: d.assign(y=2.5), r"y is constant.*2\.5"),
        (lambda d: d.assign(x=np.nan), r"no usable rows.*'x'"),
        (lambda d: d.iloc[:0], "no usable rows"),
        (lambda d: d.assign(x=d.x.astype(str).where(d.index != 7, "n/a")), r"row 7.*'n/a'"),
        (lambda d: pd.concat([d, d.x], axis=1), "2 columns named 'x'"),
        (lambda d: d.to_numpy(), "must be a pandas"),
    ],
    ids=["infinite x", "infinite y", "constant", "all missing", "empty", "stray text", "twice", "array"],
)
def test_unusable_data_is_named(fitter, change, message):
    with pytest.raises(gf.DataError, match=message):
        fit_with(fitter, change(clean()))


SPREADSHEETS = {
    "semicolons": (lambda d: d.to_csv(sep=";", index=False), "sep=';'"),
    "decimal commas": (lambda d: d.to_csv(decimal=",", index=False), "decimal=','"),
    "padded names": (lambda d: d.rename(columns={"x": " x "}).to_csv(index=False), "Did you mean ' x '"),
    "recased names": (lambda d: d.rename(columns=str.upper).to_csv(index=False), "Did you mean 'Y'"),
    "title row": (lambda d: "Results,\n" + d.to_csv(index=False), "header"),
    "repeated header": (lambda d: d.to_csv(index=False) * 2, "row 120.*'[xy]' is not a number"),
    "padded values": (lambda d: "x,y\n" + d.to_csv(index=False, header=False).replace(",", " , "), None),
    "empty rows": (lambda d: d.to_csv(index=False).replace("\n", "\r\n,\r\n\r\n"), None),
    "byte-order mark": (lambda d: "\ufeff" + d.to_csv(index=False), None),
}


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_csv_files_as_spreadsheets_save_them(fitter, form):
    write, message = SPREADSHEETS[form]
    data = pd.read_csv(io.BytesIO(write(clean()).encode()))
    if message is None:
        close(fit_with(fitter, data).fitted, reference(fitter), 0, 1e-6)
    else:
        with pytest.raises((gf.DataError, gf.FormulaError), match=message):
            fit_with(fitter, data)
