"""Short cuts for the ridge penalty, which a rotation of the coefficients leaves unchanged."""

from dataclasses import replace

import numpy as np

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.hessian import positive_eigenpairs
from gamformula.models.elastic_net.numerics.sample import Penalties, Sample
from gamformula.models.elastic_net.numerics.storage import DenseColumns

# A rotation mixes columns after dividing them by their factors. Beyond this ratio the small ones would drown.
_WIDEST_RATIO = 1e3
_LEAST_PENALTY = 1e-7  # relative to the curvature; below it the smallest eigenvalues matter


def is_plain_ridge(penalties: Penalties) -> bool:
    """Whether the penalty is a pure ridge that can be rotated with no loss of accuracy."""
    factors = penalties.factors
    return bool(
        not penalties.l1.any()
        and factors.max() < _WIDEST_RATIO * factors.min()
        and penalties.l2.max() * factors.max() ** 2 > _LEAST_PENALTY
    )


def ridge_solutions(hessian: Array, linear: Array, penalties: Penalties) -> Array:
    """Solve a least-squares ridge at every step with one eigendecomposition: b = V (D + λ)⁻¹ Vᵀ Xᵀy."""
    factors = penalties.factors
    values, vectors = positive_eigenpairs(hessian / np.outer(factors, factors))
    rotated = (linear / factors) @ vectors
    shrunk = rotated / (values + penalties.l2[:, None])
    return shrunk @ vectors.T / factors


def narrow(sample: Sample, factors: Array) -> tuple[Sample, Array]:
    """Rotate a wide sample onto the span of its rows, where the solution lies and the factors are one.

    Also return the matrix that carries the narrow sample's coefficients back.
    """
    scaled = sample.penalised.toarray() / factors[:, None]
    values, vectors = positive_eigenpairs(scaled.T @ scaled)
    roots = np.sqrt(values)
    rotated = np.ascontiguousarray((vectors * roots).T)
    return replace(sample, penalised=DenseColumns(rotated)), (vectors / roots).T @ scaled.T / factors
