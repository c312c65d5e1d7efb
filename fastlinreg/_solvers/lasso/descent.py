"""Coordinate descent for the elastic net, on a Gram matrix or on the residual. See `optimality`.

Descent finds the support quickly, but converges slowly once columns correlate. So on a Gram matrix, whenever
the sweeps have cost as much as it would, a Newton step solves exactly on the current support. Its
factor is kept and updated, which makes the later steps of a path nearly free.
"""

import math

import numpy as np

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.compiled import EPSILON, compiled, inner, subtract_row
from fastlinreg._solvers.lasso.doubt import CONVERGED, DOUBTFUL, GAP, STALLED, SWEEPS, is_too_noisy, weigh_rounding
from fastlinreg._solvers.lasso.factor import PIVOT_ROUNDINGS, append_column, delete_column, solve
from fastlinreg._solvers.lasso.optimality import STEP_SHARE, assess, best_coordinate, shuffle
from fastlinreg._types import Array

MEMBERS, STOP = range(2)  # the entries of `status`: the factor's size, and a flag that Ctrl-C sets

# Costs are in multiply-adds.
_EAGER_SWEEPS = 12  # once a factor exists, a Newton step is taken this many sweeps' cost earlier
_MOST_SWEEPS_UNAIDED = 50  # after this many, a Newton step is taken whatever it costs
_POLISHED_BELOW = 1e-3  # a looser `tol` asks for speed, not for an exact answer
_MOST_POLISH_COST = 3  # times the cost of the sweeps since the last Newton step
_MOST_STALLS = 3  # Newton steps without progress, after which the QR factor takes over
_DAMPING_GROWTH = 100  # after a Newton step that rounding has spoilt
_FULL_SWEEP_PERIOD = 6  # the sweeps between visit only the support


@inner
def _sweep_gram(
    gram: Array, coef: Array, gradient: Array, l1: Array, l2: Array, order: Array, positive: bool, only_zeros: bool
) -> int:
    """Return how many coefficients moved."""
    moved = 0
    for j in order:
        if coef[j] == 0 or not only_zeros:
            best = best_coordinate(coef[j], gradient[j], l1[j], l2[j], positive)
            if best != coef[j]:
                subtract_row(gradient, best - coef[j], gram, j, np.int64(0), len(coef))
                coef[j] = best
                moved += 1
    return moved


@inner
def _find_gradient(gram: Array, correlation: Array, coef: Array, gradient: Array) -> None:
    for j in range(len(coef)):
        gradient[j] = correlation[j]
    for j in range(len(coef)):
        if coef[j] != 0:
            subtract_row(gradient, coef[j], gram, j, np.int64(0), len(coef))


@inner
def _match_support(
    gram: Array, coef: Array, l2: Array, damping: float, R: Array, members: Array, status: Array, work: Array
) -> None:
    """Make the factor's members the support.

    The damping keeps the matrix positive definite where the support is linearly dependent. The Newton step
    then runs along the null direction that lowers the penalty, until a coefficient reaches zero.
    """
    count, is_member, scratch = status[MEMBERS], work[0], work[1]
    for j in range(len(coef)):
        is_member[j] = 0
    for position in range(count - 1, -1, -1):
        is_member[members[position]] = 1
        if coef[members[position]] == 0:
            delete_column(R, members, count, position)
            count -= 1
    for j in range(len(coef)):
        if coef[j] != 0 and not is_member[j] and not status[STOP]:
            square = append_column(R, members, count, gram, j, 1 + l2[j] + damping, scratch)
            R[count, count], members[count] = math.sqrt(max(square, damping)), j
            count += 1
    status[MEMBERS] = count


@inner
def _newton(
    coef: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    R: Array,
    members: Array,
    status: Array,
    work: Array,
) -> None:
    """Minimise over the members, keeping their signs. One that reaches zero on the way leaves."""
    count, slope, step = status[MEMBERS], work[0], work[1]
    for i in range(count):
        j = members[i]
        slope[j] = gradient[j] - math.copysign(l1[j], coef[j]) - l2[j] * coef[j]
    while count and not status[STOP]:
        for i in range(count):
            step[i] = slope[members[i]]
        solve(R, count, step)
        length, leaving = 1.0, -1
        for i in range(count):
            j = members[i]
            if (positive or l1[j] > 0) and coef[j] * (coef[j] + length * step[i]) <= 0:
                length, leaving = -coef[j] / step[i] if coef[j] != 0 else 0.0, i
        for i in range(count):
            coef[members[i]] += length * step[i]
            slope[members[i]] *= 1 - length
        if leaving < 0:
            break
        coef[members[leaving]] = 0
        delete_column(R, members, count, leaving)
        count -= 1
    status[MEMBERS] = count


