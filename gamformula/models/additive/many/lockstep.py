"""Take many small tasks through their stages together.

A small fit runs much code, and each part of it only briefly. Running one stage for many responses before the next
keeps that code in the processor's caches, which saves about an eighth of the time.
"""

import time
from collections.abc import Generator, Iterable
from contextvars import copy_context
from typing import Generic, TypeVar

Result = TypeVar("Result")

_STAGE_SECONDS = 0.1  # then the tasks so far move on, which limits the memory that unfinished ones hold


class _Run(Generic[Result]):
    """A task, with context variables of its own. It has a `result` once it has ended."""

    result: Result

    def __init__(self, task: Generator[None, None, Result]) -> None:
        self._task, self._context = task, copy_context()

    def step(self) -> bool:
        """Run the next stage, and tell whether another follows."""
        try:
            self._context.run(next, self._task)
        except StopIteration as end:
            self.result = end.value
            return False
        return True

    def close(self) -> None:
        """Abandon any stages that are left."""
        self._context.run(self._task.close)


def in_lockstep(tasks: Iterable[Generator[None, None, Result]]) -> list[Result]:
    """Return the results of some generators, each of which yields between its stages."""
    runs = [_Run(task) for task in tasks]
    try:
        _finish(runs)
    finally:
        for run in runs:
            run.close()
    return [run.result for run in runs]


def _finish(runs: list[_Run[Result]]) -> None:
    """Take some runs from the stage that they are all at to their end."""
    started, stepped = time.perf_counter(), []
    for run in runs:
        if run.step():
            stepped.append(run)
        if run is runs[-1] or time.perf_counter() - started > _STAGE_SECONDS:
            _finish(stepped)
            started, stepped = time.perf_counter(), []
