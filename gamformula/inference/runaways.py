"""Detect a scale or a probability that runs to its limit in a family with several predictors."""

from functools import partial, reduce
from operator import add

import numpy as np

from gamformula.design.data import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families.several import SeveralPredictors
from gamformula.fit.problem import Problem
from gamformula.fit.shards import Shard
from gamformula.formula.coding import CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array


def runaway_notes(
    problem: Problem, data: Data, design: Design, posterior: Posterior, recipe: Recipe
) -> list[str]:
    """Warn if some coefficients are finite only because the family's restraint holds them."""
    family, layout = problem.family, design.layout
    if not isinstance(family, SeveralPredictors):
        return []
    columns = design.to_columns @ posterior.coefficients
    force, suspects = problem.shards.sum(partial(_force, family, columns))
    if not suspects:
        return []
    step = design.to_columns @ (posterior.inverse @ (design.to_columns.transposed @ -force))
    parametric = [source for source in layout.sources if isinstance(source, ParametricColumns)]
    factors = [term for source in parametric for term in source.terms if term.categorical]
    counts, tallies = data.sum(partial(_tally, layout, family, columns, step, factors))
    nothing = np.zeros((0, family.predictors))
    return [
        f"{trouble} {_place(kind, int(counts[kind]), factors, tallies, recipe)}. The printed "
        "estimates and tests of the coefficients involved mean nothing. Merge levels, simplify "
        "the model, or choose another family."
        for kind, trouble in enumerate(family.runaways(nothing, nothing))
        if counts[kind]
    ]


def _force(family: SeveralPredictors, columns: Array, shard: Shard) -> tuple[Array, int]:
    """Sum the restraint's force on the columns, and count rows that are extreme enough to be running."""
    eta = shard.predictors(columns)
    force = family.restraining_force(shard.response, eta)
    total = reduce(add, (matrix.rmatvec(force[:, k]) for k, matrix in enumerate(shard.matrices)))
    return total, sum(int(rows.sum()) for rows in family.runaways(eta, -np.sign(force)).values())


def _tally(
    layout: Layout,
    family: SeveralPredictors,
    columns: Array,
    step: Array,
    factors: list[CodedTerm],
    chunk: Chunk,
) -> tuple:
    """Count the rows in each kind of trouble: overall, and in each cell followed by all the cell's rows."""
    eta, moves = (layout.products(chunk.rows, x) for x in (columns, step))
    marks = list(family.runaways(eta + layout.offset(chunk.rows), moves).values())
    tallies = tuple(
        np.array(
            [np.bincount(term.cells(chunk.rows), mark, term.table().shape[0]) for mark in [*marks, None]]
        )
        for term in factors
    )
    return np.sum(marks, axis=1), tallies


def _place(
    kind: int, count: int, factors: list[CodedTerm], tallies: tuple[Array, ...], recipe: Recipe
) -> str:
    """Name the levels that account for most of the rows in one kind of trouble."""
    filled = [np.flatnonzero((tally[kind] == tally[-1]) & (tally[-1] > 0)) for tally in tallies]
    covered = [int(tally[-1, cells].sum()) for tally, cells in zip(tallies, filled, strict=True)]
    if tallies and count == tallies[0][-1].sum():
        return "in every row"
    if not any(covered):
        return f"in {count:,} of the rows"
    best = int(np.argmax(covered))
    parts = factors[best].parts
    codes = np.unravel_index(filled[best], [part.size for part in parts], order="F")
    levels = [
        ":".join(recipe.levels[part.key][code] for part, code in zip(parts, cell, strict=True))
        for cell in zip(*codes, strict=True)
    ]
    others = f", and in {count - covered[best]:,} of the other rows" if count > covered[best] else ""
    return f"in the level{'s' * (len(levels) > 1)} {listing(levels)} of {factors[best].label}{others}"