@inner
def _newton_cost(coef: Array, members: Array, count: int) -> tuple[float, float]:
    """Return the cost of a Newton step, and of a sweep."""
    support, staying = 0, 0
    for j in range(len(coef)):
        support += coef[j] != 0
    for i in range(count):
        staying += coef[members[i]] != 0
    appends = (support**3 - staying**3) / 6 + crossovers.LOOP_COST * (support**2 - staying**2) / 2
    sweep = float(support * (len(coef) + crossovers.LOOP_COST))
    return appends + (count - staying) * count**2 + support * (support + 2 * crossovers.LOOP_COST) + sweep, sweep


@inner
def _gram_rss(correlation: Array, coef: Array, gradient: Array) -> float:
    rss = 1.0
    for j in range(len(coef)):
        rss -= coef[j] * (correlation[j] + gradient[j])
    return max(rss, 0.0)


@compiled
def descend_on_gram(
    gram: Array,
    correlation: Array,
    penalties: Array,
    alphas: Array,
    tols: Array,
    max_iter: int,
    positive: bool,
    seed: Array,
    coef: Array,
    R: Array,
    members: Array,
    status: Array,
    work: Array,
    order: Array,
    path: Array,
    evidence: Array,
) -> None:
    """Solve at each alpha in turn, from `coef`, and fill a row of `path` and of `evidence` for it.

    `penalties` holds l1 and l2 at an alpha of 1. R, `members` and `status` carry the factor from one call
    to the next. `work` is six rows of scratch, and `order` a permutation.
    """
    size = len(coef)
    gradient, l1, l2, saved = work[2], work[3], work[4], work[5]
    damping = (PIVOT_ROUNDINGS + size) * EPSILON
    _find_gradient(gram, correlation, coef, gradient)
    for a in range(len(alphas)):
        for j in range(size):
            l1[j], l2[j] = alphas[a] * penalties[0, j], alphas[a] * penalties[1, j]
            if l2[j] > 0:
                status[MEMBERS] = 0  # the factor held the last alpha's l2
        sweeps, unaided, stalls, after_newton, polished = 0, 0, 0, False, False
        spent, before_newton, lowest, noisy = crossovers.TRIVIAL_NEWTON_COST, np.inf, np.inf, 0
        while True:
            rss = _gram_rss(correlation, coef, gradient)
            objective, gap, converged, exact = assess(coef, gradient, l1, l2, rss, positive, tols[a])
            if after_newton:
                noisy += is_too_noisy(coef)
                if not objective <= before_newton + math.sqrt(EPSILON):  # rounding has spoilt the factor
                    for j in range(size):
                        coef[j] = saved[j]
                    _find_gradient(gram, correlation, coef, gradient)
                    status[MEMBERS], damping, after_newton = 0, _DAMPING_GROWTH * damping, False
                    continue
                stalls, lowest = stalls + 1 if objective >= lowest else 0, min(lowest, objective)
            cost, sweep_cost = _newton_cost(coef, members, status[MEMBERS])
            if status[MEMBERS]:
                cost -= _EAGER_SWEEPS * sweep_cost
            # A last Newton step makes the answer exact, and is taken unless it would dwarf the rest.
            affordable = cost <= _MOST_POLISH_COST * spent
            polish = converged and not (exact or polished) and affordable and tols[a] < _POLISHED_BELOW
            stalled = max(stalls, noisy) > _MOST_STALLS
            if (converged and not polish) or stalled or status[STOP]:
                break
            may_aid = sweep_cost > 0 and not after_newton and (unaided > 0 or status[MEMBERS] > 0)
            if polish or (may_aid and sweeps < max_iter and (cost <= spent or unaided >= _MOST_SWEEPS_UNAIDED)):
                for j in range(size):
                    saved[j] = coef[j]
                _match_support(gram, coef, l2, damping, R, members, status, work)
                _newton(coef, gradient, l1, l2, positive, R, members, status, work)
                _find_gradient(gram, correlation, coef, gradient)
                spent, unaided = crossovers.TRIVIAL_NEWTON_COST, 0
                before_newton, after_newton, polished = objective, True, polish
            elif sweeps < max_iter:
                shuffle(order, seed)
                moved = _sweep_gram(gram, coef, gradient, l1, l2, order, positive, after_newton)
                spent += (size + crossovers.LOOP_COST) * (1 + moved)
                sweeps, unaided, after_newton = sweeps + 1, unaided + 1, False
            else:
                break
        for j in range(size):
            path[a, j] = coef[j]
        evidence[a, GAP], evidence[a, SWEEPS], evidence[a, CONVERGED] = gap, sweeps, exact or gap <= tols[a]
        weigh_rounding(coef, gradient, l1, l2, tols[a], evidence[a])
        if stalled and not evidence[a, CONVERGED]:
            evidence[a, DOUBTFUL] = STALLED


