"""The model matrices of some data, shard by shard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gamformula.data.base import Chunk, Data, Question
from gamformula.design.columns import Moments
from gamformula.design.layout import Layout
from gamformula.fit.likelihood import unweighted_gram
from gamformula.fit.shards import Predicted, Shard
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

Result = TypeVar("Result")

_KEPT_NUMBERS = 2**24  # the model matrix is kept up to this size; the rest is evaluated on each pass
_KEPT_PREDICTORS = 2**22  # rows
_ROUNDING = 1e-12


class _Product(NamedTuple):
    """Some coefficients, and what they give for a shard's rows."""

    coefficients: Array
    values: Array


@dataclass(frozen=True)
class _Kept:
    """What is kept between passes, by the position of each shard's first row.

    A large fit ends with a pass at some β, one that measures Xδ for the last step δ, and one at β + δ. So for a
    shard that is too far on to keep, the `origins` Xβ + offset and the `steps` Xδ save evaluating it a third time.
    """

    shards: dict[int | None, Shard] = field(default_factory=dict)
    origins: dict[int | None, _Product] = field(default_factory=dict)
    steps: dict[int | None, _Product] = field(default_factory=dict)

    def offer(self, shard: Shard) -> None:
        """Keep a shard that has just been used if there is room, or else its linear predictors."""
        assert shard.start is not None
        numbers_per_row = sum(matrix.stored for matrix in shard.matrices)
        if shard.start * numbers_per_row < _KEPT_NUMBERS:
            self.shards[shard.start] = shard
        elif shard.latest and shard.start < _KEPT_PREDICTORS:
            self.origins[shard.start] = _Product(*shard.latest)

    def predictors(self, start: int | None, coefficients: Array) -> Array | None:
        """Return a shard's linear predictors, if the coefficients are its origin's plus its step's."""
        if start not in self.steps:
            return None
        origin, step = self.origins[start], self.steps[start]
        gaps = np.abs(origin.coefficients + step.coefficients - coefficients)
        is_sum = (gaps <= _ROUNDING * (np.abs(origin.coefficients) + np.abs(step.coefficients))).all()
        return origin.values + step.values if is_sum else None


class ModelShards:
    """The `Shards` of a layout on some data. Unless `keep` is off, as much as is cheap is kept between passes.

    A shard has at most `shard_rows`, or by default the layout's usual number.
    """

    def __init__(self, data: Data, layout: Layout, keep: bool = True, shard_rows: int | None = None) -> None:
        self._shard_rows = shard_rows or layout.shard_rows
        self.data = data
        self.layout = layout
        self._kept = _Kept() if keep and data.whole is not None else None

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        work = partial(_on_shard, function, self.layout, self._kept)
        return self.data.sum(self._gram_question if function is unweighted_gram else work, self._shard_rows)

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        work = partial(_on_predicted, function, self.layout, self._kept, coefficients)
        return self.data.sum(work, self._shard_rows)

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, dict[int, Moments]]:
        if self.data.whole is not None:
            return self._measured_sum(function)
        # Effects and saved models need XᵀX. Rows that are elsewhere give it now, while their columns are at hand.
        (result, gram), moments = self._measured_sum(partial(_with_gram, function))
        self.data.keep(self._gram_question, gram)
        return result, moments

    def _measured_sum(self, function: Callable[[Shard], Result]) -> tuple[Result, dict[int, Moments]]:
        work = partial(_on_new_shard, function, self.layout, self._kept, True)
        return self.data.sum(work, self._shard_rows)

    @property
    def _gram_question(self) -> Question:
        work = partial(_on_shard, unweighted_gram, self.layout, self._kept)
        return Question(("gram", id(self.layout)), work, self._shard_rows)

    def row(self, position: int) -> Shard:
        assert self.data.whole is not None
        chunk = self.data.whole.take(slice(position, position + 1))
        return _evaluated(self.layout, chunk, measure=False)[0]


def _evaluated(layout: Layout, chunk: Chunk, measure: bool) -> tuple[Shard, dict[int, Moments]]:
    matrices, moments = layout.matrices(chunk.rows, measure=measure)
    return Shard(matrices, chunk.response, layout.offset(chunk.rows), chunk.start), moments


def _with_gram(function: Callable[[Shard], Result], shard: Shard) -> tuple[Result, Symmetric]:
    return function(shard), unweighted_gram(shard)


def _on_shard(
    function: Callable[[Shard], Result], layout: Layout, kept: _Kept | None, chunk: Chunk
) -> Result:
    if kept and chunk.start in kept.shards:
        return function(kept.shards[chunk.start])
    return _on_new_shard(function, layout, kept, False, chunk)[0]


def _on_new_shard(
    function: Callable[[Shard], Result], layout: Layout, kept: _Kept | None, measure: bool, chunk: Chunk
) -> tuple[Result, dict[int, Moments]]:
    shard, moments = _evaluated(layout, chunk, measure)
    result = function(shard)
    if kept and chunk.start is not None:
        kept.offer(shard)
    return result, moments


def _on_predicted(
    function: Callable[[Predicted], Result],
    layout: Layout,
    kept: _Kept | None,
    coefficients: Array,
    chunk: Chunk,
) -> Result:
    if kept and chunk.start in kept.shards:
        return function(kept.shards[chunk.start].predicted(coefficients))
    offset = layout.offset(chunk.rows)
    eta = kept.predictors(chunk.start, coefficients) if kept else None
    if eta is None:
        products = layout.products(chunk.rows, coefficients)
        if kept and chunk.start in kept.origins:
            kept.steps[chunk.start] = _Product(coefficients, products)
        eta = offset + products
    return function(Predicted(chunk.response, eta, offset))
