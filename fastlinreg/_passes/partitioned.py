"""A regression on Dask collections: a pass over the partitions gives its tally."""

import copy
import functools
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from fastlinreg._data.labels import check_clusters
from fastlinreg._data.layout import layout_of
from fastlinreg._data.partitions import Partitions
from fastlinreg._passes.gapped import AnyTally, merged, tally_with_gaps
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tallied import Condensed
from fastlinreg._passes.tally import empty_tally
from fastlinreg._types import Array, Data

T = TypeVar("T")


def _on_rows(
    run: Callable[[Rows], T],
    nan_policy: str | None,
    targets: Array | None,
    X: Data,
    y: Data,
    sample_weight: Data,
    groups: Data = None,
) -> T | None:
    """An empty partition may have any dtypes, so it is not looked at."""
    if X.shape[0] == 0 and np.shape(y)[0] == 0:
        return None
    rows = Rows(X, y, sample_weight, nan_policy)
    rows = rows if groups is None else rows.in_clusters(groups)
    return run(rows if targets is None else rows.for_targets(targets))


class Partitioned(Condensed):
    """Nothing is computed until the tally is needed, so that a wrong argument costs no pass."""

    chosen: Array | None = None  # the targets, if not all of y's

    def __init__(self, X: Data, y: Data, sample_weight: Data, nan_policy: str | None) -> None:
        self.arguments = {"X": X, "y": y, "sample_weight": sample_weight}
        self.partitions = Partitions(**self.arguments)
        self.stand_in = Rows(**self.partitions.stand_ins, may_be_empty=True)
        self.layouts = layout_of(self.stand_in.X), layout_of(self.stand_in.y)
        self._describe(*self.layouts, nan_policy)
        self.X.column_names = self.stand_in.X.column_names

    def reduce(self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        """Call `run` with the `Rows` of each partition that has any, and merge the results."""
        return self.partitions.reduce(functools.partial(_on_rows, run, self.nan_policy, self.chosen), merge)

    @functools.cached_property
    def whole(self) -> AnyTally:  # type: ignore[override]
        declared = empty_tally(*self.layouts)
        return merged(declared, self.reduce(tally_with_gaps, merged) or declared)

    def as_exact(self) -> Self:
        _ = self.whole  # computed first, so that the copy shares it
        return super().as_exact()

    def in_clusters(self, groups: Data) -> Self:
        check_clusters(groups)
        rows = copy.copy(self)
        rows.partitions = Partitions(**self.arguments, groups=groups)
        return rows

    def targets_by_gaps(self) -> list[Array] | None:
        return super().targets_by_gaps() if self.omit_nan else None

    def for_targets(self, targets: Array) -> Self:
        rows = super().for_targets(targets)
        rows.chosen = targets
        return rows
