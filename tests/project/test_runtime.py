"""Importing, and the choice of instruction set."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastlinreg
from fastlinreg._kernels import AVAILABLE, INSTRUCTION_SET

TESTS = Path(__file__).parents[1]


def python(*arguments, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", [name for name in AVAILABLE if name != INSTRUCTION_SET])
def test_the_kernels_on_each_other_instruction_set(name):
    report = python("-c", "import fastlinreg; fastlinreg.show_config()", FASTLINREG_ISA=name)[1]
    assert f"instruction set: {name} " in report
    by_vector_width = [TESTS / "core", TESTS / "many", TESTS / "large" / "test_normal_equations.py"]
    by_vector_width += [TESTS / "frames" / "test_categories.py", TESTS / "frames" / "test_effects.py"]
    selection = ["--ignore", str(TESTS / "core" / "test_threads.py"), *map(str, by_vector_width)]
    status, output = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *selection, FASTLINREG_ISA=name)
    assert status == 0, output[-4000:]


def test_an_unknown_instruction_set():
    assert "this processor runs only" in python("-c", "from fastlinreg import ols", FASTLINREG_ISA="avx9")[1]


def test_least_squares_imports_nothing_heavy():
    script = """
import sys, fastlinreg
fastlinreg.ols([1, 2, 3], [1, 2, 4]).predict([4])
print(sorted({"numba", "sklearn", "pandas", "scipy.optimize", "scipy.stats"} & set(sys.modules)))
"""
    assert python("-c", script) == (0, "[]\n")


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    shutil.copytree(Path(fastlinreg.__file__).parent, tmp_path / "fastlinreg", ignore=shutil.ignore_patterns("*.so"))
    assert "run `make build`" in python("-c", "import fastlinreg", cwd=tmp_path)[1]
