"""Targets that are missing in different rows. Under ``nan_policy="omit"`` each keeps its own."""

from collections.abc import Iterable

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._types import Array


def sets_of_equals(keys: Array) -> list[Array]:
    """Return the positions of each distinct row of `keys`, in order of first appearance."""
    keys = np.ascontiguousarray(keys)
    numbers, _, sizes, _ = kernels.number_by_bytes(keys.view(f"V{keys[0].nbytes}")[:, 0])
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(sizes)[:-1])


def targets_by_gaps(pieces: Iterable[Array]) -> list[Array] | None:
    """Return the sets of targets that share their gaps, or None if all do. `pieces` are y's rows, a slice at a time."""
    patterns = []
    for piece in pieces:
        missing = np.isnan(piece)
        if len(uneven := missing[missing.any(axis=1) & ~missing.all(axis=1)]):
            patterns.append(np.packbits(uneven, axis=0))
    return sets_of_equals(np.concatenate(patterns).T) if patterns else None
