"""Where each source's columns stand, and how the model matrix is built from rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.design.columns import Columns, Moments
from gamformula.design.grouped import GroupedColumns
from gamformula.design.smooth import RandomColumns, SmoothColumns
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
        levels = [s.width if _is_independent(s) and len(s.labels) == 1 else 0 for s in sources]
        tail = int(np.argmax(levels)) if max(levels) >= _SMALLEST_TAIL else None
        layout = cls(tuple(sources), tuple(predictors), tail, tuple(offsets))
        check_size(layout.head, layout.size)
        return layout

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
        block = source.block if isinstance(source, GroupedColumns) else 1
        return source.width // block, block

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
            total, own = result[self.predictors[at]], columns[self.starts[at] :][: source.width]
            if isinstance(source, SmoothColumns) and not (source.by and source.by.levels):
                total += source.product(rows, own)
            else:
                for places, matrix in source.parts(rows, wanted, False)[0]:
                    total += matrix.matvec(own[places])
        return result.T


def _is_independent(source: Columns) -> bool:
    """Whether a source's coefficients are independent random effects, free of any constraint."""
    return isinstance(source, RandomColumns) or (isinstance(source, GroupedColumns) and not source.zero_sum)


def check_size(head: int, size: int) -> None:
    """Refuse a model whose coefficient-sized matrices would not fit in memory."""
    check_memory(_SQUARE_COPIES * float(head + 4) * size, f"a model with {size:,} coefficients")
