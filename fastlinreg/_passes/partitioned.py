"""The source whose rows are in Dask collections: a pass over the partitions gives their tally."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastlinreg._data.absorbed import is_list_of_columns
from fastlinreg._data.categories import Category
from fastlinreg._data.clusters import cluster_columns, read_clusters, unlabelled
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.labels import Groups
from fastlinreg._data.layout import Layout
from fastlinreg._data.partitions import Partitions, stand_in_numbers
from fastlinreg._passes.coded_tally import StreamTally, merged, tally_of_chunk
from fastlinreg._passes.gapped import AnyTally
from fastlinreg._passes.reading import rows_coded_as, rows_in_memory
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.tallied import Tallied, Unsettled
from fastlinreg._passes.tally import empty_tally
from fastlinreg._types import Array, Data


def _is_empty(X: Data, y: Data) -> bool:
    """An empty partition may have any dtypes, so it is not looked at."""
    return bool(X.shape[0] == 0 and np.shape(y)[0] == 0)


def _effect_of(absorb: Data, count: int, nan_policy: str | None) -> Groups:
    effect = Category(absorb, count, "absorb", sort=False)
    if nan_policy != "omit":
        effect.refuse_gaps(', or pass nan_policy="omit"')
    return effect.groups


def _tally_of_partition(
    nan_policy: str | None,
    bases: Bases | None,
    X: Data,
    y: Data,
    sample_weight: Data,
    absorb: Data = None,
    **labels: Data,
) -> StreamTally | None:
    if _is_empty(X, y):
        return None
    each = [*read_clusters(X.shape[0], nan_policy == "omit", **labels)]
    omitted = unlabelled(each if absorb is None else [*each, _effect_of(absorb, X.shape[0], nan_policy)])
    rows = rows_in_memory(X, y, sample_weight, nan_policy, chunk=True, bases=bases, omitted=omitted)
    return tally_of_chunk(rows if rows.coding else rows.without(omitted))


def _on_rows[T](
    run: Callable[[Rows, Any], T],
    read: Callable[..., Rows],
    X: Data,
    y: Data,
    sample_weight: Data,
    absorb: Data = None,
    **labels: Data,
) -> T | None:
    if _is_empty(X, y):
        return None
    rows = read(X, y, sample_weight)
    rows = rows.in_clusters(**labels) if labels else rows
    effect = None if absorb is None else _effect_of(absorb, rows.count, rows.nan_policy)
    return run(rows if effect is None else rows.without(effect.gaps), effect)


def _on_targets[T](run: Callable[[Rows, Any], T], targets: Array, rows: Rows, effect: Groups | None) -> T:
    return run(rows.for_targets(targets), effect)


def _without_effect[T](run: Callable[[Rows], T], rows: Rows, effect: Groups | None) -> T:
    return run(rows)


class OnDask(Source):
    @abstractmethod
    def reduce_with_effect[T](self, run: Callable[[Rows, Any], T], merge: Callable[[T, T], T]) -> T | None:
        """As `reduce`, where `run` also gets the partition's `absorb`, as `Groups`, or None."""

    def reduce[T](self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        return self.reduce_with_effect(functools.partial(_without_effect, run), merge)


class Partitioned(OnDask, Unsettled):
    """Nothing is computed until the tally is needed, so that a wrong argument costs no pass.

    Categories are refused unless their `bases` are given. With them, X's terms too are known only from the tally.
    """

    def __init__(self, nan_policy: str | None, bases: Bases | None = None, **arguments: Data) -> None:
        self.arguments, self.partitions = arguments, Partitions(**arguments)
        X, y, weights = (self.partitions.stand_ins[name] for name in ("X", "y", "sample_weight"))
        numbers = None if bases is None else stand_in_numbers(X)
        self.bases = None if numbers is None else bases
        self.stand_in = rows = Rows(X if numbers is None else numbers, y, weights, may_be_empty=True)
        self.y, self.targets, self.nan_policy, self.omit_nan = rows.y, rows.targets, nan_policy, nan_policy == "omit"
        if numbers is None:
            vars(self).update(X=rows.X, features=rows.features)

    @property
    def x_layout(self) -> Layout:
        return self.stand_in.X.layout

    @property
    def coding(self) -> Coding | None:
        return None if self.bases is None else super().coding

    def reduce_with_effect[T](self, run: Callable[[Rows, Any], T], merge: Callable[[T, T], T]) -> T | None:
        read = Rows if (coding := self.coding) is None else functools.partial(rows_coded_as, coding)
        on_rows = functools.partial(_on_rows, run, functools.partial(read, nan_policy=self.nan_policy))
        return self.partitions.reduce(on_rows, merge)

    def reduce_read[T](
        self, read: Callable[..., Rows], run: Callable[[Rows], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """As `reduce`, where `read` makes the rows of each partition's X, y and weights."""
        return self.partitions.reduce(functools.partial(_on_rows, functools.partial(_without_effect, run), read), merge)

    def stream_tally(self) -> StreamTally:
        if not hasattr(self, "_whole"):
            declared = empty_tally(self.x_layout, self.stand_in.y.layout)
            run = functools.partial(_tally_of_partition, self.nan_policy, self.bases and Bases.NONE)
            self._whole = merged(declared, self.partitions.reduce(run, merged) or declared)
        return self._whole

    def in_clusters(self, **labels: Data) -> Partitioned:
        if any(isinstance(own, Mapping) or is_list_of_columns(own) for own in labels.values()):
            raise TypeError("With Dask, several columns of groups must be one data frame or array.")
        clustered = Partitioned(self.nan_policy, self.bases, **self.arguments, **labels)
        clustered.ways = len(cluster_columns(**{name: clustered.partitions.stand_ins[name] for name in labels}))
        return clustered

    def targets_by_gaps(self) -> list[Array] | None:
        return super().targets_by_gaps() if self.omit_nan and self.targets > 1 else None

    def for_targets(self, targets: Array) -> Tallied:
        return _SomeTargets(self, targets, super().for_targets(targets).known_tally())


class _SomeTargets(OnDask, Tallied):
    def __init__(self, whole: Partitioned, targets: Array, tally: AnyTally) -> None:
        super().__init__(tally, whole.coding)
        self.whole, self.chosen, self.ways = whole, targets, whole.ways

    def reduce_with_effect[T](self, run: Callable[[Rows, Any], T], merge: Callable[[T, T], T]) -> T | None:
        return self.whole.reduce_with_effect(functools.partial(_on_targets, run, self.chosen), merge)
