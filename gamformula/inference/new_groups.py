"""The random effects that a prediction leaves at zero: those of unseen groups, and excluded ones."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from gamformula.design.terms import Design, Term
from gamformula.formula.recipe import Recipe
from gamformula.formula.roles import RANDOM_ROLES
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.inference.group_variance import GroupVariance, group_variance
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array, covariance_root
from gamformula.matrix import Symmetric


@dataclass(frozen=True)
class GroupEffect:
    """One random term on the rows for which the fit has no value of it.

    Attributes
    ----------
    predictors : tuple of int
        The linear predictors that it adds to.
    rows, groups : ndarray of int
        The rows' positions, and the number of each one's group.
    loadings : ndarray, shape (rows, normals)
        A row's value is its loadings times its group's independent normals.
    variance : GroupVariance
        The law of the variance of those normals, which all the groups of one draw share.
    """

    predictors: tuple[int, ...]
    rows: Array
    groups: Array
    loadings: Array
    variance: GroupVariance

    def add_draws(self, etas: Array, rng: np.random.Generator) -> None:
        """Add a fresh value for each group to each draw of the linear predictors, shape (draws, n, K)."""
        shape = (self.groups.max() + 1, self.loadings.shape[1])
        variances = rng.choice(self.variance.multipliers, len(etas), p=self.variance.probabilities)
        for eta, variance in zip(etas, variances, strict=True):
            normals = rng.normal(0, np.sqrt(variance), shape)
            values = np.vecdot(self.loadings, normals[self.groups])
            eta[self.rows[:, None], self.predictors] += values[:, None]


def grouping_keys(design: Design, recipe: Recipe, term: Term) -> list[str]:
    """Return the factors whose levels a term treats as random."""
    needs = design.layout.needs({term.label})
    return [key for key in needs if key in recipe.levels and recipe.uses[key].role in RANDOM_ROLES]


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


def new_group_covariance(
    design: Design,
    recipe: Recipe,
    posterior: Posterior,
    rows: Rows,
    wanted: Collection[str],
    multiple: float | None = None,
) -> Array:
    """Return what such effects add to the covariance of each row's linear predictors, shape (n, K, K).

    For an interval of some `multiple` of the standard deviation, that allows for their variances being uncertain.
    """
    layout = design.layout
    eta_covariance = np.zeros((len(rows), *(layout.predictor_count,) * 2))
    for term in design.smooths:
        new = _lacks_effect(design, recipe, term, rows, wanted)
        if new.any():
            own = _as_first_level(design, recipe, term, rows.take(new))
            prior = _prior_for_interval(design, posterior, term, multiple)
            _, added = linear_predictors(layout, own, np.zeros(layout.size), prior, {term.label})
            eta_covariance[new] += added
    return eta_covariance


def new_group_effects(
    design: Design,
    recipe: Recipe,
    posterior: Posterior,
    rows: Rows,
    wanted: Collection[str],
    levels: Callable[[str], Array],
    with_excluded: bool,
) -> list[GroupEffect]:
    """Return such effects in a form that can be drawn from, any excluded terms last.

    `levels` takes a factor's key, and numbers each row's level; -1 is a level that no other row shares.
    """
    terms = [term for term in design.smooths if term.label in wanted]
    if with_excluded:
        terms += [term for term in design.smooths if term.label not in wanted]
    effects = []
    for term in terms:
        places = np.flatnonzero(_lacks_effect(design, recipe, term, rows, wanted))
        if not len(places):
            continue
        codes = np.column_stack([levels(key)[places] for key in grouping_keys(design, recipe, term)])
        own = _as_first_level(design, recipe, term, rows.take(places))
        variance = group_variance(posterior, design, term)
        loadings = _loadings(design, variance.reference, term, own)
        predictors = design.layout.predictors_of(term.source)
        effects.append(GroupEffect(predictors, places, _groups(codes), loadings, variance))
    return effects


def _lacks_effect(design: Design, recipe: Recipe, term: Term, rows: Rows, wanted: Collection[str]) -> Array:
    """Mark the rows for which a prediction leaves a random term at zero."""
    keys = grouping_keys(design, recipe, term)
    if not keys or term.label not in wanted:
        return np.full(len(rows), bool(keys))
    return np.any([rows.codes(key) < 0 for key in keys], axis=0)


def _as_first_level(design: Design, recipe: Recipe, term: Term, rows: Rows) -> Rows:
    """Put rows in a term's first group. All groups have the same prior, so it can stand for a new one."""
    codes = np.zeros(len(rows), dtype=np.intp)
    first = {key: Factor(codes, recipe.levels[key]) for key in grouping_keys(design, recipe, term)}
    return replace(rows, variables={**rows.variables, **first})


def _groups(codes: Array) -> Array:
    """Return a number for each combination of codes. A row with a code of -1 is a group by itself."""
    alone = np.where((codes < 0).any(axis=1), np.arange(len(codes)), -1)
    return np.unique(np.column_stack([codes, alone]), axis=0, return_inverse=True)[1].ravel()


def _loadings(design: Design, posterior: Posterior, term: Term, rows: Rows) -> Array:
    """Return the matrix that turns standard normals into a term's prior values, on rows of one group."""
    layout, predictor = design.layout, design.layout.predictors[term.source]
    matrices = [layout.matrices(rows.take(run), {term.label})[0][predictor] for run in layout.runs(len(rows))]
    # A generic combination of the rows is zero only in the columns that none of them uses.
    mixer = np.random.default_rng(0)
    used = np.flatnonzero(sum(matrix.rmatvec(mixer.random(matrix.rows)) for matrix in matrices))
    units = np.zeros((layout.size, len(used)))
    units[used, np.arange(len(used))] = 1
    columns = np.zeros((len(rows), len(used)))
    for at, unit in enumerate(units.T):
        columns[:, at] = np.concatenate([matrix.matvec(unit) for matrix in matrices])
    covariance = (_prior(design, posterior, term) @ units)[used]
    return columns @ covariance_root(covariance, np.sqrt(covariance.diagonal()))


def _prior_for_interval(
    design: Design, posterior: Posterior, term: Term, multiple: float | None
) -> Symmetric:
    if multiple is None:
        return _prior(design, posterior, term)
    variance = group_variance(posterior, design, term)
    return _prior(design, variance.reference, term) * variance.for_interval(multiple)


def _prior(design: Design, posterior: Posterior, term: Term) -> Symmetric:
    """Return the prior covariance of a term's penalised part, in the layout's columns."""
    own = np.zeros(design.penalty.size, dtype=bool)
    own[design.internal(term)] = True
    variances = posterior.total_penalty.prior_covariance(own)
    nothing = posterior.information.masked(np.zeros_like(own))
    return design.to_columns.congruent(nothing.plus(variances) * posterior.scale)
