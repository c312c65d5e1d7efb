"""Regression on rows that arrive in chunks."""

import os
import threading
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.least_squares import ols, ridge
from fastlinreg._data.census import Census
from fastlinreg._data.coding import Bases
from fastlinreg._data.layout import Layout
from fastlinreg._data.parameters import NAN_POLICIES, check_choice, check_flag
from fastlinreg._passes.coded_tally import CodedTally, StreamTally, merged
from fastlinreg._passes.gapped import GappedTally
from fastlinreg._passes.reading import condense, read_rows
from fastlinreg._passes.tallied import Tallied, tallied
from fastlinreg._passes.tally import Tally, empty_tally, small_tally
from fastlinreg._results.fit import LassoFit, LeastSquaresFit, RidgeFit
from fastlinreg._results.storage import opened, public, stamped
from fastlinreg._types import Array, Data

# Held while a tally is replaced by its merge, so that threads that feed one stream lose no chunk.
JOINING = threading.Lock()
os.register_at_fork(before=JOINING.acquire, after_in_parent=JOINING.release, after_in_child=JOINING.release)


@public
class NormalEquations:
    """The summary of any number of rows, from which least squares, ridge and the lasso follow.

    Feed it chunks with `update`, and join summaries with ``a + b`` or ``sum``. Its size depends only on the number
    of columns and levels. It is kept in twice float64's precision, so the answers are as accurate as QR's on all the
    rows, however they were cut and ordered. It pickles, so a job can stop and resume.

    Attributes
    ----------
    nobs : int
        The rows that count: those of non-zero weight that were not omitted.
    x_means : ndarray of shape (terms,)
    y_means : float or ndarray of shape (targets,)
        The weighted means. Once the targets have omitted different rows, all three have a leading axis for them.
    term_names : tuple of str, or None
        The names of the entries of `x_means`, and of the rows of a path. A category has a term for every level.

    Examples
    --------
    >>> from fastlinreg import NormalEquations
    >>> first = NormalEquations().update([[0, 1], [1, 0]], [4, 3])
    >>> second = NormalEquations().update([[2, 2]], [11]).update([[3, 1]], [10])
    >>> fit = (first + second).ols()
    >>> fit.coef, fit.intercept, fit.nobs
    (array([2., 3.]), 1.0, 4)
    """

    _tally: StreamTally | None = None

    def update(
        self, X: Data, y: Data, sample_weight: Data = None, *, nan_policy: Literal["raise", "omit"] = "raise"
    ) -> Self:
        """Add a chunk of any length. If it is refused, or the call is interrupted, nothing is added.

        Parameters
        ----------
        X, y, sample_weight, nan_policy
            As for `ols`. Each chunk must have the same columns, and may bring new levels. None of it is kept.

        Returns
        -------
        self
        """
        check_choice(nan_policy, "nan_policy", NAN_POLICIES)
        tally: StreamTally | None = small_tally(X, y, sample_weight)
        tally = tally or condense(read_rows(X, y, sample_weight, nan_policy, chunk=True, bases=Bases.NONE), self._tally)
        with JOINING:
            self._tally = self._joined(tally)._tally
        return self

    def _joined(self, tally: StreamTally | None) -> Self:
        joined = object.__new__(type(self))
        joined._tally = merged(self._tally, tally) if self._tally and tally else self._tally or tally
        return joined

    def __add__(self, other: NormalEquations) -> Self:
        return self._joined(other._tally) if isinstance(other, NormalEquations) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """`sum` starts from zero."""
        return self._joined(None) if isinstance(other, int) and other == 0 else NotImplemented

    @property
    def nobs(self) -> Any:
        return self._tally.nobs if self._tally else 0

    @property
    def x_means(self) -> Array:
        tally = self._filled().known_tally()
        return tally.means()[0] if isinstance(tally, GappedTally) else tally.means[: tally.x.columns]

    @property
    def y_means(self) -> Any:
        tally = self._filled().known_tally()
        if isinstance(tally, GappedTally):
            return tally.means()[1]
        return tally.means[-1].item() if tally.y.is_vector else tally.means[tally.x.columns :]

    @property
    def term_names(self) -> tuple[str, ...] | None:
        return self._filled().X.names

    def _filled(self) -> Tallied:
        if self._tally is None or not np.any(self.nobs):
            raise ValueError("There are no rows to fit: call update with some that have a weight above zero.")
        return tallied(self._tally)

    def ols(
        self, *, fit_intercept: bool = True, bounds: tuple[Data, Data] | None = None, sum_to: Data = None
    ) -> LeastSquaresFit | Any:
        """Return what `fastlinreg.ols` would for all the rows so far, with the standard errors."""
        return ols(self._filled(), None, fit_intercept=fit_intercept, bounds=bounds, sum_to=sum_to)

    def ridge(self, alpha: ArrayLike = 1.0, **options: Any) -> RidgeFit | Any:
        """Return what `fastlinreg.ridge` would for all the rows so far, with its options, such as `standardize`."""
        return ridge(self._filled(), None, alpha, **options)

    def lasso(self, alpha: float = 1.0, **options: Any) -> LassoFit:
        """Return what `fastlinreg.lasso` would for all the rows so far, with its options, such as `l1_ratio`."""
        from fastlinreg._api.lasso import lasso  # imports numba

        return lasso(self._filled(), None, alpha, **options)

    def lasso_path(self, *, fit_intercept: bool = True, l1_ratio: float = 1.0, **options: Any) -> tuple[Any, ...]:
        """Return `fastlinreg.enet_path`'s alphas, coefficients and gaps for one target, with its options.

        With `fit_intercept` it is the path of the centred rows, whose intercepts are ``y_means - x_means @ coefs``.
        """
        from fastlinreg._api.lasso import enet_path

        if isinstance(tally := self._filled().known_tally(), GappedTally):
            raise TypeError("A path is for one target. Keep a NormalEquations for each column of y.")
        tally = tally.with_fields(means=0) if check_flag(fit_intercept, "fit_intercept") else tally
        return enet_path(Tallied(tally), None, l1_ratio=l1_ratio, **options)

    def __repr__(self) -> str:
        shape = f", features={self._tally.x.columns}, targets={self._tally.y.columns}" if self._tally else ""
        shape += f", terms={self._tally.terms.x.columns}" if isinstance(self._tally, CodedTally) else ""
        return f"<NormalEquations: nobs={self.nobs}{shape}>"

    def __getstate__(self) -> dict[str, Any]:
        return stamped(_state_of(self._tally) if self._tally else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state := opened(state):
            self._tally = _tally_from(state)


def _state_of(tally: StreamTally) -> dict[str, Any]:
    if isinstance(tally, CodedTally):
        censuses = [census and tuple(census) for census in tally.censuses]
        return {"column_names": tally.column_names, "censuses": censuses, "terms": _state_of(tally.terms)}
    layouts = {"x": tally.x._asdict(), "y": tally.y._asdict()}
    if isinstance(tally, Tally):
        return layouts | tally.fields
    return layouts | {"parts": [(targets, _state_of(part)) for targets, part in tally.parts]}


def _tally_from(state: dict[str, Any]) -> Any:
    if "censuses" in state:
        censuses = tuple(census and Census(*census) for census in state["censuses"])
        return CodedTally(state["column_names"], censuses, _tally_from(state["terms"]))
    fields = dict(state)
    x, y = Layout(**fields.pop("x")), Layout(**fields.pop("y"))
    if "parts" in fields:
        return GappedTally(x, y, [(targets, _tally_from(part)) for targets, part in fields["parts"]])
    return empty_tally(x, y).with_fields(**fields)
