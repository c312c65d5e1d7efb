"""Refusing work that cannot fit. Linux grants the memory, and kills the process once it is used."""

import os

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(needed_bytes: float, shape: tuple[int, int]) -> None:
    """Raise MemoryError if a fit to X of that shape needs more memory than the machine has."""
    if needed_bytes > PHYSICAL_BYTES:
        raise MemoryError(
            f"Fitting {shape[0]:,} rows x {shape[1]:,} columns needs about {needed_bytes / 1e9:,.1f} GB of working "
            f"memory, and this machine has {PHYSICAL_BYTES / 1e9:,.1f} GB. Use fewer "
            f"{'rows' if shape[0] < shape[1] else 'columns'}, or see the gradient methods in docs/solvers.md."
        )
