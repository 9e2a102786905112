"""The plot of a difference marks exactly the points whose band excludes zero."""

import numpy as np
import pandas as pd
import pytest

import gamformula as gf


def drawn(fit, *arguments):
    figure = fit.plot_difference(*arguments)
    figure.canvas.draw()
    return figure.axes


@pytest.mark.parametrize("origin", [None, pd.Timedelta(0), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")])
def test_each_pair_has_its_stretches_marked(data, origin):
    data["y"] += (data["g"] == "b") * np.sin(6 * data["x"])
    if origin is not None:
        data["x"] = origin + pd.to_timedelta(400 * data["x"], "D")
    fit = gf.gam("y ~ g + s(x, by=g)", data)
    axes = drawn(fit, "s(x):g")
    assert [ax.get_title("left").split()[:3:2] for ax in axes] == [["b", "a"], ["c", "a"], ["c", "b"]]
    above, below = (line.get_ydata() for line in axes[0].lines if line.get_gid() == "excludes zero")
    first = fit.difference("s(x):g", "b", "a")
    assert 0 < (first["upper"] < 0).sum() < (first["lower"] > 0).sum() < 200
    assert np.isfinite(above).tolist() == (first["lower"] > 0).tolist()
    assert np.isfinite(below).tolist() == (first["upper"] < 0).tolist()


def test_a_factor_gives_points_and_two_covariates_a_hatched_surface(data):
    (ax,) = drawn(gf.lm("y ~ g", data.assign(g=data["g"].replace("c", "$c^$"))), "g")
    assert len(ax.get_yticklabels()) == 3
    data["y"] += 3 * (data["g"] == "b") * data["x"]
    ax, _ = drawn(gf.gam("y ~ g + te(x, z, by=g)", data), "te(x,z):g", "b", "a")
    assert any(getattr(layer, "hatches", None) == ["///"] for layer in ax.collections)


def test_three_covariates_are_refused(data):
    with pytest.raises(gf.FormulaError, match="too many covariates"):
        drawn(gf.lm("y ~ g * x * z * u", data), "g:x:z:u")
