"""Least squares and ridge with coefficients of zero or more."""

import numpy as np
import scipy.linalg
import scipy.optimize

from fastlinreg._data.rows import Rows
from fastlinreg._models.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._results.fit import Fit, plain_fit
from fastlinreg._summary.direct import is_wide
from fastlinreg._summary.primal import Primal
from fastlinreg._types import Array

_MOST_AUGMENTED_FEATURES = 500
_STATIONARY = 1e-12  # a gradient this small, relative to its terms, is zero


def nonnegative(rows: Rows, alphas: Array, *, centered: bool) -> Fit:
    """Fit each target with its own penalty."""
    coef, intercept = np.empty((rows.targets, rows.features)), np.empty(rows.targets)
    if is_wide(rows):
        reduced, per_weight = reduced_by_copy(rows, centered=centered)
        coef[:] = [_wide_ridge(reduced.A, b, alpha * per_weight) for b, alpha in zip(reduced.b, alphas, strict=True)]
        return plain_fit(coef, reduced.intercept(coef), "nnls", len(reduced.A), rows)

    primal = Primal(rows, centered=centered, needs_factor=True)
    for alpha in set(alphas.tolist()):
        targets = np.flatnonzero(alphas == alpha)
        free = primal.solve(alpha, targets)
        coef[targets], intercept[targets] = free.coef, free.intercept
        reduced = reduced_by_factor(free.factor)  # its root includes the penalty
        for position in np.flatnonzero((free.coef < 0).any(axis=1)):
            bounded = coef[targets[position]] = _nnls(reduced.A, reduced.b[position])
            intercept[targets[position]] = reduced.intercept(bounded)[position]
    return plain_fit(coef, intercept, "nnls", free.nobs, rows)


def _nnls(A: Array, b: Array) -> Array:
    """SciPy's tolerances and iteration limit assume columns of similar size."""
    units, size = np.abs(A).max(axis=0), np.abs(b).max()
    coef, live = np.zeros(len(units)), units > 0
    if size > 0 and live.any():
        scaled = scipy.optimize.nnls(A[:, live] / units[live], b / size, maxiter=100 * len(units))[0]
        coef[live] = scaled * (size / units[live])
    return coef


def _wide_ridge(A: Array, b: Array, alpha: float) -> Array:
    count, features = A.shape
    if alpha == 0:
        return _nnls(A, b)
    # NNLS costs features^3, so many features start from the dual. That cancels where a small alpha leaves a
    # large residual, but there few features are active, and NNLS on a growing set of them is cheap.
    many = features > _MOST_AUGMENTED_FEATURES
    coef, chosen = _by_dual(A, b, alpha) if many else np.zeros(features), np.full(features, not many)
    sizes = np.linalg.norm(A, axis=0) * np.linalg.norm(b)
    while True:
        if chosen.any():
            rows = np.vstack([A[:, chosen], alpha**0.5 * np.eye(chosen.sum())])
            coef = np.zeros(features)
            coef[chosen] = _nnls(rows, np.r_[b, np.zeros(chosen.sum())])
        gradient = (b - A @ coef) @ A - alpha * coef
        violation = np.where(coef > 0, np.abs(gradient), gradient) - _STATIONARY * (sizes + alpha * coef)
        violators = np.flatnonzero((violation > 0) & ~chosen)
        if not len(violators):
            return coef
        chosen[violators[np.argsort(-violation[violators])[: count + chosen.sum()]]] = True


def _by_dual(A: Array, b: Array, alpha: float) -> Array:
    """coef = max(A'a, 0) at the minimum of a convex, piecewise quadratic dual, which Newton's method finds."""
    count, features = A.shape

    def objective(a: Array) -> float:
        return float(np.square(np.maximum(a @ A, 0)).sum() + alpha * a @ a - 2 * b @ a)

    dual, support = np.zeros(count), np.ones(features, bool)
    while True:
        R = np.linalg.qr(np.vstack([A.T[support], alpha**0.5 * np.eye(count)]), mode="r")
        step, current = scipy.linalg.cho_solve((R, False), b) - dual, objective(dual)
        if np.array_equal((dual + step) @ A > 0, support):
            return np.asarray(np.maximum((dual + step) @ A, 0))
        length = next((t for t in 0.5 ** np.arange(60) if objective(dual + t * step) < current), 0)
        if length == 0 and (dual.any() or not support.any()):  # only rounding is left
            return np.maximum(dual @ A, 0)
        dual += length * step
        support = dual @ A > 0
