"""Use all cores, by threads. NumPy and SciPy release the interpreter while they compute."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from gamformula import progress
from gamformula.linalg import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "gamformula"
_WORTH_THREADS = 2 * 10**7  # multiplications


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map on all cores, in order, with NumPy's floating-point warnings off."""
    return progress.tracked(untracked_map(function, items), len(items))


def untracked_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Do the same for work that is no pass over the data. Inside a worker thread it starts no more."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    cores = _cores()
    if min(cores, len(items)) < 2 or threading.current_thread().name.startswith(_WORKER):
        yield from map(quietly, items)
        return
    # Only a few items are ever in flight, which bounds the memory and lets Ctrl-C stop the work at once.
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(cores, _WORKER) as pool:
        for item in items:
            pending.append(pool.submit(quietly, item))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def product(left: Array, right: Array) -> Array:
    """Return ``left @ right``, on all cores if they are large matrices. BLAS itself is held to one thread."""
    if right.ndim < 2 or left.size * right.shape[1] < _WORTH_THREADS:
        return left @ right
    result, step = np.empty((len(left), right.shape[1])), -(-len(left) // _cores())
    runs = [slice(at, at + step) for at in range(0, len(left), step)]
    list(untracked_map(lambda run: np.matmul(left[run], right, out=result[run]), runs))
    return result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
