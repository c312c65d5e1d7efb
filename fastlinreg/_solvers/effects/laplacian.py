"""Forming the sparse matrix that is left once the largest effect is eliminated."""

import math
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import scipy.sparse

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import gram_of
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.effects.links import Links
from fastlinreg._solvers.sparse.system import SparseSystem
from fastlinreg._types import Array

_MOST_FILLED = 3  # A table that its zeros would make at most this many times as large is multiplied as a dense one.


def _pair_weights(links: Links, weights: Array | None, one: int, other: int, rows: Array | slice) -> Any:
    places = links.numbers[one][rows], links.numbers[other][rows]
    values = np.ones(len(places[0])) if weights is None else weights[rows]
    return scipy.sparse.csr_array((values, places), (len(links.used[one]), len(links.used[other])))


def _joined(blocks: dict[tuple[int, int], Any], others: range) -> Any:
    """Return the symmetric matrix that has those blocks on and above its diagonal."""
    each: list[list[Any]] = [
        [blocks.get((one, other)) if one <= other else blocks[other, one].T for other in others] for one in others
    ]
    return scipy.sparse.block_array(each, format="csr") if len(others) > 1 else scipy.sparse.csr_array(each[0][0])


def weights_among_others(links: Links, weights: Array | None) -> Any:
    """Return the weight of each pair of levels of two different effects, neither of which is the largest."""
    others = range(1, len(links.numbers))
    return _joined(
        {pair: _pair_weights(links, weights, *pair, slice(None)) for pair in combinations(others, 2)}, others
    )


def formed_system(links: Links, weights: Array | None, cells: kernels.Cells, inverse: Array) -> SparseSystem | None:
    """Return None if it would be far larger than the rows. `inverse` is that of each worker's weight."""
    others, workers = range(1, len(links.numbers)), links.numbers[0]
    if (
        np.square(np.diff(cells.starts), dtype=float).sum()
        > crossovers.MOST_FORMED_PAIRS * len(workers) + crossovers.LEAST_FORMED_PAIRS
    ):
        return None
    ends = np.cumsum([0, *(len(links.used[k]) for k in others)])
    whole = scipy.sparse.csr_array((cells.values, cells.columns, cells.starts), (len(inverse), ends[-1]))
    tables = {k: whole[:, ends[k - 1] : ends[k]] if len(others) > 1 else whole for k in others}
    blocks: dict[tuple[int, int], Any] = {}
    for one, other in combinations_with_replacement(others, 2):
        # A worker who stays at one level of either effect adds nothing to this block.
        movers = links.between(0, one).movers & links.between(0, other).movers
        shared = _shared(tables[one], tables[other], inverse, np.flatnonzero(movers))
        if one == other:  # Its rows sum to zero, which gives a diagonal that is free of cancellation.
            shared -= scipy.sparse.diags_array(shared.diagonal())
            blocks[one, one] = scipy.sparse.diags_array(shared.sum(axis=1)) - shared
        else:
            blocks[one, other] = (
                _pair_weights(links, weights, one, other, np.flatnonzero(movers.take(workers))) - shared
            )
    matrix = _joined(blocks, others)
    held = np.concatenate([links.between(0, k).components == np.arange(len(links.used[k])) for k in others])
    return SparseSystem(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, held)


def _shared(one: Any, other: Any, inverse: Array, workers: Array) -> Any:
    """Return ``one.T @ (inverse * other)`` on those workers' rows."""
    if one is other and math.prod(one.shape) <= _MOST_FILLED * one.nnz:  # as with the years of a panel
        return scipy.sparse.csr_array(gram_of(one.toarray(), inverse))
    left = one[workers]
    right = left.copy() if one is other else other[workers]
    right.data *= np.repeat(inverse[workers], np.diff(right.indptr))
    return left.T.tocsr() @ right
