"""Terms that several linear predictors share: ``1 + 2 ~ s(z) - 1``."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pytest
from audit import saved_and_loaded, sparse_storage
from matplotlib import pyplot
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

R = answers("shared_terms")
OWN = ["class ~ s(x, k=5)", "~ u", "~ v"]


def table():
    return simulated().assign(**R["responses"])


@cache
def fitted(*formulas):
    return gf.gam(list(formulas), table(), "multinom")


@pytest.fixture
def fit():
    return fitted(*OWN, "1 + 2 ~ s(z, k=5) + g + w - 1")


def links(fit, rows, **options):
    return fit.predict(rows, "link", **options).to_numpy()


@pytest.mark.parametrize("case", [case for case in R if case not in ("responses", "responses_each")])
def test_fits_agree_with_mgcv(case):
    theirs, data = R[case], table()
    fit = gf.gam(data=data, **theirs["arguments"])
    link, summary = fit.predict(data[:12], "link", se=True), fit.summary()
    close((link["fit"].to_numpy() - theirs["link"]) / theirs["se"], 0, atol=0.005)
    close(link["se"], theirs["se"], 0.003)
    close(fit.edf, theirs["edf"], atol=0.01)
    if (
        case != "random"
    ):  # multinom's correction for a random effect is not mgcv's, whether it is shared or not
        close(fit.aic / 2 + fit.loglik, theirs["aic_df"], atol=0.02)
    assert list(fit.coef.index) == theirs["names"]
    assert list(fit.sp.index) == theirs["sp"]
    assert list(summary.parametric.index) == theirs["parametric"]["index"]
    close(summary.parametric[["estimate", "std_error"]], theirs["parametric"]["values"], 0.003, 1e-3)
    assert list(summary.smooths.index) == theirs["smooths"]["index"]
    expected = np.array(theirs["smooths"]["values"])
    close(summary.smooths[["edf", "ref_df"]], expected[:, :2], atol=0.01)
    close(summary.smooths["p_value"], expected[:, 3], 0.04, 3e-4)
    matrix, coefficients = fit.predict(data[:12], "lpmatrix").to_numpy(), fit.coef.to_numpy()
    for k, numbers in enumerate(theirs["columns"]):
        columns = np.array(numbers) - 1
        close(matrix[:, columns] @ coefficients[columns], link["fit"].iloc[:, k], atol=1e-9)


def test_a_multivariate_fit_is_near_mgcvs():
    """Its covariance is estimated by REML, and mgcv's by maximum likelihood."""
    theirs = R["responses_each"]
    fit = gf.gam(data=table(), **theirs["arguments"])
    link = fit.predict(table()[:12], "link", se=True)
    close((link["fit"].to_numpy() - theirs["link"]) / theirs["se"], 0, atol=0.02)
    close(link["se"], theirs["se"], 0.02)
    assert list(fit.summary().smooths.index) == theirs["smooths"]["index"]


def test_a_shared_factor_has_contrasts_beside_the_intercepts(fit):
    assert list(fit.summary().terms.index) == ["u.1", "v.2", "g.3", "w.3"]
    assert fit.summary().terms.loc["g.3", "df"] == table()["g"].nunique() - 1
    assert not fit.warnings


def test_a_needless_shared_intercept_is_dropped(fit):
    with pytest.warns(gf.ModelWarning, match=r"\(Intercept\)\.3.*cannot be told apart"):
        other = gf.gam([*OWN, "1 + 2 ~ s(z, k=5) + g + w"], table(), "multinom")
    assert_same_fit(other, fit)


def test_a_shared_term_that_the_predictors_have_between_them_is_dropped():
    own = ["class ~ u + s(x, k=5)", "~ u", "~ v"]
    with pytest.warns(gf.ModelWarning, match="u.3.*cannot be told apart"):
        repeated = gf.gam([*own, "1 + 2 ~ u - 1"], table(), "multinom")
    assert_same_fit(repeated, fitted(*own))


