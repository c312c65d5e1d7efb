"""Ridge's coefficients at many alphas, to the few digits that scoring them needs.

Each alpha takes the first of these that is exact enough: the Gram matrix's spectrum; an SVD, whose error grows with
the root of that matrix's condition number; or a solve of its own.
"""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._passes.algebra import interruptibly
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.reduced import reduced_by_copy, reduced_by_factor
from fastlinreg._solvers.direct.spectrum import ERROR_ALLOWED, ColumnSpectrum, RowSpectrum, spares_residuals
from fastlinreg._types import Array

type Model = tuple[Array, Array]  # (targets, features) and (targets,)

_VALUES_AT_ONCE = 1 << 20  # limits the coefficients of a batch of alphas to 8 MiB
_MOST_COPIED_VALUES = 1 << 24  # of a wide X, whose SVD holds a few copies of 128 MiB
_SVD_ERROR_ALLOWED = 1e-8  # The bound is for the worst direction, so the scores keep more digits than this.


def cholesky_is_cheaper(rows: Rows, alphas: Array) -> bool:
    """A target's solve is counted as 3 / features of a factor."""
    factors = len(alphas) * (1 + 3 * rows.targets / rows.features)
    return rows.features > crossovers.UNTHREADED_ORDER and factors <= crossovers.MOST_CHOLESKY_FACTORS


def suits_pool(rows: Rows, alphas: Array) -> bool:
    """Tell whether `RidgeModels` leaves BLAS's threads alone on these rows' moments."""
    return rows.features <= crossovers.UNTHREADED_ORDER or cholesky_is_cheaper(rows, alphas)


def _svd_is_cheaper(rows: Rows, solves: int) -> bool:
    """Compare it with that many solves, each of which is refined."""
    order, length = sorted(rows.X.shape)
    if rows.sparse is not None or (rows.features > rows.count and order * length > _MOST_COPIED_VALUES):
        return False
    each = order**3 / 6 + crossovers.REFINEMENT_PRODUCTS * length * order * rows.targets
    return solves * each > crossovers.SVD_PRODUCTS * order**2 * (length + 2 * order) + length * order * rows.targets


class _Singular:
    """The SVD of the centred, weighted X, from its QR factor if it is tall."""

    def __init__(self, solver: Primal | Dual) -> None:
        self.y_rms: Array | None = None
        if isinstance(solver, Dual):
            reduced, self.per_weight = reduced_by_copy(solver.rows, centered=solver.centered)
            rank, leftover, self.rounded = solver.size - solver.centered, np.zeros(solver.rows.targets), 0.0
        else:
            factor = solver.unrefined().solve(0.0, np.arange(solver.rows.targets)).factor
            reduced, self.per_weight, self.y_rms = reduced_by_factor(factor), 1 / factor.weight_sum, factor.y_rms
            rank, leftover = len(factor.root), factor.residual_rms
            # Least squares has dropped any direction that is within the rounding of the uncentred columns.
            self.rounded = float(np.linalg.norm(factor.x_means)) * (rank < solver.rows.features)
        left, values, axes = np.linalg.svd(reduced.A, full_matrices=False)
        axes *= reduced.A.any(axis=0)  # a constant column's coefficient is exactly zero
        rotated = reduced.b @ left
        self.reduced, self.values, self.axes, self.rotated = reduced, values[:rank], axes[:rank], rotated[:, :rank]
        self.leftover = np.hypot(leftover, np.linalg.norm(rotated[:, rank:], axis=1))

    def for_scoring(self, alpha: float) -> Model | None:
        """The error is that of least squares by a stable method, with the penalty as further rows."""
        penalty = alpha * self.per_weight
        shifted = self.values**2 + penalty
        if not (len(shifted) and np.finfo(float).tiny < shifted[-1] <= shifted[0] < np.inf):
            return None
        along = self.rotated * (self.values / shifted)
        residuals = np.hypot(self.leftover, np.linalg.norm(self.rotated * (penalty / shifted), axis=1))
        fitted = self.rotated.any(axis=1)  # a constant target's coefficients are exact zeros
        by_residuals = (residuals / np.linalg.norm(along, axis=1)).max(initial=0, where=fitted) / shifted[-1]
        error = DOUBLE_EPSILON * max(self.values[0], self.rounded) * (shifted[-1] ** -0.5 + by_residuals)
        unexplained = 1.0 if self.y_rms is None else (residuals / self.y_rms).min(initial=1, where=fitted) ** 2
        if not (0 < error <= _SVD_ERROR_ALLOWED and spares_residuals(error, unexplained)):
            return None
        coef = along @ self.axes
        return coef, self.reduced.intercept(coef)


class RidgeModels:
    """Iterating yields (models, targets, features) and (models, targets), for a few alphas at a time."""

    def __init__(self, solver: Primal | Dual, alphas: Array) -> None:
        self.solver, self.alphas, self.rows = solver, alphas, solver.rows.as_rows()
        self.spectrum = (
            RowSpectrum(solver)
            if isinstance(solver, Dual)
            else ColumnSpectrum(solver, by_cholesky=cholesky_is_cheaper(self.rows, alphas))
        )

    def __iter__(self) -> Iterator[Model]:
        step = max(1, _VALUES_AT_ONCE // (self.rows.targets * self.rows.features))
        for some in np.split(self.alphas, range(step, len(self.alphas), step)):
            found = [
                model or self._doubtful(float(alpha)) for alpha, model in zip(some, self._quick(some), strict=True)
            ]
            yield np.array([coef for coef, _ in found]), np.array([intercept for _, intercept in found])

    def _quick(self, alphas: Array) -> list[Model | None]:
        if isinstance(spectrum := self.spectrum, ColumnSpectrum):
            return [spectrum.for_scoring(alpha) for alpha in alphas]
        accurate = self._served(alphas)  # one pass over X serves them all
        models = zip(*spectrum.solve(alphas[accurate, None]) if accurate.any() else (), strict=True)
        return [next(models) if usable else None for usable in accurate]

    def _served(self, alphas: Array) -> Array:
        if isinstance(self.spectrum, ColumnSpectrum):
            return self.spectrum.serves(alphas)
        return np.broadcast_to(self.spectrum.error_at(alphas) <= ERROR_ALLOWED, len(alphas))

    @functools.cached_property
    def _singular(self) -> _Singular | None:
        if _svd_is_cheaper(self.rows, int(np.count_nonzero(~self._served(self.alphas)))):
            with contextlib.suppress(ValueError):  # least squares may overflow where ridge does not
                return interruptibly(self.solver.order, np.errstate(all="ignore")(lambda: _Singular(self.solver)))
        return None

    def _doubtful(self, alpha: float) -> Model:
        if self._singular is not None and (model := self._singular.for_scoring(alpha)):
            return model
        solution = interruptibly(self.solver.order, lambda: self.solver.solve(alpha, np.arange(self.rows.targets)))
        return solution.coef, solution.intercept
