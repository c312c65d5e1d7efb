"""BayesianRidge and HuberRegressor."""

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support.entry_points import assert_optimal
from support.problems import plain

from fastlinreg import BayesianRidge, HuberRegressor, ols, reference


def test_bayes_agrees_with_the_reference():
    X, y = plain(noise=4)
    model = BayesianRidge(alpha_1=0, lambda_1=0, alpha_2=0, lambda_2=0).fit(X, y)
    for got, want in zip(
        (model.coef_, model.sigma_, model.alpha_, model.lambda_), reference.bayesian_ridge(X, y), strict=True
    ):
        assert_allclose(got, want, rtol=1e-7)


@pytest.mark.parametrize("shape", [(60, 4), (10, 30)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_explicit_priors_mean_what_they_do_in_scikit_learn(shape, fit_intercept):
    X, y = plain(*shape)
    options = {
        "alpha_2": 0.1,
        "lambda_2": 0.2,
        "alpha_init": 1.0,
        "lambda_init": 2.0,
        "tol": 1e-3,
        "compute_score": True,
    }
    ours, theirs = (
        kind(fit_intercept=fit_intercept, **options).fit(X, y)
        for kind in (BayesianRidge, sklearn.linear_model.BayesianRidge)
    )
    for name in ("coef_", "intercept_", "alpha_", "lambda_", "n_iter_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, err_msg=name)
    assert_allclose(ours.scores_[:-1], theirs.scores_[:-1], rtol=1e-7)  # its last mixes two iterations' values


@pytest.mark.parametrize("shape", [(60, 4), (8, 15), (20, 100)])
def test_the_exact_posterior_for_given_precisions(shape):
    X, y = plain(*shape)
    w, new = np.linspace(0.5, 2, len(y)), plain(5, shape[1], seed=1)[0]
    model, means = BayesianRidge(noise_precision=3, prior_precision=0.5).fit(X, y, w), np.average(X, 0, w)
    sigma = np.linalg.inv(3 * (X - means).T * w @ (X - means) + 0.5 * np.eye(shape[1]))
    assert_allclose(model.sigma_, sigma, atol=1e-11)
    assert_allclose(model.coef_, reference.ridge(X, y, 0.5 / 3, w)[0], atol=1e-10)
    assert_allclose(
        model.predict(new, return_std=True)[1] ** 2, ((new - means) @ sigma * (new - means)).sum(axis=1) + 1 / 3
    )


@pytest.mark.parametrize("shape", [(120, 4), (10, 30)])
@pytest.mark.parametrize("unit", [1e-9, 1e6, 1e100])
def test_bayes_follows_the_units_of_y(shape, unit):
    X, y = plain(*shape)
    one, other = BayesianRidge().fit(X, y), BayesianRidge().fit(X, y * unit)
    assert_allclose([*other.coef_ / unit, other.alpha_ * unit**2], [*one.coef_, one.alpha_], rtol=1e-6)


def test_bayes_keeps_a_column_in_small_units_that_matters():
    X, y = plain(500, 2, noise=0.1)
    X *= [1e4, 1e-3]
    assert_allclose(BayesianRidge().fit(X, y).coef_, ols(X, y).coef, rtol=1e-2)


@pytest.mark.parametrize("shape", [(200, 10), (30, 25), (20, 60)])
@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("fixed", [{}, {"noise_precision": 2.0}, {"prior_precision": 2.0}])
def test_bayes_reaches_the_highest_evidence(shape, signal, fixed):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=shape)
        y, X = signal * X[:, :5].sum(axis=1) + rng.normal(size=len(X)), X * 10 ** rng.uniform(-2, 2, shape[1])
        priors = {"alpha_1": 0, "lambda_1": 0, "alpha_2": 1e-3, "lambda_2": 1e-3}
        model = BayesianRidge(compute_score=True, **priors, **fixed).fit(X, y)
        grid = np.geomspace(1e-7, 1e5, 150)
        noise, prior = np.meshgrid(fixed.get("noise_precision", grid), fixed.get("prior_precision", grid))
        found = reference.log_evidence(X, y, model.alpha_, model.lambda_) - 1e-3 * (model.alpha_ + model.lambda_)
        assert_allclose(model.scores_[-1], found, rtol=1e-6)
        assert found >= (reference.log_evidence(X, y, noise, prior) - 1e-3 * (noise + prior)).max() - 1e-6


@pytest.mark.parametrize("start", [{}, {"alpha_init": 1e16, "lambda_init": 1e21}])
def test_a_tol_that_dwarfs_the_coefficients_does_not_stop_bayes_short(start):
    X, y = plain(40, 20, noise=3)
    best, model = (BayesianRidge(compute_score=True, **given).fit(X, y * 1e-9) for given in ({}, {"tol": 1e-3} | start))
    assert model.scores_[-1] > best.scores_[-1] - 0.01


@pytest.mark.parametrize("seed", range(12))
def test_bayes_does_not_leave_a_real_peak_for_the_false_one_at_no_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 29))
    y, weights = X @ rng.normal(size=29) / 5 + rng.normal(size=30), rng.integers(1, 3, 30)
    repeated = np.repeat(np.arange(30), weights)
    theirs = sklearn.linear_model.BayesianRidge(tol=1e-9, max_iter=10_000).fit(X[repeated], y[repeated])
    assert BayesianRidge().fit(X, y, weights).alpha_ < 10 * theirs.alpha_


