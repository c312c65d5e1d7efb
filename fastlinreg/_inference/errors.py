"""The standard errors of combinations of a least-squares fit's coefficients, and why some are NaN."""

import enum

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._inference.covariance import Covariance
from fastlinreg._inference.significance import quietly
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor
from fastlinreg._types import Array

_MOST_BLIND_SHARE = 1e-6  # At most this share of a variance may come from rows of leverage 1.


class Doubt(enum.IntEnum):
    """Why the data cannot support an error. Where several hold, the last is given."""

    NONE = 0
    ROUNDING = 1  # a robust variance is only rounding, as with too few clusters
    LEVERAGE = 2  # it rests on a row of leverage 1
    PERFECT = 3  # the residuals are only rounding
    UNIDENTIFIED = 4


class Errors:
    """Combinations are rows in the covariance's coordinates; see `fastlinreg._inference.covariance`."""

    @quietly
    def __init__(self, factor: Factor, coef: Array, rank: int, rcond: float, nobs: int, covariance: Covariance) -> None:
        self.factor, self.sandwich, self.nobs = factor, covariance, nobs
        self.freedom, self.has_factor = nobs - rank - factor.centered, len(factor.basis) == rank  # the dual has none
        root, basis, self.rotation = factor.root, factor.basis, covariance.bread
        self.spreads = spreads = np.abs(root).max(axis=0, initial=0)  # zero for a constant
        self.tolerance = kernels.dependency_tolerance(1 / rcond, factor.precision)
        self.null = self.rotation[:, :0]  # (features, dependents): the combinations that vanish, each of size about 1
        if len(basis) < len(spreads) and self.has_factor:
            dependents = np.setdiff1d(np.flatnonzero(spreads), basis)
            self.null = null = -self.rotation @ (root[:, dependents] / spreads[dependents])
            null[dependents, np.arange(len(dependents))] = 1 / spreads[dependents]
            null[np.abs(null) * spreads[:, None] <= min(self.tolerance, 1e-3)] = 0

        # The terms whose differences the residuals are, in units of the residuals.
        slopes, unit = np.array(coef, float, ndmin=2), factor.residual_rms
        self.terms = np.hypot(np.linalg.norm(slopes * spreads / unit[:, None], axis=1), factor.y_rms / unit)
        levels = np.hypot(np.linalg.norm(slopes * factor.x_means / unit[:, None], axis=1), factor.y_means / unit)
        self.noise = kernels.noise_levels(np.full(len(unit), DOUBLE_EPSILON), self.terms, np.hypot(self.terms, levels))
        self.perfect = ~(self.noise < 1)

    def slopes(self) -> tuple[Array, Array]:
        """Return each coefficient as a combination, and whether the data identifies it."""
        rows = np.concatenate([np.zeros((len(self.rotation), 1)), self.rotation], axis=1)
        return rows, (self.spreads > 0) & ~self.null.any(axis=1)

    def intercept(self) -> tuple[Array, Array]:
        """As `slopes`. A constant column is held at zero, and so does not compete with the intercept."""
        rows, identified = self._along(np.zeros((1, len(self.rotation))), self.tolerance)
        return rows, identified & self.factor.centered

    def fitted(self, X: Array, precision: float) -> tuple[Array, Array]:
        """As `slopes`, for the fit at those rows. It is identified within the span of the training rows."""
        tolerance = max(self.tolerance, 4 * precision)
        rows, identified = self._along(X, tolerance)
        constants, values = X[:, self.spreads == 0], self.factor.x_means[self.spreads == 0]
        return rows, identified & (np.abs(constants - values) <= tolerance * np.abs(values)).all(axis=1)

    def combinations(self, matrix: Array) -> tuple[Array, Array]:
        """As `slopes`, for ``matrix @ [intercept, *coef]``."""
        rows, identified = self._along(matrix[:, 1:], self.tolerance, matrix[:, :1])
        return rows, identified & ~matrix[:, 1:][:, self.spreads == 0].any(axis=1)

    def _along(self, X: Array, tolerance: float, ones: Array | float = 1.0) -> tuple[Array, Array]:
        """`ones` is the intercept's column."""
        centered = X - (means := ones * self.factor.x_means)
        size = np.abs(ones) + (np.abs(X) + np.abs(means)) @ np.abs(self.null)
        identified = (np.abs(centered @ self.null) <= tolerance * size).all(axis=1) & self.has_factor
        return np.column_stack(
            [np.full((len(X), 1), ones * self.factor.centered), centered @ self.rotation]
        ), identified

    @quietly
    def of(self, rows: Array, identified: Array) -> tuple[Array, Array]:
        """Return the standard errors of those combinations, and each one's `Doubt`. Both are (targets, rows)."""
        sizes = np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
        rows = rows / sizes
        squares, doubts = np.square(rows).sum(axis=1), np.zeros((len(self.perfect), len(rows)), np.int8)
        variances = (self.sandwich.times(rows) * rows).sum(axis=-1)
        if self.sandwich.meat is not None:
            doubts[variances < self._rounding(rows)] = Doubt.ROUNDING
            doubts[:, self.sandwich.blind_squares(rows) > _MOST_BLIND_SHARE * squares] = Doubt.LEVERAGE
        doubts[self.perfect], doubts[:, ~identified] = Doubt.PERFECT, Doubt.UNIDENTIFIED
        return np.where(doubts, np.nan, np.sqrt(variances) * sizes[:, 0] * self.factor.residual_rms[:, None]), doubts

    def _rounding(self, rows: Array) -> Array:
        """Bound the error of robust variances: from the sums of the scores' products, and from the scores."""
        assert self.sandwich.meat is not None
        spreads = np.sqrt(np.abs(np.diagonal(self.sandwich.meat, axis1=1, axis2=2)))
        in_scores = np.clip((kernels.TOLERANCE * self.terms + self.noise) ** 2, 1e-20, 1e-6 / self.nobs)
        in_sums = 64 * DOUBLE_EPSILON * np.square(spreads @ np.abs(rows).T)
        return np.asarray(in_sums + in_scores[:, None] * np.square(rows).sum(axis=1))

    @quietly
    def covariance(self, rows: Array, identified: Array) -> Array:
        """Return the (targets, rows, rows) covariances of those combinations."""
        known = np.where(self.of(rows, identified)[1], np.nan, self.factor.residual_rms[:, None])
        scaled = rows * known[:, :, None]
        return np.asarray(self.sandwich.times(scaled) @ scaled.transpose(0, 2, 1))

    @quietly
    def joint_test(self) -> tuple[Array, int]:
        """Return each target's F statistic against a constant, or else against zero, and how many terms that tests."""
        factor = self.factor
        effects, axes = factor.projections / factor.residual_rms[:, None], np.eye(len(factor.basis))
        if factor.constant is not None and self.has_factor:
            axes = np.linalg.qr(factor.constant[:, None], "complete").Q[:, 1:]
        if not (count := axes.shape[1]) or self.freedom <= 0:
            return np.full(len(effects), np.nan), count
        if self.sandwich.meat is not None:
            explained = self.wald(np.pad(axes.T, [(0, 0), (1, 0)]), effects @ axes)
        elif factor.y_spreads is None:
            explained = np.square(effects).sum(axis=1) * self.freedom
        else:  # the effects would lose digits to y's mean
            explained = np.maximum(np.square(factor.y_spreads / factor.residual_rms) - 1, 0) * self.freedom
        return np.where(self.perfect, np.nan, explained / count), count

    def test(self, matrix: Array, values: Array, coef: Array) -> Array:
        """Return each target's chi-squared statistic for ``matrix @ [intercept, *coef] = values``."""
        from scipy.linalg import lu, solve_triangular

        factor, units = self.factor, np.r_[1, np.where(self.spreads > 0, self.spreads, 1)]
        if not self.combinations(matrix)[1].all() or len(matrix) > 1 + len(factor.basis):
            return np.full(len(coef), np.nan)
        # In standard units, a term that is far larger than the others would hide them in each restriction that has
        # it. Elimination leaves it in only one.
        about_means = np.c_[matrix[:, 0], matrix[:, 1:] - matrix[:, :1] * factor.x_means]
        reduced, upper = lu((about_means / units).T, permute_l=True, check_finite=False)
        if not upper.diagonal().all():
            return np.full(len(coef), np.nan)
        wanted = solve_triangular(upper, values, trans="T", check_finite=False)
        differences = np.c_[factor.y_means, coef] * units @ reduced - wanted
        axes, upper = np.linalg.qr(np.r_[reduced[:1], (self.rotation * units[1:, None]).T @ reduced[1:]])
        inverse = kernels.invert_lower(np.ascontiguousarray(upper.T))
        return self.wald(axes.T, differences / factor.residual_rms[:, None] @ inverse)

    def wald(self, rows: Array, effects: Array) -> Array:
        """As `test`, for orthonormal rows, and differences in units of the residuals."""
        if self.sandwich.meat is None:
            values = np.square(effects).sum(axis=1) * (self.freedom if self.freedom > 0 else np.nan)
        else:
            values = np.array([self._wald(target, rows, each) for target, each in enumerate(effects)])
        return np.where(self.perfect, np.nan, values)

    def _wald(self, target: int, rows: Array, effects: Array) -> float:
        """NaN where a combination of the rows has no variance to go on, as with fewer clusters than slopes."""
        assert self.sandwich.meat is not None
        if not np.isfinite(covariance := rows @ self.sandwich.meat[target] @ rows.T).all():
            return np.nan
        variances, axes = np.linalg.eigh(covariance)
        if self.sandwich.blind_squares(rows).sum() > _MOST_BLIND_SHARE:
            return np.nan
        if not (variances > self._rounding(axes.T @ rows)[target]).all():
            return np.nan
        return float((np.square(effects @ axes) / variances).sum())
