"""Ordinary least squares and ridge regression."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._data.refusals import NAN_POLICIES, check_alphas, check_choice, check_flag
from fastlinreg._data.rows import Rows
from fastlinreg._kernels import kernels
from fastlinreg._results.fit import LeastSquaresFit, RidgeFit
from fastlinreg._summary.direct import solve_direct
from fastlinreg._types import Data

_solve_small = kernels.solve_small
_FLOAT32 = np.dtype(np.float32)
_SOLVERS = ("auto",)


def ols(
    X: Data,
    y: Data,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    solver: Literal["auto"] = "auto",
    nan_policy: Literal["raise", "omit"] = "raise",
) -> LeastSquaresFit:
    """Fit ordinary least squares: minimise ``sum(weight * (y - X @ coef - intercept) ** 2)``.

    If the columns are collinear, or outnumber the rows, the answer is the one with the least ``|coef|``.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (rows, features)
        A 1-D X is one feature. It is read where it lies, and never changed.
    y : array of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), or a number, optional
        Zero or more. A row of zero weight is left out.
    fit_intercept : bool, default True
    solver : {"auto"}
        Solves by Cholesky, estimates the error, and refines or turns to QR only if it must.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" leaves out each row with a NaN, a missing value or a mask in X, y or the weights.

    Returns
    -------
    LeastSquaresFit

    Raises
    ------
    ValueError, TypeError
        For bad input. The message names the cause and its place.
    MemoryError
        If the problem cannot fit in this machine's memory.

    Examples
    --------
    >>> from fastlinreg import ols
    >>> fit = ols([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10])
    >>> fit.coef, fit.intercept
    (array([2., 3.]), 1.0)
    >>> fit.predict([[10, 10]])
    array([51.])
    """
    if solver == "auto" and nan_policy == "raise" and (small := _solve_small(X, y, sample_weight, 0.0, fit_intercept)):
        fit = LeastSquaresFit(small)
        return fit._in_float32() if X.dtype == _FLOAT32 else fit
    check_choice(solver, "solver", _SOLVERS)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    rows = Rows(X, y, sample_weight, nan_policy)
    return fit_least_squares(rows, centered=check_flag(fit_intercept, "fit_intercept"))


def ridge(
    X: Data,
    y: Data,
    alpha: ArrayLike = 1.0,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    solver: Literal["auto"] = "auto",
    nan_policy: Literal["raise", "omit"] = "raise",
) -> RidgeFit:
    """Fit ridge regression: minimise the weighted sum of squared errors plus ``alpha * |coef| ** 2``.

    The intercept is not penalised.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, solver, nan_policy
        As for `ols`.
    alpha : float or array of shape (targets,), default 1.0
        Zero or more. Zero is least squares.

    Returns
    -------
    RidgeFit

    Examples
    --------
    >>> from fastlinreg import ridge
    >>> ridge([-1, 0, 1], [1, 4, 7], alpha=1.0).coef
    array([2.])
    """
    plain = type(alpha) is float and solver == "auto" and nan_policy == "raise"
    if plain and (small := _solve_small(X, y, sample_weight, alpha, fit_intercept)):
        fit = RidgeFit(small, alpha)
        return fit._in_float32() if X.dtype == _FLOAT32 else fit
    check_choice(solver, "solver", _SOLVERS)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    rows = Rows(X, y, sample_weight, nan_policy)
    return fit_ridge(rows, alpha, centered=check_flag(fit_intercept, "fit_intercept"))


def fit_least_squares(rows: Rows, *, centered: bool, needs_factor: bool = False) -> LeastSquaresFit:
    return LeastSquaresFit(solve_direct(rows, 0.0, centered=centered, needs_factor=needs_factor))._matched_to(rows.X)


def fit_ridge(rows: Rows, alpha: ArrayLike, *, centered: bool) -> RidgeFit:
    alphas = check_alphas(alpha, rows.targets)
    solution = solve_direct(rows, alphas, centered=centered)
    return RidgeFit(solution, alphas if np.ndim(alpha) else float(alphas[0]))._matched_to(rows.X)
