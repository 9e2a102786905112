"""A stand-in for the criterion that needs no rows.

It is the criterion of the working model at some coefficients, plus a term linear in the coefficients
for the way that the weights move with them. Where the coefficients are optimal it has the true value
and the true gradient, and for a Gaussian model it is the true criterion everywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from gamformula.fit.criteria import Criterion, Line
from gamformula.fit.curvature import Curvature
from gamformula.fit.penalty import Taylor, TotalPenalty
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.solution import Solution
from gamformula.linalg import Array, NotPositiveDefinite

Result = TypeVar("Result")


@dataclass(frozen=True)
class Surrogate:
    """The criterion as seen from one working model.

    Attributes
    ----------
    model : Quadratic
    expected : Quadratic or None
        The same with the expected information, if the criterion needs that.
    curvature : Curvature or None
        The gradient of the complexity through the weights.
    parameters : ndarray
        The family's own parameters at which all this was measured. The surrogate is a function of
        `x`: the log smoothing parameters followed by those.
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
    ) -> Self:
        """Take the passes over the rows that make the surrogate accurate near `total_penalty`.

        A `rough` one ignores how the weights move, unless the family has parameters to estimate.
        """
        family = problem.family
        expected = problem.quadratic(model.coefficients, expected=True) if criterion.expected else None
        surrogate = cls(criterion, model, family.parameters, expected)
        if family.linear or not (len(family.parameters) or (len(total_penalty.parts) and not rough)):
            return surrogate
        middle = criterion.sensitivity(Solution(expected or model, total_penalty))
        return replace(surrogate, curvature=problem.curvature(model.coefficients, middle, criterion.expected))

    @property
    def lever(self) -> Array | None:
        """The gradient of the complexity in the coefficients."""
        return self.curvature.coefficients if self.curvature else None

    def _remembered(self, compute: Callable[[Array], Result], x: Array) -> Result:
        if self._latest.get(compute.__name__, (None,))[0] != x.tobytes():
            self._latest[compute.__name__] = x.tobytes(), compute(x)
        return self._latest[compute.__name__][1]

    def solve(self, x: Array) -> Solution:
        return self._remembered(self._solve, x)

    def __call__(self, x: Array) -> Taylor:
        """Expand the surrogate. Its value is infinite where it cannot be computed."""
        return self._remembered(self._expand, x)

    def _solve(self, x: Array) -> Solution:
        count, model = len(x) - len(self.parameters), self.model
        drift = self.curvature.drift if self.curvature else None
        if drift:
            change = x[count:] - self.parameters
            bend = drift.hessian @ change
            deviance = model.deviance + (drift.gradient + bend / 2) @ change
            model = replace(model, deviance=deviance, score=model.score + drift.cross @ change)
            drift = drift._replace(gradient=drift.gradient + bend)
        return Solution(model, self.criterion.penalty.at(x[:count]), drift)

    def _expand(self, x: Array) -> Taylor:
        criterion = self.criterion
        try:
            solution = self.solve(x)
            complexity = criterion.complexity(
                Solution(self.expected, solution.total_penalty) if self.expected else solution
            )
        except NotPositiveDefinite:
            return Taylor(np.inf, np.zeros_like(x), np.eye(len(x)))
        if self.curvature:
            if extra := len(slope := self.curvature.parameters):
                value = complexity.value + slope @ (x[-extra:] - self.parameters)
                complexity = Taylor(
                    value, np.append(complexity.gradient, slope), np.pad(complexity.hessian, (0, extra))
                )
            complexity = complexity.plus(solution.linear(self.curvature.coefficients))
        misfit = criterion.misfit(solution)
        value, first, second = criterion.trade_off(misfit.value, complexity.value)
        gradients = np.array([misfit.gradient, complexity.gradient])
        hessian = first[0] * misfit.hessian + first[1] * complexity.hessian + gradients.T @ second @ gradients
        return Taylor(value if np.isfinite(value + hessian.sum()) else np.inf, first @ gradients, hessian)

    def along(self, solution: Solution, line: Line) -> Array:
        """Approximate the surrogate along a line through a solution, up to a constant."""
        total_penalty, coefficients = solution.total_penalty, solution.coefficients
        vectors, stretch = line.spectrum(solution.inverse)
        head = len(vectors)
        components = coefficients[:head] @ vectors
        moves = components[:, None] * (line.factors - 1) / stretch
        directions = np.zeros((len(coefficients), len(line.root)))
        directions[:head] = vectors
        path = coefficients[:, None] - (solution.inverse @ directions) @ moves
        squares = self.criterion.penalty.along(path) ** 2
        own_roughness = np.sum((line.root @ path[:head]) ** 2, axis=0)
        roughness = total_penalty.total @ squares + (line.factors - 1) * own_roughness
        deviance = solution.deviance + total_penalty.roughness(coefficients) + components @ moves - roughness
        drift = 0 if self.lever is None else self.lever @ (path - coefficients[:, None])
        deviance = deviance if self.model.loss_is_loglik else np.maximum(deviance, self.model.resolution)
        return self.criterion.along(solution, line, deviance, roughness, drift)
