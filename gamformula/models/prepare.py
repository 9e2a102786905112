"""From a formula and a table to checked rows and a layout of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.design.boundary import check_inside, with_boundaries
from gamformula.design.columns import Columns
from gamformula.design.layout import Layout, check_size, split_rows
from gamformula.design.learn import Learner, read_knots
from gamformula.design.parametric import ParametricColumns
from gamformula.design.spec import SmoothSpec, read_smooth
from gamformula.errors import FormulaError, UnsuitableData
from gamformula.families import Binomial, Family, Response
from gamformula.formula.coding import code_terms
from gamformula.formula.frame import ModelFrame, Use, build_frame, check_env, term_uses
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.formula.values import Factor, as_numeric, parse_number


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to fit.

    Attributes
    ----------
    specs : dict
        The smooths, by their place among the layout's sources.
    notes, remarks : list of str
        Warnings, and choices that the summary should show.
    """

    formula: Formula
    frame: ModelFrame
    response: Response
    layout: Layout
    specs: dict[int, SmoothSpec]
    notes: list[str]
    remarks: list[str]


def prepare(
    text: str,
    data: Any,
    family: Family,
    *,
    smooths: bool,
    knots: Any,
    env: Any,
    boundary: Any = None,
    **arguments: Any,
) -> Prepared:
    """Evaluate a formula on a table and learn its bases. `arguments` are the weights and the offset."""
    table, env = Table(data), check_env(env)
    formula = expand_formula(text, table.names)
    if formula.smooths and not smooths:
        raise formula.smooths[0].error("a smooth needs gf.gam")
    if not (formula.intercept or formula.terms or formula.smooths):
        raise FormulaError(f"{formula.text} has no terms to estimate")
    specs = with_boundaries([read_smooth(node, env) for node in formula.smooths], boundary)
    given_knots = read_knots(knots, specs)
    uses = term_uses(formula) + [use for spec in specs for use in spec.uses]
    frame, response, notes = frame_with_response(formula, table, uses, family, env=env, **arguments)

    coded = code_terms(formula, frame.rows.variables)
    width = sum(len(term.names) for term in coded)
    check_size(width, width)
    chunks = [frame.rows.take(run) for run in split_rows(len(frame.rows))]
    learner = Learner(specs, frame.rows, given_knots)
    sources: list[Columns] = [
        ParametricColumns.learn(coded, chunks),
        *(learner.columns(spec, formula) for spec in specs),
    ]
    for spec, source in zip(specs, sources[1:], strict=True):
        check_inside(spec, source, frame.rows, frame.index)
    layout = Layout.of(sources, [0] * len(sources))
    remarks = learner.remarks + outcome_remarks(formula, frame, family)
    return Prepared(
        formula, frame, response, layout, dict(enumerate(specs, 1)), notes + learner.notes, remarks
    )


def frame_with_response(
    formula: Formula, table: Table, uses: Sequence[Use], family: Family, **arguments: Any
) -> tuple[ModelFrame, Response, list[str]]:
    """Build the model frame and check its response. Also return the warnings so far.

    `arguments` go to `build_frame`.
    """
    frame = build_frame(formula, table, uses, **arguments)
    response = _read_response(formula, frame, family)
    if not response.weights.all():  # binomial rows of no trials count as absent, like any zero weight
        keep = frame.used.copy()
        keep[keep] = response.weights > 0
        arguments["keep"] = keep
        frame = build_frame(formula, table, uses, **arguments)
        response = _read_response(formula, frame, family)
    size, sides = np.abs(response.y).max(), family.boundary(response.take(slice(1)))
    if size and not 1e-50 < size < 1e50:
        raise formula.response.data_error(f"the response reaches {size:g} in size; rescale it to be nearer 1")
    if not np.ptp(response.y) and (not np.ptp(frame.rows.offset) or (sides is not None and sides.any())):
        column = frame.response
        value = repr(column.levels[column.codes[0]]) if isinstance(column, Factor) else f"{response.y[0]:g}"
        raise formula.response.data_error(
            f"the response {formula.response.label} is constant: it is {value} in every usable row"
        )
    doubt = family.doubt(response)
    return (
        frame,
        response,
        frame.notes + ([f"the response {formula.response.label} {doubt}"] if doubt else []),
    )


def outcome_remarks(formula: Formula, frame: ModelFrame, family: Family) -> list[str]:
    """Say which of a text response's two values counts as success."""
    column = frame.response
    if not (isinstance(family, Binomial) and isinstance(column, Factor)) or column.kind == "logical":
        return []
    return [f"Modelling the probability that {formula.response.label} is {column.drop_unused().levels[-1]!r}"]


def _read_response(formula: Formula, frame: ModelFrame, family: Family) -> Response:
    column = frame.response
    with formula.response.blamed(frame.index):
        if isinstance(column, Factor) and column.kind != "logical":
            column = column.drop_unused()
            numbers = sum(not np.isnan(parse_number(level.replace(",", "."))) for level in column.levels)
            outcomes = isinstance(family, Binomial) and len(column.levels) <= 2 and column.kind != "text"
            if outcomes or not numbers or column.kind in ("factor", "ordered"):
                if isinstance(family, Binomial) and len(
                    {level.strip().casefold() for level in column.levels}
                ) < len(column.levels):
                    raise UnsuitableData(
                        f"its values {column.levels[:6]} differ only in case or spaces. Make them alike."
                    )
                return family.check(column.codes.astype(float), frame.weights, column.levels)
        y = as_numeric(column).values
        return family.check(y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y, frame.weights, ())
