"""The shortcuts by which a family's own parameters are estimated, each against the plain computation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import close, quietly

import gamformula as gf
from gamformula.families import LikelihoodFamily, NegativeBinomial, Response, resolve_family
from gamformula.families.stirling import hurwitz
from gamformula.fit import correction, curvature, descent, hessian, starts
from gamformula.fit.problem import Problem
from gamformula.fit.trust_region import TrustRegion
from gamformula.models.additive.hooks import box_cox


def counts(rng, mean, theta):
    """Return an `nb` family that seeks its theta, a weighted response, and linear predictors."""
    eta = np.log(mean) + rng.normal(0, 0.3, (200, 1))
    response = Response(rng.poisson(np.exp(eta[:, 0])).astype(float), rng.uniform(0.5, 2, 200))
    return NegativeBinomial().with_parameters(np.log([theta])), response, eta


def simulate(seed, rows=500):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, rows))
    eta = np.sin(6 * x) + z**2
    columns = {
        "nb": rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, rows)),
        "scat": eta + rng.standard_t(4, rows) / 2,
        "ziP": rng.poisson(np.exp(eta)) * (rng.random(rows) < 0.7),
        "cnorm": rng.normal(eta),
    }
    return pd.DataFrame({"x": x, "z": z, **columns})


def assert_same_in_parameters(family, response, eta):
    found = family.in_parameters(response, eta)
    for own, plain in zip(found, curvature.by_differences(family, response, eta), strict=True):
        for slopes, expected in zip(own.slopes, plain.slopes, strict=True):
            close(slopes, expected, 1e-5, 1e-7)
        close(own.hessian, plain.hessian, 1e-4, 1e-3)
        close(own.information_bend, plain.information_bend, 1e-4, 1e-4)


@pytest.mark.parametrize("mean", [0.5, 100, 5000])  # the last is beyond the table
@pytest.mark.parametrize("theta", [0.01, 3, 2000])
def test_nb_closed_forms(mean, theta, rng):
    family, response, eta = counts(rng, mean, theta)
    assert (response.counts is None) == (mean == 5000)
    log_density = stats.nbinom.logpmf(response.y, theta, theta / (theta + np.exp(eta[:, 0])))
    close(family.log_density(response, eta[:, 0]), log_density, 1e-9)
    for expected in (False, True):
        plain = LikelihoodFamily.derivatives(family, response, eta, expected)
        for own, theirs in zip(family.derivatives(response, eta, expected), plain, strict=True):
            close(own, theirs, 1e-12)
    plain = LikelihoodFamily.information_gradient(family, response, eta)
    close(family.information_gradient(response, eta), plain, 1e-12)
    assert_same_in_parameters(family, response, eta)


@pytest.mark.parametrize("family", ["ziP", "ziP(b=0.4)", "mvn"])
def test_closed_forms_in_the_parameters(family, rng):
    family, weights = resolve_family(family), rng.uniform(0.5, 2, 200)
    y = rng.poisson(2, (200, 3) if family.name == "mvn" else 200).astype(float)
    response = family.check(y, weights, ())
    family = family.adapted(response, ())
    family = family.with_parameters(family.parameters + rng.normal(0, 0.3, len(family.parameters)))
    assert_same_in_parameters(family, response, rng.normal(size=(200, family.predictors)))


@pytest.mark.parametrize("name", ["cnorm", "clog"])
@pytest.mark.parametrize("spread", [0.3, 1, 40])
def test_censored_closed_forms_in_the_spread(name, spread, rng):
    y, weights, eta = rng.normal(size=200), rng.uniform(0.5, 2, 200), rng.normal(size=(200, 1))
    limits = y + rng.choice([0, np.inf, -np.inf], 200)
    family = resolve_family(name).with_parameters(np.log([spread]))
    response = family.check(np.column_stack([y, limits]), weights, ())
    assert_same_in_parameters(family, response, eta)
    assert_same_in_parameters(family, replace(response, sampling=weights), eta)
    limits[0] = y[0] + 1
    assert family.in_parameters(family.check(np.column_stack([y, limits]), weights, ()), eta) is None


@pytest.mark.parametrize("name", ["cnorm", "clog"])
def test_censored_closed_forms_include_the_restraint(name):
    """Far past its limit, the restraint is all that is left of a row's score."""
    family, eta = resolve_family(name), np.array([[60.0], [-60.0]])
    response = family.check(np.array([[0, np.inf], [0, -np.inf]]), np.array([1.0, 3.0]), ())
    (own,), (plain,) = family.in_parameters(response, eta), curvature.by_differences(family, response, eta)
    close(own.slopes.score / plain.slopes.score, 1, 1e-6)


