"""What a least-squares fit's summary says, as plain text."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlinreg._inference.errors import Doubt
from fastlinreg._types import Array

_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")  # Unicode's bidirectional classes
_MENDED = (
    "Clustering in several ways gave some combination of the terms a negative variance, so the covariance was mended: "
    "its negative eigenvalues were set to zero."
)


Contents = tuple[list[str], list[list[str]], list[str]]  # facts, rows under their heading, and notes


def contents_by_target(fit: Any, alpha: float) -> list[Contents]:
    count = len(np.atleast_2d(fit.coef))
    found: list[Contents] = [([], [["term"]], ["No row is left for this target."])] * count
    for targets, part in fit._parts or [(range(count), fit)]:
        for target, contents in zip(targets, _contents(part, alpha), strict=True):
            found[target] = contents
    return found


def _printable(name: object) -> str:
    """Spell out the characters that would move a terminal's cursor, or reorder or break the line."""
    return "".join(ascii(letter)[1:-1] if _is_control(letter) else letter for letter in str(name))


def _is_control(letter: str) -> bool:
    return unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(letter) in _REORDERING


def covariance_of(fit: Any) -> str:
    """Describe the covariance of a fit that has no parts."""
    text, robust = f"{fit.cov_type} covariance", fit._robust
    if fit.cov_type == "cluster" and fit.df_resid > 0:
        return f"{text}, {' and '.join(map(str, robust.clusters or [robust.freedom + 1]))} clusters"
    if robust is None or robust.lags is None:
        return text
    kind = f"Driscoll-Kraay on {robust.clusters[0]} times" if robust.clusters else "Newey-West"
    return f"{text}, {kind} with maxlags {robust.lags}"


def _contents(fit: Any, alpha: float) -> Iterator[Contents]:
    coef, centered = np.atleast_2d(fit.coef), fit._factor.centered
    labels = ["intercept"] * centered + [*map(_printable, fit.term_names or (f"x{j}" for j in range(coef.shape[1])))]
    letter = "t" if fit.use_t else "z"
    heading = ["", "coef", "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    slopes = np.concatenate(
        [np.stack([fit.coef, fit.stderr, fit.tvalues, fit.pvalues], axis=-1), fit.conf_int(alpha)], axis=-1
    )
    own = [fit.intercept, fit.intercept_stderr, fit.intercept_tvalue, fit.intercept_pvalue]
    intercepts = np.concatenate([np.stack(own, axis=-1), fit.intercept_conf_int(alpha)], axis=-1).reshape(
        len(coef), 1, 6
    )
    numbers = np.concatenate([intercepts, slopes.reshape(*coef.shape, 6)], axis=1)[:, 1 - centered :]
    figures = np.reshape(
        [fit.rsquared, fit.rsquared_adj, fit.sigma, fit.fvalue, fit.f_pvalue, fit.llf, fit.aic, fit.bic], (8, -1)
    )
    doubts = fit._errors.of(*fit._terms(with_intercept=centered))[1]
    kind = "R²" if fit.has_constant else "Uncentred R² (about zero: there is no intercept)"

    for target, (r2, adjusted, sigma, f, f_pvalue, llf, aic, bic) in enumerate(figures.T):
        facts = [
            f"{fit.nobs} rows, {fit.df_resid} residual degrees of freedom, {covariance_of(fit)}",
            f"{kind} {r2:.4f}, adjusted {adjusted:.4f}, residual standard error {sigma:.4g}",
            f"F {f:.4g} (p {f_pvalue:.3g}), log-likelihood {llf:.6g}, AIC {aic:.6g}, BIC {bic:.6g}",
        ]
        if fit._effects is not None:
            sizes = (f"{_printable(name)} ({np.isfinite(values[target]).sum()})" for name, _, values, _ in fit._effects)
            within = np.ravel(fit.rsquared_within)[target]
            facts.append(f"Fixed effects, with their levels: {', '.join(sizes)}; R² within them {within:.4f}")
        rows = [[label, *(f"{value:.4g}" for value in row)] for label, row in zip(labels, numbers[target], strict=True)]
        yield facts, [heading, *rows], _notes(fit, target, np.array(labels, object), doubts[target], f)


def _notes(fit: Any, target: int, labels: Array, doubts: Array, fvalue: float) -> list[str]:
    errors = fit._errors
    if fit.df_resid <= 0 or not errors.has_factor:
        return ["There are too few rows for this many columns, so no error can be estimated."]
    constant = np.r_[np.zeros(int(fit._factor.centered), bool), errors.spreads == 0]
    robust, rounding = fit._robust, "its rows have a perfect fit"
    if fit.cov_type == "cluster" or (robust and robust.clusters):
        rounding = "too few clusters" if fit.cov_type == "cluster" else "too few times"
    held = "Constant" if fit._effects is None else "Explained by the fixed effects, and not identified"
    reasons = {
        f"{held}, so held at zero": constant,
        "Collinear, so not identified (the minimum-norm values are shown)": (doubts == Doubt.UNIDENTIFIED) & ~constant,
        "Resting on a row of leverage 1, which has no residual, so with no robust error": doubts == Doubt.LEVERAGE,
        f"With a variance that is only rounding ({rounding})": doubts == Doubt.ROUNDING,
    }
    notes = [f"{reason}: {', '.join(labels[which])}" for reason, which in reasons.items() if which.any()]
    if robust and robust.mended is not None and robust.mended[target]:
        notes.append(_MENDED)
    if errors.perfect[target]:
        notes.append("The fit is perfect: its residuals are only rounding, so no error can be estimated.")
    elif robust and np.isnan(fvalue) and fit.rank > fit.has_constant - fit._factor.centered:
        cause = "a row has leverage 1" if len(robust.blind) else rounding
        notes.append(f"There is no F test, as some combination of the terms has no variance to go on: {cause}.")
    return notes
