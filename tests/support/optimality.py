"""The elastic net's optimality conditions, from their definition."""

import numpy as np


def kkt_violation(
    X,
    y,
    coef,
    intercept,
    alpha,
    *,
    l1_ratio=1.0,
    sample_weight=None,
    fit_intercept=True,
    penalty_factor=None,
    standardize=False,
    positive=False,
):
    """Return the greatest violation, as a correlation with y: independent of the units of X and y."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0] / weights.sum()
    x_means, y_mean = (weights @ X, weights @ y) if fit_intercept else (0 * X[0], 0)
    X, y = X - x_means, y - y_mean
    X, y = (X - weights @ X, y - weights @ y) if fit_intercept else (X, y)
    x_sd, y_sd = np.sqrt(weights @ X**2), np.sqrt(weights @ y**2)
    assert abs(intercept - (y_mean - x_means @ coef)) <= 1e-12 * (y_sd + abs(y_mean) + abs(x_means) @ abs(coef))
    assert not positive or coef.min() >= 0

    factors = alpha * (1 if penalty_factor is None else np.asarray(penalty_factor))
    scale = x_sd if standardize else 1
    l1, l2 = factors * l1_ratio * scale, factors * (1 - l1_ratio) * scale**2
    gradient = (weights * (y - X @ coef)) @ X - l2 * coef
    at_zero = np.maximum((gradient if positive else abs(gradient)) - l1, 0)
    violation = np.where(coef == 0, at_zero, abs(gradient - l1 * np.sign(coef)))
    live = x_sd > 1e-14 * abs(x_means)
    assert not coef[~live].any()
    return (violation[live] / np.sqrt(x_sd**2 + l2)[live]).max(initial=0) / y_sd


def random_lasso(seed):
    """Return X, y, alpha and options, mixing shapes, correlation, units, ties and every setting."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.25):
        return rng.random() < chance

    n, p = int(rng.integers(3, 120)), int(rng.integers(1, 60) if sometimes(0.5) else rng.integers(460, 900))
    X = rng.normal(size=(n, p))
    if sometimes():
        X = np.cumsum(X, axis=1)
    if sometimes():
        X = np.round(X)
    if sometimes(0.4):
        X *= rng.random((n, p)) < rng.choice([0.05, 0.3])
    elif sometimes():
        X += rng.normal(size=p) * 10 ** rng.uniform(0, 6)
    y = (X - X.mean(axis=0))[:, :8] @ rng.normal(size=min(p, 8)) + 3 + rng.normal(size=n) * rng.choice([1e-3, 1])
    if sometimes():
        X *= 10 ** rng.uniform(-4, 4, p)
    if sometimes():
        X[:, -1] = X[:, 0]
    if sometimes(0.1):
        X[:, p // 2] = 0.1
    options = {"fit_intercept": not sometimes(0.15), "standardize": sometimes(), "positive": sometimes(0.15)}
    if sometimes():
        options["l1_ratio"] = rng.choice([0, 0.01, 0.5, 0.99])
    if sometimes():
        options["sample_weight"] = rng.random(n) * (np.arange(n) % 5 != 3)
    if sometimes():
        options["penalty_factor"] = rng.uniform(0.2, 3, p) * (np.arange(p) % (p // 2 + 1) != 1)
    return X, y, 10 ** rng.uniform(-5, 0.5), options
