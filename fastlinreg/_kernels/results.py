"""What the kernels hand back. They fill these in by name."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlinreg._types import Array


class Moments(NamedTuple):
    """The result of a moments pass over [X y], as windows on it."""

    nobs: int
    weight: float
    means: Array
    squares: Array  # about the means
    cross: Array  # (width, features), strictly lower

    def gram(self) -> Array:
        """Return the features' cross-products as a new symmetric matrix."""
        features = self.cross.shape[1]
        gram = np.asarray(self.cross[:features] + self.cross[:features].T)
        np.fill_diagonal(gram, self.squares[:features])
        return gram


class Correlations(NamedTuple):
    """The moments in standard units. A constant column has a unit of zero, and zero correlations.

    A column's unit is its weighted root mean square about its mean (about zero, without an intercept).
    """

    gram: Array  # (features, features)
    cross: Array  # (targets, features)
    x_means: Array
    x_units: Array
    y_means: Array
    y_units: Array
    nobs: int
    weight_sum: float
    single_rounding: float = 0.0  # the error of a correlation, if they were summed in float32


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
    precision: float = sys.float_info.epsilon  # to which the dependencies among the columns hold

    def unpack(self) -> Factor:
        return self


class Record(Protocol):
    """A factor, or one flat array that holds it. A tiny fit can afford only the latter, until someone asks."""

    def unpack(self) -> Factor: ...


@dataclass(slots=True)
class Solution:
    """Of a direct solve. In float64, with a leading axis for the targets unless y was a vector."""

    coef: Array
    intercept: Any
    rss: Any
    method: str
    rank: int
    rcond: float
    nobs: int
    record: Record | None
    may_round: bool  # float32 coefficients would predict as well
    moments: Array | None = None  # that pass's result, if it was asked for and needed no rescaling
    single: bool = False  # the moments were summed in float32

    @property
    def factor(self) -> Factor:
        assert self.record is not None, "this solve was not asked to keep its factor"
        return self.record.unpack()
