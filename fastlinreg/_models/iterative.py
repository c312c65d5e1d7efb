"""Least squares and ridge without a Gram matrix, and when to choose that."""

import numpy as np

from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.rows import Rows
from fastlinreg._results.convergence import warn_not_converged
from fastlinreg._results.fit import IterativeFit
from fastlinreg._runtime.memory import PHYSICAL_BYTES, require_memory
from fastlinreg._solvers.bounded import BoundedIteration
from fastlinreg._solvers.krylov import Iteration, Method
from fastlinreg._solvers.operator import normal_operator
from fastlinreg._solvers.products import times
from fastlinreg._summary.primal import SQUARES_HELD
from fastlinreg._summary.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array

# For sparse X. Least squares stays direct for longer, as it then has its rank and its factor, and CG would
# need further solves for the null space. See docs/solvers.md.
_MOST_DIRECT_RIDGE_FEATURES = 1000
_MOST_DIRECT_OLS_FEATURES = 4000
_MOST_DUAL_WORK = 1e10  # rows^2 x features
_VECTORS_HELD = 24


def needs_iteration(rows: Rows, *, penalised: bool) -> bool:
    if isinstance(rows.X, OperatorMatrix):
        return True
    if rows.sparse is not None:
        if rows.features > rows.count:
            return rows.count**2 * rows.features > _MOST_DUAL_WORK
        return rows.features > (_MOST_DIRECT_RIDGE_FEATURES if penalised else _MOST_DIRECT_OLS_FEATURES)
    # Hundreds of passes over a dense X far larger than memory should be asked for, so that one is refused.
    too_large = 8 * SQUARES_HELD * min(rows.X.shape) ** 2 > PHYSICAL_BYTES
    return too_large and rows.count * rows.features < PHYSICAL_BYTES


@np.errstate(all="ignore")
def fit_iteratively(
    rows: Rows,
    alphas: Array,
    method: Method,
    *,
    centered: bool,
    tol: float | None,
    max_iter: int | None,
    positive: bool = False,
) -> IterativeFit:
    require_memory(8 * rows.features * (_VECTORS_HELD + rows.targets), rows.X.shape)
    operator, features = normal_operator(rows, centered=centered), rows.features
    iteration = (BoundedIteration if positive else Iteration)(operator, features, method, tol, max_iter)
    coef, rss, n_iter = np.zeros((rows.targets, features)), np.empty(rows.targets), np.empty(rows.targets, int)
    for target, alpha in enumerate(alphas):
        coef[target], rss[target] = iteration.solve(target, alpha)
        n_iter[target] = iteration.n_iter
        if not iteration.converged:
            warn_not_converged(
                f"solver={method!r} did not converge in {iteration.max_iter} iterations. Raise max_iter."
            )
    intercept = operator.means[features:] - times(coef, operator.means[:features])
    if not np.isfinite(intercept).all():
        raise ValueError(OVERFLOW_MESSAGE)
    answer = (
        (coef[0], intercept.item(), rss.item(), n_iter.item()) if rows.y.is_vector else (coef, intercept, rss, n_iter)
    )
    return IterativeFit((*answer, method, operator.nobs))._matched_to(rows.X)
