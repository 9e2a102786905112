"""loess and lowess: R's answers, the definition worked by brute force, awkward input and large data."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import answers, close, quietly

import gamformula as gf

CASES = answers("loess")
KERNELS = {
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "gaussian": lambda u: np.exp(-((2.5 * u) ** 2) / 2),
    "uniform": lambda u: 1.0 * (u <= 1),
}


def by_definition(x, targets, span, kernel="tricube", weights=1.0):
    """The rows of the local quadratic smoother matrix, one least squares problem at a time."""
    rows, pairs = [], np.triu_indices(x.shape[1])
    for target in targets:
        distance = np.linalg.norm(x - target, axis=1)
        radius = np.sort(distance)[int(span * len(x)) - 1]
        root, u = np.sqrt(weights * KERNELS[kernel](distance / radius)), (x - target) / radius
        design = np.column_stack([np.ones(len(x)), u, u[:, pairs[0]] * u[:, pairs[1]]])
        rows.append(np.linalg.pinv(design * root[:, None])[0] * root)
    return np.array(rows)


def wavy(rng, x):
    table = pd.DataFrame(x, columns=list("abcd")[: x.shape[1]])
    return table.assign(y=np.sin(4 * x[:, 0]) + np.cos(2 * x).sum(axis=1) + rng.normal(0, 0.4, len(x)))


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("loess")])
def test_loess_matches_r(name, data):
    case = CASES[name]
    fit = gf.loess(data=data, **case["arguments"])
    new = data[:12].assign(x=data.x + 0.013, z=data.z - 0.02, age=data.age + 0.4)
    predicted = fit.predict(new, interval="confidence", level=0.9)
    close(fit.fitted[:12], case["fitted"])
    close([fit.edf, fit.scale], [case["edf"], case["scale"]])
    for column in ("fit", "se", "upper"):
        close(predicted[column], case[column])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("lowess")])
def test_lowess_matches_r(name, data):
    close(quietly(gf.lowess, data=data, **CASES[name]["arguments"]).fitted[:30], CASES[name]["fitted"])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("names", [["x"], ["x", "z"]])
def test_kernels_follow_the_definition(kernel, names, data):
    data = data[:150]
    fit = gf.loess(f"y ~ {'+'.join(names)}", data, 0.2, kernel=kernel, weights="w", normalize=False)
    x, w = data[names].to_numpy(), data.w.to_numpy()
    matrix = by_definition(x, x, 0.2, kernel, w)
    close(fit.fitted, matrix @ data.y, atol=1e-8)
    close(fit.edf, matrix.trace())
    close(fit.predict(se=True).se ** 2, fit.scale * matrix**2 @ (1 / w))


def test_tight_clusters_and_a_wild_value_cost_no_accuracy(rng):
    x = np.concatenate([rng.normal(0, 1e-4, 100), rng.normal(1, 1e-4, 100), [1e6]])[:, None]
    y = rng.normal(size=len(x))
    fit = quietly(gf.loess, "y ~ x", {"x": x[:, 0], "y": y}, 0.4)
    close(fit.fitted[:-1], by_definition(x, x[:-1], 0.4) @ y, atol=1e-7)
    close(fit.fitted.iloc[-1], y[-1])


def test_ties_lower_the_degree_with_a_warning(data):
    data["t"] = data.hour // 6
    with pytest.warns(gf.ModelWarning, match="400 of the rows .* too tied"):
        fit = gf.loess("y ~ t", data, 0.1)
    close(fit.fitted, data.groupby("t").y.transform("mean"))
    close(fit.edf, 4)
    close(fit.predict({"t": [0.5]}), data.groupby("t").y.mean().iloc[:2].mean())
    assert "Warning: 400 of the rows" in str(fit.summary())


def test_fits_with_no_residual_warn(data):
    with pytest.warns(gf.ModelWarning, match="every row"):
        fit = gf.loess("y ~ x", data, 0.01)
    assert fit.predict(interval="confidence").se.isna().all()
    with pytest.warns(gf.ModelWarning, match="mostly one value"):
        gf.lowess("I(u > 0.9) ~ x", data)


def test_collinear_predictors_act_as_one(data):
    with pytest.warns(gf.ModelWarning, match="collinear"):
        close(gf.loess("y ~ x + I(3 * x + 1)", data).fitted, gf.loess("y ~ x", data).fitted, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"span": "GCV"}, {"surface": "interpolate"}])
def test_noise_free_quadratics_are_reproduced(options, data):
    fit = gf.loess("I(x * z + z^2) ~ x + z", data[:150], **options)
    close(fit.residuals(), 0, atol=1e-9)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 1e12), (0, 1e-12)])
def test_units_do_not_matter(shift, factor, data):
    plain = gf.loess("y ~ age + z", data, 0.4, robust=True, weights="w").predict(se=True)
    moved = data.assign(age=data.age * factor + shift, y=data.y * factor + shift, w=data.w * factor)
    other = gf.loess("y ~ age + z", moved, 0.4, robust=True, weights="w").predict(se=True)
    close((other.fit - shift) / factor, plain.fit, atol=1e-5)
    close(other.se / factor, plain.se, 1e-5)


@pytest.mark.tables
def test_missing_values_and_zero_weights_drop_rows(data):
    data.index = data.index[::-1] // 2
    gappy = data.assign(x=data.x.mask(np.arange(400) < 5), w=data.w * (np.arange(400) >= 20))
    fit, clean = gf.loess("y ~ x + z", gappy, weights="w"), gf.loess("y ~ x + z", data.iloc[20:], weights="w")
    pd.testing.assert_series_equal(fit.fitted, clean.fitted)
    assert fit.nobs == 380
    assert "5 observations deleted" in str(fit.summary())
    predicted = fit.predict(gappy, interval="confidence")
    assert predicted.index.equals(data.index)
    assert predicted.isna().all(axis=1).tolist() == [True] * 5 + [False] * 395
    assert fit.predict(gappy.iloc[:5], se=True).isna().all(axis=None)
    assert fit.predict(gappy.iloc[:0]).empty


def test_prediction(data):
    fit = gf.loess("y ~ scale(twice(x))", data, weights="w", env={"twice": np.exp})
    close(fit.predict(data[3:4]), fit.fitted[3])
    close(pickle.loads(pickle.dumps(fit)).predict(), data.y - fit.residuals(), atol=1e-12)
    mean, single = (fit.predict(data, interval=kind) for kind in ("confidence", "prediction"))
    close(((single.upper - single.fit) / (mean.upper - mean.fit)) ** 2, 1 + fit.scale / data.w / mean.se**2)
    with pytest.warns(gf.ModelWarning, match="well outside"):
        assert np.isfinite(fit.predict({"x": [3.0]})).all()


def test_gcv_finds_the_best_span(data):
    fit = gf.loess("y ~ x", data, "gcv")
    assert fit.gcv <= 1.0005 * min(gf.loess("y ~ x", data, span).gcv for span in np.linspace(0.1, 1, 19))
    close(fit.gcv, 400 * (fit.residuals() ** 2).sum() / (400 - fit.edf) ** 2)
    close(gf.loess("y ~ x", data, fit.span).fitted, fit.fitted)
    assert "chosen by GCV" in str(fit.summary())


def test_robust_gcv_ignores_outliers(rng):
    x = rng.random(300)
    y = np.sin(12 * x) + rng.normal(0, 0.2, 300) + 15 * rng.choice([-1, 0, 1], 300, p=[0.02, 0.96, 0.02])
    assert np.std(gf.loess("y ~ x", {"x": x, "y": y}, "GCV", robust=True).fitted - np.sin(12 * x)) < 0.08


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (lambda rng: rng.lognormal(-1, 1, (40_000, 1)), {"span": 0.2}),
        (lambda rng: rng.random((20_000, 1)), {"span": 0.3, "kernel": "uniform"}),
        (lambda rng: rng.normal(0.5, 0.2, (20_000, 2)), {}),
        (
            lambda rng: np.column_stack([rng.integers(0, 5, 10_000) / 4, rng.random(10_000)]),
            {"kernel": "gaussian"},
        ),
        (lambda rng: rng.random((8_000, 3)), {}),
    ],
)
def test_interpolation_is_well_within_a_standard_error(draw, options, rng):
    x = draw(rng)
    table, weights = wavy(rng, x), rng.uniform(0.5, 2, len(x))
    fit = gf.loess("y ~ .", table, weights=weights, normalize=False, **options)
    assert 0 < fit.summary().interpolation_error < 0.5
    matrix = by_definition(x, x[:25], fit.span, options.get("kernel", "tricube"), weights)
    se, predicted = np.sqrt(fit.scale * matrix**2 @ (1 / weights)), fit.predict(table[:25], se=True)
    close((predicted.fit - matrix @ table.y) / se, 0, atol=0.4)
    close(predicted.se, se, 0.05)
    close(predicted.fit, fit.fitted[:25], atol=1e-9)


def test_interpolated_robust_fit_is_near_the_exact_one(rng):
    table = wavy(rng, rng.random((2000, 1)))
    table.loc[::30, "y"] += 20
    exact, quick = (
        gf.loess("y ~ a", table, 0.3, robust=True, surface=how) for how in ("auto", "interpolate")
    )
    assert exact.summary().interpolation_error is None
    a, b = exact.predict(se=True), quick.predict(se=True)
    close((b.fit - a.fit) / a.se, 0, atol=0.25)
    close(b.se, a.se, 0.02)
    close([quick.edf, quick.scale], [exact.edf, exact.scale], 0.005)


def test_an_exact_fit_holds_no_square_matrix(rng):
    table = wavy(rng, rng.random((3000, 2)))
    tracemalloc.start()
    gf.loess("y ~ a + b", table).predict(interval="confidence")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 4


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ s(x)", {}, gf.FormulaError, "own smoothing"),
        ("y ~ 1", {}, gf.FormulaError, "no predictor"),
        ("y ~ x - 1", {}, gf.FormulaError, "intercept"),
        ("y ~ x + offset(z)", {}, gf.FormulaError, "no offset"),
        ("y ~ x + z + u + v + w", {}, gf.FormulaError, "at most 4"),
        ("y ~ agee", {}, gf.FormulaError, "Did you mean 'age'"),
        ("y ~ g", {}, gf.DataError, "numbers are needed"),
        ("y ~ x + I(0 * z)", {}, gf.DataError, "is constant"),
        ("y ~ x", {"span": 0.005}, gf.DataError, "span of at least 0.01"),
        ("y ~ x", {"span": np.nan}, gf.FormulaError, "span must be"),
        ("y ~ x", {"span": "aic"}, gf.FormulaError, "span must be"),
        ("y ~ I(x + 1e200 * (x == max(x)))", {}, gf.DataError, "too far from the others"),
        ("y ~ x", {"degree": 3}, gf.FormulaError, "degree must be"),
        ("y ~ x", {"robust": "no"}, gf.FormulaError, "True or False"),
        ("y ~ x", {"kernel": "tricubic"}, gf.FormulaError, "Did you mean 'tricube'"),
        ("y ~ x", {"weights": "y"}, gf.DataError, "negative"),
        ("y ~ x", {"weights": np.arange(400) < 3}, gf.DataError, "at least 4 rows"),
    ],
)
def test_loess_refuses(formula, options, error, message, data):
    with pytest.raises(error, match=message):
        gf.loess(formula, data, **options)


def test_lowess_refuses(data):
    with pytest.raises(gf.FormulaError, match="one predictor"):
        gf.lowess("y ~ x + z", data)
    with pytest.raises(gf.FormulaError, match="whole number"):
        gf.lowess("y ~ x", data, iterations=-1)


@pytest.mark.parametrize("wild", [1e12, 1e15, -1e40])
@pytest.mark.parametrize("surface", ["direct", "interpolate"])
def test_robust_fits_reject_a_response_however_wild(rng, wild, surface):
    x = rng.random(200)
    y = np.sin(5 * x) + rng.normal(0, 0.2, 200)
    spoiled = {"x": x, "y": np.where(np.arange(200) == 7, wild, y)}
    for fitter, settings in ((gf.loess, {"robust": True, "span": 0.4}), (gf.lowess, {"span": 0.2})):
        clean, fit = (
            fitter("y ~ x", rows, surface=surface, **settings) for rows in ({"x": x, "y": y}, spoiled)
        )
        assert np.abs(fit.fitted - clean.fitted).max() < 0.1  # half the noise
        assert fit.scale == pytest.approx(clean.scale, rel=0.15)


def test_the_summary_lists_the_settings(data):
    lines = str(gf.loess("y ~ x + z", data.head(200), span=0.5, degree=1).summary()).splitlines()
    assert lines[lines.index("Settings:") + 1 :][:6] == [
        "  span:      0.5 (100 rows)",
        "  degree:    1",
        "  kernel:    tricube",
        "  fitting:   least squares",
        "  surface:   exact",
        "  normalize: True",
    ]
