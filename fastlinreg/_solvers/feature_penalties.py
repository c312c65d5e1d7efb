"""Ridge whose penalty differs among the features, by `penalty_factor` or `standardize`.

The primal decision takes such a penalty as it is. For the other routes X is copied, and turned into a problem whose
penalty is the same for all.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.layout import check_column_order
from fastlinreg._data.pairing import labels_of
from fastlinreg._data.parameters import check_flag
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rounding import rounding_judge
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.spreads import spreads
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.penalties import solve_path
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.route import (
    Method,
    Route,
    choose_route,
    direct_solver,
    solve_direct,
    solve_each,
    solve_least_squares,
    tolerance_for,
)
from fastlinreg._solvers.solution import Iterated
from fastlinreg._types import Array, Data

_COPIES_HELD = 4


class FeaturePenalties(NamedTuple):
    factors: Array | None
    standardize: bool

    @property
    def are_equal(self) -> bool:
        return self.factors is None and not self.standardize

    def roots(self, units: Array | float, features: int) -> Array:
        """A constant column has a unit of zero. Its coefficient is zero under any penalty."""
        return np.sqrt(np.ones(features) if self.factors is None else self.factors) * np.where(units, units, 1)


EQUAL = FeaturePenalties(None, False)


def check_penalties(rows: Source, penalty_factor: Data, standardize: object) -> FeaturePenalties:
    factors = None if penalty_factor is None else _check_factors(penalty_factor, rows)
    return FeaturePenalties(factors, check_flag(standardize, "standardize"))


def _check_factors(penalty_factor: Data, rows: Source) -> Array:
    check_column_order("penalty_factor", labels_of(penalty_factor), rows.X.names or rows.X.labels, "X")
    matrix = None if np.isscalar(penalty_factor) else as_matrix(penalty_factor, "penalty_factor")
    if matrix is None or not matrix.is_vector or matrix.shape[0] != rows.features:
        raise ValueError(f"penalty_factor must have one number for each of the {rows.features} features.")
    factors = matrix.dense()[:, 0].astype(np.float64)
    if not 0 <= factors.min(initial=0) <= factors.max(initial=0) < np.inf:
        raise ValueError("Each penalty_factor must be finite, and zero or more.")
    return factors


def primal_with(
    source: Source,
    penalties: FeaturePenalties,
    *,
    centered: bool,
    needs_factor: bool = False,
    tolerance: float = kernels.TOLERANCE,
) -> Primal:
    solver = Primal(source, centered=centered, needs_factor=needs_factor, tolerance=tolerance)
    if not penalties.are_equal:
        units = solver.correlations().x_units if penalties.standardize else 1.0
        solver.root_factors = penalties.roots(units, source.features)
    return solver


class _Equalised:
    """`rows` has X's penalised columns over their roots, less what the unpenalised ones explain."""

    def __init__(self, given: Rows, penalties: FeaturePenalties, *, centered: bool) -> None:
        units = spreads(given, centered=centered).unscaled().units[: given.features] if penalties.standardize else 1.0
        roots = penalties.roots(units, given.features)
        self.may_round, self.free, self.roots = rounding_judge(given), roots == 0, roots[roots > 0]
        self.means, self.explained = np.zeros(given.features), None
        if given.sparse is not None and not self.free.any():
            self.rows = Rows(given.sparse.csr.multiply(1 / roots), given.y, given.weights, given.nan_policy)
            return
        require_memory(8 * _COPIES_HELD * given.count * given.features, given.X.shape)
        kept, y, weights = given.counted()
        given.refuse_bad_values()
        X, self.means = kernels.center(given.X.dense()[kept], weights, centered=centered)
        table = np.column_stack([X[:, ~self.free] / self.roots, y])
        if self.free.any():
            free = Rows(X[:, self.free], table, weights)
            self.explained = solve_direct(free, 0.0, centered=centered)
            table -= predict(free.X, self.explained.coef, self.explained.intercept)
        X, y = np.hsplit(table, [len(self.roots)])
        self.rows = Rows(X, y[:, 0] if given.y.is_vector else y, weights)

    def restored(self, answer: Solution | Iterated) -> Solution | Iterated:
        scaled, count = np.atleast_2d(answer.coef), len(self.roots)
        coef, intercept = np.empty((len(scaled), len(self.free))), np.array(answer.intercept, ndmin=1)
        coef[:, ~self.free] = scaled / self.roots
        if (explained := self.explained) is not None:
            coef[:, self.free] = explained.coef[count:] - scaled @ explained.coef[:count]
            intercept += explained.intercept[count:] - scaled @ explained.intercept[:count]
        intercept -= coef @ self.means
        rounds = self.may_round(coef, intercept)
        slopes, level = (coef, intercept) if answer.coef.ndim == 2 else (coef[0], intercept.item())
        if isinstance(answer, Iterated):
            return answer._replace(coef=slopes, intercept=level, may_round=rounds)
        return replace(answer, coef=slopes, intercept=level, may_round=rounds, record=None)


def solve_ridge(
    source: Source, alphas: Array, penalties: FeaturePenalties, method: Method, *, centered: bool
) -> Solution | Iterated:
    if choose_route(source, method.name, penalised=True) is Route.PRIMAL:
        return solve_each(
            primal_with(source, penalties, centered=centered, tolerance=method.tolerance_on(source)), alphas
        )
    equalised = _Equalised(source.as_rows(), penalties, centered=centered)
    found = solve_least_squares(equalised.rows, alphas, method._replace(may_be_small=True), centered=centered)
    return equalised.restored(found)


def solve_ridge_path(
    source: Source, alphas: Array, penalties: FeaturePenalties, *, centered: bool
) -> Iterator[Solution | Iterated]:
    """Yield the answer at each alpha."""
    route, tolerance = choose_route(source, "auto", penalised=True), tolerance_for(source)
    if route is Route.PRIMAL:
        yield from solve_path(primal_with(source, penalties, centered=centered, tolerance=tolerance), alphas)
    elif not penalties.are_equal:
        equalised = _Equalised(source.as_rows(), penalties, centered=centered)
        path = solve_ridge_path(equalised.rows, alphas, EQUAL, centered=centered)
        yield from map(equalised.restored, path)
    elif route is Route.ITERATIVE:
        yield from (solve_least_squares(source, float(alpha), centered=centered) for alpha in alphas)
    else:
        yield from solve_path(direct_solver(source, centered=centered, tolerance=tolerance), alphas)
