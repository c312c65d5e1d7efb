"""BayesianRidge."""

import copy
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastlinreg._data.categories import coded_as
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.parameters import FLAG, NONE, Rule, number
from fastlinreg._passes.rounding import in_float32, may_round
from fastlinreg._passes.source import Source
from fastlinreg._passes.views import slices
from fastlinreg._results.storage import public
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.bayes.evidence import Precision
from fastlinreg._solvers.bayes.posterior import posterior
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import OneTarget, check_one_target, rules_for

_LEAST_SLICE_ROWS = 64  # Even a wide X is sliced into enough rows to repay reading all the directions.
_POSITIVE = NONE | Rule("a number above 0", lambda value: number().accepts(value) and value > 0)


@public
class BayesianRidge(OneTarget):
    """Ridge whose penalty maximises the evidence: a drop-in for scikit-learn's `BayesianRidge`.

    The noise is normal with precision alpha, and the coefficients have a normal prior of precision lambda.
    It searches for the highest peak of the evidence, which counts as one iteration. A sample weight counts as that
    many rows, so weights that sum to too little to fit from are refused.

    Parameters
    ----------
    max_iter : int, default 300
        For iterating from `alpha_init` or `lambda_init`. Running out gives a ConvergenceWarning.
    tol : float, optional
        For iterating: stop once the coefficients' changes add up to less than this, if the log evidence is then
        within 0.01 of its peak. By default, once the precisions have settled.
    alpha_1, lambda_1 : float, default 1e-6
        The shapes of the Gamma priors on the two precisions.
    alpha_2, lambda_2 : float, optional
        Their rates. By default they are weak relative to the data, so the units of y do not matter.
    alpha_init, lambda_init : float, optional
        Iterate from these precisions, as scikit-learn does, to the peak that they lead to.
    compute_score : bool, default False
        Keep the log evidence of each iteration in `scores_`.
    fit_intercept : bool, default True
    copy_X, verbose
        Have no effect.
    noise_precision, prior_precision : float, optional
        Fix alpha or lambda instead of learning it. With both, the result is the exact posterior for them.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean.
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior covariance, computed when asked for.
    alpha_, lambda_, intercept_ : float
    scores_, n_iter_, X_offset_, X_scale_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from fastlinreg import BayesianRidge
    >>> model = BayesianRidge(noise_precision=1, prior_precision=1).fit([[-1], [0], [1]], [1, 4, 7])
    >>> model.coef_, model.sigma_
    (array([2.]), array([[0.333...]]))
    """

    _reads_summaries = True
    alpha_: float
    lambda_: float
    X_offset_: Array
    _directions: Array
    _variances: Array

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float | None = None,
        alpha_1: float = 1e-6,
        alpha_2: float | None = None,
        lambda_1: float = 1e-6,
        lambda_2: float | None = None,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool | int = False,
        noise_precision: float | None = None,
        prior_precision: float | None = None,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(
        __init__,
        tol=_POSITIVE,
        alpha_1=number(),
        alpha_2=NONE | number(),
        lambda_1=number(),
        lambda_2=NONE | number(),
        alpha_init=NONE | number(),
        lambda_init=NONE | number(),
        compute_score=FLAG,
        noise_precision=_POSITIVE,
        prior_precision=_POSITIVE,
    )

    def _solve(self, rows: Source) -> dict[str, Any]:
        check_one_target(rows, "BayesianRidge fits one target.")
        given, dtype = self.__dict__, np.float32 if rows.X.is_float32 else np.float64
        noise = Precision(given["noise_precision"], given["alpha_init"] or None, given["alpha_1"], given["alpha_2"])
        prior = Precision(given["prior_precision"], given["lambda_init"] or None, given["lambda_1"], given["lambda_2"])
        found = posterior(
            rows,
            noise,
            prior,
            centered=bool(self.fit_intercept),
            max_iter=given["max_iter"],
            tol=given["tol"],
            scored=bool(given["compute_score"]),
        )
        fitted = found.coef, found.intercept
        coef, intercept = in_float32(*fitted) if may_round(rows, *fitted) else fitted
        return {
            "coef_": coef,
            "intercept_": coef.dtype.type(intercept) if self.fit_intercept else 0.0,
            "alpha_": found.noise_precision,
            "lambda_": found.prior_precision,
            "scores_": np.array(found.scores) if given["compute_score"] else [],
            "n_iter_": found.n_iter,
            "X_offset_": np.array(found.x_means),
            "X_scale_": np.ones(rows.features, dtype),
            "_directions": found.directions,
            "_variances": found.variances,
        }

    @property
    def sigma_(self) -> Array:
        check_is_fitted(self)
        directions, features = self._directions, len(self.coef_)
        require_memory(24 * features**2, (features, features))  # Up to three float64 squares are held at once.
        covariance = directions.T * self._variances @ directions
        if len(directions) < features:  # Directions that X does not span keep the prior's variance.
            covariance += (np.eye(features) - directions.T @ directions) / self.lambda_
        return np.asarray(covariance, self.coef_.dtype)

    def predict(self, X: Data, return_std: bool = False) -> Any:
        """Predict the mean of y at each row of X; with `return_std`, also its predictive standard deviation."""
        mean = super().predict(X)
        if not return_std:
            return mean
        if is_lazy(X):
            from fastlinreg._data.partitions import map_rows  # imports Dask

            return mean, map_rows(copy.copy(self)._predict_std, X)
        return mean, self._predict_std(X)

    def _predict_std(self, X: Data) -> Array:
        matrix = as_matrix(X, "X") if (coding := self._fitted_coding()) is None else coded_as(coding, X)
        variance = np.full(matrix.shape[0], 1 / self.alpha_)
        for part in slices(0, *matrix.shape, least=_LEAST_SLICE_ROWS):
            centered = matrix.dense(part) - self.X_offset_
            along = centered @ self._directions.T
            variance[part] += np.square(along) @ self._variances
            if len(self._directions) < matrix.shape[1]:
                variance[part] += np.square(centered - along @ self._directions).sum(axis=1) / self.lambda_
        dtype = np.float32 if matrix.is_float32 and self.coef_.dtype == np.float32 else np.float64
        return np.asarray(np.sqrt(variance), dtype)
