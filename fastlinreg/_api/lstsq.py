"""A drop-in for `numpy.linalg.lstsq`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlinreg._api.stacked import solve_stack
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.tensor import without_torch
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rounding import in_float32
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.stack import Stack, is_stack
from fastlinreg._runtime.pool import lender
from fastlinreg._solvers.direct.reduced import cutoff_of, singular_values, truncate
from fastlinreg._solvers.many.batch import BatchOptions
from fastlinreg._solvers.many.stack import singular_values_of
from fastlinreg._solvers.route import Method, solve_direct
from fastlinreg._types import Array, Data

Results = tuple[Array, Array, Any, Array]


def lstsq(a: Data, b: Data, rcond: float | None = None) -> Results:
    """Return the least-squares solution of ``a @ x = b``, as `numpy.linalg.lstsq` does.

    If several `x` fit equally well, this is the one of least norm.

    Parameters
    ----------
    a : array of shape (M, N)
        Or a stack of shape (..., M, N). Then `b` and each result have those leading axes too.
    b : array of shape (M,) or (M, K)
    rcond : float, optional
        Singular values of `a` that are at most this times the greatest count as zero, as in NumPy.
        By default the rank is judged after scaling the columns instead, so that their units do not matter.
        Complex and empty arrays are passed to NumPy, with NumPy's default.

    Returns
    -------
    x : ndarray of shape (N,) or (N, K)
        float32 if `a` and `b` are, unless rounding it would harm the fit.
    residuals : ndarray of shape (1,), (K,) or (0,)
        The sum of squared residuals of each column of `b`. Empty if ``rank < N`` or ``M <= N``; in a
        stack, NaN.
    rank : int
    s : ndarray of shape (min(M, N),)
        The singular values of `a`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the shapes do not agree, or a value is NaN or infinite. It is a ValueError.

    Examples
    --------
    >>> from fastlinreg import lstsq
    >>> seconds = [1_700_000_000, 1_700_000_001, 1_700_000_002]
    >>> x, residuals, rank, s = lstsq([[t, 1] for t in seconds], [0, 2, 4])
    >>> x, int(rank)
    (array([ 2.0e+00, -3.4e+09]), 2)
    """
    small = (
        kernels.solve_small(a, b, None, 0.0, False, lender, needs_factor=True, statistics=False)
        if rcond is None
        else None
    )
    if small and a.ndim == 2:
        return _results(small, a.shape, a.dtype == b.dtype == np.float32)

    if is_stack(a):
        with _as_linalg_error():
            return _solve_stack(Stack(a, b), rcond)
    a, b = without_torch(a, "a"), without_torch(b, "b")
    a, b = (np.asarray(values) if isinstance(values, list | tuple) else values for values in (a, b))
    if any(isinstance(values, np.ndarray) and (values.dtype.kind == "c" or not values.size) for values in (a, b)):
        return np.linalg.lstsq(a, b, rcond)
    with _as_linalg_error():
        return _solve_real(a, b, rcond, may_be_small=small is None)


@contextlib.contextmanager
def _as_linalg_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise np.linalg.LinAlgError(*error.args) from None


def _solve_stack(stack: Stack, rcond: float | None) -> tuple[Any, ...]:
    results, values = solve_stack(stack, BatchOptions(0.0, False, "raise", True)), singular_values_of(stack)
    x, rank, residuals = results.coef.swapaxes(1, 2), results.rank, np.asarray(results.rss)
    if rcond is not None:  # NumPy's rule may differ from ours only in these
        for k in np.flatnonzero((values[:, -1] <= values[:, 0] * cutoff_of(rcond)) | (rank < values.shape[1])):
            x[k], sums, rank[k], _ = _solve_real(stack.X[k], stack.y[k], rcond)
            residuals[k] = sums if sums.size else np.nan
    residuals[(rank < stack.features) | (stack.rows <= stack.features)] = np.nan
    x = x[..., 0] if stack.one_target else np.ascontiguousarray(x)
    if stack.count and stack.X.dtype == stack.y.dtype == np.float32:
        x, residuals, values = _in_single(x, residuals, values, results.may_round)
    return tuple(part.reshape(stack.leading + part.shape[1:]) for part in (x, residuals, rank, values))


@np.errstate(over="ignore")
def _in_single(x: Array, residuals: Array, values: Array, may_round: bool) -> tuple[Array, Array, Array]:
    return in_float32(x, 0.0)[0] if may_round else x, residuals.astype(np.float32), values.astype(np.float32)


def _solve_real(a: Data, b: Data, rcond: float | None, *, may_be_small: bool = True) -> Results:
    check_pairing(a=a, b=b)
    rows = Rows(as_matrix(a, "a"), as_matrix(b, "b"))
    if rows.X.is_vector:
        raise ValueError("1-dimensional array given. Array must be two-dimensional: for one column, pass a[:, None].")
    single = rows.X.is_float32 and rows.y.is_float32
    if rcond is not None:
        rows = rows.as_exact()
    solution = solve_direct(
        rows, 0.0, Method("direct", may_be_small=may_be_small, may_be_single=single), centered=False, needs_factor=True
    )
    if rcond is not None and (
        truncated := truncate(rows, solution.factor, solution.rank, float(rcond), centered=False)
    ):
        solution.coef, solution.rank = truncated[0].reshape(solution.coef.shape), truncated[2]
    return _results(solution, rows.X.shape, single)


def _results(solution: Solution, shape: tuple[Any, ...], single: bool) -> Results:
    x = np.ascontiguousarray(solution.coef.T)
    residuals = np.array(solution.rss if solution.rank == shape[1] < shape[0] else (), ndmin=1)
    values = singular_values(solution.factor, min(shape))
    if single:
        x, residuals, values = _in_single(x, residuals, values, solution.may_round)
    return x, residuals, np.int32(solution.rank), values
