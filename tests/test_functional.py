"""Smooths of matrix covariates, summed along each row (reference/hierarchical.R)."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from smooth_checks import assert_agrees_with_mgcv, assert_predicts_consistently, assert_same_on_dask
from support import answers, assert_same_fit, close, simulated

import gamformula as gf
from gamformula.design import functional

CASES = [name for name in answers("hierarchical") if name.startswith("matrix")]
WEIGHTED = "y ~ s(X, by=L) + g"


def arrays():
    data = simulated()
    weights = data[["v", "w", "exposure"]].to_numpy(copy=True)
    return dict(data.items()) | {
        "X": data[["x", "z", "u"]].to_numpy(copy=True),
        "L": weights,
        "P": weights / weights.sum(axis=1, keepdims=True),
        "Lag": np.tile(np.arange(8), (len(data), 1)),
        "Past": np.column_stack([np.roll(data.x, lag) for lag in range(8)]),
    }


def frame():
    return pd.DataFrame({name: list(values) for name, values in arrays().items()})


@cache
def fitted(name):
    return gf.gam(data=arrays(), **answers("hierarchical")[name]["arguments"])


@pytest.mark.parametrize("name", CASES)
def test_against_mgcv(name, tmp_path):
    r = answers("hierarchical")[name]
    assert_agrees_with_mgcv(fitted(name), frame().head(12), r)
    close(fitted(name).sp, r["sp"], 0.01)
    assert_predicts_consistently(fitted(name), arrays(), tmp_path)


def test_every_way_to_give_a_matrix(monkeypatch):
    monkeypatch.setattr(functional, "_RUN_NUMBERS", 1000)
    lists = frame().assign(X=arrays()["X"].tolist())
    for data in (frame(), lists, arrays() | {"X": simulated()[["x", "z", "u"]]}):
        assert_same_fit(gf.gam(WEIGHTED, data), fitted("matrix_weighted"))
    bound = gf.gam("y ~ s(cbind(x, z, u), by=cbind(v, w, exposure)) + g", simulated())
    assert_same_fit(bound, fitted("matrix_weighted"))


@pytest.mark.parametrize("formula", [WEIGHTED, "y ~ s(X, by=P)", "y ~ s(cbind(x, z))"])
def test_dask(formula):
    assert_same_on_dask(formula, frame())


def test_vectors_give_the_smooth_that_is_summed():
    fit, data = fitted("matrix_weighted"), arrays()
    each = [fit.predict(data | {"X": data["X"][:, j], "L": data["L"][:, j]}, type="terms") for j in range(3)]
    close(sum(each)["s(X):L"], fit.predict(type="terms")["s(X):L"], atol=1e-9)


def test_a_vector_is_repeated_beside_a_matrix():
    repeated = gf.gam("y ~ te(X, cbind(v, v, v), by=cbind(w, w, w), k=4)", arrays())
    assert_same_fit(gf.gam("y ~ te(X, v, by=w, k=4)", arrays()), repeated, 1e-3)


def test_by_a_factor_fits_each_level_apart():
    data = frame()
    together = gf.gam('y ~ h + s(X, by=h, bs="cr", k=4, fx=TRUE)', data, knots={"X": [0, 0.3, 0.6, 1]})
    alone = gf.gam('y ~ s(X, bs="cr", k=4, fx=TRUE)', data[data.h == "yes"], knots={"X": [0, 0.3, 0.6, 1]})
    close(together.fitted[data.h == "yes"], alone.fitted)


def test_signals_that_sum_to_zero_fit_without_a_warning():
    data = arrays()
    data["Past"] -= data["Past"].mean(axis=1, keepdims=True)
    assert len(gf.gam("y ~ s(Lag, by=Past, k=6)", data).coef) == 6


def test_missing_values():
    data = frame()
    data["X"] = [None, np.array([0.5, np.nan, 0.5]), [0.5, None, 0.5], *data["X"][3:]]
    fit = gf.gam(WEIGHTED, data)
    assert_same_fit(fit, gf.gam(WEIGHTED, data[3:]))
    assert fit.predict(data).isna().tolist() == [True] * 3 + [False] * 397
    assert fit.predict(data.head(1)).isna().all()
    close(fit.predict(data.iloc[5]), fit.fitted[5])


def test_a_matrix_as_a_parametric_term():
    fit = gf.lm("y ~ X", arrays())
    assert list(fit.coef.index) == ["(Intercept)", "X1", "X2", "X3"]
    close(fit.coef, gf.lm("y ~ x + z + u", simulated()).coef)


def test_new_data_is_checked():
    fit = fitted("matrix_sum")
    with pytest.raises(gf.DataError, match="2 columns, but it had 3"):
        fit.predict({"X": np.full((4, 2), 0.5)})
    with pytest.warns(gf.ModelWarning, match="X has values such as 9"):
        fit.predict({"X": [[0.5, 9, 0.5]]})


@pytest.mark.parametrize(
    ("formula", "change", "error", "message"),
    [
        ("y ~ s(X, by=Past)", {}, gf.DataError, "X has 3, Past has 8"),
        ('y ~ s(g, bs="re", by=L)', {}, gf.FormulaError, "L is a matrix"),
        ('y ~ s(g, X, bs="sz")', {}, gf.FormulaError, "X is a matrix"),
        ("y ~ s(x) + offset(X)", {}, gf.FormulaError, "one column is needed"),
        ("y ~ s(X)", {"X": [[1, 2]] * 399 + [[1]]}, gf.DataError, "2 in row 0 and 1 in row 399"),
        ("y ~ s(X)", {"X": [["a", "b"]] * 400}, gf.DataError, "not rows of numbers"),
        ("y ~ s(X)", {"X": np.zeros((400, 2, 2))}, gf.DataError, "a vector or a matrix"),
        ("y ~ s(X)", {"X": np.full((400, 2), np.inf)}, gf.DataError, "inf"),
    ],
)
def test_refusals(formula, change, error, message):
    with pytest.raises(error, match=message):
        gf.gam(formula, arrays() | change)


def test_only_a_smooth_sums():
    with pytest.raises(gf.FormulaError, match="one column is needed"):
        gf.loess("y ~ X", arrays())
    with pytest.raises(gf.DataError, match="one number is needed"):
        gf.gam("y ~ s(x)", arrays(), weights="L")
