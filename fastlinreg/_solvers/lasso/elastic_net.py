"""The elastic net behind `lasso`, the paths and the estimators: checking settings, and choosing a solver."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.parameters import as_generator, check_choice, check_flag, check_integer, check_number
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.decision import Passes, correlations
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rounding import may_round, sizes_in
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.bounded.solve import nonnegative
from fastlinreg._solvers.direct.reduced import reduced_by_factor
from fastlinreg._solvers.feature_penalties import check_penalties
from fastlinreg._solvers.lasso import refinement
from fastlinreg._solvers.lasso.columns import Columns
from fastlinreg._solvers.lasso.doubt import CONVERGED, DOUBTFUL, EVIDENCE, GAP, SWEEPS
from fastlinreg._solvers.lasso.engine import Path, Settings
from fastlinreg._solvers.lasso.given_gram import GIVEN_ROUNDING, with_given_gram
from fastlinreg._solvers.lasso.gram_path import GramPath
from fastlinreg._solvers.lasso.optimality import GRAM_ROUNDING
from fastlinreg._solvers.lasso.review import Review
from fastlinreg._solvers.lasso.wide_path import WidePath, run_together, targets_at_once
from fastlinreg._solvers.route import solve_direct
from fastlinreg._solvers.units import refuse_overflow
from fastlinreg._types import Array


class Paths(NamedTuple):
    """Each array has leading axes for the targets and the alphas."""

    coef: Array
    intercept: Array
    dual_gap: Array
    n_iter: Array
    method: str
    nobs: int
    may_round: bool


def check_settings(rows: Source, given: Mapping[str, Any]) -> Settings:
    """`given` holds a function's arguments or an estimator's parameters, under the names that `lasso` gives them."""
    check_choice(given["selection"], "selection", ("cyclic", "random"))
    return Settings(
        check_number(given["l1_ratio"], "l1_ratio", most=1),
        *check_penalties(rows, given["penalty_factor"], given["standardize"]),
        check_flag(given["positive"], "positive"),
        check_number(given["tol"], "tol"),
        check_integer(given["max_iter"], "max_iter", least=1),
        0 if given["selection"] == "cyclic" else int(as_generator(given["random_state"]).integers(1, 2**62)),
    )


def is_given(precompute: Any) -> bool:
    """Tell a Gram matrix from the hints that scikit-learn also takes there."""
    return not (precompute is None or isinstance(precompute, bool | np.bool_ | str))


def suits_gram(rows: Rows, *, one_alpha: bool = False) -> bool:
    if one_alpha and rows.targets == 1 and rows.count < crossovers.TALL_ROWS * rows.features:
        return rows.features <= crossovers.MOST_GRAM_FEATURES_ONE_ALPHA
    tall = rows.count > rows.features and (rows.sparse is None or rows.X.coding is not None)
    return rows.features <= (crossovers.MOST_GRAM_FEATURES if tall else crossovers.MOST_GRAM_FEATURES_WIDE)


def moments_of(rows: Source, precompute: Any, *, centered: bool) -> Correlations:
    if isinstance(precompute, Correlations):
        return precompute
    if is_given(precompute):
        return with_given_gram(rows.as_rows(), precompute, centered=centered)
    return correlations(rows, centered=centered)


class Grid(NamedTuple):
    """scikit-learn's alphas: from the least that zeroes the first target, down by a factor of `eps`."""

    size: int
    eps: float

    def down_from(self, greatest: float) -> Array:
        return np.asarray(greatest * self.eps ** np.linspace(0, 1, self.size))


