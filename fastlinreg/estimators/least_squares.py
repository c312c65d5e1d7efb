"""LinearRegression and Ridge."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastlinreg._api.least_squares import fit_ridge
from fastlinreg._data.coding import Bases
from fastlinreg._data.layout import Layout
from fastlinreg._data.parameters import ARRAY, FLAG, NONE, check_alphas, integer, number, one_of
from fastlinreg._passes.coded_tally import with_base_terms
from fastlinreg._passes.source import Source
from fastlinreg._passes.tally import Tally
from fastlinreg._results.fit import Fit, IterativeFit, LeastSquaresFit, RidgeFit, plain_fit
from fastlinreg._results.storage import public
from fastlinreg._solvers.bounded.limits import Limits
from fastlinreg._solvers.bounded.solve import bounded_from, bounds_by_iteration, nonnegative
from fastlinreg._solvers.direct.reduced import singular_values, truncate
from fastlinreg._solvers.direct.resume import CannotResume, tally_of_factor, tally_of_moments
from fastlinreg._solvers.feature_penalties import check_penalties
from fastlinreg._solvers.route import Method, solve_least_squares
from fastlinreg._solvers.solution import Answer, Iterated
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import rules_for
from fastlinreg.estimators._streaming import START_AGAIN, Streaming, deferred


@public
class LinearRegression(Streaming):
    """Ordinary least squares: a drop-in for scikit-learn's `LinearRegression`.

    It adds an exact `partial_fit`, and takes Dask collections.

    Parameters
    ----------
    fit_intercept : bool, default True
    copy_X : bool, default True
        Has no effect: X is neither copied nor changed.
    tol : float, optional
        By default the rank is judged after scaling the columns, so their units do not matter. A number
        means what it does in scikit-learn: for dense X, singular values of at most `tol` times the
        greatest count as zero. For sparse X it is the stopping tolerance, if that iterates.
    n_jobs : int, optional
        Has no effect. Threads follow threadpoolctl and ``OMP_NUM_THREADS``.
    positive : bool, default False
        Keep the coefficients at zero or more.
    categorical_features : {None, "from_dtype"}, default None
        "from_dtype" fits a frame's text and category columns as levels, as `ols` does, so a first level is a base
        with no term. None refuses such columns.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Like `singular_`, it is absent if X was too large for a direct solve.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred, weighted X, computed when asked for.
    fit_ : Fit
        The evidence for the answer: what `ols` returns, unless `positive` or `tol` changed it.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names. These two describe X as it was given, in which a category is one column.
    term_names_ : ndarray of str
        The name of each coefficient, if X had column names: ``name[level]`` for a category's.
    levels_ : dict
        Each category's levels, in order and with any base, by the name of its column.

    Examples
    --------
    >>> from fastlinreg import LinearRegression
    >>> model = LinearRegression().fit([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10])
    >>> model.coef_, model.predict([[10, 10]])
    (array([2., 3.]), array([51.]))
    """

    rank_: int = deferred()
    _unconstrained: LeastSquaresFit | None = deferred()
    _singular_count: int = deferred()

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.categorical_features = categorical_features

    _rules = rules_for(__init__, tol=NONE | number())

    def _bases(self) -> Bases:
        return Bases.of_least_squares(self.fit_intercept)

    def _solve(self, rows: Source) -> dict[str, Any]:
        centered = bool(self.fit_intercept)
        if self.positive and bounds_by_iteration(rows):
            bounded = nonnegative(rows, np.zeros(rows.targets), centered=centered, tol=self.tol)
            return self._attributes_of(plain_fit(bounded, rows)) | {"_unconstrained": None}
        cutoff, kept = None if self.positive or rows.sparse is not None else self.tol, self._kept_of(rows)
        rows = rows if cutoff is None else rows.as_exact()
        method = Method("direct" if self.positive else "auto", self.tol, may_be_single=not self.positive)
        found = solve_least_squares(rows, 0.0, method, centered=centered, needs_factor=True, resumable=True)
        if isinstance(found, Iterated):
            return self._attributes_of(plain_fit(found, rows)) | {"_unconstrained": None}
        free, rank = LeastSquaresFit(found)._matched_to(rows, found.may_round), found.rank
        fit: Fit = free
        if self.positive and (found.coef < 0).any():
            fit = plain_fit(bounded_from(found, rows, Limits.nonnegative(rows.features)), rows)
        elif cutoff is not None and (truncated := truncate(rows, found.factor, rank, cutoff, centered=centered)):
            coef, intercept, rank = truncated
            fit = plain_fit(Answer(coef, intercept, "truncated-svd", found.nobs), rows)
        extras = {"rank_": rank, "_unconstrained": free, "_singular_count": min(rows.length(), rows.features)}
        return self._attributes_of(fit) | extras | kept

    def _resume(self, x: Layout, y: Layout) -> tuple[Tally, dict[str, Any]]:
        if (fit := self._unconstrained) is None:
            raise CannotResume("X was too large for a direct solve, so it kept no summary")
        factor = fit._factor
        if (coding := self._fitted_coding()) is not None:
            factor = with_base_terms(factor, coding)
            x = Layout.named(len(factor.x_means), None)
        return tally_of_factor(factor, fit.rank, fit.nobs, x, y), {"through_origin": not factor.centered}

    @property
    def singular_(self) -> Array:
        check_is_fitted(self)
        if (fit := self._unconstrained) is None:
            raise AttributeError("X was too large for a direct solve, so its singular values are not known.")
        return singular_values(fit._factor, self._singular_count).astype(fit.coef.dtype)


@public
class Ridge(Streaming):
    """Least squares with the penalty ``alpha * |coef|²``: a drop-in for scikit-learn's `Ridge`.

    It adds an exact `partial_fit`, and takes Dask collections.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default 1.0
    fit_intercept : bool, default True
    copy_X : bool, default True
        Has no effect: X is neither copied nor changed.
    max_iter : int, optional
    tol : float, optional
        As for `ols`: limits for conjugate gradients, which runs if X is too large for a direct solve.
    solver : {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}, default "auto"
        Every name reaches the same optimum, by the method that suits X.
    positive : bool, default False
        Keep the coefficients at zero or more.
    random_state : int or RandomState, optional
        Has no effect: nothing is random.
    penalty_factor, standardize
        As for `ridge`.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As for `LinearRegression`.
    n_iter_ : ndarray of shape (n_targets,)
        Ones for a direct solve.
    solver_ : str
        The name that was given; for "auto", "cholesky", "sparse_cg", or "lbfgs" if `positive`.
        ``fit_.method`` says what ran.
    fit_ : Fit
        The evidence for the answer: what `ridge` returns, unless `positive`.

    Examples
    --------
    >>> from fastlinreg import Ridge
    >>> Ridge(alpha=1.0).fit([[-1], [0], [1]], [1, 4, 7]).coef_
    array([2.])
    """

    n_iter_: Array = deferred()
    solver_: str = deferred()

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        penalty_factor: Data = None,
        standardize: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.categorical_features = categorical_features

    _rules = rules_for(
        __init__,
        alpha=number() | ARRAY,
        max_iter=NONE | integer(1),
        tol=NONE | number(),
        solver=one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        penalty_factor=NONE | ARRAY,
        standardize=FLAG,
    )

    def _solve(self, rows: Source) -> dict[str, Any]:
        penalties, centered = check_penalties(rows, self.penalty_factor, self.standardize), bool(self.fit_intercept)
        if self.positive:
            alphas = check_alphas(self.alpha, rows.targets)
            bounded = nonnegative(rows, alphas, penalties, centered=centered, tol=self.tol, max_iter=self.max_iter)
            fit = plain_fit(bounded, rows)
        else:
            solver = Method("auto", self.tol, self.max_iter, may_be_single=True)
            fit = fit_ridge(rows, self.alpha, solver, penalties, centered=centered, resumable=True)
        iterated = isinstance(fit, IterativeFit)
        automatic = "lbfgs" if self.positive else "sparse_cg" if iterated else "cholesky"
        return self._attributes_of(fit) | {
            "coef_": fit.coef.ravel() if rows.targets == 1 else fit.coef,  # scikit-learn's shape for one column
            "n_iter_": np.full(rows.targets, getattr(fit, "n_iter", 1), np.int32),
            "solver_": automatic if self.solver == "auto" else self.solver,
            **self._kept_of(rows),
        }

    def _resume(self, x: Layout, y: Layout) -> tuple[Tally, dict[str, Any]]:
        if not isinstance(self.fit_, RidgeFit) or self.fit_._kept is None:
            raise CannotResume(
                "it holds no summary. A fit keeps none if X is wide, has very many columns or needs rescaling, or "
                "with positive, penalty_factor or standardize; nor does a pickled or deep-copied one"
            )
        solution, coef, centered = self.fit_._kept
        tally, needs_penalty = tally_of_moments(replace(solution, coef=coef), self.fit_.alpha, centered, x, y)
        return tally, {
            "through_origin": not centered,
            "least_alpha": float(np.min(self.fit_.alpha)) * needs_penalty,
        }

    def _check_stream(self, targets: int, limits: dict[str, Any]) -> None:
        super()._check_stream(targets, limits)
        least = self.alpha if type(self.alpha) is float else check_alphas(self.alpha, targets).min()
        if limits.get("least_alpha") and (self.standardize or self.penalty_factor is not None):
            least = 0.0  # some features' penalties may be less than alpha
        if least < limits.get("least_alpha", 0):
            raise ValueError(
                f"What fit kept of the first rows is exact only for an alpha of {limits['least_alpha']} or more. "
                + START_AGAIN
            )
