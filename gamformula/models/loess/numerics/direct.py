"""One weighted polynomial fit at each target.

With monomials φ, kernel weights K and prior weights w, the fit at t is Σ lⱼ yⱼ, where lⱼ = Kⱼ wⱼ φ(xⱼ)ᵀa and
(Σ K w φφᵀ) a = φ(t). Nearby targets share an origin for φ, so their sums are one matrix product.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from gamformula.linalg import Array, row_kronecker
from gamformula.models.loess.numerics.kernels import KERNELS
from gamformula.models.loess.numerics.polynomials import (
    exponents,
    monomials,
    product_places,
    shifted,
    solve_leading,
)
from gamformula.models.loess.numerics.radii import halves, radii
from gamformula.models.loess.numerics.sources import Sources
from gamformula.parallel import threaded_map

_GROUP, _TILE = 256, 2**15  # targets that share an origin; kernel weights held at once
_THREADED = 1e6  # pairs of a target and a source
_SMALLEST_RADIUS = 1e-50  # a radius of zero takes the tied rows alone
# Sums of powers lose digits if a neighbourhood lies many of its own standard deviations from the origin.
_FARTHEST_ORIGIN = 30


@dataclass(frozen=True)
class Window:
    """What "local" means: a polynomial's degree, the kernel, and a radius `stretch` times that of `rank` rows."""

    degree: int
    kernel: str
    rank: int
    stretch: float = 1.0


class LocalFits(NamedTuple):
    """Results by target.

    `variance` is per unit of scale, and `leverage` per unit of a row's weight. A `reduced` fit lacked the
    distinct points for all of its terms. `dual` is a in the module's notation, and belongs to `origin`.
    """

    value: Array
    variance: Array
    leverage: Array
    reduced: Array
    radius: Array
    origin: Array
    dual: Array


def local_fits(targets: Array, sources: Sources, window: Window) -> LocalFits:
    """Fit at each of one or more targets."""
    size, dimension = targets.shape
    threaded = size * len(sources.points) > _THREADED
    fits = LocalFits(
        value=np.empty(size),
        variance=np.empty(size),
        leverage=np.empty(size),
        reduced=np.empty(size, dtype=bool),
        radius=_window_radii(targets, sources, window, threaded),
        origin=np.empty_like(targets),
        dual=np.empty((size, len(exponents(dimension, window.degree)))),
    )
    reach = KERNELS[window.kernel].reach * fits.radius
    groups = list(_groups(targets, reach, sources, np.arange(size), np.arange(len(sources.points))))
    run = threaded_map if threaded else map
    list(run(lambda group: _fit_group(targets, sources, window, fits, *group), groups))

    # Where every neighbour lies on the rim, and so has no weight, all of them count alike.
    empty = fits.leverage == 0
    if window.kernel != "uniform" and empty.any():
        uniform_fits = local_fits(targets[empty], sources, replace(window, kernel="uniform"))
        for column, values in zip(fits, uniform_fits, strict=True):
            column[empty] = values
    return fits


def _window_radii(targets: Array, sources: Sources, window: Window, threaded: bool) -> Array:
    def radii_of(part: Array) -> Array:
        return radii(targets[part], sources.points, sources.counts, sources.blur, window.rank)

    radius = np.empty(len(targets))
    if threaded:
        parts = [part for part in halves(targets) if len(part)]
        for part, values in zip(parts, threaded_map(radii_of, parts), strict=True):
            radius[part] = values
    else:
        radius[:] = radii_of(np.arange(len(targets)))
    return np.maximum(window.stretch * radius, _SMALLEST_RADIUS)


