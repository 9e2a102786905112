"""The model matrix and design, built once for all the responses that have the same rows and bases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeVar

import numpy as np

from gamformula.bases.held import HeldPenalty
from gamformula.design.columns import Moments
from gamformula.design.shards import ModelShards
from gamformula.design.terms import Design
from gamformula.families import Response
from gamformula.fit.shards import Predicted, Shard, Shards, combine
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Symmetric
from gamformula.models.additive.builder import FreshBuilder
from gamformula.models.additive.shard_length import shard_rows
from gamformula.models.additive.stages import FirstPass, FitOptions, Found, Prepared
from gamformula.parallel import threaded_map

Result = TypeVar("Result")

_MOST_KEPT = 2**24  # numbers in the model matrix


class SharedBuilder(FreshBuilder):
    """The `Builder` of responses prepared from the `first`. Whatever a fit changes in the model, it builds afresh."""

    def __init__(self, first: Prepared, options: FitOptions) -> None:
        self._first, self._options = first, options
        self._designs: dict[bool, tuple[Design, list[str]]] = {}  # by whether the family is linear
        self._found: dict[Callable[[Prepared], Any], Any] = {}

    def _has_same_columns(self, prepared: Prepared) -> bool:
        whole, first = prepared.data.whole, self._first
        same_rows = whole is not None and whole.rows is first.sample and prepared.sample is first.sample
        return same_rows and prepared.layout is first.layout and prepared.specs is first.specs

    def _applies(self, prepared: Prepared, options: FitOptions) -> bool:
        return options.errors.independent and self._has_same_columns(prepared)

    @cached_property
    def _built(self) -> tuple[list[Shard], dict[int, Moments]]:
        first = self._first
        shards = ModelShards(first.data, first.layout, keep=False, shard_rows=shard_rows(first))
        built, moments = shards.sum_with_moments(lambda shard: [shard])
        if self._first.family.linear:
            built = [
                replace(shard, matrices=tuple(map(_FixedWeights.of_blocks, shard.matrices)))
                for shard in built
            ]
        return built, moments

    def shards(self, prepared: Prepared, options: FitOptions) -> Shards:
        afresh = partial(super().shards, prepared, options)
        numbers = prepared.totals.rows * prepared.layout.pattern.dense_size
        if not self._applies(prepared, options) or numbers > _MOST_KEPT:
            return afresh()
        assert prepared.data.whole is not None
        response, (built, moments) = prepared.data.whole.response, self._built
        shards = [_with_response(shard, response) for shard in built]
        return _BuiltShards(shards, moments, afresh)

    def design(
        self, prepared: Prepared, options: FitOptions, first: FirstPass, held: Mapping[str, HeldPenalty]
    ) -> tuple[Design, list[str]]:
        # A design looks at the working weights only to hold a term's df or to scale a term's own penalty.
        same_options = options.sp is self._options.sp and options.scale == self._options.scale
        if held or not (same_options and self._applies(prepared, options)):
            return super().design(prepared, options, first, held)
        key = prepared.family.linear
        design, notes = self._designs.get(key) or super().design(prepared, options, first, held)
        if not design.own_penalties:
            self._designs[key] = design, notes
        return design, list(notes)

    def once(self, prepared: Prepared, find: Callable[[Prepared], Found]) -> Found:
        if not self._has_same_columns(prepared):
            return find(prepared)
        if find not in self._found:
            self._found[find] = find(prepared)
        return self._found[find]


def _with_response(shard: Shard, response: Response) -> Shard:
    start = shard.start or 0
    return Shard(
        shard.matrices, response.take(slice(start, start + len(shard.offset))), shard.offset, shard.start
    )


@dataclass(frozen=True)
class _FixedWeights(Blocks):
    """A model matrix that keeps its last XᵀWX, for a family whose weights do not depend on the response."""

    latest: list[Any] = field(default_factory=list, init=False)

    @classmethod
    def of_blocks(cls, blocks: Blocks) -> Self:
        return cls(blocks.rows, blocks.parts, blocks.head, blocks.tail)

    def gram(self, weights: Array, other: Self) -> Symmetric:
        if other is not self:
            return super().gram(weights, other)
        if not (self.latest and np.array_equal(weights, self.latest[0])):
            self.latest[:] = weights.copy(), super().gram(weights, other)
        return self.latest[1]


@dataclass(frozen=True)
class _BuiltShards:
    """`Shards` whose matrices are all at hand."""

    shards: list[Shard]
    moments: dict[int, Moments]
    afresh: Callable[[], Shards]

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        return reduce(combine, threaded_map(function, self.shards))

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        return self.sum(lambda shard: function(shard.predicted(coefficients)))

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, dict[int, Moments]]:
        return self.sum(function), self.moments

    def row(self, position: int) -> Shard:
        return self.afresh().row(position)
