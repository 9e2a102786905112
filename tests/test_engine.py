"""The criteria's derivatives, the optimum that the search reaches, and the engine's independence of storage."""

import numpy as np
import pytest
from support import assert_same_fit, central_difference, close, quietly

import gamformula as gf
from gamformula.design import coordinates, layout
from gamformula.design import shards as model_data
from gamformula.fit import descent, pirls
from gamformula.fit.hessian import hessian_correction
from gamformula.fit.surrogate import Surrogate

MODELS = [
    ('y ~ s(x) + te(z, u, k=4) + s(unit, bs="re")', "gaussian", None),
    ('yes ~ s(x, bs="bs", m=c(3, 2, 1, 0)) + s(z)', "binomial", "probit"),
    ('count ~ s(x) + s(unit, bs="re")', "poisson", None),
    ("size ~ s(x) + s(z)", "Gamma", "log"),
]
each_model = pytest.mark.parametrize(
    ("formula", "family", "link"), MODELS, ids=[model[1] for model in MODELS]
)
each_method = pytest.mark.parametrize("method", ["REML", "ML", "GCV"])


@each_model
@each_method
def test_derivatives_of_the_true_criterion(formula, family, link, method, data, rng):
    fit = gf.gam(formula, data, family, link=link, method=method, gamma=1.2)
    best, problem = fit._state.resumable.iterate, fit._state.resumable.problem(fit._model)
    criterion = best.surrogate.criterion

    def exact(log_sp):
        total_penalty = criterion.penalty.at(log_sp)
        model = pirls.converge(problem, best.surrogate.model, total_penalty, 1e-18)[0]
        return Surrogate.measure(problem, criterion, model, total_penalty)

    at = np.minimum(best.log_sp, 5) + rng.normal(size=len(best.log_sp))
    here = exact(at)
    close(here(at).gradient, central_difference(lambda x: exact(x)(x).value, at, 1e-3), 1e-4, 1e-5)
    close(here(at).hessian, central_difference(lambda x: here(x).gradient, at), 1e-4, 1e-6)
    true_hessian = central_difference(lambda x: exact(x)(x).gradient, at, 1e-3)
    close(here(at).hessian + hessian_correction(problem, here, at), true_hessian, 1e-3, 1e-3)
    close(exact(best.log_sp)(best.log_sp).gradient, 0, atol=1e-3)


@each_model
@each_method
def test_structure_and_sharding_change_nothing(formula, family, link, method, data, monkeypatch):
    usual = gf.gam(formula, data, family, link=link, method=method)
    monkeypatch.setattr("gamformula.matrix.pattern._SMALLEST_TAIL", np.inf)
    monkeypatch.setattr(layout.Layout, "shard_rows", 70)
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", 2000)
    monkeypatch.setattr(coordinates, "_DIAGONAL", -1)  # treat every set of penalties as coupled
    plain = gf.gam(formula, data, family, link=link, method=method)
    assert_same_fit(usual, plain)
    close(usual.score, plain.score, 1e-7)
    close(usual.summary().smooths, plain.summary().smooths, 2e-3, 2e-3)
    close(usual.aic, plain.aic, 0, atol=0.003)


@each_method
@pytest.mark.parametrize("noise", [1, 1e-3, 1e-7])
def test_a_gaussian_optimum_is_the_one_that_the_rows_confirm(method, noise, data, rng, monkeypatch):
    data["close"] = 100 + data.x**2 + np.sin(3 * data.z) + noise * rng.normal(size=len(data))
    fit = quietly(gf.gam, "close ~ s(x) + s(z) + s(u)", data, method=method)
    monkeypatch.setattr(descent.Descent, "_exact_optimum", lambda *arguments: None)
    confirmed = quietly(gf.gam, "close ~ s(x) + s(z) + s(u)", data, method=method)
    close(fit.fitted, confirmed.fitted, 0, 1e-4 * confirmed.scale**0.5)
    close([fit.edf, fit.score], [confirmed.edf, confirmed.score], 1e-5)


