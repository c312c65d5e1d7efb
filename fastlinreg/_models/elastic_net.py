"""The elastic net behind `lasso`, the paths and the estimators: checking settings, and choosing a solver."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.refusals import check_choice, check_flag, check_integer, check_number
from fastlinreg._data.rows import Rows
from fastlinreg._models.nonnegative import nonnegative
from fastlinreg._solvers.columns import Columns
from fastlinreg._solvers.descent import CONVERGED, GAP, SWEEPS
from fastlinreg._solvers.engine import Path, Settings
from fastlinreg._solvers.given_gram import with_given_gram
from fastlinreg._solvers.gram_path import GramPath
from fastlinreg._solvers.wide_path import WidePath
from fastlinreg._summary.correlations import Correlations, correlations
from fastlinreg._summary.direct import solve_direct
from fastlinreg._summary.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array, Data

# The whole Gram matrix costs features^2 for each row, and working sets about ten passes over X. Set on
# benchmarks/suite/lasso.py. A path down to a small alpha makes most columns of tall data active.
_MOST_GRAM_FEATURES = 450
_MOST_GRAM_FEATURES_TALL = 1000
_MOST_GRAM_FEATURES_TALL_PATH = 5000


class Paths(NamedTuple):
    """Each array has leading axes for the targets and the alphas."""

    coef: Array
    intercept: Array
    dual_gap: Array
    n_iter: Array
    method: str
    nobs: int


def check_settings(
    features: int,
    *,
    l1_ratio: float,
    penalty_factor: Data,
    standardize: bool,
    positive: bool,
    tol: float,
    max_iter: int,
    selection: str,
    random_state: Any,
) -> Settings:
    check_choice(selection, "selection", ("cyclic", "random"))
    return Settings(
        check_number(l1_ratio, "l1_ratio", most=1),
        None if penalty_factor is None else _check_factors(penalty_factor, features),
        check_flag(standardize, "standardize"),
        check_flag(positive, "positive"),
        check_number(tol, "tol"),
        check_integer(max_iter, "max_iter", least=1),
        0 if selection == "cyclic" else int(np.random.default_rng(_entropy(random_state)).integers(1, 2**62)),
    )


def _entropy(random_state: Any) -> Any:
    """As in scikit-learn, None draws from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return (random_state or np.random).randint(2**31)
    return random_state


def _check_factors(penalty_factor: Data, features: int) -> Array:
    matrix = as_matrix(penalty_factor, "penalty_factor")
    if not matrix.is_vector or matrix.shape[0] != features:
        raise ValueError(f"penalty_factor must have one number for each of the {features} features.")
    factors = matrix.dense()[:, 0].astype(np.float64)
    if not 0 <= factors.min() <= factors.max() < np.inf:
        raise ValueError("Each penalty_factor must be finite, and zero or more.")
    return factors


def moments_for(rows: Rows, precompute: Any, *, centered: bool, for_path: bool) -> Correlations | None:
    """Return None if X is better read by columns."""
    if not (precompute is None or isinstance(precompute, bool | np.bool_ | str)):
        return with_given_gram(rows, precompute, centered=centered)
    most = _MOST_GRAM_FEATURES
    if rows.count > rows.features and rows.sparse is None:
        # Working sets hold a copy of their columns, which on very tall data could come near X's size.
        most = _MOST_GRAM_FEATURES_TALL_PATH if for_path or rows.count > 50 * rows.features else _MOST_GRAM_FEATURES_TALL
    return correlations(rows, centered=centered) if rows.features <= most else None


