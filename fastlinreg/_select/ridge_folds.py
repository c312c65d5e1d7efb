"""Ridge on each fold's training rows, at every alpha: its held-out errors, or the scores that a caller gives it."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastlinreg._api.least_squares import fit_ridge
from fastlinreg._runtime import crossovers
from fastlinreg._select.folds import Fold, Folds
from fastlinreg._select.held_out import HeldOut
from fastlinreg._select.ridge_models import Model, RidgeModels, suits_pool
from fastlinreg._solvers.direct.spectrum import ColumnSpectrum
from fastlinreg._solvers.route import Method, direct_solver, iterates
from fastlinreg._types import Array

# Scores a model (coef, intercept) on a fold's test rows: one number, or one for each target.
type ScoreModel = Callable[[Fold, Array, Array], Array]


class FoldErrors(NamedTuple):
    """Of one fold's test rows, or with a leading axis for the folds. Squares are relative to each target's unit."""

    errors: Array  # (alphas, targets) mean squared errors
    variances: Array  # (1, targets)
    counts: Array  # (1, 1)

    @classmethod
    def of(cls, held_out: HeldOut, errors: Array) -> FoldErrors:
        return cls(errors, held_out.variance()[None], np.full((1, 1), held_out.count))

    @classmethod
    def stacked(cls, each: Iterable[FoldErrors]) -> FoldErrors:
        return cls(*map(np.array, zip(*each, strict=True)))


def _by_iteration(fold: Fold, alphas: Array) -> Iterator[Model]:
    for alpha in alphas:
        fit, shape = fit_ridge(fold.train_rows(), alpha, Method(), centered=fold.centered), (1, fold.rows.targets)
        yield fit.coef.reshape(*shape, -1).astype(float), np.reshape(fit.intercept, shape)


def _models_of(fold: Fold, alphas: Array) -> Iterable[Model]:
    if fold.moments:
        return RidgeModels(fold.solver(), alphas)
    if iterates(fold.rows):
        return _by_iteration(fold, alphas)
    return RidgeModels(direct_solver(fold.train_rows(), centered=fold.centered), alphas)


def scores_of(folds: Folds, alphas: Array, score: ScoreModel) -> Array:
    """Return (folds, alphas, targets or 1). The caller's function need not be safe for threads."""

    def evaluate(fold: Fold) -> list[Array]:
        return [score(fold, *model) for some in _models_of(fold, alphas) for model in zip(*some, strict=True)]

    return np.array(folds.map(evaluate, in_parallel=False))


def errors_of(folds: Folds, alphas: Array, unit: Array) -> FoldErrors:
    def evaluate(fold: Fold) -> FoldErrors:
        models, held_out, errors = _models_of(fold, alphas), HeldOut(fold, unit), None
        if isinstance(models, RidgeModels) and isinstance(models.spectrum, ColumnSpectrum):
            errors = held_out.errors_on(models.spectrum, alphas)
        if errors is None:
            errors = np.concatenate([held_out.mean_squared_errors(*some) for some in models])
        return FoldErrors.of(held_out, errors)

    rows = folds.rows
    if folds.whole is not None:
        on_pool = suits_pool(rows, alphas)
    else:
        on_pool = iterates(rows) or rows.count <= crossovers.UNTHREADED_ORDER
    return FoldErrors.stacked(folds.map(evaluate, in_parallel=on_pool))
