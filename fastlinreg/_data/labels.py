"""A label for each row, of any type, as numbered groups."""

import sys
from typing import Any

import numpy as np

from fastlinreg._data.dictionary import Dictionary, dictionary_of
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.times import as_instants
from fastlinreg._kernels import kernels
from fastlinreg._types import Array, Data

_LEAST_SPAN = 1 << 12  # A table with a slot for each of this many integers is cheap, however few the rows are.


def _objects(labels: Any) -> Array:
    return np.fromiter(labels, object, len(labels))


def _scalars(labels: Array) -> list[Any]:
    """Return Python's own scalars. Times stay NumPy's, since `tolist` turns the finest units into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def columns_of(table: Any) -> list[Any]:
    """Split a frame into its columns, since NumPy would convert them all to one dtype."""
    if hasattr(table, "items"):
        return [column for _, column in table.items()]
    return list(table.get_columns() if hasattr(table, "get_columns") else getattr(table, "columns", None) or table.T)


def decoded(groups: Data) -> Data:
    """Arrow hands NumPy a dictionary column's null as one of its labels, so the column is decoded first."""
    kind = getattr(groups, "type", None)
    if "pyarrow" in sys.modules and isinstance(kind, sys.modules["pyarrow"].DictionaryType):
        return groups.cast(kind.value_type)
    return groups


def as_labels(groups: Data) -> Array:
    """Return an array with one axis, in which equal labels have equal bytes unless they are objects."""
    if len(getattr(groups, "shape", ())) == 2 and groups.shape[1]:
        columns = [as_labels(column) for column in columns_of(groups)]
        return columns[0] if len(columns) == 1 else _objects(list(zip(*map(_scalars, columns), strict=True)))
    if isinstance(groups, list | tuple) and set(map(type, groups)) not in ({int}, {str}, {float}):
        return _objects([tuple(label) if isinstance(label, list) else label for label in groups])
    labels = np.asarray(groups := decoded(groups))
    if np.ma.is_masked(groups):
        return np.where(np.ma.getmaskarray(groups), None, _objects(_scalars(labels)))  # type: ignore[call-overload, no-any-return]
    if labels.ndim != 1 or labels.dtype.kind in "biumMSUO":
        return labels
    if labels.dtype.kind != "f" or labels.itemsize > 8:
        return _objects(labels.tolist())
    if not isinstance(groups, np.ndarray) and (np.abs(labels) >= 2**53).any():  # float64 rounds such integers
        return _objects(groups.to_pylist() if hasattr(groups, "to_pylist") else list(groups))
    return np.asarray(labels + 0)  # adding zero turns -0.0 into 0.0, so that the two have equal bytes


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def _numbered(keys: Array) -> tuple[Array, Array, Array, bool]:
    if keys.dtype.kind == "i" and keys.dtype.isnative and 0 < len(keys) < 1 << 31:  # The kernel counts in int32.
        least = int(keys.min())
        if (span := int(keys.max()) - least + 1) <= min(2 * len(keys) + _LEAST_SPAN, 1 << 30):
            return kernels.number_by_value(np.require(keys, requirements=["C", "A"]), least, span)
    return kernels.number_by_bytes(keys)


