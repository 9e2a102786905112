"""Choose smoothness again, allowing for clusters, serial correlation or sampling weights.

A criterion that takes the rows as independent and equally informative reads some of their noise as signal. If a term's
noise has d times the variance that the model gives it, then its coefficients over √d have just the model's. So the
criterion is minimised on the working model with each term scaled in that way. That is `gamma` = d for the term alone.
"""

from dataclasses import replace

import numpy as np

from gamformula.data.base import Data
from gamformula.design.terms import Design
from gamformula.fit import newton, pirls
from gamformula.fit.descent import Descent
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.trust_region import TOLERANCE
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator
from gamformula.inference.robust.measure import measure
from gamformula.linalg import Array

_MAX_ROUNDS = 4
_SAME_DF = 0.1


def allow_for_design(
    descent: Descent, best: Iterate, design: Design, data: Data, estimator: Estimator
) -> Iterate:
    """Measure the design effects and choose smoothness by them, in turn. A family's own parameters are held."""
    if best.failure or not descent.count:
        return best
    problem = descent.problem.with_parameters(best.parameters)
    current, edf = best, np.full(descent.penalty.size, np.inf)
    for _ in range(_MAX_ROUNDS):
        posterior = _posterior(problem, current)
        if np.abs(posterior.edf - edf).sum() < _SAME_DF:
            break
        edf = posterior.edf
        sandwich = measure(estimator, problem, data, design, posterior).sandwich
        if current is best and (sandwich.design_effects == 1).all():
            break
        shrinkage = np.ones(len(edf))
        shrinkage[sandwich.places] = sandwich.design_effects**-0.5
        log_sp = _best_when_scaled(descent, current, shrinkage, posterior.scale)
        trial = descent.move(current, np.append(log_sp, best.parameters), TOLERANCE)
        if trial.failure:
            return replace(current, failure="smoothing parameters")
        current = trial
    return replace(current, rounds=best.rounds)


def _posterior(problem: Problem, iterate: Iterate) -> Posterior:
    criterion = iterate.surrogate.criterion
    model = problem.quadratic(iterate.coefficients, expected=problem.family.fisher)
    information = pirls.damped(model, criterion.penalty.at(iterate.log_sp)).model.information
    unit = Posterior(iterate.coefficients, information, criterion.penalty, iterate.log_sp, 1.0)
    residual_df = max(problem.totals.rows - unit.edf.sum(), 1)
    return replace(unit, scale=criterion.scale or model.deviance / residual_df)


def _best_when_scaled(descent: Descent, current: Iterate, shrinkage: Array, scale: float) -> Array:
    """Return the log smoothing parameters that are best for the scaled working model."""
    surrogate = current.surrogate
    model, curvature = surrogate.model, surrogate.curvature
    scaled = replace(
        surrogate,
        criterion=replace(surrogate.criterion, scale=scale),
        model=replace(model, coefficients=shrinkage * model.coefficients, score=shrinkage * model.score),
        parameters=np.zeros(0),
        curvature=curvature and curvature._replace(parameter_derivatives=None),
    )
    ranges = descent.ranges_at(model).including(current.log_sp)
    optima = [
        newton.minimise(scaled, start, ranges.lower, ranges.upper)
        for start in (current.log_sp, ranges.middle)
    ]
    return min(optima, key=lambda optimum: optimum[1])[0]
