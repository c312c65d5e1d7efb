"""What the results of stacks, groups and windows share."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from fastlinreg._data.parameters import check_choice
from fastlinreg._inference.gathering import Parts, gathered
from fastlinreg._inference.significance import Significance
from fastlinreg._results.effects import sum_of_effects
from fastlinreg._results.fit import Fit
from fastlinreg._results.frames import (
    Key,
    as_frame,
    beside_intercept,
    term_labels,
    with_targets,
)
from fastlinreg._results.prediction import omits
from fastlinreg._solvers.many.batch import Results
from fastlinreg._types import Array, Data

_OF_INTERCEPT = {
    "coef": "intercept",
    "stderr": "intercept_stderr",
    "tvalues": "intercept_tvalue",
    "pvalues": "intercept_pvalue",
}


class ManyFits(Fit, Significance):
    nobs: Array
    rank: Array
    alpha: Any
    _residuals: Array | None = None
    _absorbed: Any = 0  # the degrees of freedom of each fit's fixed effects
    _unidentified: Array | None = None  # like `coef` with the intercept put first; kept only if it has any
    _decays = False
    _own_rows = False  # the targets omitted different rows, so `nobs` and `rank` have an axis for them

    _evidence: Sequence[str] = ("alpha", "nobs", "rank")

    def __init__(self, results: Results, leading: tuple[int, ...], one_target: bool, centered: bool) -> None:
        def shaped(column: Array) -> Array:
            kept = column[: math.prod(leading)]
            return kept.reshape((*leading, *kept.shape[1 + one_target :]))

        found = {name: shaped(column) for name, column in results.by_name().items()}
        self.coef, self.intercept, self.nobs, self.rank = map(found.pop, ("coef", "intercept", "nobs", "rank"))
        if "unidentified" in found:
            self._unidentified = found.pop("unidentified")
        self.method, self._statistics, self._centered = "direct", found, centered

    def _joined(self, parts: Parts, targets: int) -> Self:
        def statistic(name: str) -> Array:
            shared = name in ("spans_constant", "freedom")
            return gathered(parts, targets, lambda part: part._statistics[name], axis=self.nobs.ndim, shared=shared)

        fit = super()._joined(parts, targets)
        names = [name for name in self._statistics if all(name in part._statistics for _, part in parts)]
        fit._statistics, fit._own_rows = {name: statistic(name) for name in names}, True
        if any(part._unidentified is not None for _, part in parts):
            fit._unidentified = gathered(parts, targets, lambda part: part._unknown_terms(), axis=self.nobs.ndim)
        if self._residuals is not None:
            fit._residuals = gathered(parts, targets, lambda part: part._residuals, axis=1)
        return fit

    def _statistic(self, name: str) -> Array:
        if name not in self._statistics:
            cure = "a fit with no penalty" if self._statistics else "statistics=True when you fit"
            raise AttributeError(f"{'df_resid' if name == 'freedom' else name} needs {cure}.")
        return self._statistics[name]

    @property
    def rss(self) -> Array:
        """The weighted residual sum of squares, without any penalty."""
        return self._statistic("rss")

    @property
    def rsquared(self) -> Array:
        """R² about the mean where the fit `has_constant`, and otherwise about zero."""
        return self._statistic("rsquared")

    @property
    def has_constant(self) -> Array:
        """Whether each fit has an intercept, or columns that add up to a constant on its rows."""
        self._statistic("rsquared")  # this raises unless statistics were asked for
        return self._statistics.get("spans_constant", np.full(self.nobs.shape, self._centered))

    @property
    def stderr(self) -> Array:
        """The standard error of each coefficient; NaN if its rows cannot identify it, or are fitted perfectly."""
        return self._statistic("stderr")

    @property
    def intercept_stderr(self) -> Array:
        """NaN if there is no intercept, or its rows cannot identify it."""
        return self._statistic("intercept_stderr")

    @property
    def df_resid(self) -> Array:
        """The residual degrees of freedom. With a `halflife` they are Satterthwaite's, and need standard errors."""
        if self._decays:
            return np.nan_to_num(self._statistic("freedom"))
        return np.asarray(np.maximum(self.nobs - self.rank - self._centered - self._absorbed, 0))

    @property
    def identified(self) -> Array:
        """Whether its rows identify each coefficient, in the shape of `coef`. It is False where there is no fit.

        A column that is constant in those rows, or depends on others, has its minimum-norm value in `coef`, and is NaN
        in `to_frame`.
        """
        return np.asarray(~(self._unknown_terms()[..., 1:] | np.isnan(self.coef)))

    @property
    def intercept_identified(self) -> Array:
        """As `identified`. A constant column gives way to the intercept, but a full set of dummies does not."""
        return np.asarray(~(self._unknown_terms()[..., 0] | np.isnan(self.intercept)))

    @property
    def _one_target(self) -> bool:
        return self.intercept.ndim == self.nobs.ndim and not self._own_rows

    @property
    def _leading(self) -> tuple[int, ...]:
        return tuple(self.nobs.shape[: self.nobs.ndim - self._own_rows])

    def _with_targets(self) -> tuple[Array, Array]:
        """Return coef and intercept with an axis for the targets."""
        return (self.coef[..., None, :], self.intercept[..., None]) if self._one_target else (self.coef, self.intercept)

    def _as_predicted(self, values: Array, single: bool) -> Array:
        values = values[..., 0] if self._one_target else values
        return values.astype(np.float32) if single and self.coef.dtype == np.float32 else values

    @property
    def _target_count(self) -> int:
        return int(self._with_targets()[1].shape[-1])

    def _keys(self) -> list[Key]:
        """Return what tells the problems apart."""
        return [Key("problem", np.arange(math.prod(self._leading)))]

    def to_frame(self, values: Literal["coef", "stderr", "tvalues", "pvalues"] = "coef") -> Any:
        """Return a data frame with a row for each problem (and target), and a column for each term.

        It is in the library that X came in, or else in pandas. `values` other than "coef" need ``statistics=True``.
        A coefficient that its rows cannot identify is NaN here, so that a mean passes over it; see `identified`.
        """
        check_choice(values, "values", tuple(_OF_INTERCEPT))
        table = beside_intercept(getattr(self, _OF_INTERCEPT[values]), getattr(self, values))
        if values == "coef":
            table[self._unknown_terms()] = np.nan
        start, count = 1 - self._centered, math.prod(self._leading)
        keys = self._keys() if self._one_target else with_targets(self._keys(), count, self)
        return as_frame(self._library, keys, term_labels(self)[start:], table.reshape(-1, table.shape[-1])[:, start:])

    def _unknown_terms(self) -> Array:
        if self._unidentified is not None:
            return self._unidentified
        lacking = self.coef.shape[-1] - self.rank
        lacking = lacking.reshape(lacking.shape + (1,) * (self.coef.ndim - lacking.ndim))
        if not ((lacking[..., 0] > 0) & ~np.isnan(self.intercept)).any():
            return np.zeros((*self.intercept.shape, 1 + self.coef.shape[-1]), bool)
        # A fit that was stored in format 1 has no mask. Its constant columns are held at exactly zero, but which
        # columns are collinear, only the standard errors tell.
        held = beside_intercept(np.zeros(self.intercept.shape, bool), self.coef == 0)
        unknown: Any = True
        if "stderr" in self._statistics:
            unknown = np.isnan(beside_intercept(self.intercept_stderr, self.stderr))
        return np.asarray((lacking > 0) & np.where(held.sum(axis=-1, keepdims=True) == lacking, held, unknown))

    def _omits(self, absorb: Data, nan_policy: str) -> bool:
        sum_of_effects(None, absorb, 0)  # refuses any
        return omits(nan_policy)
