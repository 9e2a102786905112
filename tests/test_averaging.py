"""Effects under interactions, and the overall mean that a band includes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import close, quietly

import gamformula as gf

BAND = ["estimate", "se", "lower", "upper"]


@pytest.fixture
def frame(rng):
    """Unbalanced factors that go with each other and with x."""
    rows = 500
    a = rng.choice(list("pqr"), rows, p=[0.6, 0.3, 0.1])
    b = np.where(rng.random(rows) < 0.3 + 0.4 * (a == "q"), "u", "v")
    x, z = rng.exponential(size=rows) + (b == "u"), rng.uniform(size=rows)
    eta = 0.4 * (a == "q") * (1 + (b == "v")) + 0.2 * x * (a != "p") + np.sin(4 * z)
    columns = {"a": a, "b": b, "c": rng.choice(list("kl"), rows), "x": x, "z": z}
    return pd.DataFrame(columns | {"y": rng.normal(eta), "count": rng.poisson(np.exp(eta))})


def averaged(fit, frame, **values):
    """The mean row of the prediction matrix, with some columns of the data set."""
    return fit.predict(frame.assign(**values), "lpmatrix").mean().to_numpy()


def assert_contrast(row, fit, contrast):
    close(
        row[["estimate", "se"]], [contrast @ fit.coef, np.sqrt(contrast @ fit.cov() @ contrast)], 1e-6, 1e-9
    )


@pytest.mark.parametrize(
    "right",
    ["a * b", "a * b * c", "a * x", "a + a:x", "b * a * poly(x, 2)", "ordered(b) * a + s(z)", "0 + a * b"],
)
def test_a_difference_is_the_average_over_the_rows(frame, right):
    fit = gf.gam(f"count ~ {right}", frame, "poisson")
    contrast = averaged(fit, frame, a="r") - averaged(fit, frame, a="q")
    assert_contrast(fit.difference("a", "r", "q").iloc[0], fit, contrast)


@pytest.mark.parametrize("right", ["x * a", "x * z", "x + x:a", "a * b * x"])
def test_a_slope_is_the_average_over_the_rows(frame, right):
    fit = gf.lm(f"y ~ {right}", frame)
    contrast = averaged(fit, frame, x=2) - averaged(fit, frame, x=1)
    assert_contrast(fit.effect("x", 1.0, derivative=1).iloc[0], fit, contrast)


def test_an_interaction_is_averaged_over_those_that_overlap_it(frame):
    fit = gf.lm("y ~ a * b + b * x", frame)
    table = fit.effect("a:b", {"a": "q", "b": "v"}, scale="response")
    assert_contrast(table.iloc[0], fit, averaged(fit, frame, a="q", b="v"))


@pytest.mark.parametrize("left", ["count ~ ", "count ~ 0 + "])
def test_no_panel_depends_on_the_other_factors_reference_level(frame, left):
    first, second = (
        gf.gam(left + "a * b + s(z, by=a, k=5)", frame.assign(b=pd.Categorical(frame.b, order)), "poisson")
        for order in (["u", "v"], ["v", "u"])
    )
    for term in ("a", "s(z):a"):
        for scale in ("link", "response"):
            ours, theirs = (fit.plot_data(term, scale=scale)[term] for fit in (first, second))
            close(ours[BAND], theirs[BAND], 1e-4, 1e-5)
        close(first.difference(term)[BAND], second.difference(term)[BAND], 1e-4, 1e-5)


def test_a_cox_models_main_effect_is_averaged_too(frame):
    fit = gf.gam("Surv(exp(y), z < 0.8) ~ a * b", frame, "cox.ph")
    contrast = averaged(fit, frame, b="v") - averaged(fit, frame, b="u")
    assert_contrast(fit.difference("b").iloc[0], fit, contrast)


@pytest.mark.parametrize(
    "right",
    [
        "a + s(z) + s(z, by=ordered(a))",
        'a + s(z) + s(z, a, bs="fs", k=4)',
        's(z) + s(a, z, bs="sz", k=4)',
        "a * b + s(z) + s(z, by=ordered(a))",
    ],
)
@pytest.mark.parametrize("name", ["s(z)", "z"])
def test_the_main_smooth_names_the_whole_difference(frame, right, name):
    fit = quietly(gf.gam, f"y ~ {right}", frame)
    contrast = averaged(fit, frame, a="q", z=0.3) - averaged(fit, frame, a="p", z=0.3)
    assert_contrast(fit.difference(name, "q", "p", 0.3).iloc[0], fit, contrast)


def test_a_difference_of_curves_includes_the_groups_own_slopes(frame):
    fit = gf.gam("y ~ a * z + s(z, by=a, m=1, k=5)", frame)
    contrast = averaged(fit, frame, a="q", z=0.9) - averaged(fit, frame, a="p", z=0.9)
    assert_contrast(fit.difference("s(z):a", "q", "p", 0.9).iloc[0], fit, contrast)


def test_two_factors_that_vary_one_smooth_must_be_told_apart(frame):
    fit = gf.gam("y ~ a + b + s(z) + s(z, by=ordered(a)) + s(z, by=ordered(b))", frame)
    with pytest.raises(gf.FormulaError, match=r"several terms.*ordered\(a\).*ordered\(b\)"):
        fit.difference("s(z)")


def test_an_average_over_an_empty_cell_is_not_made_up(frame):
    fit = quietly(gf.lm, "y ~ a * b", frame[(frame.a != "r") | (frame.b != "v")])
    with pytest.warns(gf.ModelWarning, match="never occurs"):
        table = fit.effect("a", simultaneous=True)
    assert table["estimate"].isna().tolist() == [False, False, True]
    assert table["upper"].notna().sum() == 2


def test_averages_survive_saving(frame, tmp_path):
    fit = gf.lm("y ~ x + x:a + b * c", frame)
    fit.save(tmp_path / "model")
    for term in ("x", "b"):
        close(gf.load(tmp_path / "model").effect(term)[BAND], fit.effect(term)[BAND])


def test_curves_by_group_leave_out_the_subjects_means(rng):
    subject = np.arange(320) // 20
    data = pd.DataFrame(
        {"x": rng.uniform(size=320), "subject": subject, "g": np.where(subject < 8, "p", "q")}
    )
    data["y"] = np.sin(5 * data.x) + rng.normal(0, 5, 16)[subject] + rng.normal(0, 0.4, 320)
    fit = gf.gam('y ~ g + s(x, by=g) + s(subject, bs="re")', data)
    widened, plain = (fit.effect("s(x):g", with_mean=flag)["se"] for flag in (True, False))
    close(widened**2, plain**2 + fit.scale / 320)


@pytest.mark.parametrize("scale", ["link", "response"])
def test_a_separated_level_leaves_the_other_bands_alone(frame, scale):
    fit = quietly(
        gf.gam, "count ~ a + x + s(z)", frame.assign(count=frame["count"] * (frame.a != "r")), "poisson"
    )
    without = gf.gam("count ~ a + x + s(z)", frame[frame.a != "r"], "poisson")
    for term in ("x", "s(z)"):
        ours, theirs = (own.effect(term, 0.5, scale=scale) for own in (fit, without))
        units = ours["estimate"] / theirs["estimate"] if scale == "response" else 1
        close(ours["se"], theirs["se"] * units, 0.3)
    assert (fit.effect("a", ["p", "q"], scale=scale)["se"] < 0.3).all()


def test_unequal_information_leaves_the_overall_mean_plain(rng):
    data = pd.DataFrame({"x": rng.uniform(size=400), "g": np.repeat(["city", "village"], 200)})
    data["y"] = rng.poisson(np.where(data.g == "city", 1e6, 1) * np.exp(0.3 * np.sin(5 * data.x)))
    fit = gf.gam("y ~ g + s(x)", data, "poisson")
    row = averaged(fit, data, x=0.5)
    close(fit.effect("s(x)", 0.5, scale="response")["estimate"], np.exp(row @ fit.coef))
    close(fit.effect("s(x)", 0.5)["se"], np.sqrt(row @ fit.cov() @ row))


def test_the_overall_mean_never_narrows_a_factors_interval(rng):
    data = {"g": np.repeat(list("abc"), 100), "y": rng.poisson(np.exp(np.repeat([0, -2, 3], 100)))}
    fit = gf.glm("y ~ g", data, "poisson")
    widened, plain = (fit.effect("g", with_mean=flag)["se"] for flag in (True, False))
    close(widened**2, plain**2 + 1 / data["y"].sum(), 1e-4)


def test_a_separated_level_does_not_flatten_its_own_panel(frame):
    fit = quietly(gf.glm, "count ~ a", frame.assign(count=frame["count"] * (frame.a != "r")), "poisson")
    assert np.ptp(fit.plot(ax=Figure().subplots()).axes[0].get_ylim()) < 3
