"""``k="auto"``: the sizes that it reaches, and that its result is the ordinary fit at those."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import close, quietly

import gamformula as gf

ROWS = 600


@pytest.fixture
def rows(rng):
    data = pd.DataFrame(rng.random((ROWS, 2)), columns=["x", "z"])
    return data.assign(g=rng.choice(["a", "b"], ROWS), t=np.arange(ROWS), noise=rng.normal(0, 0.4, ROWS))


def sizes(fit):
    found = (re.fullmatch(r".*: k = (.*), chosen automatically", line) for line in fit.summary().remarks)
    return [match[1] for match in found if match]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "nb"])
def test_only_the_term_that_needs_it_grows(rows, rng, family):
    eta = np.sin(40 * rows.x) + rows.z
    means = np.exp(eta) * (rng.gamma(5, 1 / 5, ROWS) if family == "nb" else 1)
    rows["y"] = eta + rows.noise if family == "gaussian" else rng.poisson(means)
    fit = gf.gam('y ~ s(x, k="auto") + s(z, k="auto")', rows, family)
    assert sizes(fit) == ["40", "10"]
    assert "s(x): k = 40, chosen automatically" in str(fit.summary())
    by_hand = gf.gam("y ~ s(x, k=40) + s(z)", rows, family)
    close(fit.predict(se=True), by_hand.predict(se=True), 1e-3)
    close(fit.aic, by_hand.aic, atol=0.05)


def test_a_simple_curve_keeps_the_default_fit(rows):
    rows["y"] = rows.x**2 + rows.noise
    close(gf.gam('y ~ s(x, k="auto")', rows).coef, gf.gam("y ~ s(x)", rows).coef, 1e-12)


def test_a_ripple_beyond_the_next_size_is_found(rows):
    truth = np.sin(130 * rows.x)
    fit = gf.gam('y ~ s(x, k="auto", bs="cr")', rows.assign(y=truth + rows.noise))
    assert np.std(fit.fitted - truth) < 0.17


@pytest.mark.parametrize(("k", "expected"), [('"auto"', 5), ('c("auto", 4)', 4)])
def test_a_tensor_grows_in_the_margin_that_needs_it(rows, k, expected):
    fit = gf.gam(f"y ~ te(x, z, k={k})", rows.assign(y=np.sin(22 * rows.x) * (1 + rows.z) + rows.noise))
    assert sizes(fit) in ([f"c(20, {expected})"], [f"c(40, {expected})"])


def test_a_cycle_stops_at_its_distinct_values(rows):
    rows["hour"] = rows.t % 24
    assert sizes(gf.gam('y ~ cc(hour, k="auto")', rows.assign(y=np.sin(2.9 * rows.hour) + rows.noise))) == [
        "24"
    ]


def test_copies_and_linked_smooths_share_a_size(rows):
    rows["y"] = np.sin(40 * rows.x) * (rows.g == "a") + rows.noise
    fit = gf.gam('y ~ g + s(x, by=g, k="auto", bs="cr", id=1) + s(z, k="auto", bs="cr", id=1)', rows)
    assert sizes(fit) == ["40"] and len(fit.coef) == 2 + 3 * 39


def test_the_cap_is_reported(rows):
    few = rows.head(80)
    with pytest.warns(gf.ModelWarning) as caught:
        fit = gf.gam('y ~ s(x, k="auto")', few.assign(y=np.sin(45 * few.x) + few.noise / 10))
    assert sizes(fit) == ["40"]
    assert any("s(x) was still changing at k = 40" in str(warning.message) for warning in caught)


def test_serial_correlation_is_not_chased(rows):
    rows["y"] = lfilter([1], [1, -0.9], rows.noise)
    with pytest.warns(gf.ModelWarning, match="serially correlated"):
        assert sizes(gf.gam('y ~ s(t, k="auto")', rows)) == ["10"]


def test_a_curve_that_looks_like_correlation_is_still_fitted():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    doppler = 4 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.15))
    fit = gf.gam('y ~ s(x, k="auto")', {"x": x, "y": rng.normal(doppler, 0.3)})
    assert np.std(fit.fitted - doppler) < 0.12


def test_order_dask_and_saving_change_nothing(rows, rng, tmp_path):
    rows["y"] = rng.poisson(np.exp(np.sin(25 * rows.x)))
    formula = 'y ~ s(x, k="auto", bs="cr") + (1 | g)'
    fit = gf.gam(formula, rows, "poisson")
    fit.save(tmp_path / "fit.gam")
    refits = [quietly(gf.gam, formula, own, "poisson") for own in (rows[::-1], dd.from_pandas(rows, 3))]
    for other in (*refits, gf.load(tmp_path / "fit.gam")):
        assert sizes(other) == sizes(fit) != ["10"]
        close(other.predict(rows), fit.predict(rows), 1e-3)


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ('s(g, bs="re", k="auto")', {}, "levels or the knots set the size"),
        ('s(x, k="automatic")', {}, 'whole number or "auto"'),
        ('s(x, k="auto", fx=TRUE)', {}, "smoothness to be estimated"),
        ('s(x, k="auto")', {"sp": [1]}, "holds smoothness fixed"),
        ('s(x, k="auto", bs="cr")', {"knots": {"x": np.linspace(0, 1, 10)}}, "`knots` fixes the size"),
        ('s(x, k="auto", id=1) + s(z, id=1)', {}, "share one basis"),
    ],
)
def test_what_cannot_grow_is_refused(rows, terms, arguments, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(f"noise ~ {terms}", rows, **arguments)
