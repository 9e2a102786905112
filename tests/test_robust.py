"""Robust, clustered and survey covariances: against sandwich, survey and survival, refits and invariances."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import REFERENCE, answers, assert_same_fit, close, quietly

import gamformula as gf
from gamformula.inference.robust.serial import long_run_variance
from gamformula.models.additive import vcov as setup

R = answers("robust")
RESPONSES = {"gaussian": ("y", None), "poisson": ("count", None), "Gamma": ("size", "log")}


@pytest.fixture(scope="module")
def data():
    return pd.read_csv(REFERENCE / "robust.csv")


@pytest.fixture(scope="module")
def clustered(data):
    return gf.gam("y ~ s(x) + s(z) + f", data, vcov="~firm")


@pytest.fixture(scope="module")
def panel():
    """Enough firms for their effects to be stored sparsely."""
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(
        {
            "firm": np.repeat(np.arange(260), 4),
            "year": rng.permuted(np.tile(np.arange(12), (260, 1)), axis=1)[:, :4].ravel(),
        }
    )
    rows["x"], rows["z"] = rng.normal(size=260)[rows.firm] + rng.normal(size=1040), rng.uniform(size=1040)
    rows["y"] = (
        rows.x * rng.normal(1, 1, 260)[rows.firm] + rng.normal(size=260)[rows.firm] + rng.normal(size=1040)
    )
    return rows


def errors(fit):
    return fit.summary().parametric["std_error"]


def assert_covariance(ours, theirs, tolerance=1e-5):
    sizes = np.sqrt(np.diag(theirs))
    close((np.asarray(ours) - theirs) / np.outer(sizes, sizes), 0, atol=tolerance)


def sites(rng, count=30, size=20):
    """Rows whose `b` is nearly constant within a site, and has no effect."""
    site = np.repeat(np.arange(count), size)
    rows = pd.DataFrame({"site": site, "a": rng.uniform(size=len(site))})
    rows["b"] = 0.9 * rng.uniform(size=count)[site] + 0.1 * rng.uniform(size=len(site))
    return rows.assign(y=np.sin(6 * rows.a) + rng.normal(size=count)[site] + rng.normal(size=len(site)))


# Against R


@pytest.mark.parametrize("name", [name for name in R if name.split()[0] in RESPONSES])
def test_the_covariance_is_sandwichs(name, data):
    family, vcov = name.split(maxsplit=1)
    response, link = RESPONSES[family]
    fit = gf.glm(f"{response} ~ x + z + f", data, family, link=link, vcov=vcov)
    close(fit.coef, R[name]["coef"], 1e-5, 1e-6)
    assert_covariance(fit.cov(), R[name]["cov"])


def test_one_step_is_near_the_jackknife_of_full_refits(data):
    fit = gf.glm("count ~ x + z + f", data, "poisson", vcov="~firm")
    assert_covariance(fit.cov(), R["refitted counts"]["cov"], 0.1)


def test_hac_is_sandwichs_but_for_the_bandwidth(data):
    fit = gf.lm("series ~ trend", data, vcov="HAC")
    close(errors(fit), np.sqrt(np.diag(R["HAC"]["cov"])), 0.1)
    scores = np.column_stack([np.ones(len(data)), data.trend]) * fit.residuals().to_numpy()[:, None]
    close(long_run_variance(scores, 7) / len(data), R["kernel"]["cov"])


def test_sampling_weights_give_surveys_answers(data):
    fit = gf.glm("yes ~ x + z + f", data, "binomial", sampling_weights="w", vcov="HC0")
    close(fit.coef, R["survey"]["coef"], 1e-5)
    assert_covariance(fit.cov() * len(data) / (len(data) - 1), R["survey"]["cov"])
    close(fit.aic / 2 + fit.loglik, R["survey"]["df"], 0.01)
    assert_covariance(
        gf.lm("y ~ x + z + f", data, sampling_weights="w", vcov="~firm").cov(), R["survey ~firm"]["cov"]
    )


@pytest.mark.parametrize(("name", "weights"), [("cox", None), ("cox survey", "w")])
def test_cox_models_give_survivals_answers(name, weights, data):
    fit = gf.gam(
        "Surv(time, event) ~ x + z + strata(f)", data, "cox.ph", vcov="HC0", sampling_weights=weights
    )
    close(fit.coef, R[name]["coef"], 1e-5)
    assert_covariance(fit.cov(), R[name]["cov"])


# Against refits and closed forms


def jackknife(fitter, data, names, column="firm"):
    moves = np.array([fitter(data[data[column] != left]).coef[names] for left in data[column].unique()])
    moves -= fitter(data).coef[names].to_numpy()
    return np.sqrt((moves**2).sum(axis=0) * (len(moves) - 1) / len(moves))


@pytest.mark.parametrize(
    ("formula", "family", "settings", "tolerance"),
    [
        ("y ~ x + z + firm", "gaussian", {}, 1e-6),
        ('y ~ x + z + s(firm, bs="re")', "gaussian", {"sp": [2.0]}, 1e-6),
        ("Surv(time, event) ~ x + z", "cox.ph", {}, 0.06),
        ("f ~ x + z", "multinom", {}, 0.03),
    ],
)
def test_clustered_errors_are_those_of_refits_without_each_cluster(
    formula, family, settings, tolerance, data
):
    ours = errors(gf.gam(formula, data, family, vcov="~firm", **settings))
    refitted = jackknife(lambda rows: gf.gam(formula, rows, family, **settings), data, ["x", "z"])
    close(ours[["x", "z"]], refitted, tolerance)


def test_a_smooths_covariance_adds_the_allowance_for_bias(data):
    plain, robust = (gf.gam("size ~ s(x)", data, vcov=vcov) for vcov in (None, "HC0"))
    close(robust.coef, plain.coef, 1e-9)
    matrix, bread = plain.predict(type="lpmatrix").to_numpy(), plain.cov().to_numpy() / plain.scale
    meat = matrix.T @ (matrix * (plain.residuals().to_numpy() ** 2 - plain.scale)[:, None])
    assert_covariance(robust.cov(), plain.cov().to_numpy() + bread @ meat @ bread)
    close(
        robust.cov(unconditional=True) - robust.cov(),
        plain.cov(unconditional=True) - plain.cov(),
        1e-5,
        1e-10,
    )
    close(robust.aic, plain.aic)


def test_tests_are_t_and_hotellings_f_on_the_clusters(data):
    fit = gf.glm("yes ~ x + f", data, "binomial", vcov="~year")
    table, names = fit.summary(), ["fb", "fc"]
    close(table.parametric["p_value"], 2 * stats.t.sf(table.parametric["statistic"].abs(), 11))
    wald = fit.coef[names] @ np.linalg.solve(fit.cov().loc[names, names], fit.coef[names])
    close(table.terms.loc["f", "p_value"], stats.f.sf(wald * 10 / (11 * 2), 2, 10))
    assert "clustered by year (12 clusters)" in str(table)
    assert "t value" in str(table)
    assert np.isnan(gf.lm("y ~ firm", data, vcov="~year").summary().terms.loc["firm", "p_value"])


def test_the_overall_test_of_a_linear_model_is_robust(data):
    fit = gf.lm("y ~ f", data, vcov="~firm")
    test, denominator = fit.summary().statistics.overall_test
    close(test.p_value, fit.summary().terms.loc["f", "p_value"])
    assert denominator == 23
    assert "on 2 and 23 DF" in str(fit.summary())


def test_bands_and_draws_use_it(clustered, data):
    new = data.iloc[:3].drop(columns="firm")
    matrix = clustered.predict(new, type="lpmatrix").to_numpy()
    expected = np.sqrt(np.diag(matrix @ clustered.cov().to_numpy() @ matrix.T))
    band = clustered.predict(new, se=True, interval="confidence")
    close(band["se"], expected)
    close(band["upper"] - band["fit"], stats.t.ppf(0.975, 24) * expected)


@pytest.mark.parametrize(("vcov", "strata"), [("~firm", "+ strata(f)"), ("~year", "")])
def test_survival_curves_allow_for_the_clusters(vcov, strata, data):
    def survival(rows, **settings):
        fit = gf.gam(f"Surv(time, event) ~ x {strata}", rows, "cox.ph", sampling_weights="w", **settings)
        return fit.survival(data.iloc[:3], [20, 60])

    ours, column = survival(data, vcov=vcov), data[vcov[1:]]
    moves = [
        survival(data.assign(w=data.w * (1 + 1e-4 * (column == own))))["survival"] for own in column.unique()
    ]
    influences = (np.array(moves) - ours["survival"].to_numpy()) / 1e-4
    plain = np.sqrt((influences**2).sum(axis=0) * len(moves) / (len(moves) - 1))
    assert (
        ours["se"] > 0.98 * plain
    ).all()  # the coefficients' part is a jackknife, which is a little larger
    close(ours["se"], plain, 0.1)


def test_a_working_correlation_can_have_clustered_errors(data):
    def fitter(rows, **settings):
        return gf.gam(
            "y ~ x + z", rows, correlation="corCompSymm(0.3, form = ~ 1 | firm, fixed = TRUE)", **settings
        )

    close(errors(fitter(data, vcov="~firm"))[["x", "z"]], jackknife(fitter, data, ["x", "z"]))
    with pytest.raises(gf.DataError, match="within one cluster"):
        fitter(data, vcov="~year")
    unrelated = "corCompSymm(0, form = ~ 1 | firm, fixed = TRUE)"
    counts = [
        gf.gam("count ~ x", data, "poisson", vcov="~firm", correlation=own) for own in (unrelated, None)
    ]
    close(*map(errors, counts), 1e-4)


def test_a_separated_level_does_not_look_certain(data):
    rows = data.assign(yes=data.yes * (data.f != "c"))
    table = quietly(gf.glm, "yes ~ x + f", rows, "binomial", vcov="HC1").summary().parametric
    assert table.loc["fc", "p_value"] > 0.9
    close(
        table["std_error"]["x"],
        errors(gf.glm("yes ~ x + f", rows[rows.f != "c"], "binomial", vcov="HC1"))["x"],
        0.01,
    )


# Smooths


def test_clusters_do_not_make_smooths_chase_noise_or_tests_reject():
    rng, found = np.random.default_rng(0), []
    for _ in range(12):
        rows = sites(rng)
        for vcov in (None, "~site"):
            fit = gf.gam("y ~ s(a) + s(b)", rows, vcov=vcov)
            shrunk = gf.gam('y ~ s(a) + s(b, bs="ts")', rows, vcov=vcov)
            tests = [fit.summary().smooths, fit.nonlinearity(), shrunk.summary().smooths]
            found.append([*tests[0]["edf"], *(test.loc["s(b)", "p_value"] < 0.05 for test in tests)])
    plain, robust = np.mean(found[::2], axis=0), np.mean(found[1::2], axis=0)
    assert plain[1] > 5 > 2.5 > robust[1]
    assert abs(robust[0] - plain[0]) < 0.7  # a smooth that varies within the clusters keeps its shape
    assert plain[2:].min() > 0.6 > 0.2 > robust[2:].max()


def test_joint_tests_under_two_way_clusters_do_not_seize_on_a_vanishing_variance():
    rng = np.random.default_rng(29)
    firm, year = np.divmod(np.arange(400), 20)
    rows = pd.DataFrame({"firm": firm, "year": year, "x": rng.uniform(size=400)})
    rows = rows.assign(g=rng.choice(list("abcde"), 400), y=rng.normal(size=400))
    both, firms, years = (gf.lm("y ~ g + x", rows, vcov=own) for own in ("~firm + year", "~firm", "~year"))
    levels, summary = ["gb", "gc", "gd", "ge"], both.summary()

    def statistic(covariance):
        """F is Hotelling's, on 4 and 16 degrees of freedom."""
        return (
            both.coef[levels] @ np.linalg.solve(covariance.loc[levels, levels], both.coef[levels]) * 16 / 76
        )

    assert summary.terms.loc["g", "statistic"] <= statistic((firms.cov() + years.cov()) / 2)
    assert statistic(both.cov()) > 1000
    joint = both.hypothesis([f"{name} = 0" for name in levels]).loc["joint"]
    close(joint[["denominator_df", "p_value"]], [16, summary.terms.loc["g", "p_value"]])
    close(summary.terms.loc["x", "p_value"], summary.parametric.loc["x", "p_value"])


