"""The robust covariances: which sums of scores make each one's meat, and its degrees of freedom."""

import functools
from dataclasses import replace

import numpy as np

from fastlinreg._inference.clusters import cluster_sums, meat_of, merged_sums
from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.scores import RowScores, Scores
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._types import Array

_LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
COVARIANCES = ("nonrobust", *_LEVERAGE_POWERS, "cluster")


def robust_covariance(source: Source, solution: Solution, kind: str) -> Covariance:
    """For "cluster", the source must be `in_clusters`."""
    factor, nobs = solution.factor, solution.nobs
    solution, bread = replace(solution, record=factor), bread_of(factor)  # a packed factor cannot be sent to Dask
    freedom, size = nobs - solution.rank - factor.centered - source.absorbed.total, 1 + len(factor.basis)
    blind = [np.empty((0, size))]
    if freedom <= 0 or len(factor.basis) < solution.rank:
        return Covariance(bread, freedom, kind, np.full((source.targets, size, size), np.nan), blind[0])
    if kind == "cluster":
        found = source.reduce(functools.partial(cluster_sums, solution, bread), merged_sums)
        if found is None or (count := len(found.labels)) < 2:
            raise ValueError('cov_type="cluster" needs rows in at least two groups.')
        spare = freedom + source.absorbed.total - source.absorbed.unnested
        meat = np.array([meat_of(found, target, bread) for target in range(source.targets)])
        meat *= count / (count - 1) * (nobs - 1) / spare
        return Covariance(bread, count - 1, kind, meat, np.vstack(blind + found.blind))
    scores = source.reduce(functools.partial(_products, solution, bread, _LEVERAGE_POWERS[kind]), _added)
    assert scores is not None, "a solved problem has rows"
    meat = scores.sums * (nobs / freedom if kind == "HC1" else 1)
    return Covariance(bread, freedom, kind, meat, np.vstack(blind + scores.blind))


def _products(solution: Solution, bread: Array, leverage_power: float, rows: Rows) -> Scores:
    return RowScores(rows, solution, bread).products(leverage_power)


def _added(first: Scores, second: Scores) -> Scores:
    return Scores(first.sums + second.sums, first.blind + second.blind)
