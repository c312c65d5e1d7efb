"""SGDRegressor."""

import copy
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from fastlinreg._api.sgd import OPTION_RULES, check_options, fit_sgd, start_at
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import NONE, number
from fastlinreg._passes.rows import Rows
from fastlinreg._results.fit import SGDFit
from fastlinreg._results.storage import public
from fastlinreg._solvers.sgd.epochs import SGDOptions
from fastlinreg._solvers.sgd.memory import Memory
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import OneTarget, check_one_target, rules_for

_ONE_TARGET = "SGD fits one target."
_NEW_LEVEL = (
    " SGD cannot add a term later, so give the first call a row of every level, or use Ridge.partial_fit, which can."
)


@public
class SGDRegressor(OneTarget):
    """Stochastic gradient descent that needs no tuning: a drop-in for scikit-learn's `SGDRegressor`.

    Parameters
    ----------
    warm_start : bool, default False
        Start `fit` from the last coefficients.
    loss, penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, epsilon, random_state
        As for `sgd`.
    learning_rate, eta0, power_t, early_stopping, validation_fraction, n_iter_no_change, average, batch_size
        As for `sgd`.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        The rows seen, plus 1.
    loss_curve_ : ndarray
        The objective during each epoch, over all calls since the last `fit`.
    fit_ : SGDFit
    n_features_in_, feature_names_in_
        As for `LinearRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinreg import SGDRegressor
    >>> model, rng = SGDRegressor(random_state=0), np.random.default_rng(0)
    >>> for _ in range(20):
    ...     X = rng.normal([2000, 40], [5, 1000], size=(500, 2))
    ...     model = model.partial_fit(X, X @ [3, 2])
    >>> model.coef_.round(1)
    array([3., 2.])
    """

    warm_start: bool
    random_state: Any
    fit_: SGDFit
    n_iter_: int
    t_: float
    loss_curve_: Array
    _memory: dict[str, Any]

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: bool | int = 0,
        epsilon: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int | str = "auto",
        batch_size: int | str = "auto",
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **OPTION_RULES, l1_ratio=NONE | number(0, 1))

    def fit(  # type: ignore[override]
        self, X: Data, y: Data, coef_init: Data = None, intercept_init: Data = None, sample_weight: Data = None
    ) -> Self:
        """Fit the model, as `LinearRegression.fit` does, from `coef_init` and `intercept_init` if they are given."""
        if np.any(self.warm_start) and hasattr(self, "coef_"):
            coef_init = self._dense_coef() if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        return self._fit_with(lambda rows: self._solve(rows, coef_init, intercept_init), X, y, sample_weight)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Run one epoch on these rows, going on from the last call. If that fails, the estimator stays as it was.

        The levels of any categories are those of the first call, and a new one is an error.
        """
        if goes_on := self._has_begun():
            check_pairing(warn=True, X=X, y=y, sample_weight=sample_weight)
            X, y = self._as_fitted(X, _NEW_LEVEL), y if y is None else as_matrix(y, "y")

        def solve(rows: Rows) -> dict[str, Any]:
            options, memory = check_options(self.__dict__), start_at(None, None, rows)
            if options.validation_fraction:
                raise ValueError("early_stopping should be False with partial_fit.")
            earlier = np.empty(0)
            if goes_on:
                memory, earlier = Memory(**self._memory), self.loss_curve_
            check_one_target(rows, _ONE_TARGET)
            if rows.weights is not None and not rows.weights.dense().any():
                return self._unmoved(rows, memory)
            return self._descend(rows, options._replace(max_iter=1, tol=None), memory, earlier)

        return self._fit_with(solve, X, y, sample_weight, keep_names=goes_on)

    def _has_begun(self) -> bool:
        """Rows that all had no weight brought no level, so they leave the terms open."""
        return hasattr(self, "_memory") and bool(self._coding is None or self._memory["seen"])

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix of one row. The next fit makes it dense again."""
        self.coef_ = scipy.sparse.csr_matrix(self._dense_coef()[None])  # type: ignore[assignment]
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array of shape (n_features,) again."""
        self.coef_ = self._dense_coef()
        return self

    def _dense_coef(self) -> Array:
        check_is_fitted(self, "coef_")
        coef: Any = self.coef_
        return np.ravel(coef.toarray() if hasattr(coef, "toarray") else coef)

    def predict(self, X: Data) -> Array:
        """Predict from X, as `LinearRegression.predict` does."""
        is_sparse = hasattr(self.__dict__.get("coef_"), "toarray")
        return OneTarget.predict(copy.copy(self).densify() if is_sparse else self, X)

    def _solve(self, rows: Rows, coef: Data = None, intercept: Data = None) -> dict[str, Any]:
        check_one_target(rows, _ONE_TARGET)
        return self._descend(rows, check_options(self.__dict__), start_at(coef, intercept, rows), np.empty(0))

    def _descend(self, rows: Rows, options: SGDOptions, memory: Memory, earlier_losses: Array) -> dict[str, Any]:
        seed: Any = self.random_state
        if isinstance(seed, int | np.integer):
            seed = [seed, int(memory.seen)]  # so that each call of partial_fit has its own order
        fit, memory = fit_sgd(rows, options, memory, seed if memory.seen else self.random_state)
        return self._attributes(fit, memory, earlier_losses)

    def _unmoved(self, rows: Rows, memory: Memory) -> dict[str, Any]:
        """A chunk whose weights are all zero changes nothing. If it is the first, the model is all zeros."""
        rows.refuse_bad_values()
        if self._has_begun():
            return {name: value for name, value in vars(self).items() if name.endswith("_")}
        fit = SGDFit(np.zeros(rows.features), 0.0, np.empty(0), 0)._matched_to(rows, rounds=True)
        return self._attributes(fit, memory, np.empty(0))

    @staticmethod
    def _attributes(fit: SGDFit, memory: Memory, earlier_losses: Array) -> dict[str, Any]:
        return {
            "fit_": fit,
            "coef_": fit.coef,
            "intercept_": np.array([fit.intercept], fit.coef.dtype),
            "n_iter_": fit.n_iter,
            "t_": memory.seen + 1,
            "loss_curve_": np.concatenate([earlier_losses, fit.loss_curve]),
            "_memory": memory._asdict(),
        }
