"""Refusing Dask collections whose rows would not pair up. Importing this imports Dask."""

from collections.abc import Iterable, Mapping
from typing import Any

from dask.core import get_dependencies
from dask.utils import key_split

from fastlinreg._types import Data

ADVICE = "Pass columns of one Dask DataFrame as they are, or convert that frame to one array and slice it."
_SHUFFLES = ("diskshuffle", "hashjoinp2p", "p2pshuffle", "simpleshuffle", "taskshuffle")
_AFTER_SHUFFLES = ("sort_index", "blockwisemerge")  # the last steps of set_index and merge


def _name(key: Any) -> Any:
    return key[0] if isinstance(key, tuple) else key


def _shuffles(graph: Mapping[Any, Any], keys: list[Any]) -> set[str]:
    """Return the names of the last shuffles that put these partitions' rows in their order."""
    names = {name for name in set(map(_name, graph)) if key_split(name).startswith(_SHUFFLES)}
    if not names:
        return set()
    # What all partitions take from a single one, such as a mean or a table to look values up in, orders no rows.
    several = {key[0] for key in graph if isinstance(key, tuple) and any(key[1:2])}
    graph, found, seen = dict(graph), set[str](), set[Any]()
    while keys := list(set(keys) - seen):
        seen.update(keys)
        found |= names & set(map(_name, keys))
        keys = [
            source
            for key in keys
            if _name(key) not in names
            for source in get_dependencies(graph, key)
            if _name(source) in several or _name(key) not in several
        ]
    return found


def _persisted_shuffles(graph: Mapping[Any, Any]) -> frozenset[str]:
    """Persisting keeps only the name of the last fused steps. A step that two collections shared is not fused."""
    names = {_name(key): key for key in graph if any(step in str(_name(key)) for step in _AFTER_SHUFFLES)}
    return frozenset(name for name, key in names.items() if not get_dependencies(graph, key) - {key})


def _is_sampled(graph: Mapping[Any, Any]) -> bool:
    """Fused steps join their names with hyphens."""
    return any("sample" in key_split(name).split("-") for name in set(map(_name, graph)))


def refuse_separate_shuffles(
    names: Iterable[str], graphs: list[Mapping[Any, Any]], keys: list[list[Any]], in_memory: Iterable[str] = ()
) -> None:
    """No two runs of a shuffle need order the rows alike. Each argument has a name, a graph and partitions' keys."""
    each = {name: _shuffles(graph, own) for name, graph, own in zip(names, graphs, keys, strict=True)}
    persisted = dict(zip(each, map(_persisted_shuffles, graphs), strict=True))
    # Dask samples each column of a frame by itself, with the same seed, so only a lack of sampling tells.
    sampled = dict(zip(each, map(_is_sampled, graphs), strict=True))
    for name in in_memory:  # Data in memory shares no shuffle: any that ordered it was a separate run.
        each[name], persisted[name], sampled[name] = set(), frozenset(), False
    for name in each:
        if (
            each[name] != each["X"]
            or sampled[name] != sampled["X"]
            or (persisted[name] and persisted["X"] and not persisted[name] & persisted["X"])
        ):
            raise ValueError(
                f"The rows of X and {name} may not match: one comes from a shuffle, sort, merge or sample that the "
                "other does not share, as happens when columns are persisted, computed or converted separately. "
                f"{ADVICE} To persist, persist that whole frame first."
            )


def refuse_different_indexes(blocks: dict[str, Data]) -> None:
    """`blocks` has one partition of each argument. Only a DataFrame's or a Series's has an index."""
    indexes = [(name, block.index) for name, block in blocks.items() if hasattr(block, "iloc")]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if (len(index) or len(expected)) and not index.equals(expected):
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows do not match. Put them in one Dask "
                "DataFrame, by assign or merge, and pass its columns. To pair the rows by position, call "
                "reset_index(drop=True) on each."
            )
