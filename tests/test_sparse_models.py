"""A model gives the same answers whether its large terms are stored sparsely or in full."""

import tracemalloc
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from audit import sparse_storage
from probes import reloaded
from smooth_checks import assert_same_on_dask
from support import assert_same_fit, close

import gamformula as gf

ROWS, SIDE = 900, 7
REGIONS = SIDE**2


def lattice(side, cuts=()):
    """Neighbours on a square, with no links into the regions that start at each cut."""
    part = np.searchsorted(cuts, np.arange(side**2), "right")
    steps = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    near = {
        side * row + column: [
            side * (row + a) + column + b for a, b in steps if 0 <= row + a < side and 0 <= column + b < side
        ]
        for row in range(side)
        for column in range(side)
    }
    return {region: [other for other in own if part[other] == part[region]] for region, own in near.items()}


@cache
def simulated():
    rng = np.random.default_rng(14)
    x, z = rng.random((2, ROWS))
    pupil, rater = rng.integers(0, 90, ROWS), rng.zipf(1.3, ROWS) % 40
    region = rng.choice(np.setdiff1d(np.arange(REGIONS), [5, 30]), ROWS)
    eta = np.sin(5 * x) + np.cos(region / 6) + x * rng.normal(0, 0.6, 90)[pupil]
    for codes in (pupil, pupil // 3, rater):
        eta += rng.normal(0, 0.5, 90)[codes]
    data = pd.DataFrame(
        {"x": x, "z": z, "y": eta + rng.normal(0, 0.6, ROWS), "count": rng.poisson(np.exp(eta / 2 + 1.5))}
    )
    data = data.assign(time=rng.exponential(np.exp(-eta)), event=rng.random(ROWS) < 0.8, age=(pupil * 7) % 11)
    factors = {
        "pupil": pupil,
        "school": pupil // 3,
        "rater": rater,
        "region": region,
        "arm": rng.integers(0, 3, ROWS),
    }
    return data.assign(**{name: pd.Categorical(codes) for name, codes in factors.items()})


def re(*variables):
    return " + ".join(f's({variable}, bs="re")' for variable in variables)


FIELD = 'y ~ s(x) + s(region, bs="mrf")'
MAP, ISLANDS = ({"neighbours": {"region": lattice(SIDE, cuts)}} for cuts in ((), (21, 48)))
MODELS = {
    "one factor": (f"y ~ s(x) + {re('pupil', 'x, pupil')}", {}),
    "nested": (f"y ~ {re('school', 'pupil')} + s(x)", {}),
    "nested, GCV": (f"y ~ s(x) + {re('school', 'pupil')}", {"method": "GCV"}),
    "crossed counts": (f"count ~ s(x) + {re('pupil', 'rater', 'arm')}", {"family": "nb"}),
    "crossed counts, UBRE": (
        f"count ~ s(x) + {re('pupil', 'rater')}",
        {"family": "poisson", "method": "GCV"},
    ),
    "bars, ML": ("count ~ s(x) + (x | pupil) + (1 | rater)", {"family": "poisson", "method": "ML"}),
    "by levels": ('y ~ arm + s(x) + s(rater, bs="re", by=arm)', {}),
    "two predictors": (["y ~ s(x) + (1 | pupil)", "~ (1 | rater)"], {"family": "gaulss"}),
    "serial": ("y ~ s(x) + (1 | school) + (x | pupil)", {"correlation": "corAR1(form = ~ 1 | pupil)"}),
    "field": (FIELD, MAP),
    "field, GCV": (FIELD, {"method": "GCV", **MAP}),
    "field, given": (FIELD, {"sp": [-1, 3], **MAP}),
    "field of counts": ('count ~ s(region, bs="mrf") + s(x) + (1 | pupil)', {"family": "poisson", **MAP}),
    "islands": (FIELD, ISLANDS),
    "islands, ML": (FIELD.replace("y", "count"), {"family": "poisson", "method": "ML", **ISLANDS}),
    "islands, select": (FIELD, {"select": True, **ISLANDS}),
    "factor": ("y ~ z + pupil + arm + s(x)", {}),
    "factor, no intercept": ("y ~ 0 + pupil + s(x)", {}),
    "factor, aliased line": ("y ~ pupil + x + s(x)", {}),
    "factor and effect, ML": ("count ~ pupil + s(x) + (1 | rater)", {"family": "poisson", "method": "ML"}),
}
FRAILTIES = ["(1 | pupil)", "(x | pupil) + strata(arm)", re("pupil", "rater")]


def fitted_both_ways(fitter, formula, **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.ModelWarning)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("gamformula.matrix.pattern._SMALLEST_TAIL", np.inf)
            dense = fitter(formula, simulated(), **arguments)
        with sparse_storage():
            sparse = fitter(formula, simulated(), **arguments)
    assert sparse._model.design.layout.eliminated
    assert not dense._model.design.layout.eliminated
    assert sparse.warnings == dense.warnings
    return sparse, dense


@cache
def both(name):
    formula, arguments = MODELS[name]
    return fitted_both_ways(gf.gam, formula, **arguments)


def shuffled_levels():
    """Rows that pair levels as no row of the fit did."""
    data, rng = simulated().head(60), np.random.default_rng(1)
    return data.assign(
        **{name: data[name].iloc[rng.permutation(60)].array for name in ("school", "rater", "region")}
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_and_its_tables(name):
    sparse, dense = both(name)
    assert sparse.converged
    assert_same_fit(sparse, dense)
    close(sparse.score, dense.score, 1e-8)
    close(sparse.coef, dense.coef, 1e-4, 1e-4)
    assert list(sparse.coef.index) == list(dense.coef.index)
    ours, theirs = sparse.summary(), dense.summary()
    for table in ("parametric", "terms", "smooths"):
        close(getattr(ours, table), getattr(theirs, table), 2e-3, 1e-4)
    close(sparse.aic, dense.aic, atol=0.5)
    close(sparse.variance_components()["std_dev"], dense.variance_components()["std_dev"], 1e-3, 1e-3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:x is not shown")
def test_questions_to_the_fit(name):
    sparse, dense = both(name)
    new = shuffled_levels()
    questions = [
        lambda fit: fit.predict(new, type="link", se=True),
        lambda fit: fit.predict(new, type="terms"),
        lambda fit: fit.predict(new, type="lpmatrix"),
        lambda fit: fit.cov(),
        lambda fit: fit.nonlinearity().loc["s(x)", "edf"],
        lambda fit: fit.concurvity(),
        lambda fit: pd.concat(table[["estimate", "se"]] for table in fit.plot_data().values()),
    ]
    for question in questions:
        close(question(sparse), question(dense), 2e-3, 2e-4)


@pytest.mark.parametrize("name", MODELS)
def test_saving_keeps_every_answer(name, tmp_path, monkeypatch):
    monkeypatch.setattr("gamformula.inference.posterior._LARGEST_DENSE_ROOT", 0)
    formula, arguments = MODELS[name]
    with sparse_storage(), warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.ModelWarning)
        fit = gf.gam(formula, simulated(), **arguments)
    loaded, new = reloaded(fit, tmp_path), shuffled_levels()
    unconditional = arguments.get("method") != "GCV"
    for question in (
        lambda own: own.predict(new, type="link", se=True, unconditional=unconditional),
        lambda own: own.summary().smooths,
        lambda own: own.sample(new, draws=3),
        lambda own: own.aic,
    ):
        close(question(loaded), question(fit), 1e-7, 1e-9)
    close(fit.aic, both(name)[1].aic, atol=2.5)  # the correction for uncertain smoothness takes another root


@pytest.mark.parametrize("name", ["nested", "bars, ML", "islands", "factor"])
def test_dask(name):
    formula, arguments = MODELS[name]
    with sparse_storage():
        assert_same_on_dask(formula, simulated(), **arguments)


@pytest.mark.parametrize(
    "fitter", [gf.lm, lambda formula, data: gf.glm(formula.replace("y", "count"), data, "poisson")]
)
@pytest.mark.parametrize("formula", ["y ~ z + pupil + arm * x", "y ~ x + I(2 * x) + pupil"])
def test_a_wide_factor_in_linear_models(fitter, formula):
    sparse, dense = fitted_both_ways(fitter, formula)
    for question in (
        lambda fit: fit.summary().parametric,
        lambda fit: fit.summary().terms,
        lambda fit: fit.predict(simulated(), type="terms", se=True),
        lambda fit: fit.influence(),
        lambda fit: fit.effect("pupil").iloc[:, 1:],
        gf.anova,
    ):
        close(question(sparse), question(dense), 1e-6, 1e-8)


def test_a_covariate_of_the_levels_is_aliased_as_in_r_unless_they_are_too_many(monkeypatch):
    data = simulated()
    with sparse_storage():
        with pytest.warns(gf.ModelWarning, match="'pupil89' cannot be told apart"):
            as_r = gf.lm("y ~ age + x + pupil", data)
        monkeypatch.setattr("gamformula.design.sparsity._MOST_ALIASED_LEVELS", 0)
        with pytest.warns(gf.ModelWarning, match="'age' cannot be told apart"):
            fit = gf.lm("y ~ age + x + pupil", data)
    close(fit.predict(data, se=True), as_r.predict(data, se=True))
    with pytest.warns(gf.ModelWarning, match="break a pattern"):
        fit.predict(data.head(3).assign(age=30))


def test_a_smooth_of_the_levels_loses_its_line_to_a_wide_factor():
    sparse, dense = fitted_both_ways(gf.gam, "y ~ pupil + s(age, k=5, sp=1) + s(x)")
    assert "unpenalised part of s(age)" in sparse.warnings[0]
    assert_same_fit(sparse, dense)


@pytest.mark.parametrize("terms", FRAILTIES)
def test_frailties(terms, tmp_path):
    sparse, dense = fitted_both_ways(gf.gam, f"Surv(time, event) ~ s(x) + z + {terms}", family="cox.ph")
    assert sparse.converged
    assert_same_fit(sparse, dense, 1e-4)
    close(sparse.score, dense.score, atol=0.01)
    close(sparse.concurvity(), dense.concurvity(), 1e-3, 1e-6)
    new, times = simulated().head(20), [0, 0.01, 0.3, 1]
    close(reloaded(sparse, tmp_path).survival(new, times=times), dense.survival(new, times=times), 2e-3, 1e-4)


def test_frailties_are_exact_if_each_step_is_a_period(monkeypatch):
    monkeypatch.setattr("gamformula.fit.frailty._PERIODS_PER_E_FOLD", 1e6)
    sparse, dense = fitted_both_ways(gf.gam, f"Surv(time, event) ~ s(x) + {FRAILTIES[1]}", family="cox.ph")
    assert_same_fit(sparse, dense, 1e-6)
    close(sparse.score, dense.score, 1e-9)


@pytest.mark.parametrize(("term", "arguments"), [(re("rater", "pupil"), {}), ('s(region, bs="mrf")', MAP)])
@pytest.mark.parametrize("signal", [0.0, 0.15, 0.3])
def test_probing_finds_the_null_law(term, arguments, signal, monkeypatch):
    data = simulated().assign(y=lambda d: signal * d.y + np.random.default_rng(2).normal(size=ROWS))
    with sparse_storage():
        fit = gf.gam(f"y ~ s(x) + {term}", data, sp=[1, 30, 30][: 1 + term.count("bs=")], **arguments)
    exact = fit.summary().smooths
    monkeypatch.setattr("gamformula.inference.zero_variance._LARGEST_SPECTRUM", 0)
    monkeypatch.setattr("gamformula.inference.zero_variance._FEW_ENTRIES", 0)
    probed = fit.summary().smooths
    close(probed.drop(columns="p_value"), exact.drop(columns="p_value"))
    close(np.log(probed["p_value"]), np.log(exact["p_value"]), 0.05, 0.01)


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ s(x) + {re('g', 'h', 'x, g')}",
        "y ~ s(x) + (x | g) + (1 | h)",
        "y ~ s(x) + g",
        'y ~ s(x) + s(g, bs="mrf")',
    ],
)
def test_nothing_forms_the_square_of_thousands_of_levels(formula, tmp_path):
    rng, levels = np.random.default_rng(0), 70**2
    g, x = np.arange(4 * levels) % levels, rng.random(4 * levels)
    y = np.sin(5 * x) + np.sin(g / 300) + (1 + x) * rng.normal(0, 0.5, levels)[g] + rng.normal(0, 0.5, len(x))
    data = pd.DataFrame({"x": x, "y": y, "g": pd.Categorical(g), "h": pd.Categorical(g // 4)})
    tracemalloc.start()
    fit = gf.gam(formula, data, **({"neighbours": {"g": lattice(70)}} if "mrf" in formula else {}))
    answers = [fit.summary().smooths["p_value"], fit.aic, fit.predict(data, se=True, unconditional=True)]
    answers += [fit.sample(data.head(5), draws=4), reloaded(fit, tmp_path).predict(data.head(5), se=True)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged
    assert all(np.isfinite(np.asarray(answer)).all() for answer in answers)
    assert peak < 8 * levels**2 / 2


def test_huge_frailties_with_a_few_early_events(monkeypatch):
    rng = np.random.default_rng(7)
    g, z = np.arange(1400) // 2, rng.normal(size=1400)
    time = rng.exponential(np.exp(-3 * rng.normal(size=700)[g] - z))
    end = np.quantile(time, 0.03)
    arguments = (
        "Surv(t, event) ~ z + (1 | g)",
        {"g": g, "z": z, "t": np.minimum(time, end), "event": time < end},
        "cox.ph",
    )
    fit = gf.gam(*arguments)
    monkeypatch.setattr("gamformula.fit.frailty._PERIODS_PER_E_FOLD", 1e6)
    exact = gf.gam(*arguments)
    assert fit.converged
    assert fit._model.design.layout.eliminated
    assert_same_fit(fit, exact, 1e-3)


def test_a_wide_factor_keeps_the_order_of_the_predictors():
    sparse, dense = fitted_both_ways(gf.gam, ["y ~ pupil + s(x)", "~ z"], family="gaulss")
    assert list(sparse.summary().parametric.index) == list(dense.summary().parametric.index)


def test_a_factor_too_wide_for_a_dense_matrix_is_fitted(rng):
    level = np.arange(60_000).repeat(2)
    rows = pd.DataFrame({"g": pd.Categorical(level), "x": rng.normal(size=len(level))})
    rows["y"] = rng.normal(rows.x)
    within = rows[["x", "y"]].diff()[1::2]
    close(gf.lm("y ~ x + g", rows).coef["x"], within.x @ within.y / (within.x @ within.x))


def test_a_plain_factor_is_stored_in_full_where_errors_link_its_levels(rng, monkeypatch):
    monkeypatch.setattr("gamformula.models.additive.dependence._MOST_DENSE_LEVELS", 100)
    rows = pd.DataFrame({"g": pd.Categorical(np.tile(np.arange(600), 2)), "y": rng.normal(size=1200)})
    assert len(gf.gam("y ~ g", rows, rho=0.3).coef) == 600
    with pytest.raises(gf.DataError, match="limits it to 100"):
        gf.gam("y ~ (1 | g)", rows, rho=0.3)
