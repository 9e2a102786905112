"""Thin plate regression splines (Wood 2003): tp and ts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from gamformula.bases.base import Basis, Covariates, Options, shrunk, thinning_ranks
from gamformula.bases.eigen import leading_eigenpairs
from gamformula.bases.piecewise import Piecewise
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.linalg import Array, check_memory

MAX_KNOTS = 2000
_KERNEL_BLOCK = 2**17  # kernel entries computed at a time, to stay in cache
_FAINTEST_EIGENVALUE = 1e-15  # relative to the largest; below it the eigenvectors are rounding noise


@dataclass(frozen=True, kw_only=True)
class ThinPlate(Basis):
    """The best low-rank approximation to the thin plate spline that penalises derivatives of order `m`.

    The functions are ``kernel(x, knots) @ weights`` followed by the unpenalised polynomials.
    ``m=c(2, 0)`` leaves the polynomials out.
    """

    order: int
    centre: Array
    knots: Array  # less the centre
    weights: Array
    polynomial_scales: Array

    isotropic = True
    extras = ("max.knots",)

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        dimension = covariates.points.shape[1]
        order = options.order(0, 0) or (dimension + 3) // 2
        if 2 * order <= dimension:
            raise Unsuitable(f"with {dimension} covariates, m must be at least {dimension // 2 + 1}")
        free = math.comb(order + dimension - 1, dimension)
        given = covariates.points if options.knots is None else Covariates.of(options.knots).points
        k = options.size(free + (8, 27, 100)[min(dimension, 3) - 1], free + 1, len(given), dimension)
        most = (
            len(given) if options.knots is not None else max(int(options.xt.get("max.knots", MAX_KNOTS)), k)
        )
        knots = spread_sample(given, most)
        check_memory(
            len(knots) * (12.0 * k + len(knots) * (dimension > 1)), f"a thin plate spline with k={k:,}"
        )
        origin = covariates.points[0]  # the mean is taken about it, to be exact far from zero
        centre = origin + covariates.mean(covariates.points - origin)
        knots = knots - centre

        polynomials = _polynomials(knots, order)
        scales = np.sqrt(np.mean(polynomials**2, axis=0))
        if not scales.all() or np.linalg.matrix_rank(polynomials / scales, tol=1e-9) < free:
            raise UnsuitableData("the points lie on one line or curve, so they cannot support a surface")
        multiply = (
            partial(_line_kernel_product, knots[:, 0], order)
            if dimension == 1
            else _kernel(knots, knots, order).dot
        )
        values, vectors = leading_eigenpairs(multiply, len(knots), k)
        if np.abs(values).min() < _FAINTEST_EIGENVALUE * np.abs(values).max():
            raise UnsuitableData(
                f"the values are spread too unevenly to resolve k={k} functions. Transform or rescale "
                'the covariates, lower k or m, or use bs="cr" or te().'
            )

        # The wiggly part must be orthogonal to the polynomials. Its values at the knots are then
        # vectors @ heights; the evaluated columns are those made orthonormal, with unit mean square.
        allowed = linalg.rq((polynomials / scales).T[::-1] @ vectors)[1][: k - free].T
        heights = values[:, None] * allowed
        _, strengths, rotation = np.linalg.svd(heights, full_matrices=False)
        mixing = allowed @ rotation.T / strengths * math.sqrt(len(knots))
        roughness = np.linalg.cholesky(mixing.T @ (values[:, None] * mixing), upper=True)
        to_columns = strengths[:, None] * rotation
        basis = cls(
            k=k,
            roots=(np.hstack([roughness @ to_columns, np.zeros((k - free, free))]),),
            coordinates=linalg.block_diag(to_columns, np.eye(free)),
            order=order,
            centre=centre,
            knots=knots,
            weights=vectors @ mixing,
            polynomial_scales=scales,
        )
        if options.knots is None:
            on_data = np.hstack([vectors @ heights * math.sqrt(len(knots)), polynomials / scales])
        else:
            on_data = basis.functions(spread_sample(covariates.points, MAX_KNOTS))
        counts = covariates.counts if len(on_data) == len(covariates.counts) else None
        signs = np.append(np.copysign(1, on_data[0, : k - free]), np.ones(free))  # LAPACK's are arbitrary
        basis = basis._rescaled(signs * np.average(on_data**2, axis=0, weights=counts) ** -0.5)
        return basis._without_polynomials(covariates) if options.order(1, 1) == 0 else basis

    def _rescaled(self, factors: Array) -> Self:
        """Give each function unit mean square over the data, which is the scale of R's coefficients."""
        return replace(self, roots=(self.roots[0] * factors,), coordinates=self.coordinates * factors)

    def _without_polynomials(self, covariates: Covariates) -> Self:
        assert self.coordinates is not None
        wiggly = self.weights.shape[1]
        coordinates = self.coordinates[:, :wiggly].copy()
        coordinates[wiggly] -= covariates.mean(self.evaluate(covariates.points)) @ coordinates
        return replace(self, roots=(self.roots[0][:, :wiggly],), coordinates=coordinates, centred=True)

    @cached_property
    def pieces(self) -> Piecewise:
        """In one dimension the functions are piecewise polynomials, so no kernel matrix is needed."""
        knots, order = self.knots[:, 0], self.order
        origins = np.append(knots[0], knots)
        taylor = np.zeros((len(origins), 2 * order, self.weights.shape[1] + order))
        moments = _signed_moments(knots, order, self.weights)
        for derivative in range(2 * order):
            taylor[:, derivative, :-order] = _line_taylor(origins, moments, derivative)
        taylor[[0, -1], order:] = 0  # zero by the side condition, were it not for rounding
        for power, derivative in product(range(order), repeat=2):
            monomial = math.comb(power, derivative) * origins ** max(power - derivative, 0)
            taylor[:, derivative, power - order] = monomial / self.polynomial_scales[power]
        return Piecewise(knots, taylor)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        x = x - self.centre
        if x.shape[1] == 1:
            return self.pieces(x[:, 0], derivative)
        if derivative:
            raise Unsuitable("derivatives of a thin plate spline are available for one covariate only")
        columns, wiggly = np.empty((len(x), self.width)), self.weights.shape[1]
        step = max(_KERNEL_BLOCK // len(self.knots), 1)
        for at in range(0, len(x), step):
            columns[at : at + step, :wiggly] = (
                _kernel(x[at : at + step], self.knots, self.order) @ self.weights
            )
        columns[:, wiggly:] = _polynomials(x, self.order) / self.polynomial_scales
        return columns


class ShrinkageThinPlate(ThinPlate):
    """The same, with a penalty that reaches the polynomials too."""

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        basis = super().learn(covariates, options)
        polynomials = np.eye(basis.size)[:, len(basis.roots[0]) :]
        return replace(
            basis, roots=(shrunk(basis.roots[0], polynomials, np.full(polynomials.shape[1], 0.1)),)
        )


def spread_sample(points: Array, count: int) -> Array:
    """Choose at most `count` of some sorted points, spread evenly through their order."""
    return points[thinning_ranks(len(points), points.shape[1], count)]


def _polynomials(x: Array, order: int) -> Array:
    """Return the monomials of degree below `order`, with the first covariate's power rising fastest."""
    powers: list[tuple[int, ...]] = [()]
    for _ in range(x.shape[1]):
        powers = [(*rest, last) for last in range(order) for rest in powers if sum(rest) + last < order]
    return np.column_stack([np.prod(x**power, axis=1) for power in np.array(powers)])


def _kernel_constant(dimension: int, order: int) -> float:
    half = dimension / 2
    if dimension % 2:
        return math.gamma(half - order) / (4**order * math.pi**half * math.gamma(order))
    sign = (-1) ** (order + 1 + dimension // 2)
    return 2 * sign / (4**order * math.pi**half * math.gamma(order) * math.gamma(order - half + 1))


def _kernel(x: Array, knots: Array, order: int) -> Array:
    """Return the Green's function of the penalty: c r^(2m - d), times log r if d is even."""
    dimension, result = x.shape[1], np.empty((len(x), len(knots)))
    constant = _kernel_constant(dimension, order)
    step = max(_KERNEL_BLOCK // len(knots), 1)
    for at in range(0, len(x), step):
        squares, block = cdist(x[at : at + step], knots, "sqeuclidean"), result[at : at + step]
        if dimension % 2:
            np.sqrt(squares, out=block)
        else:
            np.log(np.maximum(squares, 1e-300, out=block), out=block)
        for _ in range(order - (dimension + 1) // 2):
            block *= squares
        block *= constant if dimension % 2 else constant / 2
    return result


def _signed_moments(knots: Array, order: int, weights: Array) -> Array:
    """Expand the one-dimensional kernel sum as a polynomial in x between each pair of knots.

    With q = 2m - 1 odd, |x - t|^q is (x - t)^q signed by which side t lies on. So the coefficient of
    each power of x is a sum over the knots to the left less a sum over those to the right.
    Returns shape (2m, knots + 1, columns), by rising power.
    """
    degree = 2 * order - 1
    factors = np.empty((degree + 1, len(knots)))
    power = np.full(len(knots), 2 * _kernel_constant(1, order))
    for at in range(degree, -1, -1):
        factors[at] = math.comb(degree, at) * power
        power = -power * knots
    sums = np.zeros((degree + 1, len(knots) + 1, weights.shape[1]))
    np.cumsum(factors[:, :, None] * weights, axis=1, out=sums[:, 1:])
    sums -= sums[:, -1:] / 2
    return sums


def _line_taylor(origins: Array, moments: Array, derivative: int) -> Array:
    result = math.comb(len(moments) - 1, derivative) * moments[-1]
    for power in range(len(moments) - 2, derivative - 1, -1):
        result *= origins[:, None]
        result += math.comb(power, derivative) * moments[power]
    return result


def _line_kernel_product(knots: Array, order: int, vectors: Array) -> Array:
    return _line_taylor(knots, _signed_moments(knots, order, vectors)[:, 1:], 0)
