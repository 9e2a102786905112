"""AR(1) errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import answers, assert_same_fit, close, simulated

import gamformula as gf
from gamformula.design import layout

SMOOTH = 'series ~ s(x, bs="cr") + g'


@pytest.fixture
def d():
    d = simulated()
    noise = 3 * signal.lfilter([1], [1, -0.7], d.u - d.u.mean())
    return d.assign(series=d.y + noise, first=d.index % 50 == 0)


@pytest.mark.parametrize(
    ("case", "formula", "arguments"),
    [
        ("plain", SMOOTH, {"rho": 0.6}),
        ("sections", SMOOTH, {"rho": -0.3, "ar_start": "first", "weights": "w"}),
        ("random", 'series ~ s(x, bs="cr") + s(unit, bs="re")', {"rho": 0.6}),
    ],
)
def test_agrees_with_bam(d, case, formula, arguments):
    fit, r = gf.gam(formula, d, **arguments), answers("dependence")[case]
    ours = fit.predict(d[:12], se=True)
    close((ours["fit"] - r["link"]) / r["se"], 0, atol=0.01)
    close(ours["se"], r["se"], 5e-3)
    close(fit.edf, r["edf"], atol=0.05)
    close([fit.scale, fit.deviance], [r["scale"], r["deviance"]], 1e-3)
    close(fit.standardised_residuals()[44:55], r["standardised"], atol=2e-3)
    close(fit.fitted + fit.residuals("response"), d.series, atol=1e-12)


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_estimate_across_gaps_agrees_with_gls(d, method):
    d.loc[d.index % 7 == 6, "x"] = np.nan
    fit, r = gf.gam("series ~ x + g", d, rho="estimate", method=method), answers("dependence")[method]
    close(fit.rho, r["rho"], atol=2e-4)
    close(fit.coef, r["coef"], atol=1e-3)
    close(-fit.score, r["loglik"], atol=1e-4)
    assert f"rho = {fit.rho:.4g} (estimated)" in str(fit.summary())
    close(fit.aic, gf.gam("series ~ x + g", d, rho=fit.rho, method=method).aic + 2)


def test_likelihood_is_the_multivariate_normal_one(d):
    d.loc[[5, 6, 50], "series"] = np.nan  # the last of these starts a series
    d.loc[20, "w"] = 0
    fit = gf.gam("series ~ x + offset(z)", d, rho=-0.5, ar_start=d["first"].to_numpy(), weights="w")
    time = fit.fitted.index.to_numpy()
    same = time[:, None] // 50 == time // 50
    covariance = same * (-0.5) ** np.abs(time[:, None] - time) / np.sqrt(np.outer(d.w[time], d.w[time]))
    x, y = np.column_stack([np.ones(len(time)), d.x[time]]), (d.series - d.z)[time]
    precision = np.linalg.inv(covariance)
    close(fit.coef, np.linalg.solve(x.T @ precision @ x, x.T @ precision @ y))
    error = fit.residuals("response").to_numpy()
    scale = error @ precision @ error / len(time)
    close(fit.loglik, stats.multivariate_normal.logpdf(error, cov=scale * covariance))


def test_series_run_across_shards(d, monkeypatch):
    whole = gf.gam(SMOOTH, d, rho=0.6, weights="w", offset="z")
    monkeypatch.setattr(layout, "SHARD_ROWS", 60)
    assert_same_fit(gf.gam(SMOOTH, d, rho=0.6, weights="w", offset="z"), whole, 1e-7)


def test_random_effect_within_series_keeps_its_structure(monkeypatch):
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(160), 7)
    x = rng.uniform(size=len(unit))
    d = pd.DataFrame({"unit": unit, "x": x, "y": rng.normal(np.sin(5 * x) + rng.normal(size=160)[unit])})
    monkeypatch.setattr(layout, "SHARD_ROWS", 60)

    def fit():
        return gf.gam('y ~ s(x) + s(unit, bs="re")', d, rho=0.5, ar_start=d.unit != d.unit.shift())

    structured = fit()
    assert structured._model.design.layout.eliminated
    monkeypatch.setattr("gamformula.matrix.pattern._SMALLEST_TAIL", 1000)
    assert_same_fit(structured, fit())


def test_estimate_whitens_and_is_saved(d, tmp_path):
    fit = gf.gam(SMOOTH, d, rho="estimate")
    assert fit.residuals().autocorr() > 0.3
    assert abs(fit.standardised_residuals().autocorr()) < 0.1
    assert all(gf.gam(SMOOTH, d, rho=fit.rho + step).score > fit.score for step in (-0.01, 0.01))
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert (loaded.rho, loaded.aic, str(loaded.summary())) == (fit.rho, fit.aic, str(fit.summary()))


def test_inference_takes_an_estimate_as_known(d):
    fit = gf.gam(SMOOTH, d, rho="estimate")
    known = gf.gam(SMOOTH, d, rho=fit.rho)
    close(fit.aic, known.aic + 2)
    close(fit.variance_components(), known.variance_components(), 1e-4)


@pytest.mark.parametrize("changed", [lambda y: y + 1e9, lambda y: y * 1e-12])
def test_units_do_not_matter(d, changed):
    fit, other = (gf.gam(SMOOTH, d.assign(series=y), rho="estimate") for y in (d.series, changed(d.series)))
    close([other.rho, other.edf], [fit.rho, fit.edf], 2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rho": 1}, "strictly between"),
        ({"rho": np.nan}, "strictly between"),
        ({"rho": "auto"}, '"estimate"'),
        ({"rho": 0.5, "family": "scat"}, "exponential family"),
        ({"rho": "estimate", "method": "GCV"}, "REML"),
        ({"rho": 0.5, "method": "NCV"}, "REML"),
        ({"ar_start": "first"}, "needs `rho`"),
        ({"rho": 0.5, "ar_start": "frist"}, "Did you mean 'first'"),
        ({"rho": 0.5, "ar_start": "site"}, "True or False"),
        ({"rho": 0.5, "ar_start": [True, False]}, "each of the 400 rows"),
        ({"rho": 0.5, "ar_start": np.ones(400, dtype=bool)}, "at every row"),
    ],
)
def test_bad_requests(d, arguments, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(SMOOTH, d, **arguments)


@pytest.mark.parametrize("arguments", [{"rho": 0.5}, {"method": "NCV"}])
def test_dask_is_refused(d, arguments):
    frame = pytest.importorskip("dask.dataframe").from_pandas(d, npartitions=2)
    with pytest.raises(gf.DataError, match="Dask"):
        gf.gam(SMOOTH, frame, **arguments)
