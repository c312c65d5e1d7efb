"""The elastic net for wide or sparse X, by working sets.

Each round admits the columns whose gradients are largest, solves on them for as many alphas as they are
likely to serve, and then checks every other column at all of those alphas in one pass over X. An answer
stands only if no column outside wants to enter, so the working set's duality gap is the true one.

A target's solve is a generator that yields at each pass, so that many targets can share one.
"""

from collections.abc import Generator, Sequence
from contextlib import nullcontext

import numpy as np

from fastlinreg._runtime.pool import map_in_order, one_thread
from fastlinreg._solvers.compiled import compiled
from fastlinreg._solvers.lasso.columns import Columns
from fastlinreg._solvers.lasso.doubt import EVIDENCE, SWEEPS
from fastlinreg._solvers.lasso.engine import Path, Settings, in_standard_units
from fastlinreg._solvers.lasso.halt import Halt
from fastlinreg._solvers.lasso.optimality import LOOSE
from fastlinreg._solvers.lasso.working_set import WorkingSet
from fastlinreg._solvers.units import ALPHA_RANGE_MESSAGE, LEAST_ALPHA, MOST_ALPHA, in_own_units
from fastlinreg._types import Array

# Yields residuals, is sent their (features, residuals) products with X, and returns a T.
type Steps[T] = Generator[Array, Array, T]

# Set on the wide and sparse cases of benchmarks/suite/lasso.py.
# Passes cost more with more features, so a round's fewest candidates grow with them, between these limits.
_FEATURES_PER_CANDIDATE, _LEAST_CANDIDATES, _MANY_CANDIDATES = 64, 100, 300
_CANDIDATES_PER_ACTIVE, _CANDIDATES_PER_ACTIVE_ON_PATH = 1.5, 0.7  # so that the set grows with the support
_PATH_REACH = 0.8  # a round goes down to this times the alpha at which the best column left out would enter
_WARM_REACH = 0.55  # likewise, on the way to a distant alpha
_MARGIN = 0.9  # a column that scores below this times the last alpha is no candidate
_MOST_ALPHAS_CHECKED = 100  # in one pass, which holds a residual and a gradient for each
_MOST_TARGETS, _MOST_SHARED_VALUES = 32, 1 << 25  # that share a pass, and that they may hold: 256 MiB
_LEAST_PATH = 4  # more alphas than this share the cost of a Gram matrix

_WARM_STEP = 0.9  # a warm start's alpha is at most this times the last, so that each makes progress
_CHEAP_PASS = 8  # with fewer features than this times the working set's, a pass is cheap beside a solve
_STRAIGHT = 1e-13  # in standard units: a point this near the line between its neighbours is on it, but for rounding
_HUGE = float(np.finfo(float).max)  # caps an alpha, since an infinite score marks an unpenalised column
_NO_SLOTS = np.empty(0, np.int64)


@compiled
def _score(products: Array, to_score: Array, alphas: Array, outside: Array, positive: bool, scores: Array) -> int:
    """Return how many of the alphas, from the first, no outside column violates.

    A column's score is the alpha below which it would enter. It is the larger of two estimates: from the
    gradient at the first violated alpha, and from that at the last alpha.
    """
    valid, last = len(alphas), len(alphas) - 1
    for j in range(len(to_score)):
        if outside[j]:
            for a in range(valid):
                if (products[j, a] if positive else abs(products[j, a])) * to_score[j] > alphas[a]:
                    valid = a
                    break
    at = min(valid, last)
    for j in range(len(to_score)):
        now = products[j, at] if positive else abs(products[j, at])
        later = (products[j, last] if positive else abs(products[j, last])) * to_score[j]
        scores[j] = np.inf if to_score[j] == np.inf else max(now * to_score[j], later)
    return valid


def _bends(path: Array, alphas: Array) -> Array:
    """Mark the path's ends, and each point that is off the line between its neighbours."""
    bends = np.ones(len(alphas), bool)
    if len(alphas) > 2:
        share = (alphas[1:-1] - alphas[:-2]) / (alphas[2:] - alphas[:-2])
        off_line = path[1:-1] - path[:-2] - share[:, None] * (path[2:] - path[:-2])
        bends[1:-1] = ~(np.abs(off_line).sum(axis=1) <= _STRAIGHT)
    return bends


