"""Fit a working correlation to a family that is not Gaussian, by penalised quasi-likelihood.

The smoothing parameters and the correlation are estimated on the Gaussian model of the pseudodata. That gives new
pseudodata, and so on until the coefficients stop moving (Breslow and Clayton 1993). No one criterion is minimised.
"""

from dataclasses import replace

import numpy as np

from gamformula.data.base import Data
from gamformula.design.terms import Design
from gamformula.errors import DataError
from gamformula.fit import pirls
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.criteria import Criterion
from gamformula.fit.descent import Descent
from gamformula.fit.factory import make_problem
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.profile import descent_for
from gamformula.fit.search import search
from gamformula.formula.recipe import Recipe
from gamformula.inference.posterior import Posterior
from gamformula.inference.separation import separation_notes
from gamformula.inference.statistics import RowSums
from gamformula.linalg import Array

_MAX_ROUNDS, _MAX_HALVINGS = 100, 30
_TOLERANCE = 1e-8  # the squared length of the last step, in standard errors
_LEAST_SHARE = 1 / 16


def fit_working_model(
    problem: CorrelatedProblem, criterion: Criterion, design: Design, data: Data, recipe: Recipe
) -> tuple[CorrelatedProblem, Iterate]:
    """Return the last working model and its optimum. The `criterion` is that of a Gaussian model."""
    independent = make_problem(problem.shards, problem.family, problem.to_columns, problem.totals)
    coefficients = _independent_fit(independent, design, data, recipe)
    best: Iterate | None = None
    share, last_length = 1.0, np.inf
    for rounds in range(1, _MAX_ROUNDS + 1):
        working = problem.relinearised(coefficients)
        best = _optimum(descent_for(working, criterion), coefficients, best)
        step = best.coefficients - coefficients
        length = _squared_length(step, best, criterion)
        if length < _TOLERANCE or not np.isfinite(best.value):
            return working, replace(best, rounds=rounds)
        if length >= last_length:  # the rounds may be swinging about the solution
            share = max(share / 2, _LEAST_SHARE)
        last_length = length
        coefficients = _within_range(independent, coefficients, share * step)
    assert best
    return working, replace(best, rounds=rounds, failure="working model")


def _independent_fit(problem: Problem, design: Design, data: Data, recipe: Recipe) -> Array:
    """Return a moderately smooth fit to start from. Refuse separation, which leaves no pseudodata."""
    start = problem.start(design.penalty.size)
    log_sp = design.penalty.ranges(start.information).middle
    total_penalty = design.penalty.at(log_sp)
    model, _ = pirls.converge(problem, pirls.first_model(problem, start, total_penalty), total_penalty, 1e-10)
    if RowSums.of(problem, model.coefficients, keep=False).perfect:
        information = pirls.damped(model, total_penalty).model.information
        posterior = Posterior(model.coefficients, information, design.penalty, log_sp, 1.0)
        for note in separation_notes(problem, data, design, posterior, recipe):
            raise DataError(
                f"{note.partition('. The ')[0]}. A working correlation needs finite estimates, so leave those "
                "rows out, merge levels or simplify the model."
            )
    return model.coefficients


def _optimum(descent: Descent, coefficients: Array, previous: Iterate | None) -> Iterate:
    """Search a working model in full, or else descend from the optimum of the `previous` one."""
    if previous is None:
        return search(descent, descent.problem.quadratic(coefficients))
    model = descent.problem.with_parameters(previous.parameters).quadratic(coefficients)
    return descent.local_optimum(descent.run_pirls(previous.x, model, 0.0))


def _squared_length(step: Array, best: Iterate, criterion: Criterion) -> float:
    model = best.surrogate.model
    scale = criterion.scale or model.deviance / criterion.totals.rows
    return float(max(step @ (model.information @ step) - model.resolution, 0) / np.float64(scale))


def _within_range(problem: Problem, coefficients: Array, step: Array) -> Array:
    """Take as much of a step as keeps every mean within the family's range."""
    for _ in range(_MAX_HALVINGS):
        if np.isfinite(problem.deviance(coefficients + step)):
            return coefficients + step
        step = step / 2
    return coefficients
