"""Splits of the rows, with each side's moments from as few passes as possible.

Rows that every split treats alike form an *atom*. One pass summarises the atoms, and each side of a split
is then a merge of some. Nothing is subtracted, so no held-out row leaves even rounding in a training set.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_MOST_ATOMS = 64  # in one pass over the rows; further splits get another, as each may double the atoms
_ATOM_VALUES = 1 << 24  # in all the atoms' summaries together: 128 MiB


class Split(NamedTuple):
    """A range of test rows, with the rest to train on; or how many times each side uses each row."""

    count_of_rows: int
    sides: slice | Array  # (2, rows), of the smallest dtype that serves: a search may hold many

    def train_times(self) -> Array:
        if not isinstance(self.sides, slice):
            return np.asarray(self.sides[0])
        times = np.ones(self.count_of_rows, np.uint8)
        times[self.sides] = 0
        return times

    @property
    def test(self) -> Array | slice:
        return self.sides if isinstance(self.sides, slice) else _repeated(self.sides[1])


def _in_least_dtype(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(counts.max()))


def _repeated(times: Array) -> Array:
    rows = np.flatnonzero(times)
    return rows if times.max() == 1 else np.repeat(rows, times[rows])


def contiguous_splits(count: int, folds: int) -> list[Split]:
    """Return KFold's splits, without making their indices."""
    if not 2 <= folds <= count:
        raise ValueError(f"cv must be from 2 to the number of samples, but n_splits={folds} and n_samples={count}.")
    edges = [fold * (count // folds) + min(fold, count % folds) for fold in range(folds + 1)]
    return [Split(count, slice(start, stop)) for start, stop in itertools.pairwise(edges)]


def listed_splits(count: int, pairs: Iterable[tuple[Array, Array]]) -> list[Split]:
    every, splits = np.arange(count), []
    for pair in pairs:
        try:
            times = [_in_least_dtype(np.bincount(every[np.asarray(side)], minlength=count)) for side in pair]
        except IndexError as error:
            raise ValueError(f"cv gave a side of a split that is empty, or is not rows of X: {error}") from None
        splits.append(Split(count, np.array(times)))
    if not splits or not all(np.asarray(split.sides).any(axis=1).all() for split in splits):
        raise ValueError("cv must give at least one split, each with rows on both sides.")
    return splits


def weighted_splits(rows: Rows, splits: list[Split]) -> list[Split]:
    """Rows of weight zero are absent, so a split with only those on one side says nothing, and is left out."""
    if rows.weights is None or (present := rows.weights_of() != 0).all() or not present.any():
        return splits
    kept = [split for split in splits if present[split.test].any() and split.train_times()[present].any()]
    if not kept:
        raise ValueError("Every split has a side on which every row has a sample_weight of zero.")
    return kept


class Fold:
    """One split. Its rows are read again only if the moments are not enough."""

    def __init__(self, rows: Rows, split: Split, centered: bool, moments: list[Array]) -> None:
        """`moments` are the training and test sides', or none."""
        self.rows, self.split, self.centered, self.moments = rows, split, centered, moments

    def test_rows(self) -> Rows:
        return self.rows.pick(self.split.test)

    def train_rows(self) -> Rows:
        return self.rows.pick(_repeated(self.split.train_times()))

    def train_by_weights(self) -> Rows:
        """The same training set, for solvers that pass over X many times: X is weighted rather than copied."""
        rows, times = self.rows, self.split.train_times()
        return Rows(rows.X, rows.y, times if rows.weights is None else times * rows.weights_of())

    def solver(self, *, test: bool = False) -> Primal:
        rows, moments = self.test_rows() if test else self.train_rows(), self.moments[test] if self.moments else None
        return Primal(rows, centered=self.centered, needs_factor=False, moments=moments)


class Folds:
    """`whole` holds the moments of all the rows, if `by_moments`."""

    def __init__(self, rows: Rows, splits: list[Split], *, centered: bool, by_moments: bool) -> None:
        self.rows, self.splits, self.centered = rows, splits, centered
        self.request = kernels.Pass(kernels.PassKind.MOMENTS, rows.features, rows.width, centered)
        self.sides: list[Callable[[], Iterable[Array]]] = [list] * len(splits)
        self.whole: Array | None = None
        if by_moments:
            self.sides = []
            for atoms, uses in self._groups():
                self._summarize(atoms, uses)

    def _groups(self) -> Iterator[tuple[list[Array | slice], Array]]:
        """Yield atoms, and for each of the next few splits how often each side uses each: (splits, 2, atoms)."""
        count = self.rows.count
        if isinstance(self.splits[0].sides, slice):
            alone = np.eye(len(self.splits), dtype=int)
            yield [split.test for split in self.splits], np.stack([1 - alone, alone], axis=1)
            return
        most = min(_MOST_ATOMS, _ATOM_VALUES // (self.rows.features * self.rows.width))
        labels, uses = np.zeros(count, np.uint8), np.empty((0, 2, 1), int)
        for split in self.splits:
            train, test = np.asarray(split.sides)
            finer, finer_uses = _refined(labels, uses, train, test)
            if finer_uses.shape[2] > most and len(uses):
                yield _members(labels), uses
                finer, finer_uses = _refined(0 * labels, np.empty((0, 2, 1), int), train, test)
            labels, uses = finer, finer_uses
        yield _members(labels), uses

    def _summarize(self, atoms: list[Array | slice], uses: Array) -> None:
        summaries = [self.rows.pick(atom).run(self.request) for atom in atoms]

        def merged(times: Array) -> Array:
            result = self.request.empty_result()
            for atom in np.repeat(np.arange(len(atoms)), times):
                self.request.merge(result, summaries[atom])
            return result

        if self.whole is None:
            self.whole = merged(np.ones(len(atoms), int))
        # Keep whichever are fewer: the atoms, to be merged when they are needed, or the merged sides.
        for sides in uses:
            if len(atoms) <= 2 * len(uses):
                self.sides.append(functools.partial(map, merged, sides))
            else:
                self.sides.append(functools.partial(iter, list(map(merged, sides))))

    def whole_solver(self, tolerance: float = kernels.TOLERANCE) -> Primal:
        return Primal(self.rows, centered=self.centered, needs_factor=False, moments=self.whole, tolerance=tolerance)

    def map[T](self, evaluate: Callable[[Fold], T], *, verbose: object = False, in_parallel: bool = True) -> list[T]:
        def run(index: int) -> T:
            with np.errstate(all="ignore"):
                return evaluate(Fold(self.rows, self.splits[index], self.centered, list(self.sides[index]())))

        return map_in_order(run, len(self.splits), "fold", verbose=verbose, in_parallel=in_parallel)


def _refined(labels: Array, uses: Array, train: Array, test: Array) -> tuple[Array, Array]:
    """Cut the atoms further, by how often one more split uses each row."""
    shape = (uses.shape[2], int(train.max()) + 1, int(test.max()) + 1)
    codes = (labels.astype(np.int32) * shape[1] + train) * shape[2] + test
    present = np.bincount(codes) > 0
    parents, *times = np.unravel_index(np.flatnonzero(present), shape)
    return _in_least_dtype((np.cumsum(present) - 1).clip(0))[codes], np.concatenate([uses[:, :, parents], [times]])


def _members(labels: Array) -> list[Array | slice]:
    order = np.argsort(labels, kind="stable")
    atoms = np.split(order, np.cumsum(np.bincount(labels))[:-1])
    return [slice(int(atom[0]), int(atom[-1]) + 1) if atom[-1] - atom[0] < len(atom) else atom for atom in atoms]
