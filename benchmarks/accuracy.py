"""Print how many digits each library gets right with its default arguments: `make accuracy`."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import fastlinreg
from benchmarks.suite.problems import Array
from tests.support.exact import exact

ROWS, SEEDS = 10_000, range(9)


def with_ones(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X), X.dtype)])


def normal_equations(A: Array, y: Array) -> Array:
    return np.linalg.solve(A.T @ A, A.T @ y)


SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "fastlinreg": lambda X, y: fastlinreg.ols(X, y).coef,
    "scikit-learn": lambda X, y: LinearRegression().fit(X, y).coef_,
    "`numpy.linalg.lstsq`": lambda X, y: np.linalg.lstsq(with_ones(X), y)[0][:-1],
    "statsmodels": lambda X, y: sm.OLS(y, with_ones(X)).fit().params[:-1],
    "NumPy normal equations": lambda X, y: normal_equations(with_ones(X), y)[:-1],
}


def designs(rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    Z = rng.standard_normal((ROWS, 5))
    yield "ordinary data", Z + 0.5 * np.roll(Z, 1, axis=1) + rng.uniform(-2, 2, 5)
    yield "Unix time as a feature", np.c_[Z[:, 1:], 1_700_000_000 + rng.integers(30 * 86_400, size=ROWS)]
    yield "mixed units", Z * [1e5, 1e3, 10, 1, 0.01] + [4e5, 5e3, 40, 3, 0.05]
    yield "polynomial of degree 10", rng.uniform(0, 10, (ROWS, 1)) ** np.arange(1, 11)
    yield "a full set of dummies", np.c_[Z, np.eye(5)[rng.integers(5, size=ROWS)]]
    yield "float32, mean 1000", (Z + 1000).astype(np.float32)


def response(X: Array, rng: np.random.Generator) -> Array:
    """Each column matters about as much as any other, and R² is about 0.8."""
    effects = rng.choice([-1, 1], X.shape[1]) * rng.uniform(0.5, 1.5, X.shape[1])
    signal = (X - X.mean(axis=0, dtype=float)) @ (effects / X.std(axis=0, dtype=float))
    return np.asarray(3 + signal + 0.5 * signal.std() * rng.standard_normal(len(X)), X.dtype)


def correct_digits(X: Array, y: Array) -> Iterator[float]:
    """Yield the digits of each library's worst slope."""
    want = exact(X, y).coef
    # The dummies sum to one, so a shift of all their slopes is an equally right answer, and is not counted.
    dummies = np.isin(X, (0, 1)).all(axis=0)
    for slopes in SLOPES.values():
        try:
            miss = slopes(X, y) - want
        except np.linalg.LinAlgError:
            yield 0
            continue
        miss[dummies] -= miss[dummies][:1]
        yield -np.log10(np.abs(miss / want).max().clip(1e-16, 1))


def main() -> None:
    digits: dict[str, list[list[float]]] = {}
    for rng in map(np.random.default_rng, SEEDS):
        for problem, X in designs(rng):
            digits.setdefault(problem, []).append(list(correct_digits(X, response(X, rng))))
    print("| problem |", " | ".join(SLOPES), "|\n" + "|---" * (1 + len(SLOPES)) + "|")
    for problem, rows in digits.items():
        print(f"| {problem} |", " | ".join(f"{abs(value):.1f}" for value in np.median(rows, axis=0)), "|")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The design matrix is rank-deficient")  # statsmodels
    fastlinreg.show_config()
    print()
    main()
