"""Sums over eigenvectors, weighted by a row of positive *filters* for each alpha.

The filters are smooth in alpha, so fewer of them span the rest, which saves products.
"""

from collections.abc import Callable

import numpy as np

from fastlinreg._passes.algebra import blas_product
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_SPAN_ERROR, _SINGLE_SPAN_ERROR = 1e-10, 2e-6  # relative to each entry
_LEAST_SPANNED = 1e-3  # of a filter's largest entry, once the columns are balanced; a lesser one would cancel


def _spanned(filters: Array, error: float) -> tuple[Array, Array] | None:
    """Return two factors whose product is `filters`, by pivoted Gram-Schmidt; or None if that would save nothing."""
    if filters.shape[1] <= crossovers.UNTHREADED_ORDER:
        return None
    shapes = filters / filters.max(axis=1)[:, None]
    balance = np.sqrt(shapes.min(axis=0) * shapes.max(axis=0))
    sizes = (filters / balance).max(axis=1)[:, None]
    if not ((entries := filters / balance / sizes) > _LEAST_SPANNED).all():
        return None
    rest, mixing, spanning = entries.copy(), list[Array](), list[Array]()
    while np.abs(rest / entries).max() > error:
        if len(spanning) >= len(filters) - 1:
            return None
        lengths = np.linalg.norm(rest, axis=1)
        spanning.append(rest[lengths.argmax()] / lengths.max())
        mixing.append(np.einsum("ak,k", rest, spanning[-1]))
        rest -= np.outer(mixing[-1], spanning[-1])
    return np.column_stack(mixing) * sizes, np.array(spanning) * balance


class Filters:
    """U holds some rows of the eigenvectors. It must be in the dtype of `rotated`, as the results are."""

    def __init__(self, filters: Array, rotated: Array, product: Callable[[Array, Array], Array] = blas_product) -> None:
        """`rotated` is U'y: (rank, targets). `product` multiplies by a transpose."""
        self.product, dtype = product, rotated.dtype
        mixing, spanning = _spanned(filters, _SPAN_ERROR if dtype == np.float64 else _SINGLE_SPAN_ERROR) or (
            None,
            filters,
        )
        self.mixing, self.spanning = None if mixing is None else mixing.astype(dtype), spanning.astype(dtype)
        self.rotated, self.stacked = np.ascontiguousarray(rotated.T), None
        if len(self.rotated) <= crossovers.MOST_STACKED_TARGETS:
            self.stacked = np.concatenate(self.rotated[:, None] * self.spanning)

    def _mixed(self, sums: Array) -> Array:
        """Take (sums, spanning filters); return (alphas, sums)."""
        return sums.T if self.mixing is None else self.product(self.mixing, sums)

    def _filtered(self, U: Array, right: Array) -> Array:
        """Return U (f * right'): (alphas, rows, len(right))."""
        filtered = (self.spanning[:, None] * U).reshape(len(self.spanning) * len(U), -1)
        return self._mixed(self.product(filtered, right).reshape(len(self.spanning), -1).T).reshape(
            -1, len(U), len(right)
        )

    def of_targets(self, U: Array) -> Array:
        """Return U (f * U'y): (alphas, rows, targets)."""
        if self.stacked is None:
            return self._filtered(U, self.rotated)
        sums = self.product(U, self.stacked).reshape(-1, len(self.spanning))
        return self._mixed(sums).reshape(-1, len(U), len(self.rotated))

    def of_pairs(self, U: Array) -> Array:
        """Return U (f * U'): (alphas, rows, rows)."""
        return self._filtered(U, U)

    def of_squares(self, squares: Array) -> Array:
        """Return U^2 f, which is the diagonal of that: (alphas, rows)."""
        return self._mixed(self.product(squares, self.spanning))
