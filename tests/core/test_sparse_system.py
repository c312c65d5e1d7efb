"""Sparse semidefinite systems, on graphs that suit elimination, conjugate gradients, or each in part."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning

from fastlinreg import reference
from fastlinreg._kernels import kernels
from fastlinreg._solvers.sparse import factor
from fastlinreg._solvers.sparse.conjugate import conjugate_gradients
from fastlinreg._solvers.sparse.system import SparseSystem


def ring(size, reach=1):
    nodes = np.repeat(np.arange(size), reach)
    return np.c_[nodes, (nodes + np.tile(np.arange(1, reach + 1), size)) % size]


def scattered(size, degree):
    return np.random.default_rng(size).integers(size, size=(int(size * degree / 2), 2))


def with_hubs(edges, hubs):
    size = edges.max() + 1
    return np.r_[edges, np.c_[np.repeat(np.arange(size), hubs), size + np.tile(np.arange(hubs), size)]]


def cliques(count, size):
    inside = np.transpose(np.triu_indices(size, 1))
    return np.vstack([inside + size * k for k in range(count)] + [ring(count) * size + [0, 1]])


def grid(side):
    nodes = np.arange(side**2).reshape(side, side)
    return np.r_[np.c_[nodes[1:].ravel(), nodes[:-1].ravel()], np.c_[nodes[:, 1:].ravel(), nodes[:, :-1].ravel()]]


def with_tail(edges, length, reach):
    return np.r_[edges, ring(length, reach) + edges.max()]


def laplacian(edges, decades=1):
    size, weights = edges.max() + 1, 10 ** np.random.default_rng(1).uniform(-decades, 0, len(edges))
    links = sparse.csr_array((weights * (edges[:, 0] != edges[:, 1]), edges.T), shape=(size, size))
    return sparse.csr_array(sparse.diags_array((links + links.T).sum(axis=1)) - links - links.T)


def system_of(matrix, held=None):
    """Each row's columns are shuffled."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    order = np.lexsort([np.random.default_rng(2).random(len(rows)), rows])
    return SparseSystem(
        matrix.indptr.astype(np.int64), matrix.indices[order].astype(np.int32), matrix.data[order], held
    )


def grounds(matrix):
    held = np.zeros(matrix.shape[0], bool)
    held[np.unique(connected_components(matrix)[1], return_index=True)[1]] = True
    return held


def sizes(matrix, table):
    diagonal = matrix.diagonal()
    return np.linalg.norm(table[diagonal > 0] / np.sqrt(diagonal[diagonal > 0, None]), axis=0)


def entries_held(system):
    return system.factor.core.matrix.entries + sum(done.entries for done in system.factor.eliminations)


# Each has its edges, and whether CG should be left with a large core.
GRAPHS = {
    "ring": (lambda: ring(5000), False),
    "band": (lambda: ring(3000, 10), False),
    "band with hubs": (lambda: with_hubs(ring(3000, 3), 5), False),
    "cliques": (lambda: cliques(100, 50), False),
    "grid": (lambda: grid(70), False),
    "sparse": (lambda: scattered(20_000, 2.7), True),
    "sparse with hubs": (lambda: with_hubs(scattered(10_000, 2.6), 10), True),
    "expander": (lambda: scattered(5000, 12), True),
    "expander with a tail": (lambda: with_tail(scattered(5000, 8), 5000, 1), True),
    "expander with a thick tail": (lambda: with_tail(scattered(5000, 8), 3000, 8), True),
}


