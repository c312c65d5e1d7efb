"""What every estimator shares. A subclass gives its parameters' rules and a `_solve`."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from fastlinreg._data.categories import coded_as
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.frame import frame_columns
from fastlinreg._data.layout import Layout, check_column_order
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import FLAG, NONE, RANDOM_STATE, InvalidParameterError, Rule, integer, number, one_of
from fastlinreg._data.refusals import check_not_empty
from fastlinreg._kernels import kernels
from fastlinreg._passes.predict import predict
from fastlinreg._passes.reading import read_rows, rows_in_memory
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._results.fit import Fit, bare_fit
from fastlinreg._results.score import error_and_spread, r_squared
from fastlinreg._results.storage import opened, stamped
from fastlinreg._runtime.pool import lender
from fastlinreg._runtime.warn import warn_caller
from fastlinreg._types import Array, Data
from fastlinreg.estimators._names import check_names, feature_names, refuse_mixed_names

if TYPE_CHECKING:
    from fastlinreg._passes.partitioned import Partitioned

_PRIVATELY_FITTED = ("_stream", "_target_names", "_column_labels", "_coding", "_censuses")
# A model that was stored before one of these parameters existed opens with its default.
_ADDED_PARAMETERS = {"penalty_factor": None, "standardize": False, "categorical_features": None}
_FROM_DTYPE = one_of("from_dtype")
_USUAL_RULES = {
    "alpha": number(),
    "categorical_features": Rule("None or 'from_dtype'", lambda value: value is None or _FROM_DTYPE.accepts(value)),
    "copy_X": FLAG,
    "fit_intercept": FLAG,
    "max_iter": integer(1),
    "n_jobs": NONE | integer(),
    "positive": FLAG,
    "random_state": RANDOM_STATE,
    "tol": number(),
    "verbose": FLAG | integer(0),
    "warm_start": FLAG,
}


def rules_for(constructor: Callable[..., None], **own: Rule) -> dict[str, Rule]:
    """Return a rule for each of the constructor's parameters: its own if it has one, and otherwise the usual one."""
    rules = _USUAL_RULES | own
    return {name: rules[name] for name in inspect.signature(constructor).parameters if name != "self"}


def as_table(X: Data) -> Matrix:
    matrix = as_matrix(X, "X")
    if matrix.is_vector or (matrix.coding is not None and matrix.coding.column_names is None):
        raise ValueError(
            "Expected 2D array, got 1D array instead. Reshape your data: X.reshape(-1, 1) if it has one feature, "
            "or X.reshape(1, -1) if it has one sample."
        )
    if not matrix.shape[1] and matrix.coding is None:
        check_not_empty(matrix, needs_rows=False)
    refuse_mixed_names(matrix)
    return matrix


def check_one_target(rows: Source, advice: str) -> None:
    if rows.targets > 1:
        raise ValueError(f"y should be a 1d array, but has {rows.targets} columns. {advice}")
    if not rows.y.is_vector:
        warn_of_column()


