"""Handing a slow iteration over to the factor of a sparse Gram matrix.

CG goes first, because on well-conditioned X it ends sooner than the Gram matrix could be formed. The factor is offered
the problem from inside a run, so that CG loses none of its progress if the factor declines.
"""

import weakref

from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov.operator import NormalOperator, PassOperator
from fastlinreg._types import Array

_FAST_REDUCTION = 1e-4  # A run that gains this much in each spell of patience ends within about two of them.


class HandedOver(Exception):
    """Ends the iteration, with the answer for all the targets."""

    def __init__(self, coef: Array, n_iter: Array) -> None:
        self.coef, self.n_iter = coef, n_iter


def hand_over_if_slow(operator: NormalOperator, alphas: Array) -> None:
    """From now on, any run on the operator may raise `HandedOver`. The offer is repeated as its steps double."""
    if not isinstance(operator, PassOperator) or (X := operator.rows.sparse) is None:
        return
    from fastlinreg._solvers.sparse.least_squares import FactoredLeastSquares  # imports SciPy's sparse package

    row_entries = X.pairs_per_row * X.shape[0] / max(X.csr.nnz, 1)
    patience = crossovers.LEAST_PATIENCE + int(crossovers.PATIENCE_PER_ROW_ENTRY * row_entries)
    # The operator will hold this, so a strong reference would keep X alive until the next garbage collection.
    factored = FactoredLeastSquares(weakref.proxy(operator), alphas)

    def watch(steps: int, reduction: float) -> None:
        spells, rest = divmod(steps, patience)
        is_slow = not rest and spells.bit_count() == 1 and reduction > _FAST_REDUCTION**spells
        if is_slow and (answer := factored.attempt(steps)):
            raise HandedOver(*answer)

    operator.watch = watch
