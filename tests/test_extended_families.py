"""Families with parameters of their own, and families that users write."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import answers, assert_same_fit, close

import gamformula as gf
from gamformula.families import LINKS, Response, check_derivatives, resolve_family

CASES = {name: case for name, case in answers("extended").items() if name != "data"}
NAMES = ["nb", "tw", "betar", "scat", "ocat", "ziP", "cnorm"]
each_family = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def data():
    return pd.DataFrame(answers("extended")["data"]).astype({"high": float})


def fit_case(name, data, **options):
    return gf.gam(CASES[name]["formula"], data, family=CASES[name]["family"], **options)


def response_of(name, data):
    column = CASES[name]["formula"].split(" ~")[0]
    return data[["low", "high"] if name == "cnorm" else column].to_numpy()


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_mgcv(name, data):
    r = CASES[name]
    fit = fit_case(name, data, weights="w" if r["weighted"] else None, method=r["method"])
    link = fit.predict(data[:8], type="link", se=True)
    assert fit.converged
    assert f"Family: {r['title']}\n" in str(fit.summary())
    close(link["fit"], r["link"], 0, 1e-4)
    close(link["se"], r["se"], 1e-4)
    close(fit.predict(data[:8]), r["response"], 1e-4)
    close([fit.edf, fit.deviance, fit.score], [r["edf"], r["deviance"], r["score"]], 1e-5)
    close(fit.summary().deviance_explained, 1 - r["deviance"] / r["null_deviance"], 1e-5)
    if "theta" in r:
        close(fit.family.theta, r["theta"], 1e-4, 1e-5)
    if name.startswith("tw"):
        close(fit.family.dispersion, r["scale"], 1e-4)
    if not name.startswith("cnorm"):  # there mgcv's logLik is not the likelihood that it maximises
        close([fit.loglik, fit.aic], [r["loglik"], r["aic"]], 0, 0.02)


def test_censored_likelihood_is_the_normal_one(data):
    fit = fit_case("cnorm", data, weights="w")
    normal = stats.norm(fit.fitted, fit.family.theta / np.sqrt(data.w))
    chance = np.where(
        data.low == data.high, normal.pdf(data.low), abs(normal.cdf(data.high) - normal.cdf(data.low))
    )
    close(fit.loglik, np.log(chance).sum(), 1e-9)
    lower, upper = fit.family.probability_bounds(fit._training.response, fit._training.eta, 1.0)
    close(upper - lower, np.where(data.low == data.high, 0, chance), 1e-9)


@pytest.mark.parametrize("name", ["scat", "ziP"])
def test_weights_count_rows(name, data):
    weighted, repeated = (
        fit_case(name, data, weights="w"),
        fit_case(name, data.loc[data.index.repeat(data.w)]),
    )
    close(weighted.predict(data, se=True), repeated.predict(data, se=True), 1e-4)


@each_family
def test_derivatives_under_every_link(name, data):
    for link in resolve_family(name).links:
        assert max(check_derivatives(resolve_family(name, link), response_of(name, data)).values()) < 1e-4


@each_family
def test_dask_and_saving_change_nothing(name, data, tmp_path):
    fit, remote = fit_case(name, data), fit_case(name, dd.from_pandas(data, npartitions=2))
    close(remote.predict(data, se=True), fit.predict(data, se=True), 1e-4)
    fit.save(tmp_path / "fit")
    loaded = gf.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.predict(data, se=True), fit.predict(data, se=True))
    assert str(loaded.summary()) == str(fit.summary())


@each_family
def test_draws_match_the_moments_and_the_distribution_function(name, data, rng):
    family, eta, weights = fit_case(name, data).family, np.full((40_000, 1), 0.6), np.ones(40_000)
    draws = family.draw(rng, eta, weights, 1.0)
    close([draws.mean(), draws.var()], [family.mean(eta)[0], family.response_variance(eta, weights)[0]], 0.04)
    points = np.quantile(draws, [0.1, 0.4, 0.7, 0.95], method="lower")
    close(family.cdf(points, eta[:4], weights[:4], 1.0), (draws[:, None] <= points).mean(axis=0), 0, 0.01)


@pytest.mark.parametrize("p", [1.02, 1.3, 1.7, 1.98])
@pytest.mark.parametrize("dispersion", [0.01, 3.0])
def test_tweedie_is_a_poisson_sum_of_gammas(p, dispersion):
    family = gf.families.Tweedie(p).with_parameters(np.log([dispersion]))
    y, claims = np.geomspace(0.5, 4, 5000), np.arange(1, 8000)[:, None]
    eta, some = np.full((len(y), 1), np.log(2)), slice(None, None, 499)
    count = stats.poisson(2 ** (2 - p) / (dispersion * (2 - p)))
    total = stats.gamma(claims * (2 - p) / (p - 1), scale=dispersion * (p - 1) * 2 ** (p - 1))
    density = special.logsumexp(count.logpmf(claims) + total.logpdf(y[some]), axis=0)
    close(family.log_density(Response(y, y), eta[:, 0])[some], density, 0, 1e-8)  # from the table
    close(family.log_density(Response(y[some], y[some]), eta[some, 0]), density, 0, 1e-8)  # summed
    below = count.pmf(0) + (count.pmf(claims) * total.cdf(y[some])).sum(axis=0)
    close(family.cdf(y[some], eta[some], 1.0, 1.0), below, 0, 1e-9)
    close(np.ravel(family.probability_bounds(Response(np.zeros(1), y[:1]), eta[:1], 1.0)), [0, count.pmf(0)])


@pytest.mark.parametrize("name", ["tw", "scat", "cnorm"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_of_the_response_does_not_matter(name, unit, data):
    columns = ["cost", "heavy", "low", "high"]
    fit = fit_case(name, data.assign(**{column: data[column] * unit for column in columns}))
    close(fit.predict(data[:8]) / unit, CASES[name]["response"], 1e-4)
    close(fit.edf, CASES[name]["edf"], 1e-4)


@pytest.mark.parametrize(
    ("family", "draw", "note", "limit"),
    [
        ("nb", lambda rng, f: rng.binomial(20, 0.1 * np.exp(f)), "no overdispersion", "poisson"),
        ("scat", lambda rng, f: f + rng.random(len(f)), "no heavy tails", None),
        ("scat", lambda rng, f: f + rng.standard_cauchy(len(f)), "lower limit of 3", None),
        ("ziP", lambda rng, f: 1 + rng.poisson(np.exp(f)), "no zeros", None),
        ("tw", lambda rng, f: rng.poisson(np.exp(f)), "lower limit of 1.01", None),
        ("cnorm", lambda rng, f: 0 * f + np.linspace(0, 1, len(f)), "fitted exactly", None),
        ("ocat", lambda rng, f: np.arange(len(f)) // 100, "separation", None),
    ],
)
def test_boundary_cases_converge_and_say_so(family, draw, note, limit, rng):
    x = np.linspace(0, 1, 300)
    frame = {"x": x, "y": draw(rng, np.sin(6 * x))}
    with pytest.warns(gf.ModelWarning) as caught:
        fit = gf.gam("y ~ s(x)", frame, family=family)
    assert fit.converged
    assert note in str(caught[0].message)
    if limit:
        assert_same_fit(fit, gf.gam("y ~ s(x)", frame, family=limit))


@pytest.mark.parametrize(
    ("name", "column", "least"),
    [("nb", "count", 0), ("tw", "cost", 0), ("ziP", "visits", 0), ("ocat", "grade", 1)],
)
def test_a_level_at_the_edge_is_named(name, column, least, data):
    data["g"] = np.where(data.index < 20, "empty", "full")
    data.loc[data.index < 20, column] = least
    with pytest.warns(gf.ModelWarning, match="separation: the level 'empty'"):
        assert gf.gam(f"{column} ~ s(x) + g", data, family=name).converged


def test_ordered_categories_keep_their_labels(data):
    labels = ["poor", "fair", "good", "best"]
    text = data.assign(grade=np.array(labels)[data.grade - 1])
    by_dtype = gf.gam(CASES["ocat"]["formula"], text.astype({"grade": pd.CategoricalDtype(labels)}), "ocat")
    by_argument = gf.gam(CASES["ocat"]["formula"], text, gf.families.OrderedCategorical(levels=labels))
    for fit in (by_dtype, by_argument):
        assert list(fit.fitted.columns) == labels
        close(fit.fitted[:8], CASES["ocat"]["response"], 1e-4)
    with pytest.warns(gf.ModelWarning, match="alphabetical order: best < fair < good < poor"):
        gf.gam("grade ~ x", text, "ocat")


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("nb", "count", -2, "zero or more.* -2"),
        ("tw", "cost", -0.5, "zero or more.* -0.5"),
        ("betar", "share", 1.5, "between 0 and 1.* 1.5"),
        ("betar", "share", 0, "eps=.* 0"),
        ("ziP", "visits", 2.5, "whole counts.* 2.5"),
        ("cnorm", "high", -7, "at least the first.* -7"),
        ("cnorm", "low", np.inf, "the value is inf"),
        ("ocat", "grade", 9, "4 categories.* 5"),
    ],
)
def test_a_response_out_of_range_is_named(name, column, value, message, data):
    data[column] = np.where(data.index == 4, value, data[column])
    with pytest.raises(gf.DataError, match=message) as caught:
        fit_case(name, data)
    assert column in str(caught.value)


def test_beta_moves_the_ends_only_if_asked(data):
    ends, moved = (
        data.assign(share=data.share.round(1)),
        data.assign(share=data.share.round(1).clip(0.02, 0.98)),
    )
    assert_same_fit(gf.gam("share ~ s(x)", ends, "betar(eps=0.02)"), gf.gam("share ~ s(x)", moved, "betar"))


def test_a_negative_theta_is_only_a_start(data):
    close(gf.gam(CASES["nb"]["formula"], data, "nb(-50)").family.theta, CASES["nb"]["theta"], 1e-4)


def test_spellings_from_r():
    assert repr(resolve_family("negbin(2)", "sqrt")) == "KnownNegativeBinomial(2.0, link='sqrt')"
    assert repr(resolve_family("Tweedie(p = 1.5, link = log)")) == "KnownTweedie(1.5, link='log')"
    assert resolve_family("scat(theta=NULL, min.df=4)").min_df == 4
    assert resolve_family("inverse.gaussian(link=1/mu^2)").link.name == "1/mu^2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nb(size=2)", "takes theta, link"),
        ("nb(0)", "cannot be zero"),
        ("nb('two')", "finite number"),
        ("nb(gamma(3))", "cannot be read"),
        ("tw(2.5)", "between 1 and 2"),
        ("scat(5)", "2 finite numbers"),
        ("betar(link='log')", "unknown betar link"),
    ],
)
def test_bad_arguments_are_explained(text, message):
    with pytest.raises(gf.FormulaError, match=message):
        resolve_family(text)


class OwnCounts(gf.families.LikelihoodFamily):
    name, link, parameters = "own counts", LINKS["log"], np.zeros(1)

    def log_density(self, response, eta):
        y, size = response.y, np.exp(self.parameters[0])
        ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return ways + y * eta + size * np.log(size) - (y + size) * np.log(size + np.exp(eta))


def test_a_family_of_ones_own_matches_the_built_in_one(data, tmp_path):
    assert max(check_derivatives(OwnCounts, data["count"]).values()) < 1e-4
    fit = gf.gam(CASES["nb"]["formula"], data, OwnCounts)
    close(np.exp(fit.family.parameters), [CASES["nb"]["theta"]], 1e-4)
    fit.save(tmp_path / "fit")
    close(
        gf.load(tmp_path / "fit", {"OwnCounts": OwnCounts}).predict(data[:8]), CASES["nb"]["response"], 1e-4
    )


def test_wrong_derivatives_are_caught(data):
    class Unweighted(OwnCounts):
        def information_gradient(self, response, eta, expected=False):
            return super().information_gradient(Response(response.y, np.ones(len(eta))), eta)

    class Rough(OwnCounts):
        def log_density(self, response, eta):
            return super().log_density(response, eta) + np.float32(np.exp(self.parameters[0]))

    with pytest.raises(gf.FormulaError, match=r"Unweighted, information_gradient\(\) is not"):
        check_derivatives(Unweighted(), data["count"])
    with pytest.raises(gf.FormulaError, match="too rough"):
        check_derivatives(Rough(), data["count"])
    with pytest.raises(gf.DataError, match="zero or more"):
        check_derivatives(gf.families.NegativeBinomial(), [1, -1])


@pytest.mark.parametrize("family", ["scat", "cnorm"])
def test_faint_noise_is_not_fitted(family):
    rng = np.random.default_rng(0)
    x, z, noise = *rng.uniform(size=(2, 200)), rng.standard_t(6, 200)
    loud, faint = (
        gf.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": x + size * noise}, family) for size in (0.1, 1e-7)
    )
    close(faint.summary().smooths["edf"], loud.summary().smooths["edf"], 0.02)


def test_a_family_written_by_hand_can_declare_that_its_loss_is_signed(data):
    class ByHand(gf.families.Family):
        name, link, signed, canonical = "by hand", LINKS["log"], True, True
        poisson = gf.families.Poisson()
        check, start, deviance, cdf, draw = (
            poisson.check,
            poisson.start,
            poisson.deviance,
            poisson.cdf,
            poisson.draw,
        )
        information_gradient, response_variance = poisson.information_gradient, poisson.response_variance

        def loss(self, response, eta):
            return -2 * response.weights * stats.poisson.logpmf(response.y, np.exp(eta[:, 0]))

        def derivatives(self, response, eta, expected=False):
            return self.poisson.derivatives(response, eta)._replace(deviance=self.loss(response, eta))

        def log_likelihood(self, constant, loss, scale, rows, weight):
            return -loss / 2

    close(gf.gam("count ~ s(x)", data, ByHand()).aic, gf.gam("count ~ s(x)", data, "poisson").aic)
