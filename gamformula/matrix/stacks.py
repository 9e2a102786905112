"""Algebra on stacks of matrices, shape (count, rows, columns).

LAPACK takes a stack one matrix at a time, which is slow for thousands of tiny ones. Those are worked an
entry at a time along the whole stack instead, and that is quickest in column-major order.
"""

import numpy as np
from scipy.linalg import lapack

from gamformula.linalg import Array, Cholesky, NotPositiveDefinite, triangular_inverse
from gamformula.parallel import product

_TINY_PRODUCT = 128  # multiplications
_TINY_WIDTH = 6
_LARGE_WIDTH = 32


def times(left: Array, right: Array) -> Array:
    """Multiply two stacks."""
    _, rows, inner = left.shape
    if inner == 1:
        return left * right
    if rows * inner * right.shape[2] <= _TINY_PRODUCT:
        return np.einsum("lab,lbc->lac", np.asfortranarray(left), np.asfortranarray(right))
    if len(left) == 1:
        return product(left[0], right[0])[None]
    return np.ascontiguousarray(left) @ np.ascontiguousarray(right)


def applied(stack: Array, vectors: Array) -> Array:
    """Multiply a vector, or some columns, by the block-diagonal matrix whose blocks are a stack."""
    count, _, width = stack.shape
    by_block = vectors.reshape(count, width, vectors.size // (count * width))
    return times(stack, by_block).reshape(vectors.shape)


def mirrored(lower: Array) -> Array:
    """Complete symmetric matrices whose entries above the diagonal are zero."""
    whole = lower + lower.mT
    diagonal = np.arange(lower.shape[1])
    whole[:, diagonal, diagonal] /= 2
    return whole


def inverse_cholesky(stack: Array) -> Array:
    """Return the lower triangular M with MᵀM the inverse of each matrix, read from its lower triangle.

    Raises `NotPositiveDefinite`.
    """
    width = stack.shape[1]
    if width <= _TINY_WIDTH:
        return _tiny_inverse_cholesky(stack)
    if width >= _LARGE_WIDTH:
        return np.array([triangular_inverse(Cholesky(matrix).lower.T).T for matrix in stack])
    try:
        return np.tril(np.linalg.inv(np.linalg.cholesky(stack)))
    except np.linalg.LinAlgError:
        raise NotPositiveDefinite from None


def _tiny_inverse_cholesky(stack: Array) -> Array:
    """Grow M a row at a time. If A = [[B, a], [aᵀ, α]] and c = Ma, the new row is (−cᵀM, 1) / √(α − cᵀc)."""
    roots = np.zeros(stack.shape, order="F")
    for row in range(stack.shape[1]):
        earlier = roots[:, :row, :row]
        whitened = np.einsum("lab,lb->la", earlier, stack[:, row, :row])
        pivots = stack[:, row, row] - np.einsum("la,la->l", whitened, whitened)
        if not (pivots > 0).all():
            raise NotPositiveDefinite
        scales = 1 / np.sqrt(pivots)
        roots[:, row, :row] = -np.einsum("la,lab->lb", whitened, earlier) * scales[:, None]
        roots[:, row, row] = scales
    return roots


def squared(roots: Array) -> Array:
    """Return MᵀM for lower triangular matrices M."""
    if roots.shape[1] < _LARGE_WIDTH:
        return times(roots.mT, roots)
    return mirrored(np.array([lapack.dlauum(root.T)[0].T for root in roots]))


def diagonals(stack: Array) -> Array:
    """Return the matrices' diagonals, end to end."""
    return stack.diagonal(axis1=1, axis2=2).ravel()


def product_trace(left: Array, right: Array) -> float:
    """Return the sum of the traces of the products."""
    return float(np.einsum("lab,lba->", left, right))
