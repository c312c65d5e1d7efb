"""The results of many fits made in one call."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.gaps import targets_by_gaps
from fastlinreg._data.labels import Groups
from fastlinreg._data.layout import check_column_order
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._inference.gathering import Parts, gathered
from fastlinreg._inference.significance import Significance
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.stack import Stack, as_array, is_stack, readable_stack
from fastlinreg._passes.views import slices
from fastlinreg._results.fit import Fit
from fastlinreg._results.score import error_and_spread, r_squared
from fastlinreg._results.storage import public
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.many.batch import Results
from fastlinreg._types import Array, Data


def residuals_of(results: Results, rows: Rows, places: Array | None) -> Array:
    fitted = _row_by_row(rows.X, results.coef, results.intercept, places)
    np.subtract(rows.y.dense(), fitted, out=fitted)
    return fitted[:, 0] if rows.y.is_vector else fitted


def _row_by_row(X: Matrix, coef: Array, intercept: Array, places: Array | None) -> Array:
    """Predict each row of X by the fit at its place, or else at its own position."""
    out = np.empty((X.shape[0], intercept.shape[1]))
    parts = list(slices(0, X.shape[0], coef[0].size))

    @np.errstate(all="ignore")
    def run(task: int) -> None:
        part = parts[task]
        slopes, offsets = (v[part] if places is None else v.take(places[part], axis=0) for v in (coef, intercept))
        np.add(np.einsum("ij,itj->it", X.dense(part), slopes, dtype=np.float64), offsets, out=out[part])

    if parts:
        map_in_order(run, len(parts))
    return out


class _ManyFits(Fit, Significance):
    nobs: Array
    rank: Array
    alpha: Any
    _residuals: Array | None = None
    _own_rows = False  # the targets omitted different rows, so `nobs` and `rank` have an axis for them

    _evidence: Sequence[str] = ("alpha", "nobs", "rank")

    def __init__(self, results: Results, leading: tuple[int, ...], one_target: bool, centered: bool) -> None:
        def shaped(column: Array) -> Array:
            kept = column[: math.prod(leading)]
            return kept.reshape((*leading, *kept.shape[1 + one_target :]))

        found = {name: shaped(column) for name, column in results.by_name().items()}
        self.coef, self.intercept, self.nobs, self.rank = map(found.pop, ("coef", "intercept", "nobs", "rank"))
        self.method, self._statistics, self._centered = "direct", found, centered

    def _joined(self, parts: Parts, targets: int) -> Self:
        def statistic(name: str) -> Array:
            shared = name == "spans_constant"
            return gathered(parts, targets, lambda part: part._statistics[name], axis=self.nobs.ndim, shared=shared)

        fit = super()._joined(parts, targets)
        names = [name for name in self._statistics if all(name in part._statistics for _, part in parts)]
        fit._statistics, fit._own_rows = {name: statistic(name) for name in names}, True
        if self._residuals is not None:
            fit._residuals = gathered(parts, targets, lambda part: part._residuals, axis=1)
        return fit

    def _statistic(self, name: str) -> Array:
        if name not in self._statistics:
            cure = "a fit with no penalty" if self._statistics else "statistics=True when you fit"
            raise AttributeError(f"{name} needs {cure}.")
        return self._statistics[name]

    @property
    def rss(self) -> Array:
        """The weighted residual sum of squares, without any penalty."""
        return self._statistic("rss")

    @property
    def rsquared(self) -> Array:
        """R² about the mean where the fit `has_constant`, and otherwise about zero."""
        return self._statistic("rsquared")

    @property
    def has_constant(self) -> Array:
        """Whether each fit has an intercept, or columns that add up to a constant on its rows."""
        self._statistic("rsquared")  # this raises unless statistics were asked for
        return self._statistics.get("spans_constant", np.full(self.nobs.shape, self._centered))

    @property
    def stderr(self) -> Array:
        """The standard error of each coefficient; NaN if its rows cannot identify it, or are fitted perfectly."""
        return self._statistic("stderr")

    @property
    def intercept_stderr(self) -> Array:
        """NaN if there is no intercept, or its rows cannot identify it."""
        return self._statistic("intercept_stderr")

    @property
    def df_resid(self) -> Array:
        """The residual degrees of freedom."""
        return np.asarray(np.maximum(self.nobs - self.rank - self._centered, 0))

    @property
    def _one_target(self) -> bool:
        return self.intercept.ndim == self.nobs.ndim and not self._own_rows

    @property
    def _leading(self) -> tuple[int, ...]:
        return tuple(self.nobs.shape[: self.nobs.ndim - self._own_rows])

    def _with_targets(self) -> tuple[Array, Array]:
        """Return coef and intercept with an axis for the targets."""
        return (self.coef[..., None, :], self.intercept[..., None]) if self._one_target else (self.coef, self.intercept)

    def _as_predicted(self, values: Array, single: bool) -> Array:
        values = values[..., 0] if self._one_target else values
        return values.astype(np.float32) if single and self.coef.dtype == np.float32 else values

    def _check_targets(self, targets: int) -> None:
        if targets != (fitted := self._with_targets()[1].shape[-1]):
            raise ValueError(f"y has {targets} column(s), but the fit has {fitted} target(s).")


@public
class StackedFit(_ManyFits):
    """What `ols` and `ridge` return for a stack: a `Fit` whose results have the stack's leading axes.

    Attributes
    ----------
    coef : ndarray of shape (..., features) or (..., targets, features)
    intercept : ndarray of shape (...) or (..., targets)
        Both are NaN for a problem in which no row counts.
    nobs, rank : ndarray of shape (...)
    alpha : float or ndarray of shape (targets,)
    rss, rsquared, stderr, tvalues, pvalues : ndarray
        With ``statistics=True``, as are `conf_int` and the intercept's statistics.
    """

    def predict(self, X: Data) -> Array:
        """Predict each problem's rows, of shape (..., rows, features), or one (rows, features) table for all."""
        X = as_array(X, "X") if is_stack(X) else as_matrix(X, "X").dense()
        return self._as_predicted(self._fitted(X), X.dtype == np.float32)

    @np.errstate(all="ignore")
    def _fitted(self, X: Array) -> Array:
        coef, intercept = self._with_targets()
        if X.ndim < 2 or X.shape[-1] != coef.shape[-1] or X.shape[:-2] not in ((), self._leading):
            wanted = f"(rows, {coef.shape[-1]}), with or without the leading axes {self._leading}"
            raise ValueError(f"X must have shape {wanted}, but has shape {X.shape}.")
        if X.size:
            X = readable_stack(X.reshape(-1, *X.shape[-2:]), "X").reshape(X.shape)
        fitted = X @ coef.astype(np.float64).swapaxes(-1, -2) + intercept[..., None, :]
        if not np.isfinite(fitted).all():
            refuse_bad_value(as_matrix(X.reshape(math.prod(X.shape[:-1]), X.shape[-1]), "X"))
        return np.asarray(fitted)

    def _compared(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array, Array]:
        """Return y, the weighted residuals and the weights' shares, each (problems, rows, columns)."""
        if not is_stack(X):
            X = as_matrix(X, "X").dense()
            X = np.broadcast_to(X, (*self._leading, *X.shape))
        stack = Stack(X, y, sample_weight)
        self._check_targets(stack.targets)
        _, y, weights = stack.read(slice(None))
        fitted = self._fitted(stack.X.reshape(*stack.leading, stack.rows, stack.features)).reshape(y.shape)
        weights = np.ones((1, stack.rows, 1)) if weights is None else weights.astype(np.float64)
        refuse_bad_value(as_matrix(y.reshape(-1, stack.targets), "y"))
        refuse_bad_value(as_matrix(weights.ravel(), "sample_weight"), allow_negative=False)
        if not weights.any():
            stack.problem(0).refuse_no_weight()
        shares = weights / weights.max(axis=1, keepdims=True)  # so that their sum cannot overflow
        shares /= shares.sum(axis=1, keepdims=True)
        return y.astype(np.float64), (y - fitted) * np.sqrt(shares), shares

    @np.errstate(all="ignore")
    def mse(self, X: Data, y: Data, sample_weight: Data = None) -> Array:
        """Return each problem's (weighted) mean squared error, in the shape of `intercept`."""
        _, residuals, _ = self._compared(X, y, sample_weight)
        return np.asarray(np.square(residuals).sum(axis=1)).reshape(self.intercept.shape)

    @np.errstate(all="ignore")
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> Array:
        """Return each problem's R², in the shape of `intercept`."""
        y, residuals, shares = self._compared(X, y, sample_weight)
        # Subtracting the heaviest row first makes a constant y exactly zero.
        y -= np.take_along_axis(y, np.broadcast_to(shares.argmax(axis=1)[:, None], y[:, :1].shape), axis=1)
        y -= (y * shares).sum(axis=1, keepdims=True)
        y = y * np.sqrt(shares)
        unit = np.abs(y).max(axis=1, keepdims=True)  # dividing by it keeps y's squares in range
        unit[unit == 0] = 1
        error, spread = (np.linalg.norm(values / unit, axis=1) for values in (residuals, y))
        return r_squared(error, spread).reshape(self.intercept.shape)


