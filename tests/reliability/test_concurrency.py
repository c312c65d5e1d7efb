"""Every entry point gives the same answer from many threads, after a fork, under spawn and in joblib."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.entry_points import ENTRIES, fit_on_shared_data
from threadpoolctl import ThreadpoolController, threadpool_info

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


def test_no_call_sets_a_blas_limit(monkeypatch):
    for library in ThreadpoolController().lib_controllers:
        monkeypatch.setattr(type(library), "set_num_threads", lambda *_: pytest.fail("a limit was set"))
    for name in ENTRIES:
        fit_on_shared_data(name)
