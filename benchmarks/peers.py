"""Time fastlinreg beside other libraries, print a table, and redraw the README's chart: `make chart`."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from sklearn import linear_model

import fastlinreg
from benchmarks.suite import problems
from benchmarks.suite.problems import Array
from benchmarks.timing import Entrants, fastest_peer, fitting, race

CHART = Path(__file__).parents[1] / "docs" / "speed.png"


def estimators(name: str, X: Array, y: Array) -> Entrants:
    modules = {"scikit-learn": linear_model}
    if importlib.util.find_spec("sklearnex") and len(X) > X.shape[1]:  # it takes a minute on wide data
        modules["scikit-learn-intelex"] = importlib.import_module("sklearnex.linear_model")
    models = {label: getattr(module, name)() for label, module in modules.items()}
    return {label: fitting(model, X, y) for label, model in models.items()}


def least_squares(X: Array, y: Array) -> Entrants:
    A = np.column_stack([X, np.ones(len(X))])
    return {
        "fastlinreg": lambda: fastlinreg.ols(X, y).coef,
        "NumPy by hand": lambda: np.linalg.solve(A.T @ A, A.T @ y)[:-1],
        "numpy.linalg.lstsq": lambda: np.linalg.lstsq(A, y)[0][:-1],
        **estimators("LinearRegression", X, y),
    }


def drop_in(name: str, X: Any, y: Array, **options: Any) -> Entrants:
    ours, theirs = (getattr(module, name)(**options) for module in (fastlinreg, linear_model))
    return {"fastlinreg": fitting(ours, X, y), "scikit-learn": fitting(theirs, X, y)}


def jobs() -> Iterator[tuple[str, Entrants]]:
    for shape in ("100x5", "10000x20", "2000000x8", "500000x50", "200000x100", "40000x1000"):
        yield f"ols {shape}", least_squares(*problems.dense(shape))
    yield "ols 500000x50, collinear", least_squares(*problems.hard("500000x50", "collinear"))
    yield "ols 500000x50, one-hot", least_squares(*problems.hard("500000x50", "one-hot"))
    X, y = problems.dense("1000x20000")
    yield "ridge 1000x20000", {"fastlinreg": lambda: fastlinreg.ridge(X, y).coef, **estimators("Ridge", X, y)}
    for shape in ("200000x100", "500x20000"):
        yield f"Lasso {shape}", drop_in("Lasso", *problems.dense(shape, support=30), alpha=0.1, tol=1e-8)
    yield "LassoLars 100000x150", drop_in("LassoLars", *problems.dense("100000x150", support=30), alpha=0.01)
    X, y = problems.dense("100000x100", support=30)
    yield "LassoCV 100000x100", drop_in("LassoCV", X, y, tol=1e-8)
    yield "RidgeCV 100000x100", drop_in("RidgeCV", X, y, alphas=np.geomspace(0.1, 1e5, 25))
    yield "Ridge 200000x20000, sparse", drop_in("Ridge", *problems.sparse("200000x20000", 30), tol=1e-11)


def draw(results: dict[str, dict[str, float]]) -> None:
    figure, axes = plt.subplots(figsize=(8, 0.34 * len(results) + 1.3), layout="constrained")
    peers = dict.fromkeys(label for times in results.values() for label in times if label != "fastlinreg")
    for label, marker in zip(peers, "osD^v", strict=False):
        ratios = [times.get(label, np.nan) / times["fastlinreg"] for times in results.values()]
        axes.plot(ratios, list(results), marker, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="time, as a multiple of fastlinreg's (no mark: not run, or a different answer)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(CHART, dpi=110)


def main() -> None:
    fastlinreg.show_config()
    print("\n| job | fastlinreg | fastest peer | ratio | scikit-learn |\n|---|---|---|---|---|")
    results = {}
    for job, entrants in jobs():
        times = results[job] = race(entrants, seconds=len(entrants))
        ours, best = times["fastlinreg"], fastest_peer(times)
        peer = f"{best} | {times[best] / ours:.1f}x" if best else "none agrees |"
        usual = f"{times['scikit-learn'] / ours:.1f}x" if "scikit-learn" in times else "differs"
        print(f"| {job} | {ours * 1e3:.3g} ms | {peer} | {usual} |", flush=True)
    draw(results)


if __name__ == "__main__":
    main()
