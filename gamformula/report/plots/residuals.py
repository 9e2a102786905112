"""The residual plots of `check`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gamformula.errors import DataError
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, panels, plain


def plot_residuals(
    qq: pd.DataFrame,
    residuals: pd.DataFrame,
    histogram: pd.DataFrame,
    response: pd.DataFrame,
    autocorrelation: pd.DataFrame,
    along: str | None,
    kind: str,
    has_mean: bool,
    ax: Any,
) -> Figure:
    """Draw the tables that `Check` describes."""
    if qq.empty:
        raise DataError("this fit has no finite residuals to plot")
    has_fifth = len(autocorrelation) > 0 and (ax is None or np.size(ax) > 4)
    figure, (first, second, third, fourth, *fifth) = panels(4 + has_fifth, ax)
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
    if has_fifth:
        _draw_autocorrelation(fifth[0], autocorrelation, along)
    return figure


def _draw_autocorrelation(axes: Axes, table: pd.DataFrame, along: str | None) -> None:
    lags = table.index.to_numpy()
    height = table["upper"] - table["lower"]
    axes.bar(lags, height, width=1, bottom=table["lower"], color=GREY, alpha=1.5 * BAND_OPACITY, lw=0)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.vlines(lags, 0, table["correlation"], color=COLOURS[0])
    axes.scatter(lags, table["correlation"], s=10, color=COLOURS[0], zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.use_sticky_edges = False
    axes.set(title="Autocorrelation of residuals", xlabel=f"Lag along {plain(along)}", ylabel="Correlation")
