"""The rows of a Dask DataFrame, evaluated on the workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from gamformula.bases import Covariates
from gamformula.data.base import Change, Chunk, Keys, thinning
from gamformula.data.changed import ChangedData
from gamformula.data.distributed.summaries import merge_summaries
from gamformula.data.distributed.tasks import each_partition, mapped, scratch_space, total
from gamformula.data.response import doubts, read_response
from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.fit.shards import combine
from gamformula.fit.totals import Totals
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import points
from gamformula.formula.syntax import Node
from gamformula.formula.terms import Formula
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, split_rows

Result = TypeVar("Result")

_SHARDS_AT_ONCE = 6  # a partition is evaluated in slices, which keeps temporaries small
_ROUNDING = 1e-10
_NEEDED_AGAIN = (
    "The Dask DataFrame was being read again, as it is during a fit and for `save`, `aic`, `effect` and the "
    "like. Its files must still exist, and so must its cluster if it was persisted."
)


@dataclass(frozen=True)
class _Reader:
    """Turns a partition into evaluated rows, as the model frame does for a whole table."""

    response: Node
    recipe: Recipe
    family: Family
    levels: tuple[str, ...]

    def _slices(self, part: pd.DataFrame, most: int) -> Iterator[tuple[Chunk | None, int]]:
        """Yield the usable rows of each slice, if it has any, and how many have missing values."""
        with scratch_space() if len(part) > SHARD_ROWS else nullcontext():
            for run in split_rows(len(part), _SHARDS_AT_ONCE * most):
                rows, column, weights, index, missing = self.recipe.training_rows(
                    part.iloc[run], self.response, self.family.counts_trials
                )
                if not len(rows):
                    yield None, missing
                    continue
                response = read_response(self.response, column, weights, index, self.family, self.levels)
                yield _with_weight(Chunk(rows, response)), missing

    def sum(self, function: Callable[[Chunk], Any], most: int, part: pd.DataFrame) -> Any:
        chunks = (chunk for whole, _ in self._slices(part, most) if whole for chunk in whole.split(most))
        return reduce(combine, map(function, chunks), None)

    def checked_sum(self, function: Callable[[Chunk], Any], most: int, part: pd.DataFrame) -> Any:
        return self.sum(lambda chunk: (function(chunk), _checksums(chunk)), most, part)

    def census(self, part: pd.DataFrame) -> tuple[int, Totals | None, list[str]]:
        missing, totals = 0, None
        notes: list[str] = []
        for chunk, dropped in self._slices(part, SHARD_ROWS):
            missing += dropped
            if chunk:
                totals = combine(totals, Totals.of(self.family, chunk.response))
                notes = notes or doubts(self.response, self.family, chunk.response)
        return missing, totals, notes

    def summarise(self, wanted: Sequence[Keys], part: pd.DataFrame) -> list[Covariates | None]:
        found = self.sum(lambda chunk: tuple([points(chunk.rows, keys)] for keys in wanted), SHARD_ROWS, part)
        return [Covariates.of(np.vstack(runs)) for runs in found] if found else [None] * len(wanted)


def _with_weight(chunk: Chunk) -> Chunk | None:
    """Keep the rows of positive weight, if there are any."""
    present = chunk.response.weights > 0
    if present.all():
        return chunk
    return chunk.take(present) if present.any() else None


def _checksums(chunk: Chunk) -> Array:
    """Return sums that change if the rows do but not if their order does, and then the sums' magnitudes."""
    columns = (c.codes if isinstance(c, Factor) else c.values for c in chunk.rows.variables.values())
    y, extra = chunk.response.y, chunk.response.extra
    arrays = (y, chunk.response.weights, chunk.rows.offset, *columns, *([] if extra is None else [extra]))
    values = np.array([array if array.ndim == 1 else array.sum(axis=1) for array in arrays], dtype=float)
    return np.array([[*part.sum(axis=1), *part.dot(part[0])] for part in (values, np.abs(values))])


@dataclass(frozen=True)
class DaskData:
    """The `Data` interface over the partitions of a frame."""

    frame: Any
    reader: _Reader
    _first: dict[str, Array] = field(default_factory=dict)  # what the first pass saw
    whole = None

    @classmethod
    def of(
        cls, frame: Any, formula: Formula, recipe: Recipe, family: Family, levels: tuple[str, ...]
    ) -> Self:
        return cls(frame, _Reader(formula.response, recipe, family, levels))

    def census(self) -> tuple[int, Totals, list[str]]:
        """Check every partition. Return how many rows have missing values, the others' totals, and any warning."""
        missing, totals, notes = total(each_partition(self.reader.census, self.frame))
        return missing, totals, notes[:1]

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        try:
            found = total(each_partition(partial(self.reader.checked_sum, function, most), self.frame))
        except (OSError, ValueError, CancelledError) as problem:
            if self._first:
                problem.add_note(_NEEDED_AGAIN)
            raise
        result, checksums = found or (found, np.zeros((2, 1)))
        first = self._first.setdefault("checksums", checksums)
        if np.any(np.abs(checksums - first) > _ROUNDING * first[1]):
            raise DataError(
                "the Dask DataFrame gave different rows when it was read again. Its files may have changed, or "
                "it may involve random numbers with no seed. Persist it or write it to Parquet, and fit again."
            )
        return result

    def thinned(self, every: int) -> "DaskData":
        return DaskData(mapped(partial(_thinned, every), self.frame, self.frame._meta).persist(), self.reader)

    def changed(self, change: Change) -> ChangedData:
        return ChangedData(self, change)

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        import dask

        whole = each_partition(partial(self.reader.summarise, wanted), self.frame)
        parts = dask.persist([[task[at] for task in whole] for at in range(len(wanted))])[0]
        return {keys: merge_summaries(parts.pop(0)) for keys in wanted}  # each is released once merged


def _thinned(every: int, part: pd.DataFrame) -> pd.DataFrame:
    return part.take(thinning(len(part), every))
