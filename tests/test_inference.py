"""Tests, covariances and predictions against closed forms and one another."""

import numpy as np
import pytest
from scipy import stats
from support import close

import gamformula as gf
from gamformula.inference import zero_variance
from gamformula.inference.chi_squares import upper_tail

FORMULA = 'count ~ g + z + s(x, by=h) + h + s(unit, bs="re") + offset(log(exposure))'


@pytest.mark.parametrize("df", [1, 3, 40, 900])
@pytest.mark.parametrize("residual_df", [1, 12, 500, np.inf])
def test_tail_probability_of_equal_weights(df, residual_df):
    law = stats.chi2(df) if np.isinf(residual_df) else stats.f(df, residual_df, scale=df)
    for statistic in law.isf([0.99, 0.5, 0.05, 1e-6, 1e-14]):
        close(upper_tail(2 * statistic, np.full(df, 2.0), 1.0, residual_df), law.sf(statistic), 1e-5)


@pytest.mark.parametrize("residual_df", [1, 12, 500, np.inf])
@pytest.mark.parametrize("times", [1.001, 3.2, 5.8])
@pytest.mark.parametrize("df", [5, 100, 2000])
def test_the_mean_of_two_tails(df, residual_df, times):
    law = stats.chi2(df) if np.isinf(residual_df) else stats.f(df, residual_df, scale=df)
    for statistic in law.isf([0.99, 0.5, 0.05, 1e-6, 1e-14]):
        found = upper_tail(3 * statistic, np.array([3.0]), df, residual_df, gap=3 * (times - 1) * statistic)
        close(found, law.sf([statistic, times * statistic]).mean(), 1e-5)


@pytest.mark.parametrize("statistic", [0.01, 3, 40, 900])
def test_tail_probability_of_unequal_weights(statistic):
    a, b = 3.0, 0.2  # two exponential variables
    exact = (a * np.exp(-statistic / (2 * a)) - b * np.exp(-statistic / (2 * b))) / (a - b)
    close(upper_tail(statistic, np.array([a, b]), 2.0), exact, 1e-6)


def test_matching_moments_approximates_the_exact_law_of_many_levels(data, monkeypatch):
    fit = gf.gam('y ~ s(x) + s(site, bs="re") + s(unit, bs="re")', data)
    exact = fit.summary().smooths.loc["s(unit)"]
    monkeypatch.setattr(zero_variance, "_LARGEST_SPECTRUM", 0)
    close(fit.summary().smooths.loc["s(unit)"], exact, 0.05)


@pytest.mark.parametrize("unconditional", [False, True])
def test_prediction_matrix_reproduces_predictions_and_their_errors(unconditional, data):
    fit, new = gf.gam(FORMULA, data, "poisson"), data.head(15)
    matrix, link = (
        fit.predict(new, type="lpmatrix"),
        fit.predict(new, "link", se=True, unconditional=unconditional),
    )
    close(matrix @ fit.coef + np.log(new.exposure), link["fit"])
    close(np.diag(matrix @ fit.cov(unconditional) @ matrix.T), link["se"] ** 2)


def test_terms_add_up_and_can_be_excluded(data):
    fit, new = gf.gam(FORMULA, data, "poisson"), data.head(15)
    terms, link = fit.predict(new, type="terms", se=True), fit.predict(new, type="link")
    assert list(terms["fit"]) == ["g", "z", "h", "s(x):hno", "s(x):hyes", "s(unit)"]
    close(terms["fit"].sum(axis=1) + fit.coef["(Intercept)"] + np.log(new.exposure), link)
    close(terms["se"]["z"], new.z * fit.summary().parametric["std_error"]["z"])
    rest = fit.predict(new.drop(columns=["unit", "z"]), type="link", exclude=["s( unit )", "z", "s(x):hno"])
    close(rest, link - terms["fit"][["s(unit)", "z", "s(x):hno"]].sum(axis=1))
    close(fit.predict(new, "link", exclude="s(x):h"), link - terms["fit"].filter(like="s(x)").sum(axis=1))


def test_confidence_intervals_are_transformed_from_the_link_scale(data):
    fit = gf.gam("size ~ s(x)", data, "Gamma")
    link, response = (
        fit.predict(type=kind, interval="confidence", level=0.8) for kind in ("link", "response")
    )
    close(link["upper"] - link["fit"], stats.t.ppf(0.9, fit.nobs - fit.edf) * link["se"])
    close(response[["lower", "upper"]], 1 / link[["upper", "lower"]])


