"""Fit a prepared model: settle its design, then search for its smoothing parameters."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from gamformula.data.base import Data
from gamformula.design.assemble import apply_sp_argument, assemble
from gamformula.design.draft import draft_smooths
from gamformula.design.shapes import with_shapes
from gamformula.design.shards import ModelShards
from gamformula.design.terms import Design
from gamformula.errors import DataError, FormulaError
from gamformula.families import ExponentialFamily, Family
from gamformula.fit.criteria import Criterion, Laplace, PredictionError
from gamformula.fit.descent import Descent, Iterate
from gamformula.fit.error_structure import INDEPENDENT
from gamformula.fit.factory import first_pass, make_problem
from gamformula.fit.ncv import NeighbourhoodError, Neighbourhoods, cross_validate
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.search import search
from gamformula.fit.whitening import Autocorrelation
from gamformula.formula.values import Numeric
from gamformula.linalg import Array
from gamformula.models.additive.prepare import Prepared, chunk_totals

_WORTH_KEEPING = 2**24  # numbers in the model matrix of a Gaussian fit, which reads it only twice
PILOT_FROM = 60_000  # rows; from here on, a fit to some of them supplies the start
# The pilot takes one row in 16 at most. One Newton step from a fit to m of n rows leaves a decrement in
# proportion to n / m², so a multiple of the root of n is enough.
_PILOT_SHARE, _PILOT_ROOTS = 16, 50
_PILOT_ROWS_EACH = 30  # but needs this many for each coefficient


@dataclass(frozen=True)
class FitOptions:
    """The choices that `gam` passes on. `scale` is None if it is to be estimated."""

    kind: str
    method: str = "REML"
    scale: float | None = None
    gamma: float = 1.0
    select: bool = False
    sp: Any = None
    errors: Autocorrelation | None = None
    neighbourhoods: Neighbourhoods | None = None


@dataclass(frozen=True)
class Optimum:
    """Where a search ended. `problem` has the family's estimated parameters; `notes` tell of aliasing."""

    design: Design
    problem: Problem
    best: Iterate
    notes: list[str]

    @property
    def coefficients(self) -> Array:
        return self.best.coefficients

    @property
    def score(self) -> float:
        """The minimised criterion, as R reports it."""
        criterion = self.best.surrogate.criterion
        return float(criterion.score(self.best.value - self.design.log_volume * (criterion.name == "REML")))


def optimise(prepared: Prepared, options: FitOptions, rough: bool = False) -> Optimum:
    """Run the engine. `rough` is as for `Descent`."""
    family, layout = prepared.family, prepared.layout
    if options.method == "GCV" and not isinstance(family, ExponentialFamily):
        raise FormulaError(f'the {family.name} family is fitted by method="REML" or "ML"')
    family, pilot = _pilot(prepared, options)
    few_passes = family.linear and prepared.totals.rows * layout.head > _WORTH_KEEPING
    shards = ModelShards(prepared.data, layout, keep=not few_passes)
    errors = options.errors or INDEPENDENT
    raw, start, moments = first_pass(shards, family, prepared.totals, errors, layout.size, pilot)
    if not np.isfinite(start.deviance):
        raise DataError(
            f"the {family.link.name} link gives no finite starting values for this response; "
            "rescale the data or choose another link"
        )
    constant = {
        key
        for key, column in prepared.sample.variables.items()
        if key.startswith("by:") and isinstance(column, Numeric) and not np.ptp(column.values)
    }
    drafts, sp = draft_smooths(layout, prepared.specs, moments, constant, options.select)
    gram = cache(lambda: raw.unweighted_gram().head)
    design, notes = assemble(layout, drafts, apply_sp_argument(sp, options.sp), start.information.head, gram)
    design = with_shapes(design, prepared.specs)
    problem, start = raw.reexpressed(design.to_columns, start)
    criterion = _criterion(problem, design, options)
    descent = Descent(problem, criterion, pilot is not None, rough)
    best = search(descent, start, pilot)
    if pilot and best.failure:  # the pilot may be to blame, so nothing of it is kept
        problem = make_problem(shards, prepared.family, design.to_columns, prepared.totals)
        descent = Descent(problem, replace(criterion, family=prepared.family))
        best = search(descent, problem.start(len(start.score)))
    if options.neighbourhoods:
        best = cross_validate(descent, best, options.neighbourhoods)
    return Optimum(design, problem.with_parameters(best.parameters), best, notes)


def _pilot(prepared: Prepared, options: FitOptions) -> tuple[Family, Pilot | None]:
    """Fit some of the rows of a large problem. Return the family and the fit to start from.

    The search then runs to convergence on all the rows, so a poor or failed pilot only costs passes.
    """
    rows, family = prepared.totals.rows, prepared.family
    needed = _PILOT_ROWS_EACH * prepared.layout.head
    every = min(max(_PILOT_SHARE, math.isqrt(rows) // _PILOT_ROOTS), rows // max(needed, 1))
    if rows < PILOT_FROM or every < _PILOT_SHARE // 2 or family.linear or not family.row_sum:
        return family, None
    if not family.unimodal:  # the start could decide which mode is reached
        return family, None
    data: Data = prepared.data.thinned(every)
    if (totals := data.sum(partial(chunk_totals, family))) is None:
        return family, None
    try:
        found = optimise(
            replace(prepared, data=data, totals=totals), replace(options, neighbourhoods=None), rough=True
        )
    except (DataError, FormulaError):  # the sample may lack any event, or the rows that identify a term
        return family, None
    if found.best.failure:
        return family, None
    return found.problem.family, found.problem.as_pilot(
        found.coefficients, found.best.surrogate.model.deviance
    )


def _criterion(problem: Problem, design: Design, options: FitOptions) -> Criterion:
    common = (problem.family, problem.totals, design.penalty, options.scale, options.gamma)
    free, rows = int((~design.penalty.penalised).sum()), problem.totals.rows
    if len(design.penalty.weights) and options.scale is None and free * options.gamma >= rows:
        raise DataError(
            f"the model's {free} unpenalised coefficients use up all {rows} rows, which leaves nothing to "
            "choose smoothness by. Remove terms, or pass select=True."
        )
    if options.method == "NCV":
        return NeighbourhoodError(*common)
    return PredictionError(*common) if options.method == "GCV" else Laplace(*common, options.method == "REML")
