"""ElasticNet and Lasso."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.utils.metadata_routing import UNUSED

from fastlinreg._api.lasso import enet_path, fit_lasso
from fastlinreg._data.parameters import ARRAY, FLAG, NONE, check_start, number, one_of
from fastlinreg._passes.source import Source
from fastlinreg._results.fit import LassoFit
from fastlinreg._results.storage import public
from fastlinreg._solvers.lasso.elastic_net import check_settings
from fastlinreg._types import Data
from fastlinreg.estimators._base import LinearModel, rules_for

DESCENT_RULES = {"selection": one_of("cyclic", "random"), "penalty_factor": NONE | ARRAY, "standardize": FLAG}


@public
class ElasticNet(LinearModel):
    """Least squares with l1 and l2 penalties: a drop-in for scikit-learn's `ElasticNet`.

    `lasso` gives the objective.

    Parameters
    ----------
    alpha : float, default 1.0
    l1_ratio : float from 0 to 1, default 0.5
    fit_intercept, max_iter, tol, positive, random_state, selection, penalty_factor, standardize
        As for `lasso`. scikit-learn lacks the last two.
    precompute : bool or array of shape (n_features, n_features), default False
        An array is the Gram matrix, as for `lasso`. Otherwise the method is chosen for you.
    copy_X : bool, default True
        Has no effect: X is never changed.
    warm_start : bool, default False
        Start from the last fit's coefficients.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As for `LinearRegression`.
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    n_iter_ : int or list of int
    dual_gap_ : float or ndarray of shape (n_targets,)
    fit_ : LassoFit

    Examples
    --------
    >>> from fastlinreg import ElasticNet
    >>> ElasticNet(alpha=2.0).fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 6, 7]).coef_
    array([1., 0.])
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}
    _reads_summaries = True
    path = staticmethod(enet_path)
    alpha: float
    precompute: Data
    warm_start: bool
    fit_: LassoFit
    n_iter_: Any
    dual_gap_: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Data = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
        penalty_factor: Data = None,
        standardize: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **DESCENT_RULES, l1_ratio=number(0, 1), precompute=FLAG | ARRAY)

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model, as `LinearRegression.fit` does. Input is always checked, at no cost."""
        return super().fit(X, y, sample_weight)

    def _solve(self, rows: Source) -> dict[str, Any]:
        settings, start = check_settings(rows, vars(self)), None
        if self.warm_start and hasattr(self, "coef_"):
            start = check_start(self.coef_, rows.targets, rows.features, "With warm_start, the last fit's coef_")
        centered = bool(self.fit_intercept)
        fit = fit_lasso(rows, float(self.alpha), settings, centered=centered, precompute=self.precompute, start=start)
        gaps, sweeps = np.array(fit.dual_gap, fit.coef.dtype, ndmin=1), np.array(fit.n_iter, ndmin=1).tolist()
        if rows.targets == 1:
            return self._attributes_of(fit) | {"coef_": fit.coef.ravel(), "dual_gap_": gaps[0], "n_iter_": sweeps[0]}
        return self._attributes_of(fit) | {"dual_gap_": gaps, "n_iter_": sweeps}

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_matrix(np.atleast_2d(self.coef_))


@public
class Lasso(ElasticNet):
    """Least squares with an l1 penalty: a drop-in for scikit-learn's `Lasso`.

    It is `ElasticNet` with ``l1_ratio=1``, and has the same other parameters and attributes.

    Examples
    --------
    >>> from fastlinreg import Lasso
    >>> Lasso(alpha=1.0).fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 6, 7]).coef_
    array([2., 0.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Data = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
        penalty_factor: Data = None,
        standardize: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals() | {"l1_ratio": 1.0})
