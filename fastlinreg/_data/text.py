"""Telling text that names levels from text that was meant as something else."""

import re
import unicodedata
from typing import Any

import numpy as np

from fastlinreg._types import Array

_LEAST_CHECKED_LEVELS = 12  # A handful of rows may well have a level each.
_MOST_LEVELS_PER_ROW = 0.8
# A stream's first rows may each bring a level, and its later ones none. Waiting longer than this to find out would cost
# too much, since a tally of this many levels takes 128 MB.
_LEAST_CHECKED_STREAM_LEVELS = 4000
# A number as people write it: with a currency, a percent sign, an accountant's brackets, or any separators.
_WRITTEN_NUMBER = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%$€£¥\s]*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_AS_LEVELS = "If they are levels, give the column a category dtype."


def are_blank(labels: Array) -> Array:
    """A blank cell of text is a missing value."""
    return np.array([isinstance(label, str) and not label.strip() for label in labels.tolist()], bool)


def oddest(labels: Array) -> Any:
    """Return the first label that is not a plain number, or else the first."""
    each = labels.tolist()
    return next((label for label in each if not _PLAIN_NUMBER.fullmatch(str(label))), each[0])


def refuse_numbers_as_text(
    labels: Array, sizes: Array, first_rows: Array, what: str, *, more_may_come: bool = False
) -> None:
    if more_may_come and len(labels) < _LEAST_CHECKED_LEVELS:
        return
    texts = [str(label) for label in labels.tolist()]
    if 2 * sizes[[bool(_WRITTEN_NUMBER.fullmatch(text)) for text in texts]].sum() > sizes.sum():
        text = str(oddest(labels[np.argsort(first_rows)]))
        cause = "holds numbers as text" if _PLAIN_NUMBER.fullmatch(text) else "is text, though it is mostly numbers"
        row = first_rows[texts.index(text)]
        raise ValueError(f"{what} {cause}: row {row} is {text!r}. Convert it to numbers. {_AS_LEVELS}")


def refuse_lookalikes(labels: Array, what: str) -> None:
    """Refuse two levels that a reader of the file would take for one."""
    seen: dict[str, str] = {}
    for text in map(str, labels.tolist()):
        if (other := seen.setdefault(unicodedata.normalize("NFC", text.strip()), text)) == text:
            continue
        if other.strip() == text.strip():
            raise ValueError(
                f"{what} has both {other!r} and {text!r}, which differ only in their spaces. Strip those first."
            )
        raise ValueError(
            f"{what} has both {other!a} and {text!a}, which are one text in two forms of Unicode. Normalize it to NFC."
        )


def refuse_identifiers(labels: Array, rows: int, what: str, *, more_may_come: bool = False) -> None:
    least = _LEAST_CHECKED_STREAM_LEVELS if more_may_come else _LEAST_CHECKED_LEVELS
    if len(labels) >= least and len(labels) > _MOST_LEVELS_PER_ROW * rows:
        raise ValueError(
            f"{what} is text with nearly a level for each row ({len(labels)} in {rows}), such as {str(labels[0])!r}. "
            f"Leave out names and identifiers, and convert dates. {_AS_LEVELS}"
        )
