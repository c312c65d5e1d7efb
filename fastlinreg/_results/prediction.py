"""What a fit does with new rows: predictions, residuals and scores."""

import functools
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from fastlinreg._data.absorbed import effect_columns
from fastlinreg._data.basis import BasisMatrix
from fastlinreg._data.categories import coded_as
from fastlinreg._data.coding import Coding
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.formula.table import Table, missing_in
from fastlinreg._data.frame import Assembled, frame_columns, take_rows
from fastlinreg._data.layout import Layout, check_column_order
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import NAN_POLICIES, check_choice
from fastlinreg._data.refusals import check_not_empty
from fastlinreg._kernels import kernels
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rows import Rows
from fastlinreg._results.effects import sum_of_effects
from fastlinreg._results.score import error_and_spread, errors_on_dask, errors_on_own_rows, r_squared
from fastlinreg._runtime.pool import lender
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._data.formula.design import Design

NanPolicy = Literal["raise", "omit"]

_ABOUT_COLUMNS = ("feature_names", "basis", "_inputs", "_coding", "_effects", "_formula", "_labels", "_target_labels")


def omits(nan_policy: str) -> bool:
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    return nan_policy == "omit"


class Predictor:
    """The part of `Fit` that applies its coefficients."""

    coef: Array
    intercept: Any
    feature_names: tuple[str, ...] | None = None
    basis: Any = None
    _inputs: tuple[int, bool, tuple[str, ...] | None]  # with a basis: X's columns, if it was 1-D, the terms' names
    _coding: tuple[Any, ...] | None = None  # a `Coding`, if X had categories
    _effects: list[Any] | None = None  # a `StoredEffect` for each absorbed column
    _formula: dict[str, Any] | None = None  # a stored `Design`
    _labels: tuple[str, ...] | None = None  # of X's columns, if they are not text
    _target_labels: tuple[str, ...] | None = None

    def predict(self, X: Data, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Return ``X @ coef.T + intercept``: a value for each row, or for each row and target.

        A fit with fixed effects needs each row's levels in `absorb`, and adds their effects. A fit from a formula
        takes the raw frame as X, and finds the effects' columns there. Under ``nan_policy="omit"``, a row with a
        missing value gets NaN. For a Dask array or DataFrame, the result is a lazy collection of the same kind.
        """
        if (
            absorb is self.basis is None
            and nan_policy == "raise"
            and not (self._coding or self._effects or self._formula)
        ):
            small = kernels.predict_small(X, self.coef, self.intercept, lender)
            if small is not None:
                return small
        omit = omits(nan_policy)
        if is_lazy(X):
            return self._lazily("predict", X, absorb, nan_policy)
        check_pairing(X=X, absorb=absorb)
        return self._fitted_values(X, absorb, omit, None)

    def residuals(self, X: Data, y: Data = None, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Return y less the predictions, in float64. A fit from a formula finds y in the frame.

        `absorb` and `nan_policy` are as for `predict`.
        """
        omit = omits(nan_policy)
        if is_lazy(X):
            if y is not None or self._formula is None:
                raise TypeError(
                    "On Dask, residuals takes only the frame of a fit from a formula. Otherwise, subtract predict(X) "
                    "from y."
                )
            return self._lazily("residuals", X, absorb, nan_policy)
        rows, fitted = self._beside(X, y, None, absorb, omit)
        rows.refuse_bad_values()
        np.subtract(rows.y.dense(), fitted, out=fitted)
        return fitted[:, 0] if self.coef.ndim == 1 else fitted

    @np.errstate(over="ignore")
    def mse(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """Return the (weighted) mean squared error on these rows. The arguments are those of `score`."""
        return self._per_target(np.square(self._compare(X, y, sample_weight, absorb, omits(nan_policy))[0]))

    def score(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """Return R² on these rows: a float, or one for each target.

        As in scikit-learn, a constant target scores 1 if it is predicted exactly, and otherwise 0. Under
        ``nan_policy="omit"``, each target is scored on the rows that are complete for it. A fit from a formula
        finds y in the frame, and `sample_weight` may then name a column.
        """
        return self._per_target(r_squared(*self._compare(X, y, sample_weight, absorb, omits(nan_policy))))

    def _per_target(self, values: Array) -> Any:
        return values.item() if self.coef.ndim == 1 else values

    def _compare(self, X: Data, y: Data, sample_weight: Data, absorb: Data, omit: bool) -> tuple[Array, Array]:
        """Return the root mean squares of the residuals and of the centred y."""
        if is_lazy(X):
            beside = functools.partial(self._portable()._beside, omit=omit)
            return errors_on_dask(beside, X=X, y=y, sample_weight=sample_weight, absorb=absorb)
        rows, fitted = self._beside(X, y, sample_weight, absorb, omit)
        check_not_empty(rows.X, needs_columns=False)
        if omit or np.isnan(self.intercept).any():  # a target that had no rows must not spoil the others' scores
            return errors_on_own_rows(fitted, rows)
        return error_and_spread(fitted, rows.y, rows.weights)

    def _beside(self, X: Data, y: Data, sample_weight: Data, absorb: Data, omit: bool) -> tuple[Rows, Array]:
        """Return y and the weights, and new (rows, targets) predictions in float64."""
        rows = self._observed(X, y, sample_weight, omit, absorb=absorb)
        self._check_targets(rows.targets, rows.y.names or rows.y.labels)
        return rows, self._fitted_values(X, absorb, omit, np.float64, rows).reshape(rows.y.shape)

    def _observed(self, X: Data, y: Data, sample_weight: Data, omit: bool, **labels: Data) -> Rows:
        """Return y and the weights, beside an X that has only its length."""
        check_pairing(X=X, y=y, sample_weight=sample_weight, **labels)
        if self._formula is not None:
            values = self._design.on(X)
            y, sample_weight = self._design.y(values) if y is None else y, values.table.named_by(sample_weight)
        elif y is None:
            raise TypeError("y is needed, unless the fit is from a formula.")
        none = np.empty((_length(X), 0))
        return Rows(none, y, sample_weight, "omit" if omit else "raise", may_be_empty=True, by_position=True)

    def _check_targets(self, count: int, labels: tuple[str, ...] | None = None) -> None:
        if count != self._target_count:
            raise ValueError(f"y has {count} column(s), but the fit has {self._target_count} target(s).")
        check_column_order("y", labels, self._target_labels, "the fit")

    @property
    def _target_count(self) -> int:
        return len(np.atleast_2d(self.coef))

    def _fitted_values(self, X: Data, absorb: Data, omit: bool, dtype: Any, beside: Rows | None = None) -> Array:
        """A row that is omitted may have a level that the fit, which omitted it too, does not know."""
        try:
            return self._on_all_rows(X, absorb, omit, dtype)
        except ValueError:
            if not (omit and (self._coding or self._effects or self._formula)):
                raise
            if (kept := self._complete_rows(X, absorb, beside)).all():
                raise
        rows = np.flatnonzero(kept)
        own = None if absorb is None else {k: take_rows(column, rows) for k, column in effect_columns(absorb).items()}
        fitted = np.full((len(kept), *self.coef.shape[:-1]), np.nan)
        fitted[rows] = self._on_all_rows(_some_rows(X, rows), own, omit, dtype)
        return fitted

    def _terms_of_complete_rows(self, X: Data, omit: bool, beside: Rows) -> tuple[Matrix, Array | slice]:
        """Return X as `_checked` does, and its rows. It lacks those that do not count, which may have new levels."""
        kept = self._complete_rows(X, None, beside) if omit and (self._coding or self._formula) else beside.counting()
        if kept is None or not (self._coding or self._formula) or kept.all():
            return self._checked(X, omit), slice(None)
        return self._checked(_some_rows(X, rows := np.flatnonzero(kept)), omit), rows

    def _absorb_in(self, X: Data, absorb: Data) -> Data:
        """Return the effects' columns, which a formula finds in the frame."""
        if self._formula is None or not self._formula["effects"]:
            return absorb
        if absorb is not None:
            raise TypeError("The fit finds its fixed effects' columns in the frame, so leave out absorb.")
        return self._design.absorb(self._design.on(X))

    def _on_all_rows(self, X: Data, absorb: Data, omit: bool, dtype: Any) -> Array:
        absorb = self._absorb_in(X, absorb)
        matrix = self._checked(X, omit)
        effects = sum_of_effects(self._effects, absorb, matrix.shape[0], allow_missing=omit)
        fitted = predict(matrix, self.coef, self.intercept, dtype if effects is None else np.float64, allow_nan=omit)
        return fitted if effects is None else np.asarray(fitted + effects.reshape(fitted.shape))

    def _complete_rows(self, X: Data, absorb: Data, beside: Rows | None) -> Array:
        columns = frame_columns(X)
        each = list(as_matrix(X, "X").dense().T) if columns is None else columns.each
        if self._formula is not None:
            each = [*map(Table(X).__getitem__, self._design.needed())]
        counted = None if beside is None else beside.counting()
        kept = np.ones(_length(X), bool) if counted is None else counted
        for column in [*each, *(() if absorb is None else effect_columns(absorb).values())]:
            kept &= ~missing_in(column, len(kept))
        return kept

    @property
    def _design(self) -> Design:
        from fastlinreg._data.formula.design import Design  # imports pandas

        return Design.opened(cast(dict[str, Any], self._formula))

    def _checked(self, given: Data, omit: bool = False) -> Matrix:
        """Return X as the coefficients see it."""
        if self._formula is not None:
            given = self._design.X(self._design.on(given))
        if self._coding is not None:
            return coded_as(Coding(*self._coding), given, allow_missing=omit)
        X = as_matrix(given, "X")
        features = self.coef.shape[-1] if self.basis is None else self._inputs[0]
        fitted = Layout(features, self.feature_names, False, False, self._labels)
        fitted.check(X.layout, "X", "the fit", "has", ": X[list(fit.feature_names)]")
        return X if self.basis is None else BasisMatrix(X, self.basis, as_vector=self._inputs[1], allow_nan=omit)

    def _lazily(self, method: str, X: Data, absorb: Data, nan_policy: str) -> Array:
        from fastlinreg._data.partitions import map_rows  # imports Dask

        if absorb is not None:
            raise TypeError("On Dask, the effects' columns must come from the same frame, so fit from a formula.")
        return cast(Array, map_rows(functools.partial(getattr(self._portable(), method), nan_policy=nan_policy), X))

    def _portable(self) -> Predictor:
        """Return just what predicting needs, to send to Dask's tasks. It holds copies, so that they cannot change."""
        own = Predictor()
        own.coef, own.intercept = np.array(self.coef), np.array(self.intercept)
        vars(own).update({name: value for name, value in vars(self).items() if name in _ABOUT_COLUMNS})
        return own


def _length(X: Data) -> int:
    return int((getattr(X, "shape", None) or as_matrix(X, "X").shape)[0])


def _some_rows(X: Data, rows: Array) -> Data:
    if (columns := frame_columns(X)) is None:
        return as_matrix(X, "X").pick(rows)
    each = [take_rows(column, rows) for column in columns.each]
    return each[0] if columns.labels is None else Assembled(each, columns.labels, len(rows), columns.library)
