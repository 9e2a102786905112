"""From formulas and a table to checked rows and a layout of columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gamformula.data.base import Data
from gamformula.data.opening import open_source
from gamformula.data.response import outcome_remarks
from gamformula.data.source import Request, Source
from gamformula.design.boundary import check_all_inside, check_inside, with_boundaries
from gamformula.design.columns import Columns
from gamformula.design.differences import with_differences
from gamformula.design.layout import Layout
from gamformula.design.learn import Learner, read_knots
from gamformula.design.neighbours import with_all_regions, with_neighbours
from gamformula.design.parametric import ParametricColumns
from gamformula.design.spec import SmoothSpec, read_smooth
from gamformula.errors import FormulaError
from gamformula.families import Family
from gamformula.formula.coding import CodedTerm, code_terms
from gamformula.formula.frame import ModelFrame, check_env, term_uses
from gamformula.formula.rows import Rows, Use
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.matrix import Pattern
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.stages import Prepared


def prepare(
    texts: str | Sequence[str],
    data: Any,
    family: Family,
    *,
    smooths: bool,
    knots: Any,
    env: Any,
    weights: Any,
    offset: Any,
    boundary: Any = None,
    neighbours: Any = None,
) -> Prepared:
    """Evaluate formulas on a table and learn their bases."""
    env, hooks, source = check_env(env), hooks_for(family), open_source(data)
    source.check_family(family)

    # Read the formulas, which needs only the columns' names and types.
    formulas = _expand(texts, source.table.names, smooths)
    formulas[0], weights = hooks.rewrite(formulas[0], source.table, weights)
    first = formulas[0]
    written = _read_smooths(formulas, source.table, env, boundary, neighbours)
    given_knots = read_knots(knots, written)

    # Evaluate the sample, set the family up for it, and check all the rows.
    uses = _uses(formulas, written, family)
    request = Request(first, uses, family, hooks, env, {"weights": weights, "offset": offset})
    source = source.narrowed(request)
    sample = source.sample(request)
    frame = sample.frame
    with first.response.blamed(frame.index):
        family = family.adapted(sample.response, sample.levels)
    sample = replace(sample, response=hooks.extend_response(sample.response, frame))
    remarks = outcome_remarks(first, frame, family) + hooks.remarks(first, sample.response, frame.recipe)
    census = source.census(request, sample, family)

    # Learn each term's columns.
    learner = Learner(written, frame.rows, census.data, census.totals.rows, given_knots)
    absorbed = hooks.absorbed_terms(frame.recipe)
    layout, specs = _lay_out(
        _one_each(formulas, family), written, absorbed, learner, frame, source, census.data
    )
    if not family.row_sum:  # the information then ties all of a random effect's levels together
        layout = layout.dense()

    later_notes = [note for formula in formulas[1:] for note in formula.notes]
    return Prepared(
        formulas=formulas,
        family=family,
        recipe=with_all_regions(frame.recipe, written),
        data=census.data,
        sample=frame.rows,
        index=frame.index,
        used=frame.used,
        missing=census.missing,
        totals=census.totals,
        layout=layout,
        specs=specs,
        notes=sample.notes + census.notes + later_notes + learner.notes,
        remarks=learner.remarks + remarks,
    )


def _read_smooths(
    formulas: list[Formula], table: Table, env: dict[str, Any], boundary: Any, neighbours: Any
) -> list[SmoothSpec]:
    """Read the smooths of all the formulas, and give them the arguments that belong to them."""
    written = [read_smooth(node, env) for formula in formulas for node in formula.smooths]
    written = with_boundaries(written, boundary)
    written = with_neighbours(written, neighbours)
    return with_differences(written, formulas, table)


def _uses(formulas: list[Formula], written: list[SmoothSpec], family: Family) -> list[Use]:
    """List the variables to evaluate."""
    uses = [use for formula in formulas for use in term_uses(formula)]
    uses += [use for spec in written for use in spec.uses]
    # The first formula's offsets are the rows' own, but one formula may serve every class's predictor.
    later = formulas if family.categorical else formulas[1:]
    return uses + [Use(node, "number") for formula in later for node in formula.offsets]


def _lay_out(
    formulas: list[Formula],
    written: list[SmoothSpec],
    absorbed: list[str],
    learner: Learner,
    frame: ModelFrame,
    source: Source,
    data: Data,
) -> tuple[Layout, dict[int, SmoothSpec]]:
    """Learn the columns of each linear predictor. Also return the smooths, by their place in the layout."""
    columns: list[Columns] = []
    predictors: list[int] = []
    specs, offsets = {}, []
    for k, formula in enumerate(formulas):
        suffix = f".{k}" if k else ""
        coded = _coded(formula, frame.rows, suffix, absorbed)
        columns.append(ParametricColumns.learn(coded, frame.rows, data.sum))
        for spec in (spec for spec in written if spec.node in formula.smooths):
            smooth = learner.columns(spec, formula, suffix)
            check_inside(spec, smooth, frame.rows, frame.index)
            source.check_beyond_sample(data, partial(check_all_inside, spec, smooth))
            specs[len(columns)] = spec
            columns.append(smooth)
        predictors += [k] * (len(columns) - len(predictors))
        if k:
            offsets += [(k, Use(node, "number").key) for node in formula.offsets]
    return Layout.of(columns, predictors, offsets), specs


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
    Pattern((width,)).check_memory()
    return [
        replace(term, label=term.label + suffix, names=tuple(name + suffix for name in term.names))
        for term in coded
    ]
