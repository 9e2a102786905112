"""Soap film smooths (Wood, Bravington and Hedley 2008): so, and its two parts sf and sw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy
from scipy import linalg

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.bases.cubic import CyclicCubicSpline
from gamformula.bases.grid import Grid
from gamformula.bases.kernel import spread_sample
from gamformula.bases.polygon import OFF_ROUND, Region, edge_lengths, split_places, tolerance_for
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.linalg import Array, independent_columns, triangular_inverse
from gamformula.memory import check_memory

_BOUNDARY_K, _KNOTS, _MARGIN_SIZE = 30, 40, 10  # the default sizes; the last is both, in a tensor product
_LEAST_K = 4
_NODES, _NODES_PER_FUNCTION, _MOST_CELLS = 4000, 40, 1500  # the default grid; the last is along a side
_SMALLEST_ISLAND = 2  # in cells; the grid lines might miss a smaller one
_LEAST_INFLUENCE = 1e-3  # of an island's level on some data point, for that level to be estimated
_POINTS_AT_ONCE = 5000  # also how many points suggest places for knots
_DISTINCT_KNOT = 1e-6  # the least share of a knot's squared load that the other knots must not explain


@dataclass(frozen=True, kw_only=True)
class SoapFilm(Basis):
    """Surfaces over a bounded region, which are smooth within it and unrelated across its gaps.

    The first functions solve ∇²f = 0, each equal to a cyclic spline on one loop of the boundary and zero
    on the others. Each loop has that spline's penalty. The rest are zero on the boundary and solve
    -∇²f = g, where -∇²g is a point source at a knot. Their penalty is the integral of g².

    The solutions are large and quick to find again, so the fields hold only what determines them.

    Attributes
    ----------
    shores : tuple of int
        The loops of `boundary` that hold the film. It passes over islands that are too small for the
        grid or out of the data's reach, and does not cover a separate region that has no data.
    splines : tuple of Basis or None
        For each of those, a cyclic spline in the share of the way round, unless its values are not estimated.
    spacing : float
        The side of a grid cell.
    knots : ndarray, shape (knots, 2)
        In grid coordinates.
    strengths : ndarray, shape (knots, knots)
        The sources' strengths for each interior function.
    """

    shores: tuple[int, ...]
    splines: tuple[Basis | None, ...]
    spacing: float
    knots: Array
    strengths: Array

    bounded = True
    finite_domain = True
    sized_by_part = True
    isotropic = True
    extras: ClassVar[tuple[str, ...]] = ("bnd", "nmax", "n.knots")
    has_shores: ClassVar = True  # it has the first functions
    has_interior: ClassVar = True  # it has the rest
    record_entries: ClassVar = {
        "active_loops": "shores",
        "boundary_splines": "splines",
        "grid_spacing": "spacing",
        "knots": "knots",
        "source_strengths": "strengths",
    }

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        if options.m:
            raise Unsuitable("a soap film takes no m")
        if options.knots is not None and "n.knots" in options.xt:
            raise Unsuitable("n.knots is for automatic knots, but `knots` gives them. Remove one of the two.")
        boundary, distinct = options.xt["bnd"], len(covariates.points)
        automatic = options.xt.get("n.knots", min(_MARGIN_SIZE if options.margin else _KNOTS, distinct // 2))
        count = automatic if options.knots is None else len(options.knots)
        sizes = _spline_sizes(boundary, options, distinct)
        _check_spread(covariates.points, boundary)
        spacing = _spacing(boundary, options.xt.get("nmax"), count + sum(sizes))
        shores = _shores(boundary, spacing)
        known = [at for at in shores if not cls.has_shores or at in options.xt.get("known", ())]
        if len(shores) > 1 and len(known) < len(shores):
            informed = _informed_shores(boundary, shores, spacing, covariates.points) or shores
            shores = tuple(sorted({*informed, *known}))
        splines = tuple(
            None if at in known else _cyclic_spline(np.linspace(0, 1, sizes[at])) for at in shores
        )
        grid = _grid(boundary, shores, spacing)
        if not len(grid.nodes):
            raise UnsuitableData(
                "the region is too narrow for its grid. Ask for more cells with xt=list(nmax=)."
            )

        knots = np.zeros((0, 2))
        if cls.has_interior:
            knots = _interior_knots(grid, covariates, options, spacing, count)
        solve = grid.solver()
        loads = solve(_sources(grid, knots))[: len(grid.nodes)]
        kept, strengths, root = _cardinal_strengths(loads)
        interior = solve(loads[:, kept] @ strengths)
        heights = np.abs(interior).max(axis=0)
        blocks = [spline.roots[0] for spline in splines if spline]
        if kept.any():
            blocks.append(root / heights)
        if not blocks:
            raise UnsuitableData("all of `knots` are on the boundary. Leave them out to have them placed.")
        basis = cls(
            k=max(sizes),
            roots=_side_by_side(blocks),
            centred=bool(known),  # a constant is then not among its functions
            boundary=boundary,
            shores=shores,
            splines=splines,
            spacing=spacing,
            knots=knots[kept],
            strengths=strengths / heights,
        )
        films = solve(rim=basis._on_boundary(grid.places))
        solution = grid, np.hstack([films, interior / heights])
        sample = spread_sample(covariates.points, _POINTS_AT_ONCE)
        if not basis.outside(sample).any():  # rows outside get an error of their own
            basis = basis._solved(solution)._with_mgcvs_sp(sample, solve)
        return basis._solved(solution)

    def _solved(self, solution: tuple[Grid, Array]) -> Self:
        """Keep a solution, which saves solving again."""
        vars(self)["_solution"] = solution
        return self

    def _with_mgcvs_sp(self, points: Array, solve: Callable[..., Array]) -> Self:
        """Scale the penalties as for mgcv's functions, each of which has a range of one over the data.

        Its interior functions have a single source each, and its splines have `_staircase_knots`.
        """
        grid, values = self._solution
        to_sources = np.linalg.inv(self.strengths)
        splines = tuple(
            spline and _cyclic_spline(_staircase_knots(self.boundary[at], spline.k))
            for at, spline in zip(self.shores, self.splines, strict=True)
        )
        twin = replace(self, splines=splines)
        films = solve(rim=twin._on_boundary(grid.places))
        interior = values[:, films.shape[1] :] @ to_sources
        theirs = twin._solved((grid, np.hstack([films, interior]))).evaluate(points)
        blocks = [spline.roots[0] for spline in splines if spline]
        if len(self.knots):
            blocks.append(self.roots[-1][:, films.shape[1] :] @ to_sources)
        ranges = np.ptp(theirs, axis=0)
        ranges[ranges == 0] = 1
        roots = [root / ranges for root in _side_by_side(blocks)]
        return self.with_sp_of(self.evaluate(points), theirs / ranges, [root.T @ root for root in roots])

    @cached_property
    def _solution(self) -> tuple[Grid, Array]:
        """The grid, and the functions' values at its stations."""
        grid = _grid(self.boundary, self.shores, self.spacing)
        solve = grid.solver()
        loads = solve(_sources(grid, self.knots))[: len(grid.nodes)]
        return grid, np.hstack([solve(rim=self._on_boundary(grid.places)), solve(loads @ self.strengths)])

    def outside(self, x: Array) -> Array:
        tolerance = tolerance_for(self.boundary)
        outside = Region(self.boundary, tolerance).outside(x)
        if len(self.shores) < len(self.boundary):
            outside |= Region([self.boundary[at] for at in self.shores], tolerance).outside(x)
        return outside

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if derivative:
            raise Unsuitable("derivatives of a soap film are not available")
        grid, values = self._solution
        on_stations, on_places, places = grid.interpolation(_in_cells(x, self.boundary, self.spacing))
        columns, rim = on_stations @ values, self._on_boundary(places)
        near = np.diff(on_places.indptr) > 0
        columns[near, : rim.shape[1]] += on_places[near] @ rim
        columns[~near & (np.diff(on_stations.indptr) == 0)] = np.nan
        return columns

    def _on_boundary(self, places: Array) -> Array:
        """Evaluate the boundary's splines."""
        loops, shares = split_places(places)
        blocks = [np.zeros((len(places), spline.size if spline else 0)) for spline in self.splines]
        for at, (spline, block) in enumerate(zip(self.splines, blocks, strict=True)):
            if spline:
                block[loops == at] = spline.evaluate(shares[loops == at, None])
        return np.hstack(blocks)


