"""Run a function on the workers, and add up its results there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from gamformula import progress
from gamformula.errors import collecting
from gamformula.fit.shards import combine
from gamformula.threads import numerics

_FAN_IN = 8
_PROGRESS_STEPS = 100
_BLOCK_BYTES, _SCRATCH_BLOCKS = 120_000, 450


def each(function: Callable[..., Any], items: Sequence[Any]) -> list[Any]:
    """Make a task of ``function(item)`` for each item. The function is sent only once."""
    import dask

    shared = dask.delayed(_Job(function), traverse=False)
    return [dask.delayed(_Job.run)(shared, item) for item in items]


def each_partition(function: Callable[[pd.DataFrame], Any], frame: Any) -> list[Any]:
    """Do the same for the partitions of a frame."""
    return mapped(function, frame, (None, object)).to_delayed()


def mapped(function: Callable[[pd.DataFrame], Any], frame: Any, meta: Any) -> Any:
    """Map over partitions. Dask fuses this with reading them, so it has no partition to move between workers."""
    import dask

    shared = dask.delayed(_Job(function), traverse=False)
    return frame.map_partitions(_run_on, shared, meta=meta, enforce_metadata=False)


def _run_on(part: pd.DataFrame, job: "_Job") -> Any:
    return job.run(part)


def kept(tasks: Sequence[Any]) -> list[Any]:
    """Start some tasks, and have the workers hold their results."""
    import dask

    return list(dask.persist(*tasks))


def total(tasks: Sequence[Any], add: Callable[[Any, Any], Any] = combine) -> Any:
    """Add the tasks' results in a tree on the workers, in a fixed order, and fetch the sum."""
    from distributed import as_completed, futures_of

    started = kept(_added(tasks, add, _PROGRESS_STEPS))
    if futures := futures_of(started):
        for future in progress.tracked(as_completed(futures, loop=futures[0].client.loop), len(futures)):
            if future.status == "error":
                future.result()
    else:  # a scheduler in this process has already done the whole pass
        list(progress.tracked(started, len(started)))
    return _added(started, add, 1)[0].compute()


def total_in_place(function: Callable[[Any], Any], held: Sequence[Any]) -> Any:
    """Add up a function of some large results that are `kept`, in any order, and move none of those.

    Each thread of a worker adds to a running sum of its own. So the traffic is one sum for each thread, and no
    worker has a queue of tasks for others to steal.
    """
    import dask

    shared = dask.delayed(_Job(partial(_accumulate, function)), traverse=False)
    sums = []
    for group in grouped_by_thread(held):
        running = None
        for at in range(0, len(group), _FAN_IN):
            running = dask.delayed(_Job.run)(shared, [running, *group[at : at + _FAN_IN]])
        sums.append(running)
    return total(sums)


def _accumulate(function: Callable[[Any], Any], items: list[Any]) -> Any:
    running, *others = items
    return reduce(combine, map(function, others), running)


def grouped_by_thread(held: Sequence[Any]) -> list[list[Any]]:
    """Deal some results that are `kept` among the threads of the workers that hold them."""
    from dask.system import CPU_COUNT
    from distributed import futures_of, wait

    by_worker: dict[str | None, list[Any]] = {}
    if futures := futures_of(held):
        client = futures[0].client
        with client.as_current():
            wait(futures)
        holders, threads = client.who_has(futures), client.nthreads()
    else:  # they are in this process
        holders, threads = {}, {None: CPU_COUNT}
    for item in held:
        by_worker.setdefault(min(holders.get(item.key, ()), default=None), []).append(item)
    groups = []
    for worker, items in by_worker.items():
        count = min(threads.get(worker, 1), len(items))
        groups += [items[first::count] for first in range(count)]
    return groups


def _added(tasks: Sequence[Any], add: Callable[[Any, Any], Any], most: int) -> Sequence[Any]:
    while len(tasks) > most:
        tasks = each(
            partial(reduce, add), [list(tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
        )
    return tasks


@dataclass(frozen=True)
class _Job:
    function: Callable[..., Any]

    @numerics()
    def run(self, item: Any) -> Any:
        with collecting():  # the model frame gives any warning once, from the witnesses
            return self.function(item)


@contextmanager
def scratch_space() -> Iterator[None]:
    """Have a worker reuse the memory of temporaries for a while.

    Dask tells glibc to map every block of 128 kB or more afresh, and the page faults make each pass of
    benchmarks/cluster.py 2.5 times as slow. But free space inside the heap is used first. So leave some,
    under a block that pins it.
    """
    blocks = [np.empty(_BLOCK_BYTES, dtype=np.uint8) for _ in range(_SCRATCH_BLOCKS)]
    del blocks[:-1]
    yield
