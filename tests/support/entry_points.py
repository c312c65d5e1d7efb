"""Every way to fit a model, with the conditions that its answer must meet. Add a new one to `ENTRIES`."""

import functools
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import fastlinreg as flr
from support.optimality import kkt_violation
from support.problems import plain

WIDE = np.longdouble  # its range holds the squares of any float64, on the platforms where it is wider at all


def coefficients(model):
    coef, intercept = (model.coef_, model.intercept_) if hasattr(model, "coef_") else (model.coef, model.intercept)
    return np.ravel(coef), np.ravel(intercept)[0]


def stationary(penalty=lambda model, weight: (0, 0), tolerance=1e-9, **options):
    """`penalty` gives l1 and l2, on the scale of half the mean squared error, from the model and the weight sum."""

    def check(model, X, y, weights):
        l1, l2 = map(WIDE, penalty(model, weights.sum()))
        coef, intercept = coefficients(model)
        ratio = l1 / (l1 + l2) if l1 else 0
        with np.errstate(invalid="ignore", divide="ignore"):
            found = kkt_violation(X, y, coef, intercept, l1 + l2, l1_ratio=ratio, sample_weight=weights, **options)
        assert found <= tolerance or (np.ptp(y[weights > 0]) == 0 and not coef.any())

    return check


def _centered(model, X, y, weights):
    """Return X and y about their means, the residuals, and weights that sum to 1, without the rows of no weight."""
    X, y, shares = X[weights > 0], y[weights > 0], weights[weights > 0] / weights.sum()
    coef, intercept = coefficients(model)
    centered = [values - shares @ values for values in (X - X[0], y - y[0])]
    return *centered, y - X @ coef - intercept, shares


def huber_is_optimal(model, X, y, weights):
    """The clipped residuals, in scales, balance the penalty. If the scale vanishes, an exact fit may take any value."""
    size, bound, total = np.abs(y[weights > 0]).max(), model.epsilon, weights.sum()
    X, y, residuals, shares = _centered(model, X, y, weights)
    spread = np.sqrt(shares @ y**2) or size or 1
    vanished = model.scale_ <= 1e-6 * spread
    exact = vanished & (np.abs(residuals) <= 2e-6 * spread)
    pulls = np.where(exact, 0, np.clip(residuals / model.scale_, -bound, bound))
    norms = np.sqrt(shares @ X**2 + model.alpha * spread / total)
    A = (np.c_[X / norms, np.ones(len(X))].T * shares).astype(float)
    miss = (np.r_[model.alpha * model.coef_.astype(WIDE) / total / norms, 0] - A @ pulls).astype(float)
    if exact.any():
        pulls[exact] = lsq_linear(A[:, exact], miss, (-bound, bound), "bvls").x
    assert np.abs(miss - A[:, exact] @ pulls[exact]).max() <= 1e-3
    assert (0 if vanished else 0.999) <= shares @ pulls**2 <= 1.001


def sgd_is_near_the_optimum(model, X, y, weights):
    X, y, residuals, shares = _centered(model, X, y, weights)
    l2, coef = 1e-4 * len(weights) / weights.sum(), coefficients(model)[0].astype(WIDE)
    norms, spread = np.sqrt(shares @ X**2 + l2), np.sqrt(shares @ y**2) or 1
    A = np.r_[X * np.sqrt(shares)[:, None] / norms, np.diag(np.sqrt(l2) / norms)].astype(float)
    b = np.r_[y * np.sqrt(shares) / spread, np.zeros(len(coef))].astype(float)
    least = np.square(b - A @ np.linalg.lstsq(A, b)[0]).sum()
    assert (shares @ residuals**2 + l2 * coef @ coef) / spread**2 <= 1.1 * least + 0.01


class Entry(NamedTuple):
    fit: Callable  # takes X, y and perhaps sample_weight; returns something that has coefficients
    check: Callable  # takes that, and X, y and the weights in long double
    takes: str = "weights"
    least_rows: int = 1
    noise: float = 1e-7  # by which rounding may move the coefficients, relative to the largest
    scales: bool = False  # the coefficients follow the units of X and y
    path: bool = False  # it has alphas, in the units of X times those of y


def estimator(name, **options):
    return lambda X, y, **weights: getattr(flr, name)(**options).fit(X, y, **weights)


def function(name, **options):
    return lambda X, y, **weights: getattr(flr, name)(X, y, **options, **weights)


def end_of_path(name, position, **options):
    def fit(X, y, **weights):
        results = getattr(flr, name)(X, y, **options, **weights)
        return SimpleNamespace(coef=results[position][:, -1], intercept=0.0, alpha_=results[0][-1])

    return fit


def _lstsq(X, y):
    return SimpleNamespace(coef=flr.lstsq(X, y)[0], intercept=0.0)


def _ridge_path(X, y, **weights):
    _, coefs, intercepts = flr.ridge_path(X, y, np.geomspace(100, 1, 14), **weights)
    return SimpleNamespace(coef=coefs[..., -1], intercept=intercepts[..., -1])


def _ridge_regression(X, y, **weights):
    coef, intercept = flr.ridge_regression(X, y, 1.0, return_intercept=True, **weights)
    return SimpleNamespace(coef=coef, intercept=intercept)


def _last(fit):
    return SimpleNamespace(coef=fit.coef[-1], intercept=fit.intercept[-1])


def _grouped(X, y, **weights):
    return _last(flr.grouped_ols(X, y, np.zeros(np.shape(X)[0]), **weights))


