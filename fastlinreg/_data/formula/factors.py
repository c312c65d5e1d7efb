"""A formula's factors, which are columns or Python expressions of columns, and their values."""

import builtins
import importlib
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastlinreg._data.categories import Category
from fastlinreg._data.formula import transforms
from fastlinreg._data.formula.table import Table, has_levels, missing_in
from fastlinreg._data.matrix import is_instance
from fastlinreg._types import Array, Data

Value = Any  # a column, or a dict of float64 columns, as a spline gives

_PROBE_ROWS = 16
_HANDLES_GAPS = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|isfinite|nan_to_num)\b")
_KINDS_OF_OBJECTS = {"boolean": "b", "integer": "i", "decimal": "f", "floating": "f", "mixed-integer-float": "f"}


class Factor(NamedTuple):
    """It is stored as a plain tuple."""

    label: str
    columns: tuple[str, ...]
    code: str | None  # in which `variable(k)` stands for each column; None for a column as it is
    scope: dict[str, Any]  # what the code takes from the caller
    modules: dict[str, str]  # likewise, by the names that import them
    is_declared: bool  # a category, whatever its dtype
    states: tuple[dict[str, Any], ...] = ()  # of its stateful transforms, in the order of their calls
    fields: tuple[str, ...] | None = None  # of its columns, if it has several

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns whose gaps are its own. A comparison with NaN is false, which would otherwise hide one."""
        return () if self.code and _HANDLES_GAPS.search(self.code) else self.columns


def variable(position: int) -> str:
    return f"_column_{position}"


def value_of(factor: Factor, table: Table) -> Value:
    """Evaluate a factor that has been learnt."""
    columns = [table[name] for name in factor.columns]
    if factor.code is None:
        return columns[0]
    if not table.length:  # which not every function accepts
        return np.empty(0) if factor.fields is None else dict.fromkeys(factor.fields, np.empty(0))
    value = _run(factor, [_as_series(column, factor) for column in columns], list(factor.states), None)
    if factor.fields != (tuple(value) if isinstance(value, dict) else None):
        raise ValueError(f"{factor.label} gives other columns than it did in the fit.")
    return _with_gaps(value, factor, table)


def learn(factor: Factor, table: Table, cannot_learn: str | None) -> tuple[Factor, Value]:
    """Evaluate a factor for the first time. `cannot_learn` says why no transform may take its state from the rows."""
    if factor.code is None or not table.length:
        return factor, value_of(factor, table)
    inputs = [_as_series(table[name], factor) for name in factor.columns]
    states: list[dict[str, Any]] = []
    value = _run(factor, inputs, states, cannot_learn)
    factor = factor._replace(states=tuple(states), fields=tuple(value) if isinstance(value, dict) else None)
    _check_each_row_stands_alone(factor, inputs, value)
    return factor, _with_gaps(value, factor, table)


def _as_series(column: Data, factor: Factor) -> Any:
    """Expressions see pandas' columns whatever the frame is. Numbers are float64, since powers overflow integers."""
    if is_instance(column, "polars", "Series"):
        column = pd.Series(column.to_numpy(), copy=False)
    elif not isinstance(column, pd.Series):
        column = column.to_pandas(date_as_object=False)
    column = column.set_axis(pd.RangeIndex(len(column)))
    kind = column.dtype.kind
    if column.dtype == object:
        kind = _KINDS_OF_OBJECTS.get(pd.api.types.infer_dtype(column), kind)
    if kind not in "biuf":
        return column
    if kind == "b":  # A gap may pass as false where it will be put back afterwards.
        flags = column.astype("boolean")
        return flags if flags.hasnans and not factor.needed else flags.fillna(False).astype(bool)
    if kind != "f" and factor.is_declared and not column.hasnans:
        return column.astype(np.int64)
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan, copy=True), copy=False)


def _run(factor: Factor, inputs: list[Any], states: list[dict[str, Any]], cannot_learn: str | None) -> Value:
    modules = {name: importlib.import_module(module) for name, module in factor.modules.items()}
    names, calls = {**transforms(), **factor.scope, **modules}, itertools.count()
    for name, function in names.items():
        if getattr(function, "__is_stateful_transform__", False):
            names[name] = _with_state(name, function, states, calls.__next__, cannot_learn)
    names |= {variable(k): column.copy(deep=False) for k, column in enumerate(inputs)}
    try:
        with np.errstate(all="ignore"):  # nan_policy decides what becomes of the logarithm of a negative number
            result = eval(str(factor.code), {"__builtins__": builtins, **names})
    except MemoryError:
        raise
    except Exception as error:
        for name, column in zip(factor.columns, inputs, strict=True):
            if has_levels(column):
                Category(column, len(column), f"Column {name!r}", sort=False).refuse_stray_text()
        raise ValueError(f"{factor.label} cannot be evaluated: {error}") from error
    return _as_value(result, factor.label, len(inputs[0]))


