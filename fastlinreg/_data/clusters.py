"""Reading `groups` and `times`: the labels that say which rows' errors may be correlated."""

from collections.abc import Iterable, Sequence

import numpy as np

from fastlinreg._data.absorbed import is_list_of_columns, label_columns
from fastlinreg._data.categories import Category
from fastlinreg._data.labels import Groups
from fastlinreg._data.times import as_instants
from fastlinreg._types import Array, Data

type Clusters = tuple[Groups, ...]  # one for each way of clustering; or just the periods, which are the distinct times


def cluster_columns(groups: Data = None, times: Data = None) -> dict[str, Data]:
    """Return each column of labels, by what a message calls it."""
    if times is not None:
        return {"times": times}
    if groups is None:
        return {}
    columns = label_columns(dict(enumerate(groups)) if is_list_of_columns(groups) else groups, "groups")
    return {"groups" if len(columns) == 1 else f"groups[{name!r}]": column for name, column in columns.items()}


def read_clusters(count: int, omit: bool, effects: Iterable[Category] = (), **labels: Data) -> Clusters:
    """`labels` is groups or times. A column that is also one of the `effects` is not numbered again."""

    def numbered(name: str, column: Data) -> Groups:
        if isinstance(column, list | tuple) and any(isinstance(label, list | tuple) for label in column[:1]):
            raise ValueError(f"{name} is a list of rows. For several columns of labels, pass an array or a data frame.")
        if getattr(getattr(column, "dtype", None), "tz", None) is not None:
            column = as_instants(column)
        known = (effect.groups for effect in effects if _are_one_array(effect.given, column))
        found = next(known, None) or Groups(column, count, allow_missing=omit, sort=False, name=name)
        if name == "times" and len(found.labels) and isinstance(found.labels[0], str | bytes):
            raise TypeError(f"times must hold dates or numbers, but has the text {found.labels.item(0)!r}. Convert it.")
        return found

    return tuple(numbered(name, column) for name, column in cluster_columns(**labels).items())


def unlabelled(each: Iterable[Groups], gaps: Array | None = None) -> Array | None:
    """Return a mask of the rows that lack some label, or are among the `gaps`, if there are any."""
    masks = [mask for mask in (gaps, *(groups.gaps for groups in each)) if mask is not None]
    return np.logical_or.reduce(masks) if masks else None


def joint_codes(codes: Sequence[Array]) -> Array:
    """Return an integer for each row, equal only where all of those numbers from zero are."""
    joint = codes[0]
    for k, own in enumerate(codes[1:]):
        joint = Groups(joint, len(joint), sort=False).numbers if k else joint  # so that the product cannot overflow
        joint = joint.astype(np.int64) * (int(own.max(initial=0)) + 1) + own
    return joint


def _are_one_array(column: Data, other: Data) -> bool:
    """Tell whether two columns of integers are the same memory."""
    if not all(
        isinstance(dtype := getattr(own, "dtype", None), np.dtype) and dtype.kind == "i" and not np.ma.isMA(own)
        for own in (column, other)
    ):
        return False
    one, another = (np.asarray(own).__array_interface__ for own in (column, other))
    return (
        all(one[key] == another[key] for key in ("shape", "strides", "typestr"))
        and one["data"][0] == another["data"][0]
    )
