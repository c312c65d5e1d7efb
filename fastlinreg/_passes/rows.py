"""The source whose rows are in memory."""

import functools
import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from fastlinreg._data.basis import through_basis
from fastlinreg._data.clusters import Clusters, read_clusters, unlabelled
from fastlinreg._data.convert import as_matrix
from fastlinreg._data.gaps import targets_by_gaps
from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.refusals import NoWeightError, check_not_empty, check_same_length, refuse_bad_value
from fastlinreg._data.tensor import without_torch
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations, Solution
from fastlinreg._passes.driver import reduce_rows, run_pass
from fastlinreg._passes.source import Source
from fastlinreg._passes.views import Viewable, slices, sparse_cost
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import lender
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._data.coded import CodedMatrix
    from fastlinreg._data.sparse import SparseMatrix
    from fastlinreg._passes.dummies import Dummies


def as_sparse(matrix: Matrix) -> SparseMatrix | None:
    """Return the matrix if it is sparse, without importing SciPy's sparse package to find out."""
    return cast("SparseMatrix", matrix) if hasattr(matrix, "compressed") else None


def as_coded(matrix: Matrix) -> CodedMatrix | None:
    return None if matrix.coding is None else cast("CodedMatrix", matrix)


def as_weights(sample_weight: Data, X: Matrix) -> Matrix | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real) or getattr(sample_weight, "shape", None) == ():
        sample_weight = np.broadcast_to(np.asarray(without_torch(sample_weight, "sample_weight")), X.shape[0])
    weights = as_matrix(sample_weight, "sample_weight")
    if not weights.is_vector:
        raise ValueError(f"Sample weights must be 1D array or scalar, but sample_weight has shape {weights.shape}.")
    check_same_length(X, weights)
    return weights


