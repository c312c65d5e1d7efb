"""Which way least squares or ridge is solved. Plain arrays that are small enough never get here: the kernels take
them in one call (`kernels.solve_small`).
"""

import enum
from typing import Any, NamedTuple

from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import SQUARES_HELD
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.memory import PHYSICAL_BYTES

# For sparse X. Least squares stays direct for longer, as it then has its rank and its factor, and CG would
# need further solves for the null space. See docs/solvers.md.
_MOST_DIRECT_RIDGE_FEATURES = 1000
_MOST_DIRECT_OLS_FEATURES = 4000
_MOST_DUAL_WORK = 1e10  # rows^2 x features


class Route(enum.Enum):
    PRIMAL = enum.auto()  # through X'X, from rows or from their tally
    DUAL = enum.auto()  # through XX'
    WIDE_TALLY = enum.auto()  # the dual form, on the root of a tally of few rows
    ITERATIVE = enum.auto()


class Method(NamedTuple):
    """What the user asked for."""

    name: Any = "auto"
    tol: float | None = None
    max_iter: int | None = None


def choose_route(rows: Rows, method: str, *, penalised: bool) -> Route:
    if not rows.in_memory:
        if method not in ("auto", "direct"):
            raise ValueError(f'solver={method!r} needs the rows in memory. With Dask, pass solver="auto".')
        wide = not penalised and rows.features > max(rows.count, kernels.SMALL_FEATURES)
        return Route.WIDE_TALLY if wide else Route.PRIMAL
    if method != "direct" and rows.features and (method != "auto" or needs_iteration(rows, penalised=penalised)):
        return Route.ITERATIVE
    return Route.DUAL if is_wide(rows) else Route.PRIMAL


def is_wide(rows: Rows) -> bool:
    return rows.in_memory and rows.features > rows.count


def needs_iteration(rows: Rows, *, penalised: bool) -> bool:
    if isinstance(rows.X, OperatorMatrix):
        return True
    if rows.sparse is not None:
        if rows.features > rows.count:
            return rows.count**2 * rows.features > _MOST_DUAL_WORK
        return rows.features > (_MOST_DIRECT_RIDGE_FEATURES if penalised else _MOST_DIRECT_OLS_FEATURES)
    # Hundreds of passes over a dense X far larger than memory should be asked for, so that one is refused.
    too_large = 8 * SQUARES_HELD * min(rows.X.shape) ** 2 > PHYSICAL_BYTES
    return too_large and rows.count * rows.features < PHYSICAL_BYTES