# Terms with many levels


@pytest.mark.parametrize(
    ("term", "vcov"),
    [
        ("factor(firm)", "~firm"),
        ("factor(firm)", "~firm + year"),
        ("factor(firm)", "HC3"),
        ("factor(firm)", "HC2"),
        ("(x | firm)", "~firm"),
    ],
)
@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_sparse_terms_give_the_dense_errors(term, vcov, panel, monkeypatch, tmp_path):
    monkeypatch.setattr(setup, "_MOST_DENSE", 0)
    sparse = gf.gam(f"y ~ x + z + {term}", panel, vcov=vcov)
    assert not sparse._model.posterior.covariance.is_dense
    assert "There is no robust test of" in str(sparse.summary())
    sparse.save(tmp_path / "fit")
    close(errors(gf.load(tmp_path / "fit")), errors(sparse))
    monkeypatch.setattr("gamformula.models.additive.predictors.with_sparsity", lambda layout, data: layout)
    dense = gf.gam(f"y ~ x + z + {term}", panel, vcov=vcov)
    assert dense._model.posterior.covariance.is_dense
    close(errors(sparse)[["x", "z"]], errors(dense)[["x", "z"]], 1e-4)
    if vcov.startswith("~"):
        assert_same_fit(sparse, dense)


def test_a_large_crossed_term_does_not_hide_a_nested_ones_variance(panel, monkeypatch):
    rng = np.random.default_rng(0)
    rows = panel.assign(item=rng.integers(200, size=len(panel)))
    rows["y"] += rng.normal(size=200)[rows["item"]]
    dense = gf.gam("y ~ x + (1 | firm) + (1 | item)", rows, vcov="~firm")
    monkeypatch.setattr(setup, "_MOST_DENSE", 0)
    monkeypatch.setattr("gamformula.matrix.pattern._DEAR", 0)
    sparse = gf.gam("y ~ x + (1 | firm) + (1 | item)", rows, vcov="~firm")
    assert sparse._model.posterior.covariance.dense_size == 2 < dense._model.posterior.covariance.dense_size
    assert (
        (errors(sparse) / errors(dense)).between(1, 1.1).all()
    )  # the items' leverage is spread over all rows


