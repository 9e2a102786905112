"""The four residual plots of `check`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gamformula.errors import DataError
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, panels


def plot_residuals(
    qq: pd.DataFrame,
    residuals: pd.DataFrame,
    histogram: pd.DataFrame,
    response: pd.DataFrame,
    kind: str,
    has_mean: bool,
    ax: Any,
) -> Figure:
    """Draw the tables that `Check` describes."""
    if qq.empty:
        raise DataError("this fit has no finite residuals to plot")
    figure, (first, second, third, fourth) = panels(4, ax)
    name = f"{kind.capitalize()} residual"
    crowding = np.sqrt(max(len(qq), 200) / 200)
    dots: dict[str, Any] = {"s": 14 / np.sqrt(crowding), "color": COLOURS[0], "linewidths": 0}
    guide: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--"}

    first.fill_between(
        qq["theoretical"], qq["lower"], qq["upper"], color=GREY, alpha=1.5 * BAND_OPACITY, lw=0
    )
    first.plot(qq["theoretical"], qq["theoretical"], **guide)
    first.scatter(qq["theoretical"], qq["residual"], **dots)
    first.set(title="Normal QQ plot", xlabel="Normal quantile", ylabel=name)

    dots["alpha"] = 0.7 / np.sqrt(crowding)
    second.scatter(residuals["linear_predictor"], residuals["residual"], **dots)
    second.axhline(0, **guide)
    second.set(title="Residuals against the predictor", xlabel="Linear predictor", ylabel=name)

    edges = np.append(histogram["left"], histogram["right"].iloc[-1])
    third.stairs(histogram["count"], edges, fill=True, color=COLOURS[0], alpha=0.6)
    third.plot((edges[:-1] + edges[1:]) / 2, histogram["expected"], **guide)
    third.set(title="Histogram of residuals", xlabel=name, ylabel="Count")

    fourth.scatter(response["fitted"], response["observed"], **dots)
    if has_mean:
        ends = [response["fitted"].min(), response["fitted"].max()]
        fourth.plot(ends, ends, **guide)
    fourth.set(title="Response against fitted values", xlabel="Fitted value", ylabel="Response")
    return figure
