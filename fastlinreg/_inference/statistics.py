"""The statistics of a least-squares fit. Each follows from its factor, and is computed when it is asked for."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._inference.covariance import Covariance, bread_of
from fastlinreg._inference.errors import Errors
from fastlinreg._inference.gathering import Parts, from_parts
from fastlinreg._inference.significance import Significance, quietly
from fastlinreg._kernels.results import Factor
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rows import as_weights
from fastlinreg._passes.statistics import share_explained
from fastlinreg._passes.views import slices
from fastlinreg._types import Array, Data


class Inference(Significance):
    """The part of `LeastSquaresFit` that describes uncertainty. The names follow statsmodels.

    With several targets, each result gains a leading axis for them. What the data cannot support is NaN, and
    `summary` says why.
    """

    rank: Any
    rcond: Any
    nobs: Any
    rss: Any
    _record: Any
    _checked: Callable[[Data], Matrix]
    _robust: Covariance | None = None  # the classical one is made only when it is needed
    _absorbed: tuple[int, Array | None] = (0, None)  # the fixed effects' degrees of freedom, and y's overall spreads
    _parts: Parts | None = None  # if the targets omitted different rows; only the parts then have factors

    @property
    def _factor(self) -> Factor:
        return cast(Factor, self._record.unpack())

    @functools.cached_property
    def _errors(self) -> Errors:
        factor = self._factor
        covariance = self._robust or Covariance(bread_of(factor), self.df_resid)
        return Errors(factor, self.coef, self.rank, self.rcond, self.nobs - self._absorbed[0], covariance)

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind the standard errors."""
        robust = self._parts[0][1]._robust if self._parts else self._robust
        return "nonrobust" if robust is None else robust.kind

    @property
    def maxlags(self) -> Any:
        """The lags of a "HAC" covariance, or else None. Targets that omitted different rows each have their own."""
        return self._lags() if self.cov_type == "HAC" else None

    @from_parts(shared=True)
    def _lags(self) -> Any:
        return (self._robust and self._robust.lags) or 0

    def _shaped(self, values: Any) -> Any:
        """Drop the targets' axis if y was a vector."""
        values = np.asarray(values)
        return values if self.coef.ndim == 2 else values[0] if values.ndim > 1 else values.item()

    @property
    @from_parts(shared=True)
    def df_resid(self) -> Any:
        """The residual degrees of freedom. Rows of zero weight add none."""
        return self.nobs - self.rank - self._factor.centered - self._absorbed[0]

    @property
    @from_parts(shared=True)
    def _freedom(self) -> Any:
        return self.df_resid if self._robust is None else self._robust.freedom

    @property
    @from_parts(shared=True)
    def has_constant(self) -> Any:
        """Whether there is an intercept, or X has columns that add up to a constant. If not, R² is about zero."""
        return self._factor.centered or self._factor.constant is not None or self._absorbed[0] > 0

    @property
    @from_parts()
    def stderr(self) -> Array:
        """The standard error of each coefficient."""
        errors: Array = self._shaped(self._errors.of(*self._errors.slopes())[0])
        return errors

    @property
    @from_parts()
    def intercept_stderr(self) -> Any:
        """NaN if there is no intercept."""
        return self._shaped(self._errors.of(*self._errors.intercept())[0][:, 0])

    def _terms(self, *, with_intercept: bool) -> tuple[Array, Array]:
        """Return the coefficients as `Errors` takes them."""
        rows, identified = self._errors.slopes()
        if not with_intercept:
            return rows, identified
        origin, known = self._errors.intercept()
        return np.vstack([origin, rows]), np.r_[known, identified]

    @from_parts()
    def cov_params(self, *, with_intercept: bool = False) -> Array:
        """Return the coefficients' covariance matrix; `with_intercept` puts the intercept first."""
        covariance: Array = self._shaped(self._errors.covariance(*self._terms(with_intercept=with_intercept)))
        return covariance

    @from_parts(axis=1)
    def confidence_interval(self, X: Data, alpha: float = 0.05) -> Array:
        """Return bounds on the mean of y at each row: the shape of `predict`, with a last axis of 2.

        They are NaN at a row outside the span of the training rows.
        """
        return self._interval(*self._fitted_and_errors(self._checked(X)), alpha)

    @from_parts(axis=1)
    @quietly
    def prediction_interval(self, X: Data, alpha: float = 0.05, sample_weight: Data = None) -> Array:
        """Return bounds on a new y at each row, whose variance is the noise's over its weight.

        By default a new row has the mean weight of the training rows.
        """
        check_pairing(X=X, sample_weight=sample_weight)
        matrix = self._checked(X)
        fitted, errors = self._fitted_and_errors(matrix)
        if (weights := as_weights(sample_weight, matrix)) is None:
            noise = self._shaped(self._factor.residual_rms * np.sqrt(self.nobs / (self.df_resid or np.nan)))
        else:
            refuse_bad_value(weights, allow_negative=False)
            noise = np.divide.outer(weights.dense()[:, 0] ** -0.5, 1 / np.asarray(self.sigma))
        return self._interval(fitted, np.hypot(errors, noise), alpha)

    def _fitted_and_errors(self, X: Matrix) -> tuple[Array, Array]:
        if self._absorbed[0]:
            raise TypeError(
                "A fit with fixed effects has no intervals for predictions: their errors are not estimated."
            )
        fitted, precision = predict(X, self.coef, self.intercept, np.float64), float(X.precision.max(initial=0))
        errors = np.empty((X.shape[0], len(self._factor.y_means)))
        for part in slices(0, X.shape[0], X.shape[1] * errors.shape[1], least=64):
            errors[part] = self._errors.of(*self._errors.fitted(X.dense(part), precision))[0].T
        return fitted, errors.reshape(fitted.shape)

    @property
    @from_parts()
    @quietly
    def sigma(self) -> Any:
        """The residual standard error: the root of rss / df_resid."""
        return self._shaped(self._factor.residual_rms * np.sqrt(self._factor.weight_sum / (self.df_resid or np.nan)))

    @property
    def noise_variance(self) -> Any:
        """The maximum-likelihood estimate: rss / nobs."""
        return self.rss / self.nobs

    @property
    @from_parts()
    def rsquared(self) -> Any:
        """R² about the mean if the fit `has_constant`, and otherwise about zero."""
        factor = self._factor
        spreads = next(each for each in (self._absorbed[1], factor.y_spreads, factor.y_rms) if each is not None)
        return self._shaped(share_explained(factor.residual_rms, spreads))

    @property
    @from_parts()
    def rsquared_within(self) -> Any:
        """The share that the slopes explain of what the fixed effects leave of y. With none, it is `rsquared`."""
        factor = self._factor
        return self._shaped(share_explained(factor.residual_rms, factor.y_rms)) if self._absorbed[0] else self.rsquared

    @property
    @from_parts()
    def rsquared_adj(self) -> Any:
        """R², adjusted for the degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.has_constant) / (self.df_resid or np.nan)

    @property
    @from_parts()
    def fvalue(self) -> Any:
        """The F statistic for all terms but the constant being zero; with a robust `cov_type`, its Wald form."""
        return self._shaped(self._errors.joint_test()[0])

    @property
    @from_parts()
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        from scipy.special import fdtrc

        values, restrictions = self._errors.joint_test()
        return self._shaped(fdtrc(restrictions, self._freedom, values))

    @property
    @from_parts()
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
    @from_parts()
    def bic(self) -> Any:
        """It counts parameters as `aic` does."""
        return float(np.log(self.nobs)) * (self.nobs - self.df_resid) - 2 * self.llf
