"""Residuals, influence, checks and variance components."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import answers, close, quietly, simulated

import gamformula as gf

CASES = answers("diagnostics")


@pytest.fixture(scope="module")
def data():
    return simulated()


@pytest.mark.parametrize("name", CASES)
def test_against_r(name, data):
    case = CASES[name]
    fit = getattr(gf, case["fitter"])(data=data, **case["arguments"])
    influence = fit.influence()
    close(influence["leverage"].sum(), fit.edf)
    for column in influence:
        close(influence[column][:20], case[column], 2e-3 if "basis" in case else 1e-5, 1e-8)
    if "basis" not in case:
        return
    components, theirs = fit.variance_components(level=0.9), np.array(case["components"]["values"])
    assert list(components.index[: len(theirs)]) == case["components"]["index"]
    close(components.iloc[: len(theirs), : theirs.shape[1]], theirs, 2e-3)
    basis, theirs = fit.check().basis, np.array(case["basis"]["values"], dtype=float)
    close(basis[["k", "edf"]], theirs[:, :2], 2e-3)
    # In several dimensions the neighbours depend on how the covariates are scaled.
    close(basis["k_index"], theirs[:, 2], 0.06 if name == "tensor" else 2e-3)


def test_variance_components_survive_saving(data, tmp_path):
    for method in ("REML", "GCV"):
        fit = gf.gam('y ~ s(x) + s(unit, bs="re")', data, method=method)
        fit.save(tmp_path / "model")
        pd.testing.assert_frame_equal(
            gf.load(tmp_path / "model").variance_components(), fit.variance_components()
        )
    assert fit.variance_components()["lower"].isna().all()
    with pytest.raises(gf.DataError, match="training data"):
        gf.load(tmp_path / "model").check()
    with pytest.raises(gf.FormulaError, match="has none"):
        gf.lm("y ~ x", data).variance_components()


def test_leverage_of_several_predictors_sums_to_the_edf(data):
    fit = gf.gam(["y ~ s(x)", "~ z"], data, "gaulss")
    close(fit.influence()["leverage"].sum(), fit.edf, 1e-4)


def test_a_row_with_its_own_coefficient_has_no_cooks_distance(data):
    first = gf.lm("y ~ x + alone", data.assign(alone=data.index == 0)).influence().iloc[0]
    close(first["leverage"], 1)
    assert np.isnan(first["cooks_distance"])


def test_gaussian_quantile_residuals_are_the_scaled_pearson_ones(data):
    fit = gf.gam("y ~ s(x)", data, weights="w")
    close(fit.residuals("quantile"), fit.residuals("scaled.pearson"), atol=1e-9)


@pytest.mark.parametrize("family", ["poisson", "binomial", "quasibinomial"])
def test_discrete_quantile_residuals_are_normal_even_among_identical_rows(family):
    rng = np.random.default_rng(0)
    g, trials = rng.integers(0, 2, 3000), 8 if family == "quasibinomial" else 1
    y = rng.poisson(0.3 + g) if family == "poisson" else rng.binomial(trials, 0.3 + g / 3) / trials
    fit = gf.glm("y ~ g", {"y": y, "g": g}, family, weights=np.full(3000, trials))
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01


def test_random_results_follow_the_seed_and_not_the_order_of_the_rows(data):
    first, second = (
        gf.gam("count ~ s(age) + te(x, z, k=3) + poly(u, 2)", rows, "poisson")
        for rows in (data, data.sample(frac=1, random_state=1))
    )
    residuals = first.residuals("quantile")
    close(second.residuals("quantile").sort_index(), residuals, atol=1e-4)
    assert not np.allclose(first.residuals("quantile", seed=1), residuals)
    close(first.check().basis, second.check().basis, 1e-3)
    close(first.check().residuals["residual"], residuals)
    with pytest.raises(gf.FormulaError, match="seed"):
        first.check(seed=None)


def test_check_advises_on_a_small_basis_only(capsys):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.random(8000), "g": rng.choice(["a", "b"], 8000)})
    d["y"] = np.where(d.g == "a", np.sin(14 * d.x) + 9 * d.x**3, d.x) + rng.normal(0, 0.3, 8000)
    check = quietly(gf.gam, "y ~ g + s(x, by=g, k=5)", d).check()
    assert list(check.basis["p_value"] < 0.01) == [True, False]
    assert len(check.advice) == 1 and "s(x):ga" in check.advice[0] and str(check).count("by=g, k=") == 1
    assert len(check.qq) == check.histogram["count"].sum() == 5000
    assert not gf.gam("y ~ g + s(x, by=g, k=25)", d).check().advice
    assert not capsys.readouterr().out


def test_check_finds_overdispersion(data):
    rng = np.random.default_rng(0)
    mean = np.exp(1 + data.x)
    counts = data.assign(plain=rng.poisson(mean), wide=rng.poisson(mean * rng.gamma(2, 0.5, len(data))))
    plain, wide = (quietly(gf.glm, f"{y} ~ x", counts, "poisson") for y in ("plain", "wide"))
    close(wide.check().dispersion.ratio, (wide.residuals("pearson") ** 2).sum() / (len(data) - 2))
    assert 'family="quasipoisson"' in wide.check().advice[0] and not plain.check().advice
    inside = [fit.check().qq.eval("lower <= residual <= upper").mean() for fit in (plain, wide)]
    assert inside[0] > 0.8 and inside[1] < 0.4
    assert gf.glm("yes ~ x", data, "binomial").check().dispersion is None


def test_check_says_when_there_is_nothing_to_check():
    fit = quietly(gf.lm, "y ~ x", {"x": [1.0, 2.0], "y": [1.0, 3.0]})
    assert "coefficient for every row" in str(fit.check()) and fit.check().qq.empty


def test_the_plot_draws_the_tables(data):
    from matplotlib.figure import Figure

    check, figure = gf.gam("count ~ s(x)", data, "poisson").check(), Figure()
    assert check.plot(figure.subplots(2, 2)) is figure
    close(figure.axes[0].collections[1].get_offsets(), check.qq[["theoretical", "residual"]])
    close(figure.axes[3].collections[0].get_offsets(), check.response)


@pytest.fixture(scope="module")
def series():
    """Thirty weighted series with AR(1) errors, and the matrix that whitens them."""
    rng, t = np.random.default_rng(3), np.arange(300)
    table = pd.DataFrame(
        {"t": t, "x": rng.normal(size=300), "w": rng.uniform(1, 2, 300), "start": t % 10 == 0}
    )
    root = np.linalg.cholesky(np.kron(np.eye(30), 0.8 ** np.abs(t[:10, None] - t[:10])))
    root /= np.sqrt(table.w.to_numpy())[:, None]
    table["y"] = np.sin(t / 50) + 0.1 * table.x + root @ rng.normal(size=300)
    return table.assign(unit=pd.Categorical(t // 2)), np.linalg.inv(root)


def serial(formula, table, **arguments):
    return gf.gam(formula, table, **{"weights": "w", "rho": 0.8, "ar_start": "start"} | arguments)


@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_ar1_anova_and_influence_are_those_of_the_whitened_rows(series, tmp_path):
    table, whitening = series
    white = pd.DataFrame(
        whitening @ table.assign(one=1)[["y", "one", "t", "x"]].to_numpy(), columns=list("yotx")
    )
    ours = [serial(formula, table) for formula in ("y ~ t", "y ~ t + x")]
    theirs = [gf.lm(formula, white) for formula in ("y ~ 0 + o + t", "y ~ 0 + o + t + x")]
    close(ours[1].influence(), theirs[1].influence())
    ours[0].save(tmp_path / "small")
    expected = gf.anova(*theirs).iloc[1]
    close(gf.anova(*ours).iloc[1], expected)
    close(gf.anova(gf.load(tmp_path / "small"), ours[1]).iloc[1], expected)
    known = gf.anova(*[serial(fit.formula, table, scale=2.0) for fit in ours])
    close(known["statistic"].iloc[1], expected["deviance"] / 2)
    for change, message in [({"rho": 0.5}, "rho = 0.5 and 0.8"), ({"ar_start": None}, "ar_start")]:
        with pytest.raises(gf.DataError, match=message):
            gf.anova(serial("y ~ t", table, **change), ours[1])


def test_ar1_leverages_sum_to_the_edf_with_a_large_random_effect(series):
    fit = serial('y ~ s(t) + s(unit, bs="re")', series[0], sp=[1, 1], ar_start=series[0].t % 2 == 0)
    assert fit._model.design.layout.eliminated
    close(fit.influence()["leverage"].sum(), fit.edf)


def test_check_uses_standardised_residuals(series):
    table = series[0]
    fit = serial("y ~ s(t) + x", table)
    check = fit.check()
    close(check.residuals["residual"], fit.standardised_residuals() / np.sqrt(fit.scale))
    close(check.response["observed"], table.y)
    assert not check.advice and "correlation has been removed" in str(check)
    assert "correlation=" in quietly(gf.gam, "y ~ s(t) + x", table, weights="w").check().advice[0]


def test_tweedie_checks_and_draws_use_its_dispersion():
    rng = np.random.default_rng(1)
    groups, effects = np.arange(600) % 30, rng.normal(0, 0.5, 30)
    root = np.exp(1 + effects[groups] / 2)  # of the mean; the power is 1.5 and the dispersion 4
    table = pd.DataFrame({"g": pd.Categorical(groups), "y": rng.gamma(rng.poisson(root / 2), 2 * root)})
    fit = gf.gam('y ~ s(g, bs="re")', table, "tw")
    close(fit.scale, 4, 0.15)
    close(fit.check().qq["residual"].std(), 1, 0.07)
    close(fit.variance_components().loc["s(g)", "std_dev"], effects.std(), 0.3)
    draws = fit.sample(type="prediction", draws=30)
    close((draws == 0).to_numpy().mean(), (table.y == 0).mean(), 0.1)


@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_anova_does_not_charge_for_what_shape_constraints_remove():
    x = np.linspace(0, 1, 200)
    table = pd.DataFrame({"x": x, "y": (x > 0.5) + np.random.default_rng(0).normal(0, 0.2, 200)})
    fit = gf.gam('y ~ s(x, k=20, shape="increasing")', table)
    charged = 200 - gf.anova(gf.gam("y ~ x", table), fit)["residual_df"].iloc[1]
    assert fit.edf < charged < fit.edf + 4


def test_anova_refuses_models_without_a_likelihood(data):
    fits = [gf.gam(formula, data, gf.families.Quantile(0.5)) for formula in ("y ~ x", "y ~ x + z")]
    with pytest.raises(gf.FormulaError, match="no likelihood"):
        gf.anova(*fits)
