"""What a solve returns."""

from typing import Any, NamedTuple

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._types import Array

OVERFLOW_MESSAGE = "The coefficients are out of float64's range. Rescale X or y, so that their units are closer."


class Factor(NamedTuple):
    """What a fit keeps in place of the data. Sums are divided by the weight sum, so that none overflows.

    Without an intercept the means are zero. The dual form never makes a root of X'X, so there `root`,
    `basis` and `projections` are empty.
    """

    root: Array  # (rank, features): root' root is X's weighted covariance, plus alpha / weight_sum
    basis: Array  # the columns in which `root` is upper triangular
    projections: Array  # (targets, rank): root @ coef, free of that product's cancellation
    x_means: Array
    y_means: Array
    y_rms: Array  # about the mean
    residual_rms: Array
    weight_sum: float
    log_weight: float  # the sum of the logarithms of the non-zero weights
    centered: bool
    dual_root: Array | None = None  # if asked for: a small matrix with the singular values that `root` would have
    # With no intercept, if X spans a constant: a column of ones in the coordinates of `projections`, and y's spreads
    # about its means.
    constant: Array | None = None
    y_spreads: Array | None = None
    precision: float = DOUBLE_EPSILON  # to which the dependencies among the columns hold


class Solution(NamedTuple):
    """In float64, with a leading axis for the targets unless y was a vector."""

    coef: Array
    intercept: Array | float
    rss: Array | float
    method: str
    rank: int
    rcond: float
    nobs: int
    record: Factor | Array | None  # see `as_factor`
    may_round: bool  # float32 coefficients would predict as well
    moments: Array | None = None  # that pass's result, if it was asked for and needed no rescaling

    @property
    def factor(self) -> Factor:
        return as_factor(self.record)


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


def as_factor(record: Factor | Array | None) -> Factor:
    """The kernels return a factor as one flat array or a plain tuple, which is unpacked only if someone asks."""
    assert record is not None, "this solve was not asked to keep its factor"
    if isinstance(record, Factor):
        return record
    return Factor(*record if isinstance(record, tuple) else kernels.unpack_record(record))
