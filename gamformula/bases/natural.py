"""Re-express a basis so that its penalty is a ridge on some functions, and leaves the others alone."""

from dataclasses import replace

import numpy as np

from gamformula.bases.base import Basis, Covariates
from gamformula.errors import Unsuitable
from gamformula.linalg import Array, orthogonal_complement, triangular_inverse


def curve_form(basis: Basis, covariates: Covariates) -> Basis:
    """Prepare the basis of a random curve: the penalised functions first, and the constant last.

    All are uncorrelated over the data, as each kind gets a penalty of its own. Both kinds have unit mean
    square, the penalised ones on average.
    """
    root, values = _only_root(basis), _weighted(basis.functions(covariates.points), covariates)
    offsets = covariates.points - covariates.points[0]
    lines = np.column_stack([np.ones(len(offsets)), offsets - covariates.mean(offsets)])
    free = _aligned(orthogonal_complement(root.T), values, _weighted(lines, covariates))
    wiggly = np.linalg.pinv(root, rcond=0)
    wiggly -= free @ ((values @ free).T @ (values @ wiggly))
    images = values @ wiggly
    variances, rotation = np.linalg.eigh(images.T @ images)
    rotation *= np.copysign(1, images[0] @ rotation)  # LAPACK's signs are arbitrary
    return _with_ridge(basis, wiggly @ rotation / np.sqrt(variances.mean()), free[:, ::-1])


def margin_form(basis: Basis, covariates: Covariates) -> Basis:
    """Prepare a margin of t2 as mgcv does: the penalised functions first, and the constant last.

    The penalised ones are the penalty's eigenvectors, and the others are the principal components of its
    null space. Each kind has unit mean square on average.
    """
    root, functions = _only_root(basis), basis.functions(covariates.points)
    values = _weighted(functions, covariates)
    _, singular_values, vectors = np.linalg.svd(root, full_matrices=False)
    wiggly, free = vectors.T / singular_values, orthogonal_complement(root.T)
    if np.count_nonzero(free) == free.shape[1]:  # each has a coefficient of its own, in any unit
        free = free / np.linalg.norm(values @ free, axis=0)
    if free.size:
        deviations = _weighted(functions - covariates.mean(functions), covariates) @ free
        free = free @ np.linalg.svd(deviations, full_matrices=False)[2].T
        free /= np.sqrt(np.sum((values @ free) ** 2) / free.shape[1])
    wiggly /= np.sqrt(np.sum((values @ wiggly) ** 2) / len(root))
    wiggly, free = (part * np.copysign(1, values[0] @ part) for part in (wiggly, free))
    return _with_ridge(basis, wiggly, free)


def _only_root(basis: Basis) -> Array:
    if len(basis.roots) != 1:
        raise Unsuitable(f"this needs a basis with one penalty, and this one has {len(basis.roots)}")
    return basis.roots[0]


def _weighted(values: Array, covariates: Covariates) -> Array:
    """Scale values at the distinct points so that their sums of squares are mean squares over the rows."""
    return np.sqrt(covariates.counts / covariates.counts.sum())[:, None] * values


def _with_ridge(basis: Basis, wiggly: Array, free: Array) -> Basis:
    """Change to the given functions, with the identity as the penalty of the wiggly ones."""
    change = np.hstack([wiggly, free])
    return replace(
        basis,
        roots=(np.eye(wiggly.shape[1], basis.size),),
        coordinates=change if basis.coordinates is None else basis.coordinates @ change,
    )


def _aligned(free: Array, values: Array, lines: Array) -> Array:
    """Make the unpenalised functions orthonormal: the constant, a slope in each covariate, then any others."""
    if not free.size:
        return free
    images, triangle = np.linalg.qr(values @ free)
    rotation, shares = np.linalg.qr(images.T @ lines, mode="complete")
    rotation[:, : min(shares.shape)] *= np.copysign(1, shares.diagonal())
    return free @ triangular_inverse(triangle) @ rotation
