"""Products and factorisations for the searches and the evidence.

BLAS and LAPACK bring their own threads, so only a fit's calling thread gives them large matrices. Tasks on the pool
use the kernels, or small pieces.

NumPy and SciPy may each have their own BLAS, and the idle threads of one then spin on the cores that the other needs.
So brief work stays with SciPy's, which the kernels use too. Long work goes to NumPy, which releases the GIL.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import times_transposed
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import run_interruptibly
from fastlinreg._types import Array


def interruptibly[T](order: int, run: Callable[[], T]) -> T:
    """Do work that is cubic in `order`, and that releases the GIL, without holding up Ctrl-C."""
    return run() if order <= crossovers.BRIEF_EIGEN_ORDER else run_interruptibly(run)


def blas_product(left: Array, right: Array) -> Array:
    """Return ``left @ right.T``."""
    order = round((left.size * len(right) / 30) ** (1 / 3))  # an eigendecomposition takes about 30 products' time
    if order > crossovers.BRIEF_EIGEN_ORDER or left.size * len(right) <= crossovers.UNTHREADED_PRODUCTS:
        return interruptibly(order, lambda: np.asarray(left @ right.T))
    # BLAS reads an array in C order as its transpose.
    a, b = (side.T if side.flags.c_contiguous else side for side in (right, left))
    gemm = scipy.linalg.blas.get_blas_funcs("gemm", (a, b))
    return np.asarray(gemm(1.0, a, b, trans_a=a is not right, trans_b=b is left).T)


def product_after_eigh(order: int) -> Callable[[Array, Array], Array]:
    """Return a `blas_product` by the library that decomposes a matrix of that order, whose threads are then awake."""
    if order <= crossovers.BRIEF_EIGEN_ORDER:
        return blas_product
    return np.inner


def unthreaded_product(left: Array, right: Array) -> Array:
    """As `times_transposed`. If one side is small, BLAS is faster, given the other in pieces too small for threads."""
    small = min(left.size, right.size)
    if not small or (step := crossovers.UNTHREADED_PRODUCTS // small // 4 * 4) < crossovers.LEAST_PIECE_ROWS:
        return times_transposed(left, right)
    out = np.empty((len(left), len(right)))
    if left.size == small:
        for start in range(0, len(right), step):
            np.matmul(left, right[start : start + step].T, out=out[:, start : start + step])
        return out
    whole = len(left) // step * step
    np.matmul(left[:whole].reshape(-1, step, left.shape[1]), right.T, out=out[:whole].reshape(-1, step, len(right)))
    np.matmul(left[whole:], right.T, out=out[whole:])
    return out


def eigh(matrix: Array) -> tuple[Array, Array]:
    if crossovers.UNTHREADED_ORDER < len(matrix) <= crossovers.BRIEF_EIGEN_ORDER:
        return scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return interruptibly(len(matrix), lambda: np.linalg.eigh(matrix))


def svd(matrix: Array) -> tuple[Array, Array]:
    """Return the left vectors and the singular values."""
    if crossovers.UNTHREADED_ORDER < len(matrix) <= crossovers.BRIEF_EIGEN_ORDER:
        return scipy.linalg.svd(matrix, full_matrices=False, check_finite=False)[:2]
    return interruptibly(len(matrix), lambda: np.linalg.svd(matrix, full_matrices=False))[:2]


def solve_upper(triangle: Array, columns: Array) -> Array:
    """A triangular solve wakes BLAS's threads at any size. NumPy's general one leaves a triangle as it is."""
    if crossovers.UNTHREADED_ORDER < len(triangle) <= crossovers.BRIEF_EIGEN_ORDER:
        return scipy.linalg.solve_triangular(triangle, columns, check_finite=False)
    return np.asarray(interruptibly(len(triangle), lambda: np.linalg.solve(triangle, columns)))


def unthreaded_eigh(matrix: Array) -> tuple[Array, Array]:
    """As `eigh`, but BLAS's threads, once woken, would take cores from the pass that follows.

    Householder reflections make the matrix tridiagonal, and LAPACK's solver for that form has no threaded step.
    """
    if len(matrix) <= crossovers.UNTHREADED_ORDER:
        return eigh(matrix)
    diagonal, beside, rotation = kernels.tridiagonalize(matrix)
    values, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside, lapack_driver="stemr")
    return values, times_transposed(rotation.T, vectors.T)
