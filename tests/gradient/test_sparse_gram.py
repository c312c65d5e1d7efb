"""The factor of a sparse Gram matrix takes over from a slow CG, or declines and leaves it to go on."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import exact
from support.problems import AMOUNTS, beside_dummies

from fastlinreg import LinearRegression, Ridge, ols, ridge
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov import handover
from fastlinreg._solvers.sparse import least_squares
from fastlinreg._solvers.sparse.gram import has_sparse_gram

FACTOR = "sparse-cholesky"


@pytest.fixture
def eager(monkeypatch):
    """Even a small and easy problem is offered to the factor."""
    for name in ("MOST_DIRECT_OLS_FEATURES", "MOST_DIRECT_RIDGE_FEATURES", "PATIENCE_PER_ROW_ENTRY"):
        monkeypatch.setattr(crossovers, name, 0)
    monkeypatch.setattr(crossovers, "LEAST_PATIENCE", 1)
    monkeypatch.setattr(handover, "_FAST_REDUCTION", 0)


def dummies_of(*factors):
    blocks = [sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes))) for codes in factors]
    return sparse.hstack(blocks, format="csr")


def panel(workers, firms, years, moving, reach=None):
    """Return each row's worker, firm and year. A move goes up to `reach` firms along a ring, or else anywhere."""
    rng = np.random.default_rng(workers)
    worker, year = np.divmod(np.arange(workers * years), years)
    moves = rng.integers(1, (reach or firms) + 1, len(worker)) * (rng.random(len(worker)) < moving)
    return worker, (rng.integers(firms, size=workers)[worker] + moves) % firms, year


def smoother(size):
    bends = 1e3 * sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(size - 2, size))
    return sparse.vstack([sparse.eye_array(size), bends], format="csr")


def assert_digits(coef, want, error=1e-12):
    for scale in (1, want.x_sd):
        assert abs((coef - want.coef) * scale).max() <= error * abs(want.coef * scale).max()


def test_a_smoother():
    """The data are integers, so the answer is known exactly: the residuals are orthogonal to X."""
    X, rng = smoother(6000), np.random.default_rng(0)
    coef, bent = rng.integers(-999, 999, 6000), rng.integers(-9, 9, 5998)
    y = X @ coef + np.r_[-X[6000:].T @ bent, bent]
    fit = ols(X, y, fit_intercept=False)
    assert fit.method == FACTOR and 2 <= fit.n_iter <= 5
    assert_allclose(fit.coef, coef, rtol=0, atol=1e-10)
    for model in (LinearRegression(fit_intercept=False), Ridge(1e-12, fit_intercept=False)):
        assert model.fit(X, y).fit_.method == FACTOR
        assert_allclose(model.coef_, coef, rtol=0, atol=1e-8)


def test_a_limit_or_a_named_solver_keeps_to_cg(eager):
    X, y = dummies_of(*panel(40, 15, 4, 0.2)), np.arange(160) % 7
    assert ols(X, y).method == FACTOR
    for asked in ({"tol": 1e-3}, {"max_iter": 500}, {"solver": "cg"}, {"bounds": (0, None)}):
        assert ols(X, y, **asked).method == "cg"


