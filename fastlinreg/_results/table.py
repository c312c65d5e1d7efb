"""A least-squares fit's summary, as text and as HTML.

Stored summaries name this module and its two classes, so none of them may move.
"""

import html
from typing import Any, NamedTuple

from fastlinreg._inference.table import _printable, contents_by_target


class _Section(NamedTuple):
    """The part of a summary that describes one target."""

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
    contents = contents_by_target(fit, alpha)
    names = (
        fit._target_labels or (fit._target_name and [fit._target_name]) or range(len(contents) * (fit.coef.ndim - 1))
    )
    kind = "Two-stage least squares" if fit._first_stage else "Least squares"
    titles = [f"{kind}, target {_printable(name)}" for name in names] or [kind]
    return Summary([_Section(title, *content) for title, content in zip(titles, contents, strict=True)])