class ElasticNetProblem:
    """One data set with its settings and alphas, which must not rise. It is solved once."""

    alphas: Array
    first: GramPath | WidePath  # the first target's solver

    @np.errstate(all="ignore")  # a penalty may well be infinite in standard units
    def __init__(
        self, rows: Source, settings: Settings, alphas: Array | Grid, *, centered: bool, precompute: Any
    ) -> None:
        self.rows, self.settings, self.centered = rows, settings, centered
        self.moments: Correlations | None = None
        known = is_given(precompute)
        self.given = known and not isinstance(precompute, Correlations)  # by the user
        if isinstance(alphas, Grid) and settings.l1_ratio == 0:
            raise ValueError(
                "Automatic alpha grid generation is not supported for l1_ratio=0. Pass an array as alphas."
            )
        needs_gram = known or rows.known_tally() is not None  # a tally has no rows for working sets to read
        by_gram = needs_gram or suits_gram(rows.as_rows(), one_alpha=not isinstance(alphas, Grid) and len(alphas) == 1)
        # With many columns, one pass to see how few of them may enter is cheap beside the Gram matrix.
        probe = rows.features > crossovers.LEAST_PROBED_FEATURES and rows.targets == 1 and not settings.standardize
        if not by_gram or (probe and not needs_gram and rows.coding is None):  # dummies' moments are cheaper still
            self.columns = Columns(rows.as_rows(), centered=centered)
            self.units = self.columns.describe()[1] if settings.standardize else None
            self.first = wide = WidePath(self.columns, 0, settings, self.units)
            self.alphas = self._alphas_of(alphas)
            by_gram = by_gram and wide.count_entering(self.alphas[-1]) > crossovers.SMALL_SUPPORT_SHARE * rows.features
        if not by_gram:
            return
        if not (needs_gram or isinstance(alphas, Grid)) and refinement.suits_single(rows.as_rows(), alphas):
            self._take(Passes(rows, centered=centered).correlations(single=True))
        else:
            self._take(moments_of(rows, precompute, centered=centered))
        self.alphas = self._alphas_of(alphas)

    def _take(self, moments: Correlations) -> None:
        self.moments, self.first = moments, GramPath(moments, 0, self.settings)

    def _solver(self, target: int) -> GramPath | WidePath:
        if self.moments is None:
            return WidePath(self.columns, target, self.settings, self.units)
        return GramPath(self.moments, target, self.settings)

    @functools.cached_property
    def review(self) -> Review:
        source, rounding = self.moments or self.columns, GIVEN_ROUNDING if self.given else GRAM_ROUNDING
        return Review(self.rows, source, self.settings, rounding, centered=self.centered)

    def _paths(self, alphas: Array, starts: Sequence[Array | None]) -> Iterator[Path]:
        """Yield each target's."""
        if isinstance(self.first, GramPath) and self.first.moments.single_rounding:
            rows = self.rows.as_rows()
            if path := refinement.solve_and_refine(rows, self.first, alphas, starts[0], centered=self.centered):
                self.first.method = refinement.METHOD
                yield path
                return
            self._take(correlations(rows, centered=self.centered))
        step = 1 if self.moments is not None else targets_at_once(self.columns, len(alphas))
        for first in range(0, len(starts), step):
            targets = range(first, min(first + step, len(starts)))
            solvers: list[Any] = [self._solver(target) if target else self.first for target in targets]
            if self.moments is None:
                paths = run_together(
                    self.columns, [s.steps(alphas, starts[t]) for s, t in zip(solvers, targets, strict=True)]
                )
            else:
                paths = [solvers[0].solve(alphas, starts[first])]
            for target, solver, path in zip(targets, solvers, paths, strict=True):
                if self.given:  # descent has allowed only for the rounding of our own passes
                    path.evidence[:, DOUBTFUL] = path.evidence[:, DOUBTFUL].clip(1)
                if np.count_nonzero(path.evidence[:, DOUBTFUL]):
                    self.review.settle(path, alphas, target, solver)
                yield path

    def _alphas_of(self, alphas: Array | Grid) -> Array:
        if not isinstance(alphas, Grid):
            return alphas
        greatest = self.first.greatest_alpha()
        if not greatest * alphas.eps > 0:
            return np.full(alphas.size, np.finfo(float).resolution)
        return alphas.down_from(greatest)

    @np.errstate(all="ignore")
    def solve(self, start: Array | None) -> Paths:
        """`start` is (targets, features)."""
        rows, alphas, penalised = self.rows, self.alphas, np.count_nonzero(self.alphas)
        if start is not None and self.settings.positive:
            start = np.maximum(start, 0)
        starts = [None] * rows.targets if start is None else list(start)
        paths = list(self._paths(alphas[:penalised], starts)) if penalised else []
        nobs = self.columns.count if self.moments is None else self.moments.nobs
        if len(paths) == 1 and penalised == len(alphas):
            coef, intercept, evidence = paths[0].coef[None], paths[0].intercept[None], paths[0].evidence[None]
        else:
            shape = (rows.targets, len(alphas))
            coef, intercept = np.zeros((*shape, rows.features)), np.zeros(shape)
            evidence = np.zeros((*shape, len(EVIDENCE)))
            for t, path in enumerate(paths):
                coef[t, :penalised], intercept[t, :penalised] = path.coef, path.intercept
                evidence[t, :penalised] = path.evidence
        method = self.first.method
        if penalised < len(alphas):
            end, offsets, free_method = self._least_squares(coef[:, penalised - 1] if penalised else None)
            coef[:, penalised:], intercept[:, penalised:] = end[:, None], np.reshape(offsets, (-1, 1))
            evidence[:, penalised:, SWEEPS], method = 1, method if penalised else free_method
        refuse_overflow(intercept)
        for t, path in enumerate(paths):
            if np.count_nonzero(path.evidence[:, CONVERGED]) < penalised:
                self._warn(path)
            evidence[t, :, GAP] *= path.y_unit * path.y_unit
        rounds = rows.X.is_float32 and may_round(rows, coef, intercept, self.moments and sizes_in(self.moments))
        return Paths(coef, intercept, evidence[..., GAP], evidence[..., SWEEPS].astype(int), method, nobs, rounds)

    def _least_squares(self, previous: Array | None) -> tuple[Array, Any, str]:
        """Return coef, intercept and method. If coef is not unique, take the nearest to the path's `previous` one."""
        rows, shape = self.rows, (self.rows.targets, self.rows.features)
        if self.settings.positive:
            fit = nonnegative(rows, np.zeros(rows.targets), centered=self.centered)
            return fit.coef.reshape(shape), fit.intercept, fit.method
        free = solve_direct(rows, 0.0, centered=self.centered)
        if previous is None or free.rank == rows.features:
            return free.coef.reshape(shape), free.intercept, free.method
        if len(free.factor.basis) == free.rank:  # the dual form keeps no factor
            reduced = reduced_by_factor(free.factor)
            shortfall = Rows(reduced.A, reduced.b.T - reduced.A @ previous.T) if free.rank else None
            coef = previous + (solve_direct(shortfall, 0.0, centered=False).coef if shortfall else 0)
            return coef, reduced.intercept(coef), free.method
        rows = rows.as_rows()
        residuals = rows.y.dense() - predict(rows.X, previous, 0.0)
        free = solve_direct(Rows(rows.X, residuals, rows.weights), 0.0, centered=self.centered)
        return previous + free.coef, free.intercept, free.method

    def _warn(self, path: Path) -> None:
        worst, scale = path.evidence[:, GAP].argmax(), path.y_unit * path.y_unit
        warn_not_converged(
            "Objective did not converge. You might want to increase the number of iterations. "  # users filter on this
            f"At alpha={self.alphas[worst]:.3g}, duality gap: "
            f"{path.evidence[worst, GAP] * scale:.3e}, tolerance: {self.settings.tol * scale:.3e}.",
        )
