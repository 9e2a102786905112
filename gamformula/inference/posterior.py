"""The Gaussian approximation to the coefficients' posterior, and the degrees of freedom that it implies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gamformula.design.terms import Design, as_array
from gamformula.families import Family
from gamformula.fit.cone import Face
from gamformula.fit.hessian import LEVELLED_OFF
from gamformula.fit.penalty import Multiple, Penalty, TotalPenalty
from gamformula.inference.sandwich import Sandwich
from gamformula.linalg import Array, pivoted_root
from gamformula.matrix import Full, Root, Symmetric, root_variance
from gamformula.matrix.core import LinearMap

# The second-order correction is a linearisation, which a log smoothing parameter of unbounded variance
# would ruin. A weak prior precision tames it; these values reproduce mgcv's AIC.
_PRIOR_PRECISION, _GENERAL_PRIOR_PRECISION = 0.1, 0.02  # the second is for what mgcv calls general families
_STEP = 1e-3
_PINNED = 1e-9  # what rounding leaves of a coefficient's freedom when constraints take all of it
_LARGEST_DENSE_ROOT = 1000
_FREE_OF_SCALE = ("total_penalty", "inverse", "edf")


@dataclass(frozen=True)
class Posterior:
    """The fit in internal coefficients.

    Attributes
    ----------
    coefficients : ndarray
    information : Symmetric
        XᵀWX at the Fisher weights, without the scale.
    penalty : Penalty
    log_sp : ndarray
    scale : float
    binding : ndarray of int, optional
        The rows of the penalty's cone that bind. They lower the degrees of freedom but not the
        covariance: the truth need not lie on the edge of the cone just because the estimate does.
    sandwich : Sandwich, optional
        What makes the covariance robust.
    shift : ndarray, optional
        What lo() terms added to the score, so that Hβ̂ = XᵀWz + shift.
    """

    coefficients: Array
    information: Symmetric
    penalty: Penalty
    log_sp: Array
    scale: float
    binding: Array | None = None
    sandwich: Sandwich | None = None
    shift: Array | None = None

    def with_scale(self, scale: float) -> "Posterior":
        """Return a copy with another scale. It keeps whatever has been found that does not depend on that."""
        scaled = replace(self, scale=scale)
        vars(scaled).update({name: value for name, value in vars(self).items() if name in _FREE_OF_SCALE})
        return scaled

    @cached_property
    def total_penalty(self) -> TotalPenalty:
        return self.penalty.at(self.log_sp)

    @property
    def hessian(self) -> Symmetric:
        """XᵀWX + S."""
        return self.information.plus(self.total_penalty.matrix)

    @cached_property
    def inverse(self) -> Symmetric:
        """(XᵀWX + S)⁻¹."""
        return self.hessian.factorise().inverse()

    @cached_property
    def covariance(self) -> Symmetric:
        return self.robust(self.inverse * self.scale)

    def robust(self, covariance: Symmetric) -> Symmetric:
        """Apply any `sandwich` to a covariance that takes the model as true."""
        if self.sandwich is None:
            return covariance
        return self.sandwich.added_to(covariance, self.inverse, self.total_penalty.matrix, self.scale)

    def for_test_of(self, rank: float) -> "Posterior":
        """Return the posterior for a test of so many restrictions at once."""
        has_shortfall = self.sandwich is not None and self.sandwich.shortfall is not None
        return self._with_shortfall if has_shortfall and round(rank) > 1 else self

    @cached_property
    def _with_shortfall(self) -> "Posterior":
        sandwich = self.sandwich
        assert sandwich is not None and sandwich.shortfall is not None
        return replace(
            self, sandwich=replace(sandwich, excess=sandwich.excess + sandwich.shortfall, shortfall=None)
        )

    def can_test(self, own: slice) -> bool:
        """Tell whether a run of coefficients has the kind of covariance that was asked for."""
        return self.sandwich is None or self.sandwich.covers(own)

    @cached_property
    def edf(self) -> Array:
        """The diagonal of F = (XᵀWX + S)⁻¹XᵀWX, which is I less the inverse times S."""
        whole = 1 - self.inverse.penalty_diagonal(self.total_penalty.matrix)
        if self.binding is None:
            return whole
        lost = self.constrained_df
        return np.where((lost != 0) & (np.abs(whole - lost) < _PINNED), 0, whole - lost)

    @cached_property
    def constrained_df(self) -> Array:
        """What the binding constraints take from the diagonal of F."""
        size = len(self.coefficients)
        if self.binding is None or self.penalty.cone is None:
            return np.zeros(size)
        blocked = Face.of(self.penalty.cone, self.hessian.factorise(), self.binding, size).blocked
        return np.einsum("ij,ij->i", blocked, self.information @ blocked)

    @cached_property
    def reference_df(self) -> Array:
        """The diagonal of 2F − F², which is I − (I − F)²."""
        penalty = self.total_penalty.matrix
        return 1 - self.inverse.sandwich(penalty).penalty_diagonal(penalty)


def corrected_covariance(
    posterior: Posterior, design: Design, family: Family, dbeta_drho: Array, hessian: Array
) -> Symmetric:
    """Widen the model's covariance V for uncertainty in the log smoothing parameters ρ (Wood, Pya and Säfken 2016).

        V + J Vρ Jᵀ + Σⱼₖ (∂R/∂ρⱼ) (Vρ)ⱼₖ (∂R/∂ρₖ)ᵀ,    J = dβ̂/dρ,    RRᵀ = V

    Vρ is the inverse of `hessian`, the criterion's second derivatives.
    """
    # A parameter that has levelled off no longer moves the fit. Yet if several have, their ratios still turn
    # R, and the correction would depend on just where the search left them.
    active = np.abs(hessian.diagonal()) >= LEVELLED_OFF
    values, vectors = np.linalg.eigh(hessian[np.ix_(active, active)])
    vectors = np.eye(len(hessian))[:, active] @ vectors
    curved = values > 1e-10
    of_coefficients = Root(dbeta_drho @ vectors[:, curved] / np.sqrt(values[curved]))

    is_general = family.predictors > 1 or not family.row_sum
    prior_precision = _GENERAL_PRIOR_PRECISION if is_general else _PRIOR_PRECISION
    deviations = np.sqrt(posterior.scale / (np.maximum(values, 0) + prior_precision))
    spread = vectors[: len(posterior.log_sp)] * deviations
    of_root = _root_moves(posterior, partial(_public_axes, design), spread)
    return (posterior.inverse * posterior.scale).plus_squares([of_coefficients, *of_root])


def _root_moves(posterior: Posterior, axes: LinearMap, spread: Array) -> Iterator[Root]:
    """Yield roots whose squares sum to the variance of R, when ρ moves by `spread` times white noise.

    For the parameters that multiply a penalty on densely stored coefficients, that has a closed form. R is
    differenced in the others, so the noise is rotated to leave those in as few of its directions as can be.
    """
    moving = np.flatnonzero(spread.any(axis=1)).tolist()
    parts = {j: part for j in moving if (part := _dense_multiple(posterior, j))}
    others = [j for j in moving if j not in parts]
    if others:
        spread = spread @ np.linalg.qr(spread[others].T, mode="complete")[0]
    for move in spread.T[: len(others)]:
        yield _root_derivative(posterior, axes, move)
    rest = spread[list(parts), len(others) :]
    if rest.size:
        root = _inverse_root(posterior, axes, posterior.log_sp).columns
        whitened = [part.root @ root[part.places] for part in parts.values()]
        yield Root(root @ pivoted_root(root_variance(whitened, rest @ rest.T)))


def _dense_multiple(posterior: Posterior, j: int) -> Multiple | None:
    """Return the part of S that exp(ρⱼ) multiplies, if the root's `columns` hold all that it moves."""
    information = posterior.information
    width = information.size if information.size <= _LARGEST_DENSE_ROOT else information.dense_size
    part = posterior.total_penalty.multiple(j, width)
    return part if part and (part.places < width).all() else None


