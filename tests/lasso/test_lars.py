"""Least angle regression."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures
from support.exact import exact
from support.optimality import kkt_violation, random_lasso
from support.problems import conditioned, dummies, plain

from fastlinreg import Lars, LassoLars, lars_path, lasso, reference


@pytest.mark.parametrize("method", ["lar", "lasso"])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (20, 500)])
def test_agrees_with_the_reference(shape, method):
    X, y = plain(*shape)
    alphas, active, coefs = lars_path(X, y, method=method)
    want_alphas, want = reference.lars(X, y, method)
    assert_allclose(alphas, want_alphas, atol=1e-9)
    assert_allclose(coefs, want, atol=1e-8)
    assert sorted(active) == np.flatnonzero(coefs[:, -1]).tolist()
    assert_allclose(lars_path(sparse.csr_array(X), y, method=method, return_path=False)[2], want[:, -1], atol=1e-8)


def test_the_diabetes_path_of_the_lars_paper():
    X, y = load_diabetes(return_X_y=True)
    assert lars_path(X, y - y.mean())[1] == [2, 8, 3, 6, 1, 9, 4, 7, 5, 0]
    assert lars_path(X, y - y.mean(), method="lasso", return_n_iter=True)[3] == 12


@pytest.mark.parametrize("model", [Lars(), LassoLars(0.0)])
def test_a_full_path_ends_at_least_squares(model):
    X, y = load_diabetes(return_X_y=True)
    X = np.delete(PolynomialFeatures(include_bias=False).fit_transform(X), 20, axis=1)  # sex squared is sex
    assert X.shape[1] == 64
    assert_allclose(model.fit(X, y).coef_, exact(X, y).coef, rtol=1e-9)
    X, y = conditioned(100, 6, 1e10), y[:100]
    assert_allclose(model.fit(X, y).coef_, exact(X, y).coef, rtol=1e-9)


@pytest.mark.parametrize("seed", range(150))
def test_the_lasso_form_is_optimal(seed):
    X, y, alpha, options = random_lasso(seed)
    model = LassoLars(alpha, positive=options["positive"], max_iter=5000).fit(X, y)
    assert kkt_violation(X, y, model.coef_, model.intercept_, alpha, positive=options["positive"]) < 1e-8


@pytest.mark.parametrize("seed", range(100))
def test_ties_and_collinear_columns(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(4, 14, size=2)
    X = np.c_[rng.integers(-1, 2, (n, p)), dummies(n, 3, seed=seed)].astype(float)
    y = rng.integers(-2, 3, n) + np.arange(n) % 2.0
    alphas, _, coefs = lars_path(X, y, method="lasso")
    assert alphas[-1] == 0 and (np.diff(alphas) <= 0).all()
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert kkt_violation(X, y, coef, 0, alpha, fit_intercept=False) < 1e-10
    assert_allclose(X @ lars_path(X, y)[2][:, -1], X @ np.linalg.lstsq(X, y)[0], atol=1e-9)


def test_equal_effects_in_a_factorial_design():
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    assert_allclose(LassoLars(0.25).fit(X, X @ [2, 2, -2, 1] + 10).coef_, [1.75, 1.75, -1.75, 0.75])


@pytest.mark.parametrize("shape", [(80, 10), (40, 500)])
def test_agrees_with_coordinate_descent(shape):
    X, y = plain(*shape, targets=2)
    assert_allclose(LassoLars(0.1).fit(X, y).coef_, lasso(X, y, 0.1, tol=1e-12).coef, atol=1e-8)


def test_limits_on_the_steps():
    X, y = plain(80, 10)
    assert np.count_nonzero(Lars(n_nonzero_coefs=3).fit(X, y).coef_) == 3
    assert lars_path(X, y, max_iter=0)[2].shape == (10, 1)
    assert not LassoLars(1e9).fit(X, y).coef_.any()
    with pytest.warns(ConvergenceWarning, match="ran out of steps"):
        LassoLars(0.01, max_iter=2).fit(X, y)


def test_a_refit_without_the_path_forgets_the_old_one():
    X, y = plain()
    assert not hasattr(Lars().fit(X, y).set_params(fit_path=False).fit(X, y), "coef_path_")


@pytest.mark.parametrize("unit", [1e-12, 1e-20, 1e-200])
def test_a_column_in_far_smaller_units_enters_at_its_own_alpha(unit):
    X, y = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * [1, unit], [-3.5, -2.5, 2.5, 3.5]
    assert_allclose(lars_path(X, y)[0], [3, unit / 2, 0], rtol=1e-12)
    assert_allclose(LassoLars(unit / 10).fit(X, y).coef_, [3, 0.4 / unit], rtol=1e-10)
