"""numba's cache, running without the compiler, and Ctrl-C inside compiled loops."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numpy.testing import assert_allclose

import fastlinreg
from fastlinreg._solvers.compiled import compiled

FIT = """
import fastlinreg
from fastlinreg._solvers.lasso.descent import descend_on_gram as loop
assert fastlinreg.__file__.startswith(__import__("os").getcwd())
print(fastlinreg.lasso([-1, 1], [-3, 3]).coef, sum(loop.stats.cache_hits.values()))
"""


def test_the_cache_when_the_install_folder_cannot_be_written(tmp_path):
    package = shutil.copytree(
        Path(fastlinreg.__file__).parent, tmp_path / "fastlinreg", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = package / "_solvers" / "lasso" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root

    def fit(home):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        return subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, env=environment, text=True)

    assert [fit(tmp_path), fit(tmp_path), fit(blocked)] == ["[2.] 0\n", "[2.] 1\n", "[2.] 0\n"]
    with open(package / "_solvers" / "compiled.py", "a") as callee:
        callee.write("# changed\n")
    assert fit(tmp_path) == "[2.] 0\n"


@pytest.fixture
def call_afresh(tmp_path, monkeypatch):
    """Call a loop as a new process would. Return its result, and whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def call(value):
        def double(x):
            return 2 * x

        loop = compiled(double)
        return loop(value), bool(loop.stats.cache_hits)

    return call


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:150] + bytes(len(b) - 150)])
def test_a_damaged_cache_heals(call_afresh, tmp_path, suffix, damage):
    call_afresh(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [call_afresh(1), call_afresh(1)] == [(2, False), (2, True)]


def test_damaged_machine_code_is_not_run(call_afresh, tmp_path):
    call_afresh(1)
    (path,) = tmp_path.rglob("*.nbc")
    stored = path.read_bytes()
    path.write_bytes(stored[:400] + bytes(400) + stored[800:])
    assert call_afresh(1) == (2, False)


@pytest.mark.parametrize("writer", ["_save_index", "_save_data"])
def test_a_full_disk_costs_only_the_compilation(call_afresh, tmp_path, monkeypatch, writer):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    call_afresh(1)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")  # so a new index will name the integers' file for the floats
    monkeypatch.setattr(IndexDataCacheFile, writer, full)
    assert [call_afresh(0.25), call_afresh(0.25)] == [(0.5, False), (0.5, False)]


EVERY_ROUTE = """
import numpy as np, scipy.sparse, fastlinreg
from fastlinreg import jit
rng = np.random.default_rng(0)
X, y = rng.normal(size=(12, 460)) * (rng.random((12, 460)) < 0.4), rng.normal(size=12)
times = 1e9 * rng.random((12, 1)) + np.c_[0 * y, y]
results = np.concatenate([
    fastlinreg.lasso(X[:, :4], y, 0.01, selection="random", random_state=0).coef,
    fastlinreg.lasso(scipy.sparse.csr_array(X), y, 0.2).coef,
    fastlinreg.lasso(times, y, 0.01).coef,
    fastlinreg.lars_path(X[:, :4], y)[0],
    fastlinreg.sgd(X[:, :2], y, random_state=0).coef,
    jit.ridge(X[:, :4], y, 0.5, y * y)[0],
])
"""


@pytest.mark.parametrize("late", ["atexit.register(run)", "threading.Thread(target=run).start()"])
def test_without_the_compiler_and_after_the_main_thread(late, tmp_path):
    script = f"""
import atexit, threading
import fastlinreg  # SciPy cannot be imported once the main thread has ended, unless this has prepared for it
def run():
    if threading.current_thread() is not threading.main_thread():
        threading.main_thread().join()
    exec({EVERY_ROUTE!r} + "np.save('results', results)", {{}})
{late}
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(fastlinreg.__file__).parents[1])}
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", script], cwd=tmp_path, env=environment)
    exec(EVERY_ROUTE, here := {})
    assert_allclose(np.load(tmp_path / "results.npy"), here["results"], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "call"),
    [((3000, 2500), "enet_path"), ((1000, 20_000), "enet_path"), ((1500, 1000), "cross_validate")],
)
def test_ctrl_c_stops_a_long_path(shape, call):
    script = f"""
import numpy, fastlinreg
rng = numpy.random.default_rng(0)
X, y = rng.normal(size={shape}), rng.normal(size={shape[0]})
enet_path, search = fastlinreg.enet_path, fastlinreg.ElasticNetCV
cross_validate = lambda X, y, **options: search(**options).fit(X, y)
{call}(X, y, alphas=5, eps=0.5)
print(flush=True)
{call}(X, y, alphas=10_000, eps=1e-6, tol=0)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        threading.Timer(1, os.kill, (child.pid, signal.SIGINT)).start()
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
