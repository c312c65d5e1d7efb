"""Reading a frame whose text and category columns are sets of levels."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from fastlinreg._data.census import Census, census_of
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.dictionary import Dictionary, dictionary_of
from fastlinreg._data.frame import Columns, frame_columns, one_array
from fastlinreg._data.labels import Groups, as_labels
from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.products import Product, Products
from fastlinreg._data.refusals import gaps_by_column, refuse_many_gaps
from fastlinreg._data.text import are_blank, refuse_identifiers, refuse_lookalikes, refuse_numbers_as_text
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._data.coded import CodedMatrix


class Category:
    """One column's rows, numbered by their labels."""

    def __init__(self, column: Data, count: int, what: str, *, sort: bool) -> None:
        self.given = column = column if isinstance(column, Dictionary) else dictionary_of(column) or column
        self.what, self.is_text = what, isinstance(column, Dictionary) and column.is_text
        self.groups = groups = Groups(column, count, allow_missing=True, sort=sort, name=what)
        if isinstance(column, Dictionary) and not groups.labelled.all():  # A gap would turn integers into floats.
            groups.labels = as_labels(column.take(groups.first_rows[groups.in_order]))
        if self.is_text and (blank := are_blank(groups.labels)).any():
            groups.unlabel(blank)

    def refuse_gaps(self, advice: str) -> None:
        if (gaps := self.groups.gaps) is not None:
            more = np.count_nonzero(gaps) - 1
            others, those = (f", or in {more} more", "those rows") if more else ("", "that row")
            raise ValueError(
                f"{self.what} has no value at row {gaps.argmax()}{others}. Fill in or drop {those}{advice}."
            )

    def levels_of(self, counted: Array | None) -> Array:
        """Return the labels, in order, that the rows which count have."""
        groups = self.groups
        sizes = groups.sizes if counted is None else np.bincount(groups.numbers[counted], minlength=len(groups.sizes))
        return np.asarray(groups.labels[sizes[groups.in_order] > 0])

    def refuse_stray_text(self) -> None:
        groups = self.groups
        if self.is_text:
            sizes, first_rows = groups.sizes[groups.in_order], groups.first_rows[groups.in_order]
            refuse_numbers_as_text(groups.labels, sizes, first_rows, self.what)
            refuse_lookalikes(groups.labels, self.what)

    def refuse_identifiers(self) -> None:
        groups = self.groups
        if self.is_text:
            refuse_identifiers(groups.labels, int(groups.sizes[groups.in_order].sum()), self.what)


def categories_of(columns: list[Data], count: int, whats: list[str], *, sort: bool = True) -> list[Category]:
    if not columns:
        return []
    on_pool = count >= crossovers.LEAST_POOL_LABELS
    return map_in_order(lambda k: Category(columns[k], count, whats[k], sort=sort), len(columns), in_parallel=on_pool)


def gaps_in(categories: Iterable[Category]) -> Array | None:
    """Return whether each row lacks a level, if any does."""
    each = [gaps for category in categories if (gaps := category.groups.gaps) is not None]
    return functools.reduce(np.logical_or, each) if each else None


def _listed_products(columns: Columns, categories: int, *, alike: bool = False) -> dict[Products, Array]:
    """Return the products that are best read by their nonzeros, and the position of each of their columns, or -1.

    How sparse contrasts are depends on the rows, so they are left out if every partition must be read `alike`.
    """
    found: dict[Products, Array] = {}
    for position, column in enumerate(columns.each):
        if type(column) is Product and not (alike and column.products.has_contrasts):
            if column.products not in found:
                found[column.products] = np.full(column.products.width, -1)
            found[column.products][column.place] = position
    if not found:
        return found
    sparse = [own for own in found if not own.are_dummies and own.entries_per_row <= crossovers.MOST_LISTED_ENTRIES]
    dummies = [own for own in found if own.are_dummies]
    # Dummies have passes of their own, beside dense numbers. Any other nonzeros make the whole of X a sparse matrix.
    dense = len(columns.each) - categories - sum(own.width - 1 for own in dummies)
    entries = dense + categories + len(dummies) + sum(own.entries_per_row - (own.width - 1) for own in sparse)
    pays = crossovers.SPARSE_PAIR_COST * entries**2 < dense * (dense + crossovers.PRODUCT_FILL_COST)
    return {own: found[own] for own in dummies + sparse * pays}


