"""Where each source's columns stand, and how the model matrix is built from rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from gamformula.design.columns import Columns, Moments, PenalisedColumns
from gamformula.design.parametric import ParametricColumns
from gamformula.formula.coding import CodedTerm
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Graph, Pattern
from gamformula.parallel import SHARD_ROWS, split_rows

_SHARD_NUMBERS = 3 * 2**20


@dataclass(frozen=True)
class Layout:
    """The sources of a model's columns, in the formula's order.

    Attributes
    ----------
    sources : tuple of Columns
        For each formula in turn, its parametric columns and then its penalised ones.
    predictors : tuple of int
        The linear predictor that each adds to, or the first of them if it is `shared`.
    offsets : tuple of (int, str)
        The offsets of the formulas after the first: each one's predictor and variable.
    eliminated : tuple of int
        The large terms, whose columns go last (see `Pattern`).
    graph : Graph, optional
        Which of their columns meet, unless the layout `is_blockwise`.
    shared : mapping
        For each source that adds to several linear predictors, by its place, all of those.
    """

    sources: tuple[Columns, ...]
    predictors: tuple[int, ...]
    offsets: tuple[tuple[int, str], ...] = ()
    eliminated: tuple[int, ...] = ()
    graph: Graph | None = None
    shared: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, sources: Sequence[Columns], predictors: Sequence[int], offsets: Sequence[tuple[int, str]] = ()
    ) -> Self:
        """Lay sources out in their own order, with none eliminated."""
        return cls(tuple(sources), tuple(predictors), tuple(offsets))

    @cached_property
    def predictor_count(self) -> int:
        return max(self.predictors) + 1

    def predictors_of(self, at: int) -> tuple[int, ...]:
        """Return all the linear predictors that a source adds to."""
        return self.shared.get(at) or (self.predictors[at],)

    @cached_property
    def formulas(self) -> list[range]:
        """The places of each formula's sources."""
        firsts = list(self.parametric)
        return list(map(range, firsts, [*firsts[1:], len(self.sources)]))

    @cached_property
    def parametric(self) -> dict[int, ParametricColumns]:
        """The first source of each formula, by its place among the sources."""
        return {at: source for at, source in enumerate(self.sources) if isinstance(source, ParametricColumns)}

    @cached_property
    def penalised(self) -> dict[int, PenalisedColumns]:
        """The other sources, by their places."""
        others = (at for at in range(len(self.sources)) if at not in self.parametric)
        return {at: cast(PenalisedColumns, self.sources[at]) for at in others}

    @property
    def coded_terms(self) -> list[CodedTerm]:
        """The parametric terms of all the linear predictors."""
        return [term for source in self.parametric.values() for term in source.terms]

    @cached_property
    def pattern(self) -> Pattern:
        widths = tuple(source.width for source in self.sources)
        if not self.eliminated:
            return Pattern(widths)
        first = self.sources[self.eliminated[0]]
        level_width = first.independent_block if self.is_blockwise else 1
        return Pattern(widths, self.eliminated, level_width, self.graph, first.width - first.sparse_width)

    @property
    def is_blockwise(self) -> bool:
        """Whether one term is eliminated, and nothing ties its levels together."""
        sources = self.sparse_sources()
        if len(sources) != 1:
            return False
        has_copies = sources[0].by is not None and len(sources[0].labels) > 1
        return not (has_copies or sources[0].ties().nnz)

    @property
    def starts(self) -> dict[int, int]:
        """Each source's first column."""
        return self.pattern.starts

    @property
    def size(self) -> int:
        return self.pattern.size

    def dense(self, sources: Collection[Columns] | None = None) -> Self:
        """Return the layout with some sources, or all, stored in full: for a fit that ties their levels together."""
        moved = {id(source) for source in (self.sources if sources is None else sources)}
        pattern = self.pattern.keeping([at for at in self.eliminated if id(self.sources[at]) not in moved])
        pattern.check_memory()
        layout = replace(self, eliminated=pattern.eliminated, graph=pattern.graph)
        return replace(layout, graph=None) if layout.is_blockwise else layout

    def sparse_sources(self, wider_than: int = 0) -> list[Columns]:
        """Return the sources whose cross-products are not stored in full."""
        return [self.sources[at] for at in self.eliminated if self.sources[at].width > wider_than]

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(label for source in self.sources for label in source.labels)

    def needs(self, wanted: Collection[str]) -> list[str]:
        """Return the keys of the variables that the wanted terms use."""
        return list(
            dict.fromkeys([key for _, source in self.serving(wanted) for key in source.needs(wanted)])
        )

    def serving(self, wanted: Collection[str]) -> Sequence[tuple[int, Columns]]:
        """Return the sources of the wanted terms, with their places."""
        if wanted is self.labels:
            return self._with_terms
        return [
            (at, source) for at, source in self._with_terms if any(label in wanted for label in source.labels)
        ]

    @cached_property
    def _with_terms(self) -> tuple[tuple[int, Columns], ...]:
        return tuple((at, source) for at, source in enumerate(self.sources) if source.labels)

    @cached_property
    def spans(self) -> list[slice]:
        """Each source's columns."""
        return [
            slice(self.starts[at], self.starts[at] + source.width) for at, source in enumerate(self.sources)
        ]

    @cached_property
    def shard_rows(self) -> int:
        """Enough rows to outweigh the coefficient-sized result that they give, but not too many numbers."""
        return max(min(SHARD_ROWS, _SHARD_NUMBERS // max(self.pattern.dense_size, 1)), 4 * self.size)

    def runs(self, rows: int) -> list[slice]:
        """Split rows into shards."""
        return split_rows(rows, self.shard_rows)

    def offset(self, rows: Rows, wanted: Collection[str] | None = None) -> Array:
        """Return every linear predictor's offset, with the `known_parts` of the wanted terms, shape (n, K)."""
        if self.predictor_count == 1 and not self.partly_known:
            return rows.offset[:, None]
        result = self.known_parts(rows, wanted)
        result[:, 0] += rows.offset
        for k, key in self.offsets:
            result[:, k] += rows.numbers(key)
        return result

    @cached_property
    def bounded(self) -> list[Columns]:
        """The sources that are not defined everywhere."""
        return [
            source for source in self.penalised.values() if source.curve and source.curve.basis.has_outside
        ]

    @cached_property
    def guessed(self) -> bool:
        """Whether the period of some cycle was guessed."""
        curves = (source.curve for source in self.penalised.values())
        return any(margin.guessed_range for curve in curves if curve for margin, _ in curve.margins)

    @cached_property
    def partly_known(self) -> dict[int, float]:
        """The sources that have a part which is not estimated, each with the mean of that."""
        return {at: own.known_mean for at, own in enumerate(self.sources) if own.known_mean is not None}

    def known_parts(self, rows: Rows, wanted: Collection[str] | None = None) -> Array:
        """Return what the wanted terms add besides their columns times their coefficients, shape (n, K)."""
        wanted = self.labels if wanted is None else wanted
        result = np.zeros((len(rows), self.predictor_count))
        for at, source in self.serving(wanted) if self.partly_known else ():
            if at in self.partly_known:
                result[:, self.predictors_of(at)] += source.known_part(rows, wanted)[:, None]
        return result

    def matrices(
        self, rows: Rows, wanted: Collection[str] | None = None, measure: bool = False
    ) -> tuple[tuple[Blocks, ...], dict[int, Moments]]:
        """Return a model matrix per linear predictor, zero for unwanted terms, and each source's moments."""
        wanted = self.labels if wanted is None else wanted
        parts: list[list] = [[] for _ in range(self.predictor_count)]
        moments = {}
        for at, source in self.serving(wanted):
            own, moments[at] = source.parts(rows, wanted, measure)
            for k in self.predictors_of(at):
                parts[k] += [(self.starts[at] + places, matrix) for places, matrix in own]
        return tuple(self.pattern.model_matrix(len(rows), own) for own in parts), moments

    def all_columns(self, rows: Rows, wanted: Collection[str] | None = None) -> Array:
        """Return the columns of all the linear predictors side by side, with any that are shared once."""
        as_one = replace(self, predictors=(0,) * len(self.sources), shared={})
        (matrix,), _ = as_one.matrices(rows, wanted)
        return matrix.toarray()

    def products(self, rows: Rows, columns: Array, wanted: Collection[str] | None = None) -> Array:
        """Return each model matrix times the columns' coefficients, shape (n, K), without assembling them."""
        wanted = self.labels if wanted is None else wanted
        result = np.zeros((self.predictor_count, len(rows)))
        for at, source in self.serving(wanted):
            values = source.product(rows, wanted, columns[self.spans[at]])
            for k in self.predictors_of(at):
                result[k] += values
        return result.T
