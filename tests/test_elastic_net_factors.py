"""A penalised regression that keeps a factor sparse is the one on dense columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import close, quietly

import gamformula as gf
from gamformula.models.elastic_net import frame, term_columns


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    size, levels = 400, 24
    codes = rng.integers(0, levels, size)
    codes[0] = levels  # some folds lack this level
    d = pd.DataFrame({"x": rng.normal(size=size), "far": 1e6 + rng.normal(size=size)})
    eta = 0.5 * d.x + rng.normal(0, 0.6, levels + 1)[codes]
    return d.assign(
        g=[f"g{code}" for code in codes],
        h=rng.choice(["a", "b"], size),
        mostly=np.where(np.arange(size) < 3, ["a", "b", "c", "d"] * (size // 4), "z"),
        third=2.0 * (codes == 3),
        w=rng.uniform(0.5, 2, size),
        y=eta + rng.normal(size=size),
        count=rng.poisson(np.exp(eta)),
        event=rng.binomial(1, special.expit(eta)),
    )


CASES = {
    "lasso": ("y ~ x + g + far", {}),
    "weights and offset": ("y ~ g + x + offset(x)", {"weights": "w", "alpha": 0.4}),
    "ridge": ("y ~ x + g", {"alpha": 0}),
    "own units": ("y ~ x + g", {"standardize": False, "objective": "glmnet"}),
    "alone": ("y ~ 0 + g", {}),
    "slopes": ("count ~ h + g:x", {"family": "poisson", "alpha": 0.7}),
    "crossed": ("y ~ x + g * h", {"unpenalised": "h"}),
    "empty and dependent cells": ("y ~ x + g:h", {"alpha": 0.9}),
    "binomial": ("event ~ x + g", {"family": "binomial", "unpenalised": "x"}),
    "absorbed level": ("y ~ third + g", {"unpenalised": "third"}),
    "duplicate level": ("y ~ third + g", {}),
    "dominant level": ("y ~ x + mostly", {"alpha": 0.5}),
    "no penalty": ("y ~ x + g", {"lam": 0}),
    "no penalty, dependent": ("y ~ third + g", {"lam": 0}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_sparse_factor_gives_the_dense_fit(case, data, monkeypatch):
    formula, arguments = CASES[case]
    arguments = {"alpha": 1, "folds": 3} | arguments
    dense = quietly(gf.elastic_net, formula, data, **arguments)
    expected = dense.predict(data)
    monkeypatch.setattr(term_columns, "_FEWEST_LEVELS", 0)
    monkeypatch.setattr(term_columns, "_LEVELS_EACH", 0)
    fit = quietly(gf.elastic_net, formula, data, **arguments)
    assert frame.sparse_term(fit._model.terms, ~fit._model.penalised)
    assert fit.converged
    assert fit.warnings == dense.warnings
    close(fit.predict(data), expected, 1e-6, 1e-6)
    close(fit.path, dense.path, 1e-5, 1e-5)
    if fit.cv is not None:
        close(fit.cv, dense.cv, 1e-6, 1e-6)


def test_more_levels_than_a_dense_matrix_could_hold(monkeypatch):
    rng = np.random.default_rng(1)
    codes = np.repeat(np.arange(3000), 2)
    d = pd.DataFrame({"g": pd.Categorical(codes), "y": rng.normal(size=len(codes))})
    asked = []
    monkeypatch.setattr(frame, "check_memory", lambda floats, _: asked.append(floats))
    fit = gf.lasso("y ~ 0 + g", d, lam=1e-4, standardize=False)
    means = d.y.to_numpy().reshape(-1, 2).mean(axis=1)
    close(fit.coef, np.sign(means) * np.maximum(np.abs(means) - 1e-4 * 3000, 0), 1e-8, 1e-8)
    assert max(asked) < 10 * len(d)
