"""Merge the partitions' summaries of a covariate into the one that all the rows would give, with bounded traffic.

The partitions' distinct points stay on the workers. They send those that `Covariates.thinned` would choose among,
which is all of them unless there are very many. In that case they then count their rows up to the chosen points.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gamformula.bases import Covariates, hashing
from gamformula.bases.base import Choice, sampled_share
from gamformula.data.base import Keys
from gamformula.data.distributed.tasks import total_in_place
from gamformula.linalg import Array

Summaries = dict[Keys, Covariates]


@dataclass(frozen=True)
class Glance:
    """The `smallest` hashes of some points, and the first and last of the points."""

    least: Array
    ends: Covariates

    @classmethod
    def of(cls, summary: Covariates) -> "Glance":
        return cls(hashing.smallest(hashing.hashes(summary.points)), summary.ends())

    def __add__(self, other: "Glance") -> "Glance":
        least = hashing.smallest(np.append(self.least, other.least))
        return Glance(least, self.ends.merge(other.ends).ends())


@dataclass(frozen=True)
class _Sample:
    """Some distinct points, which add to others by merging."""

    summary: Covariates

    def __add__(self, other: "_Sample") -> "_Sample":
        return _Sample(self.summary.merge(other.summary)) if len(other.summary.points) else self

    def __sizeof__(self) -> int:
        return self.summary.__sizeof__()


def merge_summaries(readings: list[Any], glances: Mapping[Keys, Glance]) -> Summaries:
    """Return the thinned summaries of all the rows, given the partitions' `readings` on the workers."""
    shares = {keys: sampled_share(glance.least) for keys, glance in glances.items()}
    merged, choices = {}, {}
    for keys, sample in _ask(readings, _sample, shares).items():
        if shares[keys] == 1:
            merged[keys] = sample.summary.thinned()
        else:
            choices[keys] = Choice.of(sample.summary, glances[keys].ends, shares[keys])

    def count_rows() -> dict[Keys, Array]:
        return _ask(readings, Covariates.rows_up_to, {keys: own.points for keys, own in choices.items()})

    choices = {keys: choices[keys].evened(rows) for keys, rows in count_rows().items()}
    return merged | {keys: choices[keys].summary(rows) for keys, rows in count_rows().items()}


def _ask(readings: list[Any], function: Callable[[Covariates, Any], Any], given: Mapping[Keys, Any]) -> Any:
    """Add up a function of each partition's summaries, with an argument for each summary that is wanted."""
    return total_in_place(partial(_answer, function, given), readings) if given else {}


def _answer(function: Callable[[Covariates, Any], Any], given: Mapping[Keys, Any], reading: Any) -> Any:
    own = reading.summaries
    return {keys: function(own[keys], argument) for keys, argument in given.items()} if own else None


def _sample(summary: Covariates, share: float) -> _Sample:
    return _Sample(summary.sampled(share))
