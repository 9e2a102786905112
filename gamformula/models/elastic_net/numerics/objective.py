"""The conventions for λ: how much of each penalty one unit of it stands for."""

from dataclasses import dataclass

import numpy as np

from gamformula.linalg import Array

OBJECTIVES = ("mean", "sum", "glmnet")


@dataclass(frozen=True)
class Objective:
    """What is minimised, with n the total weight, s the `spread` and q the `penalised_share`.

    - mean:   deviance / 2n + λ (α‖b‖₁ + (1 − α)‖b‖² / 2)
    - sum:    deviance + λ (α‖b‖₁ + (1 − α)‖b‖²)
    - glmnet: deviance / 2n + λ (α‖b‖₁ + (1 − α)‖b‖² / 2s) / q

    Attributes
    ----------
    weights : ndarray
    target : ndarray or None
        A Gaussian response, less its offset.
    has_intercept : bool
    penalised_share : float
        Of the columns other than the intercept.
    """

    name: str
    alpha: float
    weights: Array
    target: Array | None
    has_intercept: bool
    penalised_share: float

    def rates(self, rows: Array | slice = slice(None)) -> tuple[float, float]:
        """Return the multipliers of `Penalties` for λ = 1, in a fit to some of the rows."""
        l1, l2 = self.alpha, 1 - self.alpha
        if self.name == "sum":
            total = float(self.weights[rows].sum())
            return l1 / (2 * total), l2 / total
        if self.name == "glmnet":
            return l1 / self.penalised_share, l2 / (self.penalised_share * self.spread(rows))
        return l1, l2

    def spread(self, rows: Array | slice = slice(None)) -> float:
        """Return a Gaussian response's standard deviation, about zero if there is no intercept; otherwise one."""
        if self.target is None:
            return 1.0
        target, weights = self.target[rows], self.weights[rows]
        centre = np.average(target, weights=weights) if self.has_intercept else 0.0
        variance = np.average((target - centre) ** 2, weights=weights)
        return float(np.sqrt(variance)) or 1.0
