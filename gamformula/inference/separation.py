"""Detect separation, and name the level or term that causes it."""

from functools import partial

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import Family
from gamformula.fit.problem import Problem
from gamformula.formula.coding import CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.culprits import beyond_cells, cell_counts, factor_terms, name_cells
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

# How far one more Newton step would move a linear predictor. In the cloglog link's steep upper tail it is 0.03.
_RUNNING = 0.01


def separation_notes(
    problem: Problem, data: Data, design: Design, posterior: Posterior, recipe: Recipe
) -> list[str]:
    """Warn if some coefficients are finite only because the fit's faint restraint holds them.

    Without the restraint, the next Newton step would move those rows' linear predictors by about one, and
    all others by nothing. Extreme but finite estimates do not move, so they raise no false alarm.
    """
    layout, family = design.layout, problem.family
    step = design.to_columns @ (posterior.inverse @ problem.restraint_gradient(posterior.coefficients))
    factors = factor_terms(layout)
    notes, blamed = [], []
    running, tallies = data.sum(partial(_tally, layout, family, step, factors))
    for term, (lower, upper, moving, rows) in zip(factors, tallies, strict=True):
        for edge, what in zip((lower, upper), family.boundary_descriptions, strict=True):
            pure = np.flatnonzero((edge == rows) & (moving > 0))
            if len(pure):
                blamed.append((term, pure))
                notes.append(_level_note(term, pure, what, recipe))
    if not running:
        return notes
    others, culprits = beyond_cells(data, layout, step, partial(_running, layout, family, step), blamed)
    if others and culprits:
        verb, which = ("predicts", "this term") if len(culprits) == 1 else ("predict", "these terms")
        notes.append(
            f"separation: {listing(culprits)} {verb} the response perfectly for some rows. The best coefficients "
            f"are infinite, so the printed estimates and tests for {which} mean nothing. Simplify the model."
        )
    return notes


def _running(layout: Layout, family: Family, step: Array, chunk: Chunk) -> Array:
    return layout.products(chunk.rows, step)[:, 0] * family.boundary(chunk.response) > _RUNNING


def _tally(layout: Layout, family: Family, step: Array, factors: list[CodedTerm], chunk: Chunk) -> tuple:
    """Count the running rows, and each cell's rows: at each edge of the range, running, and all."""
    sides: Array = family.boundary(chunk.response)
    running = _running(layout, family, step, chunk)
    return int(running.sum()), cell_counts(factors, chunk.rows, [sides < 0, sides > 0, running])


def _level_note(term: CodedTerm, cells: Array, what: str, recipe: Recipe) -> str:
    verb, pronoun = ("has", "it") if len(cells) == 1 else ("have", "them")
    return (
        f"separation: {name_cells(term, cells, recipe)} {verb} {what}. The coefficients that compare "
        f"{pronoun} with other levels are infinite, so their printed estimates and tests mean nothing. "
        "The other terms are unaffected."
    )
