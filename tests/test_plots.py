"""`plot` draws the tables of `plot_data`."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from support import close

import gamformula as gf

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(5)
    x, z, u, v = rng.random((4, 700))
    g, unit = rng.choice(["$a^$", "_b"], 700), rng.integers(0, 20, 700)
    y = np.sin(5 * x) + z * (g == "_b") + u * v + rng.normal(0, 0.5, 20)[unit] + rng.normal(0, 0.3, 700)
    return pd.DataFrame({"x": x, "z": z, "u": u, "v": v, "g": g, "unit": unit, "y": y})[u + v < 1.3]


@pytest.fixture(scope="module")
def fit(frame):
    return gf.gam('y ~ g + s(x) + s(z, by=g) + te(u, v) + s(unit, bs="re")', frame)


def marked(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def curves(ax):
    return [line for line in ax.lines if len(line.get_xdata()) > 2 and line.get_gid() is None]


def test_a_panel_for_each_term_draws_its_table(fit):
    figure, tables = fit.plot(), fit.plot_data()
    figure.canvas.draw()  # names with $ would fail here if they were read as mathematics
    assert (
        [ax.get_title("left") for ax in figure.axes]
        == list(tables)
        == ["g", "s(x)", "s(z):g", "te(u,v)", "s(unit)"]
    )
    factor, smooth, overlay, _, random = figure.axes
    close(factor.lines[-1].get_ydata(), tables["g"]["estimate"])
    close(curves(smooth)[0].get_xydata(), fit.effect("s(x)")[["x", "estimate"]])
    band = smooth.collections[0].get_paths()[0].vertices[:, 1]
    close([band.min(), band.max()], [tables["s(x)"]["lower"].min(), tables["s(x)"]["upper"].max()])
    assert len(curves(overlay)) == len(overlay.get_legend().get_texts()) == 2
    close(random.lines[-1].get_ydata(), np.sort(fit.coef.filter(like="s(unit)")))


def test_a_surface_is_blank_away_from_the_data(fit, frame):
    table = fit.plot_data("te(u,v)")["te(u,v)"]
    gaps = (table[["u", "v"]].to_numpy()[:, None] - frame[["u", "v"]].to_numpy()) / np.ptp(
        frame[["u", "v"]], axis=0
    ).to_numpy()
    distance = np.linalg.norm(gaps, axis=2).min(axis=1)
    assert table["estimate"][distance > 0.11].isna().all() and (distance > 0.11).any()
    assert table["estimate"][distance < 0.09].notna().all()
    assert fit.plot_data("te(u,v)", too_far=0)["te(u,v)"]["estimate"].notna().all()


def test_partial_residuals_add_the_residual_to_the_term(fit, frame):
    (points,) = marked(fit.plot("s(x)", residuals=True).axes[0], "residuals")
    close(points.get_offsets().T, [frame.x, fit.predict(type="terms")["s(x)"] + fit.residuals()], atol=1e-9)


@pytest.mark.parametrize(
    "term", ["poly(x, 3)", "poly(x, 1)", "poly(x, 2, raw=TRUE)", "bs(x, 5)", "ns(x, 1)", "ns(df=3, x=x)"]
)
def test_a_polynomial_or_spline_is_drawn_against_its_argument(frame, term):
    (points,) = marked(gf.lm(f"y ~ {term}", frame).plot(residuals=True).axes[0], "residuals")
    assert np.array_equal(points.get_offsets()[:, 0], frame.x)


def test_a_polynomial_surface_is_drawn_against_both_its_arguments(frame):
    (dots,) = marked(gf.lm("y ~ poly(u, v, degree=2)", frame).plot().axes[0], "rug")
    assert set(map(tuple, dots.get_xydata())) <= set(zip(frame.u, frame.v, strict=True))


def test_a_loaded_model_has_no_rugs_or_masks(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert marked(fit.plot("s(x)").axes[0], "rug")
    assert not any(marked(ax, "rug") for ax in loaded.plot().axes)
    assert loaded.plot_data("te(u,v)")["te(u,v)"]["estimate"].notna().all()
    with pytest.raises(gf.DataError, match="training data"):
        loaded.plot(residuals=True)


def test_it_draws_on_the_axes_given(fit):
    figure = Figure()
    axes = figure.subplots(1, 2)
    assert fit.plot(["s(x)", "g"], ax=axes) is figure
    assert [ax.get_xlabel() for ax in axes] == ["x", "g"] and not pyplot.get_fignums()
    with pytest.raises(gf.FormulaError, match="5 panels"):
        fit.plot(ax=axes)


def test_slices_share_one_colour_scale(frame):
    cube = gf.gam("y ~ te(x, u, v, d=c(1, 2), k=c(4, 6))", frame)
    axes = cube.plot().axes
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in axes] == [("u", "v")] * 3
    assert len({tuple(ax.collections[0].levels) for ax in axes}) == 1
    for table in cube.plot_data(too_far=0).values():
        close(table["estimate"], cube.predict(table, "terms").iloc[:, 0], atol=1e-9)


def test_a_soap_film_ends_at_its_boundary(frame):
    outline = np.array([[-0.05, -0.05], [1.05, -0.05], [1.05, 0.35], [0.35, 1.05], [-0.05, 1.05]])
    soap = gf.gam('y ~ s(u, v, bs="so")', frame, boundary=outline)
    (table,) = soap.plot_data().values()
    assert table["estimate"].isna().equals(soap.predict(table).isna()) and table["estimate"].isna().any()
    close(soap.plot().axes[0].patches[0].get_path().get_extents().extents, [-0.05, -0.05, 1.05, 1.05])


def test_dates_are_on_a_date_axis(frame):
    when = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta((frame.x * 900).round(), unit="D")
    (ax,) = gf.gam("y ~ s(t)", frame.assign(t=when)).plot().axes
    assert isinstance(ax.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert dates.num2date(curves(ax)[0].get_xdata()[0]) == when.min()


def test_the_response_scale(frame):
    logistic = gf.glm("high ~ x", frame.assign(high=frame.y > 0.5), "binomial")
    x, y = curves(logistic.plot(scale="response").axes[0])[0].get_data()
    close(y, logistic.predict({"x": x}))


def test_a_factor_smooth_has_a_curve_for_each_level(frame):
    assert len(curves(gf.gam('y ~ s(x, factor(unit), bs="fs", k=4)', frame).plot().axes[0])) == 20


def test_many_rows_give_a_small_plot_that_keeps_an_outlier(rng):
    x = np.append(rng.random(50_000), 2)
    (ax,) = gf.lm("y ~ x", {"x": x, "y": rng.normal(x)}).plot(residuals=True).axes
    ticks = np.unique(marked(ax, "rug")[0].get_xdata())
    assert len(ticks) <= 1000 and ticks[-1] == 2
    assert len(marked(ax, "residuals")[0].get_offsets()) == 5000


def test_what_cannot_be_drawn_is_named(frame):
    with pytest.raises(gf.FormulaError, match="no term to plot"):
        gf.lm("y ~ 1", frame).plot()
    with pytest.warns(gf.ModelWarning, match="cbind.* is not shown"):
        assert len(gf.lm("y ~ x + cbind(u, v)", frame).plot().axes) == 1
    with pytest.warns(gf.ModelWarning, match="dropped"):
        aliased = gf.gam("y ~ x + s(x)", frame)
    with pytest.warns(gf.ModelWarning, match="x is not shown"):
        assert list(aliased.plot_data()) == ["s(x)"]


def test_a_column_of_zeros_and_ones_is_two_points_or_two_curves(data):
    data = data.assign(treated=(data["h"] == "yes") * 1, share=(data["u"] / data["u"].max()).round(1))
    fit = gf.lm("y ~ treated * x + share", data)
    tables = fit.plot_data()
    assert tables["treated"]["treated"].tolist() == [0, 1]
    close(tables["treated"], fit.effect("treated", at=[0, 1]))
    assert len(tables["share"]) == 200
    points, curves = fit.plot(["treated", "treated:x"], residuals=True).axes
    assert [label.get_text() for label in points.get_xticklabels()] == ["0", "1"]
    assert [text.get_text() for text in curves.get_legend().get_texts()] == ["0", "1"]


def test_the_cross_validation_legend_is_clear_of_the_error_bars(data):
    figure = gf.lasso("y ~ x + z + g", data).plot("cv")
    figure.canvas.draw()
    (ax,) = figure.axes
    assert ax.get_legend().get_window_extent().y0 >= ax.get_window_extent().y1
