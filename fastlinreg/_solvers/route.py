"""Choosing how least squares or ridge is solved, and solving it that way."""

import enum
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.decision import SQUARES_HELD
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.views import sparse_cost
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import PHYSICAL_BYTES
from fastlinreg._solvers.direct.blocks import solve_in_blocks
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.penalties import solve_for_each
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import RowSpectrum
from fastlinreg._solvers.direct.wide_tally import solve_wide_tally
from fastlinreg._solvers.krylov.solve import solve_iteratively
from fastlinreg._solvers.solution import Iterated
from fastlinreg._types import Array


class Route(enum.Enum):
    """The first two are taken in one call to the kernels, if the problem is small enough."""

    PRIMAL = enum.auto()  # through X'X, from rows or from their tally
    DUAL = enum.auto()  # through XX'
    WIDE_TALLY = enum.auto()  # the dual form, on the root of a tally of few rows
    SPARSE_DUAL = enum.auto()  # the dual form, for as long as it need not fill X in; otherwise iteration
    ITERATIVE = enum.auto()


class Method(NamedTuple):
    """What the user asked for."""

    name: Any = "auto"
    tol: float | None = None
    max_iter: int | None = None
    may_be_small: bool = True  # False once `kernels.solve_small` has declined these arrays
    may_be_single: bool = False  # the answer is the user's, so for float32 X it need only keep float32's promise

    def tolerance_on(self, source: Source) -> float:
        return tolerance_for(source) if self.may_be_single else kernels.TOLERANCE


_AUTO, _DIRECT = Method(), Method("direct")


def choose_route(source: Source, method: str, *, penalised: bool) -> Route:
    if isinstance(source, Rows):
        wanted = method != "auto" or _needs_iteration(source, penalised=penalised)
        if method != "direct" and source.features and wanted:
            return Route.SPARSE_DUAL if method == "auto" and _has_few_sparse_rows(source) else Route.ITERATIVE
        return Route.DUAL if source.features > source.count else Route.PRIMAL
    if method not in ("auto", "direct"):
        raise ValueError(f'solver={method!r} needs the rows in memory. With Dask, pass solver="auto".')
    wide = not penalised and too_wide_for_primal(source.filled_tally().nobs, source.features)
    return Route.WIDE_TALLY if wide else Route.PRIMAL


def _needs_iteration(rows: Rows, *, penalised: bool) -> bool:
    if isinstance(rows.X, OperatorMatrix):
        return True
    if rows.sparse is not None:
        if rows.features > rows.count:
            return rows.count**2 * rows.features > crossovers.MOST_DUAL_WORK
        penalised &= rows.X.coding is None  # the moments of dummies cost less than a step of CG
        return rows.features > (
            crossovers.MOST_DIRECT_RIDGE_FEATURES if penalised else crossovers.MOST_DIRECT_OLS_FEATURES
        )
    # Hundreds of passes over a dense X far larger than memory should be asked for, so that one is refused.
    too_large = 8 * SQUARES_HELD * min(rows.X.shape) ** 2 > PHYSICAL_BYTES
    return too_large and rows.count * rows.features < PHYSICAL_BYTES


def _has_few_sparse_rows(rows: Rows) -> bool:
    """XX' is then cheap, however many the features are."""
    if rows.sparse is None or not rows.count < min(rows.features, crossovers.MOST_DIRECT_RIDGE_FEATURES):
        return False
    return sparse_cost(rows.sparse, 0, transposed=True) is not None


def too_wide_for_primal(count: Any, features: int) -> Any:
    """For one count of rows, or an array of them."""
    return (features > count) & (features > kernels.WIDE_PRIMAL_FEATURES)


def is_wide(source: Source) -> bool:
    return choose_route(source, "direct", penalised=True) is Route.DUAL


def iterates(source: Source) -> bool:
    """Tell whether least squares might, by default."""
    return choose_route(source, "auto", penalised=False) in (Route.SPARSE_DUAL, Route.ITERATIVE)


def suits_row_spectrum(source: Source) -> bool:
    """Tell whether a search should decompose XX'. That costs far more than one solve, and so pays for more rows."""
    if not is_wide(source):
        return False
    rows = source.as_rows()
    return not iterates(rows) or (rows.sparse is not None and rows.count <= crossovers.MOST_SPARSE_SPECTRUM_ROWS)


def direct_solver(
    source: Source, *, centered: bool, needs_factor: bool = False, tolerance: float = kernels.TOLERANCE
) -> Primal | Dual:
    if is_wide(source):
        return Dual(source.as_rows(), centered=centered, needs_factor=needs_factor, tolerance=tolerance)
    return Primal(source, centered=centered, needs_factor=needs_factor, tolerance=tolerance)


