"""Which passes over the rows can be spared when there are many for every coefficient.

Under a link without units, a move of δ in a linear predictor changes that row's weight by a share of at
most about δ. And a change of one standard error in the coefficients moves no linear predictor by more
than the largest standard error among the rows. With many rows that is small, so the deviance is all but
quadratic. A rare level or a lone outlying row raises it, and so turns these shortcuts off.
"""

import numpy as np

from gamformula.fit.criteria import Criterion
from gamformula.fit.problem import Problem
from gamformula.fit.solution import Solution
from gamformula.fit.surrogate import Surrogate

# The last Newton step need not be checked if it moves no linear predictor by over LAST_MOVE, and leaves
# an error of under _LAST_ERROR standard errors.
LAST_MOVE, _LAST_ERROR = 0.02, 0.005
_STALE_ERROR = 0.02  # standard errors, by a bound that is some ten times too cautious
_QUADRATIC_VARIANCE = 0.005


def applies(criterion: Criterion) -> bool:
    """Tell whether the bounds here hold for a criterion and its family."""
    return criterion.name == "REML" and criterion.family.link.name in ("log", "logit", "probit", "cloglog")


def _scale(surrogate: Surrogate) -> float:
    return surrogate.criterion.scale or surrogate.model.deviance / surrogate.criterion.totals.rows


def _variance(surrogate: Surrogate) -> float:
    """Return the largest variance of a row's linear predictor; infinity if that tells nothing."""
    if not (surrogate.curvature and applies(surrogate.criterion)):
        return np.inf
    return surrogate.curvature.largest_variance * _scale(surrogate)


def safe_decrement(surrogate: Surrogate) -> float:
    """Return how much a last step may promise and surely need no check."""
    # A step of decrement d moves a predictor by at most sqrt(d * variance), and errs by half that times sqrt(d).
    variance = _variance(surrogate)
    return float(min(LAST_MOVE**2 / variance, 2 * _LAST_ERROR / np.sqrt(variance), 1))


def is_short(problem: Problem, solution: Solution, decrement: float) -> bool:
    """Tell whether a step needs no check, from how far it really moves the rows. That takes a cheap pass."""
    return problem.largest_move(solution.step) <= min(LAST_MOVE, 2 * _LAST_ERROR / np.sqrt(decrement))


def is_quadratic(surrogate: Surrogate) -> bool:
    """Tell whether the surrogate's Hessian can stand for the criterion's."""
    return _variance(surrogate) < _QUADRATIC_VARIANCE and _knows_parameters(surrogate)


def _knows_parameters(surrogate: Surrogate) -> bool:
    """Tell whether any parameters of the family are so well determined that their effect on the weights is moot.

    The surrogate lacks the complexity's second derivatives in them. Those are of the order of the number of
    coefficients, while the deviance's grow with the rows.
    """
    derivatives = surrogate.curvature and surrogate.curvature.parameter_derivatives
    if derivatives is None:
        return not len(surrogate.parameters)
    if not np.isfinite(derivatives.hessian).all():
        return False
    precision = np.linalg.eigvalsh(derivatives.hessian)[0] / (2 * _scale(surrogate))
    return bool(len(surrogate.model.score) < _QUADRATIC_VARIANCE * precision)


def measure_at_once(problem: Problem, criterion: Criterion, before: Solution) -> Surrogate:
    """Measure a surrogate at a solution in one pass, by taking the leverages from the model that gave it.

    If the weights have moved too far for that, the surrogate has no `curvature`. The matrices must be dense.
    """
    model, curvature = problem.quadratic_and_curvature(before.coefficients, before.inverse)
    surrogate = Surrogate(criterion, model, problem.family.parameters, None, curvature)
    change = before.inverse @ (model.information - before.model.information).toarray()
    # By Cauchy and Schwarz, this bounds the error that the stale leverages cause in the fit.
    error = np.sqrt(np.abs(np.sum(change * change.T)) * _variance(surrogate)) / 2
    return surrogate if error <= _STALE_ERROR else Surrogate(criterion, model, problem.family.parameters)
