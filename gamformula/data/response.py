"""Read and check the left side of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData, collecting, listing
from gamformula.families import Family, Response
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


class ResponseRules:
    """What a family allows in a model frame. These are the usual rules.

    Attributes
    ----------
    survival : bool
        Whether the formula may call ``Surv`` and ``strata``.
    """

    survival = False

    def informs_when_constant(self, response: Response) -> bool:
        """Whether there would be something to fit even if `y` were the same in every row."""
        return False


_USUAL_RULES = ResponseRules()


def frame_with_response(
    formula: Formula,
    table: Table,
    uses: Sequence[Use],
    family: Family,
    rules: ResponseRules = _USUAL_RULES,
    **arguments: Any,
) -> tuple[ModelFrame, Response, list[str]]:
    """Build the model frame and check its response. Also return the warnings so far.

    `arguments` go to `build_frame`.
    """
    node = formula.response
    if not rules.survival:
        _refuse_survival_calls([node, *(use.node for use in uses)], family)
    with collecting() as notes:
        frame = build_frame(formula, table, uses, trials=family.counts_trials, **arguments)
    frame.notes.extend(notes)
    return frame, *checked_response(node, frame, family, rules)


def checked_response(
    node: Node, frame: ModelFrame, family: Family, rules: ResponseRules
) -> tuple[Response, list[str]]:
    """Check a frame's response. Also return the warnings so far."""
    levels = response_levels(node, frame.response, family)
    response = read_response(node, frame.response, frame.weights, frame.index, family, levels)
    low, high = response.y.min(), response.y.max()
    size = max(-low, high)
    if size and not 1e-50 < size < 1e50:
        raise node.data_error(f"the response reaches {size:g} in size; rescale it to be nearer 1")
    if low == high and not rules.informs_when_constant(response):
        _refuse_constant(node, frame, response, family)
    return response, frame.notes + doubts(node, family, response)


def _refuse_survival_calls(nodes: list[Node], family: Family) -> None:
    for node in nodes:
        if is_call(node, "Surv") or is_call(node, "strata"):
            raise node.error(f'{node.label} needs gf.gam with family="cox.ph", not {family.name}')


def _refuse_constant(node: Node, frame: ModelFrame, response: Response, family: Family) -> None:
    """Refuse a constant response, unless a varying offset leaves something to fit."""
    edges = family.boundary(response.take(slice(1)))
    at_edge = edges is not None and edges.any()
    if np.ptp(frame.rows.offset) and not at_edge:
        return
    column = frame.response
    value = repr(column.levels[column.codes[0]]) if isinstance(column, Factor) else f"{response.y.min():g}"
    raise node.data_error(f"the response {node.label} is constant: it is {value} in every usable row")


def doubts(node: Node, family: Family, response: Response) -> list[str]:
    """Return any warning that the family has about a response."""
    doubt = family.doubt(response)
    return [f"the response {node.label} {doubt}"] if doubt else []


def response_levels(node: Node, column: Column, family: Family) -> tuple[str, ...]:
    """Return the response's levels if it is to be read as a factor; otherwise none."""
    if not (family.categorical or isinstance(column, Factor)):
        return ()
    with node.blamed():
        column = as_factor(column)
        if column.kind == "logical" and not family.categorical:
            return ()
        levels = column.drop_unused().levels
        binary = family.counts_trials and len(levels) <= 2 and column.kind != "text"
        outcomes = family.categorical or binary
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
        if y.ndim == 2 and y.shape[1] == 1:
            y = y[:, 0]
        return family.check(y, weights, levels)


def outcome_remarks(formula: Formula, frame: ModelFrame, family: Family) -> list[str]:
    """Say which of a text response's two values counts as success."""
    if not family.counts_trials:
        return []
    levels = response_levels(formula.response, frame.response, family)
    return [f"Modelling the probability that {formula.response.label} is {levels[-1]!r}"] if levels else []