@pytest.mark.parametrize("grounded", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
def test_each_graph_takes_its_route(name, grounded):
    make, has_core = GRAPHS[name]
    matrix = laplacian(make())
    held = grounds(matrix)
    truth = np.random.default_rng(3).normal(size=(len(held), 7)) * ~held[:, None]
    truth[:, 2] = 0
    system, sides = system_of(matrix, held if grounded else None), matrix @ truth
    limits = 1e-12 * sizes(matrix, sides)
    solution = system.solve(sides, limits)
    counted = ~(held & grounded)[:, None]
    assert (sizes(matrix, counted * (sides - matrix @ solution)) <= limits).all()
    assert not solution[:, 2].any()
    if grounded:
        assert not solution[held].any()
        np.testing.assert_allclose(solution, truth, atol=1e-7)
    assert (system.factor.core.matrix.size > 500) == has_core
    assert system.factor.steps < 500 and entries_held(system) < 6 * matrix.nnz
    stages = len(system.factor.eliminations)
    np.testing.assert_allclose(matrix @ system.solve(sides[:, :1], limits[:1]), sides[:, :1], atol=1e-7)
    assert len(system.factor.eliminations) == stages


@pytest.mark.parametrize("edges", [ring(100_000), ring(2000, 2), grid(40), scattered(2000, 2.7), scattered(1000, 6)])
def test_weights_far_apart(edges):
    matrix = laplacian(edges, decades=12)
    held = grounds(matrix)
    sides = matrix @ (np.random.default_rng(4).normal(size=(len(held), 3)) * ~held[:, None])
    solution = system_of(matrix, held).solve(sides, np.zeros(3))
    assert (sizes(matrix, ~held[:, None] * (sides - matrix @ solution)) < 1e-12 * sizes(matrix, sides)).all()


def test_a_slow_expander_is_not_filled_in():
    """It needs more steps than CG's first budget, but far less work than its factor would."""
    matrix = laplacian(scattered(20_000, 6), decades=5)
    held = grounds(matrix)
    system, sides = system_of(matrix, held), matrix @ np.random.default_rng(8).normal(size=(len(held), 2))
    system.solve(sides, 1e-12 * sizes(matrix, sides))
    assert len(system.factor.eliminations) > 1 and entries_held(system) < 20 * matrix.nnz


@pytest.mark.parametrize("size", [1, 2, 3, 9, 33, 90])
@pytest.mark.parametrize("sides", [1, 2, 7, 19])
def test_against_the_reference(size, sides):
    """Gram matrices with entries of both signs, and of short rank where there are few rows."""
    rng = np.random.default_rng([size, sides])
    for rows, density in [(size // 2 + 1, 2 / size), (3 * size, 2 / size), (3 * size, 1)]:
        X = rng.integers(-2, 3, (rows, size)) * (rng.random((rows, size)) < density) * 1.0
        gram, right = X.T @ X, X.T @ rng.normal(size=(rows, sides))
        solution = system_of(sparse.csr_array(gram)).solve(right, np.zeros(sides))
        np.testing.assert_allclose(X @ solution, X @ reference.eliminate(gram, right), atol=1e-9)
        np.testing.assert_allclose(X @ solution, X @ np.linalg.lstsq(gram, right)[0], atol=1e-9)


def test_nothing_to_solve():
    assert system_of(sparse.csr_array((0, 0))).solve(np.ones((0, 2)), np.zeros(2)).shape == (0, 2)
    assert not system_of(sparse.csr_array((3, 3))).solve(np.ones((3, 2)), np.zeros(2)).any()
    assert not system_of(laplacian(ring(3)), np.ones(3, bool)).solve(np.ones((3, 2)), np.zeros(2)).any()


@pytest.mark.parametrize("value", [1, np.nan])
def test_a_system_with_no_solution_warns(value):
    with pytest.warns(ConvergenceWarning, match="sparse system"):
        system_of(sparse.csr_array(np.ones((2, 2)))).solve(np.array([[value], [0.0]]), np.array([1e-9]))


def test_fill_is_bounded_even_if_iteration_fails(monkeypatch):
    for name, value in {"_MOST_FILL": 2, "_FREE_ENTRIES": 0, "_MOST_STEPS": 20}.items():
        monkeypatch.setattr(factor, name, value)
    matrix = laplacian(scattered(5000, 6), decades=12)
    system = system_of(matrix, grounds(matrix))
    with pytest.warns(ConvergenceWarning):
        system.solve(np.random.default_rng(5).normal(size=(5000, 1)), np.array([1e-9]))
    assert entries_held(system) < 5 * system.matrix.step_cost


@pytest.mark.parametrize("starts, columns", [([0, 1], [1]), ([0, 1], [-1]), ([0, 2], [0]), ([0, 2, 1], [0, 1])])
def test_a_broken_structure_is_refused(starts, columns):
    with pytest.raises(ValueError, match="CSR"):
        kernels.SymmetricMatrix(np.array(starts, np.int64), np.array(columns, np.int32), np.ones(len(columns)))


def iterate(matrix, sides, limits, most_steps):
    calls = []
    found = conjugate_gradients(lambda v: calls.append(1) or matrix @ v, matrix.diagonal(), sides, limits, most_steps)
    return *found, len(calls)


def test_finished_columns_are_frozen():
    matrix = laplacian(scattered(2000, 5))
    sides = matrix @ np.random.default_rng(6).normal(size=(2000, 3)) * [1, 1, 0]
    limits = sizes(matrix, sides) * [1e-2, 1e-12, 0]
    solution, converged, _ = iterate(matrix, sides, limits, 300)
    assert converged and (sizes(matrix, sides - matrix @ solution) <= 1.01 * limits).all()
    np.testing.assert_allclose(solution[:, :1], iterate(matrix, sides[:, :1], limits[:1], 300)[0], atol=1e-12)
    assert (matrix.diagonal() == 0).any() and not solution[matrix.diagonal() == 0].any()


def test_a_slow_iteration_gives_up_early():
    matrix, sides = laplacian(ring(5000)), np.random.default_rng(7).normal(size=(5000, 2))
    _, converged, steps = iterate(matrix, sides - sides.mean(axis=0), np.full(2, 1e-9), 400)
    assert not converged and steps < 100
