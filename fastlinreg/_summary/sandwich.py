"""Robust covariances, by one more pass over the rows.

They are kept in the coordinates in which least squares' own covariance is a multiple of the identity: the fitted
value at the means, and root @ coef. Each is in units of its target's residual mean square.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri

from fastlinreg._data.labels import Groups
from fastlinreg._data.rows import Rows, slices
from fastlinreg._kernels import kernels
from fastlinreg._runtime.pool import single_threaded_blas
from fastlinreg._summary.driver import reduce_rows
from fastlinreg._summary.solution import Solution
from fastlinreg._types import Array, Data

COVARIANCES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


def inverse_root(root: Array, basis: Array) -> Array:
    """Return the (features, rank) matrix that rotates centred rows to uncorrelated ones of variance 1."""
    inverse = np.zeros(root.shape[::-1])
    if len(basis):
        inverse[basis] = dtrtri(root[:, basis], overwrite_c=True)[0]
    return inverse


def check_clusters(groups: Data) -> None:
    """Several columns would be read as one label here, and as two-way clustering in statsmodels."""
    if np.ndim(groups) != 1:
        raise ValueError('cov_type="cluster" needs groups: one label for each row.')


class Sandwich:
    def __init__(self, rows: Rows, solution: Solution) -> None:
        self.rows, self.factor, self.rcond = rows, solution.factor, solution.rcond
        self.coef, self.intercept = np.array(solution.coef, ndmin=2), np.array(solution.intercept, ndmin=1)
        self.nobs, self.parameters = solution.nobs, solution.rank + self.factor.centered
        self.unit = np.where(self.factor.residual_rms > 0, self.factor.residual_rms, 1)
        self.size = 1 + len(self.factor.basis)
        with single_threaded_blas():
            self.rotation = inverse_root(self.factor.root, self.factor.basis)

    @staticmethod
    def clusters_of(rows: Any, groups: Data) -> Any:
        """Check the groups, and return what `covariance` takes for them."""
        check_clusters(groups)
        return Groups(groups, rows.count, sort=False).row_places

    @np.errstate(all="ignore")
    def covariance(self, cov_type: str, clusters: Any) -> tuple[Array, int]:
        """Return it as (targets, 1 + rank, 1 + rank), and the degrees of freedom for a joint test."""
        freedom = self.nobs - self.parameters
        if freedom <= 0 or self.factor.centered + len(self.factor.basis) < self.parameters:
            return np.full((self.rows.targets, self.size, self.size), np.nan), freedom
        with single_threaded_blas():
            if clusters is None:
                return self.meat(cov_type) * (self.nobs / freedom if cov_type == "HC1" else 1), freedom
            sums, seen = self.cluster_sums(clusters)
            if (count := int(seen.sum())) < 2:
                raise ValueError('cov_type="cluster" needs rows in at least two groups.')
            return sums.transpose(0, 2, 1) @ sums * (count / (count - 1) * (self.nobs - 1) / freedom), count - 1

    def meat(self, cov_type: str) -> Array:
        """Return the sum over the rows, which need not be all of the fit's."""
        return self._by_moments() if cov_type in ("HC0", "HC1") and self._is_benign() else self._by_rotation(cov_type)

    def _is_benign(self) -> bool:
        """Tell whether rotating afterwards, which squares the condition number, loses nothing that matters."""
        spreads = np.abs(self.factor.root).max(axis=0, initial=0)
        level = np.abs(self.coef) @ np.abs(self.factor.x_means) / self.unit
        in_range = ((spreads == 0) | ((spreads > 1e-50) & (spreads < 1e50))).all()
        return bool(
            self.rcond > 1e-2 and in_range and level.max() < 1e4 and self.factor.centered and not self.rows.omit_nan
        )

    def _shares(self, part: slice) -> Array:
        weights = self.rows.weights
        return np.asarray((1 if weights is None else weights.dense(part).astype(float)) / self.factor.weight_sum)

    def _by_moments(self) -> Array:
        """The meat is the moments of X with the squared scores as weights."""
        rows, features = self.rows, self.rows.features
        request = kernels.Pass(kernels.PassKind.MOMENTS, features, features, True)

        def run(start: int, stop: int) -> list[Array]:
            results = [request.empty_result() for _ in range(rows.targets)]
            for part in slices(start, stop, features):
                X, scores = rows.X.read(part), np.empty((part.stop - part.start, rows.targets))
                kernels.multiply(kernels.View(X, None, rows.X.precision), self.coef, self.intercept, scores)
                with np.errstate(all="ignore"):
                    shares = self._shares(part) * self.nobs
                    weights = np.square(np.where(shares > 0, (scores - rows.y.dense(part)) * (shares / self.unit), 0))
                for result, column in zip(results, weights.T, strict=True):
                    request.add(result, kernels.View(X, column, rows.X.precision))
            return results

        def merge(results: list[Array], others: list[Array]) -> None:
            for result, other in zip(results, others, strict=True):
                request.merge(result, other)

        meats = []
        for result in reduce_rows(rows.count, request.row_cost * (1 + rows.targets), run, merge):
            _, weight, means, squares, cross = kernels.unpack_summary(result, features, features)
            center = np.r_[1, (means - self.factor.x_means) @ self.rotation]
            meat = weight * np.outer(center, center)
            meat[1:, 1:] += self.rotation.T @ (cross + cross.T + np.diag(squares)) @ self.rotation
            meats.append(meat / self.nobs**2)
        return np.array(meats)

    @np.errstate(all="ignore")
    def _rotated(self, part: slice) -> tuple[Array, Array, Array]:
        """Return the rotated rows, their shares of the weight, and their scores. Rows that do not count are zeros."""
        X = self.rows.X.dense(part) - self.factor.x_means
        residuals = (self.rows.y.dense(part) - self.factor.y_means - X @ self.coef.T) / self.unit
        shares, U = self._shares(part) * np.ones((len(X), 1)), np.empty((len(X), self.size))
        U[:, 0], U[:, 1:] = self.factor.centered, X @ self.rotation
        if self.rows.weights is None and not self.rows.omit_nan:
            return U, shares, shares * residuals
        counted = (shares > 0) & np.isfinite(residuals).all(axis=1, keepdims=True)
        return np.where(counted, U, 0), np.where(counted, shares, 0), np.where(counted, shares * residuals, 0)

    def _by_rotation(self, cov_type: str) -> Array:
        power = {"HC2": 0.5, "HC3": 1.0}.get(cov_type, 0.0)

        def run(start: int, stop: int) -> Array:
            meat = np.zeros((self.rows.targets, self.size, self.size))
            for part in slices(start, stop, 4 * self.rows.width, least=256):
                U, shares, scores = self._rotated(part)
                if power:
                    rest = 1 - shares * np.einsum("ij,ij->i", U, U)[:, None]
                    scores /= np.where(rest > 1e-12, rest, np.inf) ** power  # a row of leverage 1 has no residual
                for target, column in enumerate(scores.T):
                    scaled = U * column[:, None]
                    meat[target] += scaled.T @ scaled
            return meat

        return reduce_rows(self.rows.count, 4 * (self.size + 16) ** 2 * self.rows.targets, run, np.ndarray.__iadd__)

    def cluster_sums(self, clusters: Any) -> tuple[Array, Array]:
        """Return the (targets, clusters, 1 + rank) sums of the scores, and which clusters have a row that counts."""
        from scipy.sparse import csc_array

        sums = np.zeros((self.rows.targets, clusters.max() + 1, self.size))
        seen = np.zeros(clusters.max() + 1, bool)
        for part in slices(0, self.rows.count, self.rows.width):
            U, shares, scores = self._rotated(part)
            seen[clusters[part][shares[:, 0] > 0]] = True
            present, places = np.unique(clusters[part], return_inverse=True)
            for target, column in enumerate(scores.T):
                sums[target, present] += csc_array((column, places, np.arange(len(U) + 1)), (len(present), len(U))) @ U
        return sums, seen