class _RowFits(_ManyFits):
    """Each row has its own fit. Errors are pooled over the rows whose fit exists."""

    @property
    def residuals(self) -> Array:
        """Each row's y less its own fit's prediction; NaN if the row has a NaN, or no fit."""
        if self._residuals is None:
            raise AttributeError("residuals needs residuals=True when you fit.")
        return self._residuals

    def _fitted(self, X: Matrix, places: Array | None) -> Array:
        fitted = _row_by_row(self._checked(X), *self._with_targets(), places)
        if not np.isfinite(fitted).all():
            refuse_bad_value(X)
        return fitted

    def _compared(self, rows: Rows, places: Array | None) -> tuple[Array, Array]:
        self._check_targets(rows.targets)
        check_column_order("y", rows.y.names or rows.y.labels, self._target_labels, "the fit")
        rows.refuse_bad_values()
        fitted = self._fitted(rows.X, places)
        if np.isnan(fitted).all():
            raise ValueError("None of these rows has a fit to be compared with.")
        found = np.full((2, rows.targets), np.nan)
        for targets in targets_by_gaps([fitted]) or [np.arange(rows.targets)]:
            if len(kept := np.flatnonzero(~np.isnan(fitted[:, targets[0]]))):
                own = (rows if len(targets) == rows.targets else rows.for_targets(targets)).pick(kept)
                found[:, targets] = error_and_spread(fitted[np.ix_(kept, targets)], own.y, own.weights)
        return found[0], found[1]

    def _per_target(self, values: Array) -> Any:
        return values.item() if self._one_target else values


