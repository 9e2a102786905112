"""Rows that are kept elsewhere, and changed as they are read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gamformula.bases import Covariates
from gamformula.data.base import Change, Chunk, Data, Keys, Question, Result
from gamformula.parallel import SHARD_ROWS


@dataclass(frozen=True)
class ChangedData:
    """The `Data` that a `change` of each chunk makes of the `original`."""

    original: Data
    change: Change
    whole = None

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        return self.original.sum(self._of_original(function), most)

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        return self.original.summarise(wanted)

    def expect(self, questions: Sequence[Question] = (), summaries: Sequence[Keys] = ()) -> None:
        self.original.expect([self._of_original(question) for question in questions], summaries)

    def keep(self, question: Question[Result], answer: Result) -> None:
        self.original.keep(self._of_original(question), answer)

    def thinned(self, every: int) -> "ChangedData":
        return ChangedData(self.original.thinned(every), self.change)

    def changed(self, change: Change) -> "ChangedData":
        return ChangedData(self, change)

    def _of_original(self, function: Callable[[Chunk], Any]) -> Any:
        changed = partial(_after, self.change, function)
        if isinstance(function, Question):
            return Question((self.change, function.key), changed, function.most)
        return changed


def _after(change: Change, function: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    return function(change(chunk))
