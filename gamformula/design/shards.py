"""The model matrices of some data, shard by shard."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gamformula.data.base import Chunk, Data
from gamformula.data.local import LocalData
from gamformula.design.columns import Moments
from gamformula.design.layout import Layout
from gamformula.fit.shards import Predicted, Shard
from gamformula.linalg import Array

Result = TypeVar("Result")

_KEPT_NUMBERS = 2**24  # the model matrix is kept up to this size; the rest is evaluated on each pass


class ModelShards:
    """The `Shards` of a layout on some data. Unless `keep` is off, as much as is cheap is kept between passes.

    Attributes
    ----------
    moments : dict
        Each source's `Moments`. If `measure` is set, the first pass fills this in.
    """

    def __init__(self, data: Data, layout: Layout, measure: bool = False, keep: bool = True) -> None:
        self.data, self.layout, self._measure = data, layout, measure
        self.moments: dict[int, Moments] = {}
        self._kept: dict[int, Shard] | None = {} if data.local and keep else None

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        work = partial(_on_shard, function, self.layout, self._kept, self._measure)
        result, moments = self.data.sum(work, self.layout.shard_rows)
        if self._measure:
            self.moments, self._measure = moments, False
        return result

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        work = partial(_on_predicted, function, self.layout, self._kept, coefficients)
        return self.data.sum(work, self.layout.shard_rows)

    def row(self, position: int) -> Shard:
        """Return one row of local data."""
        assert isinstance(self.data, LocalData)
        rows, response, _ = self.data.whole.take(slice(position, position + 1))
        return Shard(self.layout.matrices(rows)[0], response, self.layout.offset(rows), position)


def _on_shard(
    function: Callable[[Shard], Result],
    layout: Layout,
    kept: dict[int, Shard] | None,
    measure: bool,
    chunk: Chunk,
) -> tuple[Result, dict[int, Moments]]:
    if kept is not None and chunk.start in kept:
        return function(kept[chunk.start]), {}
    matrices, moments = layout.matrices(chunk.rows, measure=measure)
    shard = Shard(matrices, chunk.response, layout.offset(chunk.rows), chunk.start)
    if (
        kept is not None
        and chunk.start is not None
        and chunk.start * sum(m.stored for m in matrices) < _KEPT_NUMBERS
    ):
        kept[chunk.start] = shard
    return function(shard), moments if measure else {}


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
