"""quasi, known shapes, censoring, gfam, mvn, gumbls, twlss and R's floors: against mgcv, and by invariances."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf
from gamformula.families import Response, check_derivatives, resolve_family
from gamformula.models.additive import engine

CASES = {name: case for name, case in answers("further_families").items() if name != "responses"}
ONE_OF_EACH = [
    "quasi_mu",
    "tweedie_ml",
    "cpois",
    "clog",
    "bcg_censored",
    "gfam_extended",
    "gumbls",
    "twlss",
    "mvn",
]


def table():
    data = simulated()
    for name, values in answers("further_families")["responses"].items():
        data[name] = pd.Series(values, dtype=float).replace({1e300: np.inf, -1e300: -np.inf})
    return data


def refitted(name, data, **changes):
    arguments = CASES[name]["arguments"] | changes
    return (gf.gam if "method" in arguments else gf.glm)(data=data, **arguments)


@cache
def fitted(name):
    return refitted(name, table())


@pytest.mark.parametrize("name", CASES)
def test_the_fit_is_mgcvs(name):
    fit, case = fitted(name), CASES[name]
    ours = fit.predict(table().head(12), type="link", se=True)
    # mgcv stops twlss short of its optimum, and takes mvn's covariance from the plain likelihood.
    tolerance = {"twlss": 0.005, "mvn": 0.03}.get(name, 5e-4)
    close((ours["fit"].to_numpy() - case["link"]) / case["se"], 0, atol=tolerance)
    if name.startswith("cpois"):  # mgcv weights an exact count by itself, rather than by its mean
        close(ours["se"], case["se"], 0.05)
    else:
        close(ours["se"], case["se"], tolerance)
        close(fit.edf, case["edf"], 0, 4 * tolerance)
    if "score" in case and name != "mvn":
        close(fit.score, case["score"], 1e-6)
    if name not in ("mvn", "shash_floor", "gevlss_free"):
        close(fit.deviance, case["deviance"], 1e-4)
    if name.startswith(("quasi", "negbin", "tweedie")):
        close([fit.scale, fit.null_deviance], [case["scale"], case["null_deviance"]], 1e-5)
    if name.startswith(("negbin", "tweedie", "cpois", "gumbls", "twlss", "shash", "gevlss")):
        close(fit.loglik, case["loglik"], 0, 0.01)
    if "theta" in case:
        close(fit.family.theta, case["theta"], 1e-4)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("quasi", "power"))])
def test_derivatives_at_the_fit(name):
    fit = fitted(name)
    response = fit._training.response
    y = response.y
    if response.extra is not None:
        y = np.column_stack([y, response.extra]) if name.startswith("gfam") else response.extra
    if name.startswith(("cpois", "clog", "bcg")):
        y = np.where(np.isneginf(y[:, :1]), y[:, ::-1], y)
    family = resolve_family(CASES[name]["arguments"]["family"])
    assert max(check_derivatives(family, y, fit._training.eta).values()) < 1e-3


def test_censored_likelihoods_are_those_of_their_distributions():
    data = table()

    def total(first, second, law, transform=lambda y: y):
        low, high = np.sort([data[first], data[second]], axis=0)
        chance = law.cdf(transform(high)) - law.cdf(transform(low))
        return np.where(low == high, law.logpdf(transform(data[first])), np.log(chance + 1e-300)).sum()

    fit = fitted("clog")
    close(fit.loglik, total("logistic1", "logistic2", stats.logistic(fit.fitted, fit.family.theta)), 1e-7)
    fit = fitted("bcg_censored")
    power, sigma = fit.family.theta
    jacobian = (power - 1) * np.log(data.skewed1[data.skewed1 == data.skewed2]).sum()
    law = stats.norm(fit.fitted, sigma)
    normal = total("skewed1", "skewed2", law, lambda y: np.where(y > 0, (y**power - 1) / power, -np.inf))
    close(fit.loglik, normal + jacobian, 1e-7)


def test_censored_counts_have_the_errors_of_their_likelihood():
    data = table().assign(
        low=lambda d: np.minimum(d.claims, 1.5), high=lambda d: np.where(d.claims > 1, np.inf, d.claims)
    )
    fit = gf.gam("cbind(low, high) ~ 1", data, "cpois")

    def loglik(eta):
        law = stats.poisson(np.exp(eta))
        return np.where(data.claims > 1, law.logsf(1), law.logpmf(data.claims)).sum()

    estimate, error = fit.summary().parametric.iloc[0, :2]
    curvature = (loglik(estimate + 1e-3) - 2 * loglik(estimate) + loglik(estimate - 1e-3)) / 1e-6
    close(error, (-curvature) ** -0.5, 1e-4)


def test_censored_counts_far_in_a_tail_stay_finite():
    family = gf.families.CensoredPoisson()
    limits = np.array([[400.5, np.inf], [0.5, -np.inf], [2.5, 5.5], [2.5, 5.5], [-0.5, np.inf]])
    response, eta = family.check(limits, np.ones(5), ()), np.array([[-9.0], [9], [-300], [12], [0]])
    result = family.derivatives(response, eta)
    assert all(np.isfinite(part).all() for part in result)
    assert list(np.sign(result.score[:, 0])) == [1, -1, 1, -1, 0]


def test_whole_lower_limits_of_counts_are_queried():
    data = table().assign(
        low=lambda d: np.minimum(d.claims, 5), high=lambda d: np.where(d.claims > 5, np.inf, d.claims)
    )
    with pytest.warns(gf.ModelWarning, match="5, which stands for 6 or more"):
        fit = gf.gam("cbind(low, high) ~ x", data, "cpois")
    assert_same_fit(fit, gf.gam("cbind(low + 0.5 * (high > 5), high) ~ x", data, "cpois"), 1e-8)


@pytest.mark.parametrize(
    ("family", "response", "plain"),
    [
        ("cpois", "claims", ("poisson", "claims")),
        ("bcg(c(0, 0.5))", "skewed1", ("cnorm(0.5)", "log(skewed1)")),
        ("quasi(log, mu)", "cost", ("quasipoisson", "cost")),
        ("Tweedie(2)", "amount", ("Gamma(log)", "amount")),
        ("negbin(3)", "claims", ("nb(3)", "claims")),
    ],
)
def test_special_cases_are_plainer_families(family, response, plain):
    fits = (gf.gam(f"{y} ~ s(x)", table(), own) for own, y in ((family, response), plain))
    assert_same_fit(*fits)


def test_a_fixed_theta_works_by_gcv_and_in_glm():
    data = table()
    assert_same_fit(refitted("negbin_ubre", data, family="nb(theta=3)"), fitted("negbin_ubre"), 1e-9)
    assert_same_fit(*(gf.glm("cost ~ x", data, own) for own in ("tw(1.4)", "Tweedie(1.4)")), 1e-9)
    with pytest.raises(gf.FormulaError, match="REML"):
        gf.gam("claims ~ s(x)", data, "nb", method="GCV")


def test_zeros_under_a_squared_variance_solve_the_estimating_equations():
    data = table()
    fit = gf.glm("cost ~ x + z", data, "quasi(log, mu^2)")
    close((data.cost / fit.fitted - 1) @ data[["x", "z"]].assign(one=1), 0, atol=1e-5)
    small, large = (
        quietly(gf.gam, f"I({unit} * cost) ~ s(x)", data, "quasi(log, mu^2)") for unit in (1e-3, 1e3)
    )
    close(large.fitted / small.fitted, 1e6, 1e-5)


def mostly_zeros(share, seed):
    """Return 300 gamma amounts, of which a share are zero, and their true log means."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=300)
    y = np.exp(np.sin(6 * x)) * rng.gamma(2, 0.5, 300) * (rng.uniform(size=300) > share) / (1 - share)
    return pd.DataFrame({"x": x, "y": y}), np.sin(6 * x)


