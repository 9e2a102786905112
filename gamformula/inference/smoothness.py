"""What the data leave open about each smoothing parameter, and the covariance for bands that follows.

The best smoothing parameter is often infinite, which shrinks a smooth to a line, although the data allow a curve.
The covariance there has no room for one. So bands are drawn at the smoothness that the posterior expects.

Along one log smoothing parameter ρ, with the others held, the working model gives the marginal likelihood in closed
form. The prior has the density √τ(ρ), where τ = tr(S⁻Sⱼ) − tr(H⁻¹Sⱼ) is the edf that the parameter governs. That is
flat in the term's standard deviation where the data cannot tell it from zero, and flat in its logarithm where they
see it clearly. It has no units, and the posterior is proper even for a penalty of rank one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.fit.line import Line
from gamformula.fit.penalty import Multiple
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.solution import Solution
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Symmetric

LARGEST_RANK = 500  # so many coefficients leave little doubt of their variance
_LOG_FACTORS = np.arange(-80, 81) / 4


class Doubt(NamedTuple):
    """The posterior of the factor that multiplies one part of the penalty, on the grid of a `Line`."""

    line: Line
    probabilities: Array


def band_covariance(posterior: Posterior) -> Symmetric:
    """Return the covariance with each smoothing parameter where its term has the posterior mean edf.

    No parameter is raised, so no band is narrower than the fit's own. Bands stay centred on the fit, so the square of
    its distance from that rougher fit is added.
    """
    if not (len(posterior.log_sp) and posterior.scale > 0):
        return posterior.covariance
    try:
        log_sp = np.minimum(_expected_log_sp(posterior), posterior.log_sp)
        if (log_sp == posterior.log_sp).all():
            return posterior.covariance
        rougher = replace(posterior, log_sp=log_sp)
        move = rougher.inverse @ (posterior.hessian @ posterior.coefficients) - posterior.coefficients
        return rougher.covariance.plus_product(move[:, None], move[:, None])
    except NotPositiveDefinite:  # a likelihood that is not concave has no optimum under a weaker penalty
        return posterior.covariance


def _expected_log_sp(posterior: Posterior) -> Array:
    """Return where each parameter gives the model its posterior mean edf."""
    start = responsive_log_sp(posterior)
    solution = working_solution(posterior, start)
    log_sp = posterior.log_sp.copy()
    for j in np.flatnonzero(posterior.penalty.logarithmic).tolist():
        if part := solution.total_penalty.multiple(j, LARGEST_RANK):
            line, probabilities = doubt_of(solution, part, posterior.scale)
            lost_edf = -line.edf_change
            log_sp[j] = start[j] + np.interp(probabilities @ lost_edf, lost_edf, _LOG_FACTORS)
    return log_sp


def responsive_log_sp(posterior: Posterior) -> Array:
    """Bring back any parameter that has gone so far towards infinity that its term no longer shows the data."""
    penalty = posterior.penalty
    stiff = penalty.ranges(posterior.information).stiff
    return np.where(penalty.logarithmic, np.minimum(posterior.log_sp, stiff), posterior.log_sp)


def working_solution(posterior: Posterior, log_sp: Array) -> Solution:
    """Refit the working model with other smoothing parameters. At the fit its score is Sβ̂.

    A term whose noise is d times the model's is scaled by 1/√d, as it was when its smoothness was chosen.
    """
    coefficients = posterior.coefficients.copy()
    if sandwich := posterior.sandwich:
        coefficients[sandwich.places] /= np.sqrt(sandwich.design_effects)
    score = posterior.total_penalty @ coefficients
    model = Quadratic(coefficients, 0.0, score, posterior.information, loss_is_loglik=True)
    return Solution(model, posterior.penalty.at(log_sp))


def doubt_of(solution: Solution, part: Multiple, scale: float, copies: int = 1) -> Doubt:
    """Weigh each multiple of a part. If that stands for several parameters, each has its share of the likelihood."""
    line = Line(solution, part, np.exp(_LOG_FACTORS))
    loglik = -(line.penalised_deviance / scale + line.log_determinant_change(solution.inverse)) / 2
    log_prior = np.log(np.maximum(line.governed_edf, 1e-300)) / 2
    return Doubt(line, special.softmax(loglik / copies + log_prior))
