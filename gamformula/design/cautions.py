"""Checks for smooths that can be fitted but would mislead."""

from collections.abc import Iterable, Sequence

import numpy as np

from gamformula.bases import Covariates
from gamformula.design.spec import MarginSpec, SmoothSpec
from gamformula.errors import UnsuitableData
from gamformula.formula.frame import Use
from gamformula.formula.syntax import Name, Node
from gamformula.formula.terms import Formula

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
    gaps, bulk = np.diff(values), values[-few - 1] - values[few]
    low, high = int(gaps[:few].argmax()), len(gaps) - few + int(gaps[-few:].argmax())
    for gap, stray, rest in (
        (gaps[high], values[high + 1], values[few : high + 1]),
        (gaps[low], values[low], values[low + 1 : -few]),
    ):
        ratio = gap / max(rest[-1] - rest[0], bulk)
        what = (
            f"{use.node.label} has the value {stray:.10g}, far from the others, which mostly lie between "
            f"{rest[0]:.4g} and {rest[-1]:.4g}"
        )
        if ratio > _WILD_GAP:
            raise UnsuitableData(f"{what}. Correct or remove it, or transform the covariate.")
        if ratio > _WIDE_GAP and even_knots:
            return [f'{spec.label}: {what}. Evenly spaced knots leave few among those; bs="cr" does not.']
    return []


def mismatched_scales(spec: SmoothSpec, margin: MarginSpec, covariates: Covariates) -> list[str]:
    """Warn if a basis that measures distance is given covariates in unlike units."""
    spreads = covariates.points.std(axis=0)
    if spreads.min() == 0 or spreads.max() < _SCALE_RATIO * spreads.min():
        return []
    names = [use.node.label for use in margin.uses]
    return [
        f"{spec.label} treats a unit of each covariate alike, but {names[spreads.argmax()]} spreads "
        f"{spreads.max() / spreads.min():,.0f} times as widely as {names[spreads.argmin()]}. "
        f"For covariates in different units, use te({', '.join(names)})."
    ]


def lacks_main_effect(spec: SmoothSpec, formula: Formula, specs: Sequence[SmoothSpec]) -> list[str]:
    """Warn if centred smooths by a factor have nothing to carry the differences between its levels."""
    assert spec.by
    carriers = [*formula.terms, *([use.node for use in other.covariates] for other in specs if other.random)]
    if spec.random or any(_columns(term) == _columns([spec.by.node]) for term in carriers):
        return []
    factor = spec.by.node.label
    return [
        f"{spec.node.label} is centred in each level, so it cannot fit differences between the levels' "
        f"means. Add the term {factor} to the formula."
    ]


def _columns(nodes: Iterable[Node]) -> set[str]:
    return {node.name for root in nodes for node in root.walk() if isinstance(node, Name)}
