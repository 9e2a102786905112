"""Who gets the cores. BLAS is held to one thread, and our own pool takes the threads that BLAS was allowed.

NumPy and SciPy each bring a BLAS whose idle threads spin. On small matrices the two pools fight for the
cores, which costs far more than the threads gain. Large work is threaded over rows instead.

Some builds of BLAS have a limit for each thread. Others have one for the process, which threadpoolctl lets
only the thread that lowered it raise again. So every thread undoes just what it did itself.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_SERIAL_BUILDS = ("disabled", "sequential")  # their one thread is nobody's wish


class _ThisThread(threading.local):
    pool_size: int | None = None  # None outside `one_blas_thread`
    pool: ThreadPoolExecutor | None = None


_this_thread = _ThisThread()


def pool_size() -> int:
    """Return how many threads may share the work in hand. Where BLAS is not held it has them, and we have one."""
    return _this_thread.pool_size or 1


def pool() -> ThreadPoolExecutor:
    """Return those threads. They last as long as BLAS is held, since starting them costs as much as a short pass."""
    if _this_thread.pool is None:
        _this_thread.pool = ThreadPoolExecutor(pool_size(), "gamformula")
    return _this_thread.pool


@contextmanager
def one_blas_thread(may_start_threads: bool = True) -> Iterator[None]:
    """Hold BLAS to one thread, and set `pool_size` from its limit. A nested call changes nothing."""
    if _this_thread.pool_size is not None:
        yield
        return
    with _hold.joined(_cores() if may_start_threads else 1) as allowed:
        _this_thread.pool_size = allowed
        try:
            yield
        finally:
            started, _this_thread.pool, _this_thread.pool_size = _this_thread.pool, None, None
            if started:
                started.shutdown(cancel_futures=True)


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep work on this thread, as the pool's are busy."""
    size, _this_thread.pool_size = _this_thread.pool_size, 1
    try:
        yield
    finally:
        _this_thread.pool_size = size


class _Hold:
    """Keeps BLAS at one thread until the last of some overlapping callers leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._displaced = 1  # the limit that was in force before BLAS was held
        self._left_behind: Any = None  # a limit set for the callers who outlast the one that held BLAS

    @contextmanager
    def joined(self, wanted: int) -> Iterator[int]:
        """Join the callers. Yield how many of the wanted threads this one may use."""
        own_limit = ExitStack()
        with self._lock:
            self._callers += 1
        try:
            with self._lock:
                allowed = min(wanted, self._users_limit()) if wanted > 1 else 1
                if _blas_has_threads():
                    own_limit.enter_context(_blas().limit(limits=1))
                    self._displaced = allowed
                if _blas_has_threads():  # a thread of the user's controls it, and ours would multiply them
                    allowed = 1
            yield allowed
        finally:
            with self._lock:
                self._callers -= 1
                own_limit.close()
                self._hand_over()

    def _users_limit(self) -> int:
        """Return this thread's BLAS limit, as it would be without the other callers."""
        found = min(_blas_limits(), default=_openmp_limit())
        if found == 1 and self._displaced > 1 and not _in_passing_thread(_blas_has_threads):
            return self._displaced
        return found

    def _hand_over(self) -> None:
        if self._callers:
            if self._left_behind is None and _blas_has_threads():
                self._left_behind = _in_passing_thread(lambda: _blas().limit(limits=1))
            return
        left_behind, self._left_behind, self._displaced = self._left_behind, None, 1
        if left_behind is not None:
            _in_passing_thread(left_behind.restore_original_limits)


_hold = _Hold()


def _in_passing_thread(action: Callable[[], Any]) -> Any:
    """Reach only the limits that are the whole process's, and leave no thread in control of them."""
    results = []
    # Not an executor, which refuses work once the main thread has ended.
    thread = threading.Thread(target=lambda: results.append(action()))
    thread.start()
    thread.join()
    return results[0]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_limits() -> list[int]:
    return [
        library.num_threads or 1
        for library in _blas().lib_controllers
        if getattr(library, "threading_layer", None) not in _SERIAL_BUILDS
    ]


def _blas_has_threads() -> bool:
    return max(_blas_limits(), default=1) > 1


def _openmp_limit() -> int:
    """Return the limit for a BLAS that reports none, as Apple's does not. joblib and Dask set this variable."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(setting), 1) if setting.isdecimal() else _cores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def numerics() -> Iterator[None]:
    """Surround an entry point: silence NumPy's warnings, and move BLAS's threads to our own pool."""
    with one_blas_thread(), np.errstate(all="ignore"):
        yield
