"""Refusing work that cannot fit. Linux grants the memory, and kills the process once it is used."""

import os

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(needed_bytes: float, shape: tuple[int | None, int]) -> None:
    """Raise MemoryError if a fit to X of that shape needs more memory than the machine has. Rows may be unknown."""
    if needed_bytes > PHYSICAL_BYTES:
        rows, columns = shape
        size = f"{columns:,} columns" if rows is None else f"{rows:,} rows x {columns:,} columns"
        raise MemoryError(
            f"Fitting {size} needs about {needed_bytes / 1e9:,.1f} GB of working "
            f"memory, and this machine has {PHYSICAL_BYTES / 1e9:,.1f} GB. Use fewer "
            f"{'rows' if rows and rows < columns else 'columns'}, or see the gradient methods in docs/solvers.md."
        )
