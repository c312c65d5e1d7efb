"""The elastic net's objective and its minimum for the stored numbers, in 90-digit arithmetic."""

import decimal

import numpy as np

as_decimals = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])


def _solve(matrix, vector):
    table = np.column_stack([matrix, vector])
    for i in range(len(table)):
        table[i] /= table[i, i]
        others = np.arange(len(table)) != i
        table[others] -= np.outer(table[others, i], table[i])
    return table[:, -1]


class ExactLasso:
    def __init__(
        self, X, y, *, l1_ratio=1.0, sample_weight=None, fit_intercept=True, penalty_factor=None, positive=False
    ):
        self.X, self.y, self.positive = as_decimals(X), as_decimals(y), positive
        factors = as_decimals(np.ones(X.shape[1]) if penalty_factor is None else penalty_factor)
        weights = as_decimals(np.ones(len(y)) if sample_weight is None else sample_weight)
        with decimal.localcontext(prec=90):
            self.shares, ratio = weights / weights.sum(), decimal.Decimal(l1_ratio)
            self.l1, self.l2 = factors * ratio, factors * (1 - ratio)
            self.A, self.b = (v - self.shares @ v if fit_intercept else v for v in (self.X, self.y))

    def _objective(self, alpha, coef, residual):
        return self.shares @ residual**2 / 2 + alpha * (self.l1 @ abs(coef) + self.l2 @ coef**2 / 2)

    def objective(self, alpha, coef, intercept):
        with decimal.localcontext(prec=90):
            coef = as_decimals(coef)
            return self._objective(decimal.Decimal(alpha), coef, self.y - self.X @ coef - as_decimals(intercept))

    def least(self, alpha, start):
        """Solve on a support with fixed signs, and change it, until the optimality conditions hold."""
        with decimal.localcontext(prec=90):
            A, alpha, coef = self.A, decimal.Decimal(alpha), as_decimals(start)
            signs, tiny = np.sign(start).astype(int), decimal.Decimal("1e-55")
            while True:
                on = np.flatnonzero(signs)
                weighted = A[:, on].T * self.shares
                gram = weighted @ A[:, on] + np.diag(alpha * self.l2[on] + tiny)  # whole, even if columns repeat
                best = _solve(gram, weighted @ self.b - alpha * self.l1[on] * signs[on].astype(object))
                crossings = [
                    (coef[j] / (coef[j] - value), j)
                    for j, value in zip(on, best, strict=True)
                    if value * int(signs[j]) < 0 and (self.positive or self.l1[j])
                ]
                share, leaving = min(crossings, default=(1, None))
                coef[on] += share * (best - coef[on])
                if leaving is not None:
                    coef[leaving], signs[leaving] = decimal.Decimal(0), 0
                    continue
                residual = self.b - A[:, on] @ coef[on]
                gradient = (self.shares * residual) @ A
                excess = np.where(signs, 0, (gradient if self.positive else abs(gradient)) - alpha * self.l1)
                if excess.max() < 1e-35:
                    return self._objective(alpha, coef, residual)
                signs[excess.argmax()] = 1 if gradient[excess.argmax()] > 0 else -1

    def excess(self, alpha, coef, intercept=0.0):
        """Return how far the objective is above its minimum, and that minimum."""
        least = self.least(alpha, coef)
        return float(self.objective(alpha, coef, intercept) - least), float(least)