@public
class GroupedFit(_RowFits):
    """What `grouped_ols` returns: a `Fit` whose results have a row for each group.

    Attributes
    ----------
    labels : ndarray of shape (groups,)
        Sorted.
    coef, intercept, nobs, rank, alpha, rss, rsquared, stderr, tvalues, pvalues
        As for `StackedFit`.
    residuals : ndarray of the shape of y
        With ``residuals=True``.
    """

    labels: Array

    _evidence = ("labels", *_ManyFits._evidence)

    def _places(self, groups: Data, count: int) -> Array:
        if groups is None:
            raise TypeError("groups is needed: each row's label says which fit to use.")
        numbered = Groups(groups, count)
        return numbered.places_among(self.labels).take(numbered.numbers)

    def predict(self, X: Data, groups: Data = None) -> Array:
        """Predict each row by the fit of its group."""
        check_pairing(X=X, groups=groups)
        matrix = as_matrix(X, "X")
        return self._as_predicted(self._fitted(matrix, self._places(groups, matrix.shape[0])), matrix.is_float32)

    def mse(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Any:
        """Return the mean squared error of `predict`, over all the groups."""
        return self._per_target(np.square(self._compared_by_group(X, y, sample_weight, groups)[0]))

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, groups: Data = None) -> Any:
        """Return R² of `predict`, over all the groups."""
        return self._per_target(r_squared(*self._compared_by_group(X, y, sample_weight, groups)))

    def _compared_by_group(self, X: Data, y: Data, sample_weight: Data, groups: Data) -> tuple[Array, Array]:
        check_pairing(X=X, y=y, sample_weight=sample_weight, groups=groups)
        rows = Rows(X, y, sample_weight, by_position=True)
        return self._compared(rows, self._places(groups, rows.count))


@public
class RollingFit(_RowFits):
    """What `rolling_ols` returns: a `Fit` whose results have a row for the window that ends at each row.

    `mse` and `score` take the rows that `predict` does, and pass over those with no fit.

    Attributes
    ----------
    coef, intercept, nobs, rank, alpha, rss, rsquared, stderr, tvalues, pvalues
        As for `StackedFit`. `nobs` is 0 until a window is long enough to be tried.
    residuals : ndarray of the shape of y
        With ``residuals=True``.
    """

    def predict(self, X: Data) -> Array:
        """Predict row i of X by window i. To forecast, pass the features of a later time in that row."""
        matrix = self._aligned(as_matrix(X, "X"))
        return self._as_predicted(self._fitted(matrix, None), matrix.is_float32)

    def _aligned(self, X: Matrix) -> Matrix:
        if X.shape[0] != len(self.coef):
            raise ValueError(f"X has {X.shape[0]} rows, but there are {len(self.coef)} windows, one for each row.")
        return X

    def _compare(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array]:
        rows = Rows(X, y, sample_weight)
        self._aligned(rows.X)
        return self._compared(rows, None)
