"""How loops are compiled, and the vector operations that they share."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.cache import ForgivingCache
from fastlinreg._types import Array

EPSILON = float(np.finfo(np.float64).eps)
INTERPRETED = bool(cast(Any, numba.config).DISABLE_JIT)  # the loops then run as plain Python
# numba notices a change only in the file that defines a function, not in those that it calls.
_FILES = [*sorted(Path(__file__).parent.rglob("*.py")), Path(crossovers.__file__)]
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))
# Sums may be reordered, so that they vectorise. Full fastmath would also assume away NaN and inf.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # compiles faster


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop that Python calls, and cache it on disk: beside this file, or in the user's cache folder."""
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # compiled arithmetic overflows without a warning
    function.__qualname__ += f"_{_SOURCES:08x}"
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # neither place is writable
        dispatcher._cache = ForgivingCache(function)  # where cache=True would put numba's own
    return cast(F, dispatcher)


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other compiled functions call. It is cached as part of them."""
    return cast(F, numba.njit(**_OPTIONS, **_NO_WRAPPERS)(function))


# Unsigned indices spare numba the test for negative ones, which would stop a loop from vectorising.


@inner
def subtract_row(
    vector: Array, multiple: float, matrix: Array, row: int | np.int64, start: int | np.int64, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        vector[i] -= multiple * matrix[row, i]


def _type_prefetch(typing_context: Any, address: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return numba.void(numba.int64), generate


# Asks for the cache line at an address.
prefetch: Callable[[int], None] = (lambda address: None) if INTERPRETED else cast(Any, intrinsic)(_type_prefetch)