@pytest.mark.parametrize("seed", [1, 8])
def test_many_zeros_under_a_squared_variance_leave_the_curve_smooth(seed):
    data, truth = mostly_zeros(0.9, seed)
    fit = gf.gam("y ~ s(x)", data, "quasi(log, mu^2)")
    assert np.sqrt(np.mean((np.log(fit.fitted) - truth) ** 2)) < 0.8


def test_some_zeros_under_a_squared_variance_leave_the_curve_its_bends():
    data, _ = mostly_zeros(0.5, 0)
    fit = gf.gam("y ~ s(x)", data, "quasi(log, mu^2)")
    at_pearson_scale = gf.gam("y ~ s(x)", data, "quasi(log, mu^2)", scale=fit.scale)
    close(fit.edf, at_pearson_scale.edf, 0.05)


def test_a_dive_between_positive_responses_is_warned_of():
    with pytest.warns(gf.ModelWarning, match="dive at the zeros"):
        gf.gam("y ~ s(x)", mostly_zeros(0.95, 0)[0], "quasi(log, mu^2)")


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_new_responses_follow_the_fitted_distribution(name):
    fit, new = fitted(name), table().head(4)
    limits = fit.predict(new, interval="prediction", level=0.8)
    draws = fit.sample(new, type="prediction", draws=600, seed=1)
    for label in fit.family.response_names or [None]:
        own, lower, upper = (
            part[label] if label else part for part in (draws, limits["lower"], limits["upper"])
        )
        assert (own.lt(lower, axis=0).mean(axis=1) < 0.15).all()
        assert (own.le(lower, axis=0).mean(axis=1) > 0.06).all()
        assert (own.gt(upper, axis=0).mean(axis=1) < 0.15).all()
        assert (own.ge(upper, axis=0).mean(axis=1) > 0.06).all()
    scores = np.ravel(fit.residuals("quantile"))
    assert stats.kstest(scores, "norm").pvalue > 0.01


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_method_answers(name):
    fit, new = fitted(name), table().head(4)
    for kind in ("deviance", "pearson", "scaled.pearson", "working", "response"):
        assert np.isfinite(fit.residuals(kind).to_numpy()).all()
    band = fit.predict(new, interval="confidence")
    assert (band["lower"].to_numpy() < band["upper"].to_numpy()).all()
    quartiles = fit.predict(new, type="quantile", probs=[0.25, 0.75]).to_numpy().reshape(4, -1, 2)
    close(quartiles[:, :, 0].squeeze(), fit.predict(new, type="quantile", probs=0.25))
    assert (np.diff(quartiles) >= 0).all()
    at_b = fit.means({"g": ["b"]})["estimate"]
    close(
        at_b,
        np.atleast_1d(fit.predict(table().assign(g="b")).mean()),
        1e-9,
    )
    assert np.isfinite(fit.influence().to_numpy()).all()
    assert fit.check().basis["p_value"].notna().all()


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_dask_gives_the_same_fit(name):
    fit = refitted(name, dd.from_pandas(table().sort_values("kind"), npartitions=3))
    new = table().head(8)
    close(fit.predict(new, se=True), fitted(name).predict(new, se=True), 2e-3, 1e-5)
    close([fit.loglik, fit.null_deviance], [fitted(name).loglik, fitted(name).null_deviance], 1e-4)


