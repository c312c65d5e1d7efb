"""Bayesian linear regression, with its two precisions chosen by maximising the evidence (MacKay, 1992).

In X's principal directions the posterior is diagonal, so once those are found each value of the evidence costs O(rank).
The work is done with y and X each divided by a typical size.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._passes.algebra import unthreaded_eigh
from fastlinreg._passes.driver import gram_of
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.bayes.evidence import Evidence, Precision
from fastlinreg._solvers.direct.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._solvers.route import is_wide, solve_direct
from fastlinreg._types import Array

_WEAK = 1e-6  # This is scikit-learn's default rate for a hyperprior, here applied to data of size 1.
_SETTLED = 1e-9  # Two precisions, or weight sums, count as equal within this relative difference.
_NEAR_PEAK = 0.01  # A log evidence this near the peak's is a Bayes factor of 1.01, which is immaterial.
_LEAST_EIGENVALUE = 1e-5  # An eigenvalue of A'A below this share of the greatest has lost over five digits.
_LEAST_RCOND = 4e-3  # This is a little above that share's root, so a worse A goes straight to the SVD.
_GRADED = 1e-8  # A singular value below this share of the greatest has lost half its digits.


class Posterior(NamedTuple):
    coef: Array
    intercept: float
    noise_precision: float
    prior_precision: float
    x_means: Array
    directions: Array  # (rank, features), orthonormal
    variances: Array  # along them; across them it is the prior's
    n_iter: int
    scores: list[float]  # the log evidence before each iteration, and at the end, if asked for


def _principal(A: Array, b: Array, rcond: float) -> tuple[Array, Array, Array]:
    """Return A's singular values, its right vectors, and b along its left ones.

    The eigendecomposition is faster, if it is accurate.
    """
    if 0 < len(A) == A.shape[1] and rcond > _LEAST_RCOND:
        small = len(A) <= crossovers.MOST_POOL_ORDER
        values, vectors = unthreaded_eigh(gram_of(A)) if small else np.linalg.eigh(A.T @ A)
        if values[0] > _LEAST_EIGENVALUE * values[-1]:
            return np.sqrt(values), vectors.T, b @ A @ vectors / np.sqrt(values)
    _, singular, directions = np.linalg.svd(A, full_matrices=False)
    return singular, directions, b @ (A @ directions.T) / singular


def _check_weight(weight: float, noise: Precision, nobs: int, parameters: int) -> None:
    """A weight counts as that many rows. Ask for one more than the parameters, or for wide data a quarter of nobs."""
    least = min(parameters + 1, max(nobs / 4, min(nobs, 2)))
    if weight + 2 * noise.shape < least * (1 - _SETTLED):  # the noise's prior counts as that many more
        raise ValueError(
            f"The sample weights sum to {weight:.3g}. BayesianRidge counts a weight as that many rows, and needs at "
            f"least {least:.3g} to tell these data from noise. Scale sample_weight so that its mean is about 1."
        )


def _iterate(
    evidence: Evidence, start: tuple[float, float], max_iter: int, tol: float | None, directions: Array
) -> list[tuple[float, float]]:
    """Return the precisions before each of MacKay's updates, and at the end."""
    path, previous, top = [start], None, None
    while len(path) <= max_iter:
        coef = evidence.state(np.divide(*path[-1][::-1]))[0]
        path.append(evidence.updated(*path[-1]))
        if tol is None:
            settled = bool((np.abs(np.divide(path[-1], path[-2]) - 1) <= _SETTLED).all())
        else:
            settled = previous is not None and np.abs((coef - previous) @ directions).sum() < tol
        if settled:  # The iteration may only be slow, or in units so small that every change is below `tol`.
            top = top or evidence.log(*evidence.peak(np.divide(*path[-1][::-1])))
            if not top - evidence.log(*path[-1]) > _NEAR_PEAK:
                return path
        previous = coef
    warn_not_converged(
        f"BayesianRidge did not converge in {max_iter} iterations. Raise max_iter, or leave out alpha_init and "
        "lambda_init, so that it searches for the best evidence directly."
    )
    return path


