"""Least squares and ridge with coefficients of zero or more."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.optimize

from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._solvers.direct.active_set import lawson_hanson
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._solvers.krylov.solve import solve_iteratively
from fastlinreg._solvers.route import is_wide, iterates
from fastlinreg._solvers.solution import Answer, Iterated
from fastlinreg._solvers.units import in_own_units, quotient, refuse_overflow
from fastlinreg._types import Array

_LEAST_PENALTY = 1e-200  # A penalty, relative to X, is raised to this so that the dual stays positive definite.
_STIFF = 1e40  # Past this penalty the residual is y itself, so the coefficients have a closed form.
_STATIONARY = 1e-12  # A gradient below this share of its terms counts as zero.


@np.errstate(all="ignore")  # what overflows is refused
def nonnegative(
    rows: Source, alphas: Array, *, centered: bool, tol: float | None = None, max_iter: int | None = None
) -> Answer | Iterated:
    """Fit each target with its own penalty. `tol` and `max_iter` apply if X is too large for a direct solve."""

    def direct(readable: Rows) -> tuple[Array, Array, str]:
        return _solve_directly(readable, alphas, centered=centered)[:3]

    if bounds_by_iteration(rows):
        return solve_iteratively(
            rows.as_rows(), alphas, "cg", centered=centered, tol=tol, max_iter=max_iter, positive=True, directly=direct
        )
    return _solve_directly(rows, alphas, centered=centered)


def bounds_by_iteration(rows: Source) -> bool:
    return rows.sparse is not None and iterates(rows)


def _solve_directly(rows: Source, alphas: Array, *, centered: bool) -> Answer:
    coef, intercept = np.empty((rows.targets, rows.features)), np.empty(rows.targets)
    if is_wide(rows):
        reduced, per_weight = reduced_by_copy(rows, centered=centered)
        coef[:] = [_wide(reduced.A, b, alpha, per_weight) for b, alpha in zip(reduced.b, alphas, strict=True)]
        return _answer(coef, reduced.intercept(coef), len(reduced.A))

    primal = Primal(rows, centered=centered, needs_factor=True)
    for alpha in set(alphas.tolist()):
        targets = np.flatnonzero(alphas == alpha)
        free = primal.solve(alpha, targets)
        coef[targets], intercept[targets] = _bounded(free)
    return _answer(coef, intercept, free.nobs)


@np.errstate(all="ignore")
def nonnegative_from(free: Solution, rows: Source) -> Answer | Iterated:
    """As `nonnegative` with no penalty, given the unconstrained fit."""
    if len(free.factor.basis) < free.rank:  # the dual form keeps no factor
        return nonnegative(rows, np.zeros(rows.targets), centered=free.factor.centered)
    return _answer(*_bounded(free), free.nobs)


def _bounded(free: Solution) -> tuple[Array, Array]:
    coef, intercept = np.array(free.coef, float, ndmin=2), np.array(free.intercept, float, ndmin=1)
    reduced = reduced_by_factor(free.factor)  # its root includes any penalty
    # A constant column's only entry is in its penalty's row. Zeroing that makes its coefficient exactly zero.
    stored = reduced.A != 0
    varying = (stored & ((stored.sum(axis=1) > 1) | reduced.b.any(axis=0))[:, None]).any(axis=0)
    A = reduced.A if varying.all() else reduced.A * varying
    for target in np.flatnonzero((coef < 0).any(axis=1)):
        coef[target] = _nnls(A, reduced.b[target])
        intercept[target] = reduced.intercept(coef[target])[target]
    return coef, intercept


def _answer(coef: Array, intercept: Array, nobs: int) -> Answer:
    refuse_overflow(intercept)
    return Answer(coef, intercept, "nnls", nobs)


def _nnls(A: Array, b: Array) -> Array:
    """Scale the columns first, as SciPy's tolerances assume similar sizes. Its iteration limit is raised too."""
    units, size = np.abs(A).max(axis=0), np.abs(b).max()
    coef, live = np.zeros(len(units)), units > 0
    if size > 0 and live.any():
        A, b = A.compress(live, axis=1) / units[live], b / size
        brief = A.size * min(A.shape) <= crossovers.BRIEF_NNLS_WORK
        scaled = scipy.optimize.nnls(A, b, maxiter=100 * len(units))[0] if brief else lawson_hanson(A, b)
        coef[live] = in_own_units(scaled, units[live], size)
    return coef


def _wide(A: Array, b: Array, alpha: float, per_weight: float) -> Array:
    """Leave out the constant columns, and bring the rest to a size whose squares are in range."""
    extents, size = np.abs(A).max(axis=0), np.abs(b).max()
    if alpha == 0 or size == 0 or not extents.any():
        return _nnls(A, b)
    top, live, coef = extents.max(), extents > 0, np.zeros(len(extents))
    penalty = float(quotient([alpha, per_weight], [top, top]))
    if penalty > _STIFF:
        return quotient([np.maximum(b / size @ (A / top), 0), size, top], [alpha, per_weight])
    coef[live] = _wide_ridge(A[:, live] / top, b / size, max(penalty, _LEAST_PENALTY))
    return in_own_units(coef, np.full(len(coef), top), size)


def _wide_ridge(A: Array, b: Array, alpha: float) -> Array:
    count, features = A.shape
    # NNLS costs features^3, so many features start from the dual. That cancels where a small alpha leaves a
    # large residual, but there few features are active, and NNLS on a growing set of them is cheap.
    many = features > crossovers.MOST_AUGMENTED_FEATURES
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
        R = run_interruptibly(partial(np.linalg.qr, np.vstack([A.T[support], alpha**0.5 * np.eye(count)]), mode="r"))
        step, current = scipy.linalg.cho_solve((R, False), b) - dual, objective(dual)
        if np.array_equal((dual + step) @ A > 0, support):
            return np.asarray(np.maximum((dual + step) @ A, 0))
        # After 60 halvings a step is below float64's precision.
        length = next((t for t in 0.5 ** np.arange(60) if objective(dual + t * step) < current), 0)
        if length == 0 and (dual.any() or not support.any()):  # only rounding is left
            return np.maximum(dual @ A, 0)
        dual += length * step
        support = dual @ A > 0
