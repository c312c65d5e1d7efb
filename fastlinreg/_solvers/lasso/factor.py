"""A Cholesky factor of the active columns' Gram matrix, updated as columns come and go.

R is upper triangular, with R'R = gram[members, members], in the first `count` rows and columns of its array.
"""

import math

import numpy as np

from fastlinreg._solvers.compiled import inner, subtract_row
from fastlinreg._types import Array

PIVOT_ROUNDINGS = 64  # a squared pivot is taken to err by this many epsilons, and one more for each column


def empty_square(order: int) -> Array:
    """Pad the rows to a length that is no multiple of 16, so that a column does not crowd into a few cache sets."""
    return np.empty((order, order | 8))


@inner
def forward_solve(R: Array, count: int, x: Array) -> None:
    for i in range(count):
        x[i] /= R[i, i]
        subtract_row(x, x[i], R, i, i + 1, count)


@inner
def solve(R: Array, count: int, x: Array) -> None:
    """Replace x by inverse(R'R) x."""
    forward_solve(R, count, x)
    for i in range(count - 1, -1, -1):
        total = 0.0
        for k in range(np.uint64(i + 1), np.uint64(count)):
            total += R[i, k] * x[k]
        x[i] = (x[i] - total) / R[i, i]


@inner
def append_column(R: Array, members: Array, count: int, gram: Array, row: int, diagonal: float, x: Array) -> float:
    """Fill R's next column from that row of `gram`, but for its last entry; return that entry's square."""
    for i in range(count):
        x[i] = gram[row, members[i]]
    forward_solve(R, count, x)
    for i in range(count):
        R[i, count] = x[i]
        diagonal -= x[i] * x[i]
    return diagonal


@inner
def delete_column(R: Array, members: Array, count: int, position: int) -> None:
    """Shift the later columns left, and restore the triangle by Givens rotations."""
    one, last = np.uint64(1), np.uint64(count - 1)
    for i in range(position + 1):
        for j in range(np.uint64(position), last):
            R[i, j] = R[i, j + one]
    for i in range(position, count - 1):
        members[i] = members[i + 1]
        length = math.sqrt(R[i, i] ** 2 + R[i + 1, i + 1] ** 2)
        cosine, sine = R[i, i] / length, R[i + 1, i + 1] / length
        for j in range(np.uint64(i), last):
            R[i + 1, j] = R[i + 1, j + one]
        for j in range(np.uint64(i), last):
            upper, lower = R[i, j], R[i + 1, j]
            R[i, j], R[i + 1, j] = cosine * upper + sine * lower, cosine * lower - sine * upper
