"""The sums of the scores in each cluster, by one compiled pass, and the meat that they make.

The sums are of the centred columns, and are rotated afterwards, which loses no more than rotating each row would.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._inference.scores import RowScores
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.driver import gram_of, reduce_rows, times_transposed
from fastlinreg._passes.rows import Rows, as_coded
from fastlinreg._passes.views import slices
from fastlinreg._passes.within import reduce_by_level
from fastlinreg._types import Array


class ClusterSums(NamedTuple):
    """For the clusters that have a row that counts, and for each target."""

    labels: Array
    tables: list[Array]  # (clusters, any): the sums for the intercept and the columns of numbers
    rotations: list[Array]  # (size, any): takes a table's row to the covariance's coordinates
    dummies: list[Any]  # if X has categories, sparse (clusters, features): the sums for their terms
    blind: list[Array]  # see `Covariance`


@np.errstate(all="ignore")
def cluster_sums(solution: Solution, bread: Array, rows: Rows) -> ClusterSums:
    groups, counts, scores = rows.clusters, rows.counting(), RowScores(rows, solution, bread)
    assert groups is not None
    levels, size = kernels.Levels([groups.numbers], [len(groups.sizes)]), len(groups.sizes)
    seen = slice(None) if counts is None else np.bincount(groups.numbers[counts], minlength=size) > 0
    found = ClusterSums(groups.labels if counts is None else groups.labels[groups.places[seen]], [], [], [], [])
    for target in range(rows.targets):
        table, rotation, dummies, suspects = _of_target(scores, target, levels, groups.numbers)
        found.tables.append(table[seen])
        found.rotations.append(rotation)
        found.dummies.extend(each[seen] for each in dummies)
        if not target:
            found.blind.extend(scores.blind_rows(suspects if counts is None else suspects[counts[suspects]]))
    return found


def _of_target(
    scores: RowScores, target: int, levels: kernels.Levels, clusters: Array
) -> tuple[Array, Array, list[Any], Array]:
    """Return its entries of `ClusterSums`, and the rows that have next to no residual."""
    rows, factor, coef = scores.rows, scores.factor, scores.coef[target]
    rows = rows if rows.targets == 1 else rows.for_targets(slice(target, target + 1))
    coded, y_mean, origin = as_coded(rows.X), factor.y_means[target], scores.origin
    terms = np.arange(rows.features) if coded is None else coded.number_terms
    if coded is not None:  # the dummies' part of the fit is taken from y, and their means go with the intercept
        y, means = np.array(rows.y.dense(), float) - y_mean, factor.x_means.copy()
        coded.add_effects(y, -coef[None])
        means[terms] = 0
        y_mean, origin = -np.einsum("j,j", coef, means), origin - np.einsum("ij,j", scores.rotation, means)
        rows = Rows(coded.numbers, y, rows.weights, rows.nan_policy)
    shift, direction = np.append(factor.x_means[terms], y_mean), np.append(-coef[terms], 1) / scores.unit[target]
    extents = np.maximum(np.abs(shift), np.append(scores.spreads[terms], factor.y_rms[target]))
    extents = np.append(extents, factor.weight_sum)
    scale = None if kernels.are_safe(np.square(extents[extents > 0])).all() else kernels.scale_for(extents)
    powers = np.ones(len(extents)) if scale is None else scale
    root = np.sqrt(factor.weight_sum * powers[-1])
    shift, direction = shift * powers[:-1], direction / powers[:-1] / root
    residuals = np.empty(0 if coded is None else rows.count)  # each times the root of its share of the weight
    limit, suspects = scores.no_residual[target] / np.sqrt(scores.nobs), {}

    def add(table: Array, part: slice, view: kernels.View) -> None:
        found = levels.add_scores(table, view, part.start, scale, shift, direction)
        if coded is not None:
            residuals[part] = found
        suspects[part.start] = part.start + np.flatnonzero(np.abs(found, out=found) <= limit)

    table = reduce_by_level(rows, levels, add)
    rotation = np.zeros((scores.size, table.shape[1]))
    rotation[:, 0], rotation[:, 1 : rows.width] = origin / root, scores.rotation[:, terms] / powers[:-2] / root
    dummies = []
    if coded is not None:
        shares = np.nan_to_num(rows.weights_of()) / factor.weight_sum
        dummies.append(coded.sums_of_dummies(residuals * np.sqrt(shares), clusters, len(table)))
    return table, rotation, dummies, np.concatenate([suspects[start] for start in sorted(suspects)])


def merged_sums(first: ClusterSums, second: ClusterSums) -> ClusterSums:
    import scipy.sparse

    if not (len(first.labels) and len(second.labels)):  # a partition with no label has none of the labels' dtype
        return first if len(first.labels) else second
    labels, places = np.unique(np.concatenate([first.labels, second.labels]), return_inverse=True)
    join = scipy.sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
    tables = [join @ np.vstack(pair) for pair in zip(first.tables, second.tables, strict=True)]
    dummies = [join @ scipy.sparse.vstack(pair) for pair in zip(first.dummies, second.dummies, strict=True)]
    return ClusterSums(labels, tables, first.rotations, dummies, first.blind + second.blind)


def meat_of(sums: ClusterSums, target: int, bread: Array) -> Array:
    table, rotation = sums.tables[target], sums.rotations[target]

    def run(start: int, stop: int) -> Array:
        meat = np.zeros((len(rotation), len(rotation)))
        for part in slices(start, stop, len(rotation), least=256):
            rotated = times_transposed(table[part], rotation)
            if sums.dummies:
                rotated[:, 1:] += sums.dummies[target][part] @ bread
            meat += gram_of(rotated)
        return meat

    return reduce_rows(
        len(table), 2 * (len(rotation) + 16) ** 2, run, lambda total, other: np.add(total, other, out=total)
    )
