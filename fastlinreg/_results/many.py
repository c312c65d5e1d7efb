"""The results of many fits made in one call."""

import math
from typing import Any, Self

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.formula.table import Table
from fastlinreg._data.labels import Groups
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.refusals import check_not_empty, refuse_bad_value
from fastlinreg._inference.gathering import Parts, gathered
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.stack import Stack, as_array, is_stack, readable_stack
from fastlinreg._passes.views import slices
from fastlinreg._results.batched import ManyFits
from fastlinreg._results.effects import Effect, places_of, sorted_effects, sum_of_effects
from fastlinreg._results.frames import (
    Key,
    index_keys,
    objects,
    stored_index,
)
from fastlinreg._results.prediction import NanPolicy, omits
from fastlinreg._results.score import errors_on_own_rows, r_squared
from fastlinreg._results.storage import public
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._types import Array, Data


def residuals_of(coef: Array, intercept: Array, rows: Rows, places: Array | None) -> Array:
    fitted = _row_by_row(rows.X, coef, intercept, places)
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


@public
class StackedFit(ManyFits):
    """What `ols` and `ridge` return for a stack: a `Fit` whose results have the stack's leading axes.

    Attributes
    ----------
    coef : ndarray of shape (..., features) or (..., targets, features)
    intercept : ndarray of shape (...) or (..., targets)
        Both are NaN for a problem in which no row counts.
    identified, intercept_identified : ndarray of bool
        Whether the rows identify each of those.
    nobs, rank : ndarray of shape (...)
    alpha : float or ndarray of shape (targets,)
    rss, rsquared, stderr, tvalues, pvalues : ndarray
        With ``statistics=True``, as are `conf_int` and the intercept's statistics.
    """

    def _keys(self) -> list[Key]:
        if len(self._leading) == 1:
            return super()._keys()
        return [Key(f"axis_{axis}", places.ravel()) for axis, places in enumerate(np.indices(self._leading))]

    def predict(self, X: Data, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Predict each problem's rows, of shape (..., rows, features), or one (rows, features) table for all."""
        X = as_array(X, "X") if is_stack(X) else as_matrix(X, "X").dense()
        return self._as_predicted(self._fitted(X, self._omits(absorb, nan_policy)), X.dtype == np.float32)

    @np.errstate(all="ignore")
    def _fitted(self, X: Array, omit: bool) -> Array:
        coef, intercept = self._with_targets()
        if X.ndim < 2 or X.shape[-1] != coef.shape[-1] or X.shape[:-2] not in ((), self._leading):
            wanted = f"(rows, {coef.shape[-1]}), with or without the leading axes {self._leading}"
            raise ValueError(f"X must have shape {wanted}, but has shape {X.shape}.")
        if X.size:
            X = readable_stack(X.reshape(-1, *X.shape[-2:]), "X").reshape(X.shape)
        fitted = X @ coef.astype(np.float64).swapaxes(-1, -2) + intercept[..., None, :]
        if not np.isfinite(fitted).all():
            refuse_bad_value(as_matrix(X.reshape(math.prod(X.shape[:-1]), X.shape[-1]), "X"), allow_nan=omit)
        return np.asarray(fitted)

    def _stacked(self, X: Data, y: Data, sample_weight: Data, omit: bool) -> tuple[Stack, Array, Array]:
        """Return the rows, and y and its residuals as (problems, rows, targets) in float64."""
        if y is None:
            raise TypeError("y is needed, in the shape of the predictions.")
        if not is_stack(X):
            X = as_matrix(X, "X").dense()
            X = np.broadcast_to(X, (*self._leading, *X.shape))
        stack = Stack(X, y, sample_weight)
        self._check_targets(stack.targets)
        y = readable_stack(stack.y, "y").astype(np.float64)
        fitted = self._fitted(stack.X.reshape(*stack.leading, stack.rows, stack.features), omit).reshape(y.shape)
        refuse_bad_value(as_matrix(stack.y.reshape(-1, stack.targets), "y"), allow_nan=omit)
        return stack, y, y - fitted

    def residuals(self, X: Data, y: Data = None, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Return y less the predictions, in float64."""
        stack, _, residuals = self._stacked(X, y, None, self._omits(absorb, nan_policy))
        return self._as_predicted(residuals.reshape(*stack.leading, stack.rows, stack.targets), False)

    def _compared(self, X: Data, y: Data, sample_weight: Data, omit: bool) -> tuple[Array, Array, Array]:
        """Return y, the weighted residuals and the weights' shares, each (problems, rows, columns)."""
        stack, y, residuals = self._stacked(X, y, sample_weight, omit)
        given = np.ones((1, stack.rows, 1)) if stack.weights is None else stack.weights
        weights = readable_stack(given, "sample_weight").astype(np.float64)
        refuse_bad_value(as_matrix(weights.ravel(), "sample_weight"), allow_nan=omit, allow_negative=False)
        if not weights.any():
            stack.problem(0).refuse_no_weight()
        if omit:
            gaps = np.isnan(residuals + weights)
            y, residuals, weights = (np.where(gaps, 0, values) for values in (y, residuals, weights))
        shares = weights / weights.max(axis=1, keepdims=True)  # so that their sum cannot overflow
        shares /= shares.sum(axis=1, keepdims=True)
        return y, residuals * np.sqrt(shares), shares

    @np.errstate(all="ignore")
    def mse(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Array:
        """Return each problem's (weighted) mean squared error, in the shape of `intercept`."""
        _, residuals, _ = self._compared(X, y, sample_weight, self._omits(absorb, nan_policy))
        return np.asarray(np.square(residuals).sum(axis=1)).reshape(self.intercept.shape)

    @np.errstate(all="ignore")
    def score(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Array:
        """Return each problem's R², in the shape of `intercept`."""
        y, residuals, shares = self._compared(X, y, sample_weight, self._omits(absorb, nan_policy))
        # Subtracting the heaviest row first makes a constant y exactly zero.
        y -= np.take_along_axis(y, np.broadcast_to(shares.argmax(axis=1)[:, None], y[:, :1].shape), axis=1)
        y -= (y * shares).sum(axis=1, keepdims=True)
        y = y * np.sqrt(shares)
        unit = np.abs(y).max(axis=1, keepdims=True)  # dividing by it keeps y's squares in range
        unit[unit == 0] = 1
        error, spread = (np.linalg.norm(values / unit, axis=1) for values in (residuals, y))
        return r_squared(error, spread).reshape(self.intercept.shape)


class _RowFits(ManyFits):
    """Each row has its own fit. Errors are pooled over the rows whose fit exists."""

    @property
    def residuals(self) -> Array:  # type: ignore[override]
        """Each row's y less its own fit's prediction; NaN if the row has a NaN, or no fit."""
        if self._residuals is None:
            raise AttributeError("residuals needs residuals=True when you fit.")
        return self._residuals

    def _fitted(self, X: Matrix, places: Array | None, omit: bool) -> Array:
        """A row whose place is -1 has no label, and so no fit."""
        fitted = _row_by_row(X, *self._with_targets(), places)
        if not np.isfinite(fitted).all():
            refuse_bad_value(X, allow_nan=omit)
        if places is not None:
            fitted[places < 0] = np.nan
        return fitted

    def _places(self, given: Data, groups: Data, count: int, omit: bool) -> Array | None:
        """Return which fit each row has, or None for the one at its own position."""
        raise NotImplementedError

    def _predicted(self, given: Data, groups: Data, absorb: Data, omit: bool) -> Array:
        check_pairing(X=given, groups=groups, absorb=absorb)
        X = self._checked(given, omit)
        return self._as_predicted(self._with_effects(given, X, groups, absorb, omit), X.is_float32)

    def _with_effects(self, given: Data, X: Matrix, groups: Data, absorb: Data, omit: bool) -> Array:
        sum_of_effects(None, absorb, 0)  # refuses any
        return self._fitted(X, self._places(given, groups, X.shape[0], omit), omit)

    def _compared(
        self, X: Data, y: Data, sample_weight: Data, groups: Data, absorb: Data, omit: bool
    ) -> tuple[Array, Array]:
        rows = self._observed(X, y, sample_weight, omit, groups=groups, absorb=absorb)
        check_not_empty(rows.X, needs_columns=False)
        self._check_targets(rows.targets, rows.y.names or rows.y.labels)
        fitted = self._with_effects(X, self._checked(X, omit), groups, absorb, omit)
        if np.isnan(fitted).all():
            raise ValueError("None of these rows has a fit to be compared with.")
        return errors_on_own_rows(fitted, rows)

    def _per_target(self, values: Array) -> Any:
        return values.item() if self._one_target else values


@public
class GroupedFit(_RowFits):
    """What `grouped_ols` returns: a `Fit` whose results have a row for each group.

    Attributes
    ----------
    labels : ndarray of shape (groups,)
        Sorted.
    coef, intercept, identified, nobs, rank, alpha, rss, rsquared, stderr, tvalues, pvalues
        As for `StackedFit`.
    residuals : ndarray of the shape of y
        With ``residuals=True``.
    effects, rsquared_within
        With `absorb`. Each level of the effect is then a pair: a group's label, and a label in `absorb`.
    """

    labels: Array
    _key_names: tuple[Any, ...] = ("group",)
    # With an effect: its name and levels; each cell's key, which is its group's place times the number of levels plus
    # its level's; and the cells' (targets, cells) values.
    _cells: tuple[Any, Array, Array, Array] | None = None

    _evidence = ("labels", *ManyFits._evidence)

    @np.errstate(all="ignore")
    def _absorb(self, counts: Array, between: Array) -> None:
        """Allow for each group's number of levels, and for the squares of y that those explain."""
        spare, found = self.df_resid, self._statistics
        self._absorbed = counts
        if "stderr" in found:
            growth = np.sqrt(spare / np.where(self.df_resid > 0, self.df_resid, np.nan))
            found["stderr"] = (found["stderr"].T * growth).T
        if found:
            within = found["rsquared_within"] = found["rsquared"]
            within_over_rss = np.where(np.isnan(within), 0, 1 / (1 - within))  # NaN if the effects leave nothing of y
            found["rsquared"] = 1 - 1 / (within_over_rss + between / found["rss"])
            found["spans_constant"] = np.ones(self.nobs.shape, bool)

    def _joined(self, parts: Parts, targets: int) -> Self:
        fit = super()._joined(parts, targets)
        if self._cells is not None:
            fit._absorbed = gathered(parts, targets, lambda part: part._absorbed, axis=1, shared=True)
            fit._cells = (*self._cells[:3], gathered(parts, targets, lambda part: part._cells[3]))
        return fit

    @property
    def rsquared_within(self) -> Array:
        """The share that the slopes explain of what the effect leaves of y. With none, it is `rsquared`."""
        return self._statistics.get("rsquared_within", self.rsquared)

    @property
    def effects(self) -> dict[Any, Effect]:
        if self._cells is None:
            return {}
        name, levels, keys, values = self._cells
        pairs = zip(self.labels[keys // len(levels)].tolist(), levels[keys % len(levels)].tolist(), strict=True)
        return sorted_effects([(name, objects(list(pairs)), values, ())], one_target=self._one_target)

    def _with_effects(self, given: Data, X: Matrix, groups: Data, absorb: Data, omit: bool) -> Array:
        if self._cells is None:
            return super()._with_effects(given, X, groups, absorb, omit)
        (name, levels, keys, values), owners = self._cells, self._places(given, groups, X.shape[0], omit)
        (places,) = places_of(self._absorb_in(given, absorb), [name], [levels], X.shape[0], allow_missing=omit)
        cells, known = Groups(owners * len(levels) + places, X.shape[0]), (owners >= 0) & (places >= 0)
        own = cells.places_among(keys, None).take(cells.numbers)
        found = np.where(((own >= 0) & known)[:, None], values.T[own], np.nan)
        has_fit = ~np.isnan(self._with_targets()[1][owners]).all(axis=1)
        if (unseen := known & has_fit & np.isnan(found).all(axis=1)).any():
            group, level = self.labels[owners[unseen][0]], levels[places[unseen][0]]
            raise ValueError(f"absorb has a level that was not in the fit of group {group}: {level}.")
        return np.asarray(self._fitted(X, owners, omit) + found)

    def _keys(self) -> list[Key]:
        """Labels that are tuples give a key for each of their places."""
        sizes = {len(own) if type(own) is tuple else 0 for own in self.labels} if self.labels.dtype == object else {0}
        if len(sizes) > 1 or (size := sizes.pop()) < 2:
            return [Key(self._key_names[0], self.labels)]
        names = self._key_names if len(self._key_names) == size else [f"group_{k}" for k in range(size)]
        return [Key(name, objects([label[k] for label in self.labels])) for k, name in enumerate(names)]

    def _places(self, given: Data, groups: Data, count: int, omit: bool) -> Array:
        if self._formula is not None:
            table, names = Table(given), self._formula["groups"]
            groups = table.named(names) if groups is None and names else table.named_by(groups)
        if groups is None:
            raise TypeError("groups is needed: each row's label says which fit to use.")
        numbered = Groups(groups, count, allow_missing=omit)
        return numbered.places_among(self.labels).take(numbered.numbers)

    def predict(self, X: Data, groups: Data = None, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Predict each row by the fit of its group. A fit whose `groups` named columns finds them in the frame."""
        return self._predicted(X, groups, absorb, omits(nan_policy))

    def mse(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        groups: Data = None,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """Return the mean squared error of `predict`, over all the groups."""
        return self._per_target(np.square(self._compared(X, y, sample_weight, groups, absorb, omits(nan_policy))[0]))

    def score(
        self,
        X: Data,
        y: Data = None,
        sample_weight: Data = None,
        *,
        groups: Data = None,
        absorb: Data = None,
        nan_policy: NanPolicy = "raise",
    ) -> Any:
        """Return R² of `predict`, over all the groups."""
        return self._per_target(r_squared(*self._compared(X, y, sample_weight, groups, absorb, omits(nan_policy))))


@public
class RollingFit(_RowFits):
    """What `rolling_ols` returns: a `Fit` whose results have a row for the window that ends at each row.

    `mse` and `score` take the rows that `predict` does, and pass over those with no fit.

    Attributes
    ----------
    coef, intercept, identified, nobs, rank, alpha, rss, rsquared, stderr, tvalues, pvalues
        As for `StackedFit`. `nobs` is 0 until a window is long enough to be tried.
    residuals : ndarray of the shape of y
        With ``residuals=True``.
    """

    _index: Any = None  # of a pandas X

    def _with_rows_first(self) -> Self:
        """The results were found target after target. Each target's stay together in memory."""
        for name in ("coef", "intercept", "nobs", "rank", *["_unidentified"] * (self._unidentified is not None)):
            setattr(self, name, getattr(self, name).swapaxes(0, 1))
        self._statistics = {name: values.swapaxes(0, 1) for name, values in self._statistics.items()}
        self._own_rows = True
        return self

    def _keys(self) -> list[Key]:
        if self._index is not None:
            return index_keys(self._index)
        return [] if self._one_target else [Key("row", np.arange(len(self.coef)))]

    def predict(self, X: Data, *, absorb: Data = None, nan_policy: NanPolicy = "raise") -> Array:
        """Predict row i of X by window i. To forecast, pass the features of a later time in that row."""
        return self._predicted(X, None, absorb, omits(nan_policy))

    def _places(self, given: Data, groups: Data, count: int, omit: bool) -> None:
        if count != len(self.coef):
            raise ValueError(f"X has {count} rows, but there are {len(self.coef)} windows, one for each row.")

    def _compare(self, X: Data, y: Data, sample_weight: Data, absorb: Data, omit: bool) -> tuple[Array, Array]:
        return self._compared(X, y, sample_weight, None, absorb, omit)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state if isinstance(self._index, list | None) else state | {"_index": stored_index(self._index)}
