"""Draw the table of `difference`, and mark where its band excludes zero."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamformula.errors import FormulaError, listing
from gamformula.linalg import Array
from gamformula.report.plots import canvas
from gamformula.report.plots.axes import place_column
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, plain
from gamformula.report.plots.surfaces import colour_levels

_MOST_PANELS, _MOST_POINTS = 36, 100
_MARKED, _HATCH = COLOURS[1], "///"


def draw_differences(table: pd.DataFrame, quantity: str, band: str, ax: Any) -> Figure:
    """Draw a curve or a surface for each pair of levels or, with no numeric covariate, a point for each."""
    covariates = table.columns[: table.columns.get_loc("first")]
    factors = [name for name in covariates if isinstance(table[name].dtype, pd.CategoricalDtype)]
    numeric = [name for name in covariates if name not in factors]
    if len(numeric) > 2:
        raise FormulaError(
            f"a difference in {listing(numeric)} has too many covariates to draw. Use difference()."
        )
    table = table.assign(excludes_zero=(table["lower"] > 0) | (table["upper"] < 0))
    groups = table.groupby(["first", "second", *factors], observed=True, sort=False)
    parts = {_title(levels, factors): part for levels, part in groups}
    if len(parts) > (_MOST_PANELS if numeric else _MOST_POINTS):
        raise FormulaError(
            f"there are {len(parts):,} differences, too many to draw. Name `first` or `second`."
        )

    figure, axes = canvas.panels(len(parts) if numeric else 1, ax)
    key = f"Marked: {band} excludes zero"
    if not numeric:
        axes[0].set_title(key, fontsize="small", loc="left")
        _draw_points(axes[0], list(parts), table, plain(quantity))
    for (title, part), own in zip(parts.items(), axes if numeric else (), strict=False):
        own.set_title(f"{title}\n{key}", fontsize="small", loc="left")
        if len(numeric) == 1:
            _draw_curve(own, part, numeric[0], plain(quantity))
        else:
            _draw_surface(
                own, part, numeric, colour_levels(table["estimate"].to_numpy(), True), plain(quantity)
            )
    return figure


def _title(levels: Any, factors: list[str]) -> str:
    first, second, *others = levels
    where = [f"{name} = {level}" for name, level in zip(factors, others, strict=True)]
    return plain(", ".join([f"{first} \N{MINUS SIGN} {second}", *where]))


def _draw_curve(ax: Axes, part: pd.DataFrame, name: str, quantity: str) -> None:
    x, marked = place_column(ax.xaxis, part[name]), part["excludes_zero"]
    ax.axhline(0, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
    ax.fill_between(x, part["lower"], part["upper"], color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)
    ax.plot(x, part["estimate"], color=COLOURS[0], linewidth=1.6)
    style: dict[str, Any] = {"color": _MARKED, "linewidth": 3, "solid_capstyle": "butt"}
    # Two stretches of opposite sign must not join across zero.
    for side in (part["lower"] > 0, part["upper"] < 0):
        ax.plot(x, part["estimate"].where(side), gid="excludes zero", **style)
    foot = pd.Series(0.012, part.index).where(marked)
    ax.plot(x, foot, transform=ax.get_xaxis_transform(), scaley=False, **style)
    ax.margins(x=0.02, y=0.12)
    ax.set_ylabel(quantity)


def _draw_surface(ax: Axes, part: pd.DataFrame, names: list[str], levels: Array, quantity: str) -> None:
    shape = (-1, part[names[0]].nunique())  # the first covariate varies fastest
    x = place_column(ax.xaxis, part[names[0]]).reshape(shape)
    y = place_column(ax.yaxis, part[names[1]]).reshape(shape)
    filled = ax.contourf(x, y, part["estimate"].to_numpy().reshape(shape), levels, cmap="RdBu_r")
    ax.figure.colorbar(filled, ax=ax, label=quantity)
    for clearance in (part["lower"], -part["upper"]):
        if clearance.max() > 0:
            heights = clearance.to_numpy().reshape(shape)
            ax.contourf(x, y, heights, [0, clearance.max()], colors="none", hatches=[_HATCH])


def _draw_points(ax: Axes, titles: list[str], table: pd.DataFrame, quantity: str) -> None:
    places = range(len(table))
    colours = table["excludes_zero"].map({True: _MARKED, False: COLOURS[0]}).tolist()
    widths = table["excludes_zero"].map({True: 3, False: 1.6}).tolist()
    ax.axvline(0, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
    ax.hlines(places, table["lower"], table["upper"], colors=colours, linewidths=widths)
    ax.scatter(table["estimate"], places, color=colours)
    ax.set_yticks(places, titles)
    ax.set(xlabel=quantity, ylim=(len(table) - 0.4, -1))
