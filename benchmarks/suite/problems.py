"""Seeded problems, named by shape: "1000x20" has 1000 rows and 20 columns."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[Any]


def dense(
    shape: str, *, targets: int = 1, support: int | None = None, order: Any = "C", link: float = 0.5, seed: int = 0
) -> tuple[Array, Array]:
    """Each column holds `link` times the last, means are not zero, and R² is about 0.8.

    X is made in place, so that a peak in memory belongs to the fit and not to this function.
    """
    rows, columns = map(int, shape.split("x"))
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((columns, rows)).T if order == "F" else rng.standard_normal((rows, columns))
    for j in range(1, columns):
        X[:, j] += link * X[:, j - 1]
    X += rng.uniform(-2, 2, columns)
    return X, response(X, targets, support)


def sparse(shape: str, per_row: int = 10, support: int | None = None, seed: int = 0) -> tuple[Any, Array]:
    """A few columns are common and most are rare, as with word counts."""
    rows, columns = map(int, shape.split("x"))
    rng = np.random.default_rng(seed)
    places = np.repeat(np.arange(rows), per_row), (columns * rng.random(rows * per_row) ** 2).astype(int)
    X = scipy.sparse.csr_matrix((rng.exponential(size=rows * per_row), places), shape=(rows, columns))
    return X, response(X, 1, support)


def response(X: Any, targets: int = 1, support: int | None = None, noise: float = 0.5) -> Array:
    rng = np.random.default_rng(1)
    coef = rng.standard_normal((X.shape[1], targets))
    coef[rng.permutation(X.shape[1])[support or X.shape[1] :]] = 0
    y = X @ coef
    y += 3 + noise * y.std() * rng.standard_normal(y.shape)
    return np.asarray(y[:, 0] if targets == 1 else y)


def hard(shape: str, kind: str) -> tuple[Array, Array]:
    """Return a problem on which plain Cholesky is wrong."""
    X, y = dense(shape)
    if kind == "near-exact":
        y = X.sum(axis=1) + 1e-7 * y
    elif kind == "one-hot":
        X[:, :5] = np.eye(5)[np.arange(len(X)) % 5]
    else:
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    return X, y


def known_answer(condition: float) -> tuple[Array, Array, Array]:
    """Return X, y and the exact least-squares coefficients.

    Every number is an integer below 2^53, and each row appears twice, with opposite residuals.
    """
    rng = np.random.default_rng(0)
    X = rng.integers(-100, 100, (1000, 1)) * condition + rng.integers(-100, 100, (1000, 8))
    coef, residuals = np.arange(1.0, 9), rng.integers(-999, 999, 1000)
    return np.r_[X, X], np.r_[X @ coef + residuals, X @ coef - residuals] + 7, coef
