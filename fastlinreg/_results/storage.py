"""The stored form of fits and models.

A pickle holds a dict of NumPy arrays and plain Python values, with a format version. What one release
stores, every later one must open: to change a field, raise the version and migrate the old ones here.
"""

from typing import Any, TypeVar

FORMAT_VERSION = 1
_KEY = "_fastlinreg_format"

T = TypeVar("T", bound=type)


def public(kind: T) -> T:
    """Make pickles name the class as `fastlinreg.Name`, so that the modules behind it are free to move."""
    kind.__module__ = "fastlinreg"
    return kind


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, _KEY: FORMAT_VERSION}


def opened(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in today's format, without its stamp."""
    state = dict(state)
    version = state.pop(_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This object was stored in format {version}, and this fastlinreg reads up to format {FORMAT_VERSION}. "
            "Upgrade fastlinreg to open it."
        )
    return state
