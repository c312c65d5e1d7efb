"""SciPy's LinearOperator: an X that can only be multiplied."""

from typing import Any

import numpy as np

from fastlinreg._data.matrix import Matrix, check_dtype
from fastlinreg._types import Array


class OperatorMatrix(Matrix):
    def __init__(self, operator: Any, name: str) -> None:
        check_dtype(np.dtype(operator.dtype), name)
        self.operator, self.name, self.shape = operator, name, (int(operator.shape[0]), int(operator.shape[1]))
        self.set_dtypes([np.dtype(operator.dtype)])

    def product_epsilon(self) -> float:
        """A float32 matrix times a float64 vector is usually computed in float64."""
        return float(np.finfo(np.result_type(self.operator.matvec(np.ones(self.shape[1])), np.float32)).eps)

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        raise TypeError(
            f"{self.name} is a LinearOperator, whose entries cannot be read. Only least squares and ridge take one, "
            'without positive=True or nan_policy="omit".'
        )

    def times(self, vector: Array, *, transposed: bool = False) -> Array:
        product = np.asarray((self.operator.rmatvec if transposed else self.operator.matvec)(vector), np.float64)
        if not np.isfinite(product).all():
            raise ValueError(f"The LinearOperator {self.name} returned NaN or infinity.")
        return product
