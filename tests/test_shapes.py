"""Shape-constrained smooths."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import assert_same_fit, central_difference, close, quietly, simulated

import gamformula as gf

WIDE = pd.DataFrame({"x": np.linspace(-1, 2, 1501), "z": 0.5, "g": "a", "w": 1.0, "unit": 0})
SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def hinge(x):
    return 6 * np.maximum(x - 0.5, 0) ** 2


def sample(truth, seed=0, rows=150):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    return pd.DataFrame({"x": x, "y": rng.normal(truth(x), 0.3)})


def assert_shape(fit, *shapes, **fixed):
    curve = quietly(fit.predict, WIDE.assign(**fixed), type="link").to_numpy()
    assert fit.converged
    for order, sign in map(SIGNS.get, shapes):
        assert (sign * np.diff(curve, order)).min() > -1e-11


@pytest.mark.parametrize("basis", ["ps", "bs", "cr", "tp"])
@pytest.mark.parametrize("shapes", [*zip(SIGNS), ("increasing", "concave"), ("decreasing", "convex")])
def test_shape_holds_between_and_beyond_data_that_breaks_it(basis, shapes):
    fit = gf.gam(f'y ~ s(x, bs="{basis}", shape={list(shapes)})', sample(lambda x: np.sin(8 * x)))
    assert_shape(fit, *shapes)


@pytest.mark.parametrize("method", ["REML", "ML", "GCV", "NCV"])
@pytest.mark.parametrize(
    ("response", "family"), [("count", "poisson"), ("yes", "binomial"), ("size", "Gamma")]
)
def test_families_and_methods(response, family, method):
    link = "log" if family == "Gamma" else None
    formula = f'{response} ~ s(x, shape="decreasing") + s(z)'
    assert_shape(gf.gam(formula, simulated(), family, link=link, method=method), "decreasing")


def test_by_variables():
    d = simulated()
    fit = gf.gam('y ~ g + s(x, by=g, shape="concave")', d)
    for level in d.g.unique():
        assert_shape(fit, "concave", g=level)
    assert_shape(gf.gam('y ~ s(x, by=w, shape="decreasing")', d), "decreasing")


def test_with_a_large_random_effect_and_autocorrelation():
    d = sample(lambda x: np.sin(8 * x) + x, rows=800).assign(unit=np.arange(800) // 5)
    formula = 'y ~ s(x, shape="increasing") + s(unit, bs="re")'
    assert_shape(gf.gam(formula, d, rho=0.3, ar_start=d.index % 5 == 0), "increasing")


def test_unpenalised_linear_spline_is_isotonic_regression():
    x = np.repeat(np.arange(12.0), 5)
    d = pd.DataFrame({"x": x, "y": np.random.default_rng(2).normal(x / 8)})
    formula = 'y ~ s(x, k=12, m=c(0, 1), fx=TRUE, shape="increasing")'
    fit = gf.gam(formula, d, knots={"x": np.arange(-1.0, 13)})
    steps = optimize.isotonic_regression(d.groupby("x").y.mean()).x
    close(fit.fitted, np.repeat(steps, 5), atol=1e-9)
    close(fit.edf, len(np.unique(steps)))


def test_a_constraint_that_does_not_bind_changes_nothing():
    d = sample(lambda x: 5 * x + 4 * x**2)
    fit, free = gf.gam('y ~ s(x, shape="increasing")', d), gf.gam('y ~ s(x, bs="ps")', d)
    assert_same_fit(fit, free)
    close(fit.aic, free.aic)


def test_the_wrong_shape_gives_a_constant_with_intervals():
    d = sample(lambda x: -2 * x)
    fit = gf.gam('y ~ s(x, shape="increasing")', d)
    close(fit.fitted, d.y.mean())
    close(fit.summary().smooths[["edf", "p_value"]], [[0, 1]], atol=1e-6)
    close(fit.aic, gf.lm("y ~ 1", d).aic, atol=0.01)
    assert fit.predict(se=True)["se"].min() > 0.99 * d.y.sem()


def test_criterion_gradient_on_a_face():
    d = simulated()
    fit = gf.gam('y ~ s(x, shape="increasing") + s(z)', d.assign(y=d.y + 3 * hinge(d.x)))
    best = fit._state.resumable.iterate
    x = best.x - 1
    assert best.surrogate.solve(x).face
    close(best.surrogate(x).gradient, central_difference(lambda x: best.surrogate(x).value, x), 1e-5)
    close(best.surrogate(x).hessian, central_difference(lambda x: best.surrogate(x).gradient, x), 1e-4, 1e-7)


def test_intervals_cover_where_the_constraint_binds():
    grid = pd.DataFrame({"x": np.linspace(0.05, 0.95, 19)})
    fits = (gf.gam('y ~ s(x, shape="increasing")', sample(hinge, seed)) for seed in range(60))
    bands = [fit.predict(grid, interval="confidence") for fit in fits]
    covered = np.array([hinge(grid.x).between(band["lower"], band["upper"]) for band in bands])
    assert 0.92 < covered.mean() < 0.99
    assert covered[:, :9].mean() > 0.93


@pytest.mark.parametrize("changed", [lambda v: v + 1e9, lambda v: v * 1e-12, lambda v: v * 1e12])
@pytest.mark.parametrize("column", ["x", "y"])
def test_units_do_not_matter(changed, column):
    d, formula = sample(hinge), 'y ~ s(x, shape=c("increasing", "convex"))'
    close(gf.gam(formula, d.assign(**{column: changed(d[column])})).edf, gf.gam(formula, d).edf, 1e-3)


def test_saved(tmp_path):
    fit = gf.gam('y ~ s(x, shape="increasing")', sample(hinge))
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    assert (loaded.aic, str(loaded.summary())) == (fit.aic, str(fit.summary()))
    assert "s(x) is constrained to be increasing." in str(loaded.summary())
    assert_shape(loaded, "increasing")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ('s(x, shape="incresing")', "Did you mean 'increasing'"),
        ('s(x, shape=c("increasing", "decreasing"))', "both increasing and decreasing"),
        ('s(x, shape=c("concave", "convex"))', "both convex and concave"),
        ('s(hour, bs="cc", shape="convex")', "cyclic"),
        ('s(x, z, shape="convex")', "`shape` is for a smooth of one covariate"),
        ('s(x, z, bs="tp", shape="convex")', "one covariate"),
        ('te(x, z, shape="convex")', "shape"),
        ('s(site, bs="re", shape="convex")', "spline basis"),
        ('s(x, m=c(0, 1), shape="convex")', "degree 2"),
        ('g + s(x) + s(x, by=g, shape="increasing")', "cannot be told apart"),
    ],
)
def test_bad_requests(terms, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(f"y ~ {terms}", simulated())


@pytest.mark.parametrize(
    ("code", "shape"),
    [
        ("mpi", '"increasing"'),
        ("mpd", '"decreasing"'),
        ("cx", '"convex"'),
        ("cv", '"concave"'),
        ("micx", 'c("increasing", "convex")'),
        ("micv", 'c("increasing", "concave")'),
        ("mdcx", 'c("decreasing", "convex")'),
        ("mdcv", 'c("decreasing", "concave")'),
    ],
)
def test_scams_names_are_shapes(code, shape):
    spellings = (f'bs="{code}"', f"shape={shape}")
    theirs, ours = (quietly(gf.gam, f"y ~ s(x, k=8, m=2, {own})", simulated()) for own in spellings)
    close(theirs.fitted, ours.fitted, 0)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('s(x, bs="mpi", shape="convex")', "already"),
        ('te(x, z, bs="mpi")', "one covariate"),
        ('s(x, z, bs="mpi")', "one covariate"),
        ('s(x, by=z, bs="mpiBy")', 'bs="mpi" with by='),
        ('s(x, z, bs="tedmi")', "for each covariate"),
        ('s(x, bs="po")', "log link"),
    ],
)
def test_scams_other_names_say_what_to_write(term, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(f"y ~ {term}", simulated())
