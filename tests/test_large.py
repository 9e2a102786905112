"""The shortcuts for large data change the number of passes, not the optimum."""

import io
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from support import assert_same_fit, close, quietly

import gamformula as gf
from gamformula import progress
from gamformula.bases import Covariates, base
from gamformula.data import local
from gamformula.design import shards as model_data
from gamformula.design import smooth
from gamformula.design.layout import Layout
from gamformula.fit import large_sample, problem, starts
from gamformula.fit.curvature import coarsened
from gamformula.fit.problem import Problem
from gamformula.formula.distinct import distinct_codes
from gamformula.matrix import Cellwise, Dense, Full
from gamformula.models.additive import engine, shard_length
from gamformula.parallel import split_rows

ROWS = 70_000


@pytest.fixture(scope="module")
def large():
    """Sorted rows, with one level of six rows, one of 300, and a covariate of a long thin tail."""
    rng = np.random.default_rng(3)
    d = pd.DataFrame(
        {"x": np.sort(rng.uniform(size=ROWS)), "z": rng.exponential(size=ROWS), "hour": np.arange(ROWS) % 24}
    )
    d["g"] = np.where(d.index < 6, "rare", np.where(d.index >= ROWS - 300, "late", "usual"))
    d["group"] = rng.integers(0, 2000, ROWS)
    eta = (
        np.sin(6 * d.x)
        + 0.3 * np.sqrt(d.z)
        + 0.3 * np.cos(d.hour * np.pi / 12)
        + rng.normal(0, 0.3, 2000)[d.group]
    )
    d["binomial"] = np.where(d.index < 6, d.index % 2, rng.binomial(1, 1 / (1 + np.exp(2 - eta))))
    return d.assign(
        poisson=rng.poisson(np.exp(eta)), gaussian=rng.normal(eta), Gamma=rng.gamma(3, np.exp(eta))
    )


@pytest.mark.parametrize(
    ("family", "link", "extra"),
    [
        ("gaussian", None, ""),
        ("binomial", None, ""),
        ("poisson", None, ' + s(group, bs="re")'),
        ("Gamma", "log", ""),
    ],
)
@pytest.mark.parametrize("rows_per_level", [0, 100])  # a pilot on Dask seeks out no rare levels
def test_shortcuts_reach_the_exact_optimum(family, link, extra, rows_per_level, large, monkeypatch):
    formula, new = (
        f'{family} ~ s(x) + s(z, bs="cr") + cc(hour) + g{extra}',
        large.iloc[np.r_[:8, 8:ROWS:97, -3:0]],
    )
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", 500_000)
    monkeypatch.setattr(local, "_ROWS_PER_LEVEL", rows_per_level)
    assert_exact(gf.gam(formula, large, family, link=link), formula, large, new, monkeypatch)


def assert_exact(quick, formula, data, new, monkeypatch):
    """The fit is the one found with every shortcut turned off."""
    aic = quick.aic
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", np.inf)
    monkeypatch.setattr(engine, "PILOT_FROM", np.inf)
    monkeypatch.setattr(base, "MOST_POINTS", len(data))
    monkeypatch.setattr(smooth, "_NARROWEST_CELLWISE", np.inf)
    monkeypatch.setattr(large_sample, "applies", lambda criterion: False)
    plain = gf.gam(formula, data, quick.family)
    ours, exact = (fit.predict(new, "link", se=True) for fit in (quick, plain))
    assert quick.converged
    close((ours["fit"] - exact["fit"]) / exact["se"], 0, atol=0.02)
    close(ours["se"], exact["se"], 0.01)
    close(quick.summary().smooths["edf"], plain.summary().smooths["edf"], 1e-3, 0.01)
    close(aic, plain.aic, 0, 0.05)


def spy(monkeypatch, owner, name):
    """Return a list that collects a function's results."""
    results, usual = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(usual(*given)) or results[-1])
    return results


