"""Read the formula of each linear predictor, and lay out its columns."""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Any

from gamformula.data.base import Data
from gamformula.data.source import Source
from gamformula.design.boundary import check_all_inside, check_inside, with_boundaries
from gamformula.design.columns import Columns
from gamformula.design.differences import with_differences
from gamformula.design.distributed_lag import with_series
from gamformula.design.layout import Layout
from gamformula.design.learn import Learner
from gamformula.design.members import with_members
from gamformula.design.neighbours import with_neighbours
from gamformula.design.para_pen import ParaPen
from gamformula.design.parametric import ParametricColumns, last_factor
from gamformula.design.read_spec import read_smooth
from gamformula.design.sparsity import with_sparsity
from gamformula.design.spec import SmoothSpec, bar_spec
from gamformula.errors import FormulaError
from gamformula.families import Family
from gamformula.formula.bars import read_bars
from gamformula.formula.calendar import is_calendar_call
from gamformula.formula.coding import INTERCEPT, CodedTerm, code_terms
from gamformula.formula.frame import ModelFrame, term_uses
from gamformula.formula.lags import Lagged
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Node
from gamformula.formula.terms import Formula, expand_formula
from gamformula.matrix import Pattern
from gamformula.models.additive.shared_terms import (
    Placed,
    check_not_nearly_constant,
    expand_shared,
    has_intercepts,
    shared_numbers,
    shared_predictors,
    with_neighbouring_terms,
)


def read_smooths(
    formulas: list[Formula], source: Source, env: dict[str, Any], boundary: Any, neighbours: Any
) -> list[SmoothSpec]:
    """Read the smooths of all the formulas, and give them the arguments that belong to them."""
    table = source.table
    written = [read_smooth(node, env, table.names) for formula in formulas for node in formula.smooths]
    written = [with_series(with_members(spec, table), source, env) for spec in written]
    written = with_boundaries(written, boundary)
    written = with_neighbours(written, neighbours)
    return with_differences(written, formulas, table)


def variable_uses(
    formulas: list[Formula], written: list[SmoothSpec], family: Family, env: Container[str]
) -> list[Use]:
    """List the variables to evaluate."""
    uses = [use for formula in formulas for use in term_uses(formula)]
    uses += [use for spec in written for use in spec.uses]
    uses += [use for formula in formulas for bar in read_bars(formula) for use in bar.uses]
    # The first formula's offsets are the rows' own, but one formula may serve every class's predictor.
    later = formulas if family.categorical else formulas[1:]
    uses += [Use(node, "number") for formula in later for node in formula.offsets]
    return uses + [Use(time, "number") for use in uses for time in _times_in(use.node, env)]


def _times_in(root: Node, env: Container[str]) -> list[Node]:
    """Return the times behind an expression's calendar or lags. The fit checks its residuals along those too."""
    if isinstance(root, Lagged):
        return [root.time] if root.time else []
    return [time for node in root.walk() if is_calendar_call(node, env) for time in node.children[:1]]


def lay_out(
    placed: list[Placed],
    written: list[SmoothSpec],
    absorbed: list[str],
    learner: Learner,
    para_pen: ParaPen,
    frame: ModelFrame,
    source: Source,
    data: Data,
) -> tuple[Layout, dict[int, SmoothSpec]]:
    """Learn the columns of each formula. Also return the smooths, by their place in the layout."""
    columns: list[Columns] = []
    predictors: list[tuple[int, ...]] = []
    specs, offsets = {}, []
    for number, own in enumerate(placed):
        formula, suffix = own.formula, f".{number}" if number else ""
        borrows_intercept = not formula.intercept and has_intercepts(own, placed)
        coded = _coded(formula, frame.rows, suffix, absorbed, borrows_intercept)
        # Where one formula serves every class, so does a penalty on one of its terms.
        penalties = para_pen.penalties(coded, suffix if formula is placed[0].formula else "")
        if penalties:
            parametric = ParametricColumns.learn_penalised(coded, penalties, frame.rows, data.sum)
        else:
            parametric = ParametricColumns.learn(coded, frame.rows, data.sum)
        if borrows_intercept:
            check_not_nearly_constant(formula, parametric, frame.rows)
        columns.append(parametric)
        for spec in (spec for spec in written if spec.node in formula.smooths):
            smooth = learner.columns(spec, with_neighbouring_terms(own, placed), suffix)
            check_inside(spec, smooth, frame.rows, frame.index)
            source.check_beyond_sample(data, partial(check_all_inside, spec, smooth))
            specs[len(columns)] = spec
            columns.append(smooth)
        for bar, effects in learner.bars(formula, suffix):
            specs[len(columns)] = bar_spec(bar.node)
            columns.append(effects)
        predictors += [own.predictors] * (len(columns) - len(predictors))
        if number:
            offsets += [(k, Use(node, "number").key) for node in formula.offsets for k in own.predictors]
    para_pen.check_all_used()
    layout = Layout.of(columns, [first for first, *_ in predictors], offsets)
    shared = {at: several for at, several in enumerate(predictors) if len(several) > 1}
    return with_sparsity(replace(layout, shared=shared), data), specs


