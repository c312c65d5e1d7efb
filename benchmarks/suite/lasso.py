"""The lasso, the elastic net and LARS."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastlinreg as flr

from . import problems
from .job import Job

SHAPES = ("500x50", "200000x100", "20000x1000", "60x400", "500x20000", "20000x50000 sparse")


def problem(shape: str) -> tuple[Any, problems.Array, float]:
    """Return X, y and the alpha at which the first feature enters. A dense X is centred, for the paths."""
    if shape.endswith("sparse"):
        X, y = problems.sparse(shape.split()[0], 60, support=500)
    else:
        X, y = problems.dense(shape, support=30)
        X -= X.mean(axis=0)
    y -= y.mean()
    return X, y, float(np.abs(X.T @ y).max() / len(y))


class Lasso(Job):
    params = (SHAPES, (0.2, 0.02))
    param_names = ("shape", "alpha over the greatest")

    def prepare(self, shape: str, ratio: float) -> Callable[[], Any]:
        X, y, greatest = problem(shape)
        return lambda: flr.lasso(X, y, ratio * greatest)


class LassoTargets(Job):
    params = (("60x400", "500x2000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, Y = problems.dense(shape, targets=100)
        alpha = float(np.abs(X.T @ (Y - Y.mean(axis=0))).max() / len(X) / 5)
        return lambda: flr.lasso(X, Y, alpha)


class NearlyDependent(Job):
    """Only the difference of two Unix times matters, so the fit needs the accurate factor."""

    params = (("500x50", "200000x100", "500x20000"), ("Lasso", "LassoLars"))
    param_names = ("shape", "estimator")

    def prepare(self, shape: str, estimator: str) -> Callable[[], Any]:
        X, y, greatest = problem(shape)
        rng = np.random.default_rng(0)
        start, duration = rng.uniform(1.7e9, 1.8e9, len(y)), rng.random(len(y))
        X[:, 0], X[:, 1], y = start, start + duration, y + 20 * y.std() * duration
        model = getattr(flr, estimator)(alpha=greatest / 10, max_iter=5000)
        return lambda: model.fit(X, y)


class Paths(Job):
    params = (SHAPES, ("lasso_path", "enet_path"))
    param_names = ("shape", "function")

    def prepare(self, shape: str, function: str) -> Callable[[], Any]:
        X, y, _ = problem(shape)
        return lambda: getattr(flr, function)(X, y, eps=1e-2)


class LarsPath(Job):
    params = (("500x50", "100000x150", "200x5000"), ("lar", "lasso"))
    param_names = ("shape", "method")

    def prepare(self, shape: str, method: str) -> Callable[[], Any]:
        X, y, _ = problem(shape)
        return lambda: flr.lars_path(X, y, method=method)


class LassoEstimators(Job):
    params = (("500x50", "100000x150", "300x5000"), ("Lasso", "ElasticNet", "Lars", "LassoLars"))
    param_names = ("shape", "estimator")

    def prepare(self, shape: str, estimator: str) -> Callable[[], Any]:
        X, y, greatest = problem(shape)
        model = getattr(flr, estimator)(
            **({"n_nonzero_coefs": 30} if estimator == "Lars" else {"alpha": greatest / 10})
        )
        return lambda: model.fit(X, y)
