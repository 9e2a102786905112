"""The search reaches the best optimum from any start, on covariates as skewed as incomes."""

from dataclasses import replace
from functools import partial

import audit
import numpy as np
import pandas as pd
import pytest
from random_models import LARGE, random_case
from scipy import special
from support import close, quietly

import gamformula as gf
from gamformula.fit import basins, search
from gamformula.fit.line import Line
from gamformula.fit.pilot import Pilot
from gamformula.models.additive import engine


def skewed(seed, rows, spread):
    """Log-normal z, and a mean that is smooth in its rank."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(size=rows)
    return rng, pd.DataFrame({"z": np.exp(spread * special.ndtri(u)), "mean": np.exp(np.sin(5 * u) + u)})


def assert_equal_fits(fit, other, data):
    ours, theirs = (own.predict(data, "link", se=True) for own in (fit, other))
    assert fit.converged
    close((ours["fit"] - theirs["fit"]) / theirs["se"], 0, atol=audit.SAME_FIT)
    close(fit.score, other.score, 0, audit.MARGIN)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_a_pilot_that_misses_the_tail_changes_nothing(seed):
    rng, data = skewed(seed, 64_000, 2)
    data["y"] = rng.poisson(data["mean"])
    with audit.without_shortcuts():
        plain = gf.gam("y ~ s(z)", data, "poisson")
    assert_equal_fits(gf.gam("y ~ s(z)", data, "poisson"), plain, data)


@pytest.mark.parametrize(("size", "claimed"), [(1, 1.0), (30, 1.0), (5, np.inf), (30, np.inf)])
@pytest.mark.parametrize(("family", "link"), [("poisson", None), ("quasipoisson", None), ("Gamma", "log")])
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_even_a_random_start_costs_only_passes(family, link, size, claimed, monkeypatch):
    rng, data = skewed(0, 3000, 1.5)
    data["x"] = rng.uniform(size=len(data))
    data["y"] = rng.gamma(3, data["mean"]) if family == "Gamma" else rng.poisson(data["mean"])
    plain = gf.gam("y ~ s(z) + s(x)", data, family, link=link)

    def wild(prepared, settings):
        columns = rng.normal(0, size, prepared.layout.size)
        return prepared.family, Pilot(columns, np.array([-40.0]), np.array([40.0]), claimed)

    monkeypatch.setattr(engine, "_pilot", wild)
    assert_equal_fits(gf.gam("y ~ s(z) + s(x)", data, family, link=link), plain, data)


def test_a_likelihood_with_several_modes_gets_no_pilot(monkeypatch):
    rng, data = skewed(1, 8000, 1)
    data["y"] = rng.wald(data["mean"], 8)
    fit = partial(quietly, gf.gam, "y ~ s(z)", data, "inverse.gaussian", link="log")
    plain = fit()
    monkeypatch.setattr(engine, "PILOT_FROM", 0)
    assert fit().score == plain.score


def test_zero_inflation_does_not_start_from_a_samples_flat_slope():
    """Few counts exceed one, so a sample says little of the slope. From its estimate the search ends 3.5 worse."""
    rng = np.random.default_rng(1)
    x = rng.random(70_000)
    y = rng.poisson(np.exp(0.3 * np.sin(3 * x) - 3)) * (rng.random(len(x)) < 0.7)
    fit = quietly(gf.gam, "y ~ s(x)", {"x": x, "y": y}, "ziP")
    assert fit.family.theta[1] > 0.2


def test_rows_that_the_fit_gives_up_are_reported(rng):
    data = pd.DataFrame({"x": np.append(rng.uniform(size=5000), 25)})
    data["y"] = rng.wald(np.exp(np.minimum(data.x, 1)), 20)
    with pytest.warns(gf.ModelWarning, match="gives up on 1 of the rows"):
        fit = gf.glm("y ~ x", data, "inverse.gaussian", link="log")
    assert fit.converged
    close(fit.coef, gf.glm("y ~ x", data[:-1], "inverse.gaussian", link="log").coef)


def test_a_gaussian_fit_that_sends_a_tail_to_zero_says_so():
    rng = np.random.default_rng(4)
    x = np.exp(2 * rng.normal(size=5000))
    data = {"x": x, "y": np.exp(1 + np.sin(2 * np.log(x))) + rng.normal(size=5000)}
    with pytest.warns(gf.ModelWarning, match="gives up on .* all but zero, and their responses are not"):
        fit = gf.gam("y ~ s(x)", data, link="log")
    assert data["y"][fit.fitted < 1e-6].mean() > 1


def test_a_mean_that_truly_dies_away_is_not_given_up(rng):
    x = rng.uniform(0, 40, 2000)
    fit = gf.glm("y ~ x", {"x": x, "y": rng.normal(10 * np.exp(-x), 0.5)}, link="log")
    assert (fit.fitted < 1e-8).sum() > 500
    assert not fit.warnings


@pytest.mark.parametrize("seed", range(8))
def test_clustered_noise_about_a_mean_of_zero_is_not_given_up(seed):
    rng, x, g = np.random.default_rng(seed), np.linspace(0, 40, 600), np.arange(600) // 20
    y = rng.normal(10 * np.exp(-x) + rng.normal(0, 0.3, 30)[g], 0.15)
    fit = quietly(gf.gam, "y ~ x", {"x": x, "y": y, "g": g}, link="log", vcov="~g")
    assert not any("gives up" in message for message in fit.warnings)


def few_rows(seed):
    rng = np.random.default_rng(seed)
    x, z, u = rng.random((3, rng.integers(14, 28)))
    return {"x": x, "z": z, "u": u, "y": np.sin(5 * x) + z + 0.5 * rng.normal(size=len(x))}


@pytest.mark.parametrize(
    ("seed", "formula", "mgcv_edf"),
    [
        (127, "y ~ te(x, z) + s(u, k=5)", 5.82),
        (139, "y ~ te(x, z) + s(u, k=5)", 9.59),
        (166, "y ~ s(x) + s(z) + s(u)", 12.93),
    ],
)
def test_gcv_does_not_leave_a_regular_optimum_to_interpolate(seed, formula, mgcv_edf):
    close(gf.gam(formula, few_rows(seed), method="GCV").edf, mgcv_edf, 0, 0.01)


def test_a_fit_that_interpolates_says_so():
    x = np.linspace(0, 1, 12)
    with pytest.warns(gf.ModelWarning, match="all but interpolate the 12 rows"):
        fit = gf.gam("y ~ s(x, k=12)", {"x": x, "y": np.sin(7 * x)}, method="GCV")
    assert fit.edf > 11


def test_a_curved_valley_is_followed_to_its_end():
    case = random_case(70176, (15, 600), grouped=True)
    assert "(x0 | site)" in case.formulas[0]
    assert quietly(case.fit).converged


def overlapping(seed, **options):
    """Fit two tensor products that span nearly the same functions of a skewed covariate."""
    rng, data = skewed(seed, 20_000, 1.3)
    data["x"], data["f"] = rng.uniform(size=len(data)), rng.choice(list("ab"), len(data))
    data["y"] = rng.normal(3 * np.log(data["mean"]) + np.sin(4 * data.x), 0.3)
    return quietly(gf.gam, "y ~ f + te(x, z, by=f, k=3) + t2(x, z, k=4)", data, **options)


def overlapping_claims(seed, rows=64_000):
    """The same for sums of a Poisson number of claims, with enough rows for a pilot."""
    rng = np.random.default_rng(seed)
    x, u = rng.random((2, rows))
    level = rng.integers(0, 3, rows)
    claims = rng.poisson(1.5 * np.exp(1.05 * np.sin(4 * x) + 3 * (u - 0.5) ** 2 + 0.3 * level - 0.6))
    total = rng.gamma(2 * claims + 1e-300, 1 / 3) * (claims > 0)
    data = {"x": x, "z": np.exp(1.2 * special.ndtri(u)), "f": np.array(list("abc"))[level], "y": total}
    return quietly(gf.gam, "y ~ f + te(x, z, by=f, k=3) + t2(x, z, k=4)", data, "quasipoisson")


@pytest.mark.parametrize("seed", [0, 2])
def test_overlapping_terms_use_the_little_by_which_they_differ(seed):
    fit = overlapping(seed)
    assert fit.converged
    assert all(fit.score < overlapping(seed, sp=[sp] * 7).score for sp in 10.0 ** np.arange(-10, 3, 2))


@pytest.mark.parametrize("method", ["REML", "ML", "GCV"])
@pytest.mark.parametrize("terms", ['s(x, bs="ad", k=20, m=4)', 's(z) + s(g, z, bs="sz", k=5)', "te(x, z)"])
def test_a_scan_of_one_penalty_traces_the_criterion(terms, method, data):
    best = gf.gam(f"y ~ {terms}", data, method=method)._state.resumable.iterate
    surrogate, x, steps = best.surrogate, np.clip(best.x, -3, 3), np.arange(-6.0, 7.0, 2.0)
    solution = surrogate.solve(x)
    for j, axis in enumerate(np.eye(len(x))):
        scanned = surrogate.along(Line(solution, solution.total_penalty.multiple(j, 500), np.exp(steps)))
        direct = np.array([surrogate(x + step * axis).value for step in steps])
        close(scanned - scanned[3], direct - direct[3], 1e-6, 1e-6)


def test_the_scan_frees_an_adaptive_penalty_that_is_stranded(monkeypatch):
    def scores():
        for seed in range(12):
            rng = np.random.default_rng(seed)
            x = rng.uniform(size=150)
            y = np.exp(-200 * (x - 0.3) ** 2) + 0.3 * np.sin(5 * x) + rng.normal(0, 0.05 + 0.3 * x)
            yield gf.gam('y ~ s(x, bs="ad", k=25)', {"x": x, "y": y}).score

    scanned = np.array(list(scores()))
    monkeypatch.setattr(basins, "_restarts", nothing)
    gains = np.array(list(scores())) - scanned
    assert gains.min() > -1e-6
    assert gains.max() > 0.1


@pytest.mark.parametrize(("family", "seed"), [("nb", 0), ("nb", 1), ("poisson", 2), ("tw", 0)])
def test_a_smooth_that_is_a_line_acts_as_a_line_on_the_others_uncertainty(family, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(80, 2)), columns=["a", "b"])
    data["y"] = rng.negative_binomial(5, 5 / (5 + np.exp(1 + np.sin(5 * data.a) + 4 * (data.b - 0.5) ** 2)))
    data = pd.concat([data.assign(c=c) for c in range(5)])  # so that c explains nothing
    smooth, line = (quietly(gf.gam, f"y ~ s(a) + s(b) + {c}", data, family) for c in ("s(c, k=4)", "c"))
    close(smooth.variance_components().iloc[:2], line.variance_components().iloc[:2], 0.002)
    close(smooth.aic, line.aic, atol=0.01)


def test_aic_does_not_depend_on_where_infinite_penalties_were_left():
    case = random_case(8425, LARGE, plain=True)  # a t2 term, of whose three penalties two are infinite
    with audit.without_shortcuts():
        plain = case.fit().aic
    close(case.fit().aic, plain, 0, 0.01)


def nothing(*arguments):
    return iter(())


@pytest.mark.parametrize(
    ("owner", "move", "off", "model"),
    [
        (basins, "_shift_together", nothing, random_case(678, (60, 1500), plain=True).fit),
        (basins, "_restore_and_raise_others", nothing, random_case(1776, (60, 1500), plain=True).fit),
        (basins, "_exchange_pairs", nothing, partial(overlapping, 4)),
        (
            basins,
            "_restore_alone",
            nothing,
            partial(overlapping_claims, 29),
        ),
        (basins, "_shrink_one_side", nothing, partial(overlapping, 38)),
        (search, "_second_start", nothing, random_case(1216, (60, 1500), plain=True).fit),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_restart_finds_an_optimum_that_the_others_miss(owner, move, off, model, monkeypatch):
    fit = quietly(model)
    monkeypatch.setattr(owner, move, off)
    assert audit.shortfall(quietly(model), fit) > 0.5


def test_probing_a_steep_fall_makes_the_optimum_independent_of_row_order(monkeypatch):
    case = random_case(810, (60, 1500), plain=True)
    orders = [replace(case, data=case.data.sample(frac=1, random_state=seed)) for seed in range(6)]
    best = quietly(case.fit)
    assert all(abs(audit.shortfall(quietly(order.fit), best)) < audit.MARGIN for order in orders)
    monkeypatch.setattr(basins, "_nearest_fall", lambda *arguments: None)
    assert any(audit.shortfall(quietly(order.fit), best) > 0.5 for order in orders)


def test_a_rival_that_separates_a_few_rows_is_passed_over(monkeypatch):
    rng = np.random.default_rng(19)
    x = rng.random(60)
    data = {"x": x, "y": rng.poisson(np.exp(2 * np.sin(5 * x) - 1.5))}
    fit = partial(gf.gam, "y ~ s(x, k=15)", data, "poisson", method="GCV")
    assert not fit().warnings
    monkeypatch.setattr(search, "_separates", lambda *arguments: False)
    with pytest.warns(gf.ModelWarning, match="separation"):
        fit()


@pytest.mark.parametrize(
    ("family", "basis", "seed"),
    [("inverse.gaussian", "ts", s) for s in range(4)] + [("gaussian", "bs", s) for s in range(8)],
)
def test_no_fixed_smoothness_beats_a_fit_that_could_give_rows_up(family, basis, seed):
    rng, data = skewed(seed, 2000, 2)
    data["mean"] = np.exp(5 * (data.z.rank(pct=True) - 0.4) ** 2)
    data["y"] = rng.wald(data["mean"], 8) if family != "gaussian" else rng.normal(data["mean"], 0.25)
    fit = partial(quietly, gf.gam, f'y ~ s(z, bs="{basis}")', data, family, link="log")
    rivals = [fit(sp=[sp]) for sp in 10.0 ** np.arange(-10, 3, 2)]
    assert fit().score < min(rival.score for rival in rivals if rival.converged) + audit.MARGIN
