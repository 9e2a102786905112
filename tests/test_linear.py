"""lm, glm and anova against R's (reference/linear.R)."""

import numpy as np
import pytest
from support import answers, close, quietly

import gamformula as gf

MODELS = {name: r for name, r in answers("linear").items() if "arguments" in r}


@pytest.mark.parametrize("r", MODELS.values(), ids=MODELS)
def test_model_matches_r(r, data):
    fit = quietly(gf.glm if "family" in r["arguments"] else gf.lm, data=data, **r["arguments"])
    summary, new = fit.summary(), data.head(12)
    assert list(fit.coef.index) == r["names"]
    assert list(fit.coef.dropna().index) == r["parametric"]["index"]
    close(summary.parametric.dropna(), r["parametric"]["values"], 1e-5, 1e-7)
    close(fit.predict(new, se=True), np.transpose([r["response"], r["se"]]), 1e-5)
    close([fit.deviance, summary.deviance_explained], [r["deviance"], r["explained"]])
    close([fit.aic, fit.bic], [r.get("aic", np.nan), r.get("bic", np.nan)])
    table = gf.anova(fit).drop("Residuals").dropna()
    assert list(table.index) == r["sequential"]["index"]
    close(table[["df", "deviance", "p_value"]], r["sequential"]["values"], 1e-5, 1e-7)
    if "by_term" in r:
        close(fit.predict(new.head(3), "terms", se=True), np.hstack(list(r["by_term"].values())), 1e-5, 1e-9)
    if "interval" in r:
        close(summary.r_squared_adj, r["r_squared_adj"])
        close(
            fit.predict(new, interval="prediction", level=0.9)[["fit", "lower", "upper"]],
            r["interval"],
            atol=1e-7,
        )


@pytest.mark.parametrize(
    ("name", "fitter", "family", "tolerance"),
    [
        ("compare_lm", gf.lm, (), 1e-6),
        ("compare_glm", gf.glm, ("poisson",), 1e-6),
        ("compare_gam", gf.gam, (), 0.02),
    ],
)
def test_comparison_matches_r(name, fitter, family, tolerance, data):
    r = answers("linear")[name]
    table = gf.anova(*[fitter(formula, data, *family) for formula in r["formulas"]])
    assert list(table.index) == r["formulas"]
    close(table["df"].iloc[1:], r["df"], tolerance)
    close(np.log(table["p_value"].iloc[1:]), np.log(r["p"]), tolerance)


def test_comparison_does_not_depend_on_which_model_is_first(data):
    small, large = gf.lm("y ~ x", data), gf.lm("y ~ x + u", data)
    close(gf.anova(large, small)["p_value"].iloc[1], gf.anova(small, large)["p_value"].iloc[1])


def test_comparison_refuses_unlike_models(data):
    with pytest.raises(gf.DataError, match="different rows"):
        gf.anova(gf.lm("y ~ x", data), gf.lm("y ~ x + z", data.iloc[1:]))
    with pytest.raises(gf.DataError, match="different responses"):
        gf.anova(gf.lm("scale(size) ~ x", data), gf.lm("scale(y) ~ x + z", data))
    with pytest.raises(gf.DataError, match="cannot be compared"):
        gf.anova(gf.lm("count ~ x", data), gf.glm("count ~ x + z", data, "poisson"))


def test_comparison_finds_nothing_between_two_equal_fits(data):
    data["line"] = data.x + gf.gam("u ~ s(x, fx=TRUE)", data).residuals()
    assert gf.anova(gf.gam("line ~ x", data), gf.gam("line ~ s(x)", data))["p_value"].isna().all()


def test_anova_of_one_gam_tests_each_term(data):
    fit = gf.gam("y ~ g + s(x)", data)
    table, summary = gf.anova(fit), fit.summary()
    assert list(table.index) == ["g", "s(x)"]
    close(table["p_value"], [summary.terms["p_value"]["g"], summary.smooths["p_value"]["s(x)"]])


def test_gam_without_smooths_is_the_glm(data):
    a, b = (fitter("count ~ x * g", data, "poisson") for fitter in (gf.gam, gf.glm))
    close(a.summary().parametric, b.summary().parametric)
    close(a.aic, b.aic)


def test_a_smooth_needs_gam(data):
    with pytest.raises(gf.FormulaError, match=r"needs gf\.gam"):
        gf.lm("y ~ s(x)", data)
