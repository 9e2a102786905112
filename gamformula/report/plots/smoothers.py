"""A scatterplot smoother over its data: a curve with its band, or the contours of a surface."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gamformula.linalg import Array
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, panels, plain, sample_rows


def draw_smoother(
    curve: pd.DataFrame, response: str, observed: tuple[list[Array], Array] | None, ax: Any
) -> Figure:
    """Draw a table of predictors followed by `fit`, `se`, `lower` and `upper`.

    `observed` holds the rows' predictors and their response.
    """
    figure, (own,) = panels(1, ax)
    names, (fit, _, lower, upper) = list(curve.columns[:-4]), curve.iloc[:, -4:].to_numpy().T
    x, y = ([curve.iloc[:0, at].to_numpy() for at in (0, 1)], np.zeros(0)) if observed is None else observed
    shown = sample_rows(len(y))
    if len(names) == 1:
        own.plot(x[0][shown], y[shown], "o", ms=2.5, color=GREY, alpha=0.35, mew=0)
        own.fill_between(curve.iloc[:, 0], lower, upper, color=COLOURS[0], alpha=BAND_OPACITY, lw=0, zorder=2)
        own.plot(curve.iloc[:, 0], fit, color=COLOURS[0], lw=2)
        own.set(xlabel=plain(names[0]), ylabel=plain(response))
        return figure
    side = round(len(curve) ** 0.5)
    grids = [np.asarray(values).reshape(side, side) for values in (curve.iloc[:, 0], curve.iloc[:, 1], fit)]
    figure.colorbar(own.contourf(*grids, levels=12, cmap="viridis"), ax=own, label=plain(response))
    own.plot(x[0][shown], x[1][shown], "o", ms=1.5, color="black", alpha=0.35, mew=0)
    held = ", ".join(
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in curve.iloc[0, 2:-4].items()
    )
    own.set(xlabel=plain(names[0]), ylabel=plain(names[1]), title=plain(held))
    return figure
