"""Smoothing splines against R (reference/classic.R), against 150-digit arithmetic, and on awkward input."""

import decimal

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from support import answers, close

import gamformula as gf
from gamformula.models.smoothing_spline.numerics.criteria import Pooled
from gamformula.models.smoothing_spline.numerics.smoother import SplineSmoother, unit_gaps

CASES = {name: r for name, r in answers("classic").items() if name.startswith("spline_")}


def spline(x, y, **arguments):
    return gf.smooth_spline("y ~ x", {"x": x, "y": y}, **arguments)


def reinsch(x, y, weights, lam):
    """Residuals from the textbook banded equations, with enough digits to survive their conditioning."""
    with decimal.localcontext(prec=150):
        x, y, w = ([decimal.Decimal(float(value)) for value in array] for array in (x, y, weights))
        lam, m = decimal.Decimal(lam), len(x) - 2
        h = np.diff(x) / (x[-1] - x[0])
        q = [(1 / h[j], -1 / h[j] - 1 / h[j + 1], 1 / h[j + 1]) for j in range(m)] + [(0, 0, 0)] * 2
        pivot, first, second, z, curvature = ([0] * (m + 2) for _ in range(5))
        for j in range(m):
            own, next_, last = (
                lam * sum(q[j][k] * q[j + lag][k - lag] / w[j + k] for k in range(lag, 3)) for lag in range(3)
            )
            own += (h[j] + h[j + 1]) / 3
            pivot[j] = own - first[j - 1] ** 2 * pivot[j - 1] - second[j - 2] ** 2 * pivot[j - 2]
            first[j] = (next_ + h[j + 1] / 6 - first[j - 1] * second[j - 1] * pivot[j - 1]) / pivot[j]
            second[j] = last / pivot[j]
            z[j] = np.dot(q[j], y[j : j + 3]) - first[j - 1] * z[j - 1] - second[j - 2] * z[j - 2]
        for j in reversed(range(m)):
            curvature[j] = z[j] / pivot[j] - first[j] * curvature[j + 1] - second[j] * curvature[j + 2]
        jumps = [sum(q[i - k][k] * curvature[i - k] for k in range(3)) for i in range(m + 2)]
        return np.array([float(lam * jump / weight) for jump, weight in zip(jumps, w, strict=True)])


@pytest.mark.parametrize("r", CASES.values(), ids=CASES)
def test_matches_r(r, data):
    """R's own fits are only this close to the exact spline; the tests below are tighter."""
    fit = gf.smooth_spline(data=data.assign(band=np.floor(30 * data["x"])), **r["arguments"])
    close([fit.edf, fit.lam], [r["edf"], r["lam"]], 2e-3)
    for order, curve in enumerate(r["curves"]):
        ours = fit.predict({fit.formula.split()[-1]: r["at"]}, derivative=order)
        close(ours, curve, 0, 2e-3 * np.abs(curve).max())
    if "band" not in fit.formula:  # with ties, R reports another leave-one-out score than it minimises
        close(fit.score, r["score"], 1e-5)


def test_standard_errors_match_mgcv_with_a_knot_at_every_value(data):
    r, fit = answers("classic")["standard_errors"], gf.smooth_spline("y ~ hour", data, weights="w")
    close(fit.predict({"hour": r["at"]}, se=True), np.transpose([r["fit"], r["se"]]), 1e-5)
    close([fit.edf, fit.scale], [r["edf"], r["scale"]], 1e-5)


SPACINGS = {
    "random": lambda u: u,
    "near ties": lambda u: np.append(u[::2], u[::2] + 1e-15),
    "wild": lambda u: np.append(u, -1e6),
    "many scales": lambda u: 10 ** (12 * u),
}


@pytest.mark.parametrize("spacing", SPACINGS.values(), ids=SPACINGS)
@pytest.mark.parametrize("lam", [1e6, 1e-3, 1e-10, 1e-28])
def test_accurate_however_the_knots_are_spaced(spacing, lam, rng):
    x = np.unique(spacing(rng.random(200)))
    y, weights = rng.normal(size=len(x)), rng.lognormal(size=len(x))
    smoother = SplineSmoother(unit_gaps(x), weights, lam)
    close(smoother.apply(y).residuals, reinsch(x, y, weights, lam), 0, 1e-11)
    for at in (0, 77):
        close(smoother.one_minus_leverage[at], reinsch(x, np.arange(len(x)) == at, weights, lam)[at], 1e-11)


def test_accurate_across_many_knots(rng):
    x, y = np.sort(rng.random(17_000)), rng.normal(size=17_000)
    close(spline(x, y, lam=0.01).residuals(), reinsch(x, y, np.ones(len(x)), 0.01), 0, 1e-11)


