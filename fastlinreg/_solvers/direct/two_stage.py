"""Two-stage least squares, on the factor of one regression: that of y on [X, endog, instruments].

The factor's rows have the same products as the data's, so both stages are small problems on those rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._solvers.route import solve_direct
from fastlinreg._types import Array


class _Span(NamedTuple):
    """Some columns, as ``axes @ root``."""

    axes: Array  # orthonormal
    others: Array  # the axes that the columns do not reach
    root: Array
    basis: Array  # the columns in which `root` is upper triangular
    rcond: float


def _span_of(columns: Array, units: Array, tolerance: float) -> _Span:
    """A column depends on the others if they leave less than `tolerance` of its unit."""
    from scipy.linalg import block_diag, qr

    # X's columns usually are a triangle already, which leaves only a small corner to factor.
    scaled, count = columns / units, min(columns.shape)
    is_done = ~np.tril(scaled[:, :count], -1).any(axis=0) & (np.abs(scaled.diagonal()) > tolerance)
    done = int(np.append(is_done, False).argmin())
    axes, upper, pivots = qr(scaled[done:, done:], pivoting=True)
    more = int(np.count_nonzero(np.abs(upper.diagonal()) > tolerance))
    root = np.vstack([scaled[:done], np.pad(upper[:more, np.argsort(pivots)], [(0, 0), (done, 0)])])
    basis = np.r_[:done, done + pivots[:more]].astype(np.intp)
    rcond = float(np.abs(root[:, basis].diagonal()).min(initial=1))
    reached, others = np.hsplit(block_diag(np.eye(done), axes), [done + more])
    return _Span(reached, others, root * units, basis, rcond)


class Stage(NamedTuple):
    solution: Solution  # on the stage's own regressors
    on_all: Solution  # on all the columns, so that its residuals can be found from the rows
    bread: Array  # rotates all the centred columns to the coordinates of the stage's factor


class TwoStages(NamedTuple):
    first: Stage  # the targets are the endogenous columns. In `on_all` they are among X, and y is zero.
    second: Stage  # its factor is that of the first stage's fitted values
    excluded: Array  # the axes of the first stage's coordinates that only the instruments reach


def two_stages(whole: Solution, exogenous: int, regressors: int) -> TwoStages:
    """`whole` is on all the columns. The first `regressors` are X's, which are `exogenous`, and then endog's."""
    factor, width = whole.factor, whole.factor.root.shape[1]
    if len(factor.basis) < whole.rank:
        raise ValueError(f"There are too few rows, {whole.nobs}, for the {width} columns of X, endog and instruments.")
    root, tolerance = factor.root, kernels.dependency_tolerance(1 / whole.rcond, factor.precision)
    tolerance, units = min(tolerance, whole.rcond / 8), np.hypot.reduce(root, axis=0, initial=0)
    units[units == 0] = 1
    given, endog = np.r_[:exogenous, regressors:width], np.arange(exogenous, regressors)
    reach = _span_of(root[:, given], units[given], tolerance)
    fitted = reach.axes.T @ root[:, :regressors]
    second = _span_of(fitted, units[:regressors], tolerance)
    own = _span_of(fitted[:, :exogenous], units[:exogenous], tolerance)
    if len(second.basis) < min(regressors, len(root)):
        needed = len(_span_of(root[:, :regressors], units[:regressors], tolerance).basis)
        if len(second.basis) < needed:
            raise ValueError(
                f"There are too few instruments: endog has {needed - len(own.basis)} independent term(s), and beyond X "
                f"and any fixed effects the instruments predict only {len(second.basis) - len(own.basis)}."
            )
    used, triangle = given[reach.basis], reach.root[:, reach.basis]
    bread = np.zeros((width, len(used)))
    if len(used):
        bread[used] = kernels.invert_lower(np.ascontiguousarray(triangle.T))

    projections = fitted[:, endog].T
    coef = projections @ bread.T
    first = factor._replace(
        root=triangle,
        basis=np.arange(len(used)),
        projections=projections,
        x_means=factor.x_means[used],
        y_means=factor.x_means[endog],
        y_rms=units[endog],
        residual_rms=np.hypot.reduce(root[:, endog] - reach.axes @ projections.T, axis=0, initial=0),
    )
    less_endog = factor._replace(y_means=np.zeros(len(endog)), y_rms=first.y_rms, residual_rms=first.residual_rms)
    first_stage = Stage(
        replace(_solution(whole, first, coef[:, used]), rank=len(used)),
        _solution(whole, less_endog, coef - np.eye(len(endog), width, exogenous)),
        bread,
    )
    return TwoStages(
        first_stage, _second_stage(whole, second, reach.axes @ second.axes, bread @ second.axes), own.others
    )


def _second_stage(whole: Solution, span: _Span, axes: Array, bread: Array) -> Stage:
    """`axes` are those of the `span`, in the whole factor's coordinates."""
    factor, regressors = whole.factor, span.root.shape[1]
    projections, coef = factor.projections @ axes, np.zeros((len(factor.y_means), len(factor.x_means)))
    if len(span.basis):
        coef[:, :regressors] = solve_direct(Rows(span.root, projections.T), 0.0, centered=False).coef
    unexplained = np.hypot.reduce(factor.projections - coef @ factor.root.T, axis=1, initial=0)
    factor = factor._replace(residual_rms=np.hypot(unexplained, factor.residual_rms))
    ones = np.zeros(len(axes)) if factor.constant is None else factor.constant
    constant = ones @ axes
    has_constant = constant @ constant > (1 - 1e-9) * (ones @ ones)  # It may have needed the instruments.
    own = factor._replace(
        root=span.root,
        basis=span.basis,
        projections=projections,
        x_means=factor.x_means[:regressors],
        constant=constant if has_constant else None,
        y_spreads=factor.y_spreads if has_constant else None,
    )
    as_vector = whole.coef.ndim == 1
    solution = _solution(whole, own, coef[:, :regressors].copy(), as_vector)
    solution = replace(solution, rank=len(span.basis), rcond=min(span.rcond, whole.rcond))
    return Stage(solution, _solution(whole, factor, coef, as_vector), bread)


@np.errstate(over="ignore")
def _solution(whole: Solution, factor: Factor, coef: Array, as_vector: bool = False) -> Solution:
    intercept = factor.y_means - coef @ factor.x_means
    rss = np.square(factor.residual_rms * np.sqrt(factor.weight_sum))
    if as_vector:
        coef, intercept, rss = coef[0], intercept.item(), rss.item()
    return Solution(coef, intercept, rss, whole.method, whole.rank, whole.rcond, whole.nobs, factor, may_round=False)
