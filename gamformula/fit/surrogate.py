"""A stand-in for the criterion that needs no rows.

A criterion V(misfit, complexity) depends on the rows through the deviance and through the weights W. The
surrogate replaces the deviance by its working model at some coefficients β, and holds W fixed but for a term that
is linear in the coefficients:

    complexity(x) ≈ complexity(x; W(β)) + cᵀ(β̂(x) − β),    c = ∂complexity/∂β, through W.

Where β is optimal it has the true value and the true gradient. For a linear problem it is exact in the
smoothing parameters. Its argument x is their logs ρ, followed by any parameters θ of the problem's own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from gamformula.fit.criteria import Criterion, Laplace
from gamformula.fit.curvature import Curvature, ParameterDerivatives, differenced, stencil
from gamformula.fit.line import Line
from gamformula.fit.penalty import TotalPenalty
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.solution import Solution
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, NotPositiveDefinite

Result = TypeVar("Result")


@dataclass(frozen=True)
class Surrogate:
    """The criterion as seen from one working model.

    Attributes
    ----------
    model : Quadratic
    parameters : ndarray
        The problem's own parameters at which all this was measured.
    expected : Quadratic or None
        The working model with the expected information, if the criterion needs that.
    curvature : Curvature or None
        The gradient of the complexity through the weights.
    """

    criterion: Criterion
    model: Quadratic
    parameters: Array
    expected: Quadratic | None = None
    curvature: Curvature | None = None
    # The search asks for the solution and the expansion at one point several times over.
    _latest: dict[str, tuple[bytes, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def measure(
        cls,
        problem: Problem,
        criterion: Criterion,
        model: Quadratic,
        total_penalty: TotalPenalty,
        rough: bool = False,
        solution: Solution | None = None,
    ) -> Self:
        """Take the passes over the rows that make the surrogate accurate near `total_penalty`.

        A `rough` one ignores how the weights move, unless the problem has parameters to estimate. If the model's
        `solution` is known, that spares a factorisation.
        """
        parameters = problem.parameters
        expected = problem.quadratic(model.coefficients, expected=True) if criterion.expected else None
        if problem.linear and len(parameters):
            curvature = _linear_curvature(problem, criterion, model, total_penalty)
            return cls(criterion, model, parameters, expected, curvature)
        weights_matter = len(parameters) or (total_penalty.count and not rough)
        if problem.linear or not weights_matter:
            return cls(criterion, model, parameters, expected)
        if expected or not solution:
            solution = Solution(expected or model, total_penalty)
        sensitivity = criterion.sensitivity(solution)
        curvature = problem.curvature(model.coefficients, sensitivity, criterion.expected)
        return cls(criterion, model, parameters, expected, curvature)

    @property
    def complexity_gradient(self) -> Array | None:
        """The vector c, if the weights move."""
        return self.curvature.coefficients if self.curvature else None

    def adopt(self, solution: Solution, log_sp: Array) -> None:
        """Remember a solution of the working model at some smoothing parameters, which spares finding it again."""
        derivatives = self.curvature.parameter_derivatives if self.curvature else None
        key = log_sp.tobytes() + self.parameters.tobytes()
        extended = solution.extended(derivatives) if derivatives else solution
        self._latest[self._solve.__name__] = key, extended

    def solve(self, x: Array) -> Solution:
        """Minimise the working model's penalised deviance."""
        return self._remembered(self._solve, x)

    def __call__(self, x: Array) -> Taylor:
        """Expand the surrogate. Its value is infinite where it cannot be computed."""
        return self._remembered(self._expand, x)

    def _remembered(self, compute: Callable[[Array], Result], x: Array) -> Result:
        name, key = compute.__name__, x.tobytes()
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, compute(x)
        return self._latest[name][1]

    def _solve(self, x: Array) -> Solution:
        penalty, model = self.criterion.penalty, self.model
        total_penalty = penalty.at(x[: penalty.count])
        derivatives = self.curvature.parameter_derivatives if self.curvature else None
        if derivatives is None:
            return Solution(model, total_penalty)
        # Carry the working model to other values of the problem's parameters, by Taylor's expansion.
        change = x[penalty.count :] - self.parameters
        gradient_change = derivatives.hessian.dot(change)
        deviance = model.deviance + (derivatives.gradient + gradient_change / 2).dot(change)
        moved = model.moved(model.coefficients, deviance, model.score + derivatives.cross.dot(change))
        there = ParameterDerivatives(
            derivatives.gradient + gradient_change, derivatives.hessian, derivatives.cross
        )
        return Solution(moved, total_penalty, there)

    def _expand(self, x: Array) -> Taylor:
        try:
            solution = self.solve(x)
            complexity = self._complexity(solution, x)
        except NotPositiveDefinite:
            return Taylor(np.inf, np.zeros_like(x), np.eye(len(x)))
        misfit = self.criterion.misfit(solution)
        expansion = self.criterion.trade_off(misfit.value, complexity.value).chained(misfit, complexity)
        entries = expansion.hessian.ravel()
        is_finite = math.isfinite(expansion.value + entries.dot(entries))
        return expansion if is_finite else expansion._replace(value=np.inf)

    def _complexity(self, solution: Solution, x: Array) -> Taylor:
        measured = Solution(self.expected, solution.total_penalty) if self.expected else solution
        complexity = _complexity_of(self.criterion, measured)
        if self.curvature is None:
            return complexity
        if len(self.parameters):  # they move the weights too
            gradient, change = self.curvature.parameters, x[-len(self.parameters) :] - self.parameters
            hessian, count = np.zeros((len(x), len(x))), len(complexity.gradient)
            hessian[:count, :count] = complexity.hessian
            complexity = Taylor(
                complexity.value + gradient.dot(change),
                np.concatenate((complexity.gradient, gradient)),
                hessian,
            )
        return complexity.plus(solution.expand_linear(self.curvature.coefficients))

    def along(self, line: Line) -> Array:
        """Approximate the surrogate along a line through one of its solutions, up to a constant."""
        gradient = self.complexity_gradient
        return self.criterion.along(line, 0 if gradient is None else line.moves_along(gradient))


def _complexity_of(criterion: Criterion, solution: Solution) -> Taylor:
    """Expand the complexity in ρ. In a likelihood it takes in the errors' log|C|, which `gamma` discounts."""
    complexity, log_determinant = criterion.complexity(solution), solution.model.log_determinant
    if log_determinant and isinstance(criterion, Laplace):
        return complexity._replace(value=complexity.value + log_determinant / criterion.gamma)
    return complexity


def _linear_curvature(
    problem: Problem, criterion: Criterion, model: Quadratic, total_penalty: TotalPenalty
) -> Curvature:
    """Measure how a linear problem's working model and complexity change with its parameters."""
    count = len(problem.parameters)
    nearby = problem.quadratics(model.coefficients, [problem.parameters + step for step in stencil(count)])
    if not all(np.isfinite(own.deviance) for own in nearby):
        raise NotPositiveDefinite
    return differenced(
        count, [model, *nearby], lambda own: _complexity_of(criterion, Solution(own, total_penalty))
    )
