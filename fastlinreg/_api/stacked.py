"""A fit for each problem of a stack."""

from fastlinreg._api.batch import fill, with_each_targets_rows
from fastlinreg._passes.stack import Stack
from fastlinreg._results.many import StackedFit
from fastlinreg._solvers.many.batch import BatchOptions, Results, new_results
from fastlinreg._solvers.many.stack import run_stack


def fit_stack(stack: Stack, options: BatchOptions) -> StackedFit:
    return with_each_targets_rows(stack, options, _fit_targets)


def _fit_targets(stack: Stack, options: BatchOptions) -> StackedFit:
    results = solve_stack(stack, options)
    fit = StackedFit(results, stack.leading, stack.one_target, options.centered)
    return fit._in_float32() if results.may_round else fit


def solve_stack(stack: Stack, options: BatchOptions) -> Results:
    results = new_results(stack.count, stack.features, stack.targets, options, single=stack.X.dtype.char == "f")
    if stack.count:
        fill(results, options, stack.precision, lambda batch: run_stack(batch, stack))
        if not results.nobs[0] and not results.nobs.any():  # the first test usually spares reading them all
            stack.problem(0).refuse_no_weight()
    return results
