"""Each algorithm in a few lines of plain NumPy: to read, and to test the fast versions against.

These share no code with the rest of the library, check nothing, and hold copies of X. They take a
two-dimensional X, and y of shape (rows,) or (rows, targets).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "absorbed_ols",
    "bayesian_ridge",
    "bounded",
    "cholesky",
    "conjugate_gradients",
    "covariance",
    "dual_ridge",
    "duality_gap",
    "dummy_moments",
    "eliminate",
    "grouped_ols",
    "householder_factor",
    "huber",
    "lars",
    "lasso",
    "leave_one_out",
    "moments",
    "normal_equations",
    "ols",
    "refine",
    "refined_lasso",
    "ridge",
    "ridge_path",
    "rolling_ols",
    "sgd",
    "single_moments",
    "stacked_ols",
]

Array = NDArray[Any]


def _centered(values: ArrayLike, sample_weight: ArrayLike | None, fit_intercept: bool) -> tuple[Array, Array]:
    """Return the centred columns times the roots of the weights, and the means."""
    table = np.asarray(values, dtype=float)
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    means = np.zeros(table.shape[1:])
    for _ in range(2 * fit_intercept):  # the second round removes the rounding of the first
        step = np.average(table, axis=0, weights=weights)
        table, means = table - step, means + step
    return (table.T * np.sqrt(weights)).T, means


def moments(Z: ArrayLike, sample_weight: ArrayLike | None = None, fit_intercept: bool = True) -> tuple[Array, Array]:
    """Return the weighted means of the columns, and their cross-products about those means."""
    centered, means = _centered(Z, sample_weight, fit_intercept)
    return means, centered.T @ centered


def dummy_moments(X: ArrayLike, codes: ArrayLike) -> tuple[Array, Array]:
    """Return `moments` of X beside a dummy for each code from zero, from sums by level and with no dummy made."""
    table, counts = np.asarray(X, dtype=float), np.bincount(np.asarray(codes))
    means, products = moments(table)
    sums = np.zeros((len(counts), table.shape[1]))
    np.add.at(sums, np.asarray(codes), table - means)
    shares = counts / len(table)
    return np.append(means, shares), np.block([[products, sums.T], [sums, np.diag(counts) - np.outer(counts, shares)]])


def absorbed_ols(X: ArrayLike, y: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
    """Return the slopes beside two effects, coded from zero. The first is eliminated, which leaves a Laplacian."""
    Z, (one, other) = np.column_stack([X, y]), (np.asarray(codes) for codes in (first, second))
    D, B = np.eye(one.max() + 1)[one], np.eye(other.max() + 1)[other]
    Z, B = (values - D @ (D.T @ values / D.sum(axis=0).clip(1)[:, None]) for values in (Z, B))
    Z = Z - B @ eliminate(B.T @ B, B.T @ Z)
    return np.asarray(np.linalg.lstsq(Z[:, :-1], Z[:, -1])[0])


def single_moments(Z: ArrayLike, block: int = 128) -> tuple[Array, Array]:
    """As `moments`, with each block of centred rows summed in float32, and the blocks in float64."""
    centered, means = _centered(Z, None, True)
    total = np.zeros((len(means), len(means)))
    for rows in np.split(centered.astype(np.float32), range(block, len(centered), block)):
        total += sum(np.outer(row, row) for row in rows)
    return means, total


def cholesky(gram: ArrayLike) -> Array:
    """Return the lower triangular L with ``L @ L.T == gram``."""
    L = np.tril(np.asarray(gram, dtype=float))
    for j in range(len(L)):
        L[j:, j] -= L[j:, :j] @ L[j, :j]
        L[j:, j] /= np.sqrt(L[j, j])
    return L


def eliminate(matrix: ArrayLike, sides: ArrayLike) -> Array:
    """Solve a positive semidefinite system, taking the unknown of least degree first. A null pivot's is zero."""
    A, x = np.array(matrix, dtype=float), np.array(sides, dtype=float)
    floors, left, columns = 1e-12 * np.diag(A), np.ones(len(A), bool), []
    while left.any():
        j = np.where(left, np.count_nonzero(A[:, left], axis=1), np.inf).argmin()
        left[j], inverse = False, 1 / A[j, j] if A[j, j] > floors[j] else 0
        column = left * A[:, j] * inverse
        A, x = A - np.outer(column, A[j]), x - np.multiply.outer(column, x[j])
        columns.append((j, inverse, column))
    for j, inverse, column in reversed(columns):
        x[j] = inverse * x[j] - column @ x
    return x


