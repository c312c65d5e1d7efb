"""A root of [X y], rotated so that some of its columns, the members, are triangular (as in Lawson and Hanson's NNLS).

The rows below the triangle then hold the residuals of y and of every other column on the members. Nothing is squared,
so rounding moves each column by about its own epsilon, however nearly the columns depend on each other.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._solvers.compiled import EPSILON, compiled, subtract_row
from fastlinreg._solvers.lasso.halt import check_halt
from fastlinreg._solvers.products import norm
from fastlinreg._types import Array

ROUNDING = 8 * EPSILON  # in a rotated column, or in its product with a vector of norm 1
_SPARE_ROWS = 64  # for l2 penalties, before the array must grow


class Root(NamedTuple):
    """A matrix with the same cross-products as some features and one target, in standard units."""

    rows: Array  # (rows, features + 1)
    noise: Array  # the norm of the rounding that each feature carries


@compiled
def _reflect(T: Array, first: int, height: int, column: int, work: Array) -> None:
    """Zero that column below row `first`. Rows in which it is already zero cost nothing."""
    zero, width, square = np.int64(0), T.shape[1], 0.0
    for i in range(first, height):
        square += T[i, column] ** 2
    diagonal = -math.copysign(math.sqrt(square), T[first, column])
    T[first, column] -= diagonal  # the column is now Householder's vector
    scale = -1 / (diagonal * T[first, column])
    for j in range(width):
        work[0, j] = 0
    for i in range(first, height):
        if T[i, column] != 0:
            subtract_row(work[0], -scale * T[i, column], T, i, zero, width)
    for i in range(first, height):
        if T[i, column] != 0:
            subtract_row(T[i], T[i, column], work, zero, zero, width)
            T[i, column] = 0
    T[first, column] = diagonal


@compiled
def _rotate(T: Array, members: Array, position: int) -> None:
    """Remove the subdiagonal that the members have from that position on."""
    for i in range(position, len(members)):
        above, below = T[i, members[i]], T[i + 1, members[i]]
        length = math.sqrt(above**2 + below**2)
        cosine, sine = above / length, below / length
        for j in range(T.shape[1]):
            upper, lower = T[i, j], T[i + 1, j]
            T[i, j], T[i + 1, j] = cosine * upper + sine * lower, cosine * lower - sine * upper
        T[i + 1, members[i]] = 0


@compiled
def _substitute(T: Array, members: Array, x: Array, transposed: bool) -> None:
    count = len(members)
    for step in range(count):
        i = step if transposed else count - 1 - step
        if transposed:
            x[i] /= T[i, members[i]]
            multiple = x[i]
            for k in range(np.uint64(i + 1), np.uint64(count)):
                x[k] -= multiple * T[i, np.uint64(members[k])]
        else:
            total = 0.0
            for k in range(np.uint64(i + 1), np.uint64(count)):
                total += x[k] * T[i, np.uint64(members[k])]
            x[i] = (x[i] - total) / T[i, members[i]]


@compiled
def _add_products(T: Array, height: int, shrinkage: Array, sums: Array) -> None:
    zero, width = np.int64(0), T.shape[1]
    for i in range(len(shrinkage)):
        subtract_row(sums[0], -shrinkage[i], T, i, zero, width)
    for i in range(len(shrinkage), height):
        subtract_row(sums[1], -T[i, width - 1], T, i, zero, width)
        for j in range(width):
            sums[2, j] += T[i, j] ** 2


class Tableau:
    """R is the members' triangle. An l2 penalty is one more row for each column, added when that first joins."""

    def __init__(self, root: Root, l2: Array) -> None:
        self.height, self.noise, self.waiting_l2 = len(root.rows), root.noise, l2.copy()
        self.T = np.zeros((self.height + (_SPARE_ROWS if l2.any() else 0), len(l2) + 1))
        self.T[: self.height] = root.rows
        self.members, self.updates = np.empty(0, np.int64), 0

    @property
    def fitted(self) -> Array:
        """The projection of y on the members: R times their least-squares coefficients."""
        return self.T[: len(self.members), -1]

    def add(self, column: int) -> None:
        check_halt()
        if self.waiting_l2[column]:
            if self.height == len(self.T):
                more = min(int(np.count_nonzero(self.waiting_l2)), self.height)
                self.T = np.vstack([self.T, np.zeros((more, self.T.shape[1]))])
            self.T[self.height, column], self.waiting_l2[column] = math.sqrt(self.waiting_l2[column]), 0
            self.height += 1
        _reflect(self.T, len(self.members), self.height, column, np.empty((1, self.T.shape[1])))
        self.members, self.updates = np.append(self.members, column), self.updates + 1

    def drop(self, position: int) -> None:
        self.members, self.updates = np.delete(self.members, position), self.updates + 1
        _rotate(self.T, self.members, position)

    def solve(self, vector: Array, *, transposed: bool = False) -> Array:
        """Return inverse(R) vector, or inverse(R') vector."""
        check_halt()
        x = vector.copy()
        _substitute(self.T, self.members, x, transposed)
        return x

    def shrinkage(self, l1: Array, signs: Array) -> Array:
        """Return inverse(R') (l1 * signs), which the l1 penalty subtracts from `fitted`."""
        return self.solve(l1[self.members] * signs[self.members], transposed=True)

    def products(self, shrinkage: Array) -> tuple[Array, Array, Array]:
        """Return the gradient's two parts where R coef = fitted - shrinkage, and the columns' residual norms.

        The parts are each column's products with `shrinkage` and with the least-squares residual.
        The norms end with y's.
        """
        sums = np.zeros((3, self.T.shape[1]))
        _add_products(self.T, self.height, shrinkage, sums)
        return sums[0, :-1], sums[1, :-1], np.sqrt(sums[2] + np.append(self.waiting_l2, 0))

    def pivot(self, column: int) -> float:
        """Return the squared norm of a column's residual on the members."""
        return norm(self.T[len(self.members) : self.height, column]) ** 2 + float(self.waiting_l2[column])

    def combination(self, column: int, least_pivot: float = 0.0) -> Array | None:
        """Return a column's coefficients on the members if they span it, and otherwise None.

        As for `ols`, they do if its residual is no larger than the rounding that the columns carry.
        """
        weights = self.solve(self.T[: len(self.members), column])
        noise = np.append(self.noise[self.members], self.noise[column]) + EPSILON * math.sqrt(self.updates)
        return None if self.pivot(column) > max(norm(np.append(weights, 1) * noise) ** 2, least_pivot) else weights

    def inverse_norm(self) -> float:
        """Estimate the norm of inverse(R), by the power method."""
        vector, size = np.cos(np.arange(len(self.members)) ** 2), 0.0
        for transposed in (True, False, True, False) if len(vector) else ():
            vector = self.solve(vector / norm(vector), transposed=transposed)
            size = norm(vector)
        return size
