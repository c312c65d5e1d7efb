"""Whether a Gram matrix's rounding matters to an answer of descent, and what it adds to the gap.

Rounding moves each gradient by up to some noise. The answer is then exact for penalties that differ by the share
noise / hold, where a column's hold is l1 + l2 * (1 + sum(|coef|)). Mostly that share is tiny, and that is enough.
Columns with a weak hold (unpenalised, in large units, or at a tiny alpha) are safe if their own Gram matrix is well
conditioned: projecting the residual off them then corrects their gradients, and moves the others' little.
"""

from collections.abc import Callable

import numpy as np

from fastlinreg._solvers.compiled import EPSILON, compiled, inner
from fastlinreg._solvers.optimality import STEP_SHARE, rounding_in_gradient
from fastlinreg._types import Array

GRAM_ROUNDING = 4 * EPSILON  # in a correlation that a pass has computed
_LEAST_SHARE, _MOST_SHARE = 1e-8, 1e-6
_LEAST_ALLOWANCE = 5e-11  # however small `tol` is, rounding may add this much to the gap


@compiled
def _limits(tol: float, l1_term: float) -> tuple[float, float, float]:
    """Return the most relative error in the answer, the most allowance, and the most share that keeps to both."""
    error, allowance = min(max(STEP_SHARE * tol, _LEAST_SHARE), _MOST_SHARE), max(tol / 2, _LEAST_ALLOWANCE)
    return error, allowance, min(error, allowance / (8 * l1_term + EPSILON))


@compiled
def _allowance(noise: float, size: float, share: float, l1_term: float) -> float:
    """Return what the gap gains from the noise, and from shrinking the dual point by `share` to keep it feasible."""
    return 2 * noise * (size - 1) + 2 * share * (l1_term + share + noise * size)


@inner
def is_swamped(coef: Array) -> bool:
    """Tell whether the coefficients are so large that descent can no longer see its own progress."""
    return rounding_in_gradient(coef) ** 2 > GRAM_ROUNDING * _MOST_SHARE


@inner
def weigh_rounding(coef: Array, gradient: Array, l1: Array, l2: Array, tol: float) -> tuple[float, bool]:
    """Return what to add to the gap, and whether the answer is in doubt."""
    noise, size, l1_term, hold = rounding_in_gradient(coef), 1.0, 0.0, np.inf
    for j in range(len(coef)):
        if coef[j] != 0:
            size, l1_term = size + abs(coef[j]), l1_term + l1[j] * abs(coef[j])
    for j in range(len(coef)):
        if coef[j] != 0 or abs(gradient[j]) + 2 * noise > l1[j]:  # the others are well within their bounds
            hold = min(hold, l1[j] + l2[j] * size)
    _, most_allowance, most_share = _limits(tol, l1_term)
    share = noise / max(hold, noise)
    allowance = _allowance(noise, size, share, l1_term)
    return allowance, not (share <= most_share and allowance <= most_allowance)


def vouch(
    path: Array, penalties: Array, alphas: Array, tol: float, rounding: float, conditioning: Callable[[Array], float]
) -> float | None:
    """Return one allowance for all of these answers, or None if the weak columns are too nearly dependent.

    `conditioning` returns the norm of the inverse of some columns' Gram matrix.
    """
    sizes = np.abs(path)
    size = 1 + float(sizes.sum(axis=1).max())
    l1_term = float((np.where(sizes > 0, sizes * penalties[0], 0).sum(axis=1) * alphas).max())
    holds, (most_error, most_allowance, most_share) = alphas[-1] * penalties[0], _limits(tol, l1_term)
    holds += alphas[-1] * size * penalties[1]
    noise = spill = rounding * size  # `spill` is the noise in the other columns, once the weak ones are corrected
    count = 0
    while len(weak := np.flatnonzero(holds * most_share < spill)) > count:
        count, inverse = len(weak), conditioning(weak)
        if not rounding * inverse <= most_error:
            return None
        spill = max(spill, noise * (1 + (count * inverse) ** 0.5))
    holds[weak] = np.inf
    allowance = _allowance(noise, size, spill / float(holds.min()), l1_term) + 2 * spill**2
    return allowance if allowance <= most_allowance else None
