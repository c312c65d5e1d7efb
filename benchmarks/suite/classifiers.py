"""The ridge classifiers, and ridge_regression."""

from collections.abc import Callable
from typing import Any

import fastlinreg as flr

from . import problems
from .job import Job


class Classifiers(Job):
    params = (("100x10", "100000x100", "300x5000"), (2, 10), ("fit", "predict", "leave-one-out", "folds"))
    param_names = ("shape", "classes", "call")

    def prepare(self, shape: str, classes: int, call: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        labels = y.argsort().argsort() * classes // len(y)
        if call in ("fit", "predict"):
            model = flr.RidgeClassifier().fit(X, labels)
        else:
            model = flr.RidgeClassifierCV(cv=5 if call == "folds" else None)
        return (lambda: model.predict(X)) if call == "predict" else (lambda: model.fit(X, labels))


class RidgeRegression(Job):
    params = (("100x10", "100000x100"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problems.dense(shape)
        return lambda: flr.ridge_regression(X, y, 1.0)
