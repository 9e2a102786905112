"""Factor smooths, deviations that sum to zero, t2 and point constraints (reference/hierarchical.R)."""

import re
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from smooth_checks import assert_agrees_with_mgcv, assert_predicts_consistently, assert_same_on_dask
from support import answers, assert_same_fit, close, simulated

import gamformula as gf

CASES = [name for name in answers("hierarchical") if not name.startswith("matrix")]
FS = 'y ~ s(z) + s(x, site, bs="fs", k=5)'
SZ = 'y ~ s(x) + s(g, x, bs="sz", k=5, id=1)'


@cache
def fitted(name):
    return gf.gam(data=simulated(), **answers("hierarchical")[name]["arguments"])


@pytest.mark.parametrize("name", CASES)
def test_against_mgcv(name):
    r = answers("hierarchical")[name]
    assert_agrees_with_mgcv(fitted(name), simulated().head(12), r, exact=not name.startswith("near"))


@pytest.mark.parametrize("name", ["fs_cyclic", "fs_tail", "sz_shared", "sz_two_factors"])
def test_smoothing_parameters_are_on_mgcvs_scale(name):
    close(fitted(name).sp, answers("hierarchical")[name]["sp"], 0.01)


@pytest.mark.parametrize("name", ["fs_tail", "fs_by", "sz", "sz_two_factors", "near_t2_three", "pc_by"])
def test_every_type_of_prediction_and_saving(name, tmp_path):
    assert_predicts_consistently(fitted(name), simulated(), tmp_path)


@pytest.mark.parametrize("formula", ['y ~ s(x, site, bs="fs", k=11)', SZ, "y ~ t2(x, z, pc=c(0.5, 0.5))"])
def test_dask(formula):
    assert_same_on_dask(formula, simulated())


@pytest.mark.parametrize("others", ["", ' + s(g, bs="re") + s(z, g, bs="re")'])
def test_block_elimination_changes_nothing(others, monkeypatch):
    dense = gf.gam(FS + others, simulated())
    monkeypatch.setattr("gamformula.matrix.pattern._SMALLEST_TAIL", 10)
    blocks = gf.gam(FS + others, simulated())
    assert blocks._model.design.layout.pattern.level_width == 5
    assert_same_fit(blocks, dense)
    close(blocks.summary().smooths, dense.summary().smooths, 1e-4, 1e-8)
    close(blocks.concurvity(), dense.concurvity(), 1e-4, 1e-6)


def test_a_thousand_curves_are_recovered_without_a_dense_square():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(1000), 12), rng.random(12_000)
    level, slope, bend = rng.normal(0, 0.5, (3, 1000))[:, g]
    truth = np.sin(6 * x) + level + slope * x + bend * np.cos(6 * x)
    data = pd.DataFrame({"g": g, "x": x, "y": truth + rng.normal(0, 0.2, len(x))})
    tracemalloc.start()
    fit = gf.gam('y ~ s(x) + s(x, factor(g), bs="fs", k=6)', data)
    summary, peak = fit.summary(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = fit.predict(se=True)
    assert peak < 8 * 6000**2 / 3
    assert 0.93 < (np.abs(found["fit"] - truth) < 1.96 * found["se"]).mean() < 0.98
    assert summary.smooths["p_value"].max() < 1e-6


@pytest.mark.parametrize("formula", [FS, SZ, "y ~ t2(x, z)"])
@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e12, lambda x: x * 1e-12])
def test_units_do_not_matter(formula, change):
    data = simulated().assign(x=lambda d: (d.x * 1024).round())
    assert_same_fit(gf.gam(formula, data.assign(x=change(data.x))), gf.gam(formula, data))


def test_an_unseen_level_gets_the_population_curve():
    fit, new = fitted("near_fs"), pd.DataFrame({"x": [0.3, 0.6], "site": ["elsewhere", None]})
    with pytest.warns(gf.ModelWarning, match="never saw: 'elsewhere'"):
        found = fit.predict(new, se=True)
    close(found.iloc[0], fit.predict(new[["x"]], se=True, exclude="s(x,site)").iloc[0])
    assert found.iloc[1].isna().all()
    with pytest.raises(gf.DataError, match="elsewhere"):
        fitted("sz").predict({"x": 0.5, "g": "elsewhere"})


def test_extrapolating_a_groups_curve_warns():
    with pytest.warns(gf.ModelWarning, match="x has values such as 3"):
        fitted("fs_first_order").predict({"x": 3, "z": 0.5, "g": "a"})


@pytest.mark.parametrize("by", ["", ", by=v", ", by=h"])
def test_deviations_sum_to_zero(by):
    fit = gf.gam(f'y ~ h + s(x) + s(g, x, bs="sz", k=5, id=1{by})', simulated())
    terms = fit.predict({"g": list("abc"), "x": 0.9, "v": 2, "h": "yes"}, type="terms").iloc[:, -1]
    assert terms.abs().max() > 0.05
    close(terms.sum(), 0, atol=1e-10)


@pytest.mark.parametrize(("method", "select"), [("REML", True), ("ML", False), ("GCV", True)])
@pytest.mark.parametrize("term", ['s(g, x, bs="sz", k=5)', 's(g, h, z, bs="sz", k=4, id=1)'])
def test_the_order_of_levels_does_not_matter(term, method, select):
    data = simulated()
    renamed = data.assign(g=data.g.replace({"a": "z"}), h=data.h.replace({"no": "zero"}))
    fits = (gf.gam(f"y ~ s(x) + {term}", d, method=method, select=select) for d in (data, renamed))
    assert_same_fit(*fits, tolerance=1e-3)


