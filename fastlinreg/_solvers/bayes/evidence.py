"""The evidence for a Bayesian ridge's two precisions, and its peaks.

For a given ratio of the prior's precision to the noise's, the best precisions are known. So the search is over that
ratio alone, which is ridge's penalty. Its peaks are the fixed points of MacKay's updates.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from fastlinreg._types import Array

# These are distances in the log of the ratio.
_STEP = 0.5  # Each term of the evidence changes over a few units, so a grid this fine resolves it.
_MARGIN = 6.0  # This far past the eigenvalues, the terms are nearly powers of the ratio.
_FAR = 2.0 ** np.arange(11)  # Beyond the margin the grid's steps double, until they pass the limit.
_LIMIT = 690.0  # exp(690) is near the greatest float64.
_NO_EFFECT = 40.0  # exp(-40) is below float64's epsilon, so this far past the eigenvalues the fit no longer changes.


class Precision(NamedTuple):
    """Of the noise, or of the coefficients' prior: fixed, or learnt under a Gamma(shape, rate) prior."""

    fixed: float | None
    start: float | None
    shape: float
    rate: float | None  # None asks for a prior that is weak in the data's own units.


class Evidence(NamedTuple):
    """Of centred data whose weights sum to 1, and in which y has a norm of 1."""

    weight: float
    singular: Array  # of X
    rotated: Array  # y, along X's left vectors
    unexplained: float  # the square of what is left of y
    noise: Precision
    prior: Precision
    usual_ratio: float  # at which scikit-learn starts: a noise of y's variance, and coefficients of 1

    @property
    def values(self) -> Array:
        return np.asarray(self.weight * self.singular**2)

    @property
    def rates(self) -> tuple[float, float]:
        return self.noise.rate or 0.0, self.prior.rate or 0.0

    def state(self, ratio: Any) -> tuple[Array, Array, Array]:
        """At prior / noise precision: the rotated coefficients, the sum of squared errors, and the effective rank."""
        values, ratio = self.values, np.asarray(ratio)[..., None]
        share, rest = values / (values + ratio), ratio / (values + ratio)
        sse = self.weight * (self.unexplained + np.square(self.rotated * rest).sum(axis=-1))
        return self.rotated * share / self.singular, sse, share.sum(axis=-1)

    def log(self, alpha: float, lambda_: float) -> float:
        """Return the log of the evidence, with the priors' terms."""
        (coef, sse, _), rates = self.state(np.divide(lambda_, alpha)), self.rates
        priors = self.noise.shape * np.log(alpha) + self.prior.shape * np.log(lambda_)
        fit = self.weight * np.log(alpha / (2 * np.pi)) - alpha * sse - lambda_ * np.square(coef).sum()
        volume = np.logaddexp(0, np.log(self.values) + np.log(alpha) - np.log(lambda_)).sum()
        return float(priors - rates[0] * alpha - rates[1] * lambda_ + (fit - volume) / 2)

    def updated(self, alpha: float, lambda_: float) -> tuple[float, float]:
        """MacKay's update."""
        (coef, sse, effective), rates = self.state(np.divide(lambda_, alpha)), self.rates
        if self.prior.fixed is None:
            lambda_ = float((effective + 2 * self.prior.shape) / (np.square(coef).sum() + 2 * rates[1]))
        if self.noise.fixed is None:
            alpha = float((max(float(self.weight - effective), 0.0) + 2 * self.noise.shape) / (sse + 2 * rates[0]))
        return alpha, lambda_

    def _profile(self, log_ratio: Any) -> tuple[Any, Any]:
        """Return the best noise precision for that ratio, and twice the slope of the log evidence there."""
        ratio, noise, prior, rates = np.exp(log_ratio), self.noise, self.prior, self.rates
        coef, sse, effective = self.state(ratio)
        errors, sizes = sse + 2 * rates[0], ratio * (np.square(coef).sum(axis=-1) + 2 * rates[1])
        if prior.fixed is not None:
            return prior.fixed / ratio, prior.fixed / ratio * errors - (self.weight - effective + 2 * noise.shape)
        alpha = noise.fixed or (self.weight + 2 * noise.shape + 2 * prior.shape) / (errors + sizes)
        return alpha, effective + 2 * prior.shape - alpha * sizes

    def peak(self, ratio: float | None = None) -> tuple[float, float]:
        """Return the precisions at the highest peak, or at the one that a climb from that ratio reaches.

        If X can fit every row, the evidence counts the intercept's direction, and any weight beyond 1, as perfectly
        predicted rows. That raises a false peak at zero noise, taken only if scikit-learn's start leads there.
        """
        if self.noise.fixed is not None and self.prior.fixed is not None:
            return self.noise.fixed, self.prior.fixed
        logs = np.log(self.values).clip(-_LIMIT, _LIMIT) if len(self.values) else np.zeros(1)
        low, high = logs.min() - _MARGIN, logs.max() + _MARGIN
        grid = np.concatenate([low - _FAR[::-1], np.arange(low, high, _STEP), high + _FAR]).clip(-_LIMIT, _LIMIT)
        slopes = self._profile(grid)[1]
        grid, rising = grid[~np.isnan(slopes)], slopes[~np.isnan(slopes)] > 0
        if not len(grid):
            return math.nan, math.nan
        # With rates of zero, the evidence may rise for ever towards no noise, or towards no signal.
        rising, places = np.concatenate([[True], rising, [False]]), np.concatenate([[-np.inf], grid, [np.inf]])
        tops = np.flatnonzero(rising[:-1] & ~rising[1:])
        start = np.searchsorted(grid, np.log(ratio or self.usual_ratio))
        reached = tops[tops >= start][:1] if rising[start] else tops[tops < start][-1:]
        if ratio is not None:
            tops = reached
        elif self.unexplained == 0 and self.noise.fixed is None and self.weight > len(self.values):
            tops = np.union1d(tops[places[tops] > logs.min() - 1], reached)  # below that, every direction is fitted
        best, best_log = (math.nan, math.nan), -math.inf
        for top in tops:
            if top in (0, len(grid)):
                log_ratio = low - _NO_EFFECT if top == 0 else high + _NO_EFFECT
            else:
                left, right = places[top], places[top + 1]  # `xtol` gives the ratio to about 13 digits.
                log_ratio = scipy.optimize.brentq(self._bounded_slope, left, right, xtol=1e-13, disp=False)
            alpha = float(self._profile(log_ratio)[0])
            found = alpha, self.prior.fixed or alpha * float(np.exp(log_ratio))
            if (log := self.log(*found)) > best_log:
                best, best_log = found, log
        return best

    def _bounded_slope(self, log_ratio: float) -> float:
        """Compress the slope, keeping its sign, as Brent's method needs finite values of moderate size."""
        return math.asinh(max(-1e300, min(1e300, float(self._profile(log_ratio)[1]))))
