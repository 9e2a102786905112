"""The variance of random effects that a prediction leaves at zero: those of unseen groups, and excluded ones."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import linalg

from gamformula.design.terms import Design, Term
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array
from gamformula.matrix import Bordered, LowRank


def grouping_keys(design: Design, recipe: Recipe, term: Term) -> list[str]:
    """Return the factors whose levels a term treats as random."""
    needs = design.layout.needs({term.label})
    return [key for key in needs if key in recipe.levels and recipe.uses[key].role in ("group", "random")]


def slope_keys(design: Design, recipe: Recipe) -> list[str]:
    """Return the other variables of random terms. The variance of a random slope depends on them."""
    pairs = ((term, grouping_keys(design, recipe, term)) for term in design.smooths)
    return [
        key
        for term, groups in pairs
        if groups
        for key in design.layout.needs({term.label})
        if key not in groups
    ]


def new_group_spreads(
    design: Design, recipe: Recipe, posterior: Posterior, rows: Rows, wanted: Collection[str]
) -> Array:
    """Return what such effects add to the covariance of each row's linear predictors, shape (n, K, K)."""
    layout = design.layout
    spreads = np.zeros((len(rows), *(max(layout.predictors) + 1,) * 2))
    for term in design.smooths:
        groups = grouping_keys(design, recipe, term)
        new = np.full(len(rows), bool(groups) and term.label not in wanted)
        for key in groups if term.label in wanted else ():
            new |= rows.codes(key) < 0
        if new.any():
            # All levels have the same prior, so the first can stand for a new one.
            own = rows.take(new)
            first = {key: Factor(np.zeros(len(own), dtype=np.intp), recipe.levels[key]) for key in groups}
            own, prior = replace(own, variables={**own.variables, **first}), _prior(design, posterior, term)
            spreads[new] += linear_predictors(layout, own, np.zeros(layout.size), prior, {term.label})[1]
    return spreads


def _prior(design: Design, posterior: Posterior, term: Term) -> Bordered:
    """Return the prior covariance of a term's penalised part, in the layout's columns."""
    strength, covariance, span = posterior.strength, posterior.covariance, design.internal(term)
    head, side, tail = np.zeros_like(covariance.head), None, None
    variances = np.where(strength.diagonal[span] > 0, posterior.scale / strength.diagonal[span], 0)
    if covariance.tail:
        side, blocks = np.zeros_like(covariance.side), np.zeros_like(covariance.tail.blocks)
        if term.source == design.layout.tail:
            blocks = variances.reshape(len(blocks), -1, 1) * np.eye(blocks.shape[1])
        tail = LowRank.of_blocks(blocks)
    if term.source != design.layout.tail:
        head[span, span] = np.diag(variances)
        if strength.dense is not None and strength.dense[span, span].any():
            head[span, span] = posterior.scale * linalg.pinvh(strength.dense[span, span])
    return design.to_columns.congruent(Bordered(head, side, tail))
