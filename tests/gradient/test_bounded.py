"""positive=True on X that is too large for a direct solve, or for a brief one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from support.exact import exact
from support.problems import beside_dummies, dummies, plain

from fastlinreg import LinearRegression, Ridge, reference
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov import solve as iterative


@pytest.mark.parametrize("alpha", [0.0, 1e-3, 100.0])
@pytest.mark.parametrize("shape", [(300, 60), (40, 100)])
def test_agrees_with_the_direct_solve(shape, alpha, monkeypatch):
    X, y = plain(*shape, targets=2)
    X = np.c_[np.cumsum(X, axis=1) * np.geomspace(0.1, 10, shape[1]), dummies(len(X), 5), np.ones(len(X))]
    weights = np.arange(len(X)) % 4
    want = Ridge(alpha, positive=True).fit(X, y, weights)
    monkeypatch.setattr(crossovers, "MOST_DIRECT_OLS_FEATURES", 0)
    monkeypatch.setattr(crossovers, "MOST_DUAL_WORK", 0)
    model = Ridge(alpha, positive=True).fit(sparse.csr_array(X), y, weights)
    assert model.fit_.method == "cg" and model.coef_.min() == 0
    assert_allclose(model.predict(X[weights > 0]), want.predict(X[weights > 0]), atol=1e-6 * y.std())
    if alpha:  # otherwise the coefficients are not unique
        assert_allclose(model.coef_, want.coef_, atol=1e-6 * want.coef_.max())


@pytest.mark.parametrize(("model", "alpha"), [(Ridge(positive=True), 1), (LinearRegression(positive=True), 0)])
def test_a_gram_matrix_of_terabytes_is_not_needed(model, alpha):
    level = np.arange(600_000) % 300_000
    X = sparse.csr_array((np.ones(len(level)), (np.arange(len(level)), level)))
    coef = model.set_params(fit_intercept=False).fit(X, level % 3 - 1.0).coef_
    assert_allclose(coef, (level[:300_000] % 3 == 2) * 2 / (2 + alpha), atol=1e-9)


@pytest.fixture
def iterating(monkeypatch):
    monkeypatch.setattr(crossovers, "MOST_DIRECT_OLS_FEATURES", 0)


def test_tol_and_max_iter_are_obeyed(iterating):
    X, y = plain(300, 60)
    X = sparse.csr_array(X * (abs(X) > 2))
    best, rough = (Ridge(positive=True, tol=tol).fit(X, y) for tol in (None, 1e-2))
    assert rough.n_iter_ < best.n_iter_ and rough.fit_.rss > best.fit_.rss
    loose, tight = (LinearRegression(positive=True, tol=tol).fit(X, y).fit_ for tol in (1e-2, 1e-11))
    assert loose.n_iter < tight.n_iter
    for tol in (None, 1e-11):
        with pytest.warns(ConvergenceWarning, match="did not converge in 5 iterations"):
            model = Ridge(positive=True, tol=tol, max_iter=5).fit(X, y)
        assert model.n_iter_ == 5 and model.coef_.min() == 0


@pytest.mark.parametrize("kind", ["total", "rare total", "duration", "by level"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_penalty_shares_out_dependent_amounts(kind, sign, iterating):
    X, y = beside_dummies(kind)
    y = y + sign * X[:, 30] / X[:, 30].std()
    model = Ridge(positive=True).fit(sparse.csr_array(X), y)
    assert model.fit_.method == "cg"
    support, sd = model.coef_ > 0, X.std(axis=0)
    want = exact(X[:, support], y, alpha=1.0).coef
    assert_allclose(model.coef_[support] * sd[support], want * sd[support], atol=1e-6 * (want * sd[support]).max())
    for held in 30 + np.flatnonzero(~support[30:]):  # set free, it would be negative
        assert exact(np.c_[X[:, support], X[:, held]], y, alpha=1.0).coef[-1] <= 0


def test_the_default_solves_directly_where_iteration_fails(iterating, monkeypatch):
    X, y = plain(300, 60)
    monkeypatch.setattr(iterative.BoundedIteration, "usual_iterations", 2)
    model = Ridge(positive=True).fit(sparse.csr_array(X), y)
    assert model.fit_.method == "nnls"
    assert_allclose(model.coef_, Ridge(positive=True).fit(X, y).coef_, atol=1e-10)


@pytest.mark.parametrize("shape", [(200, 60), (61, 60), (30, 90), (5, 1)])
@pytest.mark.parametrize("kind", ["plain", "correlated", "dependent", "exact"])
def test_the_interruptible_active_set_method(shape, kind, monkeypatch):
    monkeypatch.setattr(crossovers, "BRIEF_NNLS_WORK", 0)
    X, y = plain(*shape)
    X = {"correlated": np.cumsum(X, axis=1), "dependent": np.c_[X, X[:, :9], X.sum(axis=1)]}.get(kind, X)
    y = X @ (np.arange(shape[1]) % 2 + 0.0) if kind == "exact" else y
    coef = LinearRegression(positive=True, fit_intercept=False).fit(X, y).coef_
    assert coef.min() >= 0
    for want in (
        optimize.lsq_linear(X, y, (0, np.inf), method="bvls", tol=1e-14).x,
        reference.bounded(X, y, 0, np.inf),
    ):
        assert_allclose(X @ coef, X @ want, atol=1e-9 * abs(y).max())
