"""The Hessian of a weighted least-squares problem, with the free coefficients eliminated."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.linalg import Array

_NEGLIGIBLE = 1e-12  # an eigenvalue of cross-products, relative to the largest


@dataclass(frozen=True)
class Gram:
    """A Hessian held as it is."""

    matrix: Array

    def times(self, vector: Array) -> Array:
        return self.matrix @ vector

    def block(self, rows: Array, columns: Array) -> Array:
        return self.matrix.take(rows, axis=0).take(columns, axis=1)


@dataclass(frozen=True)
class Root:
    """The Hessian ``root @ root.T``, for more coefficients than rows."""

    root: Array

    def times(self, vector: Array) -> Array:
        return self.root @ (vector @ self.root)

    def block(self, rows: Array, columns: Array) -> Array:
        return self.root[rows] @ self.root[columns].T


Curvature = Gram | Root


class Profile(NamedTuple):
    """The penalised coefficients' curvature when the free ones follow them at their best.

    If the free coefficients feel the pull g (minus the gradient) and the penalised ones move by d, the
    free ones move by ``inverse @ g - loadings @ d``.
    """

    curvature: Curvature
    loadings: Array
    inverse: Array


def profile_products(products: Array, free: int) -> Profile:
    """Eliminate the first `free` columns from a matrix of cross-products."""
    inverse, cross = pseudo_inverse(products[:free, :free]), products[:free, free:]
    loadings = inverse @ cross
    return Profile(Gram(products[free:, free:] - cross.T @ loadings), loadings, inverse)


def profile_rows(free: Array, penalised: Array, weights: Array) -> Profile:
    """Eliminate the free columns from weighted rows."""
    inverse = pseudo_inverse((weighted := free * weights) @ free.T)
    loadings = inverse @ (weighted @ penalised.T)
    root = penalised - np.dot(loadings.T, free)
    root *= np.sqrt(weights)
    return Profile(Root(root) if len(root) > len(weights) else Gram(root @ root.T), loadings, inverse)


def positive_eigenpairs(products: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of cross-products that are more than rounding error, and their vectors."""
    values, vectors = np.linalg.eigh(products)
    keep = values > _NEGLIGIBLE * values.max(initial=0)
    return values[keep], vectors[:, keep]


def pseudo_inverse(products: Array) -> Array:
    """Invert cross-products that may be singular, as when a fold lacks a level."""
    values, vectors = positive_eigenpairs(products)
    return (vectors / values) @ vectors.T
