"""The leading eigenpairs of a kernel matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from gamformula.linalg import EPSILON, Array, Cholesky, NotPositiveDefinite, eigh, triangular_inverse

# On each residual, relative to the smallest eigenvalue wanted. A residual is orthogonal to all the smooth
# vectors found so far, so the kernel shrinks its effect on the basis functions much further.
_TOLERANCE = 5e-4


def leading_eigenpairs(
    multiply: Callable[[Array], Array],
    size: int,
    count: int,
    guess: Array | None = None,
    tolerance: float = _TOLERANCE,
) -> tuple[Array, Array]:
    """Return the `count` eigenpairs largest in magnitude, ordered by decreasing signed value.

    `multiply` applies the symmetric matrix to a block of vectors, and `guess` is a first block. This is
    block Lanczos with full reorthogonalisation. ARPACK takes one vector at a time, so memory bandwidth
    would limit it, and it can miss the repeated eigenvalues of gridded data.
    """
    if size <= max(5 * count, 80):
        return _largest(*eigh(multiply(np.eye(size))), count)
    random = guess is None
    block = (
        np.random.default_rng(0).standard_normal((size, min(max(count // 6, 6), 20)))
        if guess is None
        else guess
    )
    block, step = _orthonormal(block), block.shape[1]
    most = min(size, 12 * count + 20 * step)
    basis, projected = np.empty((size, most), order="F"), np.zeros((0, 0))
    filled, check_at = 0, 2.3 * count + 2 * step if random else 2 * step
    while filled + step <= most:
        new = slice(filled, filled := filled + step)
        basis[:, new], image, known = block, multiply(block), basis[:, :filled]
        projected, before = np.zeros((filled, filled), order="F"), projected
        # By symmetry the image has no share in older blocks. What rounding gives it matters only to a check.
        recent = slice(0 if filled >= check_at else max(new.start - step, 0), filled)
        shares = known[:, recent].T @ image
        projected[: new.start, : new.start], projected[recent, new] = before, shares
        block = image - known[:, recent] @ shares
        if filled >= check_at:
            values, vectors = _largest(*eigh(projected), count)
            errors = block @ vectors[-step:]
            residual = np.einsum("ij,ij->j", errors, errors).max() ** 0.5
            if residual <= max(tolerance * np.abs(values).min(), 10 * EPSILON * np.abs(values).max()):
                return values, known @ vectors
            check_at = filled + count // 4
        block = _orthonormal(block)
        block -= known @ (known.T @ block)  # normalising magnified what rounding had left
        try:
            block = block @ triangular_inverse(Cholesky(block.T @ block).lower.T)
        except NotPositiveDefinite:  # the vectors so far span an invariant subspace
            break
    return _largest(*eigh(multiply(np.eye(size))), count)


def _orthonormal(block: Array) -> Array:
    """Return the Q of a QR factorisation. See `gamformula.linalg` for why this calls LAPACK."""
    reflectors, scales, *_ = lapack.dgeqrf(block)
    return lapack.dorgqr(reflectors, scales, overwrite_a=True)[0]


def _largest(values: Array, vectors: Array, count: int) -> tuple[Array, Array]:
    chosen = np.sort(np.argsort(np.abs(values))[-count:])[::-1]
    return values[chosen], vectors[:, chosen]
