"""What the solves return that give less evidence than the kernels' `Solution`."""

from typing import Any, NamedTuple

from fastlinreg._types import Array

OVERFLOW_MESSAGE = "The coefficients are out of float64's range. Rescale X or y, so that their units are closer."


class Iterated(NamedTuple):
    """Of an iterative solve. In float64, with a leading axis for the targets unless y was a vector."""

    coef: Array
    intercept: Any
    rss: Any
    n_iter: Any
    method: str
    nobs: int
    may_round: bool


class Answer(NamedTuple):
    """Of a solve that gives no further evidence. In float64, with a leading axis for the targets."""

    coef: Array
    intercept: Array
    method: str
    nobs: int
