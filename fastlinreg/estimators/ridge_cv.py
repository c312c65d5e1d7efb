"""RidgeCV."""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, MethodMapping, get_routing_for_object

from fastlinreg._data.parameters import ARRAY, FLAG, NONE, Rule, number, one_of
from fastlinreg._data.stored import is_stored
from fastlinreg._passes.rows import Rows
from fastlinreg._results.fit import Fit
from fastlinreg._results.storage import public
from fastlinreg._select.folds import Fold
from fastlinreg._select.ridge import FROM_ERRORS, RidgeSearch, choose
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import LinearModel, rules_for
from fastlinreg.estimators._cross_validated import CV, CrossValidated
from fastlinreg.estimators.least_squares import Ridge


class _Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer score predictions that are already made, by taking them as its X."""

    def predict(self, X: Array) -> Array:
        return X


class SearchedRidge(CrossValidated):
    """The choice of alpha, for a regressor or a classifier."""

    _fold_scoring: ClassVar[str | None] = None  # The default with `cv`; None is R², which needs only the moments.
    alphas: Data
    scoring: Any
    store_cv_results: bool
    alpha_per_target: bool
    fit_: Fit
    alpha_: Any
    score_path_: Array
    score_se_: Array

    @abstractmethod
    def _to_score(self, rows: Rows, *, predicted: bool) -> Any:
        """Return a model for a scorer, with no coefficients yet. If `predicted`, its X will be its linear output."""

    def _truth(self, model: Any, y: Array) -> Array:
        """Return these targets as the user gave them."""
        return y

    def _checked_alphas(self) -> Array:
        alphas = np.ravel(self.alphas)
        if alphas.dtype.kind not in "iuf" or not len(alphas):
            raise TypeError(f"alphas must be one or more numbers, not {self.alphas!r}.")
        for index, alpha in enumerate(alphas):
            if not (0 < alpha < np.inf or (alpha == 0 and self.cv is not None)):
                raise ValueError(
                    f"alphas[{index}] == {alpha}, must be {'>' if self.cv is None else '>='} 0.0 and finite."
                )
        return alphas.astype(float)

    def _solve(self, rows: Rows, splits: Any = None, X: Data = None, for_scorer: Any = None) -> dict[str, Any]:
        alphas, per_target = self._checked_alphas(), bool(self.alpha_per_target) and rows.targets > 1
        search, attributes = RidgeSearch(rows, alphas, centered=bool(self.fit_intercept)), dict[str, Any]()
        targets = [slice(t, t + 1) for t in range(rows.targets)] if per_target else [slice(None)]
        flat = per_target or rows.y.is_vector

        scorer = get_scorer(self.scoring or (None if self.cv is None else self._fold_scoring))
        metadata = dict(for_scorer or {})
        if scorer is not None and rows.weights is not None and _wants_weights(scorer):
            metadata["sample_weight"] = rows.weights.dense()[:, 0]

        def score(model: Any, features: Data, y: Array, options: dict[str, Any]) -> float:
            return float(scorer(model, features, self._truth(model, y[:, 0] if flat else y), **options))

        def score_predictions(fitted: Array) -> Array:
            model, y = self._to_score(rows, predicted=True), rows.y.dense()
            return np.array([score(model, fitted[:, t][:, 0] if flat else fitted, y[:, t], metadata) for t in targets])

        def score_model(fold: Fold, coef: Array, intercept: Array) -> Array:
            data, test, found = fold.test_rows(), np.arange(rows.count)[fold.split.test], []
            features: Data = data.X
            if callable(self.scoring):  # It may use X itself, and so needs a container that it knows.
                features = data.X.dense() if is_stored(X) else _safe_indexing(X, test)
            y = data.y.dense()
            options = {
                name: _safe_indexing(value, test) if np.shape(value)[:1] == (rows.count,) else value
                for name, value in metadata.items()
            }
            for t in targets:
                model = self._to_score(rows, predicted=False)
                model.coef_, model.intercept_ = (coef[t][0], intercept[t][0]) if flat else (coef, intercept)
                model._coding = rows.coding
                if hasattr(features, "columns") and (names := rows.x_layout.names):
                    model.feature_names_in_ = np.array(names, object)
                found.append(score(model, features, y[:, t], options))
            return np.array(found)

        plain = isinstance(self, LinearModel) and isinstance(self.scoring, str) and not self.store_cv_results
        if not (plain and self.scoring in FROM_ERRORS and not for_scorer and bool(metadata) == bool(rows.weights)):
            of_predictions, of_model = scorer and score_predictions, scorer and score_model
        else:
            of_predictions = of_model = self.scoring
        if self.cv is None:
            scores, results = search.by_leaving_one_out(of_predictions, keep=self.store_cv_results)
            if results is not None:
                dtype = np.float32 if rows.X.is_float32 else np.float64
                attributes["cv_results_"] = (results[:, 0] if rows.y.is_vector else results).astype(dtype)
        elif self.store_cv_results:
            raise ValueError("cv!=None and store_cv_results=True are incompatible.")
        else:
            scores = search.by_folds(splits(rows), of_model)
        chosen, best = choose(scores, alphas, per_target=per_target)
        fit = search.refit(chosen)
        path, spread = (each if per_target else each.mean(axis=1) for each in (scores.mean, scores.standard_error))
        attributes |= {
            "coef_": fit.coef.ravel() if rows.targets == 1 else fit.coef,
            "alpha_": chosen if per_target else float(chosen[0]),
            "best_score_": best if per_target else float(best[0]),
            "score_path_": path,
            "score_se_": spread,
        }
        return self._attributes_of(fit) | attributes

    def get_metadata_routing(self) -> Any:
        """Route metadata from `fit` to the splitter, and to a scorer that requests more than the fit's weights."""
        router = super().get_metadata_routing()
        if any(
            request and (name, request) != ("sample_weight", True) for name, request in _requests(self.scoring).items()
        ):
            router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router


