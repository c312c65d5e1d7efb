"""Rounding an answer for float32 X to float32, where that is harmless (see src_cython/solve/single.pxi).

The direct solves judge that in the kernels. The other models ask here.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.spreads import spreads
from fastlinreg._types import Array

_MOST_PASSES = 8  # for residuals, one for each target; an answer that needs more stays float64


class Sizes(NamedTuple):
    """Of the columns of [X y]."""

    means: Array
    units: Array
    weight_sum: float


def sizes_in(moments: Correlations) -> Sizes:
    means, units = (
        np.concatenate([moments.x_means, moments.y_means]),
        np.concatenate([moments.x_units, moments.y_units]),
    )
    return Sizes(means, units, moments.weight_sum)


def _measure(rows: Source) -> Sizes:
    if not isinstance(rows, Rows):
        return sizes_in(correlations(rows, centered=True))
    found = spreads(rows, centered=True).unscaled()
    return Sizes(found.means, found.units, found.weight)


def _residual_rms(rows: Source, target: int, coef: Array, intercept: float, weight_sum: float) -> float:
    shift, direction = np.zeros((2, rows.width))
    direction[: rows.features], direction[rows.features + target] = -coef, 1
    shift[rows.features + target] = intercept
    request = kernels.Pass(kernels.PassKind.PRODUCT, rows.features, rows.width, False, None, shift, fits=direction)
    return float(np.nan_to_num(np.sqrt(rows.run(request)[-1] / weight_sum), posinf=0))


def may_round(rows: Source, coef: Array, intercept: Any, sizes: Sizes | None = None) -> bool:
    """Each target may have a path of answers, whose last fits best. Without `sizes`, this takes a pass for them."""
    if not rows.X.is_float32:
        return False
    features, intercepts = rows.features, np.reshape(intercept, (rows.targets, -1))
    paths = np.reshape(coef, (*intercepts.shape, features))
    with np.errstate(all="ignore"):
        means, units, weight_sum = sizes or _measure(rows)
        x_rms, y_means, y_units = np.hypot(means, units)[:features], means[features:], units[features:]

        def passes(t: int, residual_rms: float) -> bool:
            return kernels.may_round(paths[t], intercepts[t], x_rms, y_means[t], y_units[t], residual_rms)

        if paths.shape[1] == 1 and kernels.may_round(paths[:, 0], intercepts[:, 0], x_rms, y_means, y_units, 0.0):
            return True
        doubtful = [t for t in range(rows.targets) if not passes(t, 0.0)]
        if len(doubtful) > _MOST_PASSES * (isinstance(rows, Rows) and not isinstance(rows.X, OperatorMatrix)):
            return False
        return all(passes(t, _residual_rms(rows, t, paths[t, -1], intercepts[t, -1], weight_sum)) for t in doubtful)


def rounding_judge(rows: Source) -> Callable[[Array, Any], bool]:
    """Return `may_round` for any number of answers on these rows, which are measured at most once."""
    sizes = functools.cache(np.errstate(all="ignore")(lambda: _measure(rows)))
    return lambda coef, intercept: rows.X.is_float32 and may_round(rows, coef, intercept, sizes())


def in_float32(coef: Array, intercept: Any) -> tuple[Array, Any]:
    """Round an answer that `may_round`. One that is out of float32's range is returned as it is."""
    with np.errstate(all="raise"), contextlib.suppress(FloatingPointError):
        return coef.astype(np.float32), np.asarray(intercept).astype(np.float32)[()]
    return coef, intercept
