"""Bounded ridge for one target, with so many more features than rows that their factor would cost too much."""

import bisect
from functools import partial

import numpy as np
import scipy.linalg

from fastlinreg._runtime.memory import require_memory
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._solvers.bounded.active_set import by_active_sets
from fastlinreg._solvers.bounded.limits import Limits
from fastlinreg._solvers.direct.reduced import Reduced
from fastlinreg._solvers.units import in_own_units, quotient
from fastlinreg._types import Array

_LEAST_PENALTY = 1e-200  # A penalty, relative to X, is raised to this so that the dual stays positive definite.
_STIFF = 1e40  # Past this penalty the residual is y itself, so the coefficients have a closed form.
_STATIONARY = 1e-12  # A gradient below this share of its terms counts as zero.
_SUM_ROUNDING = 4e-15  # A sum is met if it is off by less than this share of its terms.
_MOST_NEWTON_STEPS = 100  # More mean that they zigzag among the kinks, and active sets are then the faster.
_COPIES_HELD = 4  # of the chosen columns, with their penalty's rows


def wide_ridge(A: Array, b: Array, alpha: float, per_weight: float, limits: Limits) -> Array:
    """Bring the problem to a size whose squares are in range, by powers of two so that the bounds stay exact."""
    if alpha == 0:
        return _on_columns(A, b, limits)
    top, nearest = _power_near(np.abs(A).max()), _project(np.zeros(A.shape[1]), limits)
    size = _power_near(max(np.abs(b).max(), np.abs(A @ nearest).max()))
    A, b, penalty = A / top, b / size, float(quotient([alpha, per_weight], [top, top]))
    if penalty > _STIFF:
        return _project(quotient([b @ A, size, top], [alpha, per_weight]), limits)
    low, high, totals = (None if side is None else quotient([side, top], [size]) for side in limits)
    assert low is not None and high is not None
    coef = _by_growing_set(A, b, max(penalty, _LEAST_PENALTY), Limits(low, high, totals))
    return np.asarray(in_own_units(coef, np.full(len(coef), top), size).clip(limits.low, limits.high))


def _power_near(size: float) -> float:
    return float(np.ldexp(0.5, np.frexp(size)[1]))


def _on_columns(A: Array, b: Array, limits: Limits) -> Array:
    return np.asarray(by_active_sets(Reduced(A, b[None], np.zeros(A.shape[1]), np.zeros(1)), limits)[0][0])


def _project(point: Array, limits: Limits) -> Array:
    """Return the nearest feasible point. For a sum, that is the point plus some constant, clipped."""
    low, high, totals = limits
    if totals is None:
        return np.asarray(point.clip(low, high))
    # The sum is linear in that constant between the kinks, where a coefficient meets a bound.
    enters, leaves = low - point, high - point
    kinks = np.unique(np.r_[enters, leaves])
    after = bisect.bisect(kinks, totals[0], 1, len(kinks) - 1, key=lambda shift: (point + shift).clip(low, high).sum())
    free = (enters <= kinks[after - 1]) & (leaves > kinks[after - 1])
    nearest = np.where(free, point, np.where(leaves <= kinks[after - 1], high, low))
    for _ in range(2 * free.any()):  # the second round mends what cancelled in the first
        nearest[free] += (totals[0] - nearest.sum()) / free.sum()
    nearest = nearest.clip(low, high)
    # Beside a huge point the two kinks of a coefficient round to one, and it jumps from bound to bound.
    while abs(gap := totals[0] - nearest.sum()) > _SUM_ROUNDING * np.abs(nearest).sum():
        turns = np.where(nearest < high, enters, np.inf) if gap > 0 else np.where(nearest > low, -leaves, np.inf)
        if turns[j := turns.argmin()] == np.inf:
            break
        nearest[j] = np.clip(nearest[j] + gap, low[j], high[j])
    return np.asarray(nearest)


def _by_growing_set(A: Array, b: Array, alpha: float, limits: Limits) -> Array:
    """Start from the dual. That cancels where a small alpha leaves a large residual, but there few features are free,
    and active sets on a growing choice of them are cheap.
    """
    (count, features), (low, high, totals) = A.shape, limits
    coef, chosen, norms = _by_dual(A, b, alpha, limits), np.zeros(features, bool), np.linalg.norm(A, axis=0)
    while True:
        downhill = (b - A @ coef) @ A - alpha * coef
        noise = _STATIONARY * (norms * max(np.linalg.norm(b), np.linalg.norm(norms * coef)) + alpha * abs(coef))
        rise, fall = np.where(coef < high, downhill - noise, -np.inf), np.where(coef > low, -downhill - noise, -np.inf)
        if totals is not None:  # one can rise only as another falls
            rise, fall = rise + fall.max(), fall + rise.max()
        violation = np.fmax(rise, fall)
        violators = np.flatnonzero((violation > 0) & ~chosen)
        if not len(violators):
            return coef
        if not chosen.any():
            coef = _corner(limits)
        chosen[violators[np.argsort(-violation[violators])[: count + chosen.sum()]]] = True
        size, held = int(chosen.sum()), np.where(chosen, 0, coef)
        require_memory(8 * _COPIES_HELD * size * (size + count), A.shape)
        rows, rest = np.vstack([A[:, chosen], alpha**0.5 * np.eye(size)]), np.r_[b - A @ held, np.zeros(size)]
        own = Limits(low[chosen], high[chosen], None if totals is None else totals - held.sum())
        coef[chosen] = _on_columns(rows, rest, own)


def _corner(limits: Limits) -> Array:
    """Return a feasible point with few coefficients away from zero: where the active sets start, given no rows."""
    return _on_columns(np.zeros((0, len(limits.low))), np.zeros(0), limits)


def _by_dual(A: Array, b: Array, alpha: float, limits: Limits) -> Array:
    """coef is the projection of A'a at the minimum of a convex, piecewise quadratic dual: Newton's method finds it."""

    def evaluate(a: Array) -> tuple[float, Array, Array]:
        """Return the objective, the coefficients, and the side on which each is held, which is zero if it is free."""
        coef = _project(point := a @ A, limits)
        sides = (coef == limits.high).astype(int) - (coef == limits.low) + 2 * (limits.low == limits.high)
        return float(coef @ (2 * point - coef) + alpha * a @ a - 2 * b @ a), coef, sides

    dual = np.zeros(len(A))
    (current, coef, _), sides = evaluate(dual), 2 * (limits.low == limits.high)
    for steps in range(_MOST_NEWTON_STEPS):
        columns = A.T[sides == 0]
        if limits.totals is not None and len(columns):
            columns -= columns.mean(axis=0)
        R = run_interruptibly(partial(np.linalg.qr, np.vstack([columns, alpha**0.5 * np.eye(len(A))]), mode="r"))
        step = scipy.linalg.cho_solve((R, False), b - A @ coef - alpha * dual, check_finite=False)
        for length in 0.5 ** np.arange(60):  # after 60 halvings a step is below float64's precision
            value, trial, trial_sides = evaluate(dual + length * step)
            if length == 1 and steps and np.array_equal(trial_sides, sides):
                return trial
            if value < current:
                dual, current, coef, sides = dual + length * step, value, trial, trial_sides
                break
        else:
            break  # only rounding is left
    return coef
