"""Choosing the reader for a container."""

import sys

import numpy as np

from fastlinreg._data.frame import frame_matrix
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.stored import StoredMatrix, is_stored
from fastlinreg._data.tensor import without_torch
from fastlinreg._types import Data


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def as_matrix(data: Data, name: str) -> Matrix:
    """Wrap an argument without copying or scanning it. NaN and inf are found by the pass that reads it."""
    if isinstance(data, np.ndarray):
        return ArrayMatrix(data, name)
    if isinstance(data, Matrix):
        return data
    refuse_lazy(data, name)
    if isinstance(data, list):
        return ArrayMatrix(data, name)
    if is_sparse(data):
        from fastlinreg._data.sparse import SparseMatrix  # slow to import, and needless until now

        return SparseMatrix(data, name) if data.shape[1:] != (0,) else ArrayMatrix(np.empty(data.shape), name)
    if "scipy.sparse.linalg" in sys.modules and isinstance(data, sys.modules["scipy.sparse.linalg"].LinearOperator):
        return OperatorMatrix(data, name)
    if is_stored(data):
        return StoredMatrix(data, name)
    return frame_matrix(data, name) or ArrayMatrix(without_torch(data, name), name)
