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
    if not (dtype.is_numeric() or is_flag):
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
    if arrow.types.is_boolean(kind) or arrow.types.is_decimal(kind):
        dtype = np.dtype(bool if arrow.types.is_boolean(kind) else float)
        return _Column(lambda rows: pick(rows).cast(arrow.float64()).to_numpy(), dtype)
    raise refuse_non_numbers(what, kind)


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


def _named(values: Array, name: str, labels: Sequence[Any]) -> Matrix:
    matrix = ArrayMatrix(values, name)
    matrix.set_column_names(labels)
    return matrix


def frame_matrix(data: Any, name: str) -> Matrix | None:
    """Return None if `data` is not a frame or a column of one."""
    if is_instance(data, "pandas", "DataFrame"):
        labels = data.columns.tolist()
        if _is_one_buffer(data):
            return _named(data.to_numpy(), name, labels)
        adapt, columns = _pandas_column, [column for _, column in data.items()]
    elif is_instance(data, "polars", "DataFrame"):
        if _has_short_plain_columns(data):
            return _named(data.to_numpy(), name, data.columns)
        adapt, columns, labels = _polars_column, data.get_columns(), data.columns
    elif is_instance(data, "pyarrow", "Table", "RecordBatch"):
        adapt, columns, labels = _arrow_column, data.columns, data.column_names
    else:
        if is_instance(data, "pandas", "Index") or is_instance(data, "pandas.api.extensions", "ExtensionArray"):
            data = sys.modules["pandas"].Series(data, copy=False)
        for module, classes, adapt in (
            ("pandas", ("Series",), _pandas_column),
            ("polars", ("Series",), _polars_column),
            ("pyarrow", ("Array", "ChunkedArray"), _arrow_column),
        ):
            if is_instance(data, module, *classes):
                column = adapt(data, name)
                if column.in_place:
                    return ArrayMatrix(column.read(slice(None)), name)
                return FrameMatrix([column], len(data), name, None)
        return None
    if not labels:
        return _named(np.empty((len(data), 0)), name, labels)
    adapted = [adapt(column, f"Column {label!r} of {name}") for label, column in zip(labels, columns, strict=True)]
    return FrameMatrix(adapted, len(data), name, labels)
