"""A fit for each problem of a stack."""

from fastlinreg._api.batch import fill, with_each_targets_rows
from fastlinreg._passes.stack import Stack
from fastlinreg._results.many import StackedFit
from fastlinreg._solvers.many.batch import BatchOptions, Results, new_table
from fastlinreg._solvers.many.stack import run_stack


def fit_stack(stack: Stack, options: BatchOptions) -> StackedFit:
    return with_each_targets_rows(stack, options, _fit_targets)


def _fit_targets(stack: Stack, options: BatchOptions) -> StackedFit:
    table = solve_stack(stack, options)
    fit = StackedFit(table, stack.leading, stack.one_target, options.centered)
    return fit._in_float32() if table.may_round else fit


def solve_stack(stack: Stack, options: BatchOptions) -> Results:
    table = new_table(stack.count, stack.features, stack.targets, options, single=stack.X.dtype.char == "f")
    if stack.count:
        fill(table, options, stack.precision, lambda batch: run_stack(batch, stack))
    if stack.count and not table.nobs[0] and not table.nobs.any():
        stack.problem(0).refuse_no_weight()
    return table
