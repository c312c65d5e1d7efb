"""A frame with text and category columns, and its dummies made by hand."""

import numpy as np
import pandas as pd

TOWNS, SIZES = ["ayr", "bath", "cork", "derby", "ely"], ["small", "medium", "large"]


def shops(rows=240, seed=0):
    """The towns come in falling order, so that later chunks bring levels which sort before the earlier ones."""
    rng = np.random.default_rng(seed)
    town, size = np.sort(rng.integers(5, size=rows))[::-1], rng.integers(3, size=rows)
    area, age = rng.normal(50, 10, rows), rng.integers(30, size=rows)
    sizes = pd.Categorical(np.take(SIZES, size), ["small", "unused", "medium", "large"])
    X = pd.DataFrame({"area": area, "town": np.take(TOWNS, town), "age": age, "size": sizes})
    return X, pd.Series(0.1 * area - 0.05 * age + np.cos(town) + size**2 + rng.normal(size=rows) * (1 + size))


def dummies(X, bases=(False, False), towns=TOWNS):
    town, size = (
        {f"{name}[{level}]": (X[name] == level).to_numpy(float) for level in levels[base:]}
        for name, levels, base in zip(["town", "size"], [towns, SIZES], bases, strict=True)
    )
    return pd.DataFrame({"area": X["area"], **town, "age": X["age"], **size})


def least_squares(design, y, weights=None, *, intercept=True):
    """Return the slopes."""
    roots = np.sqrt(np.ones(len(y)) if weights is None else np.asarray(weights))
    A = np.column_stack([design, np.ones(len(y))]) if intercept else np.asarray(design, float)
    return np.linalg.lstsq(A * roots[:, None], np.asarray(y) * roots)[0][: design.shape[1]]
