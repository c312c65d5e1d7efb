"""The statistics of a least-squares fit. Each follows from its factor, and is computed when it is asked for."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.matrix import DOUBLE_EPSILON, Matrix, precision_of
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._data.rows import as_weights, slices
from fastlinreg._results.predict import predict
from fastlinreg._results.significance import Significance, quietly
from fastlinreg._summary.sandwich import inverse_root
from fastlinreg._summary.solution import Factor
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._results.table import Summary


class _Geometry(NamedTuple):
    rotation: Array  # (features, rank); see `inverse_root`
    null: Array  # (features, dependents): the combinations of columns that vanish, each of size about 1
    spreads: Array  # of each column; zero for a constant
    identified: Array  # of each coefficient
    tolerance: float


class Inference(Significance):
    """The part of `LeastSquaresFit` that describes uncertainty. The names follow statsmodels.

    With several targets, each result gains a leading axis for them.
    """

    rank: int
    rcond: float
    nobs: int
    rss: Any
    cov_type: str = "nonrobust"

    if TYPE_CHECKING:

        @property
        def _factor(self) -> Factor: ...
        def _checked(self, X: Matrix) -> Matrix: ...

    @functools.cached_property
    def _geometry(self) -> _Geometry:
        root, basis = self._factor[:2]
        rotation, spreads = inverse_root(root, basis), np.abs(root).max(axis=0, initial=0)
        tolerance = 64 * max(DOUBLE_EPSILON / self.rcond, precision_of(self.coef.dtype))
        if len(basis) == len(spreads):
            return _Geometry(rotation, rotation[:, :0], spreads, spreads > 0, tolerance)
        dependents = np.setdiff1d(np.flatnonzero(spreads), basis)
        null = -rotation @ (root[:, dependents] / spreads[dependents])
        null[dependents, np.arange(len(dependents))] = 1 / spreads[dependents]
        null[np.abs(null) * spreads[:, None] <= min(tolerance, 1e-3)] = 0
        return _Geometry(rotation, null, spreads, (spreads > 0) & ~null.any(axis=1), tolerance)

    def _shaped(self, values: Any) -> Any:
        """Drop the targets' axis if y was a vector."""
        values = np.asarray(values)
        return values if self.coef.ndim == 2 else values[0] if values.ndim > 1 else values.item()

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom. Rows of zero weight add none."""
        return self.nobs - self.rank - self._factor.centered

    def _rotated(self, X: Array) -> tuple[Array, Array]:
        """Return rows in the covariance's coordinates, and whether the data identifies the fit at each."""
        geometry, factor = self._geometry, self._factor
        centered = X - factor.x_means
        size = 1 + (np.abs(X) + np.abs(factor.x_means)) @ np.abs(geometry.null)
        identified = (np.abs(centered @ geometry.null) <= geometry.tolerance * size).all(axis=1)
        identified &= len(factor.basis) == self.rank  # the dual form keeps no factor
        return np.column_stack([np.full(len(X), float(factor.centered)), centered @ geometry.rotation]), identified

    @quietly
    def _errors(self, rotated: Array, identified: Array) -> Array:
        """Return the (targets, rows) standard errors of those combinations."""
        sizes = np.abs(rotated).max(axis=1, keepdims=True).clip(1e-300)
        unit_rows = rotated / sizes
        if self._robust is None:
            variances = np.square(unit_rows).sum(axis=1) / (self.df_resid or np.nan)
        else:
            variances = ((unit_rows @ self._robust[0]) * unit_rows).sum(axis=-1).clip(0)
        return np.where(identified, np.sqrt(variances) * sizes[:, 0] * self._factor.residual_rms[:, None], np.nan)

    def _slope_rows(self) -> Array:
        rotation = self._geometry.rotation
        return np.concatenate([np.zeros((len(rotation), 1)), rotation], axis=1)

    @property
    def stderr(self) -> Array:
        """The standard error of each coefficient; NaN for one that the data cannot identify."""
        errors: Array = self._shaped(self._errors(self._slope_rows(), self._geometry.identified))
        return errors

    @property
    def intercept_stderr(self) -> Any:
        """NaN if there is no intercept, or the data cannot identify it."""
        rotated, identified = self._rotated(np.zeros((1, self.coef.shape[-1])))
        return self._shaped(self._errors(rotated, identified & self._factor.centered)[:, 0])

    @quietly
    def cov_params(self, *, with_intercept: bool = False) -> Array:
        """Return the coefficients' covariance matrix; `with_intercept` puts the intercept first."""
        rows, identified = self._slope_rows(), self._geometry.identified
        if with_intercept:
            origin, known = self._rotated(np.zeros((1, len(rows))))
            rows, identified = np.vstack([origin, rows]), np.r_[known & self._factor.centered, identified]
        scaled = np.where(identified[:, None], rows, np.nan) * self._factor.residual_rms[:, None, None]
        inner = scaled / (self.df_resid or np.nan) if self._robust is None else scaled @ self._robust[0]
        covariance: Array = self._shaped(inner @ scaled.transpose(0, 2, 1))
        return covariance

    def confidence_interval(self, X: Data, alpha: float = 0.05) -> Array:
        """Return bounds on the mean of y at each row: the shape of `predict`, with a last axis of 2."""
        return self._interval(*self._fitted_and_errors(self._checked(as_matrix(X, "X"))), alpha)

    @quietly
    def prediction_interval(self, X: Data, alpha: float = 0.05, sample_weight: Data = None) -> Array:
        """Return bounds on a new y at each row, whose variance is the noise's over its weight."""
        matrix = self._checked(as_matrix(X, "X"))
        fitted, errors = self._fitted_and_errors(matrix)
        noise = self.sigma
        if (weights := as_weights(sample_weight, matrix)) is not None:
            refuse_bad_value(weights, allow_negative=False)
            noise = np.divide.outer(weights.dense()[:, 0] ** -0.5, 1 / np.asarray(noise))
        return self._interval(fitted, np.hypot(errors, noise), alpha)

    def _fitted_and_errors(self, X: Matrix) -> tuple[Array, Array]:
        fitted = predict(X, self.coef, self.intercept, np.float64)
        errors = np.empty((X.shape[0], len(self._factor.y_means)))
        for part in slices(0, X.shape[0], X.shape[1] * errors.shape[1], least=64):
            errors[part] = self._errors(*self._rotated(X.dense(part))).T
        return fitted, errors.reshape(fitted.shape)

    @property
    @quietly
    def sigma(self) -> Any:
        """The residual standard error: the root of rss / df_resid."""
        return self._shaped(self._factor.residual_rms * np.sqrt(self._factor.weight_sum / (self.df_resid or np.nan)))

    @property
    def noise_variance(self) -> Any:
        """The maximum-likelihood estimate: rss / nobs."""
        return self.rss / self.nobs

    @property
    @quietly
    def rsquared(self) -> Any:
        """R² about the mean, or about zero without an intercept."""
        return self._shaped(1 - np.square(self._factor.residual_rms / self._factor.y_rms))

    @property
    def rsquared_adj(self) -> Any:
        """R², adjusted for the degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - self._factor.centered) / (self.df_resid or np.nan)

    @property
    @quietly
    def fvalue(self) -> Any:
        """The F statistic for all the slopes being zero; with a robust `cov_type`, its Wald form."""
        effects = self._factor.projections / self._factor.residual_rms[:, None]
        if self._robust is None:
            explained = np.square(effects).sum(axis=1) * self.df_resid
        else:
            explained = np.array([_wald(*pair) for pair in zip(effects, self._robust[0][:, 1:, 1:], strict=True)])
        return self._shaped(explained / (effects.shape[1] if self.df_resid and effects.shape[1] else np.nan))

    @property
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        from scipy.special import fdtrc

        return fdtrc(self.rank, self._robust[1] if self._robust else self.df_resid, self.fvalue)

    @property
    @quietly
    def llf(self) -> Any:
        """The Gaussian log-likelihood at its maximum. A row's variance is the noise's over its weight."""
        factor = self._factor
        log_variance = 2 * np.log(factor.residual_rms) + np.log(factor.weight_sum / self.nobs)
        return self._shaped((factor.log_weight - self.nobs * (np.log(2 * np.pi) + log_variance + 1)) / 2)

    @property
    def aic(self) -> Any:
        """As in statsmodels, the noise variance is not counted as a parameter."""
        return 2 * (self.nobs - self.df_resid) - 2 * self.llf

    @property
    def bic(self) -> Any:
        """It counts parameters as `aic` does."""
        return float(np.log(self.nobs)) * (self.nobs - self.df_resid) - 2 * self.llf

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return the table of results. It prints as text, and shows as HTML in a notebook."""
        from fastlinreg._results.table import summarize

        return summarize(self, alpha)


def _wald(effects: Array, covariance: Array) -> float:
    """NaN where the covariance is singular, as it is with fewer clusters than slopes."""
    if not (covariance.size and np.isfinite(covariance).all()) or np.linalg.matrix_rank(covariance) < len(effects):
        return np.nan
    return float(effects @ np.linalg.solve(covariance, effects))