@pytest.mark.parametrize("function", ["ti", "te", "t2"])
def test_a_product_of_random_margins_is_a_random_slope(function, tmp_path):
    fit = gf.gam(f'y ~ s(x) + {function}(age, site, bs="re")', simulated())
    assert_same_fit(fit, gf.gam('y ~ s(x) + s(age, site, bs="re")', simulated()))
    assert_predicts_consistently(fit, simulated(), tmp_path)


@pytest.mark.parametrize(
    ("terms", "hint"),
    [
        ('s(hour, x, bs="re")', "as in factor(hour)."),
        ('age + s(hour, age, bs="re")', "as in factor(hour)."),
        ('s(age, bs="re") + ti(age, hour, bs="re")', "as in factor(age)."),
        ('factor(age) + s(age, hour, bs="re")', "as in factor(age)."),
        ('s(hour, age, bs="re")', "as in factor(hour) or factor(age)."),
    ],
)
def test_a_random_slope_without_a_factor_names_the_likely_groups(terms, hint):
    with pytest.raises(gf.DataError, match=re.escape(hint)):
        gf.gam(f"y ~ {terms}", simulated())


def test_an_ordered_column_gives_differences_only_beside_the_main_smooth():
    data = simulated().assign(g=lambda d: pd.Categorical(d.g, ["unused", "c", "a", "b"], ordered=True))
    formula = "y ~ g + s(x) + s(x, by=g) + s(z, by=g)"
    fit = gf.gam(formula, data)
    assert list(fit.sp.index) == ["s(x)", "s(x):ga", "s(x):gb", "s(z):gc", "s(z):ga", "s(z):gb"]
    assert_same_fit(fit, gf.gam(formula.replace("x, by=g", "x, by=ordered(g)"), data))
    assert_same_on_dask(formula, data)
    assert "s(x):gc" in gf.gam(["y ~ g + s(x, by=g)", "~ s(x)"], data, "gaulss").sp


def test_extrapolating_one_level_of_by_warns(tmp_path):
    data = simulated().query("g != 'b' or x < 0.4")
    gf.gam("y ~ g + s(x, by=g)", data).save(tmp_path / "model.gam")
    fit = gf.load(tmp_path / "model.gam")
    fit.predict({"x": [0.9, 0.45], "g": ["a", "b"]})
    fit.predict({"x": 0.9, "g": "b"}, exclude="s(x):gb")
    with pytest.warns(gf.ModelWarning, match=r"such as 0.9, well outside its training range in s\(x\):gb"):
        fit.predict({"x": 0.9, "g": ["a", "b"]})


def test_a_point_constraint_moves_only_the_intercept():
    fit, centred = (gf.gam(f"y ~ s(x{pc})", simulated()) for pc in (", pc=0.25", ""))
    close(fit.predict({"x": 0.25}, type="terms", se=True), 0, atol=1e-7)
    assert_same_fit(fit, centred)


def test_k_of_a_random_effect_is_not_ignored():
    gf.gam('y ~ s(site, bs="re", k=15)', simulated())
    with pytest.warns(gf.ModelWarning, match="k=5 has no effect"):
        gf.gam('y ~ s(site, bs="re", k=5)', simulated())
    with pytest.warns(gf.ModelWarning, match="k=7 has no effect"):
        gf.gam('y ~ te(x, g, bs=c("cr", "re"), k=c(5, 7))', simulated())


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ('s(x, age, bs="fs")', gf.DataError, r"write factor\(age\)"),
        ('s(age, x, bs="sz")', gf.DataError, r"write factor\(age\)"),
        ('s(x, bs="fs")', gf.DataError, "Add the groups"),
        ('s(g, bs="fs")', gf.DataError, 'bs="re"'),
        ('s(x, g, h, bs="fs")', gf.DataError, r"interaction\(g, h\)"),
        ('s(x, unit, bs="sz", k=30)', gf.DataError, '5,970 coefficients.*bs="fs"'),
        ('s(x, g, bs="fs", fx=TRUE)', gf.FormulaError, "always penalised"),
        ('s(x, g, bs="fs", xt="crr")', gf.FormulaError, "Did you mean 'cr'"),
        ('s(x, g, bs="fs", xt="re")', gf.FormulaError, "cannot be repeated"),
        ('s(x, g, bs="fs", xt=list(bs="cr", seed=1))', gf.FormulaError, "no xt setting 'seed'"),
        ('s(x, g, bs="fs", xt="bs", m=c(3, 2, 1))', gf.FormulaError, "one penalty"),
        ('s(x, g, bs="fs", id=1) + s(z, id=1)', gf.FormulaError, "share one basis"),
        ('te(x, g, bs=c("cr", "fs"))', gf.FormulaError, "whole term"),
        ('s(x, g, bs="sz", pc=0)', gf.FormulaError, "has a factor"),
        ('te(x, g, bs=c("tp", "re"), m=c(2, 1))', gf.FormulaError, "takes no m"),
        ("te(x, z, pc=0)", gf.FormulaError, "one value for each"),
        ("s(x, pc=list(z=1))", gf.FormulaError, "must name the covariates 'x'"),
        ("s(x, pc=NA)", gf.FormulaError, "finite"),
        ("t2(x, z, fx=TRUE)", gf.FormulaError, r"use te\(\)"),
        ("t2(x, z, ord=3)", gf.FormulaError, "from 0 to 2"),
        ("t2(x, z, ord=0)", gf.FormulaError, "no penalised part"),
        ("te(x, z, full=TRUE)", gf.FormulaError, "belongs to t2"),
        ("te(x, z, mp=FALSE)", gf.FormulaError, "not supported"),
    ],
)
def test_refusals(term, error, message):
    with pytest.raises(error, match=message):
        gf.gam(f"y ~ {term}", simulated())
