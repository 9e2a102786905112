"""What a worker does with a partition in one reading of the frame."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.bases import Covariates
from gamformula.data.base import Chunk, Keys, Question, thinning
from gamformula.data.distributed.summaries import Glance, Summaries
from gamformula.data.distributed.tasks import scratch_space
from gamformula.data.response import doubts, read_response
from gamformula.families import Family
from gamformula.fit.shards import combine
from gamformula.fit.totals import Totals
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import points
from gamformula.formula.syntax import Node
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, split_rows

_SHARDS_AT_ONCE = 6  # a partition is evaluated in slices, which keeps temporaries small
_ROUNDING = 1e-10


class Plan(NamedTuple):
    """The questions to answer, the variables to summarise, and the spacing of any rows to set aside.

    `most` sizes the slices.
    """

    questions: Sequence[Question]
    most: int
    wanted: Sequence[Keys]
    spacing: int | None


class Reading(NamedTuple):
    """What a partition gives. Only the `sums` leave its worker.

    Attributes
    ----------
    sums : tuple
        The checksums with the answers, the number of rows with missing values, and a `Glance` at each summary.
    thinned : DataFrame or None
    summaries : dict
    """

    sums: tuple[Any, int, Any]
    thinned: pd.DataFrame | None
    summaries: Summaries


@dataclass(frozen=True)
class Reader:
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

    def read(self, plan: Plan, part: pd.DataFrame) -> Reading:
        """Do all that is planned."""
        sums, missing = None, 0
        runs: dict[Keys, list[Array]] = {keys: [] for keys in plan.wanted}
        for whole, dropped in self._slices(part, plan.most):
            missing += dropped
            if whole is None:
                continue
            answers = (reduce(combine, map(own, whole.split(own.most))) for own in plan.questions)
            sums = combine(sums, (_checksums(whole), *answers))
            for keys, own in runs.items():
                own.append(points(whole.rows, keys))
        summaries = {keys: Covariates.of(np.vstack(own)) for keys, own in runs.items() if own}
        glances = {keys: Glance.of(summary) for keys, summary in summaries.items()}
        thinned = thinned_rows(plan.spacing, part) if plan.spacing else None
        return Reading((sums, missing, glances or None), thinned, summaries)

    def sums(self, plan: Plan, part: pd.DataFrame) -> tuple:
        return self.read(plan, part).sums

    def census(self, with_doubts: bool, chunk: Chunk) -> tuple[Totals, "_First"]:
        """Return a chunk's totals, and any warnings about its response."""
        notes = doubts(self.response, self.family, chunk.response) if with_doubts else []
        return Totals.of(self.family, chunk.response), _First(notes)


@dataclass(frozen=True)
class _First:
    """The warnings of the first chunk that has any."""

    notes: list[str]

    def __add__(self, other: "_First") -> "_First":
        return self if self.notes else other


def _with_weight(chunk: Chunk) -> Chunk | None:
    """Keep the rows of positive weight, if there are any."""
    present = chunk.response.weights > 0
    if present.all():
        return chunk
    return chunk.take(present) if present.any() else None


def _checksums(chunk: Chunk) -> Array:
    """Return sums that change if the rows do, but not if their order does.

    They are the products of each column with the first two, which are ones and the response, and with itself.
    """
    variables = (c.codes if isinstance(c, Factor) else c.values for c in chunk.rows.variables.values())
    y, weights, extra = chunk.response.y, chunk.response.weights, chunk.response.extra
    arrays = (np.ones(len(y)), y, weights, chunk.rows.offset, *variables, *([] if extra is None else [extra]))
    columns = [np.asarray(array if array.ndim == 1 else array.sum(axis=1), dtype=float) for array in arrays]
    return np.array([[column.dot(other) for other in (*columns[:2], column)] for column in columns])


def differ(first: Array, later: Array) -> bool:
    """Compare two passes' checksums. Cauchy and Schwarz bound the size of the terms that were rounded."""
    lengths = np.sqrt(first[:, 2])
    sizes = np.outer(lengths, lengths[:2])
    return bool((np.abs(later - first)[:, :2] > _ROUNDING * sizes).any())


def thinned_rows(every: int, part: pd.DataFrame) -> pd.DataFrame:
    """Return about one row in `every`."""
    return part.iloc[thinning(len(part), every)]