@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_a_large_term_that_fits_in_full_has_robust_errors_of_its_own(panel):
    fit = gf.lm("y ~ x + factor(firm)", panel, vcov="HC0")
    matrix = fit.predict(type="lpmatrix").to_numpy()
    influences = np.linalg.pinv(matrix) * fit.residuals().to_numpy()
    close(errors(fit), np.linalg.norm(influences, axis=1))


# Invariances


@pytest.mark.parametrize("family", ["gaussian", "binomial", "nb", "cox.ph"])
def test_the_scale_of_sampling_weights_changes_nothing(family, data):
    left = {"gaussian": "y", "binomial": "yes", "nb": "count", "cox.ph": "Surv(time, event)"}[family]
    first, second = (
        gf.gam(f"{left} ~ s(x) + z", data, family, sampling_weights=data.w * by) for by in (1e-9, 1e9)
    )
    assert_same_fit(first, second, 1e-6)
    close(first.summary().smooths, second.summary().smooths, 1e-4)
    close(first.aic, second.aic)


def test_sampling_weights_are_no_part_of_a_rows_distribution(data):
    fit = gf.gam("y ~ s(x)", data, sampling_weights="w")
    own, new = fit.predict(interval="prediction"), fit.predict(data, interval="prediction")
    close(own, new)
    assert np.ptp(own["upper"] - own["lower"]) < 0.3 * (own["upper"] - own["lower"]).min()
    close(fit.influence()["leverage"].sum(), fit.edf)


