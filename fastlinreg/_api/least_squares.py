"""Ordinary least squares and ridge regression."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.absorbed import Design
from fastlinreg._api.batch import check_options
from fastlinreg._api.formula import fit_formula
from fastlinreg._api.stacked import fit_stack
from fastlinreg._data.coding import Bases
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.parameters import (
    NAN_POLICIES,
    check_alphas,
    check_choice,
    check_flag,
    check_integer,
    check_number,
)
from fastlinreg._inference.robust import CovarianceChoice, check_covariance, robust_covariance
from fastlinreg._inference.significance import Significance
from fastlinreg._kernels import kernels
from fastlinreg._passes.source import Source
from fastlinreg._passes.stack import Stack, is_stack
from fastlinreg._results.fit import Fit, IterativeFit, LeastSquaresFit, RidgeFit, plain_fit
from fastlinreg._results.many import StackedFit
from fastlinreg._runtime.pool import lender
from fastlinreg._solvers.bounded.limits import check_limits
from fastlinreg._solvers.bounded.solve import solve_bounded
from fastlinreg._solvers.feature_penalties import EQUAL, FeaturePenalties, check_penalties, solve_ridge
from fastlinreg._solvers.many.batch import BatchOptions
from fastlinreg._solvers.route import Method, solve_direct, solve_least_squares
from fastlinreg._solvers.solution import Iterated
from fastlinreg._types import Array, Data

_solve_small = kernels.solve_small
_SOLVERS = ("auto", "direct", "cg", "gd", "lbfgs")
_MOST_RESUMABLE_FEATURES = 1024  # 8 MB of moments


def ols(
    X: Data,
    y: Data,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    absorb: Data = None,
    bounds: tuple[Data, Data] | None = None,
    sum_to: Data = None,
    solver: Literal["auto", "direct", "cg", "gd", "lbfgs"] = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    basis: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    cov_type: str = "nonrobust",
    groups: Data = None,
    maxlags: int | None = None,
    times: Data = None,
    use_t: bool = True,
    statistics: bool = False,
) -> LeastSquaresFit | Any:  # so that a type checker knows the usual result, and allows the others
    """Fit ordinary least squares: minimise ``sum(weight * (y - X @ coef - intercept) ** 2)``.

    If the columns are collinear, or outnumber the rows, the answer is the one with the least ``|coef|``.

    Parameters
    ----------
    X : array, data frame, sparse matrix, LinearOperator or Dask collection, of shape (rows, features)
        A 1-D X is one feature. It is read where it lies, and never changed. An array of shape
        (..., rows, features) is a stack of problems, and then y has those leading axes too. A frame's text and
        category columns get a term for each level but the first.
    y : array of shape (rows,) or (rows, targets)
    sample_weight : array of shape (rows,), or a number, optional
        Zero or more. A row of zero weight is left out.
    fit_intercept : bool, default True
    absorb : column of labels, or a data frame, dict or list of such columns, optional
        Fixed effects: each level gets an intercept of its own, which is solved for but is not among the coefficients.
        There may be millions. The fit has them in `effects`, and its `predict` needs `absorb` too.
        With Dask there may be only one such column.
    bounds : (low, high), optional
        Keep each slope within these. Each is None, a number, or one for each feature, which may be infinite.
        A slope at a bound equals it exactly, and ``low == high`` fixes one. The intercept is free.
    sum_to : float or array of shape (targets,), optional
        Make the slopes sum to this. With it or `bounds`, the result is a plain `Fit`, which has no statistics,
        and where several answers fit equally well it need not be the one with the least ``|coef|``.
    solver : {"auto", "direct", "cg", "gd", "lbfgs"}, default "auto"
        "direct" solves by Cholesky, estimates the error, and refines or turns to QR only if it must. The others
        iterate: conjugate gradients, steepest descent and L-BFGS. "auto" is "direct", or "cg" if X is too
        large for a Gram matrix; if that fails to converge, it solves directly where it can afford to.
    tol : float, optional
        For iterating: stop at this relative residual of the scaled normal equations. By default, go on until
        the coefficients are right to 1e-6 or better.
    max_iter : int, optional
        For iterating: the most iterations in a linear solve. Running out gives a ConvergenceWarning.
    basis : callable or scikit-learn transformer, optional
        Fit on ``basis(X)``, which is made a slice of rows at a time, perhaps in several threads. An unfitted
        transformer is copied and fitted to X first. `predict` applies it too.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" leaves out each row with a NaN, a missing value or a mask in X, y or the weights. A gap in one
        target costs the others nothing.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default "nonrobust"
        The covariance behind the standard errors, as in statsmodels. The robust ones cost one more pass.
    groups : column of labels, or a data frame, 2-D array, dict or list of such columns, optional
        For "cluster". Several columns cluster the errors in as many ways. Under "omit", a row with no label is
        left out.
    maxlags : int, optional
        For "HAC": how many rows or distinct times apart errors may correlate, with Bartlett's weights. By default,
        ``floor(4 * (T / 100) ** (2 / 9))`` for T of them.
    times : column of dates or numbers, optional
        For "HAC": each row's time, if the rows are not one series in order. Where times repeat, as in a panel, the
        errors are Driscoll and Kraay's.
    use_t : bool, default True
        Take p-values and intervals from Student's t, with one degree of freedom fewer than there are clusters or
        repeated times, or else those of the residuals. False takes them from the normal distribution.
    statistics : bool, default False
        For a stack: also compute `rss`, `rsquared` and the standard errors. A single fit always can.

    Returns
    -------
    LeastSquaresFit; IterativeFit if it iterated; StackedFit for a stack; Fit with `bounds` or `sum_to`

    Raises
    ------
    ValueError, TypeError
        For bad input, such as bounds that nothing can meet. The message names the cause and its place.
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
    >>> ols([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10], bounds=(0, 0.75), sum_to=1).coef
    array([0.75, 0.25])
    """
    if type(X) is str:
        return fit_formula(ols, locals())
    limited = bounds is not None or sum_to is not None
    plain = solver == "auto" and nan_policy == "raise" and cov_type == "nonrobust" and use_t is True and not limited
    plain = plain and tol is max_iter is basis is groups is maxlags is times is absorb is None
    if small := _solve_small(X, y, sample_weight, 0.0, fit_intercept, lender) if plain else None:
        return LeastSquaresFit(small)._in_float32() if small.may_round else LeastSquaresFit(small)
    use_t = check_flag(use_t, "use_t")
    covariance = check_covariance(cov_type, groups, maxlags, times, absorb)
    if limited and (cov_type != "nonrobust" or not use_t):
        raise ValueError("A fit with bounds or sum_to has no standard errors: leave out cov_type and use_t.")
    if is_stack(X):
        plain = tol is max_iter is basis is absorb is None and cov_type == "nonrobust"
        options = check_options(0.0, fit_intercept, nan_policy, statistics)
        return _tested_by(_fit_stack(X, y, sample_weight, options, solver, plain, limited), use_t)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    chosen, centered = _checked(solver, tol, max_iter, small is None), check_flag(fit_intercept, "fit_intercept")
    if cov_type != "nonrobust" and solver not in ("auto", "direct"):
        raise ValueError(f'cov_type={cov_type!r} needs the factor of a direct solve. Pass solver="auto".')
    design = Design(
        X, y, sample_weight, absorb, nan_policy, basis, Bases.of_least_squares(centered), **covariance.labels
    )
    if limited:
        return _fit_within(design, np.zeros(design.rows.targets), bounds, sum_to, chosen, EQUAL, centered=centered)

    def fitter(rows: Source, _: object, centered: bool) -> Fit:
        if cov_type == "nonrobust":
            return _tested_by(_fit_plainly(rows, chosen, centered=centered), use_t)
        return _tested_by(_fit_robustly(rows, covariance, centered=centered), use_t)

    return design.fit(fitter, centered=centered)


def _tested_by[F: Fit](fit: F, use_t: bool) -> F:
    if not use_t and isinstance(fit, Significance):
        fit.use_t = False
    return fit


def _fit_robustly(rows: Source, choice: CovarianceChoice, *, centered: bool) -> LeastSquaresFit:
    solution = solve_direct(rows, 0.0, centered=centered)
    return LeastSquaresFit(solution, robust_covariance(rows, solution, choice))._matched_to(rows, solution.may_round)


def ridge(
    X: Data,
    y: Data,
    alpha: ArrayLike = 1.0,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    absorb: Data = None,
    penalty_factor: Data = None,
    standardize: bool = False,
    bounds: tuple[Data, Data] | None = None,
    sum_to: Data = None,
    solver: Literal["auto", "direct", "cg", "gd", "lbfgs"] = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    basis: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    statistics: bool = False,
) -> RidgeFit | Any:
    """Fit ridge regression: minimise the weighted sum of squared errors plus ``alpha * |coef| ** 2``.

    Neither the intercept nor absorbed effects are penalised. A category gets a term for every level.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, absorb, bounds, sum_to, solver, tol, max_iter, basis, nan_policy
        As for `ols`.
    alpha : float or array of shape (targets,), default 1.0
        Zero or more. Zero is least squares.
    penalty_factor : array of shape (features,), optional
        A multiple of alpha for each feature, used as given. Zero leaves it unpenalised.
    standardize : bool, default False
        Penalise as if each column had a standard deviation of 1. The coefficients are still in X's units.
    statistics : bool, default False
        For a stack: also compute `rss` and `rsquared`.

    Returns
    -------
    RidgeFit; IterativeFit if it iterated; StackedFit for a stack; Fit with `bounds` or `sum_to`

    Examples
    --------
    >>> from fastlinreg import ridge
    >>> ridge([-1, 0, 1], [1, 4, 7], alpha=1.0).coef
    array([2.])
    """
    if type(X) is str:
        return fit_formula(ridge, locals(), penalised=True)
    limited = bounds is not None or sum_to is not None
    usual = tol is max_iter is basis is penalty_factor is absorb is None and standardize is False
    plain = usual and type(alpha) is float and solver == "auto" and nan_policy == "raise" and not limited
    if small := _solve_small(X, y, sample_weight, alpha, fit_intercept, lender) if plain else None:
        return RidgeFit(small, alpha)._in_float32() if small.may_round else RidgeFit(small, alpha)
    if is_stack(X):
        options = check_options(alpha, fit_intercept, nan_policy, statistics)
        return _fit_stack(X, y, sample_weight, options, solver, usual, limited)
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    chosen, centered = _checked(solver, tol, max_iter, small is None), check_flag(fit_intercept, "fit_intercept")
    design = Design(X, y, sample_weight, absorb, nan_policy, basis, Bases.NONE)
    alphas, penalties = (
        check_alphas(alpha, design.rows.targets),
        check_penalties(design.rows, penalty_factor, standardize),
    )
    if absorb is not None and penalties.standardize:
        penalties = FeaturePenalties(penalties.roots(design.x_spreads(), design.rows.features) ** 2, False)
    if limited:
        return _fit_within(design, alphas, bounds, sum_to, chosen, penalties, centered=centered)
    found = design.fit(
        lambda rows, some, centered: fit_ridge(rows, alphas[some], chosen, penalties, centered=centered),
        centered=centered,
    )
    if isinstance(found, RidgeFit):
        found.alpha = alphas if np.ndim(alpha) else float(alphas[0])
    return found


def _fit_within(
    design: Design,
    alphas: Array,
    bounds: Any,
    sum_to: Data,
    method: Method,
    penalties: FeaturePenalties,
    *,
    centered: bool,
) -> Fit:
    if isinstance(design.rows.X, OperatorMatrix):
        raise TypeError("bounds and sum_to need the entries of X, which a LinearOperator does not give.")
    limits = check_limits(bounds, sum_to, design.rows)
    if method.name not in ("auto", "direct"):
        raise ValueError(f'solver={method.name!r} cannot keep to bounds or sum_to. Pass solver="auto".')

    def fitter(rows: Source, targets: Array | slice, centered: bool) -> Fit:
        own = limits.for_targets(targets)
        return plain_fit(solve_bounded(rows, alphas[targets], own, method, penalties, centered=centered), rows, own)

    return design.fit(fitter, centered=centered)


def _fit_stack(
    X: Data, y: Data, sample_weight: Data, options: BatchOptions, solver: str, plain: bool, limited: bool
) -> StackedFit:
    if limited:
        raise ValueError("A stack takes no bounds or sum_to. Fit one problem at a time, or many targets on one X.")
    if not (plain and solver in ("auto", "direct")):
        raise ValueError(
            "A stack is solved directly, so it takes no iterative solver, tol, max_iter, basis, absorb, cov_type, "
            "groups, penalty_factor or standardize. For those, fit one problem at a time."
        )
    return fit_stack(Stack(X, y, sample_weight, options.nan_policy), options)


def _checked(solver: str, tol: float | None, max_iter: int | None, may_be_small: bool) -> Method:
    check_choice(solver, "solver", _SOLVERS)
    tol = None if tol is None else check_number(tol, "tol")
    max_iter = None if max_iter is None else check_integer(max_iter, "max_iter", least=1)
    return Method(solver, tol, max_iter, may_be_small, may_be_single=True)


def _fit_plainly(rows: Source, method: Method, *, centered: bool) -> LeastSquaresFit | IterativeFit:
    found = solve_least_squares(rows, 0.0, method, centered=centered)
    fit = IterativeFit(found) if isinstance(found, Iterated) else LeastSquaresFit(found)
    return fit._matched_to(rows, found.may_round)


def fit_ridge(
    rows: Source,
    alpha: ArrayLike,
    method: Method,
    penalties: FeaturePenalties = EQUAL,
    *,
    centered: bool,
    resumable: bool = False,
) -> RidgeFit | IterativeFit:
    """A `resumable` fit keeps its moments, if they are small, so that more rows can join them."""
    alphas = check_alphas(alpha, rows.targets)
    keep = resumable and rows.features <= _MOST_RESUMABLE_FEATURES
    if penalties.are_equal:
        found = solve_least_squares(rows, alphas, method, centered=centered, resumable=keep)
    else:
        found = solve_ridge(rows, alphas, penalties, method, centered=centered)
    if isinstance(found, Iterated):
        return IterativeFit(found)._matched_to(rows, found.may_round)
    fit = RidgeFit(found, alphas if np.ndim(alpha) else float(alphas[0]))
    if found.moments is not None:
        fit._kept = found, found.coef.copy(), centered
    return fit._matched_to(rows, found.may_round)
