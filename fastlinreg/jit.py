"""The solver, for use inside numba functions, also with ``nogil``, ``parallel`` and ``cache``.

X, y and the weights are arrays of float64, float32, int64, int32, uint8 or bool, with any strides. They are read in
place. A 1-D X is one feature. Results are float64, and each function also works when called from Python.

numba silently drops an exception that is raised in a parallel loop. So where the data allows no fit, `ols` and `ridge`
return NaN, and the other functions return a status that names the cause.

Examples
--------
>>> import numba, numpy as np
>>> from fastlinreg import jit
>>> @numba.njit(nogil=True)
... def trend(values):
...     coef, intercept = jit.ols(np.arange(len(values)), values)
...     return coef[0]
>>> trend(np.array([1.0, 3.0, 5.0]))
2.0
"""

# A user's cached function keeps its own copy of these wrappers for ever. So they hold no logic, and reach the
# kernels by symbols whose names and signatures never change. Under NUMBA_DISABLE_JIT they run as Python, and call
# the same kernels through ctypes.

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from fastlinreg._kernels import kernels
from fastlinreg._solvers.compiled import INTERPRETED, compiled
from fastlinreg._types import Array

__all__ = [
    "BAD_ARGUMENT",
    "BAD_VALUE",
    "NOT_POSITIVE",
    "NO_WEIGHT",
    "OK",
    "OUT_OF_RANGE",
    "SMALL_WORKSPACE",
    "add_moments",
    "cholesky",
    "cholesky_solve",
    "merge_moments",
    "new_moments",
    "ols",
    "ols_into",
    "read_moments",
    "ridge",
    "ridge_into",
    "workspace",
]

OK, BAD_ARGUMENT, SMALL_WORKSPACE, BAD_VALUE, NO_WEIGHT, OUT_OF_RANGE, NOT_POSITIVE = range(7)

types: Any = numba.types
_typeof: Any = numba.typeof
_DTYPES = {types.float64: 0, types.float32: 1, types.int64: 2, types.int32: 3, types.uint8: 4, types.boolean: 4}
_SIZE, _REAL, _INT = types.intp, types.float64, types.intc
_DATA = types.CPointer(types.UniTuple(_SIZE, 14))  # flr_data, whose fields are each one word
_FIT = types.CPointer(types.Tuple([_SIZE, _REAL, _REAL, _SIZE]))


def _bind(name: str, signature: Any) -> Any:
    address = kernels.api_addresses()[name]
    if INTERPRETED:
        kinds: Any = {_SIZE: ctypes.c_ssize_t, _REAL: ctypes.c_double, _INT: ctypes.c_int}
        c_types = [kinds.get(kind, np.ctypeslib.ndpointer()) for kind in (signature.return_type, *signature.args)]
        return ctypes.CFUNCTYPE(*c_types)(address)
    add_symbol(f"flr_{name}", address)
    return types.ExternalFunction(f"flr_{name}", signature)


_workspace_size = _bind("workspace_size", _SIZE(_SIZE, _SIZE))
_ridge = _bind("ridge", _INT(_DATA, _REAL, _INT, _FIT, _SIZE, _SIZE))
_moments_size = _bind("moments_size", _SIZE(_SIZE))
_add_moments = _bind("add_moments", _INT(_SIZE, _DATA, _SIZE, _SIZE))
_merge_moments = _bind("merge_moments", _INT(_SIZE, _SIZE, _SIZE, _SIZE, _SIZE))
_read_moments = _bind("read_moments", _INT(_SIZE, _SIZE, types.CPointer(_REAL), _SIZE, _SIZE))
_cholesky = _bind("cholesky", _INT(_SIZE, _SIZE, _SIZE, types.CPointer(_REAL), _SIZE, _SIZE))
_cholesky_solve = _bind("cholesky_solve", _INT(_SIZE, _SIZE, _SIZE, _SIZE, _SIZE, _SIZE))


