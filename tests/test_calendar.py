"""Calendar functions read the local clock, and cyclic smooths of them know their periods."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_same_fit, close, quietly

import gamformula as gf

pytestmark = pytest.mark.tables

ZONE = "Australia/Melbourne"
FORMULA = "y ~ cc(hour(ts)) + factor(wday(ts)) + s(ts, k=4)"


@pytest.fixture
def load(rng):
    """Three weeks, in which the clocks go back."""
    ts = pd.date_range("2014-03-27", periods=1000, freq="30min", tz=ZONE)
    hours = ts.hour + ts.minute / 60
    return pd.DataFrame(
        {"ts": ts, "y": rng.normal(np.sin(2 * np.pi * hours / 24) - (ts.day_of_week > 4), 0.5)}
    )


def values_of(expression, ts):
    return gf.model_matrices(f"~ 0 + I({expression})", {"ts": ts}).X.to_numpy().ravel()


@pytest.mark.parametrize("zone", [None, "UTC", ZONE, "America/St_Johns"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_each_field_is_that_of_the_local_clock(zone, unit, rng):
    ts = pd.to_datetime(rng.integers(-1e9, 2e9, 500), unit="s", utc=True).as_unit(unit).tz_convert(zone)
    expected = {
        "year(ts)": ts.year,
        "quarter(ts)": ts.quarter,
        "month(ts)": ts.month,
        "week(ts)": (ts.day_of_year - 1) // 7 + 1,
        "isoweek(ts)": ts.isocalendar().week,
        "yday(ts)": ts.day_of_year,
        "mday(ts)": ts.day,
        "wday(ts)": ts.strftime("%w").astype(int) + 1,
        "wday(ts, week_start=1)": ts.day_of_week + 1,
        "hour(ts)": ts.hour,
        "minute(ts)": ts.minute,
        "second(ts)": ts.second,
    }
    for expression, numbers in expected.items():
        close(values_of(expression, ts), numbers, 0, 1e-9)


def test_names_of_days_and_months(load):
    fit = quietly(gf.lm, "y ~ wday(ts, label=TRUE, week_start=1) + month(ts, TRUE, abbr=FALSE)", load)
    suffixes = [name.rpartition(")")[2] for name in fit.coef.index[1:]]
    assert suffixes == ["Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "April"]
    assert fit.coef.iloc[5] < -0.8
    close(fit.predict(load.tail(1)), fit.fitted.tail(1))


def test_it_is_the_model_with_columns_made_by_hand(load):
    by_hand = load.assign(hour=load.ts.dt.hour, day=load.ts.dt.day_of_week)
    assert_same_fit(gf.gam(FORMULA, load), gf.gam("y ~ cc(hour) + factor(day) + s(ts, k=4)", by_hand))


@pytest.mark.parametrize(
    ("term", "period"),
    [
        ("cc(hour(ts))", "24, from 0 to 24"),
        ("s(hour(ts), bs='cp')", "24, from 0 to 24"),
        ("cc(hour(ts) + minute(ts) / 60)", "24, from 0 to 24"),
        ("cc(I(60 * hour(ts) + minute(ts)))", "1440, from 0 to 1440"),
        ("cc(24 * (wday(ts) - 1) + hour(ts))", "168, from 0 to 168"),
        ("cc(yday(ts))", "366, from 1 to 367"),
        ("te(hour(ts), wday(ts), bs='cc')", "7, from 1 to 8"),
        ("cc(hour(ts), period=12)", "12, from 8 to 20"),
    ],
)
def test_the_period_is_known_from_part_of_a_cycle(term, period, load):
    fit = quietly(gf.gam, f"y ~ {term}", load[load.ts.dt.hour.between(8, 18)])
    assert f"period {period}" in str(fit.summary())
    assert fit.predict(load).notna().all()


def test_knots_overrule_the_calendar_and_other_expressions_have_no_known_period(load):
    assert "period 25," in str(
        quietly(gf.gam, "y ~ cc(hour(ts))", load, knots={"hour(ts)": [-1, 24]}).summary()
    )
    assert "period 12," in str(quietly(gf.gam, "y ~ cc(hour(ts) %% 12)", load).summary())
    own = quietly(gf.gam, "y ~ cc(hour(ts))", load, env={"hour": lambda days: np.round(days * 48) % 48})
    assert "period 48," in str(own.summary())


@pytest.mark.parametrize(
    "stored",
    [
        lambda d: d.set_index("ts"),
        lambda d: d.assign(site="a").set_index(["site", "ts"]),
        lambda d: d.assign(ts=d.ts.astype(str)),
        lambda d: d.assign(ts=d.ts.astype(object)),
        pl.from_pandas,
    ],
)
def test_however_the_times_are_stored(stored, load):
    plain, fit = gf.gam(FORMULA, load), gf.gam(FORMULA, stored(load))
    assert_same_fit(fit, plain)
    close(fit.predict(stored(load.tail(3))), plain.fitted.tail(3))


def test_the_index_is_no_part_of_the_dot_and_hides_no_constant(load):
    indexed = load.assign(x=np.arange(1000.0)).set_index("ts")
    assert list(quietly(gf.lm, "y ~ .", indexed).coef.index) == ["(Intercept)", "x"]
    assert len(quietly(gf.lm, "y ~ poly(x, ts)", indexed, env={"ts": 2}).coef) == 3


def test_an_index_on_dask(load):
    parts = dd.from_pandas(load.set_index("ts"), npartitions=3)
    close(gf.gam(FORMULA, parts).predict(parts).compute(), gf.gam(FORMULA, load).fitted, 0, 1e-4)


def test_new_times_are_read_on_the_fit_s_clock(load, tmp_path):
    gf.gam(FORMULA, load).save(tmp_path / "model")
    fit, new = gf.load(tmp_path / "model"), load.iloc[::100]
    expected = fit.predict(new)
    for ts in (
        new.ts.dt.tz_convert("Asia/Tokyo"),
        new.ts.dt.tz_convert("UTC").astype(str),
        new.ts.astype(str).str[:19],
    ):
        close(fit.predict({"ts": ts}), expected)
    assert fit.predict([{"ts": None}, {"ts": "2014-04-01T12:00"}]).isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("clock", "message"),
    [
        (lambda ts: ts.dt.tz_localize(None), "no time zone"),
        (lambda ts: ts.astype(str), "only the offset UTC.11:00"),
    ],
)
def test_a_fit_that_knows_no_zone_does_not_guess_the_clock(clock, message, load):
    summer = load.head(400)
    fit = quietly(gf.gam, "y ~ cc(hour(ts))", summer.assign(ts=clock(summer.ts)))
    for new in (load.tail(), load.tail().astype(str)):
        with pytest.raises(gf.DataError, match=message):
            fit.predict(new)


def test_a_time_of_day(load):
    assert_same_fit(
        *(quietly(gf.gam, "y ~ cc(hour(ts))", d) for d in (load, load.assign(ts=load.ts.dt.time)))
    )


def test_residuals_are_checked_along_the_times(load, rng):
    load["y"] += np.convolve(rng.normal(size=1005), np.ones(6), "valid") / 3
    with pytest.warns(gf.ModelWarning, match="serially correlated along ts"):
        gf.gam("y ~ cc(hour(ts)) + factor(wday(ts))", load.sample(frac=1, random_state=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(ts=d.index), "dates or times, not of numbers"),
        (lambda d: d.assign(ts=d.ts.dt.strftime("%d/%m/%Y %H:%M")), "pd.to_datetime"),
        (lambda d: d.assign(ts="noon"), "'noon' is not a date"),
        (lambda d: d.set_index("ts").rename_axis(None), "rename_axis"),
        (
            lambda d: d.assign(ts=np.resize(["2014-01-01T05:00+01:00", "2014-01-01T05:00-04:00"], 1000)),
            "several zones",
        ),
    ],
)
def test_what_has_no_calendar_is_refused(change, message, load):
    with pytest.raises(ValueError, match=message):
        gf.gam("y ~ cc(hour(ts))", change(load))
