"""Instrumental variables, by two-stage least squares."""

import functools
from typing import Any, Literal

from fastlinreg._api.absorbed import Design
from fastlinreg._api.formula import fit_formula
from fastlinreg._data.beside import side_by_side
from fastlinreg._data.clusters import cluster_columns
from fastlinreg._data.coding import Bases, Coding
from fastlinreg._data.lazy import is_lazy
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import NAN_POLICIES, check_choice, check_flag
from fastlinreg._inference.instruments import first_stage_f, stage_covariance
from fastlinreg._inference.robust import CovarianceChoice, check_covariance
from fastlinreg._passes.source import Source
from fastlinreg._results.fit import LeastSquaresFit
from fastlinreg._results.instrumented import IVFit
from fastlinreg._solvers.direct.two_stage import two_stages
from fastlinreg._solvers.route import solve_direct
from fastlinreg._types import Data


def iv(
    X: Data,
    y: Data,
    endog: Data = None,
    instruments: Data = None,
    *,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    absorb: Data = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    cov_type: str = "nonrobust",
    groups: Data = None,
    maxlags: int | None = None,
    times: Data = None,
    use_t: bool = True,
) -> IVFit:
    """Fit y on X and `endog` by two-stage least squares, where endog may be correlated with the errors.

    The formula is ``iv("y ~ x | d ~ z", frame)``, or ``"y ~ x | firm | d ~ z"`` with fixed effects. That frame
    may be on Dask.

    Parameters
    ----------
    X : array or data frame of shape (rows, features), or None
        The exogenous columns, which are their own instruments.
    y : array of shape (rows,) or (rows, targets)
    endog : array or data frame
        The endogenous columns. Their coefficients follow X's.
    instruments : array or data frame
        Columns that move endog, and have no other bearing on y. There must be at least as many terms as endog has.
    sample_weight, fit_intercept, absorb, nan_policy, cov_type, groups, maxlags, times, use_t
        As for `ols`.

    Returns
    -------
    IVFit

    Raises
    ------
    ValueError
        If there are too few instruments, not counting those that X, the effects or the others already span.

    Examples
    --------
    >>> from fastlinreg import iv
    >>> fit = iv(None, [1, 5, 4, 12], endog=[0, 2, 1, 5], instruments=[0, 0, 1, 1])
    >>> fit.coef.round(6), round(fit.intercept, 6)
    (array([2.5]), 0.5)
    """
    arguments: dict[str, Any] = locals()
    del arguments["endog"], arguments["instruments"]
    if type(X) is str:
        if endog is not None or instruments is not None:
            raise TypeError('With a formula, endog and the instruments are its last part: "y ~ x | endog ~ z".')
        return fit_formula(_iv, arguments | {"widths": None})
    given = {"X": X, "endog": endog, "instruments": instruments}
    if lazy := [name for name, own in (given | {"y": y}).items() if is_lazy(own)]:
        raise TypeError(
            f'{lazy[0]} is a Dask collection, so iv needs a formula and one frame: iv("y ~ x | endog ~ z", frame).'
        )
    if endog is None or instruments is None:
        raise TypeError("iv needs endog and instruments, unless it is given a formula.")
    check_pairing(**given, y=y, sample_weight=sample_weight, absorb=absorb, **cluster_columns(groups, times))
    whole, widths = side_by_side(**{name: own for name, own in given.items() if own is not None})
    arguments |= {"X": whole, "widths": widths[-2:]}
    return _iv(**arguments)


def _iv(
    X: Data,
    y: Data,
    widths: list[int],
    sample_weight: Data,
    fit_intercept: bool,
    absorb: Data,
    nan_policy: str,
    use_t: bool,
    **covariance: Any,
) -> IVFit:
    """X ends with the columns of endog and of the instruments, which have those `widths`."""
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    choice, centered = check_covariance(**covariance, absorb=absorb), check_flag(fit_intercept, "fit_intercept")
    use_t = check_flag(use_t, "use_t")
    design = Design(X, y, sample_weight, absorb, nan_policy, None, Bases.of_least_squares(centered), **choice.labels)
    columns, coding = design.rows.x_layout.columns, design.rows.coding
    stops = [columns - sum(widths), columns - widths[1], columns]
    exogenous, regressors, terms = stops if coding is None else coding.starts[stops].tolist()
    if regressors == exogenous:
        raise ValueError("endog has no terms, so there is nothing to instrument. Call ols.")
    if terms - regressors < regressors - exogenous:
        raise ValueError(
            f"There are too few instruments: endog has {regressors - exogenous} term(s), and the instruments have "
            f"{terms - regressors}."
        )

    def fitter(rows: Source, _: object, centered: bool) -> _OnAllColumns:
        return _OnAllColumns(rows, exogenous, regressors, choice, centered=centered)._matched_to(rows, False)

    return design.fit_then(fitter, functools.partial(_OnAllColumns.finished, columns=stops[1], use_t=use_t), centered)


class _OnAllColumns(LeastSquaresFit):
    """The answer with zeros for the instruments, in which form fixed effects and the columns' names are added."""

    def __init__(
        self, rows: Source, exogenous: int, regressors: int, choice: CovarianceChoice, *, centered: bool
    ) -> None:
        stages = two_stages(solve_direct(rows, 0.0, centered=centered), exogenous, regressors)
        super().__init__(stages.second.on_all)
        self.fit = IVFit(stages.second.solution, stage_covariance(rows, stages.second, choice))
        self.fit._first_stage = first_stage_f(rows, stages, choice)

    def finished(self, columns: int, use_t: bool) -> IVFit:
        """The fit keeps that many of the columns."""
        fit, added = self.fit, {name: value for name, value in vars(self).items() if name != "fit"}
        vars(fit).update(added | vars(fit), intercept=self.intercept, use_t=use_t)
        fit.feature_names, fit._labels = (own and own[:columns] for own in (self.feature_names, self._labels))
        if self._coding is not None:
            coding = Coding(*(own[:columns] for own in self._coding))
            fit._coding = tuple(coding) if coding.categories else None
        return fit
