"""The set-up of a model without its fit."""

from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from audit import sparse_storage
from support import answers, close, quietly

import gamformula as gf

R = answers("model_matrices")
NEW = pd.DataFrame({"x": [0.2, 0.9], "z": [0.5, 0.1]})
CHAIN = {f"r{k}": [f"r{j}" for j in (k - 1, k + 1) if 0 <= j < 24] for k in range(24)}


def solved(model, sp):
    """Minimise the weighted sum of squares plus the penalty."""
    weighted = model.X.T * model.weights
    return np.linalg.solve(weighted @ model.X + model.total_penalty(sp), weighted @ (model.y - model.offset))


@pytest.mark.parametrize("case", R)
def test_matrices_are_mgcvs(data, case):
    theirs = R[case]
    model = gf.model_matrices(data=data, **theirs["arguments"])
    close(model.X[:5], theirs["X"], atol=1e-7)
    for ours, matrix in zip(model.penalties.values(), theirs["S"], strict=True):
        close(ours, matrix, atol=1e-7)
    assert list(model.ranks) == theirs["ranks"]
    if "new" in theirs:
        close(model.matrix(NEW), theirs["new"], atol=1e-7)
        assert model.y is None
        return
    assert list(model.X.columns) == theirs["names"]
    assert list(model.penalties) == theirs["sp"]
    assert [model.X.columns.get_loc(own.columns[0]) + 1 for own in model.penalties.values()] == theirs[
        "first"
    ]


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("s(x) + g * w + cc(hour) + offset(u)", {"weights": "w", "offset": "v"}),
        ("s(x, k=5) + s(z, k=5) + te(x, z, k=4)", {}),
        ("t2(x, z, k=4) + ti(u, v, k=3)", {}),
        ("s(x, id=1) + s(z, id=1) + s(u, fx=TRUE, k=4) + s(v, sp=c(0.3, 2))", {"select": True}),
        ("g + s(x, by=g, k=5) + s(z, by=w, k=5)", {}),
        ("s(x, bs='ad', k=20, m=3) + s(z, sp=0, k=4)", {}),
        ("s(x, g, bs='fs', k=5) + s(z, h, bs='sz', k=5)", {}),
        ("s(x) + s(site, w, bs='re') + (u || site)", {}),
        ("x + s(x) + u + I(2 * u)", {}),
        ("s(x, bs='cr') + s(I(2 * x), bs='ps')", {}),
        ("s(x) + g + w", {"paraPen": {"g": [np.eye(2), np.ones((2, 2))], "w": [[1]]}}),
        ("s(x) + s(region, bs='mrf')", {"neighbours": {"region": CHAIN}}),
        ("s(x) + s(region, bs='mrf') + (1 | unit)", {"neighbours": {"region": CHAIN}, "sparse": True}),
        ("s(x) + region + g", {"paraPen": {"g": np.eye(2)}, "sparse": True}),
    ],
)
def test_a_solve_by_hand_gives_the_fit(data, terms, options):
    data["region"] = [f"r{hour}" for hour in data["hour"]]
    data.loc[::11, "x"] = np.nan
    options = dict(options)
    with sparse_storage() if options.pop("sparse", False) else nullcontext():
        fit = quietly(gf.gam, f"y ~ {terms}", data, **options)
        model = quietly(gf.model_matrices, f"y ~ {terms}", data, **options)
    errors = np.sqrt(np.diag(fit.cov().fillna(1)))
    close((solved(model, fit.sp) - fit.coef.fillna(0)) / errors, 0, atol=1e-3)
    pd.testing.assert_frame_equal(model.X, fit.predict(type="lpmatrix"), atol=1e-9)
    assert [name for names in model.terms.values() for name in names] == list(fit.coef.index)
    assert list(model.sp.index) == list(fit.sp.index)
    for name, penalty in model.penalties.items():
        assert model.ranks[name] == np.linalg.matrix_rank(penalty, rtol=1e-11, hermitian=True)


def test_a_binomial_fit_has_a_zero_penalised_score(data):
    formula = "cbind(wins, trials - wins) ~ s(x) + g"
    fit, model = gf.gam(formula, data, "binomial"), gf.model_matrices(formula, data, "binomial")
    close(model.weights, data["trials"])
    score = model.X.T @ (model.weights * (model.y - fit.fitted))
    close(score, model.total_penalty(fit.sp) @ fit.coef, atol=1e-4)


