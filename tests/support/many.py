"""Holding each of many fits to `ols` or `ridge` on its own rows."""

import numpy as np
from numpy.testing import assert_allclose

import fastlinreg

KINDS = ("plain", "time", "glitch", "dummies", "collinear", "exact", "units", "extreme", "rare", "float32", "kelvin")


def table(kind, n, rng, p=None, targets=None):
    """Return X and y with one of the things that make regression hard."""
    p = p or int(rng.choice([1, 2, 3, 4, 5, 6, 7, 11]))
    X = rng.normal(size=(n, p)) + rng.uniform(-2, 2, p)
    if kind == "collinear":
        X = X[:, :1] + X * 10 ** rng.uniform(-7, -2)
    elif kind == "dummies":
        X = np.c_[X, np.eye(3)[rng.integers(3, size=n)]]
    elif kind == "rare":
        X = np.c_[X, rng.random(n) < 0.01, np.full(n, 0.1)]
    elif kind == "kelvin":
        X = np.c_[X, X[:, 0] + 273.15]
    shape = () if targets is None else (targets,)
    y = X @ rng.normal(size=(X.shape[1], *shape)) + 3 + rng.normal(size=(n, *shape)) * (1e-8 if kind == "exact" else 1)
    if kind == "time":
        X[:, 0] = 1.7e9 + 60 * np.arange(n)
    elif kind == "glitch":
        X[rng.integers(n, size=2), 0], y[rng.integers(n)] = 1e9, -1e9
    elif kind == "units":
        X *= 10 ** rng.uniform(-9, 9, p)
    elif kind == "extreme":
        X, y = X * 10 ** rng.uniform(-200, -60, p), y * 1e-120
    return X.astype(np.float32) if kind == "float32" else X, y


def options_for(X, y, rng):
    """Draw keywords. With "omit", some of X and y becomes NaN."""
    options = {"fit_intercept": bool(rng.random() < 0.8), "statistics": bool(rng.random() < 0.6)}
    if rng.random() < 0.4:
        options["sample_weight"] = 10 ** rng.uniform(-2, 2, len(X)) * (rng.random(len(X)) < 0.9)
    if rng.random() < 0.3:
        options["alpha"] = float(10 ** rng.uniform(-3, 2))
    if rng.random() < 0.3:
        options["nan_policy"] = "omit"
        X[rng.random(len(X)) < 0.05, -1], y[rng.random(len(X)) < 0.05] = np.nan, np.nan
    return options


def assert_fits_rows(many, place, X, y, rows, *, alpha=0.0, sample_weight=None, statistics=False, **options):
    weights = None if sample_weight is None else sample_weight[rows]
    X, y = X[rows], y[rows]
    counted = ~np.isnan(np.c_[X, y]).any(axis=1) & (True if weights is None else weights > 0)
    if not counted.any():
        assert many.nobs[place] == 0 and np.isnan(many.coef[place]).all() and np.isnan(many.intercept[place]).all()
        return
    options["sample_weight"] = weights
    want = fastlinreg.ridge(X, y, alpha, **options) if np.any(alpha) else fastlinreg.ols(X, y, **options)
    assert (many.nobs[place], many.rank[place]) == (want.nobs, want.rank)
    # Each is promised 1e-12, or what the conditioning allows.
    tolerance = max(4e-12, 1e-15 / want.rcond if want.rank < X.shape[1] else 1e-28 / want.rcond**2)
    tolerance = max(tolerance, 3e-7 * (X.dtype == np.float32))
    size, y_size = (
        np.abs(X[counted] - X[counted][0] * options.get("fit_intercept", True)).max(axis=0),
        np.abs(y[counted]).max(),
    )
    floor = 1e-27 * y_size
    assert np.abs((many.coef[place] - want.coef) * size).max() <= tolerance * np.abs(want.coef * size).max() + floor
    assert_allclose(many.intercept[place], want.intercept, rtol=tolerance, atol=1e-3 * tolerance * y_size)
    if statistics:
        assert_allclose(many.rss[place], want.rss, rtol=tolerance, atol=(1e-14 * y_size) ** 2)
        if not np.any(alpha):
            loose = 1e-9 + 1e-14 / want.rcond
            assert_allclose(many.rsquared[place], want.rsquared, atol=1e-11)
            assert_allclose(many.stderr[place], want.stderr, rtol=loose)
            assert_allclose(many.intercept_stderr[place], want.intercept_stderr, rtol=loose)
