"""The Hessian of a weighted least-squares problem, with the free coefficients eliminated."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.linalg import Array

_NEGLIGIBLE = 1e-12  # an eigenvalue of cross-products, relative to the largest


@dataclass(frozen=True)
class DenseHessian:
    """A Hessian held as it is."""

    matrix: Array

    def times(self, vector: Array) -> Array:
        return self.matrix @ vector

    def block(self, rows: Array, columns: Array) -> Array:
        return self.matrix.take(rows, axis=0).take(columns, axis=1)


@dataclass(frozen=True)
class FactoredHessian:
    """The Hessian ``root @ root.T``, for more coefficients than rows."""

    root: Array

    def times(self, vector: Array) -> Array:
        return self.root @ (vector @ self.root)

    def block(self, rows: Array, columns: Array) -> Array:
        return self.root[rows] @ self.root[columns].T


@dataclass(frozen=True)
class ArrowHessian:
    """Cross-products that are diagonal but for a few rows and columns, less ``on_free @ on_free.T``.

    Attributes
    ----------
    diagonal : ndarray
        It is zero at the `border`.
    border : ndarray of int
    on_border, on_free : ndarray
        Each column's products with the border's columns, and with an orthonormal basis for the free ones.
    """

    diagonal: Array
    border: Array
    on_border: Array
    on_free: Array

    def times(self, vector: Array) -> Array:
        products = self.diagonal * vector + self.on_border @ vector[self.border]
        products[self.border] = vector @ self.on_border
        return products - self.on_free @ (vector @ self.on_free)


Hessian = DenseHessian | FactoredHessian | ArrowHessian


class Profile(NamedTuple):
    """The penalised coefficients' Hessian when the free ones follow them at their best.

    If the free coefficients have the score g (minus the gradient) and the penalised ones move by d, the
    free ones move by ``inverse @ g - loadings @ d``.
    """

    hessian: Hessian
    loadings: Array
    inverse: Array


def profile_products(products: Array, free: int) -> Profile:
    """Eliminate the first `free` columns from a matrix of cross-products."""
    inverse = pseudo_inverse(products[:free, :free])
    cross = products[:free, free:]
    loadings = inverse @ cross
    schur_complement = products[free:, free:] - cross.T @ loadings
    return Profile(DenseHessian(schur_complement), loadings, inverse)


def profile_rows(free: Array, penalised: Array, weights: Array) -> Profile:
    """Eliminate the free columns from weighted rows."""
    weighted = free * weights
    inverse = pseudo_inverse(weighted @ free.T)
    loadings = inverse @ (weighted @ penalised.T)
    root = penalised - np.dot(loadings.T, free)
    root *= np.sqrt(weights)
    if len(root) > len(weights):
        return Profile(FactoredHessian(root), loadings, inverse)
    return Profile(DenseHessian(root @ root.T), loadings, inverse)


def positive_eigenpairs(products: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of cross-products that are more than rounding error, and their vectors."""
    values, vectors = np.linalg.eigh(products)
    keep = values > _NEGLIGIBLE * values.max(initial=0)
    return values[keep], vectors[:, keep]


def pseudo_inverse(products: Array) -> Array:
    """Invert cross-products that may be singular, as when a fold lacks a level."""
    values, vectors = positive_eigenpairs(products)
    return (vectors / values) @ vectors.T
