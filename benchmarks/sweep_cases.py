"""Random regression problems, in the forms in which people hold them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn import datasets

from benchmarks.suite import problems
from benchmarks.suite.problems import Array

MOST_ROWS, MOST_COLUMNS, MOST_TARGETS = 10**7, 5000, 200
MOST_VALUES = 5e7  # in X and y together
_REAL = ("diabetes", "digits", "breast_cancer")
_CONTAINERS: dict[str, Callable[[Array], Any]] = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@dataclass
class Case:
    X: Any
    y: Array
    weights: Array | None
    label: str

    @property
    def sparse(self) -> bool:
        return hasattr(self.X, "nnz")

    @property
    def weighted(self) -> dict[str, Array]:
        """The keyword that passes the weights, if there are any."""
        return {} if self.weights is None else {"sample_weight": self.weights}

    @functools.cached_property
    def values(self) -> Any:
        """X as an array or a sparse matrix, for judging results. An entrant must convert X on its own time."""
        return self.X if self.sparse else np.asarray(self.X)

    def alpha(self, share: float = 0.05) -> float:
        """Return that share of the least alpha at which the lasso is all zeros."""
        return share * float(np.abs(self.values.T @ (self.y - self.y.mean(axis=0))).max()) / len(self.y)


def draw_case(rng: np.random.Generator, takes: str, work: Callable[[int, int, int], float]) -> Case:
    """`takes` names what the job accepts: "sparse", "weights", "targets", "wide".

    Shapes are drawn until `work(rows, columns, targets)` is 1 or less.
    """

    def sometimes(chance: float, needs: str = "") -> bool:
        return rng.random() < chance and needs in takes

    def log_uniform(least: int, most: int) -> int:
        return round(math.exp(rng.uniform(math.log(least), math.log(most))))

    targets, square = log_uniform(2, MOST_TARGETS) if sometimes(0.15, "targets") else 1, sometimes(0.08)
    while True:
        rows, columns = log_uniform(10, MOST_ROWS), log_uniform(1, MOST_COLUMNS)
        rows = max(10, columns + 2) if square else rows
        fits = rows * (columns + targets) <= MOST_VALUES and work(rows, columns, targets) <= 1
        if fits and (rows > columns + 1 or "wide" in takes):
            break
    shape, seed = f"{rows}x{columns}", int(rng.integers(2**31))
    kind, dtype = "sparse", str(rng.choice(["float64", "float32", "int64"], p=[0.7, 0.2, 0.1]))
    if columns >= 20 and sometimes(0.25, "sparse"):
        X = problems.sparse(shape, log_uniform(1, columns // 10), seed=seed)[0]
    elif sometimes(0.1):
        kind = str(rng.choice(_REAL))
        X, y = getattr(datasets, f"load_{kind}")(return_X_y=True)
    else:
        kind, link = [("independent", 0.0), ("correlated", 0.5), ("very correlated", 0.98)][rng.integers(3)]
        X = problems.dense(shape, link=link, seed=seed)[0]
    X = (X * 100 if dtype == "int64" else X).astype(dtype)
    notes = [f"{X.shape[0]}x{X.shape[1]}", kind, dtype]
    if kind not in _REAL:
        noise = 1e-6 if sometimes(0.15) else 0.5
        y = problems.response(X, targets, 30, noise)
        notes += [f"{targets} targets"] * (targets > 1) + ["R2 near 1"] * (noise < 0.5)
    if kind == "sparse":
        notes.append(form := str(rng.choice(["csr", "csc"])))
        X = X.asformat(form)
    else:
        notes.append(form := str(rng.choice(list(_CONTAINERS), p=[0.45, 0.2, 0.1, 0.15, 0.1])))
        X = _CONTAINERS[form](X)
    weights = rng.uniform(0.1, 2, len(y)) if sometimes(0.2, "weights") else None
    notes += ["weights"] * (weights is not None)
    return Case(X, y.astype(np.float32 if dtype == "float32" else np.float64), weights, ", ".join(notes))
