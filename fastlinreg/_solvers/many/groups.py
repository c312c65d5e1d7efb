"""Summing each group's rows for the lanes, and giving the doubtful groups the whole decision."""

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order, reduce_in_order, thread_count
from fastlinreg._solvers.many.batch import Batch, Deferred, cost_of, is_large, read_records
from fastlinreg._types import Array

_FREE_SUMS_VALUES = 1 << 21  # the threads' sums may take this many values, or twice the data's if that is more
_PRODUCTS_PER_VALUE = 100  # converts the cost of a fit to the units of `crossovers.GROUP_TASK_VALUES`


def _tasks_of(sizes: Array) -> Array:
    """Return the bounds of runs of groups that each add up to about `crossovers.GROUP_TASK_VALUES`."""
    ends, step = np.cumsum(sizes), crossovers.GROUP_TASK_VALUES
    if ends[-1] <= step:
        return np.array([0, len(sizes)])
    return np.unique(np.r_[0, np.searchsorted(ends, np.arange(0, ends[-1], step), "right"), len(sizes)])


class GroupSolver:
    def __init__(self, batch: Batch, rows: Rows, groups: Groups) -> None:
        self.batch, self.kernel, self.rank = batch, batch.kernel, batch.results.rank
        self.rows, self.groups, self.count = rows, groups, len(groups.places)

    def solve(self) -> Deferred | None:
        rows, groups = self.rows, self.groups
        narrow, short = rows.width <= kernels.LANE_WIDTH, rows.count <= crossovers.MOST_SUMMED_ROWS * self.count
        copies = max(_FREE_SUMS_VALUES, 2 * rows.count * rows.width) // (self.count * self.kernel.sums_size)
        if narrow and copies and (not groups.in_runs or rows.count * rows.width < crossovers.GROUP_TASK_VALUES):
            self._sum_in_place(copies)
        elif narrow and short:
            self._sum_runs()
        else:
            self.rank.fill(kernels.Unfinished.DOUBTFUL)
        self.rank[len(groups.labels) :] = 0  # groups with a missing label need no fit, so they are never doubtful
        if np.count_nonzero(doubtful := self.rank[groups.places] == kernels.Unfinished.DOUBTFUL):
            return self._solve_runs(doubtful)
        return None

    def _shifts(self, numbers: slice) -> Array:
        """Each group is summed about its first row. If that is a poor choice, the lanes' bound shows it."""
        first_rows = self.groups.first_rows[numbers]
        shifts = read_records(self.batch, self.rows.pick(first_rows), 0, len(first_rows))[0]
        if not self.batch.centered:
            shifts.fill(0)
        return shifts

    def _sum(self, rows: Rows, numbers: Array, part: slice, groups: slice, shifts: Array) -> Array:
        """Return the sums of that part of the rows, which all belong to those groups."""
        sums = self.kernel.new_sums(groups.stop - groups.start)
        for some, view in rows.views(part.start, part.stop, dense=True):
            if not self.kernel.sum_groups(sums, shifts, groups.start, view, numbers[some]):
                self.rows.refuse_bad_values()
        return sums

    def _sum_in_place(self, most_copies: int) -> None:
        """Read rows in any order. Each task has sums for all the groups; more tasks mean less rounding in each."""
        rows, everyone = self.rows, slice(0, self.count)
        shifts, values, step = self._shifts(everyone), rows.count * rows.width, crossovers.GROUP_TASK_VALUES
        threads = min(most_copies, 1 + values // step, thread_count()) if values > step else 1
        most_tasks = min(values // step, rows.count // (crossovers.LEAST_TASK_ROWS_PER_GROUP * self.count))
        tasks = threads * max(1, most_tasks // threads)

        def run(task: int) -> Array:
            part = slice(rows.count * task // tasks, rows.count * (task + 1) // tasks)
            return self._sum(rows, self.groups.numbers, part, everyone, shifts)

        sums = reduce_in_order(tasks, threads, run, lambda total, more: np.add(total, more, out=total))
        self.kernel.solve_groups(sums, shifts, self.groups.places, rows.count // tasks + 1, tasks)

    def _sum_runs(self) -> None:
        """Read short groups one after another, so that each task needs sums only for its own groups."""
        order, bounds = self.groups.gather(np.ones(self.count, bool))
        rows, numbers = self.rows.pick(order), self.groups.numbers[order]
        tasks = _tasks_of(self.groups.sizes * rows.width + self.kernel.sums_size).tolist()

        def run(task: int) -> None:
            groups = slice(tasks[task], tasks[task + 1])
            shifts = self._shifts(groups)
            sums = self._sum(rows, numbers, slice(bounds[groups.start], bounds[groups.stop]), groups, shifts)
            self.kernel.solve_groups(sums, shifts, self.groups.places[groups], rows.count, 1)

        map_in_order(run, len(tasks) - 1)

    def _solve_runs(self, chosen: Array) -> Deferred | None:
        """Give the whole decision to each group that the mask chooses. The mask is indexed by the groups' numbers."""
        groups, shape = self.groups, (self.rows.features, self.rows.targets)
        large = chosen & is_large(groups.sizes, *shape)
        self.rank[groups.places[large]] = kernels.Unfinished.DEFERRED
        if (chosen := chosen & ~large).any():
            order, bounds = groups.gather(chosen)
            rows, places = self.rows.pick(order), groups.places[chosen]
            tasks = _tasks_of(cost_of(groups.sizes[chosen], *shape) / _PRODUCTS_PER_VALUE).tolist()

            def run(task: int) -> None:
                runs = bounds[tasks[task] : tasks[task + 1] + 1]
                view = rows.view(slice(runs[0], runs[-1]))
                self.kernel.solve_runs(view, runs - runs[0], places[tasks[task] : tasks[task + 1]])

            map_in_order(run, len(tasks) - 1)
        deferred = self.rank[groups.places] == kernels.Unfinished.DEFERRED
        return self._deferred(deferred) if deferred.any() else None

    def _deferred(self, chosen: Array) -> Deferred:
        order, bounds = self.groups.gather(chosen)
        runs = dict(
            zip(self.groups.places[chosen].tolist(), map(slice, bounds[:-1], bounds[1:], strict=True), strict=True)
        )

        def rows_of(place: int) -> Rows:
            return self.rows.pick(runs[place] if isinstance(order, slice) else order[runs[place]])

        def name_of(place: int) -> str:
            self.rows.refuse_bad_values()  # a bad value is reported first, by its row in the whole input
            return f"group {self.groups.labels[[place]].tolist()[0]!r}"

        return Deferred(rows_of, name_of)
