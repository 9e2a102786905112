"""Rows in this process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gamformula.bases import Covariates
from gamformula.data.base import Change, Chunk, Data, Keys, Question, Result, thinning, totals_of
from gamformula.data.source import Census, Count, LearningRows, Request
from gamformula.families import Family
from gamformula.fit.correlations import Correlation
from gamformula.fit.error_structure import ErrorStructure
from gamformula.fit.shards import combine
from gamformula.formula.rows import points
from gamformula.formula.table import Table
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, threaded_map

_ROWS_PER_LEVEL = 100


@dataclass(frozen=True)
class LocalSource:
    """A table in this process as the `Source` of a fit. Its sample is all of its usable rows."""

    data: Any

    def require_memory(self, need: str) -> None:
        pass

    def check_family(self, family: Family) -> None:
        pass

    @cached_property
    def table(self) -> Table:
        return Table(self.data)

    def narrowed(self, request: Request) -> "LocalSource":
        return self  # a `Table` reads only the columns that are asked for

    def sample(self, request: Request) -> LearningRows:
        return LearningRows.of(self.table, request)

    def census(self, request: Request, sample: LearningRows, family: Family) -> Census:
        data = LocalData(Chunk(sample.frame.rows, sample.response))
        count = Count(totals_of(data, family), sample.frame.missing, [])
        return Census(data, lambda: count)

    def check_beyond_sample(self, data: Data, check: Callable[[Data], None]) -> None:
        pass


@dataclass(frozen=True)
class LocalData:
    """Rows in this process, worked on by a thread per core."""

    whole: Chunk

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        chunks = self.whole.split(most)
        return reduce(combine, threaded_map(function, chunks))

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        def one(keys: Keys) -> Covariates:
            return Covariates.of(points(self.whole.rows, keys)).thinned()

        threaded = SHARD_ROWS < len(self.whole.rows) < 200 * SHARD_ROWS  # beyond that, memory matters more
        summaries = threaded_map(one, wanted) if threaded else map(one, wanted)
        return dict(zip(wanted, summaries, strict=True))

    def expect(self, questions: Sequence[Question] = (), summaries: Sequence[Keys] = ()) -> None:
        pass

    def keep(self, question: Question[Result], answer: Result) -> None:
        pass

    def thinned(self, every: int) -> "LocalData":
        chosen = thinning(len(self.whole.rows), every)
        most_extra = len(chosen) / 2
        for column in self.whole.rows.variables.values():
            if isinstance(column, Factor):
                extra = _of_rare_levels(column, every)
                if 0 < len(extra) < most_extra:
                    chosen = np.union1d(chosen, extra)
        return LocalData(self.whole.take(chosen))

    def changed(self, change: Change) -> "LocalData":
        return LocalData(change(self.whole))


@dataclass(frozen=True)
class GroupedData(LocalData):
    """Rows that can be cut only in certain places. `runs` splits them, given about how many each run should have."""

    runs: Callable[[int], list[slice]]

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        chunks = [self.whole.take(run) for run in self.runs(most)]
        return reduce(combine, threaded_map(function, chunks))


def arranged_for(errors: ErrorStructure, data: Data) -> Data:
    """Return the rows in the order and in the runs that an error structure whitens them in."""
    if not isinstance(errors, Correlation):
        return data
    assert data.whole is not None
    order = errors.groups.order
    in_order = (order[1:] > order[:-1]).all()
    return GroupedData(data.whole if in_order else data.whole.take(order), errors.runs)


def _of_rare_levels(factor: Factor, every: int) -> Array:
    """Choose enough rows to estimate each level that thinning would all but lose."""
    counts = np.bincount(factor.codes)
    rare = counts < _ROWS_PER_LEVEL * every
    rows = np.flatnonzero(rare[factor.codes])
    draws = np.random.default_rng(0).random(len(rows))
    return rows[draws * counts[factor.codes[rows]] < _ROWS_PER_LEVEL]
