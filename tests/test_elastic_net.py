"""ridge, lasso and elastic_net against glmnet (reference/elastic_net.R), closed forms and optimality."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import answers, close, quietly

import gamformula as gf

SINGLE = {name: r for name, r in answers("elastic_net").items() if "coef" in r}
VALIDATED = {name: r for name, r in answers("elastic_net").items() if "error" in r}
AS_GLMNET = {name: r for name, r in answers("elastic_net").items() if "cvm" in r}
MEANS = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}
FORMULA = "y ~ x + z + u + v + g"
LAMS = [0.3, 0.1, 0.03, 0.01]


def with_folds(data):
    row = np.arange(1, len(data) + 1)
    return data.assign(fold=row % 7 // 2 + 1, five=row % 5 + 1)


def correlated(rng, rows, columns, family="gaussian"):
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    mean = MEANS[family](x[:, 0] - 0.7 * x[:, 1])
    draw = {"gaussian": rng.normal, "binomial": lambda p: rng.binomial(1, p), "poisson": rng.poisson}
    return pd.DataFrame(x).add_prefix("x").assign(y=draw[family](mean))


def assert_optimal(fit, data):
    """The Karush-Kuhn-Tucker conditions hold at every step of the path."""
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    path, lams, spread = fit.path.to_numpy(), fit.path.index.to_numpy()[:, None], x.std(axis=0)
    residuals = y - MEANS[fit.family.name](path[:, :1] + path[:, 1:] @ x.T)
    slopes = path[:, 1:] * spread
    pull = residuals @ x / len(y) / spread - lams * (1 - fit.alpha) * slopes
    excess = np.abs(pull - lams * fit.alpha * np.sign(slopes)) - lams * fit.alpha * (slopes == 0)
    assert fit.converged
    assert max(excess.max(), np.abs(residuals.mean(axis=1)).max()) < 1e-7


@pytest.mark.parametrize("r", SINGLE.values(), ids=SINGLE)
def test_single_fit_matches_glmnet(r, data):
    fit = gf.elastic_net(data=data.head(r["rows"]), **r["arguments"])
    assert list(fit.coef.index) == r["names"]
    assert list(fit.coef == 0) == [value == 0 for value in r["coef"]]
    close(fit.coef, r["coef"], 1e-5, 1e-7)
    close(fit.predict(data.head(12)), r["response"], 1e-6)
    close(fit.fitted.head(12), r["response"], 1e-6)
    close(fit.summary().fits["deviance_explained"], r["explained"])


@pytest.mark.parametrize("r", VALIDATED.values(), ids=VALIDATED)
def test_cross_validation_matches_glmnet(r, data):
    data = with_folds(data).head(r["rows"])
    fit = gf.elastic_net(data=data, lam=r["lam"][::-1], **r["arguments"])
    close(fit.cv, np.transpose([r["lam"], r["error"], r["se"], r["nonzero"]]), 1e-5)
    close([fit.lam_min, fit.lam_1se], r["chosen"])
    assert fit.lam == fit.lam_min
    default = gf.elastic_net(data=data, **r["arguments"])
    close(default.path.index[:5], r["default"])
    assert default.cv["nonzero"][0] == 0 < default.cv["nonzero"][1]


@pytest.mark.parametrize("r", AS_GLMNET.values(), ids=AS_GLMNET)
def test_glmnets_objective_takes_its_lambda_unconverted(r, data):
    arguments = {"data": with_folds(data).head(r["rows"]), "folds": "five", "objective": "glmnet"} | r[
        "arguments"
    ]
    fit = gf.elastic_net(lam=r["lam"], **arguments)
    close(fit.path, r["path"], 1e-5, 1e-8)
    close(fit.cv[["error", "se"]], np.transpose([r["cvm"], r["cvsd"]]), 1e-5)
    close(gf.elastic_net(**arguments).path.index[[0, 1, 29]], r["default"])


def test_glmnets_objective_is_saved_and_offered(data, tmp_path):
    gf.ridge("age ~ x + z", data, lam=3, objective="glmnet").save(tmp_path / "model")
    loaded, ours = gf.load(tmp_path / "model"), gf.ridge("age ~ x + z", data, lam=3 / data["age"].std(ddof=0))
    close(loaded.coef, ours.coef)
    assert "Objective: glmnet" in str(loaded.summary())
    assert 'objective="glmnet"' in ours.summary().remarks[0]
    for unaffected in (loaded, gf.lasso("age ~ x", data, lam=3), gf.ridge("scale(age) ~ x", data, lam=3)):
        assert not unaffected.summary().remarks


@pytest.mark.parametrize("lam", [0, 1, 4, 100])
def test_textbook_examples(lam):
    arguments = {"lam": lam, "standardize": False, "objective": "sum"}
    data = {"y": [10, 20, 30], "x": [1, 1, 2]}
    close(gf.ridge("y ~ 0 + x", data, **arguments).coef, 90 / (6 + lam), 1e-12)
    close(gf.lasso("y ~ 0 + x", data, **arguments).coef, (90 - lam / 2) / 6, 1e-9)
    close(gf.elastic_net("y ~ 0 + x", data, **arguments).coef, (90 - lam / 4) / (6 + lam / 2), 1e-9)


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("alpha", [0, 0.02, 1])
@pytest.mark.parametrize("shape", [(80, 12), (25, 400)], ids=["tall", "wide"])
def test_whole_path_is_optimal(shape, alpha, family, rng):
    data = correlated(rng, *shape, family)
    assert_optimal(gf.elastic_net("y ~ .", data, family, alpha=alpha, folds=2), data)


def test_lasso_is_optimal_when_it_nearly_interpolates(rng):
    data = correlated(rng, 20, 600)
    fit = gf.lasso("y ~ .", data, lam=1e-6)
    assert_optimal(fit, data)
    assert (fit.coef != 0).sum() == 20


def test_screening_that_overlooks_columns_recovers(rng, monkeypatch):
    monkeypatch.setattr("gamformula.models.elastic_net.numerics.gaussian._SPARE", 1)
    monkeypatch.setattr("gamformula.models.elastic_net.numerics.newton._SPARE", 1)
    for family in ("gaussian", "binomial"):
        data = correlated(rng, 30, 100, family)
        assert_optimal(gf.lasso("y ~ .", data, family, lam=LAMS, folds=2), data)


def test_lasso_is_optimal_with_dependent_columns(rng):
    data = pd.DataFrame(rng.normal(size=(50, 4)) @ rng.normal(size=(4, 15))).add_prefix("x")
    data["y"] = data["x0"] + rng.normal(size=50)
    assert_optimal(gf.lasso("y ~ .", data, folds=2), data)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("h", "binomial"), ("count", "poisson")])
@pytest.mark.parametrize("fitter", [gf.ridge, gf.lasso])
def test_no_penalty_is_glm(fitter, response, family, data):
    formula = f"{response} ~ x * g + age + offset(log(exposure))"
    close(
        fitter(formula, data, family, lam=0, weights="w").coef,
        gf.glm(formula, data, family, weights="w").coef,
        1e-5,
    )


@pytest.mark.parametrize("fitter", [gf.ridge, gf.lasso])
def test_powers_of_a_year(fitter, data):
    data = data.assign(year=1990 + data["age"] // 2)
    formula = "y ~ year + I(year^2) + I(year^3) + x"
    best = gf.lm(formula, data).fitted
    close(fitter(formula, data, lam=0).fitted, best, atol=1e-4)
    close(
        fitter(formula, data, lam=1e-12, unpenalised=["year", "I(year^2)", "I(year ^ 3)"]).fitted,
        best,
        atol=1e-7,
    )


def test_unpenalised_terms_survive_any_penalty(data):
    fit = gf.lasso(FORMULA, data, lam=100, unpenalised=["g", "z"])
    close(fit.coef[fit.coef != 0], gf.lm("y ~ z + g", data).coef)


@pytest.mark.parametrize("fitter", [gf.ridge, gf.lasso])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_and_shifts_change_nothing(fitter, unit, data):
    clean = fitter(FORMULA, data, folds=3)
    moved = fitter(FORMULA, data.assign(x=data["x"] + 1e9, z=data["z"] * unit, y=data["y"] * unit), folds=3)
    close(moved.fitted / unit, clean.fitted, atol=1e-5)
    close(moved.cv["error"] / unit**2, clean.cv["error"], 1e-5)
    shifted = fitter(FORMULA, data.assign(y=data["y"] + 1e9), folds=3)
    close(shifted.fitted - 1e9, clean.fitted, atol=1e-5)


def test_raw_ridge_on_columns_in_very_different_units(data):
    fit = gf.ridge("y ~ I(x * 1e8) + z", data, lam=0.1, standardize=False)
    close(fit.fitted, gf.ridge("y ~ x + z", data, lam=0.1, standardize=False, unpenalised="x").fitted)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("yes", "binomial")])
def test_random_folds_ignore_order_and_the_global_state(response, family, data):
    data = data[[response, "g", "h", "hour", "site"]]
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    arguments = {"formula": f"{response} ~ .", "family": family, "lam": LAMS}
    fit = gf.lasso(data=data, **arguments)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    close(gf.lasso(data=data.sample(frac=1, random_state=1).iloc[:, ::-1], **arguments).cv, fit.cv)
    assert not np.allclose(gf.lasso(data=data, seed=1, **arguments).cv["se"], fit.cv["se"])
    assert set(np.bincount(fit._training.folds)) == {40}


def test_rare_outcomes_are_spread_over_the_folds(data):
    data["rare"] = np.arange(len(data)) < 5
    fit = gf.lasso("rare ~ x + z", data, "binomial", lam=LAMS, folds=5)
    assert sorted(fit._training.folds[:5]) == [0, 1, 2, 3, 4]
    data["rare"] = np.arange(len(data)) < 1  # one training set then has no positive case
    fit = gf.lasso("rare ~ x + z", data, "binomial", lam=LAMS, folds=5)
    assert fit.converged and np.isfinite(fit.cv).all(axis=None)


@pytest.mark.parametrize("fitter", [gf.ridge, gf.lasso])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("yes", "binomial")])
def test_cross_validation_equals_refitting(fitter, response, family, data, monkeypatch):
    monkeypatch.setattr("gamformula.models.elastic_net.numerics.validation._THREADED_ROWS", 0)
    data = with_folds(data).assign(rare=lambda d: d["v"] * (d["fold"] == 1))  # constant without that fold
    arguments = {
        "formula": f"{response} ~ x + z + rare",
        "family": family,
        "objective": "sum",
        "unpenalised": "z",
    }
    total = 0
    for _, held in data.groupby("fold"):
        eta = quietly(fitter, data=data.drop(held.index), lam=5, **arguments).predict(held, "link")
        y = held[response]
        total += ((y - eta) ** 2 if family == "gaussian" else 2 * (np.logaddexp(0, eta) - y * eta)).sum()
    close(fitter(data=data, lam=[5], folds="fold", **arguments).cv["error"], total / len(data))


@pytest.mark.tables
def test_fold_column_is_no_predictor_and_may_have_gaps(data):
    data = with_folds(data)[["y", "x", "z", "fold"]]
    clean = gf.lasso("y ~ x + z", data.iloc[3:], lam=LAMS, folds=data["fold"].to_numpy()[3:])
    data["fold"] = data["fold"].astype("string").mask(data.index < 3)
    fit = gf.lasso("y ~ .", data, lam=LAMS, folds="fold")
    close(fit.cv, clean.cv)
    assert "3 observations deleted" in str(fit.summary())


@pytest.mark.tables
def test_missing_values_and_zero_weights_count_as_absent(data):
    clean = gf.lasso(FORMULA, data.iloc[20:], lam=LAMS, weights="w")
    data.loc[:9, "x"], data.loc[10:19, "w"] = np.nan, 0
    before = data.copy()
    fit = gf.lasso(FORMULA, data, lam=LAMS, weights="w")
    close(fit.cv, clean.cv)
    pd.testing.assert_series_equal(fit.fitted, clean.fitted)
    pd.testing.assert_frame_equal(data, before)
    assert fit.nobs == 380
    assert list(fit.predict(data).isna()) == [True] * 10 + [False] * 390
    assert fit.predict(data.head(2)).isna().all() and fit.predict(data.head(0)).empty


def test_weights_act_as_copies(data):
    copies = data["trials"] % 3 + 1
    arguments = {"family": "poisson", "lam": 30, "objective": "sum"}
    repeated = gf.elastic_net("count ~ x + z + g", data.loc[data.index.repeat(copies)], **arguments)
    close(gf.elastic_net("count ~ x + z + g", data, weights=copies, **arguments).coef, repeated.coef)


def test_offsets_in_prediction(data):
    offset = np.log(data["exposure"]).to_numpy()
    fit = gf.lasso("count ~ x + z", data, "poisson", lam=0.05, offset=offset)
    term = gf.lasso("count ~ x + z + offset(f(exposure))", data, "poisson", lam=0.05, env={"f": np.log})
    close(fit.predict(data, "link", offset=offset), np.log(term.predict(data)))
    with pytest.raises(gf.DataError, match="Pass offset="):
        fit.predict(data)


def test_duplicate_columns_share_their_effect(data):
    with pytest.warns(gf.ModelWarning, match="duplicates.*'x = twin'"):
        fit = gf.lasso("y ~ x + z + twin", data.assign(twin=5 - 2 * data["x"]), lam=0.02)
    single = gf.lasso("y ~ x + z", data, lam=0.02)
    close(fit.fitted, single.fitted)
    close(fit.coef[["x", "twin"]], single.coef["x"] * np.array([0.5, -0.25]))


@pytest.mark.parametrize("fitter", [gf.ridge, gf.lasso])
def test_constant_columns_get_zero(fitter, data):
    data["one"] = 0.1
    with pytest.warns(gf.ModelWarning, match="constant.*'one'"):
        fit = fitter("y ~ x + one + z", data, lam=LAMS)
    assert (fit.path["one"] == 0).all()
    close(fit.cv, fitter("y ~ x + z", data, lam=LAMS).cv)
    assert "Warning: these columns are constant" in str(fit.summary())
    close(quietly(fitter, "y ~ one", data, folds=2).fitted, data["y"].mean())


def test_aliased_unpenalised_column_is_dropped(data):
    with pytest.warns(gf.ModelWarning, match=r"dropped.*'I\(2 \* x\)'"):
        fit = gf.lasso("y ~ x + I(2 * x) + z", data, lam=0.01, unpenalised=["x", "I(2*x)"])
    assert list(fit.coef.isna()) == [False, False, True, False]
    close(fit.predict(data), gf.lasso("y ~ x + z", data, lam=0.01, unpenalised="x").fitted)


def test_separation_matters_only_without_a_penalty(data):
    data.loc[data["g"] == "c", "yes"] = 0
    assert gf.lasso("yes ~ x + g", data, "binomial", lam=1e-4).converged
    with pytest.warns(gf.ModelWarning, match="separation: with no penalty on 'gc',"):
        fit = gf.lasso("yes ~ x + g", data, "binomial", lam=1e-9, unpenalised="g")
    close(fit.coef["x"], gf.glm("yes ~ x + g", data[data["g"] != "c"], "binomial").coef["x"], 1e-5)
    with pytest.warns(gf.ModelWarning, match="separation: with no penalty on 'x',"):
        gf.ridge("I(x > 0.5) ~ x", data, "binomial", lam=0)


def test_no_penalty_on_wide_data_warns(rng):
    data = correlated(rng, 10, 30)
    with pytest.warns(gf.ModelWarning, match="fit equally well"):
        close(gf.ridge("y ~ .", data, lam=0).fitted, data["y"])


def test_noise_free_data_is_followed_to_the_end(data):
    fit = gf.lasso("I(2 * x - z) ~ x + z + u", data)
    close(fit.coef, [0, 2, -1, 0], atol=1e-3)
    assert "smallest value tried" in str(fit.summary())
    assert not gf.lasso("I(2 * x) ~ x + z + u", data, unpenalised="x").path[["z", "u"]].any(axis=None)


def test_no_convergence_is_reported(data, monkeypatch):
    monkeypatch.setattr("gamformula.models.elastic_net.numerics.active_set._MOST_ROUNDS", 0)
    with pytest.warns(gf.ModelWarning, match="did not converge"):
        assert not gf.lasso(FORMULA, data, lam=0.01).converged


def test_other_penalties(data):
    fit = gf.lasso(FORMULA, data, lam=[5, *LAMS])
    close(fit.predict(data, lam=0.1), gf.lasso(FORMULA, data, lam=0.1).fitted)
    close(fit.coef_at("1se"), fit.path.loc[fit.lam_1se])
    close(fit.coef_at(0.025), 0.75 * fit.path.loc[0.03] + 0.25 * fit.path.loc[0.01])
    close(fit.predict(lam=50), data["y"].mean())
    with pytest.raises(gf.FormulaError, match=r"from 0\.01 to 5"):
        fit.predict(lam=0.001)
    single = gf.ridge(FORMULA, data, lam=1)
    assert single.cv is single.lam_min is single.lam_1se is None
    with pytest.raises(gf.FormulaError, match="comes from cross-validation"):
        single.predict(lam="min")
    with pytest.raises(gf.DataError, match="'d'"):
        single.predict(data.assign(g="d"))


def test_summary(data, rng):
    fit = gf.lasso(FORMULA, data, lam=LAMS)
    summary = fit.summary()
    close(summary.coefficients.T, fit.path.loc[[fit.lam_min, fit.lam_1se]])
    assert "No standard errors or p-values are given: the penalty biases" in str(summary)
    assert repr(fit).startswith(
        f"<gamformula.lasso {FORMULA} | gaussian, n = 400, lam = {fit.lam} by 10-fold"
    )
    wide = gf.lasso("y ~ .", correlated(rng, 30, 100), lam=0.3)
    assert f"Not shown: {(wide.coef == 0).sum()} that are zero." in str(wide.summary())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"alpha": 2}, gf.FormulaError, "alpha must be"),
        ({"lam": -1}, gf.FormulaError, "lam must be"),
        ({"lam": []}, gf.FormulaError, "lam must be"),
        ({"lam": [1, np.nan]}, gf.FormulaError, "lam must be"),
        ({"lam": "min"}, gf.FormulaError, "lam must be"),
        ({"folds": 1}, gf.FormulaError, "folds must be"),
        ({"folds": "sight"}, gf.FormulaError, "no column named 'sight'"),
        ({"folds": 401}, gf.DataError, "only 400 are usable"),
        ({"folds": [1, 2]}, gf.DataError, "each of the 400 rows"),
        ({"folds": np.ones(400)}, gf.DataError, "at least 2 folds"),
        ({"seed": 0.5}, gf.FormulaError, "seed must be"),
        ({"standardize": "no"}, gf.FormulaError, "True or False"),
        ({"objective": "summ"}, gf.FormulaError, "Did you mean 'sum'"),
        ({"family": "Gamma"}, gf.FormulaError, "gaussian, binomial and poisson"),
        ({"family": "binomial(probit)"}, gf.FormulaError, "probit link"),
        ({"family": "poisson"}, gf.DataError, "counts of zero or more"),
        ({"unpenalised": "xx"}, gf.FormulaError, "Did you mean 'x'"),
        ({"formula": "y ~ x", "unpenalised": "x"}, gf.FormulaError, "nothing to penalise"),
        ({"formula": "y ~ 1"}, gf.FormulaError, "no terms to penalise"),
        ({"formula": "y ~ s(x)"}, gf.FormulaError, "needs gf.gam"),
        ({"formula": "y ~ log(x - 1)"}, gf.DataError, "nan"),
        ({"formula": "y ~ x + I(z * 1e200)"}, gf.DataError, "too extreme"),
        ({"formula": "count ~ x + offset(100 * age)", "family": "poisson"}, gf.DataError, "log link"),
    ],
)
def test_bad_input(arguments, error, message, data):
    with pytest.raises(error, match=message):
        gf.elastic_net(**{"formula": FORMULA, "data": data} | arguments)
