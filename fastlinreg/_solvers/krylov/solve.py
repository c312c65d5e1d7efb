"""Least squares and ridge without a Gram matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._passes.decision import SQUARES_HELD
from fastlinreg._passes.rounding import Sizes, may_round
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.memory import PHYSICAL_BYTES, require_memory
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.krylov.bounded import BoundedIteration
from fastlinreg._solvers.krylov.handover import HandedOver, hand_over_if_slow
from fastlinreg._solvers.krylov.iteration import Iteration
from fastlinreg._solvers.krylov.operator import NormalOperator, PassOperator, WrappedOperator
from fastlinreg._solvers.krylov.steps import MethodName
from fastlinreg._solvers.products import times
from fastlinreg._solvers.solution import Iterated
from fastlinreg._solvers.units import quotient, refuse_overflow
from fastlinreg._types import Array

_MOST_FALLBACK_WORK = 1e13  # A direct solve takes over only if a QR of X needs fewer products than this.
_VECTORS_HELD = 32  # The memory check allows for this many working vectors, each as long as coef.


def _readable(rows: Rows) -> Rows | None:
    """Return the rows for a direct solve, if that is affordable once iteration has failed."""
    count, features = rows.X.shape
    order, is_operator = min(count, features), isinstance(rows.X, OperatorMatrix)
    held = SQUARES_HELD * order * features + is_operator * count * features
    # At 8 bytes a value, the solve may take half of the memory.
    if 16 * held > PHYSICAL_BYTES or count * features * order > _MOST_FALLBACK_WORK:
        return None
    if not isinstance(rows.X, OperatorMatrix):
        return rows
    columns = np.empty((features, count))
    for place, column in enumerate(columns):
        column[:] = rows.X.times(np.eye(1, features, place)[0])
    return Rows(columns.T, rows.y, rows.weights)


def _warn(iteration: Iteration) -> None:
    if iteration.n_iter >= iteration.max_iter:
        cause = f"did not converge in {iteration.max_iter} iterations. Raise max_iter."
    else:
        wanted = "6 digits" if iteration.tol is None else f"tol={iteration.tol}"
        cause = (
            f"did not converge to {wanted}: columns of X depend on each other too nearly, or its products are too "
            'inexact. Raise alpha or tol, or pass solver="direct" to ols or ridge.'
        )
    warn_not_converged(f"solver={iteration.method!r} {cause}")


@np.errstate(all="ignore")
def solve_iteratively(
    rows: Rows,
    alphas: Array,
    method: MethodName,
    *,
    centered: bool,
    tol: float | None,
    max_iter: int | None,
    positive: bool = False,
    directly: Callable[[Rows], tuple[Any, Any, str]] | None = None,
) -> Iterated:
    """If iteration fails and the user set it no limit, `directly` gives the coef, the intercept and its method.

    Giving it also lets a sparse factor take over from a slow iteration.
    """
    require_memory(8 * rows.features * (_VECTORS_HELD + rows.targets), rows.X.shape)
    features, name = rows.features, str(method)
    operator = (WrappedOperator if isinstance(rows.X, OperatorMatrix) else PassOperator)(rows, centered=centered)
    iteration = (BoundedIteration if positive else Iteration)(operator, method, tol, max_iter)
    if directly and tol is None and max_iter is None and not positive:
        hand_over_if_slow(operator, alphas)
        # The user gave a frame and not a sparse matrix, so its digits should not depend on how many levels it has.
        iteration.polishes = rows.X.coding is not None
    coef, rss, n_iter = np.zeros((rows.targets, features)), np.empty(rows.targets), np.zeros(rows.targets, int)
    for target, alpha in enumerate(alphas):
        try:
            coef[target], rss[target] = iteration.solve(target, alpha)
        except HandedOver as answer:
            coef, n_iter, name = answer.coef, answer.n_iter, "sparse-cholesky"
            intercept, rss = _intercepts(operator, coef), _sums_of_squares(operator, coef)
            break
        n_iter[target] = iteration.n_iter
        if iteration.converged:
            continue
        if directly and max_iter is None and (readable := _readable(rows)):
            coef[:], found, name = directly(readable)
            intercept, rss = np.array(found, float, ndmin=1), _sums_of_squares(operator, coef)
            break
        _warn(iteration)
    else:
        intercept = _intercepts(operator, coef)
    refuse_overflow(intercept)
    rounds = may_round(rows, coef, intercept, Sizes(operator.means, operator.units, operator.weight_sum))
    if rows.y.is_vector:
        return Iterated(coef[0], intercept.item(), rss.item(), n_iter.item(), name, operator.nobs, rounds)
    return Iterated(coef, intercept, rss, n_iter, name, operator.nobs, rounds)


def _intercepts(operator: NormalOperator, coef: Array) -> Array:
    return np.asarray(operator.means[operator.features :] - times(coef, operator.means[: operator.features]))


def _sums_of_squares(operator: NormalOperator, coef: Array) -> Array:
    units, y_units = np.split(operator.units, [operator.features])
    standard = quotient([coef, units], [np.where(y_units > 0, y_units, 1)[:, None]])
    mean_squares = np.array([operator.gradient(row, target).mean_square for target, row in enumerate(standard)])
    return quotient([mean_squares, operator.weight_sum, y_units, y_units])
