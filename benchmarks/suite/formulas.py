"""Formulas, from the raw frame to the answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import fastlinreg as flr

from . import problems
from .job import Job

FORMULAS = {
    "plain": "y ~ . - year + C(year)",
    "transformed": "y ~ x0 + I(x1**2) + bs(x2, df=5) + zone",
    "interaction": "y ~ x0 * zone + x1",
    "effects": "y ~ x0 + x1 | zone:year",
}


class Formulas(Job):
    params = (("200x3", "1000000x10"), tuple(FORMULAS), ("fit", "predict", "score"))
    param_names = ("shape", "terms", "call")

    def prepare(self, shape: str, terms: str, call: str) -> Callable[[], Any]:
        (X, y), rng = problems.dense(shape, order="F"), np.random.default_rng(2)
        zone = pd.Categorical.from_codes(rng.integers(6, size=len(y)), list("abcdef"))
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y, zone=zone, year=rng.integers(2020, 2025, len(y)))
        if call == "fit":
            return lambda: flr.ols(FORMULAS[terms], frame).to_frame()
        method = getattr(flr.ols(FORMULAS[terms], frame), call)
        return lambda: method(frame)


WIDE_FORMULAS = {
    "slopes": "y ~ x * shop",
    "pairs": "y ~ x + shop * weekend",
    "sum": "y ~ x + C(shop, Sum)",
}


class WideTerms(Job):
    """Terms with a column for each level. The two fewest levels lie on either side of `MOST_WRITTEN_PRODUCTS`."""

    params = ((30, 36, 200, 20_000), tuple(WIDE_FORMULAS), ("fit", "predict"))
    param_names = ("levels", "terms", "call")

    def prepare(self, levels: int, terms: str, call: str) -> Callable[[], Any]:
        rng, rows = np.random.default_rng(2), 200_000
        frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "y"])
        frame = frame.assign(shop=pd.Categorical(rng.integers(levels, size=rows)), weekend=rng.random(rows) < 0.5)
        if call == "fit":
            return lambda: flr.ols(WIDE_FORMULAS[terms], frame)
        fit = flr.ols(WIDE_FORMULAS[terms], frame)
        return lambda: fit.predict(frame)
