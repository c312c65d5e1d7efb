"""Least squares and ridge."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import fastlinreg as flr

from . import problems
from .job import Job


class Ols(Job):
    params = (
        (
            "100x5",
            "10000x20",
            "2000000x8",
            "500000x50",
            "200000x100",
            "20000x1000",
            "6000x3000",
            "1050x1000",
            "500x10000",
        ),
        ("C", "F"),
    )
    param_names = ("shape", "order")

    def prepare(self, shape: str, order: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, order=order)
        return lambda: flr.ols(X, y)


class HardOls(Job):
    params = (("100x10", "500000x50"), ("near-exact", "one-hot", "collinear"))
    param_names = ("shape", "kind")

    def prepare(self, shape: str, kind: str) -> Callable[[], Any]:
        X, y = problems.hard(shape, kind)
        return lambda: flr.ols(X, y)


class NarrowOls(Job):
    """float32 columns whose smallest direction is the size of their rounding, so that y must judge it."""

    params = (("1000x10", "500000x50"), ("kelvin", "squared years"))
    param_names = ("shape", "kind")

    def prepare(self, shape: str, kind: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        year = 2020.0 + np.arange(len(y)) % 3
        X[:, 0], X[:, 1] = (X[:, 0], X[:, 0] + 273.15) if kind == "kelvin" else (year, year**2)
        X, y = X.astype(np.float32), y + (year == 2021)
        return lambda: flr.ols(X, y)


class Float32(Job):
    """Collinear columns make the float32 moments fall short, so that they are summed again."""

    params = (("500000x50", "20000x768"), ("plain", "near-exact", "collinear"))
    param_names = ("shape", "kind")

    def prepare(self, shape: str, kind: str) -> Callable[[], Any]:
        X, y = (
            part.astype(np.float32)
            for part in (problems.dense(shape) if kind == "plain" else problems.hard(shape, kind))
        )
        return lambda: flr.ridge(X, y)


class FewSparseRows(Job):
    params = (("400x50000", "900x500000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.sparse(shape, 100)
        return lambda: flr.ridge(X, y)


class ManyTargets(Job):
    params = (("100x10x50000", "5000x50x500"), ("near-exact", "gaps"))
    param_names = ("shape", "kind")

    def prepare(self, shape: str, kind: str) -> Callable[[], Any]:
        rows, features, targets = map(int, shape.split("x"))
        rng = np.random.default_rng(0)
        X, noise = rng.normal(size=(rows, features)), rng.normal(size=(rows, targets))
        Y = X @ rng.normal(size=(features, targets)) + noise * (1e-3 if kind == "near-exact" else 1)
        if kind == "gaps":
            Y[rng.random(Y.shape) < 0.01] = np.nan
        return lambda: flr.ols(X, Y, nan_policy="omit" if kind == "gaps" else "raise")


class Probe(Job):
    """Ridge from embeddings to hundreds of targets."""

    params = (("2000x100", "20000x768", "1000x4000"), ("float32", "float64"), ("one", "each", "path", "standardize"))
    param_names = ("shape", "dtype", "penalty")

    def prepare(self, shape: str, dtype: str, penalty: str) -> Callable[[], Any]:
        X, Y = (part.astype(dtype) for part in problems.dense(shape, targets=300))
        if penalty == "path":
            return lambda: flr.ridge_path(X, Y[:, :10], np.geomspace(1, 1e6, 30))
        alpha = np.geomspace(1, 1e6, 300) if penalty == "each" else 100.0
        return lambda: flr.ridge(X, Y, alpha, standardize=penalty == "standardize")


class WideStream(Job):
    params = (("50x2000", "300x1000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.NormalEquations().update(X, y).ols()


class Ridge(Job):
    params = (("100x5", "100000x100", "20000x1000", "1000x20000"), (1, 50))
    param_names = ("shape", "targets")

    def prepare(self, shape: str, targets: int) -> Callable[[], Any]:
        X, y = problems.dense(shape, targets=targets)
        return lambda: flr.ridge(X, y)


class Lstsq(Job):
    params = (("1000x10", "500000x50", "200x2000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.lstsq(X, y)


class Predict(Job):
    params = (("100x5", "2000000x8", "100000x200"), ("C", "F"))
    param_names = ("shape", "order")

    def prepare(self, shape: str, order: str) -> Callable[[], Any]:
        X, y = problems.dense(shape, order=order)
        fit = flr.ols(X, y)
        return lambda: fit.predict(X)


class PredictTargets(Job):
    params = (("1x768", "1000x768", "10000x768"), (1, 100), ("float64", "float32"))
    param_names = ("shape", "targets", "dtype")

    def prepare(self, shape: str, targets: int, dtype: str) -> Callable[[], Any]:
        X, y = problems.dense("10000x768", targets=targets)
        fit, rows = flr.ridge(X.astype(dtype), y), X[: int(shape.split("x")[0])].astype(dtype)
        return lambda: fit.predict(rows)


class Estimators(Job):
    """Fit, then predict, on each kind of input."""

    params = (
        ("100x12", "500000x30"),
        ("LinearRegression", "Ridge"),
        ("array", "weights", "float32", "int16", "frame", "nullable", "sparse", "positive"),
    )
    param_names = ("shape", "estimator", "input")

    def prepare(self, shape: str, estimator: str, form: str) -> Callable[[], Any]:
        X, y = problems.sparse(shape, 3) if form == "sparse" else problems.dense(shape)
        if form in ("float32", "int16"):
            X = X.astype(form)
        elif form in ("frame", "nullable"):
            X = pd.DataFrame(X, dtype="Float64" if form == "nullable" else None).add_prefix("x")
        weights = np.linspace(1, 2, len(y)) if form == "weights" else None
        model = getattr(flr, estimator)(positive=form == "positive")
        return lambda: model.fit(X, y, weights).predict(X)


class Accuracy:
    params = ((1e0, 1e3, 1e6, 1e9, 1e12),)
    param_names = ("condition",)
    unit = "relative error"

    def track_error(self, condition: float) -> float:
        """Errors below the promised 1e-12 count as that, so that rounding luck is not a regression."""
        X, y, coef = problems.known_answer(condition)
        return max(1e-12, float(np.abs(flr.ols(X, y).coef - coef).max() / coef.max()))
