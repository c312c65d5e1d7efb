"""A bootstrap inside numba: thousands of fits in parallel, with no Python and no allocation in the loop."""

import numba
import numpy as np
from numpy.typing import NDArray

from fastlinreg import jit, ols

Array = NDArray[np.float64]


@numba.njit(nogil=True, parallel=True, cache=True)
def bootstrap(X: Array, y: Array, counts: Array) -> Array:
    """Refit with each row of `counts` as the weights."""
    slopes = np.full((len(counts), X.shape[1]), np.nan)  # a fit that fails leaves its row as it was
    for share in numba.prange(8):
        work = jit.workspace(len(X), X.shape[1])
        for draw in range(np.int64(share), len(counts), 8):
            jit.ols_into(X, y, slopes[draw], work, counts[draw])
    return slopes


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [2, -1] + rng.normal(size=200)
    slopes = bootstrap(X, y, rng.poisson(1, (4000, 200)).astype(float))
    print("bootstrap errors:", slopes.std(axis=0).round(2))
    print("sandwich errors: ", ols(X, y, cov_type="HC0").stderr.round(2))
