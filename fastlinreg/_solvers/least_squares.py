"""Least squares and ridge by whichever route suits the rows."""

from typing import Any

import numpy as np

from fastlinreg._passes.rows import Rows
from fastlinreg._solvers.direct.solve import solve_direct
from fastlinreg._solvers.krylov.solve import solve_iteratively
from fastlinreg._solvers.route import Method, Route, choose_route
from fastlinreg._solvers.solution import Iterated, Solution
from fastlinreg._types import Array

_AUTO = Method()


def solve_least_squares(
    rows: Rows,
    alphas: Array | float,
    method: Method = _AUTO,
    *,
    centered: bool,
    needs_factor: bool = False,
    keep_moments: bool = False,
) -> Solution | Iterated:
    """`alphas` is one penalty, or one for each target. The last two options are those of `solve_direct`."""
    penalised = bool(alphas if isinstance(alphas, float) else alphas[0])
    if choose_route(rows, method.name, penalised=penalised) is not Route.ITERATIVE:
        return solve_direct(rows, alphas, centered=centered, needs_factor=needs_factor, keep_moments=keep_moments)

    def directly(readable: Rows) -> tuple[Any, Any, str]:
        solution = solve_direct(readable, alphas, centered=centered)
        return solution.coef, solution.intercept, solution.method

    automatic = method.name == "auto"
    return solve_iteratively(
        rows,
        np.full(rows.targets, alphas),
        "cg" if automatic else method.name,
        centered=centered,
        tol=method.tol,
        max_iter=method.max_iter,
        directly=directly if automatic else None,
    )
