"""The groups of correlated errors, beside those of a formula's bar terms.

In nlme, errors are correlated only within the innermost groups of the random effects, whatever `form` says. So a
`form` with no groups takes those. One that nlme would silently overrule is refused, with both readings.
"""

from dataclasses import replace

from gamformula.formula.bars import Bar, read_bars
from gamformula.formula.correlation import CorrelationSpec
from gamformula.formula.groups import is_within
from gamformula.linalg import Array
from gamformula.models.additive.stages import Prepared


def with_default_groups(spec: CorrelationSpec, prepared: Prepared) -> CorrelationSpec:
    """Give a `form` that names no groups those of the innermost bar term."""
    bars = _bars(prepared)
    if spec.groups or not bars:
        return spec
    innermost = _innermost(bars)
    if innermost is None:
        names = " or ".join(dict.fromkeys(f"| {bar.grouping.label}" for bar, _ in bars))
        raise spec.call.error(
            f"the random effects are crossed, so `form` must say within which groups the errors are correlated: "
            f"end it with {names}."
        )
    return replace(spec, groups=innermost[0].grouping.factors[::-1])


def check_groups(spec: CorrelationSpec, codes: Array, prepared: Prepared) -> None:
    """Refuse groups that nlme would read otherwise, or whose correlation a bar term already stands for."""
    bars = _bars(prepared)
    written = "/".join(node.label for node in spec.groups)
    for bar, levels in bars:
        same = is_within(levels, codes) and is_within(codes, levels)
        if same and spec.kind == "corCompSymm" and bar.effects.intercept and not spec.fixed:
            raise spec.call.error(
                f"this is the correlation that the intercept of {bar.label} already gives the rows of each group, "
                "so the two cannot be told apart. Keep one."
            )
    if (innermost := _innermost(bars)) is None:
        return
    bar, levels = innermost
    if is_within(codes, levels):
        return
    # Crossed groups with a time of their own are a model that nlme lacks, and no one could mean otherwise.
    if is_within(levels, codes) or not spec.covariates:
        factors = (*bar.grouping.factors[::-1], *spec.groups)
        nested = "/".join(dict.fromkeys(node.label for node in factors))
        raise spec.groups[0].error(
            f"the groups of {written} hold several levels of {bar.grouping.label}, which nlme and gamm would keep "
            f"independent. For their model, end `form` with | {nested}. To let the correlation run across those "
            'levels, write their random effect as a smooth with bs="re".'
        )


def _bars(prepared: Prepared) -> list[tuple[Bar, Array]]:
    """Return each bar term, with each row's level."""
    return [(bar, prepared.sample.codes(bar.group.key)) for bar in read_bars(prepared.formulas[0])]


def _innermost(bars: list[tuple[Bar, Array]]) -> tuple[Bar, Array] | None:
    """Return the term whose groups lie within those of all the others, if there is one."""
    for bar, levels in bars:
        if all(is_within(levels, others) for _, others in bars):
            return bar, levels
    return None
