"""Draw tables of means and comparisons: curves, points with intervals, contours and forest plots."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from gamformula.errors import FormulaError
from gamformula.formula.levels import level_label
from gamformula.report.plots import canvas
from gamformula.report.plots.axes import as_ratios, place_column
from gamformula.report.plots.canvas import BAND_OPACITY, COLOURS, GREY, plain
from gamformula.report.plots.surfaces import colour_levels

_FEWEST_ON_CURVE = 6
_MOST_PANELS, _MOST_IN_LEGEND, _MOST_TICKS = 36, 12, 40
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv<>"
_NOTES = {"typical": "for a typical group", "averaged": "averaged over groups"}
_INCHES_PER_ROW = 0.22


def draw_means(table: pd.DataFrame, variables: int, quantity: str, ax: Any) -> Figure:
    """Draw a table of `means`, whose first columns are those of `by` and then so many `variables`."""
    by = table.attrs["by"]
    names = list(table.columns[len(by) :][:variables])
    outputs = _outputs(table, len(by) + variables)
    if outputs == ["time"] and _is_continuous(table["time"]):
        names, outputs = ["time", *names], []
    across, *others = names
    quantity = _with_note(quantity, table)
    if len(others) == 1 and _is_continuous(table[across]) and _is_continuous(table[others[0]]):
        levels = colour_levels(table["estimate"].to_numpy(), about_zero=False)
        figure, panels = _panels(table, by + outputs, ax)
        for own, rows in panels:
            own_levels = colour_levels(rows["estimate"].to_numpy(), about_zero=False) if outputs else levels
            _draw_contours(own, rows, across, others[0], own_levels, quantity)
        return figure

    splits = others + by
    figure, panels = _panels(table, splits[1:] + outputs, ax)
    for own, rows in panels:
        _draw_series(own, rows, across, splits[:1])
        own.set_ylabel(quantity)
    if not outputs:
        _share_y([own for own, _ in panels])
    return figure


def draw_comparisons(table: pd.DataFrame, quantity: str, ax: Any) -> Figure:
    """Draw a table of `compare`: as a curve if many numbers are compared with one, or else as a forest plot."""
    by, is_ratio = table.attrs["by"], table.attrs["measure"] != "difference"
    variable = table.columns[len(by)]
    is_curve = "against" in table and table["against"].nunique() == 1 and _is_continuous(table[variable])
    figure, panels = _panels(table, _outputs(table, list(table.columns).index("contrast")), ax)
    for own, rows in panels:
        if is_curve:
            _draw_series(own, rows, variable, by)
            label = f"{quantity}, against {level_label(table['against'].iloc[0])}"
            _label_measure(own, "y", _with_note(label, table), is_ratio)
        else:
            _draw_forest(own, rows, by)
            _label_measure(own, "x", _with_note(quantity, table), is_ratio)
    if ax is None and not is_curve:
        width, height = figure.get_size_inches()
        figure.set_size_inches(
            width, np.clip(1.5 + _INCHES_PER_ROW * len(panels[0][1]), height / 2, 4 * height)
        )
    return figure


def _outputs(table: pd.DataFrame, first: int) -> list[str]:
    """Name the column that tells several outputs apart, if there is one from some place on."""
    return [name for name in table.columns[first:] if name in ("output", "time")]


def _with_note(quantity: str, table: pd.DataFrame) -> str:
    note = _NOTES.get(table["groups"].iloc[0]) if "groups" in table else None
    return plain(f"{quantity}\n({note})" if note else quantity)


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "iufMm" and column.nunique() >= _FEWEST_ON_CURVE


def _split(table: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[list[str], pd.DataFrame]]:
    """Yield the rows of each combination of some columns' values, with those values as text."""
    if not names:
        yield [], table
        return
    for values, rows in table.groupby(list(names), observed=True, sort=False, dropna=False):
        yield [level_label(value) for value in values], rows


def _panels(table: pd.DataFrame, names: list[str], ax: Any) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Make a titled panel for each combination of some columns' values."""
    parts = list(_split(table, names))
    if len(parts) > _MOST_PANELS:
        raise FormulaError(
            f"this plot would have {len(parts):,} panels. Ask for fewer `by` groups or `times`."
        )
    figure, axes = canvas.panels(len(parts), ax)
    for own, (values, _) in zip(axes, parts, strict=True):
        titles = [
            value if name == "output" else f"{name} = {value}"
            for name, value in zip(names, values, strict=True)
        ]
        own.set_title(plain(", ".join(titles)), fontsize="medium", loc="left")
    return figure, [(own, rows) for own, (_, rows) in zip(axes, parts, strict=True)]


def _share_y(axes: list[Axes]) -> None:
    limits = np.array([own.get_ylim() for own in axes])
    for own in axes:
        own.set_ylim(limits.min(), limits.max())