def _with_state(
    name: str, transform: Any, states: list[dict[str, Any]], next_call: Callable[[], int], cannot_learn: str | None
) -> Callable[..., Any]:
    """The state is learnt from the finite values, since one NaN in a mean would spoil every row."""

    def call(data: Data, *arguments: Any, **options: Any) -> Any:
        values = np.asarray(getattr(data, "__wrapped__", data))
        if (place := next_call()) == len(states):
            if cannot_learn and not _is_fully_specified(name, options):
                raise ValueError(f"{name} learns from all the rows, {cannot_learn}")
            sound = ~pd.isna(values) if values.dtype.kind != "f" else np.isfinite(values)
            sound = sound.reshape(len(values), -1).all(axis=1)
            states.append({})
            result = transform(values[sound], *arguments, _state=states[place], **options)
            if sound.all():
                return result
        result = transform(values, *arguments, _state=(state := dict(states[place])), **options)
        if state.keys() != states[place].keys():
            raise ValueError(f"this release of formulaic cannot use the state that {name} stored. Fit again.")
        return result

    return call


def _is_fully_specified(name: str, options: dict[str, Any]) -> bool:
    if name == "poly":
        return bool(options.get("raw"))
    given = all(options.get(key) is not None for key in ("knots", "lower_bound", "upper_bound"))
    return name in ("bs", "cc", "cr", "cs") and given and not isinstance(options.get("constraints"), str)


def _as_value(result: Any, label: str, length: int) -> Value:
    about = getattr(result, "__formulaic_metadata__", None)
    result = result if about is None else result.__wrapped__
    if not isinstance(result, dict | pd.DataFrame) and np.ndim(result) == 2:
        fields = getattr(about, "column_names", None) or range(np.shape(result)[1])
        result = dict(zip(fields, np.transpose(result), strict=True))
    is_table = isinstance(result, dict | pd.DataFrame)
    for _, column in result.items() if is_table else [(None, result)]:
        if np.shape(column) != (length,):
            raise ValueError(f"{label} must give a value for each of {length} rows, but has shape {np.shape(column)}.")
    if is_table:
        return {str(field): np.asarray(column, np.float64) for field, column in result.items()}
    is_hashed = about is not None and about.kind.value == "categorical"
    return pd.Series(result, dtype="category" if is_hashed else None, copy=False).set_axis(pd.RangeIndex(length))


def _with_gaps(value: Value, factor: Factor, table: Table) -> Value:
    gaps = np.zeros(table.length, bool)
    for name in factor.needed:
        gaps |= missing_in(table[name], table.length)
    if not gaps.any():
        return value
    if isinstance(value, dict):
        return {field: np.where(gaps, np.nan, column) for field, column in value.items()}
    return (value.astype("boolean") if value.dtype == bool else value).mask(gaps)


def _check_each_row_stands_alone(factor: Factor, inputs: list[Any], value: Value) -> None:
    """Try a few rows in another order, and the extreme ones alone: a mean or a rank would then change."""
    columns = [pd.Series(column, copy=False) for column in (value.values() if isinstance(value, dict) else [value])]
    count = len(inputs[0])
    spread = np.unique(np.linspace(0, count - 1, _PROBE_ROWS).astype(np.intp))[::-1]
    extremes = [0, count - 1]
    if columns and columns[0].dtype.kind in "biuf" and columns[0].count():
        extremes = [columns[0].argmin(), columns[0].argmax()]
    for rows in (spread, *np.reshape(extremes, (2, 1))):
        try:
            again = _run(factor, [own.take(rows).reset_index(drop=True) for own in inputs], list(factor.states), None)
            found = list(again.values()) if isinstance(again, dict) else [again]
            agrees = all(_agree(own.take(rows), other) for own, other in zip(columns, found, strict=True))
        except ValueError:
            agrees = False
        if not agrees:
            raise ValueError(
                f"{factor.label} depends on more than each row's own values in the frame, so it would mean something "
                "else on other rows. Use center or scale, compute any statistic beforehand, or add it as a column."
            )


def _agree(expected: Any, found: Array) -> bool:
    """A matrix product may round a row differently in different company."""
    known = np.asarray(~pd.isna(expected))
    if not np.array_equal(known, ~pd.isna(found)):
        return False
    own, other = np.asarray(expected[known]), np.asarray(found[known])
    if own.dtype.kind != "f" or other.dtype.kind not in "biuf":
        return bool(own.tolist() == other.tolist())
    return bool(np.allclose(own, other, 1e-9, 1e-12 * np.abs(own[np.isfinite(own)]).max(initial=1)))
