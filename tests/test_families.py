"""Every family and link against finite differences, SciPy's densities and its own random draws."""

import numpy as np
import pytest
from scipy import stats
from support import close

import gamformula as gf
from gamformula.families import FAMILIES, ExponentialFamily, Response, resolve_family

EXPONENTIAL = [
    kind(link=link)
    for kind in FAMILIES.values()
    if issubclass(kind, ExponentialFamily)
    for link in kind.links
] + [
    resolve_family(f'quasi({link}, "{variance}")')
    for link in ("logit", "inverse", "log", "power(0.3)")
    for variance in ("mu(1-mu)", "mu", "mu^2", "mu^3")
]
each_family = pytest.mark.parametrize("family", EXPONENTIAL, ids=repr)


def example(family, rng, rows=30):
    eta, weights = family.link.link(rng.uniform(0.2, 0.8, (rows, 1))), rng.integers(2, 6, rows).astype(float)
    return Response(family.draw(rng, eta, weights, family.scale or 0.3), weights), eta


@each_family
def test_derivatives_match_finite_differences(family, rng):
    response, eta = example(family, rng)
    for expected in (False, True):
        here, up, down = (family.derivatives(response, eta + step, expected) for step in (0, 1e-6, -1e-6))
        close(here.deviance, family.deviance(response, eta))
        close(here.score[:, 0], (down.deviance - up.deviance) / 4e-6, 1e-5, 1e-7)
        slope = (up.information - down.information) / 2e-6
        close(family.information_gradient(response, eta, expected)[..., 0], slope, 1e-5, 1e-6)
        if not expected:
            close(here.information[:, 0], (down.score - up.score) / 2e-6, 1e-5, 1e-7)


@each_family
def test_expected_information_is_the_observed_at_the_mean(family, rng):
    response, eta = example(family, rng)
    at_mean = Response(family.mean(eta), response.weights)
    close(
        family.derivatives(response, eta, expected=True).information,
        family.derivatives(at_mean, eta).information,
    )


@pytest.mark.parametrize("family", {family.title: family for family in EXPONENTIAL}.values(), ids=repr)
def test_draws_have_the_right_mean_and_variance(family, rng):
    eta, scale = np.full((40_000, 1), family.link.link(np.float64(0.4))), family.scale or 1.5
    weight = 1 if family.name in ("poisson", "negbin") else 5
    draws = family.draw(rng, eta, np.full(len(eta), float(weight)), scale)
    close([draws.mean(), draws.var()], [0.4, scale * family.variance(0.4) / weight], 0.05)


@pytest.mark.parametrize(
    ("name", "density"),
    [
        ("gaussian", lambda y, mean, w, scale: stats.norm.logpdf(y, mean, np.sqrt(scale / w))),
        ("poisson", lambda y, mean, w, scale: w * stats.poisson.logpmf(y, mean)),
        ("binomial", lambda y, mean, w, scale: stats.binom.logpmf(np.round(y * w), w, mean)),
        ("Gamma", lambda y, mean, w, scale: stats.gamma.logpdf(y, w / scale, scale=mean * scale / w)),
        (
            "inverse.gaussian",
            lambda y, mean, w, scale: stats.invgauss.logpdf(y, mean * scale / w, scale=w / scale),
        ),
    ],
)
@pytest.mark.parametrize("estimated_scale", [0.3, 1e-5])
def test_saturated_likelihood_completes_the_density(name, density, estimated_scale, rng):
    family = resolve_family(name)
    (response, eta), scale = example(family, rng), family.scale or estimated_scale
    saturated = family.saturated(response.weights, np.ones(len(eta)), np.log(scale))[0]
    ours = (
        saturated + family.saturated_constant(response) - family.deviance(response, eta).sum() / (2 * scale)
    )
    close(ours, density(response.y, family.mean(eta), response.weights, scale).sum(), 1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_binomial_tails_stay_finite(link):
    response, eta = Response(np.array([0.0, 1, 0, 1]), np.ones(4)), np.array([[-200.0], [-200], [200], [200]])
    assert all(np.isfinite(part).all() for part in gf.families.Binomial(link).derivatives(response, eta))


def test_families_can_be_spelled_as_in_r():
    spellings = [
        ("GAMMA", "log"),
        ('Gamma(link = "log")', None),
        ("Gamma(log)", None),
        (gf.families.Gamma, "log"),
    ]
    assert {repr(resolve_family(*spelling)) for spelling in spellings} == {"Gamma(link='log')"}
    with pytest.raises(gf.FormulaError, match="Did you mean 'poisson'"):
        resolve_family("poison")
    with pytest.raises(gf.FormulaError, match="unknown poisson link 'logit'"):
        resolve_family("poisson", "logit")
    with pytest.raises(gf.FormulaError, match="Give one"):
        resolve_family(gf.families.Gamma("log"), "identity")


@pytest.mark.parametrize("size", [0.5, 40, 1e5])
def test_a_poisson_rate_weighted_by_exposure_is_its_count_with_an_offset(size, tmp_path):
    rng = np.random.default_rng(0)
    x, exposure = rng.uniform(size=60), size * rng.uniform(0.5, 2, 60)
    data = {"x": x, "exposure": exposure, "count": rng.poisson(4 * np.exp(x) * exposure / size)}
    rate = gf.glm("I(count / exposure) ~ x", data, "poisson", weights="exposure")
    count = gf.glm("count ~ x + offset(log(exposure))", data, "poisson")
    close(rate.aic, count.aic)
    mean, eta = count.fitted.to_numpy(), np.log(rate.fitted.to_numpy())[:, None]
    bounds = rate.family.probability_bounds(Response(data["count"] / exposure, exposure), eta, 1.0)
    close(bounds, stats.poisson.cdf([data["count"] - 1, data["count"]], mean), 1e-5)
    rate.save(tmp_path / "model")
    ours, theirs = (fit.predict(data, interval="prediction") for fit in (gf.load(tmp_path / "model"), count))
    close(ours[["lower", "upper"]].mul(exposure, axis=0), theirs[["lower", "upper"]], 0, 1e-3)
    draws = rate.family.draw(rng, np.full((20_000, 1), np.log(5 / size)), np.full(20_000, size), 1.0) * size
    close([draws.mean(), draws.var()], 5, 0.05)


def test_whole_weights_on_poisson_counts_repeat_rows():
    data = {"count": np.arange(6), "times": np.array([9, 20, 25, 18, 10, 4])}
    fit = gf.glm("count ~ 1", data, "poisson", weights="times")
    close(fit.predict(type="quantile", probs=0.9), stats.poisson.ppf(0.9, fit.fitted.iloc[0]))
