"""Forecasts and paths agree with the conditional normal distribution, worked out with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from support import close, quietly

import gamformula as gf


def arma_correlations(gaps, phi, theta):
    weights = lfilter([1, *theta], [1, *-np.array(phi)], np.eye(1, 3000)[0])
    covariances = np.correlate(weights, weights, "full")[2999:]
    return covariances[gaps.astype(int)] / covariances[0]


STRUCTURES = {
    "corAR1(form = ~ t | g)": lambda gaps, v: v[0] ** gaps,
    "corAR1(-0.6, form = ~ t | g, fixed = TRUE)": lambda gaps, v: v[0] ** gaps,
    "corCAR1(form = ~ I(t / ten) | g)": lambda gaps, v: v[0] ** (gaps / 10),
    "corARMA(form = ~ t | g, p = 2)": lambda gaps, v: arma_correlations(gaps, v, []),
    "corARMA(form = ~ t | g, p = 1, q = 2)": lambda gaps, v: arma_correlations(gaps, v[:1], v[1:]),
    "corCompSymm(form = ~ 1 | g)": lambda gaps, v: np.where(gaps > 0, v[0], 1),
    "corExp(form = ~ t | g, nugget = TRUE)": lambda gaps, v: np.where(
        gaps > 0, (1 - v[1]) * np.exp(-gaps / v[0]), 1
    ),
    "corGaus(form = ~ t | g)": lambda gaps, v: np.exp(-((gaps / v[0]) ** 2)),
}
AR1 = "corAR1(form = ~ t | g)"


def serial(rng, shape, phi=0.7):
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=shape)).ravel()


@pytest.fixture
def panel(rng):
    """Three series with holes, in no order."""
    d = pd.DataFrame({"g": np.repeat(list("abc"), 70), "t": np.tile(np.arange(70), 3), "x": rng.random(210)})
    d["w"] = rng.uniform(0.5, 2, 210)
    d["y"] = np.sin(5 * d.x) + (serial(rng, (3, 70)) + np.repeat([-0.5, 0, 0.5], 70)) / np.sqrt(d.w)
    return d.sample(frac=0.85, random_state=0)


def split(d):
    """The last series has no history."""
    return d[(d.t < 64) & (d.g != "c")], d[d.t >= 64]


def fitted(structure, d):
    return quietly(gf.gam, "y ~ s(x, k=6)", d[d.t < 64], weights="w", correlation=structure, env={"ten": 10})


def conditional(fit, correlations, history, new):
    """Return the new rows' mean, the covariance of its estimate, and that of their errors."""

    def covariance(a, b):
        same = a.g.to_numpy()[:, None] == b.g.to_numpy()
        gaps = np.abs(a.t.to_numpy()[:, None] - b.t.to_numpy())
        return fit.scale * same * correlations(gaps, fit.correlation.to_numpy()) / np.sqrt(np.outer(a.w, b.w))

    weights = np.linalg.solve(covariance(history, history), covariance(history, new)).T
    gradients = (
        fit.predict(new, "lpmatrix").to_numpy() - weights @ fit.predict(history, "lpmatrix").to_numpy()
    )
    mean = fit.predict(new).to_numpy() + weights @ (history.y - fit.predict(history))
    errors = covariance(new, new) - weights @ covariance(history, new)
    return mean, gradients @ fit.cov().to_numpy() @ gradients.T, errors


@pytest.mark.parametrize("structure", STRUCTURES)
def test_forecasts_and_their_intervals(structure, panel, tmp_path):
    fit, (history, new) = fitted(structure, panel), split(panel)
    mean, of_mean, of_errors = conditional(fit, STRUCTURES[structure], history, new)
    fit.save(tmp_path / "model")
    for model in (fit, gf.load(tmp_path / "model")):
        found = model.predict(new.drop(columns="y"), interval="prediction", history=history)
        close(found["fit"], mean, 1e-6, 1e-8)
        close(found["se"] ** 2, of_mean.diagonal())
        close(
            found["upper"] - mean,
            stats.t.ppf(0.975, fit.df_resid) * np.sqrt((of_mean + of_errors).diagonal()),
        )
    close(fit.predict(new, "link", se=True, history=history), found[["fit", "se"]])
    quantile = fit.predict(new, "quantile", probs=0.9, history=history)
    close(quantile, stats.norm.ppf(0.9, mean, np.sqrt(of_errors.diagonal())))
    scores = fit.evaluate(new, history=history)
    close(scores["loglik"], stats.norm.logpdf(new.y, mean, np.sqrt(of_errors.diagonal())).sum())
    close(scores["deviance"], new.w @ (new.y - mean) ** 2)


