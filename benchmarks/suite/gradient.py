"""SGD, and the iterative solvers beside the direct one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import fastlinreg as flr
from fastlinreg._solvers.sparse.system import SparseSystem

from . import problems
from .job import Job


def problem(shape: str) -> tuple[Any, problems.Array]:
    return problems.sparse(shape.split()[0]) if shape.endswith("sparse") else problems.dense(shape)


class Solvers(Job):
    """Where "direct" and "cg" cross sets the choice that "auto" makes."""

    params = (
        ("500x10", "100000x100", "20000x2000", "100000x1000 sparse", "100000x4000 sparse"),
        ("direct", "cg", "lbfgs", "gd"),
    )
    param_names = ("shape", "solver")

    def prepare(self, shape: str, solver: Any) -> Callable[[], Any]:
        X, y = problem(shape)
        return lambda: flr.ridge(X, y, solver=solver)


class HugeSparseRidge(Job):
    params = (("300x10000 sparse", "1000000x1000000 sparse"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problem(shape)
        return lambda: flr.Ridge().fit(X, y)


class DummiesBesideAmounts(Job):
    """Net, tax and their total in cents, which a penalty of 1 hardly touches."""

    params = (("5000x1100", "500000x50000"),)
    param_names = ("shape",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        dummies, y = problems.sparse(shape, per_row=1)
        net, tax = np.round(np.random.default_rng(0).lognormal(12, 1, (2, len(y))))
        X = scipy.sparse.hstack([dummies.sign(), scipy.sparse.csr_array(np.c_[net, tax, net + tax])], format="csr")
        return lambda: flr.Ridge().fit(X, y + tax / 1e5)


def links(graph: str, size: int) -> Any:
    """Return a row for each edge, with 1 and -1 at its ends."""
    rng, nodes = np.random.default_rng(0), np.arange(size)
    if graph == "band":
        ends = np.repeat(nodes, 10), (nodes[:, None] + np.arange(1, 11)).ravel() % size
    elif graph == "grid":
        ends = np.r_[nodes, nodes], np.r_[nodes + 1, nodes + int(size**0.5)] % size
    else:
        ends = tuple(rng.integers(size, size=(2, int(size * {"sparse": 1.3, "expander": 10}[graph]))))
    identity = scipy.sparse.eye_array(size, format="csr")
    return identity[ends[0]] - identity[ends[1]]


class SparseSystems(Job):
    """Laplacians that are eliminated wholly, in part, or hardly at all."""

    params = ((10_000, 200_000), ("band", "grid", "sparse", "expander"))
    param_names = ("nodes", "graph")

    def prepare(self, nodes: int, graph: str) -> Callable[[], Any]:
        edges = links(graph, nodes)
        matrix = (edges.T @ edges).tocsr()
        arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
        sides = matrix @ np.random.default_rng(1).normal(size=(nodes, 7))
        return lambda: SparseSystem(*arrays).solve(sides, np.full(7, 1e-8))


class SparseGram(Job):
    """Differences between levels, from those that stall CG to those that suit it. Least squares has a short rank."""

    params = (("band", "grid", "sparse", "expander"), (0.0, 1e-3))
    param_names = ("graph", "alpha")

    def prepare(self, graph: str, alpha: float) -> Callable[[], Any]:
        X = links(graph, 20_000)
        y = problems.response(X)
        return lambda: flr.ridge(X, y, alpha)


class Sgd(Job):
    params = (("500x10", "500000x100", "200000x2000 sparse", "200000x1000000 sparse"), ("auto", "invscaling"))
    param_names = ("shape", "learning_rate")

    def prepare(self, shape: str, learning_rate: str) -> Callable[[], Any]:
        X, y = problem(shape)
        eta0 = None if learning_rate == "auto" else 1e-3
        return lambda: flr.sgd(X, y, learning_rate=learning_rate, eta0=eta0, max_iter=2, tol=None, random_state=0)


class PartialFit(Job):
    params = (("1x10", "100x10", "10000x100"),)
    param_names = ("chunk",)

    def prepare(self, shape: str) -> Callable[[], Any]:
        X, y = problem(shape)
        model = flr.SGDRegressor(random_state=0)
        return lambda: model.partial_fit(X, y)
