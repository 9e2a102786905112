"""The plots of loess, smoothing splines, penalised paths and concurvity."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from support import close

import gamformula as gf


@pytest.mark.parametrize("fitter", [gf.loess, gf.smooth_spline])
def test_a_smoother_draws_its_curve_over_its_rows(data, fitter, tmp_path):
    fit = fitter("y ~ x", data)
    curve = fit.curve(0.9)
    close(curve.iloc[:, 1:], fit.predict(curve, interval="confidence", level=0.9))
    points, line = fit.plot().axes[0].lines
    close(points.get_xydata(), data[["x", "y"]])
    close(line.get_xydata(), curve[["x", "fit"]])
    fit.save(tmp_path / "fit")
    points, line = gf.load(tmp_path / "fit").plot().axes[0].lines
    assert not len(points.get_xdata())
    close(line.get_xydata(), curve[["x", "fit"]])


@pytest.mark.parametrize("fitter", [gf.loess, gf.smooth_spline])
def test_times_keep_their_zone_and_durations_their_unit(data, fitter):
    data = data.assign(wait=pd.to_timedelta(data.age, unit="h"))
    data["time"] = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + data.wait
    for name in ("wait", "time"):
        fit = fitter(f"y ~ {name}", data)
        assert fit.curve()[name][0] == data[name].min()
        close(fit.predict(fit.curve()), fit.curve()["fit"])
    assert isinstance(fit.plot().axes[0].xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    assert fitter("y ~ wait", data).plot().axes[0].get_xlabel() == "wait (hours)"


def test_a_predictor_may_share_a_name_with_a_column_of_the_curve(data):
    assert list(gf.loess("y ~ se", data.assign(se=data.x)).curve()) == ["se_", "fit", "se", "lower", "upper"]


def test_a_surface_is_masked_far_from_the_data_and_holds_further_predictors(data):
    data = data[data.x + data.z < 1]
    curve = gf.loess("y ~ x + z", data).curve()
    assert curve["fit"][curve.x + curve.z > 1.2].isna().all()
    assert curve["fit"][curve.x + curve.z < 0.8].notna().all()
    fit = gf.loess("y ~ x + z + age", data)
    near = fit.curve().dropna()
    close(fit.predict(near), near["fit"])
    own = fit.plot().axes[0]
    assert (own.get_xlabel(), own.get_ylabel(), own.get_title()) == ("x", "z", f"age = {data.age.median():g}")


def test_a_path_is_drawn_beside_its_cross_validation(data):
    fit = gf.lasso("y ~ x + z + g", data)
    path, cv = fit.plot().axes
    close(next(line for line in path.lines if line.get_label() == "x").get_ydata(), fit.path["x"])
    close(cv.lines[0].get_xydata(), fit.cv[["lam", "error"]])
    assert [line.get_xdata()[0] for line in cv.lines[-2:]] == [fit.lam_min, fit.lam_1se]


@pytest.mark.parametrize("lam", [0, [0, 0.1, 1]])
def test_a_penalty_of_zero_is_on_the_axis(data, lam):
    figure = gf.ridge("y ~ x + z", data, lam=lam).plot()
    figure.canvas.draw()
    assert all(own.get_xlim()[0] <= 0 for own in figure.axes)


def test_concurvity_is_a_heat_map_of_the_pairs(data):
    fit = gf.gam("y ~ s(x) + s(z)", data)
    table = fit.concurvity(full=False)["estimate"].to_numpy()
    drawn = fit.plot_concurvity("estimate").axes[0].images[0].get_array()
    close(drawn.filled(1), np.where(np.eye(len(table)), 1, table))
