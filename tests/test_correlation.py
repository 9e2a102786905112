"""Correlated errors through `correlation=`: against nlme and gamm, dense algebra, and awkward input."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import REFERENCE, answers, assert_same_fit, central_difference, close, quietly

import gamformula as gf
from gamformula.design import layout
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.descent import Descent
from gamformula.fit.hessian import hessian_correction

SERIAL = "corAR1(form = ~ t | a/b)"
STRUCTURES = [
    SERIAL,
    "corCAR1(form = ~ time | a/b)",
    "corARMA(form = ~ t | a/b, p = 2, q = 1)",
    "corCompSymm(form = ~ 1 | a/b)",
    "corExp(form = ~ east + north | a, nugget = TRUE)",
    "corGaus(form = ~ east + north | a/b, nugget = TRUE)",
]
each_structure = pytest.mark.parametrize("correlation", STRUCTURES, ids=lambda text: text.partition("(")[0])


@pytest.fixture
def d():
    return pd.read_csv(REFERENCE / "correlated.csv")


@pytest.mark.parametrize(
    ("case", "formula", "correlation", "arguments"),
    [
        ("gaps", "y ~ x", SERIAL, {}),
        ("positions", "y ~ x", "corAR1(form = ~ 1 | a)", {"method": "ML"}),
        ("weighted", "y ~ x", "corCAR1(form = ~ time | a/b)", {"weights": "w"}),
        ("autoregressive", "cycle ~ x", "corARMA(form = ~ t | a/b, p = 3)", {}),
        ("moving_average", "cycle ~ x", "corARMA(form = ~ t | a/b, q = 2)", {"method": "ML"}),
        ("both", "cycle ~ x", "corARMA(form = ~ t | a/b, p = 2, q = 1)", {}),
        ("held", "cycle ~ x", "nlme::corARMA(c(0.4, -0.2), ~ t | a:b, 1, 1, TRUE)", {}),
        ("exchangeable", "y ~ x", "corCompSymm(form = ~ 1 | a)", {}),
        ("exponential", "crop ~ x", "corExp(form = ~ east + north | a, nugget = TRUE)", {}),
        ("manhattan", "crop ~ x", "corExp(form = ~ east + north | a/b, metric = 'manhattan')", {}),
        ("gaussian", "crop ~ x", "corGaus(c(2, 0.3), form = ~ east + north | a, nugget = T)", {}),
        ("mixed", "y ~ sin(5 * x) + (1 | a)", "corCAR1(form = ~ time | a/b)", {}),
        ("inherited", "y ~ x + (1 | a/b)", "corAR1(form = ~ t)", {}),
    ],
)
def test_agrees_with_nlme(d, case, formula, correlation, arguments):
    fit = quietly(gf.gam, formula, d, correlation=correlation, **arguments)
    r, table = answers("correlation")[case], fit.summary().parametric
    close(fit.correlation, r["correlation"], 1e-4)
    close(table["estimate"], r["coef"], atol=1e-4)
    close(table["std_error"], r["se"], 1e-4)
    close(-fit.score, r["loglik"], atol=1e-4)
    # Under ML, nlme divides the sum of squares by the rows, and mgcv by the residual degrees of freedom.
    sigma = np.sqrt(fit.scale * (1 - fit.edf / fit.nobs * ("method" in arguments)))
    close(sigma, r["sigma"], 1e-4)
    if "AR" in correlation:  # for other structures, the root of the correlation matrix is a matter of choice
        close(fit.standardised_residuals()[:20] / sigma, r["normalised"], atol=1e-3)


def test_variance_intervals_allow_for_the_correlation(d):
    fit = gf.gam("y ~ sin(5 * x) + (1 | a)", d, correlation="corCAR1(form = ~ time | a/b)")
    r, table = answers("correlation")["mixed"], fit.variance_components()[["lower", "std_dev", "upper"]]
    close(table.iloc[-1], r["residual"], 2e-3)
    held = f"corCAR1({fit.correlation.iloc[0]}, form = ~ time | a/b, fixed = TRUE)"
    known = gf.gam(fit.formula, d, correlation=held).variance_components()
    assert known["upper"].iloc[-1] < table["upper"].iloc[-1] - 0.01


@pytest.mark.parametrize(
    ("case", "formula", "correlation", "arguments"),
    [
        ("smooth", "y ~ s(x)", SERIAL, {}),
        ("quasipoisson", "count ~ s(x)", SERIAL, {"family": "quasipoisson", "method": "ML"}),
        ("binomial", "yes ~ s(x)", SERIAL, {"family": "binomial", "method": "ML"}),
        ("Gamma", "size ~ s(x)", STRUCTURES[1], {"family": "Gamma", "link": "log", "method": "ML"}),
    ],
)
def test_agrees_with_gamm(d, case, formula, correlation, arguments):
    fit, r = gf.gam(formula, d, correlation=correlation, **arguments), answers("correlation")[case]
    ours = fit.predict(d[:12], type="link", se=True)
    close(fit.correlation, r["correlation"], 1e-4)
    close((ours["fit"] - r["link"]) / r["se"], 0, atol=1e-3)
    close(ours["se"], r["se"], 2e-3)
    close(fit.edf, r["edf"], atol=1e-3)
    close(fit.scale, r["scale"], 5e-3)


def test_counts_agree_with_bam(d):
    first = (d.a + d.b) != (d.a + d.b).shift()
    fit = gf.gam('count ~ s(x, bs="cr")', d, "poisson", rho=0.4, ar_start=first)
    r, ours = answers("correlation")["bam"], fit.predict(d[:12], type="link", se=True)
    close((ours["fit"] - r["link"]) / r["se"], 0, atol=1e-3)
    close([*ours["se"], fit.edf], [*r["se"], r["edf"]], 1e-4)


@each_structure
@pytest.mark.parametrize("method", ["REML", "ML"])
def test_derivatives_of_the_true_criterion(d, correlation, method, rng):
    fit = quietly(gf.gam, "y ~ s(x) + (1 | a)", d, correlation=correlation, method=method, gamma=1.2)
    best, problem = fit._state.resumable.iterate, fit._state.resumable.problem(fit._model)
    descent = Descent(problem, best.surrogate.criterion)

    def exact(x):
        model = problem.with_parameters(x[descent.count :]).quadratic(best.coefficients)
        return descent.run_pirls(x, model, 0.0).surrogate

    at = best.x.clip(-2, 2) + 0.3 * rng.normal(size=len(best.x))
    here = exact(at)
    close(here(at).gradient, central_difference(lambda x: exact(x)(x).value, at, 1e-3), 1e-4, 1e-4)
    true_hessian = central_difference(lambda x: exact(x)(x).gradient, at, 1e-3)
    sizes = np.sqrt(np.abs(true_hessian.diagonal()) + 1)
    error = here(at).hessian + hessian_correction(problem, here, at) - true_hessian
    close(error / np.outer(sizes, sizes), 0, atol=1e-3)


def arma_correlations(lags, autoregressive, moving_average):
    response = signal.lfilter([1, *moving_average], [1, *-np.array(autoregressive)], np.eye(1, 2000)[0])
    covariances = np.correlate(response, response, "full")[1999:]
    return np.append(covariances / covariances[0], 0)[np.minimum(lags, 2000)]


@pytest.mark.parametrize(
    ("structure", "at_lags"),
    [
        ("corAR1(-0.7", lambda lags: (-0.7) ** lags),
        ("corCAR1(0.7", lambda lags: 0.7**lags),
        ("corCompSymm(-0.01", lambda lags: np.where(lags, -0.01, 1)),
        ("corExp(c(3, 0.2), nugget = TRUE", lambda lags: np.where(lags, 0.8 * np.exp(-lags / 3), 1)),
        ("corGaus(1.5", lambda lags: np.exp(-((lags / 1.5) ** 2))),
        ("corARMA(c(1.2, -0.5, 0.9), p = 2, q = 1", lambda lags: arma_correlations(lags, [1.2, -0.5], [0.9])),
        ("corARMA(c(0.5, -0.2, 0.1), q = 3", lambda lags: arma_correlations(lags, [], [0.5, -0.2, 0.1])),
    ],
)
def test_likelihood_is_the_multivariate_normal_one(structure, at_lags, rng, monkeypatch):
    monkeypatch.setattr(layout, "SHARD_ROWS", 20)
    g = np.repeat(np.arange(7), [1, 60, 2, 5, 5, 30, 1])
    t = np.cumsum(rng.choice([1, 1, 1, 2, 5, 10**6], len(g)))
    x, y, w = rng.uniform(1, 2, (3, len(g)))
    table = pd.DataFrame({"g": g, "t": t, "x": x, "y": y, "w": w}).sample(frac=1, random_state=0)
    fit = gf.gam("y ~ x", table, weights="w", correlation=f"{structure}, form = ~ t | g, fixed = TRUE)")
    covariance = (g[:, None] == g) * at_lags(np.abs(t[:, None] - t)) / np.sqrt(np.outer(w, w))
    columns, precision = np.column_stack([np.ones(len(x)), x]), np.linalg.inv(covariance)
    information = columns.T @ precision @ columns
    close(fit.coef, np.linalg.solve(information, columns.T @ precision @ y))
    close(fit.cov(), fit.scale * np.linalg.inv(information))
    error = fit.residuals("response").sort_index().to_numpy()
    scale = error @ precision @ error / len(y)
    close(fit.loglik, stats.multivariate_normal.logpdf(error, cov=scale * covariance))
    close(fit.influence()["leverage"].sum(), 2)


@each_structure
@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ s(x) + (1 | a)", "gaussian"), ("count ~ s(x)", "quasipoisson")]
)
def test_order_and_sharding_change_nothing(d, correlation, formula, family, monkeypatch):
    usual = quietly(gf.gam, formula, d, family, correlation=correlation)
    monkeypatch.setattr(layout.Layout, "shard_rows", 50)
    shuffled = d.sample(frac=1, random_state=1)
    other = quietly(gf.gam, formula, shuffled, family, correlation=correlation)
    assert other.fitted.index.equals(shuffled.index)
    close([other.edf, other.scale], [usual.edf, usual.scale], 1e-3)
    for values in (lambda fit: fit.fitted, gf.Fit.standardised_residuals, gf.Fit.influence):
        close(values(other).sort_index(), values(usual), 1e-3, 1e-3)


def test_rows_without_a_time_or_a_group_are_dropped_and_counted(d):
    d.loc[[3, 40], "t"] = np.nan
    d.loc[[40, 90], "b"] = None
    d.loc[[90, 100], "x"] = np.nan
    fit = gf.gam("y ~ s(x)", d, correlation=SERIAL)
    assert_same_fit(fit, gf.gam("y ~ s(x)", d.dropna(), correlation=SERIAL), 1e-8)
    assert fit.nobs == len(d) - 4 and fit.summary().statistics.missing == 4
    assert fit.predict(d[["x"]].dropna()).notna().all()


@pytest.mark.parametrize(
    ("calendar", "unit"),
    [
        (pd.date_range("2021-03-20", periods=17), "1 day"),
        (pd.date_range("2021-03-20", periods=17).strftime("%Y-%m-%d"), "1 day"),
        (pd.date_range("2021-03-20", periods=17, tz="Europe/Paris"), "1 day"),
        (pd.date_range("2021-03-27 20:00", periods=17, freq="h", tz="Europe/Paris"), "1 hour"),
        (pd.date_range("2021-03-20", periods=17, freq="W"), "7 days"),
        (pd.date_range("2021-01-01", periods=17, freq="ME"), "1 month"),
        (pd.period_range("2021-01-01", periods=17, freq="Q"), "3 months"),
        (pd.timedelta_range(0, periods=17, freq="15min"), "15 minutes"),
    ],
)
def test_dates_count_in_their_own_steps(d, calendar, unit):
    fit = gf.gam("y ~ x", d.assign(t=calendar[d.t]), correlation=SERIAL)
    close(fit.correlation, answers("correlation")["gaps"]["correlation"])
    assert f"in units of {unit}." in " ".join(str(fit.summary()).split())


def test_continuous_time_counts_dates_in_days(d):
    dated = d.assign(time=pd.Timestamp("2020-01-01") + pd.to_timedelta(d.time, "D"))
    fit = gf.gam("y ~ x", dated, weights="w", correlation=STRUCTURES[1])
    close(fit.correlation, answers("correlation")["weighted"]["correlation"])


@pytest.mark.parametrize("correlation", [STRUCTURES[1], STRUCTURES[4]])
@pytest.mark.parametrize("changed", [lambda v: v + 1e9, lambda v: v * 1e-12, lambda v: v * 1e12])
def test_units_do_not_matter(d, correlation, changed):
    other = d.assign(**changed(d[["crop", "time", "east", "north"]]))
    ours, theirs = (gf.gam("crop ~ s(x)", table, correlation=correlation) for table in (other, d))
    close(ours.edf, theirs.edf, 1e-3)
    close(*(fit.standardised_residuals() / fit.scale**0.5 for fit in (ours, theirs)), atol=1e-3)


@pytest.mark.parametrize("step", [2, 3600, 10**12])
def test_long_steps_give_the_same_fit(d, step):
    fit, usual = (gf.gam("y ~ x", table, correlation=SERIAL) for table in (d.assign(t=step * d.t), d))
    close(fit.correlation, usual.correlation ** (1 / step))
    assert_same_fit(fit, usual, 1e-6)


def test_rho_is_a_case_of_it(d):
    ours, bams = gf.gam("y ~ s(x)", d, correlation="corAR1()"), gf.gam("y ~ s(x)", d, rho="estimate")
    assert_same_fit(ours, bams)
    close([ours.correlation["Phi"], ours.score], [bams.rho, bams.score])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_the_better_of_a_wiggly_trend_and_a_high_correlation_is_found(seed):
    rng, t = np.random.default_rng(seed), np.arange(120)
    y = 0.8 * np.sin(t / 3) + signal.lfilter([0.6], [1, -0.3], rng.normal(size=120))
    fit = gf.gam("y ~ s(t, k=30)", {"t": t, "y": y}, correlation="corAR1(form = ~ t)")
    scores = [gf.gam(fit.formula, {"t": t, "y": y}, rho=rho).score for rho in np.arange(-0.15, 0.95, 0.1)]
    assert fit.score <= min(scores) + 1e-6


def test_many_rows_take_few_passes(rng, monkeypatch):
    passes, measured = [], CorrelatedProblem._measured
    monkeypatch.setattr(CorrelatedProblem, "_measured", lambda *call: passes.append(1) or measured(*call))
    t, x, g = np.cumsum(rng.integers(1, 4, 8000)), rng.uniform(size=8000), np.arange(8000) // 40
    y = (
        np.sin(5 * x)
        + rng.normal(size=200)[g]
        + signal.lfilter([1], [1, -0.7], rng.normal(size=t[-1] + 1))[t]
    )
    fit = gf.gam(
        "y ~ s(x) + (1 | g)", {"t": t, "x": x, "g": g, "y": y}, correlation="corCAR1(form = ~ t | g)"
    )
    close(fit.correlation, 0.7, atol=0.03)
    assert len(passes) <= 12


def test_only_the_random_effect_that_changes_within_a_series_is_made_dense(rng, monkeypatch):
    subject, item = np.arange(1600) // 8, rng.integers(0, 150, 1600)
    y = rng.normal(size=200)[subject] + rng.normal(size=150)[item] + rng.normal(size=1600)
    table = {"subject": subject, "item": item, "y": y}

    def fit():
        return gf.gam("y ~ (1 | subject) + (1 | item)", table, correlation="corAR1(form = ~ 1 | subject)")

    structured = fit()
    assert [source.width for source in structured._model.design.layout.sparse_sources()] == [200]
    monkeypatch.setattr(layout.Layout, "dense", lambda own, _, dense=layout.Layout.dense: dense(own))
    assert_same_fit(structured, fit())


@each_structure
def test_is_saved(d, correlation, tmp_path):
    fit = quietly(gf.gam, "y ~ s(x)", d, correlation=correlation)
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert loaded.correlation.equals(fit.correlation)
    assert (loaded.aic, str(loaded.summary())) == (fit.aic, str(fit.summary()))
    assert correlation.partition("(")[0] in str(fit.summary())


def test_anova_says_how_to_hold_the_correlation(d):
    small, large = (gf.gam(formula, d, correlation=STRUCTURES[2]) for formula in ("y ~ x", "y ~ x + w"))
    with pytest.raises(gf.DataError, match="different correlations") as refusal:
        gf.anova(small, large)
    held = re.search(r'correlation="(.*)"', str(refusal.value))[1]
    table = gf.anova(gf.gam("y ~ x", d.sample(frac=1, random_state=0), correlation=held), large)
    close(table["p_value"].iloc[1], large.summary().parametric["p_value"]["w"])
    close(large.aic, gf.gam(large.formula, d, correlation=held).aic + 6)
    kernels = [f"{kind}(1, form = ~ time | a/b, fixed = TRUE)" for kind in ("corExp", "corGaus")]
    with pytest.raises(gf.DataError, match="different errors"):
        gf.anova(*(gf.gam("y ~ x", d, correlation=kernel) for kernel in kernels))


def test_a_working_correlation_has_no_likelihood(d, tmp_path):
    held = "corAR1(0.3, form = ~ t | a/b, fixed = TRUE)"
    small, fit = (
        gf.gam(formula, d, "poisson", correlation=held) for formula in ("count ~ x", "count ~ s(x)")
    )
    fit.save(tmp_path / "fit")
    for each in (fit, gf.load(tmp_path / "fit")):
        assert np.isnan([each.loglik, each.aic, each.bic, each.score]).all()
        assert "no likelihood" in str(each.summary())
    with pytest.raises(gf.DataError, match="working correlation"):
        gf.anova(small, fit)
    standardised, check = fit.standardised_residuals(), fit.check()
    close(check.dispersion.ratio, (standardised**2).sum() / (fit.nobs - fit.edf))
    close(check.residuals["residual"], standardised / np.sqrt(np.mean(standardised**2)))
    close(fit.influence()["leverage"].sum(), fit.edf, 1e-4)
    assert gf.gam("yes ~ s(x)", d, "binomial", correlation=held).check().dispersion is None


def test_a_working_correlation_refuses_separation(d):
    with pytest.raises(gf.DataError, match=r"a03.*only zeros.*leave those rows out"):
        gf.gam("count ~ a + s(x)", d.assign(count=d["count"] * (d.a != "a03")), "poisson", correlation=SERIAL)


def test_too_few_rows_for_the_parameters_are_reported():
    with pytest.warns(gf.ModelWarning, match="too few to estimate"):
        gf.gam("y ~ x", {"x": [1, 2, 4, 5], "y": [1, 3, 2, 7]}, correlation="corARMA(p = 2)")


def test_a_trend_left_in_the_errors_is_reported(rng):
    table = {"t": np.arange(300), "y": np.cumsum(np.cumsum(rng.normal(size=300)))}
    for correlation in ("corAR1(form = ~ t)", "corCAR1(form = ~ t)", "corExp(form = ~ t)"):
        with pytest.warns(gf.ModelWarning, match="do not look stationary"):
            assert gf.gam("y ~ 1", table, correlation=correlation).converged


@pytest.mark.parametrize(
    ("formula", "correlation", "message"),
    [
        ("y ~ x", 0.5, "must be text"),
        ("y ~ x", "corAR1", "must be a call"),
        ("y ~ x", "corar1()", "Did you mean 'corAR1'"),
        ("y ~ x", "corSpher(form = ~ east)", "The nearest is corExp"),
        ("y ~ x", "corAR1(from = ~ t)", "Did you mean 'form'"),
        ("y ~ x", "corAR1(~ t | a)", "Write form = ~t"),
        ("y ~ x", "corAR1(form = t)", "one-sided formula"),
        ("y ~ x", "corAR1(form = ~ tim | a)", "Did you mean 'time'"),
        ("y ~ x", "corAR1(form = ~ t + x)", "takes one time"),
        ("y ~ x", "corAR1(form = ~ 2 * t)", "inside I"),
        ("y ~ x", "corAR1(form = ~ b | a)", "numbers are needed"),
        ("y ~ x", "corAR1(1.5)", "between -1 and 1"),
        ("y ~ x", "corAR1(fixed = TRUE)", "needs the `value`"),
        ("y ~ x", "corAR1(form = ~ t | a)", r"rows 27 and 40 have the same time \(t\) within one level of a"),
        ("y ~ x", "corCAR1(form = ~ t)", "the same time"),
        ("y ~ x", "corAR1(form = ~ time | a/b)", "no whole number.*corCAR1"),
        ("y ~ x", "corAR1(form = ~ 1 | a/b/t)", "single row"),
        ("y ~ x", "corARMA(form = ~ t | a/b)", "needs an order"),
        ("y ~ x", "corARMA(0.5, p = 2)", "needs 2: Phi1, Phi2"),
        ("y ~ x", "corARMA(c(0.7, 0.7), p = 2)", "stationary"),
        ("y ~ x", "corARMA(form = ~ I(5 * t) | a/b, q = 1)", "multiples of 5"),
        ("y ~ x", "corARMA(form = ~ round(100 * time) | a/b, q = 1)", "no two rows are nearer"),
        ("y ~ x", "corCompSymm()", "one group"),
        ("y ~ x", "corCompSymm(-0.5, form = ~ 1 | a)", "as a group has"),
        ("y ~ x", "corExp(form = ~ t | a)", "same place.*nugget = TRUE"),
        ("y ~ x", "corGaus(100, form = ~ east + north, fixed = TRUE)", "singular"),
        ("y ~ x + (1 | a)", "corCompSymm(form = ~ 1 | a)", "cannot be told apart"),
        ("y ~ x + (1 | a/b)", "corAR1(form = ~ 1 | a)", r"end `form` with \| a/b\."),
        ("y ~ x + (1 | a)", "corAR1(form = ~ 1 | b)", r"end `form` with \| a/b\."),
        ("y ~ x + (1 | a) + (1 | t)", "corAR1()", r"crossed.*\| a or \| t"),
    ],
)
def test_bad_requests(d, formula, correlation, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(formula, d, correlation=correlation)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"rho": 0.5}, "not both"), ({"method": "GCV"}, "REML"), ({"family": "nb"}, "quasipoisson")],
)
def test_bad_combinations(d, arguments, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("count ~ s(x)", d, correlation=SERIAL, **arguments)


def test_a_spatial_group_too_large_for_memory_is_refused(rng):
    table = pd.DataFrame(rng.uniform(size=(400_000, 3)), columns=["y", "east", "north"])
    with pytest.raises(gf.DataError, match=r"400,000 rows in a group would need .* GB.*independent groups"):
        gf.gam("y ~ 1", table, correlation="corExp(form = ~ east + north)")


def test_dask_is_refused(d):
    frame = pytest.importorskip("dask.dataframe").from_pandas(d, npartitions=2)
    with pytest.raises(gf.DataError, match=r"`correlation` needs the rows in memory.*compute"):
        gf.gam("y ~ s(x)", frame, correlation=SERIAL)