class BoundaryFilm(SoapFilm):
    """Only the films that the boundary's splines span."""

    has_interior = False
    extras = ("bnd", "nmax")


class InteriorFilm(SoapFilm):
    """Only the functions that are zero on the boundary."""

    has_shores = False


@dataclass(frozen=True, kw_only=True)
class PinnedFilm(SoapFilm):
    """A soap film with known values on some loops. Those have no spline, and span a film that is not estimated.

    It is learned with ``xt["known"]``, which maps the numbers of those loops to their values.

    Attributes
    ----------
    heights : tuple of ndarray
        For each loop of `boundary`, the values at its vertices; zero if they are not known.
    known_mean : float
        The mean of what the known film adds to the fit's rows.
    """

    heights: tuple[Array, ...] = ()
    known_mean: float = 0.0

    record_entries: ClassVar = {"boundary_values": "heights", "known_mean": "known_mean"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        basis, known = super().learn(covariates, options), options.xt["known"]
        heights = tuple(known.get(at, np.zeros(len(loop))) for at, loop in enumerate(basis.boundary))
        return replace(basis, heights=heights)

    def known_part(self, x: Array) -> Array:
        """Return the film that the known values span, at some points."""
        grid, values = self._known_film
        points = _in_cells(x, self.boundary, self.spacing)
        on_stations, on_places, places = grid.interpolation(points)
        film = (on_stations @ values + on_places @ self._heights_at(places))[:, 0]
        own_places = grid.region.places(points)  # along a level edge, the grid would cut the corners
        return np.where(np.isnan(own_places), film, self._heights_at(own_places)[:, 0])

    @cached_property
    def _known_film(self) -> tuple[Grid, Array]:
        grid = self._solution[0]
        return grid, grid.solver()(rim=self._heights_at(grid.places))

    def _heights_at(self, places: Array) -> Array:
        """Interpolate the known values along the edges, as one column."""
        loops, shares = split_places(places)
        values = np.zeros((len(places), 1))
        for at, shore in enumerate(self.shores):
            lengths = edge_lengths(self.boundary[shore])
            vertices = (lengths.cumsum() - lengths) / lengths.sum()
            values[loops == at, 0] = np.interp(shares[loops == at], vertices, self.heights[shore], period=1)
        return values


def _check_spread(points: Array, boundary: Sequence[Array]) -> None:
    """Refuse points on one line. Those outside the region get an error of their own."""
    region = Region(boundary, tolerance_for(boundary))
    flat = np.linalg.matrix_rank(points - points[0], rtol=1e-9) < 2
    if flat and not region.outside(points).any():
        raise UnsuitableData("the points lie on one line, so they cannot support a surface")


def _interior_knots(
    grid: Grid, covariates: Covariates, options: Options, spacing: float, count: int
) -> Array:
    """Return the user's knots that are inside, or else `count` of our own, in grid coordinates."""
    boundary = options.xt["bnd"]
    if options.knots is None:
        sample = spread_sample(covariates.points, max(_POINTS_AT_ONCE, 2 * count))
        return _spread_knots(grid, _in_cells(sample, boundary, spacing), count)
    given = Covariates.of(options.knots).points
    given = given[~Region(boundary, tolerance_for(boundary)).outside(given)]
    if not len(given):
        raise UnsuitableData("all of `knots` are outside the boundary. Leave them out to have them placed.")
    return _in_cells(given, boundary, spacing)


def _spline_sizes(boundary: Sequence[Array], options: Options, distinct: int) -> list[int]:
    """Return k for each loop. By default the loops' knots are about equally far apart."""
    if "k" in options.xt:
        sizes = options.xt["k"]
        if len(sizes) != len(boundary) or min(sizes) < _LEAST_K:
            raise Unsuitable(
                f"k must be one number, or one of at least {_LEAST_K} for each polygon of the boundary, "
                f"which has {len(boundary)}"
            )
        return [Options(k).size(k, _LEAST_K, distinct) for k in sizes]
    k = Options(options.k).size(_MARGIN_SIZE if options.margin else _BOUNDARY_K, _LEAST_K, distinct)
    lengths = np.array([edge_lengths(loop).sum() for loop in boundary])
    shares = lengths / lengths.max() if options.k is None else np.ones(len(lengths))
    return [max(int(k * share + OFF_ROUND), _LEAST_K) for share in shares]


def _cyclic_spline(shares: Array) -> Basis:
    """Return the spline with knots at some shares of the way round a loop, from 0 to 1."""
    return CyclicCubicSpline.learn(Covariates.of(shares[:, None]), Options(len(shares), period=(0.0, 1.0)))


def _staircase_knots(loop: Array, k: int) -> Array:
    """Place knots so that the loop passes equally many grid cells between each pair."""
    crossed = np.append(0, np.abs(np.roll(loop, -1, axis=0) - loop).sum(axis=1).cumsum())
    travelled = np.append(0, edge_lengths(loop).cumsum())
    return np.interp(np.linspace(0, crossed[-1], k), crossed, travelled / travelled[-1])


def _side_by_side(blocks: Sequence[Array]) -> tuple[Array, ...]:
    """Widen the roots of penalties on successive runs of coefficients to all the coefficients."""
    ends = np.cumsum([len(block) for block in blocks[:-1]], dtype=int)
    return tuple(np.split(linalg.block_diag(*blocks), ends))


def _spacing(boundary: Sequence[Array], cells: int | None, functions: int) -> float:
    """Choose the side of a cell, given how many `cells` the user wants along the longer side, if any."""
    extents, area = np.ptp(np.vstack(boundary), axis=0), Region(boundary, 0).area()
    wanted = np.sqrt(area / max(_NODES, _NODES_PER_FUNCTION * functions))
    spacing = extents.max() / cells if cells else max(wanted, extents.max() / _MOST_CELLS)
    check_memory(
        8 * np.prod(extents / spacing) + area / spacing**2 * (200 + 5 * functions),
        f"a soap film of {functions:,} functions on a grid {extents.max() / spacing:,.0f} cells long",
    )
    return float(spacing)


def _shores(boundary: Sequence[Array], spacing: float) -> tuple[int, ...]:
    """List the loops, less the islands that are too small for the grid."""
    held = np.array([np.ptp(loop, axis=0).max() >= _SMALLEST_ISLAND * spacing for loop in boundary])
    if not held.any():
        return tuple(range(len(boundary)))
    large = Region([boundary[at] for at in np.flatnonzero(held).tolist()], 0)
    held |= large.outside(np.array([loop[:2].mean(axis=0) for loop in boundary]))
    return tuple(np.flatnonzero(held).tolist())


def _informed_shores(
    boundary: Sequence[Array], shores: Sequence[int], spacing: float, points: Array
) -> tuple[int, ...]:
    """Keep the loops whose level shows in the data. No penalty holds a level, so the others' would be wild."""
    grid, influences = _grid(boundary, shores, spacing), np.zeros(len(shores))

    def on_own_loop(places: Array) -> Array:
        return (split_places(places)[0][:, None] == np.arange(len(shores))).astype(float)

    levels = grid.solver()(rim=on_own_loop(grid.places))
    for run in np.array_split(_in_cells(points, boundary, spacing), len(points) // _POINTS_AT_ONCE + 1):
        on_stations, on_places, places = grid.interpolation(run)
        values = on_stations @ levels + on_places @ on_own_loop(places)
        influences = np.maximum(influences, values.max(axis=0))
    return tuple(
        at
        for at, influence in zip(shores, influences, strict=True)
        if influence >= _LEAST_INFLUENCE or not Region([boundary[at]], 0).outside(points).all()
    )


def _in_cells(x: Array, boundary: Sequence[Array], spacing: float) -> Array:
    return (x - np.vstack(boundary).min(axis=0)) / spacing + np.array([OFF_ROUND, OFF_ROUND**0.5])


def _grid(boundary: Sequence[Array], shores: Sequence[int], spacing: float) -> Grid:
    loops = [_in_cells(boundary[at], boundary, spacing) for at in shores]
    # With twice the tolerance, whatever is not outside the boundary has a value, despite rounding.
    return Grid(Region(loops, 2 * tolerance_for(boundary) / spacing))


def _spread_knots(grid: Grid, points: Array, count: int) -> Array:
    """Choose up to `count` of the nodes nearest to some points, each as far as can be from those before.

    A knot keeps half as far from the boundary as from other knots, as it would from its mirror image.
    """
    nearest = scipy.spatial.KDTree(grid.nodes).query(points.clip(0, grid.region.starts.max(axis=0)))[1]
    chosen, candidates = [], grid.nodes[np.unique(nearest)]
    room = 2 * scipy.spatial.KDTree(grid.crossings).query(candidates)[0]
    favour = 1 + 1e-3 * np.random.default_rng(0).random(len(candidates))  # so that rounding settles no tie
    for _ in range(min(count, len(candidates))):
        chosen.append(candidates[(room * favour).argmax()])
        room = np.minimum(room, np.hypot(*(candidates - chosen[-1]).T))
    return np.array(chosen)


def _sources(grid: Grid, knots: Array) -> Array:
    """Share a unit source at each knot among the nodes around it."""
    return grid.interpolation(knots)[0][:, : len(grid.nodes)].T.toarray()


def _cardinal_strengths(loads: Array) -> tuple[Array, Array, Array]:
    """Combine the knots' sources so that each function is zero at every knot but its own.

    Green's function is symmetric, so the products of the `loads` are both the penalty and the functions'
    values at the knots. Returns which knots are neither on the boundary nor on another knot, and for
    those the strengths and the root of the penalty.
    """
    products = loads.T @ loads
    kept = products.diagonal() > _DISTINCT_KNOT**2
    kept[kept] = independent_columns(products[np.ix_(kept, kept)], _DISTINCT_KNOT)
    inverse = triangular_inverse(np.linalg.cholesky(products[np.ix_(kept, kept)], upper=True))
    return kept, inverse @ inverse.T, inverse.T
