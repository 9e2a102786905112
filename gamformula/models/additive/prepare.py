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
from gamformula.linalg import Array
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

    # Evaluate the sample, set the family up for it, and check all the rows.
    uses = variable_uses(formulas, written, family, env) + hooks.uses(first)
    arguments = {"weights": weights, "offset": offset}
    request = Request(first, [*clusters, *uses], family, hooks, env, arguments, tuple(needed))
    source = source.narrowed(request)
    sample = source.sample(request)
    frame = sample.frame
    with first.response.blamed(frame.index):
        family = family.adapted(as_sampled(sample.response) if is_sampled else sample.response, sample.levels)
    sample = replace(sample, response=hooks.extend_response(sample.response, frame.recipe, frame.rows))
    remarks = outcome_remarks(first, frame, family) + hooks.remarks(first, sample.response, frame.recipe)
    census = source.census(request, sample, family)
    recipe = _without(frame.recipe, clusters, uses, first)
    if is_sampled:
        census, recipe = sampled_census(census, family), replace(recipe, weights_argument=False)

    notes = sample.notes + census.notes + [note for formula in formulas[1:] for note in formula.notes]
    evaluated = _Evaluated(formulas, family, hooks, source, sample, census, recipe, notes, remarks)
    return _learn(evaluated, written, given_knots, para_pen, {})


class _Evaluated(NamedTuple):
    """A model's checked rows, and all else that does not depend on its bases."""

    formulas: list[Formula]
    family: Family
    hooks: FamilyHooks
    source: Source
    sample: LearningRows
    census: Census
    recipe: Recipe
    notes: list[str]
    remarks: list[str]


def _learn(
    evaluated: _Evaluated,
    written: list[SmoothSpec],
    knots: Mapping[str, Array],
    para_pen: Any,
    summaries: dict[Keys, Covariates],
    change: Callable[[SmoothSpec], SmoothSpec] = lambda spec: spec,
) -> Prepared:
    """Learn each term's columns, after any `change` to the smooths. The covariates' `summaries` are kept for reuse."""
    formulas, family, hooks, source, sample, census, recipe, notes, remarks = evaluated
    frame, penalties, smooths = sample.frame, ParaPen(para_pen), [change(spec) for spec in written]
    learner = Learner(smooths, frame.rows, census.data, census.totals.rows, knots, summaries)
    absorbed = hooks.absorbed_terms(frame.recipe)
    layout, specs = lay_out(
        place_formulas(formulas, family), smooths, absorbed, learner, penalties, frame, source, census.data
    )
    return Prepared(
        formulas=formulas,
        family=family,
        recipe=with_all_regions(recipe, written),
        data=census.data,
        sample=frame.rows,
        outcome=frame.response,
        index=frame.index,
        used=frame.used,
        missing=census.missing,
        totals=census.totals,
        layout=hooks.arrange(layout, sample.response),
        specs=specs,
        parametric_sp=penalties.sp,
        notes=notes + learner.notes,
        remarks=penalties.remarks + learner.remarks + remarks,
        relearned=partial(_learn, evaluated, written, knots, para_pen, summaries),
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
