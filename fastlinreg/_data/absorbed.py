"""Reading `absorb`: a column of labels for each fixed effect."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlinreg._data.categories import Category, categories_of
from fastlinreg._data.frame import frame_columns
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._types import Data


def effect_columns(absorb: Data) -> dict[Any, Data]:
    return label_columns(absorb, "absorb")


def is_list_of_columns(labels: Data) -> bool:
    return isinstance(labels, list | tuple) and all(hasattr(item, "shape") and np.ndim(item) for item in labels)


def label_columns(labels: Data, what: str) -> dict[Any, Data]:
    """Return each column of that argument by its name, or else by its position."""
    refuse_lazy(labels, what)
    if isinstance(labels, str):
        raise TypeError(f"{what} must hold a label for each row, such as frame[{labels!r}], unless there is a formula.")
    if isinstance(labels, Mapping):
        names, columns = list(labels), list(labels.values())
    elif (frame := frame_columns(labels)) is not None:
        names, columns = frame.labels or [getattr(labels, "name", None) or 0], frame.each  # type: ignore[assignment]
    else:
        is_table = getattr(labels, "ndim", None) == 2 and hasattr(labels, "T")
        columns = list(labels) if is_list_of_columns(labels) else list(labels.T) if is_table else [labels]
        names = [getattr(column, "name", None) or position for position, column in enumerate(columns)]
    if not columns or len(set(names)) < len(names):
        raise ValueError(f"{what} must have at least one column, and no name twice, but has {names}.")
    return dict(zip(names, columns, strict=True))


def effect_levels(columns: dict[Any, Data], count: int) -> list[Category]:
    whats = [f"Column {name!r} of absorb" if len(columns) > 1 or name != 0 else "absorb" for name in columns]
    return categories_of(list(columns.values()), count, whats, sort=False)
