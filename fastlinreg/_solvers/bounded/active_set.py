"""Running the compiled active-set method (see src_cython/linalg/active_set.pxi)."""

from functools import partial

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import lender, run_interruptibly
from fastlinreg._solvers.bounded.limits import Limits
from fastlinreg._solvers.direct.reduced import Reduced
from fastlinreg._types import Array


def by_active_sets(
    reduced: Reduced, limits: Limits, free: Solution | None = None, basis: Array | None = None
) -> tuple[Array, Array]:
    """Return each target's coefficients and intercept.

    The unconstrained answer, `free`, stands where it meets the limits. A is triangular in the columns of `basis`.
    """
    (rows, features), targets = reduced.A.shape, len(reduced.b)
    coef, intercept = np.empty((targets, features)), np.empty(targets)
    coef[:], intercept[:] = (np.nan, np.nan) if free is None else (free.coef, free.intercept)
    order, halted = np.arange(features), np.zeros(1, np.uint8)
    if basis is not None:
        order = basis if len(basis) == features else np.concatenate([basis, np.delete(order, basis)])
    run = partial(kernels.solve_bounded, reduced, order, limits, coef, intercept, halted, lender)
    if targets * rows * features**2 <= crossovers.BRIEF_NNLS_WORK:
        run()
    else:
        run_interruptibly(run, partial(halted.fill, 1))
    return coef, intercept
