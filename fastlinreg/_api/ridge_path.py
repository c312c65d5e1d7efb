"""Ridge at many alphas."""

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._data.coding import Bases
from fastlinreg._data.parameters import check_alphas, check_flag
from fastlinreg._passes.reading import read_rows
from fastlinreg._passes.rounding import in_float32
from fastlinreg._solvers.feature_penalties import check_penalties, solve_ridge_path
from fastlinreg._types import Array, Data


def ridge_path(
    X: Data,
    y: Data,
    alphas: ArrayLike,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    penalty_factor: Data = None,
    standardize: bool = False,
) -> tuple[Array, Array, Array]:
    """Return what `ridge` would at each alpha, from one pass for the moments and, if they are many, one decomposition.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, penalty_factor, standardize
        As for `ridge`.
    alphas : array of shape (n_alphas,)
        Zero or more, in any order.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        As they were given.
    coefs : ndarray of shape (features, n_alphas), or (targets, features, n_alphas)
        The axes are those of `lasso_path`.
    intercepts : ndarray of shape (n_alphas,), or (targets, n_alphas)

    Examples
    --------
    >>> from fastlinreg import ridge_path
    >>> alphas, coefs, intercepts = ridge_path([-1, 0, 1], [1, 4, 7], [0, 1, 4])
    >>> coefs, intercepts
    (array([[3., 2., 1.]]), array([4., 4., 4.]))
    """
    if np.ndim(alphas) != 1 or not np.size(alphas):
        raise ValueError(f"alphas must be a list of one or more numbers, not {alphas!r}.")
    grid, centered = check_alphas(alphas, np.size(alphas)), check_flag(fit_intercept, "fit_intercept")
    rows = read_rows(X, y, sample_weight, bases=Bases.NONE)
    coefs, intercepts = np.empty((len(grid), rows.targets, rows.features)), np.empty((len(grid), rows.targets))
    path, rounds = (
        solve_ridge_path(rows, grid, check_penalties(rows, penalty_factor, standardize), centered=centered),
        True,
    )
    for place, found in enumerate(path):
        coefs[place], intercepts[place], rounds = found.coef, found.intercept, rounds and found.may_round
    if rounds and rows.X.is_float32:
        coefs, intercepts = in_float32(coefs, intercepts)
    coefs, intercepts = np.moveaxis(coefs, 0, -1), intercepts.T
    return (grid, coefs[0], intercepts[0]) if rows.y.is_vector else (grid, coefs, intercepts)
