"""A scatterplot smoother over its data: a curve with its band, or the contours of a surface."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gamformula.inference.covariates import Covariate
from gamformula.linalg import Array
from gamformula.report.plots.axes import label_axis, positions
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, panels, plain, sample_rows


def draw_smoother(
    curve: pd.DataFrame,
    covariates: list[Covariate],
    response: str,
    observed: tuple[pd.DataFrame, Array] | None,
    ax: Any,
) -> Figure:
    """Draw a table of the covariates, `fit`, `lower` and `upper`.

    `observed` holds the rows' covariates and their response.
    """
    figure, (own,) = panels(1, ax)
    rows, y = observed or (curve.iloc[:0], np.zeros(0))
    shown = sample_rows(len(y))
    grid = [positions(covariate, curve) for covariate in covariates[:2]]
    x = [positions(covariate, rows.iloc[shown]) for covariate in covariates[:2]]
    if len(covariates) == 1:
        own.plot(x[0], y[shown], "o", ms=2.5, color=GREY, alpha=0.35, mew=0)
        own.fill_between(
            grid[0], curve["lower"], curve["upper"], color=COLOURS[0], alpha=BAND_OPACITY, lw=0, zorder=2
        )
        own.plot(grid[0], curve["fit"], color=COLOURS[0], lw=2)
        own.set_ylabel(plain(response))
    else:
        side = round(len(curve) ** 0.5)
        squares = [np.reshape(values, (side, side)) for values in (*grid, curve["fit"].to_numpy())]
        figure.colorbar(own.contourf(*squares, levels=12, cmap="viridis"), ax=own, label=plain(response))
        own.plot(*x, "o", ms=1.5, color="black", alpha=0.35, mew=0)
        held = ", ".join(_held(covariate, curve[covariate.name].iloc[0]) for covariate in covariates[2:])
        own.set_title(plain(held), fontsize="medium")
    for axis, covariate in zip((own.xaxis, own.yaxis), covariates, strict=False):
        label_axis(axis, covariate)
    return figure


def _held(covariate: Covariate, value: Any) -> str:
    shown = str(value).removesuffix(" 00:00:00") if covariate.unit else f"{value:.4g}"
    return f"{covariate.name} = {shown}"
