"""Reading `absorb`: a column of labels for each fixed effect."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlinreg._data.categories import Category, categories_of
from fastlinreg._data.frame import frame_columns
from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._types import Data


def effect_columns(absorb: Data) -> dict[Any, Data]:
    """Return each effect's column by its name, or else by its position."""
    refuse_lazy(absorb, "absorb")
    if isinstance(absorb, str):
        raise TypeError(f"absorb must hold a label for each row, such as frame[{absorb!r}], unless there is a formula.")
    if isinstance(absorb, Mapping):
        names, columns = list(absorb), list(absorb.values())
    elif (frame := frame_columns(absorb)) is not None:
        names, columns = frame.labels or [getattr(absorb, "name", None) or 0], frame.each  # type: ignore[assignment]
    else:
        are_columns = isinstance(absorb, list | tuple) and all(
            hasattr(item, "shape") and np.ndim(item) for item in absorb
        )
        columns = (
            list(absorb)
            if are_columns
            else list(absorb.T)
            if np.ndim(absorb) == 2 and hasattr(absorb, "T")
            else [absorb]
        )
        names = [getattr(column, "name", None) or position for position, column in enumerate(columns)]
    if not columns or len(set(names)) < len(names):
        raise ValueError(f"absorb must have at least one column, and no name twice, but has {names}.")
    return dict(zip(names, columns, strict=True))


def effect_levels(columns: dict[Any, Data], count: int) -> list[Category]:
    whats = [f"Column {name!r} of absorb" if len(columns) > 1 or name != 0 else "absorb" for name in columns]
    return categories_of(list(columns.values()), count, whats, sort=False)
