"""Share the batches of responses among the cores, or among Dask's workers."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pickle import PicklingError
from typing import Any

from gamformula import progress
from gamformula.data.distributed.tasks import each
from gamformula.errors import DataError, FormulaError
from gamformula.models.additive.many.batch import Job, Kept, Outcome
from gamformula.models.additive.many.responses import Responses
from gamformula.threads import numerics, one_blas_thread, pool_size

_BATCH_NUMBERS = 2**21
_FIRST_BATCH = 4  # responses, which show how long a fit takes
_MOST_FAULTS = 100  # If a formula has suited none of so many responses, the rest are not tried.
_WORTH_PROCESSES = 0.5  # seconds
_BATCH_SECONDS = 2.0  # keeps the progress bar moving, and lets Ctrl-C lose little
_DASK_BATCH = 200  # responses
_THREADED_ROWS = 100_000  # from here on, one fit keeps the cores busy

FitBatch = Callable[[Any], list[Outcome]]


def fit_all(job: Job, responses: Responses, keep_fitted: bool, bar: bool | None) -> list[Outcome]:
    """Fit every response, and return the outcomes in order. If none can be fitted, raise the reason."""
    fit_batch = partial(job.fit_batch, keep_fitted=keep_fitted)
    batches: dict[int, list[Outcome]] = {}
    faults: list[Outcome] = []
    any_fitted = False
    finished = (
        _on_dask(fit_batch, responses) if responses.on_dask else enumerate(_on_cores(fit_batch, responses))
    )
    with numerics(), progress.counted(len(responses.names), "responses", bar) as advance:
        for place, batch in finished:
            batches[place] = batch
            advance(len(batch))
            faults += [own for own in batch if isinstance(own, FormulaError)]
            any_fitted = any_fitted or any(isinstance(own, Kept) for own in batch)
            if not any_fitted and len(faults) >= _MOST_FAULTS:
                break
    outcomes = [own for place in sorted(batches) for own in batches[place]]
    if any_fitted:
        return outcomes
    if faults:
        raise FormulaError(str(faults[0]))
    raise DataError(f"no response could be fitted. For {responses.names.tolist()[0]!r}: {outcomes[0]}")


def _widest_batch(responses: Responses) -> int:
    return max(_BATCH_NUMBERS // max(responses.matrix.shape[0], 1), 1)


def _on_cores(fit_batch: FitBatch, responses: Responses) -> Iterator[list[Outcome]]:
    """Use processes, if that repays starting them. A small fit is mostly Python, which threads cannot share."""
    rows, count = responses.matrix.shape
    done, width = 0, min(_FIRST_BATCH, _widest_batch(responses))
    while True:  # a failure is no guide to the time that a fit takes
        started = time.perf_counter()
        batch = fit_batch(responses.block(slice(done, done + width)))
        seconds_each = (time.perf_counter() - started) / len(batch)
        yield batch
        done += len(batch)
        if done == count or done >= _MOST_FAULTS or any(isinstance(own, Kept) for own in batch):
            break

    left = count - done
    is_worth_it = left * seconds_each > _WORTH_PROCESSES and rows < _THREADED_ROWS
    processes = min(pool_size(), left) if is_worth_it else 1
    most = max(min(_widest_batch(responses), int(_BATCH_SECONDS / seconds_each)), 1)
    # Each batch repeats the set-up, so they are few. Every core gets as many, so that all finish together.
    batches = processes * max(-(-left // (processes * most)), 1)
    width = max(-(-left // batches), 1)
    runs = deque(slice(at, at + width) for at in range(done, count, width))
    if processes > 1:
        with suppress(PicklingError):  # a function in `env` may hold what cannot leave this process
            for batch in _in_processes(fit_batch, map(responses.block, list(runs)), processes):
                runs.popleft()
                yield batch
    yield from map(fit_batch, map(responses.block, runs))


def _in_processes(fit_batch: FitBatch, blocks: Iterator[Any], processes: int) -> Iterator[list[Outcome]]:
    import joblib

    tasks = (joblib.delayed(_on_one_core)(fit_batch, block) for block in blocks)
    yield from joblib.Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)(tasks)


def _on_one_core(fit_batch: FitBatch, block: Any) -> list[Outcome]:
    with one_blas_thread(may_start_threads=False):
        return fit_batch(block)


def _on_dask(fit_batch: FitBatch, responses: Responses) -> Iterator[tuple[int, list[Outcome]]]:
    """Fit the responses where they are, in batches of whole columns. Yield each with its place, once it is done."""
    import dask
    from distributed import as_completed, futures_of

    width = min(_DASK_BATCH, _widest_batch(responses), max(responses.matrix.chunks[1]))
    blocks = responses.matrix.rechunk({0: -1, 1: width}).to_delayed().ravel()
    started = dask.persist(*each(partial(_on_one_core, fit_batch), list(blocks)))
    places = {future: place for place, task in enumerate(started) for future in futures_of(task)}
    if not places:  # a scheduler in this process has already done them all
        yield from enumerate(dask.compute(*started))
        return
    for future in as_completed(places, loop=next(iter(places)).client.loop):
        yield places[future], future.result()
