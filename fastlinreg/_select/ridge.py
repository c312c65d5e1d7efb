"""Choosing ridge's alpha by cross-validation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastlinreg._api.least_squares import fit_ridge
from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import interruptibly
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.statistics import root_mean_squares, standard_error
from fastlinreg._results.fit import Fit, RidgeFit
from fastlinreg._results.score import r_squared
from fastlinreg._runtime import crossovers
from fastlinreg._select import dominant_rows, leave_one_out, wide_folds
from fastlinreg._select.folds import Fold, Folds, Split
from fastlinreg._select.held_out import HeldOut
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import (
    ColumnSpectrum,
    RowSpectrum,
    cholesky_is_cheaper,
    ridge_models,
    suits_pool,
)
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

# A y within these factors of 1 needs no rescaling to keep its squares, or its fourth powers, in range.
_SAFE_FOR_SQUARES, _SAFE_FOR_FOURTHS = 1e100, 1e50

# Scores a model (coef, intercept) on a fold's test rows: one number, or one for each target.
ScoreModel: TypeAlias = Callable[[Fold, Array, Array], Array]
# Scores (rows, targets) predictions of all the rows, likewise.
ScorePredictions: TypeAlias = Callable[[Array], Array]

# The scorers that follow from a mean squared error and a variance, and so need not be called for each target.
FROM_ERRORS: dict[str, Callable[[Array, Array], Array]] = {
    "neg_mean_squared_error": lambda errors, variances: -errors,
    "neg_root_mean_squared_error": lambda errors, variances: -np.sqrt(errors),
    "r2": lambda errors, variances: r_squared(np.sqrt(errors), np.sqrt(variances)),
}


class AlphaScores(NamedTuple):
    """Higher is better. Each is (alphas, targets), or (alphas, 1) if a scorer gave one number for all."""

    mean: Array
    standard_error: Array
    rank: Array  # orders them as `mean` does, even where that overflows


def choose(scores: AlphaScores, alphas: Array, *, per_target: bool) -> tuple[Array, Array]:
    """Return the first best alpha and its score: one of each, or one for each target. A NaN score is passed over."""
    rank, mean = (values if per_target else values.mean(axis=1, keepdims=True) for values in (scores.rank, scores.mean))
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
        rows, alphas = self.rows, self.alphas
        iterative = iterates(rows)
        folds = Folds(rows, splits, centered=self.centered, by_moments=not (iterative or is_wide(rows)))
        if folds.whole is not None:
            self.solver = folds.whole_solver()
            self.solver.correlations()  # refuses bad values, by their place in the whole
        else:
            rows.refuse_bad_values()

        y = rows.y.dense()
        unit = np.maximum(y.max(axis=0).astype(float), -y.min(axis=0).astype(float))
        unit[(unit == 0) | ((unit > 1 / _SAFE_FOR_SQUARES) & (unit < _SAFE_FOR_SQUARES))] = 1

        def evaluate(fold: Fold) -> Array:
            spectrum = None
            if iterative:
                fits = (fit_ridge(fold.train_rows(), alpha, Method(), centered=self.centered) for alpha in alphas)
                shape = (1, rows.targets)
                models = (
                    (fit.coef.reshape(*shape, -1).astype(float), np.reshape(fit.intercept, shape)) for fit in fits
                )
            else:
                solver = fold.solver() if fold.moments else direct_solver(fold.train_rows(), centered=self.centered)
                if isinstance(solver, Primal):
                    spectrum = ColumnSpectrum(solver, by_cholesky=cholesky_is_cheaper(rows, alphas))
                models = ridge_models(solver, alphas, spectrum)  # type: ignore[assignment]
            if callable(score):
                return np.array([score(fold, *model) for some in models for model in zip(*some, strict=True)])
            held_out = HeldOut(fold, unit)
            if spectrum is None or (errors := held_out.errors_on(spectrum, alphas)) is None:
                errors = np.concatenate([held_out.mean_squared_errors(*some) for some in models])
            return beside(held_out, errors)

        def beside(held_out: HeldOut, errors: Array) -> Array:
            return np.vstack([errors, held_out.variance(), np.full(rows.targets, held_out.count)])

        on_pool = iterative or (
            suits_pool(rows, alphas) if folds.whole is not None else rows.count <= crossovers.UNTHREADED_ORDER
        )
        together = None if callable(score) or folds.whole is not None else self._wide_errors(splits, unit)
        if together is None:
            each = np.array(folds.map(evaluate, in_parallel=on_pool and not callable(score)))
        else:
            sides = (HeldOut(Fold(rows, split, self.centered, []), unit) for split in splits)
            each = np.array(list(map(beside, sides, together)))
        if not callable(score):
            errors, variances, counts = np.split(each, [len(alphas), len(alphas) + 1], axis=1)
            if score is None:
                each = self._r_squared(errors, variances, counts, unit)
            elif score == "r2":  # which scikit-learn leaves undefined on one row
                each = np.where(counts > 1, FROM_ERRORS[score](errors, variances), np.nan)
            else:
                each = FROM_ERRORS[score](errors * unit * unit, variances)
        mean = each.mean(axis=0)
        return AlphaScores(mean, standard_error(np.moveaxis(each, 0, -1)), mean)

    def _wide_errors(self, splits: list[Split], unit: Array) -> Array | None:
        rows = self.rows
        if not (suits_row_spectrum(rows) and wide_folds.suits_one_spectrum(rows, splits, self.alphas)):
            return None
        self.solver = Dual(rows, centered=self.centered, needs_factor=False)
        self.spectrum = RowSpectrum(self.solver)
        return wide_folds.held_out_errors(self.spectrum, splits, self.alphas, unit, leave_one_out.dtype_for(rows))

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
        y, heaviest = data.y.dense(), 1.0 if weights is None else weights.max()
        unit = float(max(y.max(), -float(y.min()))) or 1.0
        unit = 1.0 if 1 / _SAFE_FOR_FOURTHS < unit < _SAFE_FOR_FOURTHS else unit
        stored = np.empty((len(alphas), data.count, rows.targets)) if keep or callable(score) else None

        def visit(part: slice | Array, residuals: Array) -> Array:
            if stored is not None:
                stored[:, part] = residuals
            squares = np.square(residuals if unit == 1 else residuals / unit, out=residuals)
            if weights is not None:
                squares *= (weights[part] / heaviest).astype(squares.dtype, copy=False)
            return np.array([np.einsum("ait->at", squares), np.einsum("ait,ait->at", squares, squares)], float)

        dtype = leave_one_out.dtype_for(data) if stored is None else float
        means, fourths = self._visit_residuals(data, visit, dtype) / rows.count
        scale = heaviest * unit * unit
        scores = AlphaScores(-means * scale, np.sqrt((fourths - means**2).clip(0) / (rows.count - 1)) * scale, -means)
        if isinstance(score, str):
            counted = np.ones(data.count) if weights is None else weights[:, 0] / heaviest
            variances = root_mean_squares(kernels.center(y, counted)[0], counted) ** 2
            found = FROM_ERRORS[score](means * (rows.count / counted.sum() * unit * unit), variances)
            return AlphaScores(found, np.zeros(found.shape), found), None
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
            found = np.array([score(predictions) for predictions in results])
            scores = AlphaScores(found, np.zeros(found.shape), found)
        return scores, np.moveaxis(results, 0, -1) if keep else None

    def _predictions(self, absent: Array) -> Array:
        """Rows of weight zero are left out of every fit, but a scorer that takes no weights counts them."""
        assert self.solver is not None
        X, models = self.rows.X.pick(absent), ridge_models(self.solver, self.alphas)
        return np.array(
            [predict(X, coef, offset, np.float64) for some in models for coef, offset in zip(*some, strict=True)]
        )

    def _visit_residuals(self, data: Rows, visit: leave_one_out.Visit, dtype: Any) -> Array:
        alphas, centered = self.alphas, self.centered
        self.solver = solver = direct_solver(data, centered=centered)
        solver.tolerance = kernels.TOLERANCE if dtype is float else tolerance_for(data)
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
        self.solver.tolerance = tolerance_for(rows)
        solve = functools.partial(solve_each, self.solver, np.broadcast_to(chosen, rows.targets), self.spectrum)
        solution = interruptibly(min(rows.X.shape) // 2, solve)
        return RidgeFit(solution, alpha)._matched_to(rows, solution.may_round)
