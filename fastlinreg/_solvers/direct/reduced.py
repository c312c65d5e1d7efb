"""Variants of least squares that follow from a small equivalent problem: min |A coef - b|^2."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor
from fastlinreg._passes.algebra import blas_product
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._types import Array

_COPIES_HELD = 4
_EXACT_SHARE, _ITERATED_SHARE = 1e-5, 1e-3  # of the greatest eigenvalue: above the first, one keeps ten digits
_GRADED = 1e-5  # a least singular value below this share of the greatest would lose digits
_SIMILAR_SIZES = 8  # of columns, which then cost the usual SVD under a digit more than the factor has lost


class Reduced(NamedTuple):
    """The centred problem with weights that sum to 1, or a rotation of it."""

    A: Array
    b: Array  # (targets, rows of A)
    x_means: Array
    y_means: Array

    def intercept(self, coef: Array) -> Array:
        return np.asarray(self.y_means - coef @ self.x_means)


def reduced_by_factor(factor: Factor) -> Reduced:
    return Reduced(factor.root, factor.projections, factor.x_means, factor.y_means)


def reduced_by_copy(source: Source, *, centered: bool) -> tuple[Reduced, float]:
    """Wide data is already as small as it can be. Also return 1 / the weight sum."""
    rows = source.as_rows()
    require_memory(8 * _COPIES_HELD * rows.count * rows.features, rows.X.shape, rows.coding)
    kept, y, weights = rows.counted()
    rows.refuse_bad_values()
    (X, x_means), (y, y_means) = (
        kernels.center(values, weights, centered=centered) for values in (rows.X.dense()[kept], y)
    )
    shares = kernels.shares_of(weights)
    roots = np.sqrt(shares)
    X *= roots[:, None]
    return Reduced(X, y.T * roots, x_means, y_means), float(shares.max() / weights.max())


def singular_values(factor: Factor, count: int) -> Array:
    """Return the `count` greatest singular values of the centred, weighted X, in its own units."""
    return np.asarray(_of_root(factor, count) * factor.weight_sum**0.5)


def _of_root(factor: Factor, count: int) -> Array:
    root = factor.root if factor.dual_root is None else factor.dual_root
    if len(factor.root) == count == root.shape[1] >= crossovers.LEAST_SQUARED_ORDER:
        if (squared := _by_eigenvalues(root[:, factor.basis])) is not None:
            return squared
        if _is_graded(root):
            return _after_pivoting(root, count)
    values = kernels.singular_values(root, count)
    if 0 < len(factor.root) <= count and values[len(root) - 1] < _GRADED * values[0] and _is_graded(root):
        return _after_pivoting(root, count)
    return values


def _after_pivoting(root: Array, count: int) -> Array:
    """The usual SVD errs by eps times the greatest value.

    After a QR with pivoting, whose rows fall in size, it keeps the small values' digits whatever the columns' units.
    """
    falling = root[np.argsort(-np.abs(root).max(axis=1))]
    return kernels.singular_values(scipy.linalg.qr(falling, mode="r", pivoting=True, check_finite=False)[0], count)


def _is_graded(root: Array) -> bool:
    sizes = np.abs(root).max(axis=0)
    return bool(sizes.max() > _SIMILAR_SIZES * sizes.min())


def _by_eigenvalues(triangle: Array) -> Array | None:
    """Eigenvalues of R'R take half the work of R's singular values, but the least of them lose their digits.

    Those are found again by inverse iteration. Return None if they are many.
    """
    order, top = len(triangle), np.abs(triangle).max()
    triangle, most = triangle / top, order // 16
    if np.count_nonzero(np.square(np.diagonal(triangle)) < _ITERATED_SHARE) > most:
        return None
    squares = scipy.linalg.eigvalsh(
        scipy.linalg.blas.dsyrk(1.0, triangle, trans=1), lower=False, driver="evd", check_finite=False
    )
    inexact, block = np.searchsorted(squares, [_EXACT_SHARE * squares[-1], _ITERATED_SHARE * squares[-1]])
    values = np.sqrt(squares.clip(0))
    if inexact:
        if block > most or values[0] < _GRADED * values[-1] / 2:
            return None
        vectors = np.random.default_rng(0).standard_normal((order, block + 4))
        for _ in range(4):  # each divides the error of a value by the square of the two shares' ratio
            vectors = scipy.linalg.qr(scipy.linalg.cho_solve((triangle, False), vectors), mode="economic")[0]
        values[:inexact] = scipy.linalg.svdvals(blas_product(triangle, vectors.T))[::-1][:inexact]
    return np.asarray(values[::-1] * top)


def cutoff_of(rcond: float) -> float:
    return rcond if 0 < rcond < 1 else float(np.finfo(float).eps / 2)


def truncate(
    rows: Source, factor: Factor, rank: int, rcond: float, *, centered: bool
) -> tuple[Array, Array, int] | None:
    """Apply LAPACK's rule, which drops singular values of `rcond` times the greatest, or less.

    Return coef, intercept and rank, or None if it drops nothing of the `rank` directions already kept.
    """
    values = singular_values(factor, rank)
    if not rank or values[-1] > values[0] * cutoff_of(rcond):
        return None
    reduced = reduced_by_factor(factor) if factor.dual_root is None else reduced_by_copy(rows, centered=centered)[0]
    coef, _, kept, _ = np.linalg.lstsq(reduced.A, reduced.b.T, rcond)
    return coef.T, reduced.intercept(coef.T), int(kept)
