"""Errors on a fold's held-out rows."""

import functools

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.predict import predict
from fastlinreg._passes.statistics import root_mean_squares
from fastlinreg._passes.views import slices
from fastlinreg._select.folds import Fold
from fastlinreg._solvers.direct.spectrum import ColumnSpectrum
from fastlinreg._types import Array

_MOST_CANCELLATION = 1e6  # in a mean squared error from the moments, which then keeps about nine digits
_LEAST_SLICE_ROWS = 64  # predicted at a time, to spread the cost of a Python call


class HeldOut:
    """Errors are relative to `unit`, which keeps their squares in range."""

    def __init__(self, fold: Fold, unit: Array | float) -> None:
        self.rows, self.unit = fold.test_rows(), unit
        self.moments = fold.solver(test=True).correlations() if fold.moments else None
        self.centered = fold.centered

    @functools.cached_property
    def y_and_shares(self) -> tuple[Array, Array]:
        weights = self.rows.weights_of()
        return np.where(weights[:, None] > 0, self.rows.y.dense(), 0), kernels.shares_of(weights)

    @property
    def count(self) -> int:
        """The number of held-out rows with a non-zero weight."""
        return int(np.count_nonzero(self.y_and_shares[1])) if self.moments is None else self.moments.nobs

    def variance(self) -> Array:
        if self.moments is not None and self.centered:
            return np.asarray(np.square(self.moments.y_units / self.unit))
        y, shares = self.y_and_shares
        return np.asarray(np.square(root_mean_squares(kernels.center(y, shares)[0], shares) / self.unit))

    def errors_on(self, spectrum: ColumnSpectrum, alphas: Array) -> Array | None:
        """As `mean_squared_errors` of each alpha's ridge, or None if that is needed.

        In the coordinates of the eigenvectors no coefficients are formed, and an alpha costs one product.
        """
        if (test := self.moments) is None or (models := spectrum.filtered(alphas)) is None:
            return None
        axes, rotated, filters, x_unit, train, product = models
        x_units = test.x_units / x_unit
        shift, axes = np.einsum("j,kj", (test.x_means - train.x_means) / x_unit, axes), axes * x_units
        gram = product(axes, product(axes, test.gram))
        fitted, y_units = train.y_units / self.unit, test.y_units / self.unit
        offsets = (test.y_means - train.y_means) / self.unit - fitted * product(filters * shift, rotated)
        errors = y_units**2 - 2 * fitted * y_units * product(filters, rotated * product(test.cross, axes)) + offsets**2
        for part in slices(0, len(rotated), len(axes), least=_LEAST_SLICE_ROWS):
            for error, each in zip(errors, filters, strict=True):
                coef = rotated[part] * each
                error[part] += fitted[part] ** 2 * np.einsum("tj,tj->t", product(coef, gram), coef)
        terms = y_units**2 + fitted**2 * product(filters**2, np.square(rotated)) * x_units.max() ** 2
        return np.asarray(errors) if (errors * _MOST_CANCELLATION >= terms).all() else None

    def mean_squared_errors(self, coef: Array, intercept: Array) -> Array:
        """Take (models, targets, features) and (models, targets); return (models, targets)."""
        if (moments := self.moments) is not None:
            scaled, y_units = coef * moments.x_units / np.reshape(self.unit, (-1, 1)), moments.y_units / self.unit
            slope = times_transposed(scaled.reshape(intercept.size, -1), moments.gram).reshape(scaled.shape)
            slope -= 2 * y_units[:, None] * moments.cross
            offsets = (moments.y_means - intercept - np.einsum("atj,j", coef, moments.x_means)) / self.unit
            errors = y_units**2 + (scaled * slope).sum(axis=-1) + offsets**2
            if (errors * _MOST_CANCELLATION >= y_units**2 + np.square(scaled).sum(axis=-1)).all():
                return np.asarray(errors)
        (y, shares), errors = self.y_and_shares, np.zeros(intercept.shape)
        for part in slices(0, self.rows.count, intercept.size, least=_LEAST_SLICE_ROWS):
            fitted = predict(self.rows.X.pick(part), coef.reshape(intercept.size, -1), intercept.ravel(), np.float64)
            residuals = (fitted.reshape(-1, *intercept.shape) - y[part, None]) / self.unit
            residuals[shares[part] == 0] = 0
            errors += np.einsum("i,iat,iat->at", shares[part], residuals, residuals)
        return errors