@pytest.mark.parametrize(("firms", "moving", "reach"), [(1500, 0.1, 2), (1500, 0.02, None), (9000, 0.4, None)])
def test_weakly_linked_dummies_get_the_minimum_norm(firms, moving, reach):
    """Coefficients in the row space of the centred X are those of least norm."""
    X = dummies_of(*panel(max(6000, 4 * firms // 3), firms, 4, moving, reach))
    mixture = np.random.default_rng(1).integers(-9, 10, X.shape[0] // 2)
    coef = X.T @ np.r_[mixture, -mixture]
    fit = ols(X, X @ coef + 5)
    assert fit.method == FACTOR
    assert_allclose(np.r_[fit.coef, fit.intercept], np.r_[coef, 5], rtol=0, atol=1e-11 * abs(coef).max())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_gaps_and_an_alpha_for_each_target(eager, fit_intercept):
    rng = np.random.default_rng(2)
    levels = dummies_of(*panel(30, 14, 4, 0.1)).toarray()
    X = np.c_[levels, np.zeros(120), rng.normal([2000, 0], [1, 1e-4], (120, 2)), levels[:, 0] * 8]
    Y, weights, alphas = rng.normal(size=(120, 4)), np.arange(120) % 5 / 3, [0.0, 2.0, 0.0, 1e-5]
    gappy = X.copy()
    gappy[1, 0] = Y[2] = np.nan
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    fit = ridge(sparse.csr_array(gappy), Y, alphas, nan_policy="omit", **options)
    assert fit.method == FACTOR
    for target, alpha in enumerate(alphas):
        want = exact(X[3:], Y[3:, target], weights[3:], alpha=alpha, fit_intercept=fit_intercept)
        assert_digits(fit.coef[target], want, 1e-11)
        assert_allclose([fit.intercept[target], fit.rss[target]], [want.intercept, want.rss], rtol=1e-8)


def test_many_targets_and_a_constant_one(eager):
    X = dummies_of(*panel(40, 15, 4, 0.2))
    Y = np.c_[np.random.default_rng(3).normal(size=(160, 19)), np.ones(160)]
    fit = ols(X, Y)
    assert fit.method == FACTOR and fit.n_iter.shape == (20,)
    assert_allclose(fit.coef, ols(X.toarray(), Y).coef, atol=1e-11)


@pytest.mark.parametrize("alpha", [0.0, 1e-14, 1e-3])
@pytest.mark.parametrize("kind", AMOUNTS)
def test_hard_columns_are_solved_or_declined(eager, kind, alpha):
    X, y = beside_dummies(kind)
    alpha = alpha if kind != "rounded total" else 1e4  # with less, exact arithmetic would fit the rounding
    fit = ridge(sparse.csr_array(X), y, alpha)
    assert_digits(fit.coef, exact(X, y, alpha=alpha), 1e-9 if fit.method == FACTOR else 1e-6)


@pytest.mark.parametrize("gap", [1e-6, 1e-9])
def test_a_near_dependency_is_not_taken_for_an_exact_one(eager, gap):
    rng = np.random.default_rng(4)
    amount, other, y = rng.normal(size=(3, 160))
    X = np.c_[dummies_of(*panel(40, 15, 4, 0.2)).toarray(), amount, amount + gap * other]
    fit = ols(sparse.csr_array(X), y)
    assert fit.method != FACTOR
    assert_digits(fit.coef, exact(X, y), 1e-6)


@pytest.mark.parametrize("unit", [1, 2**6, 2**9, 2**12])
def test_a_dependency_in_large_units_beside_that_of_dummies(eager, unit):
    rng = np.random.default_rng(unit)
    parts = rng.integers(1000, size=(80, 2)) * unit
    X, y = np.c_[dummies_of(*panel(20, 8, 4, 0.2)).toarray(), parts, parts.sum(axis=1)], rng.normal(size=80)
    fit = ols(sparse.csr_array(X), y)
    assert_digits(fit.coef, exact(X, y), 1e-9 if fit.method == FACTOR else 1e-6)


def test_a_dense_gram_matrix_is_never_formed(eager, monkeypatch):
    monkeypatch.setattr(least_squares, "SparseGram", None)
    rng = np.random.default_rng(5)
    X, y = sparse.random_array((3000, 2000), density=0.01, format="csr", rng=rng), rng.normal(size=3000)
    fit, plain = ridge(X, y), ridge(X, y, solver="cg")
    assert (fit.method, fit.n_iter) == ("cg", plain.n_iter)
    assert_array_equal(fit.coef, plain.coef)
    band = sparse.diags_array(np.ones(20), offsets=range(20), shape=(3000, 3000), format="csr")
    assert has_sparse_gram(band) and has_sparse_gram(sparse.hstack([band, np.ones((3000, 10))], format="csr"))


def test_a_fast_iteration_is_left_alone(monkeypatch):
    monkeypatch.setattr(least_squares.FactoredLeastSquares, "attempt", None)
    X = dummies_of(*panel(5000, 300, 8, 0.5))
    assert ridge(X, np.random.default_rng(6).normal(size=X.shape[0])).method == "cg"


def test_the_data_is_freed_without_a_garbage_collection():
    X, y = smoother(5000), np.arange(9998.0)
    alive = weakref.ref(y)
    gc.disable()
    try:
        assert ols(X, y).method == FACTOR
        del y
        assert alive() is None
    finally:
        gc.enable()