def solve_least_squares(
    source: Source,
    alphas: Array | float,
    method: Method = _AUTO,
    *,
    centered: bool,
    needs_factor: bool = False,
    resumable: bool = False,
) -> Solution | Iterated:
    """`alphas` is one penalty, or one for each target.

    `needs_factor` asks a least-squares solve for its singular values even if it is wide. A `resumable` solution keeps
    its moments, so that a stream can go on from it.
    """
    alpha, greatest = _extremes(alphas)
    route, shared = choose_route(source, method.name, penalised=greatest > 0), alpha == greatest
    if route is Route.SPARSE_DUAL and shared:
        dual = Dual(source.as_rows(), centered=centered, needs_factor=not alpha)
        if few := dual.solve_by_cholesky(alpha):
            return _shaped_like_y(few, source)
    if route in (Route.SPARSE_DUAL, Route.ITERATIVE):
        return _iterate(source.as_rows(), np.full(source.targets, alphas), method, centered=centered)
    if route is Route.WIDE_TALLY and (wide := solve_wide_tally(source.filled_tally(), centered=centered)):
        return _shaped_like_y(wide, source)

    def directly(rows: Source, targets: slice = slice(None)) -> Solution:
        own = alpha if shared else np.asarray(alphas)[targets]
        at_once = route is not Route.WIDE_TALLY and (method.may_be_small or rows is not source)
        if at_once and shared and (small := rows.solve_at_once(alpha, **options, resumable=resumable)):
            return small
        solver = direct_solver(rows, **options, tolerance=method.tolerance_on(rows))
        return _by_passes(solver, own, method, resumable=resumable)

    options = {"centered": centered, "needs_factor": needs_factor}
    many = source.targets > crossovers.LEAST_BLOCK_TARGETS and isinstance(source, Rows)
    return (many and solve_in_blocks(source.as_rows(), directly)) or directly(source)


def _by_passes(solver: Primal | Dual, alphas: Array | float, method: Method, *, resumable: bool) -> Solution:
    keeps_moments = resumable and isinstance(solver, Primal) and not solver.needs_factor  # or else it resumes from that
    tolerance = _single_tolerance(solver, alphas, method, keeps_moments) if isinstance(alphas, float) else 0.0
    if tolerance:
        solver.needs_factor |= keeps_moments  # which holds float32 moments to the tolerance, and not only the answer
        solution = _shaped_like_y(solver.solve(float(alphas), np.arange(solver.rows.targets), tolerance), solver.rows)
    else:
        solution = solve_each(solver, alphas)
    if keeps_moments and solver.scale is None:
        solution.moments = solver.moments[: kernels.moments_size(solver.rows.features, solver.rows.width)]
    return solution


def solve_direct(
    source: Source, alphas: Array | float, method: Method = _DIRECT, *, centered: bool, needs_factor: bool = False
) -> Solution:
    solution = solve_least_squares(source, alphas, method, centered=centered, needs_factor=needs_factor)
    assert isinstance(solution, Solution)
    return solution


def _single_tolerance(solver: Primal | Dual, alpha: float, method: Method, keeps_moments: bool) -> float:
    """Return the tolerance for an answer that starts from float32 moments, or zero if it should not."""
    source = solver.rows
    relaxed = method.may_be_single and source.X.is_float32
    if not (source.gains_by_float32 and (relaxed or (alpha > 0 and not (solver.needs_factor or keeps_moments)))):
        return 0.0
    order, length = sorted([source.length(), source.features])
    # The dual form's estimate seldom lets float32 moments stand without a pass for each target.
    refined = not relaxed or (isinstance(solver, Dual) and source.targets > crossovers.MOST_SINGLE_DUAL_TARGETS)
    if not kernels.suits_single(length, order, source.targets, refined):
        return 0.0
    return kernels.FLOAT32_TOLERANCE if relaxed else kernels.TOLERANCE


def _iterate(rows: Rows, alphas: Array, method: Method, *, centered: bool) -> Iterated:
    def directly(readable: Rows) -> tuple[Any, Any, str]:
        solution = solve_direct(readable, alphas, centered=centered)
        return solution.coef, solution.intercept, solution.method

    name: Any = "cg" if method.name == "auto" else method.name
    fallback = directly if method.name == "auto" else None
    return solve_iteratively(
        rows, alphas, name, centered=centered, tol=method.tol, max_iter=method.max_iter, directly=fallback
    )


def _extremes(alphas: Array | float) -> tuple[float, float]:
    if isinstance(alphas, float):
        return alphas, alphas
    return (alphas.item(),) * 2 if len(alphas) == 1 else (float(alphas.min()), float(alphas.max()))


def solve_each(solver: Primal | Dual, alphas: Array | float, spectrum: RowSpectrum | None = None) -> Solution:
    """`spectrum` is the solver's, if that is already known."""
    rows, (least, greatest) = solver.rows, _extremes(alphas)
    if least == greatest:
        return _shaped_like_y(solver.solve(least, np.arange(rows.targets)), rows)
    return solve_for_each(solver, np.asarray(alphas), spectrum)


def tolerance_for(source: Source) -> float:
    """Of an answer that is the user's. Float32 would round away what refining many targets to float64 had gained."""
    many = source.X.is_float32 and source.targets >= crossovers.LEAST_RELAXED_TARGETS
    return kernels.FLOAT32_TOLERANCE / 100 if many else kernels.TOLERANCE


def _shaped_like_y(fresh: Solution, source: Source) -> Solution:
    """Drop the targets' axis if y was a vector."""
    if source.y.is_vector:
        fresh.coef, fresh.intercept, fresh.rss = fresh.coef[0], fresh.intercept.item(), fresh.rss.item()
    return fresh
