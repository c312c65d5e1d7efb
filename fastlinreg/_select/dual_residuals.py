"""Leave-one-out residuals of a few rows by the dual form, which subtracts no leverage from 1:

    residual when left out = (M y)_i / M_ii,    M = (XX' + alpha / weights)^-1 = F'F.

F is the inverse of a triangle from QR with sorted rows and pivoted columns, which keeps each row's digits whatever its
size. One QR serves a band of alphas above its own. With d the difference of the alphas,

    M = F' (I + d F F' / weights)^-1 F,

and the band's width bounds the condition number of that correction, so a plain eigendecomposition of it is enough.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import blas_product, eigh, interruptibly, solve_upper
from fastlinreg._runtime.memory import require_memory
from fastlinreg._select.filters import Filters
from fastlinreg._types import Array

_BAND = 1e7  # a band's largest alpha over its least, which bounds the correction's condition number
_LEAST_TERM = 1e-11  # of a combination of unit rows: any less is rounding, enlarged by their condition number
_SQUARES_HELD = 12  # arrays of rows x rows doubles, for the memory check


class WeightedRows(NamedTuple):
    X: Array
    y: Array
    roots: Array  # of the weights
    ones: Array  # the intercept's column, or zeros if there is none


class Dependencies(NamedTuple):
    basis: Array  # the independent rows
    null: Array  # (other rows, rows): combinations of the rows that are zero


def bands(alphas: Array) -> Iterator[tuple[float, Array]]:
    """Yield a band's least alpha, and the places of all its alphas."""
    left = np.ones(len(alphas), bool)
    while left.any():
        base = float(alphas[left].min())
        places = np.flatnonzero(left & (alphas / _BAND <= base))
        left[places] = False
        yield base, places


def largest_first(matrix: Array) -> Array:
    return np.argsort(-np.abs(matrix).max(axis=1))


def inverted(triangle: Array, pivots: Array) -> Array:
    """Return the inverse of a pivoted QR's triangle, with the pivoting undone."""
    return np.asarray(solve_upper(triangle, np.eye(len(triangle)))[np.argsort(pivots)])


def inverse_root(matrix: Array) -> Array:
    """Return G, where GG' is the inverse of ``matrix.T @ matrix``."""
    size = matrix.shape[1]
    qr = functools.partial(scipy.linalg.qr, matrix[largest_first(matrix)], mode="r", pivoting=True, check_finite=False)
    triangle, pivots = interruptibly(size, qr)
    return inverted(triangle[:size], pivots)


def find_dependencies(system: WeightedRows, units: Array) -> Dependencies | None:
    """Return None if the rows are independent. `units` has the size of each column of X."""
    rows = system.X / units
    sizes = np.abs(rows).max(axis=1, initial=0)
    rows = np.column_stack([rows, system.ones * (np.median(sizes[sizes > 0]) if sizes.any() else 1)])
    sizes = np.abs(rows).max(axis=1)
    sizes[sizes == 0] = 1
    sizes *= np.linalg.norm(rows / sizes[:, None], axis=1).clip(1)
    count, log_sizes = len(rows), np.log(system.roots) + np.log(sizes)  # light rows should depend on heavy ones
    noise = kernels.noise_levels(np.full(count, DOUBLE_EPSILON), np.ones(count), np.ones(count))
    normalized = np.ascontiguousarray(rows / sizes[:, None])
    order, terms = interruptibly(count, lambda: kernels.find_dependencies(normalized, noise, log_sizes))
    if not len(terms):
        return None
    basis, others = np.split(order, [terms.shape[1]])
    null = np.hstack([np.where(np.abs(terms) > _LEAST_TERM, -terms, 0), np.eye(len(terms))])[:, np.argsort(order)]
    return Dependencies(basis, null * (sizes[others, None] / sizes))


def dual_residuals(
    system: WeightedRows, pivot: int, dependencies: Dependencies | None, alphas: Array
) -> Callable[[slice], Array]:
    """Return the function from a range of the system's rows to their (alphas, rows, targets) residuals.

    The intercept is eliminated by subtracting row `pivot`, which should be heavy and central. Dependent rows are
    eliminated too, and so are their least-squares residuals: divided by a small alpha, the rounding of either would
    swamp the rows that take no part in a dependency.
    """
    X, y, roots, ones = system
    count = len(y)
    require_memory(8 * _SQUARES_HELD * count**2, X.shape)
    basis, null = dependencies or (np.arange(count), np.empty((0, count)))
    unexplained = np.zeros(y.shape)  # the weights times the least-squares residuals
    if len(null):
        spanning = blas_product(null.T, inverse_root((null / roots).T).T)
        unexplained = blas_product(spanning, blas_product(y.T, spanning.T))
        y = y - unexplained / roots[:, None] / roots[:, None]
    if ones.any():
        if pivot not in basis:
            candidates = basis[ones[basis] != 0]
            pivot = candidates[np.abs(X[candidates] - X[pivot]).max(axis=1, initial=0).argmin()]
        basis = basis[basis != pivot]
    eliminating = np.vstack([np.eye(count)[basis], null])
    eliminating[: len(basis), pivot] -= ones[basis]
    X, y = (np.pad(part[basis] - np.outer(ones[basis], part[pivot]), [(0, len(null)), (0, 0)]) for part in (X, y))

    parts = []
    for base, places in bands(alphas):
        noise = math.sqrt(base) / roots
        inverse = inverse_root(np.vstack([X.T, (eliminating * noise).T])).T
        F = blas_product(inverse, eliminating.T)
        values, vectors = eigh(blas_product(scaled := F * noise, scaled))
        sizes = np.abs(F).max(axis=0)[:, None]  # which keep the squares in range
        rotated = blas_product(vectors.T, blas_product(y.T, inverse))
        filters = Filters(1 / (1 + (alphas[places, None] / base - 1) * values.clip(0)), rotated)
        parts.append((places, blas_product(F.T / sizes, vectors.T), sizes, filters))

    def residuals(rows: slice) -> Array:
        found = np.empty((len(alphas), rows.stop - rows.start, y.shape[1]))
        for places, U, sizes, filters in parts:
            sums = filters.of_targets(U[rows]) + unexplained[rows] / sizes[rows] / alphas[places, None, None]
            found[places] = sums / sizes[rows] / filters.of_squares(np.square(U[rows]))[..., None]
        return found

    return residuals
