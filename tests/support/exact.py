"""Regression in 250-digit arithmetic on the stored numbers. It uses nothing from fastlinreg."""

from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np

DIGITS = 250
LEAST_NORM = "1e-110"  # a penalty this small gives the minimum-norm answer, to about 100 digits


class Exact(NamedTuple):
    coef: np.ndarray
    intercept: float
    rss: float
    x_sd: np.ndarray
    y_sd: float
    inverse_diagonal: np.ndarray | None  # of the penalised Gram matrix; None for wide data


def decimals(values):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(values, dtype=float))


def solve(A, B):
    """Gauss-Jordan elimination, for a positive definite A."""
    M = np.column_stack([A, B])
    for j in range(len(A)):
        M[j] = M[j] / M[j, j]
        others = np.arange(len(A)) != j
        M[others] -= np.outer(M[others, j], M[j])
    return M[:, len(A) :]


def exact(X, y, weights=None, alpha=0.0, fit_intercept=True):
    with localcontext(prec=DIGITS):
        X, y = decimals(X), decimals(y)
        w = decimals(np.ones(len(X)) if weights is None else weights)
        X, y, w = X[w != 0], y[w != 0], w[w != 0]
        (n, p), penalty = X.shape, Decimal(alpha or LEAST_NORM)
        x_mean, y_mean = w @ X / w.sum() * int(fit_intercept), w @ y / w.sum() * int(fit_intercept)
        X, y, inverse_diagonal = X - x_mean, y - y_mean, None
        if p <= n:
            identity = decimals(np.eye(p))
            solved = solve(X.T * w @ X + penalty * identity, np.column_stack([identity, X.T * w @ y]))
            coef, inverse_diagonal = solved[:, -1], np.diag(solved).astype(float)
        else:
            coef = X.T @ solve(X @ X.T + np.diag(penalty / w), y)[:, 0]
        x_sd, y_sd = np.sqrt(w @ X**2 / w.sum()), np.sqrt(w @ y**2 / w.sum())
        rss = w @ (y - X @ coef) ** 2
        intercept = y_mean - x_mean @ coef
    return Exact(coef.astype(float), float(intercept), float(rss), x_sd.astype(float), float(y_sd), inverse_diagonal)


def errors(fit, want):
    """Return the relative errors that the accuracy promise bounds."""
    miss = np.abs(fit.coef - want.coef)
    tiny = np.finfo(float).eps * want.y_sd + 1e-300
    return {
        "coef": miss.max() / (np.abs(want.coef).max() + 1e-300),
        "coef per sd": (miss * want.x_sd).max() / max((np.abs(want.coef) * want.x_sd).max(), tiny),
        "intercept": abs(fit.intercept - want.intercept) / max(abs(want.intercept), 1e-3 * want.y_sd, 1e-300),
        "rss": abs(fit.rss - want.rss) / max(want.rss, tiny**2 * fit.nobs, 1e-300),
    }


def assert_exact(fit, want, tolerance=2e-12):
    found = errors(fit, want)
    assert all(error <= tolerance for error in found.values()), (found, fit.method)
