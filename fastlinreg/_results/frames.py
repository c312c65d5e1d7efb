"""Results as data frames, in the library that the data came in."""

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import is_instance
from fastlinreg._types import Array, Data


class Key(NamedTuple):
    """A column that says what each row is: a level of pandas' index, and a leading column elsewhere."""

    name: Any
    values: Any


def as_frame(library: str, keys: list[Key], names: Sequence[str], values: Array) -> Any:
    """Return the (rows, names) values, which must be a new array, under their keys."""
    try:
        module = importlib.import_module(library)
    except ImportError as error:
        raise ImportError(f"to_frame needs {library} here. The same numbers are the fit's attributes.") from error
    if library == "pandas":
        levels = [module.Index(own, name=name, tupleize_cols=False) for name, own in keys]
        index = levels[0] if len(levels) == 1 else module.MultiIndex.from_arrays(levels) if levels else None
        return module.DataFrame(values, index, list(names), copy=False)
    taken: set[str] = set()
    numbers = {_unused(name, taken): np.ascontiguousarray(own) for name, own in zip(names, values.T, strict=True)}
    labels = {_unused(str(name), taken): own.tolist() if own.dtype.kind in "OUT" else own for name, own in keys}
    return module.DataFrame(labels | numbers) if library == "polars" else module.table(labels | numbers)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def objects(labels: Sequence[Any]) -> Array:
    return np.fromiter(labels, object, len(labels))


def term_labels(fit: Any) -> list[str]:
    """Return the name of the intercept, which gives way to a column that has it too, and then of each term."""
    names = fit.term_names or fit._labels or [f"x{j}" for j in range(fit.coef.shape[-1])]
    return ["(intercept)" if "intercept" in names else "intercept", *names]


def with_targets(keys: list[Key], count: int, fit: Any, *, first: bool = False) -> list[Key]:
    """Return the keys of `count` rows for each target. The targets vary fastest, unless they come `first`."""
    labels = fit._target_labels or (fit._target_name and [fit._target_name])
    targets, rows = objects(labels) if labels else np.arange(fit._target_count), np.arange(count)
    if first:
        rows, targets = np.tile(rows, len(targets)), targets.repeat(count)
    else:
        rows, targets = rows.repeat(len(targets)), np.tile(targets, count)
    own = [Key(name, values.take(rows)) for name, values in keys]
    return [Key("target", targets), *own] if first else [*own, Key("target", targets)]


def beside_intercept(intercept: Any, slopes: Array) -> Array:
    return np.concatenate([np.expand_dims(intercept, -1), slopes], axis=-1)


def terms_frame(fit: Any, columns: dict[str, tuple[Any, Array]], *, with_intercept: bool) -> Any:
    """Return a row for each term. Each column is given as the intercept's value and the slopes'."""
    start = 1 - with_intercept
    values = np.stack([beside_intercept(*own)[..., start:].ravel() for own in columns.values()], axis=1)
    keys = [Key("term", labels := objects(term_labels(fit)[start:]))]
    keys = keys if fit.coef.ndim == 1 else with_targets(keys, len(labels), fit, first=True)
    return as_frame(fit._library, keys, list(columns), values)


def index_of(data: Data) -> Any:
    """Return the index of a pandas object, unless it only counts the rows."""
    if not is_instance(data, "pandas", "DataFrame", "Series"):
        return None
    index = data.index
    counts = is_instance(index, "pandas", "RangeIndex") and (index.start, index.step, index.name) == (0, 1, None)
    return None if counts else index.view()


def stored_index(index: Any) -> list[tuple[Any, Array, Any]]:
    """Return each level's name, values and time zone, since pandas' own pickles may not outlast its releases."""
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    zones = [getattr(level, "tz", None) for level in levels]
    pairs = zip(levels, zones, strict=True)
    return [(level.name, np.asarray(level.tz_convert(None) if zone else level), zone) for level, zone in pairs]


def index_keys(index: Any) -> list[Key]:
    """`index` is from `index_of` or `stored_index`."""
    if not isinstance(index, list):
        return [Key(name, index.get_level_values(k)) for k, name in enumerate(index.names)]
    times = importlib.import_module("pandas").DatetimeIndex
    return [Key(name, times(own, tz="UTC").tz_convert(zone) if zone else own) for name, own, zone in index]
