"""Robust covariances, by one more pass over the rows.

They are kept in the coordinates in which least squares' own covariance is a multiple of the identity: the fitted
value at the means, and root @ coef. Each is in units of its target's residual mean square.

The products are the kernels', since BLAS would start threads of its own inside each of the pool's.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import gram_of, reduce_rows, times_transposed
from fastlinreg._passes.rows import Rows, slices
from fastlinreg._solvers.solution import Solution
from fastlinreg._types import Array

COVARIANCES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


class Scores(NamedTuple):
    """What some rows add to a robust covariance."""

    sums: Array  # of the scores' products, (targets, size, size); or of the scores, (targets, clusters, size)
    # A row of leverage 1 has no residual, whatever its error was. Its direction, of norm 1, is a row of this.
    blind: list[Array]

    def absorb(self, other: "Scores") -> None:
        np.add(self.sums, other.sums, out=self.sums)
        self.blind.extend(other.blind)


def inverse_root(root: Array, basis: Array) -> Array:
    """Return the (features, rank) matrix that rotates centred rows to uncorrelated ones of variance 1."""
    inverse = np.zeros(root.shape[::-1])
    if len(basis):
        inverse[basis] = kernels.invert_lower(np.ascontiguousarray(root.T[basis]))
    return inverse


class Sandwich:
    def __init__(self, rows: Rows, solution: Solution) -> None:
        self.rows, self.factor, self.rcond = rows, solution.factor, solution.rcond
        self.coef, self.intercept = np.array(solution.coef, ndmin=2), np.array(solution.intercept, ndmin=1)
        self.nobs, self.parameters = solution.nobs, solution.rank + self.factor.centered
        self.unit = np.where(self.factor.residual_rms > 0, self.factor.residual_rms, 1)
        self.size = 1 + len(self.factor.basis)
        self.rotation = np.zeros((self.size, rows.features))  # its first row is for the intercept
        self.rotation[1:] = inverse_root(self.factor.root, self.factor.basis).T
        self.origin = np.r_[self.factor.centered, np.zeros(self.size - 1)]
        self.leverage_error = float(np.clip(32 * DOUBLE_EPSILON / max(self.rcond, 1e-9) ** 2, 1e-12, 1e-6))
        with np.errstate(all="ignore"):
            self.level = np.einsum("tj,j->t", np.abs(self.coef), np.abs(self.factor.x_means)) / self.unit
            self.no_residual = 1e-6 + 1e-10 * (self.level + self.factor.y_rms / self.unit)

    @np.errstate(all="ignore")
    def covariance(self, cov_type: str) -> tuple[Array, int, Array]:
        """Return it as (targets, size, size), the degrees of freedom for tests, and the `blind` directions."""
        freedom, none = self.nobs - self.parameters, np.empty((0, self.size))
        if freedom <= 0 or self.factor.centered + len(self.factor.basis) < self.parameters:
            return np.full((self.rows.targets, self.size, self.size), np.nan), freedom, none
        if cov_type != "cluster":
            meat, blind = self.meat(cov_type)
            return meat * (self.nobs / freedom if cov_type == "HC1" else 1), freedom, np.vstack([none, *blind])
        (sums, blind), seen = self.cluster_sums()
        if (count := int(seen.sum())) < 2:
            raise ValueError('cov_type="cluster" needs rows in at least two groups.')
        meat = np.array([gram_of(each) for each in sums])
        return meat * (count / (count - 1) * (self.nobs - 1) / freedom), count - 1, np.vstack([none, *blind])

    def meat(self, cov_type: str) -> Scores:
        """Return the sum over the rows, which need not be all of the fit's."""
        return self._by_moments() if cov_type in ("HC0", "HC1") and self._is_benign() else self._by_rotation(cov_type)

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
            _, weight, means, squares, cross = kernels.unpack_summary(result, features, features)
            center = times_transposed((means - self.factor.x_means)[None], self.rotation, self.origin)
            half = times_transposed(self.rotation, cross + cross.T + np.diag(squares))
            meats.append(weight * center * center.T + times_transposed(half, self.rotation))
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

    def _by_rotation(self, cov_type: str) -> Scores:
        power = {"HC2": 0.5, "HC3": 1.0}.get(cov_type, 0.0)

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

    def cluster_sums(self) -> tuple[Scores, Array]:
        """Return the sums of the scores, by each cluster's place, and which clusters have a row that counts."""
        from scipy.sparse import csc_array

        clusters, count = self.rows.clusters.row_places, len(self.rows.clusters.places)
        shape, seen = (self.rows.targets, count, self.size), np.zeros(count, bool)

        def run(start: int, stop: int) -> Scores:
            found = Scores(np.zeros(shape), [])
            for part in slices(start, stop, 4 * self.rows.width):
                U, shares, scores = self._rotated(part)
                found.blind.extend(self._blind_among(part, shares, np.square(scores[:, :1])))
                present, places = np.unique(clusters[part], return_inverse=True)
                seen[clusters[part][shares[:, 0] > 0]] = True
                for sums, column in zip(found.sums, scores.T, strict=True):
                    sums[present] += csc_array((column, places, np.arange(len(U) + 1)), (len(present), len(U))) @ U
            return found

        cost = 4 * (self.size + 16) ** 2 + 100 * self.size * self.rows.targets
        return reduce_rows(self.rows.count, cost, run, Scores.absorb, 8 * math.prod(shape), max(512, count // 4)), seen
