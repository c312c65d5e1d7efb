"""Refusing work that cannot fit. Linux grants the memory, and kills the process once it is used."""

import os
from collections.abc import Mapping, Sized
from typing import Any, Protocol

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_LEAST_BLAMED_SHARE = 0.1  # of the columns; absorbing a smaller category would save next to nothing


class Coded(Protocol):
    @property
    def levels_by_name(self) -> Mapping[Any, Sized]: ...


def require_memory(needed_bytes: float, shape: tuple[int | None, int], coding: Coded | None = None) -> None:
    """Raise MemoryError if a fit to X of that shape needs more memory than the machine has. Rows may be unknown.

    With X's `coding`, the message names the category that has most levels, if it gives a good part of the columns.
    """
    if needed_bytes > PHYSICAL_BYTES:
        rows, columns = shape
        size = f"{columns:,} columns" if rows is None else f"{rows:,} rows x {columns:,} columns"
        fewer = "rows" if rows and rows < columns else "columns"
        cure = f"Use fewer {fewer}, or see the gradient methods in docs/solvers.md."
        counts = {} if coding is None else {name: len(levels) for name, levels in coding.levels_by_name.items()}
        if counts and counts[name := max(counts, key=counts.__getitem__)] >= _LEAST_BLAMED_SHARE * columns:
            cure = (
                f"Column {name!r} has {counts[name]:,} levels, and each is a term. Take it out of X and absorb it, "
                "as ols, iv, ridge and grouped_ols can, or merge its rare levels."
            )
        raise MemoryError(
            f"Fitting {size} needs about {needed_bytes / 1e9:,.1f} GB of working "
            f"memory, and this machine has {PHYSICAL_BYTES / 1e9:,.1f} GB. {cure}"
        )
