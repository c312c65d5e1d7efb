"""Tests and diagnostics on a least-squares fit."""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._inference.gathering import from_parts
from fastlinreg._inference.hypotheses import restrictions
from fastlinreg._inference.influence import influence_of
from fastlinreg._inference.scores import RowScores
from fastlinreg._inference.significance import quietly
from fastlinreg._inference.statistics import Inference
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._results.frames import term_labels
from fastlinreg._results.prediction import NanPolicy, Predictor, omits
from fastlinreg._results.storage import public
from fastlinreg._types import Array, Data


@public
class WaldTest(NamedTuple):
    """What `LeastSquaresFit.wald_test` returns. With several targets, `statistic`, `pvalue` and `note` have a value
    for each.
    """

    statistic: Any  #: F; or chi-squared, if the fit was made with ``use_t=False``
    pvalue: Any
    df: int  #: the number of independent restrictions
    df_denom: Any  #: the F distribution's other degrees of freedom; infinite for chi-squared
    note: Any  #: why the statistic is NaN, or else empty


@public
class Influence(NamedTuple):
    """What `LeastSquaresFit.influence` returns. Each field has the shape of `predict`."""

    leverage: Array  #: the share of a row's fitted value that comes from its own y
    studentized: Array  #: the residual over its standard error, as the other rows estimate that
    cooks_distance: Array  #: how far the coefficients move without the row, in units of their classical errors


class Diagnostics(Inference, Predictor):
    @quietly
    def wald_test(self, hypothesis: Any, value: Any = None) -> WaldTest:
        """Test linear restrictions on the coefficients, all at once, under the fit's covariance.

        Parameters
        ----------
        hypothesis : str, or array of shape (restrictions, features) or (restrictions, 1 + features)
            Equations in "intercept" and the names that `summary` shows, such as ``"a = b, 2 * c + d = 1"``. A name
            on its own is tested against zero, and a category's name stands for each of its terms. Backticks may
            enclose a name, and must if it is a number. In a matrix, an extra first column is the intercept's.
        value : float or array of shape (restrictions,), default 0
            What a matrix times the coefficients is held to be.
        """
        from scipy.special import chdtrc, fdtrc

        matrix, values = restrictions(hypothesis, value, term_labels(self))
        part, count = self._parts[0][1] if self._parts else self, len(matrix)
        if matrix[:, 0].any() and not part._factor.centered:
            cause = "no intercept" if self._effects is None else "fixed effects, and so no error for its intercept"
            raise ValueError(f"The hypothesis names the intercept, but the fit has {cause}.")
        chi2, freedom = self._wald(matrix, values), self._freedom
        notes = np.select(
            [np.isfinite(chi2), np.less_equal(self.df_resid, 0), ~np.asarray(self._identifies(matrix))],
            ["", "There are too few rows to estimate an error.", "The data does not identify what is tested."],
            "Some combination of what is tested has no variance to go on: too few clusters, a row of leverage 1, "
            "or a perfect fit.",
        ).tolist()
        if self.use_t:
            statistic, pvalue = chi2 / count, fdtrc(count, freedom, chi2 / count)
        else:
            statistic, pvalue, freedom = chi2, chdtrc(count, chi2), np.inf
        return WaldTest(statistic, self._shaped(np.atleast_1d(pvalue)), count, freedom, notes)

    @from_parts(shared=True)
    def _identifies(self, matrix: Array) -> Any:
        return self._errors.combinations(matrix)[1].all()

    @from_parts()
    def _wald(self, matrix: Array, values: Array) -> Any:
        """Return the chi-squared statistics."""
        return self._shaped(self._errors.test(matrix, values, np.atleast_2d(self.coef)))

    @property
    @from_parts()
    @quietly
    def vif(self) -> Array:
        """Each term's variance inflation factor: ``1 / (1 - R²)`` of its regression on the others.

        It is infinite for a term that the others span, and NaN for a constant one.
        """
        errors = self._errors
        inflation = np.hypot.reduce(errors.rotation, axis=1, initial=0)
        inflation *= np.hypot.reduce(self._factor.root, axis=0, initial=0)
        return self._for_each_target(
            np.where(errors.slopes()[1], np.square(inflation), np.where(errors.spreads > 0, np.inf, np.nan))
        )

    def _for_each_target(self, values: Array) -> Array:
        return np.tile(values, (*self.coef.shape[:-1], 1))

    def influence(
        self, X: Data, y: Data = None, sample_weight: Data = None, *, nan_policy: NanPolicy = "raise"
    ) -> Influence:
        """Return each row's leverage, studentized residual and Cook's distance.

        The arguments must be those that were fitted; a fit from a formula takes its frame. A row that did not count
        gets NaN. So do the residual and the distance of a row of leverage 1, and those of a perfect fit.
        """
        if self._effects is not None or self._first_stage:
            raise TypeError("influence is for ols with no absorbed effects. To see theirs, fit them as categories.")
        refuse_lazy(X, "X")
        observed = self._observed(X, y, sample_weight, omit := omits(nan_policy))
        self._check_targets(observed.targets, observed.y.names or observed.y.labels)
        matrix, kept = self._terms_of_complete_rows(X, omit, observed)
        observed, found = observed.pick(kept), np.full((3, observed.count, observed.targets), np.nan)
        rows = Rows(matrix, observed.y, observed.weights, nan_policy)
        parts: Any = self._parts or [(slice(None), self)]
        for targets, part in parts:
            errors, own = part._errors, rows.for_targets(targets) if self._parts else rows
            if not errors.has_factor:
                raise ValueError("There are too few rows for this many columns, so each has a leverage of 1.")
            factor, coef = part._factor, part.coef.astype(float)
            solution = Solution(coef, part.intercept, part.rss, "", part.rank, part.rcond, part.nobs, factor, False)
            places = np.arange(found.shape[1])[kept, None] if self._parts else kept
            found[:, places, targets] = influence_of(RowScores(own, solution, errors.rotation), errors)
        return Influence(*(found if self.coef.ndim == 2 else found[..., 0]))
