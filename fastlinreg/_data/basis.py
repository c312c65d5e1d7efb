"""X seen through basis functions, a slice of rows at a time, so that the design matrix never exists whole."""

import copy
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.refusals import check_not_empty, refuse_bad_value
from fastlinreg._types import Array

_PROBE_ROWS = 8
_SLICE_VALUES = 1 << 19


def _sound_rows(X: Matrix) -> Array:
    """Return a few rows that have no missing value."""
    for start in range(0, X.shape[0], 1024):
        values = X.dense(slice(start, start + 1024))
        if len(sound := values[np.isfinite(values).all(axis=1)]):
            return np.array(sound[:_PROBE_ROWS], float)
    refuse_bad_value(X)
    return np.zeros((1, X.shape[1]))


def prepared(basis: Any, X: Matrix) -> Any:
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

    def __init__(self, source: Matrix, basis: Any, *, as_vector: bool, allow_nan: bool = False) -> None:
        """`as_vector` gives a callable its one column as a 1-D array."""
        self.source, self.basis, self.as_vector, self.allow_nan = source, basis, as_vector, allow_nan
        self.name, self.stand_in = "basis(X)", _sound_rows(source)
        probe = self._apply(self.stand_in.copy())
        first = self._apply(self.stand_in[:1].copy()).dense()
        if first.shape != (1, probe.shape[1]) or not np.allclose(first, probe.dense()[:1], 1e-6, 1e-12, equal_nan=True):
            raise ValueError(
                "basis is applied to a slice of rows at a time, so each output row must depend only on its own input "
                "row. Compute statistics such as a mean or knots beforehand."
            )
        self.shape, self._precision = (source.shape[0], probe.shape[1]), probe.precision
        self.float_dtype, self.column_names = source.float_dtype, probe.column_names
        if hasattr(basis, "get_feature_names_out"):
            names = getattr(basis, "feature_names_in_", source.column_names)
            self.column_names = basis.get_feature_names_out(None if names is None else list(map(str, names))).tolist()

    def _apply(self, values: Array) -> Matrix:
        if hasattr(self.basis, "transform"):
            result = self.basis.transform(_as_input(values, getattr(self.basis, "feature_names_in_", None)))
        else:
            result = self.basis(values[:, 0] if self.as_vector else values)
        matrix = as_matrix(result, self.name)
        if matrix.shape[0] != len(values):
            raise ValueError(f"basis must return a row for each row, but gave {matrix.shape[0]} for {len(values)}.")
        return matrix

    def _rows_at_once(self) -> int:
        return max(1024, _SLICE_VALUES // self.shape[1])

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        values, step = self.source.dense(rows), self._rows_at_once()
        parts = [self._expand(values[start : start + step])[:, columns] for start in range(0, len(values), step)]
        return [parts[0] if len(parts) == 1 else np.concatenate([np.array(part) for part in parts])]

    def _expand(self, values: Array) -> Array:
        values = np.array(values, float)  # a copy, which the basis may change
        missing = np.asarray(~np.isfinite(values).all(axis=1))
        if not missing.any():
            return self._apply(values).dense()
        if not self.allow_nan or np.isinf(values).any():
            refuse_bad_value(self.source, allow_nan=self.allow_nan)
        values[missing] = self.stand_in[0]
        return np.where(missing[:, None], np.nan, self._apply(values).dense())

    def take(self, columns: Array, rows: Array | slice) -> Array:
        step = self._rows_at_once()
        parts = [self.dense(slice(start, start + step))[:, columns] for start in range(0, self.shape[0], step)]
        return np.ascontiguousarray(np.concatenate(parts)[rows].T, float)
