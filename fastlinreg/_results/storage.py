"""The stored form of fits and models.

A pickle holds a dict of NumPy arrays and plain Python values, with a format version. What one release
stores, every later one must open: to change a field, raise the version and migrate the old ones here.
"""

from typing import Any

import numpy as np

FORMAT_VERSION = 2
_KEY = "_fastlinreg_format"


def public[T: type](kind: T) -> T:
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
    return _from_format_1(state) if version == 1 else state


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    if "_record" in state:  # a least-squares fit, whose rank was judged in its coefficients' dtype
        state["_record"] = {**state["_record"], "precision": float(np.finfo(state["coef"].dtype).eps)}
    if "_robust" in state:  # its tests used the normal distribution, and it did not look for rows of leverage 1
        covariance, freedom = state["_robust"]
        state |= {"_robust": (covariance, freedom, np.empty((0, covariance.shape[-1]))), "use_t": False}
    if "_memory" in state:  # of SGD
        state["_memory"] = {"gradient" if name == "pull" else name: value for name, value in state["_memory"].items()}
    return state
