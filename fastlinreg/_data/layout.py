"""What is known of a regression's columns when its rows are gone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_column_order
from fastlinreg._types import Array


class Layout(NamedTuple):
    """Of X or of y."""

    columns: int
    names: tuple[str, ...] | None
    is_vector: bool
    is_float32: bool
    labels: tuple[str, ...] | None = None  # see `other_labels`

    def joined(self, other: "Layout", name: str) -> "Layout":
        """Return the layout of both sets of rows, or refuse the other if it has other columns."""
        if other == self:
            return self
        if other.columns != self.columns:
            advice = f" A 1-D {name} is one column; for one row, pass {name}.reshape(1, -1)." * other.is_vector
            raise ValueError(f"{name} has {other.columns} column(s), but the earlier rows had {self.columns}.{advice}")
        for position, (given, known) in enumerate(zip(other.names or (), self.names or (), strict=False)):
            if given != known:
                raise ValueError(
                    f"Column {position} of {name} is {given!r}, but it was {known!r} in the earlier rows. "
                    "Pass the same columns in the same order."
                )
        check_column_order(name, other.labels, self.labels, "the earlier rows")
        names, labels = self.names or other.names, self.labels or other.labels
        return self._replace(names=names, labels=labels, is_float32=self.is_float32 and other.is_float32)


def text_names(matrix: Matrix) -> tuple[str, ...] | None:
    names = matrix.column_names
    return tuple(names) if names is not None and all(isinstance(name, str) for name in names) else None


def other_labels(matrix: Matrix) -> tuple[str, ...] | None:
    """Return the columns' labels, as they print, if some are not text."""
    if (names := matrix.column_names) is None:
        return matrix.layout.labels if isinstance(matrix, Outline) else None
    return None if all(isinstance(name, str) for name in names) else tuple(map(str, names))


def any_labels(matrix: Matrix) -> tuple[str, ...] | None:
    return text_names(matrix) or other_labels(matrix)


def layout_of(matrix: Matrix) -> Layout:
    single = matrix.float_dtype is np.float32
    return Layout(matrix.shape[1], text_names(matrix), matrix.is_vector, single, other_labels(matrix))


def layout_of_array(array: Array) -> Layout:
    return Layout(array.size // len(array), None, array.ndim == 1, array.dtype.char == "f")


class Outline(Matrix):
    """A matrix that can be described but not read."""

    def __init__(self, layout: Layout, name: str, count: Callable[[], int]) -> None:
        self.layout, self.name, self.count = layout, name, count
        self.column_names, self.is_vector = layout.names, layout.is_vector
        self.set_dtypes([np.dtype(np.float32 if layout.is_float32 else np.float64)])

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.count(), self.layout.columns

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Any]:
        raise TypeError(
            "This needs the rows in memory, and of a stream or a Dask collection there is only a summary. "
            "Leave out precompute, and give a path one column of y at a time."
        )
