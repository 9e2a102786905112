"""Draws for groups that a fit never saw, or whose effects are excluded."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import close

import gamformula as gf
from gamformula.design.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore::gamformula.ModelWarning")
DRAWS = 4000


def grouped(groups=20, each=20, seed=0):
    rng = np.random.default_rng(seed)
    g, x, h = np.repeat(np.arange(groups), each), rng.random(groups * each), rng.integers(0, 3, groups * each)
    level, slope, wave = rng.normal(size=(3, groups))
    eta = level[g] + 2 * slope[g] * x + wave[g] * np.sin(6 * x) + rng.normal(size=(groups, 3))[g, h]
    return pd.DataFrame(
        {
            "g": [f"g{code}" for code in g],
            "h": np.array(list("abc"))[h],
            "x": x,
            "y": rng.normal(eta, 0.5),
            "count": rng.poisson(np.exp(eta / 3)),
        }
    )


def added_covariance(fit, new):
    """The covariance of what new groups add to the population's linear predictor."""
    random = [label for label in fit.summary().smooths.index if "g" in label]
    added = fit.sample(new, "link", DRAWS) - fit.sample(new, "link", DRAWS, exclude=random)
    return np.cov(added)


@pytest.mark.parametrize("groups", [20, 160])
@pytest.mark.parametrize(
    ("terms", "pattern"),
    [
        ('s(g, bs="re")', lambda new: 1),
        ('s(g, x, bs="re")', lambda new: np.outer(new.x, new.x) / np.max(new.x) ** 2),
        ('s(g, bs="re", by=x)', lambda new: np.outer(new.x, new.x)),
        ('s(g, h, bs="re")', lambda new: np.equal.outer(*[new.h.to_numpy()] * 2)),
        ('s(interaction(g, h), bs="re")', lambda new: np.equal.outer(*[new.h.to_numpy()] * 2)),
        ('s(g, bs="re", by=h, id=1)', lambda new: np.equal.outer(*[new.h.to_numpy()] * 2)),
    ],
)
def test_rows_covary_as_the_model_says(terms, pattern, groups):
    data = grouped(groups, 12)
    estimated = gf.gam(f"y ~ h + x + {terms}", data)
    fit = gf.gam(f"y ~ h + x + {terms}", data, sp=estimated.sp)  # so the variance is known
    top = data.x.max()
    new = pd.DataFrame({"g": list("pqppq"), "h": list("aaabb"), "x": [0.3, top, 0.6, top, 0.5]})
    expected = fit.scale / estimated.sp.iloc[0] * pattern(new) * np.equal.outer(*[new.g.to_numpy()] * 2)
    close(added_covariance(fit, new), expected, atol=0.08 * expected.max())


@pytest.mark.parametrize(
    ("terms", "groups"),
    [
        ('s(g, bs="re") + s(g, x, bs="re") + s(g, h, bs="re")', 20),
        ('s(x, g, bs="fs", k=5)', 12),
        ('s(x, g, bs="fs", k=5)', 40),
        ('s(x, g, bs="fs", k=4, by=h)', 10),
        ('t2(x, g, bs=c("cr", "re"), k=4, full=TRUE)', 12),
        ('te(x, g, bs=c("cr", "re"), k=4)', 12),
    ],
)
def test_each_new_group_gets_one_curve_with_the_variance_of_the_interval(terms, groups):
    data = grouped(groups, 30)
    fit = gf.gam(f"y ~ h + {terms}", data, sp=gf.gam(f"y ~ h + {terms}", data).sp)
    new = pd.DataFrame({"g": list("ppppq"), "h": "a", "x": [0.2, 0.2, 0.21, 0.9, 0.2]})
    ends, covariance = fit.predict(new, interval="prediction"), added_covariance(fit, new)
    total = ((ends["upper"] - ends["fit"]) / stats.t.ppf(0.975, fit.nobs - fit.edf)) ** 2
    close(covariance.diagonal(), total - ends["se"] ** 2 - fit.scale, 0.08)
    same, near, far, other = covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    assert same == pytest.approx(1) and near > 0.99 and far < 0.95 and abs(other) < 0.06


