"""The thread pool, in the company of other threads and processes."""

import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import plain
from threadpoolctl import threadpool_info, threadpool_limits

from fastlinreg import ols, reference
from fastlinreg._runtime.pool import reduce_in_order, thread_count

X, y = plain(200_000, 20)


def fitted():
    return ols(X, y).coef


def test_many_callers_at_once_get_the_same_bits_and_leave_blas_alone():
    want, blas = fitted(), threadpool_info()
    with ThreadPoolExecutor(16) as callers:
        for coef in callers.map(lambda _: fitted(), range(48)):
            assert_array_equal(coef, want)
    assert threadpool_info() == blas


def test_results_merge_in_order_whichever_finishes_first():
    last_is_done = threading.Event()

    def run(task):
        assert task != 0 or last_is_done.wait(30)
        if task == 9:
            last_is_done.set()
        return [task]

    assert reduce_in_order(10, 2, run, list.extend) == list(range(10))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_any_thread_stops_the_rest(error):
    started = []

    def run(task):
        started.append(task)
        if task == 3:
            raise error
        return []

    with pytest.raises(error):
        reduce_in_order(10**7, 2, run, list.extend)
    assert len(started) < 10**7


def test_thread_limits_are_obeyed(monkeypatch):
    with threadpool_limits(1):
        assert thread_count() == 1
        alone = fitted()
    assert_allclose(alone, fitted(), rtol=1e-12)
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert thread_count() == 1


def two_threads_meet():
    meeting = threading.Barrier(2, timeout=20)
    return sorted(reduce_in_order(2, 2, lambda _: [meeting.wait()], list.extend))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_working_pool():
    want = fitted()
    two_threads_meet()
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(fitted).get(60), want)
        assert child.apply_async(two_threads_meet).get(60) == [0, 1]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_inside_joblib(backend):
    for fit in joblib.Parallel(2, backend=backend)(joblib.delayed(ols)(X, y) for _ in range(3)):
        assert_allclose(fit.coef, fitted(), rtol=1e-12)


@pytest.mark.parametrize("later", ["atexit.register(fit)", "threading.Thread(target=after_main).start()"])
def test_fits_while_python_exits(later):
    script = f"""
import atexit, threading, numpy, fastlinreg
X = numpy.random.default_rng(0).normal(size=(200_000, 20))
def fit():
    print(fastlinreg.ols(X, X[:, 0]).coef[0], fastlinreg.LinearRegression().fit(X, X[:, 0]).coef_[0])
def after_main():
    threading.main_thread().join()
    fit()
{later}
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1.0 1.0\n"


@pytest.mark.parametrize(
    ("X", "call"),
    [
        ("numpy.broadcast_to(numpy.arange(50.0), (10**12, 50))", "ols(X, X[:, 0])"),
        # Every window has dependent columns, and needs the whole decision.
        ("numpy.tile(numpy.random.default_rng(0).normal(size=(3000, 150)), 2)", "rolling_ols(X, X[:, 0], None)"),
    ],
)
def test_ctrl_c_stops_a_long_fit(X, call):
    script = f"""
import numpy
from fastlinreg import ols, rolling_ols
X = {X}
print(flush=True)
{call}
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        threading.Timer(0.3, os.kill, (child.pid, signal.SIGINT)).start()
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_a_failed_reduction_frees_its_results_at_once():
    alive = []

    def run(task):
        if task == 3:
            raise KeyboardInterrupt
        alive.append(weakref.ref(result := np.zeros(1)))
        return result

    gc.disable()
    try:
        with contextlib.suppress(KeyboardInterrupt):
            reduce_in_order(4, 1, run, np.add)
        assert len(alive) == 3 and not any(reference() is not None for reference in alive)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("rows", "columns", "noise"), [(90_001, 1, 1), (10_003, 20, 1), (9000, 20, 1e-9), (2100, 60, 1)]
)
def test_brief_passes_give_the_same_bits_on_any_threads(rows, columns, noise):
    X, y = plain(rows, columns, noise=noise)
    X[:, -1] = X[:, 0] + X[:, -1] * noise**0.5
    weights = np.arange(rows) % 3 * (np.arange(rows) > rows // 3)  # the first share may have no weight
    with threadpool_limits(1):
        alone = ols(X, y, sample_weight=weights)
    assert_array_equal(ols(X, y, sample_weight=weights).coef, alone.coef)
    assert_allclose(
        alone.coef, reference.ols(X, y, weights)[0], rtol=0, atol=1e-13 / noise**0.5 * abs(alone.coef).max()
    )
