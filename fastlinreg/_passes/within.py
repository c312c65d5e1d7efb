"""Sums of rows by level, and rows that have their levels' effects taken out as they are read."""

from collections.abc import Callable, Iterator

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import reduce_rows
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Absorbed
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._types import Array

_TABLES_HELD = 4  # the sums, a task's own, the effects, and their correction


def reduce_by_level(rows: Rows, levels: kernels.Levels, add: Callable[[Array, slice, kernels.View], object]) -> Array:
    """Return a table with a row for each level, to which `add` has added each view of the rows."""
    count, width = int(levels.starts[-1]), kernels.table_width(rows.width)
    require_memory(8 * _TABLES_HELD * count * width, rows.X.shape, rows.coding)

    def run(start: int, stop: int) -> Array:
        table = levels.empty_table(rows.width)
        for part, view in rows.views(start, stop, dense=True):
            add(table, part, view)
        return table

    cost, least_rows = crossovers.LEVEL_SUM_COST * len(levels.starts) * width, max(crossovers.LEAST_TASK_ROWS, count)
    return reduce_rows(
        rows.count, cost, run, lambda table, other: np.add(table, other, out=table), 8 * count * width, least_rows
    )


def level_sums(rows: Rows, levels: kernels.Levels, shift: Array) -> Array:
    """Each level's row has its weight, and then its weighted sum of each shifted column of [X y]."""
    return reduce_by_level(rows, levels, lambda table, part, view: levels.add_sums(table, view, part.start, shift))


class Effects:
    """Each level's effect on each column of [X y], in a table like that of the sums."""

    def __init__(self, numbers: list[Array], sizes: list[int], width: int) -> None:
        self.numbers, self.sizes, self.levels = numbers, sizes, kernels.Levels(numbers, sizes)
        self.table = self.levels.empty_table(width)
        self.kept = np.ones(width)  # zero for a column of which the effects leave only rounding

    def with_corrections(self) -> Effects:
        """Return the same effects, followed in the table by zeros that are added to them in double-double."""
        longer = Effects(2 * self.numbers, 2 * self.sizes, len(self.kept))
        longer.table[: len(self.table)] = self.table
        return longer

    def taken_from(self, parts: list[Array], rows: slice | Array, first_column: int) -> Array:
        view = kernels.View(parts, None, np.zeros(0))
        levels = (
            self.levels if isinstance(rows, slice) else kernels.Levels([own[rows] for own in self.numbers], self.sizes)
        )
        width = sum(part.size // len(part) for part in parts)
        first_row = rows.indices(len(self.numbers[0]))[0] if isinstance(rows, slice) else 0
        return levels.subtract(self.table, 1 + first_column, view, first_row, self.kept[first_column:][:width])


class WithinMatrix(Matrix):
    """X or y, less its effects."""

    is_float32 = False

    def __init__(self, whole: Matrix, effects: Effects, first_column: int, precision: Array) -> None:
        self.whole, self.effects, self.first_column, self._precision = whole, effects, first_column, precision
        self.name, self.shape, self.is_vector, self.least_slice = (
            whole.name,
            whole.shape,
            whole.is_vector,
            whole.least_slice,
        )
        self.column_names, self.names, self.labels = whole.column_names, whole.names, whole.labels

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        parts = self.whole.read(rows, columns)
        if not parts[0].size:
            return parts
        return [self.effects.taken_from(parts, rows, self.first_column + columns.indices(self.shape[1])[0])]


class WithinRows(Rows):
    """Their means are zero, so they are fitted with no intercept, and one moments result serves every request."""

    def __init__(self, whole: Rows, effects: Effects, precision: Array, absorbed: Absorbed) -> None:
        X = WithinMatrix(whole.X, effects, 0, precision)
        y = WithinMatrix(whole.y, effects, whole.features, whole.y.precision)
        super().__init__(X, y, whole.weights, whole.nan_policy, clusters=whole.clusters)
        self.whole, self.effects, self.absorbed = whole, effects, absorbed
        self._moments: Array | None = None

    @property
    def gains_by_float32(self) -> bool:
        return False

    def view(self, rows: slice, sparse: object = None) -> kernels.View:
        within = self.effects.taken_from(self.whole.X.read(rows) + self.whole.y.read(rows), rows, 0)
        weights = None if self.weights is None else self.weights.dense(rows)[:, 0]
        # The float64 gradient pass needs X and y as parts of their own.
        parts = [part for part in (within[:, : self.features], within[:, self.features :]) if part.shape[1]]
        return kernels.View(parts, weights, self.X.precision, omit_nan=self.omit_nan)

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        step = crossovers.SLICE_VALUES // crossovers.WITHIN_SLICE_VALUES
        return ((rows, self.view(rows)) for rows in slices(start, stop, step * self.width))

    def run(self, request: kernels.Pass) -> Array:
        if request.kind != kernels.PassKind.MOMENTS or request.scale is not None:
            return super().run(request)
        if self._moments is None:
            self._moments = super().run(kernels.Pass(request.kind, self.features, self.width, False))
        return self._moments

    def refuse_bad_values(self) -> None:
        self.whole.refuse_bad_values()
