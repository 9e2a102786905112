"""From formulas and a table to checked rows and a layout of columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gamformula.data.opening import open_source
from gamformula.data.response import outcome_remarks
from gamformula.data.source import Request
from gamformula.design.learn import Learner, read_knots
from gamformula.design.neighbours import with_all_regions
from gamformula.families import Family
from gamformula.formula.frame import check_env
from gamformula.formula.syntax import Node
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.predictors import (
    expand_formulas,
    lay_out,
    one_each,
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
    knots: Any,
    env: Any,
    weights: Any,
    offset: Any,
    boundary: Any = None,
    neighbours: Any = None,
    needed: Sequence[Node] = (),
) -> Prepared:
    """Evaluate formulas on a table and learn their bases. A row must also have whatever else is `needed`."""
    env, hooks, source = check_env(env), hooks_for(family), open_source(data)
    source.check_family(family)

    # Read the formulas, which needs only the columns' names and types.
    formulas = expand_formulas(texts, source.table.names, smooths)
    formulas[0], weights = hooks.rewrite(formulas[0], source.table, weights)
    first = formulas[0]
    written = read_smooths(formulas, source.table, env, boundary, neighbours)
    given_knots = read_knots(knots, written)

    # Evaluate the sample, set the family up for it, and check all the rows.
    uses = variable_uses(formulas, written, family)
    request = Request(first, uses, family, hooks, env, {"weights": weights, "offset": offset}, tuple(needed))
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
    layout, specs = lay_out(
        one_each(formulas, family), written, absorbed, learner, frame, source, census.data
    )
    layout = hooks.arrange(layout, sample.response)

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
