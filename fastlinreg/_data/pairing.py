"""Rows and columns pair up by position. This catches labels which show that the user meant otherwise."""

import sys
from typing import Any

import numpy as np

from fastlinreg._runtime.warn import warn_caller
from fastlinreg._types import Data


def _is_reordering(first: Any, second: Any) -> bool:
    """Tell whether two pandas indexes hold the same labels, as often as each other, in different orders."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    if first.is_monotonic_increasing and second.is_monotonic_increasing:
        return False
    codes, labels = first.append(second).factorize(use_na_sentinel=False)
    own, other = codes[: len(first)], codes[len(first) :]
    same_labels = np.array_equal(np.bincount(own, minlength=len(labels)), np.bincount(other, minlength=len(labels)))
    return same_labels and not np.array_equal(own, other)


def check_pairing(*, warn: bool = False, **arguments: Data) -> None:
    """Refuse pandas objects whose rows are the same, but in different orders. Other labels, as with a lag, pass.

    The estimators only `warn`, since scikit-learn pairs such rows by position.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    seen: list[tuple[str, Any]] = []
    for name, data in arguments.items():
        if data is None or type(data) is np.ndarray or not isinstance(data, pandas.DataFrame | pandas.Series):
            continue
        for earlier, index in seen:
            if _is_reordering(index, data.index):
                message = (
                    f"{earlier} and {name} have the same index labels in different orders. To pair their rows by "
                    f"label, pass {name}.reindex({earlier}.index); to pair them by position, {name}.to_numpy()."
                )
                if not warn:
                    raise ValueError(message)
                warn_caller(f"{message} As in scikit-learn, they were paired by position.", UserWarning)
                return
        seen.append((name, data.index))


def labels_of(values: Data) -> tuple[str, ...] | None:
    """Return the index of a pandas Series that has a value for each column."""
    is_series = "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series)
    return tuple(map(str, values.index)) if is_series else None