@pytest.mark.parametrize(
    "name", ["negbin_ubre", "tweedie_ml", "cpois", "clog", "bcg_censored", "gfam", "mvn"]
)
def test_a_pilot_leaves_no_trace(name, monkeypatch):
    data = pd.concat([table()] * 6, ignore_index=True)
    formula = [
        text.replace("s(x) + g", "s(x, k=4)").replace("s(z)", "1")
        for text in np.atleast_1d(CASES[name]["arguments"]["formula"])
    ]
    plain = quietly(refitted, name, data, formula=formula)
    monkeypatch.setattr(engine, "PILOT_FROM", 1000)
    assert_same_fit(quietly(refitted, name, data, formula=formula), plain, 3e-3)


@pytest.mark.parametrize("name", ["cpois", "gumbls", "twlss_fixed"])
def test_a_weight_of_two_is_the_row_twice(name):
    data = table().assign(times=lambda d: 1 + d.index % 2)
    formula = [
        text.replace("s(x)", "x").replace("s(z)", "z").replace("s(x, fx = TRUE, k = 5)", "x")
        for text in np.atleast_1d(CASES[name]["arguments"]["formula"])
    ]
    weighted = refitted(name, data, formula=formula, weights="times")
    repeated = refitted(name, data.loc[data.index.repeat(data.times)], formula=formula)
    close(weighted.summary().parametric.iloc[:, :2], repeated.summary().parametric.iloc[:, :2], 1e-5)


