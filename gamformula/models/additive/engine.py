"""Fit a prepared model: complete its design, then search for its smoothing parameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from gamformula.bases.held import HeldPenalty
from gamformula.data.base import totals_of
from gamformula.design.held import held_terms
from gamformula.design.shards import ModelShards
from gamformula.design.terms import Design
from gamformula.errors import DataError, FormulaError
from gamformula.families import Family, Gaussian
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.criteria import Criterion, Laplace, PredictionError
from gamformula.fit.descent import Descent
from gamformula.fit.factory import first_pass, make_problem
from gamformula.fit.ncv import NeighbourhoodError, cross_validate
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.profile import descent_for
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.search import search
from gamformula.models.additive.design_effects import allow_for_design
from gamformula.models.additive.held import fit_held
from gamformula.models.additive.stages import FirstPass, FitOptions, Optimum, Prepared
from gamformula.models.additive.working import fit_working_model

PILOT_FROM = 60_000  # rows; from here on, a fit to some of them supplies the start
# The pilot takes one row in 16 at most. One Newton step from a fit to m of n rows leaves a decrement in
# proportion to n / m², so a multiple of the root of n is enough.
_PILOT_SHARE, _PILOT_ROOTS = 16, 50
# It needs this many rows for each coefficient, and one for each level of a large random effect.
_PILOT_ROWS_EACH = 30


def optimise(prepared: Prepared, options: FitOptions, rough: bool = False) -> Optimum:
    """Run the engine. `rough` is as for `Descent`."""
    family, pilot = _pilot(prepared, options)
    shards = prepared.builder.shards(prepared, options)
    raw, start, moments = first_pass(
        shards, family, prepared.totals, options.errors, prepared.layout.size, pilot
    )
    _check_start(start, raw)
    fit = partial(_search, prepared, options, rough, FirstPass(raw, start, moments, pilot))
    held = held_terms(prepared.layout, prepared.specs, prepared.data)
    if not held:
        return fit({})
    own_start = raw.start(prepared.layout.size) if pilot else start  # a pilot's weights can be far off
    return fit_held(fit, held, raw, own_start.information, rough)


def _search(
    prepared: Prepared, options: FitOptions, rough: bool, first: FirstPass, held: Mapping[str, HeldPenalty]
) -> Optimum:
    """Complete the design, with the given penalties for the `held` terms, and find its optimum."""
    raw, start, _, pilot = first
    design, notes = prepared.builder.design(prepared, options, first, held)
    problem, start = raw.reexpressed(design.to_columns, start)
    criterion = _criterion(problem, design, options)
    if isinstance(problem, CorrelatedProblem) and not problem.family.linear:
        criterion = replace(criterion, family=Gaussian())
        problem, best = fit_working_model(problem, criterion, design, prepared.data, prepared.recipe)
        return Optimum(design, problem.with_parameters(best.parameters), best, notes)
    descent = descent_for(problem, criterion, bool(pilot) and prepared.totals.rows >= PILOT_FROM, rough)
    best = search(descent, start, pilot)
    if pilot and best.failure:  # the pilot may be to blame, so nothing of it is kept
        problem = make_problem(raw.shards, prepared.family, design.to_columns, prepared.totals)
        descent = Descent(problem, replace(criterion, family=prepared.family))
        best = search(descent, problem.start(len(start.score)))
    if options.neighbourhoods:
        best = cross_validate(descent, best, options.neighbourhoods)
    if options.robust and options.allows_for_design:
        best = allow_for_design(descent, best, design, prepared.data, options.robust)
    return Optimum(design, problem.with_parameters(best.parameters), best, notes)


def set_up(prepared: Prepared, options: FitOptions) -> tuple[Design, list[str]]:
    """Complete the design, and go no further. Also return any warnings."""
    shards = ModelShards(prepared.data, prepared.layout, keep=False)
    raw, start, moments = first_pass(
        shards, prepared.family, prepared.totals, options.errors, prepared.layout.size, None
    )
    _check_start(start, raw)
    held = held_terms(prepared.layout, prepared.specs, prepared.data)
    for term in held:
        term.check(start.information)
    penalties = {term.label: term.penalty(start.information) for term in held}
    return prepared.builder.design(prepared, options, FirstPass(raw, start, moments, None), penalties)


def _pilot(prepared: Prepared, options: FitOptions) -> tuple[Family, Pilot | None]:
    """Return the family and the fit to start from: an earlier one, or else one to some of many rows.

    The search then runs to convergence on all the rows, so a poor or failed pilot only costs passes.
    """
    if not (options.errors.independent and _gains_from_a_start(prepared.family)):
        return prepared.family, None
    if options.start:
        return prepared.family, options.start(prepared.layout)
    every = _pilot_spacing(prepared)
    found = _fit_thinned(prepared, options, every) if every else None
    if found is None or found.best.failure:
        return prepared.family, None
    deviance = found.best.surrogate.model.deviance
    return found.problem.family, found.problem.as_pilot(found.coefficients, deviance)


def _gains_from_a_start(family: Family) -> bool:
    """Tell whether a start saves passes. It must not decide which of several modes is reached."""
    return family.row_sum and family.unimodal and not family.linear


def _pilot_spacing(prepared: Prepared) -> int | None:
    """Return how many rows there are for each that a pilot takes; None if there is to be no pilot."""
    rows = prepared.totals.rows
    if rows < PILOT_FROM:
        return None
    wanted = max(_PILOT_SHARE, math.isqrt(rows) // _PILOT_ROOTS)
    layout = prepared.layout
    random_levels = sum(layout.sources[at].width for at in layout.eliminated if at in layout.penalised)
    rows_needed = _PILOT_ROWS_EACH * (layout.size - random_levels) + random_levels
    every = min(wanted, rows // max(rows_needed, 1))
    return every if every >= _PILOT_SHARE // 2 else None


def _fit_thinned(prepared: Prepared, options: FitOptions, every: int) -> Optimum | None:
    """Fit about one row in `every`, roughly; None if that cannot be done."""
    data = prepared.data.thinned(every)
    totals = totals_of(data, prepared.family)
    if totals is None:  # every partition was too short to give a row
        return None
    thinned = replace(prepared, data=data, totals=totals)
    try:
        return optimise(thinned, replace(options, neighbourhoods=None, robust=None), rough=True)
    except (DataError, FormulaError):  # the sample may lack any event, or the rows that identify a term
        return None


def _check_start(start: Quadratic, problem: Problem) -> None:
    if not np.isfinite(start.log_determinant):
        raise DataError(
            f"the correlation matrix of {problem.errors.title} is singular at its `value`, as some errors all but "
            "determine others. Give a weaker correlation, or in a spatial structure add nugget = TRUE."
        )
    if not np.isfinite(start.deviance):
        raise DataError(
            f"the {problem.family.link.name} link gives no finite starting values for this response; "
            "rescale the data or choose another link"
        )


def _criterion(problem: Problem, design: Design, options: FitOptions) -> Criterion:
    common = (problem.family, problem.totals, design.penalty, options.scale, options.gamma)
    free, rows = int((~design.penalty.penalised).sum()), problem.totals.rows
    if design.penalty.count and options.scale is None and free * options.gamma >= rows:
        raise DataError(
            f"the model's {free} unpenalised coefficients use up all {rows} rows, which leaves nothing to "
            "choose smoothness by. Remove terms, or pass select=True."
        )
    if options.method == "NCV":
        return NeighbourhoodError(*common)
    if options.method == "GCV":
        return PredictionError(*common)
    return Laplace(*common, options.method == "REML")
