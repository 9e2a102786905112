"""The minimum of a quadratic model plus the penalty, and how it moves with the smoothing parameters."""

from functools import cached_property

import numpy as np

from gamformula.fit.cone import Face
from gamformula.fit.curvature import ParameterDerivatives
from gamformula.fit.penalty import Taylor, TotalPenalty
from gamformula.fit.quadratic import Quadratic
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Bordered, Factorisation


class Solution:
    """Solves ``(information + S) step = score - S coefficients``. No rows are touched.

    Raises `NotPositiveDefinite` if the penalised model has no minimum. Derivatives are in the log
    smoothing parameters followed, if there is a `drift`, by the family's own parameters.

    If the penalty has a cone, the minimum is taken within it, and the derivatives are those along the
    `face` where it lies. `factor` and `inverse` stay those of the whole Hessian, so that a criterion's
    complexity does not jump when a constraint starts to bind.
    """

    def __init__(
        self, model: Quadratic, total_penalty: TotalPenalty, drift: ParameterDerivatives | None = None
    ) -> None:
        self.model, self.total_penalty, self.drift = model, total_penalty, drift
        self.hessian = total_penalty.added_to(model.information)
        self.factor = Factorisation(self.hessian)
        descent = model.score - total_penalty @ model.coefficients
        self.step = self.factor.solve(descent)
        self.coefficients = model.coefficients + self.step
        self.decrement = float(descent @ self.step)  # the fall in penalised deviance that the step promises
        cone = total_penalty.penalty.cone
        self.face = None if cone is None else Face.nearest(cone, self.factor, self.coefficients)
        if self.face:
            self.coefficients = self.face.project(self.coefficients)
            self.step = self.coefficients - model.coefficients
            self.decrement = float(self.step @ (2 * descent - self.hessian @ self.step))

    def _response(self, forces: Array) -> Array:
        """Return how the coefficients move when forces are added to the score."""
        moves = self.factor.solve(forces)
        return self.face.project(moves) if self.face else moves

    @cached_property
    def deviance(self) -> float:
        """The model's deviance at the solution, kept above what rounding leaves uncertain."""
        model = self.model
        value = model.deviance - self.step @ (2 * model.score - model.information @ self.step)
        return float(
            value if model.loss_is_loglik else max(value, 16 * EPSILON * model.deviance, 0) + model.resolution
        )

    @cached_property
    def inverse(self) -> Bordered:
        return self.factor.inverse()

    @cached_property
    def pulls(self) -> Array:
        """Half the derivative of the objective's gradient in each parameter, as columns."""
        pulls = self.total_penalty.pulls(self.coefficients)
        return np.hstack([pulls, -self.drift.cross]) if self.drift else pulls

    @cached_property
    def slopes(self) -> Array:
        """The derivative of the coefficients in each parameter, as columns."""
        return -self._response(self.pulls)

    def linear(self, direction: Array) -> Taylor:
        """Expand ``direction @ step``."""
        gradient, count = direction @ self.slopes, len(self.total_penalty.parts)
        half = np.zeros((len(gradient),) * 2)
        half[:count] = -self.total_penalty.pulls(self._response(direction)).T @ self.slopes
        half[:count, :count] += np.diag(gradient[:count] / 2)
        return Taylor(float(direction @ self.step), gradient, half + half.T)

    def expand_deviance(self) -> Taylor:
        _, gradient, hessian = self.linear(-2 * (self.total_penalty @ self.coefficients))
        return Taylor(
            self.deviance, gradient, hessian + 2 * self.slopes.T @ (self.model.information @ self.slopes)
        )

    def expand_penalised_deviance(self) -> Taylor:
        count = len(self.total_penalty.parts)
        gradient, hessian = self.coefficients @ self.pulls[:, :count], 2 * self.pulls.T @ self.slopes
        hessian[:count, :count] += np.diag(gradient)
        if self.drift:
            gradient = np.append(gradient, self.drift.gradient - 2 * self.step @ self.drift.cross)
            hessian[count:, count:] += self.drift.hessian
        return Taylor(self.deviance + self.total_penalty.roughness(self.coefficients), gradient, hessian)
