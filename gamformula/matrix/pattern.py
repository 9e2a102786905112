"""Which entries of XᵀWX can be other than zero, and so how a model's matrices are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.base import Matrix
from gamformula.matrix.blocks import Blocks
from gamformula.memory import check_memory

_SMALLEST_TAIL = 150  # below this many columns, dense algebra is as fast
_SQUARE_COPIES = 12  # how many coefficient-sized matrices a fit holds at once


@dataclass(frozen=True)
class Pattern:
    """The runs of a model's columns.

    Attributes
    ----------
    widths : tuple of int
    eliminated : int or None
        The run, if any, whose corner of XᵀWX is block diagonal. It goes last, and is never stored in full.
    level_width : int
        How many columns each of its levels has.
    """

    widths: tuple[int, ...]
    eliminated: int | None = None
    level_width: int = 1

    @cached_property
    def order(self) -> list[int]:
        """The runs in the order of their columns."""
        return sorted(range(len(self.widths)), key=lambda run: run == self.eliminated)

    @cached_property
    def starts(self) -> dict[int, int]:
        """Each run's first column."""
        ends = np.cumsum([self.widths[run] for run in self.order]).tolist()
        return {run: end - self.widths[run] for run, end in zip(self.order, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        """The number of columns."""
        return sum(self.widths)

    @property
    def dense_size(self) -> int:
        """The number of columns whose cross-products are stored in full. The cost of a row goes with it."""
        return self.size if self.eliminated is None else self.starts[self.eliminated]

    def model_matrix(self, rows: int, parts: Sequence[tuple[Array, Matrix]]) -> Blocks:
        """Put some parts together, each given with its column numbers."""
        if self.eliminated is None:
            return Blocks.of(rows, parts, self.size)
        levels = self.widths[self.eliminated] // self.level_width
        return Blocks.of(rows, parts, self.dense_size, (levels, self.level_width))

    def check_memory(self) -> None:
        """Refuse a model whose coefficient-sized matrices would not fit in memory."""
        numbers = _SQUARE_COPIES * float(self.dense_size + 4) * self.size
        check_memory(numbers, f"a model with {self.size:,} coefficients")


def worth_eliminating(widths: Sequence[int]) -> int | None:
    """Choose among runs whose corners are block diagonal. Any other run is given with a width of zero."""
    return int(np.argmax(widths)) if max(widths) >= _SMALLEST_TAIL else None
