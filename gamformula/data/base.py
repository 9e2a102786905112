"""The Data interface: a model's evaluated rows, in memory or elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gamformula.bases import Covariates
from gamformula.families import Response
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, split_rows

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
