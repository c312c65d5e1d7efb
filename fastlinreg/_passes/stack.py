"""A stack of problems of one shape: X with more than two axes, and its y and weights."""

import copy
import math
from typing import Self

import numpy as np

from fastlinreg._data.gaps import targets_by_gaps
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.matrix import ArrayMatrix, check_dtype, precision_of
from fastlinreg._data.tensor import without_torch
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import slices
from fastlinreg._types import Array, Data


def is_stack(X: Data) -> bool:
    axes = 0
    while isinstance(X, list | tuple) and X and axes < 3:
        X, axes = X[0], axes + 1
    shape = getattr(X, "shape", ())
    return isinstance(shape, tuple) and axes + len(shape) > 2


def as_array(values: Data, name: str) -> Array:
    """Return a numeric array, which is a masked array only if some of its values are masked."""
    refuse_lazy(values, name)
    values = without_torch(values, name)
    try:
        array: Array = np.ma.array(values) if isinstance(values, list | tuple) else values
        array = array if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array) else np.asarray(array)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular stack of numbers: {error}") from None
    check_dtype(array.dtype, name)
    return array


def readable_stack(values: Array, name: str) -> Array:
    """Return (problems, rows, columns) as they are if kernels can read them, and otherwise converted."""
    if values.flags.aligned and kernels.reads_in_place(values[0]):
        return values
    table = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    return ArrayMatrix(table, name).dense().reshape(values.shape)


class Stack:
    """Each array has axes (problems, rows, columns)."""

    def __init__(self, X: Data, y: Data, sample_weight: Data = None, nan_policy: str | None = None) -> None:
        X, y = as_array(X, "X"), as_array(y, "y")
        self.nan_policy, self.leading, (self.rows, self.features) = nan_policy, X.shape[:-2], X.shape[-2:]
        self.count, self.one_target = math.prod(self.leading), y.ndim < X.ndim
        if y.shape != X.shape[:-1] and y.shape[:-1] != X.shape[:-1]:
            raise ValueError(
                f"X is a stack of shape {X.shape}, so y must have shape {X.shape[:-1]}, or one more axis for several "
                f"targets. It has shape {y.shape}."
            )
        self.targets = 1 if self.one_target else y.shape[-1]
        if 0 in (self.rows, self.targets):
            raise ValueError(f"Each problem needs rows and a target, but X is {X.shape} and y {y.shape}.")
        self.X = X.reshape(self.count, self.rows, self.features)
        self.y = y.reshape(self.count, self.rows, self.targets)
        self.weights = None if sample_weight is None else self._stacked(as_array(sample_weight, "sample_weight"))
        self.precision = np.full(self.features, precision_of(X.dtype))

    def _stacked(self, weights: Array) -> Array:
        if weights.shape not in ((), (self.rows,), (*self.leading, self.rows)):
            raise ValueError(
                f"sample_weight must be a number, or have shape {(self.rows,)} or {(*self.leading, self.rows)}, "
                f"but has shape {weights.shape}."
            )
        if weights.ndim > 1:
            return weights.reshape(self.count, self.rows, 1)
        column = ArrayMatrix(weights.reshape(-1), "sample_weight").dense()
        return np.broadcast_to(column, (self.count, self.rows, 1))

    def read(self, problems: slice) -> tuple[Array, Array, Array | None]:
        weights = None if self.weights is None else readable_stack(self.weights[problems], "sample_weight")
        return readable_stack(self.X[problems], "X"), readable_stack(self.y[problems], "y"), weights

    def targets_by_gaps(self) -> list[Array] | None:
        """Return the sets of targets that omit the same rows, or None if they all do."""
        if self.nan_policy != "omit" or self.targets == 1:
            return None
        parts = slices(0, self.count, self.rows * self.targets, least=1)
        return targets_by_gaps(readable_stack(self.y[part], "y").reshape(-1, self.targets) for part in parts)

    def for_targets(self, targets: Array) -> Self:
        stack = copy.copy(self)
        stack.y, stack.targets = self.y[:, :, targets], len(targets)
        return stack

    def problem(self, place: int) -> Rows:
        weights = None if self.weights is None else self.weights[place, :, 0]
        y = self.y[place, :, 0] if self.one_target else self.y[place]
        return Rows(self.X[place], y, weights, self.nan_policy)

    def name_of(self, place: int) -> str:
        return f"problem {[int(i) for i in np.unravel_index(place, self.leading)]} of the stack"
