"""The Gaussian approximation to the coefficients' posterior, and the degrees of freedom that it implies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from gamformula.design.terms import Design
from gamformula.fit.cone import Face
from gamformula.fit.hessian import LEVELLED_OFF
from gamformula.fit.penalty import Penalty, TotalPenalty
from gamformula.linalg import Array, triangular_inverse
from gamformula.matrix import Bordered, Factorisation, LowRank, Transform
from gamformula.parallel import product

# The second-order correction is a linearisation, which a log smoothing parameter of unbounded variance
# would ruin. A weak prior precision tames it; this value reproduces mgcv's AIC.
_PRIOR_PRECISION = 0.1
_STEP = 1e-3
_PINNED = 1e-9  # what rounding leaves of a coefficient's freedom when constraints take all of it
_LARGEST_DENSE_ROOT = 1000


@dataclass(frozen=True)
class Posterior:
    """The fit in internal coefficients.

    Attributes
    ----------
    coefficients : ndarray
    information : Bordered
        XᵀWX at the Fisher weights, without the scale.
    penalty : Penalty
    log_sp : ndarray
    scale : float
    binding : ndarray of int, optional
        The rows of the penalty's cone that bind. They lower the degrees of freedom but not the
        covariance: the truth need not lie on the edge of the cone just because the estimate does.
    """

    coefficients: Array
    information: Bordered
    penalty: Penalty
    log_sp: Array
    scale: float
    binding: Array | None = None

    @cached_property
    def total_penalty(self) -> TotalPenalty:
        return self.penalty.at(self.log_sp)

    @cached_property
    def inverse(self) -> Bordered:
        """(XᵀWX + S)⁻¹."""
        return Factorisation(self.total_penalty.added_to(self.information)).inverse()

    @cached_property
    def covariance(self) -> Bordered:
        return self.inverse * self.scale

    @cached_property
    def edf(self) -> Array:
        """The diagonal of F = (XᵀWX + S)⁻¹XᵀWX, which is I less the inverse times S."""
        whole, lost = 1 - self._times_penalty(self.inverse), self.constrained_df
        return np.where((lost != 0) & (np.abs(whole - lost) < _PINNED), 0, whole - lost)

    @cached_property
    def constrained_df(self) -> Array:
        """What the binding constraints take from the diagonal of F."""
        size = len(self.coefficients)
        if self.binding is None or self.penalty.cone is None:
            return np.zeros(size)
        factor = Factorisation(self.total_penalty.added_to(self.information))
        blocked = Face.of(self.penalty.cone, factor, self.binding, size).blocked
        return np.einsum("ij,ij->i", blocked, self.information @ blocked)

    @cached_property
    def reference_df(self) -> Array:
        """The diagonal of 2F − F², which is I − (I − F)²."""
        return 1 - self._times_penalty(self.total_penalty.between(self.inverse))

    def _times_penalty(self, matrix: Bordered) -> Array:
        """Return the diagonal of ``matrix @ S``."""
        diagonal, dense = matrix.diagonal() * self.total_penalty.diagonal, self.total_penalty.dense
        if dense is not None:
            diagonal[: len(dense)] += np.einsum("ij,ij->i", matrix.head, dense)
        return diagonal


def corrected_covariance(posterior: Posterior, design: Design, slopes: Array, hessian: Array) -> Bordered:
    """Widen the covariance for uncertainty in the smoothing parameters (Wood, Pya and Säfken 2016).

    `slopes` holds the derivatives of the coefficients in the log smoothing parameters, and `hessian`
    the criterion's second derivatives.
    """
    # A parameter that has levelled off no longer moves the fit. Yet if several have, their ratios still turn the
    # root below, and the correction would depend on just where the search left them.
    active = np.abs(hessian.diagonal()) >= LEVELLED_OFF
    values, vectors = np.linalg.eigh(hessian[np.ix_(active, active)])
    vectors = np.eye(len(hessian))[:, active] @ vectors
    curved = values > 1e-10
    factors = [slopes @ vectors[:, curved] / np.sqrt(values[curved])]
    shown, blocks = _public_axes(design), 0.0
    for value, direction in zip(np.maximum(values, 0), vectors.T, strict=True):
        size = np.sqrt(posterior.scale / (value + _PRIOR_PRECISION)) / (2 * _STEP)
        up, down = (
            _root(posterior, shown, posterior.log_sp + step * direction[: len(posterior.log_sp)])
            for step in (_STEP, -_STEP)
        )
        factors.append(size * (up[0] - down[0]))
        if (change := size * (up[1] - down[1])).size:
            blocks = blocks + change.transpose(0, 2, 1) @ change
    covariance, factor = posterior.covariance, np.hstack(factors)
    top, bottom = np.split(factor, [len(covariance.head)])
    tail = (
        LowRank(blocks + 0 * covariance.tail.blocks, bottom, bottom).compressed() if covariance.tail else None
    )
    return covariance + Bordered(top @ top.T, product(bottom, top.T), tail)


def _public_axes(design: Design) -> Transform:
    """Map to R's coefficients. The parametric block's map is triangular, so it can be left out."""
    blocks: list[Array | int] = []
    for term in design.terms[: None if design.layout.tail is None else -1]:
        if term in design.parametric:
            blocks.append(term.free)
        else:
            blocks.append(
                term.to_public if isinstance(term.to_public, int) else term.to_public[~term.aliased]
            )
    return Transform(tuple(blocks))


def _root(posterior: Posterior, shown: Transform, log_sp: Array) -> tuple[Array, Array]:
    """Return a root of the inverse Hessian: the columns that involve the head, and the tail's own blocks.

    The correction depends on which root is differentiated. This one is upper triangular in the
    coefficients that `shown` maps to, as mgcv's is; but a very large random effect is put first.
    """
    hessian = posterior.penalty.at(log_sp).added_to(posterior.information)
    factor = Factorisation(Bordered(hessian.toarray()) if hessian.size <= _LARGEST_DENSE_ROOT else hessian)
    root = triangular_inverse(factor.schur.lower.T)
    if root.size:
        triangle, rotation = linalg.rq(shown @ root, mode="economic", check_finite=False)
        root = root @ rotation.T * np.sign(triangle[-len(root) :].diagonal())
    if not factor.tail_inverse:
        return root, np.zeros((0, 0, 0))
    return np.vstack([root, -product(factor.regression, root)]), factor.tail_root
