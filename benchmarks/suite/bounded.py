"""Least squares and ridge with bounds on the slopes, or a given sum."""

from collections.abc import Callable
from typing import Any

import fastlinreg as flr

from . import problems
from .job import Job

LIMITS: dict[str, dict[str, Any]] = {
    "nonnegative": {"bounds": (0, None)},
    "box": {"bounds": (-0.5, 0.5)},
    "simplex": {"bounds": (0, None), "sum_to": 1},
    "sum": {"sum_to": 1},
}


class ManyTargets(Job):
    params = (("200x10", "200x40"), tuple(LIMITS))
    param_names = ("shape", "limits")

    def prepare(self, shape: str, limits: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, targets=16000)
        return lambda: flr.ols(X, y, **LIMITS[limits])


class OneTarget(Job):
    params = (("100x5", "4000x1000", "200x3000"), tuple(LIMITS), (0.0, 1.0))
    param_names = ("shape", "limits", "alpha")

    def prepare(self, shape: str, limits: str, alpha: float) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.ridge(X, y, alpha, **LIMITS[limits])
