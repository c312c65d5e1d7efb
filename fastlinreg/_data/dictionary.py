"""A frame's text and category columns as integer codes, found by the library that holds them."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import is_instance
from fastlinreg._types import Array, Data


class Dictionary(NamedTuple):
    """Rows with equal labels have equal codes."""

    codes: Array
    take: Callable[[Array], Data]  # returns those rows of the column
    is_ordered: bool  # the codes are in the order of the levels
    is_text: bool  # nobody has declared it a category


def dictionary_of(column: Data) -> Dictionary | None:
    """Return None unless it is one column, of text or categories."""
    if is_instance(column, "pandas", "Series", "Categorical"):
        return _of_pandas(column)
    if is_instance(column, "polars", "Series"):
        return _of_polars(column)
    return _of_arrow(column) if is_instance(column, "pyarrow", "Array", "ChunkedArray") else None


def _of_pandas(column: Any) -> Dictionary | None:
    pandas, dtype = sys.modules["pandas"], column.dtype
    values = getattr(column, "array", column)
    if isinstance(dtype, pandas.CategoricalDtype):
        return Dictionary(values.codes, values.take, is_ordered=True, is_text=False)
    if isinstance(dtype, pandas.ArrowDtype):
        return _of_arrow(sys.modules["pyarrow"].array(column))
    if dtype.kind != "O" or pandas.api.types.infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
        return None
    codes, labels = pandas.factorize(values)
    has_text = isinstance(dtype, pandas.StringDtype) or any(isinstance(label, str) for label in labels)
    return Dictionary(codes, values.take, is_ordered=False, is_text=True) if has_text else None


def _of_polars(column: Any) -> Dictionary | None:
    polars, dtype = sys.modules["polars"], column.dtype
    if dtype not in (polars.String, polars.Categorical, polars.Enum):
        return None
    is_text = dtype == polars.String
    coded = column.cast(polars.Enum(column.unique().drop_nulls())) if is_text else column
    codes = coded.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return Dictionary(codes, column.gather, is_ordered=dtype == polars.Enum, is_text=is_text)


def _of_arrow(column: Any) -> Dictionary | None:
    arrow, kind = sys.modules["pyarrow"], column.type
    is_text = kind in (arrow.string(), arrow.large_string(), arrow.string_view())
    if not (is_text or arrow.types.is_dictionary(kind)):
        return None
    coded = column.cast(arrow.large_string()).dictionary_encode() if is_text else column
    coded = coded.combine_chunks() if isinstance(coded, arrow.ChunkedArray) else coded
    is_view = coded.dictionary.type == arrow.string_view()  # which Arrow cannot take rows of
    labels = coded.dictionary.cast(arrow.large_string()) if is_view else coded.dictionary
    codes = np.asarray(coded.indices.cast(arrow.int32()).fill_null(-1))
    if len(distinct := labels.unique()) < len(labels):  # Arrow lets a dictionary repeat a label
        codes = np.append(labels.dictionary_encode(null_encoding="encode").indices, -1)[codes]
        labels = distinct

    def take(rows: Array) -> Data:
        return labels.take(arrow.array(codes[rows], mask=codes[rows] < 0))

    return Dictionary(codes, take, is_ordered=not is_text and kind.ordered, is_text=is_text)
