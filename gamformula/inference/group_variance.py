"""How uncertain the variance of a random term is, and what that does to the values of a new group.

The variance is the fitted one times an unknown multiplier, with the posterior that `smoothness` derives. A new
group's value is then a mixture of normals. For G clearly distinct groups that is Student's t on G − 1 degrees of
freedom, and it keeps some spread where the variance is estimated to be zero.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy import linalg, special

from gamformula.design.terms import Design, Term
from gamformula.fit.penalty import Multiple
from gamformula.inference.posterior import Posterior
from gamformula.inference.smoothness import LARGEST_RANK, doubt_of, responsive_log_sp, working_solution
from gamformula.linalg import Array, NotPositiveDefinite

# As a multiple of the median variance. Two or three groups leave a tail from which draws would overflow a log link.
_LARGEST_MULTIPLIER = 50


class GroupVariance(NamedTuple):
    """A term's variance is its prior variance in `reference` times one of `multipliers`, with these probabilities."""

    reference: Posterior
    multipliers: Array
    probabilities: Array

    def for_interval(self, multiple: float) -> float:
        """Return the multiplier whose normal law has the mixture's quantile at so many standard deviations."""
        deviations, tail = np.sqrt(self.multipliers), special.ndtr(-multiple)
        if deviations.min() == deviations.max():
            return float(self.multipliers[0])

        def excess(log_deviation: float) -> float:
            return self.probabilities @ special.ndtr(-multiple * np.exp(log_deviation) / deviations) - tail

        log_ends = np.log([deviations.min() / 2, deviations.max() * 2])
        return float(np.exp(2 * scipy.optimize.brentq(excess, *log_ends)))


def group_variance(posterior: Posterior, design: Design, term: Term) -> GroupVariance:
    """Weigh the multiples of one term's covariance. A given `sp`, or very many coefficients, leave no doubt."""
    known = GroupVariance(posterior, np.ones(1), np.ones(1))
    variances = _variances_of(posterior, design.internal(term))
    if not (variances.any() and posterior.scale > 0):
        return known
    spans = sorted(map(design.internal, design.smooths), key=lambda own: own.start)
    linked = [own for own in spans if (_variances_of(posterior, own) & variances).any()]  # as by an `id`
    places = np.concatenate([np.arange(own.start, own.stop) for own in linked])
    if len(places) > LARGEST_RANK:
        return known

    log_sp = responsive_log_sp(posterior)
    try:
        solution = working_solution(posterior, log_sp)
    except NotPositiveDefinite:
        return known
    root = linalg.block_diag(*(solution.total_penalty.root(own) for own in linked))
    whole = Multiple(places, root, np.ones(posterior.penalty.penalised[places].sum()))
    line, probabilities = doubt_of(solution, whole, posterior.scale, copies=int(variances.sum()))
    multipliers = 1 / line.factors
    # The error of the mean over G groups is 1/G of their variance, and so rises with it.
    groups = 1 + line.governed_edf.max() / variances.sum()
    multipliers += np.maximum(multipliers - 1, 0) / groups
    median = multipliers[np.searchsorted(np.cumsum(probabilities), 0.5)]
    capped = np.minimum(multipliers, _LARGEST_MULTIPLIER * median)
    return GroupVariance(replace(posterior, log_sp=log_sp), capped, probabilities)


def _variances_of(posterior: Posterior, own: slice) -> Array:
    """Mark the estimated parameters that are variances of one term."""
    if not len(posterior.log_sp):
        return np.zeros(0, dtype=bool)
    probe = np.zeros(len(posterior.coefficients))
    probe[own] = np.sqrt(np.arange(2, 2 + own.stop - own.start))
    acts_on_term = posterior.total_penalty.derivative_products(probe).any(axis=0)
    return acts_on_term & posterior.penalty.components(posterior.log_sp).are_variances
