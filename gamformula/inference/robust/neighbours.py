"""A robust covariance for rows that are correlated within the neighbourhoods of cross-validation.

Where the Hessian is the identity, let B be the variance of the score that the neighbourhoods show, and M the model's.
B follows local changes in the noise, but rests on few neighbourhoods in any one direction, and bands made from it
alone cover too little. So it is averaged with √D·M·√D, where D holds each term's ratio of their traces.
"""

import numpy as np

from gamformula.design.terms import Design
from gamformula.fit.ncv import CrossValidation, Neighbourhoods
from gamformula.fit.problem import Problem
from gamformula.inference.posterior import Posterior
from gamformula.inference.sandwich import Sandwich
from gamformula.linalg import Array, Cholesky, eigh, triangular_inverse


def neighbourhood_sandwich(
    problem: Problem, neighbourhoods: Neighbourhoods, design: Design, posterior: Posterior
) -> Sandwich:
    """Measure the covariance, in one pass over the neighbourhoods."""
    # A triangular root keeps the terms apart: each has the coordinates of what it adds to the earlier ones.
    lower = Cholesky(posterior.hessian.toarray()).lower
    root = triangular_inverse(lower.T)
    modelled = root.T @ (posterior.information @ root)
    criterion = CrossValidation(problem, neighbourhoods, gamma=1.0)
    values, vectors = eigh(criterion.score_variance(root, posterior.coefficients) / posterior.scale)
    observed = (vectors * values.clip(0)) @ vectors.T

    ratios = _ratios(design, observed.diagonal(), modelled.diagonal())
    pooled = np.sqrt(np.outer(ratios, ratios)) * modelled
    excess = lower @ ((observed + pooled) / 2 - modelled) @ lower.T
    design_effects = np.ones(len(ratios))
    for term in design.smooths:
        if not design.is_random(term):
            design_effects[design.internal(term)] = ratios[design.internal(term)]
    return Sandwich(np.arange(len(ratios)), (excess + excess.T) / 2, design_effects)


def _ratios(design: Design, observed: Array, modelled: Array) -> Array:
    """Return the observed variance over the model's, for each smooth and each other coefficient: at least one."""
    observed, modelled = observed.copy(), modelled.copy()
    for own in (design.internal(term) for term in design.smooths):
        observed[own], modelled[own] = observed[own].sum(), modelled[own].sum()
    return np.where(modelled > 0, np.maximum(observed / modelled, 1), 1)
