"""Conjugate gradients, steepest descent and L-BFGS reach the direct answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning
from support.problems import conditioned, dummies, plain

from fastlinreg import LinearRegression, Ridge, lasso, ols, reference, ridge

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
