"""Cox models: against mgcv, against the definitions, and on awkward input."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import answers, assert_same_fit, central_difference, close, simulated

import gamformula as gf
from gamformula.matrix import Full

FORMULAS = {
    "smooth": "Surv(time, status) ~ s(x) + s(z)",
    "mixed": "Surv(time, status) ~ s(x) + z + g",
    "ties": "Surv(month, status) ~ s(x) + z + g",
    "strata": "Surv(time, status) ~ s(x) + z + g + strata(h)",
    "linear": "Surv(time, status) ~ x + g",
    "surface": "Surv(time, status) ~ s(x, z)",
    "frailty": 'Surv(time, status) ~ s(x) + s(unit, bs="re")',
}


@pytest.fixture
def data():
    return simulated().assign(**answers("survival")["data"])


def cox(formula, data, **arguments):
    formula = formula if "~" in formula else f"Surv(time, status) ~ {formula}"
    return gf.gam(formula, data, family="cox.ph", **arguments)


@pytest.mark.parametrize("case", FORMULAS)
def test_agrees_with_mgcv(case, data):
    fit, theirs = cox(FORMULAS[case], data), answers("survival")[case]
    link, curves = fit.predict(data[:20], type="link", se=True), fit.survival(data[:4], theirs["times"])
    close(link["fit"], theirs["link"], atol=1e-4)
    close(link["se"], theirs["link_se"], 1e-4)
    close(curves["survival"], theirs["survival"], 1e-4)
    close(curves["se"], theirs["survival_se"], 1e-4)
    close(fit.edf, theirs["edf"], 1e-4)
    close([fit.score, fit.loglik], [theirs["score"], theirs["loglik"]])
    if case != "strata":  # there, mgcv's residuals contradict its own survival curves
        close(fit.residuals("response")[:20], theirs["martingale"], atol=1e-4)
        close(fit.residuals()[:20], theirs["residuals"], atol=1e-4)
        close(fit.summary().deviance_explained, 1 - theirs["deviance"] / theirs["null_deviance"], 1e-4)


@pytest.mark.parametrize("case", ["mixed", "smooth", "surface"])
def test_aic_agrees_with_mgcv(case, data):
    close(cox(FORMULAS[case], data).aic, answers("survival")[case]["aic"], 0, 1e-3)


def test_stratified_residuals_follow_the_curves(data):
    fit = cox(FORMULAS["strata"], data)
    residuals = fit.residuals("response")
    close(residuals.groupby(data["h"]).sum(), 0, atol=1e-9)
    own = [fit.survival(data[at : at + 1], data["time"][at])["survival"][0] for at in range(5)]
    close(residuals[:5], data["status"][:5] + np.log(own))


def test_derivatives_with_ties_strata_and_weights(data):
    fit = cox("Surv(month, status) ~ x + z + g + offset(u) + strata(site)", data, weights="w")
    problem, at = fit._state.resumable.problem(fit._model), np.array([0.3, -0.2, 0.1, 0.4])
    model, middle = problem.quadratic(at), np.eye(4) + 0.3
    close(model.score, -central_difference(problem.deviance, at) / 2, 1e-5)
    close(
        model.information.toarray(), -central_difference(lambda b: problem.quadratic(b).score, at), 1e-5, 1e-6
    )
    slopes = central_difference(lambda b: np.sum(middle * problem.quadratic(b).information.toarray()), at)
    close(problem.curvature(at, Full(middle)).coefficients, slopes, 1e-5)


def test_no_covariates_gives_nelson_aalen():
    table = pd.DataFrame({"time": [1, 2, 2, 3, 4], "status": [1, 1, 1, 0, 1]})
    curves = cox("1", table).survival(table[:1])
    assert list(curves) == ["row", "time", "survival", "se", "lower", "upper"]
    hazard, variance = np.cumsum([1 / 5, 2 / 4, 1]), np.cumsum([1 / 25, 2 / 16, 1])
    close(curves["time"], [1, 2, 4])
    close(curves["survival"], np.exp(-hazard))
    close(curves["lower"], np.exp(-hazard * np.exp(1.959964 * np.sqrt(variance) / hazard)), 1e-5)


def test_matched_pairs_are_a_logistic_regression_on_differences():
    x = np.random.default_rng(0).normal([0.5, 0], size=(200, 2))
    pairs = pd.DataFrame(
        {"time": 1, "status": np.tile([1, 0], 200), "x": x.ravel(), "pair": np.arange(400) // 2}
    )
    signs = np.tile([1, -1], 100)
    logistic = gf.glm("y ~ x - 1", {"y": signs > 0, "x": signs * (x[:, 0] - x[:, 1])}, "binomial")
    close(cox("x + strata(pair)", pairs).coef, logistic.coef, 1e-5)


def test_weights_count_rows(data):
    counts = 1 + data["yes"]
    ours, repeated = cox("x + g", data, weights=counts), cox("x + g", data.loc[data.index.repeat(counts)])
    close(ours.survival(data[:2], 0.5), repeated.survival(data[:2], 0.5))


def test_spellings_are_equivalent(data):
    fit = cox("s(x) + g + strata(h)", data)
    for status in ("status + 1", "status == 1", "event=status"):
        assert_same_fit(cox(f"Surv(time, {status}) ~ s(x) + g + strata(h) - 1", data), fit)
    assert_same_fit(cox("cbind(time, h) ~ s(x) + g", data, weights="status"), fit)
    assert cox("time ~ x", data, weights="status").formula == "Surv(time, status) ~ x"


def test_units_and_row_order_do_not_matter(data):
    moved = data.assign(x=data["x"] * 1e-12, z=data["z"] + 1e9, time=data["time"] * 1e6)
    ours = cox(FORMULAS["strata"], moved[::-1]).survival(moved[:3], 0.5e6)
    close(ours.iloc[:, 2:], cox(FORMULAS["strata"], data).survival(data[:3], 0.5).iloc[:, 2:], 1e-5)


def test_curves_survive_saving(data, tmp_path):
    fit = cox(FORMULAS["strata"], data)
    fit.save(tmp_path / "cox")
    pd.testing.assert_frame_equal(gf.load(tmp_path / "cox").survival(data[:3]), fit.survival(data[:3]))


def test_curves_for_awkward_rows(data):
    fit = cox(FORMULAS["strata"], data)
    new = data[:3].assign(x=[np.nan, 0.5, 0.5], h=["no", None, "no"]).set_axis(["a", "b", "c"])
    curves = fit.survival(new, [0, 0.5])
    assert curves["row"].tolist() == list("aabbcc")
    assert curves["survival"].isna().tolist() == [True] * 4 + [False] * 2
    close(curves.iloc[4, 2:], [1, 0, 1, 1])
    close(fit.survival(new[2:], pd.Timedelta(hours=12))["survival"], curves["survival"][5])
    with pytest.warns(gf.ModelWarning, match="follow-up ended"):
        fit.survival(new, 100)
    with pytest.raises(gf.DataError, match="'maybe'"):
        fit.survival(new.assign(h="maybe"))
    with pytest.raises(gf.FormulaError, match="not negative"):
        fit.survival(new, -1)


def test_draws_follow_the_distribution_function(data):
    family, eta = cox("x", data).family, np.full((20_000, 1), -0.5)
    draws = family.draw(np.random.default_rng(0), eta, np.ones(len(eta)), 1.0)
    close((draws <= 0.6).mean(), family.cdf(np.array([0.6]), eta[:1], np.ones(1), 1.0), atol=0.01)


def test_quantile_residuals_are_normal(data):
    assert stats.kstest(cox(FORMULAS["strata"], data).residuals("quantile"), "norm").pvalue > 0.05


@pytest.mark.parametrize("level", ["a", "b"])
def test_a_level_without_events(level, data):
    with pytest.warns(gf.ModelWarning, match=f"no events where g is '{level}'"):
        fit = cox("x + g", data.assign(status=data["status"] * (data["g"] != level)))
    close(fit.coef["x"], cox("x + g", data[data["g"] != level]).coef["x"], 1e-5)


def test_a_combination_of_levels_without_events(data):
    empty = (data["g"] == "b") & (data["x"] > data["x"].median())
    data = data.assign(high=data["x"] > data["x"].median(), status=data["status"] * ~empty)
    with pytest.warns(gf.ModelWarning, match="no events where g:high is 'b:TRUE'"):
        cox("g * high", data)


@pytest.mark.parametrize(("full", "reduced"), [("g + x + strata(g)", "x + strata(g)"), ("x + s(x)", "s(x)")])
def test_aliased_terms_are_dropped(full, reduced, data):
    with pytest.warns(gf.ModelWarning, match="cannot be told apart"):
        fit = cox(full, data)
    close(fit.survival(data[:3], 0.5), cox(reduced, data).survival(data[:3], 0.5), 1e-4)


@pytest.mark.parametrize(
    ("formula", "arguments", "error", "message"),
    [
        ("Surv(time, g) ~ x", {}, gf.DataError, "status == 'a'"),
        ("Surv(time, status + yes) ~ x", {}, gf.DataError, "the value is 2"),
        ("Surv(time - 1, status) ~ x", {}, gf.DataError, "negative"),
        ("Surv(time, 0 * status) ~ x", {}, gf.DataError, "every time is censored"),
        ("Surv(x, time, status) ~ z", {}, gf.FormulaError, "right-censored"),
        ("cbind(time, status) ~ x", {}, gf.FormulaError, r"Write Surv\(time, status\) ~ x"),
        ("time ~ x", {"weights": "w"}, gf.FormulaError, r"Write Surv\(time, status\) ~ x"),
        ("x + strata(g) + strata(h)", {}, gf.FormulaError, "one term"),
        ("x:strata(g)", {}, gf.FormulaError, "a term of its own"),
    ],
)
def test_refusals(formula, arguments, error, message, data):
    with pytest.raises(error, match=message):
        cox(formula, data, **arguments)


def test_other_families_refuse_survival_syntax(data):
    for formula in ("Surv(month, status) ~ x", "status ~ strata(g)"):
        with pytest.raises(gf.FormulaError, match=r"cox\.ph"):
            gf.gam(formula, data, family="binomial")
    with pytest.raises(gf.FormulaError, match=r"cox\.ph"):
        gf.lm("y ~ x", data).survival(data)


@pytest.mark.parametrize("strata", ["strata(set)", "strata(set, centre)"])
def test_strata_do_not_count_towards_the_size_of_the_model(strata, rng):
    sets, x = np.arange(60_000) // 2, rng.normal(size=60_000)
    first_is_case = rng.random(30_000) < special.expit(x[::2] - x[1::2])
    case = np.column_stack([first_is_case, ~first_is_case]).ravel()
    fit = cox(f"x + {strata}", {"time": 1, "status": case, "x": x, "set": sets, "centre": sets % 97})
    pairs = gf.glm("case ~ 0 + x", {"case": first_is_case, "x": x[::2] - x[1::2]}, "binomial")
    close(fit.coef, pairs.coef, 1e-5)


def test_a_response_may_be_a_matrix(data):
    table = dict(data) | {"Y": np.column_stack([data.time, data.h == "yes"])}
    fit, expected = cox("Y ~ s(x)", table, weights="status"), cox("s(x) + strata(h)", data)
    assert_same_fit(fit, expected)
    close(fit.survival(table, [0.5])["survival"], expected.survival(data, [0.5])["survival"])
    table["Y"] = data[["time", "status"]].to_numpy()
    with pytest.raises(gf.FormulaError, match=r"Write Surv\(column\(Y, 1\), column\(Y, 2\)\) ~ s\(x\)"):
        cox("Y ~ s(x)", table)
    assert_same_fit(cox("Surv(column(Y, 1), column(Y, 2)) ~ s(x)", table), cox("s(x)", data))
