"""What every container looks like from above, and the NumPy one."""

import copy
import sys
from abc import abstractmethod
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from fastlinreg._data.coding import Coding
from fastlinreg._data.layout import Layout
from fastlinreg._kernels import kernels
from fastlinreg._types import Array

DOUBLE_EPSILON = float(np.finfo(np.float64).eps)
SCAN_VALUES = 1 << 18  # A scan reads 2 MiB of float64 at a time, so it never copies a large X whole.
_EPSILON_BY_SIZE = {2: float(np.finfo(np.float16).eps), 4: float(np.finfo(np.float32).eps)}
# NumPy has no bfloat16, so its bits travel under this dtype until `readable` widens a slice of them.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Nothing is imported: if the module is not loaded, none of its objects exist."""
    return module in sys.modules and isinstance(value, attrgetter(*classes)(sys.modules[module]))


def precision_of(dtype: np.dtype[Any]) -> float:
    """Return the relative rounding that values of this dtype carry once they are read as float64."""
    if dtype.kind == "f":
        return _EPSILON_BY_SIZE.get(dtype.itemsize, DOUBLE_EPSILON)
    return 2.0**-7 if dtype == BFLOAT16 else DOUBLE_EPSILON


def refuse_non_numbers(what: str, kind: object) -> TypeError:
    """Return the error for a column of text, categories or dates."""
    return TypeError(
        f"{what} holds {kind} values, not numbers. Leave it out, or convert it: dates to elapsed time. Text and "
        'categories are fitted as levels in a data frame X, which an estimator needs categorical_features="from_dtype" '
        "to do."
    )


def check_dtype(dtype: np.dtype[Any], what: str) -> None:
    """Objects pass for now: they are checked as they are converted."""
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} is {dtype}. Pass its real and imaginary parts apart.")
    if dtype.kind not in "biufO" and dtype != BFLOAT16:
        raise refuse_non_numbers(what, "text" if dtype.kind in "SUT" else dtype)


def readable(values: Array, what: str) -> Array:
    """Return the values as they are if kernels can read them, and otherwise as floats that hold them."""
    if kernels.reads_in_place(values):
        return values
    if values.dtype == BFLOAT16:  # Its bits are the upper half of a float32's.
        return np.asarray(np.left_shift(values.view(np.uint16), 16, dtype=np.uint32)).view(np.float32)
    if values.dtype.kind == "O":
        # NumPy would parse "1.5" and count a date's ticks.
        for kind in set(map(type, values.flat)):
            if kind.__name__ == "NAType":  # pandas' missing value
                values = np.where(sys.modules["pandas"].isna(values), np.nan, values)
            if issubclass(kind, str | bytes | np.datetime64 | np.timedelta64):
                if values.ndim == 2:
                    column = next(j for (_, j), value in np.ndenumerate(values) if type(value) is kind)
                    what = f"Column {column} of {what}"
                raise refuse_non_numbers(what, "text" if issubclass(kind, str | bytes) else kind.__name__)
    try:
        with np.errstate(over="ignore"):  # a long double out of range is refused later, as infinite
            return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{what} holds a value that is not a float64 number: {error}") from None


