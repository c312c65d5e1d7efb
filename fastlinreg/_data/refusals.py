"""Checks of arguments, and finding the bad value once a pass has seen that there is one."""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._types import Array

NAN_POLICIES = ("raise", "omit")
_SCAN_VALUES = 1 << 18


class NoWeightError(ValueError):
    """No row counts. Among many fits that is a result, not a fault."""


def check_flag(value: object, name: str) -> bool:
    if type(value) is not bool and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_number(value: Any, name: str, *, most: float = sys.float_info.max) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) <= most:
        wanted = "finite and not negative" if most == sys.float_info.max else f"from 0 to {most}"
        raise ValueError(f"{name} must be {wanted}, but it is {value}.")
    return float(value)


def check_integer(value: Any, name: str, *, least: int) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be {least} or more, but it is {value}.")
    return min(int(value), sys.maxsize - 1)


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_alphas(alpha: Any, targets: int) -> Array:
    """Return one penalty for each target."""
    alphas = np.ravel(alpha)
    if alphas.dtype.kind not in "iuf":
        raise TypeError(f"alpha must be a number, or one number for each target, not {alpha!r}.")
    if alphas.size not in (1, targets):
        raise ValueError(
            f"Number of targets and number of penalties do not correspond: {alphas.size} != {targets}. "
            "Give one alpha, or a list with one for each column of y."
        )
    if not 0 <= alphas.min() <= alphas.max() < np.inf:
        raise ValueError(f"alpha must be finite and not negative, but it is {alpha}.")
    return np.full(targets, alphas, dtype=np.float64)


def check_start(start: Any, targets: int, features: int, name: str) -> Array:
    """Return starting coefficients as (targets, features)."""
    coef = np.array(start, np.float64, ndmin=1)
    if coef.size != targets * features or coef.shape[-1] != features or not np.isfinite(coef).all():
        raise ValueError(
            f"{name} must hold finite coefficients for {targets} target(s) and {features} features, "
            f"but has shape {coef.shape}."
        )
    return coef.reshape(targets, features)


def as_generator(random_state: Any) -> np.random.Generator:
    """As in scikit-learn, None draws on NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31)
    return np.random.default_rng(random_state)


def check_not_empty(matrix: Matrix, *, needs_rows: bool = True, needs_columns: bool = True) -> None:
    if (no_rows := needs_rows and matrix.shape[0] == 0) or (needs_columns and matrix.shape[1] == 0):
        unit, missing = ("sample(s)", "rows") if no_rows else ("feature(s)", "columns")
        raise ValueError(
            f"{matrix.name} has no {missing}: found 0 {unit} (shape={matrix.shape}) while a minimum of 1 is required."
        )


def check_same_length(matrix: Matrix, other: Matrix) -> None:
    if matrix.shape[0] != other.shape[0]:
        raise ValueError(
            f"Found inputs with inconsistent numbers of samples: {matrix.name} has {matrix.shape[0]} rows, and "
            f"{other.name} has {other.shape[0]}. Give {other.name} one entry for each row of {matrix.name}."
        )


def refuse_bad_value(matrix: Matrix, *, allow_nan: bool = False, allow_negative: bool = True, advice: str = "") -> None:
    """Raise ValueError for the first bad value, if there is one."""
    step = max(1, _SCAN_VALUES // max(1, matrix.shape[1]))
    for start in range(0, matrix.shape[0], step):
        values = matrix.dense(slice(start, start + step))
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if not allow_negative:
            bad |= values < 0
        if bad.any():
            row, column = map(int, np.argwhere(bad)[0])
            raise ValueError(_describe(matrix, start + row, column, float(values[row, column]), advice))


def _describe(matrix: Matrix, row: int, column: int, value: float, advice: str) -> str:
    place = f"row {row}"
    if not matrix.is_vector:
        place += f", column {column if matrix.column_names is None else repr(matrix.column_names[column])}"
    if np.isnan(value):
        found = "a masked value" if matrix.is_masked(row, column) else "NaN"
        return f"Input {matrix.name} contains {found} at {place}. Fill in or drop the missing values{advice}."
    if np.isinf(value):
        return f"Input {matrix.name} contains infinity at {place}. Replace it, or drop that row."
    return f"Negative values in data passed to `{matrix.name}`: {value} at {place}. Weights must be zero or more."
