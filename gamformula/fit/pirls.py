"""Penalised iteratively reweighted least squares (PIRLS): Newton's method on the coefficients.

Each step minimises the working model of the deviance plus βᵀSβ, and is halved until the true penalised
deviance falls (Wood 2017, section 6.1.1).
"""

from dataclasses import replace

import numpy as np

from gamformula.errors import DataError
from gamformula.fit.penalty import TotalPenalty
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.fit.solution import Solution
from gamformula.linalg import EPSILON, Array, NotPositiveDefinite
from gamformula.matrix import PenaltyMatrix

MAX_STEPS = 100
_MAX_HALVINGS = 40
_DAMPINGS = [10.0**power for power in range(-14, 5, 2)]
_LONGEST_RETRY = 100  # as a multiple of the coefficients
_OVERSHOOT = 0.1  # deviance for each row


def converge(
    problem: Problem,
    model: Quadratic,
    total_penalty: TotalPenalty,
    tolerance: float,
    complexity_gradient: Array | None = None,
) -> tuple[Quadratic, Solution | None]:
    """Iterate until `remaining_error` is within the tolerance. Return the last model, and on success its solution."""
    for _ in range(MAX_STEPS):
        try:
            solution = Solution(model, total_penalty)
            if remaining_error(problem, solution, complexity_gradient) <= tolerance:
                return model, solution
        except NotPositiveDefinite:  # take a step of Fisher scoring
            expected = problem.quadratic(model.coefficients, expected=True)
            if not expected.information.diagonal().any():  # every row is far out in a straight tail
                return model, None
            solution = damped(expected, total_penalty)
        better = _halve_until_better(problem, model, solution)
        if better is None:
            return model, None
        model = better
    return model, None


def remaining_error(problem: Problem, solution: Solution, complexity_gradient: Array | None) -> float:
    """Measure how far a working model is from the penalised optimum, in units of log-likelihood.

    That is Newton's decrement, plus the square of the step's effect on the criterion's complexity. The second
    part notices a coefficient that is still running off although the deviance has stopped changing.
    """
    error = max(solution.decrement - solution.model.resolution, 0) / _scale(problem, solution)
    if complexity_gradient is None:
        return error
    return error + float(complexity_gradient.dot(solution.step) ** 2)


def first_model(problem: Problem, start: Quadratic, total_penalty: TotalPenalty) -> Quadratic:
    """Step from the family's starting values to coefficients at which the deviance is finite."""
    model = problem.quadratic(damped(start, total_penalty).coefficients)
    if np.isfinite(model.deviance):
        return model
    flat = problem.flat_start(len(start.score))
    model = problem.quadratic(damped(flat, total_penalty).coefficients)
    if np.isfinite(model.deviance):
        return model
    raise DataError(
        f"no coefficients were found that keep the {problem.family.name} mean in range with the "
        f"{problem.family.link.name} link. The usual causes are an offset that is not on the scale of the "
        "link, no intercept, or a link that does not suit the data."
    )


def unpenalised_fit(problem: Problem, size: int) -> Array:
    """Return the maximum likelihood coefficients."""
    nothing = SmoothingPenalty.none(size).at(np.zeros(0))
    model = first_model(problem, problem.start(size), nothing)
    return converge(problem, model, nothing, 1e-10)[0].coefficients


def penalised_deviance(model: Quadratic, total_penalty: TotalPenalty) -> float:
    """Return D(β) + βᵀSβ at the model's own coefficients."""
    return model.deviance + float(total_penalty.roughness(model.coefficients))


def overshot(problem: Problem, expected: Solution, model: Quadratic) -> bool:
    """Tell whether the deviance at a solution is far above what its working model promised."""
    allowed = _OVERSHOOT * problem.totals.rows * _scale(problem, expected)
    return not model.deviance <= expected.deviance + allowed


def damped(model: Quadratic, total_penalty: TotalPenalty) -> Solution:
    """Solve, inflating the information's diagonal as little as makes that possible (Levenberg and Marquardt)."""
    trial = model
    for damping in _DAMPINGS:
        try:
            return Solution(trial, total_penalty)
        except NotPositiveDefinite:
            diagonal = np.abs(model.information.diagonal())
            ridge = PenaltyMatrix(damping * (diagonal + EPSILON * diagonal.max()))
            trial = replace(model, information=model.information.plus(ridge))
    raise DataError(
        "the numbers in the data are too large or too small to fit; rescale the response or the weights"
    )


def _scale(problem: Problem, solution: Solution) -> float:
    """Return the scale if it is known, and otherwise the deviance for each row."""
    return problem.family.scale or solution.deviance / problem.totals.rows


def _halve_until_better(problem: Problem, model: Quadratic, solution: Solution) -> Quadratic | None:
    """Return the working model at the end of Newton's step, or of as much of it as helps."""
    total_penalty, step = solution.total_penalty, solution.step
    current = penalised_deviance(model, total_penalty)
    # A promise below the rounding error of the deviance cannot be checked, only trusted.
    rounding = 1e-12 * abs(current) + np.sqrt(abs(current) * model.resolution) + model.resolution
    trial = problem.quadratic(solution.coefficients)
    if penalised_deviance(trial, total_penalty) <= current + rounding:
        return trial

    # Where a level's weights have all but vanished, the step is too long for halving alone to mend.
    longest, length = _LONGEST_RETRY * np.abs(model.coefficients).max(), np.abs(step).max()
    if 0 < longest < length:
        step = step * (longest / length)
    for _ in range(_MAX_HALVINGS):
        step = step / 2
        coefficients = model.coefficients + step
        if problem.deviance(coefficients) + total_penalty.roughness(coefficients) < current:
            return problem.quadratic(coefficients)
    return None
