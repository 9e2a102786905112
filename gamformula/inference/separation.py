"""Detect separation, and name the level or term that causes it."""

from functools import partial

import numpy as np

from gamformula.design.data import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import Binomial, Family
from gamformula.fit.problem import Problem
from gamformula.fit.shards import Largest
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

# How far one more Newton step would move a linear predictor. In the cloglog link's steep upper tail it is 0.03.
_RUNNING = 0.01


def separation_notes(
    problem: Problem, data: Data, design: Design, posterior: Posterior, recipe: Recipe
) -> list[str]:
    """Warn if some coefficients are finite only because the fit's faint tilt holds them.

    Without the tilt, the next Newton step would move those rows' linear predictors by about one, and
    all others by nothing. Extreme but finite estimates do not move, so they raise no false alarm.
    """
    layout, family = design.layout, problem.family
    step = design.to_columns @ (posterior.inverse @ problem.tilt_gradient())
    source = layout.sources[0]
    assert isinstance(source, ParametricColumns)
    factors = [term for term in source.terms if term.categorical]
    notes, blamed = [], []
    running, tallies = data.sum(partial(_tally, layout, family, step, factors))
    for term, (rows, lower, upper, moving) in zip(factors, tallies, strict=True):
        for edge, what in zip((lower, upper), _edges(family), strict=True):
            if len(pure := np.flatnonzero((edge == rows) & (moving > 0))):
                blamed.append((term, pure))
                notes.append(_level_note(term, pure, what, recipe))
    if not running:
        return notes
    labels = [label for source in layout.sources for label in source.labels if label != INTERCEPT]
    others, highs, lows = data.sum(partial(_moves, layout, family, step, blamed, labels))
    if others and labels:
        moves = np.add(highs, lows)
        culprits = [label for label, move in zip(labels, moves, strict=True) if move > moves.max() / 20]
        verb, which = ("predicts", "this term") if len(culprits) == 1 else ("predict", "these terms")
        notes.append(
            f"separation: {listing(culprits)} {verb} the response perfectly for some rows. The best coefficients "
            f"are infinite, so the printed estimates and tests for {which} mean nothing. Simplify the model."
        )
    return notes


def _edges(family: Family) -> tuple[str, str]:
    """Describe rows that all lie at the lower edge of the response's range, or all at the upper."""
    if isinstance(family, Binomial):
        return "no positive case", "no negative case"
    return ("only the lowest category" if family.categorical else "only zeros"), "only the highest value"


def _running(layout: Layout, family: Family, step: Array, chunk: Chunk) -> tuple[Array, Array]:
    sides = family.boundary(chunk.response)
    return sides, layout.products(chunk.rows, step)[:, 0] * sides > _RUNNING


def _tally(layout: Layout, family: Family, step: Array, factors: list[CodedTerm], chunk: Chunk) -> tuple:
    """Count the running rows, and each cell's rows: all, at each edge of the range, and running."""
    sides, running = _running(layout, family, step, chunk)
    kinds = (np.ones(len(sides)), sides < 0, sides > 0, running)
    tallies = tuple(
        np.array([np.bincount(term.cells(chunk.rows), kind, term.table().shape[0]) for kind in kinds])
        for term in factors
    )
    return int(running.sum()), tallies


def _moves(
    layout: Layout,
    family: Family,
    step: Array,
    blamed: list[tuple[CodedTerm, Array]],
    labels: list[str],
    chunk: Chunk,
) -> tuple:
    """Count the running rows that no level accounts for, and find how far each term moves up and down."""
    running = _running(layout, family, step, chunk)[1]
    for term, cells in blamed:
        running &= ~np.isin(term.cells(chunk.rows), cells)
    moves = [layout.products(chunk.rows, step, {label})[:, 0] for label in labels]
    return int(running.sum()), tuple(Largest(m.max()) for m in moves), tuple(Largest(-m.min()) for m in moves)


def _level_note(term: CodedTerm, cells: Array, what: str, recipe: Recipe) -> str:
    codes = np.unravel_index(cells, [part.size for part in term.parts], order="F")
    columns = [
        np.array(recipe.levels[part.key], dtype=object)[own]
        for part, own in zip(term.parts, codes, strict=True)
    ]
    levels = list(map(":".join, zip(*columns, strict=True)))
    noun, verb, pronoun = ("level", "has", "it") if len(levels) == 1 else ("levels", "have", "them")
    return (
        f"separation: the {noun} {listing(levels)} of {term.label} {verb} {what}. The coefficients that compare "
        f"{pronoun} with other levels are infinite, so their printed estimates and tests mean nothing. "
        "The other terms are unaffected."
    )
