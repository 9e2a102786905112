"""The Data interface: a model's evaluated rows, in memory or elsewhere."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gamformula.bases import Covariates
from gamformula.families import Family, Response
from gamformula.fit.totals import Totals
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.parallel import LIGHT_ROWS, SHARD_ROWS, split_rows

Result = TypeVar("Result")
Keys = tuple[str, ...]


class Chunk(NamedTuple):
    """Some rows, and the position of the first among all rows if that is known."""

    rows: Rows
    response: Response
    start: int | None = None

    def take(self, which: Array | slice) -> "Chunk":
        return Chunk(self.rows.take(which), self.response.take(which), getattr(which, "start", None))

    def split(self, most: int) -> list["Chunk"]:
        return [self.take(run) for run in split_rows(len(self.rows), most)] if len(self.rows) else []


Change = Callable[[Chunk], Chunk]


@dataclass(frozen=True)
class Question(Generic[Result]):
    """A function of a chunk whose sum can be asked for ahead of its use. Those with equal keys have one answer.

    If the function's temporaries are wide, `most` limits the rows of a chunk.
    """

    key: Hashable
    function: Callable[[Chunk], Result] = field(compare=False)
    most: int = field(default=8 * SHARD_ROWS, compare=False)

    def __call__(self, chunk: Chunk) -> Result:
        return self.function(chunk)


@dataclass(frozen=True)
class Extremes:
    """Smallest and largest values, which combine with others by keeping the more extreme."""

    lows: Array
    highs: Array

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs))


def thinning(rows: int, every: int) -> Array:
    """Choose one row in each run of `every`, at random lest the order of the rows be periodic."""
    starts = np.arange(0, rows - every + 1, every)
    return starts + np.random.default_rng(0).integers(0, every, len(starts))


class Data(Protocol):
    """All the rows of a fit."""

    @property
    def whole(self) -> Chunk | None:
        """The rows as one chunk, which a fit keeps for its residuals; None if they are not in this process."""

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        """Apply a function to chunks of at most `most` rows, and `combine` the results."""

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        """Return the thinned summary of each set of variables."""

    def expect(self, questions: Sequence[Question] = (), summaries: Sequence[Keys] = ()) -> None:
        """Say what `sum` and `summarise` will be asked. Rows that are dear to read answer it in their next pass."""

    def keep(self, question: Question[Result], answer: Result) -> None:
        """Offer an answer that was found along the way. Rows that are dear to read keep it for `sum`."""

    def thinned(self, every: int) -> "Data":
        """Return about one row in `every`, and perhaps more of those that have rare levels."""

    def changed(self, change: Change) -> "Data":
        """Return the same covariates with another response or offset, which `change` gives row by row."""


def totals_of(data: Data, family: Family) -> Totals:
    """Take a pass over the rows for their `Totals`."""
    return data.sum(partial(_chunk_totals, family), LIGHT_ROWS)


def _chunk_totals(family: Family, chunk: Chunk) -> Totals:
    return Totals.of(family, chunk.response)
