"""A robust covariance for rows that are correlated within the neighbourhoods of cross-validation.

Where the Hessian is the identity, let B be the variance of the score that the neighbourhoods show, and M the model's.
B follows local changes in the noise, but rests on few neighbourhoods in any one direction, and bands made from it
alone cover too little. So it is averaged with √D·M·√D, where D holds each term's ratio of their traces. Rows that
are never predicted have only the second.
"""

import numpy as np

from gamformula.design.terms import Design
from gamformula.fit.ncv import CrossValidation, Neighbourhoods
from gamformula.fit.problem import Problem
from gamformula.inference.posterior import Posterior
from gamformula.inference.sandwich import Sandwich
from gamformula.linalg import Array, Cholesky, eigh, triangular_inverse

_UNINFORMED = 1e-12


def neighbourhood_sandwich(
    problem: Problem, neighbourhoods: Neighbourhoods, design: Design, posterior: Posterior
) -> tuple[Sandwich, float]:
    """Measure the covariance, in one pass over the neighbourhoods. Also return its degrees of freedom."""
    # A triangular root keeps the terms apart: each has the coordinates of what it adds to the earlier ones.
    lower = Cholesky(posterior.hessian.toarray()).lower
    root = triangular_inverse(lower.T)
    modelled = root.T @ (posterior.information @ root)
    criterion = CrossValidation(problem, neighbourhoods, gamma=1.0)
    total, own, unpredicted = criterion.score_variance(root, posterior.coefficients)
    # A neighbourhood that reaches to one side shows half of a row's covariances.
    both_sides = own + (total - own) * 2 / (1 + neighbourhoods.reciprocity)
    values, vectors = eigh(both_sides / posterior.scale)
    observed = (vectors * values.clip(0)) @ vectors.T

    ratios = _ratios(design, observed.diagonal(), (modelled - unpredicted).diagonal())
    scalings = np.sqrt(np.outer(ratios, ratios))
    observed, pooled = observed + scalings * unpredicted, scalings * modelled
    excess = lower @ ((observed + pooled) / 2 - modelled) @ lower.T
    design_effects = np.ones(len(ratios))
    for term in design.smooths:
        if not design.is_random(term):
            design_effects[design.internal(term)] = ratios[design.internal(term)]
    sandwich = Sandwich(np.arange(len(ratios)), (excess + excess.T) / 2, design_effects)
    return sandwich, _degrees_of_freedom(neighbourhoods, ratios.max(initial=1))


def _degrees_of_freedom(neighbourhoods: Neighbourhoods, ratio: float) -> float:
    """Return Satterthwaite's, for a variance that is the model's plus an excess measured on G separate neighbourhoods.

    The excess is the share 1 − 1 / ratio of it, and has G − 2 degrees of freedom in a comparison between those.
    """
    sizes = np.diff(neighbourhoods.dropped.indptr)
    separate = len(np.unique(neighbourhoods.dropped.indices)) / sizes[sizes > 0].mean()
    return max(separate - 2, 1) / (1 - 1 / ratio) ** 2 if ratio > 1 else np.inf


def _ratios(design: Design, observed: Array, modelled: Array) -> Array:
    """Return the observed variance over the model's, for each smooth and each other coefficient: at least one."""
    observed, modelled = observed.copy(), modelled.copy()
    for own in (design.internal(term) for term in design.smooths):
        observed[own], modelled[own] = observed[own].sum(), modelled[own].sum()
    return np.where(modelled > _UNINFORMED, np.maximum(observed / modelled, 1), 1)
