"""Each pass against its NumPy twin, at the edges of vectors, tiles, blocks and runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.problems import plain

from fastlinreg import ols, reference
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows


def moments(X, y, weights=None, centered=True):
    rows = Rows(X, y, weights)
    result = run_pass(kernels.Pass(kernels.PassKind.MOMENTS, rows.features, rows.width, centered), rows)
    return kernels.unpack_summary(result, rows.features, rows.width)


def assert_moments(X, y, weights=None, centered=True, given=None):
    count, total, means, squares, cross = moments(X if given is None else given, y, weights, centered)
    want_means, want = reference.moments(np.column_stack([X, y]), weights, centered)
    norms = np.sqrt(np.diag(want)) + 1e-300
    assert count == (len(X) if weights is None else np.count_nonzero(weights))
    assert_allclose(total, len(X) if weights is None else weights.sum(), rtol=1e-14)
    assert np.all(abs(means - want_means) <= 1e-13 * (abs(want_means) + norms / np.sqrt(total)))
    assert_allclose(squares, np.diag(want), rtol=1e-13)
    assert np.all(abs(cross - np.tril(want, -1)[:, : X.shape[1]]) <= 1e-13 * np.outer(norms, norms[: X.shape[1]]))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("p", [*range(1, 27), 47, 48, 49, 159, 161, 178, 179, 180, 181, 362])
def test_moments_at_every_edge(p, order):
    for n in (1, 2, 3, 7, 8, 9, 16, 17, 127, 128, 129, 191, 193, 257, 385):
        X, y = plain(n, p, seed=n)
        assert_moments(np.asarray(X, order=order), y)


@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("targets", [*range(1, 13), 40])
def test_moments_with_many_targets_and_weights(targets, centered):
    for p in range(1, 8):
        X, y = plain(300, p, targets=targets)
        assert_moments(X, y, np.arange(300.0) % 5, centered)


@pytest.mark.parametrize("n", [4095, 4096, 4097, 12_289, 400_001])
def test_moments_across_runs_and_threads(n):
    X, y = plain(n, 13)
    assert_moments(X, y)
    assert_moments(X, y, np.random.default_rng(1).random(n))


@pytest.mark.parametrize("case", ["huge mean", "sorted", "early outlier", "junk first", "weight jump"])
def test_no_order_of_rows_causes_cancellation(case):
    X, y = plain(60_000, 3)
    weights = np.ones(len(X))
    if case == "huge mean":
        X += 1e11
    elif case == "sorted":
        X = np.sort(X**3, axis=0) + 1e6
    elif case == "early outlier":
        X[0], weights[0] = 1e12, 1e-30
    elif case == "junk first":
        X[:1000], weights[:1000] = 1e300, 0
    else:
        X[:5000] += 1e7
        weights[:5000] = 1e-18
    kept = weights > 0
    want = reference.moments(np.column_stack([X, y])[kept], weights[kept])[1]
    assert_allclose(moments(X, y, weights)[3], np.diag(want), rtol=1e-13)


@pytest.mark.parametrize("centered", [True, False])
def test_sparse_moments_with_a_full_column_of_large_mean(centered):
    rng = np.random.default_rng(0)
    X = sparse.random(3000, 120, 0.02, "coo", float, rng).toarray()
    X[:, 7] = 1e9 + rng.normal(size=3000)
    X[:, 50] = rng.random(3000) < 0.9
    y, weights = rng.normal(size=(3000, 2)) + 1e6, np.arange(3000.0) % 3
    assert Rows(sparse.csr_array(X), y).sparse_cost is not None
    assert_moments(X, y, weights, centered, given=sparse.csr_array(X))


@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("p", [*range(1, 17), 60, 270])
def test_factor_pass(p, centered):
    for n in (p + 5, 255 + p, 20_000 // p + 300, 9000):
        X, y = plain(n, p, targets=1 + p % 7)
        weights = np.random.default_rng(n).uniform(0.5, 2, n)
        rows, table = Rows(X, y, weights), np.column_stack([X, y])
        request = kernels.Pass(kernels.PassKind.FACTOR, p, rows.width, centered, shift=centered * table.mean(axis=0))
        R, leftover = kernels.unpack_triangle(run_pass(request, rows), p, rows.width)
        if n > rows.width + 1 and n * p < 1e6:
            want = reference.householder_factor(table, weights, centered)
            assert_allclose(R, want[:p], atol=1e-11 * abs(want).max())
            assert_allclose(leftover, np.square(want[p:, p:]).sum(axis=0), rtol=1e-10)
        gram = reference.moments(table, weights, centered)[1]
        assert_allclose(R[:, :p].T @ R, gram[:p], atol=1e-13 * gram.max())


@pytest.mark.parametrize("size", [*range(1, 23), 97, 1540])
def test_cholesky_and_its_condition_estimate(size):
    gram = reference.moments(plain(2 * size + 5, size)[0] * np.arange(1, size + 1))[1]
    factor = kernels.Cholesky(gram)
    want = reference.cholesky(gram) if size < 100 else np.linalg.cholesky(gram)
    unit = np.sqrt(np.diagonal(gram))
    assert_allclose(factor.solve(gram[-3:] / unit[-3:, None]) * unit, np.eye(size)[-3:], atol=1e-13)
    least = np.linalg.eigvalsh(gram / np.outer(unit, unit))[0]
    assert 0.2 <= factor.inverse_norm * least <= 1 + 1e-12
    gram[-1, -1] = np.square(want[-1, :-1]).sum() * 0.99
    assert kernels.Cholesky(gram).inverse_norm == np.inf


def test_more_than_two_billion_elements():
    X = np.zeros((2**27 + 64, 16), np.uint8)  # pages that are never written cost no memory
    X[-64:] = np.random.default_rng(0).integers(9, size=(64, 16))
    fit = ols(X[:, :15], X[:, 15], fit_intercept=False)
    assert fit.nobs == len(X)
    assert_allclose(fit.coef, reference.ols(X[-64:, :15], X[-64:, 15], fit_intercept=False)[0], rtol=1e-10)
