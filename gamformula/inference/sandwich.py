"""A robust covariance, as what it adds to the model's own.

With H = XᵀWX + S, the model's covariance is φH⁻¹ = φH⁻¹(XᵀWX + S)H⁻¹. There φXᵀWX is the variance of the score, and
φS allows for the bias that smoothing causes. The robust covariance is

    V = φH⁻¹(XᵀWX + Δ + DS)H⁻¹.

Δ is what the rows show the score's variance to be, beyond the model's. D holds each term's design effect: a term that
is smoothed as if its data were worth D times less has a prior variance, and so a squared bias, D times larger.
"""

from dataclasses import dataclass, replace

import numpy as np

from gamformula.linalg import Array, unit_vectors
from gamformula.matrix import PenaltyMatrix, Symmetric, Transform


@dataclass(frozen=True)
class Sandwich:
    """Δ and D.

    Attributes
    ----------
    places : ndarray of int
        The coefficients that the robust covariance is estimated for, all densely stored. Any others keep the model's
        covariance given these.
    excess : ndarray
        Δ, on those places.
    design_effects : ndarray
        The diagonal of D, on those places.
    shortfall : ndarray, optional
        What joint tests add to Δ. With several factors of clusters, the score's variance is a difference. By chance
        that is near zero in some direction, which a joint test would seize on. The truth is at least each factor's own
        variance, if the correlations are positive, and the shortfall makes it up to their mean.
    """

    places: Array
    excess: Array
    design_effects: Array
    shortfall: Array | None = None

    def covers(self, own: slice) -> bool:
        """Tell whether a run of coefficients is among the `places`."""
        return bool(np.isin(np.arange(own.start, own.stop), self.places).all())

    def added_to(
        self, covariance: Symmetric, inverse: Symmetric, penalty: PenaltyMatrix, scale: float
    ) -> Symmetric:
        """Add φH⁻¹(Δ + (D − I)S)H⁻¹ to a covariance, given the `inverse` H⁻¹."""
        units = unit_vectors(self.places, inverse.size)
        bias = (self.design_effects - 1) * (penalty @ units)[self.places]
        columns = inverse @ units
        return covariance.plus_product(columns, columns @ (scale * (self.excess + bias)))

    def excess_of(self, columns: Array) -> Array:
        """Return AᵀΔA, for columns A with a row for every coefficient."""
        return columns[self.places].T @ self.excess @ columns[self.places]

    def transformed(self, rotation: Transform, size: int) -> "Sandwich":
        """Return the same in coefficients that are rotated within terms."""
        turn = (rotation @ unit_vectors(self.places, size))[self.places]
        shortfall = None if self.shortfall is None else turn @ self.shortfall @ turn.T
        return replace(self, excess=turn @ self.excess @ turn.T, shortfall=shortfall)
