"""SciPy's sparse matrices and arrays, in any format."""

import functools
import itertools
from typing import Any

import numpy as np
import scipy.sparse

from fastlinreg._data.matrix import Matrix, check_dtype
from fastlinreg._types import Array


def _values(array: Any) -> Array:
    return np.require(array, np.float64, ["C", "A", "E"])


def _indices(array: Any) -> Array:
    array = np.asarray(array)
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"its indices must be integers, but are {array.dtype}")
    return np.require(
        array, np.int32 if array.dtype.itemsize == 4 and array.dtype.kind == "i" else np.int64, ["C", "A"]
    )


def _entries_of_lists(matrix: Any) -> tuple[Array, tuple[Array, Array]]:
    lengths = list(map(len, matrix.rows))
    if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
        raise ValueError("each row must have a list of columns, and as many values")
    values, columns = (list(itertools.chain.from_iterable(lists)) for lists in (matrix.data, matrix.rows))
    return _values(values), (np.repeat(np.arange(len(lengths)), lengths), _indices(columns))


def _checked_copy_of_structure(matrix: Any) -> Any:
    """Return a float64 matrix that shares what it can. SciPy's conversions trust the structure, and
    its checks and clean-ups work in place, so neither may run on the user's own object.
    """
    if matrix.format in ("csr", "csc", "bsr"):
        arrays = (_values(matrix.data), _indices(matrix.indices), _indices(matrix.indptr))
        # SciPy skips this when the last pointer is zero, and reads a negative one as a count from the end.
        if (np.diff(arrays[2]) < 0).any():
            raise ValueError("indptr must be a non-decreasing sequence")
        checked = type(matrix)(arrays, shape=matrix.shape)
        checked.check_format(full_check=True)
        return checked
    if matrix.format == "lil":
        return scipy.sparse.coo_array(_entries_of_lists(matrix), shape=matrix.shape)
    if matrix.format == "dia":
        matrix = scipy.sparse.dia_array((_values(matrix.data), _indices(matrix.offsets)), shape=matrix.shape)
    matrix = matrix.tocoo()
    return scipy.sparse.coo_array((_values(matrix.data), tuple(map(_indices, matrix.coords))), shape=matrix.shape)


class SparseMatrix(Matrix):
    """Held as CSR or CSC, whichever is asked for, with repeated entries summed."""

    def __init__(self, matrix: Any, name: str, *, trusted: bool = False) -> None:
        """A `trusted` matrix was made by SciPy from a checked one, so its structure needs no second check."""
        check_dtype(matrix.dtype, name)
        if matrix.ndim > 2:
            raise ValueError(f"{name} must be an array with one or two axes, but it is shape {matrix.shape}.")
        self.name, self.is_vector = name, matrix.ndim == 1
        try:
            checked = matrix if trusted else _checked_copy_of_structure(matrix)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
        kind = scipy.sparse.csc_array if checked.format == "csc" else scipy.sparse.csr_array
        self.canonical = kind(checked.reshape(-1, 1) if self.is_vector else checked)
        if not (trusted or self.canonical.has_canonical_format):
            self.canonical = self.canonical.copy()
            self.canonical.sum_duplicates()
        if matrix.dtype == bool:  # SciPy adds True and True to True
            np.minimum(self.canonical.data, 1, out=self.canonical.data)
        self.shape = (int(self.canonical.shape[0]), int(self.canonical.shape[1]))
        self.set_dtypes([matrix.dtype])

    @functools.cached_property
    def csr(self) -> Any:
        return self.canonical.tocsr()

    @functools.cached_property
    def csc(self) -> Any:
        return self.canonical.tocsc()

    @functools.cached_property
    def pairs_per_row(self) -> float:
        """The mean of the squared number of entries in a row: what the sparse moments cost."""
        return float(np.mean(np.square(np.diff(self.csr.indptr), dtype=np.float64)))

    @functools.cached_property
    def pairs_per_column(self) -> float:
        """Likewise for the transpose."""
        held = self.canonical
        counts = np.diff(held.indptr) if held.format == "csc" else np.bincount(held.indices)
        return float(np.square(counts, dtype=np.float64).sum() / self.shape[1])

    @property
    def has_tiny_values(self) -> bool:
        """Tell whether the square of a stored value might vanish."""
        return bool(np.count_nonzero(np.abs(self.canonical.data) < 1e-50) > np.count_nonzero(self.canonical.data == 0))

    def is_plainly_sound(self, *, allow_nan: bool) -> bool:
        values = self.canonical.data
        return not np.isinf(values).any() if allow_nan else bool(np.isfinite(values).all())

    def rows_with_nan(self) -> Array:
        return np.searchsorted(self.csr.indptr, np.flatnonzero(np.isnan(self.csr.data)), "right") - 1

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        return [(self.csr[rows] if columns == slice(None) else self.csc[:, columns][rows]).toarray()]

    def pick(self, rows: slice | Array) -> Matrix:
        picked = SparseMatrix(self.csr[rows], self.name, trusted=True)
        picked._precision, picked.is_float32, picked.is_vector = self.precision, self.is_float32, self.is_vector
        return picked

    def transposed(self, rows: slice | Array) -> SparseMatrix:
        """Return the transpose of those rows."""
        whole = isinstance(rows, slice) and rows == slice(None)
        turned = SparseMatrix((self.csc if whole else self.csc[rows]).T, self.name, trusted=True)
        turned.set_dtypes(self.dtypes)
        return turned

    def take(self, columns: Array, rows: Array | slice) -> Array:
        return np.asarray(self.csc[:, columns][rows].T.toarray(order="C"))

    def compressed(self, rows: slice) -> tuple[Array, Array, Array]:
        """Return those rows' CSR arrays, in the dtypes that kernels read."""
        starts = self.csr.indptr[rows.start : rows.stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        columns = np.ascontiguousarray(self.csr.indices[entries], np.int32)
        return starts - starts[0], columns, np.ascontiguousarray(self.csr.data[entries])