def assert_drawn_from(draws, mean, covariance):
    """Whitened, the draws have mean zero and an identity covariance, to within their sampling error."""
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), draws.to_numpy() - np.asarray(mean)[:, None])
    close(whitened.mean(axis=1), 0, atol=4.5 / np.sqrt(draws.shape[1]))
    close(np.cov(whitened), np.eye(len(mean)), atol=6 / np.sqrt(draws.shape[1]))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_paths_have_the_joint_distribution(structure, panel):
    fit, (history, new) = fitted(structure, panel), split(panel)
    mean, of_mean, of_errors = conditional(fit, STRUCTURES[structure], history, new)
    assert_drawn_from(fit.sample(new, "prediction", 4000, history=history), mean, of_mean + of_errors)
    means = fit.sample(new, "mean", 4000, history=history)
    close(means.var(axis=1), of_mean.diagonal(), 0.12)
    close((means.mean(axis=1) - mean) / np.sqrt(of_mean.diagonal()), 0, atol=0.08)

    mean, of_mean, of_errors = conditional(fit, STRUCTURES[structure], history[:0], new)
    assert_drawn_from(fit.sample(new, "prediction", 4000), mean, of_mean + of_errors)
    early = panel[panel.t < 5]
    mean, of_mean, of_errors = conditional(fit, STRUCTURES[structure], history[:0], early)
    assert_drawn_from(fit.sample(type="prediction", draws=4000).loc[early.index], mean, of_mean + of_errors)


@pytest.mark.parametrize(
    "structure", [AR1, "corARMA(c(0.3, 0.2), form = ~ t | g, p = 1, q = 1, fixed = TRUE)"]
)
def test_each_row_is_forecast_from_earlier_ones_only(structure, panel):
    fit, (_, new) = fitted(structure, panel), split(panel)
    rolling = fit.predict(new, interval="prediction", history=panel)
    for label, row in new.head(4).iterrows():
        earlier = panel[panel.t < row.t]
        close(rolling.loc[[label]], fit.predict(row.to_dict(), interval="prediction", history=earlier))
        correlations = STRUCTURES.get(structure, lambda gaps, v: arma_correlations(gaps, v[:1], v[1:]))
        close(rolling["fit"][label], conditional(fit, correlations, earlier, new.loc[[label]])[0], 1e-9)


@pytest.mark.parametrize(
    "times",
    [
        lambda t: pd.Timestamp("2021-03-26", tz="Europe/Rome") + pd.to_timedelta(t, "h"),
        lambda t: (pd.Timestamp("2021-02-01") + pd.to_timedelta(t, "D")).dt.tz_localize("Europe/Rome"),
        lambda t: (pd.Timestamp("2021-02-01") + pd.to_timedelta(7 * t, "D")).astype(str),
        lambda t: pd.Series((np.datetime64("2000-01") + t.to_numpy()).astype("M8[s]"), t.index),
        lambda t: t + 0.5,
    ],
)
def test_times_are_counted_in_the_fit_s_step(times, panel):
    history, new = split(panel)
    dated = panel.assign(t=times(panel.t), g=panel.g.map({"a": 1, "b": 2, "c": 3}))
    fit = gf.gam("y ~ s(x, k=6)", dated[panel.t < 64], weights="w", correlation=AR1)
    expected = fitted(AR1, panel).predict(new, history=history)
    as_text = dated.loc[new.index].astype({"g": str})
    close(fit.predict(as_text, history=dated.loc[history.index].astype({"g": float})), expected, 1e-5)
    close(fit.predict(as_text.head(1), history=dated.loc[history.index]), expected.head(1), 1e-5)


def test_missing_values(panel):
    fit, (history, new) = fitted(AR1, panel), split(panel)
    for column in ("y", "x", "t", "g", "w"):
        spoiled = history.assign(**{column: history[column].where(history.t < 62)})
        close(fit.predict(new, history=spoiled), fit.predict(new, history=history[history.t < 62]))
    for column in ("x", "t", "g"):
        spoiled = new.assign(**{column: new[column].where(new.t > 64)})
        close(fit.predict(spoiled, history=history), fit.predict(new, history=history).where(new.t > 64))
        assert fit.sample(spoiled, "prediction", 2).isna().all(axis=1).equals(new.t == 64)
    assert fit.predict(new[:0], interval="prediction", history=history).empty
    assert fit.sample(new[:0], "prediction", history=history).empty
    with pytest.warns(gf.ModelWarning, match="no residual to carry forward"):
        close(fit.predict(new, se=True, history=history[:0]), fit.predict(new, se=True))


