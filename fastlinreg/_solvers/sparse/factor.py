"""A sparse factor that grows only as far as it pays, and conjugate gradients on the core that it leaves.

Trees, bands and meshes have a small factor, and stall CG. Well-connected graphs have a dense factor, and suit CG.
So unknowns are eliminated while that makes a step of CG cheaper, and CG is tried on the core. Each time it fails, the
elimination goes further, and CG's budget grows with the work spent on that. Fill may only have made the steps dearer,
so the earlier cores are tried again too. The total is then a small multiple of what the better method needs.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.sparse.conjugate import conjugate_gradients
from fastlinreg._types import Array

_ESCALATION = 4  # A round of elimination may multiply the work spent by this.
_MOST_FILL = 24  # The factor and the core may hold about this many times the matrix's entries,
_FREE_ENTRIES = 2e7  # and this many more.
_LEAST_STEPS = 12  # CG is not tried with a smaller budget.
_MOST_STEPS = 100_000  # Once the factor can grow no further, CG's budget grows to this.


class Core(NamedTuple):
    """The Schur complement that the first `depth` eliminations leave."""

    matrix: kernels.SymmetricMatrix
    floors: Array  # an unknown whose pivot is not above this is held at zero
    depth: int


class PartialFactor:
    def __init__(self, matrix: kernels.SymmetricMatrix, floors: Array) -> None:
        self.eliminations: list[kernels.Elimination] = []
        self.core = Core(matrix, floors, 0)  # the deepest
        self.candidates: list[Core] = []  # for CG, with the deepest first
        self.first_cost = matrix.step_cost
        self.room = _MOST_FILL * matrix.step_cost + _FREE_ENTRIES
        self.spent = crossovers.FIRST_ELIMINATION_STEPS * matrix.step_cost
        self.steps = 0  # of CG, in all the solves so far
        self.is_exhausted = False
        self._eliminate(self.spent, crossovers.FIRST_GROWTH)

    def solve(self, sides: Array, limits: Array, budget: float | None = None) -> tuple[Array, bool]:
        """Return the solution, and whether CG converged within that work. If not, it may still have done some good."""
        budget, solution = budget or crossovers.ITERATION_WORK * self.spent, np.zeros(sides.shape)
        between = len(self.candidates) - 2
        for place, core in enumerate(self.candidates):
            cost = core.matrix.step_cost * (1 + sides.shape[1] / crossovers.SIDES_PER_STEP_COST)
            # The deepest core and the cheapest get the whole budget, and those between them share one.
            most_steps = int(budget / cost / (between if 0 < place <= between else 1))
            if most_steps >= _LEAST_STEPS or not core.matrix.size:
                solution, converged = self._substitute(core, sides, limits, most_steps)
                if converged:
                    self.candidates = [core]
                    return solution, True
        return solution, False

    def try_harder(self) -> bool:
        """Eliminate more, or else only raise CG's budget. Return False if neither can help."""
        if self._can_grow():
            self._eliminate((_ESCALATION - 1) * self.spent, crossovers.LATER_GROWTH)
            return True
        cheapest = self.candidates[-1].matrix.step_cost
        self.is_exhausted = crossovers.ITERATION_WORK * self.spent > _MOST_STEPS * cheapest
        if not self.is_exhausted:
            self.spent *= _ESCALATION
        return not self.is_exhausted

    def grow(self, work: float) -> None:
        """Eliminate until about that much work has been spent in all, or a share of it if the core is filling in."""
        while self._can_grow():
            is_filling = self.core.matrix.step_cost > crossovers.MOST_MESH_GROWTH * self.first_cost
            if (left := work * (crossovers.FILLING_WORK_SHARE if is_filling else 1) - self.spent) <= 0:
                break
            self._eliminate(left, crossovers.LATER_GROWTH)

    def _can_grow(self) -> bool:
        return self.core.matrix.size > 0 and self.core.matrix.entries < self.room

    def _eliminate(self, work: float, growth: float) -> None:
        goal, least_cost = self.spent + work, math.inf
        while self.spent < goal and self._can_grow() and self.core.matrix.step_cost <= growth * least_cost:
            matrix, floors, depth = self.core
            # Each call copies the core, so it must be allowed enough work to repay that.
            brief = max(crossovers.BRIEF_ELIMINATION_WORK, crossovers.FIRST_ELIMINATION_STEPS * matrix.step_cost)
            allowed = min(goal - self.spent, brief)
            done, matrix, work, least_cost = kernels.eliminate(matrix, floors, allowed, growth, least_cost)
            self.eliminations.append(done)
            self.core = Core(matrix, floors[done.left], depth + 1)
            self.spent, self.room = self.spent + work, self.room - done.entries
        # A deeper core is better conditioned, so an earlier one is worth keeping only if it is cheaper.
        cheaper = [core for core in self.candidates if core.matrix.step_cost < self.core.matrix.step_cost]
        self.candidates = [self.core, *cheaper]

    def _substitute(self, core: Core, sides: Array, limits: Array, most_steps: int) -> tuple[Array, bool]:
        def times(directions: Array) -> Array:
            self.steps += 1
            return core.matrix.times(directions)

        eliminations, tables = self.eliminations[: core.depth], [sides.copy()]
        for done in eliminations:
            tables.append(done.forward(tables[-1]))
        diagonal = np.where(core.matrix.diagonal > core.floors, core.matrix.diagonal, 0)
        solution, converged = conjugate_gradients(times, diagonal, tables.pop(), limits, most_steps)
        for done in reversed(eliminations):
            solution = done.back(tables.pop(), solution)
        return solution, converged
