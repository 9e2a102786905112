"""A level whose coefficient is infinite is named, and leaves the rest of the fit right."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close, quietly

import gamformula as gf

CENSORED = "cbind(y, limit) ~ "


@pytest.fixture
def frame(rng):
    rows = 360
    data = pd.DataFrame(
        {
            "x": rng.random(rows),
            "z": rng.random(rows),
            "g": rng.choice(list("abc"), rows),
            "h": rng.choice(["no", "yes"], rows),
            "w": rng.uniform(0.5, 2, rows),
        }
    )
    return data.assign(eta=np.sin(5 * data.x) + data.z, noise=rng.normal(size=rows))


def censored(frame, side, wholly, unit=1.0, shift=0.0):
    """Censor a fifth or so of the rows, and all those marked."""
    y, threshold = frame.eta + frame.noise, 0.6 + side
    hidden = wholly | (side * (y - threshold) > 0)
    y = y.mask(hidden, threshold) * unit + shift
    return frame.assign(y=y, limit=y.mask(hidden, side * np.inf))


def assert_rest_is_right(fit, without, rest):
    assert fit.converged
    ours, theirs = (model.predict(rest, "link", se=True) for model in (fit, without))
    close((ours["fit"] - theirs["fit"]) / theirs["se"], 0, atol=0.05)
    close(ours["se"], theirs["se"], 0.02)


@pytest.mark.parametrize(("side", "word"), [(-1, "left"), (1, "right")])
@pytest.mark.parametrize(
    ("level", "unit", "shift", "arguments"),
    [
        ("c", 1, 0, {}),
        ("a", 1e9, 0, {}),
        ("b", 1e-9, 0, {"method": "ML"}),
        ("c", 1, 1e7, {}),
        ("c", 1, 0, {"weights": "w", "family": "cnorm(theta=1000)"}),
        ("b", 1, 4, {"link": "log"}),
        ("b", 1, 500, {"link": "log"}),
    ],
)
def test_a_censored_level(frame, side, word, level, unit, shift, arguments):
    data = censored(frame.assign(w=1e6 * frame.w), side, frame.g == level, unit, shift)
    rest, arguments = data[data.g != level], {"family": "cnorm"} | arguments
    formula = CENSORED + 'g + z + s(x, bs="ps", k=8)'
    with pytest.warns(gf.ModelWarning, match=f"{word}-censored.* in the level '{level}' of g\\."):
        fit = gf.gam(formula, data, **arguments)
    assert len(fit.warnings) == 1 and f"'{level}'" in str(fit.summary())
    assert_rest_is_right(fit, gf.gam(formula, rest, **arguments), rest)


@pytest.mark.parametrize(
    ("terms", "rows", "place"),
    [
        ("g * h", "g == 'b' and h == 'yes'", "in the level 'b:yes' of g:h."),
        ("g * h", "g == 'b'", "in the level 'b' of g."),
        ("g + h", "g == 'b' or h == 'yes'", "in the level 'yes' of h, and in the level 'b' of g."),
        ("x + pmax(z - 0.8, 0)", "z > 0.8", "of the rows, through 'pmax(z - 0.8, 0)'."),
    ],
)
def test_the_place_of_the_censored_rows_is_named(frame, terms, rows, place):
    fit = quietly(gf.gam, CENSORED + terms, censored(frame, 1, frame.eval(rows)), "cnorm")
    (note,) = fit.warnings
    assert place in note


def test_a_censored_level_on_dask(frame):
    data = censored(frame, -1, frame.g == "b")
    with pytest.warns(gf.ModelWarning, match="left-censored.*'b' of g"):
        gf.gam(CENSORED + "g + x", dd.from_pandas(data, npartitions=3), "cnorm")


def test_a_level_with_a_finite_estimate_raises_no_alarm(frame):
    level = np.flatnonzero(frame.g == "c")
    data = censored(frame, -1, frame.g == "c")
    assert not gf.gam(CENSORED + 's(g, bs="re") + s(x)', data, "cnorm").warnings
    for limit in (data.y[level[0]], np.inf, 0.5):  # one row is exact, censored the other way, or bounded
        data.loc[level[0], "limit"] = limit
        assert not gf.gam(CENSORED + "g + s(x)", data, "cnorm").warnings


def test_a_level_of_ones_among_counts_with_no_zeros(frame, rng):
    data = frame.assign(y=1 + rng.poisson(np.exp(frame.eta)) * (frame.g != "b"))
    fit, rest = quietly(gf.gam, "y ~ g + z", data, "ziP"), data[data.g != "b"]
    assert any("'b' of g has only ones" in note for note in fit.warnings)
    assert_rest_is_right(fit, quietly(gf.gam, "y ~ g + z", rest, "ziP"), rest)


def test_a_level_in_the_top_category(frame):
    y = np.digitize(frame.eta + frame.noise, [0, 1])
    with pytest.warns(gf.ModelWarning, match="'a' of g has only the highest category"):
        gf.gam("y ~ g + z", frame.assign(y=np.where(frame.g == "a", 2, y)), "ocat")


def test_a_numeric_term_of_a_later_predictor_is_named(frame, rng):
    data = frame.assign(closed=(frame.g == "b").astype(float))
    data["y"] = rng.poisson(np.exp(frame.eta)) * (1 - data.closed)
    with pytest.warns(gf.ModelWarning, match="positive count runs to zero .* through 'closed"):
        gf.gam(["y ~ x", "~ z + closed"], data, "ziplss")


@pytest.mark.parametrize(
    ("family", "link", "edge", "words"),
    [
        ("poisson", "sqrt", 0, "every response is zero"),
        ("nb", "identity", 0, "every response is zero"),
        ("gaussian", "log", 0, "no response is above zero"),
        ("binomial", "log", 1, "every case is positive"),
        ("betar(eps=0.01)", None, 0, "every response was moved up to eps"),
        ("betar(eps=0.01)", None, 1, "every response was moved down to 1 - eps"),
    ],
)
def test_a_level_at_the_edge_of_the_means_range(frame, rng, family, link, edge, words):
    y = rng.beta(3, 3, len(frame)) if "betar" in family else rng.integers(0, 2, len(frame))
    data = frame.assign(y=y)
    assert not any(
        "separation" in note for note in quietly(gf.gam, "y ~ g", data, family, link=link).warnings
    )
    fit = quietly(gf.gam, "y ~ g", data.assign(y=data.y.mask(data.g == "b", edge)), family, link=link)
    assert any(f"the level 'b' of g, {words}" in note for note in fit.warnings)


@pytest.mark.parametrize("value", [0, 1])
def test_an_indicator_at_the_edge_of_the_means_range(frame, rng, value):
    data = frame.assign(closed=np.where(frame.g == "b", value, 1 - value))
    data["y"] = rng.poisson(4, len(frame)) * (frame.g != "b")
    fit = quietly(gf.glm, "y ~ closed", data, "poisson", link="sqrt")
    assert any(f"where closed is {value}, every response is zero" in note for note in fit.warnings)
    amounts = data.assign(closed=data.closed.mask(frame.g == "a", 0.5))
    assert not any(
        "where" in note for note in quietly(gf.glm, "y ~ closed", amounts, "poisson", link="sqrt").warnings
    )


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_a_level_of_zero_amounts_in_any_units(frame, rng, unit):
    claims = rng.poisson(np.exp(frame.eta)) * (frame.g != "b")
    data = frame.assign(y=unit * rng.gamma(2 * claims + 1e-300) * (claims > 0))
    with pytest.warns(gf.ModelWarning, match="'b' of g has only zeros"):
        fit = gf.gam("y ~ g + z + s(x)", data, "tw")
    rest = data[data.g != "b"]
    assert_rest_is_right(fit, gf.gam("y ~ g + z + s(x)", rest, "tw"), rest)


def test_separation_in_the_heavy_tail_of_the_cauchit_link(frame):
    with pytest.warns(gf.ModelWarning, match="'b' of g has no positive case"):
        gf.glm("y ~ g + z", frame.assign(y=(frame.noise > 0) & (frame.g != "b")), "binomial", link="cauchit")
