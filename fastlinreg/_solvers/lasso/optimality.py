"""The elastic net's objective in standard units, its coordinate step, and how near a point is to optimal.

minimise  |y - X w|^2 / 2  +  sum(l1 * |w|)  +  sum(l2 * w^2) / 2,      gradient = X'(y - X w)
"""

import numpy as np

from fastlinreg._solvers.compiled import EPSILON, inner
from fastlinreg._types import Array

# `tol` bounds the gap, which says little about the coefficients. So no coordinate may want to move
# by more than this times `tol`, relative to the largest, either.
STEP_SHARE = 1e-2
LOOSE = 1.0  # the `tol` at an alpha that is solved only as a warm start
GRAM_ROUNDING = 4 * EPSILON  # in a correlation that a pass has computed


def bounded_part(gradient: Array, positive: bool) -> Array:
    """Return what l1 bounds at the optimum: the gradient's magnitude, or with `positive` its signed value."""
    return gradient if positive else np.abs(gradient)


@inner
def best_coordinate(coef: float, gradient: float, l1: float, l2: float, positive: bool) -> float:
    """Minimise over one coefficient, whose column has norm 1: the soft threshold."""
    target = coef + gradient
    if target > l1:
        return (target - l1) / (1 + l2)
    if target < -l1 and not positive:
        return (target + l1) / (1 + l2)
    return 0.0


@inner
def rounding_in_gradient(coef: Array) -> float:
    total = 1.0
    for j in range(len(coef)):
        total += abs(coef[j])
    return GRAM_ROUNDING * total


@inner
def assess(
    coef: Array, gradient: Array, l1: Array, l2: Array, rss: float, positive: bool, tol: float
) -> tuple[float, float, bool, bool]:
    """Return the objective, the duality gap, whether they meet `tol`, and whether only rounding is left.

    The dual point is the residual, shrunk until it is feasible, with the l2 term as extra rows. Where
    that term is there, the residual itself is feasible too, and the smaller gap counts. Both are
    written so that no large terms cancel. Rounding in the gradient is not held against feasibility.
    """
    noise = rounding_in_gradient(coef)
    squares, l1_term, product, unshrunk_gap = rss, 0.0, 0.0, 0.0
    shrink, step, top = 1.0, 0.0, 0.0
    for j in range(len(coef)):
        w, slope = coef[j], gradient[j]
        if w == 0 and abs(slope) <= l1[j]:
            continue
        step = max(step, abs(best_coordinate(w, slope, l1[j], l2[j], positive) - w))
        excess = (slope if positive else abs(slope)) - noise - l1[j]
        if excess > 0:
            unshrunk_gap += excess * excess / (2 * l2[j])
        if w != 0:
            top = max(top, abs(w))
            unshrunk_gap += l1[j] * abs(w) + l2[j] * w * w / 2 - w * slope
            slope -= l2[j] * w
            squares += l2[j] * w * w
            l1_term += l1[j] * abs(w)
            product += w * slope
        reach = (slope if positive else abs(slope)) - noise
        if reach * shrink > l1[j]:
            shrink = l1[j] / reach
    objective = squares / 2 + l1_term
    gap = max(0.0, min((1 - shrink) ** 2 * squares / 2 + l1_term - shrink * product, unshrunk_gap))
    exact = step <= noise
    return objective, gap, exact or (gap <= tol * objective and step <= STEP_SHARE * tol * top), exact


@inner
def shuffle(order: Array, seed: Array) -> None:
    """A seed of zero keeps the order. The generator is Knuth's 64-bit congruential one."""
    if seed[0]:
        for i in range(len(order) - 1, 0, -1):
            seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            j = np.int64(seed[0] >> np.uint64(33)) % (i + 1)
            order[i], order[j] = order[j], order[i]
