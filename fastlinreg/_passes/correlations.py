"""The moments in standard units, for the solvers that start from a Gram matrix."""

from typing import NamedTuple

from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.rows import Rows
from fastlinreg._types import Array


class Correlations(NamedTuple):
    """A column's unit is its weighted root mean square about its mean (about zero, without an intercept).

    A constant column has a unit of zero, and zero correlations.
    """

    gram: Array  # (features, features)
    cross: Array  # (targets, features)
    x_means: Array
    x_units: Array
    y_means: Array
    y_units: Array
    nobs: int
    weight_sum: float


def correlations(rows: Rows, *, centered: bool) -> Correlations:
    arrays = rows.plain_arrays()
    small = arrays and kernels.solve_small(*arrays, 0.0, centered, True)
    return Correlations(*small or Passes(rows, centered=centered).summarize())
