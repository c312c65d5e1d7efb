"""A source of rows: something that can run a pass. Most solvers need no more, and so work wherever the rows lie."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn, cast

from fastlinreg._data.coding import Coding
from fastlinreg._data.layout import Layout
from fastlinreg._data.matrix import Matrix
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations, Solution
from fastlinreg._types import Array, Data

if TYPE_CHECKING:
    from fastlinreg._data.sparse import SparseMatrix
    from fastlinreg._passes.coded_tally import Censuses, StreamTally
    from fastlinreg._passes.gapped import AnyTally
    from fastlinreg._passes.rows import Rows
    from fastlinreg._passes.tally import Tally


class Absorbed(NamedTuple):
    """The degrees of freedom of the fixed effects that were taken out of the rows."""

    total: int
    unnested: int  # those that a clustered covariance counts


class Source:  # not an ABC, whose isinstance would slow every small fit
    """X, y and the weights. Reading an attribute never reads the data."""

    X: Matrix | Layout
    y: Matrix | Layout
    features: int
    targets: int
    width: int  # of [X y]
    nan_policy: str | None = None  # None where the caller has no such argument, and so cannot be advised to set it
    omit_nan = False
    sparse: SparseMatrix | None = None  # X, if it is sparse
    sparse_cost: float | None = None  # of a row's moments, in dense products, if passes read the rows as sparse
    absorbed = Absorbed(0, 0)
    ways = 0  # in which the rows are clustered

    @abstractmethod
    def run(self, request: kernels.Pass) -> Array:
        """Return the result of that pass. A moments pass also says what rounding each column's dtype carries."""

    @abstractmethod
    def as_exact(self) -> Source:
        """Return the same numbers, with their dtype's rounding kept out of the rank decision."""

    @abstractmethod
    def solve_at_once(
        self, alpha: float, *, centered: bool, resumable: bool = False, needs_factor: bool = False
    ) -> Solution | None:
        """Solve in one call to the kernels, if the problem is small and has an answer."""

    def correlations_at_once(self, *, centered: bool) -> Correlations | None:
        """As `solve_at_once`."""
        return None

    @abstractmethod
    def targets_by_gaps(self) -> list[Array] | None:
        """Return the sets of targets that omit the same rows, or None if all do."""

    @abstractmethod
    def for_targets(self, targets: Array) -> Source:
        """Return the source with one of those sets as y."""

    @property
    def x_layout(self) -> Layout:
        """Of X as it was given, in which a category is one column."""
        if (coding := self.coding) is not None:
            return coding.layout
        return self.X if isinstance(self.X, Layout) else self.X.layout

    @property
    def coding(self) -> Coding | None:
        """How X's columns came from a frame with categories, if they did."""
        return self.X.coding if isinstance(self.X, Matrix) else None

    def censuses(self) -> Censuses:
        """Return what a stream must remember of each column, for rows just read from a frame with categories."""
        return ()

    @property
    def gains_by_float32(self) -> bool:
        """Whether a `quick` moments pass is really the quicker."""
        return False

    def length(self) -> int:
        """Return the number of rows. Of a tally, these are only the rows that count, and it may have to be computed."""
        return self.filled_tally().nobs

    def known_tally(self) -> AnyTally | None:
        """Return the tally of the rows, if that is what the passes run on."""
        return None

    def stream_tally(self) -> StreamTally | None:
        """As `known_tally`, in the form that further rows can join."""
        return None

    def filled_tally(self) -> Tally:
        """As `known_tally`, where there is one, of one set of targets. It must have rows."""
        tally = cast("Tally", self.known_tally())
        return tally if tally.nobs else self.refuse_no_weight()

    def as_rows(self) -> Rows:
        raise TypeError(
            "This needs the rows in memory, and of a stream or a Dask collection there is only a summary. "
            "Leave out precompute, and give a path one column of y at a time."
        )

    def in_clusters(self, **labels: Data) -> Source:
        """Return the source with those groups or times, which `reduce` hands on as `Rows.clusters`."""
        return self.as_rows().in_clusters(**labels)

    def reduce[T](self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        """Call `run` on each part of the rows where it lies, and merge the results. Return None if there is none."""
        return run(self.as_rows())

    def refuse_bad_values(self) -> None:
        """Raise ValueError for a NaN, an infinity or a negative weight, if there is one."""

    def refuse_no_weight(self) -> NoReturn:
        raise NoWeightError("There are no rows to fit: none were given, or each was omitted or has a weight of zero.")
