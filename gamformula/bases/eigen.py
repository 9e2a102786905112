"""The leading eigenpairs of a kernel matrix."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from gamformula.linalg import EPSILON, Array

_TOLERANCE = 1e-7  # on each residual, relative to the smallest eigenvalue wanted


def leading_eigenpairs(multiply: Callable[[Array], Array], size: int, count: int) -> tuple[Array, Array]:
    """Return the `count` eigenpairs largest in magnitude, ordered by decreasing signed value.

    `multiply` applies the symmetric matrix to a block of vectors. This is block Lanczos with full
    reorthogonalisation. ARPACK takes one vector at a time, so memory bandwidth would limit it, and it
    can miss the repeated eigenvalues of gridded data.
    """
    if size <= max(5 * count, 80):
        return _largest(*np.linalg.eigh(multiply(np.eye(size))), count)
    step = int(np.clip(count // 6, 6, 20))
    block = _orthonormal(np.random.default_rng(0).standard_normal((size, step)))
    blocks, images, check_at = [], [], 2 * count + 2 * step
    while True:
        blocks.append(block)
        images.append(multiply(block))
        basis = np.hstack(blocks)
        block = images[-1] - basis @ (basis.T @ images[-1])
        if basis.shape[1] >= check_at:
            values, vectors = _largest(*np.linalg.eigh(basis.T @ np.hstack(images)), count)
            residual = np.linalg.norm(block @ vectors[-step:], axis=0).max()
            if residual <= max(_TOLERANCE * np.abs(values).min(), 10 * EPSILON * np.abs(values).max()):
                return values, basis @ vectors
            check_at = basis.shape[1] + count // 4
        if basis.shape[1] + step > size:
            return _largest(*np.linalg.eigh(multiply(np.eye(size))), count)
        block = _orthonormal(block)
        block = _orthonormal(block - basis @ (basis.T @ block))


def _orthonormal(block: Array) -> Array:
    return linalg.qr(block, mode="economic", check_finite=False)[0]


def _largest(values: Array, vectors: Array, count: int) -> tuple[Array, Array]:
    chosen = np.sort(np.argsort(np.abs(values))[-count:])[::-1]
    return values[chosen], vectors[:, chosen]
