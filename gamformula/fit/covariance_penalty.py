"""The penalty of correlated random effects: each level's k coefficients have the covariance φΣ.

So S = I ⊗ Σ⁻¹. With u the information that an average level has about one coefficient,

    Σ = (ΛΛᵀ + (ε + δ‖Λ‖²) I) / u,     Λ lower triangular, with the entries sinh(ρⱼ / 3).

The best Σ is often singular: a variance is zero, or a correlation is ±1. Here that is where a diagonal entry of Λ
passes through zero. The criterion is smooth and even there, so Newton's method converges as fast as anywhere.
ε keeps S finite, δ keeps its weakest part above the rounding error of its strongest, and sinh puts a vast variance
within a few steps.

Derivatives are taken in coordinates in which Σ is the identity. With WΣWᵀ = I, Aⱼ = WΣⱼWᵀ and Aⱼₖ = WΣⱼₖWᵀ,

    Σ⁻¹ = WᵀW,     ∂Σ⁻¹/∂ρⱼ = −WᵀAⱼW,     ∂²Σ⁻¹/∂ρⱼ∂ρₖ = Wᵀ(AⱼAₖ + AₖAⱼ − Aⱼₖ)W.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from gamformula.errors import Unsuitable
from gamformula.fit.penalty import Components
from gamformula.fit.penalty_sum import TermPenalty, TermTotal
from gamformula.fit.ranges import Ranges
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, triangle
from gamformula.matrix import PenaltyMatrix, Symmetric

# ε. Such a variance lets a level follow this share of its own data, and puts rounding errors of 1e-16 / ε²
# into the criterion's Hessian.
FLOOR = 1e-5
RELATIVE_FLOOR = 1e-11  # δ
_STRETCH = 3.0  # the search's longest step then multiplies an entry of Λ by about 5, and seldom overshoots
_LARGEST, _NEARLY_SINGULAR = 6e5, 0.1  # entries of Λ


@dataclass(frozen=True, kw_only=True)
class CovariancePenalty(TermPenalty):
    """I ⊗ Σ⁻¹, with a parameter for each entry of Σ's lower triangle. The diagonal comes first.

    Attributes
    ----------
    levels : int
    to_public : ndarray, shape (k, k)
        Maps a level's coefficients to those whose variances and correlations are reported.
    unit : float
        u.
    """

    levels: int
    to_public: Array
    unit: float = 1.0

    @property
    def order(self) -> int:
        """The number of coefficients that each level has, k."""
        return len(self.to_public)

    @property
    def width(self) -> int:
        return self.levels * self.order

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each parameter."""
        return covariance_entries(self.order)

    @property
    def count(self) -> int:
        return self.order * (self.order + 1) // 2

    @cached_property
    def _on_diagonal(self) -> Array:
        return np.arange(self.count) < self.order

    @property
    def least_variance(self) -> float:
        return FLOOR / self.unit

    def placed(self, start: int, model_size: int, information: Array) -> Self:
        unit = float(np.abs(information).mean()) or 1.0
        return replace(self, start=start, model_size=model_size, unit=unit)

    def at(self, log_sp: Array) -> "InverseCovariance":
        return InverseCovariance(self, log_sp)

    def ranges(self, information: Symmetric) -> Ranges:
        bound = _rho(np.full(self.count, _LARGEST))
        return Ranges(-bound, _rho(self._on_diagonal * 1.0), bound)

    @property
    def logarithmic(self) -> Array:
        return np.zeros(self.count, dtype=bool)

    def restarts(self, log_sp: Array) -> Iterator[Array]:
        """Leave a singular Σ, which is a stationary point whether or not it is a minimum."""
        vanished = self._on_diagonal & (np.abs(log_sp) < _rho(_NEARLY_SINGULAR))
        if vanished.any():
            yield np.where(vanished, _rho(1.0), log_sp)

    def smoothing_parameters(self, log_sp: Array) -> Array:
        """Return φ over the variance of each of a level's coefficients, and then over that of each pair's sum."""
        return 1 / np.sum((self._sums @ self.at(log_sp).covariance_root) ** 2, axis=1)

    def parameters_for(self, sp: Array) -> Array:
        if np.isnan(sp).all():
            return sp
        if not (sp > 0).all():
            raise Unsuitable(
                f"`sp` must give all {self.count} values of a correlated term, above zero, or none"
            )
        rows, columns = self.entries
        variances = self.unit / sp
        covariance = np.zeros((self.order, self.order))
        covariance[rows, columns] = (variances - variances[rows] - variances[columns]) / 2
        np.fill_diagonal(covariance, variances[: self.order])
        values, vectors = np.linalg.eigh(covariance, "L")
        if values[0] < -1e-4 * values[-1]:
            raise Unsuitable("the values of `sp` imply a correlation beyond ±1. Take them from a fit's `sp`.")
        root = vectors * np.sqrt(np.maximum(values - FLOOR - RELATIVE_FLOOR * values.sum(), 0))
        return _rho(triangle(root.T).T[rows, columns])

    @property
    def _sums(self) -> Array:
        """The combinations of a level's coefficients whose variances `smoothing_parameters` gives."""
        rows, columns = self.entries
        return np.maximum(np.eye(self.order)[rows], np.eye(self.order)[columns])

    def components(self, log_sp: Array) -> Components:
        """Differentiate the public coefficients' log variances, and their correlations' log odds."""
        total, (rows, columns) = self.at(log_sp), self.entries
        root = self.to_public @ total.covariance_root
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        correlations = (root @ root.T)[rows, columns]
        changes = root @ total.whitened_first @ root.T  # of the covariance, with its variances scaled to one
        of_log_variances = changes.diagonal(axis1=1, axis2=2)
        through_variances = (of_log_variances[:, rows] + of_log_variances[:, columns]) / 2
        of_correlations = changes[:, rows, columns] - correlations * through_variances
        # d log((1 + r) / (1 − r)) = 2 dr / (1 − r²)
        of_log_odds = 2 * of_correlations / np.maximum(1 - correlations**2, 1e-15)
        return Components(np.where(self._on_diagonal, through_variances, of_log_odds).T, self._on_diagonal)

    def repeated(self, block: Array) -> PenaltyMatrix:
        """Return I ⊗ block, in the term's place."""
        entries = repeated_block(block, self.levels, self.start, self.model_size)
        return PenaltyMatrix(np.zeros(self.model_size), sparse=entries)

    def summed_blocks(self, matrix: Symmetric) -> Array:
        """Add up a matrix's k × k blocks over the levels."""
        rows, columns = self.entries
        firsts = self.start + self.order * np.arange(self.levels)
        values = matrix.at((rows[:, None] + firsts).ravel(), (columns[:, None] + firsts).ravel())
        total = np.empty((self.order, self.order))
        total[rows, columns] = total[columns, rows] = values.reshape(self.count, self.levels).sum(axis=1)
        return total


