"""Runs of rows, and summing a function over them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from gamformula import progress
from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.matrix import Blocks

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Shard:
    """Some rows: a model matrix per linear predictor, the response, and offsets of shape (n, K).

    `start` is the position of the first among all rows, if that is known.
    """

    matrices: tuple[Blocks, ...]
    response: Response
    offset: Array
    start: int | None = None

    def predictors(self, coefficients: Array) -> Array:
        return self.offset + np.column_stack([matrix.matvec(coefficients) for matrix in self.matrices])


class Shards(Protocol):
    """All the rows, wherever they are kept."""

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        """Apply a function to every shard, and `combine` the results in the order of the rows."""


class Largest(float):
    """A number that combines with others by keeping the largest."""

    def __add__(self, other: float) -> "Largest":
        return Largest(max(self, other))


def combine(a: Any, b: Any) -> Any:
    """Add two results. Plain tuples and dicts add entry by entry, and None is nothing."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is tuple:
        return tuple(map(combine, a, b))
    return {key: combine(value, b[key]) for key, value in a.items()} if isinstance(a, dict) else a + b


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map on all cores, in order, with NumPy's floating-point warnings off."""
    return progress.tracked(_threaded_map(function, items), len(items))


def _threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(cores, len(items)) < 2:
        yield from map(quietly, items)
        return
    # Only a few items are ever in flight, which bounds the memory and lets Ctrl-C stop the work at once.
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(cores) as pool:
        for item in items:
            pending.append(pool.submit(quietly, item))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
