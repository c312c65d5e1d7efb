"""Every entry point gives the same answer from many threads, after a fork, under spawn and in joblib."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.entry_points import ENTRIES, fit_on_shared_data
from threadpoolctl import threadpool_info

from fastlinreg._runtime import pool

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(scope="module")
def want():
    return {name: fit_on_shared_data(name) for name in ENTRIES}


def assert_all_match(found, want):
    for (name, expected), each in zip(want.items(), found, strict=True):
        assert_allclose(each, expected, atol=ENTRIES[name].noise * np.abs(expected).max(), err_msg=name)


def test_sixteen_threads(want):
    names, blas, interval = [*ENTRIES] * 3, threadpool_info(), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(16) as callers:
            found = list(callers.map(fit_on_shared_data, names))
    finally:
        sys.setswitchinterval(interval)
    for name, each in zip(names, found, strict=True):
        assert_allclose(each, want[name], atol=1e-10 * np.abs(want[name]).max(), err_msg=name)
    assert threadpool_info() == blas


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_in_a_child_process(method, want):
    with multiprocessing.get_context(method).Pool(1) as child:
        assert_all_match(child.map_async(fit_on_shared_data, ENTRIES).get(300), want)


def test_in_joblib(want):
    assert_all_match(joblib.Parallel(2, timeout=300)(map(joblib.delayed(fit_on_shared_data), ENTRIES)), want)


def test_a_fork_while_another_thread_is_in_a_search(want):
    """The child has none of the parent's other threads, so nothing that they held would ever be given back."""
    blas, inside, forked = threadpool_info(), threading.Event(), threading.Event()

    def search():
        with pool.single_threaded_blas(), pool._BlasLimit.lock:
            inside.set()
            forked.wait(1)

    searcher = threading.Thread(target=search)
    searcher.start()
    inside.wait()
    with multiprocessing.get_context("fork").Pool(1) as child:
        forked.set()
        searcher.join()
        assert_allclose(child.apply_async(fit_on_shared_data, ["LassoCV"]).get(10), want["LassoCV"], rtol=1e-9)
        assert child.apply_async(threadpool_info).get(10) == blas