def test_trials_can_have_sampling_weights(data):
    counted = gf.glm("cbind(count, 2) ~ x", data, "binomial", sampling_weights="w")
    shares = data.assign(share=data["count"] / (data["count"] + 2))
    weighted = gf.glm("share ~ x", shares, "quasibinomial", weights=data.w * (data["count"] + 2), vcov="HC3")
    close(errors(counted), errors(weighted), 1e-5)


def test_rows_without_a_cluster_are_dropped_and_their_order_is_nothing(clustered, data):
    gaps = data.iloc[:7].assign(firm=None, y=99.0)
    fit = gf.gam("y ~ s(x) + s(z) + f", pd.concat([data, gaps]).sample(frac=1, random_state=0), vcov="~firm")
    assert (fit.nobs, fit.summary().statistics.missing) == (300, 7)
    close(errors(fit), errors(clustered), 1e-4)
    close(fit.summary().smooths, clustered.summary().smooths, 1e-3)


@pytest.mark.parametrize(
    "settings", [{"vcov": "HC2"}, {"vcov": "~firm + year"}, {"vcov": "~firm:f", "sampling_weights": "w"}]
)
def test_dask_gives_the_same(settings, data):
    data = data.assign(firm=data.firm.where(data.index > 4))
    ours, theirs = (
        gf.gam("yes ~ s(x) + z", rows, "binomial", **settings) for rows in (dd.from_pandas(data, 4), data)
    )
    assert (ours.nobs, ours.summary().remarks) == (theirs.nobs, theirs.summary().remarks)
    close(errors(ours), errors(theirs), 1e-4)
    close(ours.summary().smooths, theirs.summary().smooths, 1e-3)


