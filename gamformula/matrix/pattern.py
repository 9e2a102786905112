"""Which entries of XᵀWX can be other than zero, and so how a model's matrices are stored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix
from gamformula.matrix.blocks import Blocks
from gamformula.matrix.graph import Graph
from gamformula.matrix.tail_rows import Tail
from gamformula.memory import check_memory

_SMALLEST_TAIL = 150  # below this many columns, dense algebra is as fast
# Beside the largest run, another costs its width squared for each of that one's columns if it is stored in full.
_DEAR, _NARROWEST_LINKED = 3e7, 50
_CROWDED = 8  # index operations that take as long as one dense column
_SQUARE_COPIES = 12  # how many coefficient-sized matrices a fit holds at once


@dataclass(frozen=True)
class Pattern:
    """The runs of a model's columns.

    Attributes
    ----------
    widths : tuple of int
    eliminated : tuple of int
        The runs whose corner of XᵀWX is sparse. They go last, in this order, and are never stored in full.
    level_width : int
        How many columns each level has, if that corner is block diagonal.
    graph : Graph, optional
        The corner's entries, if it is not.
    dense_part : int
        How many columns, at the start of the first eliminated run, are stored in full all the same.
    """

    widths: tuple[int, ...]
    eliminated: tuple[int, ...] = ()
    level_width: int = 1
    graph: Graph | None = None
    dense_part: int = 0

    @cached_property
    def order(self) -> list[int]:
        """The runs in the order of their columns."""
        return [*(run for run in range(len(self.widths)) if run not in self.eliminated), *self.eliminated]

    @cached_property
    def starts(self) -> dict[int, int]:
        """Each run's first column."""
        ends = np.cumsum([self.widths[run] for run in self.order]).tolist()
        return {run: end - self.widths[run] for run, end in zip(self.order, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        """The number of columns."""
        return sum(self.widths)

    @cached_property
    def dense_size(self) -> int:
        """The number of columns whose cross-products are stored in full. The cost of a row goes with it."""
        return self.size - sum(self.widths[run] for run in self.eliminated) + self.dense_part

    def model_matrix(self, rows: int, parts: Sequence[tuple[Array, Matrix]]) -> Blocks:
        """Put some parts together, each given with its column numbers."""
        if not self.eliminated:
            return Blocks.of(rows, parts, self.size)
        return Blocks.of(
            rows, parts, self.dense_size, Tail(self.size - self.dense_size, self.level_width, self.graph)
        )

    def check_memory(self) -> None:
        """Refuse a model whose coefficient-sized matrices would not fit in memory."""
        numbers = _SQUARE_COPIES * float(self.dense_size + 4) * self.size
        check_memory(numbers, f"a model with {self.size:,} coefficients")

    def sparse_columns(self, run: int) -> slice:
        """Return those columns of an eliminated run that are not stored in full."""
        return slice(max(self.starts[run], self.dense_size), self.starts[run] + self.widths[run])

    def _in_tail(self, run: int) -> slice:
        columns = self.sparse_columns(run)
        return slice(columns.start - self.dense_size, columns.stop - self.dense_size)

    def keeping(self, runs: Collection[int]) -> "Pattern":
        """Return the pattern in which only some of the eliminated runs are eliminated."""
        kept = tuple(run for run in self.eliminated if run in runs)
        if kept == self.eliminated:
            return self
        if not kept or self.graph is None:
            return Pattern(self.widths)
        places = np.r_[tuple(self._in_tail(run) for run in kept)]
        dense_part = self.dense_part if kept[0] == self.eliminated[0] else 0
        return Pattern(
            self.widths, kept, graph=Graph.of(self.graph.adjacency[places][:, places]), dense_part=dense_part
        )

    def crowded(self) -> list[int]:
        """Return the eliminated runs that so many of the widest one's levels meet that dense algebra is faster."""
        assert self.graph is not None
        widest = max(self.eliminated, key=self.widths.__getitem__)
        its_rows = self.graph.adjacency[self._in_tail(widest)]
        met = {run: its_rows[:, self._in_tail(run)].sum(axis=1) for run in self.eliminated if run != widest}
        return [run for run, counts in met.items() if np.mean(counts**2.0) > _CROWDED * self.widths[run]]


def worth_eliminating(widths: Sequence[int]) -> tuple[int, ...]:
    """Choose among runs whose corners are sparse. Any other run is given with a width of zero."""
    widest = int(np.argmax(widths))
    if widths[widest] < _SMALLEST_TAIL:
        return ()
    return tuple(
        run
        for run, width in enumerate(widths)
        if run == widest or (width >= _NARROWEST_LINKED and widths[widest] * width**2 > _DEAR)
    )
