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


def total(tasks: Sequence[Any], add: Callable[[Any, Any], Any] = combine) -> Any:
    """Add the tasks' results in a tree on the workers, in a fixed order, and fetch the sum."""
    import dask
    from distributed import as_completed, futures_of

    started = dask.persist(*_added(tasks, add, _PROGRESS_STEPS))
    if futures := futures_of(started):
        for future in progress.tracked(as_completed(futures, loop=futures[0].client.loop), len(futures)):
            if future.status == "error":
                future.result()
    else:  # a scheduler in this process has already done the whole pass
        list(progress.tracked(started, len(started)))
    return _added(started, add, 1)[0].compute()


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
