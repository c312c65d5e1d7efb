"""What a fit remembers of a frame with categories: which columns those are, their levels, and so its terms."""

import enum
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.layout import Layout
from fastlinreg._types import Array


class Bases(enum.Enum):
    """Which categories have a base: a first level that gets no term."""

    NONE = enum.auto()  # a penalty then treats all the levels alike
    ALL = enum.auto()
    LATER = enum.auto()  # the first category stands in for the intercept

    @classmethod
    def of_least_squares(cls, centered: object) -> Bases:
        return cls.ALL if centered else cls.LATER

    def for_columns(self, levels: tuple[Array | None, ...]) -> tuple[bool, ...]:
        is_category = np.array([each is not None for each in levels])
        if self is Bases.LATER:
            is_category[is_category.argmax()] = False
        return tuple((is_category & (self is not Bases.NONE)).tolist())


class Coding(NamedTuple):
    """Each field has an entry for each of the frame's columns. It is stored as a plain tuple."""

    column_names: tuple[Any, ...] | None  # None for a column on its own
    levels: tuple[Array | None, ...]  # None for a column of numbers
    has_base: tuple[bool, ...]

    @property
    def categories(self) -> dict[int, Array]:
        """The levels of each, by its position."""
        return {position: levels for position, levels in enumerate(self.levels) if levels is not None}

    @property
    def starts(self) -> Array:
        """Each column's first term, and lastly the number of terms."""
        sizes = [1 if own is None else max(len(own) - base, 0) for own, base in zip(*self[1:], strict=True)]
        return np.cumsum([0, *sizes], dtype=np.intp)

    @property
    def term_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for name, levels, base in zip(self.column_names or ["x0"], self.levels, self.has_base, strict=True):
            names += [str(name)] if levels is None else [f"{name}[{level}]" for level in levels[base:]]
        return tuple(names)

    @property
    def levels_by_name(self) -> dict[Any, Array]:
        return {(self.column_names or ["x0"])[position]: levels for position, levels in self.categories.items()}

    @property
    def layout(self) -> Layout:
        """Of the frame itself."""
        return Layout.named(len(self.levels), self.column_names)
