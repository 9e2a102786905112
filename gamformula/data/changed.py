"""Rows that are kept elsewhere, and changed as they are read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from gamformula.bases import Covariates
from gamformula.data.base import Change, Chunk, Data, Keys, Result
from gamformula.parallel import SHARD_ROWS


@dataclass(frozen=True)
class ChangedData:
    """The `Data` that a `change` of each chunk makes of the `original`."""

    original: Data
    change: Change
    whole = None

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        return self.original.sum(partial(_after, self.change, function), most)

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        return self.original.summarise(wanted)

    def thinned(self, every: int) -> "ChangedData":
        return ChangedData(self.original.thinned(every), self.change)

    def changed(self, change: Change) -> "ChangedData":
        return ChangedData(self, change)


def _after(change: Change, function: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    return function(change(chunk))
