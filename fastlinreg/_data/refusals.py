"""Checks of the data's shape, and finding the bad value once a pass has seen that there is one."""

import numpy as np

from fastlinreg._data.matrix import SCAN_VALUES, Matrix


class NoWeightError(ValueError):
    """No row counts. Among many fits that is a result, not a fault."""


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
    matrix = matrix.numbers
    if allow_negative and matrix.is_plainly_sound(allow_nan=allow_nan):
        return
    step = max(1, SCAN_VALUES // max(1, matrix.shape[1]))
    for start in range(0, matrix.shape[0], step):
        values = matrix.dense(slice(start, start + step))
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if not allow_negative:
            bad |= values < 0
        if bad.any():
            row, column = map(int, np.argwhere(bad)[0])
            raise ValueError(_describe(matrix, start + row, column, float(values[row, column]), advice))


def gaps_by_column(matrix: Matrix) -> dict[str, int]:
    """Count the missing values in each of a frame's columns of numbers."""
    matrix = matrix.numbers
    if matrix.column_names is None:
        return {}
    step = max(1, SCAN_VALUES // max(1, matrix.shape[1]))
    counts = np.zeros(matrix.shape[1], int)
    for start in range(0, matrix.shape[0], step):
        counts += np.isnan(matrix.dense(slice(start, start + step))).sum(axis=0)
    return {
        f"Column {name!r} of {matrix.name}": int(count) for name, count in zip(matrix.column_names, counts, strict=True)
    }


def refuse_many_gaps(rows: int, gaps: dict[str, int], cure: str = "fill their empty cells") -> None:
    """Name the emptiest columns, when no row is left to fit."""
    if worst := [what for what in sorted(gaps, key=gaps.__getitem__, reverse=True)[:3] if gaps[what]]:
        raise NoWeightError(
            f"No rows are left to fit: each of the {rows} has a missing value. "
            + "".join(f"{what} lacks {gaps[what]}. " for what in worst)
            + f"Leave out such columns, or {cure}."
        )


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
