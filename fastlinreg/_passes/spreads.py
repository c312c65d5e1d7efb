"""Each column's mean and spread, in memory that is linear in the number of columns."""

from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._types import Array

_PILOT_ROWS = 256
_MOST_CANCELLATION = 1e4


class Spreads(NamedTuple):
    """Of the columns of [X y], each times its entry of `scale`. The weights are times the last entry."""

    nobs: int
    weight: float
    means: Array  # zeros, without an intercept
    units: Array  # root mean squares about the means; zero where that is only rounding
    scale: Array | None  # powers of two, if the data was out of range

    def unscaled(self) -> Spreads:
        """Return them in the caller's units."""
        if (scale := self.scale) is None:
            return self
        return Spreads(self.nobs, self.weight / scale[-1], self.means / scale[:-1], self.units / scale[:-1], None)


@np.errstate(all="ignore")
def spreads(rows: Rows, *, centered: bool) -> Spreads:
    """This is the pass that refuses bad values."""
    found = _spreads(rows, centered, None)
    magnitudes = np.append(np.hypot(found.means, found.units) ** 2, found.weight)
    unsafe = ~kernels.are_safe(magnitudes)
    if rows.sparse is not None and unsafe.any() and not rows.sparse.has_tiny_values:
        unsafe[: rows.features] &= magnitudes[: rows.features] != 0  # empty columns are common there
    if not np.count_nonzero(unsafe):
        return found
    extents = rows.run(kernels.Pass(kernels.PassKind.EXTENTS, rows.features, rows.width, centered))
    if not np.isfinite(extents).all():
        rows.refuse_bad_values()
    if not extents[-1]:
        rows.refuse_no_weight()
    if not extents[unsafe].any():
        return found
    return _spreads(rows, centered, kernels.scale_for(extents))


def _spreads(rows: Rows, centered: bool, scale: Array | None) -> Spreads:
    def sums_about(shift: Array, stop: int) -> tuple[int, float, Array, Array]:
        request = kernels.Pass(kernels.PassKind.SPREADS, rows.features, rows.width, centered, scale, shift)
        result = run_pass(request, rows, stop=stop)
        offsets, squares = result[2:].reshape(2, -1) / result[1]
        return int(result[0]), float(result[1]), offsets * centered, squares

    shift, precision = np.zeros((2, rows.width))
    precision[: rows.features] = DOUBLE_EPSILON  # a narrow dtype's smallest steps may be data
    if centered and rows.sparse is None:
        shift = sums_about(shift, min(rows.count, _PILOT_ROWS))[2]
        shift[~np.isfinite(shift)] = 0
    for _ in range(3):
        nobs, weight, offsets, squares = sums_about(shift, rows.count)
        shift, units = shift + offsets, np.sqrt(np.maximum(squares - offsets**2, 0))
        noise = kernels.noise_levels(precision, units, np.hypot(units, shift))
        if not np.count_nonzero(np.abs(offsets) > _MOST_CANCELLATION * (units + noise)):
            break
    return Spreads(nobs, weight, shift, np.where(units <= noise, 0, units), scale)
