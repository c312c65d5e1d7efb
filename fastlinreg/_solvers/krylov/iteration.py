"""Least squares and ridge by iteration, with a bound on the error.

Each solve is of A coef = X'y in standard units, where A = X'X + penalty. With a preconditioner T, and a diagonal L that
lies below T'AT, a residual r bounds the error e:

    sqrt(e'Ae) <= |T'r / sqrt(L)|,    |e_j| <= sqrt(e'Ae) |row j of T / sqrt(L)|.

L comes from the penalty or, where that is weak, from a probe. The residual is a true one, with an allowance for its
rounding. If that leaves the answer in doubt, the iteration starts again from a residual computed in double-double.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._solvers.krylov.operator import NormalOperator, PassOperator
from fastlinreg._solvers.krylov.preconditioner import Preconditioner, PreconditionerBlock
from fastlinreg._solvers.krylov.probe import MOST_REDUCTION, NullSpace, Probe
from fastlinreg._solvers.krylov.steps import IsDone, MethodName, NormalSystem
from fastlinreg._solvers.products import dot, norm
from fastlinreg._solvers.units import in_own_units, quotient
from fastlinreg._types import Array

_COEF_ERROR = 5e-7  # Six digits are promised, relative to the largest coefficient, in standard and in own units.
_POLISHED = 1e-6  # Polishing aims at this share of that error, which gives the 12 digits of a direct solve.
_NO_SIGNAL = 1e-14  # Coefficients below this share of y are only its rounding error.
_LOW = 1e-10  # A step below this share of the coefficients is kept as their low part, as adding it would lose digits.
_STRONG = 1e-7  # A penalty above this bounds the error in one run, with a diagonal preconditioner.
_USABLE = 1e-10  # A penalty above this bounds the error after refinement, which costs less than a probe.
_USABLE_UNREFINED = 1e-5  # A LinearOperator needs a stronger one, as it has no exact residuals to refine with.
_PROBE_MARGIN = 4  # A probe's least eigenvalue approaches the true one from above, so it is divided by this.
_STIFF = 1e30  # A column with this penalty does not affect the residual, so its coefficient is computed from that.
_ROUNDING_FLOOR = 16 * DOUBLE_EPSILON  # Rounding keeps one run from reducing its residual below this share.


class Equations(NamedTuple):
    """What the solves for one penalty share."""

    system: NormalSystem
    measure: NormalSystem  # has the preconditioner that the bound is for
    weights: Array  # 1 / sqrt(L)
    null_space: NullSpace | None = None

    @property
    def is_singular(self) -> bool:
        """Tell whether X has a null space that the steps do not settle."""
        T = self.measure.preconditioner
        return len(T.places) < len(T.columns) or (self.null_space is not None and self.null_space.is_singular)

    def energy(self, residual: Array) -> float:
        """Bound sqrt(e'Ae)."""
        return norm(self.measure.preconditioner.transposed_times(residual) * self.weights)


class Iteration:
    """Solves for one target and alpha after another. `n_iter` and `converged` describe the last."""

    usual_iterations = 10_000
    polishes = False  # whether an answer with the promised digits is refined further

    def __init__(self, operator: NormalOperator, method: MethodName, tol: float | None, max_iter: int | None) -> None:
        self.operator, self.features, self.method, self.tol = operator, operator.features, method, tol
        # Steepest descent converges more slowly, so it gets ten times the iterations.
        self.max_iter = max_iter or self.usual_iterations * (10 if method == "gd" else 1)
        self.units, self.block = operator.units[: self.features], PreconditionerBlock(operator)
        self.live = self.units > 0
        self.n_iter, self.converged = 0, True
        self.null_space: NullSpace | None = None
        self.problem: Equations | None = None

    def solve(self, target: int, alpha: float) -> tuple[Array, float]:
        """Return the coefficients and the residual sum of squares, in the caller's units."""
        self.n_iter, self.converged = 0, True
        units, weight_sum = self.units, self.operator.weight_sum
        y_unit, penalty = self.operator.units[self.features + target], np.zeros(self.features)
        if y_unit == 0:
            return np.zeros(self.features), 0.0
        if alpha:
            penalty[self.live] = np.minimum(quotient([alpha], [weight_sum, *[units[self.live]] * 2]), _STIFF)
        standard = self._minimize(target, penalty) if self.live.any() else np.zeros(self.features)
        gradient, mean_square = self.operator.gradient(standard, target)
        coef = in_own_units(standard, units, y_unit) * self.live
        if (stiff := penalty == _STIFF).any():
            coef[stiff] = quotient([gradient[stiff], units[stiff], y_unit, weight_sum], [alpha])
        return coef, float(quotient([mean_square, weight_sum, y_unit, y_unit]))

    def _minimize(self, target: int, penalty: Array) -> Array:
        """Return the coefficients in standard units."""
        if self.problem is None or not np.array_equal(self.problem.system.penalty, penalty):
            self.problem = self._problem(penalty, self.live)
        coef, self.n_iter, self.converged = self._refine(self.problem, target, np.zeros(self.features), self.max_iter)
        if self.converged and self.polishes:
            finer, used, _ = self._refine(self.problem, target, coef, self.max_iter - self.n_iter, _POLISHED)
            self.n_iter += used
            # A larger step than the bound allows can only be drift into the null space.
            coef = finer if (np.abs(finer - coef) <= self._allowed_errors(coef)).all() else coef
        if self.problem.null_space is not None:
            self.n_iter = max(self.n_iter, self.problem.null_space.probe.n_iter)
        return coef if self.converged else self._best_fit(coef, target, penalty)

    def _best_fit(self, coef: Array, target: int, penalty: Array) -> Array:
        """An inexact null vector can spoil the fit itself. So try again, with no regard for the least norm."""
        assert self.problem is not None
        operator, tried = self.operator, [coef]
        if self.n_iter < self.max_iter:
            residual = operator.gradient(0 * coef, target).vector
            for T in (self.problem.measure.preconditioner, Preconditioner(self.live / np.sqrt(1 + penalty))):
                system = NormalSystem(operator, penalty, T)
                # The system may be singular, so stop well short of the reduction at which rounding misleads CG.
                enough = max(system.rounding, MOST_REDUCTION**0.75) * system.size(residual)
                tried.append(system.run_until(self.method, residual, enough, self.max_iter).step)
        objectives = np.array([self._objective(each, penalty, target) for each in tried])
        objectives[0] *= 1 - _COEF_ERROR  # The first wins a tie, because it has the smaller norm.
        return tried[int(np.nan_to_num(objectives, nan=np.inf).argmin())]

    def _objective(self, coef: Array, penalty: Array, target: int | None = None) -> float:
        """Return r'r plus the penalty. With no target, this is the curvature along `coef`."""
        return self.operator.gradient(coef, target).mean_square + dot(penalty * coef, coef)

    def _problem(self, penalty: Array, free: Array, *, least_norm: bool = True) -> Equations:
        """Find L, for the coefficients that are `free` to leave zero."""
        scales, shares = free / np.sqrt(1 + penalty), np.where(free, penalty / (1 + penalty), 1)
        strong = shares.min() >= _STRONG
        T = Preconditioner(scales) if strong else self.block.preconditioner(scales, penalty)
        system = NormalSystem(self.operator, penalty, T)
        if len(T.columns):
            # Cancelling the block's columns takes coefficients on the others, whose penalty then bounds the eigenvalue.
            others = T.scales > 0
            least = penalty.min(where=others, initial=_STIFF)
            shares[T.columns] = least and least / (least + self.block.greatest_eigenvalue(others))
            shares /= 2  # The mean of the bounds for the block and for the other columns holds for both at once.
        usable = _USABLE if isinstance(self.operator, PassOperator) else _USABLE_UNREFINED
        if shares.min() >= usable:
            return Equations(system, system, 1 / np.sqrt(shares))
        null_space, probe = None, Probe(system, self.max_iter)
        if not (penalty.any() and probe.recovers() and probe.least_eigenvalue >= usable):
            if self.null_space is None or free is not self.live:
                self.null_space = NullSpace(self.operator, self.block, free, self.max_iter, needed=least_norm)
            null_space, probe = self.null_space, self.null_space.probe
        weights = np.full(self.features, math.sqrt(_PROBE_MARGIN / probe.least_eigenvalue))
        if null_space is None or null_space.is_listed:
            return Equations(system, system, weights, null_space)
        common_scale = NormalSystem(self.operator, penalty, null_space.preconditioner(penalty))
        return Equations(common_scale, system, weights, null_space)

    def _allowed_errors(self, coef: Array) -> Array:
        """Return the error in each coefficient that `_COEF_ERROR` allows."""
        units, sizes = np.where(self.live, self.units, np.inf), np.abs(coef)
        largest, own_largest = sizes.max(), np.argmax(sizes * (units.min() / units))
        shares = np.minimum(units / units[own_largest] * sizes[own_largest], largest) if largest else sizes
        return np.asarray(np.maximum(_COEF_ERROR * shares, DOUBLE_EPSILON * largest))

    def _allowed_energy(self, problem: Equations, coef: Array) -> float:
        norms = problem.measure.preconditioner.row_norms
        shrunk = np.minimum(norms, 1)  # a heavy penalty shrinks y's rounding too
        allowed = np.maximum(self._allowed_errors(coef), _COEF_ERROR * _NO_SIGNAL * shrunk.max() * shrunk)
        return float(np.min(allowed / (norms * problem.weights), where=norms > 0, initial=np.inf))

    def _refine(
        self, problem: Equations, target: int, coef: Array, budget: int, share: float = 1.0
    ) -> tuple[Array, int, bool]:
        """Improve `coef` in rounds, until its error is that `share` of what is allowed.

        Also return the iterations used, and whether the answer is what was asked for.
        """
        system, measure, null_space, operator = problem.system, problem.measure, problem.null_space, self.operator
        used, before, first, amplification = 0, math.inf, None, measure.rounding * problem.weights.max()
        low = np.zeros(self.features)  # steps that adding to `coef` would round away
        while True:
            gradient = operator.exact_gradient(coef, low, target) if coef.any() else None
            rms = rounding = 0.0  # Only an inexact gradient carries rounding error, in proportion to the residuals.
            if gradient is None:
                gradient, mean_square = operator.gradient(coef + low, target)
                rms = math.sqrt(mean_square)
                rounding = operator.rounding_of(coef) + operator.roundings[self.features + target] + amplification * rms
            residual = gradient - system.penalty * coef - system.penalty * low
            first = measure.size(residual) if first is None else first
            wanted = None if self.tol is None else max(self.tol, measure.rounding, _ROUNDING_FLOOR) * first
            is_done = self._stopping_rule(problem, coef, residual, rms, wanted, share)
            step, iterations, least_eigenvalue = system.run(self.method, residual, is_done, budget - used)
            used += iterations
            if null_space is not None and null_space.is_singular:
                # Drift into the null space is the rounding over the least eigenvalue. It may use 1/16 of the error.
                reach = system.preconditioner.scales.max(initial=1)
                drifted = system.rounding * reach > least_eigenvalue * _COEF_ERROR / 16
                step = step - null_space.excess(coef + low + step, drifted=drifted)
            change, mean_square = operator.gradient(step)
            residual, low = residual + change - system.penalty * step, low + step
            rounding += operator.rounding_of(low) + amplification * math.sqrt(mean_square)
            if not np.abs(low).max() < _LOW * np.abs(coef).max():
                coef, low = coef + low, 0 * low
            if wanted is None:
                error = problem.energy(residual) + rounding
                wanted = share * self._allowed_energy(problem, coef)
            else:
                error = measure.size(residual)
            trusted = null_space is None or null_space.probe.conclusive
            # A round that fails to halve the error has reached the rounding.
            if error <= wanted or used >= budget or not (trusted and error < before / 2):
                return coef + low, used, trusted and error <= wanted
            before = error

    def _stopping_rule(
        self, problem: Equations, coef: Array, residual: Array, rms: float, wanted: float | None, share: float
    ) -> IsDone:
        """End a run when its updated residual says that the answer is accurate enough, or that only rounding is left.

        The factors below 1 are margins, as the true residual that is checked afterwards differs from the updated one.
        """
        measure, singular = problem.measure, problem.null_space is not None and problem.null_space.is_singular
        reduction = max(measure.rounding, MOST_REDUCTION if singular else _ROUNDING_FLOOR)
        floor = max(reduction * measure.size(residual), measure.rounding * rms / 4)
        if wanted is not None:
            return lambda _, left: measure.size(left) <= max(floor, 0.9 * wanted)
        calls, allowed = 0, 0.0

        def is_done(step: Array, left: Array) -> bool:
            nonlocal calls, allowed
            scaled = measure.preconditioner.transposed_times(left)
            energy, calls = norm(scaled * problem.weights), calls + 1
            # The allowance changes slowly, so it is recomputed only at powers of two, and before stopping.
            if calls.bit_count() == 1 or energy <= allowed:
                allowed = 0.7 * share * self._allowed_energy(problem, coef + step)
            return norm(scaled) <= floor or energy <= allowed

        return is_done
