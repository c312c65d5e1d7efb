"""Seeded regression problems."""

import numpy as np


def plain(n=120, p=4, *, seed=0, targets=None, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.uniform(-2, 2, p)
    shape = () if targets is None else (targets,)
    return X, X @ rng.normal(size=(p, *shape)) + 5 + noise * rng.normal(size=(n, *shape))


def conditioned(n, p, condition, *, seed=0):
    """Return an X whose centred columns have that condition number."""
    rng = np.random.default_rng(seed)
    rank = min(n - 1, p)
    left = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, rank))]))[0][:, 1:]
    right = np.linalg.qr(rng.normal(size=(p, rank)))[0]
    return left * np.geomspace(1, 1 / condition, rank) @ right.T * np.sqrt(n)


def dummies(n, levels, *, seed=0):
    """Return every level's column of one unbalanced factor."""
    rng = np.random.default_rng(seed)
    return np.eye(levels)[rng.permutation(np.r_[np.arange(levels), (levels * rng.random(n - levels) ** 2).astype(int)])]


def random_problem(seed, *, wide=False):
    """Mix what makes regression hard: collinearity, units, means, weights, exact fits and penalties."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.3):
        return rng.random() < chance

    p = int(rng.integers(66, 100) if wide else rng.integers(1, 13))
    n = int(rng.integers(3, 16) if wide else rng.integers(p + 3, 300))
    X = conditioned(n, p, 10 ** rng.uniform(0, rng.choice([1, 4, 5 if wide else 8])), seed=seed)
    fit_intercept = not sometimes(0.2)
    if sometimes(0.6) or not fit_intercept:
        X += rng.normal(size=p) * 10 ** rng.uniform(-1, 3)
    y = X @ rng.normal(size=p) + rng.choice([0, 1, 100]) + rng.normal(size=n) * 10 ** rng.uniform(-10, 1)
    if sometimes():
        X *= 10 ** (rng.uniform(-1, 1, p) * rng.choice([2, 8]))
    if not wide and sometimes(0.2):
        X = np.column_stack([X, dummies(n, 3, seed=seed), X[:, 0] * 4])
        y += X[:, -2]
    if sometimes(0.1):
        X = np.column_stack([X, np.full(n, 0.1)])
    weights = None
    if sometimes():
        weights = 10 ** rng.uniform(-3, 3, n) * (np.arange(n) % 7 != 3)
    alpha = float(10 ** rng.uniform(-8, 4)) if sometimes(0.4) else 0.0
    return X, y, weights, alpha, fit_intercept


AMOUNTS = ["total", "rounded total", "rare total", "times", "duration", "by level", "total with a fee", "tiny"]


def beside_dummies(kind, *, factors=1, n=90):
    """Return sets of dummies beside a few columns of that kind, in units far from 1, and a y that depends on both."""
    rng = np.random.default_rng(0)
    sets = [dummies(n, 30 if seed == 0 else 3, seed=seed) for seed in range(factors)]
    net, tax = np.round(rng.lognormal(0, 1, (2, n)) * [[3e7], [2e6]])
    start, level, rare = np.round(1.7e9 + net), sets[0].argmax(axis=1), rng.random(n) < 0.2
    took = np.round(tax / 2e5)
    columns = {
        "total": [net, tax, net + tax],
        "rounded total": [net / 100, tax / 100, net / 100 + tax / 100],
        "rare total": [net * rare, tax * rare, (net + tax) * rare],
        "times": [start, start + took],
        "duration": [start, took, start + took],
        "by level": [net[level], tax[level], (net + tax)[level], took[level]],
        "total with a fee": [net, tax, net + tax + 500 * (level == 1)],
        "tiny": [net, took * 1e-8, took[level] * 1e-5],
    }[kind]
    X = np.column_stack(sets)
    return np.column_stack([X, *columns]), X @ rng.normal(size=X.shape[1]) + tax / 2e6 + 0.3 * rng.normal(size=n)