@public
class RidgeCV(SearchedRidge, LinearModel):
    """Ridge, with alpha chosen by cross-validation: a drop-in for scikit-learn's `RidgeCV`.

    Parameters
    ----------
    alphas : array of float, default (0.1, 1.0, 10.0)
        More than zero; with `cv`, zero or more.
    fit_intercept : bool, default True
    scoring : str or callable, optional
        A scikit-learn scorer. By default, minus the mean squared error for leave-one-out, and R² with `cv`.
        It gets `sample_weight` if it takes it and has not declined it. An alpha whose score is NaN is never chosen.
    cv : int, splitter or list of (train, test), optional
        By default, exact leave-one-out.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Has no effect: the method is chosen for you.
    store_cv_results : bool, default False
        Keep `cv_results_`. Only for leave-one-out.
    alpha_per_target : bool, default False
        Choose an alpha for each column of y, with any `cv`.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    score_path_, score_se_ : ndarray of shape (n_alphas,), or (n_alphas, n_targets) with `alpha_per_target`
        Each alpha's mean score, and the standard error of that mean (zero for leave-one-out with `scoring`).
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error, or with `scoring` its prediction, when it is left out.
    coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `Ridge`, from the fit to all the rows.

    Examples
    --------
    >>> from fastlinreg import RidgeCV
    >>> from sklearn.datasets import load_diabetes
    >>> RidgeCV(alphas=[1e-3, 1e-2, 1e-1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(
        __init__,
        alphas=number() | ARRAY,
        scoring=NONE | Rule("a scorer or its name", lambda value: callable(value) or value in get_scorer_names()),
        cv=CV,
        gcv_mode=NONE | one_of("auto", "svd", "eigen"),
        store_cv_results=FLAG,
        alpha_per_target=FLAG,
    )

    def _to_score(self, rows: Rows, *, predicted: bool) -> Any:
        return _Predictions() if predicted else Ridge(fit_intercept=self.fit_intercept)


def _requests(scorer: Any) -> dict[str, bool | str | None]:
    """Return what the scorer has said of each kind of metadata: yes, no, the name to take it from, or nothing."""
    routing = get_routing_for_object(scorer)
    return dict(routing.score.requests) if isinstance(routing, MetadataRequest) else {}


def _wants_weights(scorer: Any) -> bool:
    """Tell whether the scorer takes weights, and has neither declined the fit's nor asked for others."""
    request = _requests(scorer).get("sample_weight")
    if request is False or (isinstance(request, str) and get_config()["enable_metadata_routing"]):
        return False
    # A scorer from `make_scorer` has the parameter even if its metric does not, and no public way to tell.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
