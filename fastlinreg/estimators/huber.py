"""HuberRegressor."""

from typing import Any

import numpy as np

from fastlinreg._data.parameters import check_start, integer, number
from fastlinreg._passes.rows import Rows
from fastlinreg._results.storage import public
from fastlinreg._solvers.robust.huber import huber
from fastlinreg._types import Array
from fastlinreg.estimators._base import OneTarget, check_one_target, rules_for


@public
class HuberRegressor(OneTarget):
    """Regression that outliers in y cannot drag far: a drop-in for scikit-learn's `HuberRegressor`.

    A residual counts as its square up to `epsilon` times a scale, which is fitted too, and linearly beyond.

    Parameters
    ----------
    epsilon : float, default 1.35
        1 or more. Smaller is more robust.
    max_iter : int, default 100
        The most reweighting steps.
    alpha : float, default 0.0001
        The penalty is ``alpha * |coef|²``.
    warm_start : bool, default False
    fit_intercept : bool, default True
    tol : float, default 1e-5
        Stop once a step moves the fitted values by less than this times the scale.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, scale_ : float
    outliers_ : ndarray of bool, of shape (n_samples,)
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.

    Examples
    --------
    >>> from fastlinreg import HuberRegressor
    >>> model = HuberRegressor().fit([[x] for x in range(8)], [0.1, 2, 3.9, 6, 8.1, 99, 12, 13.9])
    >>> model.coef_.round(1), model.outliers_[5]
    (array([2.]), np.True_)
    """

    scale_: float
    outliers_: Array
    n_iter_: int

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 0.0001,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, epsilon=number(1), max_iter=integer(0))

    def _solve(self, rows: Rows) -> dict[str, Any]:
        check_one_target(rows, "HuberRegressor fits one target.")
        given, centered, start = self.__dict__, bool(self.fit_intercept), None
        if given["warm_start"] and hasattr(self, "coef_"):
            coef = check_start(self.coef_, 1, rows.features, "With warm_start, the last fit's coef_")
            start = np.append(coef, self.intercept_ * centered)
        options = {name: given[name] for name in ("epsilon", "alpha", "tol", "max_iter")}
        found = huber(rows, centered=centered, start=start, **options)
        return {f"{name}_": value for name, value in found._asdict().items()}
