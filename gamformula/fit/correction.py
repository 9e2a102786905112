"""Corrections to the surrogate's curvature. They speed the descent, and do not move the point where it ends."""

import numpy as np

from gamformula.fit import newton
from gamformula.fit.criteria import Laplace
from gamformula.fit.iterate import Iterate
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array


def estimated_correction(iterate: Iterate) -> Array | None:
    """Estimate what the surrogate's Hessian lacks in the problem's parameters θ, if the criterion is a likelihood.

    θ mostly scales the information I, at the rate a = tr(M·∂I/∂θ) / tr(M·I). To the complexity, that is the same as
    lowering every log smoothing parameter at that rate. What it leaves is the bend of the scale's logarithm.
    """
    surrogate, count = iterate.surrogate, len(iterate.log_sp)
    criterion, curvature = surrogate.criterion, surrogate.curvature
    if not (curvature and isinstance(criterion, Laplace)):
        return None
    solution = surrogate.solve(iterate.x)
    # M inverts I + S among the coefficients that are integrated over, so tr(M·I) is their number less tr(M·S).
    integrated = criterion.penalty.size if criterion.restricted else criterion.penalty.penalised.sum()
    trace = integrated - solution.total_penalty.trace(criterion.sensitivity(solution))
    if not trace > 0:
        return None
    rates, logarithmic = curvature.parameters / trace, criterion.penalty.logarithmic
    with_smoothing = criterion.complexity(solution).hessian @ logarithmic
    correction = np.zeros((len(iterate.x), len(iterate.x)))
    correction[:count, count:] = -with_smoothing[:, None] * rates
    correction[count:, :count] = correction[:count, count:].T
    bends = curvature.parameter_bends - trace * rates**2
    correction[count:, count:] = np.diag(bends) + (logarithmic @ with_smoothing) * rates[:, None] * rates
    return correction / 2


def corrected(iterate: Iterate, correction: Array) -> newton.Objective:
    """Add to the surrogate a function with this Hessian, which is level at the iterate.

    It is a quadratic in u = 2·tanh(step / 2), since the effect of a smoothing parameter levels off.
    """

    def function(x: Array) -> Taylor:
        half = np.tanh((x - iterate.x) / 2)
        slopes, by_u = 1 - half * half, 2 * correction @ half
        gradient = slopes * by_u
        hessian = correction * slopes * slopes[:, None] - np.diag(gradient * half)
        return iterate.surrogate(x).plus(Taylor(by_u @ half, gradient, hessian))

    return function