def test_the_box_cox_exponent_ignores_the_units():
    fit = refitted("bcg", table().assign(relative=lambda d: 1e6 * d.relative))
    close(fit.family.theta[0], CASES["bcg"]["theta"][0], 2e-4)
    medians = (own.predict(table().head(), type="quantile", probs=0.5) for own in (fit, fitted("bcg")))
    close(np.divide(*medians), 1e6, 1e-4)
    close(fit.aic - fitted("bcg").aic, 2 * fit.nobs * np.log(1e6), 0, 0.01)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(claims * (g != 'c')) ~ g", "cpois", "'c' of g has only zeros"),
        (
            "cbind(claims + 0.5 * (g == 'c'), ifelse(g == 'c', Inf, claims)) ~ g",
            "cpois",
            "only right-censored",
        ),
        ("cbind(a, ifelse(g == 'c', Inf, a)) ~ g", "clog", "right-censored.*'c' of g"),
        ("I(share * (g != 'c')) ~ g", "quasi(logit, mu)", "'c' of g has only zeros"),
        ("I(cost * (g != 'c')) ~ g", "quasi(log, mu^2)", "'c' of g, every response is zero"),
        (["I(cost * (g != 'c')) ~ g", "~ 1", "~ 1"], "twlss", "positive value runs to zero in the level 'c'"),
        (["amount ~ x", "~ 1", "~ 1"], "twlss", "upper limit of 1.99"),
        (["normal ~ x", "~ 1"], "gaulss(b=5)", "floor of 5"),
        (["a ~ x", "I(2 * z) ~ z"], "mvn", "covariance is singular"),
    ],
)
def test_an_estimate_at_a_limit_is_named(formula, family, message):
    with pytest.warns(gf.ModelWarning, match=message):
        assert gf.gam(formula, table(), family).converged


# Several responses


def test_mvn_converges_however_correlated_its_responses_are():
    fit = gf.gam(["a ~ s(x)", "I(a + 1e-3 * b + 100 * z) ~ s(x) + z"], table(), "mvn")
    assert fit.converged
    assert 1 - fit.family.correlation[0, 1] < 1e-5


def test_mvn_with_the_same_terms_is_least_squares():
    data = table()
    data.loc[3, "b"] = np.nan
    fit = gf.gam(["a ~ x + offset(z)", "b ~ x + offset(u)"], data, "mvn", weights="w")
    complete = data.dropna()
    alone = [gf.lm(text, complete, weights="w") for text in ("a ~ x + offset(z)", "b ~ x + offset(u)")]
    close(
        fit.summary().parametric.iloc[:, :2],
        pd.concat(own.summary().parametric.iloc[:, :2] for own in alone),
        1e-4,
    )
    errors = np.column_stack([own.residuals("pearson") for own in alone])
    close(fit.family.covariance, errors.T @ errors / (len(complete) - 2), 1e-4)
    close(fit.residuals("response"), complete[["a", "b"]] - fit.fitted)
    law = stats.multivariate_normal(cov=fit.family.covariance)
    close(fit.loglik, law.logpdf(errors).sum() + np.log(complete.w).sum())


