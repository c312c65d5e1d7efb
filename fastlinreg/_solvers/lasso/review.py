"""Settling the answers that descent has left in doubt: by the columns' conditioning, or on the accurate factor."""

import functools

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.source import Source
from fastlinreg._solvers.lasso.columns import Columns
from fastlinreg._solvers.lasso.doubt import ALLOWANCE, CONVERGED, DOUBTFUL, GAP, MORE_ARE_WEAK, SAFE, certify
from fastlinreg._solvers.lasso.engine import Path, Settings
from fastlinreg._solvers.lasso.gram_path import GramPath
from fastlinreg._solvers.lasso.on_root import RootPath, descend_on_root
from fastlinreg._solvers.lasso.roots import WholeRoots, WideRoots
from fastlinreg._solvers.lasso.tableau import Root
from fastlinreg._solvers.lasso.wide_path import WidePath
from fastlinreg._solvers.products import times
from fastlinreg._solvers.units import in_own_units
from fastlinreg._types import Array

_MOST_WEAK_COLUMNS = 5000  # limits the Gram matrix that is formed only to find their condition
_TOLERATED_ROUNDING = 1e-4  # a gap that is only rounding gives no warning below this, whatever `tol`


class Review:
    """One data set, for any number of targets."""

    def __init__(
        self, rows: Source, source: Correlations | Columns, settings: Settings, rounding: float, *, centered: bool
    ) -> None:
        self.rows, self.source, self.settings, self.rounding, self.centered = rows, source, settings, rounding, centered
        self.inverse_norms: dict[bytes, float] = {}

    @functools.cached_property
    def roots(self) -> WholeRoots | WideRoots:
        if isinstance(self.source, Columns):
            return WideRoots(self.source)
        return WholeRoots(self.rows, self.source, centered=self.centered)

    def settle(self, path: Path, alphas: Array, target: int, solver: GramPath | WidePath) -> None:
        """Correct the path, and its evidence, in place."""
        if self.source.y_units[target] and not self.certify(path, alphas, solver):
            evidence, doubtful = path.evidence, np.flatnonzero(path.evidence[:, DOUBTFUL])
            evidence[doubtful, GAP] += evidence[doubtful, ALLOWANCE]  # in case the factor is too large
            self._solve_again(path, alphas, doubtful, target)
            evidence[doubtful, CONVERGED] = evidence[doubtful, GAP] <= max(self.settings.tol, _TOLERATED_ROUNDING)

    def certify(self, path: Path, alphas: Array, solver: GramPath | WidePath) -> bool:
        """Add an allowance for rounding to the doubtful answers' gaps, or return False if it is too great."""
        if isinstance(solver, GramPath):
            features, coef = np.arange(self.rows.features), path.coef
            units, penalties = solver.moments.x_units, solver.penalties
        else:
            features = np.flatnonzero(~solver.outside | path.coef.any(axis=0))
            coef, units = np.ascontiguousarray(path.coef[:, features]), solver.columns.gather(features).units
            penalties = self.settings.penalties(features, units, path.y_unit)
        problem = (coef, units, path.y_unit, penalties, alphas, self.settings.tol, self.rounding)
        weak, inverse_norm = np.zeros(len(features), bool), 0.0
        while (outcome := certify(*problem, weak, inverse_norm, path.evidence)) == MORE_ARE_WEAK:
            inverse_norm = self._inverse_norm(features[weak])
        return outcome == SAFE

    def _inverse_norm(self, features: Array) -> float:
        if len(features) == 1:
            return 1.0
        source, key = self.source, features.tobytes()
        if key not in self.inverse_norms:
            if not isinstance(source, Columns):
                gram = source.gram if len(features) == len(source.gram) else source.gram[features[:, None], features]
            elif len(features) <= min(source.count, _MOST_WEAK_COLUMNS):
                gram = correlations(source.rows_of(features, 0), centered=self.centered).gram
            else:
                return np.inf
            norm, rounding = kernels.Cholesky(gram).inverse_norm, getattr(source, "single_rounding", 0.0)
            self.inverse_norms[key] = (
                np.inf if norm * rounding * len(gram) > 1 else norm
            )  # float32 would hide a greater
        return self.inverse_norms[key]

    def _solve_again(self, path: Path, alphas: Array, doubtful: Array, target: int) -> None:
        roots, positive, alphas = self.roots, self.settings.positive, alphas[doubtful]
        penalties = self.settings.penalties(slice(None), roots.units, path.y_unit)
        start = np.nan_to_num(path.coef[doubtful[0]] * (roots.units / path.y_unit), posinf=0, neginf=0)

        def solve(root: Root, features: Array) -> RootPath:
            found = descend_on_root(root, penalties[:, features], alphas, positive, start[features])
            start[features] = found.coef[0]
            return found

        support = np.flatnonzero(path.coef[doubtful].any(axis=0))
        if (answer := roots.solve(target, solve, support, penalties[0], positive)) is not None:
            features, found = answer
            coef = in_own_units(found.coef, roots.units[features], path.y_unit)
            path.coef[doubtful] = 0
            path.coef[doubtful[:, None], features] = coef
            path.intercept[doubtful] = self.source.y_means[target] - times(coef, roots.means[features])
            path.evidence[doubtful, GAP] = found.gaps
