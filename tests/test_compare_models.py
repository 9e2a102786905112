"""compare_models: its criteria, which tests it gives, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import REFERENCE, answers, close, quietly

import gamformula as gf


@pytest.fixture
def series():
    return pd.read_csv(REFERENCE / "correlated.csv")


def last(*fits):
    return gf.compare_models(*fits).iloc[-1]


def test_rows_are_named_and_hold_each_fits_own_criteria(data):
    line, curve = gf.lm("y ~ x", data), gf.gam("y ~ s(x)", data)
    table = gf.compare_models(line, {"a curve": curve}, again=line, test=False)
    assert list(table.index) == ["y ~ x", "a curve", "again"]
    assert list(table) == ["edf", "loglik", "aic", "delta_aic", "bic", "deviance_explained"]
    expected = [curve.edf, curve.loglik, curve.aic, 0, curve.bic, curve.summary().deviance_explained]
    close(table.loc["a curve"], expected)
    close(table.loc["again", "delta_aic"], line.aic - curve.aic)
    assert list(gf.compare_models([line, line]).index) == ["y ~ x (1)", "y ~ x (2)"]


@pytest.mark.parametrize("case", ["mixed", "slopes", "smooth"])
@pytest.mark.parametrize("method", ["REML", "ML", "GCV"])
def test_refits_reach_rs_maximum_likelihood(series, case, method):
    theirs = answers("compare")[case]
    table = gf.compare_models([quietly(gf.gam, text, series, method=method) for text in theirs["formulas"]])
    close(table["ml_loglik"], theirs["loglik"], atol=2e-3)
    close(table["statistic"][1:], 2 * np.diff(theirs["loglik"]), atol=5e-3)
    if "aic" in theirs:
        close(table["ml_aic"], theirs["aic"], atol=5e-3)


def test_a_variance_is_tested_on_the_boundary_and_a_fixed_effect_is_not(series):
    formulas = answers("compare")["mixed"]["formulas"]
    table = gf.compare_models([gf.gam(text, series) for text in formulas])
    assert table["test"].tolist() == ["", "LR", "LR, on the boundary"]
    close(table["p_value"][1:], stats.chi2.sf(table["statistic"][1:], 1) * [1, 0.5])
    row = last(gf.gam("y ~ x + (x | a)", series), gf.gam("y ~ x + (1 | a)", series))
    close(row["p_value"], stats.chi2.sf(row["statistic"], [1, 2]).mean())
    assert last(gf.gam("y ~ x + (x || a)", series), gf.gam("y ~ x + (x | a)", series))["test"] == "LR"


def test_correlated_errors_agree_with_gls(series):
    errors = "corAR1(form = ~ t | a/b)"
    fits = [gf.lm("cycle ~ 1", series), *(gf.gam(f"cycle ~ {x}", series, correlation=errors) for x in "1x")]
    table = gf.compare_models(fits)
    close(table["ml_loglik"], answers("compare")["serial"]["loglik"], atol=1e-4)
    assert table["test"].tolist() == ["", "LR", "LR"]
    for other in ("corCompSymm(form = ~ 1 | a/b)", "corAR1(0.3, form = ~ t | a/b, fixed = TRUE)"):
        assert (
            last(fits[1], gf.gam("cycle ~ x + east", series, correlation=other))["test"] == "none: not nested"
        )


@pytest.mark.parametrize(
    ("response", "family", "name"),
    [("y", "gaussian", "F"), ("count", "poisson", "LR"), ("count", "quasipoisson", "F")],
)
def test_unpenalised_models_get_the_analysis_of_deviance(data, response, family, name):
    small, large = (gf.glm(f"{response} ~ {terms}", data, family) for terms in ("x", "x + g"))
    row = last(large, small)
    assert row["test"] == name
    close(row[["df", "statistic", "p_value"]], gf.anova(small, large).iloc[1][["df", "statistic", "p_value"]])
    assert np.isnan(row["aic"]) == (family == "quasipoisson")


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ("x", "poly(x, 3)", 2),
        ("I(x + z)", "z + x", 1),
        ("offset(x)", "x", 1),
        ("I(g == 'a')", "0 + g", 1),
        ("x", "s(x)", 1),
        ("s(x)", "g + s(z) + s(x)", 4),
        ("s(x) + s(z)", "s(x) + s(z) + ti(x, z)", 3),
        ("te(x, z)", "te(x, z) + u", 1),
        ("s(site, bs='re')", "x + (1 | site)", 1),
        ("(x || site)", "(x | site)", 1),
        ("g + s(x, by=g, id=1)", "g + s(x, by=g, id=1) + z", 1),
        ("x", "z + u", None),
        ("offset(u)", "x", None),
        ("x", "s(x, bs='ts') + z", None),
        ("s(x, k=5)", "s(x, k=12) + z", None),
        ("s(x)", "s(x, bs='cr') + z", None),
        ("s(x) + s(z)", "te(x, z) + u", None),
        ("s(x) + s(z)", "s(x, id=1) + s(z, id=1) + g", None),
        ("(1 | site)", "x + (1 | site:g)", None),
        ("(x | site)", "g + z + (x || site)", None),
        ("(x | site)", "g + (z | site)", None),
        ("(x | site)", "g + (x | site)", 2),
        ("z + (1 | site)", "(x | site)", None),
    ],
)
def test_nesting_is_checked_on_the_rows(data, smaller, larger, df):
    shuffled = data.sample(frac=1, random_state=0)
    row = last(quietly(gf.gam, f"y ~ {smaller}", data), quietly(gf.gam, f"y ~ {larger}", shuffled))
    if df is None:
        assert row["test"] == "none: not nested"
        assert np.isnan(row["p_value"])
    else:
        assert row["df"] == df


def test_a_column_that_changed_between_the_fits_is_not_nested(data):
    for terms in ("x", "s(x)", "(0 + x | site)"):
        changed = gf.gam(f"y ~ {terms} + g", data.assign(x=data["z"]))
        assert last(gf.gam(f"y ~ {terms}", data), changed)["test"] == "none: not nested"


def test_the_test_ignores_units(data):
    def compared(frame):
        return last(gf.gam("y ~ x + (1 | site)", frame), gf.gam("y ~ s(x) + z + (1 | site)", frame))

    awkward = data.assign(x=data["x"] + 1e9, z=data["z"] * 1e-12, y=data["y"] + 1e9)
    close(compared(awkward)[["statistic", "df"]], compared(data)[["statistic", "df"]], 1e-4)


def test_poisson_is_on_the_boundary_of_the_negative_binomial(series):
    poisson, spread = quietly(gf.glm, "count ~ x", series, "poisson"), gf.gam("count ~ x", series, "nb")
    row = last(poisson, spread)
    close(
        row["statistic"], 2 * (gf.gam("count ~ x", series, "nb", method="ML").loglik - poisson.loglik), 1e-5
    )
    close(row["p_value"], stats.chi2.sf(row["statistic"], 1) / 2)


def test_cox_models_need_the_same_strata(data):
    line, curve, split = (
        gf.gam(f"Surv(size, yes) ~ {terms}", data, "cox.ph") for terms in ("x", "s(x) + z", "x + strata(g)")
    )
    assert last(line, curve)["df"] == 2
    assert last(split, gf.gam("Surv(size, yes) ~ s(x) + strata(g)", data, "cox.ph"))["df"] == 1
    with pytest.raises(gf.DataError, match="strata"):
        gf.compare_models(line, split)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("count ~ s(x)", {"family": "quasipoisson"}, "no likelihood"),
        ("count ~ s(x)", {"family": "poisson", "scale": -1}, "no likelihood"),
        ("count ~ x + z", {"family": "poisson", "rho": 0.3}, "no likelihood"),
        ("count ~ s(x)", {"family": "poisson", "sp": [1]}, "smoothing parameters given"),
        ("count ~ s(x, shape='increasing')", {"family": "poisson"}, "shape constraints"),
        ("count ~ x + z", {"family": "poisson", "link": "sqrt"}, "not nested"),
        ("count ~ I(2 * x)", {"family": "poisson"}, "the same model"),
    ],
)
def test_it_says_why_there_is_no_test(data, formula, options, reason):
    row = last(quietly(gf.glm, "count ~ x", data, "poisson"), quietly(gf.gam, formula, data, **options))
    assert row["test"] == f"none: {reason}"
    assert np.isnan(row["p_value"])


def test_loaded_models_have_criteria_but_no_test(data, tmp_path):
    curve = gf.gam("y ~ s(x)", data)
    curve.save(tmp_path / "curve")
    row = last(gf.lm("y ~ x", data), gf.load(tmp_path / "curve"))
    close(row["aic"], curve.aic)
    assert row["test"].startswith("none: no rows")


def test_likelihoods_of_different_things_are_refused(data):
    first, holed = gf.lm("size ~ x", data), data.assign(z=data["z"].where(data.index > 2))
    refused = [
        (first, gf.lm("size ~ z", holed), "different rows"),
        (first, gf.lm("log(size) ~ x", data), "use a link"),
        (first, gf.lm("size ~ x", data, weights="w"), "weights"),
        (gf.lm("count ~ x", data), gf.gam("count ~ x", data, "nb"), "a density and .* a probability"),
        (gf.lm("count ~ x", data), quietly(gf.gam, "count ~ x", data, "tw"), "at zero"),
        (
            gf.lm("size ~ x", data, weights="w"),
            gf.glm("size ~ x", data, "Gamma", weights="w"),
            "need not mean",
        ),
    ]
    for one, other, message in refused:
        with pytest.raises(gf.DataError, match=message):
            gf.compare_models(one, other)
    assert last(first, gf.glm("size ~ x", data, "Gamma")).name == "size ~ x, Gamma, inverse"
    with pytest.raises(gf.FormulaError, match="not str as 'method'"):
        gf.compare_models(first, first, method="ML")


@pytest.mark.parametrize("options", [{"vcov": "HC3"}, {"vcov": "~site"}, {"sampling_weights": "w"}])
def test_robust_fits_have_criteria_but_no_test(data, options):
    small, large = (gf.gam(f"y ~ {terms}", data, **options) for terms in ("x", "s(x)"))
    row = last(small, large)
    close(row["aic"], large.aic)
    assert row["test"].startswith("none: robust errors")
    assert "ml_loglik" not in row


def test_the_clusters_and_sampling_weights_must_agree(data):
    with pytest.raises(gf.DataError, match="vcov=None and vcov='~site'"):
        gf.compare_models(gf.lm("y ~ x", data), gf.lm("y ~ z", data, vcov="~site"))
    with pytest.raises(gf.DataError, match="weights"):
        gf.compare_models([gf.lm("y ~ x", data, sampling_weights=name) for name in ("w", "exposure")])


def test_fits_that_left_out_different_rows_are_refused(data):
    rows = data.sort_values("yes", ignore_index=True)
    rows = rows.assign(x=rows.x.mask(rows.index == 1), z=rows.z.mask(rows.index == 2))
    with pytest.raises(gf.DataError, match="different responses, rows"):
        gf.compare_models(gf.glm("yes ~ x", rows, "binomial"), gf.glm("yes ~ z", rows, "binomial"))
