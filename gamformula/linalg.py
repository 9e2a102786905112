"""Small dense linear algebra that several layers share.

Some of it calls LAPACK directly. A small fit makes hundreds of these calls, and with the checks and copies of
NumPy's and SciPy's own functions it takes about 15% longer. For the same reason the search's innermost steps, here and
in `fit`, write `a.dot(b)`: on tiny arrays it costs a third of `a @ b`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

# NumPy's stubs cannot follow shapes, so `Any` admits the scalars that its reductions might return.
Array = NDArray[Any] | Any
EPSILON = float(np.finfo(float).eps)
_SMALL = 100  # the order of a matrix


class NotPositiveDefinite(ArithmeticError):
    """A Cholesky factorisation failed."""


class Cholesky:
    """The factorisation ``matrix = lower @ lower.T``."""

    def __init__(self, matrix: Array) -> None:
        lower, failed = lapack.dpotrf(matrix, lower=True) if matrix.size else (matrix, 0)
        self.lower: Array = lower
        self.log_determinant = math.nan if failed else 2 * sum(map(math.log, lower.diagonal().tolist()), 0.0)
        if not math.isfinite(self.log_determinant):
            raise NotPositiveDefinite

    def solve(self, right: Array) -> Array:
        return lapack.dpotrs(self.lower, right, lower=True)[0] if right.size else right

    def inverse(self) -> Array:
        if not self.lower.size:
            return self.lower
        if len(self.lower) <= _SMALL:  # twice the arithmetic, in half the calls
            root = lapack.dtrtri(self.lower, lower=True)[0]
            return root.T.dot(root)
        half = lapack.dpotri(self.lower, lower=True)[0]
        whole = half + half.T
        whole.flat[:: len(whole) + 1] = half.diagonal()
        return whole


def diagonal_matrix(diagonal: Array) -> Array:
    """Do as `np.diag` does for a vector, in half the time."""
    size = len(diagonal)
    entries = np.zeros(size * size)
    entries[:: size + 1] = diagonal
    return entries.reshape(size, size)


def unit_vectors(places: Array, size: int) -> Array:
    """Return some columns of the identity."""
    return (np.arange(size)[:, None] == places).astype(float)


def triangular_inverse(upper: Array) -> Array:
    """Invert an upper triangular matrix."""
    return lapack.dtrtri(upper)[0] if upper.size else upper


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Diagonalise a symmetric matrix, read from its upper triangle, with less overhead than NumPy's."""
    return lapack.dsyevd(matrix)[:2] if matrix.size else (matrix.diagonal(), matrix)


def symmetric_root(matrix: Array, tolerance: float = 0.0) -> Array:
    """Return R with ``R.T @ R`` the positive part of `matrix`, less eigenvalues relatively below `tolerance`."""
    values, vectors = eigh(matrix)
    keep = values > tolerance * values.max(initial=0)
    return (vectors[:, keep] * np.sqrt(values[keep])).T


def balanced_root(matrix: Array) -> Array:
    """Return a `symmetric_root` of a matrix whose diagonal can span twenty orders of magnitude."""
    scales = np.sqrt(np.abs(matrix.diagonal()) + 1e-300)
    return symmetric_root(matrix / np.outer(scales, scales)) * scales


def pivoted_root(matrix: Array) -> Array:
    """Return R with ``R @ R.T`` a positive semi-definite matrix, to within rounding of its largest entry."""
    lower, pivots, rank, _ = lapack.dpstrf(matrix, lower=True)
    root = np.empty((len(matrix), rank))
    root[pivots - 1] = np.tril(lower[:, :rank])
    return root


def covariance_root(matrix: Array, sizes: Array) -> Array:
    """Return R with ``R @ R.T`` the matrix, given the sizes of its variables.

    It is unique, so rounding cannot flip a draw's sign.
    """
    sizes = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
    return sizes[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def orthogonal_complement(columns: Array) -> Array:
    """Return an orthonormal basis for the vectors orthogonal to the given, independent, columns."""
    size, count = columns.shape
    if not 0 < count < size:
        return np.eye(size)[:, count:]
    reflectors, scales, *_ = lapack.dgeqrf(columns)
    return lapack.dormqr("L", "N", reflectors, scales, np.eye(size, size - count, -count), 64 * size)[0]


def triangle(matrix: Array) -> Array:
    """Return the R of a QR factorisation."""
    return np.linalg.qr(matrix, mode="r")


def independent_columns(gram: Array, tolerance: float, squares: Array | None = None) -> Array:
    """Mark each column that is not dependent on the independent ones before it.

    A column is dependent if some combination with those has a relative square below the tolerance. A
    small pivot alone is no test: rounding error in it grows with the earlier columns' collinearity.
    If something has been projected out of the columns, `squares` are their squared lengths before that.
    """
    independent, places = np.zeros(len(gram), dtype=bool), np.flatnonzero(gram.diagonal() > 0)
    lengths = np.sqrt((gram.diagonal() if squares is None else squares)[places])
    unit = gram[np.ix_(places, places)] / np.outer(lengths, lengths)
    kept, accepted = np.arange(len(places)), 0
    while len(kept) > accepted:
        lower, failed = lapack.dpotrf(unit[np.ix_(kept, kept)], lower=True)
        size = failed - 1 if failed else len(kept)
        inverse = triangular_inverse(lower[:size, :size].T)
        accepted = int(np.append(tolerance * np.sum(inverse**2, axis=0) < 1, False).argmin())
        # Drop the first offender, and with it every later column that the accepted ones already explain.
        inverse, rest = inverse[:accepted, :accepted], kept[accepted + 1 :]
        images = inverse.T @ unit[np.ix_(kept[:accepted], rest)]
        alive = 1 - np.sum(images**2, axis=0) > tolerance * (1 + np.sum((inverse @ images) ** 2, axis=0))
        kept = np.append(kept[:accepted], rest[alive])
    independent[places[kept]] = True
    return independent


def powers_of(x: Array, degree: int) -> Array:
    """Return the powers from 0 to `degree`, along a new first axis."""
    powers = np.ones((degree + 1, *x.shape))
    for k in range(degree):
        np.multiply(powers[k], x, out=powers[k + 1])
    return powers


def row_kronecker(blocks: Sequence[Array]) -> Array:
    """Take the Kronecker product of each row of the blocks; the last block varies fastest."""
    product = blocks[0].T
    for block in blocks[1:]:
        product = (product[:, None, :] * block.T[None, :, :]).reshape(
            len(product) * block.shape[1], len(block)
        )
    return product.T
