"""Fit real data, then time a large problem beside NumPy and scikit-learn: `python demo.py [rows]`."""

import sys
import timeit

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import fastlinreg


def fit_diabetes() -> None:
    data = load_diabetes(scaled=False)
    X, y = data.data, data.target
    fit = fastlinreg.ols(X[:342], y[:342])
    print(f"The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004): {', '.join(data.feature_names)}")
    print(fit)
    print(f"On the 100 rows held out: R² {fit.score(X[342:], y[342:]):.3f}, MSE {fit.mse(X[342:], y[342:]):.0f}\n")


def time_large_fit(rows: int, columns: int = 50) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = X @ rng.standard_normal(columns) + 3 + rng.standard_normal(rows)
    with_ones = np.column_stack([X, np.ones(rows)])
    fits = {
        "fastlinreg.ols": lambda: fastlinreg.ols(X, y).coef,
        "NumPy normal equations": lambda: np.linalg.solve(with_ones.T @ with_ones, with_ones.T @ y)[:-1],
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(with_ones, y)[0][:-1],
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
    }
    print(f"{rows:,} rows x {columns} columns, best of 3:")
    seconds = {name: min(timeit.repeat(fit, number=1, repeat=3)) for name, fit in fits.items()}
    for name, fit in fits.items():
        ratio, gap = seconds[name] / seconds["fastlinreg.ols"], np.abs(fit() - fits["fastlinreg.ols"]()).max()
        print(f"  {name:24}{seconds[name] * 1e3:9.1f} ms {ratio:6.1f}x   coefficients within {gap:.0e}")


if __name__ == "__main__":
    fastlinreg.show_config()
    print()
    fit_diabetes()
    time_large_fit(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
