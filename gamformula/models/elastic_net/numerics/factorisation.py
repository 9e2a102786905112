"""Factorisations of the active columns' Hessian plus a diagonal, kept up to date as columns come and go."""

from contextlib import suppress

import numpy as np

# Called directly: scipy.linalg has no counterpart of dtpqrt, and the others run thousands of times in a path,
# on matrices so small that its checks of the arguments would cost more than the arithmetic.
from scipy.linalg import blas, lapack

from gamformula.linalg import Array, Cholesky, NotPositiveDefinite
from gamformula.models.elastic_net.numerics.hessian import (
    ArrowHessian,
    DenseHessian,
    FactoredHessian,
    Hessian,
)

_LEAST_DUAL_DIAGONAL = 1e-9  # Woodbury's identity divides by the diagonal, and loses as many digits
_JITTERS = (1e-13, 1e-11, 1e-9, 1e-6, 1e-3, 1.0)


class PrimalFactorisation:
    """A Cholesky factor with a row per active column.

    A trace of jitter on the diagonal keeps it invertible when the columns are dependent. A Newton step
    is then huge along the dependence, so the solver follows it until a coefficient reaches zero, which
    is the exact move. The jitter is not in the gradient, so it does not change the solution.
    """

    def __init__(self, hessian: DenseHessian | FactoredHessian, diagonal: Array, active: Array) -> None:
        self.hessian, self.diagonal = hessian, diagonal
        self.active: Array = active[:0]
        self.upper: Array = np.zeros((0, 0), order="F")
        if len(active):
            self.add(active)

    def add(self, columns: Array) -> None:
        """Border the factor U: for new blocks B and C of the matrix, it gains U⁻ᵀB and chol(C − BᵀU⁻¹U⁻ᵀB)."""
        old = len(self.active)
        active = np.concatenate([self.active, columns])
        block = self.hessian.block(columns, active).T
        upper = np.zeros((len(active), len(active)), order="F")
        corner = block[old:]
        sizes = np.abs(corner.diagonal())
        sizes += sizes.max() or 1.0
        if old:
            upper[:old, :old] = self.upper
            upper[:old, old:] = border = blas.dtrsm(1.0, self.upper, block[:old], trans_a=True)
            corner = corner - border.T @ border
        for jitter in _JITTERS:
            root, failed = lapack.dpotrf(corner + np.diag(self.diagonal[columns] + jitter * sizes))
            if not failed:
                upper[old:, old:] = root
                self.active, self.upper = active, upper
                return
        raise NotPositiveDefinite

    def remove(self, leaving: Array) -> None:
        """Drop the active columns that a mask marks, by rotating their rows into the rows below."""
        first, staying = int(leaving.argmax()), ~leaving
        lower = self.upper.T[staying]
        upper = np.empty((len(lower), len(lower)), order="F")
        upper[:first] = lower[:, :first].T
        if first < len(upper):
            tail = lower[first:].T
            upper[first:, :first] = 0
            triangle, spare_rows = tail[first:][staying[first:]], tail[leaving]
            block_size = min(8, len(upper) - first)
            upper[first:, first:] = lapack.dtpqrt(0, block_size, triangle, spare_rows)[0]
        self.active, self.upper = self.active[staying], upper

    def solve(self, right: Array) -> Array:
        return blas.dtrsv(self.upper, blas.dtrsv(self.upper, right, trans=True))


class DualFactorisation:
    """For more active columns than rows: (D + RRᵀ)⁻¹ = D⁻¹ − D⁻¹R (I + RᵀD⁻¹R)⁻¹ RᵀD⁻¹."""

    def __init__(self, hessian: FactoredHessian, diagonal: Array, active: Array) -> None:
        self.root, self.diagonal, self.active = hessian.root, diagonal, active
        self.capacitance = np.eye(self.root.shape[1]) + self._contribution(active)

    def _contribution(self, columns: Array) -> Array:
        scaled = self.root[columns] / np.sqrt(self.diagonal[columns])[:, None]
        return scaled.T @ scaled

    def add(self, columns: Array) -> None:
        self.capacitance += self._contribution(columns)
        self.active = np.concatenate([self.active, columns])

    def remove(self, leaving: Array) -> None:
        self.capacitance -= self._contribution(self.active[leaving])
        self.active = self.active[~leaving]

    def solve(self, right: Array) -> Array:
        root, diagonal = self.root[self.active], self.diagonal[self.active]
        dual = Cholesky(self.capacitance).solve((right / diagonal) @ root)
        return (right - root @ dual) / diagonal


class ArrowFactorisation:
    """For a factor's levels, whose block D is diagonal. The free coefficients rejoin the others, in a border.

    With B the levels' products with the border and A its own, only A − BᵀD⁻¹B needs factorising. That is small enough
    to do afresh after each change. It takes jitter as `PrimalFactorisation` does.
    """

    def __init__(self, hessian: ArrowHessian, diagonal: Array, active: Array) -> None:
        self.hessian, self.diagonal, self.active = hessian, diagonal, active
        self._in_border = np.full(len(diagonal), -1)
        self._in_border[hessian.border] = np.arange(len(hessian.border))
        sizes = hessian.diagonal.copy()
        sizes[hessian.border] = hessian.on_border[hessian.border].diagonal()
        self._sizes = sizes + (sizes.max(initial=0) or 1.0)
        self._factorise()

    def add(self, columns: Array) -> None:
        self.active = np.concatenate([self.active, columns])
        self._factorise()

    def remove(self, leaving: Array) -> None:
        self.active = self.active[~leaving]
        self._factorise()

    def _factorise(self) -> None:
        hessian, active, free = self.hessian, self.active, self.hessian.on_free.shape[1]
        in_border = self._in_border[active]
        self._is_level = is_level = in_border < 0
        products = np.hstack([hessian.on_free[active], hessian.on_border[active][:, in_border[~is_level]]])
        self._side = products[is_level]
        corner = np.eye(products.shape[1])
        corner[free:] = products[~is_level]
        corner[:free, free:] = corner[free:, :free].T
        for jitter in _JITTERS:
            added = self.diagonal[active] + jitter * self._sizes[active]
            self._pivots = (hessian.diagonal[active] + added)[is_level]
            schur = corner - self._side.T @ (self._side / self._pivots[:, None])
            schur[free:, free:] += np.diag(added[~is_level])
            with suppress(NotPositiveDefinite):
                self._schur = Cholesky(schur)
                return
        raise NotPositiveDefinite

    def solve(self, right: Array) -> Array:
        is_level, free = self._is_level, self.hessian.on_free.shape[1]
        on_levels = right[is_level] / self._pivots
        reduced = -on_levels @ self._side
        reduced[free:] += right[~is_level]
        on_border = self._schur.solve(reduced)
        solved = np.empty(len(right))
        solved[is_level] = on_levels - self._side @ on_border / self._pivots
        solved[~is_level] = on_border[free:]
        return solved


Factorisation = PrimalFactorisation | DualFactorisation | ArrowFactorisation


def factorise(hessian: Hessian, diagonal: Array, active: Array) -> Factorisation:
    """Return the smallest factorisation that the Hessian allows."""
    if isinstance(hessian, ArrowHessian):
        return ArrowFactorisation(hessian, diagonal, active)
    if isinstance(hessian, FactoredHessian) and len(active) > hessian.root.shape[1]:
        sizes = np.einsum("ij,ij->i", hessian.root, hessian.root)
        if (diagonal > _LEAST_DUAL_DIAGONAL * sizes).all():
            return DualFactorisation(hessian, diagonal, active)
    return PrimalFactorisation(hessian, diagonal, active)
