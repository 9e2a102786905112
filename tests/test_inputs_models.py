"""Rules about factors, offsets, smooths and prediction."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_same_fit, close, quietly

import gamformula as gf
from gamformula.design.period import find_period

pytestmark = pytest.mark.tables
with_factors = pytest.mark.parametrize(
    "fitter", [gf.gam, gf.glm, partial(gf.ridge, lam=0.1), partial(gf.lasso, lam=0.01)]
)


@with_factors
def test_level_order_follows_the_dtype_and_unused_levels_go(fitter, data):
    data["g"] = pd.Categorical(data.g, ["z", "c", "a", "b"], ordered=True)
    assert list(fitter("y ~ g + I(x > 0.5)", data).coef.index) == [
        "(Intercept)",
        "ga",
        "gb",
        "I(x > 0.5)TRUE",
    ]


@with_factors
@pytest.mark.parametrize("trained", [int, float, str, "category", "float32"])
def test_levels_match_by_value(fitter, trained, data):
    fit = fitter("y ~ factor(k)", data.assign(k=(data.hour % 3).astype(trained)))
    expected = fit.fitted[data.hour % 3 == 2].iloc[0]
    for value in ([2], [2.0], ["2"], ["2.0"], pd.Categorical([2], [5, 2])):
        close(fit.predict({"k": value}), [expected])
    with pytest.raises(gf.DataError, match="level '7'"):
        fit.predict({"k": [7]})


@pytest.mark.parametrize("convert", [lambda s: s, lambda s: s.astype("boolean"), lambda s: s.astype(object)])
def test_a_bool_is_a_two_level_factor(convert, data):
    fit = gf.gam("y ~ b + s(x, by=b)", data.assign(b=convert(data.h == "yes")))
    assert list(fit.summary().smooths.index) == ["s(x):bFALSE", "s(x):bTRUE"]
    assert_same_fit(fit, gf.gam("y ~ h + s(x, by=h)", data))


def test_polars_categories_keep_their_order(data):
    table = pl.DataFrame(
        {"y": data.y.to_numpy(), "g": pl.Series(data.g.tolist(), dtype=pl.Enum(["c", "b", "a"]))}
    )
    assert list(gf.lm("y ~ g", table).coef.index) == ["(Intercept)", "gb", "ga"]


def test_huge_identifiers_stay_apart(data):
    assert len(gf.lm("y ~ factor(id)", data.assign(id=2**62 + data.hour % 3)).coef) == 3


@with_factors
def test_offsets_add_and_predict_uses_them(fitter, data):
    data["a"], data["b"] = np.log(data.exposure) - data.u, data.u
    fit = partial(fitter, data=data, family="poisson")
    expected = fit("count ~ x + z + offset(log(exposure))").fitted
    close(fit("count ~ x + z + offset(a) + offset(b)").predict(data), expected)
    close(fit("count ~ x + z + offset(a)", offset="b").predict(data), expected)
    by_array = fit("count ~ x + z + offset(a)", offset=data.b.to_numpy())
    close(by_array.predict(data, offset=data.b), expected)
    with pytest.raises(gf.DataError, match="Pass offset="):
        by_array.predict(data)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_weights_are_repeated_rows_and_an_offset_is_an_exposure(seed, data):
    data["copies"] = np.random.default_rng(seed).integers(1, 4, len(data))
    formula, repeated = "~ s(x) + te(z, u, k=4) + g", data.loc[data.index.repeat(data.copies)]
    weighted, long = (
        gf.gam(f"count {formula}", data, "poisson", weights="copies"),
        gf.gam(f"count {formula}", repeated, "poisson"),
    )
    close(weighted.predict(data, se=True), long.predict(data, se=True), 1e-3)
    close(weighted.loglik, long.loglik, 1e-5)
    rates = gf.gam(f"I(count / copies) {formula}", data, "poisson", weights="copies")
    counts = gf.gam(f"count {formula} + offset(log(copies))", data, "poisson")
    close(rates.fitted * data.copies, counts.fitted, 1e-4)
    close(rates.aic, counts.aic, 1e-5)


def test_zero_weights_and_zero_trials_change_no_statistic(data):
    formula, kept = "cbind(wins, trials - wins) ~ s(x) + g + scale(z)", (data.x < 0.8) & (data.g != "c")
    expected = gf.gam(formula, data[kept], "binomial")
    no_trials = data.assign(wins=data.wins * kept, trials=data.trials * kept)
    for fit in (gf.gam(formula, data, "binomial", weights=kept), gf.gam(formula, no_trials, "binomial")):
        assert str(fit.summary()) == str(expected.summary())
        close(fit.aic, expected.aic)


def test_weights_in_another_order_are_pointed_out(data):
    with pytest.warns(gf.ModelWarning, match="rows go by position"):
        gf.lm("y ~ x", data.sort_values("x"), weights=data.w)


@pytest.mark.parametrize("method", ["REML", "ML", "GCV"])
@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e12), (0, -1e-12)])
def test_units_of_every_kind_of_term(method, shift, factor, data):
    formula = 'y ~ s(age, bs="ps") + cc(hour) + te(x, z, bs=c("tp", "cs")) + g * u + s(trials, by=v)'
    data[["x", "z", "u"]] = (data[["x", "z", "u"]] * 1024).round()
    columns = ["age", "hour", "x", "z", "u", "trials"]
    moved = data.assign(**{name: shift + abs(factor) * data[name] for name in columns}, v=factor * data.v)
    ours, plain = gf.gam(formula, moved, method=method), gf.gam(formula, data, method=method)
    assert_same_fit(ours, plain)
    close(ours.summary().smooths, plain.summary().smooths, 1e-2, 1e-3)


def test_raw_powers_of_a_year(data):
    data["year"] = 2003 + data.hour % 7
    raw, centred = (gf.lm(f"y ~ I({t}) + I({t}^2) + I({t}^3)", data) for t in ("year", "(year - 2006)"))
    assert_same_fit(raw, centred, 1e-6)
    close(raw.summary().parametric.iloc[3], centred.summary().parametric.iloc[3], 1e-5)


def test_numbers_stored_as_text_convert_in_a_smooth_and_in_arithmetic(data):
    text = data.astype({"x": str, "z": str})
    assert_same_fit(gf.gam("y ~ s(x) + I(2 * z)", text), gf.gam("y ~ s(x) + I(2 * z)", data))


def test_integer_codes_in_a_random_effect_are_a_factor(data):
    data["code"] = data.site.str[1:].astype(int)
    assert_same_fit(gf.gam('y ~ s(code, bs="re")', data), gf.gam('y ~ s(site, bs="re")', data))
    with pytest.raises(gf.DataError, match=r"factor\(code\)"):
        gf.gam('y ~ s(x, code, bs="re")', data)


def test_an_unseen_random_level_gets_the_population_value(data):
    fit = gf.gam('y ~ s(x) + s(unit, bs="re")', data)
    with pytest.warns(gf.ModelWarning, match="'new'"):
        close(fit.predict({"x": [0.3], "unit": ["new"]}), fit.predict({"x": [0.3]}, exclude="s(unit)"))


def test_default_k_shrinks_to_the_data_but_an_explicit_k_must_fit(data):
    data["dose"] = data.hour % 6
    assert "s(dose): k = 6" in str(gf.gam("y ~ s(dose)", data).summary())
    with pytest.raises(gf.DataError, match=r"s\(dose, k = 7\).*6 distinct"):
        gf.gam("y ~ s(dose, k=7)", data)


@pytest.mark.parametrize(
    ("values", "period"),
    [
        (np.arange(24), 24),
        (np.arange(25), 24),
        (np.delete(np.arange(24), [3, 4, 11]), 24),
        (np.arange(1, 13), 12),
        (np.arange(1, 367), 366),
        (np.arange(0, 360, 10), 360),
        (np.round(np.arange(144) / 6, 3), 24),
        (np.linspace(0, 2 * np.pi, 50), 2 * np.pi),
        (np.array([0.3, 1.1, 1.15, 4.0, 9.3]), 9),
    ],
)
def test_the_rule_for_periods(values, period):
    close(np.diff(find_period(values.astype(float), (), None)[:2]), period, 1e-4)


def test_a_cycle_wraps_however_it_is_given(data):
    fit = gf.gam("y ~ cc(hour)", data)
    close(fit.predict({"hour": [24, -1, 53]}), fit.predict({"hour": [0, 23, 5]}))
    assert_same_fit(gf.gam('y ~ s(hour, bs="cc")', data, knots={"hour": [0, 24]}), fit)
    assert_same_fit(gf.gam("y ~ cc(t, period=24)", data.assign(t=data.hour + 24 * (data.age % 3))), fit)


def test_far_extrapolation_warns(data):
    fit = gf.gam("y ~ s(x) + te(z, hour, bs=c('cr', 'cc'))", data)
    fit.predict({"x": [1.05], "z": [0.5], "hour": [100]})
    with pytest.warns(gf.ModelWarning, match="z has values such as 3"):
        fit.predict({"x": [0.5], "z": [3], "hour": [1]})


def test_a_prediction_that_the_family_does_not_allow_warns(data):
    with pytest.warns(gf.ModelWarning, match="no mean that the Gamma family allows"):
        gf.glm("size ~ x", data, "Gamma").predict({"x": [-50]})


def test_a_prediction_that_rests_on_a_dropped_coefficient_warns(data):
    fit = quietly(gf.lm, "y ~ g * h", data[(data.g != "c") | (data.h != "yes")])
    fit.predict({"g": ["b"], "h": ["yes"]})
    with pytest.warns(gf.ModelWarning, match="dropped coefficient"):
        fit.predict({"g": ["c"], "h": ["yes"]})


def warned(message, *args, **kwargs):
    with pytest.warns(gf.ModelWarning, match=message):
        fit = gf.gam(*args, **kwargs)
    assert " ".join(fit.warnings[0].split()) in " ".join(str(fit.summary()).split())
    return fit


@pytest.mark.parametrize(("response", "family"), [("yes", "binomial"), ("count", "poisson")])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_of_zeros_leaves_the_other_terms_right(response, family, level, data):
    data.loc[data.g == level, response] = 0
    formula, knots = f"{response} ~ z + s(x, bs='cr') + g", {"x": np.linspace(0, 1, 10)}
    ours = warned(f"level '{level}' of g", formula, data, family, knots=knots)
    rest = gf.gam(formula, data[data.g != level], family, knots=knots)
    assert ours.converged
    close(ours.summary().parametric.loc["z"], rest.summary().parametric.loc["z"], 1e-3)
    close(ours.fitted[data.g != level], rest.fitted, 1e-3)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(("outcome", "lacking"), [(0, "positive"), (1, "negative")])
def test_a_separated_level_is_named_under_any_link(link, outcome, lacking, data):
    data = data.assign(yes=data.yes.where(data.g != "c", outcome))
    warned(f"the level 'c' of g has no {lacking} case", "yes ~ s(x) + g", data, f'binomial(link="{link}")')


def test_a_shared_basis_on_unlike_ranges_is_named(data):
    warned(r"s\(x\) shares a basis", "y ~ s(far, id=1) + s(x, id=1)", data.assign(far=500 * data.z))


def test_complete_separation_names_the_term(data):
    assert warned(r"separation: 'z'", "I(z > 0.5) ~ z + u", data, "binomial").converged


def test_extreme_but_finite_estimates_are_not_called_separation(data):
    data["outcome"] = np.where((data.x - 0.5).abs() < 0.02, data.yes, data.x > 0.5)
    assert gf.glm("outcome ~ x", data, "binomial").fitted.min() < 1e-9


@pytest.mark.parametrize(
    ("formula", "without", "dropped"),
    [
        ("y ~ x + z + total", "y ~ x + z", "total"),
        ("y ~ x + s(x)", "y ~ s(x)", "x"),
        ("y ~ s(x) + s(copy)", "y ~ s(x)", "s(copy).9"),
        ("y ~ site + I(site == 's02') + x", "y ~ site + x", 'I(site == "s02")TRUE'),
    ],
)
def test_an_aliased_coefficient_is_nan_and_predictions_are_right(formula, without, dropped, data):
    data["total"], data["copy"] = data.x + data.z, data.x
    fit = warned("cannot be told apart", formula, data)
    assert list(fit.coef.index[fit.coef.isna()]) == [dropped]
    assert dropped in fit.warnings[0]
    assert_same_fit(fit, gf.gam(without, data))
    close(fit.predict(data), fit.fitted)


@pytest.mark.parametrize("seed", range(10))
def test_the_overlap_of_nested_smooths_is_always_found(seed):
    x, z, y = np.random.default_rng(seed).normal(size=(3, 150))
    assert len(gf.gam("y ~ s(x, bs='cr') + s(x, z, k=8)", {"x": x, "z": z / 3, "y": y}).coef) == 1 + 9 + 6


def test_nested_smooths_are_constrained_silently(data):
    fit = gf.gam("y ~ s(x) + s(z) + te(x, z) + s(x, u)", data)
    assert fit.coef.notna().all()
    assert len(fit.coef) == 1 + 9 + 9 + (24 - 2) + (29 - 1)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x) + s(x)", "twice"),
        ("y ~ s(x, by=g)", "Add the term g"),
        ("y ~ s(x, by=factor(code)) + code", r"Add the term factor\(code\)"),
        ("y ~ s(x, I(1000 * z))", r"use te\(x, "),
        ("y ~ messy", "'A'.*'a'.*'a '"),
        ("y ~ s(x, k=2)", "raised to 3"),
        ("y ~ centred(x)", "depends on the other rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_suspect_models_warn(formula, message, data):
    data["code"], data["messy"] = data.hour % 3, np.resize(["a", "A", "a ", "b"], len(data))
    warned(message, formula, data, env={"centred": lambda x: x - x.mean()})


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ s(x, by=code)", {}, r"factor\(code\).*as\.numeric\(code\)"),
        ("y ~ commas", {}, r"'0,\d+' is not a number.*factor\(commas\)"),
        ("y ~ s(commas)", {}, r"'0,\d+' is not a number"),
        ("y ~ s(g)", {}, 'bs="re"'),
        ("y ~ log(x - 0.5)", {}, r"log\(x - 0.5\), row \d+"),
        ("y ~ s(x)", {"family": "poisson"}, r"y, row \d+.*-\d"),
        ("count ~ s(x)", {"family": "binomial"}, "count, row.*from 0 to 1"),
        ("count ~ s(x)", {"family": "Gamma"}, "positive values, but the value is 0"),
        ("g ~ s(x)", {"family": "binomial"}, "two outcomes"),
        ("I(0 * count) ~ s(x) + offset(z)", {"family": "poisson"}, "constant"),
        ("y ~ factor(0 * x)", {}, "single level '0'"),
        ("y ~ s(x)", {"weights": [1, 2]}, "400 rows"),
        ("y ~ s(x)", {"knots": {"X": [0, 1]}}, "Did you mean 'x'"),
        ("y ~ s(x)", {"method": "reml2"}, "Did you mean 'REML'"),
        ("y ~ s(x)", {"sp": pd.Series({"s(z)": 1.0})}, r"named 's\(z\)'"),
        ("y ~ factor(x):factor(z)", {}, r"1\d\d,\d+ coefficients.*GB"),
        ("y ~ te(x, z, u, v, k=40)", {}, "GB"),
    ],
)
def test_refusals_name_the_cause(formula, arguments, message, data):
    data["code"], data["commas"] = data.hour % 3, data.x.astype(str).str.replace(".", ",")
    with pytest.raises((gf.DataError, gf.FormulaError), match=message):
        gf.gam(formula, data, **arguments)


def test_an_unknown_excluded_term_is_an_error(data):
    with pytest.raises(gf.FormulaError, match=r"Did you mean 's\(age\)'"):
        gf.gam("y ~ s(age)", data).predict(exclude="s(Age )x")


@pytest.mark.skipif(sys.platform != "linux", reason="address-space limits are Linux's")
def test_refusals_respect_a_memory_cap():
    script = """
import resource, gamformula as gf
data = gf.datasets.example(20_000).assign(id=lambda d: d.index % 9000)
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
for formula in ("y ~ lon:factor(id)", "y ~ s(lon, k=9000)", "y ~ te(lon, lat, k=90)", "y ~ s(lon, by=factor(id))"):
    try:
        gf.gam(formula, data)
    except gf.DataError as error:
        print(str(error).splitlines()[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("the limit here is 3.0 GB") == 4


@pytest.mark.parametrize(
    "twin", ["caf\u00e9\u00a0noir", "cafe\u0301 noir", "\uff43af\u00e9 noir", "caf\u00e9\tnoir"]
)
def test_levels_that_only_look_alike_are_named(data, twin):
    data["g"] = data.g.replace({"a": "caf\u00e9 noir", "b": twin})
    with pytest.warns(gf.ModelWarning, match="differ only in case, spacing or Unicode form"):
        gf.lm("y ~ g", data)
