"""The thread pool, in the company of other threads and processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import plain
from threadpoolctl import threadpool_info, threadpool_limits

from fastlinreg import ols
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


def test_a_fit_while_python_exits():
    script = """
import atexit, numpy, fastlinreg
X = numpy.random.default_rng(0).normal(size=(200_000, 20))
fastlinreg.ols(X, X[:, 0])
atexit.register(lambda: print(fastlinreg.ols(X, X[:, 0]).coef[0]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1.0\n"


def test_ctrl_c_stops_a_fit_that_would_take_hours():
    script = """
import numpy, fastlinreg
X = numpy.broadcast_to(numpy.arange(50.0), (10**12, 50))
fit = fastlinreg.ols
print(flush=True)
fit(X, X[:, 0])
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        threading.Timer(0.3, os.kill, (child.pid, signal.SIGINT)).start()
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
