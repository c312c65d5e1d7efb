"""`partial_fit` for the estimators that follow exactly from a summary."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from fastlinreg._api.normal_equations import JOINING, NormalEquations
from fastlinreg._data.census import Census
from fastlinreg._data.layout import Layout
from fastlinreg._passes.coded_tally import StreamTally, coded_tally
from fastlinreg._passes.reading import condense
from fastlinreg._passes.source import Source
from fastlinreg._passes.tallied import tallied
from fastlinreg._passes.tally import Tally
from fastlinreg._solvers.direct.resume import CannotResume
from fastlinreg._types import Data
from fastlinreg.estimators._base import LinearModel
from fastlinreg.estimators._names import feature_names

START_AGAIN = "Start a new estimator, and give it the first rows through partial_fit too."


class DeferredAttribute:
    """A fitted attribute that `partial_fit` leaves to be solved for when it is first read.

    Python looks here only if the estimator does not hold the attribute, so `fit` and `predict` pay nothing.
    """

    def __set_name__(self, owner: type[Streaming], name: str) -> None:
        self.name, owner._deferred = name, owner._deferred | {name}

    def __get__(self, model: Streaming | None, owner: type) -> Any:
        if model is None:
            return self
        if "_stream" not in vars(model):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")
        if not vars(model)["_stream"]["equations"].nobs:
            raise NotFittedError("There are no rows to fit: give partial_fit some that have a weight above zero.")
        return model._solve_stream()[self.name]


def deferred() -> Any:
    return DeferredAttribute()


class Streaming(LinearModel):
    """`_stream` holds the "equations" of the rows so far, the "parameters" at the last call, and the "limits" on
    the parameters that a summary taken from `fit` brings with it.
    """

    _reads_summaries = True
    _deferred: ClassVar[frozenset[str]] = frozenset({"_coding", "_censuses"})  # which a further chunk makes stale
    coef_, intercept_, fit_ = deferred(), deferred(), deferred()

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows. The model becomes the one that `fit` would give for all the rows so far.

        The solve waits until a result is asked for. After `fit`, this goes on from that data, or raises
        ValueError if the fit kept too little of it. If the call fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame, sparse matrix or Dask collection of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), or a number, optional

        Returns
        -------
        self
        """
        rows, state = self._read(X, y, sample_weight, chunk=True), self.__dict__
        given = rows.x_layout
        if "_stream" in state or "coef_" in state:
            equations, limits = self._earlier_rows()
            self._check_columns(given, self.n_features_in_)
            names = None
        else:
            equations, limits, names = NormalEquations(), {}, feature_names(given)
        self._check_stream(rows.targets, limits)
        tally = condense(rows, equations._tally)
        with JOINING:
            state = {name: value for name, value in self.__dict__.copy().items() if name not in self._deferred}
            if "_stream" in state:  # another thread may have added to it meanwhile
                equations = state["_stream"]["equations"]
            state.update(_stream=self._stream_of(equations._joined(tally), limits), n_features_in_=given.columns)
            if names is not None:
                state["feature_names_in_"] = names
            elif "_column_labels" not in state and (labels := given.labels):
                state["_column_labels"] = labels
            self.__dict__ = state  # in one step, which Ctrl-C cannot split
        return self

    def _stream_of(self, equations: NormalEquations, limits: dict[str, Any]) -> dict[str, Any]:
        parameters = {name: copy.copy(getattr(self, name)) for name in self._rules}
        return {"equations": equations, "parameters": parameters, "limits": limits}

    def _kept_of(self, rows: Source) -> dict[str, Any]:
        """Return what `fit` adds to its attributes for `partial_fit`. A fit on Dask collections has a tally already."""
        if (tally := rows.stream_tally()) is not None:
            return {"_stream": self._stream_of(NormalEquations()._joined(tally), {})}
        kept: dict[str, Any] = {"_target_names": rows.y.names} if rows.y.names else {}
        if censuses := rows.censuses():
            kept["_censuses"] = [census and tuple(census) for census in censuses]
        return kept

    def _solve_stream(self) -> dict[str, Any]:
        """Return the attributes, with the deferred ones filled in. Any that were set by hand stay."""
        state, solver = self.__dict__, object.__new__(type(self))
        solver.__dict__.update(state, **state["_stream"]["parameters"])  # a later set_params waits for the next call
        rows = tallied(state["_stream"]["equations"]._tally).with_bases(solver._bases())
        attributes = solver._solve(rows)
        if (coding := rows.coding) is not None:
            state["_coding"] = tuple(coding)  # first, since another thread may predict as soon as there is a `coef_`
        for name, value in attributes.items():
            state.setdefault(name, value)
        return state

    def _earlier_rows(self) -> tuple[NormalEquations, dict[str, Any]]:
        if stream := vars(self).get("_stream"):
            return stream["equations"], stream["limits"]
        try:
            if "fit_" not in vars(self):
                raise CannotResume("its coefficients were set by hand")
            coef = self.fit_.coef
            x = Layout(coef.shape[-1], self.fit_.feature_names, False, coef.dtype == np.float32, self.fit_._labels)
            y = Layout(len(np.atleast_2d(coef)), vars(self).get("_target_names"), coef.ndim == 1, False)
            terms, limits = self._resume(x, y)
        except CannotResume as reason:
            raise ValueError(
                f"partial_fit cannot go on from this {type(self).__name__}'s fit: {reason}. " + START_AGAIN
            ) from None
        tally: StreamTally = terms
        if (coding := self._fitted_coding()) is not None:
            tally = coded_tally(coding, tuple(census and Census(*census) for census in vars(self)["_censuses"]), terms)
        return NormalEquations()._joined(tally), limits

    @abstractmethod
    def _resume(self, x: Layout, y: Layout) -> tuple[Tally, dict[str, Any]]:
        """Return the tally of the rows that `fit` was given, with a term for every level, and its limits.

        Raise CannotResume if there is none.
        """

    def _check_stream(self, targets: int, limits: dict[str, Any]) -> None:
        """Refuse now the parameters that the solve would fail on, or get wrong."""
        if self.fit_intercept and limits.get("through_origin"):
            raise ValueError(
                "The first rows went through fit with fit_intercept=False, which kept no means, so partial_fit "
                f"cannot add an intercept. {START_AGAIN}"
            )