def test_all_types_share_the_draw_and_seen_groups_keep_theirs(tmp_path, monkeypatch):
    fit = gf.gam('count ~ s(x, g, bs="fs", k=4)', grouped(), "poisson")
    new = pd.DataFrame({"g": ["p", "g1", None, "q", "p"] * 40, "x": 0.5})
    link = fit.sample(new, "link", 200)
    close(fit.sample(new, "mean", 200), np.exp(link))
    close(link.iloc[1], fit.sample(new.iloc[[1]], "link", 200).iloc[0])
    assert len(link.dropna().round(9).drop_duplicates()) == 3
    totals = fit.sample(new, "prediction", 200)[new.g == "p"].mean()
    assert np.corrcoef(totals, np.exp(link.iloc[0]))[0, 1] > 0.9

    fit.save(tmp_path / "model")
    monkeypatch.setattr(Layout, "shard_rows", 7)
    close(gf.load(tmp_path / "model").sample(new[::-1], "link", 200)[::-1], link)


@pytest.mark.tables
@pytest.mark.parametrize("table", [dict, pl.DataFrame, lambda d: pd.DataFrame(d).astype("category")])
def test_levels_are_told_apart_in_any_table(table):
    data = grouped()
    fit = gf.gam('y ~ s(g, bs="re")', data.assign(g=data.g.str[1:].astype(int)))
    draws = np.asarray(fit.sample(table({"g": [700, 800, 700]}), draws=5))
    assert (draws[0] == draws[2]).all() and (draws[0] != draws[1]).all()


def test_each_predictor_gets_its_own_draw():
    data = grouped()
    data["y"] *= np.exp(data.g.str[1:].astype(int) / 10)
    fit = gf.gam(['y ~ s(g, bs="re")', '~ s(g, bs="re")'], data, "gaulss")
    draws = fit.sample({"g": ["p", "p"]}, "link", DRAWS)
    close(draws.iloc[0], draws.iloc[1])
    first = draws.iloc[0].to_numpy().reshape(2, DRAWS)
    of_student = 19 / 17  # the variance of t on one less than the 20 groups
    close(
        first.var(axis=1),
        of_student / fit.sp + fit.predict({"g": ["p"]}, "link", se=True)["se"].iloc[0].to_numpy() ** 2,
        0.08,
    )
    assert abs(np.corrcoef(first)[0, 1]) < 0.1


def test_an_excluded_effect_is_shared_where_the_groups_are_known():
    data = grouped()
    fit, label = gf.gam('y ~ x + s(g, bs="re")', data), "s(g)"
    between = 1 / (1 + fit.sp.iloc[0])

    def correlations(new):
        return np.corrcoef(fit.sample(new, "prediction", DRAWS, exclude=label).iloc[:5])[0, 1:]

    new = pd.DataFrame({"g": ["g0", "g0", "g1", "p", None], "x": 0.5})
    close(correlations(new), [between, 0, 0, 0], atol=0.08)
    close(correlations(new[["x"]]), 0, atol=0.08)
    close(correlations(new.assign(g=None)), 0, atol=0.08)
    close(correlations(None), between, atol=0.08)
    close(fit.sample(new, exclude=label).std(axis=1), fit.predict(new, se=True, exclude=label)["se"], 0.08)


def test_intervals_cover_a_new_groups_mean(rng):
    g, covered = np.repeat(np.arange(40), 8), []
    new = {"g": np.repeat(np.arange(100, 120), 30)}
    for _ in range(20):
        fit = gf.gam('y ~ s(g, bs="re")', {"g": g, "y": rng.normal(rng.normal(size=40)[g])})
        means = fit.sample(new, "prediction", 300).groupby(new["g"]).mean()
        low, high = means.quantile([0.05, 0.95], axis=1).to_numpy()
        truth = rng.normal(rng.normal(size=20), 1 / np.sqrt(30))
        covered.append((low < truth) & (truth < high))
    assert 0.84 < np.mean(covered) < 0.95
