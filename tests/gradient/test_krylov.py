"""Conjugate gradients, steepest descent and L-BFGS reach the direct answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning
from support.exact import exact
from support.problems import AMOUNTS, beside_dummies, conditioned, dummies, plain

from fastlinreg import LinearRegression, Ridge, lasso, ols, reference, ridge
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov import solve as iterative

CONTAINERS = [np.asarray, np.asfortranarray, sparse.csr_array, aslinearoperator, pd.DataFrame]


def assert_close(fit, want, X, tolerance=1e-6):
    for scale in (1, X.std(axis=0)):
        assert abs((fit.coef - want.coef) * scale).max() <= tolerance * abs(want.coef * scale).max()
    assert_allclose(fit.predict(X), want.predict(X), atol=tolerance * abs(want.predict(X)).max())
    assert_allclose(fit.rss, want.rss, rtol=tolerance, atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("solver", ["cg", "gd", "lbfgs"])
@pytest.mark.parametrize("alpha", [0.0, [0.5, 30.0]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_solver_on_each_container(solver, container, alpha, fit_intercept):
    X, y = plain(400, 60, targets=2)
    X = X * (abs(X) > 3.2) * np.geomspace(1e-3, 1e4, 60) + np.eye(400, 60, 1) * np.geomspace(1e-3, 1e4, 60)
    X[:, 0] = 5 + plain(400, 1)[0][:, 0]
    options = {"sample_weight": np.r_[np.ones(100), np.arange(300) % 3], "fit_intercept": fit_intercept}
    fit = ridge(container(X), y, alpha, solver=solver, **options)
    assert fit.method == solver
    assert_close(fit, ridge(X, y, alpha, **options), X)
    assert_allclose(fit.predict(container(X)), fit.predict(X))


@pytest.mark.parametrize("solver", ["cg", "gd"])
def test_agrees_with_the_reference_step_for_step(solver):
    X, y = plain(50, 9)
    with pytest.warns(ConvergenceWarning, match="did not converge in 3 iterations"):
        fit = ridge(X, y, 2.0, solver=solver, max_iter=3)
    assert_allclose(fit.coef, reference.conjugate_gradients(X, y, 2.0, 3, solver == "gd"), rtol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("alpha", [0.0, 1e-9, 1e-4, 1.0])
@pytest.mark.parametrize("factors", [1, 3, 12])  # few null vectors are listed, and many are not
def test_dummies_beside_unscaled_columns_get_the_minimum_norm(factors, alpha, container):
    numbers, y = plain(1500, 2)
    X = np.column_stack([numbers * [2e4, 1e-3] + [6e4, 0], *(dummies(1500, 25, seed=seed) for seed in range(factors))])
    y = y + X[:, 2:] @ np.random.default_rng(1).normal(size=25 * factors)
    assert_close(ridge(container(X), y, alpha, solver="cg"), ridge(X, y, alpha), X)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_wide_data(alpha):
    X, y = plain(40, 300)
    X *= (abs(X) > 2.5) * np.geomspace(0.1, 10, 300)
    assert_close(ridge(sparse.csr_array(X), y, alpha, solver="cg"), ridge(X, y, alpha), X)


@pytest.mark.parametrize("condition", [1e2, 1e4])
def test_ill_conditioning_tightens_the_stop(condition):
    X = conditioned(300, 12, condition)
    y = X.sum(axis=1) + 1e-4 * plain(300)[1]
    assert_close(ols(X, y, solver="cg"), ols(X, y), X)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_magnitudes_huge_means_and_a_constant(unit):
    X, y = plain()
    X = np.c_[X + np.array([0, 1e9, 0, 0]), np.full(120, 0.1), np.zeros(120)] * unit
    assert_allclose(ols(X, y, solver="cg").coef * unit, ols(X, y).coef * unit, atol=1e-7)


def test_estimators_turn_to_cg_for_very_many_sparse_columns():
    rng = np.random.default_rng(0)
    level = np.r_[np.arange(30_000), (30_000 * rng.random(60_000) ** 3).astype(int)]
    X = sparse.csr_array((np.ones(len(level)), (np.arange(len(level)), level)))
    y, counts = rng.normal(size=len(level)), np.bincount(level)
    means = np.bincount(level, y) / counts
    model = LinearRegression().fit(X, y)
    assert not hasattr(model, "singular_")
    assert_allclose(model.coef_, means - means.mean(), atol=1e-6)
    model = Ridge(2.0, fit_intercept=False).fit(X, y)
    assert (model.solver_, model.fit_.method) == ("sparse_cg", "cg")
    assert_allclose(model.coef_, means * counts / (counts + 2), atol=1e-7)


def test_bad_input():
    X, y = plain()
    with pytest.raises(TypeError, match="LinearOperator, whose entries cannot be read"):
        lasso(aslinearoperator(X), y)
    with pytest.raises(ValueError, match="all zero"):
        ols(X, y, solver="cg", sample_weight=np.zeros(120))
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="returned NaN"):
        ols(aslinearoperator(X), y)
    for form in (X, sparse.csr_array(np.c_[X, np.zeros((120, 100))])):
        with pytest.raises(ValueError, match="NaN at row 5, column 1"):
            ols(form, y, solver="cg")
        assert_allclose(ols(form, y, solver="cg", nan_policy="omit").coef[:4], ols(X, y, nan_policy="omit").coef)


@pytest.mark.parametrize(("dtype", "offset", "error"), [("float32", 2020, 1e-6), ("float64", 1e11, 1e-2)])
def test_an_operator_with_large_means(dtype, offset, error):
    X = np.random.default_rng(0).standard_normal((2000, 5))
    shifted = (X + offset).astype(dtype)
    y = (shifted.astype(float) - offset) @ [1, 2, 0, 0, -1] + 3
    assert_allclose(ols(aslinearoperator(shifted), y).coef, [1, 2, 0, 0, -1], atol=error)


def assert_six_digits(coef, want):
    for scale in (1, want.x_sd):
        assert abs((coef - want.coef) * scale).max() <= 1e-6 * abs(want.coef * scale).max()


@pytest.mark.parametrize("alpha", [0.0, 1e-3, 1.0])
@pytest.mark.parametrize("kind", AMOUNTS)
def test_dense_columns_in_large_units_beside_dummies(kind, alpha):
    X, y = beside_dummies(kind)
    alpha = alpha or 1e4 * (kind == "rounded total")  # with no penalty, exact arithmetic would fit the rounding
    assert_six_digits(ridge(sparse.csr_array(X), y, alpha, solver="cg").coef, exact(X, y, alpha=alpha))


@pytest.mark.parametrize(("kind", "fit_intercept"), [("total", False), ("by level", True)])
def test_amounts_with_many_null_vectors_weights_and_gaps(kind, fit_intercept):
    X, y = beside_dummies(kind, factors=11)
    weights, Y = np.arange(len(y)) % 7.0, np.c_[y, y[::-1]]
    gappy = X.copy()
    gappy[1, 0] = Y[2] = np.nan
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    fit = ridge(sparse.csr_array(gappy), Y, [0.0, 2.0], solver="cg", nan_policy="omit", **options)
    for coef, target, alpha in zip(fit.coef, Y.T, [0.0, 2.0], strict=True):
        assert_six_digits(coef, exact(X[3:], target[3:], weights[3:], alpha=alpha, fit_intercept=fit_intercept))


@pytest.mark.parametrize("container", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("solver", ["cg", "lbfgs"])
def test_a_direction_that_iteration_cannot_see_is_reported(container, solver):
    X = conditioned(100, 6, 1e11)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        ols(container(X), X.sum(axis=1) + 1e-3 * plain(100)[1], solver=solver, max_iter=300)


@pytest.mark.parametrize("container", [sparse.csr_array, aslinearoperator])
def test_the_default_solves_directly_where_iteration_fails(container, monkeypatch):
    monkeypatch.setattr(crossovers, "MOST_DIRECT_OLS_FEATURES", 0)
    X = np.kron(np.eye(4), conditioned(20, 2, 1e10))
    y = plain(80)[1]
    fit, want = ols(container(X), y), exact(X, y)
    assert fit.method.startswith("qr") and fit.n_iter > 0
    assert_six_digits(fit.coef, want)
    assert_allclose([fit.rss, fit.intercept], [want.rss, want.intercept], rtol=1e-5)
    monkeypatch.setattr(iterative, "_MOST_FALLBACK_WORK", 0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert ols(container(X), y).method == "cg"


@pytest.mark.parametrize("solver", ["cg", "gd", "lbfgs"])
def test_tol_bounds_the_true_residual(solver):
    X, y = plain(200, 30)
    A, b = X - X.mean(axis=0), y - y.mean()
    loose, tight = (ridge(X, y, 3.0, solver=solver, tol=tol) for tol in (1e-3, 1e-10))
    assert loose.n_iter < tight.n_iter
    for fit, tol in ((loose, 1e-3), (tight, 1e-10)):
        residual, scales = (b - A @ fit.coef) @ A - 3 * fit.coef, np.sqrt(np.square(A).sum(axis=0) + 3)
        assert np.linalg.norm(residual / scales) <= tol * np.linalg.norm(b @ A / scales)


def test_a_target_that_x_does_not_explain_at_all():
    X = np.tile(np.eye(5), (4, 1))
    assert_allclose(ols(X, np.repeat([0.1, 0.7, -0.3, 0.2], 5), solver="cg").coef, 0, atol=1e-15)


def test_the_preconditioner_of_a_block_agrees_with_the_reference():
    X, y = beside_dummies("times")
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        fit = ridge(sparse.csr_array(X), y, 5.0, solver="cg", max_iter=2)
    assert_allclose(fit.coef, reference.block_conjugate_gradients(X, y, [30, 31], 5.0, 2), rtol=1e-5)


def test_an_answer_that_cannot_be_confirmed_still_fits():
    rng = np.random.default_rng(0)
    year, levels = rng.integers(1990, 2020, 3000).astype(float), dummies(3000, 600)
    X = sparse.csr_array(np.c_[levels, dummies(3000, 20, seed=1), np.vander(year, 5)])
    y = levels @ rng.normal(size=600) + np.sin(year / 5) + 0.1 * rng.normal(size=3000)
    with pytest.warns(ConvergenceWarning):
        fit = ols(X, y, fit_intercept=False, solver="cg")
    assert fit.mse(X, y) < 1.01 * ols(X, y).mse(X, y)
