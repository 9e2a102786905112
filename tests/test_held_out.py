"""`evaluate` and `calibration`, for every family."""

import numpy as np
import pandas as pd
import pytest
from every_kind import of_family
from scipy import stats
from sklearn import metrics
from support import close, quietly, simulated

import gamformula as gf
from gamformula.families import FAMILIES


@pytest.fixture
def halves(data):
    return data[:250], data[250:]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_fit_s_own_rows_give_its_own_figures(name, tmp_path):
    fit, data = of_family(name), simulated()
    fit.save(tmp_path / "model")
    scores = gf.load(tmp_path / "model").evaluate(data.sample(frac=1, random_state=0))
    assert list(scores.index) == ["nobs", "deviance", "loglik", "deviance_explained", "rmse"]
    close(scores["nobs"], fit.nobs)
    close(scores["rmse"] ** 2, np.mean(fit.residuals("response").to_numpy() ** 2))
    if name != "quantile":
        close(scores["deviance"], fit.deviance)
        close(scores["deviance_explained"], 1 - fit.deviance / (fit.null_deviance or np.nan), 1e-5)
    # The fit's log-likelihood is at R's own estimate of any scale.
    close(scores["loglik"], fit.loglik, 1e-6, 0 if fit.family.scale else 3)

    table = fit.calibration(data, bins=4, level=0.9999)
    assert table["nobs"].sum() % len(data) == 0
    assert table["observed"].between(table["lower"], table["upper"]).mean() >= 0.75
    assert len(fit.plot_calibration(data).axes) == (table["output"].nunique() if "output" in table else 1)
    assert np.isfinite(fit.evaluate(data[data.y > 2].head(3))["deviance"])


@pytest.mark.parametrize(
    ("response", "family", "power", "density"),
    [
        ("y", "gaussian", 0, lambda y, mean, scale: stats.norm.logpdf(y, mean, np.sqrt(scale))),
        ("count", "poisson", 1, lambda y, mean, scale: stats.poisson.logpmf(y, mean)),
        ("size", "Gamma", 2, lambda y, mean, scale: stats.gamma.logpdf(y, 1 / scale, scale=mean * scale)),
        (
            "size",
            "inverse.gaussian",
            3,
            lambda y, mean, scale: stats.invgauss.logpdf(y, mean * scale, scale=1 / scale),
        ),
    ],
)
def test_held_out_scores_are_those_of_scipy_and_scikit_learn(response, family, power, density, halves):
    train, test = halves
    fit = quietly(gf.gam, f"{response} ~ s(x)", train, family, weights="w")
    y, mean = test[response], fit.predict(test)
    densities = density(y, mean, fit.scale / test.w) * (test.w if family == "poisson" else 1)
    expected = [
        len(test),
        metrics.mean_tweedie_deviance(y, mean, sample_weight=test.w, power=power) * test.w.sum(),
        densities.sum(),
        metrics.d2_tweedie_score(y, mean, sample_weight=test.w, power=power),
        metrics.root_mean_squared_error(y, mean, sample_weight=test.w),
    ]
    close(fit.evaluate(test), expected)


def test_a_quantile_is_scored_by_its_pinball_loss(halves):
    train, test = halves
    fit = gf.gam("y ~ s(x)", train, "quantile(0.8)")
    scores, curve = fit.evaluate(test), fit.predict(test)
    close(scores["deviance"], 2 * len(test) * metrics.mean_pinball_loss(test.y, curve, alpha=0.8))
    close(scores["deviance_explained"], metrics.d2_pinball_score(test.y, curve, alpha=0.8), 1e-3)
    close(fit.calibration(test, 1)[["expected", "observed"]], [[0.8, np.mean(test.y <= curve)]])


def test_cox_scores_are_the_new_rows_own_partial_likelihood(halves):
    train, test = halves
    fit = gf.gam("Surv(size, yes) ~ x + strata(h)", train, "cox.ph")
    hazards = fit.predict(test)
    risks = [hazards[(test["size"] >= row["size"]) & (test.h == row.h)].sum() for _, row in test.iterrows()]
    close(fit.evaluate(test)["loglik"], test.yes @ np.log(hazards / risks))


