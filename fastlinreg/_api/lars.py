"""Least angle regression."""

from typing import Any, Literal

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.parameters import check_choice, check_flag, check_integer, check_number
from fastlinreg._passes.rows import Rows, check_has_columns
from fastlinreg._solvers.lasso.lars_paths import lars_paths
from fastlinreg._types import Data


def lars_path(
    X: Data,
    y: Data,
    Xy: Data = None,
    *,
    Gram: Data = None,
    max_iter: int = 500,
    alpha_min: float = 0,
    method: Literal["lar", "lasso"] = "lar",
    copy_X: bool = True,
    eps: float | None = DOUBLE_EPSILON,
    copy_Gram: bool = True,
    verbose: bool | int = 0,
    return_path: bool = True,
    return_n_iter: bool = False,
    positive: bool = False,
) -> tuple[Any, ...]:
    """Compute the least angle or the lasso path at each of its knots, as scikit-learn's `lars_path` does.

    No intercept is fitted: centre X and y first if you need one. A full path ends at least squares.
    A column that the active ones already span does not enter.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    Gram : array of shape (n_features, n_features), bool or "auto", optional
        An array is X'X. Otherwise the method is chosen for you.
    max_iter : int, default 500
        The most steps.
    alpha_min : float, default 0
        Where the path ends, on the scale of `lasso`'s alpha.
    method : {"lar", "lasso"}, default "lar"
        With "lasso", a coefficient that reaches zero leaves the active set.
    eps : float, optional
        A column counts as spanned if no more than this share of its squared norm is left. Rounding sets a floor.
    Xy, copy_X, copy_Gram, verbose
        Have no effect: X'y comes with the pass that checks X, and nothing is changed.
    return_path : bool, default True
        If False, return only the last knot.
    return_n_iter : bool, default False
    positive : bool, default False
        Keep the coefficients at zero or more. Only for "lasso".

    Returns
    -------
    alphas : ndarray of shape (n_knots,), or (1,)
    active : list of int
        The active features at the end, in order of entry.
    coefs : ndarray of shape (n_features, n_knots), or (n_features,)
    n_iter : int
        Only if `return_n_iter`.

    Examples
    --------
    >>> from fastlinreg import lars_path
    >>> alphas, active, coefs = lars_path([[-1, -1], [-1, 1], [1, -1], [1, 1]], [-3.5, -2.5, 2.5, 3.5])
    >>> alphas, active, coefs[:, -1]
    (array([3. , 0.5, 0. ]), [0, 1], array([3. , 0.5]))
    """
    check_choice(method, "method", ("lar", "lasso"))
    if check_flag(positive, "positive") and method == "lar":
        raise ValueError("Positive constraint not supported for 'lar' coding method. Pass method='lasso'.")
    rows = Rows(X, y)
    check_has_columns(rows)
    if rows.targets != 1:
        raise ValueError(f"lars_path takes one target, but y has {rows.targets} columns.")
    (path,) = lars_paths(
        rows,
        centered=False,
        precompute=Gram,
        least_alpha=check_number(alpha_min, "alpha_min"),
        max_steps=check_integer(max_iter, "max_iter", least=0),
        lasso=method == "lasso",
        positive=bool(positive),
        eps=DOUBLE_EPSILON if eps is None else check_number(eps, "eps"),
        keep_path=check_flag(return_path, "return_path"),
    )
    results = (path.alphas, path.active, path.coef if return_path else path.coef[:, 0])
    return (*results, path.steps) if return_n_iter else results
