"""Detect a level whose responses all lie at an edge of the mean's range, where no restraint holds the fit.

With the usual links such a level is separated, and the rest of the fit is right. With others its mean
presses on the edge and bends the terms that it shares.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.families import Family
from gamformula.families.base import Edge
from gamformula.formula.coding import CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.culprits import cell_counts, factor_terms, name_cells
from gamformula.linalg import Array

_OTHER = 2  # the cell of numbers other than 0 and 1


def edge_notes(family: Family, data: Data, layout: Layout, recipe: Recipe) -> list[str]:
    """Warn of each such level. A term of zeros and ones has those as its levels."""
    edges = family.mean_limits()
    factors = factor_terms(layout)
    numbers = _single_columns(layout)
    if not (edges and (factors or numbers)):
        return []
    by_cell, by_number = data.sum(partial(_tally, edges, factors, numbers))
    notes = []
    for term, tally in zip(factors, by_cell, strict=True):
        for cells, description in _at_edges(edges, tally):
            notes.append(_note(f"in {name_cells(term, cells, recipe)}", description))
    for term, tally in zip(numbers, by_number, strict=True):
        if tally[-1, _OTHER] == 0:
            for cells, description in _at_edges(edges, tally):
                notes += [_note(f"where {term.label} is {value}", description) for value in cells]
    return notes


def _single_columns(layout: Layout) -> list[CodedTerm]:
    """Return the terms that are one column of numbers."""
    terms = layout.coded_terms
    return [term for term in terms if len(term.parts) == len(term.names) == 1 and not term.categorical]


def _at_edges(edges: list[Edge], tally: Array) -> Iterator[tuple[Array, str]]:
    """Yield the cells whose rows all lie at one edge, with its description."""
    *at_edges, rows = tally
    for (_, _, description), at_edge in zip(edges, at_edges, strict=True):
        cells = np.flatnonzero((at_edge == rows) & (rows > 0))
        if len(cells):
            yield cells, description


def _note(place: str, description: str) -> str:
    return (
        f"separation: {place}, {description}. The estimates and tests there mean nothing, and those of the "
        "other terms may be distorted. Drop or merge such levels."
    )


def _tally(edges: list[Edge], factors: list[CodedTerm], numbers: list[CodedTerm], chunk: Chunk) -> tuple:
    y = chunk.response.y
    marks = [(low <= y) & (y <= high) for low, high, _ in edges]
    by_number = []
    for term in numbers:
        values = term.matrix(chunk.rows)[:, 0]
        cells = np.select([values == 0, values == 1], [0, 1], _OTHER)
        by_number.append(np.array([np.bincount(cells, mark, _OTHER + 1) for mark in [*marks, None]]))
    return cell_counts(factors, chunk.rows, marks), tuple(by_number)
