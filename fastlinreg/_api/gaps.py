"""Fitting each target on its own rows, where ``nan_policy="omit"`` meets gaps in different places."""

import contextlib
from collections.abc import Callable
from typing import Any

from fastlinreg._data.refusals import NoWeightError
from fastlinreg._passes.downdate import split_by_gaps
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._passes.stack import Stack
from fastlinreg._results.fit import Fit
from fastlinreg._types import Array


def on_own_rows[D: (Source, Rows, Stack), F: Fit](data: D, fit: Callable[[D, Array | slice], F]) -> F:
    """Call `fit` with each set of targets that share their gaps, and where those stand in y; and join the results."""
    if (sets := data.targets_by_gaps()) is None:
        return fit(data, slice(None))
    parts = []
    each: Any = map(data.for_targets, sets) if isinstance(data, Stack) else split_by_gaps(data, sets)
    for targets, part in zip(sets, each, strict=True):
        with contextlib.suppress(NoWeightError):
            parts.append((targets, fit(part, targets)))
    if not parts:
        raise NoWeightError("No target has a row left to fit: each has a NaN, a masked value or a weight of zero.")
    joined = parts[0][1]._joined(parts, data.targets)
    if isinstance(data, Source) and (labels := data.y.names or data.y.labels):
        joined._target_labels = labels
    return joined
