"""The accuracy promise, against closed forms and 250-digit arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import assert_exact, exact
from support.problems import conditioned, dummies, plain, random_problem

from fastlinreg import ols, reference, ridge


def fit_with(X, y, weights=None, alpha=0.0, fit_intercept=True):
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    return ridge(X, y, alpha, **options) if alpha else ols(X, y, **options)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("seed", range(100))
def test_random_hard_problems(seed, wide):
    problem = random_problem(seed, wide=wide)
    assert_exact(fit_with(*problem), exact(*problem))


@pytest.mark.parametrize("noise", [0, 1e-8, 1])
@pytest.mark.parametrize("digits", range(15))
def test_condition_numbers(digits, noise):
    X = conditioned(200, 8, 10.0**digits)
    y = X.sum(axis=1) + 1 + noise * np.random.default_rng(1).normal(size=200)
    fit, want = ols(X, y), exact(X, y)
    assert fit.rank == 8
    assert_exact(fit, want, 2e-12 if digits < 14 else 1e-6)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    assert 0.2 < fit.rcond * np.linalg.cond(scaled) < 5
    factor = fit._factor
    inverse_diagonal = np.square(np.linalg.inv(factor.root[:, factor.basis])).sum(axis=1) / factor.weight_sum
    assert_allclose(inverse_diagonal, want.inverse_diagonal[factor.basis], rtol=max(1e-10, 10.0 ** (digits - 15)))


def test_work_grows_only_with_need():
    X, y = plain(5000, 6)
    assert ols(X, y).method == "cholesky"
    assert ols(np.c_[X, np.ones(5000)], y).method == "cholesky"
    assert ols(X, X @ np.arange(6.0) + 1e-6 * y**2).method == "cholesky+refinement"
    assert ols(np.c_[X, dummies(5000, 9)], y).method == "cholesky+refinement"
    assert ols(np.c_[X, X[:, 0] + 1e-6 * y**2], y).method.startswith("qr")


def test_one_feature_closed_form():
    x, y = plain(50, 1)
    slope = np.cov(x[:, 0], y)[0, 1] / x.var(ddof=1)
    fit = ols(x[:, 0], y)
    assert_allclose([*fit.coef, fit.intercept], [slope, y.mean() - slope * x.mean()], rtol=1e-13)


def test_ridge_on_an_orthonormal_design_shrinks_least_squares():
    X, y = conditioned(60, 7, 1) / np.sqrt(60), plain(60)[1]
    for alpha in (0.0, 0.5, 3.0):
        assert_allclose(ridge(X, y, alpha).coef, ols(X, y).coef / (1 + alpha), rtol=1e-12)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (9, 9), (9, 10), (8, 30), (20, 65), (70, 300), (3000, 150)])
def test_agrees_with_the_references(shape, fit_intercept):
    X, y = plain(*shape, targets=11)
    weights = np.random.default_rng(2).uniform(0.2, 3, len(X))
    twins = [(0.0, reference.ols(X, y, weights, fit_intercept))]
    twins += [(2.0, twin(X, y, 2.0, weights, fit_intercept)) for twin in (reference.ridge, reference.dual_ridge)]
    for alpha, (coef, intercept) in twins:
        fit = fit_with(X, y, weights, alpha, fit_intercept)
        assert_allclose(fit.coef, coef, atol=1e-9)
        assert_allclose(fit.intercept, intercept, atol=1e-8)
        assert_allclose(fit.rss, weights @ np.square(y - X @ coef.T - intercept), rtol=1e-8, atol=1e-16)


def test_refinement_agrees_with_its_reference():
    X, y = conditioned(80, 5, 1e9), plain(80)[1]
    start = np.linalg.lstsq(X, y)[0]
    assert_allclose(ols(X, y, fit_intercept=False).coef, reference.refine(X, y, start), rtol=1e-12)


def test_refining_more_targets_than_one_pass_holds():
    X, y = plain(60, 4, targets=40, noise=1e-9)
    y[:, ::3] += np.random.default_rng(3).normal(size=(60, 14))
    fit = ols(X, y)
    assert_allclose(fit.rss, [exact(X, target).rss for target in y.T], rtol=2e-12)


@pytest.mark.parametrize("shape", [(25, 4), (10, 80)])
def test_one_alpha_for_each_target(shape):
    X, y = plain(*shape, targets=4)
    alphas = [10.0, 0.0, 1e-3, 10.0]
    fit = ridge(X, y, alphas)
    for target, alpha in enumerate(alphas):
        want = exact(X, y[:, target], alpha=alpha)
        assert_allclose(fit.coef[target], want.coef, atol=1e-12 * abs(want.coef).max())
        assert_allclose([fit.intercept[target], fit.rss[target]], [want.intercept, want.rss], rtol=1e-11, atol=1e-30)


def test_a_small_intercept_beside_large_means():
    X, y = plain(300, 3)
    X += 1e5
    y += 1e-2 - exact(X, y).intercept
    assert_allclose(ols(X, y).intercept, exact(X, y).intercept, rtol=1e-12)


def test_powers_of_calendar_years():
    years = np.arange(1980.0, 2030)
    X = np.column_stack([years**power for power in (1, 2, 3, 4)])
    y = np.sin(years / 9)
    assert_exact(ols(X, y), exact(X, y))


def test_hard_data_on_the_thread_pool():
    """Repeating the rows keeps the exact answer within reach."""
    X = np.c_[conditioned(50, 6, 1e8), dummies(50, 3)] + 7
    y = plain(50)[1]
    want = exact(X, y)
    assert_exact(ols(np.tile(X, (6000, 1)), np.tile(y, 6000)), want._replace(rss=6000 * want.rss))


def test_float32_is_summed_in_float64():
    X = np.random.default_rng(4).integers(2000, 3000, size=(2_000_000, 2)).astype(np.float32)
    fit = ols(X, 2 * X[:, 0] - X[:, 1] + 7)
    assert fit.coef.dtype == fit.intercept.dtype == np.float32
    assert_array_equal([*fit.coef, fit.intercept], [2, -1, 7])


@pytest.mark.parametrize("shape", [(50, 3), (12, 80)])
@pytest.mark.parametrize("weight", [None, 2.0**-1000, 2.0**1000])
@pytest.mark.parametrize(("x_power", "y_power"), [(-1000, -1000), (-540, 0), (0, -1000), (520, 0), (1000, 900)])
def test_extreme_magnitudes_are_rescaled(x_power, y_power, weight, shape):
    X, y = plain(*shape)
    fit, want = ols(np.ldexp(X, x_power), np.ldexp(y, y_power), sample_weight=weight), ols(X, y)
    assert_allclose(np.ldexp(fit.coef, x_power - y_power), want.coef, atol=1e-12)
    assert_allclose(np.ldexp(fit.intercept, -y_power), want.intercept, rtol=1e-11)


def test_a_tiny_column_whose_sum_is_zero_is_not_taken_for_zeros():
    x = np.tile([1.0, -1.0], 8)
    assert_allclose(ols(x * 1e-250, x * 1e-90).coef, 1e160)


@pytest.mark.parametrize("shape", [(50, 3), (12, 80)])
@pytest.mark.parametrize("unit", [1e-200, 1e-60, 1e120])
def test_ridge_at_extreme_magnitudes(unit, shape):
    X, y = plain(*shape)
    assert_allclose(ridge(X * unit, y).coef, exact(X * unit, y, alpha=1.0).coef, rtol=1e-11)


@pytest.mark.parametrize("seed", range(8))
def test_wide_data_with_one_huge_value(seed):
    X, y = plain(2 + seed, 70, seed=seed)
    X[0, 3] = 10.0 ** (5 + seed % 5)
    centered = seed % 2 == 1
    assert_exact(ols(X, y, fit_intercept=centered), exact(X, y, fit_intercept=centered))
