"""The solutions of a working model as one smoothing parameter runs through its range.

Multiply one part RᵀR of the penalty by f, so that H becomes H + (f − 1)RᵀR. Let RH⁻¹Rᵀ = UΛUᵀ and V = RᵀU. Then

    |H(f)| = |H| ∏ (1 + (f − 1)Λᵢ)
    β̂(f) = β̂ − H⁻¹V diag((f − 1) / (1 + (f − 1)Λᵢ)) Vᵀβ̂

so the whole line costs one eigendecomposition. Each 1 + (f − 1)Λᵢ is called a *stretch*.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamformula.fit.penalty import Multiple
from gamformula.fit.solution import Solution
from gamformula.linalg import EPSILON, Array, eigh
from gamformula.matrix import Symmetric


class Spectrum(NamedTuple):
    """V, with a row for each coefficient that the part penalises; Λ; and the stretches, with a column for each f."""

    vectors: Array
    values: Array
    stretches: Array


class Line:
    """The line through a solution on which a `part` of the penalty is multiplied by each of `factors`.

    Attributes
    ----------
    spectrum : Spectrum
        The part, diagonalised against the solution's H⁻¹.
    penalised_deviance : ndarray
        D(β̂) + β̂ᵀSβ̂ at each f.
    """

    def __init__(self, solution: Solution, part: Multiple, factors: Array) -> None:
        self.solution, self.part, self.factors = solution, part, factors
        self.spectrum = self._diagonalise(solution.inverse)
        components = solution.coefficients[part.places].dot(self.spectrum.vectors)
        self._shrinkage = components[:, None] * (factors - 1) / self.spectrum.stretches
        self.penalised_deviance = self._resolved(
            solution.penalised_deviance + components.dot(self._shrinkage)
        )

    def _resolved(self, deviance: Array) -> Array:
        """Keep a deviance above what rounding leaves uncertain."""
        model = self.solution.model
        if model.loss_is_loglik:
            return deviance
        return np.maximum(deviance, 16 * EPSILON * self.solution.penalised_deviance + model.resolution)

    @cached_property
    def _moves(self) -> Array:
        """H⁻¹V."""
        return self.solution.inverse.columns_times(self.part.places, self.spectrum.vectors)

    def moves_along(self, direction: Array) -> Array:
        """Return cᵀ(β̂(f) − β̂) at each f, for a vector c."""
        return -direction.dot(self._moves).dot(self._shrinkage)

    @property
    def deviance(self) -> Array:
        """D(β̂) at each f."""
        coefficients = self.solution.coefficients[:, None] - self._moves @ self._shrinkage
        of_part = np.sum((self.part.root @ coefficients[self.part.places]) ** 2, axis=0)
        roughness = self.solution.total_penalty.roughness(coefficients) + (self.factors - 1) * of_part
        return self._resolved(self.penalised_deviance - roughness)

    @property
    def edf_change(self) -> Array:
        """The change in tr(H⁻¹XᵀWX) at each f."""
        variances = np.einsum("ij,ij->j", self._moves, self.solution.model.information @ self._moves)
        return -variances @ ((self.factors - 1) / self.spectrum.stretches)

    @property
    def governed_edf(self) -> Array:
        """tr(S⁻Sⱼ) − tr(H⁻¹Sⱼ) at each f. If the part is its term's only one, that is the penalised edf.

        Each trace is the sum of fΛᵢ / (1 + (f − 1)Λᵢ), over the part's eigenvalues relative to S or to H.
        """
        shares, values = self.part.shares, self.spectrum.values
        of_penalty = shares @ (self.factors / self._stretches(shares))
        return of_penalty - values @ (self.factors / self.spectrum.stretches)

    def log_determinant_change(self, inverse: Symmetric) -> Array:
        """Return the change in log|H| − log|S|₊, given the inverse of H or of its block that a criterion uses."""
        spectrum = self.spectrum if inverse is self.solution.inverse else self._diagonalise(inverse)
        of_hessian, shares = np.log(spectrum.stretches).sum(axis=0), self.part.shares
        if not np.count_nonzero(1 - shares):  # no other part penalises the same directions
            return of_hessian - len(shares) * np.log(self.factors)
        return of_hessian - np.log(self._stretches(shares)).sum(axis=0)

    def _diagonalise(self, inverse: Symmetric) -> Spectrum:
        values, vectors = eigh(self._part_against(inverse))
        values = values.clip(0, 1 - 1e-14)
        return Spectrum(self.part.root.T.dot(vectors), values, self._stretches(values))

    def _part_against(self, inverse: Symmetric) -> Array:
        """Return RH⁻¹Rᵀ. If the part is huge, all depends on how little that falls short of the identity."""
        places, root = self.part.places, self.part.root
        if self.solution.total_penalty.matrix.dense is None:
            return root.dot(inverse.block(places)).dot(root.T)
        # A coupled R magnifies the rounding errors of M = H⁻¹Rᵀ. In RM + MᵀRᵀ − MᵀHM only their squares are left.
        images = inverse.columns_times(places, root.T)
        plain = root @ images[places]
        return plain + plain.T - images.T @ (self.solution.hessian @ images)

    def _stretches(self, shares: Array) -> Array:
        column = shares[:, None]
        return 1 - column + column * self.factors
