"""dl() builds what mgcv needs as matrices, and `effect` sums it over the lags (reference/lags.R)."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

VALUES = [0.1, 0.4, 0.9]
TIMED = "y ~ dl(z, lags=5, group=city, time=date)"


def past(series, lags):
    return np.column_stack([series.shift(lag) for lag in lags])


def with_matrices(d, lags, series=None):
    values = past(d.z if series is None else series, lags)
    return dict(d.items()) | {"Past": values, "Lag": np.tile(lags, (len(d), 1))}


@pytest.fixture
def counts():
    d = simulated()
    return d.assign(response=d["count"] + np.round(8 * past(d.z, range(4)) ** 2 @ [1, 1, 0.5, 0.25]))


@pytest.fixture
def cities(rng):
    d = pd.DataFrame({"city": np.repeat(["a", "b", "c"], 100), "z": rng.random(300)})
    d["date"] = np.tile(pd.date_range("2020-02-01", periods=100), 3)
    return d.assign(y=rng.normal(np.nansum(past(d.groupby("city").z, range(3)) ** 2, axis=1), 0.3))


@pytest.mark.parametrize("as_matrices", [False, True])
@pytest.mark.parametrize(
    ("name", "others", "lags", "settings", "family"),
    [
        ("counts", "s(x) +", "0:7", "k=c(5, 4)", "quasipoisson"),
        ("later", "", "1:6", "k=c(6, 5), bs='ps'", "gaussian"),
    ],
)
def test_against_mgcv(name, others, lags, settings, family, as_matrices, counts):
    r, term, data = answers("lags")[name], f"dl(z, lags={lags}, {settings})", counts
    if as_matrices:
        term, data = (
            f"te(Past, Lag, {settings})",
            with_matrices(counts, range(int(lags[0]), int(lags[2]) + 1)),
        )
    fit = quietly(gf.gam, f"response ~ {others} {term}", data, family)
    assert fit.nobs == r["nobs"]
    predicted = fit.predict(data, "link", se=True).tail(10)
    close((predicted["fit"] - r["link"]) / r["se"], 0, atol=0.005)
    close(predicted["se"], r["se"], 0.003)
    close(fit.summary().smooths, r["smooths"], 0.01, 1e-3)
    for quantity in ("surface", "cumulative"):
        effect = fit.effect(
            fit.summary().smooths.index[-1], VALUES, reference=0.5, cumulative=quantity == "cumulative"
        )
        close(effect[["estimate", "se"]], r[quantity], 0.003, 1e-4)


def test_ratios_are_exponentiated_and_one_at_the_reference(counts):
    fit = quietly(gf.gam, "response ~ dl(z, lags=7)", counts, "poisson")
    for cumulative in (False, True):
        linked, ratios = (
            fit.effect("z", [0.2, 0.9], reference=0.2, scale=scale, cumulative=cumulative)
            for scale in ("link", "ratio")
        )
        close(ratios[["estimate", "lower", "upper"]], np.exp(linked[["estimate", "lower", "upper"]]))
        close(ratios.query("z == 0.2")[["estimate", "lower", "upper"]], 1)
    assert list(fit.effect("dl(z)").columns[:2]) == ["z", "lag"]
    assert fit.effect("dl(z)")["lag"].unique().tolist() == list(range(8))
    assert fit.effect("dl(z)").attrs["reference"] == {"z": round(counts.z[7:].median(), 2)}


def test_questions_set_a_column_at_every_lag(cities):
    fit = gf.gam(TIMED, cities)
    total = fit.effect("dl(z)", [0.8], reference=0.2, cumulative=True)[["estimate", "se"]]
    for options in ({}, {"data": cities}, {"over": "grid"}):
        close(fit.compare({"z": [0.2, 0.8]}, **options)[["estimate", "se"]], total)
    above, below = (fit.predict(cities.assign(z=cities.z + step)).mean() for step in (1e-4, -1e-4))
    close(fit.slopes("z")["estimate"], (above - below) / 2e-4, 1e-5)
    close(
        fit.slopes("z", at=[0.5])["estimate"],
        fit.effect("dl(z)", [0.5], 1, cumulative=True)["estimate"],
        1e-4,
    )


def test_lags_stay_within_their_group_whatever_the_order(cities):
    by_hand = gf.gam(
        "y ~ te(Past, Lag, k=c(5, 4))", with_matrices(cities, range(6), cities.groupby("city").z)
    )
    assert_same_fit(gf.gam("y ~ dl(z, lags=5, group=city)", cities), by_hand)
    shuffled = cities.sample(frac=1, random_state=0)
    days = (shuffled.date - shuffled.date.min()).dt.days
    local = shuffled.date.dt.tz_localize("Europe/Paris")  # whose days are not all 24 hours long
    for dates in (
        shuffled.date,
        shuffled.date.astype(str),
        local,
        days,
        3600 * days,
        pd.to_timedelta(days, "h"),
    ):
        fit = gf.gam(TIMED, shuffled.assign(date=dates))
        close(fit.fitted.sort_index(), by_hand.fitted, 0, 1e-5)
    assert "15 rows lack some" in str(fit.summary())
    close(gf.gam(TIMED, shuffled.set_index(["city", "date"])).fitted.sort_index(), by_hand.fitted, 0, 1e-5)


def test_a_gap_spoils_only_the_rows_that_use_it(cities):
    def lost(d, formula=TIMED, **options):
        return sorted(
            set(gf.gam(TIMED, cities).fitted.index) - set(gf.gam(formula, d, **options).fitted.index)
        )

    assert lost(cities.drop(50)) == lost(cities.assign(z=cities.z.drop(50))) == list(range(50, 56))
    assert lost(cities.assign(date=cities.date.drop(50))) == list(range(50, 56))
    assert lost(cities.assign(y=cities.y.drop(50))) == lost(cities, weights=cities.index != 50) == [50]
    assert lost(cities.assign(z=cities.z.drop(50)), TIMED.replace("=5", "=c(2, 5)")) == list(range(52, 56))
    assert lost(cities.assign(z=cities.z.drop(50)), TIMED.replace("(z", "(ifelse(is.na(z), 0.5, z)")) == []


def test_an_expression_is_lagged_and_shown_on_its_own_scale(cities):
    fit = gf.gam(TIMED.replace("(z", "(sqrt(scale(z, 0, 2))"), cities)
    assert_same_fit(fit, column := gf.gam(TIMED, cities.assign(z=np.sqrt(cities.z / 2))))
    ours = fit.effect("z", {"z": [0.5]}, reference={"z": 0.08}, cumulative=True)
    close(ours["estimate"], column.effect("z", [0.5], reference=0.2, cumulative=True)["estimate"], 1e-4)


@pytest.mark.parametrize("formula", [TIMED, "y ~ dl(z, lags=5, group=city)"])
def test_prediction_takes_lags_from_the_history(formula, cities, tmp_path):
    fit = gf.gam(formula, cities)
    fit.save(tmp_path / "model")
    is_late = cities.date > "2020-05-01"
    new, history = cities[is_late].drop(columns="y"), cities[~is_late].drop(columns="y")
    for model in (fit, gf.load(tmp_path / "model")):
        close(model.predict(new, history=history), fit.fitted[new.index])
        assert model.predict(new).isna().sum() == 15
        close(model.predict(new.iloc[0].to_dict(), history=history), fit.fitted[new.index[0]])
        pd.testing.assert_frame_equal(model.effect("z", cumulative=True), fit.effect("z", cumulative=True))
    assert fit.sample(new, history=history, draws=2).notna().all(axis=None)
    assert fit.evaluate(cities[is_late], history=history)["nobs"] == len(new)
    with pytest.warns(gf.ModelWarning, match="passed as `history`"):
        assert fit.predict(new.head(1)).isna().all()
    assert fit.predict(new[["city"]], exclude="dl(z)").notna().all()


def test_a_history_that_overlaps_the_new_rows(cities):
    timed, new = gf.gam(TIMED, cities), cities.tail(8).assign(z=0.5)
    close(timed.predict(new, history=cities), timed.predict(pd.concat([cities[:-8], new])).tail(8))
    with pytest.raises(gf.DataError, match="Pass only the rows before them"):
        gf.gam("y ~ dl(z, lags=5, group=city)", cities).predict(new, history=cities)


def test_the_plot_has_the_surface_and_its_sum(counts):
    fit = quietly(gf.gam, "response ~ dl(z, lags=7)", counts, "poisson")
    options = {"reference": 0.5, "scale": "ratio"}
    tables = fit.plot_data(**options)
    assert list(tables) == ["dl(z)", "dl(z), cumulative"] == list(fit.plot_data())
    close(tables["dl(z), cumulative"], fit.effect("z", cumulative=True, **options))
    surface, curve = fit.plot(**options).axes
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "lag")
    assert curve.get_ylabel() == "Ratio of means against z = 0.5"


def test_a_linear_lag_sums_to_one_number(counts):
    fit = quietly(gf.gam, "response ~ s(Lag, by=Past, k=5)", with_matrices(counts, range(8)))
    close(fit.effect("Lag", cumulative=True)["estimate"], fit.effect("Lag", range(8))["estimate"].sum())


def test_a_surface_for_each_level_with_given_knots(cities):
    knots = {"z": [0, 0.5, 1], "lag": [0, 1, 5]}
    fit = gf.gam("y ~ city + dl(z, lags=5, group=city, by=city, k=3)", cities, knots=knots)
    table = fit.effect("dl(z):city", [1.0], reference=0, cumulative=True)
    assert table["city"].tolist() == ["a", "b", "c"]
    close(table["estimate"], 3, atol=0.8)


@pytest.mark.parametrize("change", [lambda d: d, lambda d: d[d.city == "a"][::-1]])
def test_rows_out_of_order_get_a_warning(change, cities):
    with pytest.warns(gf.ModelWarning, match="Give it time=date, and group="):
        gf.gam("y ~ dl(z, lags=5)", change(cities))


@pytest.mark.parametrize(
    ("term", "change", "message"),
    [
        ("dl(z, time=date)", None, "rows 0 and 100 have the same date.*group="),
        ("dl(z, lags=100, group=city)", None, "no row has all its lags up to 100"),
        ("dl(z, time=date, group=city)", lambda d: d[d.date.dt.day_of_week < 5], "leave out time="),
        ("dl(z, time=y, group=city)", None, "whole steps"),
        ("dl(z, 5)", None, "write lags=5"),
        ("dl(z, lag=5)", None, "Write lags="),
        ("dl(z, y)", None, "takes one variable"),
        ("dl(z, lags=1)", None, "three or more"),
        ("dl(z, lags=c(0, 7, 14))", None, "without holes"),
        ("dl(zz)", None, "no column named 'zz'"),
        ("dl(z, group=cty)", None, "Did you mean 'city'"),
        ("dl(city)", None, "'a' is not a number"),
        ("dl(log(z - 0.5))", None, "the value is nan"),
        ("dl(z)", lambda d: dd.from_pandas(d, 2), "in memory"),
    ],
)
def test_what_cannot_be_lagged_is_refused(term, change, message, cities):
    with pytest.raises(ValueError, match=message):
        gf.gam(f"y ~ {term}", change(cities) if change else cities)


def test_what_has_no_sum_or_no_lags_is_refused(cities):
    fit = gf.gam(f"{TIMED} + s(date)", cities)
    with pytest.raises(gf.FormulaError, match=r"s\(date\) has none"):
        fit.effect("s(date)", cumulative=True)
    with pytest.raises(gf.DataError, match="in memory"):
        fit.predict(dd.from_pandas(cities, 2))
    with pytest.raises(gf.DataError, match="holds numbers, but it held dates"):
        fit.predict(cities.assign(date=cities.index))


def test_a_history_that_lacks_the_lagged_column_is_named(cities):
    with pytest.raises(gf.FormulaError, match="in `history`: no column named 'z'"):
        quietly(gf.gam, TIMED, cities).predict(cities[-1:], history=cities[:-1].drop(columns="z"))


@pytest.mark.parametrize(
    "stored",
    [
        lambda d: d.assign(date=d.date.astype(str)),
        lambda d: d.assign(date=d.date.dt.date),
        lambda d: d.assign(date=d.date.dt.to_period("D")).set_index("date"),
        lambda d: d.to_dict("records"),
        lambda d: {name: column.to_numpy() for name, column in d.items()},
    ],
)
def test_rows_out_of_order_are_noticed_however_their_dates_are_stored(stored, cities):
    formula, cities = "y ~ dl(z, lags=5, group=city)", cities.assign(odd=[{"a": 1}] * len(cities))
    with pytest.warns(gf.ModelWarning, match="'date' does not rise"):
        gf.gam(formula, stored(cities[::-1]))
    gf.gam(formula, stored(cities))


def test_gaps_that_cost_most_rows_get_a_warning(cities):
    working_days = cities[cities.date.dt.day_of_week < 5]
    with pytest.warns(gf.ModelWarning, match="keeps only 84 of 210 rows"):
        gf.gam("y ~ dl(z, lags=3, group=city, time=date)", working_days)
    short_series = cities.assign(city=np.arange(300) // 10)
    assert gf.gam("y ~ dl(z, lags=6, group=city, time=date)", short_series).nobs == 120


def test_the_response_is_refused_at_lag_zero_only(cities):
    with pytest.raises(gf.FormulaError, match=r"lags=c\(1, 5\)"):
        gf.gam("exp(y) ~ dl(y, lags=5, group=city)", cities)
    assert quietly(gf.gam, "y ~ dl(y, lags=c(1, 5), group=city)", cities).nobs == 285


def test_a_bare_reference_is_for_the_lagged_term(cities):
    fit = quietly(gf.gam, f"{TIMED} + city + s(date)", cities)
    pd.testing.assert_frame_equal(fit.effect(reference=0.2), fit.effect(reference={"z": 0.2}))
    assert "Difference from z = 0.2" in [axes.get_ylabel() for axes in fit.plot(reference=0.2).axes]


def test_concurvity_ignores_the_columns_that_cancel(rng):
    d = pd.DataFrame({"x": rng.normal(size=600), "z": rng.random(600)})
    d["y"] = rng.normal(d.x.shift(1).fillna(0))
    assert gf.gam("y ~ dl(x, lags=7) + s(z)", d).concurvity()["worst"].max() < 0.3