class Groups:
    """Groups are numbered in order of first appearance, and have places in the order of their labels."""

    numbers: Array  # of each row's group
    labels: Array  # sorted, without the missing ones
    places: Array  # of each group in `labels`, by its number; groups with a missing label come last
    first_rows: Array
    sizes: Array
    in_runs: bool  # each group's rows are adjacent

    def __init__(
        self, groups: Data, count: int, *, allow_missing: bool = False, sort: bool = True, name: str = "groups"
    ) -> None:
        """With ``sort=False``, the labels stay in order of first appearance. A `Dictionary` keeps its own order."""
        refuse_lazy(groups, name)
        coded = groups if isinstance(groups, Dictionary) else dictionary_of(groups)
        given = as_labels(groups) if coded is None else coded.codes
        if given.shape != (count,):
            raise ValueError(f"{name} must have one label for each of the {count} rows, but has shape {given.shape}.")
        keys = kernels.number_objects(given.tolist()) if given.dtype == object else given
        self.numbers, self.first_rows, self.sizes, self.in_runs = _numbered(keys)
        labels = given[self.first_rows] if coded is None else as_labels(coded.take(self.first_rows))
        order = given[self.first_rows] if isinstance(groups, Dictionary) and groups.is_ordered else labels
        if sort and isinstance(groups, Dictionary) and groups.is_text:  # which may have some numbers among it
            order = _objects([str(label) for label in labels])
        missing = np.fromiter(map(_is_missing, labels), bool) if labels.dtype == object else labels != labels
        if missing.any() and not allow_missing:
            raise ValueError(f"{name} has a missing label at row {self.first_rows[missing][0]}. Every row needs one.")
        known = np.flatnonzero(~missing)
        try:
            known = known[np.argsort(order[known])] if sort else known
        except TypeError as error:
            raise ValueError(f"{name} has labels of several types, which cannot be sorted: {error}") from None
        self.labels, self.places = labels[known], np.empty(len(labels), np.intp)
        self.places[np.concatenate([known, np.flatnonzero(missing)])] = np.arange(len(labels))

    @property
    def labelled(self) -> Array:
        """Whether each group, by number, has a label."""
        return self.places < len(self.labels)

    @property
    def gaps(self) -> Array | None:
        """Whether each row lacks a label, if any does."""
        return None if len(self.labels) == len(self.places) else (~self.labelled).take(self.numbers)

    @property
    def in_order(self) -> Array:
        """The number of each of `labels`."""
        numbers = np.empty_like(self.places)
        numbers[self.places] = np.arange(len(numbers))
        return numbers[: len(self.labels)]

    def unlabel(self, which: Array) -> None:
        """Take the `labels` that a mask chooses as missing."""
        last = np.append(which, np.ones(len(self.places) - len(which), bool))
        self.labels, self.places = self.labels[~which], np.argsort(np.argsort(last, kind="stable"))[self.places]

    @property
    def row_places(self) -> Array:
        return self.places.take(self.numbers)

    def gather(self, chosen: Array) -> tuple[Array | slice, Array]:
        """Return the rows of the groups that a mask chooses, group after group, and the bounds between those."""
        bounds = np.concatenate([[0], np.cumsum(self.sizes[chosen])])
        if self.in_runs and chosen.all():
            return slice(None), bounds
        cursors, order = np.full(len(chosen), -1, np.intp), np.empty(bounds[-1], np.intp)
        cursors[chosen] = bounds[:-1]
        kernels.order_by_group(self.numbers, cursors, order)
        return order, bounds

    def _places_in(self, fitted: Array) -> Array:
        """Return where each of `labels` stands among those, or -1."""
        labels = as_instants(self.labels) if fitted.dtype.kind == "M" else self.labels
        if not (fitted.dtype.kind == labels.dtype.kind != "O" and len(fitted)):
            known = {label: place for place, label in enumerate(_scalars(fitted))}
            return np.array([known.get(label, -1) for label in _scalars(labels)], np.intp)
        order = np.argsort(fitted, kind="stable")
        places = order[np.searchsorted(fitted, labels, sorter=order).clip(max=len(fitted) - 1)]
        return np.where(fitted[places] == labels, places, -1)

    def places_among(self, fitted: Array, what: str | None = "groups has a label") -> Array:
        """Return where each group's label, by number, stands among those, or -1. `what` starts a new one's refusal."""
        if ((places := self._places_in(fitted)) < 0).any() and what:
            raise ValueError(f"{what} that was not in the fit: {_scalars(self.labels[places < 0])[0]!r}.")
        return np.asarray(np.append(places, -1)[self.places.clip(max=len(places))])
