"""Linear inequality constraints on the coefficients, and the minimum of a quadratic model under them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import linalg

from gamformula.linalg import Array, Cholesky, NotPositiveDefinite
from gamformula.matrix import Factorisation

_DEPENDENT = 1e-12  # relative to the largest singular value of the binding constraints


@dataclass(frozen=True)
class Face:
    """The constraints that bind, as seen by a penalised Hessian H.

    Attributes
    ----------
    binding : ndarray of int
        Their places among the constraints.
    blocked : ndarray, shape (coefficients, rank)
        The directions D in which they stop movement, with DᵀHD = I. Among the coefficients that keep
        them binding, H⁻¹ − DDᵀ takes the place of H⁻¹.
    normals : ndarray, shape (coefficients, rank)
        HD, which is orthogonal to those coefficients.
    """

    binding: Array
    blocked: Array
    normals: Array

    @classmethod
    def of(cls, cone: Array, factor: Factorisation, binding: Array, size: int) -> Self:
        """Return the face on which the given rows of `cone` are zero."""
        return cls._spanned(_Metric(cone, factor, size), binding)

    @classmethod
    def nearest(cls, cone: Array, factor: Factorisation, coefficients: Array) -> Self | None:
        """Return the face on which ``cone @ β >= 0`` comes nearest to some coefficients; None if they obey it.

        The dual of this projection is a non-negative least squares problem in the multipliers.
        """
        if not (cone @ coefficients[: cone.shape[1]] < 0).any():
            return None
        metric = _Metric(cone, factor, len(coefficients))
        target = linalg.solve_triangular(
            metric.root, coefficients[metric.columns], lower=True, check_finite=False
        )
        try:
            multipliers = scipy.optimize.nnls(
                metric.rows.T, -target / np.abs(target).max(), maxiter=50 * len(cone)
            )[0]
        except (RuntimeError, ValueError):  # the Hessian is singular to rounding, or the target not finite
            raise NotPositiveDefinite from None
        return cls._spanned(metric, np.flatnonzero(multipliers))

    @classmethod
    def _spanned(cls, metric: "_Metric", binding: Array) -> Self:
        _, values, vectors = np.linalg.svd(metric.rows[binding], full_matrices=False)
        vectors = vectors[values > _DEPENDENT * values.max(initial=0)]
        normals = np.zeros((len(metric.inverse), len(vectors)))
        normals[metric.columns] = linalg.solve_triangular(metric.root, vectors.T, lower=True, trans="T")
        return cls(binding, metric.inverse @ normals[metric.columns], normals)

    def project(self, vectors: Array) -> Array:
        """Move coefficient vectors onto the face, by the shortest way in the metric of H."""
        return vectors - self.blocked @ (self.normals.T @ vectors)


class _Metric:
    """The constraints as unit `rows`, in coordinates in which the constrained `columns` have unit covariance."""

    def __init__(self, cone: Array, factor: Factorisation, size: int) -> None:
        self.columns = np.flatnonzero(cone.any(axis=0))
        self.inverse = factor.solve((np.arange(size)[:, None] == self.columns).astype(float))
        self.root = Cholesky(self.inverse[self.columns]).lower
        rows = cone[:, self.columns] @ self.root
        self.rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
