"""Smoothing splines with given degrees of freedom, and lo() terms."""

import numpy as np
import pandas as pd
import pytest
from random_models import random_case
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

MIXED = 'y ~ g + lo(x, by=g) + s(z, 3) + s(age) + s(site, bs="re")'


@pytest.mark.parametrize("case", answers("held")["fits"], ids=lambda case: case["formula"])
def test_fits_are_the_gam_packages(case):
    fit = gf.gam(case["formula"], simulated(), case["family"], weights="w" if case["weighted"] else None)
    link = fit.predict(type="link", se=True).iloc[::10]
    close((link["fit"] - case["link"]) / case["se"], 0, atol=0.2 if "lo(" in case["formula"] else 0.05)
    close(link["se"], case["se"], 0.2)
    close(fit.deviance, case["deviance"], 2e-3)
    close(fit.edf, case["df"], 0.02)


def test_a_surface_is_the_gam_packages_on_a_grid():
    grid = answers("held")["grid"]
    found = gf.gam("y ~ lo(x, v)", simulated()).predict(grid, se=True)
    close((found["fit"] - grid["fit"]) / found["se"], 0, atol=0.5)


def test_anova_charges_the_gam_packages_degrees_of_freedom(tmp_path):
    theirs = answers("held")["anova"]
    fits = [quietly(gf.gam, formula, simulated()) for formula in theirs["formulas"]]
    table = gf.anova(*fits)
    close(table["df"].iloc[1:], theirs["df"], 0.05)
    close(table["p_value"].iloc[1:], theirs["p"], 0.1, 1e-4)
    fits[-1].save(tmp_path / "model")
    close(gf.anova(fits[-2], gf.load(tmp_path / "model"))["df"].iloc[-1], table["df"].iloc[-1])


@pytest.mark.parametrize("df", [1, 2.5, 12])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("yes", "binomial"), ("count", "nb")])
def test_a_lone_spline_has_its_degrees_of_freedom(df, response, family):
    fit = quietly(
        gf.gam, f"{response} ~ s(x, df=wanted)", simulated(), family, env={"wanted": df}, select=True
    )
    close(fit.summary().smooths["edf"], df, 2e-3)


@pytest.mark.parametrize("written", ["d", "K[2]", "d / 2 + 2"])
def test_an_unnamed_df_may_be_any_constant(written):
    fit = gf.gam(f"y ~ s(x, {written})", simulated(), env={"d": 4, "K": [3, 4]})
    assert_same_fit(fit, gf.gam("y ~ s(x, 4)", simulated()))


def test_a_column_hides_a_constant_that_could_be_a_df():
    assert list(gf.gam("y ~ s(x, z)", simulated(), env={"z": 4}).sp.index) == ["s(x,z)"]


def test_a_spline_is_the_smoothing_spline():
    data = simulated()
    close(gf.gam("y ~ s(hour, 5)", data).fitted, gf.smooth_spline("y ~ hour", data, df=6).fitted, 0, 1e-4)


def test_the_ends_of_df_are_a_line_and_a_factor():
    data = simulated().assign(step=lambda data: (4 * data.x).round())
    close(gf.gam("y ~ s(step, 1)", data).fitted, gf.lm("y ~ step", data).fitted, 0, 1e-6)
    close(gf.gam("y ~ s(step, 4)", data).fitted, gf.lm("y ~ factor(step)", data).fitted, 0, 1e-6)


@pytest.mark.parametrize("term", ["s(x, 4{})", "lo(x{})", "lo(x, z{})"])
def test_each_level_is_smoothed_as_if_alone(term):
    data = simulated()
    together = gf.gam(f"y ~ h + {term.format(', by=h')}", data)
    for _, rows in data.groupby("h"):
        alone = gf.gam(f"y ~ {term.format('')}", rows).predict(se=True)
        close((together.fitted[rows.index] - alone["fit"]) / alone["se"], 0, atol=0.2)


@pytest.mark.parametrize(("degree", "surface"), [(1, "x - 2 * z"), (2, "x * z + z^2")])
def test_local_polynomials_pass_unchanged(degree, surface):
    assert gf.gam(f"I({surface}) ~ lo(x, z, degree={degree})", simulated()).deviance < 1e-12


def test_units_order_gaps_and_zero_weights_do_not_matter():
    data, formula = simulated(), "yes ~ lo(x) + s(z, 4)"
    clean = gf.gam(formula, data, "binomial")
    others = data.head(40).assign(x=lambda rows: rows.x + 1, prior=0.0).set_axis(range(1000, 1040))
    others.loc[1020:, ["z", "prior"]] = np.nan, 1.0
    untidy = pd.concat([others, data.assign(prior=1.0)]).sample(frac=1, random_state=0)
    fit = gf.gam(formula, untidy.assign(x=untidy.x * 1e-9, z=untidy.z + 1e7), "binomial", weights="prior")
    close(fit.fitted.sort_index(), clean.fitted, 1e-5)


