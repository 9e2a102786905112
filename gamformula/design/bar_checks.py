"""Checks for bar terms whose variances the data cannot settle."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from gamformula.design.bars import BarColumns
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.spec import SmoothSpec
from gamformula.errors import listing
from gamformula.formula.bars import Bar
from gamformula.formula.coding import CodedTerm
from gamformula.formula.groups import is_within
from gamformula.formula.rows import Rows, Use
from gamformula.formula.terms import Formula
from gamformula.formula.values import Factor

_MOST_CORRELATED = 20  # coefficients for each level, whose covariance has 210 parameters


def check_width(bar: Bar, terms: Sequence[CodedTerm]) -> None:
    """Refuse more correlated coefficients than can be estimated."""
    width = sum(len(term.names) for term in terms)
    if width > _MOST_CORRELATED:
        group, widest = bar.grouping.label, max(terms, key=lambda term: len(term.names))
        advice = f"(1 | {group}) + (1 | {group}:{widest.label})" if widest.categorical else "||"
        raise bar.node.data_error(
            f"this gives each level of {group} {width:,} correlated coefficients; the limit is "
            f"{_MOST_CORRELATED}. For independent ones, use {advice}."
        )


def check_independent(bar: Bar, effects: ParametricColumns) -> None:
    """Refuse a column before the bar that the others determine."""
    names = [name for term in effects.terms for name in term.names]
    if aliased := [name for name, is_aliased in zip(names, effects.aliased, strict=True) if is_aliased]:
        raise bar.node.data_error(
            f"{listing(aliased)} is constant, or a combination of the other columns before the bar, so it "
            "has no variance of its own. Remove it."
        )


def check_overlaps(
    bars: Sequence[tuple[Bar, BarColumns]], formula: Formula, smooths: Sequence[SmoothSpec], rows: Rows
) -> list[str]:
    """Refuse a random effect that one linear predictor has twice, and warn of those that others stand in for."""
    notes = []
    for (first, ours), (second, theirs) in combinations(bars, 2):
        if _same_groups(rows, ours.key, theirs.key):
            notes += _check_pair(first, ours.effects, second, theirs.effects)
    for bar, _ in bars:
        _check_smooths(bar, smooths)
        if bar.effects.intercept:
            notes += _fixed_too(bar, formula, rows)
    return notes


def _same_groups(rows: Rows, first: str, second: str) -> bool:
    """Tell whether two variables are factors that split the rows alike."""
    ours, theirs = rows.variables[first], rows.variables[second]
    if not (isinstance(ours, Factor) and isinstance(theirs, Factor)):
        return False
    return len(ours.levels) == len(theirs.levels) and is_within(ours.codes, theirs.codes)


def _variables(term: CodedTerm) -> frozenset[str]:
    return frozenset(part.key for part in term.parts)


def _spans_constant(effects: ParametricColumns) -> bool:
    return any(all(part.contrast == "indicator" for part in term.parts) for term in effects.terms)


def _check_pair(first: Bar, ours: ParametricColumns, second: Bar, theirs: ParametricColumns) -> list[str]:
    """Check two terms with the same groups."""
    shared = [term.label for term in theirs.terms if _variables(term) in map(_variables, ours.terms)]
    factors = [{node.label for node in bar.grouping.factors} for bar in (first, second)]
    group = second.grouping.label
    if shared and factors[0] == factors[1]:
        raise second.node.error(
            f"{shared[0]} varies with {group} in both {first.label} and {second.label}. Keep it in one. A "
            f"bar term has an intercept unless it starts with 0, as in (1 | {group}) + (0 + x | {group})."
        )
    if shared:
        return [
            f"{first.grouping.label} and {group} split the rows into the same groups, so only the sum of the "
            f"variances in {first.label} and {second.label} means anything. Remove one."
        ]
    if _spans_constant(ours) and _spans_constant(theirs):
        why = " As in lme4, || separates terms, and not the levels of a factor." * (first.node is second.node)
        return [
            f"{first.label} and {second.label} both give each level of {group} a mean of its own, so only "
            f"their total covariance means anything.{why} For a factor f, write (0 + f | {group}), or "
            f"(1 | {group}) + (1 | {group}:f) for independent deviations."
        ]
    return []


def _check_smooths(bar: Bar, smooths: Sequence[SmoothSpec]) -> None:
    """Refuse a bar term that repeats one written with ``bs="re"``."""
    groups = {node.label for node in bar.grouping.factors}
    slopes = [{node.label for node in term} for term in bar.effects.terms]
    repeats = [groups | own for own in slopes] + [groups] * bar.effects.intercept
    for spec in smooths:
        if spec.random and not spec.by and {use.node.label for use in spec.covariates} in repeats:
            raise bar.node.error(f"{spec.node.label} is the same random effect as one here. Remove it.")


def _fixed_too(bar: Bar, formula: Formula, rows: Rows) -> list[str]:
    """Warn of a random intercept whose levels each have a fixed one."""
    for node, *others in formula.terms:
        if not others and _same_groups(rows, Use(node, "term").key, bar.group.key):
            return [
                f"the term {node.label} gives each level of {bar.grouping.label} a fixed mean, which leaves "
                f"nothing for the intercept of {bar.label}. Its variance means nothing; remove one of them."
            ]
    return []


def check_beside_residuals(layout: Layout, specs: Mapping[int, SmoothSpec], rows: int) -> list[str]:
    """In a Gaussian model of unknown scale, refuse a bar term that cannot be told from the errors."""
    notes = []
    for at, source in layout.penalised.items():
        table = source.by_level
        if table is None or source.width < rows:
            continue
        if len(table.levels) >= rows and not source.multipliers:
            raise specs[at].node.data_error(
                f"{table.name} has a level for each of the {rows:,} rows, so its variance cannot be told from "
                "the residual variance. Remove it or, if `weights` are the rows' known precisions, pass scale=1."
            )
        notes.append(
            f"{source.labels[0]} has {source.width:,} coefficients for {rows:,} rows, so its variances probably "
            "cannot be told from the residual variance. Give it fewer terms."
        )
    return notes
