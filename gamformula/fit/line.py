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
from gamformula.linalg import Array, eigh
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
    coefficients : ndarray
        β̂(f), with a column for each f.
    penalised_deviance, roughness : ndarray
        D(β̂) + β̂ᵀSβ̂ and β̂ᵀSβ̂ at each f.
    """

    def __init__(self, solution: Solution, part: Multiple, factors: Array) -> None:
        self.solution, self.part, self.factors = solution, part, factors
        vectors, _, stretches = self.spectrum
        components = solution.coefficients[part.places] @ vectors
        shrinkage = components[:, None] * (factors - 1) / stretches
        self._moves = solution.inverse.columns_times(part.places, vectors)
        self.coefficients = solution.coefficients[:, None] - self._moves @ shrinkage

        own_roughness = np.sum((part.root @ self.coefficients[part.places]) ** 2, axis=0)
        self.roughness = solution.total_penalty.roughness(self.coefficients) + (factors - 1) * own_roughness
        self.penalised_deviance = solution.penalised_deviance + components @ shrinkage

    @cached_property
    def spectrum(self) -> Spectrum:
        """The part, diagonalised against the solution's H⁻¹."""
        return self._diagonalise(self.solution.inverse)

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
        of_hessian = np.log(spectrum.stretches).sum(axis=0)
        of_penalty = np.log(self._stretches(self.part.shares)).sum(axis=0)
        return of_hessian - of_penalty

    def _diagonalise(self, inverse: Symmetric) -> Spectrum:
        values, vectors = eigh(self._part_against(inverse))
        values = values.clip(0, 1 - 1e-14)
        return Spectrum(self.part.root.T @ vectors, values, self._stretches(values))

    def _part_against(self, inverse: Symmetric) -> Array:
        """Return RH⁻¹Rᵀ. If the part is huge, all depends on how little that falls short of the identity."""
        places, root = self.part.places, self.part.root
        if self.solution.total_penalty.matrix.dense is None:
            return root @ inverse.block(places) @ root.T
        # A coupled R magnifies the rounding errors of M = H⁻¹Rᵀ. In RM + MᵀRᵀ − MᵀHM only their squares are left.
        images = inverse.columns_times(places, root.T)
        plain = root @ images[places]
        return plain + plain.T - images.T @ (self.solution.hessian @ images)

    def _stretches(self, shares: Array) -> Array:
        return 1 - shares[:, None] + shares[:, None] * self.factors
