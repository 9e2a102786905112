"""Re-express a basis so that its penalty is a ridge on some functions, and leaves the others alone."""

from dataclasses import replace

import numpy as np

from gamformula.bases.base import Basis, Covariates
from gamformula.errors import Unsuitable
from gamformula.linalg import Array, orthogonal_complement, triangular_inverse


def natural_form(basis: Basis, covariates: Covariates, orthogonal: bool) -> Basis:
    """Put the penalised functions first, with the identity as their penalty, and the constant last.

    Both kinds have unit mean square over the data, the penalised ones on average. `orthogonal` makes
    those uncorrelated with the unpenalised ones, which matters once those get penalties of their own.
    """
    if len(basis.roots) != 1:
        raise Unsuitable(f"this needs a basis with one penalty, and this one has {len(basis.roots)}")
    root, weights = basis.roots[0], np.sqrt(covariates.counts / covariates.counts.sum())[:, None]
    values = weights * basis.functions(covariates.points)
    offsets = covariates.points - covariates.points[0]
    lines = weights * np.column_stack([np.ones(len(offsets)), offsets - covariates.mean(offsets)])
    free, wiggly = _aligned(orthogonal_complement(root.T), values, lines), np.linalg.pinv(root, rcond=0)
    if orthogonal:
        wiggly -= free @ ((values @ free).T @ (values @ wiggly))
    images = values @ wiggly
    variances, rotation = np.linalg.eigh(images.T @ images)
    rotation *= np.copysign(1, images[0] @ rotation)  # LAPACK's signs are arbitrary
    change = np.hstack([wiggly @ rotation / np.sqrt(variances.mean()), free[:, ::-1]])
    return replace(
        basis,
        roots=(np.eye(len(root), basis.size),),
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
