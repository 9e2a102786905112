"""Pairwise concurvity as a heat map."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gamformula.report.plots.canvas import panels, plain

_MOST_NUMBERED = 12


def draw_concurvity(table: pd.DataFrame, measure: str, ax: Any) -> Figure:
    """Draw one of the square tables of ``concurvity(full=False)``, leaving out its diagonal of ones."""
    figure, (own,) = panels(1, ax)
    values = np.where(np.eye(len(table)), np.nan, table)
    labels = list(map(plain, table.index))
    figure.colorbar(own.imshow(values, vmin=0, vmax=1, cmap="Blues"), ax=own, label=f"concurvity ({measure})")
    own.set_xticks(range(len(labels)), labels, rotation=35, ha="right")
    own.set_yticks(range(len(labels)), labels)
    own.set(xlabel="this term ...", ylabel="... explained by this one")
    for row, column in np.argwhere(np.isfinite(values)) if len(table) <= _MOST_NUMBERED else ():
        colour = "white" if values[row, column] > 0.6 else "black"
        own.text(
            column,
            row,
            f"{values[row, column]:.2f}",
            ha="center",
            va="center",
            color=colour,
            fontsize="small",
        )
    return figure
