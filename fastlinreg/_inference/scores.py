"""The rows' scores, summed as a robust covariance needs them, by one more pass.

The products are the kernels', since BLAS would start threads of its own inside each of the pool's.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.driver import gram_of, reduce_rows, times_transposed
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import slices
from fastlinreg._types import Array


class Scores(NamedTuple):
    """What some rows add to a robust covariance."""

    sums: Array  # of the scores' products, (targets, size, size); or of the scores, (targets, clusters, size)
    blind: list[Array]  # see `Covariance`

    def absorb(self, other: "Scores") -> None:
        np.add(self.sums, other.sums, out=self.sums)
        self.blind.extend(other.blind)


class RowScores:
    """The scores of some of a fit's rows, in the coordinates of its `Covariance`."""

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows, solution: Solution, bread: Array) -> None:
        self.rows, self.factor, self.rcond, self.nobs = rows, solution.factor, solution.rcond, solution.nobs
        self.coef, self.intercept = np.array(solution.coef, ndmin=2), np.array(solution.intercept, ndmin=1)
        self.unit = np.where(self.factor.residual_rms > 0, self.factor.residual_rms, 1)
        self.size = 1 + bread.shape[1]
        self.rotation = np.vstack([np.zeros(rows.features), bread.T])  # its first row is for the intercept
        self.origin = np.r_[self.factor.centered, np.zeros(self.size - 1)]
        # docs/error-bounds.md explains these margins.
        self.leverage_error = float(np.clip(32 * DOUBLE_EPSILON / max(self.rcond, 1e-9) ** 2, 1e-12, 1e-6))
        self.level = np.einsum("tj,j->t", np.abs(self.coef), np.abs(self.factor.x_means)) / self.unit
        self.no_residual = 1e-6 + 1e-10 * (self.level + self.factor.y_rms / self.unit)

    @np.errstate(all="ignore")
    def products(self, leverage_power: float) -> Scores:
        """Each score is first divided by 1 - leverage, to that power."""
        return self._by_moments() if not leverage_power and self._is_benign() else self._by_rotation(leverage_power)

    def _is_benign(self) -> bool:
        """Tell whether rotating afterwards, which squares the condition number, loses nothing that matters."""
        spreads = np.abs(self.factor.root).max(axis=0, initial=0)
        in_range = ((spreads == 0) | ((spreads > 1e-50) & (spreads < 1e50))).all()
        plain = self.factor.centered and self.rows.features and not self.rows.omit_nan
        return bool(plain and self.rcond > 1e-2 and in_range and self.level.max() < 1e4)

    def _shares(self, part: slice | Array) -> Array:
        weights = self.rows.weights
        return np.asarray((1 if weights is None else weights.dense(part).astype(float)) / self.factor.weight_sum)

    def _blind_among(self, part: slice, shares: Array, squares: Array) -> list[Array]:
        """Only a row with next to no residual can have a leverage of 1, so few need to be rotated.

        `squares` are of the first target's scores.
        """
        small = squares <= shares * (self.no_residual[0] ** 2 / self.nobs)
        if not len(suspects := np.flatnonzero(small if self.rows.weights is None else small & (shares > 0))):
            return []
        U, shares, _ = self._rotated(part.start + suspects)
        U *= np.sqrt(shares)
        return [U[np.einsum("ij,ij->i", U, U) >= 1 - self.leverage_error]]

    def _by_moments(self) -> Scores:
        """The meat is the moments of X with the squared scores as weights."""
        rows, features, blind = self.rows, self.rows.features, {}
        request = kernels.Pass(kernels.PassKind.MOMENTS, features, features, True)

        @np.errstate(all="ignore")
        def run(start: int, stop: int) -> list[Array]:
            results = [request.empty_result() for _ in range(rows.targets)]
            for part in slices(start, stop, features):
                X, scores = rows.X.read(part), np.empty((part.stop - part.start, rows.targets))
                kernels.multiply(kernels.View(X, None, rows.X.precision), self.coef, self.intercept, scores)
                shares = self._shares(part)
                scores -= rows.y.dense(part)
                scores *= shares / self.unit
                squares = np.square(scores if rows.weights is None else np.where(shares > 0, scores, 0), out=scores)
                blind[part.start] = self._blind_among(part, shares, squares[:, :1])
                for result, column in zip(results, squares.T, strict=True):
                    request.add(result, kernels.View(X, column, rows.X.precision))
            return results

        def merge(results: list[Array], others: list[Array]) -> None:
            for result, other in zip(results, others, strict=True):
                request.merge(result, other)

        meats = []
        for result in reduce_rows(rows.count, request.row_cost * (1 + rows.targets), run, merge):
            moments = kernels.unpack_summary(result, features, features)
            center = times_transposed((moments.means - self.factor.x_means)[None], self.rotation, self.origin)
            half = times_transposed(self.rotation, moments.gram())
            meats.append(moments.weight * center * center.T + times_transposed(half, self.rotation))
        return Scores(np.array(meats), [found for start in sorted(blind) for found in blind[start]])

    @np.errstate(all="ignore")
    def _rotated(self, part: slice | Array) -> tuple[Array, Array, Array]:
        """Return the rotated rows, their shares of the weight, and their scores. Rows that do not count are zeros."""
        X = self.rows.X.dense(part) - self.factor.x_means
        residuals = (self.rows.y.dense(part) - self.factor.y_means - times_transposed(X, self.coef)) / self.unit
        shares, U = self._shares(part) * np.ones((len(X), 1)), times_transposed(X, self.rotation, self.origin)
        if self.rows.weights is None and not self.rows.omit_nan:
            return U, shares, shares * residuals
        counted = (shares > 0) & np.isfinite(residuals).all(axis=1, keepdims=True)
        return np.where(counted, U, 0), np.where(counted, shares, 0), np.where(counted, shares * residuals, 0)

    def _by_rotation(self, power: float) -> Scores:
        def run(start: int, stop: int) -> Scores:
            found = Scores(np.zeros((self.rows.targets, self.size, self.size)), [])
            for part in slices(start, stop, 4 * self.rows.width, least=256):
                U, shares, scores = self._rotated(part)
                found.blind.extend(self._blind_among(part, shares, np.square(scores[:, :1])))
                if power:
                    rest = 1 - shares * np.einsum("ij,ij->i", U, U)[:, None]
                    scores /= np.where(rest > self.leverage_error, rest, np.inf) ** power
                for meat, column in zip(found.sums, scores.T, strict=True):
                    meat += gram_of(U, np.square(column))
            return found

        return reduce_rows(self.rows.count, 4 * (self.size + 16) ** 2 * self.rows.targets, run, Scores.absorb)

    @np.errstate(all="ignore")
    def cluster_sums(self) -> tuple[Array, Scores]:
        """Return the labels of the clusters that have a row that counts, and the sums of their scores."""
        groups = self.rows.clusters
        assert groups is not None
        clusters, count = groups.row_places, len(groups.places)
        shape, seen = (self.rows.targets, count, self.size), np.zeros(count, bool)

        def run(start: int, stop: int) -> Scores:
            found = Scores(np.zeros(shape), [])
            for part in slices(start, stop, 4 * self.rows.width):
                U, shares, scores = self._rotated(part)
                found.blind.extend(self._blind_among(part, shares, np.square(scores[:, :1])))
                seen[clusters[part][shares[:, 0] > 0]] = True
                for sums, column in zip(found.sums, scores.T, strict=True):
                    kernels.add_rows_at(sums, clusters[part], column, U)
            return found

        cost = 4 * (self.size + 16) ** 2 + 100 * self.size * self.rows.targets
        sums, blind = reduce_rows(self.rows.count, cost, run, Scores.absorb, 8 * math.prod(shape), max(512, count // 4))
        return groups.labels[np.flatnonzero(seen)], Scores(sums if seen.all() else sums[:, seen], blind)
