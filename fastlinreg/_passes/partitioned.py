"""The source whose rows are in Dask collections: a pass over the partitions gives their tally."""

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastlinreg._data.labels import check_clusters
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.partitions import Partitions
from fastlinreg._passes.gapped import AnyTally, merged, tally_with_gaps
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import empty_tally
from fastlinreg._types import Array, Data

T = TypeVar("T")


def _on_rows(
    run: Callable[[Rows], T],
    nan_policy: str | None,
    X: Data,
    y: Data,
    sample_weight: Data,
    groups: Data = None,
) -> T | None:
    """An empty partition may have any dtypes, so it is not looked at."""
    if X.shape[0] == 0 and np.shape(y)[0] == 0:
        return None
    rows = Rows(X, y, sample_weight, nan_policy)
    return run(rows if groups is None else rows.in_clusters(groups))


def _on_targets(run: Callable[[Rows], T], targets: Array, rows: Rows) -> T:
    return run(rows.for_targets(targets))


class Partitioned(Tallied):
    """Nothing is computed until the tally is needed, so that a wrong argument costs no pass."""

    X: Matrix  # with no rows

    def __init__(self, nan_policy: str | None, **arguments: Data) -> None:
        self.arguments, self.partitions = arguments, Partitions(**arguments)
        stand_ins = {name: self.partitions.stand_ins[name] for name in ("X", "y", "sample_weight")}
        self.stand_in = rows = Rows(**stand_ins, may_be_empty=True)
        self.X, self.y, self.features, self.targets, self.width = (
            rows.X,
            rows.y,
            rows.features,
            rows.targets,
            rows.width,
        )
        self.nan_policy, self.omit_nan = nan_policy, nan_policy == "omit"

    def reduce(self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        return self.partitions.reduce(functools.partial(_on_rows, run, self.nan_policy), merge)

    def known_tally(self) -> AnyTally:
        if not hasattr(self, "_tally"):
            declared = empty_tally(self.X.layout, self.stand_in.y.layout)
            self._tally = merged(declared, self.reduce(tally_with_gaps, merged) or declared)
        return self._tally

    def in_clusters(self, groups: Data) -> "Partitioned":
        check_clusters(groups)
        return Partitioned(self.nan_policy, **self.arguments, groups=groups)

    def targets_by_gaps(self) -> list[Array] | None:
        return super().targets_by_gaps() if self.omit_nan else None

    def for_targets(self, targets: Array) -> Tallied:
        return _SomeTargets(self, targets, super().for_targets(targets).known_tally())


class _SomeTargets(Tallied):
    def __init__(self, whole: Partitioned, targets: Array, tally: AnyTally) -> None:
        super().__init__(tally)
        self.whole, self.chosen = whole, targets

    def reduce(self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        return self.whole.reduce(functools.partial(_on_targets, run, self.chosen), merge)