@np.errstate(all="ignore")
def posterior(
    rows: Source, noise: Precision, prior: Precision, *, centered: bool, max_iter: int, tol: float | None, scored: bool
) -> Posterior:
    """Search for the highest peak of the evidence, or iterate if a precision to be learnt has a start.

    Then `tol` bounds the sum of the coefficients' changes; None asks for a relative 1e-9.
    """
    rows = rows.as_exact()
    if is_wide(rows):
        reduced, per_weight = reduced_by_copy(rows, centered=centered)
        weight, nobs, leftover, rcond = 1 / per_weight, len(reduced.A), 0.0, 1.0
    else:
        free = solve_direct(rows, 0.0, centered=centered)
        factor, nobs, rcond = free.factor, free.nobs, free.rcond
        reduced, weight, leftover = reduced_by_factor(factor), factor.weight_sum, factor.residual_rms[0]
    y_unit = math.hypot(*reduced.b[0], leftover) or 1.0
    x_unit = float(np.abs(reduced.A).max(initial=0)) or 1.0
    A, b, coef_unit = reduced.A / x_unit, reduced.b[0] / y_unit, np.float64(y_unit) / x_unit
    decompose = partial(_principal, A, b, rcond)
    singular, directions, rotated = (
        decompose() if A.size * len(A) < crossovers.BRIEF_SVD_WORK else run_interruptibly(decompose)
    )
    # Wide data drops the values within the SVD's rounding. A tall factor's rank is already decided, so it drops only
    # those whose squares would underflow.
    kept = (singular > 1e-15 * max(A.shape) * singular.max(initial=0)) | ((singular > 1e-150) & (not is_wide(rows)))
    singular, directions, rotated = singular[kept], directions[kept], rotated[kept]
    if noise.fixed is None:
        _check_weight(weight, noise, nobs, len(singular) + centered)
    if len(singular) >= nobs - centered:
        unexplained = 0.0
    elif is_wide(rows):
        unexplained = float(np.square(b - A @ (rotated / singular @ directions)).sum())
    else:
        unexplained = (leftover / y_unit) ** 2

    def scaled(precision: Precision, unit: Any) -> Precision:
        fixed, start = (value and value * unit * unit for value in (precision.fixed, precision.start))
        rate = _WEAK if precision.rate is None else precision.rate / unit / unit
        return Precision(fixed, start, precision.shape, rate)

    given = scaled(noise, y_unit), scaled(prior, coef_unit)
    evidence = Evidence(weight, singular, rotated, unexplained, *given, coef_unit * coef_unit)
    start = evidence.noise.fixed or evidence.noise.start or 1.0, evidence.prior.fixed or evidence.prior.start or 1.0
    if any(precision.start and not precision.fixed for precision in (noise, prior)):
        path = _iterate(evidence, start, max_iter, tol and tol / coef_unit, directions)
    else:
        path = [start, evidence.peak()]
    alpha, lambda_ = map(np.float64, path[-1])
    units_term = (weight + 2 * noise.shape) * np.log(y_unit) + 2 * prior.shape * np.log(coef_unit)
    scores = [float(evidence.log(*precisions) - units_term) for precisions in path] if scored else []
    coef, values, n_iter = evidence.state(lambda_ / alpha)[0], evidence.values, len(path) - 1
    coef = coef @ directions * A.any(axis=0)  # a constant column gets zero, not rounding
    # The SVD's error is relative to its greatest value, which is too coarse for columns in small units.
    graded = len(values) and (not kept.all() or singular.min() < _GRADED * singular.max())
    if graded and not is_wide(rows) and np.isfinite(penalty := lambda_ / alpha / weight):
        coef = solve_direct(Rows(A, b), penalty, centered=False).coef
    coef = coef * coef_unit
    variances = coef_unit * coef_unit / (alpha * values + lambda_)
    precisions = float(alpha / y_unit / y_unit), float(lambda_ / coef_unit / coef_unit)
    if not (np.isfinite(coef).all() and all(np.finfo(float).tiny < precision < np.inf for precision in precisions)):
        raise ValueError(
            "The precisions are out of float64's range. Rescale X or y, or give the priors a rate above zero."
        )
    return Posterior(
        coef, float(reduced.intercept(coef)[0]), *precisions, reduced.x_means, directions, variances, n_iter, scores
    )
