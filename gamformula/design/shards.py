"""The model matrices of some data, shard by shard."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gamformula.data.base import Chunk, Data
from gamformula.design.columns import Moments
from gamformula.design.layout import Layout
from gamformula.fit.shards import Predicted, Shard
from gamformula.linalg import Array

Result = TypeVar("Result")

_KEPT_NUMBERS = 2**24  # the model matrix is kept up to this size; the rest is evaluated on each pass


class ModelShards:
    """The `Shards` of a layout on some data. Unless `keep` is off, as much as is cheap is kept between passes.

    `long` shards have twice the layout's usual number of rows.
    """

    def __init__(self, data: Data, layout: Layout, keep: bool = True, long: bool = False) -> None:
        self._shard_rows = 2 * layout.shard_rows if long else layout.shard_rows
        self.data = data
        self.layout = layout
        self._kept: dict[int, Shard] | None = {} if keep and data.whole is not None else None

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        work = partial(_on_shard, function, self.layout, self._kept)
        return self.data.sum(work, self._shard_rows)

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        work = partial(_on_predicted, function, self.layout, self._kept, coefficients)
        return self.data.sum(work, self._shard_rows)

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, dict[int, Moments]]:
        work = partial(_on_measured_shard, function, self.layout, self._kept)
        return self.data.sum(work, self._shard_rows)

    def row(self, position: int) -> Shard:
        assert self.data.whole is not None
        chunk = self.data.whole.take(slice(position, position + 1))
        return _evaluated(self.layout, None, chunk, measure=False)[0]


def _evaluated(
    layout: Layout, kept: dict[int, Shard] | None, chunk: Chunk, measure: bool
) -> tuple[Shard, dict[int, Moments]]:
    """Build a chunk's model matrices, and add them to `kept` if there is room."""
    matrices, moments = layout.matrices(chunk.rows, measure=measure)
    shard = Shard(matrices, chunk.response, layout.offset(chunk.rows), chunk.start)
    if kept is not None and chunk.start is not None:
        numbers_per_row = sum(matrix.stored for matrix in matrices)
        if chunk.start * numbers_per_row < _KEPT_NUMBERS:
            kept[chunk.start] = shard
    return shard, moments


def _on_shard(
    function: Callable[[Shard], Result], layout: Layout, kept: dict[int, Shard] | None, chunk: Chunk
) -> Result:
    if kept is not None and chunk.start in kept:
        return function(kept[chunk.start])
    shard, _ = _evaluated(layout, kept, chunk, measure=False)
    return function(shard)


def _on_measured_shard(
    function: Callable[[Shard], Result], layout: Layout, kept: dict[int, Shard] | None, chunk: Chunk
) -> tuple[Result, dict[int, Moments]]:
    shard, moments = _evaluated(layout, kept, chunk, measure=True)
    return function(shard), moments


def _on_predicted(
    function: Callable[[Predicted], Result],
    layout: Layout,
    kept: dict[int, Shard] | None,
    coefficients: Array,
    chunk: Chunk,
) -> Result:
    if kept is not None and chunk.start in kept:
        return function(kept[chunk.start].predicted(coefficients))
    offset = layout.offset(chunk.rows)
    return function(Predicted(chunk.response, offset + layout.products(chunk.rows, coefficients), offset))
