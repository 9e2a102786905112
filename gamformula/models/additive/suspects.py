"""List where a model's residuals could hold a pattern: along its smooths, and in the orders of its covariates."""

import math

import numpy as np

from gamformula.design.layout import Layout
from gamformula.formula.calendar import is_calendar_call
from gamformula.formula.recipe import Recipe
from gamformula.formula.roles import RANDOM_ROLES
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Call
from gamformula.formula.values import Factor, Numeric
from gamformula.inference.misfit.cells import Smooth
from gamformula.inference.misfit.patterns import Suspects
from gamformula.inference.misfit.sample import Ordering, scattered, values_of
from gamformula.inference.misfit.serial import MOST_TIES
from gamformula.models.additive.model import Model
from gamformula.models.additive.stages import FitOptions, Prepared

_MOST_FACTORS = 2  # that are tried one at a time as the groups of a panel
_MOST_COMBINED = 4
_MOST_ORDERINGS = 40
_GLANCE = 500  # rows, from which to tell whether a covariate's values recur
_FEWEST_VALUES, _MANY_LEVELS = 4, 10


def list_suspects(prepared: Prepared, model: Model | None, options: FitOptions) -> Suspects:
    """Gather what the formulas hold, and any clusters that the fit allows for. Leverages need the `model`."""
    smooths = _smooths(model.design.layout if model else prepared.layout, prepared.sample)
    orderings, times = prepared.builder.once(prepared, _orderings_and_times)
    leverages = _leverages(model, smooths) if model else {}
    orderings = [Ordering(key, groups, leverages.get(key, 0.0)) for key, groups, _ in orderings]
    margins = options.robust.margins if options.robust else []
    return Suspects(smooths, orderings, times, tuple(margin.keys[0] for margin in margins))


def _leverages(model: Model, smooths: list[Smooth]) -> dict[str, float]:
    """Return the edf for each row of each smooth of one covariate that all the rows share, by its key."""
    keys = {
        own.source: own.keys[0] for own in smooths if len(own.keys) == 1 and not (own.by or own.predictor)
    }
    edf, design = model.posterior.edf, model.design
    return {
        keys[term.source]: float(edf[design.internal(term)].sum()) / model.statistics.nobs
        for term in design.smooths
        if term.source in keys
    }


def _orderings_and_times(prepared: Prepared) -> tuple[list[Ordering], set[str]]:
    covariates = _covariates(prepared)
    times = {key for key in covariates if getattr(prepared.sample.variables[key], "unit", None)}
    covariates.sort(key=lambda key: key not in times)
    return _orderings(prepared, covariates, times), times


def _orderings(prepared: Prepared, covariates: list[str], times: set[str]) -> list[Ordering]:
    """Return each covariate alone, and within groups where it could be the time of a panel.

    It could if it is a time, is smoothed or has values that recur, and so could any if the groups are many.
    """
    rows, groupings = prepared.sample, _groupings(prepared)
    some = scattered(len(rows), _GLANCE / len(rows))
    found = []
    for key in covariates:
        values = np.sort(values_of(rows, key)[some])
        distinct = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
        is_likely = key in times or prepared.recipe.uses[key].role == "number" or distinct < len(values)
        for groups in [(), *groupings]:
            if _could_order(prepared, distinct, groups) and (
                not groups or is_likely or _are_many(prepared, groups)
            ):
                found.append(Ordering(key, groups))
    alone = [ordering for ordering in found if not ordering.groups]
    grouped = [ordering for ordering in found if ordering.groups]
    return alone + grouped[: max(_MOST_ORDERINGS - len(alone), 0)]


def _could_order(prepared: Prepared, distinct: int, groups: tuple[str, ...]) -> bool:
    """Rule out a covariate that showed too few values at a glance to give the rows of a group places of their own."""
    places = distinct * math.prod(len(prepared.recipe.levels[key]) for key in groups)
    has_room = distinct > _GLANCE // 8 or places * MOST_TIES >= prepared.totals.rows
    return distinct >= _FEWEST_VALUES and has_room


def _are_many(prepared: Prepared, groups: tuple[str, ...]) -> bool:
    """Tell whether some factors look like those of subjects, rather than of treatments."""
    recipe = prepared.recipe
    return any(
        recipe.uses[key].role in RANDOM_ROLES or len(recipe.levels[key]) > _MANY_LEVELS for key in groups
    )


def covariate_name(recipe: Recipe, rows: Rows, key: str) -> str:
    """Return the expression that a variable's order comes from: for ``ns(t, 4)``, that is ``t``."""
    node, column = recipe.uses[key].node, rows.variables[key]
    is_basis = isinstance(column, Numeric) and column.covariates and isinstance(node, Call)
    return node.children[0].label if is_basis else node.label


def ordering_name(recipe: Recipe, rows: Rows, ordering: Ordering) -> str:
    """Return words such as "day within subject"."""
    covariate, *groups = (covariate_name(recipe, rows, key) for key in (ordering.key, *ordering.groups))
    return f"{covariate} within {':'.join(groups)}" if groups else covariate


def _smooths(layout: Layout, rows: Rows) -> list[Smooth]:
    """Return the smooths on which each row lies at one numeric point, in one linear predictor."""
    smooths = []
    for at, source in layout.penalised.items():
        curve = source.curve
        if curve is None or curve.groups or source.summed or at in layout.shared:
            continue
        if all(isinstance(rows.variables[key], Numeric) for key in curve.keys):
            smooths.append(Smooth(at, layout.predictors[at], curve.keys, curve.basis.size, source.by))
    return smooths


def _covariates(prepared: Prepared) -> list[str]:
    """Return a key for each numeric variable, with those of smooths first. A time stands for its calendar's fields."""
    uses = prepared.recipe.uses
    keys: dict[str, str] = {}
    for key in sorted(uses, key=lambda key: uses[key].role != "number"):
        column = prepared.sample.variables[key]
        if _reads_calendar(prepared.recipe, key):
            continue
        if isinstance(column, Numeric) and (column.values.ndim == 1 or len(column.covariates) == 1):
            keys.setdefault(covariate_name(prepared.recipe, prepared.sample, key), key)
    return list(keys.values())


def _reads_calendar(recipe: Recipe, key: str) -> bool:
    return any(is_calendar_call(node, recipe.env) for node in recipe.uses[key].node.walk())


def _groupings(prepared: Prepared) -> list[tuple[str, ...]]:
    """Return the factors likeliest to tell series apart, each alone and then all together.

    Those are the factors of random effects, and then whichever have most levels.
    """
    ranks = {}
    for key, use in prepared.recipe.uses.items():
        column = prepared.sample.variables[key]
        if (
            isinstance(column, Factor)
            and column.codes.ndim == 1
            and not _reads_calendar(prepared.recipe, key)
        ):
            ranks[key] = (use.role not in RANDOM_ROLES, -len(column.levels))
    named: dict[str, str] = {}
    for key in sorted(ranks, key=ranks.__getitem__):
        named.setdefault(covariate_name(prepared.recipe, prepared.sample, key), key)
    keys = tuple(named.values())
    return [(key,) for key in keys[:_MOST_FACTORS]] + [keys[:_MOST_COMBINED]] * (len(keys) > 1)
