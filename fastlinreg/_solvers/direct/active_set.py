"""Non-negative least squares by Lawson and Hanson's active sets, in steps between which Python sees Ctrl-C.

The columns of the support are kept as Q R. One that joins is made orthogonal to Q, and one that leaves is rotated out.
"""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrtrs

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._types import Array

_DEPENDENT = 64 * DOUBLE_EPSILON  # A column depends on the support if less than this share of it is orthogonal.
_LEAST_GAIN = 8 * DOUBLE_EPSILON  # A fall in the residual below this share of b is only rounding error.
_CANDIDATES = 16  # A gradient costs more than adding a column, so each one offers this many columns.


class _Support:
    def __init__(self, b: Array, most: int) -> None:
        self.b, self.residual, self.members = b, b, np.zeros(0, int)
        self.Q, self.R = np.zeros((len(b), most), order="F"), np.zeros((most, most), order="F")

    def join(self, member: int, column: Array) -> bool:
        """Refuse a column that depends on the others, or whose coefficient would not be above zero."""
        count = len(self.members)
        Q, length = self.Q[:, :count], np.linalg.norm(column)
        projections = column @ Q
        rest = column - Q @ projections
        if (left := np.linalg.norm(rest)) < length / 2:  # Cancellation has cost orthogonality, so project again.
            more = rest @ Q
            rest, projections = rest - Q @ more, projections + more
            left = np.linalg.norm(rest)
        if count == len(self.R) or left <= _DEPENDENT * length:
            return False
        if (gain := rest @ self.residual / left) <= _LEAST_GAIN * np.linalg.norm(self.b):
            return False
        self.Q[:, count], self.R[:count, count], self.R[count, count] = rest / left, projections, left
        self.members, self.residual = np.append(self.members, member), self.residual - gain * self.Q[:, count]
        return True

    def leave(self, place: int) -> None:
        count = len(self.members)
        Q, R = scipy.linalg.qr_delete(
            self.Q[:, :count], self.R[:count, :count], place, which="col", overwrite_qr=True, check_finite=False
        )
        self.members, count = np.delete(self.members, place), count - 1
        self.Q[:, :count], self.R[:count, :count] = Q[:, :count], R[:count]

    def solve(self) -> Array:
        """Return the members' least-squares coefficients, and bring the residual up to date."""
        count = len(self.members)
        Q = self.Q[:, :count]
        projections = self.b @ Q
        self.residual = self.b - Q @ projections
        self.residual -= Q @ (self.residual @ Q)
        return np.asarray(dtrtrs(self.R[:, :count], projections)[0]) if count else projections


def lawson_hanson(A: Array, b: Array) -> Array:
    """Return the coefficients of zero or more that minimise |A coef - b|. The columns must be of similar size."""
    columns, support, coef = np.ascontiguousarray(A.T), _Support(b, min(A.shape)), np.zeros(A.shape[1])
    seen = set()
    while (key := np.packbits(coef > 0).tobytes()) not in seen:  # only rounding can bring a support back
        seen.add(key)
        downhill, count = columns @ support.residual, len(support.members)
        downhill[support.members] = 0
        for tried, member in enumerate(np.argsort(-downhill)[: np.count_nonzero(downhill > 0)]):
            if tried >= _CANDIDATES and len(support.members) > count:
                break
            support.join(member, columns[member])
        if len(support.members) == count:
            break
        while (negative := (best := support.solve()) < 0).any():
            current = coef[support.members]
            lengths = np.where(negative, current / np.where(negative, current - best, 1), np.inf)
            place = int(lengths.argmin())
            coef[support.members] = np.maximum(current + lengths[place] * (best - current), 0)
            coef[support.members[place]] = 0
            support.leave(place)
        coef[support.members] = best
    return coef
