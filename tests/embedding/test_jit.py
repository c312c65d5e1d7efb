"""The numba door, and through it the C-level API."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

import fastlinreg
from fastlinreg import jit, reference


def problem(seed, rows=None, features=None):
    """Now and then with huge means, mixed units, a repeated column or an exact fit."""
    rng = np.random.default_rng(seed)
    n, p = rows or rng.integers(14, 700), features or rng.integers(1, 12)
    X = (rng.normal(size=(n, p)) + rng.choice([0, 1e6])) * 10 ** (rng.uniform(-1, 1, p) * rng.choice([0, 6, 80]))
    if p > 2 and rng.random() < 0.3:
        X[:, 0] = 2 * X[:, 1]
    y = (X / X.std(axis=0)) @ rng.normal(size=p) + rng.normal(size=n) * rng.choice([1, 1e-9])
    return X, y, rng.random(n) * (np.arange(n) % 5 > 0)


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_python_door(seed):
    X, y, weights = problem(seed)
    alpha, centered = [0.0, 0.0, 0.7][seed % 3], seed % 4 > 0
    want = fastlinreg.ridge(X, y, alpha, sample_weight=weights, fit_intercept=centered)
    coef, intercept = jit.ridge(X, y, alpha, weights, centered)
    sd = X.std(axis=0)
    assert_allclose(coef * sd, want.coef * sd, atol=4e-12 * np.abs(want.coef * sd).max(), rtol=0)
    assert_allclose(intercept, want.intercept, rtol=1e-10)


@pytest.mark.parametrize("seed", range(24))
def test_wide_data_takes_the_dual_form(seed):
    """The primal form would be as accurate, but only the same form gives the same bits."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(9 + seed, 90)) + seed % 2 * 50, rng.normal(size=9 + seed)
    X, weights = [X, np.asfortranarray(X), X[::-1, ::-1]][seed % 3], rng.random(len(y)) if seed % 5 else None
    alpha, centered = [0.0, 0.7][seed % 4 // 2], seed % 7 > 0
    want = fastlinreg.ridge(X, y, alpha, sample_weight=weights, fit_intercept=centered)
    assert want.method.startswith("dual")
    assert_array_equal(np.append(*jit.ridge(X, y, alpha, weights, centered)), np.append(want.coef, want.intercept))


def test_wide_data_that_the_dual_form_cannot_settle():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 40)), rng.normal(size=8)
    for A, weights in ((X[[0, 1, 2, 3, 4, 5, 6, 6]], None), (X, np.arange(8.0))):
        assert_allclose(jit.ols(A, y, weights)[0], reference.ols(A, y, weights)[0], atol=1e-13)


def test_layouts_and_dtypes_are_read_in_place():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 50, (60, 3)), rng.integers(0, 50, 60)
    want = reference.ols(X, y)
    frozen = X.astype(float)
    frozen.flags.writeable = False
    for A, b in [(frozen, y), (np.asfortranarray(X, "f4"), y.astype("u1")), (X.astype("i4")[::-1], y[::-1] * 1.0)]:
        coef, intercept = jit.ols(A, b)
        assert_allclose(np.r_[coef, intercept], np.r_[want[0], want[1]], rtol=1e-12)
    assert_allclose(jit.ols(X[:, 0], y)[0], reference.ols(X[:, :1], y)[0], rtol=1e-12)


def test_a_bad_problem_in_a_parallel_loop_spoils_only_itself():
    @numba.njit(nogil=True, parallel=True)
    def slopes_of(X, y):
        slopes = np.zeros((len(X), X.shape[2]))
        for k in numba.prange(len(X)):
            slopes[k] = jit.ols(X[k], y[k], fit_intercept=False)[0]
        return slopes

    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(100, 20, 3)), rng.normal(size=(100, 20))
    want = (np.linalg.pinv(X) @ y[..., None])[..., 0]
    X[80, 3, 1], want[80] = np.inf, np.nan
    assert_allclose(slopes_of(X, y), want, atol=1e-13)


