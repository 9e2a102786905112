"""The algebra that uses a wide model's structure agrees with the plain computation."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from support import close, quietly

import gamformula as gf
from gamformula.fit import basins
from gamformula.fit.line import Line
from gamformula.fit.ranges import Ranges
from gamformula.inference import posterior
from gamformula.linalg import NotPositiveDefinite
from gamformula.matrix import Full, full, root_variance
from gamformula.matrix.arrow import ArrowCholesky


def grouped(levels, rows_each, seed=0):
    rng = np.random.default_rng(seed)
    (x, z), level = rng.random((2, levels * rows_each)), rng.integers(0, levels, levels * rows_each)
    mean = np.sin(5 * x) + z**2 + rng.normal(0, 0.5, levels)[level] * x**2
    columns = {"x": x, "z": z, "g": pd.Categorical(level), "h": pd.Categorical(rng.integers(0, 8, len(x)))}
    return pd.DataFrame(columns).assign(y=rng.normal(mean), count=rng.poisson(np.exp(mean)))


def arrow(widths, border):
    """Return a positive definite matrix of shuffled blocks and a border."""
    rng = np.random.default_rng(0)
    root = linalg.block_diag(*(rng.normal(size=(3 * width + 3, width)) for width in widths))
    root = np.hstack([root, rng.normal(size=(len(root), border))])
    root = root[:, rng.permutation(root.shape[1])]
    return root.T @ root


@pytest.mark.parametrize(
    ("widths", "border"),
    [([9] * 12, 7), ([3, 4, 2, 1] * 10, 5), ([4] * 20, 0), ([1] * 60, 2), ([33, 40] * 3, 3)],
)
def test_blocks_with_a_border_factorise_as_the_whole_does(widths, border, monkeypatch):
    matrix = arrow(widths, border)
    right = np.random.default_rng(1).normal(size=(len(matrix), 3))
    factor = ArrowCholesky.find(matrix)
    close(factor.log_determinant, np.linalg.slogdet(matrix)[1], 1e-12)
    close(factor.inverse(), np.linalg.inv(matrix), 0, 1e-12)
    for columns in (right, right[:, 0], right[:, :0]):
        close(factor.solve(columns), np.linalg.solve(matrix, columns), 0, 1e-12)
    monkeypatch.setattr(full, "SMALLEST_ARROW", 1)
    for spoiled in (-1, 0, np.nan, np.inf):
        matrix[5, 5] = spoiled
        with pytest.raises(NotPositiveDefinite), np.errstate(all="ignore"):
            Full(matrix).factorise()


def test_matrices_without_blocks_are_factorised_whole():
    band = 3 * np.eye(60) + np.eye(60, k=1) + np.eye(60, k=-1)
    for matrix in (band, arrow([60], 0), arrow([2] * 15, 30)):
        assert ArrowCholesky.find(matrix) is None


@pytest.mark.parametrize(
    ("response", "family", "method"), [("y", "gaussian", "ML"), ("count", "poisson", "REML")]
)
def test_by_levels_fit_alike_by_blocks(response, family, method, monkeypatch):
    d, formula = grouped(12, 60), f"{response} ~ g + s(x, by=g, k=6) + s(z, k=4)"
    whole = quietly(gf.gam, formula, d, family, method=method)
    expected = [whole.score, whole.aic]
    monkeypatch.setattr(full, "SMALLEST_ARROW", 1)
    fit = quietly(gf.gam, formula, d, family, method=method)
    assert ArrowCholesky.find(fit._state.model.posterior.hessian.toarray())
    close([fit.score, fit.aic], expected, 1e-7)
    close(fit.predict(se=True), whole.predict(se=True), 1e-4, 1e-5)


@pytest.mark.parametrize(("count", "rank", "size"), [(30, 3, 110), (3, 60, 70), (1, 2, 4)])
def test_the_variance_of_a_root_is_the_sum_over_pairs(count, rank, size):
    rng = np.random.default_rng(0)
    whitened, spread = rng.normal(size=(count, rank, size)), rng.normal(size=(count, count))
    squares = whitened.mT @ whitened
    triangles = (np.triu(squares) + np.triu(squares, 1)) / 2
    moves = np.tensordot(spread.T, triangles, 1)
    close(root_variance(list(whitened), spread @ spread.T), (moves @ moves.mT).sum(axis=0), 1e-9, 1e-7)


TERMS = [
    "s(x) + s(z)",
    "te(x, z)",
    's(x, bs="ad", k=20, m=4)',
    's(x) + s(g, x, bs="sz", k=5)',
    's(g, x, bs="sz", k=4) + s(h, z, bs="sz", k=4) + (z | h)',
]


@pytest.mark.parametrize("terms", TERMS)
def test_the_corrected_covariance_is_that_of_differences(terms, monkeypatch):
    d = grouped(6, 60)
    closed = quietly(gf.gam, f"y ~ {terms}", d).predict(se=True, unconditional=True)
    monkeypatch.setattr(posterior, "_dense_multiple", lambda *_: None)
    close(closed, quietly(gf.gam, f"y ~ {terms}", d).predict(se=True, unconditional=True), 1e-5)


@pytest.mark.parametrize("terms", TERMS[2:])
def test_traces_along_directions_are_those_of_the_matrices(terms):
    rng = np.random.default_rng(0)
    penalty = quietly(gf.gam, f"y ~ {terms}", grouped(6, 60))._state.model.posterior.penalty
    x = rng.normal(size=penalty.count)
    total, identity = penalty.at(x), np.eye(penalty.size)
    first, second = (root @ root.T for root in rng.normal(size=(2, penalty.size, penalty.size)))
    derivatives = np.array([own @ identity for own in total.derivatives])
    expected = np.einsum("jab,kba->jk", first @ derivatives, second @ derivatives)
    close(total.pair_traces(Full(first), Full(second)), expected, 1e-9, 1e-12 * np.abs(expected).max())

    kept = np.ix_(penalty.penalised, penalty.penalised)
    here = total.log_determinant()
    close(here.value, np.linalg.slogdet((total.matrix @ identity)[kept])[1], 1e-9)
    for j, step in enumerate(1e-5 * np.eye(len(x))):
        up, down = penalty.at(x + step).log_determinant(), penalty.at(x - step).log_determinant()
        close(here.gradient[j], (up.value - down.value) / 2e-5, 1e-5, 1e-6)
        close(here.hessian[j], (up.gradient - down.gradient) / 2e-5, 1e-5, 1e-6)


@pytest.mark.parametrize("method", ["REML", "GCV"])
def test_a_scan_is_accurate_from_a_curve_that_was_penalised_away(method):
    fit = quietly(gf.gam, 'y ~ s(x) + s(g, x, bs="sz")', grouped(8, 100), method=method)
    best, steps = fit._state.resumable.iterate, np.arange(0.0, -28.0, -3.0)
    surrogate, solution = best.surrogate, best.surrogate.solve(best.x)
    assert np.ptp(best.x) > 15
    for j, axis in enumerate(np.eye(len(best.x))):
        scanned = surrogate.along(Line(solution, solution.total_penalty.multiple(j, 500), np.exp(steps)))
        direct = np.array([surrogate(best.x + step * axis).value for step in steps])
        close(scanned - scanned[0], direct - direct[0], 0.01, 0.05)


@pytest.mark.parametrize(("working", "is_alike", "restarts"), [(10, False, 1), (30, False, 0), (30, True, 1)])
def test_a_penalty_is_restored_against_a_crowd_only_if_one_is_like_it(working, is_alike, restarts):
    log_sp = np.append(15.0, np.zeros(working))
    coupled = ~np.eye(len(log_sp), dtype=bool)
    alike = ~coupled
    alike[0, 1] = alike[1, 0] = is_alike
    ranges = Ranges(*np.outer([-20, 0, 20], np.ones(len(log_sp))))
    assert len(list(basins._restore_and_raise_others(log_sp, ranges, coupled, alike))) == restarts
