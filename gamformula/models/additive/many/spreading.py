"""Share the batches of responses among the cores, or among Dask's workers."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from gamformula import progress
from gamformula.data.distributed.tasks import each, in_order
from gamformula.errors import FormulaError
from gamformula.models.additive.many.batch import Job, Outcome
from gamformula.models.additive.many.responses import Responses
from gamformula.threads import numerics, one_blas_thread, pool_size

_BATCH_NUMBERS = 2**21
_FIRST_BATCH = 4  # responses, which show whether the formula can be fitted and how long a fit takes
_WORTH_PROCESSES = 0.5  # seconds
_BATCH_SECONDS = 2.0  # keeps the progress bar moving, and lets Ctrl-C lose little
_BATCHES_EACH = 3  # for each core, so that all finish together
_DASK_BATCH = 200  # responses
_THREADED_ROWS = 100_000  # from here on, one fit keeps the cores busy

FitBatch = Callable[[Any], list[Outcome]]


def fit_all(job: Job, responses: Responses, keep_fitted: bool, bar: bool | None) -> list[Outcome]:
    """Fit every response, and return the outcomes in order."""
    fit_batch = partial(job.fit_batch, keep_fitted=keep_fitted)
    spread = _on_dask if responses.on_dask else _on_cores
    outcomes: list[Outcome] = []
    with numerics(), progress.counted(len(responses.names), "responses", bar) as advance:
        for batch in spread(fit_batch, responses):
            if not outcomes and all(isinstance(outcome, FormulaError) for outcome in batch):
                raise FormulaError(str(batch[0]))
            outcomes += batch
            advance(len(batch))
    return outcomes


def _widest_batch(responses: Responses) -> int:
    return max(_BATCH_NUMBERS // max(responses.matrix.shape[0], 1), 1)


def _on_cores(fit_batch: FitBatch, responses: Responses) -> Iterator[list[Outcome]]:
    """Use processes, if that repays starting them. A small fit is mostly Python, which threads cannot share."""
    rows, count = responses.matrix.shape
    done = min(_FIRST_BATCH, count)
    started = time.perf_counter()
    yield fit_batch(responses.block(slice(done)))
    seconds_each = (time.perf_counter() - started) / done

    left = count - done
    is_worth_it = left * seconds_each > _WORTH_PROCESSES and rows < _THREADED_ROWS
    processes = min(pool_size(), left) if is_worth_it else 1
    even_share = -(-left // (processes * _BATCHES_EACH))
    width = max(min(even_share, _widest_batch(responses), int(_BATCH_SECONDS / seconds_each)), 1)
    blocks = (responses.block(slice(at, at + width)) for at in range(done, count, width))
    if processes == 1:
        yield from map(fit_batch, blocks)
        return

    import joblib

    tasks = (joblib.delayed(_on_one_core)(fit_batch, block) for block in blocks)
    yield from joblib.Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)(tasks)


def _on_one_core(fit_batch: FitBatch, block: Any) -> list[Outcome]:
    with one_blas_thread(may_start_threads=False):
        return fit_batch(block)


def _on_dask(fit_batch: FitBatch, responses: Responses) -> Iterator[list[Outcome]]:
    """Fit the responses where they are, in batches of whole columns."""
    width = min(_DASK_BATCH, _widest_batch(responses), max(responses.matrix.chunks[1]))
    blocks = responses.matrix.rechunk({0: -1, 1: width}).to_delayed().ravel()
    yield from in_order(each(partial(_on_one_core, fit_batch), list(blocks)))