def test_gaussian_prediction_intervals_add_the_residual_variance(data):
    fit = gf.gam("y ~ s(x)", data, weights="w")
    p = fit.predict(data, interval="prediction")
    close(
        p["upper"] - p["fit"],
        stats.t.ppf(0.975, fit.nobs - fit.edf) * np.sqrt(p["se"] ** 2 + fit.scale / data.w),
    )
    with pytest.warns(gf.ModelWarning, match="weight 1"):
        fit.predict(data[["x"]], interval="prediction")


def test_likelihood_with_a_known_scale_uses_it(data):
    fit = gf.gam("y ~ s(x)", data, scale=0.5)
    close(fit.loglik, stats.norm.logpdf(data.y, fit.fitted, np.sqrt(0.5)).sum())


def test_no_correction_is_pretended_under_gcv(data):
    fit = gf.gam("y ~ s(x)", data, method="GCV")
    with pytest.warns(gf.ModelWarning, match="No correction"):
        close(fit.cov(unconditional=True), fit.cov())


def test_concurvity_finds_a_covariate_that_is_a_function_of_another(data):
    fit = gf.gam("y ~ s(x) + s(copy) + s(u)", data.assign(copy=data.x**2 + 0.01 * data.z))
    pairs = fit.concurvity(full=False)
    assert list(pairs) == list(fit.concurvity()) == ["worst", "observed", "estimate"]
    assert pairs["worst"].loc["s(x)", "s(copy)"] > 0.99 > 0.2 > pairs["worst"].loc["s(x)", "s(u)"]
    close(pairs["worst"], pairs["worst"].T, atol=1e-9)
    close(np.diag(pairs["observed"]), 1)


def test_nonlinearity_is_the_test_of_the_smooth_beyond_its_line(data):
    split = gf.gam("y ~ x + z + s(x, m=c(2, 0)) + s(z, m=c(2, 0))", data)
    found = gf.gam("y ~ s(x) + s(z)", data).nonlinearity()
    close(found["edf"], split.summary().smooths["edf"], 1e-3)
    close(found, split.nonlinearity(), 1e-2)


def test_nonlinearity_of_an_unpenalised_smooth_is_the_f_test(data):
    curved = gf.gam("y ~ s(z, k=5, fx=TRUE)", data)
    close(
        curved.nonlinearity().iloc[0][["edf", "p_value"]],
        gf.anova(gf.gam("y ~ z", data), curved).iloc[1][["df", "p_value"]],
        1e-5,
    )


@pytest.mark.parametrize("smooth", ["s(x)", 's(x, bs="ts")', 's(x, bs="cr")', "s(x, m=3)"])
def test_nonlinearity_keeps_its_size_beside_a_steep_line_and_finds_a_parabola(smooth, rng):
    x = rng.uniform(size=100)

    def p_value(curve):
        return gf.gam(f"y ~ {smooth}", {"x": x, "y": rng.normal(curve)}).nonlinearity()["p_value"].iloc[0]

    assert sum(p_value(10 * x) < 0.05 for _ in range(60)) <= 8  # exceeded with probability 0.003
    assert p_value(10 * x**2) < 1e-4


@pytest.mark.parametrize("response", ["cbind(wins, losses)", "counts"])
def test_a_weighted_fit_remembers_that_its_response_gave_the_trials(response, tmp_path):
    rng = np.random.default_rng(0)
    wins = rng.binomial(10, 0.4, 50)
    counts = np.column_stack([wins, 10 - wins])
    data = {"x": rng.random(50), "wins": wins, "losses": 10 - wins, "counts": counts, "w": np.full(50, 2.0)}
    gf.glm(f"{response} ~ x", data, "binomial", weights="w").save(tmp_path / "model")
    with pytest.warns(gf.ModelWarning, match="each counts as one trial"):
        gf.load(tmp_path / "model").predict({"x": [0.5], "w": [2.0]}, interval="prediction")


@pytest.mark.parametrize("p_value", [0.5, 0.011, 1e-4, 1e-12])
@pytest.mark.parametrize(("df", "residual_df"), [(5009, 155), (20_000, 400), (3000, 40)])
def test_a_tail_with_far_more_degrees_of_freedom_than_the_scale_has(df, residual_df, p_value):
    statistic = stats.f.isf(p_value, df, residual_df)
    close(
        upper_tail(df * statistic, np.ones(1), df, residual_df), stats.f.sf(statistic, df, residual_df), 1e-5
    )
