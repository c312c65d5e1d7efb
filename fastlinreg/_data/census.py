"""What a stream remembers of a category, so that its levels come out as they would from all the rows at once."""

import heapq
import sys
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.labels import Groups, as_labels
from fastlinreg._data.matrix import is_instance
from fastlinreg._data.text import refuse_identifiers, refuse_lookalikes, refuse_numbers_as_text
from fastlinreg._types import Array, Data

_NO_PAIRS = np.empty((2, 0), np.intp)


class Census(NamedTuple):
    """The first four arrays have an entry for each label. It is stored as a plain tuple."""

    what: str  # the column, for messages
    labels: Array  # that some row has, or that a dtype declares
    counted: Array  # whether a row that counts has it, which makes it a level
    sizes: Array  # the rows that have it as text
    first_rows: Array  # the first of those, from the start of the stream
    pairs: Array  # (2, pairs): places in `labels`, of which some dtype put the first just before the second
    rows: int

    @property
    def levels(self) -> Array:
        """In the order of a tally's terms, which need not be a fit's."""
        return np.asarray(self.labels[self.counted])

    def joined(self, other: Census) -> tuple[Census, Array, Array]:
        """Also return where each of the result's levels stands among each side's, or -1."""
        labels, *places = union_of(self.labels, other.labels, self.what)
        terms, sizes, first_rows = np.full((2, len(labels)), -1), *np.zeros((2, len(labels)), np.int64)
        for k, side, offset in ((1, other, self.rows), (0, self, 0)):
            terms[k, places[k][side.counted]] = np.arange(side.counted.sum())
            sizes[places[k]] += side.sizes
            first_rows[places[k][side.sizes > 0]] = side.first_rows[side.sizes > 0] + offset
        before, after = np.hstack([places[0][self.pairs], places[1][other.pairs]])
        pairs, counted = np.divmod(np.unique(before * len(labels) + after), len(labels) or 1), terms.max(axis=0) >= 0
        census = Census(self.what, labels, counted, sizes, first_rows, np.array(pairs), self.rows + other.rows)
        return census, terms[0, counted], terms[1, counted]

    def refuse_runaway(self) -> None:
        """Refuse what further rows could not mend, or could mend only after its levels had filled the memory."""
        text = self.labels[self.sizes > 0]
        refuse_lookalikes(text, self.what)
        refuse_identifiers(text, int(self.sizes.sum()), self.what, more_may_come=True)

    def refuse_bad_text(self, *, more_may_come: bool) -> None:
        is_text = self.sizes > 0
        text, sizes = self.labels[is_text], self.sizes[is_text]
        refuse_numbers_as_text(text, sizes, self.first_rows[is_text], self.what, more_may_come=more_may_come)
        refuse_lookalikes(text, self.what)
        refuse_identifiers(text, int(sizes.sum()), self.what, more_may_come=more_may_come)

    def order(self) -> Array:
        """Return the places in `levels` in a fit's order: the dtypes' if they agree, and otherwise sorted."""
        order = _in_keeping_with(self.pairs, len(self.labels))
        return np.asarray((self.counted.cumsum() - 1)[order[self.counted[order]]])


def census_of(groups: Groups, column: Data, levels: Array, what: str, *, is_text: bool) -> Census:
    """`groups` numbers the `column` of a chunk, whose rows that count have those `levels`."""
    labels, sizes, first_rows = groups.labels, groups.sizes[groups.in_order] * is_text, groups.first_rows
    first_rows, pairs = first_rows[groups.in_order], _NO_PAIRS
    if (declared := _declared_order(column)) is not None:
        # An unused label can be all that links the order of two chunks' levels. A sorted order needs no such link.
        if not _is_sorted(declared):
            labels, sizes, first_rows = declared, *np.zeros((2, len(declared)), np.int64)
        pairs = np.arange(max(len(labels) - 1, 0)) + np.array([[0], [1]])
    counted = np.zeros(len(labels), bool)
    counted[Groups(levels, len(levels), sort=False).places_among(labels)] = True
    return Census(what, labels, counted, sizes, first_rows, pairs, len(groups.numbers))


def union_of(first: Array, second: Array, what: str) -> tuple[Array, Array, Array]:
    """Return the labels of both, sorted unless both are the same, and where each side's stand among them."""
    if not (len(first) and len(second)):  # a chunk with no label has none of the labels' dtype
        return first if len(first) else second, np.arange(len(first)), np.arange(len(second))
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 and np.array_equal(first, second):
        return first, np.arange(len(first)), np.arange(len(first))
    alike = len(kinds) == 1 or kinds in ({"i", "f"}, {"u", "f"})  # NumPy would turn numbers beside text into text
    both = np.concatenate([first, second], dtype=None if alike else object)
    groups = Groups(both, len(both), name=what)
    places = groups.row_places
    return groups.labels, places[: len(first)], places[len(first) :]


def _declared_order(column: Any) -> Array | None:
    """Return every label that the column's dtype lists, if it gives them an order."""
    dtype = getattr(column, "dtype", None)
    if is_instance(dtype, "pandas", "CategoricalDtype") or is_instance(dtype, "polars", "Enum"):
        return as_labels(np.asarray(column.dtype.categories))
    if is_instance(dtype, "pandas", "ArrowDtype"):
        column = sys.modules["pyarrow"].array(column)
    if not getattr(getattr(column, "type", None), "ordered", False):
        return None
    whole = column.combine_chunks() if is_instance(column, "pyarrow", "ChunkedArray") else column
    return as_labels(whole.dictionary.unique().drop_null())


def _is_sorted(labels: Array) -> bool:
    try:
        return bool((labels[:-1] < labels[1:]).all())
    except TypeError:
        return False


def _in_keeping_with(pairs: Array, count: int) -> Array:
    """Return the least order of that many places that keeps every pair's, or the plain one if none does."""
    if (pairs[0] < pairs[1]).all():
        return np.arange(count)
    later: list[list[int]] = [[] for _ in range(count)]
    for before, after in pairs.T.tolist():
        later[before].append(after)
    waiting = np.bincount(pairs[1], minlength=count).tolist()
    ready, order = [place for place in range(count) if not waiting[place]], []
    while ready:
        order.append(heapq.heappop(ready))
        for after in later[order[-1]]:
            waiting[after] -= 1
            if not waiting[after]:
                heapq.heappush(ready, after)
    return np.array(order) if len(order) == count else np.arange(count)
