"""Tests and intervals for coefficients, given their standard errors."""

from typing import Any

import numpy as np

from fastlinreg._data.parameters import check_number
from fastlinreg._types import Array

quietly = np.errstate(all="ignore")  # with no degree of freedom, or no residual, NaN and inf are the answers


class Significance:
    """For one least-squares fit, or many."""

    coef: Array
    intercept: Any
    stderr: Any
    intercept_stderr: Any
    df_resid: Any
    use_t: bool = True  # if not, tests and intervals use the normal distribution

    @property
    @quietly
    def tvalues(self) -> Array:
        """Each coefficient over its standard error."""
        return np.asarray(self.coef / self.stderr)

    @property
    @quietly
    def intercept_tvalue(self) -> Any:
        """As `tvalues`."""
        return np.divide(self.intercept, self.intercept_stderr)

    @property
    def pvalues(self) -> Array:
        """Two-sided, from Student's t unless the fit was made with ``use_t=False``."""
        return np.asarray(self._two_sided(self.tvalues))

    @property
    def intercept_pvalue(self) -> Any:
        """As `pvalues`."""
        return self._two_sided(self.intercept_tvalue)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return each coefficient's lower and upper bound, at confidence 1 - alpha, along a last axis of 2."""
        return self._interval(self.coef, self.stderr, alpha)

    def intercept_conf_int(self, alpha: float = 0.05) -> Array:
        """As `conf_int`."""
        return self._interval(self.intercept, self.intercept_stderr, alpha)

    @property
    def _freedom(self) -> Any:
        """The degrees of freedom of the tests."""
        return self.df_resid

    def _freedom_for(self, values: Any) -> Array:
        """Return the degrees of freedom, with NaN for none, on the leading axes of `values`."""
        freedom = np.where(np.greater(count := self._freedom, 0), count, np.nan)
        return freedom.reshape(freedom.shape + (1,) * (np.ndim(values) - freedom.ndim))

    def _two_sided(self, statistic: Any) -> Any:
        from scipy.special import ndtr, stdtr

        below = -np.abs(statistic)
        return 2 * (stdtr(self._freedom_for(below), below) if self.use_t else ndtr(below))

    def _interval(self, middle: Any, error: Any, alpha: float) -> Array:
        from scipy.special import ndtri, stdtrit

        tail, freedom = check_number(alpha, "alpha", most=1) / 2, self._freedom_for(middle)
        distinct, places = np.unique(freedom, return_inverse=True)  # a quantile is slow, and most fits share one
        quantile = stdtrit(distinct, tail)[places].reshape(freedom.shape) if self.use_t else ndtri(tail)
        return np.stack([middle + quantile * error, middle - quantile * error], axis=-1)
