"""Several least-squares fits side by side, with the F test of each against the one before it."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastlinreg._inference.significance import quietly
from fastlinreg._inference.table import _printable, covariance_of
from fastlinreg._results.fit import LeastSquaresFit
from fastlinreg._results.frames import beside_intercept, term_labels
from fastlinreg._results.instrumented import IVFit
from fastlinreg._results.storage import public
from fastlinreg._results.table import Summary, _Section
from fastlinreg._types import Array

_SAME = 1e-5  # Two fits' sums over the same rows agree to this, even in float32.


@public
class Comparison(Summary):
    """What `compare` returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    fvalue, f_pvalue : ndarray of shape (fits,)
        The test of each fit against the one before it. It is NaN for the first, and where neither is nested in the
        other; the table's notes say why.
    """

    fvalue: Array
    f_pvalue: Array


def named_fits(fits: Any) -> dict[str, LeastSquaresFit]:
    """Return one fit, or a list or dict of them, by name."""
    if not isinstance(fits, Mapping):
        fits = {f"({k + 1})": fit for k, fit in enumerate(fits if isinstance(fits, list | tuple) else [fits])}
    if not fits or not all(isinstance(fit, LeastSquaresFit) and fit.coef.ndim == 1 for fit in fits.values()):
        raise TypeError("This takes fits from ols or iv, or a list or dict of them, each with a 1-D y.")
    return dict(fits)


def compare(fits: Sequence[LeastSquaresFit] | Mapping[Any, LeastSquaresFit]) -> Comparison:
    """Set fits side by side, with a row for each term's coefficient and another for its standard error.

    Where a fit has the rows, the target and all the terms of its neighbour, the extra terms get an F test. It is
    Wald's, under the larger fit's covariance, and for classical errors that is the analysis of variance. Fits with
    instruments get no test.

    Parameters
    ----------
    fits : list or dict of fits from `ols` or `iv`
        A dict's keys head the columns.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np
    >>> from fastlinreg import compare, ols
    >>> x = np.arange(6.0)
    >>> y = [1, 0, 2, 5, 9, 17]
    >>> compare([ols(x, y), ols(np.c_[x, x**2], y)]).f_pvalue.round(3)
    array([  nan, 0.002])
    """
    named = named_fits(fits)
    names, each = [*map(_printable, named)], list(named.values())
    tests = [(np.nan, np.nan, ""), *(_test(*pair) for pair in itertools.pairwise(each))]
    fvalue, f_pvalue = np.array([test[:2] for test in tests]).T
    terms = [_terms(fit) for fit in each]
    rows = [["", *names]]
    for key in dict.fromkeys(key for own in terms for key in own):
        rows.append([_printable(key[0]), *(f"{own[key][0]:.4g}" if key in own else "" for own in terms)])
        rows.append(["", *(f"({own[key][1]:.4g})" if key in own else "" for own in terms)])
    for effect in dict.fromkeys(name for fit in each for name in _effects(fit)):
        rows.append([f"effects of {_printable(effect)}", *("yes" if effect in _effects(fit) else "" for fit in each)])
    if len({fit._target_name for fit in each}) > 1:
        rows.append(["target", *(_printable(fit._target_name or "") for fit in each)])
    rows.append(["rows", *(str(fit.nobs) for fit in each)])
    for label, name in (("R²", "rsquared"), ("adjusted R²", "rsquared_adj")):
        rows.append([label, *(f"{getattr(fit, name):.4f}" for fit in each)])
    for label, values in (("F against the previous", fvalue), ("its p-value", f_pvalue)):
        rows += [[label, *("" if np.isnan(value) else f"{value:.4g}" for value in values)]] * (len(each) > 1)
    notes = [f"{name}: {covariance_of(fit)}" for name, fit in zip(names, each, strict=True)]
    notes += [f"No F test for {name}: {why}" for name, (*_, why) in zip(names, tests, strict=True) if why]
    table = Comparison([_Section("Coefficients, with standard errors in brackets", [], rows, notes)])
    table.fvalue, table.f_pvalue = fvalue, f_pvalue
    return table


def term_places(fit: LeastSquaresFit) -> dict[tuple[str, int], int]:
    """Return each estimated term's place, with the intercept at 0, by its name and how many earlier terms have that."""
    places: dict[tuple[str, int], int] = {}
    for place, label in enumerate(term_labels(fit)):
        if place or fit._factor.centered:
            places[next(key for k in range(place + 1) if (key := (label, k)) not in places)] = place
    return places


