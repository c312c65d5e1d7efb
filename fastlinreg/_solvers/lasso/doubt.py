"""Whether a Gram matrix's rounding matters to an answer of descent, and what it adds to the gap.

Rounding moves each gradient by up to some noise. The answer is then exact for penalties that differ by the share
noise / strength, where a column's penalty strength is l1 + l2 * (1 + sum(|coef|)). If that share is tiny, as it mostly
is, the answer stands. Weakly penalised columns (unpenalised, in large units, or at a tiny alpha) are safe if their own
Gram matrix is well conditioned: projecting the residual off them corrects their gradients, and barely moves the rest.
"""

import math

import numpy as np

from fastlinreg._solvers.compiled import EPSILON, compiled, inner
from fastlinreg._solvers.lasso.optimality import GRAM_ROUNDING, STEP_SHARE, rounding_in_gradient
from fastlinreg._types import Array

# The columns of `evidence`. A doubtful answer's gap still lacks the allowance for rounding.
EVIDENCE = GAP, SWEEPS, CONVERGED, DOUBTFUL, ALLOWANCE = range(5)
STALLED = 2  # in DOUBTFUL: descent gave up
SAFE, UNSAFE, MORE_ARE_WEAK = range(3)

_LEAST_SHARE, _MOST_SHARE = 1e-8, 1e-6  # whatever `tol` is, the relative error allowed lies between these
_LEAST_ALLOWANCE = 5e-11  # however small `tol` is, rounding may add this much to the gap


@inner
def _limits(tol: float, l1_term: float) -> tuple[float, float, float]:
    """Return the limits on the answer's relative error, on the gap's allowance, and on the share that meets both."""
    error, allowance = min(max(STEP_SHARE * tol, _LEAST_SHARE), _MOST_SHARE), max(tol / 2, _LEAST_ALLOWANCE)
    # The share's main term in `_allowance`, 2 * share * l1_term, may take a quarter of the allowance.
    return error, allowance, min(error, allowance / (8 * l1_term + EPSILON))


@inner
def _allowance(noise: float, size: float, share: float, l1_term: float) -> float:
    """Return what the gap gains from the noise, and from shrinking the dual point by `share` to keep it feasible."""
    return 2 * noise * (size - 1) + 2 * share * (l1_term + share + noise * size)


@inner
def is_too_noisy(coef: Array) -> bool:
    """Tell whether the coefficients are so large that the gradient's rounding hides descent's progress."""
    return rounding_in_gradient(coef) ** 2 > GRAM_ROUNDING * _MOST_SHARE


@inner
def weigh_rounding(coef: Array, gradient: Array, l1: Array, l2: Array, tol: float, evidence: Array) -> None:
    """Add the allowance for rounding to an answer's gap, or mark the answer as doubtful."""
    noise, size, l1_term, strength = rounding_in_gradient(coef), 1.0, 0.0, np.inf
    for j in range(len(coef)):
        if coef[j] != 0:
            size, l1_term = size + abs(coef[j]), l1_term + l1[j] * abs(coef[j])
    for j in range(len(coef)):
        if coef[j] != 0 or abs(gradient[j]) + 2 * noise > l1[j]:  # the others are well within their bounds
            strength = min(strength, l1[j] + l2[j] * size)
    _, most_allowance, most_share = _limits(tol, l1_term)
    share = noise / max(strength, noise)
    allowance = _allowance(noise, size, share, l1_term)
    evidence[DOUBTFUL], evidence[ALLOWANCE] = 1, allowance
    if share <= most_share and allowance <= most_allowance:
        evidence[GAP], evidence[DOUBTFUL] = evidence[GAP] + allowance, 0


@compiled
def certify(
    path: Array,
    units: Array,
    y_unit: float,
    penalties: Array,
    alphas: Array,
    tol: float,
    rounding: float,
    weak: Array,
    inverse_norm: float,
    evidence: Array,
) -> int:
    """Try to bound the rounding in all the doubtful answers of a path, in the caller's units, by one allowance.

    `inverse_norm` is that of the Gram matrix of the columns marked `weak`. If more must be marked, call again.
    """
    size, l1_term, alpha, count = 1.0, 0.0, np.inf, 0
    for a in range(len(alphas)):
        if evidence[a, DOUBTFUL]:
            its_size, its_term = 1.0, 0.0
            for j in range(len(units)):
                if path[a, j] != 0:
                    coef = abs(path[a, j] * units[j] / y_unit)
                    its_size, its_term = its_size + coef, its_term + alphas[a] * penalties[0, j] * coef
            size, l1_term, alpha = max(size, its_size), max(l1_term, its_term), alphas[a]
            if evidence[a, DOUBTFUL] == STALLED:
                return UNSAFE
    most_error, most_allowance, most_share = _limits(tol, l1_term)
    if not rounding * inverse_norm <= most_error:
        return UNSAFE
    for j in range(len(units)):
        count += int(weak[j])
    noise, outcome, least_strength = rounding * size, SAFE, np.inf
    other_noise = noise * (1 + math.sqrt(count * inverse_norm))  # once the weak columns are corrected
    for j in range(len(units)):
        if not weak[j]:
            strength = alpha * (penalties[0, j] + size * penalties[1, j])
            least_strength = min(least_strength, strength)
            if strength * most_share < other_noise:
                weak[j], outcome = True, MORE_ARE_WEAK
    if outcome == MORE_ARE_WEAK:
        return outcome
    allowance = _allowance(noise, size, other_noise / least_strength, l1_term) + 2 * other_noise * other_noise
    if not allowance <= most_allowance:
        return UNSAFE
    for a in range(len(alphas)):
        if evidence[a, DOUBTFUL]:
            evidence[a, GAP] += allowance
    return SAFE