def targets_at_once(columns: Columns, alphas: int) -> int:
    """Each holds its working set's columns, with room to grow, and a gradient for each alpha that it checks."""
    held = 4 * _MANY_CANDIDATES * columns.count + columns.features * (4 + min(alphas, _MOST_ALPHAS_CHECKED))
    return max(1, min(_MOST_TARGETS, _MOST_SHARED_VALUES // held))


def run_together[T](columns: Columns, solves: Sequence[Steps[T]]) -> list[T]:
    """Take each to its end, with one pass over X for each round."""
    results: dict[int, T] = {}
    replies: dict[int, Array | None] = dict.fromkeys(range(len(solves)))

    def advance(task: int) -> Array | None:
        reply = replies[number := numbers[task]]
        try:
            with np.errstate(all="ignore"), one_thread() if len(replies) > 1 else nullcontext():
                return next(solves[number]) if reply is None else solves[number].send(reply)
        except StopIteration as end:
            results[number] = end.value
            return None

    with Halt.guarding(advance) as guarded:
        while True:
            numbers = list(replies)
            found = zip(numbers, map_in_order(guarded, len(numbers)), strict=True)
            if not (asked := {number: residuals for number, residuals in found if residuals is not None}):
                return [results[number] for number in range(len(solves))]
            products, first = columns.correlate(np.concatenate(list(asked.values()))), 0
            replies = {}
            for number, residuals in asked.items():
                replies[number] = np.ascontiguousarray(products[:, first : first + len(residuals)])
                first += len(residuals)


class WidePath:
    """One target."""

    method = "working-set-descent"

    def __init__(self, columns: Columns, target: int, settings: Settings, units: Array | None) -> None:
        """`units` are every column's, and are needed only to standardize."""
        self.columns, self.settings, self.y_mean = columns, settings, columns.y_means[target]
        self.set = WorkingSet(columns, target, settings)
        self.y_unit = self.set.y_unit
        l1 = np.full(columns.features, settings.l1_ratio) * (1 if settings.factors is None else settings.factors)
        self.to_score = self.set.y_unit / l1  # multiplies a column's product with the residual
        if units is not None:
            self.to_score = np.where(units > 0, self.to_score / units, 0)
        self.outside, self.scores = np.ones(columns.features, bool), np.empty(columns.features)
        self.alpha = np.inf  # the last one solved

    def greatest_alpha(self) -> float:
        """Return the least alpha at which every penalised coefficient is zero, to start a grid of alphas."""
        if not LEAST_ALPHA < run_together(self.columns, [self._first_entry()])[0] < MOST_ALPHA:
            may_enter = self.outside & (self.to_score > 0)
            products = self.columns.correlate(self.set.residuals(self.set.coef[None]))[may_enter]
            if (products > 0 if self.settings.positive else products).any():
                raise ValueError(ALPHA_RANGE_MESSAGE)
        return self.alpha

    def _first_entry(self) -> Steps[float]:
        if self.alpha == np.inf:
            self._enter(np.flatnonzero((self.to_score == np.inf) & self.outside & (self.settings.l1_ratio > 0)))
            if len(self.set.features) and self.settings.l1_ratio > 0:
                self.set.solve(np.ones(1), np.zeros(1))
            yield from self._check(self.set.coef[None], np.array([np.inf]))
            self.alpha = min(float(self.scores.max(initial=0, where=self.outside)), _HUGE)
        return self.alpha

    def count_entering(self, alpha: float) -> int:
        """Return how many columns would enter at that alpha, if none had yet."""
        run_together(self.columns, [self._first_entry()])
        return int(np.count_nonzero(self.scores > alpha))

    def steps(self, alphas: Array, start: Array | None) -> Steps[Path]:
        active, done = self.set, 0
        active.on_path = len(alphas) > _LEAST_PATH
        coef, intercept = np.zeros((len(alphas), self.columns.features)), np.empty(len(alphas))
        evidence = np.zeros((len(alphas), len(EVIDENCE)))
        self._enter(np.flatnonzero((self.to_score == np.inf) & self.outside))  # no l1 penalty
        if start is None:
            yield from self._first_entry()
        else:
            self._enter(np.flatnonzero((start != 0) & self.outside))
            active.coef[:] = in_standard_units(start[active.features], active.gathered.units, active.y_unit)
            yield from self._check(active.coef[None], alphas[:1])
            self.alpha = alphas[0]

        while done < len(alphas):
            threshold = self._admit_candidates(alphas[-1] * _MARGIN, may_evict=self.alpha != alphas[done])
            warm_alpha = min(threshold * _WARM_REACH, self.alpha * _WARM_STEP)
            # Where a pass is cheap beside a solve, a rough solve first shows which columns are still missing.
            rough_first = not active.on_path and len(self.scores) < _CHEAP_PASS * len(active.features)
            if alphas[done] < (self.alpha if rough_first else warm_alpha):
                warm_alpha = max(warm_alpha, alphas[done])
                rough = active.solve(np.array([warm_alpha]), np.array([LOOSE]))[0]
                yield from self._check(rough, np.array([warm_alpha]))
                self.alpha = warm_alpha
                continue
            batch = alphas[done : done + _MOST_ALPHAS_CHECKED]
            batch = batch[: max(1, np.count_nonzero(batch >= threshold * _PATH_REACH))]
            path, found = active.solve(batch, np.full(len(batch), self.settings.tol))
            found[0, SWEEPS] = max(found[0, SWEEPS], evidence[done, SWEEPS])
            evidence[done : done + len(batch)] = found
            valid = yield from self._check(path, batch)
            accepted = in_own_units(path[:valid], active.gathered.units, active.y_unit)
            coef[done : done + valid, active.features] = accepted
            intercept[done : done + valid] = self.y_mean - np.vecdot(accepted, active.gathered.means)
            last = min(valid, len(batch) - 1)
            active.coef[:], self.alpha, done = path[last], batch[last], done + valid
        return Path(coef, intercept, evidence, active.y_unit)

    def _check(self, path: Array, alphas: Array) -> Steps[int]:
        """Score every column, and return at how many of the alphas, from the first, the answer is optimal."""
        # Where the path is straight, so is each gradient, and it need be checked only at the ends.
        checked = np.flatnonzero(_bends(path, alphas))
        products = yield self.set.residuals(path[checked])
        valid = _score(products, self.to_score, alphas[checked], self.outside, self.settings.positive, self.scores)
        return int(checked[valid - 1]) + 1 if valid else 0

    def _admit_candidates(self, floor: float, *, may_evict: bool) -> float:
        """Bring in the best-scoring columns, and return the best score left out.

        Nothing leaves while an alpha is being retried, so its rounds must end.
        """
        active, scores = self.set, self.scores
        support = np.count_nonzero(active.coef)
        least = min(max(_LEAST_CANDIDATES, len(scores) // _FEATURES_PER_CANDIDATE), _MANY_CANDIDATES)
        share = _CANDIDATES_PER_ACTIVE_ON_PATH if active.on_path else _CANDIDATES_PER_ACTIVE
        wanted = support + max(least, int(share * support))
        threshold = floor
        if wanted < len(scores):
            threshold = max(floor, float(np.partition(scores, -wanted - 1)[-wanted - 1]))
        newcomers = np.flatnonzero((scores > threshold) & self.outside)
        if not len(newcomers) and not may_evict:  # the violators tie with, or rank below, columns already in
            newcomers = np.flatnonzero((scores > self.alpha) & self.outside)[:wanted]
        idle = active.idle_slots() if may_evict else _NO_SLOTS
        idle = idle[scores[active.features[idle]] < min(threshold, _HUGE)]
        self._enter(newcomers, idle)
        return float(scores.max(initial=0, where=self.outside))

    def _enter(self, features: Array, free_slots: Array = _NO_SLOTS) -> None:
        if len(features):
            self.outside[self.set.features[free_slots[: len(features)]]] = True
            self.outside[features] = False
            self.set.admit(features, free_slots)
