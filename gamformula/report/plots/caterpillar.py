"""Draw the levels of a random effect in order, each with its interval."""

import numpy as np
from matplotlib.axes import Axes

from gamformula.inference.panels import Panel
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, plain

_MOST_NAMED, _MOST_LINES = 30, 80
_STRIPES = 400  # about one for each row of pixels


def draw_caterpillar(ax: Axes, panel: Panel) -> None:
    """Name a few levels, rank more, and show evenly spaced ranks of very many, both ends included."""
    (factor,), table = panel.axes, panel.table
    count = len(table)
    ranks = np.unique(np.linspace(1, count, min(count, _STRIPES)).round().astype(int))
    shown = table.iloc[ranks - 1]
    width, size = (1.4, 4.0) if count <= _MOST_NAMED else (0.6, 2.0)

    ax.axvline(0, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
    ends = shown["lower"], shown["upper"]
    if count <= _MOST_LINES:
        ax.hlines(ranks, *ends, color=COLOURS[0], linewidth=width)
    else:  # lines would merge unevenly
        ax.fill_betweenx(ranks, *ends, step="mid", color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)
    ax.plot(shown["estimate"], ranks, "o", color=COLOURS[0], markersize=size, markeredgewidth=0)
    ax.set_xlabel("Random effect")
    if count <= _MOST_NAMED:
        names = [name if len(name) <= 24 else name[:23] + "…" for name in shown[factor.name]]
        ax.set_yticks(ranks, [plain(name) for name in names], fontsize="small" if count <= 15 else "xx-small")
        ax.set_ylabel(plain(factor.name))
    else:
        thinned = f"\n({len(ranks)} of {count:,} shown)" * (len(ranks) < count)
        ax.set_ylabel(f"Rank of {plain(factor.name)}{thinned}")