def test_they_mix_with_other_terms_and_answer_everything(tmp_path):
    data = simulated()
    fit = gf.gam(MIXED, data)
    assert fit.converged
    assert list(fit.sp.index) == ["lo(x):ga", "lo(x):gb", "lo(x):gc", "s(z)", "s(age)", "s(site)"]
    assert_same_fit(gf.gam(MIXED, data, sp=fit.sp), fit)
    close(fit.predict(data), fit.fitted, 1e-8)
    close(fit.means({"x": [0.3]})["estimate"], fit.predict(data.assign(x=0.3)).mean())
    fit.save(tmp_path / "model")
    again = gf.load(tmp_path / "model")
    close(again.nonlinearity(), fit.nonlinearity())
    close(again.effect("lo(x):ga")["se"], fit.effect("lo(x):ga")["se"])


def test_the_test_of_a_straight_line_keeps_its_size():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 60) ** 2
    fits = (gf.gam("y ~ lo(x)", {"x": x, "y": x + rng.normal(size=60)}) for _ in range(200))
    p_values = np.array([fit.nonlinearity()["p_value"].iloc[0] for fit in fits])
    assert (p_values < 0.05).mean() < 0.09
    assert 0.44 < p_values.mean() < 0.56


def test_dask_changes_nothing():
    data, formula = simulated(), "y ~ g + lo(x, z, by=g) + s(age, 4)"
    parts = pytest.importorskip("dask.dataframe").from_pandas(data, 3)
    close(
        gf.gam(formula, parts, weights="w").predict(data), gf.gam(formula, data, weights="w").fitted, 0, 1e-6
    )


def test_a_pilot_that_barely_sees_a_level_changes_nothing(monkeypatch):
    rng, n = np.random.default_rng(0), 26_000
    data = pd.DataFrame(
        {"x": rng.uniform(size=n).round(3), "z": rng.normal(size=n), "g": rng.random(n) < 0.005}
    )
    data["y"] = np.sin(5 * data.x) + data.z + rng.logistic(size=n) > 0
    formula = "y ~ g + lo(x, by=g) + s(z, 4)"
    plain = gf.gam(formula, data, "binomial")
    monkeypatch.setattr("gamformula.models.additive.engine.PILOT_FROM", n)
    monkeypatch.setattr("gamformula.design.held._MOST_GATHERED", 1000)
    close(gf.gam(formula, data, "binomial").fitted, plain.fitted, 1e-4)
    close(plain.summary().smooths["edf"], [3.2, 3.2, 4], 0.08)


@pytest.mark.parametrize("term", ["s(x, 4)", "lo(x)"])
def test_separation_is_reported(term):
    fit = quietly(gf.gam, f"I(x > 0.5) ~ {term}", simulated(), "binomial")
    assert any("separation" in note for note in fit.warnings)


def test_unlike_units_are_reported():
    with pytest.warns(gf.ModelWarning, match="treats a unit of each covariate alike"):
        gf.gam("y ~ lo(x, I(1000 * z))", simulated())


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("s(x, 4, k=5)", gf.FormulaError, "takes no k"),
        ("s(x, 4, df=5)", gf.FormulaError, "twice"),
        ("s(x, z, 4)", gf.FormulaError, "one covariate"),
        ("s(x, df=0.5)", gf.FormulaError, "at least 1"),
        ("s(x, spar=1)", gf.FormulaError, "df=4"),
        ("s(round(3 * x), 4)", gf.DataError, "more than the 3"),
        ("s(round(x), 1)", gf.DataError, "3 distinct values"),
        ("lo(x, 0.7)", gf.FormulaError, "span=0.7"),
        ("lo(x, span=0)", gf.FormulaError, "positive"),
        ("lo(x, span=0.004)", gf.DataError, "Raise span"),
        ("lo(x, degree=3)", gf.FormulaError, "1 or 2"),
        ("lo(x, z, u)", gf.FormulaError, "one or two"),
        ("lo(cbind(x, z))", gf.FormulaError, "one by one"),
    ],
)
def test_refusals(term, error, message):
    with pytest.raises(error, match=message):
        gf.gam(f"y ~ {term}", simulated())


def test_knots_are_refused():
    with pytest.raises(gf.FormulaError, match="place their own"):
        gf.gam("y ~ s(x, 4)", simulated(), knots={"x": [0, 0.5, 1]})


def test_weights_that_drift_one_way_are_followed_at_full_speed():
    case = random_case(1928)
    assert "lo(x0" in case.formulas[0]
    assert quietly(case.fit).converged
