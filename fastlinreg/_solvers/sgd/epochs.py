"""Stochastic gradient descent: the schedules, the epochs, and when to stop.

An explicit schedule is the textbook one, on the data as it is. The automatic one works in standard units,
takes its rate from the rows' norms and the Gram matrix's greatest eigenvalue, and averages the iterates.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.statistics import root_mean_squares, share_explained
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import read_ahead
from fastlinreg._runtime.progress import progress
from fastlinreg._solvers.products import norm, times
from fastlinreg._solvers.sgd import steps
from fastlinreg._solvers.sgd.memory import Memory, with_rows
from fastlinreg._solvers.sgd.newton import Quadratic, fitted_values
from fastlinreg._solvers.sgd.windows import Standardization, Window, WindowReader
from fastlinreg._solvers.units import divide_or_zero, in_own_units, quotient
from fastlinreg._types import Array

LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
_MOST_AUTO_BATCH = 32  # Larger batches would leave few steps in an epoch.
_RATE_SHARE = 0.3  # The automatic rate is this share of half the greatest stable one, to leave a margin.
# The next three count rows in multiples of a row's mean squared norm, which sets how fast an error decays.
_SQUARED_HORIZON, _OTHER_HORIZON = 1000, 100  # The rate starts to fall after this many.
_PATIENCE = 400  # A run lasts at least this many, times `n_iter_no_change`.
_PATIENT_ROWS, _PATIENT_EPOCHS = 2e4, 25  # These cap that patience, though the cap is never below one epoch.
_WARM_UP = 20  # The average discounts the rows in which an error decays by e this many times, if columns are unrelated.
_STALE_AVERAGE = 0.7  # The average restarts if the last iterate's objective is below this share of its own,
_STALE_CURVATURE = 1.5  # or if the curvature has grown by this factor since the last checkpoint.
_LEAST_SAMPLE = 256  # A sample is an eighth of a window, but is meant to have at least this many rows.
_TRUSTED_SAMPLE = 50  # A sample with fewer rows is weak evidence of the curvature.
_FEW_ROWS_PER_COLUMN = 300  # With fewer, steps converge slowly, so data that fits one window is its own sample.
_CHANCE_GAIN = 16  # Chance, at four deviations, can lower a sample's objective by a share of 4^2 / its rows.
_STIFF = 1e150  # Penalties in standard units are capped here, where a column no longer affects the fit.
_DIVERGED = 100  # A run has diverged if its objective is this many times that of a trivial fit.
_LINE = steps.CACHE_LINE // 8  # This many float64 values fill a cache line.


class SGDOptions(NamedTuple):
    loss: str
    epsilon: float
    l1: float  # alpha times its share
    l2: float
    alpha: float
    centered: bool
    learning_rate: str
    eta0: float
    power_t: float
    batch_size: int | None
    average_from: float  # in rows; infinite for no averaging
    shuffle: bool
    max_iter: int
    tol: float | None
    n_iter_no_change: int
    validation_fraction: float  # zero without early stopping
    verbose: bool


class Sample(NamedTuple):
    """Some training rows in standard units, with weights that make their sums means."""

    X: Any
    y: Array
    weights: Array


class SGDRun:
    """One call's worth of epochs."""

    def __init__(self, rows: Rows, options: SGDOptions, memory: Memory, rng: np.random.Generator) -> None:
        self.rows, self.options, self.rng, self.auto = rows, options, rng, options.learning_rate == "auto"
        found = spreads(rows, centered=options.centered)
        self.nobs, self.memory = found.nobs, with_rows(memory, rows, found)
        self.sparse = (
            rows.sparse is not None
            and rows.sparse.canonical.nnz < crossovers.MOST_SGD_DENSITY * rows.count * rows.features
        )
        if not self.auto and options.l1 > 0 and options.average_from < np.inf:
            self.sparse = False  # the average of a shrinking coefficient cannot be kept lazily
        self.standard = self._choose_units()
        self.windows = WindowReader(
            rows, self.standard, sparse=self.sparse, batch=options.batch_size or 1, rng=rng if options.shuffle else None
        )
        self.validation = self._leave_rows_out(rng)
        self._load(self.memory)
        self.sample = self._take_sample(rng)
        # Where the sample is all the data, a Newton step on squares lands on the optimum, and ends the run.
        self.whole = int(np.count_nonzero(self.sample.weights)) == self.nobs
        self.solvable = self.whole and options.loss == "squared_error" and not options.l1
        self.rule = self._step_rule(rng)
        self.base_rate, self.curvature = self.rule.rate, memory.curvature
        self.losses: list[float] = []

    def _choose_units(self) -> Standardization:
        memory, features = self.memory, self.rows.features
        if not self.auto:
            return Standardization(np.zeros(features), np.ones(features), 0.0, 1.0, 1.0)
        means, units = memory.means[:-1], memory.units[:-1]
        if self.sparse:  # centring a column fills it, so only the ones that need it most are centred
            shifted = np.abs(means) > units
            means, units = means * shifted, np.where(shifted, units, np.hypot(means, units))
        inverse = divide_or_zero(1, units)
        return Standardization(means, inverse, memory.means[-1], memory.units[-1] or 1.0, memory.nobs / memory.weight)

    def _leave_rows_out(self, rng: np.random.Generator) -> Array:
        """Keep omitted rows and a validation set from training, and return the latter."""
        rows, fraction = self.rows, self.options.validation_fraction
        if not (rows.omit_nan or fraction):
            return np.empty(0, int)
        counted = np.arange(rows.count)[rows.counted()[0]]
        validation = np.sort(rng.choice(counted, math.ceil(fraction * len(counted)), replace=False))
        if len(validation) == len(counted):
            raise ValueError(f"validation_fraction={fraction} leaves none of the {len(counted)} sample(s) to train on.")
        self.windows.left_out = np.ones(rows.count, bool)
        self.windows.left_out[counted], self.windows.left_out[validation] = False, True
        return validation

    def _load(self, memory: Memory) -> None:
        options, (means, inverse, y_mean, y_unit, per_weight) = self.options, self.standard
        # The sparse loop wants a feature's state in one cache line, and the dense loop wants rows.
        if self.sparse:
            self.state = _aligned_zeros(len(means), _LINE).T
        else:
            self.padded_state = _aligned_zeros(steps.CHANGE + 1, -(-len(means) // _LINE) * _LINE)
            self.state = self.padded_state[:, : len(means)]
            self.state[steps.MEAN], self.state[steps.INVERSE] = means, inverse
        self.scalars = np.zeros(steps.SHRINKAGE + 1)
        self.scalars[[steps.SEEN, steps.SUM_WEIGHT, steps.DECAY]] = memory.seen, memory.average_weight, 1
        for row, entry, values, weight in (
            (steps.COEF, steps.INTERCEPT, memory.iterate, 1.0),
            (steps.COEF_SUM, steps.INTERCEPT_SUM, memory.average, memory.average_weight),
        ):
            np.divide(values[:-1] / y_unit * weight, inverse, out=self.state[row], where=inverse > 0)
            self.scalars[entry] = weight * (values[-1] + np.sum(values[:-1] * means) - y_mean) / y_unit
        if self.auto and not (memory.seen or memory.iterate.any()):
            self.scalars[steps.INTERCEPT] = 0  # a cold start is at y's mean
        self.loss_unit = (y_unit if options.loss == "epsilon_insensitive" else y_unit * y_unit) / per_weight
        slope_unit = 1.0 if options.loss == "epsilon_insensitive" else y_unit
        self.per_loss = inverse * per_weight / slope_unit
        gradient = np.where(memory.gradient[:-1], memory.gradient[:-1] * self.per_loss, 0)
        self.state[steps.GRADIENT_SUM] = gradient * memory.average_weight
        self.l1 = np.minimum(options.l1 * self.per_loss, _STIFF) if options.l1 else np.zeros(len(means))
        self.l2_factors: list[Array | float] = [options.l2, per_weight, y_unit / slope_unit, inverse, inverse]
        self.l2 = np.minimum(quotient(self.l2_factors), _STIFF)
        if self.auto:
            rarity = np.where(means != 0, 1, memory.nobs / np.maximum(memory.stored[:-1], 1)) if self.sparse else 1
            self.state[steps.L1], self.state[steps.L2] = self.l1 * rarity, self.l2 * rarity

    def _take_sample(self, rng: np.random.Generator) -> Sample:
        spread = WindowReader(self.rows, self.standard, sparse=self.sparse, batch=1, rng=rng.spawn(1)[0])
        spread.left_out = self.windows.left_out
        if self.rows.count > min(spread.size, _FEW_ROWS_PER_COLUMN * self.rows.features):
            spread.size = max(spread.size // 8, _LEAST_SAMPLE)
        window = next(w for w in map(spread.read, spread.indices()) if w.weights.any())
        return Sample(self._as_matrix(window), window.y, window.weights / len(window.y))

    def _as_matrix(self, window: Window) -> Any:
        if self.sparse:
            starts, columns, values = window.X
            shape = (len(window.y), self.rows.features)
            return scipy.sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape=shape)
        X = (window.X[window.order] - self.standard.means) * self.standard.inverse
        X[window.weights == 0] = 0
        return X

    def _step_rule(self, rng: np.random.Generator) -> steps.StepRule:
        options, name = self.options, self.options.learning_rate
        batch, rate = self._automatic_batch_and_rate(rng) if self.auto else (options.batch_size or 1, options.eta0)
        horizon, power = 1.0, options.power_t if name == "invscaling" else 0.0
        if self.auto:
            horizon, power = self.trace * (_SQUARED_HORIZON if options.loss == "squared_error" else _OTHER_HORIZON), 0.5
        elif name == "optimal":  # Bottou's: 1 / (alpha * (t0 + t)), starting at a typical weight
            rate, horizon, power = options.alpha**-0.25, options.alpha**-0.75, 1.0
        return steps.StepRule(
            loss=LOSSES.index(options.loss),
            epsilon=float(options.epsilon / self.standard.y_unit),
            schedule={"auto": steps.AUTO, "pa1": steps.PA1, "pa2": steps.PA2}.get(name, steps.POWER),
            rate=float(rate),
            horizon=float(horizon),
            power=power,
            batch=batch,
            intercept=float(options.centered),
            average_from=options.average_from,
            warm_up=float(_WARM_UP * batch / rate),
            l1=0.0 if self.auto else options.l1,
            l2=0.0 if self.auto else options.l2,
        )

    def _automatic_batch_and_rate(self, rng: np.random.Generator) -> tuple[int, float]:
        X, weights = self.sample.X, self.sample.weights
        # Uneven weights limit the stable rate just as longer rows would.
        unevenness = np.square(weights).sum() * len(weights) / weights.sum() ** 2
        self.trace: float = (np.count_nonzero(self.standard.inverse) + 1.0) * unevenness
        batch, greatest = self.options.batch_size or 1, 1.0
        if batch > 1 or not (self.sparse or self.options.batch_size):
            vector = rng.standard_normal(X.shape[1])
            for _ in range(5):  # A few power iterations underestimate the greatest eigenvalue, so 20% is added.
                vector = times(X.T, weights * times(X, vector / (norm(vector) or 1)))
            greatest = min(max(1.0, 1.2 * norm(vector)), self.trace)
            # Past about trace / greatest rows, a larger batch barely raises the stable rate.
            batch = self.options.batch_size or int(np.clip(2 * self.trace / greatest, 1, _MOST_AUTO_BATCH))
        return batch, _RATE_SHARE * batch / (self.trace + (batch - 1) * greatest)

    def point(self, *, averaged: bool = True) -> Array:
        """Return the answer so far in standard units, with the intercept last."""
        if self.sparse:
            steps.catch_up_all(self.state, self.scalars)
        if averaged and (total := self.scalars[steps.SUM_WEIGHT]):
            return np.asarray(np.append(self.state[steps.COEF_SUM], self.scalars[steps.INTERCEPT_SUM]) / total)
        return np.append(self.state[steps.COEF], self.scalars[steps.INTERCEPT])

    def _errors(self, sample: Sample, point: Array) -> tuple[Array, Array, Array]:
        """Return each row's error, loss and slope."""
        errors = np.where(sample.weights > 0, fitted_values(sample.X, point) - sample.y, 0)
        losses, slopes = np.empty((2, len(errors)))
        steps.losses_and_slopes(self.rule.loss, self.rule.epsilon, errors, losses, slopes)
        return errors, losses, slopes

    def _on_sample(self, point: Array) -> tuple[float, float]:
        """Return the objective on the sample, and the loss's typical slope over its typical error."""
        weights, (errors, losses, slopes), curvature = self.sample.weights, self._errors(self.sample, point), 1.0
        if self.rule.loss == steps.SQUARED_INSENSITIVE:
            curvature = 2.0
        elif self.rule.loss != steps.SQUARED and slopes.any():
            typical = np.median(np.abs(errors[slopes != 0]))
            curvature = np.median(np.abs(slopes[slopes != 0])) / typical
            # Uncapped outliers would hide any progress.
            losses = np.minimum(losses, 10 * np.median(losses[slopes != 0]))
        return float((weights * losses).sum()) + self._penalty(point), float(curvature)

    def _penalty(self, point: Array) -> float:
        return float((np.abs(point[:-1]) * (self.l1 + self.l2 * np.abs(point[:-1]) / 2)).sum())

    def _step(self, window: Window) -> None:
        if self.sparse:
            scratch = np.empty(min(self.rule.batch, len(window.y)))
            starts, columns, values = window.X
            state, scalars = self.state, self.scalars
            steps.sparse_steps(starts, columns, values, window.y, window.weights, self.rule, state, scalars, scratch)
        else:
            steps.dense_steps(*window, self.rule, self.padded_state, self.scalars)

    def run(self) -> bool:
        """Run the epochs, and return whether a stopping rule ended them."""
        options, self.start = self.options, self.point(averaged=False)
        self.checkpoints: list[tuple[float, Array]] = []
        self.best, self.stalls, stopped = np.inf, 0, False
        for _ in progress(range(options.max_iter), "epoch", shown=options.verbose):
            before, self.scalars[steps.LOSS] = self.scalars[steps.SEEN], 0
            windows = map(self.windows.read, self.windows.indices())
            for window in read_ahead(windows, self.rows.count > self.windows.size):
                if self.auto and (not self.checkpoints or self.scalars[steps.SEEN] >= 2 * self.checkpoints[-1][0]):
                    self._checkpoint()
                self._step(window)
            mean_loss = self.scalars[steps.LOSS] / (self.scalars[steps.SEEN] - before)
            objective = mean_loss + self._penalty(self.point(averaged=False))
            self.losses.append(float(objective * self.loss_unit))
            if stopped := not math.isfinite(objective) or self._may_stop(objective):
                break
        if not self.auto and self._has_diverged():
            raise ValueError(
                f"SGD diverged by epoch {len(self.losses)}: the learning rate is too large for the scale of this data. "
                'Lower eta0, scale the columns, or leave learning_rate at "auto" and eta0 unset.'
            )
        return stopped

    @functools.cached_property
    def first_objective(self) -> float:
        return max(self._on_sample(self.start)[0], self._on_sample(0 * self.start)[0])

    def _has_diverged(self) -> bool:
        """The start may fit a small chunk by chance, so an intercept of twice the size of all y is a baseline too."""
        far = np.r_[0 * self.start[1:], 2 * math.hypot(self.memory.means[-1], self.memory.units[-1])]
        return not self._on_sample(self.point())[0] <= _DIVERGED * max(self.first_objective, self._on_sample(far)[0])

    def _checkpoint(self) -> None:
        """Note the answer so far, fit the rate to the loss's curvature there, and drop an average that lags."""
        point = self.point()
        objective, curvature = self._on_sample(point)
        self.checkpoints = [*self.checkpoints[-2:], (self.scalars[steps.SEEN], point)]
        # A small chunk is weak evidence, so it moves the curvature only a little and never restarts the average.
        trust = min(1.0, len(self.sample.y) / _TRUSTED_SAMPLE)
        change = (curvature / self.curvature) ** trust
        self.curvature *= change
        self.rule = self.rule._replace(rate=self.base_rate / self.curvature)
        if trust < 1 or not self.scalars[steps.SUM_WEIGHT]:
            return
        if change > _STALE_CURVATURE or self._on_sample(self.point(averaged=False))[0] < _STALE_AVERAGE * objective:
            self._forget_average()

    def _may_stop(self, objective: float) -> bool:
        options = self.options
        if options.tol is None:
            return False
        if self.auto and not len(self.validation):
            settled, epoch = self._has_settled(options.tol), len(self.losses)
            # Trying only at epochs 8, 16, 32 and so on keeps the Newton steps' cost low.
            due = settled or (epoch >= 8 and epoch.bit_count() == 1)
            due |= self.solvable and epoch == options.n_iter_no_change
            stepped, exact = self._try_newton_step(options.tol) if due else (False, False)
            return exact or (settled and not stepped)
        score = -self._validation_score() if len(self.validation) else objective
        self.stalls, self.best = self.stalls + 1 if score > self.best - options.tol else 0, min(self.best, score)
        # The divisor of 5 and the least rate of 1e-6 are scikit-learn's.
        if self.stalls >= options.n_iter_no_change and options.learning_rate == "adaptive" and self.rule.rate > 1e-6:
            self.rule, self.stalls = self.rule._replace(rate=self.rule.rate / 5), 0
        return self.stalls >= options.n_iter_no_change

    def _has_settled(self, tol: float) -> bool:
        """Tell whether the answer has moved, over the latter half of the run, by less than `tol` of the objective."""
        seen, sample = self.scalars[steps.SEEN], self.sample
        earlier = [point for then, point in self.checkpoints if 0 < then <= seen / 2]
        enough = np.clip(_PATIENT_ROWS, self.rows.count, _PATIENT_EPOCHS * self.rows.count)
        if not earlier or seen < self.options.n_iter_no_change * min(_PATIENCE * self.trace, enough):
            return False
        point = self.point()
        move, (objective, curvature) = point - earlier[-1], self._on_sample(point)
        shift = float((sample.weights * np.square(fitted_values(sample.X, move))).sum())
        return curvature * shift / 2 <= tol * max(objective, tol * tol * self.first_objective)

    def _try_newton_step(self, tol: float) -> tuple[bool, bool]:
        """Take a Newton step found on one sample, if another confirms it. Return whether it did, and was exact.

        Where columns are correlated, gradient steps can be so slow that the run looks converged.
        """
        point, sample = self.point(), self.sample if self.whole else self._take_sample(self.rng)
        (objective, curvature), (_, _, slopes) = self._on_sample(point), self._errors(sample, point)
        nearby = Quadratic(sample.X, sample.weights, curvature, self.l2, self.options.centered)
        gradient = nearby.gradient_from(slopes, self.l2 * point[:-1] + self.l1 * np.sign(point[:-1]))
        step, finished = nearby.step(gradient, whole=self.whole)
        point, exact = point - step, self.solvable and finished
        chance = _CHANCE_GAIN / len(self.sample.y) if len(self.sample.y) < self.nobs else 0.0
        worthwhile = (tol + chance) * max(objective, tol * tol * self.first_objective)
        if not objective - self._on_sample(point)[0] > (0 if exact else worthwhile):
            return False, exact
        self.state[steps.COEF], self.scalars[steps.INTERCEPT] = point[:-1], point[-1]
        self._forget_average()
        self.checkpoints = [(self.scalars[steps.SEEN], point)]
        return True, exact

    def _forget_average(self) -> None:
        self.state[[steps.COEF_SUM, steps.GRADIENT_SUM]] = self.scalars[[steps.INTERCEPT_SUM, steps.SUM_WEIGHT]] = 0

    def _validation_score(self) -> float:
        """Return R² on the rows held out."""
        point, parts = self.point(), []
        for chosen in np.array_split(self.validation, math.ceil(len(self.validation) / self.windows.size)):
            window = self.windows.read(chosen)
            parts.append((window.y, window.weights, fitted_values(self._as_matrix(window), point)))
        y, weights, fitted = map(np.concatenate, zip(*parts, strict=True))
        error, spread = root_mean_squares(np.c_[y - fitted, y - np.average(y, weights=weights)], weights)
        return float(share_explained(error, np.asarray(spread or 1.0)))

    def _in_own_units(self, point: Array) -> Array:
        standard, live = self.standard, self.standard.inverse > 0
        coef = in_own_units(point[:-1] * live, 1 / np.where(live, standard.inverse, 1), standard.y_unit)
        return np.append(coef, standard.y_mean + point[-1] * standard.y_unit - np.sum(coef * standard.means))

    def finish(self) -> tuple[Array, Memory]:
        """Return the answer, with the intercept last, and the memory for a later call."""
        point, total = self.point(), self.scalars[steps.SUM_WEIGHT]
        gradient = self.state[steps.GRADIENT_SUM] / (total or 1)
        memory = self.memory._replace(
            iterate=self._in_own_units(self.point(averaged=False)),
            average=self._in_own_units(point),
            gradient=np.r_[divide_or_zero(gradient, self.per_loss), 0],
            average_weight=float(total),
            curvature=self.curvature,
            seen=float(self.scalars[steps.SEEN]),
        )
        if self.auto and total and self.options.l1:
            # An average is never exactly zero, so a soft threshold at the average gradient chooses the zeros.
            point[:-1][np.abs(point[:-1] * self.curvature + gradient) <= self.l1] = 0
        answer = self._in_own_units(point)
        # Undo the cap: such a coefficient varies as 1 / its penalty.
        if self.auto and (stiff := self.l2 == _STIFF).any():
            true = quotient([point[:-1], _STIFF, self.standard.inverse, self.standard.y_unit], self.l2_factors)
            answer[:-1][stiff] = true[stiff]
        return answer, memory


def _aligned_zeros(rows: int, columns: int) -> Array:
    """Start on a cache line: a vector that straddles two costs double."""
    memory = np.zeros(rows * columns + _LINE)
    start = -memory.ctypes.data % steps.CACHE_LINE // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)
