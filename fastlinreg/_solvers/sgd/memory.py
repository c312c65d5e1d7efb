"""What one run of SGD remembers for the next."""

from typing import NamedTuple

import numpy as np

from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import Spreads
from fastlinreg._types import Array


class Memory(NamedTuple):
    """What one call hands to the next, in the caller's units. Each vector ends with the intercept's entry, or y's.

    Estimators pickle it as a dict, so the fields' names are part of the stored format.
    """

    iterate: Array
    average: Array
    gradient: Array  # averaged as the iterate is
    average_weight: float
    seen: float
    curvature: float  # of the loss, in standard units
    nobs: float  # the rest describe all the rows so far
    weight: float
    means: Array
    units: Array
    stored: Array  # entries in each column of a sparse X


def fresh_memory(coef: Array, intercept: float) -> Memory:
    start, zeros = np.r_[coef, intercept], np.zeros(len(coef) + 1)
    return Memory(start, start, zeros, 0.0, 0.0, 1.0, 0.0, 0.0, zeros, zeros, zeros)


def with_rows(memory: Memory, rows: Rows, found: Spreads) -> Memory:
    """Merge the rows' means and spreads into the memory's."""
    found = found.unscaled()
    share, gap, units = found.weight / (found.weight + memory.weight), found.means - memory.means, found.units
    if memory.weight:
        within = np.hypot(memory.units * (1 - share) ** 0.5, units * share**0.5)
        units = np.hypot(within, gap * (share - share**2) ** 0.5)
    count = found.nobs if rows.omit_nan else rows.count  # as in scikit-learn, the loss is a mean over rows, not weights
    stored = count if rows.sparse is None else np.bincount(rows.sparse.csr.indices, minlength=rows.width)
    return memory._replace(
        nobs=memory.nobs + count,
        weight=memory.weight + found.weight,
        means=memory.means + share * gap,
        units=units,
        stored=memory.stored + stored,
    )
