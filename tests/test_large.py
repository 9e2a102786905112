"""The shortcuts for large data change the number of passes, never the answer."""

import io
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

import gamformula as gf
from gamformula import progress
from gamformula.bases import base
from gamformula.design import data as model_data
from gamformula.fit.problem import Problem
from gamformula.models import engine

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
def test_shortcuts_reach_the_exact_optimum(family, link, extra, large, monkeypatch):
    formula, new = (
        f'{family} ~ s(x) + s(z, bs="cr") + cc(hour) + g{extra}',
        large.iloc[np.r_[:8, 8:ROWS:97, -3:0]],
    )
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", 500_000)
    quick = gf.gam(formula, large, family, link=link)
    monkeypatch.setattr(model_data, "_KEPT_NUMBERS", np.inf)
    monkeypatch.setattr(engine, "PILOT_FROM", np.inf)
    monkeypatch.setattr(base, "MOST_POINTS", ROWS)
    plain = gf.gam(formula, large, family, link=link)
    ours, exact = (fit.predict(new, "link", se=True) for fit in (quick, plain))
    close((ours["fit"] - exact["fit"]) / exact["se"], 0, atol=0.02)
    close(ours["se"], exact["se"], 0.01)
    close(quick.summary().smooths["edf"], plain.summary().smooths["edf"], 1e-3, 0.01)


def test_a_pilot_fit_saves_passes_and_survives_a_sample_with_no_events(large, monkeypatch):
    passes, usual = [], Problem._sum
    monkeypatch.setattr(Problem, "_sum", lambda self, *a: passes.append(self.totals.rows) or usual(self, *a))
    gf.gam("poisson ~ s(x) + cc(hour)", large, "poisson")
    assert passes.count(ROWS) <= 3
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
    close(gf.gam(formula, data, "poisson").fitted, plain.fitted, 1e-3)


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


def test_an_interrupt_stops_a_pass_early(large, monkeypatch):
    calls, usual = [], model_data._on_shard

    def interrupting(*arguments):
        calls.append(1)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return usual(*arguments)

    monkeypatch.setattr(model_data, "_on_shard", interrupting)
    monkeypatch.setattr(model_data.Layout, "shard_rows", 100)
    with pytest.raises(KeyboardInterrupt):
        gf.gam("gaussian ~ s(x)", large)
    assert len(calls) < 300  # of the pass's 700
