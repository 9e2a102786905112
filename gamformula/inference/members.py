"""Answers on the scale of the response, for a family whose rows or responses have distributions of their own."""

from collections.abc import Callable

import numpy as np

from gamformula.errors import DataError, FormulaError
from gamformula.families import Family
from gamformula.families.base import Member
from gamformula.formula.rows import Rows
from gamformula.formula.values import as_factor
from gamformula.linalg import Array


def index_keys(family: Family) -> tuple[str, ...]:
    """Name the variables that `members_of` needs."""
    return (family.index_key,) if family.index_key else ()


def members_of(family: Family, rows: Rows, scale: float = 1.0) -> list[Member]:
    """Split some rows by the family that describes them. As a rule that is one family for all."""
    if not family.index_key:
        return family.members(None, scale)
    if family.index_key not in rows.variables:
        raise FormulaError(
            f"under {family.name} each row has its own link, so there is none for an average of linear predictors. "
            'Use scale="link", or leave out over="grid".'
        )
    index = as_factor(rows.variables[family.index_key])
    members = family.members(np.array(index.levels, dtype=float)[index.codes], scale)
    counts = [len(index.codes[member.rows]) for member in members]
    if sum(counts) < len(rows):
        name = family.index_key.partition(":")[2]
        raise DataError(f"{name} says which family a row is from, so it must be from 1 to {len(members)}")
    return [member for member, count in zip(members, counts, strict=True) if count] or members[:1]


def by_member(
    family: Family, rows: Rows, scale: float, compute: Callable[[Member], dict[str, Array]]
) -> dict[str, Array]:
    """Compute some named arrays for each member's rows, and put the rows back in order."""
    members = members_of(family, rows, scale)
    if len(members) == 1:
        return compute(members[0])
    results: dict[str, Array] = {}
    for member in members:
        for name, values in compute(member).items():
            results.setdefault(name, np.empty((len(rows), *values.shape[1:])))[member.rows] = values
    return results


def responses_of(family: Family, rows: Rows, eta: Array) -> Array:
    """Return the family's outputs for some rows."""
    return by_member(family, rows, 1.0, lambda own: {"fit": own.family.responses(eta[own.rows])})["fit"]
