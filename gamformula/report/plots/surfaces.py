"""Draw a function of two covariates as filled contours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy import ndimage

from gamformula.inference.panels import SIDE, Panel
from gamformula.linalg import Array
from gamformula.report.plots.axes import label_axis, positions

_MOST_DOTS = 3000  # more would hide the surface, and the mask already shows where the data ends
_LEAST_REACH = 1e-9  # of a log ratio, lest a flat surface have no colours
_MOST_STRETCH = 4  # a map that is longer than this is not drawn to scale


def colour_levels(values: Array, about_zero: bool) -> Array:
    """Return round contour levels that span some values."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    if about_zero:
        low, high = -max(-low, high), max(-low, high)
    return np.asarray(MaxNLocator(12).tick_values(low, high))


def draw_surface(ax: Axes, panel: Panel, span: Array, scale: str, quantity: str, dots: bool) -> None:
    """Draw contours and their colour bar, with any boundary and the data's positions. The colours cover a `span`."""
    levels, colours = _colouring(span, scale)
    curve = panel.term.curve
    across, up = panel.axes
    if curve and curve.basis.upright_first:
        across, up = up, across
    x, y = (positions(axis, panel.table).reshape(SIDE, SIDE) for axis in (across, up))
    z = panel.table["estimate"].to_numpy().reshape(SIDE, SIDE)
    outline = None
    if loops := panel.term.boundary:
        outline = PathPatch(_region(loops), facecolor="none", edgecolor="black", linewidth=1, zorder=3)
        ax.add_patch(outline)
        # The contours run past the shore, and are cut off along it rather than along the grid.
        z = z[tuple(ndimage.distance_transform_edt(np.isnan(z), return_distances=False, return_indices=True))]
    filled = ax.contourf(x, y, z, levels, **colours)
    lines = ax.contour(x, y, z, levels, colors="black", linewidths=0.3, alpha=0.5)
    if outline:
        filled.set_clip_path(outline)
        lines.set_clip_path(outline)
        ax.use_sticky_edges = False
        ax.margins(0.02)
    if dots and not panel.term.has_lags and panel.data is not None and len(panel.data) <= _MOST_DOTS:
        points = [positions(axis, panel.data) for axis in (across, up)]
        ax.plot(*points, ".", color="black", markersize=1.5, markeredgewidth=0, alpha=0.5, gid="rug")
    to_scale = outline or (curve and curve.basis.isotropic)
    if (
        to_scale
        and not (across.unit or up.unit)
        and 1 / _MOST_STRETCH < np.ptp(x) / np.ptp(y) < _MOST_STRETCH
    ):
        ax.set_aspect("equal")
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=quantity)
    if scale == "ratio":
        bar.formatter = StrMethodFormatter("{x:g}")
        bar.minorticks_off()
    bar.ax.tick_params(labelsize="small")
    label_axis(ax.xaxis, across)
    label_axis(ax.yaxis, up)


def _colouring(values: Array, scale: str) -> tuple[Array, dict[str, Any]]:
    """Choose levels and colours. No effect is white, and a halving is as dark as a doubling."""
    levels = colour_levels(values, about_zero=scale == "link")
    if scale != "ratio":
        return levels, {"cmap": "RdBu_r" if scale == "link" else "viridis"}
    reach = max(np.abs(np.log(values[np.isfinite(values) & (values > 0)])).max(initial=0), _LEAST_REACH)
    return levels, {"cmap": "RdBu_r", "norm": LogNorm(np.exp(-reach), np.exp(reach))}


def _region(loops: Sequence[Array]) -> Path:
    """Join polygons into one path, with holes wound against what encloses them."""
    paths = [Path(np.vstack([loop, loop[:1]]), closed=True) for loop in loops]
    wound = []
    for loop, own in zip(loops, paths, strict=True):
        hole = sum(other.contains_point(loop[0]) for other in paths if other is not own) % 2 == 1
        x, y = (loop - loop[0]).T
        clockwise = x @ np.roll(y, -1) < y @ np.roll(x, -1)
        wound.append(own if clockwise == hole else Path(own.vertices[::-1], closed=True))  # type: ignore[index]
    return Path.make_compound_path(*wound)
