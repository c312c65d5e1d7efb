"""numba's cache, and Ctrl-C inside compiled loops."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fastlinreg

FIT = """
import fastlinreg
from fastlinreg._solvers.descent import descend_on_gram as loop
assert fastlinreg.__file__.startswith(__import__("os").getcwd())
print(fastlinreg.lasso([-1, 1], [-3, 3]).coef, sum(loop.stats.cache_hits.values()))
"""


def test_the_cache_when_the_install_folder_cannot_be_written(tmp_path):
    package = shutil.copytree(
        Path(fastlinreg.__file__).parent, tmp_path / "fastlinreg", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = package / "_solvers" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root

    def fit(home):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        return subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, env=environment, text=True)

    assert [fit(tmp_path), fit(tmp_path), fit(blocked)] == ["[2.] 0\n", "[2.] 1\n", "[2.] 0\n"]
    with open(package / "_solvers" / "optimality.py", "a") as callee:
        callee.write("# changed\n")
    assert fit(tmp_path) == "[2.] 0\n"


@pytest.mark.parametrize("shape", [(3000, 2500), (1000, 20_000)])
def test_ctrl_c_stops_a_long_path(shape):
    script = f"""
import numpy, fastlinreg
rng = numpy.random.default_rng(0)
X, y = rng.normal(size={shape}), rng.normal(size={shape[0]})
fastlinreg.enet_path(X, y, alphas=5, eps=0.5)
print(flush=True)
fastlinreg.enet_path(X, y, alphas=10_000, eps=1e-6, tol=0)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        threading.Timer(1, os.kill, (child.pid, signal.SIGINT)).start()
        try:
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
