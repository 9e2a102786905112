"""Read the formula of each linear predictor, and lay out its columns."""

from functools import partial
from typing import Any

from gamformula.data.base import Data
from gamformula.data.source import Source
from gamformula.design.boundary import check_all_inside, check_inside, with_boundaries
from gamformula.design.columns import Columns
from gamformula.design.differences import with_differences
from gamformula.design.layout import Layout
from gamformula.design.learn import Learner
from gamformula.design.neighbours import with_neighbours
from gamformula.design.parametric import ParametricColumns, last_factor
from gamformula.design.sparsity import with_sparsity
from gamformula.design.spec import SmoothSpec, bar_spec, read_smooth
from gamformula.errors import FormulaError
from gamformula.families import Family
from gamformula.formula.bars import read_bars
from gamformula.formula.coding import CodedTerm, code_terms
from gamformula.formula.frame import ModelFrame, term_uses
from gamformula.formula.rows import Rows, Use
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.matrix import Pattern


def read_smooths(
    formulas: list[Formula], table: Table, env: dict[str, Any], boundary: Any, neighbours: Any
) -> list[SmoothSpec]:
    """Read the smooths of all the formulas, and give them the arguments that belong to them."""
    written = [read_smooth(node, env) for formula in formulas for node in formula.smooths]
    written = with_boundaries(written, boundary)
    written = with_neighbours(written, neighbours)
    return with_differences(written, formulas, table)


def variable_uses(formulas: list[Formula], written: list[SmoothSpec], family: Family) -> list[Use]:
    """List the variables to evaluate."""
    uses = [use for formula in formulas for use in term_uses(formula)]
    uses += [use for spec in written for use in spec.uses]
    uses += [use for formula in formulas for bar in read_bars(formula) for use in bar.uses]
    # The first formula's offsets are the rows' own, but one formula may serve every class's predictor.
    later = formulas if family.categorical else formulas[1:]
    return uses + [Use(node, "number") for formula in later for node in formula.offsets]


def lay_out(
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
        for bar, effects in learner.bars(formula, suffix):
            specs[len(columns)] = bar_spec(bar.node)
            columns.append(effects)
        predictors += [k] * (len(columns) - len(predictors))
        if k:
            offsets += [(k, Use(node, "number").key) for node in formula.offsets]
    return with_sparsity(Layout.of(columns, predictors, offsets), data), specs


def expand_formulas(texts: Any, columns: list[str], smooths: bool) -> list[Formula]:
    """Parse one formula or a list of them."""
    formulas: list[Formula] = []
    for text in texts if isinstance(texts, list | tuple) and texts else [texts]:
        formula = expand_formula(text, columns, formulas[0].response if formulas else None, bars=smooths)
        if formula.smooths and not smooths:
            raise formula.smooths[0].error("a smooth needs gf.gam")
        if not (formula.intercept or formula.terms or formula.smooths or formula.bars):
            raise FormulaError(f"{formula.text} has no terms to estimate")
        formulas.append(formula)
    return formulas


def one_each(formulas: list[Formula], family: Family) -> list[Formula]:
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
    """Code the parametric terms."""
    coded = code_terms(formula, rows.variables, absorbed)
    widths = tuple(len(term.names) for term in coded)
    last = last_factor(coded)
    Pattern(widths, () if last is None else (last,)).check_memory()
    return [term.marked(suffix) for term in coded]
