"""Choosing ridge's alpha by cross-validation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._api.least_squares import fit_ridge
from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import interruptibly
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.statistics import root_mean_squares, standard_error
from fastlinreg._results.fit import Fit, RidgeFit
from fastlinreg._results.score import r_squared
from fastlinreg._select import dominant_rows, leave_one_out, ridge_folds, wide_folds
from fastlinreg._select.folds import Fold, Folds, Split
from fastlinreg._select.held_out import HeldOut
from fastlinreg._select.ridge_folds import FoldErrors, ScoreModel
from fastlinreg._select.ridge_models import RidgeModels
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import RowSpectrum
from fastlinreg._solvers.route import (
    Method,
    direct_solver,
    is_wide,
    iterates,
    solve_each,
    suits_row_spectrum,
    tolerance_for,
)
from fastlinreg._types import Array

_SAFE_FOR_FOURTHS = 1e50  # A target within this factor of 1 needs no rescaling to keep its fourth powers in range.

# Scores (rows, targets) predictions of all the rows: one number, or one for each target.
type ScorePredictions = Callable[[Array], Array]

# The scorers that follow from a mean squared error and a variance, and so need not be called for each target.
# Each has the power of y's units that its score is in.
FROM_ERRORS: dict[str, tuple[Callable[[Array, Array], Array], int]] = {
    "neg_mean_squared_error": (lambda errors, variances: -errors, 2),
    "neg_root_mean_squared_error": (lambda errors, variances: -np.sqrt(errors), 1),
    "r2": (lambda errors, variances: r_squared(np.sqrt(errors), np.sqrt(variances)), 0),
}


class AlphaScores(NamedTuple):
    """Higher is better. Each is (alphas, targets), or (alphas, 1) if a scorer gave one number for all."""

    mean: Array
    standard_error: Array
    rank: Array  # orders a target's alphas as `mean` does, even where that is out of range
    shares: Array | float = 1.0  # what each target's rank counts for, when they have one alpha

    @classmethod
    def of(
        cls, mean: Array, error: Array | float = 0.0, unit: Array | float = 1.0, power: int = 0, weight: float = 1.0
    ) -> AlphaScores:
        """Take scores and their standard errors, relative to `weight` times that power of each target's unit."""
        own = np.array(np.broadcast_arrays(mean, error)) * weight
        for _ in range(power):  # the power itself may be out of range
            own *= unit
        return cls(own[0], own[1], mean, (unit / np.max(unit)) ** power)

    @classmethod
    def of_folds(cls, each: Array, unit: Array | float = 1.0, power: int = 0) -> AlphaScores:
        return cls.of(each.mean(axis=0), standard_error(np.moveaxis(each, 0, -1)), unit, power)


def _units_of(rows: Rows) -> Array:
    """Return a unit for each target that keeps its errors' powers in range. It is 1 for a target of ordinary size."""
    y = rows.y.dense()
    if rows.weights is not None and not (weights := rows.weights_of()).all():
        y = y[weights != 0]
    unit = np.maximum(y.max(axis=0, initial=0).astype(float), -y.min(axis=0, initial=0).astype(float))
    unit[(unit > 1 / _SAFE_FOR_FOURTHS) & (unit < _SAFE_FOR_FOURTHS)] = 1
    return np.where(unit, unit, unit.max() or 1)  # a target of zeros must not outweigh tiny ones


def choose(scores: AlphaScores, alphas: Array, *, per_target: bool) -> tuple[Array, Array]:
    """Return the first best alpha and its score: one of each, or one for each target. A NaN score is passed over."""
    rank, mean = scores.rank, scores.mean
    if not per_target:
        rank, mean = (values.mean(axis=1, keepdims=True) for values in (rank * scores.shares, mean))
    defined = rank > -np.inf
    if not (usable := defined.any(axis=0)).all():
        where = f" for target {usable.argmin()}" if per_target else ""
        raise ValueError(
            f"No alpha can be chosen{where}: the score of every one is undefined (NaN or -inf). R², for one, is "
            'undefined on a fold of one row. Use larger folds, or another scoring such as "neg_mean_squared_error".'
        )
    best = np.where(defined, rank, -np.inf).argmax(axis=0)
    return alphas[best], mean[best, np.arange(len(best))]


