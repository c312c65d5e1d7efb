"""Rows that are known only by their tally. The models fit them as they do rows in memory."""

import copy
from typing import Any, Self

from fastlinreg._data.layout import Layout, Outline
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._kernels import kernels
from fastlinreg._passes.gapped import AnyTally, GappedTally, tally_with_gaps
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tally import Tally
from fastlinreg._types import Array, Data

_MOST_FEATURES_AT_ONCE = 1000  # with more, Ctrl-C must be seen between passes


class Condensed(Rows):
    in_memory = False
    whole: AnyTally

    def __init__(self, tally: AnyTally) -> None:
        self.whole = tally
        self._describe(tally.x, tally.y, None)

    def _describe(self, x: Layout, y: Layout, nan_policy: str | None) -> None:
        self.X, self.y = Outline(x, "X", lambda: self.count), Outline(y, "y", lambda: self.count)
        self.features, self.targets, self.width = x.columns, y.columns, x.columns + y.columns
        self.nan_policy, self.omit_nan, self.weights, self.sparse = nan_policy, nan_policy == "omit", None, None

    @property
    def tally(self) -> Tally:
        assert isinstance(self.whole, Tally), "targets with different gaps are fitted apart"
        return self.whole

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.tally.nobs

    def targets_by_gaps(self) -> list[Array] | None:
        return [targets for targets, _ in self.whole.parts] if isinstance(self.whole, GappedTally) else None

    def for_targets(self, targets: Array) -> Self:
        assert isinstance(self.whole, GappedTally)
        rows = copy.copy(self)
        rows.whole = next(tally for own, tally in self.whole.parts if own is targets)
        rows._describe(self.whole.x, rows.whole.y, self.nan_policy)
        return rows

    def filled_tally(self) -> Tally:
        """Return the tally as a solve must see it."""
        if not self.count:
            raise NoWeightError(
                "There are no rows to fit: none were given, or each was omitted or has a weight of zero."
            )
        return self.tally.with_fields(precision=DOUBLE_EPSILON) if self.X.taken_as_exact else self.tally

    def replay(self, request: kernels.Pass) -> Array:
        return self.filled_tally().replay(request)

    def solve_at_once(self, alpha: float, centered: bool, keep_moments: bool, needs_factor: bool) -> Any:
        wide = not alpha and self.features > max(self.count, kernels.SMALL_FEATURES)
        if wide or self.features > _MOST_FEATURES_AT_ONCE or self.X.taken_as_exact or not self.count:
            return None
        return self.tally.kernel.solve(self.tally.values, alpha, centered, self.y.is_vector)

    def refuse_bad_values(self) -> None:
        """They were refused as they were tallied."""


def read_rows(
    X: Data, y: Data, sample_weight: Data, nan_policy: str | None = None, basis: Any = None, *, chunk: bool = False
) -> Rows:
    """Return the rows for a model that needs only their summary. A `chunk` may be empty."""
    if isinstance(X, Condensed):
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

    return Partitioned(X, y, sample_weight, nan_policy)


def condense(rows: Rows) -> AnyTally:
    return rows.whole if isinstance(rows, Condensed) else tally_with_gaps(rows)