class ElasticNetProblem:
    """One data set and its settings, to be solved once, at any alphas."""

    def __init__(self, rows: Rows, settings: Settings, *, centered: bool, precompute: Any = None, for_path: bool) -> None:
        self.rows, self.settings, self.centered = rows, settings, centered
        self.moments = moments_for(rows, precompute, centered=centered, for_path=for_path)
        if self.moments is None:
            self.columns = Columns(rows, centered=centered)
            self.units = self.columns.describe()[1] if settings.standardize else None
        self.first = self._solver(0)

    @np.errstate(all="ignore")  # a penalty may well be infinite in standard units
    def _solver(self, target: int) -> GramPath | WidePath:
        if self.moments is None:
            return WidePath(self.columns, target, self.settings, self.units)
        return GramPath(self.moments, target, self.settings)

    @np.errstate(all="ignore")
    def alpha_grid(self, count: int, eps: float) -> Array:
        """Return scikit-learn's grid, from the alpha that zeroes the first target down by a factor of `eps`."""
        if self.settings.l1_ratio == 0:
            raise ValueError("Automatic alpha grid generation is not supported for l1_ratio=0. Pass an array as alphas.")
        greatest = self.first.greatest_alpha()
        if not greatest * eps > 0:
            return np.full(count, np.finfo(float).resolution)
        return np.asarray(greatest * eps ** np.linspace(0, 1, count))

    @np.errstate(all="ignore")
    def solve(self, alphas: Array, start: Array | None = None) -> Paths:
        """`alphas` must not rise. `start` is (targets, features)."""
        rows, penalised = self.rows, np.count_nonzero(alphas)
        if start is not None and self.settings.positive:
            start = np.maximum(start, 0)
        paths = [
            (self._solver(t) if t else self.first).solve(alphas[:penalised], None if start is None else start[t])
            for t in range(rows.targets if penalised else 0)
        ]
        nobs = self.columns.count if self.moments is None else self.moments.nobs
        if len(paths) == 1 and penalised == len(alphas):
            coef, intercept, evidence = (part[None] for part in paths[0][:3])
        else:
            shape = (rows.targets, len(alphas))
            coef, intercept, evidence = np.zeros((*shape, rows.features)), np.zeros(shape), np.zeros((*shape, 3))
            for t, path in enumerate(paths):
                coef[t, :penalised], intercept[t, :penalised], evidence[t, :penalised] = path[:3]
        method = self.first.method
        if penalised < len(alphas):
            free = self._least_squares()
            coef[:, penalised:] = np.reshape(free.coef, (rows.targets, 1, -1))
            intercept[:, penalised:], evidence[:, penalised:, SWEEPS] = np.reshape(free.intercept, (-1, 1)), 1
            method = method if penalised else free.method
        if np.count_nonzero(np.isfinite(intercept)) < intercept.size:
            raise ValueError(OVERFLOW_MESSAGE)
        for t, path in enumerate(paths):
            if np.count_nonzero(path.evidence[:, CONVERGED]) < penalised:
                self._warn(path, alphas)
            evidence[t, :, GAP] *= path.y_unit * path.y_unit
        return Paths(coef, intercept, evidence[..., GAP], evidence[..., SWEEPS].astype(int), method, nobs)

    def _least_squares(self) -> Any:
        if self.settings.positive:
            return nonnegative(self.rows, np.zeros(self.rows.targets), centered=self.centered)
        return solve_direct(self.rows, 0.0, centered=self.centered)

    def _warn(self, path: Path, alphas: Array) -> None:
        from sklearn.exceptions import ConvergenceWarning

        worst, scale = path.evidence[:, GAP].argmax(), path.y_unit * path.y_unit
        warnings.warn(
            f"Objective did not converge at alpha={alphas[worst]:.3g}. Duality gap: "
            f"{path.evidence[worst, GAP] * scale:.3e}, tolerance: {self.settings.tol * scale:.3e}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=6,
        )


def check_start(start: Data, rows: Rows, name: str) -> Array:
    """Return starting coefficients as (targets, features)."""
    coef = np.asarray(start, np.float64)
    if coef.size != rows.targets * rows.features or coef.shape[-1] != rows.features or not np.isfinite(coef).all():
        raise ValueError(
            f"{name} must hold finite coefficients for {rows.targets} target(s) and {rows.features} features, "
            f"but has shape {coef.shape}."
        )
    return coef.reshape(rows.targets, rows.features)
