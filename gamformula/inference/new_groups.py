"""The random effects that a prediction leaves at zero: those of unseen groups, and excluded ones."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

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
from gamformula.matrix import PenaltyMatrix, Symmetric


@dataclass(frozen=True)
class GroupEffect:
    """One random term on the rows for which the fit has no value of it.

    Attributes
    ----------
    predictors : tuple of int
        The linear predictors that it adds to.
    rows, groups : ndarray of int
        The rows' positions, and the number of each one's group. A row is listed once for each of its groups.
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
            eta[:, self.predictors] += np.bincount(self.rows, values, len(eta))[:, None]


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
        if lacking := _lacking(design, recipe, term, rows, wanted):
            prior = _prior_for_interval(design, posterior, term, multiple)
            for part in lacking:
                _, added = linear_predictors(layout, part.rows, np.zeros(layout.size), prior, {term.label})
                eta_covariance[part.places] += added
    return eta_covariance


def new_group_effects(
    design: Design,
    recipe: Recipe,
    posterior: Posterior,
    rows: Rows,
    wanted: Collection[str],
    levels: Callable[[str], Factor],
    with_excluded: bool,
) -> list[GroupEffect]:
    """Return such effects in a form that can be drawn from, any excluded terms last.

    `levels` takes a factor's key, and gives each row's level; the code -1 is a level that no other row shares.
    """
    terms = [term for term in design.smooths if term.label in wanted]
    if with_excluded:
        terms += [term for term in design.smooths if term.label not in wanted]
    effects = []
    for term in terms:
        lacking = _lacking(design, recipe, term, rows, wanted)
        if not lacking:
            continue
        variance = group_variance(posterior, design, term)
        loadings = _stacked([_loadings(design, variance.reference, term, part.rows) for part in lacking])
        places = np.concatenate([part.places for part in lacking])
        groups = _groups(_level_codes(lacking, levels))
        predictors = design.layout.predictors_of(term.source)
        effects.append(GroupEffect(predictors, places, groups, loadings, variance))
    return effects


class _Lacking(NamedTuple):
    """The rows at some `places`, whose group has no value. They are moved to the first level of its `keys`."""

    keys: list[str]
    places: Array
    rows: Rows


def _lacking(
    design: Design, recipe: Recipe, term: Term, rows: Rows, wanted: Collection[str]
) -> list[_Lacking]:
    """Find where a prediction leaves a random term at zero. Factors that share their levels count one by one."""
    factors = grouping_keys(design, recipe, term)
    if not factors:
        return []
    shares_levels = design.layout.penalised[term.source].shares_levels
    groupings = [[key] for key in factors] if shares_levels else [factors]
    found = []
    for keys in groupings:
        places = np.arange(len(rows))
        if term.label in wanted:
            places = np.flatnonzero(np.any([rows.codes(key) < 0 for key in keys], axis=0))
        if len(places):
            found.append(_Lacking(keys, places, _as_first_level(recipe, rows.take(places), keys, factors)))
    return found


def _as_first_level(recipe: Recipe, rows: Rows, keys: list[str], factors: list[str]) -> Rows:
    """Put rows in the first level of `keys`, which stands for a new one, and in no level of the other `factors`."""
    moved = {key: Factor(np.full(len(rows), 0 if key in keys else -1), recipe.levels[key]) for key in factors}
    return replace(rows, variables={**rows.variables, **moved})


def _level_codes(lacking: list[_Lacking], levels: Callable[[str], Factor]) -> Array:
    """Stack the parts' codes, with a column for each key. A level has one code in all the parts."""
    columns = []
    for keys in zip(*(part.keys for part in lacking), strict=True):
        factors = [levels(key).take(part.places) for key, part in zip(keys, lacking, strict=True)]
        numbers: dict[str, int] = {}
        codes = []
        for factor in factors:
            shared = [numbers.setdefault(level, len(numbers)) for level in factor.levels]
            codes.append(np.array([*shared, -1])[factor.codes])
        columns.append(np.concatenate(codes))
    return np.column_stack(columns)


def _stacked(loadings: list[Array]) -> Array:
    """Stack loadings. A part whose multipliers are all zero has no columns of its own."""
    width = max(own.shape[1] for own in loadings)
    return np.vstack([np.pad(own, ((0, 0), (0, width - own.shape[1]))) for own in loadings])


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
    """Return the prior covariance of a term's penalised part, in the layout's columns.

    Where known matrices relate the levels, a new one is unrelated to any, and has their mean variance.
    """
    own = np.zeros(design.penalty.size, dtype=bool)
    own[design.internal(term)] = True
    variances = posterior.total_penalty.prior_covariance(own)
    nothing = posterior.information.masked(np.zeros_like(own))
    prior = design.to_columns.congruent(nothing.plus(variances) * posterior.scale)
    if not design.layout.penalised[term.source].given_roots:
        return prior
    columns, unrelated = design.columns(term), np.zeros(design.layout.size)
    unrelated[columns] = prior.diagonal()[columns].mean()
    return (prior * 0.0).plus(PenaltyMatrix(unrelated))