@pytest.mark.parametrize("rare", [0, 5])
def test_a_wide_model_on_sorted_rows_takes_every_shortcut_that_is_safe(rare, rng, monkeypatch):
    rows = 200_000
    data = pd.DataFrame(
        {"x": np.sort(rng.uniform(size=rows)), "u": rng.uniform(size=rows), "v": rng.uniform(size=rows)}
    )
    data["g"] = np.where(data.index < rare, "rare", np.where(data.index < rows // 2, "early", "late"))
    data["y"] = rng.poisson(
        np.exp(2 + 0.5 * np.sin(6 * data.x) + 0.5 * np.sin(4 * data.u) * np.cos(3 * data.v))
    )
    fused, quadratic = (spy(monkeypatch, large_sample, name) for name in ("measure_at_once", "is_quadratic"))
    by_cell, formula = spy(monkeypatch, Cellwise, "gram"), "y ~ s(x) + te(u, v, k=8) + g"
    rounded = spy(monkeypatch, problem, "coarsened")
    assert_exact(gf.gam(formula, data, "poisson"), formula, data, data.iloc[::199], monkeypatch)
    assert by_cell
    assert any(middle.toarray().dtype == np.float32 for middle in rounded)
    assert fused[0].curvature
    assert quadratic[0] == (not rare)


@pytest.mark.parametrize(
    ("apart", "unit", "precision"),
    [
        (1, 1, np.float32),
        (0.02, 1, np.float32),
        (1e-4, 1, np.float64),
        (1, 1e22, np.float64),
        (1, 1e-22, np.float64),
    ],
)
def test_leverages_are_rounded_only_where_three_digits_survive(apart, unit, precision, rng):
    columns = rng.normal(size=(3000, 12))
    columns[:, 1] = columns[:, 0] + apart * columns[:, 1]
    columns[:, 2] *= unit
    matrix, gram = Dense(columns), columns.T @ columns
    lengths = np.outer(*[np.sqrt(gram.diagonal())] * 2)
    inverse = np.linalg.inv(gram / lengths) / lengths
    middle = coarsened(Full(inverse), Full(gram)).toarray()
    assert middle.dtype == precision
    close(matrix.row_quadratic(middle, matrix), np.sum(columns @ inverse * columns, axis=1), 1e-3)


@pytest.mark.parametrize(("rows", "count"), [(900, 1), (2500, 4), (12_001, 14), (31_000, 32), (33_000, 18)])
def test_shards_come_in_pairs_and_are_longer_if_there_are_many(rows, count, large, monkeypatch):
    monkeypatch.setattr(Layout, "shard_rows", 1000)
    resumable = quietly(gf.gam, "gaussian ~ s(z)", large.iloc[:rows])._state.derived._resumable
    assert len(split_rows(rows, resumable.shard_rows)) == count


@pytest.mark.parametrize(
    ("formula", "arguments", "is_long"),
    [
        ("gaussian ~ site + s(x, by=site)", {}, True),
        (["gaussian ~ site + s(x, by=site)", "~ s(z)"], {"family": "gaulss"}, True),
        ("gaussian ~ site + s(x, by=site)", {"rho": 0.2}, False),
        ('gaussian ~ s(x, bs="cr", k=150) + s(z, bs="cr", k=150)', {}, False),
    ],
)
def test_wide_models_of_compact_rows_take_long_shards(formula, arguments, is_long, large, monkeypatch):
    data = large.iloc[::3].assign(site=pd.Categorical(large.group[::3] % 40))
    fit = quietly(gf.gam, formula, data, **arguments)
    usual = fit._state.model.design.layout.shard_rows
    assert (fit._state.derived._resumable.shard_rows > usual) == is_long
    monkeypatch.setattr(shard_length, "LIGHT_ROWS", 0)
    assert_same_fit(fit, quietly(gf.gam, formula, data, **arguments))


@pytest.mark.parametrize(
    ("terms", "arguments"),
    [
        ("te(x, z, k=8) + s(x) + g", {"family": "poisson"}),
        ('te(x, hour, k=9, bs=c("ps", "cc"), by=z) + s(group, bs="re")', {}),
        ('s(x, k=70, bs="cr") + ti(x, z, k=8) + s(hour, by=g, k=20)', {"rho": 0.3}),
        ('t2(x, z, k=8) + s(x, bs="ad", k=60, m=2)', {}),
    ],
)
def test_summing_by_cell_gives_the_dense_fit(terms, arguments, large, monkeypatch):
    data, by_cell = large.iloc[::7].assign(group=large.group % 200), spy(monkeypatch, smooth, "Cellwise")
    quick = quietly(gf.gam, f"poisson ~ {terms}", data, **arguments)
    beyond = data.assign(x=1.4 * data.x - 0.2, hour=data.hour + 30.5)
    predicted = quietly(quick.predict, beyond, "link", se=True)
    assert by_cell
    monkeypatch.setattr(smooth, "_NARROWEST_CELLWISE", np.inf)
    close(predicted, quietly(quick.predict, beyond, "link", se=True), 1e-6, 1e-8)
    assert_same_fit(quick, quietly(gf.gam, f"poisson ~ {terms}", data, **arguments))


@pytest.mark.parametrize("rows_per_level", [0, 100])
def test_a_level_that_thinning_misses_may_be_far_from_the_rest(rows_per_level, rng, monkeypatch):
    monkeypatch.setattr(local, "_ROWS_PER_LEVEL", rows_per_level)
    starts_afresh = spy(monkeypatch, starts, "from_scratch")
    data = pd.DataFrame({"x": rng.uniform(size=ROWS), "g": np.where(np.arange(ROWS) < 2, "rare", "common")})
    data["y"] = rng.poisson(np.where(data.g == "rare", 300, np.exp(data.x**2 - 0.5)))
    assert_exact(gf.gam("y ~ s(x) + g", data, "poisson"), "y ~ s(x) + g", data, data.iloc[:50], monkeypatch)
    # The pilot and the fit without shortcuts start afresh too.
    assert len(starts_afresh) == 2 + (not rows_per_level)


def test_the_hessian_allows_for_an_unchecked_last_step(large, monkeypatch):
    formula = "binomial ~ s(x) + s(z) + cc(hour)"
    monkeypatch.setattr(large_sample, "is_quadratic", lambda surrogate: False)
    monkeypatch.setattr(large_sample, "safe_decrement", lambda surrogate: 1.0)
    hessian = gf.gam(formula, large, "binomial")._state.derived._hessian
    monkeypatch.setattr(engine, "PILOT_FROM", np.inf)
    close(hessian, gf.gam(formula, large, "binomial")._state.derived._hessian, 0.01, 0.01)


def test_a_pilot_fit_saves_passes_and_survives_a_sample_with_no_events(large, monkeypatch):
    passes, usual = [], Problem._as_quadratic
    monkeypatch.setattr(
        Problem, "_as_quadratic", lambda self, *a: passes.append(self.totals.rows) or usual(self, *a)
    )
    gf.gam("poisson ~ s(x) + cc(hour)", large, "poisson")
    assert passes.count(ROWS) <= 3
    assert len(passes) - passes.count(ROWS) <= 4  # the pilot's own
    fit = quietly(gf.glm, "y ~ z", large.assign(y=large.index.isin([5, 40_001, 60_002])), "binomial")
    close(fit.fitted.sum(), 3)


def test_fifty_thousand_levels_need_no_square_matrix(rng):
    group = np.repeat(np.arange(50_000), 3)
    data = {
        "group": group,
        "x": (x := rng.uniform(size=len(group))),
        "y": rng.normal(x**2 + rng.normal(size=50_000)[group]),
    }
    fit = gf.gam('y ~ s(x) + s(group, bs="re")', data)  # one such matrix would take 20 GB
    close([fit.scale, fit.scale / fit.sp["s(group)"]], 1, 0.03)
    assert fit.summary().smooths.loc["s(group)", "ref_df"] == 49_999
    assert np.isfinite(fit.aic)
    with pytest.raises(gf.DataError, match=r"s\(group\) has 50,000. Measure it in a fit without"):
        fit.concurvity()


def test_a_pilot_fit_may_miss_the_level_of_a_shape_constraint(rng, monkeypatch):
    data = pd.DataFrame({"x": rng.uniform(size=4000), "g": np.where(np.arange(4000) < 8, "rare", "usual")})
    data["y"], formula = rng.poisson(np.exp(1 + data.x**2)), 'y ~ g + s(x, by=g, k=5, shape="increasing")'
    plain = gf.gam(formula, data, "poisson")
    monkeypatch.setattr(engine, "PILOT_FROM", 0)
    monkeypatch.setattr(local, "_ROWS_PER_LEVEL", 0)
    close(gf.gam(formula, data, "poisson").fitted, plain.fitted, 1e-3)


def ranks_of_thinned(x):
    distinct, thinned = np.unique(x), Covariates.of(x[:, None]).thinned()
    assert thinned.counts.sum() == len(x)
    close(thinned.distinct, len(distinct), 0.01)
    return np.searchsorted(distinct, thinned.line()) / (len(distinct) - 1)


@pytest.mark.parametrize(
    ("values", "tolerance"),
    [
        (lambda x: x, 1e-4),
        (lambda x: np.maximum(x, -1), 1e-4),  # one value that many rows have
        (lambda x: x.round(6), 1e-3),
        (lambda x: np.where((x > 0) & (np.arange(len(x)) % 3 == 0), x.round(4), x), 5e-3),
    ],
)
def test_a_sample_of_very_many_values_gives_their_order_statistics(values, tolerance, rng, monkeypatch):
    monkeypatch.setattr(base, "_MOST_EXACT", 300_000)
    ranks = ranks_of_thinned(values(rng.normal(size=600_000)))
    assert (ranks[0], ranks[-1]) == (0, 1)
    assert (np.diff(ranks) > 0).all()
    close(ranks, np.linspace(0, 1, base.MOST_POINTS), 0, tolerance)


def test_the_last_step_s_products_serve_the_last_pass(large, monkeypatch):
    formula, calls, usual = "poisson ~ s(x) + cc(hour) + offset(z / 9)", [], Layout.products
    kept = quietly(gf.gam, formula, large, "poisson")
    monkeypatch.setattr(Layout, "products", lambda *given: calls.append(len(given[1])) or usual(*given))
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", 0)
    counts = []
    for rows in (0, ROWS):
        monkeypatch.setattr(model_data, "_KEPT_PREDICTORS", rows)
        calls.clear()
        close(quietly(gf.gam, formula, large, "poisson").fitted, kept.fitted, 1e-10)
        counts.append(sum(calls))
    assert counts[0] - counts[1] == ROWS


def test_a_well_determined_family_parameter_needs_no_passes_for_the_hessian(rng, monkeypatch):
    data = pd.DataFrame({name: rng.uniform(size=40_000) for name in "xz"})
    data["y"] = rng.negative_binomial(3, 3 / (3 + np.exp(1 + np.sin(4 * data.x) + 0.1 * data.z**2)))
    quick, full = (gf.gam("y ~ s(x) + s(z)", data, "nb") for _ in range(2))
    with monkeypatch.context() as without_rows:
        without_rows.delattr(local.LocalData, "sum")
        aic, errors = quick.aic, quick.predict(data[:200], se=True, unconditional=True)["se"]
    monkeypatch.setattr(large_sample, "_QUADRATIC_VARIANCE", 0)
    close(aic, full.aic, 0, 0.01)
    close(errors, full.predict(data[:200], se=True, unconditional=True)["se"], 1e-3)


@pytest.mark.parametrize(
    "values",
    [
        lambda k: k,
        lambda k: 7 * k - 50,
        lambda k: np.where(np.arange(len(k)) == 9, 0.5, k),
        lambda k: np.where(np.arange(len(k)) == 9, np.inf, k),
        lambda k: 1e300 + 0 * k,
        lambda k: 1e6 * k,
    ],
)
def test_many_values_are_coded_as_few_are(values, rng):
    x = values(rng.integers(0, 30, 5000).astype(float))
    codes, distinct = distinct_codes(x, sort=True)
    assert np.array_equal(distinct, np.unique(x))
    assert np.array_equal(distinct[codes], x)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wanted", "patience", "shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 60, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
    ],
)
def test_a_bar_shows_only_for_a_slow_fit_in_a_terminal(stream, wanted, patience, shown, data, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "PATIENCE", patience)
    gf.gam("y ~ s(x)", data, progress=wanted)
    assert ("Fitting" in sys.stderr.getvalue()) == shown


def test_an_interrupt_stops_a_pass_early(large, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    calls, usual = [], model_data.Layout.matrices

    def interrupting(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments, **options)

    monkeypatch.setattr(model_data.Layout, "matrices", interrupting)
    monkeypatch.setattr(model_data.Layout, "shard_rows", 100)
    with pytest.raises(KeyboardInterrupt):
        gf.gam("gaussian ~ s(x)", large)
    assert len(calls) < 300  # of the pass's 700
