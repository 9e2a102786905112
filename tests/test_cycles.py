"""The period of a cyclic smooth: how it is found, when it is refused, and when it wraps."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import signal, special
from support import assert_same_fit, close, quietly

import gamformula as gf
from gamformula.design.period import find_period
from gamformula.inference import seams

TERMS = [
    "cc(t{})",
    's(t, bs="cp"{})',
    's(t, bs="ad", xt=list(bs="cc"), m=2{})',
    'te(x, t, bs=c("cr", "cc"){})',
    't2(t, x, bs=c("cc", "cr"){})',
    "g + cc(t, by=g{})",
    "cc(t, by=v{})",
    's(t, g, bs="fs", xt="cc"{})',
    'cc(t, period=24) + s(g, t, bs="sz", xt="cc"{})',
]
WORKING_DAY = np.arange(7, 18)


def sample(values, curve, rows=1500, noise=0.3):
    random = np.random.default_rng(3)
    data = pd.DataFrame({"t": random.choice(values, rows), "x": random.random(rows)})
    data["g"], data["v"] = random.choice(list("abc"), rows), random.uniform(0.8, 1.2, rows)
    data["eta"] = curve(data.t)
    return data.assign(y=data.eta + random.normal(0, noise, rows))


def falling(hour):
    return np.sin(2 * np.pi * hour / 24)


def peaking(hour):
    return -np.cos(2 * np.pi * hour / 24)


@pytest.mark.parametrize(
    ("values", "length", "known"),
    [
        (np.arange(1, 9), 8, False),
        (np.arange(8), 8, False),
        (np.arange(13), 13, False),
        (np.arange(1, 14), 13, False),
        (np.arange(1, 26), 25, False),
        (np.arange(8, 20), 12, False),  # hours that only happen to be as many as the months
        (np.arange(4, 11), 7, False),
        (np.arange(1, 335), 334, False),
        (np.arange(1, 8), 7, True),
        (np.arange(1, 54), 53, True),
        (np.arange(1, 367), 366, True),
        (np.arange(2, 366), 364, True),
        (np.arange(16071, 16436), 365, True),  # a year of dates
        (np.arange(0.5, 24), 24, True),
        (np.arange(10, 361, 10), 360, True),
        (np.arange(0, 361, 10), 360, True),
        (np.arange(-180, 181, 15), 360, True),
        (np.linspace(0, 7, 29), 7, True),
        (np.linspace(-np.pi, np.pi, 30).round(3), 6.284, True),
        ((np.arange(48) / 48).round(2), 1, True),
        (np.unique((16071 + np.arange(48 * 900) / 48) % 1), 1, True),
        (np.arange(48, dtype=np.float32) / np.float32(48), 1, True),
        (np.array([1, 32, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335]), 365, True),
    ],
)
def test_the_period_of_a_grid(values, length, known):
    cycle = find_period(values.astype(float), (), None)
    close(cycle.end - cycle.start, length)
    assert (cycle.guessed_range is None) == known


@pytest.mark.parametrize(("end", "known"), [(24, True), (2 * np.pi, True), (18, False)])
def test_continuous_values_get_their_range(rng, end, known):
    values = np.sort(rng.uniform(0, end, 300))
    cycle = find_period(values, (), None)
    assert (cycle.start, cycle.end, cycle.guessed_range is None) == (values[0], values[-1], known)


def test_rounding_noise_makes_no_extra_knots(rng):
    slot = np.arange(48 * 400)
    data = pd.DataFrame({"noisy": (16071 + slot / 48) % 1, "clean": slot % 48 / 48})
    data["y"] = np.sin(2 * np.pi * data.clean) + rng.normal(size=len(data))
    assert data.noisy.nunique() > 48
    assert_same_fit(gf.gam("y ~ cc(noisy, k=45)", data), gf.gam("y ~ cc(clean, k=45)", data))


@pytest.mark.parametrize("term", TERMS[:-1])  # the groups do not deviate
def test_part_of_a_cycle_is_refused_unless_the_period_is_given(term):
    data = sample(WORKING_DAY, falling)
    with pytest.raises(gf.DataError, match=r"t seems to cover only part.* as 11, from 7 to 18.*period="):
        gf.gam(f"y ~ s(x) + {term.format('')}", data)
    fit = gf.gam(f"y ~ {term.format(', period=24')}", data)
    assert (fit.fitted - data.eta).std() < 0.15


def responses(data):
    random, eta = np.random.default_rng(0), data.eta
    return data.assign(
        count=random.negative_binomial(3, 3 / (3 + np.exp(1 + eta))),
        yes=random.random(len(data)) < special.expit(2 * eta),
        grade=np.digitize(2 * eta + random.logistic(size=len(data)), [-1, 1]),
        time=random.exponential(np.exp(-eta)),
        event=random.random(len(data)) < 0.8,
        spread=random.normal(0, np.exp(eta)),
    )


FAMILIES = [
    ("count ~ cc(t)", {"family": "poisson"}),
    ("count ~ cc(t) + s(g, bs='re')", {"family": "nb"}),
    ("yes ~ cc(t)", {"family": "binomial"}),
    ("grade ~ cc(t)", {"family": "ocat"}),
    ("time ~ cc(t)", {"family": "Gamma", "link": "log", "method": "GCV"}),
    ("Surv(time, event) ~ cc(t)", {"family": "cox.ph"}),
    (["spread ~ 1", "~ cc(t)"], {"family": "gaulss"}),
    ("y ~ cc(t)", {"family": gf.families.Quantile(0.8)}),
    ("y ~ cc(t)", {"rho": 0.3}),
]


@pytest.mark.parametrize(("formula", "arguments"), FAMILIES)
def test_every_family_tells_a_jump_from_a_kink(formula, arguments):
    with pytest.raises(gf.DataError, match="do not meet"):
        gf.gam(formula, responses(sample(WORKING_DAY, falling, 3000)), **arguments)
    assert quietly(gf.gam, formula, responses(sample(WORKING_DAY, peaking, 3000)), **arguments).converged


@pytest.mark.parametrize("term", ["g + cc(t, by=g)", "cc(t, by=sign)", 's(g, t, bs="sz", xt="cc")'])
def test_jumps_that_cancel_between_groups(term):
    data = sample(WORKING_DAY, falling).query("g != 'c'")
    sign = np.where(data.g == "a", 1.5, -1.5)
    with pytest.raises(gf.DataError, match="do not meet"):
        gf.gam(f"y ~ {term}", data.assign(sign=sign, y=sign * data.y))


def test_ten_months_of_a_year_with_a_pointed_summer():
    temperatures = np.array([35, 34, 39, 51, 61, 72, 80, 74, 67, 59.0])
    data = sample(np.arange(1, 11), lambda month: temperatures[month - 1], 20_000, noise=8)
    with pytest.raises(gf.DataError, match="do not meet"):
        gf.gam("y ~ cc(t)", data)


def test_a_trend_may_carry_the_jump():
    data = sample(WORKING_DAY, lambda t: peaking(t) + t / 3)
    close(gf.gam("y ~ t + cc(t)", data).coef["t"], 1 / 3, 0.05)


@pytest.mark.parametrize("codes", [8, 13, 26, 150])
@pytest.mark.parametrize("k", [4, 8])
@pytest.mark.filterwarnings("ignore:the basis is too small")
@pytest.mark.filterwarnings("ignore:the residuals are serially correlated")
def test_whole_cycles_are_fitted_however_sharp_and_wherever_they_start(rng, codes, k):
    t = np.arange(20_000) % codes
    drift = signal.lfilter([0.1], [1, -0.95], rng.normal(size=len(t)))
    for start in np.arange(7) / 7:
        angle = 2 * np.pi * (t / codes + start)
        rush_hours = np.exp(8 * (np.cos(angle) - 1)) + 0.7 * np.exp(5 * (np.cos(angle - 2) - 1))
        assert gf.gam(f"y ~ cc(t, k={k})", {"t": t, "y": rush_hours + drift}).converged


def test_a_trifling_jump_is_let_pass_at_any_sample_size():
    data = sample(np.arange(100), lambda t: np.sin(2 * np.pi * t / 100) + t / 1000, 100_000, noise=0.01)
    assert gf.gam("y ~ cc(t)", data).converged


@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_a_known_period_is_never_tested(monkeypatch):
    monkeypatch.delattr(seams, "_bin_chunk")
    data = sample(np.arange(1, 13), lambda month: month / 3)
    assert gf.gam("y ~ cc(t)", data).converged
    assert gf.gam("y ~ cc(t)", data.query("t > 2"), knots={"t": [3, 13]}).converged


@pytest.mark.parametrize("term", TERMS)
def test_only_a_known_period_wraps(term, tmp_path):
    data, new = sample(WORKING_DAY, peaking, 400), pd.DataFrame({"t": [9, 33], "x": 0.5, "g": "a", "v": 1})
    gf.gam(f"y ~ {term.format('')}", data).save(tmp_path / "model.gam")
    guessed = gf.load(tmp_path / "model.gam")
    assert guessed.predict(new.head(1)).notna().all()
    with pytest.raises(gf.DataError, match=r"t has the value 33.*period="):
        guessed.predict(new)
    close(*gf.gam(f"y ~ {term.format(', period=24')}", data).predict(new))


def test_every_question_minds_a_guessed_period():
    fit = gf.gam("y ~ s(x) + cc(t)", sample(WORKING_DAY, peaking))
    new = {"t": [6], "x": [0.5]}
    for ask in (
        lambda: fit.sample(new),
        lambda: fit.effect("cc(t)", at=[6]),
        lambda: fit.predict(new, "terms"),
    ):
        with pytest.raises(gf.DataError, match="period="):
            ask()
    assert fit.effect("cc(t)").t.max() == 18
    assert fit.predict(new, exclude="cc(t)").notna().all()


def test_held_out_rows_may_lie_just_beyond_a_continuous_sample(rng):
    t = rng.uniform(0, 10, 400)
    data = pd.DataFrame({"t": t, "y": np.sin(2 * np.pi * t / 10) + rng.normal(0, 0.3, 400)})
    close(gf.gam("y ~ cc(t)", data).predict({"t": [0, 10]}), 0, atol=0.2)


def test_dask():
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        with pytest.raises(gf.DataError, match="do not meet"):
            gf.gam("y ~ g + cc(t, by=g)", dd.from_pandas(sample(WORKING_DAY, falling).sort_values("t"), 4))
        parts = dd.from_pandas(sample(WORKING_DAY, peaking), 4)
        fit = gf.gam("y ~ cc(t)", parts)
        with pytest.raises(gf.DataError, match="outside the cycle"):
            fit.predict(parts.assign(t=23)).compute()
