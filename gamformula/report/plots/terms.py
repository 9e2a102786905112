"""Draw a model's terms: curves, points with intervals, and the quantiles of random effects."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gamformula.formula.levels import level_label
from gamformula.inference.panels import Panel, Quantity
from gamformula.report.plots import canvas
from gamformula.report.plots.axes import as_ratios, label_axis, positions
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, plain
from gamformula.report.plots.caterpillar import draw_caterpillar
from gamformula.report.plots.surfaces import draw_surface

_DASHES = ("-", "--", "-.", ":")  # so that curves stay distinct in grey too
_MOST_IN_LEGEND, _MOST_TICKS, _MOST_INTERVALS = 12, 25, 200
_VAST = 1000  # times the smallest standard error
_TITLE_WIDTH, _LABEL_WIDTH = 42, 36  # characters
_RUG_HEIGHT = 0.025  # as a share of the axes


def draw_terms(panels: Sequence[Panel], quantities: Sequence[Quantity], rug: bool, ax: Any) -> Figure:
    """Draw each panel, with the quantity that it shows."""
    figure, axes = canvas.panels(len(panels), ax)
    for panel, (name, scale), own in zip(panels, quantities, axes, strict=True):
        linked, quantity = scale == "link", plain(_folded(name))
        own.set_title(plain(_title(panel)), fontsize="medium", loc="left")
        if panel.kind == "surface":
            slices = [other.table["estimate"] for other in panels if other.term is panel.term]
            draw_surface(own, panel, np.concatenate(slices), scale, quantity, rug)
            continue
        if panel.kind == "caterpillar":
            draw_caterpillar(own, panel)
            continue
        own.set_ylabel(quantity)
        if scale == "ratio":
            as_ratios(own.yaxis)
        if scale != "response":
            own.axhline(0 if linked else 1, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
        if panel.kind == "curves":
            _draw_curves(own, panel, rug)
        elif panel.kind == "points":
            _draw_points(own, panel)
        else:
            _draw_quantiles(own, panel.table)
    return figure


def _folded(quantity: str) -> str:
    """Put the reference of a long label on a line of its own."""
    return (
        re.sub(" (?=against |from )", "\n", quantity, count=1) if len(quantity) > _LABEL_WIDTH else quantity
    )


def _title(panel: Panel) -> str:
    """Name what a panel adds up, on as many lines as it takes to stay clear of the next panel."""
    first, *others = panel.term.labels if panel.term.parametric else [panel.term.label]
    lines = [first]
    for label in others:
        if len(f"{lines[-1]} + {label}") <= _TITLE_WIDTH:
            lines[-1] += f" + {label}"
        else:
            lines.append(f"+ {label}")
    lines = [piece for line in lines for piece in textwrap.wrap(line, _TITLE_WIDTH)]
    return "\n".join([*lines, panel.note] if panel.note else lines)


def _groups(panel: Panel, table: pd.DataFrame | None) -> dict[Any, pd.DataFrame]:
    if table is None:
        return {}
    names = [factor.name for factor in panel.groups]
    return dict(iter(table.groupby(names, observed=True))) if names else {(): table}


def _colours(count: int) -> Sequence[Any]:
    return (
        COLOURS[:count] if count <= len(COLOURS) else list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    )


def _legend(ax: Axes, panel: Panel, handles: dict[Any, Line2D]) -> None:
    if 1 < len(handles) <= _MOST_IN_LEGEND:
        ax.legend(
            handles.values(),
            [plain(", ".join(map(level_label, levels))) for levels in handles],
            title=plain(", ".join(factor.name for factor in panel.groups)),
            edgecolor="none",
            framealpha=0.7,
            fontsize="small",
            title_fontsize="small",
            ncols=1 + (len(handles) > 4),
        )


def _draw_curves(ax: Axes, panel: Panel, rug: bool) -> None:
    (axis,), handles = panel.axes, {}
    curves, rugs, residuals = (_groups(panel, table) for table in (panel.table, panel.data, panel.residuals))
    few = len(curves) <= len(COLOURS)
    for at, ((levels, curve), colour) in enumerate(zip(curves.items(), _colours(len(curves)), strict=True)):
        x = positions(axis, curve)
        if few:
            ax.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=BAND_OPACITY, linewidth=0)
        dashes = _DASHES[at % len(_DASHES)] if len(curves) <= _MOST_IN_LEGEND else "-"
        (handles[levels],) = ax.plot(
            x, curve["estimate"], dashes, color=colour, linewidth=1.6 if few else 0.9
        )
        if levels in residuals:
            _draw_residuals(ax, positions(axis, residuals[levels]), residuals[levels], colour)
        if rug and few and levels in rugs:
            height = _RUG_HEIGHT / np.sqrt(len(curves))
            _draw_rug(
                ax, positions(axis, rugs[levels]), at * height, height, colour if panel.groups else "black"
            )
    if rug and not few and panel.data is not None:
        _draw_rug(
            ax,
            np.unique(positions(axis, panel.data))[:: len(panel.data) // 2000 + 1],
            0,
            _RUG_HEIGHT,
            "black",
        )
    ax.margins(x=0.02, y=0.1)
    label_axis(ax.xaxis, axis)
    _legend(ax, panel, handles)


def _draw_rug(ax: Axes, x: Any, bottom: float, height: float, colour: Any) -> None:
    style: dict[str, Any] = {"color": colour, "linewidth": 0.5, "alpha": 0.5, "gid": "rug"}
    heights = np.tile([bottom, bottom + height, np.nan], len(x))
    ax.plot(np.repeat(x, 3), heights, transform=ax.get_xaxis_transform(), scaley=False, **style)


def _draw_residuals(ax: Axes, x: Any, residuals: pd.DataFrame, colour: Any) -> None:
    opacity = float(np.clip(10 / np.sqrt(len(x)), 0.15, 0.6))
    ax.scatter(
        x, residuals["estimate"], 5, color=colour, alpha=opacity, linewidths=0, zorder=0.5, gid="residuals"
    )


def _draw_points(ax: Axes, panel: Panel) -> None:
    (axis,), handles = panel.axes, {}
    groups = _groups(panel, panel.table)
    residuals = _groups(panel, panel.residuals)
    width = 0.6 / len(groups)
    crowded = len(panel.table) > 2 * _MOST_TICKS
    for at, ((levels, group), colour) in enumerate(zip(groups.items(), _colours(len(groups)), strict=True)):
        dodge = width * (at - (len(groups) - 1) / 2)
        x = positions(axis, group) + dodge
        ax.vlines(x, group["lower"], group["upper"], color=colour, linewidth=0.6 if crowded else 1.6)
        marker = "os^Dv<>"[at % 7]
        (handles[levels],) = ax.plot(
            x, group["estimate"], marker, color=colour, markersize=2 if crowded else 5
        )
        if levels in residuals:
            x = positions(axis, residuals[levels]) + dodge
            jitter = np.random.default_rng(0).uniform(-width / 3, width / 3, len(x))
            _draw_residuals(ax, x + jitter, residuals[levels], GREY)
    ticks = axis.values[:: -(-len(axis.values) // _MOST_TICKS)]
    names = [axis.levels[code] for code in ticks]
    ax.set_xticks(ticks, [plain(name if len(name) <= 24 else name[:23] + "…") for name in names])
    if len(names) * (1 + max(map(len, names))) > 40:
        ax.tick_params(axis="x", labelsize="small" if len(names) <= 12 else "x-small")
        for label in ax.get_xticklabels():
            label.set(
                rotation=40 if len(names) <= 12 else 90, rotation_mode="anchor", ha="right", va="center"
            )
    _frame_finite_levels(ax, panel.table)
    ax.set_xlim(axis.values[0] - 0.6, axis.values[-1] + 0.6)
    label_axis(ax.xaxis, axis)
    _legend(ax, panel, handles)


def _frame_finite_levels(ax: Axes, table: pd.DataFrame) -> None:
    """Let the vast interval of a separated level run off the panel, lest it flatten the others."""
    vast = table["se"] > _VAST * table["se"][table["se"] > 0].min()
    if vast.any():
        low = table["lower"][~vast].min()
        high = table["upper"][~vast].max()
        ax.set_ylim(low - (high - low) / 4, high + (high - low) / 4)


def _draw_quantiles(ax: Axes, table: pd.DataFrame) -> None:
    ends = table["quantile"].to_numpy()[[0, -1]]
    ax.plot(ends, table["estimate"].mean() + table["estimate"].std(ddof=0) * ends, color=GREY, linewidth=1)
    if len(table) > canvas.MOST_POINTS:  # thin the middle, where points overlap, and keep the tails
        table = table[~(table["quantile"] * 500).round().duplicated()]
    if few := len(table) <= _MOST_INTERVALS:
        ax.vlines(
            table["quantile"], table["lower"], table["upper"], color=COLOURS[0], alpha=0.35, linewidth=1
        )
    ax.plot(table["quantile"], table["estimate"], "o", color=COLOURS[0], markersize=3.5 if few else 2)
    ax.set(xlabel="Normal quantile", ylabel="Random effect")