def _rolling(X, y, **weights):
    fit = flr.rolling_ols(X, y, None, min_periods=1, **weights)
    if not fit.nobs[-1]:
        raise ValueError("sample_weight is all zero")
    return _last(fit)


def _streamed(X, y, **weights):
    return flr.NormalEquations().update(X, y, **weights).ols()


def _ridge(model, weight):
    return 0, getattr(model, "alpha_", 1) / weight


def _bayes(model, weight):
    return 0, WIDE(model.lambda_) / model.alpha_ / weight


def elastic(ratio, tolerance=1e-5, **options):
    def penalty(model, weight):
        alpha = WIDE(getattr(model, "alpha_", 0.1))
        return alpha * ratio, alpha * (1 - ratio)

    return stationary(penalty, tolerance, **options)


ENTRIES = {
    "ols": Entry(function("ols"), stationary(), scales=True),
    "ols-cg": Entry(function("ols", solver="cg"), stationary(tolerance=1e-7), noise=1e-5, scales=True),
    "ridge": Entry(function("ridge"), stationary(_ridge)),
    "ridge-cg": Entry(function("ridge", solver="cg"), stationary(_ridge, 1e-7), noise=1e-5),
    "ridge_path": Entry(_ridge_path, stationary(_ridge)),
    "ridge_regression": Entry(_ridge_regression, stationary(_ridge)),
    "lstsq": Entry(_lstsq, stationary(fit_intercept=False), "", scales=True),
    "grouped_ols": Entry(_grouped, stationary(), scales=True),
    "rolling_ols": Entry(_rolling, stationary(), "weights narrow", scales=True),
    "NormalEquations": Entry(_streamed, stationary(), scales=True),
    "lasso": Entry(function("lasso", alpha=0.1), elastic(1), noise=1e-4),
    "lasso_path": Entry(
        end_of_path("lasso_path", 1, alphas=5), elastic(1, fit_intercept=False), noise=1e-4, scales=True, path=True
    ),
    "enet_path": Entry(end_of_path("enet_path", 1, alphas=5), elastic(0.5, fit_intercept=False), noise=1e-4, path=True),
    "lars_path": Entry(
        end_of_path("lars_path", 2, method="lasso"), elastic(1, 1e-7, fit_intercept=False), "", scales=True, path=True
    ),
    "sgd": Entry(function("sgd", random_state=0), sgd_is_near_the_optimum, noise=0.05),
    "LinearRegression": Entry(estimator("LinearRegression"), stationary(), scales=True),
    "LinearRegression-positive": Entry(estimator("LinearRegression", positive=True), stationary(positive=True)),
    "Ridge": Entry(estimator("Ridge"), stationary(_ridge)),
    "Ridge-positive": Entry(estimator("Ridge", positive=True), stationary(_ridge, positive=True)),
    "RidgeCV": Entry(estimator("RidgeCV"), stationary(_ridge), least_rows=2),
    "RidgeCV-folds": Entry(estimator("RidgeCV", cv=3), stationary(_ridge), least_rows=3),
    "Lasso": Entry(estimator("Lasso", alpha=0.1), elastic(1), noise=1e-4),
    "ElasticNet": Entry(estimator("ElasticNet", alpha=0.1), elastic(0.5), noise=1e-4),
    "LassoCV": Entry(
        estimator("LassoCV", alphas=5, cv=3), elastic(1), least_rows=3, noise=1e-4, scales=True, path=True
    ),
    "ElasticNetCV": Entry(estimator("ElasticNetCV", alphas=5, cv=3), elastic(0.5), least_rows=3, noise=1e-4, path=True),
    "Lars": Entry(estimator("Lars"), stationary(tolerance=1e-7), "", scales=True, path=True),
    "LassoLars": Entry(estimator("LassoLars", alpha=0.1), elastic(1, 1e-7), "", path=True),
    "SGDRegressor": Entry(estimator("SGDRegressor", random_state=0), sgd_is_near_the_optimum, noise=0.05),
    "BayesianRidge": Entry(estimator("BayesianRidge"), stationary(_bayes, 1e-7), scales=True),
    "HuberRegressor": Entry(estimator("HuberRegressor"), huber_is_optimal, noise=1e-4),
}

each_entry = pytest.mark.parametrize("name", ENTRIES)


def fit_unchanged(name, X, y, weights=None):
    """Fit, and check that the call left its input as it was, even if it raised."""
    before = pickle.dumps((X, y, weights))
    try:
        return ENTRIES[name].fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    finally:
        assert pickle.dumps((X, y, weights)) == before


def assert_optimal(name, model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    ENTRIES[name].check(model, *(np.asarray(values, WIDE) for values in (X, y, weights)))


def assert_same(name, model, want):
    found, want = (np.hstack(coefficients(each)) for each in (model, want))
    rounding = 1e-6 * (coefficients(model)[0].dtype == np.float32)
    assert np.abs(found - want).max() <= max(ENTRIES[name].noise, rounding) * np.abs(want).max()


@functools.cache
def _shared_data():
    return plain(30_000, 12), plain(12, 470)


def fit_on_shared_data(name):
    """Fit tall data that is large enough for the thread pool, and wide data. A child process can import this."""
    models = [(ENTRIES[name].fit(X, y), X) for X, y in _shared_data()[: 1 if "narrow" in ENTRIES[name].takes else 2]]
    return np.hstack([model.predict(X)[:50] if hasattr(model, "predict") else model.coef for model, X in models])
