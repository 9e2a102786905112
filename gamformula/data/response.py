"""Read and check the left side of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData, collecting, listing
from gamformula.families import Binomial, CoxPH, Family, Response
from gamformula.formula.frame import ModelFrame, build_frame
from gamformula.formula.levels import parse_number
from gamformula.formula.roles import lookalikes
from gamformula.formula.rows import Use
from gamformula.formula.survival import is_call
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column, Factor, as_factor, as_numeric
from gamformula.linalg import Array


def frame_with_response(
    formula: Formula, table: Table, uses: Sequence[Use], family: Family, **arguments: Any
) -> tuple[ModelFrame, Response, list[str]]:
    """Build the model frame and check its response. Also return the warnings so far.

    `arguments` go to `build_frame`.
    """
    node, cox = formula.response, isinstance(family, CoxPH)
    for part in () if cox else (node, *(use.node for use in uses)):
        if is_call(part, "Surv") or is_call(part, "strata"):
            raise part.error(f'{part.label} needs gf.gam with family="cox.ph", not {family.name}')

    with collecting() as notes:
        frame = build_frame(formula, table, uses, trials=isinstance(family, Binomial), **arguments)
    frame.notes.extend(notes)
    levels = response_levels(node, frame.response, family)
    response = read_response(node, frame.response, frame.weights, frame.index, family, levels)
    low, high, sides = response.y.min(), response.y.max(), family.boundary(response.take(slice(1)))
    if (size := max(-low, high)) and not 1e-50 < size < 1e50:
        raise node.data_error(f"the response reaches {size:g} in size; rescale it to be nearer 1")
    matched = cox and response.extra is not None and not response.extra[:, 0].all()  # as in case-control sets
    if low == high and not matched and (not np.ptp(frame.rows.offset) or (sides is not None and sides.any())):
        column = frame.response
        value = repr(column.levels[column.codes[0]]) if isinstance(column, Factor) else f"{low:g}"
        raise node.data_error(f"the response {node.label} is constant: it is {value} in every usable row")
    return frame, response, frame.notes + doubts(node, family, response)


def doubts(node: Node, family: Family, response: Response) -> list[str]:
    """Return any warning that the family has about a response."""
    doubt = family.doubt(response)
    return [f"the response {node.label} {doubt}"] if doubt else []


def response_levels(node: Node, column: Column, family: Family) -> tuple[str, ...]:
    """Return the response's levels if it is to be read as a factor; otherwise none."""
    with node.blamed():
        if family.categorical:
            column = as_factor(column)
        if not isinstance(column, Factor) or (column.kind == "logical" and not family.categorical):
            return ()
        levels = column.drop_unused().levels
        outcomes = family.categorical or (
            isinstance(family, Binomial) and len(levels) <= 2 and column.kind != "text"
        )
        numbers = any(not np.isnan(parse_number(level.replace(",", "."))) for level in levels)
        if numbers and not outcomes and column.kind not in ("factor", "ordered"):
            return ()
        if clashes := lookalikes(levels):
            raise UnsuitableData(
                f"its values {listing(clashes, 8)} differ only in case, spacing or Unicode form, or by a "
                "final period. Make them alike."
            )
        return levels


def read_response(
    node: Node, column: Column, weights: Array, index: pd.Index, family: Family, levels: tuple[str, ...]
) -> Response:
    """Have the family check an evaluated response."""
    with node.blamed(index):
        y = as_factor(column).recode(levels).codes.astype(float) if levels else as_numeric(column).values
        return family.check(y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y, weights, levels)


def outcome_remarks(formula: Formula, frame: ModelFrame, family: Family) -> list[str]:
    """Say which of a text response's two values counts as success."""
    levels = response_levels(formula.response, frame.response, family) if isinstance(family, Binomial) else ()
    return [f"Modelling the probability that {formula.response.label} is {levels[-1]!r}"] if levels else []
