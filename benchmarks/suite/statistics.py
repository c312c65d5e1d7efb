"""Standard errors, tests, instruments, basis functions, and Bayesian and robust regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import fastlinreg as flr

from . import problems
from .job import Job

BASES = {"cubic": PolynomialFeatures(3, include_bias=False), "spline": SplineTransformer(), "callable": np.sin}


class StandardErrors(Job):
    params = (("100x5", "300000x50"), ("nonrobust", "HC1", "HC3", "cluster", "HAC"))
    param_names = ("shape", "cov_type")

    def prepare(self, shape: str, cov_type: Any) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        groups = np.arange(len(y)) % 40 if cov_type == "cluster" else None
        return lambda: flr.ols(X, y, cov_type=cov_type, groups=groups).stderr


class PanelErrors(Job):
    params = (("400x5", "1000000x10"), ("two-way", "Driscoll-Kraay"))
    param_names = ("shape", "covariance")

    def prepare(self, shape: str, covariance: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        firm, year = np.divmod(np.arange(len(y)), 20)
        if covariance == "two-way":
            return lambda: flr.ols(X, y, cov_type="cluster", groups=[firm, year]).stderr
        return lambda: flr.ols(X, y, cov_type="HAC", times=year).stderr


class Diagnostics(Job):
    params = (("100x5", "300000x50"), ("wald_test", "vif", "influence", "compare"))
    param_names = ("shape", "call")

    def prepare(self, shape: str, call: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        small, fit = flr.ols(X[:, :2], y), flr.ols(X, y)
        return {
            "wald_test": lambda: fit.wald_test("x0 = x1, x2 = 0"),
            "vif": lambda: fit.vif,
            "influence": lambda: fit.influence(X, y),
            "compare": lambda: flr.compare([small, fit]),
        }[call]


class Instruments(Job):
    params = (("100x5", "1000000x20"), ("nonrobust", "HC1"))
    param_names = ("shape", "cov_type")

    def prepare(self, shape: str, cov_type: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        endog = X[:, 0] + X[:, 1] + X[:, 2]
        return lambda: flr.iv(X[:, 3:], y, endog, X[:, :2], cov_type=cov_type).stderr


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