def _series(table: pd.DataFrame, names: list[str]) -> list[tuple[str, pd.DataFrame, Any]]:
    """Split a table into series, each with its label and colour."""
    parts = list(_split(table, names))
    colours = COLOURS if len(parts) <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, len(parts)))
    return [(plain(", ".join(values)), rows, colours[at]) for at, (values, rows) in enumerate(parts)]


def _legend(ax: Axes, names: list[str], count: int) -> None:
    """Put a legend beside the axes, where it hides no interval, if the figure's layout will make room for it."""
    if names and count <= _MOST_IN_LEGEND:
        place: dict[str, Any] = {"edgecolor": "none", "framealpha": 0.7}
        if ax.figure.get_layout_engine():
            place |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(title=plain(", ".join(names)), fontsize="small", title_fontsize="small", **place)


def _named_positions(axis: Axis, column: pd.Series) -> Any:
    """Give each value of a column a tick, and return each row's."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    ticks = np.arange(len(values))[:: -(-len(values) // _MOST_TICKS)]
    axis.set_ticks(ticks, [plain(level_label(values[at])) for at in ticks])
    return pd.Series(codes, column.index)


def _dodges(count: int) -> Any:
    """Return offsets that set several series side by side about a tick."""
    return (np.arange(count) - (count - 1) / 2) * 0.5 / count


def _draw_series(ax: Axes, table: pd.DataFrame, across: str, names: list[str]) -> None:
    """Draw curves with bands, or points with intervals, with a colour for each combination of some columns."""
    series = _series(table, names)
    if _is_continuous(table[across]):
        for at, (label, rows, colour) in enumerate(series):
            rows = rows.sort_values(across)
            x = place_column(ax.xaxis, rows[across])
            if len(series) <= len(COLOURS):
                ax.fill_between(
                    x, rows["lower"], rows["upper"], color=colour, alpha=BAND_OPACITY, linewidth=0
                )
            ax.plot(x, rows["estimate"], _DASHES[at % len(_DASHES)], color=colour, linewidth=1.6, label=label)
        ax.margins(x=0.02)
    else:
        places = _named_positions(ax.xaxis, table[across])
        for at, ((label, rows, colour), dodge) in enumerate(zip(series, _dodges(len(series)), strict=True)):
            x = places[rows.index] + dodge
            ax.vlines(x, rows["lower"], rows["upper"], color=colour, linewidth=1.6)
            ax.plot(
                x, rows["estimate"], _MARKERS[at % len(_MARKERS)], color=colour, markersize=5, label=label
            )
        ax.set(xlim=(-0.6, places.max() + 0.6), xlabel=plain(across))
        if sum(len(label.get_text()) + 1 for label in ax.get_xticklabels()) > 40:
            for tick in ax.get_xticklabels():
                tick.set(rotation=40, rotation_mode="anchor", ha="right", fontsize="small")
    _legend(ax, names, len(series))


def _draw_contours(ax: Axes, table: pd.DataFrame, across: str, up: str, levels: Any, quantity: str) -> None:
    places = {"x": place_column(ax.xaxis, table[across]), "y": place_column(ax.yaxis, table[up])}
    heights = table["estimate"].groupby([places["y"], places["x"]]).first().unstack()
    surface = heights.columns, heights.index, heights.to_numpy(), levels
    filled = ax.contourf(*surface, cmap="viridis")
    ax.contour(*surface, colors="black", linewidths=0.3, alpha=0.5)
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=quantity)
    bar.ax.tick_params(labelsize="small")


def _draw_forest(ax: Axes, table: pd.DataFrame, by: list[str]) -> None:
    """Give each contrast a row, and each group a colour. If there is only one contrast, the groups get the rows."""
    variables = table.columns[len(by) : list(table.columns).index("contrast")]
    down, label = "contrast", ", ".join(variables)
    if by and table["contrast"].nunique() == 1:
        title = plain(f"{label}: {table['contrast'].iloc[0]}") + "\n" + ax.get_title("left")
        ax.set_title(title.rstrip(), fontsize="medium", loc="left")
        down, label, by = by[0], by[0], by[1:]
    ax.set_ylabel(plain(label))
    places, series = _named_positions(ax.yaxis, table[down]), _series(table, by)
    for at, ((label, rows, colour), dodge) in enumerate(zip(series, _dodges(len(series)), strict=True)):
        y = places[rows.index] + dodge
        ax.hlines(y, rows["lower"], rows["upper"], color=colour, linewidth=1.6)
        ax.plot(rows["estimate"], y, _MARKERS[at % len(_MARKERS)], color=colour, markersize=5, label=label)
    ax.set_ylim(places.max() + 0.6, -0.6)
    _legend(ax, by, len(series))


def _label_measure(ax: Axes, which: str, label: str, is_ratio: bool) -> None:
    """Name the axis "x" or "y", and mark no difference on it. A ratio's is logarithmic."""
    axis, mark = (ax.xaxis, ax.axvline) if which == "x" else (ax.yaxis, ax.axhline)
    axis.set_label_text(label)
    mark(float(is_ratio), color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    if is_ratio:
        as_ratios(axis)
