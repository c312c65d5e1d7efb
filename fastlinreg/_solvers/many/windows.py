"""Where each rolling window starts, and how the weights of its rows decay."""

import functools
import sys
from typing import Any

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._data.parameters import check_integer
from fastlinreg._data.times import Timeline, check_positive, is_number
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import slices
from fastlinreg._types import Array, Data


class Windows:
    """Rows are taken group after group, and a row's *position* is its place in that order."""

    order: Array | slice = slice(None)
    unlabelled: Array | None = None
    length: int | None = None  # in rows
    earliest: Array | None = None  # for each row, the start of its group, or of its span of time
    ages: tuple[Array, Array] | None = None  # each row's decay is proportional to growth * 2 ** epoch

    def __init__(self, rows: Rows, window: Any, halflife: Any, times: Data, groups: Data) -> None:
        self.all_rows = self.count = rows.count
        self.bounds, self.expanding = np.array([0, rows.count]), window is None
        if groups is not None:
            numbered = Groups(groups, rows.count, allow_missing=rows.omit_nan)
            self.order, self.bounds = numbered.gather(numbered.labelled)
            self.count, self.earliest = int(self.bounds[-1]), self._group_starts()
            if self.count < rows.count:
                self.unlabelled = ~numbered.labelled[numbered.numbers]
        if times is not None:
            self._measure_in_time(Timeline(times, rows.count), window, halflife)
            return
        if window is not None:
            if isinstance(window, np.timedelta64) or not isinstance(window, int | np.integer):
                raise TypeError(f"window must be a number of rows, or None, not {window!r}. A duration needs times.")
            self.length = check_integer(window, "window", least=1)
        if halflife is not None:
            if not is_number(halflife):
                raise TypeError(f"halflife must be a number of rows, not {halflife!r}. A duration needs times.")
            self._decay(np.arange(self.count), float(check_positive(halflife, halflife, "halflife")), halflife)

    def _group_starts(self) -> Array:
        return np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def _measure_in_time(self, timeline: Timeline, window: Any, halflife: Any) -> None:
        if window is None and halflife is None:
            raise ValueError("times has no effect on an expanding window. Give window or halflife a span of time.")
        instants, starts = timeline.instants[self.order], self._group_starts()
        if (late := kernels.starts_by_time(instants, 1 if window is None else timeline.reach(window), starts)) >= 0:
            raise ValueError(
                f"times falls at row {self.original[late]}. Sort the rows by time, at least within each group."
            )
        if window is not None:
            self.earliest = starts
        if halflife is not None:
            self._decay(instants, timeline.halflife(halflife), halflife)

    def _decay(self, instants: Array, halflife: float, given: Any) -> None:
        self.ages = kernels.ages_by_time(instants, self._group_starts(), min(halflife, sys.float_info.max))
        if self.ages is None:
            raise ValueError(f"halflife is {given}, which is too short: the rows span more than 1e15 half-lives.")

    @functools.cached_property
    def original(self) -> Array:
        """The row at each position."""
        return np.arange(self.all_rows)[self.order]

    @functools.cached_property
    def positions(self) -> Array:
        positions = np.empty(self.all_rows, np.intp)
        positions[self.original] = np.arange(self.count)
        return positions

    def starts(self, first: int, stop: int) -> Array:
        """Return the first row of each window that ends at a row from `first` up to `stop`."""
        reach = min(self.length or stop, stop) - 1
        earliest = 0 if self.earliest is None else self.earliest[first:stop]
        return np.maximum(np.arange(first - reach, stop - reach), earliest)

    def rows_up_to(self, row: int, rows: Rows) -> Rows:
        """Return the window that ends at that row, with its weights decayed as the kernels do."""
        stop = self.positions[row] + 1
        span = slice(self.starts(stop - 1, stop)[0], stop)
        own = rows.pick(self.original[span])
        if self.ages is None:
            return own
        growth, epochs = (values[span] for values in self.ages)
        counting = own.counting()
        newest = (epochs if counting is None else epochs[counting]).max(initial=epochs[0])
        behind = np.minimum(epochs - min(epochs[-1], newest + kernels.IDLE_HALF_LIVES), 0)
        return Rows(own.X, own.y, own.weights_of() * growth / growth[-1] * np.exp2(behind), own.nan_policy)

    def unfilled(self, rows: Rows, columns: int) -> tuple[Array, Array]:
        """Return the targets and last rows of the windows that have a value, but start before the target's first.

        Only y's first `columns` are read.
        """
        if not self.count:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        starts, stops = self.bounds[:-1], self.bounds[1:]
        late = np.isnan(rows.y.dense(self.original[starts], slice(columns)))
        firsts = np.where(late, stops[:, None], starts[:, None])
        for part in slices(0, self.count, columns):
            if not (firsts[stops > part.start] > part.start).any():
                break
            values = rows.y.dense(part if isinstance(self.order, slice) else self.order[part], slice(columns))
            present = ~np.isnan(values)
            # A late first value follows a gap, so the other values need no look.
            present[1:] &= ~present[:-1]
            positions, targets = np.divmod(np.flatnonzero(present), columns)
            positions += part.start
            np.minimum.at(firsts, (np.searchsorted(stops, positions, "right"), targets), positions)
        groups, targets = np.nonzero(late)
        firsts = firsts[groups, targets]
        sizes = np.minimum(stops[groups] - firsts, (self.length or 1) - 1)
        positions = np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
        return np.repeat(targets, sizes), self.original[positions]
