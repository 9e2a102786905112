"""A Dask DataFrame behind the Data interface.

Each pass reads the frame afresh, which may be dear. So a pass also finds whatever is expected to be asked later.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from gamformula.bases import Covariates
from gamformula.data.base import Change, Chunk, Keys, Question, Result
from gamformula.data.changed import ChangedData
from gamformula.data.distributed.frames import stacked
from gamformula.data.distributed.reading import Plan, Reader, differ, thinned_rows
from gamformula.data.distributed.summaries import Summaries, merge_summaries
from gamformula.data.distributed.tasks import each, each_partition, grouped_by_thread, kept, total
from gamformula.data.source import Count
from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.formula.recipe import Recipe
from gamformula.formula.terms import Formula
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS

_NEEDED_AGAIN = (
    "The Dask DataFrame was being read again, as it is during a fit and to average over the fit's rows or compare "
    "fits on them. Its files must still exist, and so must its cluster if it was persisted."
)


@dataclass
class _Found:
    """What earlier passes have found. The `thinned` rows are on the workers, and are listed by their spacing."""

    checksums: Array | None = None
    missing: int = 0
    answers: dict[Question, Any] = field(default_factory=dict)
    summaries: Summaries = field(default_factory=dict)
    thinned: dict[int, list[Any]] = field(default_factory=dict)


@dataclass
class _Expected:
    """What the next pass is to find, whatever it is taken for. The dicts are ordered sets."""

    questions: dict[Question, None] = field(default_factory=dict)
    summaries: dict[Keys, None] = field(default_factory=dict)
    spacing: int | None = None


class DaskData:
    """Rows in a Dask DataFrame. Only sums leave the workers, and a lost worker costs only its tasks."""

    whole = None

    def __init__(self, frame: Any, reader: Reader) -> None:
        self.frame, self.reader = frame, reader
        self._found, self._expected = _Found(), _Expected()

    @classmethod
    def of(
        cls, frame: Any, formula: Formula, recipe: Recipe, family: Family, levels: tuple[str, ...]
    ) -> Self:
        return cls(frame, Reader(formula.response, recipe, family, levels))

    def census(self, with_doubts: bool) -> Callable[[], Count]:
        """Have the next pass count the rows. Return what gives the count, and takes that pass if need be."""
        question = Question("census", partial(self.reader.census, with_doubts))
        self.expect([question])

        def counted() -> Count:
            totals, first = self.sum(question)
            return Count(totals, self._found.missing, first.notes)

        return counted

    def expect(self, questions: Sequence[Question] = (), summaries: Sequence[Keys] = ()) -> None:
        self._expected.questions |= {own: None for own in questions if own not in self._found.answers}
        self._expected.summaries |= {keys: None for keys in summaries if keys not in self._found.summaries}

    def expect_thinning(self, every: int) -> None:
        """Have the next pass set aside the rows that `thinned` would choose."""
        self._expected.spacing = every

    def keep(self, question: Question[Result], answer: Result) -> None:
        self._found.answers[question] = answer

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        if not isinstance(function, Question):
            return self._take_pass([Question(None, function, most)], most)[0]
        if function not in self._found.answers:
            self.expect([function])
            self._take_pass([], most)
        return self._found.answers[function]

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        if any(keys not in self._found.summaries for keys in wanted):
            self.expect(summaries=wanted)
            self._take_pass([], SHARD_ROWS)
        return {keys: self._found.summaries[keys] for keys in wanted}

    def thinned(self, every: int) -> "DaskData":
        pieces = self._found.thinned.get(every) or kept(self._on_partitions(partial(thinned_rows, every)))
        return _ThinnedData(pieces, self.reader)

    def changed(self, change: Change) -> ChangedData:
        return ChangedData(self, change)

    def _on_partitions(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        return each_partition(function, self.frame)

    def _on_all_rows(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        """Make tasks for a function to which it does not matter how the rows are split."""
        return self._on_partitions(function)

    def _take_pass(self, asked: list[Question], most: int) -> list[Any]:
        """Read the frame once. Return the answers to what is `asked`, and keep those to what was expected."""
        found, expected, self._expected = self._found, self._expected, _Expected()
        plan = Plan([*asked, *expected.questions], most, list(expected.summaries), expected.spacing)
        try:
            (sums, found.missing, glances), readings = self._read(plan)
        except (OSError, ValueError, CancelledError) as problem:
            if found.checksums is not None:
                problem.add_note(_NEEDED_AGAIN)
            raise
        checksums, *answers = sums or [None] * (1 + len(plan.questions))
        self._check(checksums)
        found.answers |= zip(expected.questions, answers[len(asked) :], strict=True)
        if glances:  # this comes first, as the scheduler would move summaries away from a worker that is busy
            found.summaries |= merge_summaries(readings, glances)
        if plan.spacing:
            found.thinned[plan.spacing] = kept([reading.thinned for reading in readings])
        return answers[: len(asked)]

    def _read(self, plan: Plan) -> tuple[tuple, list[Any]]:
        """Return the sums over all partitions, and each one's `Reading` if more of it is needed."""
        if not (plan.wanted or plan.spacing):
            return total(self._on_all_rows(partial(self.reader.sums, plan))), []
        readings = kept(self._on_partitions(partial(self.reader.read, plan)))
        return total([reading.sums for reading in readings]), readings

    def _check(self, checksums: Array | None) -> None:
        first = self._found.checksums
        if first is None:
            self._found.checksums = checksums
        elif checksums is None or differ(first, checksums):
            raise DataError(
                "the Dask DataFrame gave different rows when it was read again. Its files may have changed, or "
                "it may involve random numbers with no seed. Persist it or write it to Parquet, and fit again."
            )


class _ThinnedData(DaskData):
    """A few rows of each partition. Its `frame` is the list of those pieces, which the workers hold.

    A task for each piece would cost more than its work, and the scheduler would move pieces about. So each of a
    worker's threads joins some of those that are there.
    """

    def _on_partitions(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        return each(function, self.frame)

    def _on_all_rows(self, function: Callable[[pd.DataFrame], Any]) -> list[Any]:
        return each(function, self._joined)

    @cached_property
    def _joined(self) -> list[Any]:
        import dask

        return kept([dask.delayed(stacked)(group) for group in grouped_by_thread(self.frame)])
