"""A fitted surface: exact, or approximated as finely as checks against exact fits show that it must be.

There are two approximations. Nearby rows are merged into cells, which makes a local fit cheap; and local fits
on a grid are interpolated, which makes them few.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.numerics import grid as grids
from gamformula.models.loess.numerics.direct import Window, local_fits
from gamformula.models.loess.numerics.grid import VertexGrid
from gamformula.models.loess.numerics.sources import Sites, Sources, cells

# In standard errors: the mean error allowed to the cells, and the largest allowed to the grid.
_CELL_ERROR, _GRID_ERROR = 0.1, 0.3
_SE_WEIGHT = 2  # a standard error that is 10% out counts as an error of 0.2
# By dimension: the first cells' side over the radius, the first grid's intervals at a span of 1, and exact fits.
_FINENESS, _KNOTS, _CHECKS = (0.01, 0.06, 0.13, 0.17), (32, 10, 6, 4), (6, 16, 24, 32)
_CELL_COST = 4  # relative to a tied source
_PROBES = 128  # per dimension
_MOST_WORK = 2e9  # pairs of a vertex and a source


@dataclass(frozen=True)
class Surface:
    """All that is needed to evaluate a local regression.

    Attributes
    ----------
    grid : VertexGrid, optional
        Holds the value and the logarithms of the variance and leverage.
    error : float
        The largest departure from the exact surface that was seen in checks, in standard errors.
    """

    window: Window
    sources: Sources
    grid: VertexGrid | None = None
    error: float = 0.0

    def at(self, points: Array) -> Array:
        """Return three rows: the value, variance and leverage."""
        if self.grid and len(points):
            result = self.grid.interpolate(points).T.copy()
            np.exp(result[1:], out=result[1:])
            uncovered = ~self.grid.covers(points)
        else:
            result = np.empty((3, len(points)))
            uncovered = np.ones(len(points), dtype=bool)
        if uncovered.any():
            distinct = Sites.of(points[uncovered])
            fits = local_fits(distinct.points, self.sources, self.window)
            result[:, uncovered] = np.array([fits.value, fits.variance, fits.leverage])[:, distinct.of_row]
        return result


def approximate(sites: Sites, y: Array, weights: Array, noise: Array | None, window: Window) -> Surface:
    """Return a surface that is quick to evaluate at many points, and close to the exact one."""
    exact, dimension = Sources.exact(sites, y, weights, noise), sites.points.shape[1]
    checks = sites.sample(_CHECKS[dimension - 1])
    truth = _fits_with_logs(exact, window, checks)
    fineness, sigma = _FINENESS[dimension - 1], 0.0
    while True:
        cell = cells(sites, window.rank / len(y), fineness)
        sources = exact if _CELL_COST * cell.max() > len(cell) else exact.merged(cell, window.degree)
        evaluate = partial(_fits_with_logs, sources, window)
        sigma = sigma or _residual_deviation(sites, y, weights, evaluate)
        errors = _errors(evaluate(checks), truth, sigma)
        if sources is exact or not _too_coarse(errors):
            for turn, (grid, error, worst) in enumerate(_refinements(sites, sources, window, sigma)):
                surface = Surface(window, sources, grid, max(error, float(errors.max())))
                # Faults that outlast a refinement may be the cells', which no grid can mend.
                if turn and len(worst) and sources is not exact:
                    errors = _errors(evaluate(worst), _fits_with_logs(exact, window, worst), sigma)
                    if _too_coarse(errors / 1.5):  # these points were picked for being bad
                        break
            else:
                return surface
        fineness /= np.clip(1.1 * (errors.mean() / _CELL_ERROR) ** (1 / dimension), 1.2, 4)


def _too_coarse(errors: Array) -> bool:
    return bool(errors.mean() > _CELL_ERROR)


def _fits_with_logs(sources: Sources, window: Window, points: Array) -> Array:
    """Return three columns: the value, and the logarithms of the variance and leverage."""
    fits = local_fits(points, sources, window)
    return np.column_stack([fits.value, *np.log(np.maximum([fits.variance, fits.leverage], 1e-300))])


def _errors(found: Array, truth: Array, sigma: float) -> Array:
    """Measure, in standard errors, how far apart two results of `_fits_with_logs` are at each point."""
    gaps = np.abs(found - truth)
    standard_errors = sigma * np.exp(truth[:, 1] / 2)
    return np.maximum(gaps[:, 0] / standard_errors, _SE_WEIGHT * gaps[:, 1] / 2)


def _residual_deviation(sites: Sites, y: Array, weights: Array, evaluate: Callable[[Array], Array]) -> float:
    """Estimate the residual standard deviation from some sites, erring low if there are outliers."""
    chosen = np.unique(np.linspace(0, len(sites.points) - 1, _PROBES).astype(int))
    values = np.full(len(sites.points), np.nan)
    values[chosen] = evaluate(sites.points[chosen])[:, 0]
    squares = weights * (y - values[sites.of_row]) ** 2
    squares = np.sort(squares[~np.isnan(squares)])
    rounding = 1e-14 * np.mean(weights * y**2)
    return float(np.sqrt(max(squares[: max(1, len(squares) - 1)].mean(), rounding, 1e-300)))


def _refinements(
    sites: Sites, sources: Sources, window: Window, sigma: float
) -> Iterator[tuple[VertexGrid | None, float, Array]]:
    """Yield ever finer grids, each with its largest error and worst points, until fresh probes find no fault.

    The last is no grid at all if fitting at every site is less work.
    """
    dimension, share = sites.points.shape[1], window.rank / len(sites.of_row)
    evaluate, rng = partial(_fits_with_logs, sources, window), np.random.default_rng(0)
    levels = [np.unique(x) for x in sites.points.T]
    count = int(2 + _KNOTS[dimension - 1] / share ** (1 / dimension))
    axes = [grids.first_knots(each, count) for each in levels]
    grid = None
    cost_per_source = 1 if sources.covariances is None else _CELL_COST
    work_per_vertex = len(sources.points) * cost_per_source * min(1, 2**dimension * share)
    while (size := prod(map(len, axes))) < len(sites.points):
        if grid and size * work_per_vertex > _MOST_WORK:
            return
        grid = grids.build(axes, levels, evaluate, grid)
        # Sites follow the data's density, and cells reach into its thin parts.
        half = max(_PROBES * dimension // 2, 2 * sum(map(len, axes)))
        points = np.concatenate(
            [each[rng.integers(len(each), size=half)] for each in (sites.points, sources.origins)]
        )
        points = points[grid.covers(points)]
        errors = _errors(grid.interpolate(points), evaluate(points), sigma)
        error = float(errors.max(initial=0))
        if not error > _GRID_ERROR:
            yield grid, error, points[:0]
            return
        yield grid, error, points[np.argsort(errors)[-_CHECKS[0] :]]
        # Splitting for near misses too saves a round, where knots are cheap.
        faulty = points[errors > max(_GRID_ERROR / (2 if dimension < 3 else 1), error / 16)]
        worst_axes = _worst_axes(grid, faulty, evaluate, sigma)
        for axis, knots in enumerate(grid.axes):
            intervals = np.searchsorted(knots, faulty[worst_axes == axis, axis]).clip(1) - 1
            axes[axis] = grids.split(knots, levels[axis], intervals)
        if prod(map(len, axes)) == size:
            return
    yield None, 0.0, sites.points[:0]


def _worst_axes(grid: VertexGrid, points: Array, evaluate: Callable[[Array], Array], sigma: float) -> Array:
    """Find each point's worst axis, by moving it to the nearest knots on all the others."""
    size, dimension = points.shape
    if dimension == 1:
        return np.zeros(size, dtype=int)
    snapped = np.column_stack(
        [
            knots[np.abs(x[:, None] - knots).argmin(axis=1)]
            for knots, x in zip(grid.axes, points.T, strict=True)
        ]
    )
    moved = np.where(np.eye(dimension, dtype=bool)[:, None], points, snapped).reshape(-1, dimension)
    return _errors(grid.interpolate(moved), evaluate(moved), sigma).reshape(dimension, size).argmax(axis=0)
