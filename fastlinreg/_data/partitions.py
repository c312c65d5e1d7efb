"""Dask arrays and DataFrames: running a function on each partition, where it lies.

Importing this imports Dask. Tasks are pure, so Dask may retry them, and single-threaded, since Dask
already runs one on each core.
"""

import functools
import math
import sys
import threading
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastlinreg._data.dictionary import dictionary_of
from fastlinreg._data.labels import as_labels
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._data.shuffles import ADVICE, refuse_different_indexes, refuse_separate_shuffles
from fastlinreg._runtime.pool import one_thread
from fastlinreg._types import Array, Data

_FAN_IN = 8  # results that one task merges
_CONFIGURING = threading.Lock()  # Dask's configuration is global, and overlapping changes would outlive us


def _is_frame(data: Data) -> bool:
    return hasattr(type(data), "divisions") and hasattr(type(data), "map_partitions")


def _by_rows(data: Data, name: str) -> Data:
    """Return the collection with whole rows in each partition."""
    if _is_frame(data):
        return data
    if not isinstance(data, da.Array):
        raise TypeError(
            f"{name} must be a Dask array, DataFrame or Series, not {type(data).__name__}. "
            f"For an xarray object, pass {name}.data."
        )
    if data.ndim not in (1, 2):
        raise ValueError(f"{name} must be an array with one or two axes, but it is shape {data.shape}.")
    if data.ndim == 2 and math.isnan(data.shape[1]):
        raise ValueError(f"{name} has an unknown number of columns. Call {name}.compute_chunk_sizes() first.")
    return data.rechunk({1: -1}) if math.prod(data.numblocks[1:]) > 1 else data


def stand_in(data: Data, name: str) -> Data:
    """Return an in-memory container with the collection's columns and dtypes, and no rows."""
    if _is_frame(data := _by_rows(data, name)):
        from dask.dataframe.utils import make_meta  # needs pandas, which arrays do not

        return make_meta(data)
    return np.empty((0, *data.shape[1:]), data.dtype)


def stand_in_numbers(frame: Data) -> Data | None:
    """Return a stand-in as numbers, if it is a frame whose partitions may hold text or categories, as objects may."""
    if not hasattr(frame, "iloc"):
        return None
    columns = [frame] if frame.ndim == 1 else [column for _, column in frame.items()]
    may_be_levels = [column.dtype == object or dictionary_of(column) is not None for column in columns]
    if not any(may_be_levels):
        return None
    if frame.ndim == 1:
        return np.empty(0)
    numbers = frame.copy()
    for position in np.flatnonzero(may_be_levels):
        numbers.isetitem(int(position), np.empty(0))
    return numbers


def _lengths(data: Data) -> tuple[int, ...] | None:
    """Return the rows in each partition, if they are known without computing."""
    return None if _is_frame(data) or math.isnan(data.shape[0]) else tuple(data.chunks[0])


def _count(data: Data) -> int:
    """Return the number of partitions. With query planning, an array has no `npartitions`."""
    return int(data.npartitions if _is_frame(data) else data.numblocks[0])


def _aligned(data: Data, name: str, X: Data) -> Data:
    """Return `data` cut as X is: a collection, or a list of slices of what is in memory."""
    lengths = _lengths(X)
    if is_lazy(data):
        data = _by_rows(data, name)
        if lengths is None or _lengths(data) is None:
            if _count(data) != _count(X):
                raise ValueError(f"X has {_count(X)} partitions, and {name} has {_count(data)}. {ADVICE}")
            return data
    elif lengths is None:
        raise ValueError(f"{name} is in memory, and cannot be matched to partitions of unknown length. {ADVICE}")
    if (count := data.shape[0] if hasattr(data, "shape") else len(data)) != sum(lengths):
        raise ValueError(
            f"Found inputs with inconsistent numbers of samples: X has {sum(lengths)} rows, and {name} has {count}."
        )
    if is_lazy(data):
        return data if _lengths(data) == lengths else data.rechunk({0: lengths})
    stops = np.cumsum(lengths).tolist()
    return [_cut(data, stop - length, stop) for stop, length in zip(stops, lengths, strict=True)]


def _cut(data: Data, start: int, stop: int) -> Data:
    rows: Data = getattr(data, "iloc", data)
    return rows[start:stop]


def _run[T](run: Callable[..., T], names: list[str], known: dict[str, Any], *blocks: Any, partition_info: Any) -> T:
    """Dask's DataFrames fill in `partition_info`, by that name."""
    try:
        refuse_different_indexes(named := dict(zip(names, blocks, strict=True)))
        with one_thread():
            return run(**known, **named)
    except (ValueError, TypeError) as error:
        if type(error) not in (ValueError, TypeError, NoWeightError):
            raise
        raise type(error)(f"In partition {partition_info['number']}: {error}") from error


def _merge_all[T](merge: Callable[[T, T], T], *results: T | None) -> T | None:
    found = [result for result in results if result is not None]
    return functools.reduce(merge, found) if found else None


