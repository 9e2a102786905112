"""Where each source's columns stand, and how the model matrix is built from rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from gamformula.design.columns import Columns, Moments, PenalisedColumns
from gamformula.design.parametric import ParametricColumns
from gamformula.formula.coding import CodedTerm
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Blocks
from gamformula.memory import check_memory
from gamformula.parallel import SHARD_ROWS, split_rows

_SMALLEST_TAIL = 150  # below this many columns, dense algebra is as fast
_SHARD_NUMBERS = 3 * 2**20
_SQUARE_COPIES = 12  # how many head-sized matrices a fit holds at once


@dataclass(frozen=True)
class Layout:
    """The sources of a model's columns, in the formula's order.

    Attributes
    ----------
    sources : tuple of Columns
        For each linear predictor in turn, its parametric columns and then its penalised ones.
    predictors : tuple of int
        The linear predictor that each belongs to.
    tail : int or None
        The source, if any, whose columns go last and are eliminated by structure (see `Bordered`).
    offsets : tuple of (int, str)
        The offsets of the predictors after the first: each one's predictor and variable.
    """

    sources: tuple[Columns, ...]
    predictors: tuple[int, ...]
    tail: int | None
    offsets: tuple[tuple[int, str], ...] = ()

    @classmethod
    def of(
        cls, sources: Sequence[Columns], predictors: Sequence[int], offsets: Sequence[tuple[int, str]] = ()
    ) -> Self:
        """Lay sources out, with the largest random effect as the tail."""
        widths = [s.width if s.independent_block and len(s.labels) == 1 else 0 for s in sources]
        tail = int(np.argmax(widths)) if max(widths) >= _SMALLEST_TAIL else None
        layout = cls(tuple(sources), tuple(predictors), tail, tuple(offsets))
        check_size(layout.head, layout.size)
        return layout

    @cached_property
    def parametric(self) -> dict[int, ParametricColumns]:
        """The first source of each linear predictor, by its place among the sources."""
        firsts = map(self.predictors.index, range(self.predictors[-1] + 1))
        return {at: cast(ParametricColumns, self.sources[at]) for at in firsts}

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
    def order(self) -> list[int]:
        """The sources in the order of their columns."""
        return sorted(range(len(self.sources)), key=lambda at: at == self.tail)

    @cached_property
    def starts(self) -> dict[int, int]:
        ends = np.cumsum([self.sources[at].width for at in self.order]).tolist()
        return {at: end - self.sources[at].width for at, end in zip(self.order, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        return sum(source.width for source in self.sources)

    @property
    def head(self) -> int:
        return self.size if self.tail is None else self.starts[self.tail]

    @property
    def tail_shape(self) -> tuple[int, int] | None:
        """The tail's levels, and the columns that each has."""
        if self.tail is None:
            return None
        source = self.sources[self.tail]
        return source.width // source.independent_block, source.independent_block

    @cached_property
    def labels(self) -> frozenset[str]:
        return frozenset(label for source in self.sources for label in source.labels)

    def needs(self, wanted: Collection[str]) -> list[str]:
        """Return the keys of the variables that the wanted terms use."""
        return list(dict.fromkeys(key for _, source in self._serving(wanted) for key in source.needs(wanted)))

    def _serving(self, wanted: Collection[str]) -> list[tuple[int, Columns]]:
        return [(at, s) for at, s in enumerate(self.sources) if any(label in wanted for label in s.labels)]

    @property
    def shard_rows(self) -> int:
        """Enough rows to outweigh the coefficient-sized result that they give, but not too many numbers."""
        return max(min(SHARD_ROWS, _SHARD_NUMBERS // max(self.head, 1)), 4 * self.size)

    def runs(self, rows: int) -> list[slice]:
        """Split rows into shards."""
        return split_rows(rows, self.shard_rows)

    def offset(self, rows: Rows) -> Array:
        """Return every linear predictor's offset, shape (n, K)."""
        if not self.predictors[-1]:
            return rows.offset[:, None]
        result = np.zeros((len(rows), self.predictors[-1] + 1))
        result[:, 0] = rows.offset
        for k, key in self.offsets:
            result[:, k] += rows.numbers(key)
        return result

    def matrices(
        self, rows: Rows, wanted: Collection[str] | None = None, measure: bool = False
    ) -> tuple[tuple[Blocks, ...], dict[int, Moments]]:
        """Return a model matrix per linear predictor, zero for unwanted terms, and each source's moments."""
        wanted = self.labels if wanted is None else wanted
        parts: list[list] = [[] for _ in range(max(self.predictors) + 1)]
        moments = {}
        for at, source in self._serving(wanted):
            own, moments[at] = source.parts(rows, wanted, measure)
            parts[self.predictors[at]] += [(self.starts[at] + places, matrix) for places, matrix in own]
        return tuple(Blocks.of(len(rows), own, self.head, self.tail_shape) for own in parts), moments

    def products(self, rows: Rows, columns: Array, wanted: Collection[str] | None = None) -> Array:
        """Return each model matrix times the columns' coefficients, shape (n, K), without assembling them."""
        wanted = self.labels if wanted is None else wanted
        result = np.zeros((self.predictors[-1] + 1, len(rows)))
        for at, source in self._serving(wanted):
            own = columns[self.starts[at] :][: source.width]
            result[self.predictors[at]] += source.product(rows, wanted, own)
        return result.T


def check_size(head: int, size: int) -> None:
    """Refuse a model whose coefficient-sized matrices would not fit in memory."""
    check_memory(_SQUARE_COPIES * float(head + 4) * size, f"a model with {size:,} coefficients")