class RidgeSearch:
    """Scores the alphas in one of two ways, and then refits from what that has already computed."""

    def __init__(self, rows: Rows, alphas: Array, *, centered: bool) -> None:
        rows = rows.as_exact()  # ridge's answer is unique, so the dtype's rounding need not decide a rank
        self.rows, self.alphas, self.centered = rows, alphas, centered
        self.solver: Primal | Dual | None = None
        self.spectrum: RowSpectrum | None = None

    @np.errstate(all="ignore")
    def by_folds(self, splits: list[Split], score: ScoreModel | str | None) -> AlphaScores:
        """Without `score`, it is R². It may be a name in `FROM_ERRORS`."""
        rows = self.rows
        folds = Folds(rows, splits, centered=self.centered, by_moments=not (iterates(rows) or is_wide(rows)))
        if folds.whole is not None:
            self.solver = folds.whole_solver(tolerance_for(rows))
            self.solver.correlations()  # refuses bad values, by their place in the whole
        else:
            rows.refuse_bad_values()
        if callable(score):
            return AlphaScores.of_folds(ridge_folds.scores_of(folds, self.alphas, score))
        unit = _units_of(rows)
        found = self._wide_errors(splits, unit) or ridge_folds.errors_of(folds, self.alphas, unit)
        if score is None:
            return AlphaScores.of_folds(self._r_squared(*found, unit))
        from_errors, power = FROM_ERRORS[score]
        each = from_errors(found.errors, found.variances)
        if score == "r2":  # which scikit-learn leaves undefined on one row
            each = np.where(found.counts > 1, each, np.nan)
        return AlphaScores.of_folds(each, unit, power)

    def _wide_errors(self, splits: list[Split], unit: Array) -> FoldErrors | None:
        """From one spectrum of all the rows, if that is cheaper than each fold's own, and exact enough."""
        rows, alphas = self.rows, self.alphas
        if not (suits_row_spectrum(rows) and wide_folds.suits_one_spectrum(rows, splits, alphas)):
            return None
        self.solver = Dual(rows, centered=self.centered, needs_factor=False, tolerance=tolerance_for(rows))
        self.spectrum = RowSpectrum(self.solver)
        errors = wide_folds.held_out_errors(self.spectrum, splits, alphas, unit, leave_one_out.dtype_for(rows))
        if errors is None:
            return None
        sides = (HeldOut(Fold(rows, split, self.centered, []), unit) for split in splits)
        return FoldErrors.stacked(map(FoldErrors.of, sides, errors, strict=True))

    def _r_squared(self, errors: Array, variances: Array, counts: Array, unit: Array) -> Array:
        """Each is (folds, alphas or 1, targets).

        A fold whose y is constant scores 0 at every alpha, as in scikit-learn. That would leave nothing to choose by
        if every fold were so, and then the variance of all the rows stands in, as it does for a fold of one row.
        """
        if (undefined := (counts == 1) | (variances == 0).all(axis=0)).any():
            _, y, weights = self.rows.counted()
            overall = root_mean_squares(kernels.center(y / unit, weights)[0], weights) ** 2
            variances = np.where(undefined, overall, variances)
        return r_squared(np.sqrt(errors), np.sqrt(variances))

    @np.errstate(all="ignore")
    def by_leaving_one_out(
        self, score: ScorePredictions | str | None, *, keep: bool
    ) -> tuple[AlphaScores, Array | None]:
        """Without `score`, it is minus the mean of weight * error^2. Unless `keep`, it may be a name in `FROM_ERRORS`.

        If `keep`, also return those terms, or with `score` the predictions: (rows, targets, alphas).
        """
        rows, alphas = self.rows, self.alphas
        kept = slice(None) if rows.weights is None else rows.counted()[0]
        data = rows.pick(kept)
        if data.count < 2:
            raise ValueError("Leave-one-out needs at least 2 rows that count, but there is 1 sample.")
        weights = None if data.weights is None else data.weights.dense().astype(float)
        heaviest, unit = 1.0 if weights is None else weights.max(), _units_of(data)
        rescaled = bool((unit != 1).any())
        stored = np.empty((len(alphas), data.count, rows.targets)) if keep or callable(score) else None

        def visit(part: slice | Array, residuals: Array) -> Array:
            if stored is not None:
                stored[:, part] = residuals
            squares = np.square(residuals / unit if rescaled else residuals, out=residuals)
            if weights is not None:
                squares *= (weights[part] / heaviest).astype(squares.dtype, copy=False)
            return np.array([np.einsum("ait->at", squares), np.einsum("ait,ait->at", squares, squares)], float)

        dtype = leave_one_out.dtype_for(data) if stored is None else float
        means, fourths = self._visit_residuals(data, visit, dtype) / rows.count
        if isinstance(score, str):
            counted = np.ones(data.count) if weights is None else weights[:, 0] / heaviest
            variances = root_mean_squares(kernels.center(data.y.dense() / unit, counted)[0], counted) ** 2
            from_errors, power = FROM_ERRORS[score]
            return AlphaScores.of(from_errors(means * (rows.count / counted.sum()), variances), 0, unit, power), None
        scores = AlphaScores.of(-means, np.sqrt((fourths - means**2).clip(0) / (rows.count - 1)), unit, 2, heaviest)
        if stored is None:
            return scores, None
        results = np.zeros((len(alphas), rows.count, rows.targets))
        if score is None:
            results[:, kept] = np.square(stored) * (1 if weights is None else weights)
        else:
            results[:] = rows.y.dense()
            results[:, kept] -= stored
            if len(absent := np.delete(np.arange(rows.count), kept)):
                results[:, absent] = self._predictions(absent)
            scores = AlphaScores.of(np.array([score(predictions) for predictions in results]))
        return scores, np.moveaxis(results, 0, -1) if keep else None

    def _predictions(self, absent: Array) -> Array:
        """Rows of weight zero are left out of every fit, but a scorer that takes no weights counts them."""
        assert self.solver is not None
        X, models = self.rows.X.pick(absent), RidgeModels(self.solver, self.alphas)
        return np.array(
            [predict(X, coef, offset, np.float64) for some in models for coef, offset in zip(*some, strict=True)]
        )

    def _visit_residuals(self, data: Rows, visit: leave_one_out.Visit, dtype: Any) -> Array:
        alphas, centered = self.alphas, self.centered
        tolerance = kernels.TOLERANCE if dtype is float else tolerance_for(data)
        self.solver = solver = direct_solver(data, centered=centered, tolerance=tolerance)
        if isinstance(solver, Primal) and data.count > data.features + centered:
            total, least = leave_one_out.by_columns(solver, alphas, visit, dtype)
            return dominant_rows.of_tall_data(data, least, alphas, visit, centered=centered) if total is None else total
        # Least squares can fit every row of square data too, so that needs XX' even though the refit is primal.
        dual = solver if isinstance(solver, Dual) else Dual(data, centered=centered, needs_factor=False)
        self.spectrum = RowSpectrum(dual)
        total = leave_one_out.by_rows(self.spectrum, alphas, visit, dtype)
        return dominant_rows.of_wide_data(dual, alphas, visit) if total is None else total

    def refit(self, chosen: Array) -> Fit:
        """`chosen` is one alpha, or one for each target."""
        rows, alpha = self.rows, chosen if len(chosen) > 1 else float(chosen[0])
        if self.solver is None:
            return fit_ridge(rows, alpha, Method(), centered=self.centered)
        solve = functools.partial(solve_each, self.solver, np.broadcast_to(chosen, rows.targets), self.spectrum)
        solution = interruptibly(min(rows.X.shape) // 2, solve)
        return RidgeFit(solution, alpha)._matched_to(rows, solution.may_round)
