"""The columns of a model's large terms on some rows, and their cross-products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.linalg import Array
from gamformula.matrix.block_diagonal import BlockDiagonal
from gamformula.matrix.core import Explicit
from gamformula.matrix.elimination import NOWHERE
from gamformula.matrix.graph import Graph
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.sparse import OnGraph


class Tail(NamedTuple):
    """How a model's last columns meet: in blocks of `level_width`, or else as a `graph` says."""

    size: int
    level_width: int = 1
    graph: Graph | None = None


class _Entry(NamedTuple):
    """One entry of every row: its column, and its value."""

    columns: Array
    values: Array | float


class _Pair(NamedTuple):
    """Two entries of every row, how many of the row's products they stand for, and their places in the graph."""

    first: _Entry
    second: _Entry
    copies: int
    places: Array

    @property
    def products(self) -> Array | float:
        return self.first.values * self.second.values * self.copies


@dataclass(frozen=True)
class TailRows:
    """One linear predictor's rows in a tail. Each part has its columns, and gives each level some of its own."""

    rows: int
    tail: Tail
    parts: tuple[tuple[slice, Indexed], ...]

    @classmethod
    def stacked(cls, runs: Sequence["TailRows"]) -> "TailRows":
        """Put runs of rows together."""
        parts = []
        for at, (columns, first) in enumerate(runs[0].parts):
            index = np.concatenate([run.parts[at][1].index for run in runs])
            factors = np.vstack([run.values()[at] for run in runs])
            parts.append((columns, Indexed(index, first.levels, factors=factors)))
        return cls(sum(run.rows for run in runs), runs[0].tail, tuple(parts))

    @property
    def stored(self) -> int:
        """About how many numbers are stored for each row."""
        own = sum(matrix.stored for _, matrix in self.parts)
        return own if self.tail.graph is None else own + own**2 // 8

    def matvec(self, coefficients: Array) -> Array:
        result = np.zeros(self.rows)
        for columns, matrix in self.parts:
            result += matrix.matvec(coefficients[columns])
        return result

    def rmatvec(self, values: Array) -> Array:
        result = np.zeros(self.tail.size)
        for columns, matrix in self.parts:
            result[columns] = matrix.rmatvec(values)
        return result

    @cached_property
    def _entries(self) -> list[_Entry]:
        return [
            _Entry(
                columns.start + matrix.index * matrix.block + offset,
                1.0 if matrix.factors is None else matrix.factors[:, offset],
            )
            for columns, matrix in self.parts
            for offset in range(matrix.block)
        ]

    def _compressed(self, values: list[Array | float]) -> sparse.csr_array:
        """Return the matrix that has given values at each row's entries."""
        count = len(values)
        data, columns = np.empty((self.rows, count)), np.empty((self.rows, count), dtype=np.intp)
        for at, entry in enumerate(self._entries):
            data[:, at], columns[:, at] = values[at], entry.columns
        starts = count * np.arange(self.rows + 1)
        return sparse.csr_array((data.ravel(), columns.ravel(), starts), (self.rows, self.tail.size))

    def tosparse(self) -> sparse.csr_array:
        """Return the entries."""
        return self._compressed([entry.values for entry in self._entries])

    def marks(self) -> sparse.csr_array:
        """Return ones in the columns in which each row can be other than zero."""
        return self._compressed([1.0] * len(self._entries))

    @cached_property
    def _own_pairs(self) -> list[_Pair]:
        pairs = combinations_with_replacement(self._entries, 2)
        return [self._pair(first, second, 1 if first is second else 2) for first, second in pairs]

    def _pair(self, first: _Entry, second: _Entry, copies: int) -> _Pair:
        assert self.tail.graph is not None
        return _Pair(first, second, copies, self.tail.graph.find(first.columns, second.columns))

    def _pairs(self, other: "TailRows") -> Iterator[_Pair]:
        if other is self:
            return iter(self._own_pairs)
        return (self._pair(first, second, 1) for first, second in product(self._entries, other._entries))

    def gram(self, weights: Array, other: "TailRows") -> Explicit:
        """Return ``Z.T @ diag(weights) @ other``, plus its transpose if `other` is another predictor's."""
        size, width, graph = self.tail
        if graph is None:
            if self.parts and other.parts:  # there is one large term, which two predictors can only share
                blocks = self.parts[0][1].diagonal_blocks(weights)
                return BlockDiagonal(blocks if other is self else 2 * blocks)
            return BlockDiagonal(np.zeros((size // width, width, width)))
        sums = np.zeros(len(graph.columns))
        for pair in self._pairs(other):
            np.add.at(sums, pair.places, weights * pair.products)
        both = sums + sums[graph.mirror]
        return OnGraph(graph, both / 2 if other is self else both)

    def row_quadratic(self, middle: LowRank, other: "TailRows") -> Array:
        """Return the diagonal of ``Z @ middle @ other.T``. New rows can pair levels that no row of the fit did."""
        result, known = np.zeros(self.rows), middle.on_pattern
        if isinstance(known, BlockDiagonal):
            return self.parts[0][1].block_quadratic(known.blocks) if self.parts and other.parts else result
        assert isinstance(known, OnGraph)
        for pair in self._pairs(other):
            entries = known.values[pair.places]
            new = (pair.places == NOWHERE) & (pair.products != 0)
            if new.any():
                entries[new] = middle.at(pair.first.columns[new], pair.second.columns[new])
            result += entries * pair.products
        return result

    def values(self) -> list[Array]:
        """Return each part's entries, less the zeros at the row's other levels."""
        return [np.ones((self.rows, 1)) if own.factors is None else own.factors for _, own in self.parts]

    def with_values(self, values: Array) -> "TailRows":
        """Return rows of the same pattern, given the `values` side by side."""
        ends = np.cumsum([matrix.block for _, matrix in self.parts], dtype=int)
        parts = tuple(
            (columns, replace(matrix, factors=values[:, end - matrix.block : end]))
            for (columns, matrix), end in zip(self.parts, ends, strict=True)
        )
        return TailRows(self.rows, self.tail, parts)
