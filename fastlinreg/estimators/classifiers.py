"""RidgeClassifier and RidgeClassifierCV: ridge regression on a column of signs for each class."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_sample_weight

from fastlinreg._data.classes import Signs, as_classes
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import NONE, Rule, number, one_of
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._passes.rows import Rows, as_weights
from fastlinreg._results.storage import public
from fastlinreg._select.folds import Split, listed_splits
from fastlinreg._types import Array, Data
from fastlinreg.estimators._base import Linear, as_table, rules_for, warn_of_column
from fastlinreg.estimators.least_squares import Ridge
from fastlinreg.estimators.ridge_cv import RidgeCV, SearchedRidge

_CLASS_WEIGHT = (
    NONE
    | one_of("balanced")
    | Rule(
        "a dict of finite weights, zero or more",
        lambda value: isinstance(value, dict) and all(map(number().accepts, value.values())),
    )
)


class _Classifier(ClassifierMixin, Linear):  # type: ignore[misc]
    """Its `_solve` gets rows whose y is `Signs`, and whose weights include the classes'."""

    class_weight: Any
    classes_: Array
    _multilabel: str | None = None  # If rows may have several labels, this says whether y was "dense" or "sparse".

    def _rows_of(self, X: Data, y: Data, sample_weight: Data, *, chunk: bool) -> Rows:
        if type(X) is np.ndarray:  # Its faults come before y's, as in scikit-learn.
            X = as_table(X)
        signs = Signs(y)
        if signs.was_column:
            warn_of_column()
        rows = super()._rows_of(X, signs, sample_weight, chunk=chunk)
        if not self.class_weight:
            return rows
        if rows.weights is not None:  # A class's weight of zero would hide a negative one.
            refuse_bad_value(rows.weights, allow_negative=False)
        given = rows.weights_of()
        weights = given * compute_sample_weight(self.class_weight, signs.given)
        if given.any() and not weights.any():
            raise ValueError("class_weight leaves every row with a weight of zero. Give some class in y a weight.")
        return Rows(rows.X, signs, weights)

    def _labelling(self, rows: Any) -> dict[str, Any]:
        """Return the attributes that turn scores into labels."""
        form = "sparse" if rows.y.was_sparse else "dense"
        return {"classes_": rows.y.classes, "_multilabel": form if rows.y.given.ndim == 2 else None}

    def _labels_of(self, scores: Array) -> Array:
        if self._multilabel:
            return (scores > 0).astype(int)
        return self.classes_.take(scores.argmax(axis=1) if scores.shape[1:] > (1,) else scores.ravel() > 0)

    def decision_function(self, X: Data) -> Array:
        """Return each class's score for X, of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            For two classes the shape is (n_samples,), and a score above zero stands for ``classes_[1]``.
        """
        scores = self._linear(X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def predict(self, X: Data) -> Any:
        """Return the class with the highest score, for each row of X.

        Returns
        -------
        ndarray of shape (n_samples,)
            After a multilabel fit, (n_samples, n_classes) of ones and zeros, which is sparse if y was.
        """
        labels = self._labels_of(self.decision_function(X))
        return scipy.sparse.csr_matrix(labels) if self._multilabel == "sparse" else labels

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the weighted share of the rows whose labels are all predicted rightly."""
        predicted = self._labels_of(self.decision_function(X))
        check_pairing(warn=True, X=X, y=y, sample_weight=sample_weight)
        weights = as_weights(sample_weight, as_matrix(np.empty((len(predicted), 0)), "X"))
        return float(accuracy_score(as_classes(y), predicted, sample_weight=weights and weights.dense()[:, 0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.target_tags.multi_output = True, False
        return tags


@public
class RidgeClassifier(_Classifier):
    """Classification by ridge regression on targets of 1 and -1: a drop-in for scikit-learn's `RidgeClassifier`.

    y holds a label for each row, or a column of ones and zeros for each label that a row may have. All the classes
    share one pass over X and one factorisation.

    Parameters
    ----------
    alpha : float or array with an entry for each row of `coef_`, default 1.0
    fit_intercept, copy_X, max_iter, tol, solver, positive, random_state
        As for `Ridge`.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by that of its class, which is 1 if the dict lacks it. "balanced" weighs
        a class in inverse proportion to its number of rows.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; after a multilabel fit, the numbers of y's columns.
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes; 0.0 without `fit_intercept`
    n_iter_, solver_, fit_, n_features_in_, feature_names_in_
        As for `Ridge`.

    Examples
    --------
    >>> from fastlinreg import RidgeClassifier
    >>> model = RidgeClassifier().fit([[-2], [-1], [1], [2]], ["cold", "cold", "warm", "warm"])
    >>> model.predict([[-3], [0.5]]).tolist()
    ['cold', 'warm']
    """

    n_iter_: Array
    solver_: str

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **Ridge._rules, class_weight=_CLASS_WEIGHT)

    def _solve(self, rows: Rows) -> dict[str, Any]:
        return Ridge(**{name: getattr(self, name) for name in Ridge._rules.keys() & self._rules})._solve(
            rows
        ) | self._labelling(rows)


class _RidgeClassifierScores(RidgeClassifier):
    """Lets a scorer judge scores that are already computed, by taking them as its X."""

    def _linear(self, X: Array) -> Array:
        return X


@public
class RidgeClassifierCV(_Classifier, SearchedRidge):
    """RidgeClassifier, with alpha chosen by cross-validation: a drop-in for scikit-learn's `RidgeClassifierCV`.

    Parameters
    ----------
    alphas, fit_intercept, store_cv_results
        As for `RidgeCV`.
    scoring : str or callable, optional
        A scikit-learn scorer for classifiers. By default, minus the mean squared error of the scores for
        leave-one-out, and accuracy with `cv`. The weights that it gets include the classes'.
    cv : int, splitter or list of (train, test), optional
        By default, exact leave-one-out. A number of folds is stratified by class, unless y is multilabel.
    class_weight : dict or "balanced", optional
        As for `RidgeClassifier`.
    categorical_features : {None, "from_dtype"}, default None
        As for `LinearRegression`, but every level has a term.

    Attributes
    ----------
    alpha_, best_score_, score_path_, score_se_
        As for `RidgeCV`.
    cv_results_ : ndarray of shape (n_samples, n_classes, n_alphas), or (n_samples, 1, n_alphas) for two classes
        Each row's weighted squared errors, or with `scoring` its scores, when it is left out.
    classes_, coef_, intercept_, fit_, n_features_in_, feature_names_in_
        As for `RidgeClassifier`, from the fit to all the rows.

    Examples
    --------
    >>> from fastlinreg import RidgeClassifierCV
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RidgeClassifierCV(alphas=[1, 100, 10_000], scoring="accuracy").fit(X, y)
    >>> model.alpha_, round(model.best_score_, 2)
    (1.0, 0.99)
    """

    alpha_per_target = False
    _fold_scoring = "accuracy"

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        store_cv_results: bool = False,
        categorical_features: str | None = None,
    ) -> None:
        self._store(locals())

    _rules = rules_for(__init__, **RidgeCV._rules, class_weight=_CLASS_WEIGHT)

    def _solve(self, rows: Rows, splits: Any = None, X: Data = None, for_scorer: Any = None) -> dict[str, Any]:
        return super()._solve(rows, splits, X, for_scorer) | self._labelling(rows)

    def _splits(self, rows: Any, X: Data, y: Data, params: dict[str, Any]) -> list[Split]:
        labels = rows.y.given
        return listed_splits(rows.count, check_cv(self.cv, labels, classifier=True).split(X, labels, **params))

    def _to_score(self, rows: Rows, *, predicted: bool) -> Any:
        model: Any = (_RidgeClassifierScores if predicted else RidgeClassifier)(fit_intercept=self.fit_intercept)
        model.__dict__.update(self._labelling(rows))
        return model

    def _truth(self, model: Any, y: Array) -> Array:
        return np.asarray(model._labels_of(y))
