"""Standard errors, basis functions, and Bayesian and robust regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import fastlinreg as flr

from . import problems
from .job import Job

BASES = {"cubic": PolynomialFeatures(3, include_bias=False), "spline": SplineTransformer(), "callable": np.sin}


class StandardErrors(Job):
    params = (("100x5", "300000x50"), ("nonrobust", "HC1", "HC3", "cluster"))
    param_names = ("shape", "cov_type")

    def prepare(self, shape: str, cov_type: Any) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        groups = np.arange(len(y)) % 40 if cov_type == "cluster" else None
        return lambda: flr.ols(X, y, cov_type=cov_type, groups=groups).stderr


class Basis(Job):
    params = (("100x2", "200000x8"), tuple(BASES))
    param_names = ("shape", "basis")

    def prepare(self, shape: str, basis: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.ols(X, y, basis=BASES[basis])


class Bayes(Job):
    params = (("100x5", "200000x100", "300x5000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.BayesianRidge().fit(X, y)


class Huber(Job):
    params = (("100x5", "200000x50"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        y[::20] += 50 * y.std()
        return lambda: flr.HuberRegressor().fit(X, y)
