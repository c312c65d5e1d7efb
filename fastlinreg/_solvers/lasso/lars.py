"""Least angle regression (Efron, Hastie, Johnstone and Tibshirani, 2004), and its lasso form.

In standard units, an active column has gradient = alpha * l1 * sign. Each step heads for the least-squares
fit on the active columns. After a share t of the way, alpha and their gradients have all shrunk by 1 - t.
The step ends where another column's gradient catches up or, for the lasso, a coefficient reaches zero.
The gradient is recomputed every few knots, so errors do not add up along the path.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.compiled import EPSILON, compiled, inner, subtract_row
from fastlinreg._solvers.lasso.factor import PIVOT_ROUNDINGS, append_column, delete_column, empty_square, solve
from fastlinreg._solvers.lasso.optimality import GRAM_ROUNDING, bounded_part, rounding_in_gradient
from fastlinreg._solvers.products import dot
from fastlinreg._types import Array

_COUNT, _ENTERING, _KNOTS, _STEPS = range(4)  # the entries of `status`
_COEF, _GRADIENT = 0, 2  # the rows of `work` that `least_angle` reads too
_FINISHED, _BUFFER_FULL, _NEEDS_ROW = range(3)
_DEPENDENT = 2.0  # in `signs`: a column that the active ones already span
_REFRESH_PERIOD = 8  # steps between recomputations of the gradient
# A pass over X fetches this many rows of the Gram matrix; as many more for each 32 that are held; and at most 48.
_FETCHED_TOGETHER, _FETCH_GROWTH, _MOST_FETCHED = 6, 32, 48
# The path is doubtful if the Gram matrix's rounding exceeds these shares of a squared pivot, and of the objective.
_MOST_PIVOT_ERROR, _MOST_OBJECTIVE_ERROR = 1e-7, 1e-6
_NOISE_MARGIN = 16  # a squared pivot or a gradient within this many times its rounding may be only rounding
_CLEAR = 100  # a gradient can be compared reliably with a bound that is this many times the noise
_STEP_OVERHEAD = 50  # a step's loops over all the columns, counted as this many more active ones
_LEAST_PIVOT, _MOST_SIZE = range(2)  # the entries of `extremes`; a size is about 1 + sum(|coef|)


@inner
def _next_entry(
    gradient: Array, remaining: Array, l1: Array, signs: Array, alpha: float, positive: bool, noise: float
) -> tuple[float, float, int]:
    """Return the share of the step at which the first inactive column catches up, the share left, and that column.

    A column in small units enters so near the end that 1 - share would lose what is left.
    `remaining` is the gradient after the whole step. Ties go to the lowest index, which cannot cycle.
    """
    least_slack, its_overshoot, column = 1.0, 0.0, -1
    for j in range(len(gradient)):
        overshoot = remaining[j] if positive else abs(remaining[j])
        if signs[j] == 0 and overshoot > noise:
            slack = alpha * l1[j] - math.copysign(1.0, remaining[j]) * gradient[j]
            slack = slack if slack > noise else 0.0
            if slack * its_overshoot < least_slack * overshoot:
                least_slack, its_overshoot, column = slack, overshoot, j
    return least_slack / (least_slack + its_overshoot), its_overshoot / (least_slack + its_overshoot), column


@compiled
def _take_steps(
    gram: Array,
    row_of: Array,
    correlation: Array,
    l1: Array,
    alpha: float,
    least_alpha: float,
    lasso: bool,
    positive: bool,
    least_pivot: float,
    R: Array,
    members: Array,
    status: Array,
    work: Array,
    extremes: Array,
    knots: Array,
    path: Array,
) -> int:
    """Add knots until the path ends, `knots` is full, or the entering column's row of `gram` is missing."""
    size, zero = len(l1), np.int64(0)
    coef, signs, gradient, remaining, step = work[_COEF], work[1], work[_GRADIENT], work[3], work[4]
    while status[_KNOTS] < len(knots):
        count, entering, rejected = status[_COUNT], status[_ENTERING], False
        if entering >= 0:
            if row_of[entering] < 0:
                return _NEEDS_ROW
            square = 0.0
            if count < len(R):
                square = append_column(R, members, count, gram, row_of[entering], 1.0, step)
                extremes[_LEAST_PIVOT] = min(extremes[_LEAST_PIVOT], square)
            rejected = not square > least_pivot
            if rejected:
                signs[entering] = _DEPENDENT
            else:
                R[count, count], members[count] = math.sqrt(square), entering
                count += 1

        if status[_STEPS] % _REFRESH_PERIOD == 0:
            for j in range(size):
                gradient[j] = correlation[j]
            for i in range(count):
                subtract_row(gradient, coef[members[i]], gram, row_of[members[i]], zero, size)
        status[_STEPS] += 1
        for j in range(size):
            remaining[j] = gradient[j]
        for i in range(count):
            step[i] = gradient[members[i]]
        solve(R, count, step)
        for i in range(count):
            subtract_row(remaining, step[i], gram, row_of[members[i]], zero, size)
        if entering >= 0 and not rejected:
            signs[entering] = math.copysign(1.0, step[count - 1] if lasso else 1.0)

        noise = 2 * (rounding_in_gradient(coef) + rounding_in_gradient(step[:count]))
        extremes[_MOST_SIZE] = max(extremes[_MOST_SIZE], noise / (4 * GRAM_ROUNDING))
        share, left, entering = _next_entry(gradient, remaining, l1, signs, alpha, positive, noise)
        leaving = -1
        for i in range(count if lasso else 0):
            j = members[i]
            if signs[j] * (coef[j] + step[i]) < -noise:
                crossing = max(0.0, -coef[j] / step[i])
                if crossing < share or (crossing == share and j < (entering if leaving < 0 else members[leaving])):
                    share, left, leaving = crossing, 1 - crossing, i
        finished = alpha * left <= least_alpha
        if finished:
            share = 1 - least_alpha / alpha
        alpha = least_alpha if finished else alpha * left
        for i in range(count):
            j = members[i]
            coef[j] += share * step[i]
            if lasso and signs[j] * coef[j] < 0:  # rounding can give a tied column the wrong sign
                coef[j] = 0
        for j in range(size):
            gradient[j] += share * (remaining[j] - gradient[j])
        if leaving >= 0 and not finished:
            coef[members[leaving]] = signs[members[leaving]] = 0
            delete_column(R, members, count, leaving)
            count, entering = count - 1, -1
            for j in range(size):
                if signs[j] == _DEPENDENT:
                    signs[j] = 0

        status[_COUNT], status[_ENTERING] = count, entering
        if share > 0 or not rejected or finished:
            knots[status[_KNOTS]] = alpha
            for j in range(size):
                path[status[_KNOTS], j] = coef[j]
            status[_KNOTS] += 1
        if finished:
            return _FINISHED
    return _BUFFER_FULL


