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

from gamformula.design.terms import Design, Term
from gamformula.inference.posterior import Posterior
from gamformula.inference.smoothness import (
    LARGEST_RANK,
    doubt_of,
    parameters_of,
    responsive_log_sp,
    whole_terms,
    working_solution,
)
from gamformula.linalg import Array, NotPositiveDefinite

# As a multiple of the median variance. Few groups leave a tail whose draws would swamp any total under a log link.
_LARGEST_MULTIPLIER = 6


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
    own = design.internal(term)
    parameters = parameters_of(posterior, own)
    if not (parameters.any() and posterior.scale > 0 and own.stop - own.start <= LARGEST_RANK):
        return known
    variances = int((parameters & posterior.penalty.components(posterior.log_sp).are_variances).sum())

    log_sp = responsive_log_sp(posterior)
    try:
        solution = working_solution(posterior, log_sp)
    except NotPositiveDefinite:
        return known
    whole = whole_terms(solution, posterior, design, parameters)
    if whole is None:
        return known
    line, probabilities, _ = doubt_of(solution, whole, posterior.scale, copies=variances)
    multipliers = 1 / line.factors
    # The error of the mean over G groups is 1/G of their variance, and so rises with it.
    groups = 1 + line.governed_edf.max() / variances
    multipliers += np.maximum(multipliers - 1, 0) / groups
    median = multipliers[np.searchsorted(np.cumsum(probabilities), 0.5)]
    capped = np.minimum(multipliers, _LARGEST_MULTIPLIER * median)
    return GroupVariance(replace(posterior, log_sp=log_sp), capped, probabilities)
