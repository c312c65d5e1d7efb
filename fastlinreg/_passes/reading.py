"""Choosing the source for what the user gave."""

from typing import Any

import numpy as np

from fastlinreg._data.categories import MixedFrame, as_design, gaps_in
from fastlinreg._data.coding import Bases
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.pairing import check_pairing
from fastlinreg._passes.gapped import AnyTally, tally_with_gaps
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
) -> Source:
    """Only categories are read yet. They are refused unless their `bases` are given. A `chunk` may be empty."""
    if isinstance(X, Tallied):
        if sample_weight is not None or basis is not None or nan_policy == "omit":
            raise TypeError("sample_weight, basis and nan_policy apply to rows, so they must be dealt with in update.")
        return X
    if not is_lazy(X):
        return rows_in_memory(X, y, sample_weight, nan_policy, basis, chunk=chunk, bases=bases)
    if basis is not None:
        raise TypeError(
            "basis cannot be used with a Dask collection. Apply it first, with map_blocks or map_partitions."
        )
    from fastlinreg._passes.partitioned import Partitioned  # imports Dask

    return Partitioned(nan_policy, X=X, y=y, sample_weight=sample_weight)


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
) -> Rows:
    """As `read_rows`. Under "omit", the rows that the mask `omitted` chooses bring no level of their own."""
    if bases is None or basis is not None or type(X) is np.ndarray:
        return Rows(X, y, sample_weight, nan_policy, basis, may_be_empty=chunk)
    check_pairing(X=X, y=y, sample_weight=sample_weight)
    frame = as_design(X)
    numbers = frame.numbers
    rows = Rows(numbers, y, sample_weight, nan_policy, may_be_empty=chunk, by_position=True)
    if not isinstance(frame, MixedFrame):
        return Rows(frame, rows.y, rows.weights, nan_policy, may_be_empty=chunk)
    for category in frame.categories.values():
        category.refuse_stray_text()
        if not chunk:
            category.refuse_identifiers()
        if not rows.omit_nan:
            category.refuse_gaps(rows.advice)
    rows = rows.without(gaps_in(frame.categories.values())).without(omitted)
    coded = frame.coded(frame.coding(rows.counting(), bases), refuse_unseen=False)
    return Rows(coded, rows.y, rows.weights, nan_policy, may_be_empty=chunk)


def condense(source: Source, earlier: AnyTally | None = None) -> AnyTally:
    """The caller must merge the result with the `earlier` tally, if it gives one."""
    return source.known_tally() or tally_with_gaps(source.as_rows(), earlier)
