"""X seen through basis functions, a slice of rows at a time, so that the design matrix never exists whole."""

import copy
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.refusals import check_not_empty, refuse_bad_value
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_PROBE_ROWS = 64  # The basis is tried on this many rows, which cost little beside a fit.
_MOST_PROBED_VALUES = 1 << 24  # One probe expands all the rows at once, so it is held to 128 MiB of float64.


def _sound_rows(X: Matrix, count: int) -> Array:
    """Return up to that many rows with no missing value, from all over X if it has them."""
    spread = np.arange(min(count, X.shape[0])) * max(1, X.shape[0] // count)
    in_order = (slice(start, start + 1024) for start in range(0, X.shape[0], 1024))
    for rows in itertools.chain[Any]([spread], in_order):
        values = X.dense(rows)
        if len(sound := values[np.isfinite(values).all(axis=1)]):
            return np.array(sound[:count], float)
    refuse_bad_value(X)
    return np.zeros((1, X.shape[1]))


def through_basis(X: Matrix, basis: Any, *, allow_nan: bool) -> BasisMatrix:
    """Return the design matrix for a fit, which refuses a basis that looks at more than each row's own values."""
    matrix = BasisMatrix(X, _prepared(basis, X), as_vector=X.is_vector, allow_nan=allow_nan)
    matrix.check_each_row_stands_alone()
    return matrix


def _prepared(basis: Any, X: Matrix) -> Any:
    """Return the basis to keep: a callable as it is, and a fitted copy of a transformer."""
    check_not_empty(X)
    if not hasattr(basis, "transform"):
        if not callable(basis):
            raise TypeError(f"basis must be a callable or a scikit-learn transformer, not {basis!r}.")
        return basis
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    basis = copy.deepcopy(basis)
    try:
        check_is_fitted(basis)
    except NotFittedError:
        values = X.dense()
        sound = np.isfinite(values).all(axis=1)
        basis.fit(_as_input(values if sound.all() else values[sound], X.column_names))
    return basis


def _as_input(values: Array, names: Sequence[Any] | None) -> Any:
    """A transformer may pick its columns by name."""
    if names is None or "pandas" not in sys.modules:
        return values
    return sys.modules["pandas"].DataFrame(values, columns=list(names), copy=False)


class BasisMatrix(Matrix):
    least_slice = 256
    _probe: Array | None = None  # some output rows, once the basis is being checked

    def __init__(self, source: Matrix, basis: Any, *, as_vector: bool, allow_nan: bool = False) -> None:
        """`as_vector` gives a callable its one column as a 1-D array."""
        self.source, self.basis, self.as_vector, self.allow_nan = source, basis, as_vector, allow_nan
        self.name, self.stand_in = "basis(X)", _sound_rows(source, 1)
        probe = self._apply(self.stand_in.copy())
        self.shape, self._precision = (source.shape[0], probe.shape[1]), probe.precision
        self.is_float32, outputs = source.is_float32, probe.column_names
        if hasattr(basis, "get_feature_names_out"):
            names = getattr(basis, "feature_names_in_", source.column_names)
            outputs = basis.get_feature_names_out(None if names is None else list(map(str, names))).tolist()
        self.set_column_names(outputs)

    def _apply(self, values: Array) -> Matrix:
        if hasattr(self.basis, "transform"):
            result = self.basis.transform(_as_input(values, getattr(self.basis, "feature_names_in_", None)))
        else:
            result = self.basis(values[:, 0] if self.as_vector else values)
        matrix = as_matrix(result, self.name)
        if matrix.shape[0] != len(values):
            raise ValueError(f"basis must return a row for each row, but gave {matrix.shape[0]} for {len(values)}.")
        return matrix

    def check_each_row_stands_alone(self) -> None:
        """Try the same rows in other places. From now on, the last row of each slice is tried alone too."""
        rows = _sound_rows(self.source, _PROBE_ROWS)
        expected = np.array(self._apply(rows.copy()).dense(), float)
        self._probe = np.where(np.isfinite(expected), expected, 0)
        others = np.arange(len(rows))[::-1][: len(rows) // 2 + 1]
        self._compare(self._apply(rows[others]).dense(), expected[others])
        self._compare(self._apply(rows[-1:].copy()).dense(), expected[-1:])
        # A column that never changed may be waiting for a later position, as a dummy for a second period does.
        is_function = not hasattr(self.basis, "transform") or hasattr(self.basis, "func")
        bounded = len(rows) < self.shape[0] <= _MOST_PROBED_VALUES // max(self.shape[1], rows.shape[1])
        if is_function and bounded and (waiting := (expected == expected[0]).all(axis=0)).any():
            self._compare(self._apply(np.repeat(rows[:1], self.shape[0], axis=0)).dense(), expected[:1], waiting)

    def _compare(self, found: Array, expected: Array, columns: Array | slice = slice(None)) -> None:
        """A matrix product rounds a row differently in different company, perhaps in float32."""
        assert self._probe is not None
        known = np.vstack([self._probe, np.where(np.isfinite(expected), expected, 0)])[:, columns]
        with np.errstate(all="ignore"):
            single = (known.astype(np.float32) == known).all(axis=0) * np.finfo(np.float32).eps
            rounding = 16 * np.maximum(self.precision[columns], single) * np.abs(known).max(axis=0)
            tolerance = 1e-3 * np.ptp(known, axis=0) + rounding + 1e-12
        if found.shape[1] != expected.shape[1] or not np.allclose(
            found[:, columns], expected[:, columns], 0, tolerance, equal_nan=True
        ):
            raise ValueError(
                "basis is applied to a slice of rows at a time, so each output row must depend only on its own input "
                "row. Compute statistics such as a mean or knots beforehand, and pass a row's number as a column of X."
            )

    def _rows_at_once(self) -> int:
        return max(1024, crossovers.BASIS_SLICE_VALUES // max(1, self.shape[1]))

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        values, step = self.source.dense(rows), self._rows_at_once()
        parts = [self._expand(values[start : start + step])[:, columns] for start in range(0, len(values), step)]
        return [parts[0] if len(parts) == 1 else np.concatenate([np.array(part) for part in parts])]

    def _expand(self, values: Array) -> Array:
        values = np.array(values, float)  # a copy, which the basis may change
        missing = np.asarray(~np.isfinite(values).all(axis=1))
        if has_missing := missing.any():
            if not self.allow_nan or np.isinf(values).any():
                refuse_bad_value(self.source, allow_nan=self.allow_nan)
            values[missing] = self.stand_in[0]
        checking = self._probe is not None and len(values) > _PROBE_ROWS
        alone = np.array(self._apply(values[-1:].copy()).dense()) if checking else None
        expanded = self._apply(values).dense()
        if alone is not None:
            self._compare(expanded[-1:], alone)
        return np.where(missing[:, None], np.nan, expanded) if has_missing else expanded

    def take(self, columns: Array, rows: Array | slice) -> Array:
        step = self._rows_at_once()
        parts = [self.dense(slice(start, start + step))[:, columns] for start in range(0, self.shape[0], step)]
        return np.ascontiguousarray(np.concatenate(parts)[rows].T, float)
