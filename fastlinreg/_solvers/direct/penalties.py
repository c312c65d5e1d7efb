"""Ridge with more than one penalty: an alpha for each target, or a path of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rounding import rounding_judge
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import ColumnSpectrum, RowSpectrum, spectrum_of
from fastlinreg._types import Array


@np.errstate(all="ignore")
def solve_for_each(
    solver: Primal | Dual,
    alphas: Array,
    spectrum: RowSpectrum | ColumnSpectrum | None = None,
    may_round: Callable[[Array, Array], bool] | None = None,
) -> Solution:
    """Solve each target at its own alpha. The evidence is that of the smallest, and no factor is kept.

    Many alphas share one eigendecomposition. A target that this leaves in doubt gets the whole decision.
    """
    rows = solver.rows
    if spectrum is None and len(np.unique(alphas)) > crossovers.MOST_CHOLESKY_FACTORS:
        spectrum = spectrum_of(solver)
    left, rounds, least = np.arange(rows.targets), True, alphas.min()
    if spectrum is not None and (found := spectrum.answers(alphas)) is not None:
        coef, intercept, rss = found[:3]
        # The estimates are made of squares, so they hold only for numbers of ordinary sizes.
        sizes = [alphas, np.square(coef).max(axis=1, initial=0), rss]
        ordinary = np.all([kernels.are_safe(np.ascontiguousarray(each)) for each in sizes], axis=0) & (
            solver.scale is None
        )
        left, dual = np.flatnonzero(~((found.error <= solver.tolerance) & ordinary)), isinstance(solver, Dual)
        nobs = spectrum.nobs
        rcond = float(found.condition.max() ** -0.5)
        evidence = Solution(coef, intercept, rss, "dual-" * dual + "eigen", rows.features, rcond, nobs, None, True)
    else:
        coef, intercept, rss = np.empty((rows.targets, rows.features)), np.empty(rows.targets), np.empty(rows.targets)
    for targets in _by_falling_alpha(alphas, left):
        solution = solver.solve(alpha := float(alphas[targets[0]]), targets)
        coef[targets], intercept[targets], rss[targets] = solution.coef, solution.intercept, solution.rss
        rounds &= solution.may_round
        if alpha == least:
            evidence = solution
    if len(left) < rows.targets:
        rounds = rounds and (may_round or rounding_judge(rows))(coef, intercept)
    return replace(evidence, coef=coef, intercept=intercept, rss=rss, record=None, may_round=rounds)


def _by_falling_alpha(alphas: Array, targets: Array) -> list[Array]:
    targets = targets[np.argsort(-alphas[targets], kind="stable")]
    return np.split(targets, np.flatnonzero(np.diff(alphas[targets])) + 1) if len(targets) else []


def solve_path(solver: Primal | Dual, alphas: Array) -> Iterator[Solution]:
    """Solve every target at each alpha in turn."""
    with np.errstate(all="ignore"):
        spectrum = spectrum_of(solver) if len(alphas) > crossovers.LEAST_SPECTRAL_ALPHAS else None
    may_round = rounding_judge(solver.rows)
    return (solve_for_each(solver, np.full(solver.rows.targets, alpha), spectrum, may_round) for alpha in alphas)