def _type_on_stack(typing_context: Any, value: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            slot = builder.alloca(arguments[0].type)
        builder.store(arguments[0], slot)
        return slot

    return types.CPointer(value)(value), generate


def _in_array(value: Any) -> Array:
    if not isinstance(value, tuple):
        return np.array([value])
    return np.array([value], [("", float if isinstance(field, float) else np.intp) for field in value])


# A pointer to a copy, which lives until the calling function returns.
_on_stack: Any = _in_array if INTERPRETED else intrinsic(_type_on_stack)


def _describe(array: Array | None, rows: int, most_axes: int) -> Any:
    """Return the words of a flr_array. A wrong shape becomes a wrong dtype, which the kernels refuse."""
    return _compile_describe(_typeof(array), None, None)(array, rows, most_axes)  # type: ignore[no-untyped-call]


@overload(_describe)
def _compile_describe(array, rows, most_axes):  # type: ignore[no-untyped-def]  # numba wants the lambdas' signature
    if isinstance(array, types.NoneType | types.Omitted) or array is None:
        return lambda array, rows, most_axes: (0, 0, 0, 0)
    if not (isinstance(array, types.Array) and array.dtype in _DTYPES and array.ndim):
        raise TypingError(f"The data must be arrays of float64, float32, int64, int32, uint8 or bool, not {array}.")
    code = _DTYPES[array.dtype]
    return lambda array, rows, most_axes: (
        np.intp(array.ctypes.data),
        code if len(array) == rows and array.ndim <= most_axes else -1,
        array.strides[0],
        array.strides[-1],
    )


def _buffer(array: Array, size: int, written: bool) -> Any:
    """Return the address of at least `size` doubles in C order, or else null, which the kernels refuse."""
    address = _compile_buffer(_typeof(array), None, types.literal(written))  # type: ignore[no-untyped-call]
    return address(array, size, written)


@overload(_buffer, prefer_literal=True)
def _compile_buffer(array, size, written):  # type: ignore[no-untyped-def]
    usable = isinstance(array, types.Array) and array.dtype == _REAL and array.aligned
    if not usable or (getattr(written, "literal_value", True) and not array.mutable):
        raise TypingError(f"Results, moments and workspaces must be writable float64 arrays, not {array}.")
    return lambda array, size, written: (
        np.intp(array.ctypes.data) if array.size >= size and array.flags.c_contiguous else 0
    )


@compiled
def _features(X: Array) -> int:
    return int(X.shape[-1]) if X.ndim == 2 else 1


@compiled
def _data(X: Array, y: Array, weights: Array | None) -> Any:
    rows = len(X)
    return (rows, _features(X)) + _describe(X, rows, 2) + _describe(y, rows, 1) + _describe(weights, rows, 1)  # noqa: RUF005


@compiled
def workspace(rows: int, features: int) -> Array:
    """Return scratch memory for any call on up to that many rows and features. Each thread needs its own."""
    return np.empty(_workspace_size(rows, features))


@compiled
def ridge_into(
    X: Array,
    y: Array,
    alpha: float,
    coef: Array,
    work: Array,
    sample_weight: Array | None = None,
    fit_intercept: bool = True,
) -> tuple[int, float]:
    """Fit ridge regression into `coef`, allocating nothing. Return the status and the intercept.

    Unless the status is `OK`, `coef` is as it was, and the intercept is NaN.
    """
    fit = _on_stack((_buffer(coef, _features(X), True), np.nan, np.nan, np.intp(0)))
    status = _ridge(
        _on_stack(_data(X, y, sample_weight)), alpha, int(fit_intercept), fit, _buffer(work, 0, True), work.size
    )
    return status, fit[0][1]


@compiled
def ols_into(
    X: Array, y: Array, coef: Array, work: Array, sample_weight: Array | None = None, fit_intercept: bool = True
) -> tuple[int, float]:
    """Fit least squares into `coef`. It is `ridge_into` with no penalty."""
    return ridge_into(X, y, 0.0, coef, work, sample_weight, fit_intercept)


@compiled
def ridge(
    X: Array, y: Array, alpha: float = 1.0, sample_weight: Array | None = None, fit_intercept: bool = True
) -> tuple[Array, float]:
    """Return ``(coef, intercept)`` as `fastlinreg.ridge` finds them, or NaN if the data allows no fit."""
    coef = np.full(_features(X), np.nan)
    status, intercept = ridge_into(X, y, alpha, coef, workspace(len(X), len(coef)), sample_weight, fit_intercept)
    if status == BAD_ARGUMENT:
        raise ValueError("X must be a table, y and sample_weight have an entry for each row, and alpha be 0 or more.")
    return coef, intercept


@compiled
def ols(X: Array, y: Array, sample_weight: Array | None = None, fit_intercept: bool = True) -> tuple[Array, float]:
    """Return ``(coef, intercept)`` as `fastlinreg.ols` finds them, or NaN if the data allows no fit."""
    return ridge(X, y, 0.0, sample_weight, fit_intercept)


@compiled
def new_moments(features: int) -> Array:
    """Return the moments of no rows."""
    return np.zeros(_moments_size(features))


@compiled
def _moments(moments: Array, features: int) -> Any:
    return _buffer(moments, 0, False) if moments.size == _moments_size(features) else 0


@compiled
def add_moments(moments: Array, X: Array, y: Array, work: Array, sample_weight: Array | None = None) -> int:
    """Add rows to the moments of ``[X y]``. Return the status."""
    into = _buffer(moments, 0, True) and _moments(moments, _features(X))
    return int(_add_moments(into, _on_stack(_data(X, y, sample_weight)), _buffer(work, 0, True), work.size))


@compiled
def merge_moments(moments: Array, other: Array, features: int, work: Array) -> int:
    """Add the rows behind `other` to `moments`. Return the status."""
    into = _buffer(moments, 0, True) and _moments(moments, features)
    return int(_merge_moments(into, _moments(other, features), features, _buffer(work, 0, True), work.size))


@compiled
def read_moments(moments: Array, means: Array, products: Array) -> tuple[int, float]:
    """Write the means of ``[X y]`` and its square of centred cross-products. Return the status and the weight sum."""
    width, weight = means.size, _on_stack(np.float64(0))
    square = _buffer(products, 0, True) if products.shape == (width, width) else 0
    status = _read_moments(_moments(moments, width - 1), width - 1, weight, _buffer(means, width, True), square)
    return status, weight[0]


@compiled
def cholesky(matrix: Array, work: Array) -> tuple[int, float]:
    """Replace a symmetric matrix, of which the lower triangle is read, by its lower factor.

    Return the status, and an estimate of the matrix's reciprocal condition number once it is scaled.
    """
    order, rcond = len(matrix), _on_stack(np.float64(0))
    square = _buffer(matrix, 0, True) if matrix.shape == (order, order) else 0
    status = _cholesky(square, order, 8 * order, rcond, _buffer(work, 0, True), work.size)
    return status, rcond[0]


@compiled
def cholesky_solve(factor: Array, b: Array, work: Array) -> int:
    """Replace `b` by the solution of ``factor @ factor.T @ x = b``. Return the status."""
    order = b.size
    square = _buffer(factor, 0, False) if factor.shape == (order, order) else 0
    return int(_cholesky_solve(square, order, 8 * order, _buffer(b, order, True), _buffer(work, 0, True), work.size))
