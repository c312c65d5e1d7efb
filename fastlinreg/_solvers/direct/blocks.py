"""Very many targets, a block at a time.

A block is a problem of its own, wide enough that factoring X again is a small part of its cost. So memory is bounded,
a block's later passes find it in the cache, and threads can share the work however few the rows are.
"""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order, one_thread, thread_count

_OF_TARGETS = ("projections", "y_means", "y_rms", "residual_rms", "y_spreads")


def blocks_of(rows: Rows) -> list[slice]:
    least = max(crossovers.LEAST_BLOCK_TARGETS, crossovers.BLOCK_TARGETS_PER_ORDER * min(rows.X.shape))
    count = rows.targets // max(least, min(crossovers.BLOCK_VALUES // rows.count, crossovers.MOST_BLOCK_TARGETS)) or 1
    return [slice(*ends) for ends in itertools.pairwise(rows.targets * k // count for k in range(count + 1))]


def solve_in_blocks(rows: Rows, solve: Callable[[Rows, slice], Solution]) -> Solution | None:
    """Return None if blocks would gain nothing, or if they disagree about X, as where y has a say in the rank."""
    blocks, (order, length) = blocks_of(rows), sorted(rows.X.shape)
    brief = length * kernels.moments_cost(order, blocks[0].stop) < crossovers.MOST_POOL_BLOCK_WORK
    count, on_pool = len(blocks), brief or len(blocks) >= 2 * thread_count()
    if count == 1 or (rows.features > rows.count and not brief):  # the dual form's passes do not read y
        return None

    def run(number: int) -> Solution:
        with one_thread() if on_pool else contextlib.nullcontext():
            return solve(rows.for_targets(blocks[number]), blocks[number])

    try:
        parts = map_in_order(run, count, in_parallel=on_pool)
    except ValueError:
        rows.refuse_bad_values()  # by its place in the whole of y
        raise
    return _joined(parts)


def _joined(parts: list[Solution]) -> Solution | None:
    """The evidence is that of the least exact block: one with float32 moments, if any, and the least `rcond`."""
    worst = min(parts, key=lambda part: (not part.single, part.rcond, -len(part.method)))
    record, moments = None, None
    if all(part.record is not None for part in parts):
        tolerance = kernels.FLOAT32_TOLERANCE if worst.single else kernels.FACTOR_ACCURACY
        if (record := _joined_factor([part.factor for part in parts], tolerance)) is None:
            return None
    if all(part.moments is not None for part in parts):
        moments = kernels.join_targets(
            [part.moments for part in parts], worst.coef.shape[1], [len(p.coef) for p in parts]
        )
    coef, intercept, rss = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("coef", "intercept", "rss")
    )
    may_round = all(part.may_round for part in parts)
    return replace(worst, coef=coef, intercept=intercept, rss=rss, record=record, may_round=may_round, moments=moments)


def _joined_factor(factors: list[Factor], tolerance: float) -> Factor | None:
    first = factors[0]
    if any(
        not np.array_equal(f.basis, first.basis) or (f.constant is None) != (first.constant is None) for f in factors
    ):
        return None
    limits = tolerance * np.abs(first.root).max(axis=0, initial=0)
    if not all(np.array_equal(f.root, first.root) or (np.abs(f.root - first.root) <= limits).all() for f in factors):
        return None
    names = [name for name in _OF_TARGETS if getattr(first, name) is not None]
    joined: dict[str, Any] = {name: np.concatenate([getattr(factor, name) for factor in factors]) for name in names}
    return first._replace(**joined)
