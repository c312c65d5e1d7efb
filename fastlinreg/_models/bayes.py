"""Bayesian linear regression, with its two precisions chosen by maximising the evidence (MacKay, 1992).

In X's principal directions the posterior is diagonal, so once those are found each iteration costs O(rank).
The work is done with y and X each divided by a typical size.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.rows import Rows
from fastlinreg._models.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._runtime.pool import single_threaded_blas
from fastlinreg._summary.direct import is_wide, solve_direct
from fastlinreg._types import Array

_WEAK = 1e-6  # a default hyperprior's rate, for data of size 1
_SETTLED = 1e-9
_THREADED_ORDER = 300  # from here BLAS's threads gain more than their spinning costs


class Precision(NamedTuple):
    """Of the noise, or of the coefficients' prior: fixed, or learnt under a Gamma(shape, rate) prior."""

    fixed: float | None
    start: float | None
    shape: float
    rate: float | None  # None is weak, whatever the units


class Posterior(NamedTuple):
    coef: Array
    intercept: float
    noise_precision: float
    prior_precision: float
    x_means: Array
    directions: Array  # (rank, features), orthonormal
    variances: Array  # along them; across them it is the prior's
    n_iter: int
    scores: list[float]  # the log evidence before each iteration, and at the end


def _principal(A: Array, rcond: float) -> tuple[Array, Array]:
    """Return A's singular values and right vectors: by the faster eigendecomposition, if that is accurate."""
    if len(A) == A.shape[1] and rcond > 4e-3:
        values, vectors = np.linalg.eigh(A.T @ A)
        if values[0] > 1e-5 * values[-1]:
            return np.sqrt(values), vectors.T
    _, singular, directions = np.linalg.svd(A, full_matrices=False)
    return singular, directions


@np.errstate(all="ignore")
def posterior(
    rows: Rows, noise: Precision, prior: Precision, *, centered: bool, max_iter: int, tol: float | None
) -> Posterior:
    """`tol` bounds the sum of the coefficients' changes; None asks for a relative 1e-9."""
    rows.X.take_as_exact()
    if is_wide(rows):
        reduced, per_weight = reduced_by_copy(rows, centered=centered)
        weight, leftover, rcond = 1 / per_weight, 0.0, 1.0
    else:
        free = solve_direct(rows, 0.0, centered=centered)
        factor, rcond = free.factor, free.rcond
        reduced, weight, leftover = reduced_by_factor(factor), factor.weight_sum, factor.residual_rms[0]
    y_unit = math.hypot(*reduced.b[0], leftover) or 1.0
    x_unit = float(np.abs(reduced.A).max(initial=0)) or 1.0
    A, b, coef_unit = reduced.A / x_unit, reduced.b[0] / y_unit, np.float64(y_unit) / x_unit
    with single_threaded_blas() if len(A) < _THREADED_ORDER else contextlib.nullcontext():
        singular, directions = _principal(A, rcond)
        left = A @ directions.T
        kept = (singular > 1e-15 * max(A.shape) * singular.max(initial=0)) | ((singular > 1e-150) & (not is_wide(rows)))
        singular, directions = singular[kept], directions[kept]
        rotated = b @ left[:, kept] / singular
    unexplained = (leftover / y_unit) ** 2 + (
        np.square(b - left[:, kept] @ (rotated / singular)).sum() if is_wide(rows) else 0
    )
    values, units = weight * singular**2, (y_unit, coef_unit)

    def state(ratio: Array | float) -> tuple[Array, Array, Array]:
        """At prior / noise precision: the rotated coefficients, the sum of squared errors, and the effective rank."""
        share = values / (values + ratio)
        sse = weight * (unexplained + np.square(rotated * (ratio / (values + ratio))).sum(axis=-1))
        return rotated * share / singular, sse, share.sum(axis=-1)

    def scaled(value: float | None, which: int, power: int, default: float) -> float:
        return default if value is None else value * units[which] ** (power / 2) * units[which] ** (power / 2)

    rates = [scaled(precision.rate, which, -2, _WEAK) for which, precision in enumerate((noise, prior))]
    alpha, lambda_ = 1.0, 1.0
    if unexplained > 0 and len(values) and not is_wide(rows):
        # With columns in mixed units the evidence has several peaks. Start on the highest.
        ratios = np.geomspace(max(values.min() / weight * 1e-3, 1e-300), values.max() * 1e3, 40)[:, None]
        coefs, sse, _ = state(ratios)
        misfit = sse + ratios[:, 0] * np.square(coefs).sum(axis=1)
        best = (weight * np.log(misfit) + np.log1p(values / ratios).sum(axis=1)).argmin()
        alpha = weight / misfit[best]
        lambda_ = alpha * ratios[best, 0]
    alpha = scaled(noise.fixed or noise.start, 0, 2, alpha)
    lambda_ = scaled(prior.fixed or prior.start, 1, 2, lambda_)

    def log_evidence(coef: Array, sse: Array) -> float:
        shapes = noise.shape * np.log(alpha / y_unit / y_unit) + prior.shape * np.log(lambda_ / coef_unit / coef_unit)
        fit = weight * (np.log(alpha / (2 * np.pi)) - 2 * np.log(y_unit)) - alpha * sse - lambda_ * coef @ coef
        return float(
            shapes - rates[0] * alpha - rates[1] * lambda_ + (fit - np.log1p(alpha * values / lambda_).sum()) / 2
        )

    scores, previous, n_iter = [], None, 0
    while n_iter < max_iter:
        coef, sse, effective = state(lambda_ / alpha)
        scores.append(log_evidence(coef, sse))
        before, n_iter = (alpha, lambda_), n_iter + 1
        if prior.fixed is None:
            lambda_ = float((effective + 2 * prior.shape) / (coef @ coef + 2 * rates[1]))
        if noise.fixed is None:
            alpha = float((max(float(weight - effective), 0.0) + 2 * noise.shape) / (sse + 2 * rates[0]))
        if tol is None and (np.abs(np.divide((alpha, lambda_), before) - 1) <= _SETTLED).all():
            break
        if tol is not None and previous is not None and np.abs((coef - previous) @ directions).sum() * coef_unit < tol:
            break
        previous = coef
    coef, sse, _ = state(lambda_ / alpha)
    scores.append(log_evidence(coef, sse))
    coef = coef @ directions * A.any(axis=0)  # a constant column gets zero, not rounding
    # The SVD is only as good as its greatest value allows, which is too little for columns in small units.
    graded = len(values) and (not kept.all() or singular.min() < 1e-8 * singular.max())
    if graded and not is_wide(rows) and np.isfinite(penalty := lambda_ / alpha / weight):
        coef = solve_direct(Rows(A, b), penalty, centered=False).coef
    coef = coef * coef_unit
    variances = coef_unit * coef_unit / (alpha * values + lambda_)
    precisions = alpha / y_unit / y_unit, float(lambda_ / coef_unit / coef_unit)
    if not (np.isfinite(coef).all() and all(np.finfo(float).tiny < precision < np.inf for precision in precisions)):
        raise ValueError(
            "The precisions are out of float64's range. Rescale X or y, or give the priors a rate above zero."
        )
    return Posterior(
        coef, float(reduced.intercept(coef)[0]), *precisions, reduced.x_means, directions, variances, n_iter, scores
    )