def test_without_a_time_the_new_rows_follow_the_history(rng):
    d = pd.DataFrame({"x": rng.random(120), "y": serial(rng, 120), "start": np.arange(120) % 55 == 0})
    history, new = d[:107], d[107:]
    for options, reach in [({"correlation": "corAR1()"}, 13), ({"rho": 0.6, "ar_start": "start"}, 3)]:
        fit = gf.gam("y ~ x", history, **options)
        steps = np.arange(1, 14)
        carried = fit.residuals("response").iloc[-1] * fit.rho**steps * (steps <= reach)
        close(fit.predict(new.reset_index(), history=history), fit.predict(new) + carried)
        for overlapping in (new, d):
            with pytest.raises(gf.DataError, match="Pass only the rows before them"):
                fit.predict(overlapping, history=d)
    with pytest.warns(gf.ModelWarning, match="taken as one series.*'start'"):
        fit.sample(new[["x"]], "prediction")


def test_beside_a_wide_random_effect(rng):
    d = pd.DataFrame({"g": np.repeat(np.arange(200), 6), "t": np.tile(np.arange(6), 200), "w": 1.0})
    d["y"] = rng.normal(size=200)[d.g] + 0.1 * d.t + serial(rng, (200, 6), 0.5)
    history, new = d[d.t < 5], d[d.t == 5]
    fit = gf.gam("y ~ t + (1 | g)", history, correlation="corAR1(form = ~ t)")
    mean, of_mean, _ = conditional(fit, STRUCTURES[AR1], history, new)
    close(fit.predict(new, se=True, history=history), np.column_stack([mean, np.sqrt(of_mean.diagonal())]))


@pytest.mark.parametrize(
    ("family", "link", "quantile"),
    [
        ("Gamma", "log", lambda p, mean: stats.gamma.ppf(p, 3, scale=mean / 3)),
        ("quasipoisson", "log", lambda p, mean: stats.nbinom.ppf(p, mean / 2, 1 / 3)),
        ("gaussian", "log", lambda p, mean: stats.norm.ppf(p, mean, 3)),
    ],
)
def test_other_families_forecast_within_their_range_and_cover(family, link, quantile, rng):
    d = pd.DataFrame(
        {"g": np.repeat(np.arange(300), 12), "t": np.tile(np.arange(12), 300), "x": rng.random(3600)}
    )
    scores = serial(rng, (300, 60), 0.8).reshape(300, 60)[:, -12:].ravel()
    d["y"] = quantile(stats.norm.cdf(scores), np.exp(2 + d.x))
    history, new = d[d.t < 8], d[d.t >= 8]
    fit = gf.gam("y ~ x", history, family, link=link, correlation=AR1)
    found, plain = (
        fit.predict(new, interval="prediction", level=0.8, history=own) for own in (history, None)
    )
    assert 0.77 < new.y.between(found["lower"], found["upper"]).mean() < 0.87
    assert (found["fit"] > 0).all()
    widths = (found["upper"] - found["lower"]).groupby(new.t).mean() / (
        plain["upper"] - plain["lower"]
    ).mean()
    assert widths.is_monotonic_increasing and widths.iloc[0] < 0.65
    assert fit.evaluate(new, history=history)["deviance"] < 0.8 * fit.evaluate(new)["deviance"]
    for own in (history, None):
        totals = fit.sample(new, "prediction", 60, history=own).groupby(new.g).sum()
        ranks = totals.lt(new.groupby("g").y.sum(), axis=0).mean(axis=1)
        assert 0.72 < ranks.between(0.1, 0.9).mean() < 0.88


