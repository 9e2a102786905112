"""Runs of rows, and a way to sum a function over them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.matrix import Blocks

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Shard:
    """Some rows: a model matrix per linear predictor, the response, and offsets of shape (n, K)."""

    matrices: tuple[Blocks, ...]
    response: Response
    offset: Array

    def predictors(self, coefficients: Array) -> Array:
        return self.offset + np.column_stack([matrix.matvec(coefficients) for matrix in self.matrices])


class Shards(Protocol):
    """All the rows, wherever they are kept."""

    def map(self, function: Callable[[Shard], Result]) -> Iterator[Result]:
        """Apply a function to every shard, yielding the results in a fixed order."""


@dataclass(frozen=True)
class LocalShards:
    """Shards in this process, worked on by a thread per core."""

    shards: Sequence[Shard]

    def map(self, function: Callable[[Shard], Result]) -> Iterator[Result]:
        return threaded_map(function, self.shards)


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map on all cores, in order, with NumPy's floating-point warnings off."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(cores, len(items)) < 2:
        yield from map(quietly, items)
        return
    with ThreadPoolExecutor(cores) as pool:
        yield from pool.map(quietly, items)


def total(results: Iterator[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add up tuples entry by entry."""
    sums = next(results)
    for result in results:
        sums = tuple(a + b for a, b in zip(sums, result, strict=True))
    return sums
