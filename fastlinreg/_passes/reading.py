"""Choosing the source for what the user gave."""

from typing import Any

from fastlinreg._data.lazy import is_lazy
from fastlinreg._passes.gapped import AnyTally, tally_with_gaps
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.tallied import Tallied
from fastlinreg._types import Data


def read_rows(
    X: Data, y: Data, sample_weight: Data, nan_policy: str | None = None, basis: Any = None, *, chunk: bool = False
) -> Source:
    """Nothing is read or computed yet. A `chunk` may be empty."""
    if isinstance(X, Tallied):
        if sample_weight is not None or basis is not None or nan_policy == "omit":
            raise TypeError("sample_weight, basis and nan_policy apply to rows, so they must be dealt with in update.")
        return X
    if not is_lazy(X):
        return Rows(X, y, sample_weight, nan_policy, basis, may_be_empty=chunk)
    if basis is not None:
        raise TypeError(
            "basis cannot be used with a Dask collection. Apply it first, with map_blocks or map_partitions."
        )
    from fastlinreg._passes.partitioned import Partitioned  # imports Dask

    return Partitioned(nan_policy, X=X, y=y, sample_weight=sample_weight)


def condense(source: Source, earlier: AnyTally | None = None) -> AnyTally:
    """The caller must merge the result with the `earlier` tally, if it gives one."""
    return source.known_tally() or tally_with_gaps(source.as_rows(), earlier)
