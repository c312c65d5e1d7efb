"""What a fit remembers of its formula, and making X, y and the effects from a frame with it."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastlinreg._data.categories import Category
from fastlinreg._data.dictionary import dictionary_of
from fastlinreg._data.formula.factors import Factor, Value, value_of
from fastlinreg._data.formula.table import Table, holds
from fastlinreg._data.frame import Assembled, take_rows
from fastlinreg._data.products import LevelColumns, Product, Products
from fastlinreg._data.text import refuse_lookalikes
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._types import Array, Data

_TERM_BYTES = 500  # for a term's name and the objects that stand for its column


class Part(NamedTuple):
    """One factor's share in a block of columns. It is stored as a plain tuple."""

    factor: int
    names: tuple[str, ...] | None = None  # of its columns; None if the kernels read the factor as it is
    levels: Array | None = None  # of a category, with any base first
    # An array of (levels, names), or its three CSC arrays. Without contrasts, the names are those of the last levels.
    contrasts: Array | tuple[Array, Array, Array] | None = None


class Values:
    """The factors' values on one frame, each found when it is first needed."""

    def __init__(self, factors: list[Factor], table: Table, known: dict[int, Value] | None = None) -> None:
        self.factors, self.table, self._known = factors, table, known or {}
        self._categories: dict[int, Category] = {}

    def __getitem__(self, k: int) -> Value:
        if k not in self._known:
            self._known[k] = value_of(self.factors[k], self.table)
        return self._known[k]

    def category(self, k: int) -> Category:
        if k not in self._categories:
            own = Category(self[k], self.table.length, f"Column {self.factors[k].label!r}", sort=True)
            if own.groups.labels.dtype.kind == "f" and holds(self[k], "int", "uint"):  # A gap made them floats.
                own.groups.labels = own.groups.labels.astype(np.int64)
            self._categories[k] = own
        return self._categories[k]

    def numbers(self, k: int) -> list[Array]:
        if isinstance(value := self[k], dict):
            return list(value.values())
        return [self.assembled([value], [self.factors[k].label]).columns.matrix("the formula").dense()[:, 0]]

    def assembled(self, columns: list[Data], labels: list[str]) -> Assembled:
        return Assembled(columns, labels, self.table.length, self.table.library)


class Design(NamedTuple):
    text: str
    factors: list[Factor]
    targets: list[int]
    blocks: list[tuple[Part, ...]]  # each stands for the products of its parts' columns
    effects: list[tuple[int, ...]]
    groups: list[str] | None = None  # the columns that say which of many fits a row has
    stages: tuple[int, ...] = (0, 0)  # how many of the last blocks are endogenous, and then instruments

    def stage_widths(self) -> list[int]:
        """Return how many of X's last columns are endogenous, and then instruments."""
        widths = [math.prod(1 if part.names is None else len(part.names) for part in block) for block in self.blocks]
        middle = len(widths) - self.stages[1]
        return [sum(widths[middle - self.stages[0] : middle]), sum(widths[middle:])]

    def stored(self) -> dict[str, Any]:
        """A prediction needs no instruments."""
        blocks = [tuple(map(tuple, block)) for block in self.blocks[: len(self.blocks) - self.stages[1]]]
        fields = {name: value for name, value in self._asdict().items() if name != "stages"}
        return fields | {"factors": [*map(tuple, self.factors)], "blocks": blocks}

    @classmethod
    def opened(cls, stored: dict[str, Any]) -> Design:
        factors = [Factor(*factor) for factor in stored["factors"]]
        blocks = [tuple(Part(*part) for part in block) for block in stored["blocks"]]
        return cls(**stored)._replace(factors=factors, blocks=blocks)

    def on(self, frame: Data) -> Values:
        return Values(self.factors, Table(frame))

    def needed(self) -> set[str]:
        """Return the columns without which a row has no prediction."""
        used = {part.factor for block in self.blocks for part in block}.union(*self.effects)
        return {name for k in used for name in self.factors[k].needed}

    def X(self, values: Values, *, fitting: bool = False) -> Assembled:
        """While `fitting`, the rows that do not count may have levels of their own."""
        widths = [math.prod(len(part.names or ()) for part in block) for block in self.blocks]
        written = sum(map(_written_columns, self.blocks))
        require_memory(
            8 * values.table.length * written + _TERM_BYTES * sum(widths), (values.table.length, sum(widths))
        )
        columns, labels = [], []
        for block in self.blocks:
            if (first := block[0]).names is None:
                columns.append(_in_place(first, values, fitting))
                labels.append(self.factors[first.factor].label)
                continue
            columns += _products(block, values, fitting)
            labels += map(":".join, itertools.product(*(part.names or () for part in block)))
        return values.assembled(columns, labels)

    @property
    def target_names(self) -> list[str]:
        return [name for k in self.targets for name in names_of(self.factors[k])]

    def y(self, values: Values) -> Data:
        each = [values[k] for k in self.targets]
        columns = [column for value in each for column in (value.values() if isinstance(value, dict) else [value])]
        if len(columns) != 1:
            return values.assembled(columns, self.target_names)
        return _without_index(columns[0])

    def absorb(self, values: Values) -> Assembled:
        labels = [":".join(self.factors[k].label for k in term) for term in self.effects]
        columns = [values[term[0]] if len(term) == 1 else _joint(term, values) for term in self.effects]
        return values.assembled([*map(_without_index, columns)], labels)


