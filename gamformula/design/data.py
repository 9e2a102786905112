"""The Data interface: a model's evaluated rows, in memory or elsewhere, and their model matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gamformula.bases import Covariates
from gamformula.design.columns import Moments
from gamformula.design.layout import SHARD_ROWS, Layout, split_rows
from gamformula.design.smooth import points
from gamformula.families import Response
from gamformula.fit.shards import Predicted, Shard, combine
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import threaded_map

Result = TypeVar("Result")
Keys = tuple[str, ...]

_ROWS_PER_LEVEL = 100
_KEPT_NUMBERS = 2**24  # the model matrix is kept up to this size; the rest is evaluated on each pass


class Chunk(NamedTuple):
    """Some rows, and the position of the first among all rows if that is known."""

    rows: Rows
    response: Response
    start: int | None = None

    def take(self, which: Array | slice) -> "Chunk":
        return Chunk(self.rows.take(which), self.response.take(which), getattr(which, "start", None))

    def split(self, most: int) -> list["Chunk"]:
        return [self.take(run) for run in split_rows(len(self.rows), most)] if len(self.rows) else []


def thinning(rows: int, every: int) -> Array:
    """Choose one row in each run of `every`, at random lest the order of the rows be periodic."""
    starts = np.arange(0, rows - every + 1, every)
    return starts + np.random.default_rng(0).integers(0, every, len(starts))


class Data(Protocol):
    """All the rows of a fit. `local` says whether they are in this process."""

    @property
    def local(self) -> bool: ...

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        """Apply a function to chunks of at most `most` rows, and `combine` the results."""

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        """Return the thinned summary of each set of variables."""

    def thinned(self, every: int) -> "Data":
        """Return about one row in `every`, and perhaps more of those that have rare levels."""


@dataclass(frozen=True)
class LocalData:
    """Rows in this process, worked on by a thread per core."""

    whole: Chunk
    local = True

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        chunks = self.whole.split(most)
        return reduce(combine, threaded_map(function, chunks))

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        def one(keys: Keys) -> Covariates:
            return Covariates.of(points(self.whole.rows, keys)).thinned()

        many = SHARD_ROWS < len(self.whole.rows) < 200 * SHARD_ROWS  # beyond that, memory matters more
        return dict(zip(wanted, threaded_map(one, wanted) if many else map(one, wanted), strict=True))

    def thinned(self, every: int) -> "LocalData":
        chosen = thinning(len(self.whole.rows), every)
        factors = (column for column in self.whole.rows.variables.values() if isinstance(column, Factor))
        extras = (rows for factor in factors if len(rows := _of_rare_levels(factor, every)) < len(chosen) / 2)
        return LocalData(self.whole.take(reduce(np.union1d, filter(len, extras), chosen)))


def _of_rare_levels(factor: Factor, every: int) -> Array:
    """Choose enough rows to estimate each level that thinning would all but lose."""
    counts = np.bincount(factor.codes)
    rows = np.flatnonzero((counts < _ROWS_PER_LEVEL * every)[factor.codes])
    return rows[np.random.default_rng(0).random(len(rows)) * counts[factor.codes[rows]] < _ROWS_PER_LEVEL]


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
