"""The Gram matrix of a sparse X, if that is sparse too.

Centring would fill it in, so the intercept is a last unknown instead. Eliminating that unknown centres the others.
"""

from typing import Any

import numpy as np
import scipy.sparse

from fastlinreg._kernels import kernels
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov.operator import PassOperator
from fastlinreg._types import Array

_SAMPLED_PAIRS = 64  # These estimate the share of pairs that are distinct to within a few hundredths.
_LARGE_MEAN = 4  # A column with a mean of this many standard deviations is nearly full, so shifting it costs nothing.


def has_sparse_gram(X: Any) -> bool:
    """Each pair of entries in a row adds to one entry of X'X. Estimate from a sample how many of those are distinct."""
    lengths, most = np.diff(X.indptr).astype(np.int64), crossovers.MOST_GRAM_GROWTH * X.nnz
    pairs = np.cumsum(lengths**2)
    if pairs[-1] <= most or pairs[-1] > crossovers.MOST_GRAM_ROW_ENTRIES * X.nnz:
        return bool(pairs[-1] <= most)
    rng = np.random.default_rng(0)
    rows = np.searchsorted(pairs, rng.integers(pairs[-1], size=_SAMPLED_PAIRS), "right")
    columns, counts = np.unique(X.indices[X.indptr[rows] + rng.integers(lengths[rows])], return_counts=True)
    pattern = scipy.sparse.csr_array((np.ones(X.nnz, bool), X.indices, X.indptr), X.shape)
    sample = pattern[:, columns].T.tocsr()
    distinct_shares = np.diff((sample @ pattern).indptr) / (sample @ lengths)
    return bool(pairs[-1] * np.average(distinct_shares, weights=counts) <= most)


class SparseGram:
    """In the operator's standard units. The rows of constant columns, and of an absent intercept, are zero."""

    def __init__(self, operator: PassOperator) -> None:
        rows, features = operator.rows, operator.features
        assert rows.sparse is not None
        kept, _, weights = rows.counted()
        X = rows.sparse.csr if isinstance(kept, slice) else rows.sparse.csr[kept]
        ones = scipy.sparse.csr_array(np.full((len(weights), 1), float(operator.centered)))
        X, inverse = scipy.sparse.hstack([X, ones], format="csr"), operator.inverse[:features]
        means = operator.means[:features]
        if len(far := np.flatnonzero(np.abs(means) * inverse > _LARGE_MEAN)):
            shifts = scipy.sparse.csr_array((means[far], (0 * far + features, far)), (features + 1, features + 1))
            X = X - X @ shifts
        # The columns are scaled last, so that counts of dummies are exact.
        if weights.min() < weights.max():
            X.data *= np.repeat(np.sqrt(weights / weights.max()), np.diff(X.indptr))
        self.matrix = X.T.tocsr() @ X
        scales = np.append(inverse, 1) / np.sqrt((weights / weights.max()).sum())
        self.matrix.data *= np.repeat(scales, np.diff(self.matrix.indptr)) * scales[self.matrix.indices]

    def penalised(self, penalty: Array) -> kernels.SymmetricMatrix:
        matrix = self.matrix + scipy.sparse.diags_array(np.append(penalty, 0)) if penalty.any() else self.matrix
        return kernels.SymmetricMatrix(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
