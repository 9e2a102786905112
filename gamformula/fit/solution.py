"""The minimum of a quadratic model plus the penalty, and how it moves with the smoothing parameters."""

from functools import cached_property

import numpy as np

from gamformula.fit.penalty import Strength, Taylor
from gamformula.fit.problem import Quadratic
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Bordered, Factorisation


class Solution:
    """Solves ``(information + S) step = score - S coefficients``. No rows are touched.

    Raises `NotPositiveDefinite` if the penalised model has no minimum.
    """

    def __init__(self, model: Quadratic, strength: Strength) -> None:
        self.model, self.strength = model, strength
        self.hessian = strength.added_to(model.information)
        self.factor = Factorisation(self.hessian)
        descent = model.score - strength @ model.coefficients
        self.step = self.factor.solve(descent)
        self.coefficients = model.coefficients + self.step
        self.decrement = float(descent @ self.step)  # the fall in penalised deviance that the step promises

    @cached_property
    def deviance(self) -> float:
        """The model's deviance at the solution, kept above what rounding leaves uncertain."""
        model = self.model
        value = model.deviance - self.step @ (2 * model.score - model.information @ self.step)
        return float(max(value, 16 * EPSILON * model.deviance, 0) + model.resolution)

    @cached_property
    def inverse(self) -> Bordered:
        return self.factor.inverse()

    @cached_property
    def pulls(self) -> Array:
        return self.strength.pulls(self.coefficients)

    @cached_property
    def slopes(self) -> Array:
        """The derivative of the coefficients in each log smoothing parameter, as columns."""
        return -self.factor.solve(self.pulls)

    def linear(self, direction: Array) -> Taylor:
        """Expand ``direction @ step``."""
        gradient = direction @ self.slopes
        mixed = self.strength.pulls(self.factor.solve(direction)).T @ self.slopes
        return Taylor(float(direction @ self.step), gradient, np.diag(gradient) - mixed - mixed.T)

    def expand_deviance(self) -> Taylor:
        _, gradient, hessian = self.linear(-2 * (self.strength @ self.coefficients))
        return Taylor(
            self.deviance, gradient, hessian + 2 * self.slopes.T @ (self.model.information @ self.slopes)
        )

    def expand_penalised_deviance(self) -> Taylor:
        gradient = self.coefficients @ self.pulls
        value = self.deviance + self.strength.roughness(self.coefficients)
        return Taylor(value, gradient, np.diag(gradient) + 2 * self.pulls.T @ self.slopes)