class Matrix:  # not an ABC, whose isinstance would slow every small fit
    """X, y or the weights: a table of numbers that is read a slice at a time, and never changed."""

    name: str  # of the argument, for messages
    shape: tuple[int, int]
    _precision: Array | None = None
    is_float32: bool  # that is the columns' common dtype
    plain: Array | None = None  # the whole of it, as it was given, if kernels can read that
    is_vector = False  # it was given with one axis
    in_place = False  # reading copies nothing, so slices may be of any length
    least_slice = 16  # rows that repay the overhead of a read
    column_names: Sequence[Any] | None = None  # as they were given
    names: tuple[str, ...] | None = None  # see `Layout`
    labels: tuple[str, ...] | None = None
    library: str | None = None  # of the frame that it came from
    title: str | None = None  # the name of a frame's column that was given on its own
    coding: Coding | None = None  # if some columns are the dummies of categories
    has_level_passes = False  # its passes are made from sums by level

    @abstractmethod
    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        """Return arrays that kernels can read, side by side. A missing or masked value is NaN."""

    def dense(self, rows: slice | Array = slice(None), columns: slice = slice(None)) -> Array:
        """Return one two-dimensional array, which may be a view of the user's."""
        parts = self.read(rows, columns)
        return parts[0] if len(parts) == 1 and parts[0].ndim == 2 else np.column_stack(parts)

    def pick(self, rows: slice | Array) -> Matrix:
        """Return those rows, without copying them yet."""
        return PickedRows(self, np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows)

    def take(self, columns: Array, rows: Array | slice) -> Array:
        """Return those columns, as the rows of a new float64 array."""
        taken = np.empty((len(columns), self.shape[0]))
        for place, column in enumerate(columns):
            taken[place] = self.dense(columns=slice(column, column + 1))[:, 0]
        return np.ascontiguousarray(taken[:, rows])

    def is_masked(self, row: int, column: int) -> bool:
        return False

    def is_plainly_sound(self, *, allow_nan: bool) -> bool:
        """Tell whether every value is finite, if that can be seen without reading the rows as dense."""
        return False

    def rows_with_nan(self) -> Array:
        """For a matrix with few rows."""
        found, step = np.zeros(self.shape[0], bool), max(1, SCAN_VALUES // self.shape[0])
        for first in range(0, self.shape[1], step):
            found |= np.isnan(self.dense(columns=slice(first, first + step))).any(axis=1)
        return np.flatnonzero(found)

    def set_form(self, name: str, given: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Take on the shape and dtype of what was given, or refuse them."""
        if isinstance(given, str) and "~" in given:
            raise TypeError(
                f"{name} is a formula, which only ols, iv, ridge, lasso, sgd, grouped_ols and rolling_ols take."
            )
        check_dtype(dtype, name)
        if len(shape) not in (1, 2):
            found = f"shape {shape}" if shape else f"{given!r:.60}"
            raise ValueError(f"{name} must be an array with one or two axes, but it is {found}.")
        self.name, self.is_vector = name, len(shape) == 1
        self.shape = (shape[0], 1 if self.is_vector else shape[1])
        self.set_dtypes([dtype])

    def set_dtypes(self, each_column: list[np.dtype[Any]]) -> None:
        """Give one dtype for each column, or one for all."""
        self.dtypes = each_column
        common = each_column[0] if len(each_column) == 1 else np.result_type(bool, *set(each_column))
        self.is_float32 = common.char == "f"

    def set_column_names(self, names: Sequence[Any] | None) -> None:
        self.column_names = names
        if names is not None:
            _, self.names, _, _, self.labels = Layout.named(len(names), names)

    @property
    def numbers(self) -> Matrix:
        """The columns that were given as numbers, which alone can hold a bad value."""
        return self

    @property
    def layout(self) -> Layout:
        return Layout(self.shape[1], self.names, self.is_vector, self.is_float32, self.labels)

    @property
    def precision(self) -> Array:
        """The relative rounding that each column carries."""
        if self._precision is None:
            self._precision = np.full(self.shape[1], [precision_of(dtype) for dtype in self.dtypes])
        return self._precision

    def as_exact(self) -> Matrix:
        """Return the same numbers, with their dtype's rounding kept out of the rank decision."""
        exact = copy.copy(self)
        exact._precision, exact.plain = np.full(self.shape[1], DOUBLE_EPSILON), None
        return exact


class PickedRows(Matrix):
    """Some rows of another matrix, in any order."""

    def __init__(self, whole: Matrix, rows: Array) -> None:
        self.whole, self.rows, self.name, self.is_vector = whole, rows, whole.name, whole.is_vector
        self.shape, self.least_slice = (len(rows), whole.shape[1]), whole.least_slice
        self._precision, self.is_float32 = whole.precision, whole.is_float32

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        return self.whole.read(self.rows[rows], columns)


class ArrayMatrix(Matrix):
    """A NumPy array of any dtype and layout, or anything that converts to one."""

    def __init__(self, values: Any, name: str) -> None:
        try:
            if (
                type(values) is not np.ndarray
                and isinstance(values, list | tuple)
                and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values)))
            ):
                values = np.ma.stack(values)
            array = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular table of numbers: {error}") from None
        self.set_form(name, values, array.shape, array.dtype)
        self.values = array[:, None] if self.is_vector else array
        masked = type(values) is not np.ndarray and np.ma.is_masked(values)
        self.mask = np.ma.getmaskarray(values).reshape(self.shape) if masked else None
        self.in_place = self.mask is None and kernels.reads_in_place(self.values)
        self.plain = array if self.in_place else None

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        part = self.values[rows, columns]
        if self.mask is not None:
            part = np.where(self.mask[rows, columns], np.nan, part)
        return [part if self.in_place else readable(part, self.name)]

    def pick(self, rows: slice | Array) -> Matrix:
        if not (self.in_place and isinstance(rows, slice)):
            return super().pick(rows)
        picked = ArrayMatrix(self.values[rows, 0] if self.is_vector else self.values[rows], self.name)
        picked._precision, picked.plain = self._precision, None if self.plain is None else picked.plain
        return picked

    def take(self, columns: Array, rows: Array | slice) -> Array:
        if self.mask is not None:
            return super().take(columns, rows)
        return np.ascontiguousarray(readable(self.values.T[columns][:, rows], self.name), np.float64)

    def is_masked(self, row: int, column: int) -> bool:
        return self.mask is not None and bool(self.mask[row, column])
