"""A fit warns of a small basis, serial correlation and overdispersion; the call that it shows mends the fault."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit
from support import close, quietly

import gamformula as gf
from gamformula.data.distributed import witnessing
from gamformula.inference.misfit import sample

SIGNS = {"basis": "basis is too small", "serial": "serially correlated", "spread": "overdispersed"}


def faults(fit):
    return [fault for warning in fit.warnings for fault, sign in SIGNS.items() if sign in warning]


def serial(rng, shape, *coefficients):
    *series, length = np.atleast_1d(shape)
    noise = lfilter([1], [1, *-np.array(coefficients)], rng.normal(size=(*series, length + 200)))
    return (noise / noise.std())[..., 200:].ravel()


def table(rng, rows=400):
    d = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows), "t": np.arange(rows)})
    return d.assign(g=rng.choice(["a", "b"], rows), date=pd.date_range("2020-01-01", periods=rows))


def shuffled(d):
    return d.sample(frac=1, random_state=0)


def mended(fit, data, **arguments):
    """Do what the warnings say. A new term replaces the last. The refit fails the test if it warns."""
    formula = fit.formula
    separator = "+" if "+" in formula else "~"
    for warning in fit.warnings:
        if larger := re.search(r"Write (\w+\(.*?\))(?:, or| for|\.)", warning):
            formula = formula.rpartition(separator)[0] + separator + larger[1]
        if order := re.search(r"Sort the rows by (.*?),", warning):
            data = data.sort_values(order[1].split(" and "))
        advice = warning.partition(" with ")[2].partition(" or ")[0]
        arguments |= dict(re.findall(r'(\w+)="(.*?)"', advice))
    return gf.gam(formula, data, **arguments)


# A basis that is too small


@pytest.mark.parametrize(
    ("term", "truth"),
    [
        ("s(x)", lambda d: np.sin(45 * d.x)),
        ("s(t, bs='cr', k=8)", lambda d: np.sin(d.t / 6)),
        ("s(date)", lambda d: np.sin(d.t / 6)),
        ("s(t)", lambda d: 4 * np.exp(-(((d.t - 300) / 10) ** 2))),
        ("cc(x, k=5)", lambda d: np.sin(8 * np.pi * d.x)),
        ("s(x, by=g)", lambda d: np.where(d.g == "a", d.x, np.sin(40 * d.x))),
        ("s(x, by=z)", lambda d: 2 * d.z * np.sin(40 * d.x)),
        ("te(x, z)", lambda d: np.sin(24 * d.x) * d.z * 2),
        ("te(x, z)", lambda d: np.sin(30 * d.x)),
        ("s(x, z, k=12)", lambda d: np.sin(12 * d.x) * np.sin(12 * d.z)),
        ("s(exp(8 * x), bs='ps')", lambda d: np.sin(12 * d.x)),
        ("s(exp(6 * x))", lambda d: np.sin(30 * d.x)),
    ],
)
def test_a_small_basis_is_named_and_the_size_shown_is_enough(term, truth, rng):
    d = table(rng, 700)
    d["y"] = rng.normal(truth(d), 0.4)
    fit = quietly(gf.gam, f"y ~ g + {term}", shuffled(d))
    assert faults(fit) == ["basis"]
    assert np.std(mended(fit, d).predict() - truth(d)) < 0.2


def test_a_surface_has_no_room_for_a_ripple_in_one_direction(rng):
    d = table(rng, 1000)
    d["y"] = rng.normal(np.sin(30 * d.x), 0.5)
    assert faults(quietly(gf.gam, "y ~ s(x, z)", d)) == ["basis"]


def test_an_automatic_size_mends_it_too(rng):
    d = table(rng, 700)
    d["y"] = rng.normal(np.sin(45 * d.x), 0.4)
    assert 'or k="auto"' in quietly(gf.gam, "y ~ s(x)", d).warnings[0]
    assert gf.gam('y ~ s(x, k="auto")', d).edf > 20


def test_only_the_term_and_level_at_fault_are_named(rng):
    d = table(rng, 900)
    d["twin"] = d.x + rng.normal(0, 0.02, 900)
    d["y"] = rng.normal(np.sin(40 * d.x) + np.where(d.g == "b", np.sin(40 * d.z), 0), 0.4)
    fit = quietly(gf.gam, "y ~ g + s(x) + s(twin) + ti(x, t) + s(z, by=g)", d)
    assert sorted(re.search(r": (\S+) misses", warning)[1] for warning in fit.warnings) == ["s(x)", "s(z):gb"]


def test_a_basis_that_is_just_too_small_is_told(rng):
    for _ in range(6):
        d = table(rng, 1000)
        assert faults(quietly(gf.gam, "y ~ s(x)", d.assign(y=rng.normal(np.sin(26.3 * d.x), 0.5)))) == [
            "basis"
        ]


def test_a_faint_peak_is_mostly_found_and_seldom_called_correlation(rng):
    peak = 2.5 * np.exp(-(((np.arange(400) - 250) / 10) ** 2))
    told = [faults(quietly(gf.gam, "y ~ s(t)", table(rng).assign(y=rng.normal(peak)))) for _ in range(20)]
    assert told.count(["basis"]) >= 10 and told.count(["serial"]) <= 4


def test_effects_of_sites_are_named_as_the_other_cause(rng):
    site = np.arange(600) // 20
    d = pd.DataFrame(
        {"site": site, "height": rng.random(30)[site], "y": rng.normal(rng.normal(size=30)[site])}
    )
    assert "(1 | site)" in quietly(gf.gam, "y ~ s(height)", d).warnings[0]
    gf.gam("y ~ s(height) + (1 | site)", d)
    hourly = quietly(gf.gam, "y ~ s(hour)", d.assign(hour=site))
    assert faults(hourly) == ["basis"] and "site" not in hourly.warnings[0]


def test_the_share_that_is_missed_is_measured(rng):
    d = table(rng, 3000)
    fit = quietly(gf.gam, "y ~ s(x)", d.assign(y=rng.normal(np.sin(90 * d.x), 0.5**0.5)))
    close(float(re.search(r"(\d+)%", fit.warnings[0])[1]), 50, atol=4)


@pytest.mark.parametrize("level", [2, 7])
def test_a_small_basis_is_not_taken_for_overdispersion(level, rng):
    d = table(rng, 600)
    d["y"] = rng.poisson(np.exp(level + 0.7 * np.sin(45 * d.x) + d.z))
    fit = quietly(gf.gam, "y ~ s(z) + s(x)", d, "poisson")
    assert faults(fit) == ["basis"] and fit.check().dispersion.ratio > 2
    mended(fit, d, family="poisson")


@pytest.mark.parametrize("family", ["binomial", "Gamma", "nb", "scat", "gaulss", "quantile"])
def test_a_small_basis_is_found_in_other_families(family, rng):
    d = table(rng, 600)
    eta = np.sin(45 * d.x)
    draws = {
        "binomial": rng.binomial(1, expit(2 * eta)),
        "Gamma": rng.gamma(5, np.exp(eta)),
        "nb": rng.poisson(rng.gamma(5, np.exp(eta))),
    }
    d["y"] = draws.get(family, eta + 0.4 * rng.standard_t(5, 600))
    formula = ["y ~ s(x)", "~ s(x)"] if family == "gaulss" else "y ~ s(x)"
    assert faults(quietly(gf.gam, formula, d, family)) == ["basis"]


@pytest.mark.parametrize("term", ["s(x, fx=TRUE)", "s(x, sp=1)", "s(x, shape='increasing')", "x"])
def test_a_term_that_the_user_held_stiff_is_left_to_check(term, rng):
    d = table(rng)
    d["y"] = rng.normal(3 * d.x + np.sin((6 if term == "x" else 45) * d.x), 0.3)
    [advice] = gf.gam(f"y ~ {term}", d).check().advice
    assert "s(x" in advice and "correlat" not in advice


def test_a_line_through_a_seasonal_series_is_told_to_bend(rng):
    d = table(rng)
    d["y"] = rng.normal(np.sin(d.t / 10), 0.5)
    fit = quietly(gf.lm, "y~t", d)
    assert "with gf.gam" in fit.warnings[0]
    close(float(re.search(r"every ([\d.]+) in t", fit.warnings[0])[1]), 20 * np.pi, 0.05)
    assert mended(fit, d).edf > 12


# Serial correlation


@pytest.mark.parametrize("rho", [0.5, 0.97])
@pytest.mark.parametrize("term", ["s(t)", "s(date)", "t", "ns(t, 3)", "s(I(t / 7))", "te(t, x)"])
def test_serial_correlation_is_advised_its_structure_and_never_a_larger_k(term, rho, rng):
    d = shuffled(table(rng).assign(y=serial(rng, 400, rho)))
    fit = quietly(gf.gam, f"y ~ {term} + s(z)", d)
    assert faults(fit) == ["serial"] and fit.warnings[0] in " ".join(str(fit.summary()).split())
    assert len(fit.check().advice) == 1 and "correlation=" in fit.check().advice[0]
    assert mended(fit, d).correlation.size == 1


def test_the_correlation_shown_is_that_of_the_residuals(rng):
    fit = quietly(gf.lm, "y ~ t", table(rng).assign(y=serial(rng, 400, 0.6)))
    r, check = fit.residuals().to_numpy(), fit.check()
    expected = [r[lag:] @ r[:-lag] / (r @ r) for lag in (1, 2, 3)]
    close(check.autocorrelation["correlation"][:3], expected, atol=0.006)
    assert check.along == "t" and f"of {check.autocorrelation.correlation[1]:.2f}," in fit.warnings[0]
    assert "by gf.gam" in fit.warnings[0]


def test_a_covariate_that_trends_does_not_hide_the_correlation(rng):
    d = table(rng).assign(y=serial(rng, 400, 1.5, -0.55), trend=np.cumsum(rng.exponential(size=400)))
    fit = quietly(gf.gam, "y ~ trend + s(date)", d)
    assert faults(fit) == ["serial"]
    close(
        float(re.search(r"along date: .* of ([\d.]+),", fit.warnings[0])[1]), fit.residuals().autocorr(), 0.02
    )


def test_a_steep_trend_hides_nothing(rng):
    d = table(rng)
    assert faults(quietly(gf.gam, "y ~ s(t)", d.assign(y=100 * d.t + serial(rng, 400, 0.6)))) == ["serial"]
    assert faults(quietly(gf.gam, "y ~ s(t)", d.assign(y=rng.normal(100 * d.t + np.sin(d.t / 6), 0.3)))) == [
        "basis"
    ]


def test_check_mentions_correlation_too_slight_for_a_warning(rng):
    [advice] = gf.lm("y ~ t", table(rng, 3000).assign(y=serial(rng, 3000, 0.15))).check().advice
    assert "along t seem alike" in advice


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson", "binomial"])
def test_correlation_that_is_thin_but_lasts_is_mostly_told(family, rng):
    told = []
    for _ in range(10):
        d, drift = table(rng, 1500), serial(rng, 1500, 0.88)
        draws = {
            "quasipoisson": rng.poisson(np.exp(0.4 * drift)),
            "binomial": rng.binomial(1, expit(0.9 * drift)),
        }
        d["y"] = draws.get(family, rng.normal(0.43 * drift))
        fit = quietly(gf.gam, "y ~ s(t)", shuffled(d), family)
        if faults(fit) == ["serial"] and "p = 1, q = 1" in fit.warnings[0]:
            told.append((fit, d))
    assert len(told) >= 7
    assert np.mean([fit.residuals("pearson").sort_index().autocorr() for fit, _ in told]) < 0.17
    mended(*told[0], family=family)


def test_a_large_basis_does_not_hide_the_correlation_that_it_chases(rng):
    for _ in range(8):
        d = table(rng, 200).assign(y=serial(rng, 200, 0.8))
        assert faults(quietly(gf.gam, "y ~ s(t, k=40)", d)) == ["serial"]


def test_what_a_smooth_takes_from_independent_errors_is_added_back(rng):
    fits = [gf.gam("z ~ s(t, k=21, fx=TRUE)", table(rng, 150)) for _ in range(15)]
    assert np.mean([fit.residuals().autocorr() for fit in fits]) < -0.1
    close(np.mean([fit.check().autocorrelation.correlation[1] for fit in fits]), 0, atol=0.04)


def test_a_curve_is_not_called_correlation_where_it_explains_all(rng):
    lines, ripples = [], []
    for _ in range(40):
        d = table(rng, 100)
        lines += faults(quietly(gf.lm, "y ~ t", d.assign(y=rng.normal((d.t / 50) ** 2, 0.35))))
        ripples += faults(quietly(gf.gam, "y ~ s(x)", d.assign(y=rng.normal(np.sin(52 * d.x), 0.5))))
    assert len(lines) <= 1 and ripples.count("serial") <= 4 and len(ripples) >= 38


def panel(rng, subjects=30, times=15, rho=0.7):
    rows = np.arange(subjects * times)
    d = pd.DataFrame({"id": rows // times, "t": rows % times, "arm": np.where(rows // times % 2, "p", "q")})
    d["y"] = np.sin(3 * d.t / times) + rng.normal(size=subjects)[d.id] + serial(rng, (subjects, times), rho)
    return shuffled(d)


@pytest.mark.parametrize("groups", ["(1 | id)", "(1 | arm/id)", "s(id, bs='re') + arm", "factor(id)"])
def test_correlation_within_groups(groups, rng):
    d = panel(rng)
    fit = quietly(gf.gam, f"y ~ s(t) + {groups}", d)
    told = [warning for warning in fit.warnings if "along t within" in warning]
    assert len(told) == 1 and faults(fit) == ["serial"]
    refit = quietly(mended, fit, d)
    assert not faults(refit)
    close(refit.correlation.iloc[0], 0.7, atol=0.15)
    assert not faults(quietly(gf.gam, fit.formula, panel(rng, rho=0)))


def test_errors_that_drift_smoothly_are_advised_a_second_order_at_once(rng):
    d = panel(rng, 50, 12).sort_index().assign(y=serial(rng, (50, 12), 1.55, -0.58))
    fit = quietly(gf.gam, "y ~ s(t) + (1 | id)", d)
    assert "p = 2" in fit.warnings[0]
    assert not faults(quietly(mended, fit, d))


def test_series_that_two_factors_name_together(rng):
    d = panel(rng).assign(shop=lambda d: d.id // 5, item=lambda d: d.id % 5)
    fit = quietly(gf.gam, "y ~ s(t) + factor(shop) * factor(item)", d)
    assert "along t within factor(shop):factor(item)" in fit.warnings[0]
    mended(fit, d)


def test_groups_with_curves_of_their_own_are_not_called_correlated(rng):
    d = table(rng)
    gf.gam("y ~ g + s(x)", d.assign(y=rng.normal(np.sin(5 * d.x) * (d.g == "a"), 0.3)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"family": "poisson"},
        {"family": "nb"},
        {"family": "scat"},
        {"method": "GCV"},
        {"sampling_weights": "w"},
    ],
)
def test_the_mend_for_correlation_suits_the_model(arguments, rng):
    d = table(rng).assign(y=rng.poisson(np.exp(3 + 0.4 * serial(rng, 400, 0.6))), w=rng.uniform(1, 2, 400))
    fit = quietly(gf.gam, "y ~ s(t)", shuffled(d), **arguments)
    assert "serial" in faults(fit) and "basis" not in faults(fit)
    assert not faults(quietly(mended, fit, shuffled(d), **arguments))


def test_several_rows_at_each_time(rng):
    d = pd.DataFrame({"t": np.arange(450) // 3, "y": rng.normal(serial(rng, 150, 0.7).repeat(3), 0.5)})
    fit = quietly(gf.gam, "y ~ s(t)", d)
    assert faults(fit) == ["serial"] and "different series" in fit.warnings[0]
    mended(fit, d)


def test_a_missed_curve_and_correlation_are_both_told(rng):
    d = table(rng, 600)
    d["y"] = 4 * np.sin(d.t / 12) + serial(rng, 600, 0.5)
    fit = quietly(gf.gam, "y ~ s(t)", d)
    assert faults(fit) == ["basis", "serial"]
    close(mended(fit, d).correlation.iloc[0], 0.5, atol=0.1)


def test_fits_that_allow_for_correlation_are_told_only_if_that_fails(rng):
    d = table(rng).assign(y=serial(rng, 400, 0.7), month=np.arange(400) // 20)
    for allowed in ({"rho": 0.7}, {"vcov": "HAC"}, {"vcov": "~month"}, {"method": "NCV", "nei": 8}):
        gf.gam("y ~ s(t)", d, **allowed)
    for data, failed in [
        (d, {"rho": 0.1}),
        (shuffled(d), {"vcov": "HAC"}),
        (shuffled(d), {"method": "NCV", "nei": 8}),
        (d.assign(y=serial(rng, 400, 1.5, -0.7)), {"correlation": "corAR1(form = ~ t)"}),
    ]:
        fit = quietly(gf.gam, "y ~ s(t)", data, **failed)
        assert faults(fit) == ["serial"] and "beyond what the fit allows for" in fit.warnings[0]
        mended(fit, data)
    gf.gam("y ~ s(t)", panel(rng), vcov="~id")


# Overdispersion


@pytest.fixture
def counts(rng):
    d = table(rng)
    d["y"] = rng.poisson(rng.gamma(3, np.exp(1 + d.x) / 3))
    d["wins"] = rng.binomial(20, rng.beta(3, 3, 400))
    return d.assign(w=rng.uniform(1, 2, 400))


@pytest.mark.parametrize("fitter", [gf.gam, gf.glm])
@pytest.mark.parametrize(("response", "family"), [("y", "poisson"), ("cbind(wins, 20 - wins)", "binomial")])
def test_overdispersion_is_measured_and_mended(fitter, response, family, counts):
    with pytest.warns(gf.ModelWarning, match="overdispersed"):
        fit = fitter(f"{response} ~ x", counts, family)
    ratio = (fit.residuals("pearson") ** 2).sum() / 398
    assert f"varies {ratio:.1f} times" in fit.warnings[0] and fit.check().advice[0] == fit.warnings[0]
    assert fitter is gf.gam or "nb" not in fit.warnings[0]
    mended(fit, counts)


def test_fits_that_allow_for_overdispersion_are_told_only_if_that_fails(counts):
    for allowed in ({"vcov": "HC1"}, {"sampling_weights": "w"}, {"scale": -1}, {"scale": 3}):
        gf.gam("y ~ s(x)", counts, "poisson", **allowed)
    assert "scale=-1" in quietly(gf.gam, "y ~ s(x)", counts, "poisson", scale=1.2).warnings[0]
    fit = quietly(gf.gam, "y ~ s(x)", counts, "nb(theta=50)")
    assert faults(fit) == ["spread"]
    mended(fit, counts, family="nb(theta=50)")


def test_mild_overdispersion_in_few_rows_is_mostly_told(rng):
    tables = [table(rng, 150).assign(y=rng.poisson(rng.gamma(14, 0.57, 150))) for _ in range(40)]
    assert sum(faults(quietly(gf.glm, "y ~ x", d, "poisson")) == ["spread"] for d in tables) >= 28


def test_weights_that_count_repeated_rows_are_no_overdispersion(rng):
    d = pd.DataFrame({"x": rng.integers(0, 5, 3000)})
    d = d.assign(y=rng.poisson(1 + d.x), wide=rng.poisson(rng.gamma(1, 1 + d.x)))
    plain, wide = (d.value_counts(["x", y]).reset_index() for y in ("y", "wide"))
    fit = gf.glm("y ~ log(1 + x)", plain, "poisson", weights="count")
    close(fit.check().dispersion, gf.glm(fit.formula, d, "poisson").check().dispersion)
    assert faults(quietly(gf.glm, "wide ~ log(1 + x)", wide, "poisson", weights="count")) == ["spread"]


def test_fractional_weights_on_counts_are_blamed_only_if_heavy(rng):
    d = table(rng, 2000).assign(y=rng.poisson(3, 2000), w=rng.uniform(1, 2, 2000))
    gf.glm("y ~ x", d, "poisson", weights="w")
    assert faults(quietly(gf.glm, "y ~ x", d, "poisson", weights=100 * d.w)) == ["spread"]


# Sound models, large ones, and the rest


@pytest.mark.parametrize("rows", [30, 300, 7000])
def test_sound_models_are_quiet(rows, rng):
    d = table(rng, rows)
    eta = np.sin(3 * d.x)
    for family, y in [
        ("gaussian", eta + rng.standard_cauchy(rows)),
        ("gaussian", rng.normal(eta, np.exp(5 * d.t / rows))),
        ("gaussian", np.sin(9 * d.x)),
        ("poisson", rng.poisson(np.exp(eta) * 10 / rows)),
        ("binomial", rng.binomial(1, np.exp(eta) * 6 / rows)),
    ]:
        assert not faults(quietly(gf.gam, "y ~ s(x) + t + g", d.assign(y=y), family))


def test_faults_that_are_certain_but_small_get_no_warning(rng):
    d = table(rng, 40_000)
    gf.gam("y ~ s(x) + t", d.assign(y=np.sin(3 * d.x) + 0.1 * np.sin(50 * d.x) + serial(rng, 40_000, 0.1)))
    fit = gf.glm("y ~ x", d.assign(y=rng.poisson(rng.gamma(30, 5 / 30, 40_000))), "poisson")
    assert fit.check().dispersion.p_value < 1e-9 and "seems to vary more" in fit.check().advice[0]


@pytest.fixture
def large(rng):
    """A panel with all three faults."""
    d = panel(rng, 300, 40).assign(x=rng.random(12_000))
    return d.assign(y=rng.poisson(np.exp(2 + 0.4 * d.y + 0.6 * np.sin(50 * d.x))))


def test_a_large_fit_checks_few_rows_whatever_their_order(large, monkeypatch, tmp_path):
    sizes, evaluate = [], sample._residuals
    monkeypatch.setattr(sample, "_residuals", lambda *given: sizes.append(len(given[3])) or evaluate(*given))
    fit, other = (
        quietly(gf.gam, "y ~ s(x) + s(t) + (1 | id)", d, "poisson") for d in (large, large.sort_index())
    )
    assert faults(fit) == ["basis", "serial", "spread"] and fit.warnings == other.warnings
    assert max(sizes) == sample.MOST_ROWS
    fit.save(tmp_path / "model")
    assert gf.load(tmp_path / "model").warnings == fit.warnings


def test_dask_finds_the_same_faults(large, rng, monkeypatch):
    monkeypatch.setattr(witnessing, "_SAMPLE", 2000)
    fit = quietly(gf.gam, "y ~ s(x) + s(t) + (1 | id)", dd.from_pandas(large, 3, sort=False), "poisson")
    assert faults(fit) == ["basis", "serial", "spread"] and "rows in memory" in fit.warnings[1]
    d = shuffled(table(rng, 30_000).assign(y=serial(rng, 30_000, 0.5)))
    for rows in (d, dd.from_pandas(d, 3, sort=False)):
        assert 'correlation="corAR1(form = ~ t)"' in quietly(gf.gam, "y ~ s(t)", rows).warnings[0]


def test_excess_zeros_are_van_den_broeks_score_test(rng):
    d = table(rng)
    d["plain"] = rng.poisson(np.exp(d.x))
    d["y"] = d.plain * (rng.random(400) > 0.25)
    fit = quietly(gf.glm, "y ~ 1", d, "poisson")
    chance, mean, observed = np.exp(-d.y.mean()), d.y.mean(), (d.y == 0).sum()
    z = (observed - 400 * chance - 0.5) / np.sqrt(400 * chance * (1 - chance - mean * chance))
    close(fit.check().zeros, (observed, 400 * chance, stats.norm.sf(z)), 1e-4)
    assert "ziP" in fit.check().advice[-1] and "Zeros:" in str(fit.check())
    assert (
        not gf.gam("y ~ x", d, "ziP").check().advice and not gf.glm("plain ~ x", d, "poisson").check().advice
    )
    assert gf.lm("y ~ x", d).check().zeros is None


def test_the_fifth_panel_is_the_autocorrelation(rng):
    check, figure = gf.gam("x ~ s(z) + t", table(rng)).check(), Figure()
    check.plot(figure.subplots(1, 5))
    close(figure.axes[4].collections[-1].get_offsets(), check.autocorrelation["correlation"].reset_index())
    assert figure.axes[4].get_xlabel() == "Lag along t"
    assert gf.lm("x ~ g", table(rng)).check().along is None


def test_smooths_that_meet_at_a_point_need_no_main_effect(rng):
    d = table(rng)
    gf.gam("y ~ s(x, by=g, pc=0)", d.assign(y=rng.normal(d.x * (d.g == "a"), 0.2)))
