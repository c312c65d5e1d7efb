"""Collinear, constant and surplus columns: the minimum-norm answer, whatever the units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.exact import assert_exact, exact
from support.problems import beside_dummies, dummies, plain

from fastlinreg import ols, reference, ridge


@pytest.mark.parametrize("factors", [1, 2, 6])  # few dependencies go by pivoted Cholesky, and many by QR
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_full_sets_of_dummies_beside_a_column_in_any_unit(factors, unit):
    numbers, y = plain(200, 2)
    X = np.column_stack([numbers * [1, unit], *(dummies(200, 3, seed=seed) for seed in range(factors))])
    fit = ols(X, y)
    assert fit.rank == X.shape[1] - factors
    assert_exact(fit, exact(X, y))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("factors", [1, 2])
def test_large_columns_that_depend_on_each_other_and_on_the_dummies(factors, container):
    X, y = beside_dummies("by level", factors=factors)
    assert_exact(ols(container(X), y), exact(X, y))


def test_many_sparse_factors_need_no_dense_pass():
    X = np.column_stack([dummies(2000, 30, seed=seed) for seed in range(4)])
    y = plain(2000)[1]
    fit = ols(sparse.csr_array(X), y)
    assert (fit.method, fit.rank) == ("cholesky+refinement", 116)
    assert_allclose(fit.coef, reference.ols(X, y)[0], atol=1e-11)


@pytest.mark.parametrize("factor", [1.0, 2.0**-30, 2.0**30])
def test_a_multiple_of_a_column_shares_in_proportion(factor):
    X, y = plain()
    alone = ols(X, y).coef[0]
    coef = ols(np.c_[X, factor * X[:, 0]], y).coef
    assert_allclose(coef[[0, -1]], alone * np.array([1, factor]) / (1 + factor**2), rtol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
@pytest.mark.parametrize("n", [50, 300_000])
def test_celsius_beside_kelvin_is_one_column(n, dtype, tolerance):
    X, y = plain(n, 2)
    first, second = ols(X, y).coef
    fit = ols(np.c_[X, X[:, 1] + 273.15].astype(dtype), y)
    assert fit.rank == 2
    assert_allclose(fit.coef, [first, second / 2, second / 2], rtol=tolerance)


@pytest.mark.parametrize("gap", [1e-5, 1e-9, 1e-13])
def test_a_small_real_difference_is_kept(gap):
    X, y = plain()
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    fit = ols(X, y)
    assert fit.rank == 4
    assert_exact(fit, exact(X, y))


@pytest.mark.parametrize("shape", [(120, 4), (10, 80)])
@pytest.mark.parametrize("value", [0.0, 0.1, 1_700_000_000.1])
def test_a_constant_column_gets_zero(value, shape):
    X, y = plain(*shape)
    weights = np.random.default_rng(0).uniform(0.1, 5, len(X))
    for solve in (ols, ridge):
        fit = solve(np.c_[X, np.full(len(X), value)], y, sample_weight=weights)
        assert fit.coef[-1] == 0
        assert_allclose(fit.coef[:-1], solve(X, y, sample_weight=weights).coef, atol=1e-12)


@pytest.mark.parametrize("p", [3, 80])
def test_nothing_to_explain(p):
    X, y = plain(10, p)
    for fit, level in [(ols(X, np.full(10, 0.3)), 0.3), (ols(X[:1], y[:1]), y[0]), (ols(0 * X, y), y.mean())]:
        assert not fit.coef.any()
        assert_allclose(fit.intercept, level, rtol=1e-15)


@pytest.mark.parametrize("p", [7, 80])
def test_rows_of_zero_weight_may_hold_junk_and_leave_too_few(p):
    X, y = plain(14, p)
    weights = np.r_[np.zeros(8), np.arange(1.0, 7)]
    want = exact(X, y, weights)
    X[:8], y[:8] = -1e308, 1e308
    fit = ols(X, y, sample_weight=weights)
    assert (fit.rank, fit.nobs, fit.rss) == (5, 6, 0)
    assert_exact(fit, want)


@pytest.mark.parametrize("alpha", [0.0, 1e-9, 1.0])
@pytest.mark.parametrize("case", ["1e4", "1e8", "1e20", "two huge", "repeated row", "huge mean"])
@pytest.mark.parametrize("p", [30, 80])
def test_hard_wide_data(p, case, alpha):
    (X, y), tolerance = plain(12, p), 1e-11
    if case == "two huge":
        tolerance = 1e-8  # only the penalty parts them, at a condition of 1e12: (eps * condition)^2 is the limit
        X[:, 7] = X[:, 8] = 1e12 * X[:, 7]
    elif case == "repeated row":
        X[3] = X[4]
    elif case == "huge mean":
        X += 1e9
    else:
        X[:, 7] *= float(case)
    assert_exact(ridge(X, y, alpha), exact(X, y, alpha=alpha), tolerance)


def test_wide_float32_of_low_rank():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 90)) + 100, rng.normal(size=20)
    fit = ols(X.astype(np.float32), y)
    assert fit.rank == 3
    assert_allclose(fit.coef, ols(X, y).coef, atol=1e-6)


@pytest.mark.parametrize("p", [7, 70])
def test_a_huge_mean_in_wide_data_without_an_intercept(p):
    X = plain(3, p)[0]
    X[:, 0] += 1e8
    y = X @ np.linspace(1, 2, p)
    assert_exact(ols(X, y, fit_intercept=False), exact(X, y, fit_intercept=False))


@pytest.mark.parametrize("x", [np.arange(2000, 2006, dtype="f2"), (1.7e9 + np.arange(600)).astype("f4")])
def test_variation_of_a_few_roundings_is_kept(x):
    assert_allclose(ols(x, x.astype(float) - float(x[0])).coef, 1)


@pytest.mark.parametrize("p", [3, 100])
def test_weights_whose_sum_overflows(p):
    X, y = plain(10, p)
    assert_allclose(ols(X, y, sample_weight=np.full(10, 1e308)).coef, ols(X, y).coef, atol=1e-13)
