"""Parametric terms with some of their variables given, and the others averaged over the training rows.

A term's columns are the products of its variables' columns. So with the given ones held at a point, its mean
over the rows is their columns at that point times the *margin*: the mean product of the other variables' columns.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from gamformula.data.base import Chunk, Data, Question
from gamformula.design.layout import Layout
from gamformula.errors import listing, warn
from gamformula.formula.coding import CodedTerm, Part
from gamformula.formula.rows import Rows
from gamformula.linalg import Array, row_kronecker
from gamformula.parallel import SHARD_ROWS

Margins = Mapping[str, Array]


def averaged_columns(term: CodedTerm, rows: Rows, margins: Margins) -> Array:
    """Return a term's columns, averaged over those of its variables that `rows` lacks."""
    given = tuple(part for part in term.parts if part.key in rows.variables)
    others = tuple(part for part in term.parts if part not in given)
    if not others:
        return term.matrix(rows)
    product = row_kronecker([np.tile(margins[_name(others)], (len(rows), 1)), _term(given).matrix(rows)])
    # In the product the given variables vary fastest. In the term the first variable does.
    computed = [*given, *others]
    places = np.arange(len(term.names)).reshape([part.width for part in computed], order="F")
    return product[:, places.transpose([computed.index(part) for part in term.parts]).ravel(order="F")]


def measure_margins(layout: Layout, data: Data) -> dict[str, Array]:
    """Return every margin that the model's interactions can need. Without interactions, no rows are read."""
    answers = map(data.sum, margin_questions(layout))
    return {name: total / count for sums, count in answers for name, total in sums.items()}


def margin_questions(layout: Layout) -> list[Question[tuple[dict[str, Array], int]]]:
    """Return what `measure_margins` asks of the rows, if anything."""
    subsets = _subsets(layout)
    key = ("margins", *map(_name, subsets))
    return [Question(key, partial(_chunk_sums, subsets), SHARD_ROWS)] if subsets else []


class WithGuesses(dict[str, Array]):
    """Margins, with a guess and a warning for any that an older file lacks."""

    def __init__(self, known: Margins, layout: Layout, ranges: Mapping[str, Array]) -> None:
        super().__init__(known)
        self.layout, self.ranges = layout, ranges

    def __missing__(self, name: str) -> Array:
        parts = next(parts for parts in _subsets(self.layout) if _name(parts) == name)
        warn(
            f"this model was saved without the training means of {listing([p.key.partition(':')[2] for p in parts])}, "
            "so the average takes a factor's levels equally and a number at the middle of its range. Fit the model "
            "again for the average over its rows."
        )
        self[name] = row_kronecker([self._middle(part) for part in parts[::-1]])[0]
        return self[name]

    def _middle(self, part: Part) -> Array:
        if part.contrast != "numeric":
            return _term((part,)).table().mean(axis=0)[None]
        return np.full((1, part.size), self.ranges[part.key].mean() if part.key in self.ranges else 0.0)


def terms_with(terms: Sequence[CodedTerm], keys: Collection[str]) -> list[CodedTerm]:
    """Return the terms that change with some variables.

    In ``0 + a * b`` the columns of a are the means at b's reference level, so b is needed to move them from there.
    """
    changing = [term for term in terms if any(part.key in keys for part in term.parts)]
    if not any(part.key in keys and part.contrast == "indicator" for term in changing for part in term.parts):
        return changing
    remainders = {tuple(part for part in term.parts if part.key not in keys) for term in changing}
    return [term for term in terms if term in changing or (term.parts and term.parts in remainders)]


def _subsets(layout: Layout) -> list[tuple[Part, ...]]:
    """List the sets of variables that are left of an interaction when some, but not all, are given."""
    subsets = (
        subset
        for term in layout.coded_terms
        for size in range(1, len(term.parts))
        for subset in combinations(term.parts, size)
    )
    return list(dict.fromkeys(subsets))


def _name(parts: Sequence[Part]) -> str:
    return " * ".join(f"{part.contrast} {part.key}" for part in parts)


def _term(parts: tuple[Part, ...]) -> CodedTerm:
    return CodedTerm(_name(parts), parts, ("",) * math.prod(part.width for part in parts))


def _chunk_sums(subsets: Sequence[tuple[Part, ...]], chunk: Chunk) -> tuple[dict[str, Array], int]:
    return {_name(parts): _column_sums(_term(parts), chunk.rows) for parts in subsets}, len(chunk.rows)


def _column_sums(term: CodedTerm, rows: Rows) -> Array:
    if not term.categorical:
        return term.matrix(rows).sum(axis=0)
    table = term.table()
    return np.bincount(term.cells(rows), minlength=table.shape[0]) @ table
