"""Data frames and their columns: pandas, polars and pyarrow. None of them is imported here.

A column that already lies in one plain buffer is read there. Any other (with missing values, in
chunks, of bits or decimals) is converted one slice at a time.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import (
    ArrayMatrix,
    Matrix,
    check_dtype,
    is_instance,
    readable,
    refuse_non_numbers,
)
from fastlinreg._data.products import Product
from fastlinreg._kernels import kernels
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array


class _Column(NamedTuple):
    read: Callable[[slice | Array], Array]
    dtype: np.dtype[Any]  # that the values were stored in
    in_place: bool = False


def _numpy_column(values: Array, what: str) -> _Column:
    check_dtype(values.dtype, what)
    if kernels.reads_in_place(values):
        return _Column(values.__getitem__, values.dtype, in_place=True)
    return _Column(lambda rows: readable(values[rows], what), values.dtype)


def _pandas_column(series: Any, what: str) -> _Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _numpy_column(series.to_numpy(), what)
    if isinstance(dtype, sys.modules["pandas"].ArrowDtype):
        return _arrow_column(sys.modules["pyarrow"].array(series), what)
    if dtype.kind not in "biuf":
        raise refuse_non_numbers(what, dtype)
    values = series.array
    return _Column(lambda rows: np.asarray(values[rows].to_numpy(np.float64, na_value=np.nan)), np.dtype(dtype.type))


def _polars_column(series: Any, what: str) -> _Column:
    dtype = series.dtype
    is_flag = dtype == sys.modules["polars"].Boolean
    if not (dtype.is_numeric() or is_flag or dtype == sys.modules["polars"].Null):
        raise refuse_non_numbers(what, dtype)
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        if series.n_chunks() == 1 and not series.null_count():
            return _numpy_column(series.to_numpy(), what)
        if dtype.is_float():
            return _Column(lambda rows: readable(series[rows].to_numpy(), what), series[:0].to_numpy().dtype)
    return _Column(lambda rows: series[rows].cast(float).to_numpy(), np.dtype(bool if is_flag else float))


def _arrow_column(series: Any, what: str) -> _Column:
    arrow, kind = sys.modules["pyarrow"], series.type
    chunks = series if isinstance(series, arrow.ChunkedArray) else arrow.chunked_array([series])

    def pick(rows: slice | Array) -> Any:
        return chunks[rows] if isinstance(rows, slice) else chunks.take(rows)

    if arrow.types.is_floating(kind) or arrow.types.is_integer(kind):
        if chunks.num_chunks == 1 and not chunks.null_count:
            return _numpy_column(chunks.chunk(0).to_numpy(), what)
        return _Column(lambda rows: readable(pick(rows).to_numpy(), what), np.dtype(kind.to_pandas_dtype()))
    if arrow.types.is_boolean(kind) or arrow.types.is_decimal(kind) or arrow.types.is_null(kind):
        dtype = np.dtype(bool if arrow.types.is_boolean(kind) else float)
        return _Column(lambda rows: pick(rows).cast(arrow.float64()).to_numpy(), dtype)
    raise refuse_non_numbers(what, kind)


def _any_column(column: Any, what: str) -> _Column:
    if type(column) is Product:
        return _Column(column.read, np.dtype(np.float64))
    own = frame_columns(column)
    return _numpy_column(column, what) if own is None else own.adapt(own.each[0], what)


class Assembled:
    """A frame of our own, whose columns stay where they lie: in any library's frame, or in NumPy's arrays."""

    ndim = 2

    def __init__(self, each: list[Any], labels: Sequence[Any], length: int, library: str) -> None:
        self.columns, self.shape = Columns(_any_column, each, labels, length, library), (length, len(each))


def take_rows(column: Any, rows: Array) -> Any:
    """Return those rows of one column, in its own container."""
    if is_instance(column, "polars", "Series"):
        return column.gather(rows)
    if is_instance(column, "pyarrow", "Array", "ChunkedArray") and str(column.type) == "string_view":
        column = column.cast("large_string")  # Arrow cannot take rows of a view
    return column.take(rows) if hasattr(column, "take") else [column[row] for row in rows]


class FrameMatrix(Matrix):
    """Columns that each have their own dtype and buffer."""

    least_slice = 512

    def __init__(self, columns: list[_Column], length: int, name: str, labels: Sequence[Any] | None) -> None:
        self.columns, self.name = columns, name
        self.set_column_names(labels)
        self.shape, self.is_vector = (length, len(columns)), labels is None
        self.set_dtypes([column.dtype for column in columns])
        self.in_place = all(column.in_place for column in columns)

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        return [column.read(rows) for column in self.columns[columns]]


def _is_one_buffer(frame: Any) -> bool:
    """Tell whether a pandas frame is a view of one numeric array, by converting it, or a row of it, twice."""
    sample = frame if math.prod(frame.shape) <= crossovers.SMALL_FRAME_VALUES else frame.iloc[:1]
    values = sample.to_numpy()
    return values.size > 0 and values.dtype.kind in "biuf" and np.may_share_memory(values, sample.to_numpy())


def _has_short_plain_columns(frame: Any) -> bool:
    """Tell whether a polars frame is faster copied than read a column at a time. Nulls then become NaN."""
    polars, (rows, columns) = sys.modules["polars"], frame.shape
    if not (0 < rows <= crossovers.SHORT_COLUMN_ROWS and 0 < rows * columns <= crossovers.MOST_COPIED_VALUES):
        return False
    first, *others = set(map(type, frame.dtypes))
    return not others and first in (polars.Float64, polars.Float32, polars.Int64)


def _named(values: Array, name: str, labels: Sequence[Any], library: str) -> Matrix:
    matrix = ArrayMatrix(values, name)
    matrix.library = library
    matrix.set_column_names(labels)
    return matrix


def one_array(data: Any, name: str) -> Matrix | None:
    """Return a frame that is best read as one array of numbers."""
    if is_instance(data, "pandas", "DataFrame") and _is_one_buffer(data):
        return _named(data.to_numpy(), name, data.columns.tolist(), "pandas")
    if is_instance(data, "polars", "DataFrame") and _has_short_plain_columns(data):
        return _named(data.to_numpy(), name, data.columns, "polars")
    return None


class Columns(NamedTuple):
    """A frame, or one column of one, taken apart."""

    adapt: Callable[[Any, str], _Column]
    each: list[Any]
    labels: Sequence[Any] | None  # None for a column on its own
    length: int
    library: str

    @property
    def title(self) -> str | None:
        """The name of a column on its own, if it has one."""
        name = getattr(self.each[0], "name", None) if self.labels is None else None
        return name if isinstance(name, str) and name else None

    def describe(self, position: int, name: str) -> str:
        return name if self.labels is None else f"Column {self.labels[position]!r} of {name}"

    def matrix(self, name: str, positions: Sequence[int] | None = None) -> Matrix:
        """Return those columns, or all of them, as numbers."""
        positions = range(len(self.each)) if positions is None else positions
        if not positions:
            return _named(np.empty((self.length, 0)), name, [], self.library)
        adapted = [self.adapt(self.each[j], self.describe(j, name)) for j in positions]
        matrix: Matrix
        if self.labels is None and adapted[0].in_place:
            matrix = ArrayMatrix(adapted[0].read(slice(None)), name)
        else:
            matrix = FrameMatrix(adapted, self.length, name, self.labels and [self.labels[j] for j in positions])
        matrix.library, matrix.title = self.library, self.title
        return matrix


def frame_columns(data: Any) -> Columns | None:
    """Return None if `data` is not a frame or a column of one."""
    if type(data) is Assembled:
        return data.columns
    if is_instance(data, "pandas", "DataFrame"):
        each = [column for _, column in data.items()]
        return Columns(_pandas_column, each, data.columns.tolist(), len(data), "pandas")
    if is_instance(data, "polars", "DataFrame"):
        return Columns(_polars_column, data.get_columns(), data.columns, len(data), "polars")
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return Columns(_arrow_column, data.columns, data.column_names, len(data), "pyarrow")
    if is_instance(data, "pandas", "Index") or is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        data = sys.modules["pandas"].Series(data, copy=False)
    for module, classes, adapt in (
        ("pandas", ("Series",), _pandas_column),
        ("polars", ("Series",), _polars_column),
        ("pyarrow", ("Array", "ChunkedArray"), _arrow_column),
    ):
        if is_instance(data, module, *classes):
            return Columns(adapt, [data], None, len(data), module)
    return None


def frame_matrix(data: Any, name: str) -> Matrix | None:
    """As `frame_columns`, for a frame of numbers."""
    if (whole := one_array(data, name)) is not None:
        return whole
    return None if (columns := frame_columns(data)) is None else columns.matrix(name)