def _rho(entries: Array) -> Array:
    """Return the parameters that give Λ some entries."""
    return _STRETCH * np.arcsinh(entries)


def repeated_block(block: Array, levels: int, start: int, size: int) -> csr_array:
    """Return a matrix of some `size` that is zero but for I ⊗ block, from the row and column `start` on."""
    columns, row_starts = _pattern(len(block), levels, start, size)
    return csr_array((np.tile(block.ravel(), levels), columns, row_starts), shape=(size, size))


@lru_cache(maxsize=8)
def _pattern(order: int, levels: int, start: int, size: int) -> tuple[Array, Array]:
    """Return the column of each of those entries, and where each row's entries start."""
    by_level = start + np.arange(levels * order).reshape(levels, order)
    rows_before = np.clip(np.arange(size + 1) - start, 0, by_level.size)
    return np.repeat(by_level, order, axis=0).ravel(), order * rows_before


def covariance_entries(order: int) -> tuple[Array, Array]:
    """Return the rows and the columns of a lower triangle: first the diagonal, then the rest by column."""
    columns, rows = np.triu_indices(order, 1)
    return np.append(np.arange(order), rows), np.append(np.arange(order), columns)


class InverseCovariance(TermTotal):
    """I ⊗ Σ⁻¹ at one ρ. Products go by way of W, as the entries of Σ⁻¹ lose its weak parts to rounding.

    Attributes
    ----------
    covariance_root : ndarray
        W⁻¹, so that it times its transpose is Σ.
    """

    def __init__(self, penalty: CovariancePenalty, rho: Array) -> None:
        self._penalty, self._rho, self.count = penalty, rho, penalty.count
        self._triangle = np.zeros((penalty.order, penalty.order))
        self._triangle[penalty.entries] = np.sinh(rho / _STRETCH)
        axes, singular_values, _ = np.linalg.svd(self._triangle)
        squares = singular_values**2
        self._deviations = np.sqrt((squares + FLOOR + RELATIVE_FLOOR * squares.sum()) / penalty.unit)
        self.covariance_root = axes * self._deviations
        self._whitener = (axes / self._deviations).T
        self.matrix = penalty.repeated(self._whitener.T @ self._whitener)

    @cached_property
    def _triangle_first(self) -> Array:
        """Each Λⱼ."""
        derivatives = np.zeros((self.count, *self._triangle.shape))
        derivatives[np.arange(self.count), *self._penalty.entries] = np.cosh(self._rho / _STRETCH) / _STRETCH
        return derivatives

    def _whitened_change(self, left: Array, right: Array) -> Array:
        """Return WMWᵀ, for the change M in Σ when ΛΛᵀ changes by left rightᵀ + right leftᵀ."""
        whitener = self._whitener / np.sqrt(self._penalty.unit)
        product = (whitener @ left) @ (whitener @ right).swapaxes(-1, -2)
        of_floor = RELATIVE_FLOOR * np.sum(left * right, axis=(-1, -2), keepdims=True)
        return _plus_transpose(product + of_floor * (whitener @ whitener.T))

    @cached_property
    def whitened_first(self) -> Array:
        """Each Aⱼ."""
        return self._whitened_change(self._triangle_first, self._triangle)

    @cached_property
    def _whitened_second(self) -> Array:
        """Each Aⱼₖ. Λ's own second derivative is tanh(ρⱼ / 3) Λⱼ / 3 if j = k, and zero otherwise."""
        second = self._whitened_change(self._triangle_first[:, None], self._triangle_first)
        bends = np.tanh(self._rho / _STRETCH) / _STRETCH
        second[np.diag_indices(self.count)] += bends[:, None, None] * self.whitened_first
        return second

    @cached_property
    def _precision_second(self) -> Array:
        """Each AⱼAₖ + AₖAⱼ − Aⱼₖ."""
        first = self.whitened_first
        return _plus_transpose(first[:, None] @ first) - self._whitened_second

    def _whitened(self, coefficients: Array) -> Array:
        """Return Wb for each level's b, as rows."""
        penalty = self._penalty
        return coefficients[penalty.places].reshape(penalty.levels, penalty.order) @ self._whitener.T

    def __matmul__(self, coefficients: Array) -> Array:
        product = np.zeros(len(coefficients))
        product[self._penalty.places] = (self._whitened(coefficients) @ self._whitener).ravel()
        return product

    def roughness(self, coefficients: Array) -> Array:
        if coefficients.ndim > 1:
            return np.array([self.roughness(column) for column in coefficients.T])
        return np.sum(self._whitened(coefficients) ** 2)

    def trace(self, matrix: Symmetric) -> float:
        return float(self._whitened_sum(matrix).trace())

    def _whitened_sum(self, matrix: Symmetric) -> Array:
        return self._whitener @ self._penalty.summed_blocks(matrix) @ self._whitener.T

    def prior_covariance(self, kept: Array) -> PenaltyMatrix:
        if not kept[self._penalty.start]:
            return PenaltyMatrix(np.zeros(len(kept)))
        return self._penalty.repeated(self.covariance_root @ self.covariance_root.T)

    def root(self, term: slice) -> Array:
        return np.kron(np.eye(self._penalty.levels), self._whitener)

    def log_determinant(self) -> Taylor:
        """Expand −levels × log|Σ|. The derivatives of log|Σ| are tr(Aⱼ) and tr(Aⱼₖ) − tr(AⱼAₖ)."""
        levels, first = self._penalty.levels, self.whitened_first
        value = 2 * np.log(self._deviations).sum()
        gradient = first.trace(axis1=1, axis2=2)
        hessian = self._whitened_second.trace(axis1=2, axis2=3) - np.einsum("jab,kab->jk", first, first)
        return Taylor(-levels * value, -levels * gradient, -levels * hessian)

    def derivative_products(self, coefficients: Array) -> Array:
        by_level = self._whitened(coefficients) @ (-self.whitened_first @ self._whitener)
        products = np.zeros((self.count, len(coefficients)))
        products[:, self._penalty.places] = by_level.reshape(self.count, -1)
        return products.T

    def second_derivative_forms(self, left: Array, right: Array) -> Array:
        return np.einsum(
            "jkab,ab->jk", self._precision_second, self._whitened(left).T @ self._whitened(right)
        )

    def derivative_traces(self, matrix: Symmetric) -> tuple[Array, Array]:
        total = self._whitened_sum(matrix)
        first = -np.einsum("jab,ab->j", self.whitened_first, total)
        return first, np.einsum("jkab,ab->jk", self._precision_second, total)

    @cached_property
    def derivatives(self) -> list[PenaltyMatrix]:
        blocks = -self._whitener.T @ self.whitened_first @ self._whitener
        return [self._penalty.repeated(block) for block in blocks]


def _plus_transpose(matrices: Array) -> Array:
    return matrices + matrices.swapaxes(-1, -2)