def test_it_is_saved_without_the_clusters_names(clustered, data, tmp_path):
    clustered.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(clustered.summary())
    close(loaded.cov(), clustered.cov(), 1e-9, 1e-14)
    close(loaded.nonlinearity(), clustered.nonlinearity())
    close(loaded.aic, clustered.aic)
    assert "f01" not in repr(loaded._model.recipe)


# Refusals and warnings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vcov": "HC4"}, "must be 'HC0'"),
        ({"vcov": "firm"}, 'such as "~id"'),
        ({"vcov": "~frim"}, "Did you mean 'firm'"),
        ({"vcov": "~1"}, "factors of clusters"),
        ({"sampling_weights": "ww"}, "for `sampling_weights`"),
        ({"sampling_weights": "w", "weights": "z"}, "not both"),
        ({"sampling_weights": "w", "rho": 0.3}, "cannot be combined"),
    ],
)
def test_bad_requests_are_refused(settings, message, data):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ x", data, **settings)


def test_what_needs_a_likelihood_is_refused(clustered, data):
    with pytest.raises(gf.FormulaError, match="Wald tests"):
        gf.anova(gf.gam("y ~ f", data), clustered)
    with pytest.raises(gf.FormulaError, match="Wald tests"):
        gf.anova(gf.lm("y ~ x", data, vcov="HC1"))
    with pytest.raises(gf.FormulaError, match="unconditional=True"):
        clustered.cov(unconditional=True)
    with pytest.raises(gf.DataError, match="rows in memory"):
        gf.lm("y ~ x", dd.from_pandas(data, 2), vcov="HAC")
    with pytest.raises(gf.FormulaError, match="not both"):
        gf.gam("Surv(time, event) ~ x + (1 | firm)", data, "cox.ph", vcov="~firm")
    close(gf.anova(clustered).loc["s(x)", "p_value"], clustered.summary().smooths.loc["s(x)", "p_value"])


def test_anova_does_not_compare_models_with_bar_terms(data):
    with pytest.raises(gf.FormulaError, match="compare_models"):
        gf.anova(gf.gam("y ~ x", data), gf.gam("y ~ x + (1 | firm)", data))


def test_one_treated_cluster_is_warned_of(data, panel):
    for rows in (panel, panel[panel.firm < 30]):
        rows = rows.assign(treated=(rows.firm == 5) & (rows.index % 4 > 1))
        with pytest.warns(gf.ModelWarning, match="treated rests on a single cluster of firm"):
            fit = gf.lm("y ~ x + treated + factor(firm)", rows, vcov="~firm")
        assert len(fit.warnings) == 1
    with pytest.warns(gf.ModelWarning, match="single cluster of firm"):
        gf.lm('y ~ x + I(firm == "f01")', data, vcov="~firm")


def test_fractional_weights_of_a_binary_response_are_questioned(data):
    for weights in (data.w, data.w / data.w.sum()):
        with pytest.raises(gf.DataError, match="`sampling_weights`"):
            gf.glm("yes ~ x", data, "binomial", weights=weights)
    with pytest.warns(gf.ModelWarning, match="Are they sampling weights"):
        gf.glm("yes ~ x", data, "binomial", weights=2 + data.z)
    near_one = gf.glm("yes ~ x", data, "binomial", weights=0.5 + data.z)
    vouched = gf.gam("yes ~ x", data, "binomial", weights=100 * (0.5 + data.z), scale=1)
    close(errors(near_one), 10 * errors(vouched), 1e-5)


def test_whole_weights_are_questioned_where_covariates_repeat(rng):
    rows = pd.DataFrame({"yes": rng.integers(0, 2, 2000), "age": rng.integers(18, 80, 2000)})
    with pytest.warns(gf.ModelWarning, match="times as much as such counts would"):
        gf.glm("yes ~ age", rows, "binomial", weights=rng.lognormal(8, 0.6, 2000).round())


def test_whole_weights_are_questioned_only_if_they_cannot_be_counts(data):
    for rows in (data, dd.from_pandas(data, 3)):
        with pytest.warns(gf.ModelWarning, match="the data contradict"):
            gf.glm("yes ~ x", rows.assign(w=rows.w.round()), "binomial", weights="w")
    successes = np.random.default_rng(0).binomial(500, special.expit(3 * np.sin(data.x)))
    counts = pd.concat([data.assign(yes=1, w=successes), data.assign(yes=0, w=500 - successes)])
    misfit = quietly(gf.glm, "yes ~ x", counts, "binomial", weights="w")
    assert not any("`weights`" in warning for warning in misfit.warnings)
    assert not gf.glm("yes ~ x", data.assign(w=1 + data.index % 4), "binomial", weights="w").warnings