def test_each_predictor_has_its_columns_and_offset(data):
    formulas = ["y ~ s(x, k=4)", "~ g + offset(u)", "1 + 2 ~ z - 1"]
    fit, model = gf.gam(formulas, data, "gaulss"), gf.model_matrices(formulas, data, "gaulss")
    links = np.column_stack([model.X[own] @ fit.coef[own] for own in model.predictors])
    close(links + model.offset, fit.predict(type="link"), atol=1e-10)


def test_a_survival_response_keeps_its_columns(data):
    model = gf.model_matrices("Surv(size, yes) ~ s(x, k=4) + g", data, "cox.ph")
    pd.testing.assert_frame_equal(model.y, data[["size", "yes"]], check_dtype=False)
    assert "(Intercept)" not in model.X


def test_no_response_is_needed_whatever_the_columns(data):
    data.loc[0, "y"], data.loc[1, "g"] = np.nan, None
    model = gf.model_matrices("~ g + s(x, k=4)", data)
    pd.testing.assert_frame_equal(model.X.iloc[1:, :3], gf.model_matrices("y ~ g", data).X)
    assert list(gf.model_matrices("~ .", data[["x", "z"]]).terms) == ["(Intercept)", "x", "z"]
    assert gf.model_matrices("~ X - 1", {"note": [1], "X": np.eye(3)}).X.shape == (3, 3)
    assert gf.model_matrices("~ 1", data[["y"]]).X.shape == (len(data), 1)


def test_whole_bases_come_with_the_constraints_that_identify_them(data):
    formula = "y ~ s(x, bs='cr') + s(z)"
    fit, model = gf.gam(formula, data), gf.model_matrices(formula, data, absorb_cons=False)
    assert model.X.shape[1] == 21
    assert len(model.constraints) == 2
    close(model.X @ solved(model, fit.sp), fit.fitted, atol=1e-7)


def test_new_rows_keep_their_index_and_gaps(data):
    model = gf.model_matrices("y ~ s(x) + poly(z, 2) + offset(u)", data)
    new = data.loc[[7, 3, 5], ["x", "z"]]
    new.loc[3, "z"] = np.nan
    expected = model.X.loc[[7, 5]].reindex(new.index)
    pd.testing.assert_frame_equal(model.matrix(new), expected)
    with pytest.warns(gf.ModelWarning, match="outside"):
        model.matrix(new.assign(x=9.0))


@pytest.mark.parametrize("formula", ["y ~ s(x) + g", "~ s(x) + g"])
def test_dask_gives_the_penalties_and_a_lazy_matrix(data, formula):
    frame = dd.from_pandas(data, npartitions=3)
    lazy, model = gf.model_matrices(formula, frame), gf.model_matrices(formula, data)
    close(lazy.penalties["s(x)"], model.penalties["s(x)"], atol=1e-8)
    close(lazy.matrix(frame).compute(), model.X, atol=1e-8)
    with pytest.raises(gf.DataError, match=r"on Dask.*matrix\(data\)"):
        _ = lazy.X


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (x | site)", "no weighted sum of fixed matrices"),
        ('y ~ s(x, shape="increasing")', "set of inequalities"),
        ("y ~ s(x, df=4)", "depends on the weights"),
        ("y ~ lo(x)", "depends on the weights"),
        ('y ~ s(x, k="auto")', "chosen by fitting"),
    ],
)
def test_terms_without_fixed_penalties_are_refused(data, formula, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.model_matrices(formula, data)


def test_the_total_penalty_needs_every_smoothing_parameter(data):
    model = gf.model_matrices("y ~ s(x, sp=2) + s(z)", data)
    with pytest.raises(gf.FormulaError, match=r"needs a value of zero or more for 's\(z\)'"):
        model.total_penalty()
    own = model.terms["s(x)"]
    close(model.total_penalty({"s(z)": 1}).loc[own, own], 2 * model.penalties["s(x)"])


def test_a_smoothing_parameter_of_zero_keeps_its_penalty(data):
    formula = "y ~ te(x, z, sp=c(0, 2))"
    model, free = gf.model_matrices(formula, data), gf.model_matrices("y ~ te(x, z)", data)
    assert list(model.sp) == [0, 2]
    for name in model.sp.index:
        close(model.penalties[name], free.penalties[name])
    close(solved(model, None), quietly(gf.gam, formula, data).coef, 1e-6)
