"""A regression on Dask collections: one pass for the tally, and one more for a robust covariance."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._data.layout import layout_of
from fastlinreg._data.partitions import Partitions
from fastlinreg._data.rows import Rows
from fastlinreg._runtime.pool import single_threaded_blas
from fastlinreg._summary.condensed import Condensed
from fastlinreg._summary.sandwich import Sandwich, check_clusters
from fastlinreg._summary.solution import Solution
from fastlinreg._summary.tally import Tally, empty_tally, tally_of
from fastlinreg._types import Array, Data

T = TypeVar("T")


def _on_rows(
    run: Callable[..., T], nan_policy: str | None, X: Data, y: Data, sample_weight: Data, **more: Data
) -> T | None:
    """An empty partition may have any dtypes, so it is not looked at."""
    if X.shape[0] == 0 and np.shape(y)[0] == 0:
        return None
    return run(Rows(X, y, sample_weight, nan_policy), **more)


class Partitioned(Condensed):
    """Nothing is computed until the tally is needed, so that a wrong argument costs no pass."""

    found: Tally | None = None

    def __init__(self, X: Data, y: Data, sample_weight: Data, nan_policy: str | None) -> None:
        self.arguments = {"X": X, "y": y, "sample_weight": sample_weight}
        self.partitions = Partitions(**self.arguments)
        self.stand_in = Rows(**self.partitions.stand_ins, may_be_empty=True)
        self.layouts = layout_of(self.stand_in.X), layout_of(self.stand_in.y)
        self._describe(*self.layouts, nan_policy)
        self.X.column_names = self.stand_in.X.column_names

    def reduce(
        self, run: Callable[..., T], merge: Callable[[T, T], T], partitions: Partitions | None = None
    ) -> T | None:
        """Call `run` with the `Rows` of each partition that has any, and merge the results."""
        return (partitions or self.partitions).reduce(functools.partial(_on_rows, run, self.nan_policy), merge)

    @property
    def tally(self) -> Tally:  # type: ignore[override]
        if self.found is None:
            declared = empty_tally(*self.layouts)
            self.found = declared.merged(self.reduce(tally_of, Tally.merged) or declared)
        return self.found


def _meat(solution: Solution, cov_type: str, rows: Rows) -> Array:
    with single_threaded_blas(), np.errstate(all="ignore"):
        return Sandwich(rows, solution).meat(cov_type)


def _labelled_sums(solution: Solution, rows: Rows, groups: Data) -> tuple[Array, Array]:
    numbered = Groups(groups, rows.count)
    with single_threaded_blas():
        sums, seen = Sandwich(rows, solution).cluster_sums(numbered.row_places)
    return numbered.labels[seen], sums[:, seen]


def _merge_labelled(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    labels, places = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    sums = np.zeros((len(first[1]), len(labels), first[1].shape[2]))
    sums[:, places[: len(first[0])]] = first[1]
    sums[:, places[len(first[0]) :]] += second[1]
    return labels, sums


class PartitionedSandwich(Sandwich):
    rows: Partitioned

    def __init__(self, rows: Rows, solution: Solution) -> None:
        super().__init__(rows, solution)
        self.solution = solution._replace(record=self.factor)  # unpacked here, while the kernels' array is aligned

    @staticmethod
    def clusters_of(rows: Partitioned, groups: Data) -> Partitions:
        check_clusters(groups)
        return Partitions(**rows.arguments, groups=groups)

    def meat(self, cov_type: str) -> Array:
        return np.asarray(self.rows.reduce(functools.partial(_meat, self.solution, cov_type), operator.add))

    def cluster_sums(self, clusters: Any) -> tuple[Array, Array]:
        found = self.rows.reduce(functools.partial(_labelled_sums, self.solution), _merge_labelled, clusters)
        assert found is not None, "a solved problem has rows"
        return found[1], np.ones(len(found[0]), bool)
