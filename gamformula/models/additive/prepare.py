"""From formulas and a table to checked rows and a layout of columns."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gamformula.bases import Covariates
from gamformula.data.base import Keys
from gamformula.data.opening import open_source
from gamformula.data.response import outcome_remarks
from gamformula.data.sampling_weights import as_sampled, sampled_census
from gamformula.data.source import Census, LearningRows, Request, Source
from gamformula.design.boundary import refuse_known_values
from gamformula.design.layout import Layout
from gamformula.design.learn import Learner, read_knots
from gamformula.design.neighbours import with_all_regions
from gamformula.design.para_pen import ParaPen
from gamformula.design.spec import SmoothSpec
from gamformula.errors import FormulaError, suggest
from gamformula.families import Family
from gamformula.formula.frame import check_env
from gamformula.formula.reading import names_in
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column
from gamformula.linalg import Array
from gamformula.models.additive.builder import FreshBuilder
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.no_response import NO_RESPONSE, NoResponseHooks
from gamformula.models.additive.predictors import (
    expand_formulas,
    lay_out,
    place_formulas,
    read_smooths,
    variable_uses,
)
from gamformula.models.additive.stages import Prepared


def prepare(
    texts: str | Sequence[str],
    data: Any,
    family: Family,
    *,
    smooths: bool,
    has_response: bool = True,
    knots: Any,
    env: Any,
    weights: Any,
    offset: Any,
    boundary: Any = None,
    neighbours: Any = None,
    para_pen: Any = None,
    needed: Sequence[Node] = (),
    clusters: Sequence[Use] = (),
    sampling_weights: Any = None,
) -> Prepared:
    """Evaluate formulas on a table and learn their bases. A row must also have whatever else is `needed`.

    The `clusters` are evaluated as variables of the rows, but are no part of the recipe.
    """
    env, source = check_env(env), open_source(data)
    hooks = hooks_for(family) if has_response else NoResponseHooks()
    source.check_family(family)

    # Read the formulas, which needs only the columns' names and types.
    response = None if has_response else NO_RESPONSE
    expand = partial(expand_formulas, smooths=smooths, response=response)
    formulas = hooks.read_formulas(texts, source.table.names, expand)
    formulas[0], weights = hooks.rewrite(formulas[0], source.table, weights)
    first, is_sampled = formulas[0], sampling_weights is not None
    if is_sampled:
        weights = _only_weights(weights, sampling_weights, source.table)
    written = read_smooths(formulas, source, env, boundary, neighbours)
    if not hooks.takes_known_parts:
        refuse_known_values(written, family.name)
    given_knots = read_knots(knots, written)

    # Evaluate the sample.
    uses = variable_uses(formulas, written, family, env) + hooks.uses(first)
    arguments = {"weights": weights, "offset": offset}
    request = Request(first, [*clusters, *uses], family, hooks, env, arguments, tuple(needed))
    source = source.narrowed(request)
    sample = source.sample(request)
    recipe = _without(sample.frame.recipe, clusters, uses, first)
    if is_sampled:
        recipe = replace(recipe, weights_argument=False)

    read = _Read(formulas, written, given_knots, para_pen, hooks, source, request, recipe, is_sampled)
    return _learn(_checked(read, sample), {})


class _Read(NamedTuple):
    """What the formulas and arguments ask of a table. It depends on neither the bases nor the response's values."""

    formulas: list[Formula]
    written: list[SmoothSpec]
    knots: Mapping[str, Array]
    para_pen: Any
    hooks: FamilyHooks
    source: Source
    request: Request
    recipe: Recipe
    is_sampled: bool


class _Checked(NamedTuple):
    """A model's checked rows, and its family as adapted to them."""

    read: _Read
    family: Family
    sample: LearningRows
    census: Census
    remarks: list[str]


class _Learned(NamedTuple):
    """The columns of a model's terms. The covariates' `summaries` are kept to learn others from."""

    recipe: Recipe
    layout: Layout
    specs: dict[int, SmoothSpec]
    parametric_sp: dict[str, float]
    summaries: dict[Keys, Covariates]
    notes: list[str]
    remarks: list[str]