def _terms(fit: LeastSquaresFit) -> dict[tuple[str, int], Array]:
    values = np.stack([beside_intercept(fit.intercept, fit.coef), beside_intercept(fit.intercept_stderr, fit.stderr)])
    return {key: values[:, place] for key, place in term_places(fit).items()}


def _effects(fit: LeastSquaresFit) -> list[Any]:
    return [name for name, *_ in fit._effects or ()]


def _agree(one: Any, other: Any, unit: Any = None) -> bool:
    return bool(np.all(np.abs(one - other) <= _SAME * (one if unit is None else unit)))


def _moments(fit: LeastSquaresFit, columns: Array, about_zero: bool) -> Array:
    """Return a root of the products of those columns and y."""
    factor = fit._factor
    rows = [np.c_[factor.root[:, columns], factor.projections[0]], np.r_[np.zeros(len(columns)), factor.residual_rms]]
    return np.vstack(rows + [np.r_[factor.x_means[columns], factor.y_means]] * about_zero)


def _holds(large: LeastSquaresFit, small: LeastSquaresFit) -> bool:
    """Tell whether the terms that have the same names are the same columns, beside the same y."""
    own, places = term_places(small), term_places(large)
    pairs = np.array([(place, places[key]) for key, place in own.items() if place], int).reshape(-1, 2).T - 1
    if set(_effects(small)) < set(_effects(large)):  # The factors are of different remainders, which can only shrink.
        before, after = (
            np.append(np.hypot.reduce(fit._factor.root[:, columns], axis=0, initial=0), fit._factor.residual_rms)
            for fit, columns in zip((small, large), pairs, strict=True)
        )
        spread = small._absorbed[1] if small._effects else small._factor.y_rms
        return bool((after <= (1 + _SAME) * before).all()) and _agree(spread, large._absorbed[1])
    about_zero = not small._factor.centered
    one, other = _moments(small, pairs[0], about_zero), _moments(large, pairs[1], about_zero)
    units = np.hypot.reduce(np.vstack([one, other]), axis=0).clip(1e-300)
    one, other = one / units, other / units
    return _agree(one.T @ one, other.T @ other, 1)


@quietly
def _test(one: LeastSquaresFit, other: LeastSquaresFit) -> tuple[float, float, str]:
    """Return the F statistic and its p-value, or the reason for having none."""
    from scipy.special import fdtrc

    large, small = sorted((one, other), key=lambda fit: fit.df_resid)
    own, places = term_places(small), term_places(large)
    extra = [place for key, place in places.items() if key not in own]
    count, freedom = small.df_resid - large.df_resid, large._freedom
    has_all = all(key in places or (not place and large._effects) for key, place in own.items())
    if isinstance(one, IVFit) or isinstance(other, IVFit):
        return np.nan, np.nan, "fits with instruments are tested with wald_test."
    if one.nobs != other.nobs or not _agree(one._factor.weight_sum, other._factor.weight_sum):
        return np.nan, np.nan, "the two fits have different rows or weights."
    if not (count and has_all and set(_effects(small)) <= set(_effects(large))):
        return np.nan, np.nan, "neither fit has all the other's terms, and more."
    if not (large._errors.has_factor and freedom > 0) or large._errors.perfect[0]:
        return np.nan, np.nan, "the larger fit is perfect."
    if set(_effects(small)) != set(_effects(large)) and len(small.coef) and not (small.term_names and large.term_names):
        return np.nan, np.nan, "beside further fixed effects, only named columns can be matched."
    if not _holds(large, small):
        return np.nan, np.nan, "the two fits have different values in y, or in terms of the same name."
    if large.cov_type != "nonrobust" and set(_effects(small)) != set(_effects(large)):
        return np.nan, np.nan, "fixed effects can be tested only with classical errors."
    value = np.nan
    if len(extra) == count and set(_effects(small)) == set(_effects(large)):  # This loses no digits to cancellation.
        value = large._wald(np.eye(1 + len(large.coef))[extra], np.zeros(count)) / count
    if np.isnan(value) and large.cov_type == "nonrobust":
        value = max(0, (small._factor.residual_rms / large._factor.residual_rms).item() ** 2 - 1) * freedom / count
    return value, fdtrc(count, freedom, value), "the extra terms have no joint error." * bool(np.isnan(value))
