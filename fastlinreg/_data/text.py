"""Telling text that names levels from text that was meant as something else."""

import re

import numpy as np

from fastlinreg._types import Array

_LEAST_CHECKED_LEVELS = 12  # A handful of rows may well have a level each.
_MOST_LEVELS_PER_ROW = 0.8
# A number as people write it: with a currency, a percent sign, an accountant's brackets, or any separators.
_WRITTEN_NUMBER = re.compile(r"[-+\u2212($€£¥\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%$€£¥\s]*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_AS_LEVELS = "If they are levels, give the column a category dtype."


def are_blank(labels: Array) -> Array:
    """A blank cell of text is a missing value."""
    return np.array([isinstance(label, str) and not label.strip() for label in labels.tolist()], bool)


def refuse_stray_text(labels: Array, sizes: Array, first_rows: Array, what: str) -> None:
    """Refuse numbers that were read as text, and levels that differ only in the spaces around them."""
    texts = [str(label) for label in labels.tolist()]
    if 2 * sizes[[bool(_WRITTEN_NUMBER.fullmatch(text)) for text in texts]].sum() > sizes.sum():
        odd = [k for k, text in enumerate(texts) if not _PLAIN_NUMBER.fullmatch(text)]
        k = min(odd or range(len(texts)), key=first_rows.__getitem__)
        cause = "is text, though it is mostly numbers" if odd else "holds numbers as text"
        raise ValueError(f"{what} {cause}: row {first_rows[k]} is {texts[k]!r}. Convert it to numbers. {_AS_LEVELS}")
    seen: dict[str, str] = {}
    for text in texts:
        if (other := seen.setdefault(text.strip(), text)) != text:
            raise ValueError(
                f"{what} has both {other!r} and {text!r}, which differ only in their spaces. Strip those first."
            )


def refuse_identifiers(labels: Array, rows: int, what: str) -> None:
    if len(labels) >= _LEAST_CHECKED_LEVELS and len(labels) > _MOST_LEVELS_PER_ROW * rows:
        raise ValueError(
            f"{what} is text with nearly a level for each row ({len(labels)} in {rows}), such as {str(labels[0])!r}. "
            f"Leave out names and identifiers, and convert dates. {_AS_LEVELS}"
        )