@pytest.mark.parametrize("theta", [(0, 0), (-3, 3.9), (25, -9), (-20, 2), (4, 3)])
def test_zip_finds_each_counts_peak(theta):
    family, y = gf.families.ZeroInflatedPoisson(theta), np.array([1.0, 2, 7, 5000])
    peaks = family.peak_log_density(Response(y, np.ones(4)), np.zeros((4, 1)))
    for count, peak in zip(y[:, None], peaks, strict=True):
        one = Response(count, np.ones(1))
        best = optimize.minimize_scalar(
            lambda eta, one=one: -family.log_density(one, np.array([eta]))[0],
            bounds=(-40, 15),
            options={"xatol": 1e-10},
        )
        close(peak, -best.fun, 1e-9, 1e-9)


@pytest.mark.parametrize("power", [2, 3])
def test_hurwitz_agrees_with_scipy(power):
    x = np.geomspace(1e-12, 1e12, 1000)
    close(hurwitz(power, x), special.zeta(power, x), 1e-14, 0)


@pytest.mark.parametrize(
    ("terms", "method", "in_one"),
    [
        ("s(x) + s(z)", "REML", True),
        ("s(x) + z", "ML", True),
        ("s(x, sp=3) + z", "REML", False),
        ("s(x) + offset(z)", "REML", False),
    ],
)
def test_box_cox_takes_one_search_only_where_units_do_not_matter(terms, method, in_one, monkeypatch):
    data, searches, by_fits = simulate(0, 200), [], box_cox._fit_by_fit
    data["y"] = 40 * (6 + data.cnorm) ** 2
    monkeypatch.setattr(box_cox, "_fit_by_fit", lambda *arguments: searches.append(1) or by_fits(*arguments))
    fit = quietly(gf.gam, f"y ~ {terms}", data, "bcg", method=method)
    assert (not searches) == in_one
    monkeypatch.setattr(box_cox, "_in_one_search", lambda *_: None)
    plain = quietly(gf.gam, f"y ~ {terms}", data, "bcg", method=method)
    close(fit.family.theta, plain.family.theta, 1e-3)
    close(fit.loglik, plain.loglik, 0, 1e-3)


@pytest.mark.parametrize("family", ["nb", "scat", "ziP", "cnorm"])
@pytest.mark.parametrize("seed", [0, 1])
def test_shortcuts_save_passes_and_keep_the_optimum(family, seed, monkeypatch):
    data, passes, measure = simulate(seed), [], Problem.curvature
    monkeypatch.setattr(Problem, "curvature", lambda *arguments: passes.append(1) or measure(*arguments))
    fit, quick = gf.gam(f"{family} ~ s(x) + s(z)", data, family), len(passes)

    monkeypatch.setattr(
        starts, "_with_suited_parameters", lambda problem, model, _: (problem.parameters, model)
    )
    monkeypatch.setattr(descent, "estimated_correction", lambda iterate: None)
    monkeypatch.setattr(descent, "_SLIGHT_SHARE", 0.0)
    monkeypatch.setattr(TrustRegion, "leaves_nothing", lambda *_: False)
    plain = gf.gam(f"{family} ~ s(x) + s(z)", data, family)
    assert quick < len(passes) - quick
    close(fit.score, plain.score, 0, 2e-8)
    close(fit.predict(data, "link", se=True), plain.predict(data, "link", se=True), 1e-4, 1e-4)


@pytest.fixture
def optimum(monkeypatch):
    """The problem and the last iterate of an `nb` fit."""
    found, descend = [], descent.Descent.local_optimum

    def watched(own, first):
        found.append((own.problem, descend(own, first)))
        return found[-1][1]

    monkeypatch.setattr(descent.Descent, "local_optimum", watched)
    gf.gam("nb ~ s(x) + s(z)", simulate(0), "nb")
    return found[0]


def test_the_estimated_correction_is_most_of_the_true_one(optimum):
    problem, best = optimum
    true = hessian.hessian_correction(problem, best.surrogate, best.x)[-1]
    assert np.linalg.norm(correction.estimated_correction(best)[-1] - true) < np.linalg.norm(true) / 2


def test_a_corrected_surrogate_has_its_own_derivatives(optimum, rng):
    best, root = optimum[1], rng.normal(size=(3, 3))
    function = correction.corrected(best, root + root.T)
    close(function(best.x).hessian - best.surrogate(best.x).hessian, root + root.T, 1e-9)
    x = best.x + np.array([1.0, -0.7, 0.2])
    for j, step in enumerate(1e-5 * np.eye(3)):
        up, down = function(x + step), function(x - step)
        close(function(x).gradient[j], (up.value - down.value) / 2e-5, 1e-5, 1e-6)
        close(function(x).hessian[j], (up.gradient - down.gradient) / 2e-5, 1e-5, 1e-6)