def _root_derivative(posterior: Posterior, axes: LinearMap, move: Array) -> Root:
    """Return the derivative of R along a move in ρ, by central differences."""
    length = float(np.linalg.norm(move)) or 1.0
    step = _STEP * move / length
    up = _inverse_root(posterior, axes, posterior.log_sp + step)
    down = _inverse_root(posterior, axes, posterior.log_sp - step)
    return up.difference(down, length / (2 * _STEP))


def _public_axes(design: Design, root: Array) -> Array:
    """Map a root on the first coefficients to R's, in the formula's order.

    The parametric block's map is triangular unless it has penalties, so it can be left out. A term with very many
    levels keeps its own too.
    """
    parts: dict[tuple[int, int], Array] = {}
    for term in design.terms:
        own = root[design.internal(term)]
        is_triangular = term in design.parametric and term.free == len(own)
        is_mapped = isinstance(term.to_public, np.ndarray) and not is_triangular
        parts[term.source, len(parts)] = as_array(term.to_public)[~term.aliased] @ own if is_mapped else own
    return np.vstack([parts[place] for place in sorted(parts)])


def _inverse_root(posterior: Posterior, axes: LinearMap, log_sp: Array) -> Root:
    """Return a root of the inverse Hessian at other smoothing parameters.

    The correction depends on which root is differentiated. This one is upper triangular in the coefficients
    that `axes` maps to, as mgcv's is. A very large model takes the nearest root that its storage allows.
    """
    hessian = posterior.information.plus(posterior.penalty.at(log_sp).matrix)
    if hessian.size <= _LARGEST_DENSE_ROOT:
        hessian = Full(hessian.toarray())
    return hessian.factorise().inverse_root(axes)
