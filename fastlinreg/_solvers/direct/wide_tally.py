"""Least squares on a tally of far fewer rows than columns, such as a stream's first chunk.

The primal form would factor a matrix of order `features`, nearly all of it null space. The tally's root has only a
row for each row of data, and is the same problem, so the dual form solves that instead.
"""

from dataclasses import replace

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tally import Tally, in_double_double
from fastlinreg._solvers.direct.dual import Dual

_CLEAR_PIVOT = 1e3  # times its column's rounding; below this, the primal form must judge the rank


@np.errstate(all="ignore")
def solve_wide_tally(tally: Tally, *, centered: bool) -> Solution | None:
    """Return None if the rank is in doubt, or the columns had to be rescaled."""
    fields, features = tally.fields, tally.x.columns
    weight = float(fields["weight"][0, 0])
    root, basis = in_double_double(tally.nobs, features, lambda: tally.kernel.root(tally.values, centered))
    root /= np.sqrt(weight)
    means, spreads = tally.means * centered, np.linalg.norm(root, axis=0)
    levels = np.hypot(spreads, means)

    # As in the primal form, wide data is taken as exact whatever its dtype.
    noise = kernels.noise_levels(np.full(features, DOUBLE_EPSILON), spreads[:features], levels[:features])
    pivots = root[np.arange(len(basis)), basis]
    rank = int(np.count_nonzero(np.minimum.accumulate(pivots > noise[basis])))
    basis = basis[:rank]
    if fields["exponents"].any() or not rank or (pivots[:rank] < _CLEAR_PIVOT * noise[basis]).any():
        return None
    if (np.linalg.norm(root[rank:, :features], axis=0) > noise).any():
        return None
    A, b = root[:rank, :features] * (spreads[:features] > noise), root[:rank, features:]
    A[:, basis] = np.triu(A[:, basis])
    solution = Dual(Rows(A, b), centered=False, needs_factor=False).solve(0.0, np.arange(tally.y.columns))
    if solution.rank < rank:
        return None

    residual_rms = np.linalg.norm(root[rank:, features:], axis=0) * (tally.nobs > rank + centered)
    x_means, y_means, y_rms = means[:features], means[features:], spreads[features:]
    intercept = y_means - solution.coef @ x_means
    log_weight = float(fields["log_weight"][0])
    return replace(
        solution,
        intercept=intercept,
        rss=residual_rms**2 * weight,
        nobs=tally.nobs,
        record=Factor(A, basis, b.T.copy(), x_means, y_means, y_rms, residual_rms, weight, log_weight, centered),
        may_round=kernels.may_round(solution.coef, intercept, levels[:features], y_means, y_rms, residual_rms),
    )
