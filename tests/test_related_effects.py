"""Random effects with known precision matrices, and of several factors that share their levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

P = np.linalg.inv(0.6 ** abs(np.subtract.outer(range(12), range(12))))
DIFFERENCES = np.diff(np.eye(12), 2, axis=0)
ORDER = np.random.default_rng(0).permutation(12)
ENV = {
    "P": P,
    "R": DIFFERENCES.T @ DIFFERENCES,
    "A": np.diag([1, 0] * 6),
    "B": np.diag([0, 1] * 6),
    "low": np.diag([1] * 6 + [0] * 6),
    "high": np.diag([0] * 6 + [1] * 6),
    "labelled": pd.DataFrame(P).iloc[ORDER, ::-1],
}
CASES = {
    "one": 'y ~ s(z) + s(band, bs="re", xt=list(S=list(P), rank=12))',
    "counts": 'count ~ z + s(band, bs="re", xt=list(S=list(P)))',
    "two": 'y ~ s(band, bs="re", xt=list(S=list(A, B), rank=c(6, 6)))',
    "halves": 'y ~ s(band, bs="re", xt=list(S=list(low, high)))',  # with an optimum for each half
    "overlapping": 'y ~ s(band, bs="re", xt=list(S=list(P, R)))',
    "singular": 'y ~ s(band, bs="re", xt=list(S=list(R), rank=10)) - 1',
    "slopes": 'y ~ s(factor(band), w, bs="re", xt=list(S=labelled))',
    "by": 'y ~ g + s(band, by=g, bs="re", xt=list(S=list(P)))',
    "given": 'y ~ s(band, bs="re", sp=30, xt=list(S=list(P)))',
    "margin": 'y ~ te(band, z, bs=c("re", "cr"), xt=list(list(S=list(P)), NULL))',
    "absent": 'y ~ s(patchy, bs="re", xt=list(S=list(labelled)))',
    "members": 'y ~ s(cbind(band, other), bs="re")',
    "contests": 'yes ~ s(cbind(band, other), by=cbind(1, -w), bs="re")',
    "related_members": 'y ~ s(cbind(band, other), by=cbind(1, -w), bs="re", xt=list(S=list(P)))',
}
FAMILIES = {"count": "poisson", "yes": "binomial", "y": "gaussian"}


def table():
    data = simulated()
    return data.assign(band=data.x * 12 // 1, patchy=data.x * 6 // 1 * 2, other=data.z * 12 // 1)


def fitted(formula, data=None, **env):
    family = FAMILIES[formula.split()[0]]
    return gf.gam(formula, table() if data is None else data, family, env=ENV | env)


@pytest.mark.parametrize("name", CASES)
def test_fits_are_mgcvs(name):
    fit, theirs = fitted(CASES[name]), answers("related")[name]
    link = fit.predict(type="link", se=True).iloc[::10]
    close((link["fit"] - theirs["link"]) / theirs["se"], 0, atol=0.01)
    close(link["se"], theirs["se"], 2e-3)
    close(fit.edf, theirs["edf"], 2e-3)


@pytest.mark.parametrize(
    "name", ["one", "counts", "two", "halves", "singular", "absent", "contests", "related_members"]
)
def test_variances_and_tests_are_mgcvs(name):
    fit, theirs = fitted(CASES[name]), answers("related")[name]
    close(fit.sp, theirs["sp"], 5e-3)
    close(fit.variance_components()["std_dev"], theirs["sd"], 5e-3)
    close(fit.summary().smooths["p_value"], theirs["p"], 0.02, 1e-5)


def test_levels_without_data_borrow_from_their_relatives():
    fit, theirs = fitted(CASES["absent"]), answers("related")["absent"]["coef"]
    close(fit.predict({"patchy": np.arange(12)}), theirs[0] + np.array(theirs[1:]), 0, 1e-4)
    assert len(fit.effect("s(patchy)")) == 12
    with pytest.warns(gf.ModelWarning, match="never saw"):
        close(fit.predict({"patchy": [12]}), theirs[0], 0, 1e-4)


def test_an_independent_effect_can_share_the_factor():
    both = CASES["absent"] + ' + s({}, bs="re", sp=5)'
    data = table().assign(copy=lambda rows: rows.patchy)
    shared, apart = fitted(both.format("patchy")), fitted(both.format("copy"), data)
    assert_same_fit(shared, apart)
    new = {"patchy": [3], "copy": [3]}
    close(shared.predict(new), quietly(apart.predict, new), 1e-5)


@pytest.mark.parametrize(
    "matrix", [sparse.csr_array(P), P.tolist(), ENV["labelled"].rename(index=str), 1e9 * P]
)
def test_forms_of_the_matrix_agree(matrix):
    assert_same_fit(fitted(CASES["counts"], P=matrix), fitted(CASES["counts"]))


def test_a_constant_that_no_penalty_touches_goes_to_the_intercept():
    beside = quietly(fitted, CASES["singular"].removesuffix(" - 1"))
    assert_same_fit(beside, fitted(CASES["singular"]))


def test_members_need_not_have_the_same_levels():
    data = table()
    data[["patchy", "other"]] = "t" + data[["patchy", "other"]].astype(str)
    first, second = (
        fitted(f'y ~ s(cbind({pair}), bs="re")', data) for pair in ("patchy, other", "other, patchy")
    )
    assert_same_fit(first, second)
    effects = first.effect("s(cbind(patchy, other))").set_index("patchy")["estimate"]
    close(
        first.predict({"patchy": ["t1.0"], "other": ["t2.0"]}),
        first.coef.iloc[0] + effects[["t1.0", "t2.0"]].sum(),
    )
    with pytest.warns(gf.ModelWarning, match="never saw: 't99'"):
        close(first.predict({"patchy": ["t99"], "other": ["t2.0"]}), first.coef.iloc[0] + effects["t2.0"])


def test_a_new_member_has_one_value_in_every_column():
    fit = fitted('y ~ s(cbind(band, other), by=cbind(1, -w), bs="re") - 1')
    new = {"band": [20, 21, 20, 3], "other": [21, 20, 22, 20], "w": [1, 1, 0, 1]}
    draws = quietly(fit.sample, new, draws=4000, seed=0).to_numpy()
    close(draws[0], -draws[1])
    close(draws[0].var() / draws[2].var(), 2, 0.15)
    assert np.corrcoef(draws[2], draws[3])[0, 1] < -0.8
    table = quietly(fit.predict, new, interval="prediction")
    widths = (table["upper"] - table["lower"]).to_numpy()
    assert widths[0] > widths[2]


def test_a_new_level_does_not_depend_on_which_comes_first():
    uneven = pd.DataFrame(P * np.outer(*[np.geomspace(0.3, 3, 12)] * 2))
    backwards = table().assign(band=lambda rows: pd.Categorical(rows.band, np.arange(11.0, -1, -1)))
    formula = 'y ~ s(band, bs="re", xt=list(S=list(P)))'
    fits = (fitted(formula, data, P=uneven) for data in (table(), backwards))
    first, second = (quietly(fit.predict, {"band": [30]}, interval="prediction") for fit in fits)
    close(first, second, 1e-4)


@pytest.mark.parametrize("dtype", [int, str, object])
def test_a_matrix_of_levels_is_its_columns(dtype, tmp_path):
    data = table()
    codes = data[["patchy", "other"]].to_numpy(int)
    pair = codes if dtype is int else np.char.add("t", codes.astype(str)).astype(dtype)
    given = {"y": data.y, "pair": pair, "L": np.column_stack([np.ones(len(data)), -data.w])}
    fit = gf.gam('y ~ s(pair, by=L, bs="re")', given)
    assert_same_fit(fit, fitted('y ~ s(cbind(patchy, other), by=cbind(1, -w), bs="re")'))
    effects = fit.effect("s(pair):L")
    assert len(effects) == 12
    fit.save(tmp_path / "model")
    swapped = {"pair": pair[:, ::-1], "L": given["L"][:, ::-1]}
    close(gf.load(tmp_path / "model").predict(swapped), fit.fitted)
    with pytest.raises(gf.DataError, match="3 columns"):
        fit.predict({"pair": pair[:, [0, 1, 1]], "L": given["L"]})


def test_a_matrix_of_levels_is_refused_elsewhere():
    data = simulated()
    given = {"y": data.y, "x": data.x, "pair": data[["g", "h"]].to_numpy()}
    with pytest.raises(gf.DataError, match="random effect"):
        gf.gam("y ~ pair", given)
    with pytest.raises(gf.DataError, match="matrix of levels"):
        gf.gam("y ~ x", given, weights="pair")
    with pytest.raises(gf.FormulaError, match="matrix of levels"):
        gf.gam('y ~ x + s(pair, bs="re")', given).means({"x": [0.5]}, over="grid")


@pytest.mark.parametrize("name", ["absent", "overlapping", "by", "related_members"])
def test_they_answer_everything(name, tmp_path):
    data, fit = table(), fitted(CASES[name])
    fit.save(tmp_path / "model")
    again = gf.load(tmp_path / "model")
    assert str(again.summary()) == str(fit.summary())
    close(again.predict(data), fit.fitted)
    column = "patchy" if name == "absent" else "band"
    close(fit.means({column: [3]})["estimate"], fit.predict(data.assign(**{column: 3})).mean())
    parted = fitted(CASES[name], pytest.importorskip("dask.dataframe").from_pandas(data, 3))
    close(parted.predict(data), fit.fitted, 0, 1e-5)


@pytest.mark.parametrize(
    ("xt", "matrix", "message"),
    [
        ("S=list(M)", np.eye(11), "11 rows.*12 levels.*DataFrame"),
        ("S=list(M)", np.ones((12, 3)), "square"),
        ("S=list(M)", np.triu(P), "symmetric"),
        ("S=list(P, M)", P - np.eye(12), "matrix 2 of S.*negative eigenvalue"),
        ("S=list(M)", 0 * P, "all zeros"),
        ("S=list(M)", pd.DataFrame(P).iloc[1:, 1:], "levels '0'"),
        ("S=list(M)", "P", "matrix of numbers"),
        ("S=list(M), rank=11", P, "rank 12, not 11"),
        ("S=list(M), rank=c(6, 6)", P, "2 entries"),
        ("rank=12", P, "needs the precision"),
    ],
)
def test_unsuitable_matrices(xt, matrix, message):
    with pytest.raises((gf.DataError, gf.FormulaError), match=message):
        fitted(f'y ~ s(band, bs="re", xt=list({xt}))', M=matrix)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cbind(band, x)", r"factor\(x\)"),
        ("cbind(band, other), by=cbind(x, z, w)", "3 columns"),
        ("cbind(band, other), x", "no other variable"),
        ("band, by=cbind(x, z)", "a factor for each"),
        ("cbind(patchy, band), xt=list(S=P)", "DataFrame"),
    ],
)
def test_unsuitable_members(term, message):
    with pytest.raises((gf.DataError, gf.FormulaError), match=message):
        fitted(f'y ~ s({term}, bs="re")')