def _groups(
    targets: Array, reach: Array, sources: Sources, group: Array, near: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield groups of nearby targets, each with the sources that it might reach."""
    points = targets[group]
    low, high = points.min(axis=0), points.max(axis=0)
    width = float(np.linalg.norm(high - low))
    squares = scipy.spatial.distance.cdist(
        (low + high)[None] / 2, sources.points.take(near, axis=0), "sqeuclidean"
    )[0]
    farthest = (1 + 1e-6) * (width / 2 + reach[group].max())
    near = near[squares <= (farthest + 3 * sources.blur[near]) ** 2]
    if len(group) <= _GROUP and width <= 8 * reach[group].min():
        yield group, near
    else:
        for half in halves(points):
            yield from _groups(targets, reach, sources, group[half], near)


def _fit_group(
    targets: Array, sources: Sources, window: Window, fits: LocalFits, group: Array, near: Array
) -> None:
    """Fill in `fits` for a group. Targets that one origin serves badly go round again with another."""
    dimension, degree = targets.shape[1], window.degree
    places = product_places(dimension, degree, degree)
    while len(group):
        points = targets[group]
        anchor = ((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin()
        nearest = scipy.spatial.distance.cdist(
            points[[anchor]], sources.points.take(near, axis=0), "sqeuclidean"
        ).argmin()
        origin = sources.origins[near[nearest]]
        design, response, noise = _sums(points, fits.radius[group], sources, window, near, origin)
        basis = monomials((points - origin).T, degree)
        dual, fits.reduced[group] = solve_leading(design[places], basis)
        fits.value[group] = (dual * response).sum(axis=0)
        fits.leverage[group] = (dual * basis).sum(axis=0)
        fits.variance[group] = np.maximum(np.einsum("im,ijm,jm->m", dual, noise[places], dual), 0)
        fits.origin[group] = origin
        fits.dual[group] = dual.T

        # Each neighbourhood's squared mean and variance along each axis, both times (Σ K w)².
        axes = np.arange(1, 1 + dimension * (degree > 0))
        squared_mean = design[axes] ** 2
        variance = design[0] * design[places[axes, axes]] - squared_mean
        again = (squared_mean > _FARTHEST_ORIGIN**2 * variance).any(axis=0)
        again[anchor] = False
        group = group[again]


def _sums(
    points: Array, radius: Array, sources: Sources, window: Window, near: Array, origin: Array
) -> list[Array]:
    """Return Σ K w φ, Σ K w y φ and Σ K² w φ, with a row per monomial and a column per target."""
    totals: list[Array] = [0.0, 0.0, 0.0]
    step = _TILE // max(len(points), 8)
    tile_sums = _tied_sums if sources.covariances is None else _cell_sums
    for tile in (near[at : at + step] for at in range(0, len(near), step)):
        sums = tile_sums(points, radius[:, None] ** -2.0, sources, window, tile, origin)
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    return totals


def _moments(
    sources: Sources, tile: Array, origin: Array, degree: int, extra: int
) -> tuple[Array, Array, Array]:
    """Return some sources' moments about an origin, those of the design and response to an `extra` degree."""
    offsets = np.ascontiguousarray((sources.origins.take(tile, axis=0) - origin).T)
    design = shifted(sources.design.take(tile, axis=1), offsets, 2 * degree + extra)
    response = shifted(sources.response.take(tile, axis=1), offsets, degree + extra)
    if sources.noise is None:
        return design, response, design[: len(exponents(len(origin), 2 * degree))]
    return design, response, shifted(sources.noise.take(tile, axis=1), offsets, 2 * degree)


def _tied_sums(
    points: Array, units: Array, sources: Sources, window: Window, tile: Array, origin: Array
) -> list[Array]:
    squares = scipy.spatial.distance.cdist(points, sources.points.take(tile, axis=0), "sqeuclidean")
    weights = KERNELS[window.kernel].weigh(np.multiply(squares, units, out=squares))
    design, response, noise = _moments(sources, tile, origin, window.degree, 0)
    return [design @ weights.T, response @ weights.T, noise @ np.square(weights, out=weights).T]


def _cell_sums(
    points: Array, units: Array, sources: Sources, window: Window, tile: Array, origin: Array
) -> list[Array]:
    """Take K as linear in x across each cell, through its values a standard deviation nearer and farther.

    With c the centroid, the squared distance from t is about its mean plus 2 (c - t)·(x - c).
    """
    assert sources.covariances is not None
    dimension, weigh, covariances = len(origin), KERNELS[window.kernel].weigh, sources.covariances[tile]
    targets, centroids = points - origin, sources.points[tile] - origin
    squares = scipy.spatial.distance.cdist(targets, centroids, "sqeuclidean") + np.einsum(
        "cii->c", covariances
    )
    # Its standard deviation is 2 √((c - t)ᵀ C (c - t)), for the cell's covariance C.
    images = np.einsum("cij,cj->ci", covariances, centroids)
    deviations = (images * centroids).sum(axis=1) - 2 * targets @ images.T
    deviations += row_kronecker([targets, targets]) @ covariances.reshape(len(tile), -1).T
    deviations = 2 * np.sqrt(np.abs(deviations)) + 1e-150
    nearer = weigh(np.abs(squares - deviations) * units)
    farther = weigh((squares + deviations) * units)
    slope = (farther - nearer) / deviations * (sources.blur[tile] > 0)
    slopes = [slope * (centroids[:, axis] - targets[:, [axis]]) for axis in range(dimension)]
    constant = (nearer + farther) / 2 - sum(each * x for each, x in zip(slopes, centroids.T, strict=True))
    design, response, noise = _moments(sources, tile, origin, window.degree, 1)

    def weighted(moments: Array, degree: int) -> Array:
        raised = zip(product_places(dimension, 1, degree), [constant, *slopes], strict=True)
        return sum(moments[places] @ weights.T for places, weights in raised)

    squared = (nearer * nearer + farther * farther).T
    return [weighted(design, 2 * window.degree), weighted(response, window.degree), noise @ squared / 2]


def operator_rows(x: Array, weights: Array, window: Window, fits: LocalFits, rows: slice) -> Array:
    """Return some rows of the matrix that turns y into fitted values, given the `fits` at all of `x`."""
    squares = scipy.spatial.distance.cdist(x[rows], x, "sqeuclidean") / fits.radius[rows, None] ** 2
    basis = monomials(x.T[:, None] - fits.origin[rows].T[:, :, None], window.degree)
    return KERNELS[window.kernel].weigh(squares) * weights * np.einsum("pmn,mp->mn", basis, fits.dual[rows])
