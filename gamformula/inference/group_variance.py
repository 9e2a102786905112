"""How uncertain the variance of a random term is, and what that does to the values of a new group.

The variance is the fitted one times an unknown multiplier, with the posterior that `smoothness` derives. A new
group's value is then a mixture of normals. For G clearly distinct groups that is Student's t on G − 1 degrees of
freedom, and it keeps some spread where the variance is estimated to be zero.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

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


def group_variance(posterior: Posterior, own: slice) -> GroupVariance:
    """Weigh the multiples of one term's covariance. A given `sp`, or very many coefficients, leave no doubt."""
    known = GroupVariance(posterior, np.ones(1), np.ones(1))
    if own.stop - own.start > LARGEST_RANK or not posterior.scale > 0:
        return known
    variances = _estimated_variances(posterior, own)
    if not variances:
        return known
    log_sp = responsive_log_sp(posterior)
    try:
        solution = working_solution(posterior, log_sp)
    except NotPositiveDefinite:
        return known
    shares = np.ones(posterior.penalty.penalised[own].sum())
    whole_term = Multiple(np.arange(own.start, own.stop), solution.total_penalty.root(own), shares)
    line, probabilities = doubt_of(solution, whole_term, posterior.scale, copies=variances)
    multipliers = 1 / line.factors
    median = multipliers[np.searchsorted(np.cumsum(probabilities), 0.5)]
    capped = np.minimum(multipliers, _LARGEST_MULTIPLIER * median)
    return GroupVariance(replace(posterior, log_sp=log_sp), capped, probabilities)


def _estimated_variances(posterior: Posterior, own: slice) -> int:
    """Count the estimated variances of a term's penalty."""
    if not len(posterior.log_sp):
        return 0
    probe = np.zeros(len(posterior.coefficients))
    probe[own] = np.sqrt(np.arange(2, 2 + own.stop - own.start))
    acts_on_term = posterior.total_penalty.derivative_products(probe).any(axis=0)
    return int((acts_on_term & posterior.penalty.components(posterior.log_sp).are_variances).sum())
