"""Putting together the results of targets that were fitted apart, each on its own rows."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastlinreg._types import Array

Parts = list[tuple[Array, Any]]  # some targets, and their fit. A target that has no rows is in none


def gathered(parts: Parts, count: int, read: Callable[[Any], Any], *, axis: int = 0, shared: bool = False) -> Array:
    """Return what `read` finds in each part, along the targets' `axis`. Other targets get NaN, or zero.

    A `shared` result is one for all of a part's targets, and so has no such axis yet.
    """
    found = [np.expand_dims(read(fit), axis) if shared else np.asarray(read(fit)) for _, fit in parts]
    shape, dtype = found[0].shape, np.result_type(*{values.dtype for values in found})
    whole = np.full((*shape[:axis], count, *shape[axis + 1 :]), np.nan if dtype.kind == "f" else 0, dtype)
    for (targets, _), values in zip(parts, found, strict=True):
        whole[(slice(None),) * axis + (targets,)] = values
    return whole


def from_parts[F: Callable[..., Any]](*, axis: int = 0, shared: bool = False) -> Callable[[F], F]:
    """Make a method of a fit ask each of the fit's `_parts`, if it has any."""

    def decorate(method: F) -> F:
        @functools.wraps(method)
        def ask(fit: Any, *arguments: Any, **options: Any) -> Any:
            if fit._parts is None:
                return method(fit, *arguments, **options)
            return gathered(
                fit._parts, len(fit.coef), lambda part: method(part, *arguments, **options), axis=axis, shared=shared
            )

        return cast(F, ask)

    return decorate
