"""ElasticNetCV and LassoCV."""

from typing import Any

import numpy as np

from fastlinreg._api.lasso import check_grid, enet_path, lasso_path
from fastlinreg._data.parameters import ARRAY, FLAG, integer, number, one_of
from fastlinreg._passes.rows import Rows
from fastlinreg._results.fit import LassoFit
from fastlinreg._results.storage import public
from fastlinreg._select.lasso import choose_lasso
from fastlinreg._solvers.lasso.elastic_net import check_settings
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import OneTarget, check_one_target, rules_for
from fastlinreg.estimators._cross_validated import CV, CrossValidated
from fastlinreg.estimators.elastic_net import DESCENT_RULES

_RULES = {
    **DESCENT_RULES,
    "eps": number(0, 1),
    "alphas": integer(1) | ARRAY,
    "precompute": FLAG | one_of("auto") | ARRAY,
    "cv": CV,
    "alpha_rule": one_of("min", "1se"),
}


@public
class ElasticNetCV(CrossValidated, OneTarget):
    """The elastic net, with its penalty chosen by cross-validation: a drop-in for scikit-learn's `ElasticNetCV`.

    Parameters
    ----------
    l1_ratio : float or list of float, default 0.5
        With a list, it is chosen too.
    eps, alphas
        As for `enet_path`: the grid's range, and its size or the alphas themselves.
    cv : int, splitter or list of (train, test), optional
        By default, 5 folds of adjacent rows.
    alpha_rule : {"min", "1se"}, default "min"
        "1se" takes the largest alpha whose error is within one standard error of the least.
    fit_intercept, max_iter, tol, positive, random_state, selection, penalty_factor, standardize
        As for `lasso`. Centring and standardizing use only each fold's training rows.
    verbose : bool, default False
        Show a progress bar of the folds.
    precompute, copy_X, n_jobs
        Have no effect: the method is chosen for you, X is never changed, and folds run on the thread pool.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) for several automatic grids
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_, fit_, n_features_in_, feature_names_in_
        As for `ElasticNet`, from the fit to all the rows.

    Examples
    --------
    >>> from fastlinreg import ElasticNetCV
    >>> from sklearn.datasets import load_diabetes
    >>> ElasticNetCV(l1_ratio=[0.1, 1.0]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    path = staticmethod(enet_path)
    fit_: LassoFit
    alpha_: float
    alphas_: Array
    mse_path_: Array

    def __init__(
        self,
        *,
        l1_ratio: Data = 0.5,
        eps: float = 1e-3,
        alphas: Data = 100,
        fit_intercept: bool = True,
        precompute: Data = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
        penalty_factor: Data = None,
        standardize: bool = False,
        alpha_rule: str = "min",
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **_RULES, l1_ratio=number(0, 1) | ARRAY)

    def _solve(self, rows: Rows, splits: Any = None, X: Data = None, for_scorer: Any = None) -> dict[str, Any]:
        check_one_target(rows, f"For multi-task outputs, use scikit-learn's MultiTask{type(self).__name__}.")
        given = vars(self)
        ratios = np.ravel(given.get("l1_ratio", 1.0)).tolist()
        if not ratios:
            raise ValueError("l1_ratio must hold at least one number.")
        each = [check_settings(rows, given | {"l1_ratio": ratio}) for ratio in ratios]
        grid = check_grid(given["alphas"], given["eps"])
        fit, alphas, errors = choose_lasso(
            rows,
            splits(rows),
            each,
            grid,
            centered=bool(self.fit_intercept),
            one_se=given["alpha_rule"] == "1se",
            verbose=given["verbose"],
        )
        fit.coef, fit.intercept = fit.coef.ravel(), np.ravel(fit.intercept)[0]
        attributes = self._attributes_of(fit) | {
            "alpha_": fit.alpha,
            "alphas_": alphas if len(alphas) > 1 and not isinstance(grid, np.ndarray) else alphas[0],
            "mse_path_": np.squeeze(errors),
            "dual_gap_": fit.coef.dtype.type(np.ravel(fit.dual_gap)[0]),
            "n_iter_": int(np.ravel(fit.n_iter)[0]),
        }
        return attributes | ({"l1_ratio_": fit.l1_ratio} if "l1_ratio" in given else {})


@public
class LassoCV(ElasticNetCV):
    """The lasso, with alpha chosen by cross-validation: a drop-in for scikit-learn's `LassoCV`.

    It is `ElasticNetCV` with ``l1_ratio=1``, and has the same other parameters and attributes.

    Examples
    --------
    >>> from fastlinreg import LassoCV
    >>> from sklearn.datasets import load_diabetes
    >>> model = LassoCV(alpha_rule="1se").fit(*load_diabetes(return_X_y=True))
    >>> int((model.coef_ != 0).sum())
    6
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Data = 100,
        fit_intercept: bool = True,
        precompute: Data = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
        penalty_factor: Data = None,
        standardize: bool = False,
        alpha_rule: str = "min",
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **_RULES)
