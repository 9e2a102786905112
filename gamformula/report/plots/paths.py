"""Coefficient paths and cross-validation curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamformula.linalg import Array
from gamformula.report.plots.canvas import COLOURS, GREY, panels, plain


def draw_net(
    path: pd.DataFrame | None, cv: pd.DataFrame | None, marks: dict[str, float], measure: str, ax: Any
) -> Figure:
    """Draw a panel for each table given, with the penalties in `marks` shown on both."""
    figure, axes = panels((path is not None) + (cv is not None), ax)
    if path is not None:
        penalties = path.index.to_numpy()
        _draw_path(axes[0], path)
    if cv is not None:
        penalties = cv["lam"].to_numpy()
        axes[-1].errorbar(
            cv["lam"], cv["error"], cv["se"], fmt="o", ms=2.5, color=COLOURS[0], ecolor="#BBBBBB", lw=1
        )
        axes[-1].set_ylabel(f"cross-validated {measure}")
    for own in axes:
        _penalty_axis(own, penalties)
        lines = [
            own.axvline(lam, color=GREY, lw=1, ls=style)
            for lam, style in zip(marks.values(), ("--", ":"), strict=False)
        ]
    if cv is not None:
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
        axes[-1].legend(lines, list(marks), frameon=False, fontsize="small", **above)
    return figure


def _penalty_axis(ax: Axes, penalties: Array) -> None:
    """Use a log scale, with a linear stretch at the start if the penalties include zero."""
    if penalties.min() > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min(penalties[penalties > 0], default=1))
    ax.set_xlabel("penalty, lam")


def _draw_path(ax: Axes, path: pd.DataFrame) -> None:
    """Colour and name the largest coefficients; the rest are grey."""
    sizes = path.abs().max().to_numpy()
    order = np.argsort(-sizes)[: int((sizes > 0).sum())]
    named = order[: len(COLOURS)]
    rest = order[len(COLOURS) :]
    ax.axhline(0, color=GREY, lw=0.6)
    if len(rest):
        ax.plot(path.index, path.to_numpy()[:, rest], color="#CCCCCC", lw=0.8)
    marker = "o" if len(path) == 1 else ""
    for at, colour in zip(named, COLOURS, strict=False):
        ax.plot(path.index, path.iloc[:, at], color=colour, marker=marker, label=plain(path.columns[at]))
    if len(named):
        ax.legend(
            frameon=False,
            fontsize="x-small",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            columnspacing=1,
            handlelength=1,
        )
    ax.set_ylabel("coefficient")
