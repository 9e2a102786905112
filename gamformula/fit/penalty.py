"""The Penalty interface: a matrix S(ρ), its log determinant, and their derivatives.

The coefficients minimise the penalised deviance D(β) + βᵀS(ρ)β. Equivalently, their prior precision is S(ρ)/φ.
Throughout `fit`, subscripts are derivatives:

    Sⱼ = ∂S/∂ρⱼ,    Sⱼₖ = ∂²S/∂ρⱼ∂ρₖ.

For smooths ρ holds the log smoothing parameters, and so is called `log_sp`. The criteria assume nothing of the
kind: S(ρ) can be any smooth function whose null space stays fixed, such as the inverse of a covariance matrix.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamformula.fit.ranges import Ranges
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array
from gamformula.matrix import PenaltyMatrix, Symmetric


class Components(NamedTuple):
    """How the variance components move with a penalty's parameters. There is one for each parameter.

    Attributes
    ----------
    jacobian : ndarray
        A row for each: the gradient of log(variance / φ) or, for a correlation r, of log((1 + r) / (1 − r)).
    are_variances : ndarray of bool
    """

    jacobian: Array
    are_variances: Array


class Penalty(ABC):
    """All of a model's penalties, as a function of their parameters.

    Attributes
    ----------
    cone : ndarray or None
        Shape constraints on the first coefficients: the penalty is infinite unless ``cone @ β >= 0``.
    """

    cone: Array | None = None

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of parameters."""

    @property
    @abstractmethod
    def penalised(self) -> Array:
        """Whether each coefficient is penalised. The others span the null space of S."""

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.penalised)

    @abstractmethod
    def at(self, log_sp: Array) -> "TotalPenalty":
        """Return S(ρ)."""

    @abstractmethod
    def ranges(self, information: Symmetric) -> Ranges:
        """Return the values between which each parameter makes a difference, given XᵀWX."""

    def smoothing_parameters(self, log_sp: Array) -> Array:
        """Return the positive numbers, one for each parameter, that a fit reports as `sp`."""
        return np.exp(log_sp)

    def components(self, log_sp: Array) -> Components:
        """Return the derivatives of the variance components."""
        return Components(-np.eye(self.count), np.ones(self.count, dtype=bool))

    # The rest serves the scan for other optima.

    @cached_property
    def logarithmic(self) -> Array:
        """Whether each parameter is the log of a multiplier of some part of S. The scan moves only those."""
        return np.ones(self.count, dtype=bool)

    def restarts(self, log_sp: Array) -> Iterator[Array]:
        """Yield points from which the other parameters might reach a better optimum."""
        yield from ()

    @property
    def same_term(self) -> Array:
        """Whether each pair of parameters acts on one term."""
        return np.ones((self.count, self.count), dtype=bool)

    def leaves_free(self, vanished: Array) -> bool:
        """Tell whether some direction loses all its penalty when the marked parameters are at their lowest."""
        return True


class Multiple(NamedTuple):
    """The part of S that one smoothing parameter multiplies.

    Attributes
    ----------
    places : ndarray of int
        The coefficients that it penalises.
    root : ndarray
        R, with RᵀR the part on those coefficients.
    shares : ndarray
        The part's eigenvalues relative to S, between 0 and 1.
    """

    places: Array
    root: Array
    shares: Array


class Squares(NamedTuple):
    """A part of each Sⱼ that is a weighted sum of squares along the same few directions.

    Attributes
    ----------
    places : slice
        One term's coefficients, which are stored densely.
    directions : ndarray
        Rows over those.
    weights : ndarray, shape (parameters, directions)
    """

    places: slice
    directions: Array
    weights: Array


class TotalPenalty(ABC):
    """S(ρ) at one ρ.

    Attributes
    ----------
    matrix : PenaltyMatrix
    count, cone
        As for `Penalty`.
    """

    matrix: PenaltyMatrix
    count: int
    cone: Array | None = None

    def __matmul__(self, coefficients: Array) -> Array:
        return self.matrix.postmultiply(coefficients)

    def roughness(self, coefficients: Array) -> Array:
        """Return βᵀSβ, for a vector or for each of some columns."""
        return np.sum(self.matrix.postmultiply(coefficients.T) * coefficients.T, axis=-1)

    def trace(self, matrix: Symmetric) -> float:
        """Return tr(AS)."""
        return matrix.penalty_diagonal(self.matrix).sum()

    def prior_covariance(self, kept: Array) -> PenaltyMatrix:
        """Return S⁻ for the marked coefficients, which are whole terms, and zero for the others."""
        return self.matrix.masked(kept).pseudo_inverse()

    @abstractmethod
    def root(self, term: slice) -> Array:
        """Return R, with RᵀR the penalty on one term's coefficients."""

    @abstractmethod
    def with_diagonal(self, term: slice, diagonal: Array) -> Penalty:
        """Return a penalty with no parameters, which is S but for a diagonal matrix on one term."""

    @abstractmethod
    def log_determinant(self) -> Taylor:
        """Expand log|S|₊, the log of the product of the positive eigenvalues."""

    @abstractmethod
    def derivative_products(self, coefficients: Array) -> Array:
        """Return each Sⱼβ, as a column."""

    @abstractmethod
    def second_derivative_forms(self, left: Array, right: Array) -> Array:
        """Return the matrix of uᵀSⱼₖv."""

    @abstractmethod
    def derivative_traces(self, matrix: Symmetric) -> tuple[Array, Array]:
        """Return the vector of tr(ASⱼ) and the matrix of tr(ASⱼₖ)."""

    @property
    @abstractmethod
    def derivatives(self) -> list[PenaltyMatrix]:
        """Each Sⱼ."""

    def split_derivatives(self) -> tuple[dict[int, PenaltyMatrix], list[Squares]]:
        """Return what is left of each Sⱼ, by j, without any parts that are cheaper as `Squares`; and those."""
        return dict(enumerate(self.derivatives)), []

    def pair_traces(self, first: Symmetric, second: Symmetric) -> Array:
        """Return the matrix of tr(A Sⱼ B Sₖ)."""
        matrices, squares = self.split_derivatives()
        if not squares:
            return first.pair_traces(second, list(matrices.values()))
        return _pair_traces_with_squares(first, second, matrices, squares)

    def multiple(self, j: int, largest_rank: int) -> Multiple | None:
        """Return the part of S that exp(ρⱼ) multiplies, if there is one and it is small enough."""
        return None


def _pair_traces_with_squares(
    first: Symmetric, second: Symmetric, others: dict[int, PenaltyMatrix], squares: list[Squares]
) -> Array:
    """Use that tr(A uuᵀ B S) = (Au)ᵀS(Bu) and tr(A uuᵀ B vvᵀ) = (vᵀAu)(vᵀBu), for directions u and v."""
    weights = np.hstack([own.weights for own in squares])
    left, left_forms = _images(first, squares)
    right, right_forms = (left, left_forms) if second is first else _images(second, squares)
    traces = weights @ (left_forms * right_forms) @ weights.T
    if not others:
        return traces
    places = list(others)
    across = np.zeros_like(traces)
    across[places] = [np.einsum("ij,ij->j", matrix @ left, right) for matrix in others.values()] @ weights.T
    traces[np.ix_(places, places)] += first.pair_traces(second, list(others.values()))
    return traces + across + across.T


def _images(matrix: Symmetric, squares: list[Squares]) -> tuple[Array, Array]:
    """Return Au for each direction u, as columns, and vᵀAu for each pair."""
    images = np.hstack([matrix.columns_times(own.places, own.directions.T) for own in squares])
    return images, np.vstack([own.directions @ images[own.places] for own in squares])
