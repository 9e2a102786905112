"""The families with several linear predictors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import answers, assert_same_fit, central_difference, close, quietly, simulated

import gamformula as gf
from gamformula.families import LikelihoodFamily, Response, resolve_family
from gamformula.inference.runaways import runaway_notes
from gamformula.threads import numerics

R = answers("several_predictors")
NAMES = list(R["responses"])
GUMBEL = np.log(2)  # the shape's predictor at a shape of zero
POINTS = [
    ("gaulss", None, [0.3, -0.4]),
    ("gaulss", "log", [0.3, -0.4]),
    ("gammals", None, [0.3, -0.4]),
    ("gammals", None, [0.3, -4.5]),
    ("ziplss", None, [0.7, -0.2]),
    ("ziplss", None, [-2.0, 1.0]),
    ("gevlss", None, [0.3, -0.4, GUMBEL]),
    ("gevlss", None, [0.3, -0.4, 0.45]),
    ("gevlss", "log", [0.3, -0.4, 1.1]),
    ("shash", None, [0.3, -0.4, 0.5, -0.2]),
    ("multinom", None, [0.3, -0.4, 1.0]),
]
each_point = pytest.mark.parametrize(("name", "link", "point"), POINTS)


def data_for(name):
    return simulated().assign(y=np.array(R["responses"][name], dtype=float))


def formulas(name, first="y ~ x + g", second="~ z"):
    return [first, second, *["~ 1"] * {"gevlss": 1, "shash": 2}.get(name, 0)]


def sample(name, link, point, rng, rows):
    family = resolve_family(name, link)
    family = family.adapted(None, tuple("abcd")) if family.categorical else family
    eta, weights = np.tile(point, (rows, 1)), np.ones(rows)
    return family, Response(family.draw(rng, eta, weights, 1.0), weights), eta


@numerics()
def runaways(fit):
    model, resumable = fit._model, fit._state.resumable
    return runaway_notes(
        resumable.problem(model), resumable.data, model.design, model.posterior, model.recipe
    )


@pytest.mark.parametrize("case", [case for case in R if case != "responses"])
def test_fits_agree_with_mgcv(case):
    theirs = R[case]
    name = theirs["arguments"]["family"]
    data = data_for(name)
    data["y"] += theirs["shift"]
    fit = gf.gam(data=data, **theirs["arguments"])
    link, summary = fit.predict(data[:12], type="link", se=True), fit.summary()
    close((link["fit"].to_numpy() - theirs["link"]) / theirs["se"], 0, atol=0.005)
    close(link["se"], theirs["se"], 0.002)
    close(fit.edf, theirs["edf"], atol=0.01)
    # mgcv's multinom log-likelihood is off by a constant, though its deviance is right.
    aic = theirs["deviance"] + 2 * theirs["aic_df"] if name == "multinom" else theirs["aic"]
    close(fit.loglik, theirs["aic_df"] - aic / 2, 0, atol=1e-4)
    close(fit.aic, aic, 0, atol=1e-3)
    for ours, table in ((summary.parametric, theirs["parametric"]), (summary.smooths, theirs["smooths"])):
        assert list(ours.index) == table["index"]
        close(ours["p_value"], np.array(table["values"])[:, 3], 0.04, 3e-4)
    close(summary.deviance_explained, theirs.get("deviance_explained", np.nan), atol=5e-4)
    if "deviance_explained" in theirs:
        close(fit.deviance, theirs["deviance"], 3e-4)
    shared = slice(None) if name == "multinom" else slice(1)  # mgcv shows the rest on other scales
    response = fit.predict(data[:12], se=True)
    close(response["fit"].iloc[:, shared], np.array(theirs["response"])[:, shared], 1e-3, 1e-3)
    if name != "ziplss":  # which has a test of its own
        close(response["se"].iloc[:, :1], np.array(theirs["response_se"])[:, :1], 0.005)
    assert not runaways(fit)


@each_point
def test_derivatives_match_finite_differences(name, link, point, rng):
    family, response, eta = sample(name, link, point, rng, 30)
    response, zero = Response(response.y, rng.uniform(0.5, 2, 30)), np.zeros(len(point))
    loss, score, information = family.derivatives(response, eta)

    def slope(function):
        return central_difference(lambda shift: function(response, eta + shift), zero)

    close(loss, family.loss(response, eta), 1e-10)
    close(score, -slope(family.loss) / 2, 1e-5, 1e-7)
    close(information, -slope(lambda *at: family.derivatives(*at).score), 1e-5, 1e-7)
    third = family.information_gradient(response, eta)
    close(third, slope(lambda *at: family.derivatives(*at).information), 1e-5, 1e-7)
    close(third, LikelihoodFamily.information_gradient(family, response, eta), 1e-9, 1e-12)


@each_point
def test_draws_have_the_stated_distribution_moments_and_information(name, link, point, rng):
    family, response, eta = sample(name, link, point, rng, 40_000)
    y, ones = response.y, response.weights
    cuts = np.append(np.quantile(y, [0.05, 0.3, 0.6, 0.95]), [-np.inf, np.inf])
    close(family.cdf(cuts, eta[:6], ones[:6], 1.0), (y[:, None] <= cuts).mean(axis=0), atol=0.01)
    close(family.mean(eta[:1]), y.mean(), atol=4 * y.std() / 200)
    residuals = family.response_residuals(response, eta)
    close(family.response_variance(eta[:1], ones[:1]), np.mean(residuals**2), 0.06)
    assert family.deviance(response, eta).min() > -1e-9
    if name == "gevlss":  # its observed information is too heavy-tailed to average; see the next test
        return
    expected = family.expected_information(response.take(slice(1)), eta[:1])[0]
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    close(family.derivatives(response, eta).information.mean(axis=0) / sizes, expected / sizes, atol=0.06)


@pytest.mark.parametrize("shape", [-0.2, 0.01, 0.3])
def test_gevlss_information_is_the_variance_of_the_score(shape):
    family, (gumbel, step) = resolve_family("gevlss"), np.linspace(-3.5, 40, 2000, retstep=True)
    eta = np.tile([0, np.log(2), family.outputs["shape"].link(shape)], (2000, 1))
    response = Response(2 * np.expm1(shape * gumbel) / shape, np.ones(2000))
    score = family.derivatives(response, eta).score
    variance = (score.T * stats.gumbel_r.pdf(gumbel) * step) @ score
    close(family.expected_information(response, eta)[0], variance, 1e-5)


@pytest.mark.parametrize("shape", [-0.9, -0.3, -1e-9, 0.0, 1e-5, 0.04, 0.45])
def test_gevlss_matches_scipy_through_zero_shape_and_beyond_the_support(shape):
    family, y = resolve_family("gevlss"), np.linspace(-7.1, 12, 40)
    eta, ones = np.tile([1, np.log(2), family.outputs["shape"].link(shape)], (40, 1)), np.ones(40)
    law = stats.genextreme(-shape, 1, 2)
    close(family.free_log_density(Response(y, ones), *eta.T), law.logpdf(y), 1e-8, 1e-12)
    close(family.cdf(y, eta, ones, 1.0), law.cdf(y), 1e-8, 1e-14)
    law = law if abs(shape) > 1e-3 else stats.gumbel_r(1, 2)
    close(family.mean(eta), law.mean(), 1e-4)
    close(family.response_variance(eta, ones), law.var(), 1e-4)


@pytest.mark.parametrize(
    ("name", "shift", "factor"),
    [
        *((name, 1e9, 1) for name in ("gaulss", "gevlss", "shash")),
        *((name, 0, factor) for name in ("gaulss", "gammals", "gevlss", "shash") for factor in (1e-12, 1e12)),
    ],
)
def test_the_units_of_the_response_do_not_matter(name, shift, factor):
    data, model = data_for(name), formulas(name, "y ~ s(x, k=6)")
    plain, moved = gf.gam(model, data, name), gf.gam(model, data.assign(y=data.y * factor + shift), name)
    close((moved.fitted.iloc[:, 0] - shift) / factor, plain.fitted.iloc[:, 0], atol=1e-3)
    close(moved.edf, plain.edf, atol=0.01)
    close(moved.deviance, plain.deviance, 1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_weights_count_rows_and_a_saved_fit_predicts_alike(name, tmp_path):
    data = data_for(name).assign(copies=lambda d: 1 + d.index % 2)
    fit = gf.gam(formulas(name), data, name, weights="copies")
    repeated = gf.gam(formulas(name), data.loc[data.index.repeat(data.copies)], name)
    close(fit.coef, repeated.coef, atol=1e-4)
    close(fit.loglik, repeated.loglik)
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.predict(data, se=True), fit.predict(data, se=True))
    assert str(loaded.summary()) == str(fit.summary())


@pytest.mark.parametrize("name", NAMES)
def test_dask_gives_the_in_memory_fit(name):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    data, model = data_for(name).sort_values("y"), formulas(name, "y ~ s(x, k=6)")
    local = gf.gam(model, data, name)
    with dask.config.set(scheduler="synchronous"):
        remote = gf.gam(model, frames.from_pandas(data.reset_index(drop=True), npartitions=2), name)
    close(remote.predict(data, se=True), local.predict(data, se=True), 1e-3, 1e-4)
    close(remote.summary().deviance_explained, local.summary().deviance_explained, atol=1e-4)


def test_the_error_of_the_ziplss_mean_is_its_posterior_spread(rng):
    data = data_for("ziplss")
    fit = gf.gam(["y ~ x + g", "~ z"], data, "ziplss")
    link = fit.predict(data[:5], type="link", se=True)  # the two stages are independent
    rate, hazard = np.exp(rng.normal(link["fit"], link["se"], (20_000, 5, 2))).T
    means = -np.expm1(-hazard) * rate / -np.expm1(-rate)
    close(fit.predict(data[:5], se=True)["se"]["mean"], means.std(axis=1), 0.03)


@pytest.mark.parametrize(("power", "sign", "limit"), [(1.3, -1, "lower"), (4, 1, "upper")])
def test_a_gevlss_shape_beyond_its_range_stops_at_the_limit(power, sign, limit, rng):
    data = pd.DataFrame({"y": sign * rng.exponential(size=200) ** power})
    fit = quietly(gf.gam, ["y ~ 1", "~ 1", "~ 1"], data, "gevlss")
    assert fit.converged
    assert any(f"the shape runs to its {limit} limit" in note for note in runaways(fit))


def test_multinom_takes_one_formula_and_keeps_the_labels():
    data = data_for("multinom")
    data["travel"] = pd.Categorical.from_codes(data.y.astype(int), ["walk", "bus", "car"])
    fit = gf.gam("travel ~ s(x, k=5) + g", data, "multinom")
    assert list(fit.fitted) == ["walk", "bus", "car"]
    assert list(fit.predict(type="link")) == ["bus", "car"]
    close(fit.fitted.sum(axis=1), 1)
    assert_same_fit(fit, gf.gam(["y ~ s(x, k=5) + g", "~ s(x, k=5) + g"], data, "multinom"))


def test_two_classes_give_logistic_regression():
    fit, logistic = (gf.gam("h ~ s(x) + z", simulated(), family) for family in ("multinom", "binomial"))
    close(fit.fitted["yes"], logistic.fitted, atol=1e-4)
    close(fit.aic, logistic.aic, atol=0.01)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gammals", 0, "positive.*is 0"),
        ("ziplss", -1, "whole numbers.*is -1"),
        ("ziplss", 2.5, "whole numbers.*is 2.5"),
    ],
)
def test_a_value_out_of_range_is_named(name, value, message):
    data = data_for(name)
    data.loc[17, "y"] = value
    with pytest.raises(gf.DataError, match=message):
        gf.gam(formulas(name), data, name)


def test_unsuitable_models_are_refused():
    with pytest.raises(gf.DataError, match="up to 50 classes"):
        gf.gam("y ~ x", simulated(), "multinom")
    with pytest.raises(gf.DataError, match="needs numbers"):
        gf.gam(["g ~ x", "~ 1"], simulated(), "gaulss")
    with pytest.raises(gf.FormulaError, match="list of 3 formulas"):
        gf.gam("y ~ x", simulated(), "gevlss")


@pytest.mark.parametrize(
    ("name", "change", "trouble"),
    [
        ("multinom", lambda y: y.replace(2, 1), "the class '2' never occurs"),
        ("multinom", lambda y: y.replace(0, 1), "the class '0' never occurs"),
        ("gaulss", lambda y: 1.5, "the sd runs to zero"),
        ("gammals", lambda y: 1.5, "the scale runs to zero"),
        ("ziplss", lambda y: 0, "positive count runs to zero"),
        ("ziplss", lambda y: y + 1, "a zero runs to zero"),
        ("ziplss", lambda y: y.clip(0, 1), "above one runs to zero"),
    ],
)
def test_a_level_that_runs_off_is_named_and_leaves_the_others_right(name, change, trouble):
    data, model = data_for(name), ["y ~ g", "~ g"]
    data["y"] = data.y.where(data.g != "b", change(data.y))
    fit, rest = quietly(gf.gam, model, data, name), data[data.g != "b"]
    (note,) = runaways(fit)
    assert trouble in note
    assert "in the level 'b' of g." in note
    close(fit.predict(rest, se=True), gf.gam(model, rest, name).predict(se=True), 1e-3)


def test_one_multinomial_formula_can_have_an_offset():
    data = simulated()
    fit = gf.gam("g ~ x + offset(z)", data, "multinom")
    close(
        fit.predict(data, "link"),
        gf.gam(["g ~ x + offset(z)", "~ x + offset(z)"], data, "multinom").predict(data, "link"),
    )


def test_a_class_that_a_level_never_has_is_named():
    data = simulated()
    data.loc[(data.h == "yes") & (data.g == "c"), "g"] = "a"
    with pytest.warns(gf.ModelWarning, match="'c' never occurs.*'yes'"):
        gf.gam("g ~ x + h", data, "multinom")


def test_a_likelihood_whose_mode_vanishes_is_given_up_early():
    rng = np.random.default_rng(13)
    x = rng.uniform(size=25)
    fit = quietly(
        gf.gam, ["y ~ s(x)", "~ s(x, k=5)", "~ 1"], {"x": x, "y": rng.gumbel(np.sin(6 * x))}, "gevlss"
    )
    assert not fit.converged
    assert any("did not converge" in note for note in fit.warnings)
    assert fit._model.statistics.iterations < 40
    assert (fit.summary().smooths["edf"] > 0.99).all()
