"""Dates, times and durations: zones, text, and fine resolution."""

import datetime
from dataclasses import replace
from functools import partial
from itertools import product
from zoneinfo import ZoneInfo

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from fitters import FITTERS, fit_with
from probes import column_of, reloaded
from support import close

import gamformula as gf
from gamformula.formula.conventions import Conventions

pytestmark = pytest.mark.tables


class Island(datetime.tzinfo):
    def utcoffset(self, moment):
        return datetime.timedelta(hours=-9, minutes=-30)

    def dst(self, moment):
        return datetime.timedelta(0)

    def tzname(self, moment):
        return "Island"


def hours(zone):
    """Four hundred hours, over which the clocks go back in Europe and in America."""
    return pd.Series(pd.date_range("2021-10-25", periods=400, freq="h", tz="UTC").tz_convert(zone))


def objects(zone):
    return pd.Series([time.to_pydatetime().astimezone(zone) for time in hours("UTC")], dtype=object)


ZONED = {
    "named": lambda: hours("Asia/Kolkata"),
    "zoneinfo": lambda: hours(ZoneInfo("America/Denver")),
    "named offset": lambda: hours(datetime.timezone(datetime.timedelta(hours=-3), "BRT")),
    "dateutil objects": lambda: objects(tz.gettz("Europe/Athens")),
    "dateutil offset": lambda: hours(tz.tzoffset("X", 7200)),
    "dateutil utc": lambda: hours(tz.tzutc()),
    "objects": lambda: objects(ZoneInfo("America/Denver")),
    "objects of a rule": lambda: objects(tz.tzstr("CET-1CEST,M3.5.0,M10.5.0/3")),
    "objects of any class": lambda: objects(Island()),
    "text with offsets": lambda: hours("America/Denver").map(pd.Timestamp.isoformat),
    "categories": lambda: hours("Asia/Tokyo").astype("category"),
    "arrow column": lambda: hours("Asia/Tokyo").astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
}


def walls(times):
    return pd.Series([str(time)[:19].replace("T", " ") for time in times])


@pytest.mark.parametrize("form", ZONED)
def test_any_zone_is_kept_through_comparing_saving_and_plotting(form, data, tmp_path):
    data["t"] = ZONED[form]()
    fit = reloaded(gf.gam("y ~ s(t) + I(t >= '2021-11-09')", data), tmp_path)
    for new in (data, {"t": hours("Pacific/Auckland")}):
        close(fit.predict(new, type="lpmatrix").iloc[:, 1], walls(data.t) >= "2021-11-09", atol=1e-9)
    assert walls(fit.effect("s(t)").t).iloc[[0, -1]].tolist() == walls(data.t).iloc[[0, -1]].tolist()
    plt.close(fit.plot())


@pytest.mark.parametrize("table", [dict, pl.DataFrame, pa.table])
def test_text_in_a_formula_is_read_in_the_columns_zone(table, data):
    times = hours("America/Denver")
    rows = table({"y": data.y.to_numpy(), "t": times})
    for test, expected in {
        "t < '2021-11'": times < "2021-11-01",
        "'2021-11-2 06:00' <= t": times >= "2021-11-02 06:00",
        "t > '2021-11-01T00:00Z'": times > "2021-11-01T00:00Z",
        "t == '2021-11-02'": times == "2021-11-02",
        "t %in% c('2021-11-02', '2021-11-09 03:00')": (times == "2021-11-02") | (times == "2021-11-09 03:00"),
        "t >= '2021-11-07 01:00'": times >= "2021-11-07 01:00-06:00",  # the clocks show this twice
    }.items():
        close(column_of(f"I({test})", rows), expected, atol=1e-9)


