"""ridge_regression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._data.parameters import check_flag
from fastlinreg._types import Data
from fastlinreg.estimators.least_squares import Ridge


def ridge_regression(
    X: Data,
    y: Data,
    alpha: ArrayLike,
    *,
    sample_weight: Data = None,
    solver: str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    verbose: int = 0,
    positive: bool = False,
    random_state: int | np.random.RandomState | None = None,
    return_n_iter: bool = False,
    return_intercept: bool = False,
    check_input: bool = True,
) -> Any:
    """Return the coefficients of ridge regression: a drop-in for scikit-learn's `ridge_regression`.

    Unlike `ridge`, this fits through the origin unless it is asked for the intercept.

    Parameters
    ----------
    X, y, sample_weight
        As for `Ridge.fit`.
    alpha, solver, max_iter, tol, positive, random_state
        As for `Ridge`.
    verbose, check_input
        Have no effect: nothing is printed, and the checks come with the pass over X.
    return_n_iter : bool, default False
    return_intercept : bool, default False
        Fit an intercept too, which is not penalised.

    Returns
    -------
    coef : ndarray of shape (n_features,) or (n_targets, n_features)
    n_iter : ndarray of shape (n_targets,)
        Only with `return_n_iter`. Ones for a direct solve.
    intercept : float or ndarray of shape (n_targets,)
        Only with `return_intercept`.

    Examples
    --------
    >>> from fastlinreg import ridge_regression
    >>> coef, intercept = ridge_regression([[-1], [0], [1]], [1, 4, 7], 1.0, return_intercept=True)
    >>> coef, float(intercept)
    (array([2.]), 4.0)
    """
    counted, centered = check_flag(return_n_iter, "return_n_iter"), check_flag(return_intercept, "return_intercept")
    model = Ridge(
        alpha,
        fit_intercept=centered,
        max_iter=max_iter,
        tol=tol,
        solver=solver,
        positive=positive,
        random_state=random_state,
    ).fit(X, y, sample_weight)
    extras = [model.n_iter_] * counted + [np.squeeze(model.intercept_)[()]] * centered
    return (model.coef_, *extras) if extras else model.coef_
