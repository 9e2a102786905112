"""Posterior draws, prediction intervals and quantiles."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close, quietly, simulated

import gamformula as gf

PROBS = [0.01, 0.3, 0.5, 0.975]


@pytest.fixture(scope="module")
def data():
    return simulated()


@pytest.mark.parametrize("unconditional", [False, True])
@pytest.mark.parametrize("group", ["site", "unit"])
def test_coefficient_draws_have_the_posterior_moments(data, group, unconditional):
    fit = gf.gam(f'y ~ s({group}, bs="re") + s(x, k=6) + g', data)
    assert (fit._model.design.layout.eliminated != ()) == (group == "unit")
    draws = fit.sample(type="coef", draws=20_000, unconditional=unconditional)
    root = np.linalg.cholesky(fit.cov(unconditional))
    white = np.linalg.solve(root, draws.sub(fit.coef, axis=0))
    close(white @ white.T / 20_000, np.eye(len(root)), atol=0.04)


def test_all_types_share_their_draws_and_follow_the_seed(data, tmp_path):
    fit = gf.gam('count ~ s(x) + s(unit, bs="re") + offset(log(exposure))', data, "poisson")
    new = data.head(5).assign(x=[0.1, np.nan, 0.3, 0.4, 0.5]).set_axis(list("abcde"))
    link = fit.sample(new, "link", 7, seed=3)
    expected = fit.predict(new, "lpmatrix") @ fit.sample(type="coef", draws=7, seed=3)
    close(link, expected.add(np.log(new.exposure), axis=0))
    close(fit.sample(new, draws=7, seed=3), np.exp(link))
    assert link.loc["b"].isna().all() and not np.allclose(fit.sample(new, "link", 7).loc["a"], link.loc["a"])
    fit.save(tmp_path / "model")
    close(gf.load(tmp_path / "model").sample(new, "prediction", 7), fit.sample(new, "prediction", 7))


def test_a_large_random_effect_never_becomes_a_square():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(6000), 2)
    fit = gf.gam('y ~ s(g, bs="re")', {"g": g, "y": rng.normal(size=6000)[g] + rng.normal(size=12_000)})
    tracemalloc.start()
    draws = fit.sample(type="coef", draws=10, unconditional=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert draws.shape == (6001, 10) and peak < 6000**2


@pytest.mark.parametrize(
    ("formula", "family", "law"),
    [
        ("y ~ x", "gaussian", lambda mean, scale: stats.norm(mean, np.sqrt(scale))),
        ("I(y + 1e9) ~ x", "gaussian", lambda mean, scale: stats.norm(mean, np.sqrt(scale))),
        ("count ~ x", "poisson", lambda mean, scale: stats.poisson(mean)),
        ("I(1e6 * count) ~ x", "poisson", lambda mean, scale: stats.poisson(mean)),
        ("I(size^6 / 1e12) ~ g", "Gamma", lambda mean, scale: stats.gamma(1 / scale, scale=mean * scale)),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_quantiles_match_closed_forms(data, formula, family, law):
    fit = gf.glm(formula, data, family)
    theirs = law(fit.fitted.to_numpy()[:, None], fit.scale).ppf(PROBS)
    close(
        fit.predict(type="quantile", probs=PROBS),
        theirs,
        1e-14 if theirs.min() > 1e4 else 1e-6,
        1e-8 * theirs.std(),
    )


def test_binomial_quantiles_are_exact_proportions(data):
    fit = gf.glm("I(wins / trials) ~ x", data, "binomial", weights="trials")
    theirs = stats.binom.ppf(0.8, data.trials, fit.fitted) / data.trials
    assert (fit.predict(data, "quantile", probs=0.8) == theirs).all()


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ('I(200 * count) ~ x + s(site, bs="re")', "poisson", None),
        ('size ~ x + s(site, bs="re")', "Gamma", "log"),
        (['y ~ x + s(site, bs="re")', '~ s(site, bs="re")'], "gaulss", None),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_prediction_intervals_hold_their_share_of_simulated_responses(data, formula, family, link):
    fit = gf.gam(formula, data, family, link=link)
    new = pd.DataFrame({"x": 0.5, "site": [site for at in range(20) for site in ("s01", f"new {at}")]})
    ends = quietly(fit.predict, new, interval="prediction", level=0.8)
    draws = quietly(fit.sample, new, "prediction", 1000)
    assert list(ends) == ["fit", "se", "lower", "upper"]
    for own in (slice(0, None, 2), slice(1, None, 2)):
        for end, share in (("lower", 0.1), ("upper", 0.9)):
            values, at = draws[own].to_numpy(), ends[end][own].iloc[0]
            assert np.mean(values < at) - 0.015 < share < np.mean(values <= at) + 0.015


@pytest.mark.parametrize("group", ["site", "unit"])
def test_a_new_group_adds_its_variance(data, group):
    formula = f'y ~ x + s({group}, bs="re") + s(g, v, bs="re")'
    sp = gf.gam(formula, data).sp
    fit = gf.gam(formula, data, sp=sp)  # so the variances are known
    new = data.head(3).assign(**{group: "new", "g": "new"})
    variances = fit.scale / sp.to_numpy() / [1, data.v.abs().max() ** 2]
    unseen = quietly(fit.predict, new, interval="prediction")
    total = unseen["se"] ** 2 + fit.scale + variances[0] + variances[1] * new.v**2
    close(unseen["upper"] - unseen["fit"], stats.t.ppf(0.975, fit.nobs - fit.edf) * np.sqrt(total))
    close(fit.predict(new[["x", "v"]], interval="prediction", exclude=list(sp.index)), unseen)


def test_rows_with_gaps_and_no_rows(data):
    fit = gf.gam("count ~ s(x)", data, "poisson")
    for new in (pd.DataFrame({"x": [np.nan, np.nan]}), data.head(0)):
        for result in (
            fit.predict(new, interval="prediction"),
            fit.predict(new, "quantile", probs=[0.5]),
            fit.sample(new, "prediction", 3),
        ):
            assert len(result) == len(new) and result.isna().all(axis=None)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("predict", {"type": "quantile"}, "go together"),
        ("predict", {"probs": 0.5}, "go together"),
        ("predict", {"type": "quantile", "probs": [5, 95]}, "between 0 and 1"),
        ("predict", {"type": "quantile", "probs": 0.5, "se": True}, "no standard errors"),
        ("sample", {"draws": 0}, "draws"),
        ("sample", {"type": "coefs"}, "Did you mean 'coef'"),
        ("sample", {"seed": -1}, "seed"),
    ],
)
def test_bad_arguments(data, method, arguments, message):
    with pytest.raises(gf.FormulaError, match=message):
        getattr(gf.lm("y ~ x", data), method)(**arguments)


def test_too_many_draws_are_refused(data):
    with pytest.raises(gf.DataError, match="GB"):
        gf.lm("y ~ x", data).sample(draws=10**11)


@pytest.mark.parametrize("family", ["ocat", "multinom"])
def test_classes_are_drawn_as_labels_and_have_no_quantiles(data, family):
    fit, new = quietly(gf.gam, "g ~ x", data, family), pd.DataFrame({"x": [0.5, np.nan]})
    draws = fit.sample(new, "prediction", 2000)
    close(draws.iloc[0].value_counts(normalize=True).sort_index(), fit.predict(new).iloc[0], atol=0.04)
    assert set(draws.iloc[0]) == set(data.g) and draws.iloc[1].isna().all()
    with pytest.raises(gf.FormulaError, match="class label"):
        fit.predict(interval="prediction")


def test_an_atom_at_zero_is_an_exact_quantile(data):
    fit = gf.gam("cost ~ x", data.assign(cost=data["count"] * data["size"]), "tw")
    low, high = fit.predict(type="quantile", probs=[1e-3, 0.9]).to_numpy().T
    assert (low == 0).all()
    close(
        fit.family.cdf(high, fit.predict(type="link").to_numpy()[:, None], np.ones(fit.nobs), fit.scale), 0.9
    )


@pytest.mark.parametrize("weights", [None, "w"])
def test_new_rows_need_their_trials_after_cbind(data, weights, tmp_path):
    gf.glm("cbind(wins, trials - wins) ~ x", data.assign(w=2), "binomial", weights=weights).save(
        tmp_path / "m"
    )
    fit, new = gf.load(tmp_path / "m"), data.head()
    for use in (
        lambda **trials: fit.predict(new, interval="prediction", **trials)["upper"],
        lambda **trials: fit.predict(new, type="quantile", probs=0.9, **trials),
        lambda **trials: fit.sample(new, "prediction", 3, **trials),
    ):
        with pytest.warns(gf.ModelWarning, match="each counts as one trial"):
            assert np.isin(use(), (0, 1)).all()
        assert not np.isin(use(weights=50), (0, 1)).any()
