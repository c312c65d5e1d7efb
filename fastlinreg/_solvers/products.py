"""Products that avoid BLAS, whose threads would then spin on the cores that the passes need."""

import math
from typing import Any

import numpy as np

from fastlinreg._types import Array


def dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))


def norm(vector: Array) -> float:
    return math.sqrt(dot(vector, vector))


def times(matrix: Any, vector: Array) -> Array:
    """The matrix may be sparse."""
    return np.asarray(np.einsum("ij,j->i", matrix, vector) if isinstance(matrix, np.ndarray) else matrix @ vector)