# On the residual, column j is values[starts[j]:starts[j + 1]] at those `rows`, less offsets[j] times the
# roots of the weights. A column with a value for every row is dense, and its `rows` are not read.


@inner
def _dot_column(starts: Array, rows: Array, values: Array, j: int, vector: Array) -> float:
    first, last, total = np.uint64(starts[j]), np.uint64(starts[j + 1]), 0.0
    if starts[j + 1] - starts[j] == len(vector):
        for i in range(last - first):
            total += values[first + i] * vector[i]
    else:
        for at in range(first, last):
            total += values[at] * vector[np.uint64(rows[at])]
    return total


@inner
def _subtract_column(vector: Array, multiple: float, starts: Array, rows: Array, values: Array, j: int) -> None:
    first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
    if starts[j + 1] - starts[j] == len(vector):
        for i in range(last - first):
            vector[i] -= multiple * values[first + i]
    else:
        for at in range(first, last):
            vector[np.uint64(rows[at])] -= multiple * values[at]


@compiled
def find_residual(
    starts: Array, rows: Array, values: Array, offsets: Array, roots: Array, y: Array, coef: Array, residual: Array
) -> None:
    level = 0.0
    for j in range(len(coef)):
        level += coef[j] * offsets[j]
    for i in range(len(y)):
        residual[i] = y[i] + level * roots[i]
    for j in range(len(coef)):
        if coef[j] != 0:
            _subtract_column(residual, coef[j], starts, rows, values, j)


@compiled
def descend_on_residual(
    starts: Array,
    rows: Array,
    values: Array,
    offsets: Array,
    l1: Array,
    l2: Array,
    tol: float,
    most_sweeps: int,
    positive: bool,
    seed: Array,
    coef: Array,
    residual: Array,
    gradient: Array,
    order: Array,
    evidence: Array,
) -> bool:
    """Sweep until `tol` is met, and return whether it was. The sweeps are added to `evidence`.

    Centring would make each update dense. Instead the residual is off by `level` times the square roots of the
    weights, and the products are corrected for that. The residual still has that offset on return.
    """
    level, step, top, sweeps = 0.0, 0.0, 1.0, 0
    while True:
        settled = step <= max(STEP_SHARE * tol * top, EPSILON)
        if settled or sweeps == most_sweeps:
            rss = -level * level
            for i in range(len(residual)):
                rss += residual[i] * residual[i]
            for j in range(len(coef)):
                gradient[j] = _dot_column(starts, rows, values, j, residual) - offsets[j] * level
            _, gap, converged, exact = assess(coef, gradient, l1, l2, max(rss, 0.0), positive, tol)
            if converged or sweeps == most_sweeps:
                evidence[GAP], evidence[CONVERGED] = gap, exact or gap <= tol
                weigh_rounding(coef, gradient, l1, l2, tol, evidence)
                evidence[SWEEPS] += sweeps
                return converged
        shuffle(order, seed)
        step, top, sweeps = 0.0, 0.0, sweeps + 1
        everything = settled or sweeps % _FULL_SWEEP_PERIOD == 2  # the first sweep is full too, as `step` starts at 0
        for j in order:
            if coef[j] == 0 and not everything:
                continue
            slope = _dot_column(starts, rows, values, j, residual) - offsets[j] * level
            best = best_coordinate(coef[j], slope, l1[j], l2[j], positive)
            if best != coef[j]:
                _subtract_column(residual, best - coef[j], starts, rows, values, j)
                level -= (best - coef[j]) * offsets[j]
                step, coef[j] = max(step, abs(best - coef[j])), best
            top = max(top, abs(best))