def test_a_million_points_satisfy_the_optimality_conditions(rng):
    """At the minimum, λ f″ is the twice-summed residuals, and they are orthogonal to a line."""
    x = np.append(np.sort(rng.random(10**6 - 1)), 1.0)
    x[0] = 0
    fit = spline(x, np.sin(9 * x) + rng.normal(size=len(x)), lam=0.1)
    shear = np.cumsum(fit.residuals().to_numpy())
    moment = np.append(0, np.cumsum(shear[:-1] * np.diff(x)))
    close([shear[-1], moment[-1]], 0, atol=1e-6)
    close(fit.lam * fit.predict({"x": x[::997]}, derivative=2), moment[::997], atol=1e-6)
    close(fit.edf, 1 + (len(x) / fit.lam / 64) ** 0.25, 1e-3)


def test_the_extremes_are_a_line_and_an_interpolant(data):
    line, at = gf.lm("y ~ x", data, weights="w"), {"x": np.linspace(0.01, 0.99, 9)}
    for fixed in ({"df": 2}, {"lam": np.inf}):
        fit = gf.smooth_spline("y ~ x", data, weights="w", **fixed)
        close(*(one.predict(at, interval="prediction", level=0.9, weights=2) for one in (fit, line)))
        close(*(one.predict(interval="prediction") for one in (fit, line)))
        close(fit.predict(at, derivative=1, se=True)["se"], line.summary().parametric["std_error"]["x"])
    few = data.head(30).sort_values("x")
    exact, at = CubicSpline(few["x"], few["y"], bc_type="natural"), np.linspace(0.2, 0.8, 9)
    for fixed in ({"df": 30}, {"lam": 0}):
        fit = gf.smooth_spline("y ~ x", few, **fixed)
        for order in range(3):
            close(fit.predict({"x": at}, derivative=order), exact(at, order))
        assert np.isnan(fit.scale)


@pytest.mark.parametrize("lam", [0, 1e-12, 1e-3])
@pytest.mark.parametrize("order", [0, 1])
def test_standard_errors_match_the_dense_posterior(lam, order, data):
    fit, at = gf.smooth_spline("y ~ hour", data, lam=lam), np.array([0, 0.4, 7, 12.5, 23])
    basis = CubicSpline(np.arange(24), np.eye(24), bc_type="natural")
    ends = basis(np.arange(24), 2)
    middles = ends[1:] + ends[:-1]
    penalty = 23**3 * (ends[1:].T @ ends[1:] + ends[:-1].T @ ends[:-1] + middles.T @ middles) / 6
    covariance = fit.scale * np.linalg.inv(np.diag(np.bincount(data["hour"])) + lam * penalty)
    expected = np.sqrt(np.diag(basis(at, order) @ covariance @ basis(at, order).T))
    close(fit.predict({"hour": at}, se=True, derivative=order)["se"], expected, 1e-5)


def test_leave_one_out_score_is_that_of_refitting(rng):
    x, y = np.sort(rng.random(15)), rng.normal(size=15)
    errors = []
    for at in range(15):
        rest = np.delete(x, at)
        fit = spline(rest, np.delete(y, at), lam=1e-3 * (np.ptp(x) / np.ptp(rest)) ** 3)
        errors.append(y[at] - fit._model.centre - fit._model.spline.evaluate(x[at : at + 1])[0])
    close(spline(x, y, lam=1e-3, method="LOOCV").score, np.mean(np.square(errors)))


def test_finds_a_lower_minimum_than_the_one_r_stops_at(data):
    r = answers("classic")["local_optimum"]
    ours, theirs = (gf.smooth_spline(data=data, **r["arguments"], lam=lam) for lam in (None, r["lam"]))
    assert ours.score < 0.998 * theirs.score


@pytest.mark.parametrize(
    ("rows", "frequency", "noise"),
    [(600, 150, 0.3), (9000, 0, 0.3), (9000, 200, 0.3), (9000, 3000, 0.3), (9000, 0, 1e-5)],
)
def test_finds_the_lowest_minimum(rows, frequency, noise, rng):
    x = rng.random(rows)
    y = np.sin(6 * x) + 0.4 * np.sin(frequency * x) + rng.normal(0, noise, rows)
    fit, pooled = spline(x, y), Pooled.of(x, y, np.ones(rows))[0]
    rivals = [*np.exp(np.arange(-32.0, 4, 2)), fit.lam * 0.97, fit.lam * 1.03]
    assert fit.score <= min(pooled.trial(lam, "GCV").score for lam in rivals)


