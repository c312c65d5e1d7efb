"""Choosing the elastic net's alpha and l1_ratio by cross-validation."""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._api.lasso import fit_lasso
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.statistics import standard_error
from fastlinreg._results.fit import LassoFit
from fastlinreg._select.folds import Fold, Folds, Split
from fastlinreg._select.held_out import HeldOut
from fastlinreg._solvers.lasso.elastic_net import ElasticNetProblem, Grid, suits_gram
from fastlinreg._solvers.lasso.engine import Settings
from fastlinreg._solvers.lasso.halt import Halt
from fastlinreg._types import Array


class LassoChoice(NamedTuple):
    fit: LassoFit
    alphas: Array  # (l1 ratios, alphas)
    errors: Array  # (l1 ratios, alphas, folds)


def choose_lasso(
    rows: Rows,
    splits: list[Split],
    each: list[Settings],
    alphas: Array | Grid,
    *,
    centered: bool,
    one_se: bool,
    verbose: Any,
) -> LassoChoice:
    """`each` has the settings for each l1_ratio."""
    folds = Folds(rows, splits, centered=centered, by_moments=suits_gram(rows))
    whole = None if folds.whole is None else folds.whole_solver().correlations()
    problems = [ElasticNetProblem(rows, settings, alphas, centered=centered, precompute=whole) for settings in each]
    grids, unit = np.array([problem.alphas for problem in problems]), problems[0].first.y_unit

    def evaluate(fold: Fold) -> list[Array]:
        solver = fold.solver() if fold.moments else None
        train = fold.train_by_weights() if solver is None else solver.rows
        moments, errors = solver and solver.correlations(), []
        held_out = HeldOut(fold, unit)
        for settings, grid in zip(each, grids, strict=True):
            paths = ElasticNetProblem(train, settings, grid, centered=centered, precompute=moments).solve(None)
            errors.append(held_out.mean_squared_errors(paths.coef[0][:, None], paths.intercept.T)[:, 0])
        return errors

    with Halt.guarding(evaluate) as guarded:
        errors = np.moveaxis(np.array(folds.map(guarded, verbose=verbose)), 0, -1)
    means = errors.mean(axis=-1)
    ratio, position = np.unravel_index(means.argmin(), means.shape)
    if one_se:
        position = np.argmax(means[ratio] <= means[ratio, position] + standard_error(errors[ratio, position]))
    fit = fit_lasso(rows, float(grids[ratio, position]), each[ratio], centered=centered, precompute=whole, start=None)
    with np.errstate(over="ignore"):
        return LassoChoice(fit, grids, errors * unit * unit)
