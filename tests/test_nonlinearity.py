"""`nonlinearity` beside other terms, and for smooths of every shape."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

import gamformula as gf
from gamformula.inference import nonlinearity
from gamformula.linalg import NotPositiveDefinite


def covariates(rng, rows=240):
    data = pd.DataFrame(rng.random((rows, 3)), columns=["x", "z", "v"])
    return data.assign(g=rng.integers(0, 4, rows).astype(str), noise=rng.normal(0, 0.3, rows))


def table_of(formula, data, *arguments, **named):
    return quietly(gf.gam, formula, data, *arguments, **named).nonlinearity()


@pytest.mark.parametrize("basis", ["tp", "ts", "cr", "cs", "ps"])
@pytest.mark.parametrize("skew", [1, 4])
def test_a_line_elsewhere_in_the_model_changes_nothing(rng, basis, skew):
    data = covariates(rng)
    data["x"] **= skew
    data["y"] = data.x + 0.4 * np.sqrt(data.x) + data.noise
    smooth = f's(x, bs="{basis}", sp=0.5)'
    close(table_of(f"y ~ x + {smooth}", data), table_of(f"y ~ {smooth}", data), 1e-4)


@pytest.mark.parametrize(
    ("terms", "select"),
    [('s(x, bs="cs")', False), ('s(x, bs="cr")', True), ('te(x, z, bs="cs", k=4)', False)],
)
def test_a_line_in_a_skewed_covariate_is_straight(rng, terms, select):
    for _ in range(5):
        data = covariates(rng).assign(x=rng.lognormal(0, 2.5, 240))
        assert (
            table_of(f"y ~ {terms}", data.assign(y=data.x + data.noise), select=select)["p_value"].item()
            > 1e-4
        )


@pytest.mark.parametrize(
    "terms",
    [
        'te(x, g, bs=c("cr", "re"))',
        't2(x, g, bs=c("tp", "re"), full=TRUE)',
        'g + x:g + te(x, g, bs=c("cs", "re"))',
    ],
)
def test_a_line_for_each_group_is_straight(rng, terms):
    def p_value(curve):
        data = covariates(rng)
        data["y"] = data.g.astype(int) * (2 + 3 * data.x) + curve(data.x) + data.noise
        return table_of(f"y ~ {terms}", data)["p_value"].item()

    assert np.median([p_value(np.zeros_like) for _ in range(9)]) > 0.1
    assert p_value(lambda x: np.sin(6 * x)) < 1e-6


@pytest.mark.parametrize(
    "terms",
    [
        's(x, bs="ts") + s(x, z)',
        'te(x, z, bs="cs") + t2(x, z, bs="ts")',
        "s(x, m=1, fx=TRUE) + z",
        "x + z + s(x, m=1)",
    ],
)
def test_overlapping_or_inexact_lines_are_no_curve(rng, terms):
    def p_values():
        data = covariates(rng)
        return table_of(f"y ~ {terms}", data.assign(y=2 * data.x + data.z + data.noise))["p_value"]

    assert (np.median([p_values() for _ in range(9)], axis=0) > 0.1).all()


def test_a_correlated_covariate_does_not_stand_in_for_the_line(rng):
    data = covariates(rng)
    data["near"] = data.x + 0.02 * data.z
    data["y"] = 300 * (data.x - data.near) + data.noise
    assert table_of('y ~ near + s(x, bs="cs")', data)["p_value"].item() > 0.01


def test_rounding_error_is_no_curve(rng):
    data = covariates(rng)
    assert (table_of("I(2 * x) ~ s(x) + s(z)", data)["p_value"] > 0.5).all()
    assert table_of("I(x^2) ~ s(x)", data)["p_value"].item() < 1e-10


@pytest.mark.parametrize("means", ["g", "0 + g"])
def test_a_huge_mean_hides_no_curve(rng, means):
    data = covariates(rng)
    data["y"] = data.x**2 + data.noise
    close(table_of(f"I(y + 1e9) ~ {means} + s(x)", data), table_of(f"y ~ {means} + s(x)", data), 0.01)


SMOOTHS = [
    's(x, bs="cs", k=5)',
    's(x, bs="ts", k=5, by=v)',
    's(x, bs="ps", k=5, m=c(2, 0), by=g)',
    's(x, bs="gp", k=5)',
    "s(x, z, k=8, fx=TRUE)",
    'te(x, z, bs=c("cs", "cc"), k=4, by=ordered(g))',
    't2(x, g, bs=c("cr", "re"), k=4)',
    's(x, g, bs="sz", k=4)',
    "x:g",
]


@pytest.mark.parametrize(("at", "pair"), list(enumerate(itertools.combinations(SMOOTHS, 2))))
def test_any_two_terms_give_a_sound_table(at, pair):
    rng = np.random.default_rng(at)
    data = covariates(rng)
    data["y"] = rng.poisson(np.exp(1 + np.sin(4 * data.x)))
    family, method = [("gaussian", "GCV"), ("poisson", "ML"), ("nb", "REML")][at % 3]
    fit = quietly(gf.gam, f"y ~ {' + '.join(pair)}", data, family, method=method, select=at % 2)
    table = fit.nonlinearity()
    assert table["p_value"].between(0, 1).all() and (table["statistic"] >= 0).all()
    assert table["edf"].between(0, fit.edf).all()


def test_a_refit_with_no_optimum_is_named(rng, monkeypatch):
    def indefinite(*arguments):  # as a likelihood that is not concave can be, on few rows
        raise NotPositiveDefinite

    monkeypatch.setattr(nonlinearity, "_with_free_lines", indefinite)
    fit = gf.gam('noise ~ s(x, bs="cs")', covariates(rng))
    with pytest.warns(gf.ModelWarning, match=r"s\(x\) cannot be tested"):
        assert fit.nonlinearity().isna().all(axis=None)
