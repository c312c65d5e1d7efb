"""Several arguments as one X, with their columns left where they lie."""

import itertools
from typing import Any

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.frame import Assembled, frame_columns
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._types import Array, Data


class _Beside(Matrix):
    def __init__(self, each: list[Matrix]) -> None:
        self.each, self.starts = each, np.cumsum([0, *(own.shape[1] for own in each)]).tolist()
        self.name, self.shape = f"[{', '.join(own.name for own in each)}]", (each[0].shape[0], self.starts[-1])
        self.is_float32, self.in_place = all(own.is_float32 for own in each), all(own.in_place for own in each)
        self._precision = np.concatenate([own.precision for own in each])
        self.least_slice = max(own.least_slice for own in each)

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        first, stop, _ = columns.indices(self.shape[1])
        return [
            part
            for own, (start, end) in zip(self.each, itertools.pairwise(self.starts), strict=True)
            if max(start, first) < min(end, stop)
            for part in own.read(rows, slice(max(first - start, 0), stop - start))
        ]


def side_by_side(**arguments: Data) -> tuple[Data, list[int]]:
    """Return the whole, which is a frame if any argument is, and how many columns each has."""
    frames = {name: own for name, data in arguments.items() if (own := frame_columns(data)) is not None}
    matrices = {name: as_matrix(data, name) for name, data in arguments.items() if name not in frames}
    shapes = {name: (own.length, len(own.each)) for name, own in frames.items()}
    shapes = {name: shapes.get(name) or matrices[name].shape for name in arguments}
    if len({rows for rows, _ in shapes.values()}) > 1:
        found = ", ".join(f"{name} has {rows}" for name, (rows, _) in shapes.items())
        raise ValueError(f"Found inputs with inconsistent numbers of samples: {found}.")
    if any(isinstance(own, OperatorMatrix) for own in matrices.values()):
        raise TypeError("This needs the entries of X, which a LinearOperator does not give.")
    widths = [width for _, width in shapes.values()]
    if not frames:
        return _Beside(list(matrices.values())), widths
    columns: list[Data] = []
    labels: list[Any] = []
    for name in arguments:
        if (frame := frames.get(name)) is None:
            columns += _columns_of(matrices[name])
        else:
            columns += frame.each
            labels += frame.labels or [frame.title] * bool(frame.title)
        labels += [f"x{j}" for j in range(len(labels), len(columns))]
    first = next(iter(frames.values()))
    return Assembled(columns, labels, first.length, first.library), widths


def _columns_of(matrix: Matrix) -> list[Array]:
    """Each keeps a narrow dtype, which tells the rank decision how it was rounded."""
    if not matrix.shape[1]:
        return []
    values = matrix.dense()
    return list(values.astype(matrix.dtypes[0], copy=False).T if matrix.dtypes[0].kind == "f" else values.T)