class Partitions:
    """X, and the arguments that have a value for each of its rows, cut alike. Rows are matched by position."""

    def __init__(self, X: Data, **others: Data) -> None:
        self.lazy = {"X": _by_rows(X, "X")}
        self.count = _count(self.lazy["X"])
        self.known: list[dict[str, Any]] = [{} for _ in range(self.count)]
        self.stand_ins = {"X": stand_in(self.lazy["X"], "X")}
        self.in_memory: list[str] = []
        for name, data in others.items():
            if isinstance(data, list | tuple) and name in ("groups", "times", "absorb"):
                data = as_labels(data)
            elif isinstance(data, list | tuple):
                data = np.ma.array(data)  # whose slices keep their shape even if empty, and any masks
            if data is None or (not is_lazy(data) and (np.isscalar(data) or getattr(data, "shape", None) == ())):
                pieces, self.stand_ins[name] = [data] * self.count, data
            elif is_lazy(pieces := _aligned(data, name, self.lazy["X"])):
                self.lazy[name], self.stand_ins[name] = pieces, stand_in(pieces, name)
                continue
            else:
                self.stand_ins[name] = _cut(data, 0, 0)
                self.in_memory.append(name)
            for known, piece in zip(self.known, pieces, strict=True):
                known[name] = piece

    def reduce[T](self, run: Callable[..., T | None], merge: Callable[[T, T], T]) -> T | None:
        """Call `run` on each partition's arguments, by name, and merge the results, but for None, in a fixed tree."""
        name = f"fastlinreg-{uuid.uuid4().hex}"  # a deterministic name would have to hash the data
        tasks: dict[Any, Any] = {}
        if all(map(_is_frame, self.lazy.values())):
            parts = self._on_frames(run)
            keys, sources = [part.key for part in parts], parts[:1]
        else:
            # Optimising these one by one would rename the tasks that they share, and so compute those twice.
            sources = [
                data.to_delayed(optimize_graph=False)[0] if _is_frame(data) else data for data in self.lazy.values()
            ]
            each = [list(flatten(data.__dask_keys__())) for data in self.lazy.values()]
            graphs = [source.__dask_graph__() for source in sources]
            refuse_separate_shuffles(self.lazy, graphs, each, self.in_memory)
            blocks = zip(*each, strict=True)
            for number, (known, inputs) in enumerate(zip(self.known, blocks, strict=True)):
                task = functools.partial(_run, run, list(self.lazy), known, partition_info={"number": number})
                tasks[name, number] = (task, *inputs)
            keys = list(tasks)
        merge_all = functools.partial(_merge_all, merge)
        while len(keys) > 1 or not tasks:
            level = {
                (f"merge-{name}", len(tasks) + number): (merge_all, *keys[start : start + _FAN_IN])
                for number, start in enumerate(range(0, len(keys), _FAN_IN))
            }
            tasks, keys = tasks | level, list(level)
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
        result: T | None = Delayed(keys[0], graph, layer=name).compute()
        return result

    def _on_frames(self, run: Callable[..., Any]) -> list[Any]:
        """As one expression, the frames share one read of just the columns that they need."""
        first, *rest = self.lazy.values()
        task = functools.partial(_run, run, list(self.lazy), self.known[0])
        results = first.map_partitions(task, *rest, meta=(None, object), enforce_metadata=False, clear_divisions=True)
        # Tuning joins the partitions of each source by its own factor, after which they would no longer match.
        with _CONFIGURING, dask.config.set({"optimization.tune.active": False}):
            # Whether the arguments share a shuffle shows only once they are optimised together.
            planned = results.optimize(fuse=False).expr.dependencies()
            graphs, keys = [part.__dask_graph__() for part in planned], [part.__dask_keys__() for part in planned]
            refuse_separate_shuffles(self.lazy, graphs, keys)
            return list(results.to_delayed())


def _on_block(run: Callable[[Data], Array], block: Data) -> Array:
    with one_thread():
        return run(block[0] if isinstance(block, list) else block)  # blockwise lists the blocks along a lost axis


def _on_frame(run: Callable[[Data], Array], frame: Data) -> Data:
    pandas, values = sys.modules["pandas"], _on_block(run, frame)
    return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, index=frame.index, copy=False)


def map_rows(run: Callable[[Data], Array], X: Data) -> Data:
    """Return ``run(X)`` as a lazy collection of X's kind. It is first tried on no rows, so a wrong X fails at once."""
    X = _by_rows(X, "X")
    if _is_frame(X):
        return X.map_partitions(functools.partial(_on_frame, run), meta=_on_frame(run, stand_in(X, "X")))
    meta = run(stand_in(X, "X"))
    axes = {"k": meta.shape[1]} if meta.ndim == 2 else {}
    task = functools.partial(_on_block, run)
    return da.blockwise(task, "ik"[: meta.ndim], X, "ij"[: X.ndim], new_axes=axes, meta=meta, token="predict")