def test_levels_are_named_by_the_local_clock(data):
    data["t"] = hours("Asia/Tokyo").dt.normalize()
    fit = gf.lm("y ~ relevel(factor(t), '2021-10-26')", data)
    assert fit.coef.index[1].endswith(")2021-10-25")
    close(fit.predict({"t": data.t.dt.tz_convert("UTC")}), fit.fitted)
    repeated = np.resize(hours("Europe/Paris")[144:147], 400)
    assert list(gf.lm("y ~ 0 + factor(t)", data.assign(t=repeated)).coef.index.str[20:]) == [
        "02:00:00",
        "02:00:00+01:00",
        "03:00:00",
    ]


def test_times_of_several_zones_need_an_offset_in_the_formula(data):
    data["t"] = hours("Asia/Tokyo").astype(str).where(data.g == "a", hours("America/Lima").astype(str))
    close(gf.gam("y ~ s(t)", data).fitted, gf.gam("y ~ s(t)", data.assign(t=hours("UTC"))).fitted)
    close(column_of("I(t > '2021-11-01 00:00Z')", data), hours("UTC") > "2021-11-01", atol=1e-9)
    with pytest.raises(gf.FormulaError, match="several zones"):
        gf.lm("y ~ I(t > '2021-11-01')", data)
    mixed = objects(datetime.UTC).where(data.index != 5, datetime.datetime(2021, 1, 1))
    with pytest.raises(gf.DataError, match="none in row 5"):
        gf.lm("y ~ t", data.assign(t=mixed))


@pytest.fixture
def dated(data):
    return data.assign(x=pd.Timestamp("2019-12-01") + pd.to_timedelta(data.age, unit="D"))


@pytest.mark.parametrize(
    "fitter", [name for name, (_, formula) in FITTERS.items() if name not in ("glm", "elastic_net")]
)
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%fZ", " %Y-%m-%d %H:%M"])
def test_iso_text_is_dates_at_the_fit_and_at_prediction(fitter, spelling, dated, tmp_path):
    text = dated.assign(x=dated.x.dt.strftime(spelling))
    expected = fit_with(fitter, dated).fitted
    for fit in (reloaded(fit_with(fitter, text), tmp_path), fit_with(fitter, dated)):
        for new in (text, dated):
            close(fit.predict(new), expected)
        assert fit.predict({"x": [None]}).isna().all()
        for number in (18300, "18300"):
            with pytest.raises(gf.DataError, match=r"holds numbers|is not a date"):
                fit.predict({"x": [number]})


def test_iso_text_in_arithmetic_and_effects(dated):
    text = dated.assign(x=dated.x.dt.strftime("%Y-%m-%d"), start="2019-12-01")
    close(column_of("I(x - start)", text), dated.age)
    close(column_of("I(x >= '2020-01-10')", text), dated.age >= 40, atol=1e-9)
    ours, expected = (gf.gam("y ~ s(x)", table) for table in (text, dated))
    pd.testing.assert_frame_equal(ours.effect("s(x)"), expected.effect("s(x)"))
    pd.testing.assert_frame_equal(
        ours.effect("s(x)", at=["2020-01-05"]), expected.effect("s(x)", at=[pd.Timestamp("2020-01-05")])
    )
    with pytest.raises(gf.DataError, match="row 7: '2020-02-30' is not a date"):
        gf.gam("y ~ s(x)", text.assign(x=text.x.where(text.index != 7, "2020-02-30")))
    with pytest.raises(gf.DataError, match="2020-01"):
        gf.gam("y ~ s(x)", dated.assign(x=dated.age)).predict({"x": ["2020-01-05"]})


def test_a_few_dates_as_text_are_levels(data):
    data["wave"] = data.g.map({"a": "2020-01-15T09:00", "b": "2020-06-01T09:00", "c": "unknown"})
    fit = gf.lm("y ~ wave + I(x * (wave == 'unknown'))", data)
    assert list(fit.coef.index[1:3]) == ["wave2020-06-01T09:00", "waveunknown"]
    known = data[data.g != "c"]
    close(fit.predict(data[data.g == "c"]), fit.fitted[data.g == "c"])
    plain = gf.lm("y ~ wave", data)
    close(plain.predict(known.assign(wave=pd.to_datetime(known.wave))), plain.predict(known))


