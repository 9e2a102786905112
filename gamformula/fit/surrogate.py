"""A stand-in for the criterion that needs no rows.

It is the criterion of the working model at some coefficients, plus a term linear in the coefficients
for the way that the weights move with them. Where the coefficients are optimal it has the true value
and the true gradient, and for a Gaussian model it is the true criterion everywhere.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gamformula.fit.criteria import Criterion, Line
from gamformula.fit.penalty import Strength, Taylor
from gamformula.fit.problem import Problem, Quadratic
from gamformula.fit.solution import Solution
from gamformula.linalg import Array, NotPositiveDefinite


@dataclass(frozen=True)
class Surrogate:
    """The criterion as seen from one working model.

    Attributes
    ----------
    model : Quadratic
    expected : Quadratic or None
        The same with the expected information, if the criterion needs that.
    lever : ndarray or None
        The gradient of the complexity in the coefficients, through the weights.
    """

    criterion: Criterion
    model: Quadratic
    expected: Quadratic | None = None
    lever: Array | None = None

    @classmethod
    def measure(cls, problem: Problem, criterion: Criterion, model: Quadratic, strength: Strength) -> Self:
        """Take the passes over the rows that make the surrogate accurate near `strength`."""
        expected = problem.quadratic(model.coefficients, expected=True) if criterion.expected else None
        surrogate = cls(criterion, model, expected)
        if problem.family.linear or not len(strength.parts):
            return surrogate
        middle = criterion.sensitivity(Solution(expected or model, strength))
        return replace(
            surrogate, lever=problem.curvature_gradient(model.coefficients, middle, criterion.expected)
        )

    def solve(self, log_sp: Array) -> Solution:
        return Solution(self.model, self.criterion.penalty.at(log_sp))

    def __call__(self, log_sp: Array) -> Taylor:
        """Expand the surrogate. Its value is infinite where it cannot be computed."""
        criterion = self.criterion
        try:
            solution = self.solve(log_sp)
            complexity = criterion.complexity(
                Solution(self.expected, solution.strength) if self.expected else solution
            )
        except NotPositiveDefinite:
            return Taylor(np.inf, np.zeros_like(log_sp), np.eye(len(log_sp)))
        if self.lever is not None:
            complexity = complexity.plus(solution.linear(self.lever))
        misfit = criterion.misfit(solution)
        value, first, second = criterion.trade_off(misfit.value, complexity.value)
        gradients = np.array([misfit.gradient, complexity.gradient])
        hessian = first[0] * misfit.hessian + first[1] * complexity.hessian + gradients.T @ second @ gradients
        return Taylor(value if np.isfinite(value + hessian.sum()) else np.inf, first @ gradients, hessian)

    def along(self, solution: Solution, line: Line) -> Array:
        """Approximate the surrogate along a line through a solution, up to a constant."""
        strength, coefficients = solution.strength, solution.coefficients
        vectors, stretch = line.spectrum(solution.inverse)
        components = coefficients[line.columns] @ vectors
        moves = components[:, None] * (line.factors - 1) / stretch
        directions = np.zeros((len(coefficients), len(line.columns)))
        directions[line.columns] = vectors
        path = coefficients[:, None] - (solution.inverse @ directions) @ moves
        squares = self.criterion.penalty.along(path) ** 2
        roughness = strength.total @ squares + (line.factors - 1) * (line.weights @ squares[line.columns])
        deviance = solution.deviance + strength.roughness(coefficients) + components @ moves - roughness
        drift = 0 if self.lever is None else self.lever @ (path - coefficients[:, None])
        return self.criterion.along(
            solution, line, np.maximum(deviance, self.model.resolution), roughness, drift
        )
