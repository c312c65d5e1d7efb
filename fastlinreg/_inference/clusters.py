"""The sums of the scores in each cluster, and the meat that they make."""

from typing import NamedTuple

import numpy as np

from fastlinreg._data.clusters import joint_codes
from fastlinreg._data.labels import Groups
from fastlinreg._inference.level_scores import LevelScores, Rotation, ScoreSums
from fastlinreg._inference.scores import RowScores
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import gram_of, reduce_rows
from fastlinreg._passes.views import slices
from fastlinreg._passes.within import reduce_by_level
from fastlinreg._types import Array


class ClusterSums(NamedTuple):
    """For the clusters that have a row that counts, and for each target."""

    labels: list[Array]  # in each of the ways that are crossed
    sums: list[ScoreSums]
    rotations: list[Rotation]
    blind: list[Array]  # see `Covariance`

    @property
    def size(self) -> int:
        return len(self.labels[0])

    def merged(self, other: ClusterSums) -> ClusterSums:
        import scipy.sparse

        if not (self.size and other.size):  # a partition with no label has none of the labels' dtype
            return self if self.size else other
        labels = [np.concatenate(pair) for pair in zip(self.labels, other.labels, strict=True)]
        count = len(labels[0])
        joint = Groups(joint_codes([Groups(own, count, sort=False).numbers for own in labels]), count, sort=False)
        join = scipy.sparse.csr_array((np.ones(count), (joint.numbers, np.arange(count))))
        sums = [
            ScoreSums(
                join @ np.vstack([first.table, second.table]),
                None if first.dummies is None else join @ scipy.sparse.vstack([first.dummies, second.dummies]),
            )
            for first, second in zip(self.sums, other.sums, strict=True)
        ]
        return ClusterSums([own[joint.first_rows] for own in labels], sums, self.rotations, self.blind + other.blind)

    def meats(self) -> Array:
        return np.array([_meat_of(*each) for each in zip(self.sums, self.rotations, strict=True)])


def cluster_sums(ways: tuple[int, ...], scores: RowScores) -> ClusterSums:
    """Two rows are in one cluster if they are together in each of those ways."""
    rows, counts = scores.rows, scores.rows.counting()
    crossed = [rows.clusters[way] for way in ways]
    groups = crossed[0]
    if len(ways) > 1:
        groups = Groups(joint_codes([own.numbers for own in crossed]), rows.count, sort=False)
    levels = kernels.Levels([groups.numbers], [size := len(groups.sizes)])
    seen = slice(None) if counts is None else np.flatnonzero(np.bincount(groups.numbers[counts], minlength=size))
    if len(ways) == 1:
        labels = [groups.labels if counts is None else groups.labels[groups.places[seen]]]
    else:
        labels = [own.labels[own.places[own.numbers[groups.first_rows[seen]]]] for own in crossed]

    def add_target(own: LevelScores) -> None:
        table = reduce_by_level(own.rows, levels, lambda to, part, view: own.add(to, levels, part.start, part, view))
        found.blind.extend(() if found.sums else own.blind_rows(counts))
        found.sums.append(own.with_dummies(table, groups.numbers, slice(None)).pick(seen))
        found.rotations.append(own.rotation)

    found = ClusterSums(labels, [], [], [])
    for target in range(rows.targets):
        add_target(LevelScores(scores, target))
    return found


def _meat_of(sums: ScoreSums, rotation: Rotation) -> Array:
    def run(start: int, stop: int) -> Array:
        parts = slices(start, stop, rotation.width, least=256)
        return np.asarray(sum(gram_of(rotation.before(sums.pick(part))) for part in parts))

    cost = 2 * (rotation.width + 16) ** 2
    return rotation.after(reduce_rows(len(sums.table), cost, run, lambda total, other: np.add(total, other, out=total)))
