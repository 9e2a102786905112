"""From formulas and a table to checked rows and a layout of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from gamformula.data import distributed
from gamformula.data.base import Chunk, Data
from gamformula.data.local import LocalData
from gamformula.data.response import frame_with_response, outcome_remarks, response_levels
from gamformula.design.boundary import check_all_inside, check_inside, with_boundaries
from gamformula.design.columns import Columns
from gamformula.design.differences import with_differences
from gamformula.design.layout import Layout, check_size
from gamformula.design.learn import Learner, read_knots
from gamformula.design.neighbours import with_all_regions, with_neighbours
from gamformula.design.parametric import ParametricColumns
from gamformula.design.spec import SmoothSpec, read_smooth
from gamformula.errors import FormulaError
from gamformula.families import CoxPH, Family
from gamformula.fit.totals import Totals
from gamformula.formula.coding import CodedTerm, code_terms
from gamformula.formula.frame import check_env, check_removed, term_uses
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows, Use
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.linalg import Array
from gamformula.models.additive import cox_formula


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to fit.

    Attributes
    ----------
    formulas : list of Formula
        One for each linear predictor.
    family : Family
        Adapted to the response.
    data : Data
    index : pandas.Index or None
        The labels of the rows, if they are in this process.
    used : ndarray of bool
        Which rows of the table those are.
    sample : Rows
        All the rows if they are in this process; otherwise some that show every level.
    specs : dict
        The smooths, by their place among the layout's sources.
    notes, remarks : list of str
        Warnings, and choices that the summary should show.
    """

    formulas: list[Formula]
    family: Family
    recipe: Recipe
    data: Data
    index: pd.Index | None
    used: Array
    sample: Rows
    missing: int
    totals: Totals
    layout: Layout
    specs: dict[int, SmoothSpec]
    notes: list[str]
    remarks: list[str]


def prepare(
    texts: str | Sequence[str],
    data: Any,
    family: Family,
    *,
    smooths: bool,
    knots: Any,
    env: Any,
    boundary: Any = None,
    neighbours: Any = None,
    **arguments: Any,
) -> Prepared:
    """Evaluate formulas on a table and learn their bases. `arguments` are the weights and the offset."""
    env, remote = check_env(env), distributed.is_distributed(data)
    table = Table(data._meta if remote else data)
    formulas = _expand(texts, table.names, smooths)
    if (cox := isinstance(family, CoxPH)) and not remote:
        formulas[0], arguments["weights"] = cox_formula.as_survival(formulas[0], table, arguments["weights"])
    first = formulas[0]
    written = with_boundaries(
        [read_smooth(node, env) for formula in formulas for node in formula.smooths], boundary
    )
    written = with_neighbours(written, neighbours)
    written = with_differences(written, formulas, table)
    given_knots = read_knots(knots, written)
    uses = [use for formula in formulas for use in term_uses(formula)] + [
        use for spec in written for use in spec.uses
    ]
    uses += [
        Use(node, "number") for formula in formulas[not family.categorical :] for node in formula.offsets
    ]
    represents, text_notes = None, []
    if remote:
        check_removed(first, table, env)
        first = replace(first, removed=())  # so that those columns need not be read
        data = distributed.narrowed(data, first, uses, family, env, arguments)
        sample, represents = distributed.witnesses(data, first, uses, family, env, arguments)
        table = Table(sample)
        text_notes = distributed.check_text(data, table, uses)
    frame, response, notes = frame_with_response(
        first, table, uses, family, env=env, represents=represents, **arguments
    )
    notes += text_notes
    levels = response_levels(first.response, frame.response, family)
    with first.response.blamed(frame.index):
        family = family.adapted(response, levels)

    remarks = outcome_remarks(first, frame, family)
    if cox:
        response = cox_formula.stratified(response, frame.rows, frame.recipe)
        remarks += cox_formula.survival_remarks(first, response, frame.recipe)

    rows: Data
    if remote:
        distributed.check_by_row(frame.recipe)
        rows = distributed.DaskData.of(data, first, frame.recipe, family, levels)
        missing, totals, doubted = rows.census()
        notes += [] if family.doubt(response) else doubted
    else:
        rows = LocalData(Chunk(frame.rows, response))
        missing, totals = frame.missing, rows.sum(partial(chunk_totals, family))
    learner = Learner(written, frame.rows, rows, totals.rows, given_knots)
    sources: list[Columns] = []
    predictors: list[int] = []
    specs, offsets = {}, []
    for k, formula in enumerate(_one_each(formulas, family)):
        suffix = f".{k}" if k else ""
        coded = _coded(formula, frame.rows, suffix, cox_formula.absorbed_terms(frame.recipe) if cox else [])
        sources.append(ParametricColumns.learn(coded, frame.rows, rows.sum))
        for spec in (spec for spec in written if spec.node in formula.smooths):
            specs[len(sources)] = spec
            sources.append(learner.columns(spec, formula, suffix))
            check_inside(spec, sources[-1], frame.rows, frame.index)
            if remote:
                check_all_inside(spec, sources[-1], rows)
        predictors += [k] * (len(sources) - len(predictors))
        offsets += [(k, Use(node, "number").key) for node in formula.offsets if k]
    layout = Layout.of(sources, predictors, offsets)
    if not family.row_sum:  # the information then ties all of a random effect's levels together
        check_size(layout.size, layout.size)
        layout = replace(layout, tail=None)
    return Prepared(
        formulas,
        family,
        with_all_regions(frame.recipe, written),
        rows,
        None if remote else frame.index,
        frame.used,
        frame.rows,
        missing,
        totals,
        layout,
        specs,
        notes + [note for formula in formulas[1:] for note in formula.notes] + learner.notes,
        learner.remarks + remarks,
    )


def chunk_totals(family: Family, chunk: Chunk) -> Totals:
    """Return the `Totals` of some rows."""
    return Totals.of(family, chunk.response)


def _expand(texts: Any, columns: list[str], smooths: bool) -> list[Formula]:
    formulas: list[Formula] = []
    for text in texts if isinstance(texts, list | tuple) and texts else [texts]:
        formula = expand_formula(text, columns, formulas[0].response if formulas else None)
        if formula.smooths and not smooths:
            raise formula.smooths[0].error("a smooth needs gf.gam")
        if not (formula.intercept or formula.terms or formula.smooths):
            raise FormulaError(f"{formula.text} has no terms to estimate")
        formulas.append(formula)
    return formulas


def _one_each(formulas: list[Formula], family: Family) -> list[Formula]:
    """Give each linear predictor a formula."""
    count = family.predictors
    if len(formulas) == 1 and family.categorical:
        return formulas * count
    if len(formulas) != count:
        example = ", ".join(["'y ~ s(x)'", *["'~ 1'"] * (count - 1)])
        needs = "one formula" if count == 1 else f"a list of {count} formulas, such as [{example}]"
        raise FormulaError(f"the {family.name} family needs {needs}; it was given {len(formulas)}")
    return formulas


def _coded(formula: Formula, rows: Rows, suffix: str, absorbed: list[str]) -> list[CodedTerm]:
    """Code the parametric terms. Those of later predictors are marked as in R: ``(Intercept).1``."""
    coded = code_terms(formula, rows.variables, absorbed)
    width = sum(len(term.names) for term in coded)
    check_size(width, width)
    return [
        replace(term, label=term.label + suffix, names=tuple(name + suffix for name in term.names))
        for term in coded
    ]
