"""Decide which smooths by an ordered categorical column are differences from its first level."""

from collections.abc import Sequence
from dataclasses import replace

from gamformula.design.spec import SmoothSpec
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula


def with_differences(
    specs: Sequence[SmoothSpec], formulas: Sequence[Formula], table: Table
) -> list[SmoothSpec]:
    """Mark those that stand beside their main smooth, as in ``s(x) + s(x, by=g)``.

    R leaves the first level out even without the main smooth, and so silently fits it a flat line.
    """
    marked = []
    for spec in specs:
        column = spec.by.node if spec.by else None
        if isinstance(column, Name) and column.name in table and table.is_ordered(column.name):
            smooths = next(formula.smooths for formula in formulas if spec.node in formula.smooths)
            if any(other.node in smooths and _is_main_smooth(other, spec) for other in specs):
                spec = replace(spec, differences=True)
        marked.append(spec)
    return marked


def _is_main_smooth(main: SmoothSpec, spec: SmoothSpec) -> bool:
    return main.by is None and {use.key for use in main.covariates} == {use.key for use in spec.covariates}
