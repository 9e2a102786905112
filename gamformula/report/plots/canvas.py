"""What all plots share: the figure, the colours, and labels that stay plain text."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamformula.errors import FormulaError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
BAND_OPACITY = 0.2
MOST_POINTS = 5000  # more than this are thinned, so that a plot stays quick and its file small
_PANEL = (4.0, 3.2)  # inches


def panels(count: int, ax: Any = None) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes: the user's, or a new grid."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < count:
            raise FormulaError(f"this plot has {count} panels, but `ax` has {len(axes)}")
        return axes[0].get_figure(root=True), axes[:count]
    columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 4)
    rows = math.ceil(count / columns)
    scale = 1.4 if count == 1 else 1
    figure = pyplot.figure(
        figsize=(scale * _PANEL[0] * columns, scale * _PANEL[1] * rows), layout="constrained"
    )
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for own in axes:
        own.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(label: object) -> str:
    """Stop matplotlib from reading a name as mathematics, or hiding it from a legend."""
    text = str(label).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def sample_rows(count: int) -> Any:
    """Return an index for at most `MOST_POINTS` of some rows, the same each time."""
    if count <= MOST_POINTS:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))