def test_classes_keep_their_meaning_when_some_are_absent(halves):
    train, test = (d.assign(answer=np.where(d.yes, "yes", "no")) for d in halves)
    fit, positive = gf.glm("answer ~ x", train, "binomial"), test[test.yes == 1]
    scores = fit.evaluate(positive)
    close(scores["loglik"], np.log(fit.predict(positive)).sum())
    assert np.isnan(scores["deviance_explained"])
    backwards = test.astype({"answer": pd.CategoricalDtype(["yes", "no"])})
    close(fit.evaluate(backwards), fit.evaluate(test))
    with pytest.raises(gf.DataError, match="'Yes' is not one of"):
        fit.evaluate(test.assign(answer="Yes"))
    classes, last = gf.gam("g ~ x", train, "multinom"), test[test.g == "c"]
    close(classes.evaluate(last)["loglik"], np.log(classes.predict(last)["c"]).sum())


def test_rows_that_a_fit_would_drop_are_not_scored(halves):
    train, test = halves
    fit = gf.glm("cbind(wins, trials - wins) ~ x", train, "binomial")
    chances = fit.predict(test)
    close(fit.evaluate(test)["loglik"], stats.binom.logpmf(test.wins, test.trials, chances).sum())
    spoiled = test.assign(x=test.x[1:], wins=test.wins.drop(251)).astype({"trials": float})
    spoiled.loc[252, ["wins", "trials"]] = 0
    close(fit.evaluate(spoiled, weights=test.index != 253), fit.evaluate(test[4:]))
    with pytest.raises(gf.DataError, match="no row to score"):
        fit.evaluate(spoiled.head(3))
    with pytest.raises(gf.FormulaError, match="no column named 'wins'"):
        fit.evaluate(test[["x"]])


def test_offsets_and_no_exposure(halves):
    train, test = halves
    fit = gf.glm("count ~ x + offset(log(exposure))", train, "poisson")
    null = gf.glm("count ~ offset(log(exposure))", test, "poisson")
    scores = fit.evaluate(test)
    close(scores["deviance_explained"], 1 - scores["deviance"] / null.deviance)
    close(fit.evaluate(pd.concat([test, test.head(2).assign(exposure=0, count=0)])), scores)
    with pytest.raises(gf.DataError, match="row 250 has no exposure"):
        fit.evaluate(test.assign(exposure=0, count=1))


def test_sampling_weights_have_no_scale(data):
    fit = gf.glm("yes ~ x", data, "binomial", sampling_weights="w")
    close(fit.evaluate(data.assign(w=1000 * data.w))["deviance"], fit.deviance)
    close(fit.calibration(data, 1)["observed"], np.average(data.yes, weights=data.w))
    with pytest.warns(gf.ModelWarning, match="sampling weights"):
        fit.evaluate(data.drop(columns="w"))


def test_the_calibration_table_bins_by_prediction(halves):
    train, test = halves
    fit = gf.glm("yes ~ x", train, "binomial")
    rows = test.assign(chance=fit.predict(test))
    bins = rows.assign(variance=rows.chance * (1 - rows.chance)).groupby(
        pd.qcut(rows.chance, 5, labels=False)
    )
    table = fit.calibration(test, 5, 0.9)
    close(table[["fitted", "expected", "observed"]], bins[["chance", "chance", "yes"]].mean())
    close(table["upper"] - table["expected"], stats.norm.ppf(0.95) * np.sqrt(bins.variance.sum()) / 30)
    assert gf.glm("yes ~ h", train, "binomial").calibration(test)["nobs"].sum() == len(test)
    assert len(gf.glm("yes ~ h", train, "binomial").calibration(test)) == 2


def test_the_legend_is_clear_of_the_diagonal(data):
    figure = quietly(gf.gam, "yes ~ s(x)", data, "binomial").plot_calibration(data)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    box = axes.get_legend().get_window_extent().transformed(axes.transAxes.inverted())
    assert box.x1 < 0.5 < box.y0