def test_a_straight_line_drives_the_smoothing_parameter_to_infinity(data):
    data["line"] = 2 * data.x + gf.gam("u ~ s(x, fx=TRUE)", data).residuals()
    fit = gf.gam("line ~ s(x)", data)
    assert fit.converged
    close(fit.edf, 2, atol=1e-4)
    close(fit.fitted, gf.lm("line ~ x", data).fitted, atol=1e-6)


@each_method
@pytest.mark.parametrize(
    "curve", [lambda x: 3 * x, lambda x: x**3, lambda x: np.sin(6 * x)], ids=["line", "cubic", "sine"]
)
def test_noise_free_data_just_fits(method, curve, data):
    fit = gf.gam('y ~ s(x, bs="ps", k=20) + s(z)', data.assign(y=curve(data.x)), method=method)
    assert fit.converged
    close(fit.fitted, curve(data.x), atol=1e-3)
    assert np.isfinite(fit.summary().smooths).all(axis=None)


@each_method
def test_more_coefficients_than_rows_just_fits(method, data):
    fit = gf.gam("y ~ s(x, k=20) + s(z, k=20) + s(u, k=20)", data.head(40), method=method)
    assert fit.converged
    assert 4 <= fit.edf < 40
    assert np.isfinite(fit.predict(se=True)).all(axis=None)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["REML", "GCV"])
def test_no_smoothing_parameter_on_a_grid_does_better(seed, method):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=80)
    data = {"x": x, "y": x + 0.35 * np.sin(9 * np.pi * x) + rng.normal(0, 0.35, 80)}  # a trend or a ripple
    best = gf.gam("y ~ s(x, k=25)", data, method=method).score
    assert all(
        best <= gf.gam("y ~ s(x, k=25)", data, method=method, sp=[sp]).score + 1e-6
        for sp in 10.0 ** np.arange(-7, 4)
    )


def test_given_smoothing_parameters_reproduce_the_fit(data):
    fit = gf.gam("count ~ s(x) + te(z, u)", data, "poisson")
    assert_same_fit(gf.gam("count ~ s(x) + te(z, u)", data, "poisson", sp=fit.sp), fit)
    assert_same_fit(gf.gam("count ~ s(x) + te(z, u)", data, "poisson", sp={"s(x)": fit.sp["s(x)"]}), fit)
    assert_same_fit(gf.gam("y ~ s(x, sp=0)", data), gf.gam("y ~ s(x, fx=TRUE)", data))


def test_failure_to_converge_is_reported(data, monkeypatch):
    monkeypatch.setattr(pirls, "MAX_STEPS", 1)
    with pytest.warns(gf.ModelWarning, match="did not converge"):
        fit = gf.glm("count ~ x + z", data, "poisson")
    assert not fit.converged
    assert "did not converge" in str(fit.summary())


@pytest.mark.parametrize(("family", "blamed"), [("poisson", True), ("scat", False), ("cnorm", False)])
def test_the_identity_link_is_blamed_only_if_the_mean_has_a_limit(data, monkeypatch, family, blamed):
    monkeypatch.setattr(pirls, "MAX_STEPS", 0)
    monkeypatch.setattr(descent, "UNMEASURABLE", 0)
    fit = quietly(gf.gam, "y ~ x", data.assign(y=data["count"] + 1), family, link="identity")
    assert not fit.converged
    assert any("identity link" in note for note in fit.warnings) == blamed


def test_a_mean_at_the_edge_of_its_range_ends_cleanly(data):
    fit = quietly(
        gf.gam, "y ~ s(x)", data.assign(y=data["count"] * (data.x > 0.5)), "poisson", link="identity"
    )
    assert (fit.fitted >= 0).all()
    assert fit.converged or "edge of its range" in fit.warnings[-1]


def test_the_longer_shards_of_a_wide_model_change_nothing(data, monkeypatch):
    formula = 'count ~ te(x, z, k=13, bs="ps")'
    usual = gf.gam(formula, data, "poisson", sp=[10, 10])
    monkeypatch.setattr(layout.Layout, "shard_rows", len(data) // 40)
    assert_same_fit(gf.gam(formula, data, "poisson", sp=[10, 10]), usual)
