"""positive=True on sparse X that is too large for a direct solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.problems import dummies, plain

from fastlinreg import LinearRegression, Ridge
from fastlinreg._models import iterative


@pytest.mark.parametrize("alpha", [0.0, 1e-3, 100.0])
@pytest.mark.parametrize("shape", [(300, 60), (40, 100)])
def test_agrees_with_the_direct_solve(shape, alpha, monkeypatch):
    X, y = plain(*shape, targets=2)
    X = np.c_[np.cumsum(X, axis=1) * np.geomspace(0.1, 10, shape[1]), dummies(len(X), 5), np.ones(len(X))]
    weights = np.arange(len(X)) % 4
    want = Ridge(alpha, positive=True).fit(X, y, weights)
    monkeypatch.setattr(iterative, "_MOST_DIRECT_OLS_FEATURES", 0)
    monkeypatch.setattr(iterative, "_MOST_DUAL_WORK", 0)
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
