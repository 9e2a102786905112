"""Newton's method on the smoothing parameters, and on the coefficients."""

import numpy as np
import pytest
from support import close

import gamformula as gf
from gamformula.fit import newton, pirls
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.fit.taylor import Taylor


def test_a_parameter_reaches_infinity_in_a_few_long_steps():
    visited = []

    def decay(x):
        visited.append(x)
        height = 0.1 * np.exp(-x)
        return Taylor(height[0], -height, np.diag(height))

    value = newton.minimise(decay, np.zeros(1), np.array([-30.0]), np.array([30.0]))[1]
    assert value < 1e-7
    assert len(visited) <= 5  # Newton's own steps, of one each, would take 15


def test_a_saddle_is_left_downhill_and_bounds_hold():
    def saddle(x):
        return Taylor(x[0] ** 2 - x[1] ** 2, np.array([2, -2]) * x, np.diag([2.0, -2.0]))

    found, value = newton.minimise(saddle, np.array([1.0, 0.1]), np.full(2, -3.0), np.full(2, 3.0))
    close(found, [0, 3], atol=1e-6)
    close(value, -9)


@pytest.mark.parametrize("room", [0, 1e-9, 1e-6, 0.1])
def test_a_parameter_just_short_of_its_bound_does_not_stop_the_others(room):
    """Newton's step follows a valley that leaves the box, and so moves the second parameter uphill."""
    hessian, slopes = np.array([[1, 0.99], [0.99, 1]]), np.array([-1.0, -0.5])

    def valley(x):
        return Taylor(x @ (slopes + hessian @ x / 2), slopes + hessian @ x, hessian)

    found, _ = newton.minimise(valley, np.array([-room, 0]), np.full(2, -50.0), np.array([0, 50.0]))
    close(found, [0, 0.5], atol=1e-6)


def test_a_minimum_just_short_of_a_bound_is_found():
    def bowl(x):
        return Taylor(5e3 * (x[0] - 5e-4) ** 2, 1e4 * (x - 5e-4), np.array([[1e4]]))

    found, value = newton.minimise(bowl, np.array([9e-4]), np.zeros(1), np.array([5.0]))
    close([found[0], value], [5e-4, 0], atol=1e-12)


@pytest.mark.parametrize("intercept", [-45.0, -80.0])
def test_pirls_returns_from_where_the_weights_have_vanished(intercept):
    """Newton's step is then about exp(-intercept), which is too long for halving alone."""
    fit = gf.glm("y ~ 1", {"y": [2, 3, 4, 7]}, "poisson")
    problem, best = fit._state.resumable.problem(fit._model), fit._model.posterior.coefficients
    start = problem.quadratic(best * intercept / np.log(4))
    with np.errstate(over="ignore", invalid="ignore"):
        model, solution = pirls.converge(problem, start, SmoothingPenalty.none(1).at(np.zeros(0)), 1e-12)
    assert solution.model is model
    close(model.coefficients, best)
