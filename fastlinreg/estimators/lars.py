"""Lars and LassoLars."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.parameters import ARRAY, FLAG, NONE, integer, number, one_of
from fastlinreg._passes.rows import Rows
from fastlinreg._results.storage import public
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.lasso.lars_paths import lars_paths
from fastlinreg._types import Data
from fastlinreg.estimators._base import LinearModel, rules_for

_RULES = {
    "precompute": FLAG | one_of("auto") | ARRAY | NONE,
    "eps": number(),
    "fit_path": FLAG,
    "jitter": NONE | number(),
}


@public
class Lars(LinearModel):
    """Least angle regression: a drop-in for scikit-learn's `Lars`.

    Parameters
    ----------
    fit_intercept : bool, default True
    verbose, copy_X
        Have no effect.
    precompute : bool, "auto" or array of shape (n_features, n_features), default "auto"
        An array is the Gram matrix of the centred X. Otherwise the method is chosen for you.
    n_nonzero_coefs : int, default 500
        The most steps, and so the most features.
    eps : float
        As for `lars_path`.
    fit_path : bool, default True
        Keep `coef_path_` and `active_`.
    jitter : float, optional
        Add uniform noise from 0 to this to y. Ties need no such help here.
    random_state : int or RandomState, optional
        For the jitter.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As for `LinearRegression`.
    alphas_, active_, coef_path_, n_iter_
        As `lars_path` returns them; with several targets, a list of each.

    Examples
    --------
    >>> from fastlinreg import Lars
    >>> Lars(n_nonzero_coefs=1).fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 6, 7]).coef_
    array([2.5, 0. ])
    """

    method = "lar"
    positive = False
    precompute: Data
    n_nonzero_coefs: int
    eps: float
    fit_path: bool
    jitter: float | None
    random_state: Any

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        verbose: bool | int = False,
        precompute: Data = "auto",
        n_nonzero_coefs: int = 500,
        eps: float = DOUBLE_EPSILON,
        copy_X: bool = True,
        fit_path: bool = True,
        jitter: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **_RULES, n_nonzero_coefs=integer(1))

    def fit(self, X: Data, y: Data, Xy: Data = None) -> Self:
        """Fit the model, as `LinearRegression.fit` does. `Xy` has no effect: X'y comes with the pass that checks X."""
        return super().fit(X, y)

    def _end_of_path(self) -> tuple[float, int]:
        """Return the least alpha, and the most steps."""
        return 0.0, int(self.n_nonzero_coefs)

    def _solve(self, rows: Rows) -> dict[str, Any]:
        is_vector = rows.y.is_vector
        if self.jitter is not None:
            noise = check_random_state(self.random_state).uniform(high=self.jitter, size=rows.count)
            rows = Rows(rows.X, rows.y.dense() + noise[:, None])
        least_alpha, max_steps = self._end_of_path()
        paths = lars_paths(
            rows,
            centered=bool(self.fit_intercept),
            precompute=self.precompute,
            least_alpha=least_alpha,
            max_steps=max_steps,
            lasso=self.method == "lasso",
            positive=bool(self.positive),
            eps=float(self.eps),
            keep_path=bool(self.fit_path),
        )
        each: dict[str, Any] = {"alphas_": [path.alphas for path in paths], "n_iter_": [path.steps for path in paths]}
        if self.fit_path:
            each |= {"active_": [path.active for path in paths], "coef_path_": [path.coef for path in paths]}
        coef = np.array([path.coef[:, -1] for path in paths])
        intercept = np.array([path.intercept for path in paths], coef.dtype)
        if len(paths) == 1:
            each = {name: values[0] for name, values in each.items()}
        return each | {
            "coef_": coef[0] if len(paths) == 1 and self.fit_path else coef,  # scikit-learn's shapes
            "intercept_": (intercept[0] if is_vector and self.fit_path else intercept) if self.fit_intercept else 0.0,
        }


@public
class LassoLars(Lars):
    """The lasso, by least angle regression: a drop-in for scikit-learn's `LassoLars`.

    Its attributes and its other parameters are those of `Lars`.

    Parameters
    ----------
    alpha : float, default 1.0
        As for `lasso`.
    max_iter : int, default 500
        The most steps. If they run out before `alpha` is reached, there is a ConvergenceWarning.
    positive : bool, default False
        Keep the coefficients at zero or more.

    Examples
    --------
    >>> from fastlinreg import LassoLars
    >>> LassoLars(alpha=1.0).fit([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 6, 7]).coef_
    array([2., 0.])
    """

    method = "lasso"
    alpha: float
    max_iter: int

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        verbose: bool | int = False,
        precompute: Data = "auto",
        max_iter: int = 500,
        eps: float = DOUBLE_EPSILON,
        copy_X: bool = True,
        fit_path: bool = True,
        positive: bool = False,
        jitter: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **_RULES, max_iter=integer(0))

    def _end_of_path(self) -> tuple[float, int]:
        return float(self.alpha), int(self.max_iter)

    def _solve(self, rows: Rows) -> dict[str, Any]:
        attributes = super()._solve(rows)
        alphas = attributes["alphas_"]
        reached = max(knots[-1] for knots in (alphas if isinstance(alphas, list) else [alphas]))
        if reached > reached.dtype.type(self.alpha):
            warn_not_converged(
                f"The path ran out of steps at alpha={reached:.3g}, short of {self.alpha:.3g}. "
                "Raise max_iter, or use Lasso.",
            )
        return attributes
