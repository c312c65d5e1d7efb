"""A design matrix of numbers and dummies, in which each category is held as a number for each row.

The direct solves and `predict` read those numbers. To the other solvers it is a sparse matrix, made when they ask.
So it is to the direct solves too, if a formula adds sparse columns that are not dummies, such as each level's slope.
"""

import copy
import functools
from typing import Any

import numpy as np
import scipy.sparse

from fastlinreg._data.coding import Coding
from fastlinreg._data.matrix import DOUBLE_EPSILON, Matrix
from fastlinreg._data.sparse import SparseMatrix
from fastlinreg._kernels import kernels
from fastlinreg._types import Array

NO_TERM, NO_LEVEL = -1, -2  # in place of a term: for a base, and for a row whose label is missing


class CodedMatrix(SparseMatrix):
    coding: Coding
    is_float32 = False

    def __init__(
        self, numbers: Matrix, number_terms: Array, codes: list[Array], terms: list[Array], coding: Coding, listed: Any
    ) -> None:
        """For each category, `codes` has a number for each row, and `terms` the column that each number stands for.

        `listed` is None, or a CSR array of the same shape as the whole, with the finite entries of any other columns.
        """
        self._numbers, self.codes, self.terms, self.coding = numbers, codes, terms, coding
        self.name, self.number_terms, self.listed = numbers.name, number_terms, listed
        self.has_level_passes = listed is None and bool(codes)
        self.shape = (numbers.shape[0], int(coding.starts[-1]))
        self._precision = np.full(self.shape[1], DOUBLE_EPSILON)
        self._precision[self.number_terms] = numbers.precision
        self.dtypes = [np.dtype(np.float64)]

    @property
    def numbers(self) -> Matrix:
        return self._numbers

    @functools.cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override, unused-ignore]
        return self.coding.term_names

    @property
    def levels(self) -> kernels.Levels:
        return kernels.Levels(self.codes, map(len, self.terms))

    @functools.cached_property
    def pairs_per_row(self) -> float:
        if self.listed is not None:
            return super().pairs_per_row
        return float(self.numbers.shape[1] + len(self.codes)) ** 2

    @functools.cached_property
    def canonical(self) -> Any:  # type: ignore[override]
        count, width = self.numbers.shape
        columns, values = (np.ones((count, width + len(self.codes)), kind) for kind in (np.int32, np.float64))
        columns[:, :width], values[:, :width] = self.number_terms, self.numbers.dense() if width else 0
        for k, (codes, terms) in enumerate(zip(self.codes, self.terms, strict=True)):
            columns[:, width + k] = terms.take(codes)
        stored = (columns >= 0) & (values != 0)
        # SciPy would widen the columns to the dtype of the starts, and every pass would then narrow them again.
        starts = np.append(0, stored.sum(axis=1).cumsum()).astype(scipy.sparse.get_index_dtype(maxval=stored.size))
        whole = scipy.sparse.csr_array((values[stored], columns[stored], starts), shape=self.shape)
        del columns, values, stored
        whole.sort_indices()
        return whole if self.listed is None else whole + self.listed

    def read(self, rows: slice | Array, columns: slice = slice(None)) -> list[Array]:
        if columns != slice(None):
            return super().read(rows, columns)
        each = [terms.take(codes[rows]) for codes, terms in zip(self.codes, self.terms, strict=True)]
        count = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        filled = np.zeros((count, self.shape[1])) if self.listed is None else self.listed[rows].toarray()
        if len(self.number_terms):
            filled[:, self.number_terms] = self.numbers.dense(rows)
        for terms in each:
            filled[terms >= 0, terms[terms >= 0]] = 1
            filled[terms == NO_LEVEL] = np.nan
        return [filled]

    def pick(self, rows: slice | Array) -> Matrix:
        codes, listed = [codes[rows] for codes in self.codes], None if self.listed is None else self.listed[rows]
        return CodedMatrix(self.numbers.pick(rows), self.number_terms, codes, self.terms, self.coding, listed)

    def as_exact(self) -> Matrix:
        exact = copy.copy(self)
        exact._numbers, exact._precision = self.numbers.as_exact(), np.full(self.shape[1], DOUBLE_EPSILON)
        return exact

    def sums_of_dummies(self, values: Array, groups: Array, count: int) -> Any:
        """Return the sparse (groups, columns) sums of each group's rows times their `values`, but for the numbers."""
        entries = []
        for codes, terms in zip(self.codes, self.terms, strict=True):
            kept = (columns := terms.take(codes)) >= 0
            entries.append((values[kept], groups[kept], columns[kept]))
        if self.listed is not None:
            own = self.listed.tocoo()
            entries.append((values[own.row] * own.data, groups[own.row], own.col))
        if not entries:
            return scipy.sparse.csr_array((count, self.shape[1]))
        values, groups, columns = map(np.concatenate, zip(*entries, strict=True))
        return scipy.sparse.csr_array((values, (groups, columns)), shape=(count, self.shape[1]))

    def add_effects(self, out: Array, coef: Array) -> None:
        """Add the share of ``X @ coef.T`` that is not the numbers'. That of a row with no level is NaN."""
        table = np.vstack([coef.T, np.full(len(coef), np.nan), np.zeros(len(coef))])  # `terms` counts from the end
        for codes, terms in zip(self.codes, self.terms, strict=True):
            out += table[terms].take(codes, axis=0)
        if self.listed is not None:
            out += self.listed @ coef.T
