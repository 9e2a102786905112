"""Quantile regression: against known quantiles and their asymptotic errors, and on awkward input."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import central_difference, close, simulated

import gamformula as gf
from gamformula.families import Quantile, Response


def fitted(data, formula="y ~ s(x) + g", probability=0.9, **arguments):
    return gf.gam(formula, data, family=Quantile(probability), **arguments)


@pytest.fixture(scope="module")
def fit():
    return fitted(simulated())


def test_derivatives():
    rng = np.random.default_rng(0)
    response = Response(rng.normal(size=5), rng.uniform(1, 2, 5), extra=rng.uniform(1, 2, (5, 2)))
    family, eta = Quantile(0.8).calibrated(rng.normal(size=99), np.ones(99), 10), rng.normal(size=5)

    def slope(part):
        return central_difference(
            lambda at: family.derivatives(response, at[:, None])[part].ravel(), eta
        ).diagonal()

    _, score, information = family.derivatives(response, eta[:, None])
    close(score.ravel(), -slope(0) / 2, 1e-5)
    close(information.ravel(), -slope(1), 1e-5, 1e-9)
    close(family.information_gradient(response, eta[:, None]).ravel(), slope(2), 1e-5, 1e-9)


@pytest.mark.parametrize("probability", [0.1, 0.5, 0.9])
def test_each_group_gets_its_quantile_and_standard_error(probability):
    noise, rows, scales = stats.gamma(2), 4000, np.array([1.0, 10.0])
    y = np.repeat(scales, rows) * noise.rvs(2 * rows, random_state=1)
    fit = fitted(pd.DataFrame({"y": y, "g": np.repeat(["a", "b"], rows)}), "y ~ g", probability)
    ours, truth = fit.predict({"g": ["a", "b"]}, se=True), noise.ppf(probability)
    errors = scales * np.sqrt(probability * (1 - probability) / rows) / noise.pdf(truth)
    close(ours["se"], errors, 0.2)
    close((ours["fit"] - np.quantile(y.reshape(2, rows), probability, axis=1)) / errors, 0, atol=1)


def test_intervals_cover_under_skewed_heteroscedastic_noise():
    covered, below, noise = [], [], stats.gamma(2)
    for seed in range(10):
        x = (rng := np.random.default_rng(seed)).uniform(size=800)
        y = np.sin(6 * x) + (0.2 + x) * noise.rvs(800, random_state=rng)
        band = fitted({"x": x, "y": y}, "y ~ s(x)", 0.75).predict(interval="confidence")
        truth = np.sin(6 * x) + (0.2 + x) * noise.ppf(0.75)
        covered.append(((band["lower"] < truth) & (truth < band["upper"])).mean())
        below.append((y < band["fit"]).mean())
    assert 0.88 < np.mean(covered) < 0.995
    close(below, 0.75, atol=0.015)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e12), (0, 1e-12), (0, -1)])
def test_units_do_not_matter(shift, factor, fit):
    data = simulated()
    moved = fitted(data.assign(y=shift + factor * data["y"]), probability=0.9 if factor > 0 else 0.1)
    ours, theirs = moved.predict(se=True), fit.predict(se=True)
    close((ours["fit"] - shift) / factor, theirs["fit"], atol=1e-4)
    close(ours["se"] / abs(factor), theirs["se"], 1e-3)


def test_offsets_and_the_size_of_weights(fit):
    data = simulated()
    moved = fitted(data.assign(y=data["y"] + 50 * data["z"]), "y ~ s(x) + g + offset(50 * z)", weights=1e4)
    close(moved.fitted - 50 * data["z"], fit.fitted, atol=1e-3)
    close(moved.predict(se=True)["se"], fit.predict(se=True)["se"], 1e-3)


def test_a_wild_response_moves_little(fit):
    data = simulated()
    data.loc[(data["y"] - fit.fitted).idxmax(), "y"] = 1e9
    close((fitted(data).fitted - fit.fitted) / fit.predict(se=True)["se"], 0, atol=0.5)


def test_noise_free_data_just_fits():
    data = simulated()
    close(fitted(data.assign(y=2 * data["x"])).fitted, 2 * data["x"], atol=1e-5)


def test_saving(fit, tmp_path):
    fit.save(tmp_path / "quantile")
    loaded = gf.load(tmp_path / "quantile")
    pd.testing.assert_frame_equal(loaded.predict(simulated(), se=True), fit.predict(simulated(), se=True))
    assert "quantile(0.9)" in str(loaded.summary())


def test_dask_gives_the_same_fit():
    frame, data = pytest.importorskip("dask.dataframe"), simulated()
    ours, theirs = fitted(frame.from_pandas(data, 2), "y ~ x"), fitted(data, "y ~ x")
    close(ours.predict(data, se=True), theirs.predict(data, se=True), 1e-5)


def test_row_order_does_not_matter(fit):
    data = simulated()
    close(fitted(data.iloc[::-1]).fitted.sort_index(), fit.fitted, atol=1e-4)


def test_too_few_rows_in_the_tail():
    with pytest.warns(gf.ModelWarning, match="only about 5 of the 50 rows"):
        fitted(simulated()[:50], "y ~ x")


@pytest.mark.parametrize("probability", [0, 1, 90, "0.9", [0.1, 0.9], np.nan])
def test_the_probability_is_checked(probability):
    with pytest.raises(gf.FormulaError, match="between 0 and 1"):
        Quantile(probability)