def warn_of_column() -> None:
    warn_caller("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)


class Linear(AutoRequestMixin, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """A regressor or a classifier that goes by ``X @ coef_.T + intercept_``."""

    _rules: ClassVar[dict[str, Rule]]
    _reads_summaries: ClassVar[bool] = False  # `_solve` needs only a summary, so X may be a Dask collection.
    fit_intercept: bool
    coef_: Array
    intercept_: Any
    n_features_in_: int
    categorical_features: str | None = None
    _coding: tuple[Any, ...] | None = None  # a `Coding`, if X had categories

    @property
    def term_names_(self) -> Array:
        """The name of each coefficient: `feature_names_in_`, with ``name[level]`` for a category's terms."""
        coding = self._fitted_coding()
        return self.feature_names_in_ if coding is None else np.array(coding.term_names, object)

    @property
    def levels_(self) -> dict[Any, Array]:
        """Each category's levels, in order and with any base, by the name of its column."""
        coding = self._fitted_coding()
        return {} if coding is None else coding.levels_by_name

    def _fitted_coding(self) -> Coding | None:
        if not hasattr(self, "coef_"):  # Asking makes a stream solve, which settles its terms.
            check_is_fitted(self, "coef_")
        return None if self._coding is None else Coding(*self._coding)

    def _bases(self) -> Bases:
        """A penalty treats all the levels alike, so by default each has a term."""
        return Bases.NONE

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @abstractmethod
    def _solve(self, rows: Any) -> dict[str, Any]:
        """Return the fitted attributes, without changing the estimator. It gets `Rows`, or else any `Source`."""

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), or a number, optional

        Returns
        -------
        self
        """
        return self._fit_with(self._solve, X, y, sample_weight)

    def _fit_with(
        self,
        solve: Callable[[Any], dict[str, Any]],
        X: Data,
        y: Data,
        sample_weight: Data,
        *,
        keep_names: bool = False,
    ) -> Self:
        rows = self._read(X, y, sample_weight)
        attributes = solve(rows)
        given: Matrix | Layout = rows.X
        if (coding := rows.coding) is not None:
            attributes["_coding"], given = tuple(coding), coding.layout
        if (names := getattr(self, "feature_names_in_", None) if keep_names else feature_names(given)) is not None:
            attributes["feature_names_in_"] = names
        elif labels := getattr(self, "_column_labels", None) if keep_names else given.labels:
            attributes["_column_labels"] = labels
        for name in [name for name in vars(self) if (name[-1] == "_" and name[0] != "_") or name in _PRIVATELY_FITTED]:
            delattr(self, name)  # Nothing of the last fit may outlive this one.
        self.__dict__.update(attributes, n_features_in_=rows.features if coding is None else len(coding.levels))
        return self

    def _read(self, X: Data, y: Data, sample_weight: Data, *, chunk: bool = False) -> Source:
        """Check the parameters, and the data's shape."""
        for name, (wanted, accepts) in self._rules.items():
            if not accepts(value := getattr(self, name)):
                raise InvalidParameterError(
                    f"The {name!r} parameter of {type(self).__name__} must be {wanted}. Got {value!r} instead."
                )
        if y is None:
            raise ValueError(f"This {type(self).__name__} estimator requires y to be passed, but the target y is None.")
        if type(X) is np.ndarray or not (self._reads_summaries and is_lazy(X)):
            if type(y) is not np.ndarray or sample_weight is not None:
                check_pairing(warn=True, X=X, y=y, sample_weight=sample_weight)
            return self._rows_of(X, y, sample_weight, chunk=chunk)
        rows = read_rows(X, y, sample_weight, bases=self._bases() if self.categorical_features else None)
        as_table(cast("Partitioned", rows).stand_in.X)  # This checks the columns, on a stand-in that has no rows.
        return rows

    def _rows_of(self, X: Data, y: Data, sample_weight: Data, *, chunk: bool) -> Rows:
        if self.categorical_features is None or frame_columns(X) is None:
            return Rows(as_table(X), y, sample_weight, may_be_empty=chunk, by_position=True)
        bases = Bases.NONE if chunk else self._bases()
        rows = rows_in_memory(X, y, sample_weight, chunk=chunk, bases=bases, by_position=True)
        as_table(rows.X)
        return rows

    def _attributes_of(self, fit: Fit) -> dict[str, Any]:
        intercept = fit.coef.dtype.type(fit.intercept) if self.fit_intercept else 0.0
        return {"fit_": fit, "coef_": fit.coef, "intercept_": intercept}

    def _linear(self, X: Data) -> Array:
        """Return ``X @ coef_.T + intercept_``."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        if not hasattr(self, "feature_names_in_") and self._coding is None:
            small = kernels.predict_small(X, self.coef_, self.intercept_, lender)
            if small is not None:
                return small
        return predict(self._as_fitted(X), np.asarray(self.coef_), self.intercept_)

    def _as_fitted(self, X: Data, cure: str = "") -> Matrix:
        """Check X's columns, and return it as the coefficients see it. `cure` is for a level that is new."""
        if self._coding is None:
            matrix = as_table(X)
            self._check_columns(matrix.layout)
            return matrix
        coding = Coding(*self._coding)
        if (columns := frame_columns(X)) is not None:
            self._check_columns(Layout.named(len(columns.each), columns.labels), len(coding.levels))
        return coded_as(coding, X, cure=cure)

    def _check_columns(self, given: Layout, expected: int | None = None) -> None:
        name, expected = type(self).__name__, expected or np.shape(self.coef_)[-1]
        check_names(name, getattr(self, "feature_names_in_", None), given.names)
        check_column_order("X", given.labels, getattr(self, "_column_labels", None), "the fit")
        if given.columns != expected:
            raise ValueError(f"X has {given.columns} features, but {name} is expecting {expected} features as input.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return stamped(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state, defaults = (
            opened(state),
            {name: value for name, value in _ADDED_PARAMETERS.items() if name in self._rules},
        )
        if stream := state.get("_stream"):
            state["_stream"] = stream | {"parameters": defaults | stream["parameters"]}
        super().__setstate__(defaults | state)


class LinearModel(RegressorMixin, Linear):  # type: ignore[misc]
    """A regressor that predicts ``X @ coef_.T + intercept_``."""

    def predict(self, X: Data) -> Array:
        """Predict from X, of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            For a Dask array or DataFrame, a lazy collection of the same kind.
        """
        if type(X) is np.ndarray or not is_lazy(X):
            return self._linear(X)
        return self._fit_for(X).predict(X)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R² on these rows, averaged over the targets. Dask collections are scored where they lie."""
        if is_lazy(X):
            return float(np.mean(self._fit_for(X).score(X, y, sample_weight)))
        predictions = self.predict(X)
        check_pairing(warn=True, X=X, y=y, sample_weight=sample_weight)
        rows = Rows(predictions, y, sample_weight, by_position=True)
        if rows.count < 2 or rows.targets != rows.features:  # scikit-learn has its own warning, or error
            weights = rows.weights and rows.weights_of()
            return float(super().score(X, rows.y.dense(), weights))
        scores = r_squared(*error_and_spread(np.ascontiguousarray(predictions, np.float64), rows.y, rows.weights))
        return float(scores.sum() / len(scores))

    def _fit_for(self, X: Data) -> Fit:
        """Check a Dask collection's columns, and return what its tasks need of the model."""
        from fastlinreg._data.partitions import stand_in  # imports Dask

        self._fitted_coding()
        self._as_fitted(stand_in(X, "X"))
        fit = bare_fit(self.coef_, self.intercept_)
        fit._coding = self._coding
        return fit


class OneTarget(LinearModel):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
