"""A least-squares fit's summary, as text and as HTML."""

import html
from typing import Any, NamedTuple

import numpy as np


class _Section(NamedTuple):
    """One target's."""

    title: str
    facts: list[str]
    rows: list[list[str]]  # the first is the heading
    notes: list[str]


class Summary:
    def __init__(self, sections: list[_Section]) -> None:
        self._sections = sections

    def __repr__(self) -> str:
        lines = []
        for title, facts, rows, notes in self._sections:
            first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
            table = [
                "  ".join(
                    [row[0].ljust(first), *(cell.rjust(width) for cell, width in zip(row[1:], widths, strict=True))]
                )
                for row in rows
            ]
            lines += [title, *facts, "", table[0], "-" * len(table[0]), *table[1:], *notes, ""]
        return "\n".join(lines[:-1])

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        parts = []
        for title, facts, rows, notes in self._sections:
            body = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in rows[1:])
            table = f"<table><thead><tr>{tagged('th', rows[0])}</tr></thead><tbody>{body}</tbody></table>"
            parts.append(tagged("strong", [title]) + tagged("div", facts) + table + tagged("div", notes))
        return "".join(parts)


def summarize(fit: Any, alpha: float) -> Summary:
    coef, centered = np.atleast_2d(fit.coef), fit._factor.centered
    names = [str(name) for name in fit.term_names or (f"x{j}" for j in range(coef.shape[1]))]
    letter = "t" if fit.cov_type == "nonrobust" else "z"
    heading = ["", "coef", "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    slopes = np.concatenate(
        [np.stack([fit.coef, fit.stderr, fit.tvalues, fit.pvalues], axis=-1), fit.conf_int(alpha)], axis=-1
    )
    own = [fit.intercept, fit.intercept_stderr, fit.intercept_tvalue, fit.intercept_pvalue]
    intercepts = np.concatenate([np.stack(own, axis=-1), fit.intercept_conf_int(alpha)], axis=-1).reshape(
        len(coef), 1, 6
    )
    numbers = np.concatenate([intercepts, slopes.reshape(*coef.shape, 6)], axis=1)[:, 1 - centered :]
    labels = ["intercept"] * centered + names
    figures = np.reshape(
        [fit.rsquared, fit.rsquared_adj, fit.sigma, fit.fvalue, fit.f_pvalue, fit.llf, fit.aic, fit.bic], (8, -1)
    )

    sections = []
    for target, (table, (r2, adjusted, sigma, f, f_pvalue, llf, aic, bic)) in enumerate(
        zip(numbers, figures.T, strict=True)
    ):
        facts = [
            f"{fit.nobs} rows, {fit.df_resid} residual degrees of freedom, {fit.cov_type} covariance",
            f"R² {r2:.4f}, adjusted {adjusted:.4f}, residual standard error {sigma:.4g}",
            f"F {f:.4g} (p {f_pvalue:.3g}), log-likelihood {llf:.6g}, AIC {aic:.6g}, BIC {bic:.6g}",
        ]
        rows = [[label, *(f"{value:.4g}" for value in row)] for label, row in zip(labels, table, strict=True)]
        title = "Least squares" + (f", target {target}" if fit.coef.ndim == 2 else "")
        sections.append(_Section(title, facts, [heading, *rows], _notes(fit, labels, table[:, 1])))
    return Summary(sections)


def _notes(fit: Any, labels: list[str], errors: Any) -> list[str]:
    if fit.df_resid <= 0 or len(fit._factor.basis) < fit.rank:
        return ["There are too few rows for this many columns, so no error can be estimated."]
    constant = np.r_[np.zeros(int(fit._factor.centered), bool), fit._geometry.spreads == 0]
    reasons = {
        "Constant, so held at zero": constant,
        "Collinear, so not identified (the minimum-norm values are shown)": np.isnan(errors) & ~constant,
    }
    return [
        f"{reason}: {', '.join(np.array(labels, object)[which])}" for reason, which in reasons.items() if which.any()
    ]
