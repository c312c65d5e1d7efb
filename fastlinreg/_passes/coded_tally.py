"""The tally of chunks with categories, whose levels are not known until the last chunk is in.

It has a dummy for every level so far. In a chunk that lacks a level, that dummy is a column of zeros, so two tallies
merge once each is widened to the levels of both. A fit chooses its terms, and their order, when it is asked for.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.census import Census
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.layout import Layout
from fastlinreg._data.text import oddest
from fastlinreg._kernels.results import Factor
from fastlinreg._passes import gapped
from fastlinreg._passes.gapped import AnyTally, tally_with_gaps, with_features
from fastlinreg._passes.rows import Rows
from fastlinreg._types import Array

Censuses = tuple[Census | None, ...]  # None for a column of numbers


class CodedTally(NamedTuple):
    column_names: tuple[Any, ...] | None
    censuses: Censuses
    terms: AnyTally

    @property
    def x(self) -> Layout:
        """Of the frame."""
        return Layout.named(len(self.censuses), self.column_names)

    @property
    def y(self) -> Layout:
        return self.terms.y

    @property
    def nobs(self) -> Any:
        return self.terms.nobs

    def for_fit(self, bases: Bases) -> tuple[AnyTally, Coding]:
        """Return the tally of the terms that a fit to all the rows in memory would have."""
        orders, levels = [], []
        for census in self.censuses:
            if census is not None:
                census.refuse_bad_text(more_may_come=False)
            orders.append(np.zeros(1, np.intp) if census is None else census.order())
            levels.append(None if census is None else census.levels[orders[-1]])
        coding = Coding(self.column_names, tuple(levels), bases.for_columns(tuple(levels)))
        chosen = _among_terms(self.censuses, (own[base:] for own, base in zip(orders, coding.has_base, strict=True)))
        return with_features(self.terms, chosen, Layout.named(len(chosen), coding.term_names)), coding


StreamTally = AnyTally | CodedTally


def coded_tally(coding: Coding, censuses: Censuses, terms: AnyTally) -> CodedTally:
    """`terms` has a dummy for each of the censuses' levels."""
    return CodedTally(coding.column_names, censuses, with_features(terms, None, Layout.named(terms.x.columns, None)))


def with_base_terms(factor: Factor, coding: Coding) -> Factor:
    """Give a fit's base levels their terms, since in a stream that goes on from it a new level may become the base.

    A base's dummy is a column of ones less the other dummies of its category. `root` is then no longer triangular.
    """
    table, starts = np.vstack([factor.root, factor.x_means]), coding.starts
    sums = {position: table[:, starts[position] : starts[position + 1]].sum(axis=1) for position in coding.categories}
    # Without an intercept the first category has no base, so its dummies sum to the ones.
    ones = np.append(np.zeros(len(factor.root)), 1) if factor.centered else sums[min(sums)]
    based = [position for position in sums if coding.has_base[position]]
    if not based:
        return factor
    table = np.insert(table, starts[based], np.column_stack([ones - sums[position] for position in based]), axis=1)
    return factor._replace(root=table[:-1], x_means=table[-1])


def tally_of_chunk(rows: Rows, earlier: StreamTally | None = None) -> StreamTally:
    """Any categories must have been read with no bases. The caller must merge the result with the `earlier` tally."""
    if (coding := rows.coding) is None or not coding.categories:
        return tally_with_gaps(rows, None if isinstance(earlier, CodedTally) else earlier)
    censuses = rows.censuses()
    goes_on = isinstance(earlier, CodedTally) and earlier.x == coding.layout
    for position, census in enumerate(censuses):
        if census is not None:  # This comes first, since an identifier's tally would not fit in memory.
            known = _censuses_of(earlier)[position] if earlier and goes_on else None
            (census if known is None else known.joined(census)[0]).refuse_bad_text(more_may_come=True)
    return coded_tally(coding, censuses, tally_with_gaps(rows))


def merged(first: StreamTally, second: StreamTally) -> StreamTally:
    if not (isinstance(first, CodedTally) or isinstance(second, CodedTally)):
        return gapped.merged(first, second)
    first.x.joined(second.x, "X")
    first.y.joined(second.y, "y")
    columns = list(zip(_censuses_of(first), _censuses_of(second), strict=True))
    if differing := [one or other for one, other in columns if (one is None) != (other is None)]:
        return _whichever_has_rows(first, second, differing[0])
    assert isinstance(first, CodedTally) and isinstance(second, CodedTally)
    joined = [one.joined(other) if one and other else (None, *np.zeros((2, 1), np.intp)) for one, other in columns]
    censuses, *places = zip(*joined, strict=True)
    for census in filter(None, censuses):
        census.refuse_runaway()
    chosen = [_among_terms(side.censuses, own) for side, own in zip((first, second), places, strict=True)]
    x = Layout.named(len(chosen[0]), None)
    terms = gapped.merged(with_features(first.terms, chosen[0], x), with_features(second.terms, chosen[1], x))
    return CodedTally(first.column_names or second.column_names, censuses, terms)


def _censuses_of(tally: StreamTally) -> Censuses:
    return tally.censuses if isinstance(tally, CodedTally) else (None,) * tally.x.columns


def _whichever_has_rows(first: StreamTally, second: StreamTally, census: Any) -> StreamTally:
    """A column that is empty or all missing may have any dtype, so a side where no row counts has no say."""
    if not (np.any(first.nobs) and np.any(second.nobs)):
        return second if np.any(second.nobs) else first
    raise ValueError(
        f"{census.what} holds numbers in some chunks, but in others text or categories, such as "
        f"{oddest(census.labels)!r}. Convert it to numbers in all of them, or give it a category dtype in all."
    )


def _among_terms(censuses: Censuses, places: Iterable[Array]) -> Array:
    """Turn places among each column's own terms into places among all the terms. A place of -1 stays."""
    starts = np.cumsum([0, *(1 if census is None else census.counted.sum() for census in censuses)])
    return np.concatenate([np.where(own < 0, -1, start + own) for start, own in zip(starts[:-1], places, strict=True)])