def expand_formulas(
    texts: Any, columns: list[str], smooths: bool, response: Node | None = None
) -> list[Formula]:
    """Parse one formula or a list of them. The first needs no left side if it is given a `response`."""
    formulas: list[Formula] = []
    for text in texts if isinstance(texts, list | tuple) and texts else [texts]:
        if numbers := shared_numbers(text):
            if not formulas:
                raise numbers[0].error("the first formula has the response. Put shared terms in a later one.")
            formula = expand_shared(text, columns, formulas[0].response)
        else:
            formula = expand_formula(
                text, columns, formulas[0].response if formulas else response, bars=smooths
            )
        if formula.smooths and not smooths:
            raise formula.smooths[0].error("a smooth needs gf.gam")
        formulas.append(formula)
    if len(formulas) == 1:
        _check_has_terms(formulas)
    return formulas


def place_formulas(formulas: list[Formula], family: Family) -> list[Placed]:
    """Give each linear predictor a formula of its own, and any that it shares."""
    count = family.predictors
    numbers = [[], *(shared_numbers(formula.text) for formula in formulas[1:])]
    given = numbers.count([])
    if given == 1 and family.categorical:
        formulas, numbers = formulas[:1] * count + formulas[1:], [[]] * count + numbers[1:]
    elif given != count:
        example = ", ".join(["'y ~ s(x)'", *["'~ 1'"] * (count - 1)])
        needs = "one formula" if count == 1 else f"a list of {count} formulas, such as [{example}]"
        beside = ", beside those with shared terms" * (given < len(formulas))
        raise FormulaError(f"the {family.name} family needs {needs}; it was given {given}{beside}")
    unclaimed = iter(range(count))
    placed = [
        Placed(formula, shared_predictors(named, count) if named else (next(unclaimed),))
        for formula, named in zip(formulas, numbers, strict=True)
    ]
    for own in placed:  # a predictor's own formula can be empty if it shares terms
        beside_own = [other.formula for other in placed if set(own.predictors) <= set(other.predictors)]
        if not own.is_shared:
            _check_has_terms(beside_own)
        elif not own.formula.offsets:
            _check_has_terms([own.formula])
    return placed


def _check_has_terms(formulas: list[Formula]) -> None:
    if not any(own.intercept or own.terms or own.smooths or own.bars for own in formulas):
        raise FormulaError(f"{formulas[0].text} has no terms to estimate")


def _coded(
    formula: Formula, rows: Rows, suffix: str, absorbed: list[str], borrows_intercept: bool
) -> list[CodedTerm]:
    """Code the parametric terms. Beside another formula's intercept, a factor has contrasts as beside its own."""
    if borrows_intercept:
        formula, absorbed = replace(formula, intercept=True), [*absorbed, INTERCEPT]
    coded = code_terms(formula, rows.variables, absorbed)
    widths = tuple(len(term.names) for term in coded)
    last = last_factor(coded)
    Pattern(widths, () if last is None else (last,)).check_memory()
    return [term.marked(suffix) for term in coded]
