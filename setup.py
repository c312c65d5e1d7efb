"""Builds the one kernel source once for each instruction set. The metadata is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("src_cython")
# Contraction would destroy the error terms of double-double arithmetic; kernels fuse explicitly.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", "-fno-strict-aliasing"]
# Register tiles are written as short loops, which GCC must unroll whole. Clang does so unasked.
FLAGS += ["--param=max-completely-peeled-insns=2000", "--param=max-peel-branches=128"]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "cpow": True}

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]


def extension(name: str, source: str, flags: list[str]) -> Extension:
    module = Extension(
        f"fastlinreg._kernels.{name}",
        [str(SOURCES / source)],
        depends=[str(path) for path in SOURCES.rglob("*.h")],
        include_dirs=[str(SOURCES), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags,
    )
    return cythonize(module, build_dir=f"build/{name}", compiler_directives=DIRECTIVES)[0]


setup(
    ext_modules=[
        extension("cpu", "cpu.pyx", []),
        *(extension(name, "kernels.pyx", flags) for name, flags in INSTRUCTION_SETS.items()),
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
