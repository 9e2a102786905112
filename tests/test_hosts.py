"""Living in someone else's process: its threads, its BLAS and its stderr."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import gamformula as gf
from gamformula import parallel, progress, threads
from gamformula.threads import numerics

BLAS = ThreadpoolController().select(user_api="blas")
needs_blas = pytest.mark.skipif(not BLAS.lib_controllers, reason="this BLAS reports no limit")


def blas_limits():
    return {library.num_threads for library in BLAS.lib_controllers}


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def three_threads(monkeypatch):
    """A machine of eight cores, whose BLAS may use three and is under no thread's control."""
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    limit = in_thread(lambda: BLAS.limit(limits=3))
    if blas_limits() != {3}:
        pytest.skip("needs a BLAS with one limit for the process")
    yield
    in_thread(limit.restore_original_limits)


@pytest.fixture
def pools(monkeypatch):
    """The size of each pool that is started."""
    sizes = []

    def counted(size, name):
        sizes.append(size)
        return ThreadPoolExecutor(size, name)

    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setattr(threads, "ThreadPoolExecutor", counted)
    return sizes


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(3)
    x, z = rng.random((2, 40_000))
    return pd.DataFrame({"x": x, "z": z, "y": rng.poisson(np.exp(x + z))})


class Caller:
    """A thread that lives on, and enters and leaves the library when told to."""

    def __init__(self, stack):
        self.pool = stack.enter_context(ThreadPoolExecutor(1))
        self.inside = False

    def run(self, function):
        return self.pool.submit(function).result()

    def enter(self):
        self.call, self.inside = numerics(), True
        self.run(self.call.__enter__)

    def leave(self):
        self.inside = False
        self.run(lambda: self.call.__exit__(None, None, None))

    def can_limit_blas(self):
        def attempt():
            with BLAS.limit(limits=2):
                return blas_limits() == {2}

        return self.run(attempt)


@pytest.fixture
def callers():
    with ExitStack() as stack:
        yield {name: Caller(stack) for name in "abc"}


ENTRY_POINTS = {
    "gam": lambda d: gf.gam("y ~ s(x)", d, "poisson").aic,
    "glm": lambda d: gf.glm("y ~ x", d, "poisson"),
    "predict": lambda d: gf.gam("y ~ s(x)", d.head(100), "poisson").predict(d.clip(0.1, 0.9), se=True),
    "loess": lambda d: gf.loess("y ~ x + z", d.head(3000), surface="direct"),
    "lasso": lambda d: gf.lasso("y ~ x + z", d, "poisson", lam=[0.1, 0.01]),
}


@needs_blas
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_the_pool_keeps_to_the_blas_limit(name, large, pools):
    with threadpool_limits(1):
        ENTRY_POINTS[name](large)
    assert not pools
    with threadpool_limits(3):
        ENTRY_POINTS[name](large)
        assert blas_limits() == {3}
    assert set(pools) == {3}


def test_dask_tasks_keep_to_the_limit(large, pools):
    frame = dd.from_pandas(large, npartitions=2)
    with threadpool_limits(1):
        gf.gam("y ~ s(x)", frame).predict(frame).compute()
    assert not pools


def test_the_pool_is_no_larger_than_the_machine(three_threads, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    with numerics():
        assert threads.pool_size() == 2


def test_a_nested_call_keeps_the_pool_and_a_worker_starts_none(three_threads):
    size_inside = numerics()(lambda _: threads.pool_size())
    with numerics():
        assert size_inside(None) == 3
        assert list(parallel.untracked_map(size_inside, range(4))) == [1] * 4
        assert blas_limits() == {1}


@pytest.mark.parametrize("order", ["abAB", "abBA", "abAcBC", "abAaBA", "abcBAC", "abAcCB"])
def test_overlapping_calls_hold_blas_to_the_last_and_then_let_go(order, three_threads, callers):
    for step in order:  # a small letter enters, and its capital leaves
        assert blas_limits() == ({1} if any(caller.inside for caller in callers.values()) else {3})
        if step.islower():
            callers[step].enter()
            assert callers[step].run(threads.pool_size) == 3
        else:
            callers[step.lower()].leave()
    assert blas_limits() == {3}
    assert all(caller.can_limit_blas() for caller in callers.values())


def test_a_crowd_of_fits_some_failing_leaves_blas_as_it_was(three_threads, data):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(gf.gam, formula, data) for formula in ["y ~ s(x)", "y ~ s(absent)"] * 10]
        assert sum(future.exception() is None for future in futures) == 10
        assert blas_limits() == {3}
        with threadpool_limits(2):
            assert blas_limits() == {2}


def test_our_threads_never_multiply_those_of_blas(three_threads, callers):
    with threadpool_limits(2):  # threadpoolctl may now ignore other threads
        callers["a"].enter()
        assert callers["a"].run(threads.pool_size) * max(blas_limits()) == 2
        callers["a"].leave()
    assert blas_limits() == {3}


class PerThreadBlas(threading.local):
    """Stands for MKL, and for threadpoolctl's controller of it."""

    num_threads = 4

    @property
    def lib_controllers(self):
        return [self]

    def limit(self, limits):
        return PerThreadLimit(self, limits)


class PerThreadLimit(AbstractContextManager):
    def __init__(self, blas, limit):
        self.blas, self.original, blas.num_threads = blas, blas.num_threads, limit

    def restore_original_limits(self, *_):
        self.blas.num_threads = self.original

    __exit__ = restore_original_limits


def test_a_blas_with_a_limit_for_each_thread(callers, pools, monkeypatch):
    blas, first, second = PerThreadBlas(), callers["a"], callers["b"]
    monkeypatch.setattr(threads, "_blas", lambda: blas)
    second.run(lambda: blas.limit(2))
    first.enter()
    second.enter()
    assert [caller.run(threads.pool_size) for caller in (first, second)] == [4, 2]
    assert first.run(lambda: set(parallel.untracked_map(lambda _: blas.num_threads, range(9)))) == {1}
    callers["c"].run(lambda: blas.limit(1))
    callers["c"].enter()
    assert callers["c"].run(threads.pool_size) == 1
    for caller in callers.values():
        caller.leave()
    assert [caller.run(lambda: blas.num_threads) for caller in callers.values()] == [4, 2, 1]


@pytest.mark.parametrize("libraries", [[], [SimpleNamespace(num_threads=1, threading_layer="disabled")]])
@pytest.mark.parametrize(("setting", "size"), [("2", 2), ("", 8)])
def test_a_blas_with_no_limit_leaves_it_to_the_environment(libraries, setting, size, pools, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=libraries))
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with numerics():
        assert threads.pool_size() == size


class Log:
    def __init__(self):
        self.text = ""

    def write(self, text):
        self.text += text

    def flush(self):
        pass


def closed_stream():
    with io.StringIO() as stream:
        return stream


@pytest.mark.parametrize("stream", [Log, closed_stream, lambda: None])
@pytest.mark.parametrize("wanted", [None, True])
@pytest.mark.parametrize("notebook", [False, True])
def test_any_stderr_will_do(stream, wanted, notebook, data, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if not notebook:
        del sys.modules["ipykernel"]
    assert gf.gam("y ~ s(x)", data, progress=wanted).converged
    assert ("Fitting" in getattr(sys.stderr, "text", "")) == (stream is Log and bool(wanted or notebook))


def test_a_methods_warning_points_at_the_callers_line(data):
    fit = gf.gam("y ~ s(x)", data)
    with pytest.warns(gf.ModelWarning) as caught:
        fit.predict({"x": [50.0]})
    assert caught[0].filename == __file__
