"""Many small fits: stacks, groups, windows, and a loop inside numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import fastlinreg as flr
from fastlinreg import jit

from . import problems
from .job import Job


class Stacked(Job):
    params = (("20x10x2", "100000x40x4", "20000x100x12", "500x2000x30"), ("ols", "statistics", "ridge", "lstsq"))
    param_names = ("shape", "job")

    def prepare(self, shape: str, job: str) -> Callable[[], Any]:
        count, rows, features = map(int, shape.split("x"))
        X, y = problems.dense(f"{count * rows}x{features}")
        X, y = X.reshape(count, rows, features), y.reshape(count, rows)
        if job == "statistics":
            return lambda: flr.ols(X, y, statistics=True)
        solve = getattr(flr, job)
        return lambda: solve(X, y)


class Grouped(Job):
    params = (("200x2", "2000000x5", "300000x30"), (10, 100, 10_000), ("shuffled", "sorted"))
    param_names = ("shape", "group_size", "order")

    def prepare(self, shape: str, group_size: int, order: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        groups = np.arange(len(y)) // (group_size + X.shape[1])
        if order == "shuffled":
            np.random.default_rng(0).shuffle(groups)
        return lambda: flr.grouped_ols(X, y, groups)


class Rolling(Job):
    params = (("200x2", "1000000x5", "100000x20"), (50, 5000, None), ("easy", "dummies"))
    param_names = ("shape", "window", "columns")

    def prepare(self, shape: str, window: int | None, columns: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        if columns == "dummies":
            X[:, :2] = np.eye(2)[np.arange(len(y)) % 2]
        return lambda: flr.rolling_ols(X, y, window)


class Betas(Job):
    """Shared factors, and targets that each list at their own time and miss their own rows."""

    params = (("5000x5", "2000x20"), (20, 300), ("window", "halflife", "both"), (False, True))
    param_names = ("shape", "targets", "weights", "statistics")

    def prepare(self, shape: str, targets: int, weights: str, statistics: bool) -> Callable[[], Any]:
        X, rng = problems.dense(shape)[0], np.random.default_rng(0)
        Y = X @ rng.normal(size=(X.shape[1], targets)) + rng.normal(size=(len(X), targets))
        unlisted = np.arange(len(X))[:, None] < rng.integers(-len(X), len(X) // 2, targets)
        Y[unlisted | (rng.random(Y.shape) < 0.01)] = np.nan
        window, halflife = None if weights == "halflife" else 250, None if weights == "window" else 60
        return lambda: flr.rolling_ols(X, Y, window, halflife=halflife, nan_policy="omit", statistics=statistics)


@numba.njit(nogil=True)
def _fit_each(X: Any, y: Any, coef: Any) -> None:
    work = jit.workspace(X.shape[1], X.shape[2])
    for k in range(len(X)):
        jit.ols_into(X[k], y[k], coef[k], work)


class InsideNumba(Job):
    """A thousand fits, so that milliseconds here are microseconds for one."""

    params = (("40x4", "200x10"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        rows, features = map(int, shape.split("x"))
        X, y = problems.dense(f"{1000 * rows}x{features}")
        stack, coef = (X.reshape(1000, rows, features), y.reshape(1000, rows)), np.empty((1000, features))
        return lambda: _fit_each(*stack, coef)