def test_a_common_curve_and_each_predictors_own_lose_one_line():
    formulas = ["class ~ s(z, k=5)", "~ s(z, k=5)", "~ 1", "1 + 2 ~ s(z, k=5) - 1"]
    with pytest.warns(gf.ModelWarning, match=r"unpenalised part of s\.3\(z\)"):
        fit = gf.gam(formulas, table(), "multinom")
    assert fit.converged
    assert list(fit.coef.index[fit.coef.isna()]) == ["s.3(z).4"]


def test_predictors_that_share_everything_are_a_logistic_regression():
    data = table()
    fit = fitted("class ~ -1", "~ -1", "~ -1", "1 + 2 + 3 ~ s(z, k=5) + u")
    logistic = gf.gam("I(class > 0) ~ s(z, k=5) + u", data, "binomial")
    ours, theirs = fit.predict(data, "link", se=True), logistic.predict(data, "link", se=True)
    for k in range(3):
        close(ours["fit"].iloc[:, k] + np.log(3), theirs["fit"], atol=1e-4)
        close(ours["se"].iloc[:, k], theirs["se"], 1e-4)
    for term, name in (("s.3(z)", "s(z)"), ("u.3", "u")):
        close(fit.effect(term), logistic.effect(name), atol=1e-4)
    close(fit.summary().smooths, logistic.summary().smooths, 1e-3, 1e-6)


def test_one_formula_serves_every_class_beside_a_shared_one():
    shared = "1 + 3 ~ s(z, k=5) - 1"
    assert_same_fit(fitted("class ~ u", shared), fitted("class ~ u", "~ u", "~ u", shared))


def test_terms_add_up_to_each_linear_predictor(fit):
    rows = table()[:9]
    terms = fit.predict(rows, "terms")
    shared = terms[["s.3(z)", "g.3", "w.3"]].sum(axis=1)
    sums = np.column_stack([terms["s(x)"] + shared, terms["u.1"] + shared, terms["v.2"]])
    close(sums + terms.attrs["constant"], links(fit, rows), atol=1e-10)
    without = links(fit, rows, exclude="s.3(z)")
    close(links(fit, rows) - without, np.outer(terms["s.3(z)"], [1, 1, 0]), atol=1e-10)
    errors = fit.predict(rows, "terms", se=True)["se"]["w.3"]
    close(errors, rows["w"] * fit.summary().parametric.loc["w.3", "std_error"])


def test_effects_of_shared_terms(fit):
    data = table()
    curve = fit.effect("s.3(z)", at=data[["z"]][:9])
    close(curve["estimate"], fit.predict(data[:9], "terms")["s.3(z)"], atol=1e-10)
    line = fit.effect("w.3", at={"w": [1.0, 2.0]})
    close(line["estimate"], (np.array([1, 2]) - data["w"].mean()) * fit.coef["w.3"], atol=1e-10)
    assert len(fit.plot(residuals=True).axes) >= 2
    pyplot.close("all")


def test_bands_do_not_depend_on_the_origin_of_a_shared_covariate():
    near, far = (fitted(*OWN, f"1 + 2 ~ I(w + {origin}) - 1") for origin in (0, 2000))
    for term in ("u.1", "s(x)"):
        close(far.effect(term), near.effect(term), 1e-4, 1e-5)


def test_a_curves_level_comes_from_the_factor_in_any_formula():
    fit = fitted(*OWN, "1 + 2 ~ g - 1", "1 + 2 ~ s(z, by=g, k=4) - 1")
    assert not fit.warnings
    rows = table()[:1].assign(z=0.4)
    first, second = (links(fit, rows.assign(g=level))[0, 0] for level in "ba")
    close(fit.difference("s.4(z):g", "b", "a", at={"z": [0.4]})["estimate"], first - second, atol=1e-10)


def test_means_have_the_spread_of_draws(fit):
    rows = table()[:40]
    means = fit.means({"z": [0.1]}, data=rows)
    close(means["estimate"], fit.predict(rows.assign(z=0.1)).mean(), atol=1e-10)
    on_links = fit.means({"z": [0.1]}, data=rows[:1], scale="link")
    close(on_links["se"], fit.predict(rows[:1].assign(z=0.1), "link", se=True)["se"].iloc[0])


