"""Cutting what is in memory into views that kernels can read."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._kernels import kernels
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

if TYPE_CHECKING:
    from fastlinreg._data.sparse import SparseMatrix


class Viewable:
    """Rows that a pass can read in memory."""

    count: int

    @property
    def sparse_cost(self) -> float | None:
        """The cost of a row's moments, in dense products; None if the views are dense."""
        return None

    @abstractmethod
    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        """Cover those rows with views, each with the rows that it holds."""

    def screened_views(self, start: int, stop: int) -> Iterator[tuple[slice, kernels.View]]:
        """As dense `views`, of which any columns can be read alone: a row to omit shows by its weight."""
        return self.views(start, stop, dense=True)


def slices(
    start: int, stop: int, width: int, *, whole: bool = False, least: int = crossovers.LEAST_SLICE_ROWS
) -> Iterator[slice]:
    """Cut a range of rows into slices that are small enough to convert."""
    step = max(1, stop - start) if whole else max(least, crossovers.SLICE_VALUES // max(1, width))
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


class MatrixRows(Viewable):
    """X alone."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.count = X, X.shape[0]

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        for rows in slices(start, stop, self.X.shape[1], whole=self.X.in_place, least=self.X.least_slice):
            yield rows, kernels.View(self.X.read(rows), None, self.X.precision)


class Transposed(MatrixRows):
    """Some rows of X, transposed, so that a pass runs over the features."""

    def __init__(self, X: Matrix, kept: Array | slice) -> None:
        self.X, self.kept, self.count = X, kept, X.shape[1]

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        whole = isinstance(self.X, ArrayMatrix) and self.X.in_place and isinstance(self.kept, slice)
        for rows in slices(start, stop, self.X.shape[0], whole=whole):
            part = self.X.dense(columns=rows)[self.kept].T
            yield rows, kernels.View([part], None, np.zeros(part.shape[1]))


class SparseTransposed(Transposed):
    """As `Transposed`, but the zeros are filled in only for a pass that needs that."""

    def __init__(self, X: SparseMatrix, kept: Array | slice) -> None:
        super().__init__(X, kept)
        self.transposed = X.transposed(kept)

    @property
    def sparse_cost(self) -> float | None:
        return sparse_cost(self.transposed, 0)

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        if dense or self.sparse_cost is None:
            yield from super().views(start, stop, dense=True)
        else:
            rows, no_targets, precision = slice(start, stop), np.empty((stop - start, 0)), self.transposed.precision
            yield rows, kernels.View([no_targets], None, precision, sparse=self.transposed.compressed(rows))


def sparse_cost(X: SparseMatrix, targets: int, *, transposed: bool = False) -> float | None:
    pairs, width = (X.pairs_per_column, X.shape[0]) if transposed else (X.pairs_per_row, X.shape[1])
    cost = crossovers.SPARSE_PAIR_COST * (pairs + targets + 8)  # 8: for the row itself
    has_own_passes = X.has_level_passes and not transposed
    return cost if has_own_passes or cost < width * (width + crossovers.FILL_COST) else None
