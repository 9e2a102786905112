"""The criterion's true Hessian in the log smoothing parameters and the problem's own.

The surrogate has the true gradient but not the true curvature, as it leaves out how the weights bend.
The difference is found by differencing exact gradients, at two passes over the rows for each parameter. For a
linear problem it was measured with the surrogate, and needs no rows.
"""

import numpy as np

from gamformula.fit import large_sample
from gamformula.fit.problem import Problem
from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array, NotPositiveDefinite

_STEP = 0.01
LEVELLED_OFF = 1e-4  # a second derivative; it makes a parameter's standard error 100


def true_hessian(problem: Problem, surrogate: Surrogate, x: Array) -> Array:
    """Return the Hessian at an optimum.

    A parameter that has run off to a limit, as when a smooth is a line, no longer interacts with the others.
    What is computed for it is rounding error, which its vast variance would pass on to them, so it is cut loose.
    """
    hessian = surrogate(x).hessian + hessian_correction(problem, surrogate, x)
    levelled_off = np.abs(hessian.diagonal()) < LEVELLED_OFF
    either = levelled_off | levelled_off[:, None]
    return np.where(either, np.diag(np.abs(hessian.diagonal())), hessian)


def hessian_correction(problem: Problem, surrogate: Surrogate, x: Array) -> Array:
    """Return the true Hessian less the surrogate's."""
    size = len(x)
    correction = np.zeros((size, size))
    count = size - len(surrogate.parameters)
    if surrogate.curvature and surrogate.curvature.second_order is not None:
        # All that the surrogate lacks is these derivatives of the complexity, of which a likelihood takes half.
        correction[:, count:] = surrogate.curvature.second_order / 2
        correction[count:] = correction[:, count:].T.copy()
        return correction
    if problem.linear or large_sample.is_quadratic(surrogate):
        return correction
    last_step = surrogate.solve(x).step

    def gradient_gap(moved: Array) -> Array:
        """Return the true gradient less the surrogate's; NaN where there is none."""
        nearby = problem.with_parameters(moved[count:])
        try:
            solution = surrogate.solve(moved)
            model = nearby.quadratic(solution.coefficients - last_step)
            fresh = Surrogate.measure(nearby, surrogate.criterion, model, solution.total_penalty)(moved)
        except NotPositiveDefinite:
            return np.full(size, np.nan)
        if not np.isfinite(fresh.value):
            return np.full(size, np.nan)
        return fresh.gradient - surrogate(moved).gradient

    # A penalty that has levelled off does not move the weights, so it needs no correction.
    moving = np.abs(surrogate(x).hessian.diagonal()) >= LEVELLED_OFF
    moving[count:] = True
    if not moving.any():
        return correction
    # The search's last step leaves a gap at x itself. It is small, but not beside the effect of _STEP.
    here = np.nan_to_num(gradient_gap(x))
    gaps = np.array([gradient_gap(moved) for moved in x + _STEP * np.eye(size)[moving]])
    correction[np.ix_(moving, moving)] = np.nan_to_num(gaps - here)[:, moving] / _STEP
    return (correction + correction.T) / 2