def test_a_shared_offset_adds_to_each_predictor():
    own = ["class ~ s(x, k=5) + offset(w)", "~ u + offset(w)", "~ v"]
    assert_same_fit(fitted(*OWN, "1 + 2 ~ z + offset(w) - 1"), fitted(*own, "1 + 2 ~ z - 1"))
    assert_same_fit(fitted(*OWN, "1 + 2 ~ offset(w) - 1"), fitted(*own))


@pytest.mark.parametrize("terms", ["(1 | site)", "(u | site)", "(1 | site) + (1 | unit)", "site"])
def test_shared_terms_with_many_levels_can_be_sparse(terms):
    formulas = ["level ~ s(x, k=5)", "~ h", f"1 + 2 ~ z + {terms} - 1"]
    data = table()
    data["unit"] = data.index % 25
    data["site"] = data["site"].where(data.index % 2 > 0, data["site"] + "b")
    dense = quietly(gf.gam, formulas, data, "gaulss")
    with sparse_storage():
        sparse = quietly(gf.gam, formulas, data, "gaulss")
    assert sparse._model.design.layout.eliminated
    assert not dense._model.design.layout.eliminated
    assert_same_fit(sparse, dense, 1e-3)


def test_a_new_group_draws_one_effect_for_both_predictors():
    fit = fitted("class ~ 1", "~ 1", "~ 1", "1 + 2 ~ (1 | site) - 1")
    draws = quietly(fit.sample, table()[:1].assign(site="new"), "link", draws=400, seed=1)
    first, second, third = np.asarray(draws).reshape(3, -1)
    assert np.var(first - second) < np.var(first - third) / 2


def test_weights_count_rows_and_gaps_drop_them():
    data = table()
    data["copies"] = np.resize([1, 2, 0, 1], len(data))
    data.loc[::7, "w"] = np.nan
    formulas = ["class ~ x", "~ u", "~ v", "1 + 2 ~ g + w - 1"]
    weighted = gf.gam(formulas, data, "multinom", weights="copies")
    repeated = gf.gam(formulas, data.dropna().loc[lambda own: own.index.repeat(own["copies"])], "multinom")
    close(weighted.summary().parametric, repeated.summary().parametric, 1e-5)


def test_dask_and_saved_models_predict_alike(fit):
    data = table()
    lazy = gf.gam(fit.formula.splitlines(), dd.from_pandas(data, npartitions=3), "multinom")
    for other in (lazy, saved_and_loaded(fit)):
        close(links(other, data[:9], se=True), links(fit, data[:9], se=True), 1e-5, 1e-6)
        close(other.effect("g.3").iloc[:, 1:], fit.effect("g.3").iloc[:, 1:], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ([*OWN, "1 + 4 ~ z - 1"], "no linear predictor 4. The family has the linear predictors 1 to 3"),
        ([*OWN, "1 + 1.5 ~ z - 1"], "no linear predictor 1.5"),
        ([*OWN, "2 + 2 ~ z - 1"], "2 is named twice"),
        ([*OWN, "2 ~ z - 1"], "between two or more"),
        ([*OWN, "1 + 2 ~ -1"], "no terms to estimate"),
        (["class ~ x", "~ u", "~ -1", "1 + 2 ~ z - 1"], "no terms to estimate"),
        (["1 + 2 ~ z - 1"], "first formula has the response"),
        (["1 + 2 ~ z - 1", "~ u"], "first formula has the response"),
        ([*OWN[:2], "1 + 2 ~ z - 1"], "given 2, beside those with shared terms"),
    ],
)
def test_mistakes_are_named(formulas, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(formulas, table(), "multinom")


def test_a_shared_covariate_far_from_zero_is_refused_not_dropped():
    with pytest.raises(gf.DataError, match="Subtract a central value"):
        gf.gam([*OWN, "1 + 2 ~ I(z + 1e9) - 1"], table(), "multinom")
