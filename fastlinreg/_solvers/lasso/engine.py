"""What the elastic net's drivers share: its settings, its results, and the call into descent."""

from typing import NamedTuple

import numpy as np

from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._solvers.lasso.descent import MEMBERS, STOP, descend_on_gram
from fastlinreg._solvers.lasso.doubt import EVIDENCE
from fastlinreg._solvers.lasso.factor import empty_square
from fastlinreg._solvers.lasso.halt import check_halt, set_on_halt
from fastlinreg._types import Array

_WORK_PER_ALPHA = 20  # roughly, in products with the Gram matrix; it only tells whether a call is brief
_MOST_START = 1e4  # the sum of a start's magnitudes, in standard units


def in_standard_units(start: Array, units: Array, y_unit: float) -> Array:
    """Descent updates its gradient, which keeps the rounding of every earlier point. So a huge start becomes zero."""
    coef = start * (units / y_unit)
    return coef if np.abs(coef).sum() <= _MOST_START else np.zeros(len(coef))


class Settings(NamedTuple):
    l1_ratio: float
    factors: Array | None  # of each feature's penalty
    standardize: bool
    positive: bool
    tol: float
    max_iter: int
    seed: int  # for the order of the coordinates; 0 for cyclic

    def penalties(self, features: Array | slice, units: Array, y_unit: float) -> Array:
        """Return those features' l1 and l2 at an alpha of 1, in standard units. A constant gets an infinite l1."""
        penalties, sizes = np.zeros((2, len(units))), 1.0 if self.standardize else units
        if self.l1_ratio > 0:
            penalties[0] = self.l1_ratio / y_unit / sizes
        if self.l1_ratio < 1:
            penalties[1] = (1 - self.l1_ratio) / sizes / sizes
        if self.factors is not None:
            penalties = np.where(self.factors[features] > 0, penalties * self.factors[features], 0)
        if np.count_nonzero(units) < len(units):
            penalties[:, units == 0] = np.array([[np.inf], [0]])
        return penalties


class Path(NamedTuple):
    """One target's answers, in the caller's units, with a leading axis for the alphas."""

    coef: Array
    intercept: Array
    evidence: Array  # see `doubt`; the gap is in standard units
    y_unit: float


class GramDescent:
    """Runs descent on a Gram matrix, and keeps its factor between calls."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.seed = settings, np.array([settings.seed], np.uint64)
        self.status = np.zeros(2, np.int64)
        self.R, self.members = np.empty((0, 0)), np.empty(0, np.int64)

    @property
    def factored(self) -> Array:
        """The columns in the Cholesky factor. They must keep their places in the Gram matrix."""
        return self.members[: self.status[MEMBERS]]

    def run(
        self, gram: Array, correlation: Array, penalties: Array, alphas: Array, tols: Array, coef: Array
    ) -> tuple[Array, Array]:
        """Return the coefficients and the evidence at each alpha. `coef` is the start, and is left at the end."""
        size, count = len(coef), self.status[MEMBERS]
        if size > len(self.R):
            R, members = empty_square(len(gram)), np.empty(len(gram), np.int64)
            if count:
                R[:count, :count], members[:count] = self.R[:count, :count], self.factored
            self.R, self.members = R, members
        path, evidence = np.empty((len(alphas), size)), np.empty((len(alphas), len(EVIDENCE)))
        problem = (gram, correlation, penalties, alphas, tols, self.settings.max_iter, self.settings.positive)
        state = (self.seed, coef, self.R, self.members, self.status, np.empty((6, size)), np.arange(size))
        # An l2 term needs a new factor at each alpha, for size^3 / 6 multiply-adds.
        factorings = len(alphas) / 6 if self.settings.l1_ratio < 1 else 0
        if size * size * (size * (1 + factorings) + _WORK_PER_ALPHA * len(alphas)) < crossovers.BRIEF_DESCENT_WORK:
            descend_on_gram(*problem, *state, path, evidence)
        else:
            set_on_halt(self.status[STOP:])
            run_interruptibly(
                lambda: descend_on_gram(*problem, *state, path, evidence), lambda: self.status.put(STOP, 1)
            )
        check_halt()
        return path, evidence