def _checked(read: _Read, sample: LearningRows) -> _Checked:
    """Set the family up for the sample, and check all the rows."""
    first, hooks, frame = read.formulas[0], read.hooks, sample.frame
    response = as_sampled(sample.response) if read.is_sampled else sample.response
    with first.response.blamed(frame.index):
        family = read.request.family.adapted(response, sample.levels)
    sample = replace(sample, response=hooks.extend_response(sample.response, frame.recipe, frame.rows))
    remarks = outcome_remarks(first, frame, family) + hooks.remarks(first, sample.response, frame.recipe)
    census = read.source.census(read.request, sample, family)
    if read.is_sampled:
        census = sampled_census(census, family)
    return _Checked(read, family, sample, census, remarks)


def _learn(
    checked: _Checked,
    summaries: dict[Keys, Covariates],
    change: Callable[[SmoothSpec], SmoothSpec] = lambda spec: spec,
) -> Prepared:
    """Learn each term's columns, after any `change` to the smooths."""
    read, family, sample, census, _ = checked
    frame, penalties, smooths = sample.frame, ParaPen(read.para_pen), [change(spec) for spec in read.written]
    learner = Learner(smooths, frame.rows, census, read.knots, summaries)
    absorbed = read.hooks.absorbed_terms(frame.recipe)
    placed = place_formulas(read.formulas, family)
    layout, specs = lay_out(placed, smooths, absorbed, learner, penalties, frame, read.source, census.data)
    remarks = penalties.remarks + learner.remarks
    recipe = with_all_regions(read.recipe, read.written)
    return _prepared(
        checked, _Learned(recipe, layout, specs, penalties.sp, summaries, learner.notes, remarks)
    )


def _with_response(checked: _Checked, learned: _Learned, name: str, column: Column) -> Prepared | None:
    read = checked.read
    sample = checked.sample.with_response(read.source.table, read.request, name, column)
    if sample is None:
        return None
    other = _checked(read, sample)
    return _prepared(other, learned) if other.family.predictors == checked.family.predictors else None


def _prepared(checked: _Checked, learned: _Learned) -> Prepared:
    read, family, sample, census, remarks = checked
    frame = sample.frame
    of_formulas = [note for formula in read.formulas[1:] for note in formula.notes]
    return Prepared(
        formulas=read.formulas,
        family=family,
        recipe=learned.recipe,
        data=census.data,
        sample=frame.rows,
        outcome=frame.response,
        index=frame.index,
        used=frame.used,
        missing=census.missing,
        totals=census.totals,
        layout=read.hooks.arrange(learned.layout, sample.response),
        specs=learned.specs,
        parametric_sp=learned.parametric_sp,
        notes=sample.notes + census.notes + of_formulas + learned.notes,
        remarks=learned.remarks + remarks,
        relearned=partial(_learn, checked, learned.summaries),
        with_response=partial(_with_response, checked, learned),
        builder=FreshBuilder(),
    )


def _only_weights(weights: Any, sampling_weights: Any, table: Table) -> Any:
    """Return the sampling weights, to be read as the rows' weights."""
    if weights is not None:
        raise FormulaError(
            "give `weights` or `sampling_weights`, not both. Write binomial trials as cbind(successes, failures); "
            "multiply other weights into the sampling weights."
        )
    if isinstance(sampling_weights, str) and sampling_weights not in table:
        advice = suggest(sampling_weights, table.names)
        raise FormulaError(f"no column named {sampling_weights!r} for `sampling_weights`.{advice}")
    return sampling_weights


def _without(recipe: Recipe, clusters: Sequence[Use], uses: list[Use], first: Formula) -> Recipe:
    """Forget what only the clusters needed, so that new data can lack them and a saved model does not list them."""
    if not clusters:
        return recipe
    roots = [first.response, *first.offsets, *(use.node for use in uses)]
    keys = {use.key for use in uses}
    names = {name.name for name in names_in(roots)}
    unused = {node.label for use in clusters for node in use.node.walk()}
    unused -= {node.label for root in roots for node in root.walk()}
    return replace(
        recipe,
        uses=_among(recipe.uses, keys),
        levels=_among(recipe.levels, keys),
        units=_among(recipe.units, names),
        kinds=_among(recipe.kinds, names),
        states=_among(recipe.states, recipe.states.keys() - unused),
    )


def _among(entries: dict[str, Any], kept: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key in kept}
