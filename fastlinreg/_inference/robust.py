"""The robust covariances: which sums of scores make each one's meat, and its degrees of freedom."""

import functools
from dataclasses import replace

import numpy as np

from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.scores import RowScores, Scores
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.driver import gram_of
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._types import Array

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
COVARIANCES = ("nonrobust", *_LEVERAGE_POWERS, "cluster")


def robust_covariance(source: Source, solution: Solution, kind: str) -> Covariance:
    """For "cluster", the source must be `in_clusters`."""
    factor, nobs = solution.factor, solution.nobs
    solution, bread = replace(solution, record=factor), bread_of(factor)  # a packed factor cannot be sent to Dask
    freedom, size = nobs - solution.rank - factor.centered, 1 + len(factor.basis)
    blind = [np.empty((0, size))]
    if freedom <= 0 or len(factor.basis) < solution.rank:
        return Covariance(bread, freedom, kind, np.full((source.targets, size, size), np.nan), blind[0])
    if kind == "cluster":
        found = source.reduce(functools.partial(_cluster_sums, solution, bread), _merge_clusters)
        if found is None or (count := len(found[0])) < 2:
            raise ValueError('cov_type="cluster" needs rows in at least two groups.')
        meat = np.array([gram_of(each) for each in found[1].sums]) * (count / (count - 1) * (nobs - 1) / freedom)
        return Covariance(bread, count - 1, kind, meat, np.vstack(blind + found[1].blind))
    scores = source.reduce(functools.partial(_products, solution, bread, _LEVERAGE_POWERS[kind]), _added)
    assert scores is not None, "a solved problem has rows"
    meat = scores.sums * (nobs / freedom if kind == "HC1" else 1)
    return Covariance(bread, freedom, kind, meat, np.vstack(blind + scores.blind))


def _products(solution: Solution, bread: Array, leverage_power: float, rows: Rows) -> Scores:
    return RowScores(rows, solution, bread).products(leverage_power)


def _added(first: Scores, second: Scores) -> Scores:
    return Scores(first.sums + second.sums, first.blind + second.blind)


def _cluster_sums(solution: Solution, bread: Array, rows: Rows) -> tuple[Array, Scores]:
    return RowScores(rows, solution, bread).cluster_sums()


def _merge_clusters(first: tuple[Array, Scores], second: tuple[Array, Scores]) -> tuple[Array, Scores]:
    if not (len(first[0]) and len(second[0])):  # a partition with no label has none of the labels' dtype
        return first if len(first[0]) else second
    labels, places = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    targets, _, size = first[1].sums.shape
    sums = np.zeros((targets, len(labels), size))
    sums[:, places[: len(first[0])]] = first[1].sums
    sums[:, places[len(first[0]) :]] += second[1].sums
    return labels, Scores(sums, first[1].blind + second[1].blind)
