"""What the kernel bases share: a kernel centred on many knots, cut down to its leading eigenvectors."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from gamformula import parallel
from gamformula.bases.base import Basis, Covariates, Options, thinning_ranks
from gamformula.bases.eigen import leading_eigenpairs
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.linalg import Array, orthogonal_complement
from gamformula.memory import check_memory

MAX_KNOTS = 2000
_KERNEL_BLOCK = 2**17  # kernel entries computed at a time, to stay in cache
_FAINTEST_EIGENVALUE = 1e-15  # relative to the largest; below it the eigenvectors are rounding noise
_WIDEST_SCALES = 1e8  # the ratio of functions' sizes beyond which constraining them loses the small ones


@dataclass(frozen=True, kw_only=True)
class KernelBasis(Basis):
    """The best low-rank approximation to a spline with a radial kernel (Wood 2003).

    The functions are ``kernel(x, knots) @ weights`` followed by the unpenalised polynomials, those of
    degree below `order`. A subclass's `learn` calls `untruncated`, then `truncated`.
    """

    order: int
    centre: Array
    knots: Array  # as `positions` gives them
    weights: Array
    polynomial_scales: Array

    isotropic = True
    sampled_norm = True
    extras = ("max.knots",)
    title: ClassVar[str]  # for messages
    record_entries: ClassVar = {
        "null_space_order": "order",
        "centre": "centre",
        "knots": "knots",
        "kernel_weights": "weights",
        "polynomial_scales": "polynomial_scales",
    }

    @abstractmethod
    def radial(self, squares: Array) -> Array:
        """Return the kernel at some squared distances."""

    def positions(self, x: Array) -> Array:
        """Place points in the space where distance is measured."""
        return x - self.centre

    @classmethod
    def untruncated(
        cls, covariates: Covariates, options: Options, default: int, free: int, **fields: Any
    ) -> Self:
        """Choose the size and the knots. `default` is the usual size, and `free` counts the polynomials."""
        dimension = covariates.points.shape[1]
        given = covariates.points if options.knots is None else Covariates.of(options.knots).points
        k = options.size(default, free + 1, len(given), dimension)
        most = (
            len(given) if options.knots is not None else max(int(options.xt.get("max.knots", MAX_KNOTS)), k)
        )
        origin = covariates.points[0]  # the mean is taken about it, to be exact far from zero
        centre = origin + covariates.mean(covariates.points - origin)
        nothing = np.zeros((0, 0))
        basis = cls(
            k=k, roots=(), centre=centre, knots=nothing, weights=nothing, polynomial_scales=nothing, **fields
        )
        return replace(basis, knots=basis.positions(_knot_sample(given, most)))

    def truncated(self, covariates: Covariates, options: Options) -> Self:
        """Keep the k smoothest functions."""
        polynomials = monomials(self.knots, self.order)
        scales, free = np.sqrt(np.mean(polynomials**2, axis=0)), polynomials.shape[1]
        several = self.knots.shape[1] > 1  # along one covariate, distinct points always suffice
        if several and (not scales.all() or np.linalg.matrix_rank(polynomials / scales, tol=1e-9) < free):
            raise UnsuitableData("the points lie on one line or curve, so they cannot support a surface")
        values, vectors, allowed = self.spectrum(polynomials / scales)
        if len(values) == len(self.knots):  # with nothing to cut, R's functions skip the eigenvectors
            order = self.knot_order(options)
            allowed = vectors[order].T @ self.complement(polynomials[order] / scales)

        # The wiggly part's values at the knots are vectors @ heights; the evaluated columns are those
        # made orthonormal, with unit mean square.
        heights, wiggly, length = values[:, None] * allowed, allowed.shape[1], math.sqrt(len(self.knots))
        _, singular_values, rotation = np.linalg.svd(heights, full_matrices=False)
        mixing = allowed @ rotation.T / singular_values * length
        roughness = np.linalg.cholesky(mixing.T @ (values[:, None] * mixing), upper=True)
        to_columns = singular_values[:, None] * rotation
        coordinates = np.eye(wiggly + free)
        coordinates[:wiggly, :wiggly] = to_columns
        root = np.hstack([roughness @ to_columns, np.zeros((wiggly, free))])
        basis = replace(
            self,
            k=wiggly + free,
            roots=(root,),
            coordinates=coordinates,
            weights=vectors @ mixing,
            polynomial_scales=scales,
        )
        if options.knots is None:
            on_data = np.hstack([vectors @ heights * length, polynomials / scales])
        else:
            on_data = basis.functions(spread_sample(covariates.points, MAX_KNOTS))
        counts = covariates.counts if len(on_data) == len(covariates.counts) else None
        signs = np.append(np.copysign(1, on_data[0, :wiggly]), np.ones(free))  # LAPACK's are arbitrary
        theirs, safe = basis.scales(on_data, counts), unit_scales(on_data, counts)
        ratios = theirs / safe
        usable = ratios.max() < _WIDEST_SCALES * ratios.min()
        factors = signs * (theirs if usable else safe)
        basis = replace(basis, roots=(root * factors,), coordinates=basis.coordinates * factors)
        if usable:
            return basis
        their_root = root * theirs
        return basis.with_sp_of(on_data * safe, on_data * theirs, [their_root.T @ their_root])

    def scales(self, on_data: Array, counts: Array | None) -> Array:
        """Return the factors that put functions, given at some points, on the scale of R's coefficients.

        That scale gives `sp` its meaning, and weighs the slices of a tensor product. Here it is the
        covariates' own.
        """
        return np.append(np.full(self.weights.shape[1], len(self.knots) ** -0.5), self.polynomial_scales)

    def knot_order(self, options: Options) -> Array:
        """Return the places of the knots in R's order, which here is the user's."""
        if options.knots is None:
            return np.arange(len(self.knots))
        return np.argsort(np.unique(options.knots, axis=0, return_index=True)[1])

    def complement(self, constraints: Array) -> Array:
        """Return orthonormal columns that are orthogonal to the given ones."""
        return orthogonal_complement(constraints)

    def spectrum(self, polynomials: Array) -> tuple[Array, Array, Array]:
        """Return eigenvalues and eigenvectors of the kernel, and the combinations of them that are allowed.

        A spline's kernel weights must be orthogonal to the polynomials, given here at the knots.
        """
        values, vectors = self.eigenpairs(self.k)
        if np.abs(values).min() < _FAINTEST_EIGENVALUE * np.abs(values).max():
            raise UnsuitableData(
                f"the values are spread too unevenly to resolve k={self.k} functions. Transform or rescale "
                'the covariates, lower k or m, or use bs="cr" or te().'
            )
        return values, vectors, self.complement(vectors.T @ polynomials)

    def eigenpairs(self, count: int) -> tuple[Array, Array]:
        """Return the leading eigenpairs of the kernel matrix of the knots."""
        size = len(self.knots)
        check_memory(size * (12.0 * count + size), f"{self.title} with k={self.k:,}")
        matrix = np.empty((size, size))

        def fill(rows: slice) -> None:
            matrix[rows] = self.radial(
                scipy.spatial.distance.cdist(self.knots[rows], self.knots, "sqeuclidean")
            )

        list(parallel.untracked_map(fill, self.blocks(size)))
        return leading_eigenpairs(partial(parallel.product, matrix), size, count)

    def knot_values(self) -> Array:
        return (self.knots + self.centre).ravel()

    def blocks(self, count: int) -> list[slice]:
        """Split rows into runs whose kernel entries fit in cache."""
        step = max(_KERNEL_BLOCK // len(self.knots), 1)
        return [slice(at, at + step) for at in range(0, count, step)]

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if derivative:
            raise Unsuitable(f"derivatives of {self.title} are available for one covariate only")
        x = self.positions(x)
        columns, wiggly = np.empty((len(x), self.width)), self.weights.shape[1]

        def fill(rows: slice) -> None:
            columns[rows, :wiggly] = (
                self.radial(scipy.spatial.distance.cdist(x[rows], self.knots, "sqeuclidean")) @ self.weights
            )

        list(parallel.untracked_map(fill, self.blocks(len(x))))
        columns[:, wiggly:] = monomials(x, self.order) / self.polynomial_scales
        return columns


def spread_sample(points: Array, count: int) -> Array:
    """Choose at most `count` of some sorted points, spread evenly through their order."""
    return points[thinning_ranks(len(points), points.shape[1], count)]


def _knot_sample(points: Array, count: int) -> Array:
    """Choose at most `count` of some sorted points as knots: on a line, the middle one of each run.

    The very ends are avoided. With heavy tails they lie far beyond the next knots, and the leading
    eigenvectors would be spent on that empty stretch.
    """
    if len(points) <= count or points.shape[1] > 1:
        return spread_sample(points, count)
    return points[(2 * np.arange(count) + 1) * len(points) // (2 * count)]


def unit_scales(values: Array, counts: Array | None) -> Array:
    """Return the factors that give each column unit mean square."""
    return ((values**2).mean(axis=0) if counts is None else counts @ values**2 / counts.sum()) ** -0.5


def monomials(x: Array, order: int) -> Array:
    """Return the monomials of degree below `order`, with the first covariate's power rising fastest."""
    powers: list[tuple[int, ...]] = [()]
    for _ in range(x.shape[1]):
        powers = [(*rest, last) for last, rest in product(range(order), powers) if sum(rest) + last < order]
    return np.column_stack(
        [math.prod((x[:, at] ** p for at, p in enumerate(power)), start=1.0) for power in powers]
    )


def polyharmonic(squares: Array, power: int, size: float = 1.0) -> Array:
    """Return ±size r^power, times log r if the power is even, with the sign that makes the penalty positive."""
    if power % 2:
        result = np.sqrt(squares)
    else:
        result = squares + 1e-300
        np.log(result, out=result)
    for _ in range(power // 2):
        result *= squares
    result *= (-1) ** (power // 2 + 1) * (size if power % 2 else size / 2)
    return result
