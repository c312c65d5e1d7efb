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
# CFLAGS go before these on the command line, so they cannot change -O3 or -g0.
FLAGS += os.environ.get("FASTLINREG_CFLAGS", "").split()
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "cpow": True}

X86 = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]}
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SETS |= X86
elif sysconfig.get_platform().endswith("universal2"):
    # One command compiles for both kinds of Mac, and only its Intel half takes these flags.
    INSTRUCTION_SETS |= {name: [word for flag in X86[name] for word in ("-Xarch_x86_64", flag)] for name in X86}
if only := os.environ.get("FASTLINREG_BUILD_ISA"):  # for development: see `make quick`
    INSTRUCTION_SETS = {only: INSTRUCTION_SETS[only]}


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