SPELLINGS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d %H:%M", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]


@pytest.mark.parametrize("fitter", [gf.gam, gf.lm, partial(gf.lasso, lam=0.1)])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", *SPELLINGS])
def test_many_dates_as_a_bare_term_are_refused(fitter, spelling, dated):
    with pytest.raises(gf.DataError, match=r"x holds dates stored as text.*pd\.to_datetime.*factor\(x\)"):
        fitter("y ~ x + z", dated.assign(x=dated.x.dt.strftime(spelling)))


@pytest.mark.parametrize(
    ("term", "spelling"), [*product(["s(x)", "I(2 * x)", "poly(x, 2)"], SPELLINGS), ("s(x)", "%Y%m%d")]
)
def test_dates_in_another_spelling_are_not_guessed(term, spelling, dated):
    with pytest.raises(gf.DataError, match=r"pd\.to_datetime"):
        gf.gam(f"y ~ {term}", dated.assign(x=dated.x.dt.strftime(spelling)))


@pytest.mark.parametrize("unit", ["ns", "us", "ms"])
@pytest.mark.parametrize("origin", [pd.Timedelta(0), pd.Timestamp("2023-05-06 07:08:09")])
def test_fine_steps_stay_distinct(unit, origin, data):
    data["t"] = origin + pd.to_timedelta(data.hour % 4, unit=unit)
    fit = gf.lm("y ~ factor(t)", data)
    close(fit.predict(data), gf.lm("y ~ factor(hour %% 4)", data).fitted)
    assert len(gf.gam('y ~ s(t, bs="re")', data).coef) == 5
    close(column_of(f"I(t > '{data.t.min() + pd.Timedelta(1, unit)}')", data), data.hour % 4 > 1, atol=1e-9)


@pytest.mark.parametrize(
    ("origin", "unit"),
    [(pd.Timedelta(0), "ns"), (pd.Timedelta(-1, "s"), "us"), (pd.Timestamp("2023-05-06"), "us")],
)
def test_effects_are_shown_at_the_columns_resolution(origin, unit, data):
    data["t"] = origin + pd.to_timedelta(17 * data.age, unit=unit)
    fit = gf.gam("y ~ s(t)", data)
    close(fit.fitted, gf.gam("y ~ s(age)", data).fitted, 0, 1e-3)
    assert fit.effect("s(t)").t.is_unique
    assert fit.effect("s(t)", at=data.t).t.tolist() == data.t.tolist()


def test_nanoseconds_survive_subtraction_and_are_not_smoothed_over(data):
    data["sent"] = pd.Timestamp("2023-05-06") + pd.to_timedelta(data.age, unit="h")
    data["received"] = data.sent + pd.to_timedelta(data.hour, unit="ns")
    close(86_400e9 * column_of("I(received - sent)", data), data.hour, atol=1e-6)
    with pytest.raises(gf.DataError, match="Subtract the earliest"):
        gf.gam(
            "y ~ s(t)", data.assign(t=pd.Timestamp("2023-05-06") + pd.to_timedelta(20 * data.age, unit="ns"))
        )


def test_ifelse_of_date_text_and_other_text_is_text(data):
    data["visit"] = np.resize(["2020-01-31", "2020-02-29"], len(data))
    fit = gf.lm("y ~ ifelse(x > 0.5, visit, g)", data)
    assert len(fit.coef) == 2 + data.g.nunique()


def test_a_recipe_can_spell_dates_in_utc(data):
    """That is what a model from release 0.1.0 does."""
    data["t"] = hours("Asia/Tokyo")
    recipe = replace(
        gf.lm("y ~ I(t >= '2021-11-01')", data)._model.recipe, conventions=Conventions(dates="UTC")
    )
    (after,) = recipe.apply(data).rows.variables.values()
    close(after.codes, hours("UTC") >= "2021-11-01")