class MixedFrame:
    """A frame's numbers, its categories by their positions, and the products that are read by their nonzeros."""

    def __init__(self, columns: Columns, found: dict[int, Data], name: str, *, alike: bool = False) -> None:
        self.column_names, self.width = tuple(columns.labels or ()), len(columns.each)
        self._products = _listed_products(columns, len(found), alike=alike)
        apart = set(found).union(*(positions.tolist() for positions in self._products.values()))
        self._number_positions = [j for j in range(self.width) if j not in apart]
        self.numbers = columns.matrix(name, self._number_positions)
        whats, self._given = [columns.describe(j, name) for j in found], columns.each
        self.categories = dict(zip(found, categories_of(list(found.values()), columns.length, whats), strict=True))

    def coding(self, counted: Array | None, bases: Bases) -> Coding:
        levels = tuple(
            self.categories[j].levels_of(counted) if j in self.categories else None for j in range(self.width)
        )
        return Coding(self.column_names or None, levels, bases.for_columns(levels))

    def refuse_many_gaps(self) -> None:
        """Explain why no row is left. Empty cells of text may have been meant as a level."""
        counts = {own.what: int(own.groups.sizes[~own.groups.labelled].sum()) for own in self.categories.values()}
        cure = 'fill their empty cells: those of text with a level of their own, such as "none"'
        refuse_many_gaps(self.numbers.shape[0], counts | gaps_by_column(self.numbers), cure)

    def censuses(self, coding: Coding) -> tuple[Census | None, ...]:
        """`coding` is the frame's own."""
        found = {
            j: census_of(own.groups, self._given[j], coding.categories[j], own.what, is_text=own.is_text)
            for j, own in self.categories.items()
        }
        return tuple(map(found.get, range(self.width)))

    def coded(self, coding: Coding, *, refuse_unseen: bool, cure: str = "") -> CodedMatrix:
        """Unless they are refused, with that `cure`, levels that the coding lacks get no term."""
        import scipy.sparse  # slow to import, and needless until now

        from fastlinreg._data.coded import NO_LEVEL, NO_TERM, CodedMatrix

        terms, starts = [], coding.starts
        for position, levels in coding.categories.items():
            category, base = self.categories[position], coding.has_base[position]
            try:
                places = category.groups.places_among(levels, f"{category.what} has a level" if refuse_unseen else None)
            except ValueError as error:
                raise ValueError(f"{error}{cure}") from None
            own = np.where(places >= base, starts[position] + places - base, NO_TERM)
            terms.append(np.where(category.groups.labelled, own, NO_LEVEL))
        numbers = [self.categories[position].groups.numbers for position in coding.categories]
        count, listed = self.numbers.shape[0], None
        for products, positions in self._products.items():
            (rows, places, values), own = products.entries(), np.where(positions < 0, NO_TERM, starts[positions])
            if products.are_dummies:  # Their combinations of levels are the levels of one more category.
                numbers.append(np.full(count, products.width, np.int32))
                numbers[-1][rows] = places
                terms.append(np.append(own, NO_TERM))
                continue
            kept = (columns := own[places]) != NO_TERM
            shape, index = (count, int(starts[-1])), scipy.sparse.get_index_dtype(maxval=max(count, starts[-1]))
            more = scipy.sparse.csr_array(
                (values[kept], (rows[kept].astype(index), columns[kept].astype(index))), shape
            )
            listed = more if listed is None else listed + more
        return CodedMatrix(self.numbers, starts[self._number_positions], numbers, terms, coding, listed)


def as_design(X: Data) -> Matrix | MixedFrame:
    """As `as_matrix`, but a frame may have categories."""
    if type(X) is np.ndarray:
        return as_matrix(X, "X")
    if (whole := one_array(X, "X")) is not None:
        return whole
    if (columns := frame_columns(X)) is None:
        return as_matrix(X, "X")
    found = {j: coded for j, column in enumerate(columns.each) if (coded := dictionary_of(column)) is not None}
    return MixedFrame(columns, found, "X") if found or _listed_products(columns, 0) else columns.matrix("X")


def frame_for(coding: Coding, X: Data, *, alike: bool = False) -> MixedFrame:
    """Read new rows with a fit's columns. Their categories may be in any dtype that holds the same labels."""
    if (columns := frame_columns(X)) is None:
        raise TypeError(f"The fit has categories, so X must be a data frame with its columns, not {type(X).__name__}.")
    given = Layout.named(len(columns.each), columns.labels)
    coding.layout.check(given, "X", "the fit", "has", ": X[list(fit.feature_names)]")
    return MixedFrame(columns, {j: columns.each[j] for j in coding.categories}, "X", alike=alike)


def coded_as(coding: Coding, X: Data, *, allow_missing: bool = False, advice: str = "", cure: str = "") -> Matrix:
    """Return new rows as a fit's terms. `advice` is for a missing label, and `cure` for a new one."""
    if isinstance(X, Matrix) and X.coding is not None:
        return X
    frame = frame_for(coding, X)
    for category in () if allow_missing else frame.categories.values():
        category.refuse_gaps(advice)
    return frame.coded(coding, refuse_unseen=True, cure=cure)
