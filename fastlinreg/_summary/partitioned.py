"""A regression on Dask collections: one pass for the tally, and one more for a robust covariance."""

import copy
import functools
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from fastlinreg._data.labels import check_clusters
from fastlinreg._data.layout import layout_of
from fastlinreg._data.partitions import Partitions
from fastlinreg._data.rows import Rows
from fastlinreg._summary.condensed import Condensed
from fastlinreg._summary.gapped import AnyTally, merged, tally_with_gaps
from fastlinreg._summary.sandwich import Sandwich, Scores
from fastlinreg._summary.solution import Solution
from fastlinreg._summary.tally import empty_tally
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


@np.errstate(all="ignore")
def _meat(solution: Solution, cov_type: str, rows: Rows) -> Scores:
    return Sandwich(rows, solution).meat(cov_type)


def _added(first: Scores, second: Scores) -> Scores:
    return Scores(first.sums + second.sums, first.blind + second.blind)


def _labelled_sums(solution: Solution, rows: Rows) -> tuple[Array, Scores]:
    (sums, blind), seen = Sandwich(rows, solution).cluster_sums()
    return rows.clusters.labels[np.flatnonzero(seen)], Scores(sums[:, seen], blind)


def _merge_labelled(first: tuple[Array, Scores], second: tuple[Array, Scores]) -> tuple[Array, Scores]:
    if not (len(first[0]) and len(second[0])):  # a partition with no label has none of the labels' dtype
        return first if len(first[0]) else second
    labels, places = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    targets, _, size = first[1].sums.shape
    sums = np.zeros((targets, len(labels), size))
    sums[:, places[: len(first[0])]] = first[1].sums
    sums[:, places[len(first[0]) :]] += second[1].sums
    return labels, Scores(sums, first[1].blind + second[1].blind)


class PartitionedSandwich(Sandwich):
    rows: Partitioned

    def __init__(self, rows: Rows, solution: Solution) -> None:
        super().__init__(rows, solution)
        self.solution = solution._replace(record=self.factor)  # unpacked here, while the kernels' array is aligned

    def meat(self, cov_type: str) -> Scores:
        found = self.rows.reduce(functools.partial(_meat, self.solution, cov_type), _added)
        assert found is not None, "a solved problem has rows"
        return found

    def cluster_sums(self) -> tuple[Scores, Array]:
        found = self.rows.reduce(functools.partial(_labelled_sums, self.solution), _merge_labelled)
        assert found is not None, "a solved problem has rows"
        return found[1], np.ones(len(found[0]), bool)
