"""Detect a mean, scale or probability that runs to its limit, in a family that restrains it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import Family
from gamformula.fit.problem import Problem
from gamformula.fit.shards import Shard
from gamformula.formula.coding import CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.culprits import Cells, beyond_cells, cell_counts, factor_terms, name_cells
from gamformula.inference.edges import edge_notes
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

_BOUNDLESS = 1e100  # a move that is large in any units


@dataclass(frozen=True)
class _Release:
    """The columns' fitted coefficients, and the Newton step that they would take without the restraint."""

    layout: Layout
    family: Family
    columns: Array
    step: Array

    def marks(self, chunk: Chunk) -> list[Array]:
        """Mark the rows in each kind of trouble."""
        eta = self.layout.products(chunk.rows, self.columns) + self.layout.offset(chunk.rows)
        moves = self.layout.products(chunk.rows, self.step)
        return list(self.family.runaways(eta, moves).values())

    def running(self, kind: int, chunk: Chunk) -> Array:
        return self.marks(chunk)[kind]

    def tally(self, factors: list[CodedTerm], chunk: Chunk) -> tuple:
        """Count all rows, those in each kind of trouble, and both by cell."""
        marks = self.marks(chunk)
        return len(chunk.rows), np.sum(marks, axis=1), cell_counts(factors, chunk.rows, marks)


def runaway_notes(
    problem: Problem, data: Data, design: Design, posterior: Posterior, recipe: Recipe
) -> list[str]:
    """Warn if some coefficients are finite only because the family's restraint, or its range, holds them."""
    family, layout = problem.family, design.layout
    no_rows = np.zeros((0, family.predictors))
    troubles = list(family.runaways(no_rows, no_rows))
    if not troubles:
        return edge_notes(family, data, layout, recipe)
    columns = design.to_columns @ posterior.coefficients
    score, suspects = problem.shards.sum(partial(_restraint_score, family, columns))
    if not suspects:
        return []
    step = design.to_columns @ (posterior.inverse @ (design.to_columns.transposed @ -score))
    release = _Release(layout, family, columns, step)
    factors = factor_terms(layout)
    rows, counts, tallies = data.sum(partial(release.tally, factors))
    notes = []
    for kind, trouble in enumerate(troubles):
        if not counts[kind]:
            continue
        place = "in every row"
        if counts[kind] < rows:
            place = _place(release, kind, _filled_cells(kind, factors, tallies), data, recipe)
        notes.append(
            f"{trouble} {place}. The printed estimates and tests of the coefficients involved mean nothing. "
            "Merge levels, simplify the model, or choose another family."
        )
    return notes


def _restraint_score(family: Family, columns: Array, shard: Shard) -> tuple[Array, int]:
    """Sum the restraint's score on the columns, and count rows that are extreme enough to be running."""
    eta = shard.predictors(columns)
    score = family.restraint_score(shard.response, eta)
    total = shard.rmatvec(score)
    boundless = np.where(score == 0, 0, np.copysign(_BOUNDLESS, -score))
    return total, sum(int(rows.sum()) for rows in family.runaways(eta, boundless).values())


def _filled_cells(kind: int, factors: list[CodedTerm], tallies: tuple[Array, ...]) -> list[Cells]:
    """Find the cells whose rows are all in one kind of trouble. Of terms that share a factor, take the best."""
    found = []
    for term, tally in zip(factors, tallies, strict=True):
        cells = np.flatnonzero((tally[kind] == tally[-1]) & (tally[-1] > 0))
        found.append((tally[-1, cells].sum(), term, cells))
    chosen: list[Cells] = []
    named: set[str] = set()
    for covered, term, cells in sorted(found, key=lambda entry: -entry[0]):
        keys = {part.key for part in term.parts}
        if covered and not keys & named:
            chosen.append((term, cells))
            named |= keys
    return chosen


def _place(release: _Release, kind: int, blamed: list[Cells], data: Data, recipe: Recipe) -> str:
    """Say where one kind of trouble is: in which levels, and through which terms in any other rows."""
    places = [f"in {name_cells(term, cells, recipe)}" for term, cells in blamed]
    others, terms = beyond_cells(data, release.layout, release.step, partial(release.running, kind), blamed)
    if others:
        rows = f"in {others:,} of the {'other rows' if blamed else 'rows'}"
        places.append(f"{rows}, through {listing(terms)}" if terms else rows)
    return ", and ".join(places)
