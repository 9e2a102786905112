"""`plot_difference` for gam, lm and glm."""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUANTITIES = ("Difference", "Difference in slope", "Difference in curvature")


def plot_difference(
    table: pd.DataFrame, derivative: int, simultaneous: bool, level: float, ax: Any
) -> "Figure":
    """Draw the table that `difference` gave for those arguments."""
    from gamformula.report.plots.differences import draw_differences

    band = f"{100 * level:g}% {'simultaneous' if simultaneous else 'pointwise'} band"
    return draw_differences(table, _QUANTITIES[int(derivative)], band, ax)