def test_a_chance_interpolant_warns(rng):
    x = np.arange(12.0)
    with pytest.warns(gf.ModelWarning, match="another minimum at df="):
        fit = spline(x, np.sin(1.5 * x) + rng.normal(0, 0.05, 12))
    assert "another minimum" in str(fit.summary())


def test_noise_free_data_just_fits(rng):
    x = rng.random(200)
    close(spline(x, 3 * x + 1).edf, 2)
    close(spline(x, np.sin(5 * x)).residuals(), 0, atol=1e-6)


@pytest.mark.parametrize("column", ["age", "y", "w"])
@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e12), (0, 1e-12)])
def test_units_do_not_matter(column, shift, factor, data):
    data["y"] += np.sin(data["age"] / 8)
    clean = gf.smooth_spline("y ~ age", data, weights="w").predict(se=True)
    data[column] = data[column] * factor + shift * (column != "w")
    moved = gf.smooth_spline("y ~ age", data, weights="w").predict(se=True)
    close((moved - [shift, 0]) / factor if column == "y" else moved, clean, atol=1e-5)


def test_a_wild_value_leaves_the_other_rows_right(data):
    clean = gf.smooth_spline("y ~ x", data.iloc[1:])
    data.loc[0, "x"] = 1e6
    close(gf.smooth_spline("y ~ x", data).fitted.iloc[1:], clean.fitted, atol=2e-3)
    with pytest.raises(gf.DataError, match="x has the value 1000000,"):
        gf.smooth_spline("y ~ x", data, method="LOOCV")
    data.loc[0, "x"] = 1e36
    with pytest.raises(gf.DataError, match=r"x has the value 1e\+36"):
        gf.smooth_spline("y ~ x", data)


@pytest.mark.tables
def test_missing_values_zero_weights_and_row_order(data):
    clean = gf.smooth_spline("y ~ x", data, weights="w")
    extra = data.head(2).assign(x=[50, np.nan], w=[0, 1]).set_axis([900, 901])
    fit = gf.smooth_spline("y ~ x", pd.concat([extra, data.iloc[::-1]]), weights="w")
    close(fit.fitted[data.index], clean.fitted)
    close([fit.nobs, fit.scale, fit.score], [400, clean.scale, clean.score])
    assert "1 observation deleted" in str(fit.summary())
    new = pd.DataFrame({"x": [np.nan, data["x"][3]]}, ["a", "a"])
    predicted = fit.predict(new, interval="confidence")
    assert list(predicted.index) == ["a", "a"]
    close(predicted["fit"], [np.nan, clean.fitted[3]])
    assert fit.predict(new.head(0), se=True).empty


def test_extrapolation_is_straight_and_warns(data):
    fit = gf.smooth_spline("y ~ hour", data)
    with pytest.warns(gf.ModelWarning, match="hour has values such as 33"):
        far = fit.predict({"hour": [23, 33]})
    close(np.diff(far) / 10, fit.predict({"hour": [23]}, derivative=1))


@pytest.mark.parametrize(
    ("formula", "arguments", "error", "message"),
    [
        ("y ~ x + z", {}, gf.FormulaError, "one bare predictor"),
        ("y ~ s(x)", {}, gf.FormulaError, "one bare predictor"),
        ("y ~ x + offset(z)", {}, gf.FormulaError, "one bare predictor"),
        ("y ~ 1", {}, gf.FormulaError, "needs one predictor"),
        ("y ~ x - 1", {}, gf.FormulaError, "intercept"),
        ("y ~ g", {}, gf.DataError, "numbers are needed"),
        ("y ~ yes", {}, gf.DataError, "2 distinct values"),
        ("y ~ hour", {"df": 25}, gf.DataError, "24 distinct values"),
        ("y ~ x", {"df": 1.5}, gf.FormulaError, "at least 2"),
        ("y ~ x", {"lam": np.nan}, gf.FormulaError, "at least 0"),
        ("y ~ x", {"df": 5, "lam": 1}, gf.FormulaError, "not both"),
        ("y ~ x", {"method": "REML"}, gf.FormulaError, "LOOCV"),
        ("y ~ x", {"weights": "v"}, gf.DataError, "negative"),
    ],
)
def test_bad_models_are_refused(formula, arguments, error, message, data):
    with pytest.raises(error, match=message):
        gf.smooth_spline(formula, data, **arguments)


@pytest.mark.parametrize(
    "arguments",
    [{"derivative": 3}, {"derivative": 2, "se": True}, {"derivative": 1, "interval": "prediction"}],
)
def test_bad_derivatives_are_refused(arguments, data):
    with pytest.raises(gf.FormulaError, match="derivative"):
        gf.smooth_spline("y ~ x", data, df=5).predict(**arguments)
