"""Regression on problems too large for 250 digits: float64 steps on residuals in exact arithmetic."""

import math

import numpy as np

from support.exact import Exact


def _halves(values):
    """Split each number in two of 26 bits, whose products float64 holds exactly."""
    scaled = values * (2**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def products(A, parts, *extra):
    """Return ``A @ sum(parts) + sum(extra)`` as two vectors, to about 32 digits."""
    terms = np.column_stack([a * b for a in _halves(A) for part in parts for b in _halves(part)] + list(extra)).tolist()
    high = [math.fsum(row) for row in terms]
    return np.array(high), np.array([math.fsum([*row, -total]) for row, total in zip(terms, high, strict=True)])


def extended(X, y, alpha=0.0):
    """The penalised Gram matrix must be well conditioned."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    A, means = np.column_stack([X, np.ones(len(X))]), X.mean(axis=0)
    centered, penalties = X - means, np.r_[np.full(X.shape[1], alpha), 0]
    inverse = np.linalg.inv(centered.T @ centered + alpha * np.eye(X.shape[1]))
    point = [np.zeros(A.shape[1]), np.zeros(A.shape[1])]
    for _ in range(3):
        residuals = products(-A, point, y) if point[0].any() else (y, 0 * y)
        shrinkage = [-a * b for a in _halves(penalties) for part in point for b in _halves(part)]
        gradient = products(A.T, residuals, *shrinkage)[0]
        step = inverse @ (gradient[:-1] - means * gradient[-1])
        point[int(point[0].any())] += np.r_[step, gradient[-1] / len(X) - means @ step]
    answer = point[0] + point[1]
    rss = math.fsum(products(-A, point, y)[0] ** 2)
    return Exact(answer[:-1], answer[-1], rss, X.std(axis=0), y.std(), None)
