"""Neighbourhood cross-validation."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from support import answers, assert_same_fit, central_difference, close, simulated

import gamformula as gf
from gamformula.fit import ncv, pirls
from gamformula.fit.solution import Solution

TERMS = 's(x, bs="cr") + g'


@pytest.fixture
def d():
    d = simulated()
    return d.assign(series=d.y + 3 * signal.lfilter([1], [1, -0.7], d.u - d.u.mean()))


@pytest.mark.parametrize(
    ("case", "response", "arguments"),
    [
        ("gaussian", "y", {}),
        ("poisson", "count", {"family": "poisson"}),
        ("gamma", "y", {"gamma": 1.5}),
        ("window", "series", {"nei": 2}),
    ],
)
def test_agrees_with_mgcv(d, case, response, arguments):
    fit, r = gf.gam(f"{response} ~ {TERMS}", d, method="NCV", **arguments), answers("dependence")[case]
    assert fit.converged
    close(fit.score, r["score"], 1e-5)
    close(fit.edf, r["edf"], atol=0.03)
    close((fit.predict(d[:12], type="link") - r["link"]) / r["se"], 0, atol=0.02)


@pytest.mark.parametrize("group", ["site", "unit"])  # more rows in a group than coefficients, and fewer
def test_gaussian_score_is_that_of_refitting(d, group):
    fit = gf.gam(f"y ~ {TERMS}", d, method="NCV", nei=group, weights="w")
    x, y, w = fit.predict(type="lpmatrix").to_numpy(), d.y.to_numpy(), d.w.to_numpy()
    plain = gf.gam(f"y ~ {TERMS}", d, weights="w", sp=fit.sp)
    hessian, total = np.linalg.inv(plain.cov() / plain.scale), 0
    for out in d.groupby(group).indices.values():
        kept = np.delete(np.arange(len(d)), out)
        refit = np.linalg.solve(hessian - (x[out].T * w[out]) @ x[out], x[kept].T @ (w * y)[kept])
        total += w[out] @ (y[out] - x[out] @ refit) ** 2
    close(fit.score, total)


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("yes ~ s(x) + s(z)", {"family": "binomial", "link": "probit"}),
        ("size ~ s(x) + s(z)", {"family": "Gamma", "link": "log", "nei": 3, "gamma": 1.4}),
        ("count ~ te(x, z, k=3)", {"family": "poisson", "nei": "site"}),
        ('y ~ s(x, shape="increasing") + s(z)', {}),
    ],
)
def test_gradient(d, monkeypatch, formula, arguments):
    seen = []
    monkeypatch.setattr(ncv._Objective, "descend", lambda self, start: seen.append((self, start)) or True)
    gf.gam(formula, d, method="NCV", **arguments)
    objective, start = seen[0]

    def criterion(log_sp):
        total_penalty = objective.descent.penalty.at(log_sp)
        model = pirls.converge(objective.descent.problem, objective.model, total_penalty, 1e-22)[0]
        return objective.criterion(Solution(model, total_penalty))

    close(criterion(start - 1)[1], central_difference(lambda x: criterion(x)[0], start - 1, 1e-3), 1e-4)


def test_forms_of_nei_agree_and_count_dropped_rows(d):
    d.loc[[3, 100], "x"] = np.nan
    windows = [range(max(i - 2, 0), min(i + 3, len(d))) for i in range(len(d))]
    others = [set(window) - {i} for i, window in enumerate(windows)]
    explicit = {"drop": windows, "predict": np.arange(len(d))[:, None]}
    folds = {"drop": list(d.groupby("site").indices.values())}
    for first, *rest in ((2, windows, others, explicit), (None, 0), ("site", folds)):
        fit = gf.gam(f"series ~ {TERMS}", d, method="NCV", nei=first)
        for nei in rest:
            assert_same_fit(gf.gam(f"series ~ {TERMS}", d, method="NCV", nei=nei), fit)


@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_neighbourhoods_resist_autocorrelation():
    x = np.linspace(0, 1, 500)
    noise = signal.lfilter([0.3], [1, -0.7], np.random.default_rng(1).normal(size=500))
    d = pd.DataFrame({"x": x, "y": np.sin(6 * x) + noise})
    single, wide = (gf.gam('y ~ s(x, k=40, bs="cr")', d, method="NCV", nei=nei) for nei in (None, 8))
    assert wide.edf < 12 < 25 < single.edf
    assert np.std(wide.fitted - np.sin(6 * x)) < np.std(single.fitted - np.sin(6 * x))


def test_a_level_with_one_row_changes_nothing(d):
    lone = pd.concat([d, d[:1].assign(g="lone")])
    fit, other = (gf.gam(f"y ~ {TERMS}", data, method="NCV") for data in (d, lone))
    close([other.score, other.edf - 1], [fit.score, fit.edf], 1e-4)


@pytest.mark.parametrize("changed", [lambda y: y + 1e9, lambda y: y * 1e-12])
def test_units_do_not_matter(d, changed):
    fit, other = (gf.gam(f"y ~ {TERMS}", d.assign(y=y), method="NCV") for y in (d.y, changed(d.y)))
    close(other.edf, fit.edf, 2e-3)


def test_reports_and_saves(d, tmp_path):
    fit = gf.gam('y ~ s(x) + s(site, bs="re")', d, method="NCV", nei=1)
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert "NCV = " in str(loaded.summary())
    assert "400 neighbourhoods of up to 3 rows" in str(loaded.summary())
    close(loaded.aic, 2 * (fit.edf + 1 - fit.loglik))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nei": 2, "method": "REML"}, 'is for method="NCV"'),
        ({"family": "nb"}, "REML"),
        ({"nei": -1}, "must be a number of rows"),
        ({"nei": 1.5}, "must be a number of rows"),
        ({"nei": 400}, "drops all 400 rows"),
        ({"nei": "sight"}, "no column named"),
        ({"nei": [[0], [1]]}, "each of the 400 rows"),
        ({"nei": list(range(400))}, "not a list of integers"),
        ({"nei": {"a": [1], "ma": [1]}}, "has the keys 'a', 'ma'"),
        ({"nei": {"drop": [[400]]}}, "from 0 to 399"),
        ({"nei": {"drop": [[0]], "predict": [[0], [1]]}}, "one for every neighbourhood"),
        ({"nei": {"drop": [[0]], "predict": [[]]}}, "no neighbourhood"),
    ],
)
def test_bad_requests(d, arguments, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam("count ~ s(x)", d, **{"method": "NCV"} | arguments)
