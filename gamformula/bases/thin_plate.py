"""Thin plate regression splines (Wood 2003): tp and ts."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from gamformula.bases.base import Covariates, Options, shrunk
from gamformula.bases.eigen import leading_eigenpairs
from gamformula.bases.kernel import KernelBasis, monomials, polyharmonic, unit_scales
from gamformula.bases.line_kernel import kernel_product, kernel_taylor
from gamformula.bases.piecewise import Piecewise
from gamformula.errors import Unsuitable
from gamformula.linalg import Array, orthogonal_complement
from gamformula.memory import check_memory


class ThinPlate(KernelBasis):
    """The spline that penalises derivatives of order `m`. ``m=c(2, 0)`` leaves the polynomials out."""

    title = "a thin plate spline"

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        dimension = covariates.points.shape[1]
        order = options.order(0, 0) or (dimension + 3) // 2
        if 2 * order <= dimension:
            raise Unsuitable(f"with {dimension} covariates, m must be at least {dimension // 2 + 1}")
        free = math.comb(order + dimension - 1, dimension)
        default = free + (8, 27, 100)[min(dimension, 3) - 1]
        basis = cls.untruncated(covariates, options, default, free, order=order).truncated(
            covariates, options
        )
        return basis._without_polynomials(covariates) if options.order(1, 1) == 0 else basis

    def radial(self, squares: Array) -> Array:
        return polyharmonic(squares, 2 * self.order - self.knots.shape[1], self.kernel_size)

    @property
    def kernel_size(self) -> float:
        """The constant that makes the kernel the Green's function of the penalty."""
        return _kernel_size(self.knots.shape[1], self.order)

    def scales(self, on_data: Array, counts: Array | None) -> Array:
        return unit_scales(on_data, counts)

    def knot_order(self, options: Options) -> Array:
        return np.arange(len(self.knots))

    def complement(self, constraints: Array) -> Array:
        """Scaling follows, so the choice matters. This one gives R's functions."""
        return orthogonal_complement(constraints[::-1])[::-1, ::-1]

    def eigenpairs(self, count: int) -> tuple[Array, Array]:
        if self.knots.shape[1] > 1:
            return super().eigenpairs(count)
        check_memory(len(self.knots) * 12.0 * count, f"{self.title} with k={self.k:,}")
        multiply = kernel_product(self.knots[:, 0], 2 * self.order - 1, (-1) ** self.order * self.kernel_size)
        # The eigenvectors are splines, so a spline with a few well-spread knots is most of the way there.
        x = self.knots[:, 0] / (self.knots[-1, 0] - self.knots[0, 0])
        some = np.interp(
            np.arange(count + 3) * (2 / (count + 2)), x - x[0] + np.arange(len(x)) / (len(x) - 1), x
        )
        gaps = x - some[:, None]
        guess = np.concatenate(
            [monomials(x[:, None], self.order).T, polyharmonic(gaps * gaps, 2 * self.order - 1)]
        )
        return leading_eigenpairs(multiply, len(x), count, guess.T)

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
        taylor[:, :, :-order] = kernel_taylor(
            knots, 2 * order - 1, (-1) ** order * self.kernel_size, self.weights
        )
        taylor[[0, -1], order:] = 0  # zero by the side condition, were it not for rounding
        for derivative, power in combinations_with_replacement(range(order), 2):
            monomial = math.comb(power, derivative) * origins ** (power - derivative)
            taylor[:, derivative, power - order] = monomial / self.polynomial_scales[power]
        return Piecewise(knots, taylor)

    def spline_pieces(self) -> Piecewise:
        return self.pieces

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if x.shape[1] > 1:
            return super().evaluate(x, derivative)
        return self.pieces(self.positions(x)[:, 0], derivative)

    def combine(self, x: Array, coefficients: Array) -> Array:
        if x.shape[1] > 1:
            return super().combine(x, coefficients)
        return self.pieces.combine(self.positions(x)[:, 0], coefficients)


class ShrinkageThinPlate(ThinPlate):
    """The same, with a penalty that reaches the polynomials too."""

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        basis = super().learn(covariates, options)
        polynomials = np.eye(basis.size)[:, len(basis.roots[0]) :]
        return replace(
            basis, roots=(shrunk(basis.roots[0], polynomials, np.full(polynomials.shape[1], 0.1)),)
        )


def _kernel_size(dimension: int, order: int) -> float:
    half = dimension / 2
    if dimension % 2:
        return abs(math.gamma(half - order)) / (4**order * math.pi**half * math.gamma(order))
    return 2 / (4**order * math.pi**half * math.gamma(order) * math.gamma(order - half + 1))
