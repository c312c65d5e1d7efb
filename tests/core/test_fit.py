"""What a fit can do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_squared_error, r2_score
from support.problems import plain

from fastlinreg import ols, ridge


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("targets", [None, 1, 3, 20])
def test_predict_at_every_edge(targets, order):
    for p in [*range(1, 19), 70]:
        fit = ridge(*plain(40, p, targets=targets))
        for n in (0, 1, 7, 8, 9, 33, 2049, 5000):
            X = np.asarray(plain(n, p)[0], order=order)
            assert_allclose(fit.predict(X), X @ fit.coef.T + fit.intercept, atol=1e-12, strict=True)


def test_predict_on_the_thread_pool():
    X, y = plain(300_000, 9)
    fit = ols(X, y)
    assert_allclose(fit.predict(X), X @ fit.coef + fit.intercept, atol=1e-12)


def test_junk_beside_a_view_is_not_read_into_it():
    X, y = plain(64, 3)
    view = np.c_[X, np.full((64, 2), np.nan)][:, :3]
    assert_allclose(ols(view, y).predict(view), ols(X, y).predict(X), rtol=1e-15)


@pytest.mark.parametrize("targets", [None, 20])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_predict_refuses_bad_values_even_where_the_coefficient_is_zero(bad, targets):
    X, y = plain(targets=targets)
    X[:, 2] = 1
    fit = ols(X, y)
    X[77, 2] = bad
    with pytest.raises(ValueError, match="row 77, column 2"):
        fit.predict(X)


@pytest.mark.parametrize("targets", [None, 3])
def test_mse_and_score(targets):
    X, y = plain(targets=targets)
    fit, weights = ols(X[:60], y[:60]), np.arange(120.0)
    options = {"sample_weight": weights, "multioutput": "raw_values"}
    assert np.shape(fit.mse(X, y)) == np.shape(fit.score(X, y)) == y.shape[1:]
    assert_allclose(fit.mse(X, y, weights), mean_squared_error(y, fit.predict(X), **options), rtol=1e-13)
    assert_allclose(fit.score(X, y, weights), r2_score(y, fit.predict(X), **options), rtol=1e-13)


def test_score_of_a_constant_target():
    X, flat = plain()[0], np.full(120, 0.1)
    assert (ols(X, flat).score(X, flat), ols(X, flat).score(X, flat + 1)) == (1, 0)


def test_shapes_that_do_not_match_the_fit():
    X, y = plain()
    fit = ols(X, y)
    with pytest.raises(ValueError, match=r"X has 1 column\(s\), but the fit has 4.*reshape"):
        fit.predict(X[0])
    with pytest.raises(ValueError, match="y has 2 column"):
        fit.mse(X, np.c_[y, y])


def test_a_frame_is_held_to_the_fitted_column_order():
    X, y = plain()
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = ols(frame, y)
    assert_allclose(fit.predict(X), fit.predict(frame))
    with pytest.raises(ValueError, match="Column 0 of X is 'd', but it was 'a'"):
        fit.predict(frame[list("dcba")])


def test_repr_shows_the_answer_and_stays_short():
    assert repr(ridge([-1, 0, 1], [1, 4, 7])) == (
        "RidgeFit(\n    coef=[2],\n    intercept=4,\n    alpha=1, method='cholesky', nobs=3, rank=1, rcond=1, rss=2,\n)"
    )
    assert len(repr(ols(*plain(300, 200, targets=100)))) < 1200
