"""Choosing the source for what the user gave."""

from typing import Any

import numpy as np

from fastlinreg._data.categories import MixedFrame, as_design, frame_for, gaps_in
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.pairing import check_pairing
from fastlinreg._passes.coded_tally import Censuses, StreamTally, tally_of_chunk
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.tallied import Tallied
from fastlinreg._types import Array, Data


def read_rows(
    X: Data,
    y: Data,
    sample_weight: Data,
    nan_policy: str | None = None,
    basis: Any = None,
    *,
    chunk: bool = False,
    bases: Bases | None = None,
    **by_partition: Data,
) -> Source:
    """Only categories are read yet. They are refused unless their `bases` are given. A `chunk` may be empty.

    A Dask X may bring further arguments that are cut `by_partition` as it is.
    """
    if isinstance(X, Tallied):
        if sample_weight is not None or basis is not None or nan_policy == "omit":
            raise TypeError("sample_weight, basis and nan_policy apply to rows, so they must be dealt with in update.")
        return X if bases is None else X.with_bases(bases)
    if not is_lazy(X):
        return rows_in_memory(X, y, sample_weight, nan_policy, basis, chunk=chunk, bases=bases)
    if basis is not None:
        raise TypeError(
            "basis cannot be used with a Dask collection. Apply it first, with map_blocks or map_partitions."
        )
    from fastlinreg._passes.partitioned import Partitioned  # imports Dask

    return Partitioned(nan_policy, bases, X=X, y=y, sample_weight=sample_weight, **by_partition)


def rows_in_memory(
    X: Data,
    y: Data,
    sample_weight: Data,
    nan_policy: str | None = None,
    basis: Any = None,
    *,
    chunk: bool = False,
    bases: Bases | None = None,
    omitted: Array | None = None,
    by_position: bool = False,
) -> Rows:
    """As `read_rows`. Under "omit", the rows that the mask `omitted` chooses bring no level of their own."""
    if bases is None or basis is not None or type(X) is np.ndarray:
        return Rows(X, y, sample_weight, nan_policy, basis, may_be_empty=chunk, by_position=by_position)
    if not by_position:
        check_pairing(X=X, y=y, sample_weight=sample_weight)
    frame = as_design(X)
    numbers = frame.numbers
    rows = Rows(numbers, y, sample_weight, nan_policy, may_be_empty=chunk, by_position=True)
    if not isinstance(frame, MixedFrame):
        return Rows(frame, rows.y, rows.weights, nan_policy, may_be_empty=chunk)
    for category in () if chunk else frame.categories.values():  # A chunk's text is judged with the whole stream's.
        category.refuse_stray_text()
        category.refuse_identifiers()
    if not chunk and (gaps := gaps_in(frame.categories.values())) is not None and gaps.all():
        frame.refuse_many_gaps()  # Advice to omit the gaps would only lead here.
    rows = _with_levels(rows, frame).without(omitted)
    counts = rows.counting()
    if rows.omit_nan and not (chunk or counts is None or counts.any()):
        frame.refuse_many_gaps()
    return _CodedRows(frame, frame.coding(counts, bases), rows)


def rows_coded_as(coding: Coding, X: Data, y: Data, sample_weight: Data, nan_policy: str | None) -> Rows:
    """Read again some rows of a fit. A level that it lacks can only be that of rows which do not count."""
    frame = frame_for(coding, X, alike=True)  # so that the partitions' sums of scores have the same columns
    rows = Rows(frame.numbers, y, sample_weight, nan_policy, may_be_empty=True, by_position=True)
    return _CodedRows(frame, coding, _with_levels(rows, frame))


def _with_levels(numbers: Rows, frame: MixedFrame) -> Rows:
    """Omit or refuse the rows that lack a level."""
    for category in () if numbers.omit_nan else frame.categories.values():
        category.refuse_gaps(numbers.advice)
    return numbers.without(gaps_in(frame.categories.values()))


class _CodedRows(Rows):
    def __init__(self, frame: MixedFrame, coding: Coding, numbers: Rows) -> None:
        X = frame.coded(coding, refuse_unseen=False)
        super().__init__(X, numbers.y, numbers.weights, numbers.nan_policy, may_be_empty=True)
        self._frame, self._coding = frame, coding

    def censuses(self) -> Censuses:
        return self._frame.censuses(self._coding)


def condense(source: Source, earlier: StreamTally | None = None) -> StreamTally:
    """The caller must merge the result with the `earlier` tally, if it gives one. Categories must have no bases."""
    return source.stream_tally() or tally_of_chunk(source.as_rows(), earlier)
