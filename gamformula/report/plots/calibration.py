"""Draw observed means beside what a model expects of them."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gamformula.report.plots import canvas
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, plain


def draw_calibration(table: pd.DataFrame, ax: Any) -> Figure:
    """Draw a panel for each output of a calibration table."""
    parts = (
        dict(iter(table.groupby("output", sort=False)))
        if "output" in table
        else {table.attrs["output"]: table}
    )
    figure, axes = canvas.panels(len(parts), ax)
    for (name, part), own in zip(parts.items(), axes, strict=True):
        x = part["fitted"]
        own.plot(x, part["expected"], color=GREY, linewidth=1, label="Expected")
        own.vlines(
            x,
            part["lower"],
            part["upper"],
            color=GREY,
            alpha=2 * BAND_OPACITY,
            linewidth=6,
            label="Its range",
        )
        own.plot(x, part["observed"], "o", color=COLOURS[0], markersize=5, label="Observed")
        own.set(xlabel="Mean prediction in the bin", ylabel=plain(name[:1].upper() + name[1:]))
    axes[0].legend(loc="upper left", frameon=False, fontsize="small")
    return figure