def test_a_failure_is_a_status_and_writes_nothing():
    X, y, weights = problem(0, 30, 3)
    work, coef = jit.workspace(30, 3), np.full(3, 7.0)
    for status, arguments in [
        (jit.SMALL_WORKSPACE, (X, y, coef, work[:100], weights)),
        (jit.BAD_ARGUMENT, (X, y[1:], coef, work, weights)),
        (jit.BAD_ARGUMENT, (X, y, coef[:2], work, weights)),
        (jit.BAD_VALUE, (X, y * np.nan, coef, work, weights)),
        (jit.BAD_VALUE, (X, y, coef, work, -weights)),
        (jit.NO_WEIGHT, (X, y, coef, work, 0 * weights)),
        (jit.NO_WEIGHT, (X[:0], y[:0], coef, work, weights[:0])),
        (jit.OUT_OF_RANGE, (X / np.abs(X).max() * 1e-200, y * 1e200, coef, work, weights)),
    ]:
        assert_array_equal(jit.ols_into(*arguments), (status, np.nan))
        assert_array_equal(coef, 7)
    for wrong in (y[1:], X):
        with pytest.raises(ValueError, match="an entry for each row"):
            jit.ols(X, wrong)
    with pytest.raises(TypingError, match="float64, float32"):
        jit.ols(X, y * 1j)


@pytest.mark.parametrize(("rows", "features"), [(1, 1), (3, 9), (12, 13), (30, 90), (40, 4), (500, 13), (300, 60)])
def test_a_workspace_serves_every_smaller_problem_and_is_never_overrun(rows, features):
    size = len(jit.workspace(rows, features))
    for n, p in {(rows, features), (max(1, rows // 3), features), (rows, max(1, features - 1))}:
        memory = np.full(size + 64, np.nan)
        X = np.ones((n, 1)) * np.arange(p) + np.cos(np.arange(n))[:, None]  # of rank one: the longest route
        for alpha in (0.0, 1e-30):
            assert jit.ridge_into(X, X[:, 0].copy(), alpha, np.empty(p), memory[3 : 3 + size])[0] == jit.OK
        X = np.cos(np.arange(n * p).reshape(n, p) ** 2)  # of full rank
        assert jit.ols_into(X, X[:, 0].copy(), np.empty(p), memory[3 : 3 + size])[0] == jit.OK
        assert np.isnan(memory[:3]).all() and np.isnan(memory[3 + size :]).all()


def test_a_workspace_never_shrinks_as_problems_grow():
    sizes = np.array([[len(jit.workspace(n, p)) for p in range(1, 200)] for n in (1, 100, 129, 200, 300, 10**6)])
    assert (np.diff(sizes, axis=0) >= 0).all() and (np.diff(sizes, axis=1) >= 0).all()


def test_moments_merge_in_any_chunking_and_solve():
    rng = np.random.default_rng(2)
    X, y, weights = rng.normal(size=(900, 4)) + 1e8, rng.normal(size=900), rng.random(900)
    work, halves = jit.workspace(900, 4), (jit.new_moments(4), jit.new_moments(4))
    for k, part in enumerate(np.split(np.arange(900), [1, 1, 300, 310])):
        assert jit.add_moments(halves[k % 2], X[part], y[part], work, weights[part]) == jit.OK
    before = halves[0].copy()
    assert jit.add_moments(halves[0], X, y * np.inf, work, weights) == jit.BAD_VALUE
    assert jit.add_moments(halves[0], X * 1e200, y, work, weights) == jit.OUT_OF_RANGE
    assert jit.add_moments(halves[0], X[:, :3].copy(), y, work, weights) == jit.BAD_ARGUMENT
    assert_array_equal(halves[0], before)

    means, products = np.empty(5), np.empty((5, 5))
    assert jit.merge_moments(*halves, 4, work) == jit.OK
    assert jit.read_moments(halves[0], means, products) == (jit.OK, pytest.approx(weights.sum()))
    for got, want in zip((means, products), reference.moments(np.c_[X, y], weights), strict=True):
        assert_allclose(got, want, rtol=1e-13, atol=1e-12)

    factor, b = products[:4, :4].copy(), products[4, :4].copy()
    status, rcond = jit.cholesky(factor, work)
    assert status == jit.OK and 0.5 < rcond <= 1
    assert_allclose(factor, reference.cholesky(products[:4, :4]), atol=1e-13)
    assert jit.cholesky_solve(factor, b, work) == jit.OK
    assert_allclose(b, reference.ols(X, y, weights)[0], rtol=1e-11)
    assert jit.cholesky(np.ones((4, 4)), work)[0] == jit.NOT_POSITIVE
    assert jit.cholesky(np.ones((4, 3)), work)[0] == jit.BAD_ARGUMENT
