"""Data frames with categories, and fixed effects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import fastlinreg as flr

from . import problems
from .job import Job


class Categories(Job):
    """Three columns of levels, the largest with one for every 2000 rows."""

    params = (("200x3", "1000000x10", "300000x100"), ("category", "text"), ("nonrobust", "HC1", "cluster"))
    param_names = ("shape", "dtype", "cov_type")

    def prepare(self, shape: str, dtype: str, cov_type: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, order="F")
        frame, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(2)
        for name, count in {"size": 4, "region": 12, "shop": 2 + len(y) // 2000}.items():
            levels = pd.Categorical.from_codes(rng.integers(count, size=len(y)), [f"{name} {k}" for k in range(count)])
            frame[name] = levels if dtype == "category" else levels.astype(str)
        groups = np.arange(len(y)) % 1000 if cov_type == "cluster" else None
        return lambda: flr.ols(frame, y, cov_type=cov_type, groups=groups).stderr


class Effects(Job):
    """Eight years of each worker, at a firm for every 12 workers, with errors clustered by worker."""

    params = (("960x2", "960000x5", "9600000x5"), ("never", "often", "seldom", "next door"), (False, True))
    param_names = ("shape", "moves", "years")

    def prepare(self, shape: str, moves: str, years: bool) -> Callable[[], Any]:
        (X, y), rng = problems.dense(shape, order="F"), np.random.default_rng(2)
        worker, year = np.divmod(np.arange(len(y)), 8)
        firms, moved = len(y) // 96, rng.random(len(y)) < (1 if moves == "often" else 0.03)
        steps = (moved * (1 if moves == "next door" else rng.integers(firms, size=len(y)))).reshape(-1, 8)
        absorb = {"worker": worker, "firm": (worker + steps.cumsum(axis=1).ravel()) % firms, "year": year}
        if moves == "never":
            del absorb["firm"]
        if not years:
            del absorb["year"]
        return lambda: flr.ols(X, y, absorb=absorb, cov_type="cluster", groups=worker).stderr


class EffectsInGroups(Job):
    """A fit for each group, in which each of 20 years has its own intercept."""

    params = (("2000x2/10", "1000000x5/100", "1000000x5/5000"), ("sorted", "shuffled"))
    param_names = ("shape/groups", "order")

    def prepare(self, size: str, order: str) -> Callable[[], Any]:
        shape, count = size.split("/")
        (X, y), rng = problems.dense(shape, order="F"), np.random.default_rng(2)
        groups, years = rng.integers(int(count), size=len(y)), rng.integers(20, size=len(y))
        if order == "sorted":
            groups.sort()
        return lambda: flr.grouped_ols(X, y, groups, absorb=years).coef


class ManyLevels(Job):
    """Too many levels for a direct solve. The base is rare, which makes the dummies ill-conditioned."""

    params = (("20000x3/5000", "700000x3/30000"), ("even", "skewed"))
    param_names = ("shape/levels", "sizes")

    def prepare(self, size: str, sizes: str) -> Callable[[], Any]:
        shape, count = size.split("/")
        (X, y), rng = problems.dense(shape, order="F"), np.random.default_rng(2)
        shops = 1 + (int(count) * rng.random(len(y)) ** (1 if sizes == "even" else 3)).astype(int)
        shops[0] = 0
        frame = pd.DataFrame(X).add_prefix("x")
        frame["shop"], frame["month"] = pd.Categorical(shops), pd.Categorical(rng.integers(12, size=len(y)))
        return lambda: flr.ols(frame, y).coef