def test_bayes_says_when_it_runs_out():
    X, y = plain(noise=4)
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        assert BayesianRidge(lambda_init=1e3, max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("shape", [(300, 1), (300, 8), (20, 60)])
def test_bayes_refuses_weights_that_count_as_too_few_rows(shape):
    X, y = plain(*shape)
    weights = np.linspace(1, 2, len(y))
    with pytest.raises(ValueError, match="sample weights sum to 1"):
        BayesianRidge().fit(X, y, weights / weights.sum())
    assert BayesianRidge().fit(X, y, weights / 2).score(X, y) > 0
    given = BayesianRidge(noise_precision=3, prior_precision=0.5).fit(X, y, weights / weights.sum())
    assert_allclose(given.coef_, reference.ridge(X, y, 0.5 / 3, weights / weights.sum())[0], atol=1e-10)


def with_outliers(n=200, p=4):
    X, y = plain(n, p)
    y[::10] += 100 * np.random.default_rng(0).random(len(y[::10]))
    return X, y


@pytest.mark.parametrize(("epsilon", "alpha"), [(1.35, 1e-4), (1.1, 0.0), (3.0, 30.0)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_huber_agrees_with_the_reference_and_scikit_learn(epsilon, alpha, container):
    X, y = with_outliers()
    model = HuberRegressor(epsilon=epsilon, alpha=alpha, tol=1e-9).fit(container(X), y)
    assert_allclose(
        [*model.coef_, model.intercept_, model.scale_], np.hstack(reference.huber(X, y, epsilon, alpha)), rtol=1e-5
    )
    theirs = sklearn.linear_model.HuberRegressor(epsilon=epsilon, alpha=alpha).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-3)
    assert (model.outliers_ != theirs.outliers_).sum() <= 1


@pytest.mark.parametrize("n", [200, 60_000])
def test_huber_converges_on_unscaled_data(n):
    X, y = with_outliers(n)
    units, want = np.array([1e6, 1e-4, 1, 30]), HuberRegressor(alpha=0).fit(X, y)
    model = HuberRegressor(alpha=0).fit(X * units + np.array([0, 0, 1e7, 0]), 1e8 * y + 1e12)
    assert_allclose([*model.coef_ * units / 1e8, model.scale_ / 1e8], [*want.coef_, want.scale_], rtol=1e-4)


def test_huber_where_most_rows_fit_exactly():
    X = plain(100)[0]
    y = X @ [1, 2, 3, 4] + 1000 * (np.arange(100) % 10 == 0)
    assert_allclose(HuberRegressor().fit(X, y).coef_, [1, 2, 3, 4], rtol=1e-8)


@pytest.mark.parametrize("wild", [1e12, 1e20, 9.97e36, -1e300])
@pytest.mark.parametrize("weighted", [False, True])
def test_how_far_out_an_outlier_lies_makes_no_difference(wild, weighted):
    X, y = plain(500, 4)
    w = np.arange(1, 501) % 3 if weighted else None
    far, near = (HuberRegressor().fit(X, np.r_[[value] * 5, y[5:]], w) for value in (wild, np.sign(wild) * 1e3))
    assert_allclose([*far.coef_, far.intercept_, far.scale_], [*near.coef_, near.intercept_, near.scale_], atol=1e-4)
    assert far.outliers_[:5].all()


def test_a_huge_y_that_x_explains_is_no_outlier():
    X, y = plain(500, 1)
    X[0] = 1e8
    assert_allclose(HuberRegressor(alpha=0).fit(X, 2 * X[:, 0] + np.sin(y)).coef_, 2, rtol=1e-7)


def test_a_vanishing_scale_gives_least_absolute_deviations():
    rng = np.random.RandomState(0)
    X, y = rng.normal(size=(10, 4)), rng.normal(size=10)
    median = sklearn.linear_model.QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(HuberRegressor().fit(X, y).coef_, median.coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 25), (60, 40), (60, 58), (20, 50)])
@pytest.mark.parametrize("unit", [1, 1e-2])
def test_huber_with_few_rows_for_each_column(shape, unit):
    for seed in range(4):
        X, y = plain(*shape, seed=seed)
        weights = np.arange(1.0, len(y) + 1) % 9 if seed % 2 else None
        assert_optimal("HuberRegressor", HuberRegressor().fit(X * unit, y, weights), X * unit, y, weights)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_huber_with_few_rows_and_a_wild_value_is_least_absolute_deviations(fit_intercept):
    X, y = plain(60, 48)
    y[0] = 1e4
    median = sklearn.linear_model.QuantileRegressor(alpha=0, fit_intercept=fit_intercept).fit(X, y)
    y[0] = 1e30
    assert_allclose(HuberRegressor(alpha=0, fit_intercept=fit_intercept).fit(X, y).coef_, median.coef_, atol=1e-5)


def test_huber_marks_outliers_among_rows_of_no_weight_and_says_if_it_runs_out():
    X, y = plain(100, 2, noise=0.01)
    model = HuberRegressor().fit(X, y, np.arange(100) > 1)
    y[:2] = 1e300, model.predict(X)[1]
    assert list(HuberRegressor().fit(X, y, np.arange(100) > 1).outliers_[:2]) == [True, False]
    with pytest.warns(ConvergenceWarning, match="in 17 steps"):
        assert HuberRegressor(max_iter=17).fit(*plain(60, 40)).n_iter_ == 17


def test_huber_with_a_huge_epsilon_is_least_squares():
    X, y = with_outliers()
    assert_allclose(HuberRegressor(epsilon=1e300, alpha=0).fit(X, y).coef_, ols(X, y).coef, rtol=1e-10)
