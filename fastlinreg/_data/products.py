"""Columns that are products of numbers and of categories' dummies or contrasts, and that are never all written out.

Each can be computed a slice of rows at a time. If they are mostly zeros, their nonzeros are listed instead.
"""

import functools
import math
from typing import Any

import numpy as np

from fastlinreg._types import Array


class LevelColumns:
    """The columns that stand for one category."""

    def __init__(self, codes: Array, levels: int, width: int, contrasts: Any) -> None:
        """`codes` has each row's level, or -1 for a gap. `contrasts` is (levels, width), or its three CSC arrays.

        Without contrasts, the columns are the dummies of the last levels.
        """
        if isinstance(contrasts, tuple):
            import scipy.sparse

            contrasts = scipy.sparse.csc_array(contrasts, shape=(levels, width))
        self.codes, self.levels, self.width, self.contrasts = codes, levels, width, contrasts

    def column(self, place: int, rows: slice | Array) -> Array:
        if self.contrasts is None:
            return np.asarray(self.codes[rows] == self.levels - self.width + place)
        own = self.contrasts[:, place]
        return np.asarray((own if isinstance(own, np.ndarray) else own.toarray()).take(self.codes[rows]))

    def entries(self, rows: Array) -> tuple[Array, Array, Array | None]:
        """Return, for each nonzero in those rows, its place among them, its column, and its value unless all are 1."""
        if self.contrasts is None:
            columns = self.codes[rows] - (self.levels - self.width)
            return (found := np.flatnonzero(columns >= 0)), columns[found], None
        import scipy.sparse  # slow to import, and needless until now

        own = scipy.sparse.csr_array(self.contrasts)[self.codes[rows]].tocoo()
        return own.row, own.col, own.data


class Products:
    """Some numbers times each choice of one column from each category. The last category's varies fastest."""

    def __init__(self, numbers: list[Array], categories: list[LevelColumns]) -> None:
        self.categories, self.width = categories, math.prod(own.width for own in categories)
        self.has_contrasts = any(own.contrasts is not None for own in categories)
        self.are_dummies = not (numbers or self.has_contrasts)
        gaps = [np.where(own.codes < 0, np.nan, 1) for own in categories if own.codes.min(initial=0) < 0]
        self._scale = _product(numbers + gaps) if numbers or gaps else None

    def column(self, place: int, rows: slice | Array = slice(None)) -> Array:
        factors = [] if self._scale is None else [self._scale[rows]]
        for own in reversed(self.categories):
            place, within = divmod(place, own.width)
            factors.append(own.column(within, rows))
        return _product(factors)

    def unwritten(self) -> list[Array | Product]:
        """Return the columns. Only the first is written out, so that a pass over the numbers finds the bad rows.

        An infinite number gives NaN there, as it does in every column whose dummy is zero.
        """
        first = self.column(0)
        return [np.where(np.isinf(first), np.nan, first), *(Product(self, k) for k in range(1, self.width))]

    @functools.cached_property
    def entries_per_row(self) -> float:
        """The mean number of nonzeros. Dummies are taken to have one."""
        each = [
            (own.contrasts != 0).sum(axis=1).take(own.codes) for own in self.categories if own.contrasts is not None
        ]
        return float(_product(each).sum() / max(1, len(each[0]))) if each else 1.0

    def entries(self) -> tuple[Array, Array, Array]:
        """Return the rows, places and values of the nonzeros. A row with a missing or infinite value has none."""
        scale = np.ones(len(self.categories[0].codes)) if self._scale is None else self._scale
        rows = np.flatnonzero(np.isfinite(scale))
        places, values = np.zeros(len(rows), np.intp), scale[rows]
        for own in self.categories:
            found, columns, factors = own.entries(rows)
            rows, places = rows[found], places[found] * own.width + columns
            values = values[found] if factors is None else _product([values[found], factors])
        return rows, places, values


class Product:
    """One of those columns, in a frame of our own."""

    __slots__ = ("place", "products")

    def __init__(self, products: Products, place: int) -> None:
        self.products, self.place = products, place

    def read(self, rows: slice | Array) -> Array:
        return self.products.column(self.place, rows)


@np.errstate(all="ignore")
def _product(factors: list[Array]) -> Array:
    return np.asarray(functools.reduce(functools.partial(np.multiply, dtype=np.float64), factors), np.float64)
