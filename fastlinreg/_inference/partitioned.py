"""Robust covariances on Dask collections, by a second pass over the partitions."""

import functools

import numpy as np

from fastlinreg._inference.sandwich import Sandwich, Scores
from fastlinreg._passes.partitioned import Partitioned
from fastlinreg._passes.rows import Rows
from fastlinreg._solvers.solution import Solution
from fastlinreg._types import Array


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
