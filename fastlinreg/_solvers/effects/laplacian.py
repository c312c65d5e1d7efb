"""Forming the sparse matrix that is left once the largest effect is eliminated."""

import itertools
from typing import Any

import numpy as np
import scipy.sparse

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.effects.links import Links
from fastlinreg._solvers.sparse.system import SparseSystem
from fastlinreg._types import Array


def formed_system(links: Links, weights: Array | None, inverse: Array) -> SparseSystem | None:
    """Return None if it would be far larger than the rows. `inverse` is that of each worker's weight."""
    workers, others = links.numbers[0], range(1, len(links.numbers))
    moving = {k: links.between(0, k).movers.take(workers) for k in others}

    def pair_weights(one: int, other: int, chosen: Array) -> Any:
        rows = np.flatnonzero(chosen)
        values = np.ones(len(rows)) if weights is None else weights[rows]
        shape = len(links.used[one]), len(links.used[other])
        return scipy.sparse.csr_array((values, (links.numbers[one].take(rows), links.numbers[other].take(rows))), shape)

    cells = {k: pair_weights(0, k, moving[k]) for k in others}
    lengths = sum(np.diff(each.indptr).astype(float) for each in cells.values())
    if np.square(lengths).sum() > crossovers.MOST_FORMED_PAIRS * len(workers) + crossovers.LEAST_FORMED_PAIRS:
        return None
    blocks: dict[tuple[int, int], Any] = {}
    for one, other in itertools.combinations_with_replacement(others, 2):
        shared = cells[one].T.multiply(inverse).tocsr() @ cells[other]
        if one == other:  # Its rows sum to zero, which gives a diagonal that is free of cancellation.
            shared -= scipy.sparse.diags_array(shared.diagonal())
            blocks[one, one] = scipy.sparse.diags_array(shared.sum(axis=1)) - shared
        else:
            blocks[one, other] = pair_weights(one, other, moving[one] & moving[other]) - shared
            blocks[other, one] = blocks[one, other].T
    whole = scipy.sparse.block_array([[blocks[one, other] for other in others] for one in others], format="csr")
    held = np.concatenate([links.between(0, k).components == np.arange(len(links.used[k])) for k in others])
    return SparseSystem(whole.indptr.astype(np.int64), whole.indices.astype(np.int32), whole.data, held)
