"""The minimum of a working model plus the penalty, and how it moves with the penalty's parameters.

At the minimum β̂ of the penalised deviance, the score equals Sβ̂. Differentiating that, with H = XᵀWX + S:

    dβ̂/dρⱼ = −H⁻¹Sⱼβ̂
    d²β̂/dρⱼdρₖ = −H⁻¹(Sⱼₖβ̂ + Sⱼ dβ̂/dρₖ + Sₖ dβ̂/dρⱼ)

(Wood 2017, section 6.5.1, with W held fixed.) A parameter θ of the problem acts as a ρ does, with minus the
score's derivative in θ in the place of Sⱼβ̂.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.fit.cone import Face
from gamformula.fit.curvature import ParameterDerivatives
from gamformula.fit.penalty import TotalPenalty
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.taylor import Taylor
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Symmetric


class Solution:
    """One Newton step from a working model's coefficients β: it solves H step = score − Sβ, and needs no rows.

    Raises `NotPositiveDefinite` if the penalised model has no minimum. Derivatives are in ρ followed, if
    `in_parameters` is given, by the problem's own parameters.

    If the penalty has a cone, the minimum is taken within it, and the derivatives are those along the
    `face` where it lies. `factor` and `inverse` stay those of the whole Hessian, so that a criterion's
    complexity does not jump when a constraint starts to bind.

    Attributes
    ----------
    hessian : Symmetric
        H, which is half the penalised deviance's Hessian.
    coefficients : ndarray
        β̂.
    decrement : float
        The fall in penalised deviance that the step promises.
    """

    def __init__(
        self, model: Quadratic, total_penalty: TotalPenalty, in_parameters: ParameterDerivatives | None = None
    ) -> None:
        self.model, self.total_penalty, self.in_parameters = model, total_penalty, in_parameters
        self.hessian = model.information.plus(total_penalty.matrix)
        self.factor = self.hessian.factorise()
        penalised_score = model.score - total_penalty @ model.coefficients
        self.step = self.factor.solve(penalised_score)
        self.coefficients = model.coefficients + self.step
        self.decrement = float(penalised_score.dot(self.step))

        cone = total_penalty.cone
        self.face = None if cone is None else Face.nearest(cone, self.factor, self.coefficients)
        if self.face:
            self.coefficients = self.face.project(self.coefficients)
            self.step = self.coefficients - model.coefficients
            self.decrement = float(self.step @ (2 * penalised_score - self.hessian @ self.step))

    def extended(self, in_parameters: ParameterDerivatives) -> Self:
        """Return a copy whose derivatives are in the problem's own parameters too. Call it before taking any."""
        solution = copy(self)
        solution.in_parameters = in_parameters
        return solution

    def _solve_on_face(self, vectors: Array) -> Array:
        """Return H⁻¹ times some vectors, among the coefficients that keep any constraints binding."""
        solved = self.factor.solve(vectors)
        return self.face.project(solved) if self.face else solved

    @cached_property
    def deviance(self) -> float:
        """The working model's deviance at β̂, kept above what rounding leaves uncertain."""
        model = self.model
        fall = 2 * self.step.dot(model.score) - self.step.dot(model.information @ self.step)
        value = model.deviance - fall
        if model.loss_is_loglik:
            return float(value)
        return float(max(value, 16 * EPSILON * model.deviance, 0) + model.resolution)

    @property
    def penalised_deviance(self) -> float:
        """D(β̂) + β̂ᵀSβ̂."""
        return self.deviance + float(self.total_penalty.roughness(self.coefficients))

    @cached_property
    def inverse(self) -> Symmetric:
        """H⁻¹."""
        return self.factor.inverse()

    @cached_property
    def _cross_derivatives(self) -> Array:
        """Half the penalised deviance's second derivative in β and each parameter: Sⱼβ̂, as columns."""
        products = self.total_penalty.derivative_products(self.coefficients)
        if self.in_parameters is None:
            return products
        return np.concatenate((products, -self.in_parameters.cross), axis=1)

    @cached_property
    def dbeta_drho(self) -> Array:
        """The derivative of β̂ in each parameter, as columns."""
        return -self._solve_on_face(self._cross_derivatives)

    def expand_linear(self, direction: Array) -> Taylor:
        """Expand cᵀ(β̂ − β), for a fixed vector c.

        With u = H⁻¹c, the second derivative is −uᵀSⱼₖβ̂ − uᵀSⱼ dβ̂/dρₖ − uᵀSₖ dβ̂/dρⱼ.
        """
        total_penalty, count = self.total_penalty, self.total_penalty.count
        adjoint = self._solve_on_face(direction)
        gradient = direction.dot(self.dbeta_drho)
        half = np.zeros((len(gradient), len(gradient)))
        half[:count] = total_penalty.derivative_products(adjoint).T.dot(self.dbeta_drho)
        hessian = half + half.T
        hessian[:count, :count] += total_penalty.second_derivative_forms(adjoint, self.coefficients)
        return Taylor(float(direction.dot(self.step)), gradient, -hessian)

    def expand_deviance(self) -> Taylor:
        """Expand D(β̂), whose gradient in β is −2Sβ̂ and whose Hessian in β is 2XᵀWX."""
        _, gradient, hessian = self.expand_linear(-2 * (self.total_penalty @ self.coefficients))
        through_information = 2 * self.dbeta_drho.T @ (self.model.information @ self.dbeta_drho)
        return Taylor(self.deviance, gradient, hessian + through_information)

    def expand_penalised_deviance(self) -> Taylor:
        """Expand D(β̂) + β̂ᵀSβ̂. As β̂ minimises it, its derivatives are β̂ᵀSⱼβ̂ and β̂ᵀSⱼₖβ̂ + 2β̂ᵀSⱼ dβ̂/dρₖ."""
        beta, count = self.coefficients, self.total_penalty.count
        cross = self._cross_derivatives
        gradient, hessian = beta.dot(cross), 2 * cross.T.dot(self.dbeta_drho)
        hessian[:count, :count] += self.total_penalty.second_derivative_forms(beta, beta)
        if own := self.in_parameters:
            gradient[count:] = own.gradient - 2 * self.step.dot(own.cross)
            hessian[count:, count:] += own.hessian
        return Taylor(self.penalised_deviance, gradient, hessian)
