"""Name the levels and terms whose coefficients run off to infinity."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.errors import listing
from gamformula.fit.shards import Largest
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.linalg import Array

Cells = tuple[CodedTerm, Array]  # a term of factors, and some of its combinations of levels

_SMALLEST_SHARE = 1 / 20  # of the largest move, for a term to be named


def factor_terms(layout: Layout) -> list[CodedTerm]:
    """Return the terms that hold only factors. One that is in several linear predictors is listed once."""
    terms: dict[tuple[str, ...], CodedTerm] = {}
    for term in layout.coded_terms:
        if term.categorical:
            terms.setdefault(tuple(part.key for part in term.parts), term)
    return list(terms.values())


def cell_counts(factors: Sequence[CodedTerm], rows: Rows, marks: Sequence[Array]) -> tuple[Array, ...]:
    """Count, for each term, each cell's rows that have each mark, and last all its rows."""
    counts = []
    for term in factors:
        cells, size = term.cells(rows), term.table().shape[0]
        counts.append(np.array([np.bincount(cells, mark, size) for mark in [*marks, None]]))
    return tuple(counts)


def cell_labels(term: CodedTerm, cells: Array, recipe: Recipe) -> list[str]:
    """Return each cell's level, or its levels joined by colons."""
    codes = np.unravel_index(cells, [part.size for part in term.parts], order="F")
    return [
        ":".join(recipe.levels[part.key][code] for part, code in zip(term.parts, cell, strict=True))
        for cell in zip(*codes, strict=True)
    ]


def name_cells(term: CodedTerm, cells: Array, recipe: Recipe) -> str:
    """Return words such as "the levels 'a', 'b' of g"."""
    levels = cell_labels(term, cells, recipe)
    return f"the level{'s' * (len(levels) > 1)} {listing(levels)} of {term.label}"


def beyond_cells(
    data: Data, layout: Layout, step: Array, running: Callable[[Chunk], Array], blamed: Sequence[Cells]
) -> tuple[int, list[str]]:
    """Count the running rows outside the blamed cells, and name the terms that a step moves most."""
    labels = [
        label for source in layout.sources for label in source.labels if not label.startswith(INTERCEPT)
    ]
    count, highs, lows = data.sum(partial(_moves, layout, step, running, blamed, labels))
    moves = np.add(highs, lows)
    smallest = _SMALLEST_SHARE * moves.max(initial=0)
    return count, [label for label, move in zip(labels, moves, strict=True) if move > smallest]


def _moves(
    layout: Layout,
    step: Array,
    running: Callable[[Chunk], Array],
    blamed: Sequence[Cells],
    labels: list[str],
    chunk: Chunk,
) -> tuple:
    """Count the running rows that no level accounts for, and find how far each term moves up and down."""
    unexplained = running(chunk)
    for term, cells in blamed:
        unexplained &= ~np.isin(term.cells(chunk.rows), cells)
    # A term is zero in all linear predictors but its own.
    moves = [layout.products(chunk.rows, step, {label}).sum(axis=1) for label in labels]
    highs = tuple(Largest(move.max()) for move in moves)
    lows = tuple(Largest(-move.min()) for move in moves)
    return int(unexplained.sum()), highs, lows
