"""From the `variables` that a user names to the values that they are set to."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gamformula.errors import FormulaError, listing, suggest
from gamformula.formula.factors import relabels
from gamformula.formula.levels import LOGICAL_LEVELS, level_label, match_levels
from gamformula.formula.recipe import Recipe
from gamformula.formula.syntax import Call, Grouping, Name, Node
from gamformula.inference.means.survey import Profile, levels_shown
from gamformula.memory import check_memory

_KEEP_LEVELS = {"factor", "as.factor", "C", "ordered", "as.ordered", "relevel", "droplevels", "as.character"}
_MAKE_FACTORS = {*_KEEP_LEVELS, "interaction", "strata"}
_ON_CURVE, _ON_SIDE = 60, 25  # points of a plot


def read_names(names: Any, argument: str) -> list[str]:
    """Read a column's name, a list of them, or None."""
    if names is None:
        return []
    listed = list(names) if pd.api.types.is_list_like(names) and not isinstance(names, Mapping) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise FormulaError(f"`{argument}` must be the name of a column or a list of names, not {names!r}")
    return list(dict.fromkeys(listed))


def read_variables(variables: Any, argument: str = "variables") -> dict[str, list | None]:
    """Return each name's values, or None where the user gave none."""
    if not isinstance(variables, Mapping):
        return dict.fromkeys(read_names(variables, argument))
    return {name: _read_values(name, variables[name]) for name in read_names(list(variables), argument)}


def _read_values(name: str, given: Any) -> list | None:
    if given is None:
        return None
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not values or any(pd.api.types.is_scalar(value) and pd.isna(value) for value in values):
        raise FormulaError(f"the values of {name!r} must be one or more, with none missing, not {given!r}")
    return values


def check_columns(names: Sequence[str], used: Sequence[str], recipe: Recipe) -> None:
    """Refuse a name that is none of the columns that the prediction has `used`."""
    for name in names:
        if name in used:
            continue
        if name in recipe.units:
            raise FormulaError(
                f"the prediction does not depend on {name!r}, which is only in the response, the strata or "
                "excluded terms"
            )
        raise FormulaError(
            f"the model uses no column named {name!r}.{suggest(name, used)} Name a column of the data, not a "
            f"term: {listing(used, 10)}."
        )


def factor_columns(recipe: Recipe) -> set[str]:
    """Return the columns that the model reads as levels somewhere, even if they hold numbers."""
    nodes = [recipe.uses[key].node for key in recipe.levels]
    for use in recipe.uses.values():
        for node in use.node.walk():
            if isinstance(node, Grouping) or (isinstance(node, Call) and node.function.name in _MAKE_FACTORS):
                nodes += node.children
    return {node.name for node in nodes if isinstance(node, Name) and node.name in recipe.units}


def fitted_levels(recipe: Recipe, name: str) -> list | None:
    """Return a column's values in the fit, if some factor of the model has them as its levels."""
    for key, levels in recipe.levels.items():
        if _is_column(recipe.uses[key].node, name) and not recipe.units.get(name):
            return levels_shown(levels, recipe.kinds.get(name) != "text", levels == LOGICAL_LEVELS)
    return None


def _is_column(node: Node, name: str) -> bool:
    """Tell whether an expression is a column, perhaps as a factor with its levels in another order."""
    if isinstance(node, Grouping):
        return len(node.factors) == 1 and _is_column(node.factors[0], name)
    if isinstance(node, Call) and node.function.name in _KEEP_LEVELS:
        return bool(node.positional) and not relabels(node) and _is_column(node.positional[0], name)
    return isinstance(node, Name) and node.name == name


def default_values(profiles: Mapping[str, Profile], spaced: bool) -> dict[str, list]:
    """Return the values of variables that were given none. Measurements are refused, unless they may be `spaced`."""
    values = {name: profile.values for name, profile in profiles.items() if profile.values}
    measurements = {name: profile.amounts for name, profile in profiles.items() if name not in values}
    for name, amounts in measurements.items():
        if not (spaced and amounts):
            raise FormulaError(
                f"{name!r} is not a factor, so it needs values, as in {{{name!r}: [first, second]}}. "
                f"For its average derivative, use slopes({name!r})."
            )
        values[name] = amounts.spaced(_ON_CURVE if len(measurements) == 1 else _ON_SIDE)
    return values


def crossed(values: Mapping[str, list]) -> list[tuple]:
    """Return every combination of the variables' values, with the last changing fastest."""
    count = math.prod(map(len, values.values()))
    check_memory(20.0 * count * len(values), f"{count:,} combinations of values", "Ask for fewer values.")
    return list(itertools.product(*values.values()))


def reference_values(against: Any, values: Mapping[str, list]) -> tuple:
    """Read `against` as a value for each variable, spelled as among its `values` if it is one of those."""
    names = list(values)
    if not isinstance(against, Mapping):
        against = dict(zip(names, [against], strict=False))
    given = {name: own[0] for name, own in read_variables(against, "against").items() if own and not own[1:]}
    if set(given) != set(names):
        example = ", ".join(f"{name!r}: {values[name][0]!r}" for name in names)
        raise FormulaError(f"`against` needs one value for each variable, as in {{{example}}}")
    reference = []
    for name in names:
        value = given[name]
        (place,) = match_levels([level_label(value)], [level_label(own) for own in values[name]], False)
        reference.append(values[name][place] if place >= 0 else value)
    return tuple(reference)