class Rows(Source, Viewable):
    """A regression's data, checked for shape. Its values are checked by the passes that read them."""

    X: Matrix
    y: Matrix

    def __init__(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        nan_policy: str | None = None,
        basis: Any = None,
        *,
        may_be_empty: bool = False,
        by_position: bool = False,
        clusters: Clusters = (),
    ) -> None:
        """`by_position` pairs pandas objects whatever their indexes say."""
        if not (by_position or (type(y) is np.ndarray and sample_weight is None)):
            check_pairing(X=X, y=y, sample_weight=sample_weight)
        self.nan_policy, self.omit_nan = nan_policy, nan_policy == "omit"
        self.X, self.y = as_matrix(X, "X"), as_matrix(y, "y")
        if basis is not None:
            self.X = through_basis(self.X, basis, allow_nan=self.omit_nan)
        check_not_empty(self.X, needs_rows=not may_be_empty, needs_columns=False)
        check_same_length(self.X, self.y)
        check_not_empty(self.y, needs_rows=False)
        self.weights = as_weights(sample_weight, self.X)
        self.count, self.features = self.X.shape
        self.targets = self.y.shape[1]
        self.width = self.features + self.targets
        self.sparse, self.clusters, self.ways = as_sparse(self.X), clusters, len(clusters)

    @property
    def in_place(self) -> bool:
        return self.X.in_place and self.y.in_place and (self.weights is None or self.weights.in_place)

    @functools.cached_property
    def sparse_cost(self) -> float | None:  # type: ignore[override]
        return None if self.sparse is None else sparse_cost(self.sparse, self.targets)

    @functools.cached_property
    def dummies(self) -> Dummies:
        """For an X with categories."""
        from fastlinreg._passes.dummies import Dummies  # which runs passes on the rows of the numbers

        return Dummies(self, cast("CodedMatrix", self.X))

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        sparse = None if dense or self.sparse_cost is None else self.sparse
        whole = sparse is not None or self.in_place
        for rows in slices(start, stop, self.width, whole=whole):
            yield rows, self.view(rows, sparse)

    def screened_views(self, start: int, stop: int) -> Iterator[tuple[slice, kernels.View]]:
        if not self.omit_nan:
            yield from self.views(start, stop, dense=True)
            return
        for rows in slices(start, stop, self.width):
            parts, weights = self.X.read(rows) + self.y.read(rows), self.weights_of(rows)
            for part in parts:
                weights[np.isnan(part).reshape(len(part), -1).any(axis=1)] = 0
            yield rows, kernels.View(parts, weights, self.X.precision, omit_nan=True)

    def view(self, rows: slice, sparse: SparseMatrix | None = None) -> kernels.View:
        """It is dense unless X is given as `sparse`."""
        parts = self.y.read(rows) if sparse else self.X.read(rows) + self.y.read(rows)
        weights = None if self.weights is None else self.weights.dense(rows)[:, 0]
        compressed = sparse.compressed(rows) if sparse else None
        return kernels.View(parts, weights, self.X.precision, omit_nan=self.omit_nan, sparse=compressed)

    def run(self, request: kernels.Pass) -> Array:
        return run_pass(request, self) if self.X.coding is None else self.dummies.run(request, self)

    @property
    def gains_by_float32(self) -> bool:
        return self.sparse is None

    def weights_of(self, rows: slice | Array = slice(None)) -> Array:
        """Return those rows' weights as a new float64 vector: ones, if there are none."""
        if self.weights is None:
            return np.ones(len(range(self.count)[rows] if isinstance(rows, slice) else rows))
        return self.weights.dense(rows)[:, 0].astype(np.float64)

    def length(self) -> int:
        return self.count

    def as_rows(self) -> Rows:
        return self

    def pick(self, rows: slice | Array) -> Rows:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return Rows(self.X.pick(rows), self.y.pick(rows), self.weights and self.weights.pick(rows), self.nan_policy)

    def as_exact(self) -> Rows:
        return Rows(self.X.as_exact(), self.y, self.weights, self.nan_policy, clusters=self.clusters)

    def targets_by_gaps(self) -> list[Array] | None:
        if not (self.omit_nan and self.targets > 1):
            return None
        return targets_by_gaps(self.y.dense(rows) for rows in slices(0, self.count, self.targets))

    def for_targets(self, targets: Array | slice) -> Rows:
        values = self.y.dense(columns=targets) if isinstance(targets, slice) else self.y.take(targets, slice(None)).T
        y = ArrayMatrix(values, self.y.name)
        return Rows(self.X, y, self.weights, self.nan_policy, clusters=self.clusters)

    def in_clusters(self, **labels: Data) -> Rows:
        return self.with_clusters(read_clusters(self.count, self.omit_nan, **labels))

    def with_clusters(self, clusters: Clusters) -> Rows:
        """Under "omit", a row with no label loses its weight."""
        return Rows(self.X, self.y, self.without(unlabelled(clusters)).weights, self.nan_policy, clusters=clusters)

    def without(self, gaps: Array | None) -> Rows:
        """Under "omit": return the source in which the rows that a mask chooses are missing too."""
        if gaps is None:
            return self
        weights = ArrayMatrix(np.where(gaps, np.nan, self.weights_of()), "sample_weight")
        return Rows(self.X, self.y, weights, self.nan_policy, clusters=self.clusters)

    def counting(self) -> Array | None:
        """Return whether each row counts for some target, or None if all do."""
        if self.weights is None and not self.omit_nan:
            return None
        counts, X = np.empty(self.count, bool), self.X.numbers

        def run(start: int, stop: int) -> None:
            for rows in slices(start, stop, X.shape[1] + self.targets):
                counts[rows] = (weights := self.weights_of(rows)) != 0
                if self.omit_nan:
                    gaps = np.isnan(weights) | np.isnan(self.y.dense(rows)).all(axis=1)
                    for part in X.read(rows):
                        gaps |= np.isnan(part) if part.ndim == 1 else np.isnan(part).any(axis=1)
                    counts[rows] &= ~gaps

        cost = crossovers.LEVEL_SUM_COST * (X.shape[1] + self.targets if self.omit_nan else 1)
        reduce_rows(self.count, cost, run, lambda *_: None)
        return None if counts.all() else counts

    def _plain_arrays(self) -> tuple[Array, Array, Array | None] | None:
        """Return X, y and the weights if each is one array that means just what its dtype says."""
        X, y, weights = self.X.plain, self.y.plain, self.weights.plain if self.weights else None
        if X is None or y is None or self.omit_nan or (weights is None) != (self.weights is None):
            return None
        return X, y, weights

    def solve_at_once(
        self, alpha: float, *, centered: bool, resumable: bool = False, needs_factor: bool = False
    ) -> Solution | None:
        if (arrays := self._plain_arrays()) is None:
            return None
        X, y, weights = arrays
        return (
            kernels.solve_small(X, y, weights, alpha, centered, lender, resumable=resumable, needs_factor=needs_factor)
            or None
        )

    def correlations_at_once(self, *, centered: bool) -> Correlations | None:
        return None if (arrays := self._plain_arrays()) is None else kernels.correlate_small(*arrays, centered, lender)

    @property
    def advice(self) -> str:
        """The end of the message about a missing value."""
        return ', or pass nan_policy="omit"' if self.nan_policy else ""

    def refuse_bad_values(self) -> None:
        for matrix in (self.weights, self.X, self.y):
            if matrix is not None:
                refuse_bad_value(
                    matrix, allow_nan=self.omit_nan, allow_negative=matrix is not self.weights, advice=self.advice
                )

    def refuse_no_weight(self) -> NoReturn:
        if self.omit_nan:
            raise NoWeightError("No rows are left to fit: each has a NaN, a masked value or a weight of zero.")
        raise NoWeightError("Sample weights must contain at least one non-zero number, but sample_weight is all zero.")

    def counted(self) -> tuple[Array | slice, Array, Array]:
        """Return which rows count, and their y and weights as float64. For data with few rows."""
        y = self.y.dense().astype(np.float64)
        weights = self.weights_of()
        if self.omit_nan:
            weights[np.isnan(weights) | np.isnan(y).any(axis=1)] = 0
            weights[self.X.rows_with_nan()] = 0
            y[weights == 0] = 0
        if not (np.isfinite(y).all() and 0 <= weights.min() <= weights.max() < np.inf):
            self.refuse_bad_values()
        if weights.all():
            return slice(None), y, weights
        if not self.omit_nan:
            self.refuse_bad_values()  # no pass will read the rows of zero weight
        if not weights.any():
            self.refuse_no_weight()
        kept = np.flatnonzero(weights)
        return kept, y[kept], weights[kept]


def check_has_columns(rows: Source) -> None:
    if not rows.features:
        raise ValueError("X has no columns, so there is no path. To fit the mean, call ols.")
