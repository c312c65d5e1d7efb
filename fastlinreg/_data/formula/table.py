"""The frame that a formula is read from."""

import collections
import difflib
import itertools
from typing import Any

import numpy as np

from fastlinreg._data.categories import Category
from fastlinreg._data.dictionary import dictionary_of
from fastlinreg._data.frame import frame_columns
from fastlinreg._types import Array, Data

_TELLING_ROWS = 8  # A dtype shows in any slice. These few also show most columns of objects to be text.
_SHOWN_NAMES = 6


class Table:
    """A frame's columns, by their names as text."""

    def __init__(self, frame: Data) -> None:
        columns = frame_columns(frame)
        if columns is None or columns.labels is None:
            raise TypeError(
                f"A formula is read from a pandas, polars, Arrow or Dask data frame, not {type(frame).__name__}."
            )
        self.frame, self.length, self.library = frame, columns.length, columns.library
        self.labels = dict(zip(names := [*map(str, columns.labels)], columns.labels, strict=True))
        self._columns, self._counts = dict(zip(names, columns.each, strict=True)), collections.Counter(names)

    def __getitem__(self, name: str) -> Any:
        if self._counts[name] > 1:
            raise ValueError(f"The frame has {self._counts[name]} columns named {name!r}. Rename all but one.")
        if name not in self._columns:
            close = difflib.get_close_matches(name, self._columns, n=1)
            # A file that was read with the wrong separator or header shows it in its first names.
            first = ", ".join(map(repr, itertools.islice(self._columns, _SHOWN_NAMES)))
            shown = f"Its columns {'start with' if len(self._columns) > _SHOWN_NAMES else 'are'} [{first}]."
            raise ValueError(
                f"The frame has no column {name!r}. " + (f"Did you mean {close[0]!r}?" if close else shown)
            )
        return self._columns[name]

    def names_in(self, keyword: Data) -> list[str] | None:
        """Return the columns that a keyword names, or None if it holds values. As many texts as rows are values."""
        if isinstance(keyword, str):
            return [keyword]
        is_short = isinstance(keyword, list | tuple) and len(keyword) and len(keyword) != self.length
        return list(keyword) if is_short and all(isinstance(name, str) for name in keyword) else None

    def named_by(self, keyword: Data, frame: Data = None) -> Data:
        """Return a keyword's values: itself, or the columns that it names, which a lazy `frame` may supply."""
        return keyword if (names := self.names_in(keyword)) is None else self.named(names, frame)

    def named(self, names: list[str], frame: Data = None) -> Data:
        columns, labels = [self[name] for name in names], [self.labels[name] for name in names]
        if frame is not None:
            return frame[labels[0] if len(labels) == 1 else labels]
        if len(columns) == 1:
            return columns[0]
        return self.frame.select(labels) if self.library == "pyarrow" else self.frame[labels]


def has_levels(column: Data) -> bool:
    """Tell whether a column is text or categories, if possible without numbering all its rows."""
    rows: Data = getattr(column, "iloc", column)
    if dictionary_of(rows[:_TELLING_ROWS]) is not None:
        return True
    return getattr(getattr(column, "dtype", None), "kind", None) == "O" and dictionary_of(column) is not None


def holds(column: Data, *kinds: str) -> bool:
    """Tell whether a column's dtype is "bool", "int" or "uint", as each library starts its names for them."""
    return str(column.dtype if hasattr(column, "dtype") else column.type).lower().startswith(kinds)


def missing_in(column: Data, length: int) -> Array:
    """Return whether each row of a column of any kind lacks a value."""
    columns = frame_columns(column)
    if columns is not None and not has_levels(column):
        try:
            return np.asarray(np.isnan(columns.matrix("X").dense()[:, 0]))
        except TypeError:  # dates, which are numbered as labels are
            pass
    gaps = Category(column, length, "The column", sort=False).groups.gaps
    return np.zeros(length, bool) if gaps is None else gaps
