"""The lasso and the elastic net, at one alpha or along a path."""

import functools
from typing import Any, Literal

import numpy as np

from fastlinreg._api.formula import fit_formula
from fastlinreg._api.gaps import on_own_rows
from fastlinreg._data.coding import Bases
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.parameters import NAN_POLICIES, check_choice, check_flag, check_integer, check_number, check_start
from fastlinreg._passes.reading import read_rows
from fastlinreg._passes.rounding import in_float32, may_round
from fastlinreg._passes.rows import Rows, check_has_columns
from fastlinreg._passes.source import Source
from fastlinreg._results.fit import LassoFit
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._solvers.lasso.elastic_net import ElasticNetProblem, Grid, check_settings
from fastlinreg._solvers.lasso.engine import Settings
from fastlinreg._solvers.route import solve_direct
from fastlinreg._types import Array, Data


def lasso(
    X: Data,
    y: Data,
    alpha: float = 1.0,
    *,
    l1_ratio: float = 1.0,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    penalty_factor: Data = None,
    standardize: bool = False,
    positive: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    selection: Literal["cyclic", "random"] = "cyclic",
    random_state: Any = None,
    coef_init: Data = None,
    precompute: Data = None,
    basis: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> LassoFit:
    """Fit the lasso, or the elastic net if ``l1_ratio < 1``. It minimises::

        mean((y - X @ coef - intercept) ** 2) / 2
        + alpha * sum(penalty_factor * (l1_ratio * |coef| + (1 - l1_ratio) / 2 * coef ** 2))

    The mean is weighted. Each column of y is fitted by itself.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, basis, nan_policy
        As for `ols`. X may be a formula, and y its frame.
    alpha : float, default 1.0
        Zero or more. Zero is least squares.
    l1_ratio : float from 0 to 1, default 1.0
    penalty_factor : array of shape (features,), optional
        Multiplies each feature's penalty, as given. Zero leaves the feature unpenalised.
    standardize : bool, default False
        Penalise as if each column had been divided by its weighted standard deviation (by its root mean
        square, without an intercept). The coefficients are still in X's own units.
    positive : bool, default False
        Keep the coefficients at zero or more.
    tol : float, default 1e-4
        The duality gap will be at most `tol` times the variance of y. Most fits end exact.
    max_iter : int, default 1000
        The most sweeps over one set of columns. Running out gives a ConvergenceWarning.
    selection : {"cyclic", "random"}, default "cyclic"
        The order of the coordinates. "random" uses `random_state`.
    random_state : int, RandomState or Generator, optional
    coef_init : array of the shape of `coef`, optional
        Where to start.
    precompute : array of shape (features, features), optional
        X'X for the centred X, with weights that sum to the number of rows, if you already have it.

    Returns
    -------
    LassoFit

    Examples
    --------
    >>> from fastlinreg import lasso
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> lasso(X, [0, 1, 6, 7], alpha=1.0).coef
    array([2., 0.])
    >>> lasso(X, [0, 1, 6, 7], alpha=1.0, penalty_factor=[1, 0]).coef
    array([2. , 0.5])
    """
    if type(X) is str:
        return fit_formula(lasso, locals(), penalised=True)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    rows = read_rows(X, y, sample_weight, nan_policy, basis, bases=Bases.NONE)
    settings = check_settings(rows, locals())
    start = None if coef_init is None else check_start(coef_init, rows.targets, rows.features, "coef_init")
    centered = check_flag(fit_intercept, "fit_intercept")
    fit = functools.partial(fit_lasso, alpha=check_number(alpha, "alpha"), settings=settings, centered=centered)
    return on_own_rows(
        rows, lambda rows, targets: fit(rows, precompute=precompute, start=None if start is None else start[targets])
    )


def fit_lasso(
    rows: Source, alpha: float, settings: Settings, *, centered: bool, precompute: Any, start: Array | None
) -> LassoFit:
    if not rows.features:  # there is nothing to penalise
        mean = solve_direct(rows, 0.0, centered=centered)
        gap, sweeps = (np.zeros(np.shape(mean.rss), kind)[()] for kind in (float, int))
        fit = LassoFit((mean.coef, mean.intercept, gap, sweeps, mean.method, mean.nobs), alpha, settings.l1_ratio)
        return fit._matched_to(rows, mean.may_round)
    paths = ElasticNetProblem(rows, settings, np.array([alpha]), centered=centered, precompute=precompute).solve(start)
    if rows.y.is_vector:
        answer = (paths.coef[0, 0], paths.intercept.item(), paths.dual_gap.item(), paths.n_iter.item())
    else:
        answer = (paths.coef[:, 0], paths.intercept[:, 0], paths.dual_gap[:, 0], paths.n_iter[:, 0])
    return LassoFit((*answer, paths.method, paths.nobs), alpha, settings.l1_ratio)._matched_to(rows, paths.may_round)


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Data = None,
    precompute: Data = "auto",
    Xy: Data = None,
    copy_X: bool = True,
    coef_init: Data = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Data = None,
    penalty_factor: Data = None,
    standardize: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    selection: Literal["cyclic", "random"] = "cyclic",
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Compute the elastic net along a path of alphas, as scikit-learn's `enet_path` does.

    No intercept is fitted: centre X and y first if you need one.

    Parameters
    ----------
    X : array, data frame, sparse matrix or Dask collection of shape (n_samples, n_features)
        A frame's categories get a coefficient for each level, in the order of the `term_names` of `lasso`.
    y : array of shape (n_samples,) or (n_samples, n_targets)
        With two axes this is scikit-learn's multi-task path, in which the targets share one support.
        scikit-learn computes it, and `penalty_factor`, `standardize` and `positive` are refused.
    l1_ratio : float from 0 to 1, default 0.5
    eps : float, default 1e-3
        The grid's last alpha over its first, which is the least that zeroes every penalised coefficient.
    n_alphas : int, default 100
    alphas : array or int, optional
        The alphas, or how many.
    precompute : bool, "auto" or array of shape (n_features, n_features), default "auto"
        An array is X'X. Otherwise the method is chosen for you.
    Xy, copy_X, verbose, check_input
        Have no effect: X'y comes with the pass that checks X, and X is never changed.
    return_n_iter : bool, default False
    coef_init, positive, sample_weight, penalty_factor, standardize, tol, max_iter, selection, random_state
        As for `lasso`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In falling order.
    coefs : ndarray of shape (n_features, n_alphas), or (n_targets, n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int
        Only if `return_n_iter`.

    Examples
    --------
    >>> from fastlinreg import enet_path
    >>> alphas, coefs, gaps = enet_path([[-1, -1], [-1, 1], [1, -1], [1, 1]], [-3.5, -2.5, 2.5, 3.5], alphas=[6, 2])
    >>> coefs
    array([[0., 1.],
           [0., 0.]])
    """
    rows = read_rows(X, y, sample_weight, bases=Bases.NONE)
    check_has_columns(rows)
    settings = check_settings(rows, locals())
    grid = check_grid(n_alphas if alphas is None else alphas, eps)
    if rows.y.is_vector:
        start = None if coef_init is None else check_start(coef_init, rows.targets, rows.features, "coef_init")
        problem = ElasticNetProblem(rows, settings, grid, centered=False, precompute=precompute)
        paths = problem.solve(start)
        coefs = (in_float32(paths.coef[0], 0)[0] if paths.may_round else paths.coef[0]).T
        alphas, gaps, sweeps = problem.alphas, paths.dual_gap[0], paths.n_iter[0].tolist()
    else:
        alphas, coefs, gaps, sweeps = _multi_task_path(rows.as_rows(), settings, grid, coef_init)
    return (alphas, coefs, gaps, sweeps) if return_n_iter else (alphas, coefs, gaps)


def lasso_path(X: Data, y: Data, **options: Any) -> tuple[Any, ...]:
    """Compute the lasso along a path of alphas, as scikit-learn's `lasso_path` does.

    It is `enet_path` with ``l1_ratio=1``, and takes the same options and returns the same results.

    Examples
    --------
    >>> from fastlinreg import lasso_path
    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-3.5, -2.5, 2.5, 3.5]
    >>> alphas, coefs, gaps = lasso_path(X, y, alphas=3, eps=0.01)
    >>> alphas, coefs
    (array([3.  , 0.3 , 0.03]), array([[0.  , 2.7 , 2.97],
           [0.  , 0.2 , 0.47]]))
    """
    return enet_path(X, y, l1_ratio=1.0, **options)


def check_grid(alphas: Data, eps: float) -> Array | Grid:
    """Return the alphas in falling order, or how to make them."""
    if isinstance(alphas, int | np.integer):
        if not check_number(eps, "eps", most=1) > 0:
            raise ValueError("eps must be more than zero.")
        return Grid(check_integer(alphas, "alphas", least=1), eps)
    matrix = as_matrix(alphas, "alphas")
    grid = np.sort(matrix.dense().astype(np.float64), axis=None)[::-1].copy()
    if not (matrix.is_vector and len(grid) and 0 <= grid[-1] <= grid[0] < np.inf):
        raise ValueError("alphas must be a list of one or more finite numbers that are zero or more, or a count.")
    return grid


def _multi_task_path(rows: Rows, settings: Settings, grid: Array | Grid, start: Data) -> tuple[Any, ...]:
    from sklearn.linear_model import enet_path as multi_task_path

    if settings.factors is not None or settings.standardize or settings.positive:
        raise ValueError(
            "positive, penalty_factor and standardize are not allowed for multi-output paths (y.ndim != 1). "
            "Pass one column of y at a time."
        )
    rows.refuse_bad_values()
    kept, y, weights = rows.counted()
    roots = np.sqrt(weights / weights.mean())[:, None]
    X, y = rows.X.dense()[kept] * roots, y * roots  # in float64, whatever X's dtype
    if isinstance(grid, Grid):
        greatest = np.linalg.norm(X.T @ y, axis=1).max() / (len(y) * settings.l1_ratio)
        grid = grid.down_from(max(greatest, np.finfo(float).resolution))
    options = {"l1_ratio": settings.l1_ratio, "tol": settings.tol, "max_iter": settings.max_iter}
    start = None if start is None else np.array(start, float)  # scikit-learn would overwrite it
    alphas, coefs, *evidence = run_interruptibly(
        lambda: multi_task_path(X, y, alphas=grid, coef_init=start, precompute=False, return_n_iter=True, **options)
    )
    rounds = may_round(rows, coefs.swapaxes(1, 2), np.zeros((rows.targets, len(alphas))))
    return (alphas, in_float32(coefs, 0)[0] if rounds else coefs, *evidence)
