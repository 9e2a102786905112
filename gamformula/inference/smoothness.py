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
from scipy import linalg, special

from gamformula.design.terms import Design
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
    """The posterior of the factor that multiplies one part of the penalty, on the grid of a `Line`.

    `best_gain` is the most that any factor adds to the marginal log-likelihood.
    """

    line: Line
    probabilities: Array
    best_gain: float

    @property
    def expected_move(self) -> float:
        """The log of the factor at which the model has its posterior mean edf."""
        lost_edf = -self.line.edf_change
        return float(np.interp(self.probabilities @ lost_edf, lost_edf, _LOG_FACTORS))


def band_covariance(posterior: Posterior, design: Design) -> Symmetric:
    """Return the covariance with each smoothing parameter where its term has the posterior mean edf.

    No parameter is raised. Bands stay centred on the fit, so the square of its distance from that rougher fit is added.
    """
    if not (len(posterior.log_sp) and posterior.scale > 0):
        return posterior.covariance
    try:
        log_sp = _expected_log_sp(posterior, design)
        if (log_sp == posterior.log_sp).all():
            return posterior.covariance
        rougher = replace(posterior, log_sp=log_sp)
        move = rougher.inverse @ (posterior.hessian @ posterior.coefficients) - posterior.coefficients
        return rougher.covariance.plus_product(move[:, None], move[:, None])
    except NotPositiveDefinite:  # a likelihood that is not concave has no optimum under a weaker penalty
        return posterior.covariance


def _expected_log_sp(posterior: Posterior, design: Design) -> Array:
    """Lower each parameter to where the model has its posterior mean edf, alone or with the rest of its term's."""
    start, logarithmic = responsive_log_sp(posterior), posterior.penalty.logarithmic
    solution = working_solution(posterior, start)
    log_sp = posterior.log_sp.copy()
    for j in np.flatnonzero(logarithmic).tolist():
        if part := solution.total_penalty.multiple(j, LARGEST_RANK):
            log_sp[j] = min(log_sp[j], start[j] + doubt_of(solution, part, posterior.scale).expected_move)

    of_terms = np.array([parameters_of(posterior, design.internal(term)) for term in design.smooths])
    for together in np.unique(of_terms.reshape(-1, len(start)), axis=0):
        if together.sum() > 1 and logarithmic[together].all():
            log_sp = np.minimum(log_sp, _in_balance(posterior, design, together))
    return log_sp


def _in_balance(posterior: Posterior, design: Design, together: Array) -> Array:
    """Return the expected smoothness with a term's parameters moving as one, if by AIC that suits the data as well.

    Penalties that overlap, as an adaptive smooth's do, can each keep a term stiff however low the others go.
    """
    balanced = np.where(together, posterior.penalty.ranges(posterior.information).middle, posterior.log_sp)
    solution = working_solution(posterior, balanced)
    whole = whole_terms(solution, posterior, design, together)
    if whole is None:
        return posterior.log_sp
    doubt = doubt_of(solution, whole, posterior.scale)
    at_fit = _marginal_loglik(working_solution(posterior, posterior.log_sp), posterior.scale)
    loss = at_fit - _marginal_loglik(solution, posterior.scale) - doubt.best_gain
    return balanced + together * doubt.expected_move if loss < together.sum() - 1 else posterior.log_sp


def _marginal_loglik(solution: Solution, scale: float) -> float:
    complexity = solution.factor.log_determinant - solution.total_penalty.log_determinant().value
    return -(solution.penalised_deviance / scale + complexity) / 2


def parameters_of(posterior: Posterior, own: slice) -> Array:
    """Mark the estimated parameters that act on one term."""
    if not len(posterior.log_sp):
        return np.zeros(0, dtype=bool)
    probe = np.zeros(len(posterior.coefficients))
    probe[own] = np.sqrt(np.arange(2, 2 + own.stop - own.start))
    return posterior.total_penalty.derivative_products(probe).any(axis=0)


def whole_terms(
    solution: Solution, posterior: Posterior, design: Design, parameters: Array
) -> Multiple | None:
    """Return all the penalty on the terms that some parameters act on, unless those are too large."""
    spans = sorted(map(design.internal, design.smooths), key=lambda own: own.start)
    linked = [own for own in spans if (parameters_of(posterior, own) & parameters).any()]
    places = np.concatenate([np.arange(own.start, own.stop) for own in linked])
    if len(places) > LARGEST_RANK:
        return None
    root = linalg.block_diag(*(solution.total_penalty.root(own) for own in linked))
    return Multiple(places, root, np.ones(posterior.penalty.penalised[places].sum()))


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
    misfit_change = line.penalised_deviance - solution.penalised_deviance
    gains = -(misfit_change / scale + line.log_determinant_change(solution.inverse)) / 2
    log_prior = np.log(np.maximum(line.governed_edf, 1e-300)) / 2
    return Doubt(line, special.softmax(gains / copies + log_prior), float(gains.max()))
