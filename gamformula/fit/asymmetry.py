"""Move a penalised fit to the fixed point of backfitting with smoothers that are not symmetric.

For the coefficients b = Dβ of such a term, let t = BᵀWr be its columns' products with the partial residuals.
The smoother gives b = Kt, and the penalised fit gives Mb = t, with M = G + S. A shift Dᵀs of the score makes that
Mb = t + s, and moves b from b₀ to b₀ + Vs, where V = DH⁻¹Dᵀ. So b = Kt holds if

    (K + (I − KM)V) s = −(I − KM) b₀.

The other terms are refitted with it, as backfitting would. The shift stays in the working model, so everything that
is derived from that model agrees with the new coefficients.
"""

from dataclasses import replace

import numpy as np

from gamformula.fit import pirls
from gamformula.fit.iterate import Iterate
from gamformula.fit.penalty import TotalPenalty
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.solution import Solution
from gamformula.linalg import Array

_TOLERANCE = 1e-9
_MAX_HALVINGS = 10
_LEAST_SHARE = 1 / 16
_SLACK = 0.1  # loess need not lower the deviance, so a step may raise it by this share


def backfitted(problem: Problem, best: Iterate, nonlinear: Array, smoother: Array, hessian: Array) -> Iterate:
    """Solve the backfitting equations by Newton's method, from a penalised optimum. The arrays are D, K and M."""
    total_penalty = best.surrogate.criterion.penalty.at(best.log_sp)
    model, shift = best.surrogate.model, np.zeros(len(nonlinear))
    mismatch = np.eye(len(smoother)) - smoother @ hessian
    share, last_decrement = 1.0, np.inf
    for _ in range(pirls.MAX_STEPS):
        before = _shifted(model, nonlinear.T @ shift, total_penalty)
        moves = before.factor.solve(nonlinear.T)
        moves = before.face.project(moves) if before.face else moves
        error = smoother @ shift + mismatch @ (nonlinear @ before.coefficients)
        shift = shift - np.linalg.solve(smoother + mismatch @ (nonlinear @ moves), error)
        solution = _shifted(model, nonlinear.T @ shift, total_penalty)
        if pirls.remaining_error(problem, solution, None) <= _TOLERANCE:
            surrogate = replace(best.surrogate, model=solution.model)
            return replace(best, surrogate=surrogate, shift=nonlinear.T @ shift)
        is_swinging = solution.decrement >= last_decrement
        share = max(share / 2, _LEAST_SHARE) if is_swinging else min(1.25 * share, 1.0)
        last_decrement = solution.decrement
        moved = _after_step(problem, solution.model, share * solution.step)
        if moved is None:
            break
        model = moved
    return replace(best, failure="backfitting of lo()")


def _shifted(model: Quadratic, shift: Array, total_penalty: TotalPenalty) -> Solution:
    return pirls.damped(replace(model, score=model.score + shift), total_penalty)


def _after_step(problem: Problem, model: Quadratic, step: Array) -> Quadratic | None:
    """Return the working model after as much of Newton's step as the last model can be trusted for."""
    allowed = model.deviance + _SLACK * (
        abs(model.deviance) + problem.totals.rows * (problem.family.scale or 0)
    )
    for halvings in range(_MAX_HALVINGS):
        moved = problem.quadratic(model.coefficients + step / 2**halvings)
        if problem.linear or moved.deviance <= allowed:
            return moved
    return None
