"""Local regression as a term of an additive model: lo().

The term is a cubic spline with knots far closer than the window's width, so loess acts on its coefficients as a
small matrix. Polynomials of the local degree pass through loess unchanged, and are left unpenalised. On the
coefficients b of the rest, with G = LLᵀ their information, loess is

    b = A·b̂ = K·BᵀWr,    K = A·G⁻¹,

where b̂ is the least-squares fit to the partial residuals r. A penalised fit has (G + S)⁻¹ for K, which is
symmetric, and loess's K is not. The penalty is that of the symmetric factor in K's polar form, which has K's
range, and is scaled to have its trace. `fit/asymmetry.py` then moves the coefficients to loess's own.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, sparse

from gamformula.bases.base import Basis, Covariates
from gamformula.bases.held import (
    Asymmetry,
    HeldPenalty,
    Sites,
    Smoothness,
    beyond,
    informative,
    sp_for_trace,
    spread_knots,
    too_few_values,
)
from gamformula.bases.kd_surface import interpolation
from gamformula.bases.kernel import monomials
from gamformula.errors import UnsuitableData
from gamformula.linalg import Array, orthogonal_complement

_MOST_BREAKS = {1: 400, 2: 24}  # along each covariate, by the number of covariates
_CLOSEST_BREAKS = 1e-9  # as a share of the range
_CELL = 0.2  # the share of a window's rows that a cell of the k-d tree may hold
_GRID_SHARE = 4e-4  # of the rows' total weight
_NUMBERS_AT_ONCE = 2**20
_FILLING = 1e-5  # of the mean information: the penalty that settles the functions that no row sees
_SHARES = (1e-6, 0.999)  # bounds on the smoother's singular values, for a finite and positive penalty


@dataclass(frozen=True)
class LocalRegression(Smoothness):
    """Loess with tricube weights, in the covariates' own units.

    Attributes
    ----------
    span : float
        The share of the rows in each window or, with one covariate, of its distinct values.
    degree : int
        That of the local polynomials.
    """

    span: float
    degree: int

    local = True

    def knots(self, covariates: Covariates, dimension: int) -> Array:
        # About how many curves loess can tell apart along one axis.
        resolved = (self.degree + 1) / min(self.span, 1) ** (1 / dimension)
        wanted = 12 + 6 * resolved if dimension == 1 else 4 + 3 * resolved
        count = min(math.ceil(wanted), _MOST_BREAKS[dimension])
        breaks = spread_knots(covariates, count, _CLOSEST_BREAKS)
        least = self.degree + 1 + (dimension == 1)
        if len(breaks) < least:
            raise too_few_values(least, len(breaks))
        return np.pad(breaks, 3, mode="edge")

    def check(self, basis: Basis, information: Array, sites: Sites | None) -> None:
        assert sites
        count, dimension = int(_ranked(sites).counts.sum()), sites.points.shape[1]
        needed = math.comb(dimension + self.degree, dimension) + 1
        what = "rows" if dimension > 1 else "distinct values"
        if self._window_rows(count) < needed:
            raise UnsuitableData(
                f"span={self.span:g} puts {self._window_rows(count)} of its {count:,} {what} in each window, and a "
                f"local fit needs {needed}. Raise span, or use a linear term."
            )

    def penalty(self, basis: Basis, information: Array, sites: Sites | None) -> HeldPenalty:
        assert sites
        polynomials = _polynomials(basis, sites.points.shape[1], self.degree)
        others = orthogonal_complement(polynomials)
        roughness = others.T @ sum(basis.penalties) @ others + 1e-6 * np.eye(others.shape[1])
        filling = _FILLING * np.abs(information.diagonal()).mean() / roughness.diagonal().mean() * roughness
        own = beyond(information, polynomials, others)
        action = self._action(basis, information, sites, polynomials, others)  # A

        # In the coordinates Lᵀb, where G is the identity, a smoother with eigenvalues t has the penalty 1/t − 1.
        lower = np.linalg.cholesky(_positive_part(own) + filling)
        inverse = linalg.solve_triangular(lower, np.eye(len(lower)), lower=True)
        whitened = lower.T @ action @ inverse.T
        axes, shares, _ = np.linalg.svd(whitened)
        shares = shares.clip(*_SHARES)
        stiffness = np.sqrt(1 / shares - 1)
        root, unit = stiffness[:, None] * (lower @ axes).T, inverse.T @ axes / stiffness

        # Singular values add up to more than the trace, so stiffen the penalty until it has loess's.
        seen = informative(unit.T @ own @ unit, unit.T @ others.T @ information @ others @ unit)
        sp = sp_for_trace(seen, float(action.trace()))
        asymmetry = Asymmetry(others.T, action @ inverse.T @ inverse, own + sp * root.T @ root)
        return HeldPenalty(root @ others.T, sp, asymmetry)

    def _action(
        self, basis: Basis, information: Array, sites: Sites, polynomials: Array, others: Array
    ) -> Array:
        """Return A: smooth the `others`, less their polynomial parts, and express the results in them again.

        A grid of faint weight makes the spline follow loess's surface where there are no rows too.
        """
        rows, grid = _ranked(sites), _grid(basis)
        at_rows, at_grid = _sparse_columns(basis, rows.points), _sparse_columns(basis, grid)
        weights = _point_weights(at_rows, sites.weights, information)
        faint = np.full(len(grid), _GRID_SHARE * weights.sum() / len(grid))
        values = sparse.vstack([at_rows, at_grid], format="csr")
        weighted = values.T @ sparse.diags_array(np.append(weights, faint))
        gram = (weighted @ values).toarray()
        explained = np.linalg.solve(polynomials.T @ gram @ polynomials, polynomials.T @ gram @ others)
        curves = others - polynomials @ explained

        everywhere = Covariates(np.vstack([rows.points, grid]), np.pad(rows.counts, (0, len(grid))))
        vertices, to_points = interpolation(everywhere, math.floor(rows.counts.sum() * self.span * _CELL))
        at_vertices = np.vstack([self._local_fit(vertex, rows, weights) @ at_rows for vertex in vertices])
        products = curves.T @ (weighted @ to_points).toarray() @ at_vertices @ curves
        return np.linalg.solve(curves.T @ gram @ curves, products)

    def _local_fit(self, target: Array, rows: Covariates, weights: Array) -> Array:
        """Return the maps from the points' mean responses to the local fit's value and slopes at a target."""
        offsets = rows.points - target
        distances = np.linalg.norm(offsets, axis=1)
        radius = self._radius(distances, rows.counts)
        if radius <= distances.min():  # ties fill the window, and would all be on its rim
            radius = distances[distances > radius].min(initial=2 * distances.max())
        kernel = (1 - np.minimum(distances / radius, 1) ** 3) ** 3
        powers = monomials(offsets / radius, self.degree + 1).T
        weighted = powers * (kernel * weights)
        moments = weighted @ powers.T
        sizes = np.sqrt(moments.diagonal())
        sizes = np.where(sizes > 0, sizes, 1)
        inverse = (
            np.linalg.pinv(moments / sizes / sizes[:, None], 1e-12, hermitian=True) / sizes / sizes[:, None]
        )
        slopes = [1, self.degree + 1][: len(target)]  # the places of the linear monomials
        return np.vstack([inverse[0], inverse[slopes] / radius]) @ weighted

    def _radius(self, distances: Array, counts: Array) -> float:
        """Return the distance to the farthest row of a window."""
        order = distances.argsort()
        last = np.searchsorted(counts[order].cumsum(), self._window_rows(int(counts.sum())))
        return float(distances[order[last]] * math.sqrt(max(self.span, 1)))

    def _window_rows(self, rows: int) -> int:
        return min(math.floor(rows * self.span + 1e-5), rows)


def _ranked(sites: Sites) -> Covariates:
    """Return what a span is a share of. As in the gam package, ties count once on a line."""
    on_line = sites.points.shape[1] == 1
    return Covariates(sites.points, np.ones(len(sites.points), dtype=int) if on_line else sites.counts)


def _grid(basis: Basis) -> Array:
    """Return points that cut each piece of the spline in three along each axis."""
    breaks = [axis.breaks for axis in basis.axes()]
    lines = [np.interp(np.arange(3 * len(own) - 2) / 3, np.arange(len(own)), own) for own in breaks]
    return np.array(list(product(*lines)))


def _sparse_columns(basis: Basis, points: Array) -> sparse.csr_array:
    runs = np.array_split(points, len(points) * basis.width // _NUMBERS_AT_ONCE + 1)
    return sparse.vstack([sparse.csr_array(basis.evaluate(run)) for run in runs], format="csr")


def _polynomials(basis: Basis, dimension: int, degree: int) -> Array:
    """Return orthonormal coefficients for the polynomials up to a degree, by interpolation at Greville's points."""
    by_axis = []
    for axis in basis.axes():
        breaks = axis.breaks
        points = sliding_window_view(np.pad(breaks - breaks[0], 2, mode="edge"), 3).mean(axis=1) + breaks[0]
        positions = (points - np.median(breaks)) / np.ptp(breaks)
        by_axis.append(np.linalg.solve(axis(points), np.vander(positions, degree + 1, increasing=True)).T)
    exponents = (powers for powers in product(range(degree + 1), repeat=dimension) if sum(powers) <= degree)
    columns = [
        reduce(np.kron, [own[power] for own, power in zip(by_axis, powers, strict=True)])
        for powers in exponents
    ]
    return np.linalg.qr(np.column_stack(columns))[0]


def _point_weights(values: sparse.csr_array, prior: Array, information: Array) -> Array:
    """Return each point's working weight: its `prior` one, times their mean ratio under each B-spline."""
    by_working, by_prior = np.abs(information.diagonal()), prior @ values.power(2)
    least = 1e-12 * by_prior.mean()  # a B-spline with no rows gets the overall ratio
    ratios = (by_working + least * by_working.sum() / by_prior.sum()) / (by_prior + least)
    return prior * np.abs(values @ ratios)


def _positive_part(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(min=0) @ vectors.T
