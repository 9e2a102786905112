"""Bands, tests and intervals that allow for estimated smoothness, against closed forms and simulated null laws."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats
from support import close, quietly

import gamformula as gf
from gamformula.inference.likelihood_ratio import Components, likelihood_ratio_test

AT = np.linspace(0.05, 0.95, 19)


def widths(band):
    return (band["upper"] - band["lower"]).to_numpy()


def gentle(seed, rows=200):
    """A curve so slight that it is often shrunk to a line."""
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, rows))
    y = x + 0.15 * np.sin(2 * np.pi * x) + rng.normal(0, 0.7, rows)
    return pd.DataFrame(
        {"x": x, "z": z, "y": y, "g": rng.choice(["a", "b"], rows), "id": np.arange(rows) // 5}
    )


@pytest.fixture(scope="module")
def straight():
    fits = (gf.gam("y ~ s(x)", gentle(seed)) for seed in range(20))
    return next(fit for fit in fits if fit.edf < 2.001)


def test_a_line_leaves_room_for_a_curve(straight):
    bend = straight.effect("s(x)", AT, derivative=2)
    assert bend["se"].max() < 0.05 and widths(bend).min() > 1


def test_the_band_is_that_of_the_posterior_mean_edf(rng):
    data = gentle(3)
    fit = gf.gam("y ~ s(x)", data)
    log_sp = np.arange(-9, 16, 0.5)
    fits = [gf.gam("y ~ s(x)", data, sp=[np.exp(rho)], scale=fit.scale) for rho in log_sp]
    edf = np.array([own.edf - 2 for own in fits])
    posterior = special.softmax(np.log(edf) / 2 - [own.score for own in fits])
    expected_sp = np.exp(np.interp(-posterior @ edf, -edf, log_sp))
    assert expected_sp < fit.sp.item()

    rougher = gf.gam("y ~ s(x)", data, sp=[expected_sp], scale=fit.scale).effect("s(x)", AT)
    band = fit.effect("s(x)", AT)
    spread = np.hypot(rougher["se"], rougher["estimate"] - band["estimate"])
    close(widths(band), 2 * stats.t.ppf(0.975, fit.nobs - fit.edf) * spread, 0.01)


def test_simultaneous_bands_hold_a_curve_that_is_often_missed():
    def holds(seed, **arguments):
        data = gentle(seed)
        truth = [x + 0.15 * np.sin(2 * np.pi * x) for x in (AT, data.x)]
        band = gf.gam("y ~ s(x)", data).effect("s(x)", AT, simultaneous=True, with_mean=False, **arguments)
        return (np.abs(band["estimate"] - truth[0] + truth[1].mean()) <= widths(band) / 2).all()

    assert np.mean([holds(seed) for seed in range(40)]) > 0.85
    assert np.mean([holds(seed, unconditional=False) for seed in range(40)]) < 0.7


def test_overlapping_penalties_leave_room_for_a_curve(straight):
    data = next(own for own in map(gentle, range(20)) if gf.gam("y ~ s(x)", own).edf < 2.001)
    adaptive = gf.gam('y ~ s(x, bs="ad", k=15)', data).effect("s(x)", AT, with_mean=False)
    ratios = widths(adaptive) / widths(straight.effect("s(x)", AT, with_mean=False))
    assert ratios.min() > 0.9 and ratios.mean() < 1.5  # it also leaves room for local bends


@pytest.mark.parametrize(
    ("terms", "arguments"),
    [
        ("s(x)", {"method": "GCV"}),
        ("s(x) + s(z)", {"select": True}),
        ("s(x)", {"vcov": "~id"}),
        ("s(x) + (z | id)", {}),
        ("te(x, z, k=4)", {}),
        ('s(x, bs="ad", k=12, m=3)', {}),
        ('s(x, shape="increasing")', {}),
        ("g + s(x, by=g, id=1)", {"method": "ML"}),
    ],
)
def test_only_the_band_differs_from_mgcv_and_is_never_narrower(terms, arguments, tmp_path):
    data = gentle(1)
    fit = quietly(gf.gam, f"y ~ {terms}", data, **arguments)
    term = fit.summary().smooths.index[0]
    band, plain = fit.effect(term, AT), fit.effect(term, AT, unconditional=False)
    close(band[["estimate", "se"]], plain[["estimate", "se"]])
    ratios = widths(band) / widths(plain)
    assert ratios.min() > 1 - 1e-9 and 1.005 < ratios.mean() < 2

    fit.save(tmp_path / "fit.gam")
    close(widths(gf.load(tmp_path / "fit.gam").effect(term, AT)), widths(band))
    reordered = quietly(gf.gam, f"y ~ {terms}", data[::-1], **arguments)
    close(widths(reordered.effect(term, AT)), widths(band), 0.01)


@pytest.mark.parametrize(
    ("terms", "term"), [("s(x, sp=3)", "s(x)"), ("s(x) + z", "z"), ("s(x) + (1 | id)", "(1 | id)")]
)
def test_given_smoothness_lines_and_bar_terms_keep_their_bands(terms, term):
    fit = gf.gam(f"y ~ {terms}", gentle(1))
    close(widths(fit.effect(term)), widths(fit.effect(term, unconditional=False)))


def test_pooling_keeps_the_wider_band(straight):
    band = straight.effect("s(x)", AT, derivative=2)
    close(widths(gf.pool([band, band])), widths(band), 1e-3)


@pytest.mark.parametrize("residual_df", [np.inf, 12])
def test_the_likelihood_ratio_has_uniform_p_values(rng, residual_df):
    gains = 1 / np.arange(1.5, 6) ** 4
    scales = 1 if np.isinf(residual_df) else rng.chisquare(residual_df, (40_000, 1)) / residual_df
    squares = rng.normal(size=(40_000, len(gains))) ** 2 / scales
    signals = np.outer(np.exp(np.arange(np.log(0.01), 14, 0.25)), gains / gains[0])
    statistics = (squares @ (signals / (1 + signals)).T - 0.85 * np.log1p(signals).sum(axis=1)).max(axis=1)
    order = np.argsort(-statistics)
    for share in (0.5, 0.05, 0.005):
        draw = order[int(share * len(order))]
        _, p_value = likelihood_ratio_test(Components(squares[draw], gains), residual_df)
        assert abs(p_value - share) < 4 * np.sqrt(share / len(order)) + 0.03 * share


@pytest.mark.parametrize("square", [3.0, 400.0])
def test_components_of_equal_gain_give_the_chi_squared_test(square):
    _, p_value = likelihood_ratio_test(Components(np.full(3, square), np.ones(3)), np.inf)
    close(p_value, stats.chi2.sf(3 * square, 3))


@pytest.mark.parametrize("terms", ["s(x{})", "te(x, z, k=4{})", "g + s(x, by=g, id=1{})"])
def test_nonlinearity_does_not_depend_on_the_smoothness_that_was_chosen(terms):
    given = ", sp=c(0.01, 0.01)" if terms.startswith("te") else ", sp=0.01"
    estimated, rough = (gf.gam(f"y ~ {terms.format(sp)}", gentle(2), scale=0.5) for sp in ("", given))
    close(estimated.nonlinearity()["p_value"], rough.nonlinearity()["p_value"], 0.15)


@pytest.mark.parametrize("term", ["(1 | g)", 's(g, bs="re")'])
@pytest.mark.parametrize("groups", [5, 12])
def test_a_new_group_has_students_law(rng, term, groups):
    g = np.repeat(np.arange(groups), 30)
    effects = rng.normal(0, 5, groups)
    fit = gf.gam(f"y ~ {term}", {"g": g, "y": effects[g] + rng.normal(0, 0.05, len(g))})
    ends = quietly(fit.predict, {"g": [99]}, interval="prediction")
    expected = stats.t.ppf(0.975, groups - 1) * effects.std(ddof=1) * np.sqrt(1 + 1 / groups)
    close(widths(ends) / 2, expected, 0.05)
    draws = quietly(fit.sample, {"g": [99]}, "prediction", 20_000).iloc[0]
    close(np.quantile(np.abs(draws - effects.mean()), 0.95), expected, 0.06)


def test_a_variance_of_zero_still_leaves_new_groups_some_spread(rng):
    noise = rng.normal(size=(6, 4))
    data = {"g": np.repeat(np.arange(6), 4), "y": (noise - 0.7 * noise.mean(axis=1, keepdims=True)).ravel()}
    fit = gf.gam("y ~ (1 | g)", data)
    old, new = widths(quietly(fit.predict, {"g": [0, 99]}, interval="prediction"))
    assert fit.edf < 1.01 and 1.02 < new / old < 1.3


def test_few_neighbourhoods_leave_few_degrees_of_freedom(rng):
    site = np.arange(6).repeat(30)
    data = {"site": site, "arm": site % 2, "y": rng.normal(0, 3, 6)[site] + rng.normal(size=180)}
    fit = gf.gam("y ~ arm", data, method="NCV", nei="site")
    assert 4 <= fit.predict(se=True).attrs["df"] <= 5


FORWARD = {
    "drop": [range(at, at + 9) for at in range(3000, 5990)],
    "predict": [[at] for at in range(3000, 5990)],
}


@pytest.mark.parametrize("nei", [8, "block", FORWARD])
def test_neighbourhoods_give_the_long_run_variance(rng, nei):
    rows = 6000
    data = pd.DataFrame(
        {"t": np.linspace(-1, 1, rows), "x": rng.normal(size=rows), "block": np.arange(rows) // 40}
    )
    data["t"] = np.sin(3 * np.pi * data.t) * np.sqrt(2 / 3)  # slow, and alike in both halves
    data["y"] = signal.lfilter([1], [1, -0.5], rng.normal(size=rows))
    errors = gf.gam("y ~ t + x", data, method="NCV", nei=nei).summary().parametric["std_error"]
    long_run, marginal = 1 / 0.5**2, 1 / (1 - 0.5**2)
    close(errors, np.sqrt(np.array([long_run, 3 * long_run, marginal]) / rows), 0.15)


def test_leaving_one_row_out_keeps_the_bayesian_covariance():
    crossed = gf.gam("y ~ s(x)", gentle(0), method="NCV", nei=0)
    close(crossed.cov(), gf.gam("y ~ s(x)", gentle(0), sp=crossed.sp).cov(), 1e-4, 1e-10)