def test_binary_forecasts_are_probabilities_and_their_paths_warn(rng):
    d = pd.DataFrame({"t": np.arange(400), "g": 1, "x": rng.normal(size=400)})
    d["y"] = np.where(serial(rng, 400, 0.9) + d.x > 0, "wet", "dry")
    fit = gf.gam("y ~ x", d, "binomial", correlation=AR1)
    assert fit.predict(d, history=d).between(0, 1, "neither").all()
    assert fit.evaluate(d, history=d)["rmse"] < 0.9 * fit.evaluate(d)["rmse"]
    with pytest.warns(gf.ModelWarning, match="totals are too narrow"):
        assert fit.sample(d.head(), "prediction", 20).isin([0, 1]).all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda history, new: (history.drop(columns="y"), new), "in `history`: no column named 'y'"),
        (lambda history, new: (history, new.drop(columns="t")), "no column named 't'"),
        (lambda history, new: (history, new.assign(t=new.t + 0.5)), "no whole number"),
        (lambda history, new: (history, new.assign(t=pd.Timestamp(0))), "holds dates.*the fit had numbers"),
        (lambda history, new: (pd.concat([history, history]), new), "of `history` have the same t"),
        (lambda history, new: (history, None), "goes with new data"),
    ],
)
def test_what_cannot_be_forecast_is_refused(change, message, panel):
    history, new = change(*split(panel))
    with pytest.raises(ValueError, match=message):
        fitted(AR1, panel).predict(new, history=history)


def test_a_model_that_has_no_use_for_history_says_so(panel):
    with pytest.raises(gf.FormulaError, match="This model has none"):
        gf.lm("y ~ x", panel).predict(panel, history=panel)


@pytest.mark.parametrize("structure", [AR1, "corCompSymm(form = ~ 1 | g)", "corExp(form = ~ t | g)"])
def test_the_forecast_of_a_row_with_no_exposure_is_zero(structure, panel, rng):
    past, new = split(panel.assign(count=rng.poisson(50 * panel.w * np.exp(panel.y / 3))))
    fit = quietly(gf.gam, "count ~ s(x) + offset(log(w))", past, "quasipoisson", correlation=structure)
    new = new[new.g != "c"]
    new = new.assign(w=new.w.where(new.t % 2 == 0, 0))
    exposed = new.w > 0
    found = fit.predict(new, interval="prediction", history=past)
    assert (found[~exposed] == 0).all(axis=None)
    close(found[exposed], fit.predict(new[exposed], interval="prediction", history=past))
    for kind in ("mean", "prediction"):
        assert (fit.sample(new, type=kind, draws=20, history=past)[~exposed] == 0).all(axis=None)
    assert (fit.predict(new[~exposed], history=past) == 0).all()


def test_a_history_with_no_times_may_not_hold_the_new_rows(panel):
    d = panel.sort_values(["g", "t"], ignore_index=True)
    past, new = d[d.t < 64], d[d.t >= 64]
    fit = quietly(gf.gam, "y ~ s(x)", past, correlation="corAR1(form = ~ 1 | g)")
    for rows in (new, new[["g", "x"]], d[:5]):
        with pytest.raises(gf.DataError, match="holds the new rows"):
            fit.predict(rows, history=d)
    expected = fit.predict(new, history=past)
    for index in (range(len(new)), range(3, 3 + len(new))):  # the labels alone prove nothing
        close(fit.predict(new.set_axis(index), history=past), expected)


def test_a_fault_in_the_history_is_said_to_be_there(panel):
    past, new = split(panel)
    fit = quietly(gf.gam, "y ~ s(x)", past, correlation=AR1, weights="w")
    for history in (past.drop(columns="t"), past.drop(columns="g"), past.assign(t="?"), past.y.to_numpy()):
        with pytest.raises((gf.DataError, gf.FormulaError), match=r"^in `history`: "):
            fit.predict(new, history=history)
    with pytest.raises(gf.FormulaError, match=r"^no column named 't'"):
        fit.predict(new.drop(columns="t"), history=past)
    with pytest.warns(gf.ModelWarning, match="`history` has none"):
        fit.predict(new, history=past.drop(columns="w"))


@pytest.mark.parametrize("time", ["t", "date"])
def test_an_empty_list_of_records_is_an_empty_history(time, panel):
    past, new = split(panel.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(panel.t, "D")))
    structure = f"corAR1(form = ~ {time} | g)"
    fit = quietly(gf.gam, "y ~ s(x)", past, correlation=structure, weights="w", offset="x")
    with pytest.warns(gf.ModelWarning, match="no residual to carry"):
        close(fit.predict(new, history=[]), fit.predict(new))
    assert fit.predict([], history=past).empty
