"""Running the kernel over the problems of a stack."""

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import reduce_rows
from fastlinreg._passes.stack import Stack
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.many.batch import Batch, Deferred, cost_of, is_large
from fastlinreg._types import Array


def run_stack(batch: Batch, stack: Stack) -> Deferred | None:
    deferred = Deferred(stack.problem, stack.name_of)
    if is_large(stack.rows, stack.features, stack.targets):
        batch.results.rank.fill(kernels.Unfinished.DEFERRED)
        return deferred
    arrays = (array for array in (stack.X, stack.y, stack.weights) if array is not None)
    in_place = all(kernels.reads_in_place(array[0]) for array in arrays)

    def run(start: int, stop: int) -> list[int]:
        parts = slices(start, stop, stack.rows * stack.features, whole=in_place, least=8)  # 8 fill any vector
        return [batch.kernel.solve_stack(*stack.read(part), part.start) for part in parts]

    cost = cost_of(stack.rows, stack.features, stack.targets)
    deferred_counts: list[int] = reduce_rows(stack.count, cost, run, list.extend, least_rows=1)
    return deferred if any(deferred_counts) else None


def singular_values_of(stack: Stack) -> Array:
    values = np.empty((stack.count, min(stack.rows, stack.features)))
    parts = list(slices(0, stack.count, 8 * stack.rows * stack.features, least=1))  # 8 tasks to a usual slice

    def run(task: int) -> None:
        values[parts[task]] = np.linalg.svdvals(stack.read(parts[task])[0].astype(np.float64))

    if parts:
        map_in_order(run, len(parts), in_parallel=stack.rows * stack.features <= crossovers.UNTHREADED_SVD_VALUES)
    return values
