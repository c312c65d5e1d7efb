"""LinearRegression and Ridge: scikit-learn's attributes, and the right answer where its own is wrong."""

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls
from support.exact import exact
from support.problems import conditioned, plain

import fastlinreg
from fastlinreg import LinearRegression, Ridge


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("shape", [(50, 4), (6, 9), (10, 80)])
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_attributes_match_scikit_learn(name, shape, targets, dtype, fit_intercept):
    X, y = (values.astype(dtype) for values in plain(*shape, targets=targets))
    weights = np.linspace(1, 3, len(X), dtype=dtype)
    ours, theirs = (
        getattr(module, name)(fit_intercept=fit_intercept).fit(X, y, weights)
        for module in (fastlinreg, sklearn.linear_model)
    )
    tolerance = 1e-9 if dtype == np.float64 else 2e-3
    assert_allclose(ours.predict(X), theirs.predict(X), atol=tolerance, strict=True)
    for attribute in (attribute for attribute in vars(theirs) if attribute.endswith("_") and attribute != "n_iter_"):
        got, want = getattr(ours, attribute), getattr(theirs, attribute)
        if isinstance(want, str | int | np.integer):
            assert got == want
        else:
            assert type(got) is type(want)
            assert_allclose(got, want, atol=tolerance, strict=True)


@pytest.mark.parametrize("solver", ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_every_solver_name_reaches_the_optimum(solver, container):
    X, y = plain()
    X *= [1, 1e4, 1e-3, 1]
    assert_allclose(Ridge(solver=solver).fit(container(X), y).coef_, exact(X, y, alpha=1.0).coef, rtol=1e-11)


def test_units_do_not_cost_a_column_unless_tol_asks():
    X, y = plain()
    X *= [1e5, 1e-3, 1, 1]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 4
    assert_allclose(model.coef_, exact(X, y).coef, rtol=1e-11)
    assert LinearRegression(tol=1e-6).fit(X, y).rank_ == 3


@pytest.mark.parametrize("shape", [(60, 6), (8, 80)])
@pytest.mark.parametrize("tol", [0.3, 3e-3, 1e-9])
def test_an_explicit_tol_truncates_the_svd(shape, tol):
    X, y = conditioned(*shape, 1e5) + 3, plain(shape[0])[1]
    coef, _, rank, _ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), tol)
    model = LinearRegression(tol=tol).fit(X, y)
    assert model.rank_ == rank
    assert_allclose(model.coef_, coef, atol=1e-8 * abs(coef).max())
    assert_allclose(model.predict(X).mean(), y.mean())


@pytest.mark.parametrize("shape", [(60, 6), (8, 80)])
@pytest.mark.parametrize("condition", [10, 1e5])
def test_singular_values(shape, condition):
    X = conditioned(*shape, condition)
    rank = min(shape[0] - 1, shape[1])
    want = np.geomspace(1, 1 / condition, rank) * np.sqrt(shape[0])
    assert_allclose(LinearRegression().fit(X, X[:, 0]).singular_[:rank], want, rtol=1e-10)


@pytest.mark.parametrize("shape", [(80, 9), (8, 20), (12, 90), (15, 700)])
@pytest.mark.parametrize("alpha", [0.0, [1e-2, 30.0]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_positive_meets_the_optimality_conditions(shape, alpha, fit_intercept):
    X, y = plain(*shape, targets=2)
    X[:, 0] *= 1e3
    weights = np.arange(len(X)) % 4
    model = (Ridge(alpha) if alpha else LinearRegression()).set_params(positive=True, fit_intercept=fit_intercept)
    model.fit(X, y, weights)
    weighted_residuals = (y - model.predict(X)).T * weights
    gradient = weighted_residuals @ X - np.reshape(alpha, (-1, 1)) * model.coef_
    gradient /= np.linalg.norm(X, axis=0) * np.linalg.norm(y)
    assert model.coef_.min() == 0
    assert gradient.max() < 1e-9
    assert abs(gradient[model.coef_ > 0]).max() < 1e-9
    assert_allclose(weighted_residuals.sum(axis=1) if fit_intercept else model.intercept_, 0, atol=1e-7)


@pytest.mark.parametrize("unit", [1e5, 1e9])
def test_positive_on_wide_data_where_alpha_is_tiny_and_the_residual_large(unit):
    rng = np.random.default_rng(0)
    X, y = rng.random((8, 501)) * unit, rng.normal(size=8)
    want = nnls(np.vstack([X, 1e-3 * np.eye(501)]) / unit, np.r_[y, np.zeros(501)])[0] / unit
    assert_allclose(Ridge(1e-6, positive=True, fit_intercept=False).fit(X, y).coef_, want, atol=1e-9 * want.max())


def test_singular_values_of_columns_in_very_different_units():
    X = conditioned(50, 3, 1) * [1e-10, 1e10, 1]
    assert_allclose(LinearRegression().fit(X, X[:, 2]).singular_, np.sqrt(50) * np.array([1e10, 1, 1e-10]), rtol=1e-10)


def test_predict_follows_coefficients_set_by_hand():
    model = LinearRegression()
    model.coef_, model.intercept_ = [1, 2], 3
    assert_allclose(model.predict([[1.0, 1.0]]), [6])
