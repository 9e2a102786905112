"""Checks for smooths that can be fitted but would mislead."""

from collections.abc import Sequence

import numpy as np

from gamformula.bases import Covariates
from gamformula.design.spec import MarginSpec, SmoothSpec
from gamformula.errors import UnsuitableData
from gamformula.formula.bars import read_bars
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Call
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Numeric, as_factor, is_whole
from gamformula.linalg import Array

# How far a few values may lie from all the others, as a multiple of the others' range. Past the first
# a thin plate kernel drowns the others in rounding error; past the second even knots all miss them.
_WILD_GAP, _WIDE_GAP = 1000, 5
_SCALE_RATIO = 90  # a hundredfold, less sampling noise


def check_spread(spec: SmoothSpec, use: Use, covariates: Covariates, even_knots: bool) -> list[str]:
    """Refuse, or warn of, a few values that lie far from all the rest."""
    values = covariates.points[:, 0]
    if len(values) < 5:
        return []
    few = max(1, len(values) // 20)
    gaps = np.diff(values)
    bulk = values[-few - 1] - values[few]
    low = int(gaps[:few].argmax())
    high = len(gaps) - few + int(gaps[-few:].argmax())
    for gap, stray, rest in (
        (gaps[high], values[high + 1], values[few : high + 1]),
        (gaps[low], values[low], values[low + 1 : -few]),
    ):
        ratio = gap / max(rest[-1] - rest[0], bulk)
        if not ratio > _WIDE_GAP:
            continue
        what = (
            f"{use.node.label} has the value {stray:.10g}, far from the others, which mostly lie between "
            f"{rest[0]:.4g} and {rest[-1]:.4g}"
        )
        if ratio > _WILD_GAP:
            raise UnsuitableData(f"{what}. Correct or remove it, or transform the covariate.")
        if even_knots:
            return [f'{spec.label}: {what}. Evenly spaced knots leave few among those; bs="cr" does not.']
    return []


def dwarfed(spec: SmoothSpec, own: Covariates, pooled: Covariates) -> list[str]:
    """Warn if a smooth shares its basis with another whose covariate has a far wider range."""
    if (np.ptp(pooled.points, axis=0) <= _SCALE_RATIO * np.ptp(own.points, axis=0)).all():
        return []
    return [
        f"{spec.label} shares a basis through its id, but covers only a tiny part of that basis's range, so its "
        "fit and standard errors are unreliable. Put the covariates on one scale, or drop the id."
    ]


def mismatched_scales(spec: SmoothSpec, margin: MarginSpec, covariates: Covariates) -> list[str]:
    """Warn if a basis that measures distance is given covariates in unlike units."""
    if len(margin.uses) == 1:
        return []
    deviations = covariates.points.std(axis=0)
    if deviations.min() == 0 or deviations.max() < _SCALE_RATIO * deviations.min():
        return []
    names = [use.node.label for use in margin.uses]
    return [
        f"{spec.label} treats a unit of each covariate alike, but {names[deviations.argmax()]} spreads "
        f"{deviations.max() / deviations.min():,.0f} times as widely as {names[deviations.argmin()]}. "
        f"For covariates in different units, use te({', '.join(names)})."
    ]


def unused_size(spec: SmoothSpec, margin: MarginSpec, levels: int) -> list[str]:
    """Warn if a random effect is given a `k` other than its number of levels."""
    if margin.k in (None, levels):
        return []
    return [
        f'{spec.label}: k={margin.k} has no effect, as bs="re" has a coefficient for each level, '
        f"here {levels:,}."
    ]


def check_has_groups(spec: SmoothSpec, formula: Formula, specs: Sequence[SmoothSpec], rows: Rows) -> None:
    """Refuse a random effect of several variables that are all numbers, and name the likeliest groups."""
    if spec.grouping or any(use.role != "random" for use in spec.covariates):
        return
    if not all(isinstance(rows.variables[use.key], Numeric) for use in spec.covariates):
        return
    others = [Use(node, "term") for term in formula.terms for node in term]
    others += [use for other in specs for use in other.uses if use.role != "random"]
    evidence = {use.node.label: _signs_of_groups(use, others, rows) for use in spec.covariates}
    strongest = max(evidence.values())
    choices = " or ".join(f"factor({name})" for name, signs in evidence.items() if signs == strongest)
    raise spec.node.data_error(
        f"none of these variables is a factor. Say which gives the groups, as in {choices}."
    )


def _signs_of_groups(use: Use, others: Sequence[Use], rows: Rows) -> tuple[bool, bool, bool]:
    """Tell whether a variable is a factor in another term, holds whole numbers, and is an amount in none."""
    as_factor_too = as_amount_too = False
    for other in others:
        arguments = other.node.positional[:1] if isinstance(other.node, Call) else ()
        if use.node.label in (node.label for node in (other.node, *arguments)):
            numeric = isinstance(rows.variables[other.key], Numeric)
            as_factor_too, as_amount_too = as_factor_too or not numeric, as_amount_too or numeric
    return as_factor_too and not as_amount_too, is_whole(rows.variables[use.key]), not as_amount_too


def lacks_main_effect(
    spec: SmoothSpec, formula: Formula, specs: Sequence[SmoothSpec], rows: Rows
) -> list[str]:
    """Warn if centred smooths by a factor have nothing to carry the differences between its levels."""
    assert spec.by
    carriers = [[Use(node, "term") for node in term] for term in formula.terms]
    carriers += [other.covariates for other in specs if other.random and not other.by]
    carriers += [[bar.group] for bar in read_bars(formula) if bar.effects.intercept]
    carriers += [
        [use for use in other.covariates if not isinstance(rows.variables[use.key], Numeric)]
        for other in specs
        if other.grouping and not other.by
    ]
    levels = rows.codes(spec.by.key)
    if (
        spec.random
        or spec.zero_at is not None  # the levels' curves meet at that point by choice, and are not centred
        or spec.grouping == "fs"
        or any(_tells_apart([rows.variables[use.key] for use in uses], levels) for uses in carriers)
    ):
        return []
    return [
        f"{spec.node.label} is centred in each level, so it cannot fit differences between the levels' "
        f"means. Add the term {spec.by.node.label} to the formula."
    ]


def _tells_apart(columns: Sequence[Column], levels: Array) -> bool:
    """Whether a term of these variables can give each level a mean of its own."""
    cells = np.zeros(len(levels), dtype=np.intp)
    for column in columns:
        if isinstance(column, Numeric):  # only a lone variable of two values acts as a factor
            if len(columns) > 1 or column.values.ndim > 1 or len(np.unique(column.values)) > 2:
                return False
            column = as_factor(column)
        cells = cells * len(column.levels) + column.codes
    level_of = np.zeros(cells.max() + 1, dtype=levels.dtype)
    level_of[cells] = levels
    return bool((level_of[cells] == levels).all())
