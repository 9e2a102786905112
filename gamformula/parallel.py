"""Share work among the threads allowed. NumPy and SciPy release the interpreter while they compute."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

import numpy as np

from gamformula import progress
from gamformula.linalg import Array
from gamformula.threads import on_this_thread, one_blas_thread, pool, pool_size

Item = TypeVar("Item")
Result = TypeVar("Result")

SHARD_ROWS = 2**14
# For work on a few numbers a row, where shorter runs leave the threads waiting on each other.
LIGHT_ROWS = 4 * SHARD_ROWS
_WORTH_THREADS = 2 * 10**7  # multiplications


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map on the pool's threads, in order, with NumPy's floating-point warnings off."""
    return progress.tracked(untracked_map(function, items), len(items))


def untracked_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Do the same for work that is no pass over the data. Inside a worker thread it starts no more."""

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    def in_worker(item: Item) -> Result:
        with one_blas_thread(may_start_threads=False):
            return quietly(item)

    threads = pool_size()
    if min(threads, len(items)) < 2:
        yield from map(quietly, items)
        return
    if len(items) <= threads:  # waking a thread takes as long as a short share, so this one does not sleep
        others = [pool().submit(in_worker, item) for item in items[1:]]
        with on_this_thread():
            first = quietly(items[0])
        yield from [first, *(other.result() for other in others)]
        return
    # Only a few items are ever in flight, which bounds the memory and lets Ctrl-C stop the work at once.
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool().submit(in_worker, item))
        if len(pending) > 2 * threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def product(left: Array, right: Array) -> Array:
    """Return ``left @ right``, on the pool's threads if they are large matrices."""
    if right.ndim < 2 or left.size * right.shape[1] < _WORTH_THREADS:
        return left @ right
    result, step = np.empty((len(left), right.shape[1])), -(-len(left) // pool_size())
    runs = [slice(at, at + step) for at in range(0, len(left), step)]
    list(untracked_map(lambda run: np.matmul(left[run], right, out=result[run]), runs))
    return result


def split_rows(rows: int, most: int = SHARD_ROWS) -> list[slice]:
    """Split rows into equal runs of at most the given length."""
    count = max(-(-rows // most), 1)
    return [slice(rows * at // count, rows * (at + 1) // count) for at in range(count)]
