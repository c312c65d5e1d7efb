"""What is known of a regression's columns when its rows are gone, and holding other rows to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastlinreg._types import Array


class Layout(NamedTuple):
    """The columns of X or of y. A `Matrix` has the same attributes, but for `columns`."""

    columns: int
    names: tuple[str, ...] | None  # if every column's label is text
    is_vector: bool
    is_float32: bool
    labels: tuple[str, ...] | None = None  # as they print, if some are not text

    @classmethod
    def named(cls, columns: int, given: Sequence[Any] | None) -> Layout:
        """For float64 columns with those labels, if they have any."""
        if given is None or all(isinstance(name, str) for name in given):
            return cls(columns, None if given is None else tuple(given), False, False)
        return cls(columns, None, False, False, tuple(map(str, given)))

    def joined(self, other: Layout, name: str) -> Layout:
        """Return the layout of both sets of rows, or refuse the other if it has other columns."""
        if other == self:
            return self
        self.check(other, name, "the earlier rows", "had")
        names, labels = self.names or other.names, self.labels or other.labels
        return self._replace(names=names, labels=labels, is_float32=self.is_float32 and other.is_float32)

    def check(self, given: Layout, name: str, owner: str, has: str, cure: str = "") -> None:
        """Refuse other columns than these. The message calls their holder `owner`, and `has` is its verb."""
        if given.columns != self.columns:
            advice = f" A 1-D {name} is one column; for one row, pass {name}.reshape(1, -1)." * given.is_vector
            raise ValueError(f"{name} has {given.columns} column(s), but {owner} {has} {self.columns}.{advice}")
        if given.names and self.names and given.names != self.names:
            raise _other_column(name, [*map(repr, given.names)], [*map(repr, self.names)], owner, cure)
        check_column_order(name, given.labels, self.labels, owner)


def layout_of_array(array: Array) -> Layout:
    return Layout(array.size // len(array), None, array.ndim == 1, array.dtype.char == "f")


def check_column_order(name: str, given: Sequence[str] | None, known: Sequence[str] | None, owner: str) -> None:
    """The same labels must be in the same order. Different ones, such as later years, pass."""
    if given is not None and known is not None and given != known and sorted(given) == sorted(known):
        raise _other_column(name, given, known, owner, "")


def _other_column(name: str, given: Sequence[str], known: Sequence[str], owner: str, cure: str) -> ValueError:
    position = next(j for j, label in enumerate(given) if label != known[j])
    return ValueError(
        f"Column {position} of {name} is {given[position]}, but it was {known[position]} in {owner}. "
        f"Pass the same columns in the same order{cure}."
    )
