"""The model matrix and design, built once for all the responses that have the same rows and bases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

from gamformula.bases.held import HeldPenalty
from gamformula.design.columns import Moments
from gamformula.design.shards import ModelShards
from gamformula.design.terms import Design
from gamformula.fit.shards import Predicted, Shard, Shards, combine
from gamformula.linalg import Array
from gamformula.models.additive.builder import FreshBuilder, shard_rows
from gamformula.models.additive.stages import FirstPass, FitOptions, Prepared
from gamformula.parallel import threaded_map

Result = TypeVar("Result")

_MOST_KEPT = 2**24  # numbers in the model matrix


class SharedBuilder(FreshBuilder):
    """The `Builder` of responses prepared from the `first`. Whatever a fit changes in the model, it builds afresh."""

    def __init__(self, first: Prepared, options: FitOptions) -> None:
        self._first, self._options = first, options
        self._designs: dict[bool, tuple[Design, list[str]]] = {}  # by whether the family is linear

    def _applies(self, prepared: Prepared, options: FitOptions) -> bool:
        whole, first = prepared.data.whole, self._first
        same_rows = whole is not None and whole.rows is first.sample and options.errors.independent
        return same_rows and prepared.layout is first.layout and prepared.specs is first.specs

    @cached_property
    def _built(self) -> tuple[list[Shard], dict[int, Moments]]:
        data, layout, rows = self._first.data, self._first.layout, self._first.totals.rows
        shards = ModelShards(data, layout, keep=False, shard_rows=shard_rows(layout, rows))
        return shards.sum_with_moments(lambda shard: [shard])

    def shards(self, prepared: Prepared, options: FitOptions) -> Shards:
        afresh = super().shards(prepared, options)
        numbers = prepared.totals.rows * prepared.layout.pattern.dense_size
        if not self._applies(prepared, options) or numbers > _MOST_KEPT:
            return afresh
        assert prepared.data.whole is not None
        response, (built, moments) = prepared.data.whole.response, self._built
        runs = [slice(shard.start, (shard.start or 0) + len(shard.offset)) for shard in built]
        shards = [replace(shard, response=response.take(run)) for shard, run in zip(built, runs, strict=True)]
        return _BuiltShards(shards, moments, afresh.row)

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


@dataclass(frozen=True)
class _BuiltShards:
    """`Shards` whose matrices are all at hand."""

    shards: list[Shard]
    moments: dict[int, Moments]
    row: Callable[[int], Shard]

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        return reduce(combine, threaded_map(function, self.shards))

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        return self.sum(lambda shard: function(shard.predicted(coefficients)))

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, dict[int, Moments]]:
        return self.sum(function), self.moments
