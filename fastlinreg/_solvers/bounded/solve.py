"""Choosing the small problem on which the limits are imposed."""

import numpy as np

from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.bounded.active_set import by_active_sets
from fastlinreg._solvers.bounded.limits import Limits
from fastlinreg._solvers.bounded.unrefined import unrefined_factor, was_moved
from fastlinreg._solvers.bounded.wide_ridge import wide_ridge
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._solvers.feature_penalties import EQUAL, FeaturePenalties, primal_with
from fastlinreg._solvers.krylov.solve import solve_iteratively
from fastlinreg._solvers.route import Method, is_wide, iterates, solve_direct
from fastlinreg._solvers.solution import Answer, Iterated
from fastlinreg._solvers.units import refuse_overflow
from fastlinreg._types import Array


def solve_bounded(
    rows: Source, alphas: Array, limits: Limits, method: Method, penalties: FeaturePenalties = EQUAL, *, centered: bool
) -> Answer | Iterated:
    """Fit each target with its own penalty. The method's limits apply if X is too large for a direct solve."""

    def direct(readable: Rows) -> tuple[Array, Array, str]:
        return _solve_directly(readable, alphas, limits, centered=centered)[:3]

    if not penalties.are_equal:
        return _by_penalty(rows, alphas, limits, penalties, centered=centered)
    if method.name == "direct" or not bounds_by_iteration(rows):
        return _solve_directly(rows, alphas, limits, centered=centered)
    if not limits.only_signs:
        raise ValueError(
            "This sparse X is so large that it would be solved by iteration, which takes only bounds=(0, None) and no "
            'sum_to. Pass solver="direct" if there is memory for a direct solve.'
        )
    tol, max_iter = method.tol, method.max_iter
    return solve_iteratively(
        rows.as_rows(), alphas, "cg", centered=centered, tol=tol, max_iter=max_iter, positive=True, directly=direct
    )


def nonnegative(
    rows: Source,
    alphas: Array,
    penalties: FeaturePenalties = EQUAL,
    *,
    centered: bool,
    tol: float | None = None,
    max_iter: int | None = None,
) -> Answer | Iterated:
    limits = Limits.nonnegative(rows.features)
    return solve_bounded(rows, alphas, limits, Method("auto", tol, max_iter), penalties, centered=centered)


def bounds_by_iteration(rows: Source) -> bool:
    return rows.sparse is not None and iterates(rows)


def bounded_from(free: Solution, rows: Source, limits: Limits, alpha: float = 0.0) -> Answer:
    """Impose the limits, given the unconstrained fit."""
    factor = free.factor
    if len(factor.basis) == free.rank:
        if was_moved(free):
            primal = Primal(rows, centered=factor.centered, needs_factor=True)
            factor = unrefined_factor(free, primal, alpha, np.arange(rows.targets))
        found = by_active_sets(reduced_by_factor(factor), limits, free, factor.basis)
    elif is_wide(rows):  # the dual form keeps no factor
        found = by_active_sets(reduced_by_copy(rows, centered=factor.centered)[0], limits, free)
    else:  # nor does that of a tally, which has no rows to copy
        return _by_penalty(rows, np.zeros(rows.targets), limits, centered=factor.centered)
    return _answer(*found, limits, free.nobs)


def _solve_directly(rows: Source, alphas: Array, limits: Limits, *, centered: bool) -> Answer:
    alpha = float(alphas[0])
    if (alphas != alpha).any() or (alpha and is_wide(rows)):
        return _by_penalty(rows, alphas, limits, centered=centered)
    method = Method("direct", may_be_small=not alpha)  # a ridge that is solved in one call keeps no factor
    free = solve_direct(rows, alpha, method, centered=centered, needs_factor=alpha > 0)
    return bounded_from(free, rows, limits, alpha)


@np.errstate(all="ignore")  # what overflows is refused
def _by_penalty(
    rows: Source, alphas: Array, limits: Limits, penalties: FeaturePenalties = EQUAL, *, centered: bool
) -> Answer:
    """Targets with the same penalty share a factor, whose root includes it, unless the features are too many."""
    coef, intercept = np.empty((rows.targets, rows.features)), np.empty(rows.targets)
    if penalties.are_equal and _too_wide_to_factor(rows):
        reduced, per_weight = reduced_by_copy(rows, centered=centered)
        for t, alpha in enumerate(alphas):
            coef[t] = wide_ridge(reduced.A, reduced.b[t], alpha, per_weight, limits.for_targets(slice(t, t + 1)))
        return _answer(coef, reduced.intercept(coef), limits, len(reduced.A))
    primal = primal_with(rows, penalties, centered=centered, needs_factor=True)
    for alpha in set(alphas.tolist()):
        targets = np.flatnonzero(alphas == alpha)
        free = primal.solve(alpha, targets)
        factor = unrefined_factor(free, primal, alpha, targets) if was_moved(free) else free.factor
        own = limits.for_targets(targets)
        coef[targets], intercept[targets] = by_active_sets(reduced_by_factor(factor), own, free, factor.basis)
    return _answer(coef, intercept, limits, free.nobs)


def _too_wide_to_factor(rows: Source) -> bool:
    """The dual takes a QR for each step and target, which a factor of nearly square X soon repays."""
    return is_wide(rows) and rows.features > max(
        crossovers.MOST_AUGMENTED_FEATURES, crossovers.MOST_AUGMENTED_FEATURES_PER_ROW * rows.length()
    )


def _answer(coef: Array, intercept: Array, limits: Limits, nobs: int) -> Answer:
    refuse_overflow(intercept)
    return Answer(coef, intercept, "nnls" if limits.only_signs else "bvls", nobs)
