"""The predictors of a local regression: which they are, and the units that distance is measured in."""

import numpy as np

from gamformula.errors import FormulaError
from gamformula.formula.rows import Use
from gamformula.formula.terms import Formula
from gamformula.linalg import Array

_MOST_PREDICTORS = 4
_TRIM = 0.1
_WILD = 1e15  # standard deviations: beyond this, distances to all other rows round to one number


def read_predictors(formula: Formula, kind: str) -> list[Use]:
    """Return the distinct variables of a formula, which must hold nothing else."""
    if formula.smooths:
        raise formula.smooths[0].error(
            f"{kind} does its own smoothing. Name the predictors alone, or use gf.gam."
        )
    if formula.offsets:
        raise formula.offsets[0].error(
            f"{kind} takes no offset. Subtract it from the response, as in I(y - z) ~ x."
        )
    nodes = list({node.label: node for term in formula.terms for node in term}.values())
    if not nodes:
        raise FormulaError(f"{formula.text} has no predictor to smooth over")
    if not formula.intercept:
        raise FormulaError(f"{formula.text} removes the intercept, but every local fit has one. Leave it in.")
    if kind == "lowess" and len(nodes) > 1:
        raise nodes[1].error("lowess takes one predictor. For more, use gf.loess.")
    if len(nodes) > _MOST_PREDICTORS:
        raise nodes[_MOST_PREDICTORS].error(
            f"loess takes at most {_MOST_PREDICTORS} predictors, not {len(nodes)}. For more, use gf.gam."
        )
    return [Use(node, "number") for node in nodes]


def standardisation(x: Array, uses: list[Use], normalize: bool) -> tuple[Array, Array]:
    """Return what to subtract from each predictor, and what to divide it by."""
    ordered, trim = np.sort(x), int(np.ceil(_TRIM * x.shape[1]))
    for use, values in zip(uses, ordered, strict=True):
        if values[0] == values[-1]:
            raise use.node.data_error(
                f"{use.node.label} is constant: it is {values[0]:g} in every usable row. Remove it from the formula."
            )
    centre = ordered[:, x.shape[1] // 2]
    kept = [row[trim:-trim] if row[trim] < row[-trim - 1] else row for row in ordered - centre[:, None]]
    deviations = np.array([row.std(ddof=1) for row in kept])
    for use, values, spread in zip(uses, ordered, deviations, strict=True):
        if not values[-1] - values[0] < _WILD * spread:
            raise use.node.data_error(
                f"{use.node.label} has the value {max(values[0], values[-1], key=abs):g}, too far from the others "
                "to compute with. Correct or remove it, or transform the predictor."
            )
    return centre, deviations if normalize else np.full(len(x), deviations.max())
