"""The covariances of two-stage least squares, and the test of the instruments' strength."""

import functools
from collections.abc import Callable

import numpy as np

from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.errors import Errors
from fastlinreg._inference.robust import CovarianceChoice, filled_covariance
from fastlinreg._inference.significance import quietly
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Reducible, Source
from fastlinreg._solvers.direct.two_stage import Stage, TwoStages
from fastlinreg._types import Array


def stage_covariance(source: Reducible, stage: Stage, choice: CovarianceChoice) -> Covariance:
    """Even the classical one gets a meat, so that the F test takes Wald's form: R² does not give it here."""
    solution, factor = stage.solution, stage.solution.factor
    freedom, size = solution.nobs - solution.rank - factor.centered - source.absorbed.total, 1 + solution.rank
    meat = np.tile(np.eye(size) / (freedom if freedom > 0 else np.nan), (len(factor.y_means), 1, 1))
    blank = Covariance(bread_of(factor), freedom, choice.kind, meat, np.empty((0, size)))
    if choice.kind == "nonrobust" or freedom <= 0:
        return blank
    return filled_covariance(blank, source, stage.on_all, stage.bread, choice)


@quietly
def first_stage_f(source: Source, stages: TwoStages, choice: CovarianceChoice) -> tuple[Array, Array]:
    """Return each endogenous term's F statistic for the instruments having no part in it, and its p-value."""
    from scipy.special import fdtrc

    first, axes = stages.first.solution, stages.excluded
    covariance = stage_covariance(_WithoutTargets(source, len(first.coef)), stages.first, choice)
    errors = Errors(first.factor, first.coef, first.rank, first.rcond, first.nobs, covariance)
    effects = first.factor.projections @ axes / first.factor.residual_rms[:, None]
    values = errors.wald(np.pad(axes.T, [(0, 0), (1, 0)]), effects) / axes.shape[1]
    return values, fdtrc(axes.shape[1], covariance.freedom, values)


def _on_zeros[T](run: Callable[[Rows], T], targets: int, rows: Rows) -> T:
    counts = rows.counting() if rows.omit_nan else None
    weights = rows.without(None if counts is None else ~counts).weights
    return run(
        Rows(rows.X, np.broadcast_to(0.0, (rows.count, targets)), weights, rows.nan_policy, clusters=rows.clusters)
    )


class _WithoutTargets:
    """The same rows, with zeros for y."""

    def __init__(self, whole: Source, targets: int) -> None:
        self.whole, self.targets, self.absorbed, self.ways = whole, targets, whole.absorbed, whole.ways

    def reduce[T](self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        return self.whole.reduce(functools.partial(_on_zeros, run, self.targets), merge)