def _without_index(column: Data) -> Data:
    """A column that the formula made does not have the frame's index, so rows must be paired by position."""
    if not isinstance(column, pd.Series):
        return column
    return column.to_numpy() if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" else column.array


def names_of(factor: Factor) -> tuple[str, ...]:
    """Return the names of a factor's columns of numbers."""
    return (factor.label,) if factor.fields is None else tuple(f"{factor.label}[{field}]" for field in factor.fields)


def check_declared(category: Category) -> None:
    """Text in C() may be numbers or names, so it is refused only for levels that look alike."""
    if category.is_text:
        refuse_lookalikes(category.groups.labels, category.what)


def _codes(category: Category, levels: Array, fitting: bool) -> Array:
    """Return each row's place among the levels, or -1 for a gap. A row that does not count may have any place."""
    groups = category.groups
    places = groups.places_among(levels, None if fitting else f"{category.what} has a level")
    return np.where(groups.labelled, places.clip(min=0), -1).take(groups.numbers)


def _categorical(codes: Array, levels: Array, *, ordered: bool = False) -> Any:
    categories = pd.Index(levels, dtype=levels.dtype if levels.dtype == object else None, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(codes, categories, ordered, validate=False), copy=False)


def _in_place(part: Part, values: Values, fitting: bool) -> Data:
    """A fit reads any dtype as the levels that it knows, so only fitting needs a category to be marked as one."""
    value = values[part.factor]
    if not (fitting and values.factors[part.factor].is_declared):
        return value
    if part.levels is None and (own := dictionary_of(take_rows(value, np.arange(0)))) and not own.is_text:
        return value
    category = values.category(part.factor)
    check_declared(category)
    levels = category.groups.labels if part.levels is None else part.levels
    return _categorical(_codes(category, levels, fitting), levels, ordered=part.levels is not None)


def _is_written_out(block: tuple[Part, ...]) -> bool:
    by_level = math.prod(len(part.names or ()) for part in block if part.levels is not None)
    return by_level <= crossovers.MOST_WRITTEN_PRODUCTS


def _written_columns(block: tuple[Part, ...]) -> int:
    return math.prod(len(part.names or ()) for part in block if part.levels is None or _is_written_out(block))


def _products(block: tuple[Part, ...], values: Values, fitting: bool) -> list[Array | Product]:
    """Return the block's columns, with the last part's varying fastest."""
    categories = [
        LevelColumns(_codes(values.category(k), levels, fitting), len(levels), len(names or ()), contrasts)
        for k, names, levels, contrasts in block
        if levels is not None
    ]
    columns: list[Array | Product] = []
    for numbers in itertools.product(*(values.numbers(part.factor) for part in block if part.levels is None)):
        products = Products(list(numbers), categories)
        columns += map(products.column, range(products.width)) if _is_written_out(block) else products.unwritten()
    axes = sorted(range(len(block)), key=lambda axis: block[axis].levels is not None)
    places = np.arange(len(columns)).reshape([len(block[axis].names or ()) for axis in axes])
    return [columns[k] for k in places.transpose(np.argsort(axes)).flat]


def _joint(term: tuple[int, ...], values: Values) -> Any:
    """Return a category whose levels are tuples. Only one is made for each combination, not for each row."""
    each = [values.category(k).groups for k in term]
    codes, known = np.zeros(values.table.length, np.int64), np.ones(values.table.length, bool)
    for k, groups in zip(term, each, strict=True):
        if groups.labels.dtype.kind == "f" and not values.factors[k].is_declared and (groups.labels % 1).any():
            raise ValueError(
                f"After |, a:b joins two sets of levels, but {values.factors[k].label!r} holds fractions. A slope for "
                "each level goes before the |. If they are levels, put them in C()."
            )
        codes = pd.factorize(codes * len(groups.places) + groups.numbers)[0]
        known &= groups.labelled.take(groups.numbers)
    joint = np.full(len(codes), -1)
    _, first, joint[known] = np.unique(codes[known], return_index=True, return_inverse=True)
    rows = np.flatnonzero(known)[first]
    labels = (pd.Index(groups.labels[groups.places[groups.numbers[rows]]]).tolist() for groups in each)
    return _categorical(joint, np.fromiter(zip(*labels, strict=True), object, len(rows)))
