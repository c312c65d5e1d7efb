"""Turning what an in-memory fit kept into a tally, so that more rows can join it.

A fit keeps float64 numbers, and may have relied on further passes over its rows. Where those numbers
alone would not keep the promise about the factor, there is no tally.
"""

import numpy as np

from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.tally import Tally, empty_tally, with_leftover
from fastlinreg._types import Array

# Float32 moments round about 2e8 times as much as float64's, and float32's tolerance is 1e7 times as wide.
_SINGLE_HEADROOM = 25


class CannotResume(Exception):
    """The message is the reason."""


def tally_of_moments(kept: Solution, alpha: Array | float, centered: bool, x: Layout, y: Layout) -> tuple[Tally, bool]:
    """For ridge, whose factor is mixed up with the penalty.

    Also tell whether the tally is exact enough only with a penalty as great as the fit's.
    """
    assert kept.moments is not None
    kernel = kernels.Tallies(x.columns, x.columns + y.columns)
    values = kernel.of_moments(kept.moments, None)
    if kernel.headroom(kept.moments) >= (_SINGLE_HEADROOM if kept.single else 1):
        return Tally(x, y, values), False
    if kept.rank < x.columns or not kept.rcond**2 * kernels.FACTOR_ACCURACY >= DOUBLE_EPSILON:
        raise CannotResume("X was too ill-conditioned for what it kept to be exact")
    kernel.match_fit(values, kept.coef, np.full(y.columns, kept.rss), np.full(y.columns, alpha), centered)
    return Tally(x, y, values), True


def tally_of_factor(factor: Factor, rank: int, nobs: int, x: Layout, y: Layout) -> Tally:
    if len(factor.basis) < rank:
        raise CannotResume("with more columns than rows, it kept no summary of them")
    if not 0 < factor.weight_sum < np.inf:
        raise CannotResume("the sum of its weights is out of float64's range")
    root = with_leftover(np.hstack([factor.root, factor.projections.T]), factor.residual_rms)
    means, spreads = np.r_[factor.x_means, factor.y_means], np.abs(root).max(axis=0)
    if ((spreads > 0) & (np.abs(means) * (DOUBLE_EPSILON / 2 / kernels.FACTOR_ACCURACY) > spreads)).any():
        raise CannotResume("a column's mean is so large beside its spread that the rounded mean is not exact enough")
    if factor.constant is not None:  # the means are the columns' components along the ones
        ones = np.r_[factor.constant / np.linalg.norm(factor.constant), 0]
        means = np.einsum("i,ij->j", ones, root)
        root = root - np.outer(ones, means)
    scale = kernels.scale_for(np.r_[np.maximum(np.abs(means), spreads), factor.weight_sum])
    weight = factor.weight_sum * scale[-1]
    tally = empty_tally(x, y).with_fields(
        count=nobs,
        log_weight=factor.log_weight,
        exponents=np.frexp(scale)[1] - 1,
        precision=factor.precision,
        weight=[[weight], [0]],
        means=[means * scale[:-1], np.zeros(len(means))],
    )
    tally.kernel.add_root(tally.values, root * scale[:-1], weight)
    return tally
