"""Every number that a GAM reports, against mgcv's on simulated data (reference/gam.R)."""

from functools import cache

import numpy as np
import pytest
from support import answers, close, simulated

import gamformula as gf

each_case = pytest.mark.parametrize("name", answers("gam"))


@cache
def fitted(name):
    expected = answers("gam")[name]
    new = simulated().head(12)
    new.loc[:1, "x"] = [-0.05, 1.05]
    return gf.gam(data=simulated(), **expected["arguments"]), new, expected


def values(table):
    return np.array(table["values"], dtype=float)


@each_case
def test_predictions(name):
    fit, new, r = fitted(name)
    ours, se = fit.predict(new, type="link", se=True), np.array(r["se"])
    assert fit.converged
    close((ours["fit"] - r["link"]) / se, 0, atol=0.005)
    close(ours["se"], se, 0.003)
    close((fit.predict(new, type="terms").to_numpy() - r["by_term"]) / se[:, None], 0, atol=0.005)
    for kind, residuals in r["residuals"].items():
        if kind != "working" or fit.family.canonical:  # otherwise mgcv departs from glm's definition
            close(fit.residuals(kind).head(), residuals, 1e-3, 1e-3)


@each_case
def test_statistics(name):
    fit, _, r = fitted(name)
    summary = fit.summary()
    assert len(fit.coef) == r["coefficients"]
    close(fit.edf, r["edf"], atol=0.01)
    close([fit.deviance, fit.scale], [r["deviance"], r["scale"]], 1e-4)
    close(fit.score, r["score"], 1e-6, 1e-6)
    close(
        [summary.r_squared_adj, summary.deviance_explained],
        [r["r_squared_adj"], r["deviance_explained"]],
        1e-4,
    )


@each_case
def test_allowance_for_smoothness_selection(name):
    fit, new, r = fitted(name)
    if name != "known_scale":  # there mgcv's log-likelihood ignores the fit; see test_inference.py
        close(fit.aic, r.get("aic", np.nan), 0, atol=0.003)
    if "unconditional_se" in r:
        close(fit.predict(new, type="link", se=True, unconditional=True)["se"], r["unconditional_se"], 0.001)


@each_case
def test_tables(name):
    fit, _, r = fitted(name)
    summary, parametric, smooths = fit.summary(), values(r["parametric"]), values(r["smooths"])
    assert list(summary.parametric.index) == r["parametric"]["index"]
    assert list(summary.smooths.index) == r["smooths"]["index"]
    close((summary.parametric["estimate"] - parametric[:, 0]) / parametric[:, 1], 0, atol=0.005)
    close(summary.parametric[["std_error", "p_value"]], parametric[:, [1, 3]], 0.003, 1e-4)
    if "terms" in r:
        close(summary.terms, values(r["terms"]), 0.003, 1e-4)
    close(summary.smooths[["edf", "ref_df"]], smooths[:, :2], atol=0.01)
    present = smooths[:, 0] > 0.05  # a term that is penalised away has no stable test
    close(summary.smooths["statistic"][present], smooths[present, 2], 0.01, 0.01)
    close(summary.smooths["p_value"][present], smooths[present, 3], 0.01, 1e-4)


@pytest.mark.parametrize("name", [name for name, r in answers("gam").items() if "concurvity" in r])
def test_concurvity(name):
    fit, _, r = fitted(name)
    close(fit.concurvity().drop("para"), values(r["concurvity"]), atol=1e-3)


@pytest.mark.parametrize(
    "name", ["additive", "surface", "tensor", "b_splines", "shared", "many_levels", "gamma_log"]
)
def test_smoothing_parameters_are_on_mgcvs_scale(name):
    fit, _, r = fitted(name)
    close(fit.sp, r["sp"], 0.01)