def householder_factor(Z: ArrayLike, sample_weight: ArrayLike | None = None, fit_intercept: bool = True) -> Array:
    """Return the upper triangular R, with a positive diagonal, of the QR factorisation of the centred rows."""
    A, _ = _centered(Z, sample_weight, fit_intercept)
    for j in range(A.shape[1]):
        v = A[j:, j].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        A[j:, j:] -= np.outer(v, 2 * (v @ A[j:, j:]) / (v @ v))
    R = np.triu(A[: A.shape[1]])
    return np.asarray(R * np.sign(np.diag(R))[:, None])


def ols(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> tuple[Array, Array]:
    """Return the minimum-norm least-squares ``coef`` and the ``intercept``, by the pseudo-inverse."""
    (A, x_means), (b, y_means) = (_centered(values, sample_weight, fit_intercept) for values in (X, y))
    coef = (np.linalg.pinv(A, rcond=1e-13) @ b).T
    return coef, y_means - coef @ x_means


def ridge(
    X: ArrayLike, y: ArrayLike, alpha: Any = 1.0, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> tuple[Array, Array]:
    """Return ``coef`` and ``intercept`` from ``(X'X + alpha I) coef = X'y``. Each feature may have its own alpha."""
    (A, x_means), (b, y_means) = (_centered(values, sample_weight, fit_intercept) for values in (X, y))
    L = cholesky(A.T @ A + alpha * np.eye(A.shape[1]))
    coef = np.linalg.solve(L.T, np.linalg.solve(L, A.T @ b)).T
    return coef, y_means - coef @ x_means


def narrow_rank(X: Array, y: ArrayLike) -> int:
    """Count the directions of X that exceed its dtype's rounding, or that y shows by more than chance would."""
    values, b = X.astype(float), _centered(y, None, True)[0]
    A = _centered(values, None, True)[0]
    noise = np.finfo(X.dtype).eps / 2 * np.linalg.norm(values, axis=0) + 2.0**-22 * np.linalg.norm(A, axis=0)
    directions, sizes, _ = np.linalg.svd(A / noise, full_matrices=False)
    shown = np.square(directions.T @ b)
    variance = (b @ b - shown.sum()) / (len(A) - 1 - len(sizes))
    return int(np.count_nonzero((sizes > 1) | (shown > 20 * variance)))


def dual_ridge(
    X: ArrayLike, y: ArrayLike, alpha: float = 1.0, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> tuple[Array, Array]:
    """Return the same as `ridge`, by the dual form ``coef = X' inverse(XX' + alpha I) y``."""
    (A, x_means), (b, y_means) = (_centered(values, sample_weight, fit_intercept) for values in (X, y))
    coef = (A.T @ np.linalg.solve(A @ A.T + alpha * np.eye(len(A)), b)).T
    return coef, y_means - coef @ x_means


def ridge_path(
    X: ArrayLike, y: ArrayLike, alphas: ArrayLike, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> tuple[Array, Array]:
    """Return `ridge` at each alpha, on the last axis, from one eigendecomposition of X'X, or of XX' if X is wide."""
    (A, x_means), (b, y_means) = (_centered(values, sample_weight, fit_intercept) for values in (X, y))
    wide = A.shape[1] > len(A)
    values, vectors = np.linalg.eigh(A @ A.T if wide else A.T @ A)
    rotated, back = (b.T @ vectors, vectors.T @ A) if wide else (b.T @ A @ vectors, vectors.T)
    coefs = np.array([rotated / (values + alpha) @ back for alpha in np.asarray(alphas)])
    return np.moveaxis(coefs, 0, -1), (y_means - coefs @ x_means).T


def stacked_ols(X: Iterable[ArrayLike], y: Iterable[ArrayLike]) -> tuple[Array, Array]:
    """Return ``coef`` and ``intercept`` for each pair of an X and a y."""
    coef, intercept = zip(*map(ols, X, y, strict=True), strict=True)
    return np.array(coef), np.array(intercept)


def grouped_ols(X: Array, y: Array, groups: Array) -> tuple[Array, Array, Array]:
    """Return the sorted labels, and ``coef`` and ``intercept`` for each."""
    labels = np.unique(groups)
    return labels, *stacked_ols((X[groups == label] for label in labels), (y[groups == label] for label in labels))


def rolling_ols(X: Array, y: Array, window: int | None, halflife: float = np.inf) -> tuple[Array, Array]:
    """Return ``coef`` and ``intercept`` for the window that ends at each row; NaN until it is full or determined."""
    spans = [slice(stop - (window or stop), stop) for stop in range(window or X.shape[1] + 1, len(X) + 1)]
    fits = [ols(X[own], y[own], 0.5 ** (np.arange(len(X[own]))[::-1] / halflife)) for own in spans]
    coef, intercept = map(np.array, zip(*fits, strict=True))
    missing = len(X) - len(spans)
    return np.insert(coef, [0] * missing, np.nan, axis=0), np.insert(intercept, [0] * missing, np.nan, axis=0)


def decayed_errors(X: Array, y: Array, halflife: float) -> tuple[Array, float]:
    """Return one window's standard errors, the intercept's last, and Satterthwaite's degrees of freedom."""
    Z, decay = np.column_stack([X, np.ones(len(X))]), 0.5 ** (np.arange(len(X))[::-1] / halflife)
    A, B, C = (Z.T * decay**power @ Z for power in (1, 2, 3))
    bread = np.linalg.inv(A)
    rss = decay @ (y - Z @ bread @ (Z.T * decay) @ y) ** 2
    mean = decay.sum() - np.trace(bread @ B)
    variance = decay @ decay - 2 * np.trace(bread @ C) + np.trace(bread @ B @ bread @ B)
    return np.sqrt(rss / mean * np.diag(bread @ B @ bread)), mean**2 / variance


def normal_equations(
    chunks: Iterable[tuple[ArrayLike, ...]], alpha: float = 0.0, fit_intercept: bool = True
) -> tuple[Array, Array]:
    """Return ``coef`` and ``intercept`` for chunks of ``(X, y)`` or ``(X, y, sample_weight)``, of full rank.

    The normal equations of chunks add up, and with enough precision (here, fractions) they lose nothing.
    """
    from fractions import Fraction

    exact = np.vectorize(Fraction, otypes=[object])
    gram: Any = 0
    moment: Any = 0
    for chunk in chunks:
        X, y, *weights = (np.asarray(values, dtype=float) for values in chunk)
        A = exact(np.column_stack([X, np.full(len(X), float(fit_intercept))]))
        weighted = A.T * exact(weights[0]) if weights else A.T
        gram, moment = gram + weighted @ A, moment + weighted @ exact(y)
    system = np.column_stack([gram + exact(np.diag([alpha] * (len(gram) - 1) + [1.0 - fit_intercept])), moment])
    for j in range(len(gram)):  # Gauss-Jordan elimination
        row = system[j] / system[j, j]
        system -= np.outer(system[:, j], row)
        system[j] = row
    answer = system[:, len(gram) :].astype(float).reshape(moment.shape)
    return answer[:-1].T, answer[-1]


def refine(X: ArrayLike, y: ArrayLike, coef: ArrayLike, steps: int = 3) -> Array:
    """Improve least-squares coefficients (one target, no intercept), with the gradient found exactly."""
    from fractions import Fraction

    exact = np.vectorize(Fraction, otypes=[object])
    A, b, w = (exact(np.asarray(values, dtype=float)) for values in (X, y, coef))
    R = householder_factor(X, fit_intercept=False)
    for _ in range(steps):
        gradient = (A.T @ (b - A @ w)).astype(float)
        w = w + exact(np.linalg.solve(R, np.linalg.solve(R.T, gradient)))
    return np.asarray(w, dtype=float)


def lasso(
    X: ArrayLike,
    y: ArrayLike,
    alpha: float = 1.0,
    l1_ratio: float = 1.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    sweeps: int = 1000,
) -> tuple[Array, Array]:
    """Return the elastic net's ``coef`` and ``intercept`` for one target, by cyclic coordinate descent."""
    (A, x_means), (residual, y_mean) = (_centered(values, sample_weight, fit_intercept) for values in (X, y))
    total = len(A) if sample_weight is None else float(np.sum(np.asarray(sample_weight)))
    l1, l2, coef = total * alpha * l1_ratio, total * alpha * (1 - l1_ratio), np.zeros(A.shape[1])
    for _ in range(sweeps):
        for j, column in enumerate(A.T):
            residual += coef[j] * column
            correlation = column @ residual
            coef[j] = np.sign(correlation) * max(abs(correlation) - l1, 0) / (column @ column + l2)
            residual -= coef[j] * column
    return coef, y_mean - coef @ x_means


def refined_lasso(X: ArrayLike, y: ArrayLike, alpha: float, rounds: int = 2, sweeps: int = 100) -> Array:
    """Return the lasso's ``coef`` by descent on a float32 Gram matrix. Each round starts from the true gradient."""
    A, b = _centered(X, None, True)[0], _centered(y, None, True)[0]
    gram, coef = single_moments(X)[1], np.zeros(A.shape[1])
    for _ in range(rounds):
        gradient = A.T @ (b - A @ coef)
        for j in np.tile(np.arange(len(coef)), sweeps):
            correlation = gradient[j] + gram[j, j] * coef[j]
            step = np.sign(correlation) * max(abs(correlation) - len(b) * alpha, 0) / gram[j, j] - coef[j]
            coef[j], gradient = coef[j] + step, gradient - step * gram[j]
    return coef


def duality_gap(X: ArrayLike, y: ArrayLike, coef: ArrayLike, alpha: float, fit_intercept: bool = True) -> float:
    """Return the lasso's objective less its dual's, at the residual shrunk until it is feasible."""
    A, b, w = _centered(X, None, fit_intercept)[0], _centered(y, None, fit_intercept)[0], np.asarray(coef)
    residual, n = b - A @ w, len(b)
    dual = residual * n * alpha / max(n * alpha, np.abs(A.T @ residual).max())
    return float(residual @ residual / (2 * n) + alpha * np.abs(w).sum() - (b @ dual - dual @ dual / 2) / n)


def lars(X: ArrayLike, y: ArrayLike, method: str = "lar") -> tuple[Array, Array]:
    """Return the alphas and the (features, knots) coefficients of a full path, for data with no ties."""
    A, b = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    coef, gradient = np.zeros(A.shape[1]), A.T @ b
    active, alphas, path = [int(np.abs(gradient).argmax())], [np.abs(gradient).max()], [coef]
    while alphas[-1] > 1e-10 * alphas[0]:
        step = np.zeros(len(coef))  # to least squares on the active columns
        step[active] = np.linalg.lstsq(A[:, active], b - A @ coef)[0]
        gradient, end = A.T @ (b - A @ coef), A.T @ (b - A @ (coef + step))
        room = alphas[-1] - np.sign(end) * gradient
        shares = np.ones(len(coef))
        for j in range(len(coef)):
            if j not in active and abs(end[j]) > 1e-10 * alphas[0]:
                shares[j] = room[j] / (room[j] + abs(end[j]))
            elif method == "lasso" and coef[j] * (coef[j] + step[j]) < 0:
                shares[j] = -coef[j] / step[j]
        j = int(shares.argmin())
        coef = coef + shares[j] * step
        if shares[j] < 1 and j in active:
            coef[j] = 0
            active.remove(j)
        else:
            active.append(j)
        alphas.append(alphas[-1] * (1 - shares[j]))
        path.append(coef)
    return np.array(alphas) / len(b), np.array(path).T


def conjugate_gradients(
    X: ArrayLike, y: ArrayLike, alpha: float = 0.0, steps: int = 100, steepest: bool = False
) -> Array:
    """Return the ridge ``coef`` after that many steps of CG, or of steepest descent, scaled by the diagonal."""
    A, b = _centered(X, None, True)[0], _centered(y, None, True)[0]
    gram = A.T @ A + alpha * np.eye(A.shape[1])
    coef, residual = np.zeros(len(gram)), A.T @ b
    direction = residual / np.diag(gram)
    for _ in range(steps):
        product = residual @ (residual / np.diag(gram))
        length = product / (direction @ gram @ direction)
        coef, residual = coef + length * direction, residual - length * gram @ direction
        scaled = residual / np.diag(gram)
        direction = scaled if steepest else scaled + residual @ scaled / product * direction
    return coef


def sgd(
    X: ArrayLike,
    y: ArrayLike,
    eta0: float = 0.01,
    power_t: float = 0.25,
    batch_size: int = 1,
    epochs: int = 1,
    l1: float = 0.0,
    l2: float = 0.0,
    average: bool = False,
) -> tuple[Array, float]:
    """Return ``coef`` and ``intercept`` after textbook mini-batch SGD on the squared error, with the rows in order."""
    A, b = np.column_stack([np.asarray(X, dtype=float), np.ones(np.shape(y))]), np.asarray(y, dtype=float)
    w, total, seen = np.zeros(A.shape[1]), np.zeros(A.shape[1]), 0
    for first in list(range(0, len(b), batch_size)) * epochs:
        rows, targets = A[first : first + batch_size], b[first : first + batch_size]
        eta, gradient = eta0 / (seen + 1) ** power_t, rows.T @ (rows @ w - targets) / len(rows)
        w[:-1] *= 1 - eta * l2
        w -= eta * gradient
        w[:-1] = np.sign(w[:-1]) * np.maximum(np.abs(w[:-1]) - eta * l1, 0)
        total, seen = total + len(rows) * w, seen + len(rows)
    w = total / seen if average else w
    return w[:-1], float(w[-1])


def covariance(
    X: ArrayLike,
    y: ArrayLike,
    cov_type: str = "nonrobust",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    maxlags: int = 0,
    times: ArrayLike | None = None,
) -> Array:
    """Return the covariance of the least-squares intercept and coefficients, in that order, for one target.

    One that is clustered in several ways is not mended, and so may have negative eigenvalues.
    """
    A = _centered(np.column_stack([np.ones(np.shape(y)), X]), sample_weight, False)[0]
    b = _centered(y, sample_weight, False)[0]
    (n, k), bread = A.shape, np.linalg.inv(A.T @ A)
    residuals, leverage = b - A @ (bread @ (A.T @ b)), (A @ bread * A).sum(axis=1)
    if cov_type == "nonrobust":
        return np.asarray(bread * (residuals @ residuals) / (n - k))
    scores = A * (residuals / (1 - leverage) ** {"HC2": 0.5, "HC3": 1}.get(cov_type, 0))[:, None]

    def sums_by(labels: Array) -> Array:
        numbers = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        return np.column_stack([np.bincount(numbers, column) for column in scores.T])

    if cov_type == "cluster":
        ways, meat = np.reshape(np.asarray(groups), (n, -1)), np.zeros((k, k))
        for subset in range(1, 2 ** ways.shape[1]):
            sums = sums_by(ways[:, [way for way in range(ways.shape[1]) if subset >> way & 1]])
            meat -= (-1) ** subset.bit_count() * sums.T @ sums * len(sums) / (len(sums) - 1) * (n - 1) / (n - k)
    else:
        scores = scores if times is None else sums_by(np.asarray(times))
        meat = scores.T @ scores * (n / (n - k) if cov_type == "HC1" else 1)
        for lag in range(1, maxlags + 1):
            products = (1 - lag / (maxlags + 1)) * scores[lag:].T @ scores[:-lag]
            meat += products + products.T
    return np.asarray(bread @ meat @ bread)


def iv(X: ArrayLike, y: ArrayLike, endog: ArrayLike, instruments: ArrayLike) -> tuple[Array, Array]:
    """Return the two-stage intercept and coefficients, and their classical covariance."""
    ones, b = np.ones(np.shape(y)), np.asarray(y, float)
    A, given = np.column_stack([ones, X, endog]), np.column_stack([ones, X, instruments])
    fitted = given @ np.linalg.lstsq(given, A)[0]
    terms = np.linalg.lstsq(fitted, b)[0]
    return terms, np.linalg.inv(fitted.T @ fitted) * np.square(b - A @ terms).sum() / (len(b) - len(terms))


def influence(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array, Array]:
    """Return each row's leverage, studentized residual and Cook's distance, by fitting again without it."""
    A, b = np.column_stack([np.ones(np.shape(y)), X]), np.asarray(y, float)
    (n, k), leverage = A.shape, np.square(np.linalg.qr(A).Q).sum(axis=1)
    residuals = b - A @ np.linalg.lstsq(A, b)[0]
    without = np.array([b - A @ np.linalg.lstsq(np.delete(A, i, 0), np.delete(b, i))[0] for i in range(n)])
    variances = np.square(without - np.diag(np.diag(without))).sum(axis=1) / (n - k - 1)
    moves = np.square(without - residuals).sum(axis=1)
    return leverage, residuals / np.sqrt(variances * (1 - leverage)), moves / (k * residuals @ residuals / (n - k))


def bayesian_ridge(X: ArrayLike, y: ArrayLike, steps: int = 200) -> tuple[Array, Array, float, float]:
    """Return the posterior mean and covariance, and the noise and prior precisions, by MacKay's updates."""
    A, b = _centered(X, None, True)[0], _centered(y, None, True)[0]
    noise, prior = 1 / b.var(), 1 / b.var()
    for _ in range(steps):
        sigma = np.linalg.inv(noise * A.T @ A + prior * np.eye(A.shape[1]))
        coef, effective = noise * sigma @ A.T @ b, A.shape[1] - prior * np.trace(sigma)
        noise, prior = (len(b) - effective) / np.square(b - A @ coef).sum(), effective / (coef @ coef)
    return coef, sigma, float(noise), float(prior)


def huber(
    X: ArrayLike, y: ArrayLike, epsilon: float = 1.35, alpha: float = 1e-4, steps: int = 500
) -> tuple[Array, Array, float]:
    """Return Huber regression's ``coef``, ``intercept`` and scale, by reweighting."""
    A, b = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    weights, scale = np.ones(len(b)), float(b.std())
    for _ in range(steps):
        coef, intercept = ridge(A, b, alpha * scale, weights)
        errors = np.abs(b - A @ coef - intercept)
        scale = float(np.sqrt(np.mean(np.minimum(errors, epsilon * scale) ** 2)))
        weights = epsilon * scale / np.maximum(errors, epsilon * scale)
    return coef, intercept, scale


def block_conjugate_gradients(X: ArrayLike, y: ArrayLike, block: list[int], alpha: float, steps: int) -> Array:
    """Return the ridge ``coef`` after that many steps of CG, preconditioned by the diagonal and by one whole block."""
    A, b = _centered(X, None, True)[0], _centered(y, None, True)[0]
    A, b = np.vstack([A, alpha**0.5 * np.eye(A.shape[1])]), np.r_[b, np.zeros(A.shape[1])]
    change = np.diag(1 / np.linalg.norm(A, axis=0))
    change[np.ix_(block, block)] = np.linalg.inv(np.linalg.qr(A[:, block], mode="r"))
    A = A @ change
    krylov = np.column_stack([np.linalg.matrix_power(A.T @ A, step) @ (b @ A) for step in range(steps)])
    return np.asarray(change @ krylov @ np.linalg.lstsq(A @ krylov, b)[0])


def bounded(X: ArrayLike, y: ArrayLike, low: ArrayLike, high: ArrayLike, total: float | None = None) -> Array:
    """Return the least-squares ``coef`` within bounds, and with that sum if one is given, by active sets.

    There is no intercept, and one target.
    """
    A, b = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    floor, ceiling = np.full(A.shape[1], low, float), np.full(A.shape[1], high, float)
    coef, free, summed = np.clip(0, floor, ceiling), np.zeros(A.shape[1], bool), total is not None
    for j in range(len(coef) * summed):
        coef[j] = np.clip(coef[j] + (total - coef.sum()), floor[j], ceiling[j])
    while True:
        downhill = (b - A @ coef) @ A
        rise, fall = np.where(coef < ceiling, downhill, -np.inf), np.where(coef > floor, -downhill, -np.inf)
        gain = rise.max() + fall.max() if summed else max(rise.max(), fall.max())
        if gain <= 1e-12 * np.linalg.norm(A) * (np.linalg.norm(b) + np.linalg.norm(A * coef)):
            return np.asarray(coef)
        if not summed:
            free[np.maximum(rise, fall).argmax()] = True
        elif free.any():  # the free slopes share one gradient, which is the sum's multiplier
            free[np.maximum(rise - downhill[free].mean(), fall + downhill[free].mean()).argmax()] = True
        else:
            free[rise.argmax()] = True
        while free.sum() > summed:
            moves = np.eye(len(coef))[:, free]
            moves = moves[:, 1:] - moves[:, :1] if summed else moves
            step = moves @ np.linalg.lstsq(A @ moves, b - A @ coef)[0]
            ends = np.where(step > 0, ceiling, floor)
            lengths = np.divide(ends - coef, step, out=np.full(len(coef), np.inf), where=step != 0)
            coef = np.clip(coef + min(lengths.min(), 1) * step, floor, ceiling)
            if lengths[j := int(lengths.argmin())] >= 1:
                break
            coef[j], free[j] = ends[j], False


def log_evidence(X: ArrayLike, y: ArrayLike, noise: ArrayLike, prior: ArrayLike) -> Array:
    """Return the log density of the centred y under Bayesian ridge, for each pair of precisions."""
    A, b = _centered(X, None, True)[0], _centered(y, None, True)[0]
    left, singular, _ = np.linalg.svd(A)
    squares = np.r_[singular**2, np.zeros(len(b) - len(singular))]
    variances = 1 / np.asarray(noise)[..., None] + squares / np.asarray(prior)[..., None]
    return np.asarray(-(np.log(2 * np.pi * variances) + (b @ left) ** 2 / variances).sum(axis=-1) / 2)


def lasso_by_active_set(X: ArrayLike, y: ArrayLike, alpha: float) -> tuple[Array, Array]:
    """Return the lasso's ``coef`` and ``intercept`` for independent columns, by QR of the support at each step."""
    (A, x_means), (b, y_mean) = (_centered(values, None, True) for values in (X, y))
    coef, signs, l1 = np.zeros(A.shape[1]), np.zeros(A.shape[1]), len(b) * alpha
    while True:
        on = np.flatnonzero(signs)
        Q, R = np.linalg.qr(A[:, on])
        fitted = Q.T @ b - np.linalg.solve(R.T, l1 * signs[on])
        step = np.linalg.solve(R, fitted) - coef[on]
        lengths = [-coef[j] / move if signs[j] * move < 0 else np.inf for j, move in zip(on, step, strict=True)]
        coef[on] += min([1, *lengths]) * step
        if min(lengths, default=1) < 1:
            coef[on[np.argmin(lengths)]] = signs[on[np.argmin(lengths)]] = 0
            continue
        gradient = np.where(signs, 0, A.T @ (b - Q @ fitted))
        j = np.abs(gradient).argmax()
        if abs(gradient[j]) <= l1:
            return coef, y_mean - coef @ x_means
        signs[j] = np.sign(gradient[j])


def leave_one_out(
    X: ArrayLike, y: ArrayLike, alpha: float, sample_weight: ArrayLike | None = None, fit_intercept: bool = True
) -> Array:
    """Return each row's residual from the ridge fit to the others, by the dual form."""
    A, b = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    weights = np.ones(len(b)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    differences = np.diff(np.eye(len(b)), int(fit_intercept), axis=0)  # which eliminate the intercept
    triangle = np.linalg.qr(np.vstack([A.T, np.diag(np.sqrt(alpha / weights))]) @ differences.T).R
    root = np.linalg.solve(triangle.T, differences)
    return np.asarray(((root.T @ (root @ b)).T / np.square(root).sum(axis=0)).T)
