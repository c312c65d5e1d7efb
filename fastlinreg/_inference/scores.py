"""The rows' scores, summed as a robust covariance needs them, by one more pass.

The products are the kernels', since BLAS would start threads of its own inside each of the pool's.
"""

from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Moments, Solution
from fastlinreg._passes.driver import gram_of, reduce_rows, times_transposed
from fastlinreg._passes.rows import Rows, as_coded
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_LEAST_PLAIN_RCOND = 1e-3  # Rotating the dummies' moments then loses at most 1e-10; below it, their root is rotated.


class Scores(NamedTuple):
    """What some rows add to a robust covariance."""

    sums: Array  # of the scores' products, (targets, size, size)
    blind: list[Array]  # see `Covariance`

    def absorb(self, other: Scores) -> None:
        np.add(self.sums, other.sums, out=self.sums)
        self.blind.extend(other.blind)

    def merged(self, other: Scores) -> Scores:
        return Scores(self.sums + other.sums, self.blind + other.blind)


class RowScores:
    """The scores of some of a fit's rows, in the coordinates of its `Covariance`."""

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows, solution: Solution, bread: Array) -> None:
        self.rows, self.factor, self.rcond, self.nobs = rows, solution.factor, solution.rcond, solution.nobs
        self.coef, self.intercept = np.array(solution.coef, ndmin=2), np.array(solution.intercept, ndmin=1)
        self.unit = np.where(self.factor.residual_rms > 0, self.factor.residual_rms, 1)
        self.bread, self.size = bread, 1 + bread.shape[1]
        self.rotation = np.vstack([np.zeros(rows.features), bread.T])  # its first row is for the intercept
        self.origin = np.r_[self.factor.centered, np.zeros(self.size - 1)]
        self.spreads = spreads = np.abs(self.factor.root).max(axis=0, initial=0)
        self.is_in_range = bool(((spreads == 0) | ((spreads > 1e-50) & (spreads < 1e50))).all())
        self.is_well_conditioned = self.rcond > 1e-2  # Rotating products, not rows, squares the condition number.
        # docs/error-bounds.md explains these margins.
        self.leverage_error = float(np.clip(32 * DOUBLE_EPSILON / max(self.rcond, 1e-9) ** 2, 1e-12, 1e-6))
        self.level = np.einsum("tj,j->t", np.abs(self.coef), np.abs(self.factor.x_means)) / self.unit
        self.no_residual = 1e-6 + 1e-10 * (self.level + self.factor.y_rms / self.unit)

    @np.errstate(all="ignore")
    def products(self, leverage_power: float) -> Scores:
        """Each score is first divided by 1 - leverage, to that power."""
        if self.rows.X.coding is not None:
            return self._of_dummies(leverage_power)
        return self._by_moments() if not leverage_power and self._is_benign() else self._by_rotation(leverage_power)

    def _is_benign(self) -> bool:
        """Tell whether rotating afterwards loses nothing that matters."""
        plain = self.factor.centered and self.rows.features and not self.rows.omit_nan
        return bool(plain and self.is_well_conditioned and self.is_in_range and self.level.max() < 1e4)

    def _shares(self, part: slice | Array) -> Array:
        weights = self.rows.weights
        return np.asarray((1 if weights is None else weights.dense(part).astype(float)) / self.factor.weight_sum)

    def _blind_among(self, part: slice, shares: Array, squares: Array) -> list[Array]:
        """Only a row with next to no residual can have a leverage of 1, so few need to be rotated.

        `squares` are of the first target's scores.
        """
        small = squares <= shares * (self.no_residual[0] ** 2 / self.nobs)
        return self.blind_rows(
            part.start + np.flatnonzero(small if self.rows.weights is None else small & (shares > 0))
        )

    def blind_rows(self, suspects: Array) -> list[Array]:
        found = []
        for some in slices(0, len(suspects), self.size, least=16):
            U, shares, _ = self._rotated(suspects[some])
            U *= np.sqrt(shares)
            found.append(U[np.einsum("ij,ij->i", U, U) >= 1 - self.leverage_error])
        return found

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

        results = reduce_rows(rows.count, request.row_cost * (1 + rows.targets), run, merge)
        meats = [self._meat_of(kernels.unpack_summary(result, features, features)) for result in results]
        return Scores(np.array(meats), [found for start in sorted(blind) for found in blind[start]])

    def _meat_of(self, moments: Moments, root: Array | None = None) -> Array:
        """`root`, if it is given, stands in for the moments' cross-products."""
        features = self.rows.features
        center = times_transposed((moments.means[:features] - self.factor.x_means)[None], self.rotation, self.origin)
        if root is None:
            products = times_transposed(times_transposed(self.rotation, moments.gram()), self.rotation)
        else:
            products = gram_of(times_transposed(root, self.rotation))
        return np.asarray(moments.weight * center * center.T + products)

    def _centred_times(self, part: slice | Array, *each: tuple[Array, Array | None]) -> list[Array]:
        """Return ``(X - means) @ matrix.T + offsets`` for each matrix and its offsets, with no dummy written out."""
        if (coded := as_coded(self.rows.X)) is None:
            X = self.rows.X.dense(part) - self.factor.x_means
            return [times_transposed(X, *pair) for pair in each]
        found, some, means = [], as_coded(coded.pick(part)), self.factor.x_means.copy()
        assert some is not None
        X, means[coded.number_terms] = some.numbers.dense() - means[coded.number_terms], 0
        for matrix, offsets in each:
            level = (0 if offsets is None else offsets) - np.einsum("ij,j", matrix, means)
            found.append(times_transposed(X, matrix[:, coded.number_terms], level))
            some.add_effects(found[-1], matrix)
        return found

    @np.errstate(all="ignore")
    def _rotated(self, part: slice | Array, *, only_scores: bool = False) -> tuple[Array, Array, Array]:
        """Return the rotated rows, their shares of the weight, and their scores. Rows that do not count are zeros."""
        kept = slice(1 if only_scores else None)
        fitted, U = self._centred_times(part, (self.coef, None), (self.rotation[kept], self.origin[kept]))
        residuals = (self.rows.y.dense(part) - self.factor.y_means - fitted) / self.unit
        shares = self._shares(part) * np.ones((len(U), 1))
        if self.rows.weights is None and not self.rows.omit_nan:
            return U, shares, shares * residuals
        counted = (shares > 0) & np.isfinite(residuals).all(axis=1, keepdims=True)
        return np.where(counted, U, 0), np.where(counted, shares, 0), np.where(counted, shares * residuals, 0)

    def _adjusted(
        self, part: slice, power: float, blind: list[Array], *, only_scores: bool = False
    ) -> tuple[Array, Array]:
        """Return the rotated rows and their squared scores, and add to `blind`."""
        U, shares, scores = self._rotated(part, only_scores=only_scores)
        blind.extend(self._blind_among(part, shares, np.square(scores[:, :1])))
        if power:
            rest = 1 - shares * np.einsum("ij,ij->i", U, U)[:, None]
            scores /= np.where(rest > self.leverage_error, rest, np.inf) ** power
        return U, np.square(scores)

    def _by_rotation(self, power: float) -> Scores:
        def run(start: int, stop: int) -> Scores:
            found = Scores(np.zeros((self.rows.targets, self.size, self.size)), [])
            for part in slices(start, stop, 4 * self.rows.width, least=256):
                U, squares = self._adjusted(part, power, found.blind)
                for meat, column in zip(found.sums, squares.T, strict=True):
                    meat += gram_of(U, column)
            return found

        return reduce_rows(self.rows.count, 4 * (self.size + 16) ** 2 * self.rows.targets, run, Scores.absorb)

    def _of_dummies(self, power: float) -> Scores:
        """As `_by_moments`, whose pass is then a matter of sums by level. Only a leverage needs the rotated row."""
        rows, width = self.rows, self.size if power else self.rows.X.numbers.shape[1] + self.rows.targets
        squares = np.empty((rows.targets, rows.count))

        def run(start: int, stop: int) -> list[Array]:
            blind: list[Array] = []
            for part in slices(start, stop, 2 * width, least=256):
                squares[:, part] = self._adjusted(part, power, blind, only_scores=not power)[1].T
            return blind

        blind = reduce_rows(rows.count, crossovers.LEVEL_SUM_COST * 10 * width, run, list.extend)
        meats, zeros = np.zeros((rows.targets, self.size, self.size)), np.zeros(rows.count, bool)
        request = kernels.Pass(kernels.PassKind.MOMENTS, rows.features, rows.features + 1, True)
        for meat, weights in zip(meats, squares, strict=True):
            if weights.any():
                weighted, root = Rows(rows.X, zeros, weights, rows.nan_policy), None
                moments = kernels.unpack_summary(weighted.run(request), *request.shape)
                if self.rcond < _LEAST_PLAIN_RCOND or not self.is_in_range:
                    root = root_of(tally_of(weighted))[:, :-1]
                meat[:] = self._meat_of(moments, root)
        return Scores(meats, blind)


def root_of(tally: Tally) -> Array:
    """Return rows with the tally's centred products, in the caller's units."""
    exponents = tally.fields["exponents"].astype(int)
    return np.asarray(np.ldexp(tally.kernel.root(tally.values, True)[0], -exponents[:-1] - exponents[-1] // 2))
