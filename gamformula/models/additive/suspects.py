"""List where a model's residuals could hold a pattern: along its smooths, and in the orders of its covariates."""

from gamformula.design.layout import Layout
from gamformula.formula.recipe import Recipe
from gamformula.formula.roles import RANDOM_ROLES
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Call
from gamformula.formula.values import Factor, Numeric
from gamformula.inference.misfit.cells import Smooth
from gamformula.inference.misfit.patterns import Suspects
from gamformula.inference.misfit.sample import Ordering
from gamformula.models.additive.stages import FitOptions, Prepared

_MOST_FACTORS = 2  # that are tried one at a time as the groups of a panel
_MOST_COMBINED = 4
_MOST_ORDERINGS = 40


def list_suspects(prepared: Prepared, layout: Layout, options: FitOptions) -> Suspects:
    """Gather what the formulas hold, and any clusters that the fit allows for."""
    rows = prepared.sample
    covariates = _covariates(prepared)
    times = {key for key in covariates if getattr(rows.variables[key], "unit", None)}
    covariates.sort(key=lambda key: key not in times)
    orderings = [Ordering(key) for key in covariates]
    grouped = [Ordering(key, groups) for key in covariates for groups in _groupings(prepared)]
    orderings += grouped[: max(_MOST_ORDERINGS - len(orderings), 0)]
    margins = options.robust.margins if options.robust else []
    return Suspects(_smooths(layout, rows), orderings, times, tuple(margin.keys[0] for margin in margins))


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
    """Return a key for each numeric variable, with those of smooths first."""
    uses = prepared.recipe.uses
    keys: dict[str, str] = {}
    for key in sorted(uses, key=lambda key: uses[key].role != "number"):
        column = prepared.sample.variables[key]
        if isinstance(column, Numeric) and (column.values.ndim == 1 or len(column.covariates) == 1):
            keys.setdefault(covariate_name(prepared.recipe, prepared.sample, key), key)
    return list(keys.values())


def _groupings(prepared: Prepared) -> list[tuple[str, ...]]:
    """Return the factors likeliest to tell series apart, each alone and then all together.

    Those are the factors of random effects, and then whichever have most levels.
    """
    ranks = {}
    for key, use in prepared.recipe.uses.items():
        column = prepared.sample.variables[key]
        if isinstance(column, Factor):
            ranks[key] = (use.role not in RANDOM_ROLES, -len(column.levels))
    named: dict[str, str] = {}
    for key in sorted(ranks, key=ranks.__getitem__):
        named.setdefault(covariate_name(prepared.recipe, prepared.sample, key), key)
    keys = tuple(named.values())
    return [(key,) for key in keys[:_MOST_FACTORS]] + [keys[:_MOST_COMBINED]] * (len(keys) > 1)
