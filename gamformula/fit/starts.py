"""The first iterate of a search: from the family's own starting values, or from a pilot fit."""

import numpy as np

from gamformula.fit import large_sample, newton, pirls
from gamformula.fit.descent import Descent
from gamformula.fit.iterate import Iterate
from gamformula.fit.penalty import TotalPenalty
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.ranges import Ranges
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, eigh

_SMOOTHER = (0, 3, 6, 12, 24)  # shifts of the log smoothing parameters to try in turn
_FIRST_ORDER_STEPS, _LONGEST_FIRST_ORDER_STEP = 3, 3.0
_PARAMETER_STEPS, _LONGEST_PARAMETER_STEP = 6, 0.7
_CLEAR_FALL = 1.0  # in the loss
_ROWS_EACH = 4  # for each coefficient; with fewer, a first fit understates the spread


def from_scratch(descent: Descent, start: Quadratic) -> Iterate:
    """Start from the family's own working model, where half of each term is shrunk.

    A rough descent goes straight to the smoothness that suits the next working model, which saves it a pass.
    """
    ranges = descent.ranges_at(start)
    model = pirls.first_model(descent.problem, start, descent.penalty.at(ranges.middle))
    log_sp = best_for(descent, model) if descent.rough else ranges.middle
    if descent.problem.linear and not model.information.has_corners:
        for _ in range(_FIRST_ORDER_STEPS):
            log_sp = _fellner_schall(descent, model, log_sp)
    parameters = descent.problem.parameters
    has_rows_to_spare = descent.problem.totals.rows >= _ROWS_EACH * descent.penalty.size
    if len(parameters) and has_rows_to_spare and not descent.problem.linear:
        parameters, model = _with_suited_parameters(descent.problem, model, descent.penalty.at(log_sp))
    return _smooth_enough(descent, ranges, log_sp, parameters, model)


def _with_suited_parameters(
    problem: Problem, model: Quadratic, total_penalty: TotalPenalty
) -> tuple[Array, Quadratic]:
    """Take a step of PIRLS, and suit the family's parameters to that fit. Return them with the working model there."""
    coefficients = pirls.damped(model, total_penalty).coefficients
    loss = problem.loss_in_parameters(coefficients)
    rise = loss.value + total_penalty.roughness(coefficients) - pirls.penalised_deviance(model, total_penalty)
    if not rise < _CLEAR_FALL:
        return problem.parameters, model
    suited = _suited(problem, coefficients, loss)
    moved = suited.quadratic(coefficients)
    return (suited.parameters, moved) if np.isfinite(moved.deviance) else (problem.parameters, model)


def _suited(problem: Problem, coefficients: Array, loss: Taylor) -> Problem:
    """Move the family's parameters towards the best for some coefficients, at which the `loss` was expanded.

    Their own starts know nothing of the covariates, and these Newton steps cost far less than rounds of the search.
    Only clear gains are taken, so that a first fit that is too close cannot drive a parameter to a plateau.
    """
    least, most = problem.parameter_bounds()
    for _ in range(_PARAMETER_STEPS):
        if not np.isfinite(loss.hessian).all():
            break
        values, vectors = eigh(loss.hessian)
        step = -vectors @ (loss.gradient @ vectors / np.maximum(np.abs(values), 1e-6))
        length = np.abs(step).max()
        target = (problem.parameters + step / max(length / _LONGEST_PARAMETER_STEP, 1)).clip(least, most)
        if not loss.gradient @ (problem.parameters - target) / 2 > _CLEAR_FALL:
            break
        trial = problem.with_parameters(target)
        if length <= _LONGEST_PARAMETER_STEP:
            return trial
        found = trial.loss_in_parameters(coefficients)
        if not found.value < loss.value:
            break
        problem, loss = trial, found
    return problem


def _fellner_schall(descent: Descent, model: Quadratic, log_sp: Array) -> Array:
    """Move the parameters of linked large terms, for which second derivatives are dear, without those.

    Each λⱼ is multiplied by φ·(tr(S⁻Sⱼ) − tr(H⁻¹Sⱼ)) / β̂ᵀSⱼβ̂ (Wood and Fasiolo 2017).
    """
    total_penalty = descent.penalty.at(log_sp)
    solution = pirls.damped(model, total_penalty)
    freedom = total_penalty.log_determinant().gradient - total_penalty.derivative_traces(solution.inverse)[0]
    products = total_penalty.derivative_products(solution.coefficients)
    scale = descent.criterion.scale or solution.penalised_deviance / descent.problem.totals.rows
    steps = np.log(scale * freedom / (solution.coefficients @ products))
    is_large = products[model.information.dense_size :].any(axis=0)
    moving = is_large & descent.penalty.logarithmic & np.isfinite(steps)
    return log_sp + np.where(moving, steps.clip(-_LONGEST_FIRST_ORDER_STEP, _LONGEST_FIRST_ORDER_STEP), 0)


def from_pilot(descent: Descent, start: Quadratic, pilot: Pilot) -> Iterate:
    """Start from the working model at a pilot fit, unless all the rows show that to be far out."""
    problem, criterion = descent.problem, descent.criterion
    log_sp = best_for(descent, start)
    before = pirls.damped(start, descent.penalty.at(log_sp))
    surrogate = None
    if descent.count and large_sample.applies(criterion) and start.information.is_dense:
        surrogate = large_sample.measure_at_once(problem, criterion, before)
    model = surrogate.model if surrogate else problem.quadratic(before.coefficients)

    # From a pilot that misjudged a rare level or a tail, it can be hundreds of steps back.
    leeway = max(abs(pilot.mean_deviance), problem.family.scale or 0)
    borne_out = model.deviance / problem.totals.rows <= pilot.mean_deviance + leeway
    if not borne_out or pirls.overshot(problem, before, model):
        return from_scratch(descent, problem.start(len(start.score)))

    if surrogate and surrogate.curvature:
        iterate = descent.evaluate(np.append(log_sp, problem.parameters), surrogate)
        if iterate.error <= 1:
            return iterate
    return _smooth_enough(descent, descent.ranges_at(model), log_sp, problem.parameters, model)


def best_for(descent: Descent, model: Quadratic) -> Array:
    """Return the log smoothing parameters that are best for a working model, with its weights held fixed."""
    ranges = descent.ranges_at(model)
    if not descent.count:
        return ranges.middle
    surrogate = Surrogate(descent.criterion, model, np.zeros(0))
    return newton.minimise(surrogate, ranges.middle, ranges.lower, ranges.upper)[0]


def _smooth_enough(
    descent: Descent, ranges: Ranges, log_sp: Array, parameters: Array, model: Quadratic
) -> Iterate:
    """Run PIRLS at some smoothing parameters, or at larger ones if the criterion has no value there."""
    for shift in _SMOOTHER if descent.count else (0,):
        smoother = log_sp + shift * descent.penalty.logarithmic
        x = np.concatenate((np.minimum(smoother, ranges.upper), parameters))
        iterate = descent.run_pirls(x, model, 1.0)
        if np.isfinite(iterate.value) and not iterate.failure:
            break
    return iterate