class Knots(NamedTuple):
    alphas: Array
    coef: Array  # (knots, features), in standard units; only the last if the path was not wanted
    active: list[int]
    doubtful: bool  # the Gram matrix's rounding may have changed the path
    may_hide: bool = False  # rounding may hide a column that should enter, unless the active ones span it


def least_angle(
    gram: Array | Callable[[Array], Array],
    correlation: Array,
    l1: Array,
    *,
    most_active: int,
    least_alpha: float,
    max_steps: int,
    lasso: bool,
    positive: bool,
    least_pivot: float,
    rounding: float,
    keep_path: bool,
) -> Knots:
    """`gram` is the matrix, or a function that returns some rows of it. Its entries may err by `rounding`."""
    size = len(l1)
    entry_alphas = bounded_part(correlation, positive) / l1
    first = int(entry_alphas.argmax())
    alphas, paths = [max(float(entry_alphas[first]), least_alpha)], [np.zeros((1, size))]
    most_active = min(most_active, max_steps)
    R, members = empty_square(most_active), np.empty(most_active, np.int64)
    status, work = np.array([0, first, 0, 0]), np.zeros((5, size))
    coef, gradient = work[_COEF], work[_GRADIENT]
    gradient[:] = correlation
    rows, row_of = (np.empty((0, size)), np.full(size, -1)) if callable(gram) else (gram, np.arange(size))
    pivot_floor = max(least_pivot, _NOISE_MARGIN * rounding, (PIVOT_ROUNDINGS + most_active) * EPSILON)
    settings, extremes = (least_alpha, lasso, positive, pivot_floor), np.ones(2)

    outcome = _FINISHED if alphas[0] == least_alpha else _BUFFER_FULL
    while outcome != _FINISHED and len(alphas) <= max_steps:
        brief = 1 + int(crossovers.BRIEF_LARS_WORK / (size * (most_active + _STEP_OVERHEAD)))
        room = min(max_steps + 1 - len(alphas), 2 * most_active, brief)
        knots, path, status[_KNOTS] = np.empty(room), np.empty((room, size)), 0
        outcome = _take_steps(
            rows, row_of, correlation, l1, alphas[-1], *settings, R, members, status, work, extremes, knots, path
        )
        alphas += knots[: status[_KNOTS]].tolist()
        if keep_path:
            paths.append(path[: status[_KNOTS]].copy())
        if outcome == _NEEDS_ROW and callable(gram):
            # A pass over X costs little more for several rows, so the columns nearest to entering come too.
            fetched, nearness = row_of.max() + 1, np.where(row_of < 0, np.abs(gradient) / l1, -1)
            nearness[status[_ENTERING]] = np.inf
            count = min(_FETCHED_TOGETHER * (1 + fetched // _FETCH_GROWTH), _MOST_FETCHED, size - fetched)
            wanted = np.argpartition(nearness, -count)[-count:]
            if fetched + count > len(rows):
                rows = np.concatenate([rows[:fetched], np.empty((min(fetched + 4 * count, size - fetched), size))])
            rows[fetched : fetched + count], row_of[wanted] = gram(wanted), np.arange(fetched, fetched + count)
    active, (pivot, most_size) = members[: status[_COUNT]].tolist(), extremes.tolist()
    doubtful = rounding > _MOST_PIVOT_ERROR * max(pivot, least_pivot) or rounding * most_size**2 > _MOST_OBJECTIVE_ERROR
    noise, may_hide = _NOISE_MARGIN * rounding * most_size, False
    if len(active) < most_active and alphas[-1] < _CLEAR * noise:  # each l1 is 1 or more
        hidden = (alphas[-1] * l1 < _CLEAR * noise) & (bounded_part(gradient, positive) > -noise)
        hidden[active] = False
        # If the residual sum of squares is only rounding, no other column can enter.
        may_hide = bool(hidden.any()) and 1 - dot(coef, correlation + gradient) > noise
    return Knots(np.array(alphas), np.concatenate(paths) if keep_path else coef[None], active, doubtful, may_hide)
