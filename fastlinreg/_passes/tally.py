"""The tally: the summary of any number of chunks, in double-double (see src_cython/passes/tally.pxi)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.layout import Layout, layout_of_array
from fastlinreg._data.matrix import DOUBLE_EPSILON, SCAN_VALUES
from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.driver import lender_for
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._types import Array, Data

_SQUARES_HELD = 8  # of features x width doubles: a pass's work, and the tallies being merged


class Tally(NamedTuple):
    """It is never changed, so it can be shared, and an interrupted merge spoils nothing."""

    x: Layout
    y: Layout
    values: Array
    # If known: until the columns' squares sum to this, further chunks' float64 moments are exact enough.
    allowance: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """An array that comes off the network need not be aligned, as kernels require. Bytes are copied instead."""
        return _from_bytes, (self.x, self.y, self.values.tobytes())

    @property
    def kernel(self) -> kernels.Tallies:
        return kernels.Tallies(self.x.columns, self.x.columns + self.y.columns)

    @property
    def fields(self) -> dict[str, Array]:
        return self.kernel.fields(self.values)

    @property
    def nobs(self) -> int:
        return self.kernel.count(self.values)

    @property
    def means(self) -> Array:
        fields = self.fields
        return np.asarray(np.ldexp(fields["means"][0], -fields["exponents"][:-1].astype(int)))

    def merged(self, other: Tally) -> Tally:
        x, y = self.x.joined(other.x, "X"), self.y.joined(other.y, "y")
        if self.x.is_float32 != other.x.is_float32 and not (self.nobs and other.nobs):
            x = x._replace(is_float32=(self if self.nobs else other).x.is_float32)  # no rows, so no say
        allowance = self.allowance if other.allowance is None else other.allowance
        return Tally(x, y, self.kernel.merged(self.values, other.values), allowance)

    def with_fields(self, **fields: Any) -> Tally:
        tally = self._replace(values=self.values.copy(), allowance=None)
        windows = tally.fields
        for name, value in fields.items():
            windows[name][...] = value
        return tally

    def selected(self, columns: Array, x: Layout, y: Layout) -> Tally:
        """Return the tally of those columns of [X y], with the features first. A place of -1 is a column of zeros."""
        features, width = x.columns, len(columns)
        if features == self.x.columns and np.array_equal(columns, np.arange(features + self.y.columns)):
            return self._replace(x=x, y=y)
        require_memory(8 * _SQUARES_HELD * width * features, (None, features))
        tally, old = empty_tally(x, y), self.fields
        new, known = tally.fields, columns >= 0
        for name in ("count", "log_weight", "weight"):
            new[name][...] = old[name]
        new["exponents"][:] = np.append(old["exponents"][columns] * known, old["exponents"][-1])
        new["precision"][:] = np.append(old["precision"], DOUBLE_EPSILON)[columns[:features]]
        new["means"][:] = np.where(known, old["means"][:, columns], 0)
        step, start = max(1, SCAN_VALUES // (features + 1)), 0
        for first in range(0, width, step):  # The places of all the products at once would outweigh the tally.
            one, other = (columns[own] for own in _packed_pairs(features, np.arange(first, min(first + step, width))))
            places = _packed_places(self.x.columns, one.clip(0), other.clip(0))
            new["products"][:, start : start + len(one)] = np.where(
                (one < 0) | (other < 0), 0, old["products"][:, places]
            )
            start += len(one)
        return tally

    def allowance_for(self, squares: Array) -> Array | None:
        """Return an allowance that covers these rows and a chunk with those squares, if there is one."""
        if self.nobs <= self.x.columns or len(squares) != len(self.means) or self.fields["exponents"].any():
            return None
        total = (own := self.kernel.squares(self.values)) + squares
        if self.allowance is not None and (total <= self.allowance).all():
            return self.allowance
        moments = self.replay(kernels.Pass(kernels.PassKind.MOMENTS, self.x.columns, len(own), True))
        allowance = own * self.kernel.headroom(moments, lender_for(self.x.columns))
        return allowance if (total <= allowance).all() else None

    def replay(self, request: kernels.Pass) -> Array:
        """Return the result that the pass would have on the rows."""
        rows = min(self.nobs, self.x.columns) if request.kind == kernels.PassKind.FACTOR else 1
        return in_double_double(rows, self.x.columns, lambda: self.kernel.replay(self.values, request))


def _packed_pairs(features: int, columns: Array) -> tuple[Array, Array]:
    """Return the two columns of each product that is kept for those: with the features before it, and its square."""
    lengths = np.minimum(columns, features) + 1
    stops, later = lengths.cumsum(), np.repeat(columns, lengths)
    earlier = np.arange(len(later)) - np.repeat(stops - lengths, lengths)
    earlier[stops - 1] = columns
    return earlier, later


def _packed_places(features: int, one: Array, other: Array) -> Array:
    """Return where the products of those columns are kept. Two different targets have none."""
    later = np.maximum(one, other)
    triangular = np.minimum(later, features)
    before = triangular * (triangular + 1) // 2 + (later - triangular) * (features + 1)
    return np.asarray(before + np.minimum(np.minimum(one, other), features))


def _from_bytes(x: Layout, y: Layout, values: bytes) -> Tally:
    return Tally(x, y, np.frombuffer(values).copy())


def in_double_double[T](rows: int, width: int, run: Callable[[], T]) -> T:
    """Do work that takes each product of two columns on that many rows, without holding up Ctrl-C."""
    return run_interruptibly(run) if rows * width * width > crossovers.BRIEF_TWOFOLD_PRODUCTS else run()


def empty_tally(x: Layout, y: Layout) -> Tally:
    return Tally(x, y, kernels.Tallies(x.columns, x.columns + y.columns).empty())


def small_tally(X: Data, y: Data, sample_weight: Data) -> Tally | None:
    """As `tally_of`, in one call. Return None unless the chunk is a few plain, finite rows that need no QR."""
    if (values := kernels.tally_small(X, y, sample_weight)) is None:
        return None
    return Tally(layout_of_array(X), layout_of_array(y), values)


def tally_of(rows: Rows, earlier: Tally | None = None) -> Tally:
    """Take the cheapest way that loses nothing: exact products, the moments, or QR. No rows need count.

    Given an `earlier` tally, the result need only be exact enough once it is merged with that.
    """
    x, y = rows.X.layout, rows.y.layout
    require_memory(8 * _SQUARES_HELD * rows.width * rows.features, rows.X.shape, rows.coding)
    if rows.X.has_level_passes:
        return rows.dummies.exact
    if not rows.count:
        return empty_tally(x, y)
    kernel, scale = kernels.Tallies(rows.features, rows.width), None
    moments = rows.run(kernels.Pass(kernels.PassKind.MOMENTS, rows.features, rows.width, True))
    if not kernel.in_range(moments):
        passes = Passes(rows, centered=True, moments=moments)
        if not passes.find_moments():
            return empty_tally(x, y)
        moments, scale = passes.moments, passes.scale
    summary = kernels.unpack_summary(moments, rows.features, rows.width)
    keeps_allowance = scale is None and rows.features >= crossovers.LEAST_ALLOWANCE_FEATURES
    if keeps_allowance and earlier is not None and (allowance := earlier.allowance_for(summary.squares)) is not None:
        return Tally(x, y, kernel.of_moments(moments, None), allowance)
    lender = lender_for(rows.features)
    if kernel.takes_exactly(rows.count):
        views = (view for _, view in rows.views(0, rows.count, dense=True))
        return Tally(
            x, y, in_double_double(rows.count, rows.width, lambda: kernel.of_rows(moments, scale, views, lender))
        )
    if (headroom := kernel.headroom(moments, lender)) >= 1:
        return Tally(x, y, kernel.of_moments(moments, scale), headroom * summary.squares if keeps_allowance else None)
    request = kernels.Pass(kernels.PassKind.FACTOR, rows.features, rows.width, True, scale, summary.means)
    root, leftover = kernels.unpack_triangle(rows.run(request), rows.features, rows.width)
    values = kernel.begin(moments, scale)
    root = with_leftover(root, np.sqrt(leftover))
    in_double_double(len(root), rows.width, lambda: kernel.add_root(values, root, 1.0, lender))
    return Tally(x, y, values)


def with_leftover(root: Array, residual_norms: Array) -> Array:
    """Return a root of [X y], with a last row for what X leaves of each target."""
    rows = np.zeros((len(root) + 1, root.shape[1]))
    rows[:-1], rows[-1, -len(residual_norms) :] = root, residual_norms
    return rows