def test_mvn_estimates_and_simulates_the_covariance():
    fit = fitted("mvn")
    close(fit.family.covariance, CASES["mvn"]["covariance"], 0.03)
    close(np.corrcoef(fit.residuals().T), np.eye(3), atol=0.02)
    draws = fit.sample(table().head(1), type="prediction", draws=2000, seed=0)
    close(np.corrcoef([draws[name].iloc[0] for name in "abc"]), fit.family.correlation, atol=0.07)


def test_mvn_ignores_the_units_and_order_of_its_responses():
    data = table().assign(b=lambda d: 1e6 * d.b + 1e9, a=lambda d: 1e-6 * d.a)
    fit = gf.gam(["c ~ x", "b ~ s(z)", "a ~ s(x) + g"], data, "mvn")
    close((fit.fitted[["a", "b", "c"]] - [0, 1e9, 0]) * [1e6, 1e-6, 1], fitted("mvn").fitted, 0, 1e-3)


@pytest.mark.parametrize(
    ("formulas", "family", "message"),
    [
        (["a ~ x", "b ~ x"], "mvn(d=3)", "needs 3 responses, not 2"),
        ("a ~ x", "mvn", "two or more responses"),
        (["a ~ x", "~ z"], "mvn", "Give each a formula"),
        (["a ~ x", "a ~ z"], "mvn", "different response"),
        (["a ~ x", "I(2 * a) ~ z"], "mvn", "linear function of the others"),
        (["a ~ x", "I(0 * a) ~ z"], "mvn", "response 2 is constant"),
        ("mixed ~ x", "gfam(list(poisson, gaussian))", r"needs cbind\(y, index\)"),
        ("cbind(mixed, kind) ~ x", "gfam(list(binomial, poisson))", "row 2: .* from 1 to 2"),
        ("cbind(mixed, kind) ~ x", "gfam(list(tw, binomial, gaussian, tw))", r"row \d+: the binomial family"),
        ("cbind(a, kind) ~ x", f"gfam(list({'scat, ' * 4} tw))", "no usable row has the index 5"),
        ("cbind(claims + 0.2, claims + 0.7) ~ x", "cpois", "needs a whole count"),
        ("cost ~ x", "bcg", "positive values"),
        ("cost ~ x", "quasi(log, mu^3)", "positive values"),
        ("claims ~ x", "quasi(logit)", "cannot give the mean response"),
        ("kind ~ x", "multinom(K=2)", "set up for 3 classes, but the rows used have 4"),
    ],
)
def test_unsuitable_responses_are_explained(formulas, family, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(formulas, table(), family)


# Grouped families


def test_gfam_predicts_each_row_under_its_own_family(tmp_path):
    fit, new = fitted("gfam"), table().head(12).drop(columns="mixed")
    close(fit.predict(new), CASES["gfam"]["fitted"], 1e-5)
    fit.save(tmp_path / "model")
    close(
        gf.load(tmp_path / "model").predict(new, interval="prediction"),
        fit.predict(new, interval="prediction"),
    )
    close(fit.predict(new.drop(columns="kind"), type="link"), CASES["gfam"]["link"], 1e-4)
    close(fit.means(by="kind")["estimate"], fit.fitted.groupby(table().kind).mean())
    with pytest.raises((gf.FormulaError, gf.DataError), match="kind"):
        fit.predict(new.drop(columns="kind"))
    with pytest.raises(gf.DataError, match="kind"):
        fit.predict(new.assign(kind=7))


def test_gfam_takes_a_matrix_as_its_response():
    data = table()
    columns = {"y": data[["mixed", "kind"]].to_numpy(), "x": data.x, "g": data.g}
    fit = refitted("gfam", columns, formula="y ~ s(x) + g")
    close(fit.predict(columns)[:12], CASES["gfam"]["fitted"], 1e-5)
    with pytest.raises(gf.DataError, match="from 1 to 4"):
        fit.predict(columns | {"y": columns["y"] + 1})
    with pytest.raises(gf.FormulaError, match='Use scale="link"'):
        fitted("gfam").means("g", over="grid")


def test_gfam_with_nothing_shared_is_the_separate_fits():
    data = table().query("kind in (2, 3)").assign(kind=lambda d: d.kind - 1)
    fit = gf.gam("cbind(mixed, kind) ~ factor(kind) * x", data, "gfam(list(poisson, gaussian))", method="ML")
    alone = [
        quietly(gf.glm, "mixed ~ x", own, name)
        for (_, own), name in zip(data.groupby("kind"), ("poisson", "gaussian"), strict=True)
    ]
    close(fit.fitted, pd.concat(own.fitted for own in alone).sort_index(), 1e-5)
    close([fit.loglik, fit.aic], [sum(own.loglik for own in alone), sum(own.aic for own in alone)], 1e-6)


# The Tweedie density


@pytest.mark.parametrize(("power", "scale"), [(1.05, 0.3), (1.5, 1e-4), (1.5, 40.0), (1.95, 1.0)])
def test_twlss_has_the_density_of_tw(power, scale, rng):
    plain, family = gf.families.Tweedie(power).with_parameters(np.log([scale])), resolve_family("twlss")
    log_mean = rng.normal(size=50)
    response = Response(plain.draw(rng, log_mean[:, None], np.ones(50), 1.0), np.ones(50))
    others = family.outputs["power"].link(power), np.log(scale)
    eta = np.column_stack(np.broadcast_arrays(log_mean, *others))
    close(family.free_log_density(response, *eta.T), plain.log_density(response, log_mean), 1e-8, 1e-8)
    assert max(check_derivatives(family, response.y, eta, tolerance=1e-4).values()) < 1e-4


def test_a_dot_under_mvn_stands_for_no_response():
    data = simulated()[["count", "x", "z"]].assign(other=np.random.default_rng(0).normal(size=len(table())))
    dotted = gf.gam(["count ~ . - z", "other ~ . - z", "1 + 2 ~ . - x - 1"], data, "mvn")
    written = gf.gam(["count ~ x", "other ~ x", "1 + 2 ~ z - 1"], data, "mvn")
    pd.testing.assert_series_equal(dotted.coef, written.coef)


def test_a_formula_of_mvn_needs_a_left_side():
    with pytest.raises(gf.FormulaError, match="needs a response before '~', or the numbers"):
        gf.gam(["count ~ 1", "x ~ 1", "~ z"], simulated(), "mvn")


def amounts():
    rng = np.random.default_rng(4)
    x = rng.uniform(size=300)
    return pd.DataFrame({"x": x, "y": np.exp(x + rng.normal(0, 0.5, 300)), "w": rng.choice([1, 6], 300)})


def test_a_bcg_interval_from_zero_is_left_censoring():
    data = amounts().assign(low=lambda d: np.floor(d.y), high=lambda d: np.floor(d.y) + 1)
    classes = gf.gam("cbind(low, high) ~ x", data, "bcg")
    censored = gf.gam("cbind(pmax(low, 1), ifelse(low == 0, -Inf, high)) ~ x", data, "bcg")
    close(classes.coef, censored.coef)


@pytest.mark.parametrize("family", ["cnorm", "clog", "bcg"])
def test_sampling_weights_repeat_censored_rows(family):
    data = amounts().assign(limit=lambda d: np.where(d.y > 2, np.inf, d.y), y=lambda d: d.y.clip(upper=2))
    formula = "cbind(y, limit) ~ x"
    sampled = gf.gam(formula, data.assign(w=data.w * 1e4), family, sampling_weights="w", method="ML")
    repeated = gf.gam(formula, data.loc[data.index.repeat(data.w)], family, method="ML")
    close(sampled.coef, repeated.coef, 1e-3)
    close(sampled.family.theta, repeated.family.theta, 1e-3)
    close(sampled.deviance / sampled.nobs, repeated.deviance / repeated.nobs, 1e-3)
