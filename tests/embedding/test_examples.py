"""Each door's example is built and run as its user would."""

from pathlib import Path

import pytest

import fastlinreg.kernels


def test_numba_and_its_cache_in_a_second_process(workshop):
    workshop.take("embed_numba.py")
    first = workshop.python("embed_numba.py", NUMBA_DEBUG_CACHE="1")
    second = workshop.python("embed_numba.py", NUMBA_DEBUG_CACHE="1", FASTLINREG_ISA="baseline")
    assert "data loaded" in second and "data saved" not in second
    for output in (first, second):
        bootstrap, sandwich = (line.partition(":")[2].strip() for line in output.splitlines()[-2:])
        assert bootstrap == sandwich


def test_cython(workshop):
    workshop.take("embed_cython.pyx")
    workshop.python("-m", "Cython.Build.Cythonize", "-i", "embed_cython.pyx", CFLAGS="-O0 -g0")
    script = """
import numpy as np
from embed_cython import pixel_trends
film = np.outer(np.arange(30), [1, -2, 0.5]).astype(np.float32) + 100
print(pixel_trends(1.7e9 + np.arange(30), film).round(9).tolist())
film[3, 1] = np.nan
try:
    pixel_trends(np.arange(30.0), film)
except ValueError as error:
    print(error)
"""
    assert workshop.python("-c", script).splitlines() == [
        "[1.0, -2.0, 0.5]",
        "pixel 1: the input holds a NaN, an infinity or a negative weight",
    ]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_c(workshop, language):
    output = workshop.build_and_run(workshop.take("embed_c.c"), language)
    assert output == "coef 0.5 -3, intercept -850000000, rank 2\n"


def test_each_function_of_the_header(workshop):
    assert workshop.build_and_run(workshop.take("whole_table.c", Path(__file__).parent)) == "done\n"


def test_a_program_from_a_later_version_is_refused():
    with pytest.raises(ImportError, match="Upgrade fastlinreg"):
        fastlinreg.kernels.c_table(2)
