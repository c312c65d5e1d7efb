"""Cross-validation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import fastlinreg as flr

from . import problems
from .job import Job

SPLITTERS = {
    "default": None,
    "5": 5,
    "shuffled": KFold(5, shuffle=True, random_state=0),
    "repeated": RepeatedKFold(n_splits=5, n_repeats=3, random_state=0),
    "random": ShuffleSplit(10, random_state=0),
    "time": TimeSeriesSplit(5),
}
ALPHAS = np.geomspace(0.1, 1e5, 25)


class CrossValidation(Job):
    params = (("100x10", "100000x100", "300x5000"), ("RidgeCV", "LassoCV", "ElasticNetCV"), tuple(SPLITTERS))
    param_names = ("shape", "estimator", "cv")

    def prepare(self, shape: str, estimator: str, cv: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, support=30)
        options = {"alphas": ALPHAS} if estimator == "RidgeCV" else {"eps": 1e-2}
        model = getattr(flr, estimator)(cv=SPLITTERS[cv], **options)
        return lambda: model.fit(X, y)


class AlphaPerTarget(Job):
    params = (("50x10", "10000x100", "1000x3000"), ("default", "5"))
    param_names = ("shape", "cv")

    def prepare(self, shape: str, cv: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, targets=500)
        return lambda: flr.RidgeCV(ALPHAS, cv=SPLITTERS[cv], alpha_per_target=True).fit(X, y)


class DominantRows(Job):
    """Leave-one-out where leverages are near 1."""

    params = (("400x2000", "400x400", "3000x400"), ("repeated", "outlier", "singletons"))
    param_names = ("shape", "rows")

    def prepare(self, shape: str, rows: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        X = X * 1e4
        if rows == "repeated":
            X[1] = X[0]
        elif rows == "outlier":
            X[0] *= 1e8
        else:
            X[:, :300] = 1e4 * np.eye(len(X), 300)
        return lambda: flr.RidgeCV(ALPHAS).fit(X, y)
