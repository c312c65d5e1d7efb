"""Designs whose Gram matrix has lost the digits, against the exact minimum for the stored numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from support.exact_lasso import ExactLasso
from support.problems import dummies, plain

from fastlinreg import (
    ElasticNetCV,
    Lars,
    LassoLars,
    NormalEquations,
    enet_path,
    lars_path,
    lasso,
    lasso_path,
    reference,
)
from fastlinreg._solvers.lasso import roots


def times(rng, n):
    start, duration = rng.uniform(1.6e9, 1.7e9, n), rng.integers(0, 64, n) / 32
    return np.c_[start, start + duration], 4 * duration


def times_and_their_difference(rng, n):
    X, signal = times(rng, n)
    return np.c_[X, np.diff(X) / 10, X[:, 0]], signal


def totals(rng, n):
    parts, discrepancy = np.round(rng.lognormal(18, 1, (n, 3))), rng.integers(-3, 4, n)
    return np.c_[parts, parts.sum(axis=1) + discrepancy], discrepancy + parts[:, 0] / 1e8


def powers(rng, n):
    x = rng.uniform(100, 130, n)
    return x[:, None] ** np.arange(1, 7), 4 * np.sin(x / 3.5)


def large_means(rng, n):
    X = rng.normal(size=(n, 3))
    return X + 1e8, X[:, 0] - X[:, 1]


def problem(design=times, n=60, others=3):
    rng = np.random.default_rng(0)
    (X, signal), Z = design(rng, n), rng.normal(size=(n, others))
    return np.c_[Z[:, :1], X, Z[:, 1:] / 8], signal + Z[:, 0] + rng.normal(size=n) / 4


def assert_least(X, y, alpha, coef, intercept=0.0, gap=None, **options):
    excess, least = ExactLasso(X, y, **options).excess(alpha, coef, intercept)
    assert excess <= 1e-8 * least
    assert gap is None or excess - 1e-15 * least <= gap <= 1e-4 * least


each_design = pytest.mark.parametrize("design", [times, times_and_their_difference, totals, powers, large_means])


@each_design
@pytest.mark.parametrize("alpha", [1e-2, 1e-7])
@pytest.mark.parametrize("option", [None, "fit_intercept", "positive", "l1_ratio", "sample_weight", "penalty_factor"])
def test_the_minimum_is_reached_and_the_gap_bounds_the_rest(design, alpha, option):
    X, y = problem(design)
    values = {"fit_intercept": False, "positive": True, "l1_ratio": 0.9, "sample_weight": np.arange(len(y)) % 4}
    options = {option: (values | {"penalty_factor": np.arange(X.shape[1]) > 2})[option]} if option else {}
    if option == "positive":
        X[:, 1] *= -1
    fit = lasso(X, y, alpha, **options)
    assert_least(X, y, alpha, fit.coef, fit.intercept, fit.dual_gap, **options)


@each_design
@pytest.mark.parametrize("alpha", [1e-2, 1e-7])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
def test_lasso_lars(design, alpha, options):
    X, y = problem(design)
    X[:, 1] *= -1
    model = LassoLars(alpha, **options).fit(X, y)
    assert_least(X, y, alpha, model.coef_, model.intercept_, **options)


@pytest.mark.parametrize("design", [times, totals])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [30, 400])
def test_many_columns(design, container, n):
    X, y = problem(design, n, 460)
    fit, model = lasso(container(X), y, 0.08), LassoLars(0.08).fit(container(X), y)
    assert_least(X, y, 0.08, fit.coef, fit.intercept, fit.dual_gap)
    assert fit.coef[1] < -0.1
    assert_allclose(model.coef_, fit.coef, atol=1e-6)


def test_a_factor_that_would_be_too_large_leaves_a_true_gap_and_a_warning(monkeypatch):
    monkeypatch.setattr(roots, "_MOST_VALUES", 1)
    X, y = problem(times, 30, 460)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        fit = lasso(X, y, 0.08)
    assert ExactLasso(X, y).excess(0.08, fit.coef, fit.intercept)[0] <= fit.dual_gap
    with pytest.warns(ConvergenceWarning, match="too many to factor"):
        LassoLars(0.08).fit(X, y)


def test_every_source_gives_the_reference_answer():
    array = pytest.importorskip("dask.array")
    X, y = problem()
    want, centered, stream = reference.lasso_by_active_set(X, y, 1e-3)[0], X - X.mean(axis=0), NormalEquations()
    assert_allclose(want[1:3], [-4, 4], rtol=0.1)
    for part in np.array_split(np.arange(len(y)), 4):
        stream.update(X[part], y[part])
    for coef in (
        stream.lasso(1e-3).coef,
        stream.lasso_path(alphas=[1, 1e-3])[1][:, 1],
        lasso(array.from_array(X, (25, -1)), array.from_array(y, 25), 1e-3).coef,
        lasso(X, np.c_[y[::-1], y], 1e-3).coef[1],
        lasso(X, y, 1e-3, precompute=centered.T @ centered).coef,
        lasso(X, y, 1e-3, coef_init=np.ones(X.shape[1])).coef,
        lasso(np.r_[X, np.nan * X], np.r_[y, y], 1e-3, nan_policy="omit").coef,
        lasso(X * 1e150, y * 1e-90, 1e57).coef * 1e240,
        LassoLars(1e-3, precompute=centered.T @ centered).fit(X, y).coef_,
    ):
        assert_allclose(coef, want, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_each_point_of_a_path(l1_ratio):
    X, y = problem(totals)
    alphas, coefs, gaps = enet_path(X, y, l1_ratio=l1_ratio, alphas=12, eps=1e-13)
    for alpha, coef, gap in zip(alphas, coefs.T, gaps, strict=True):
        assert_least(X, y, alpha, coef, gap=gap, l1_ratio=l1_ratio, fit_intercept=False)


@each_design
def test_each_knot_of_a_lasso_path(design):
    X, y = problem(design)
    alphas, _, coefs = lars_path(X, y, method="lasso", alpha_min=1e-6)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert_least(X, y, alpha, coef, fit_intercept=False)


def test_least_angle_keeps_the_active_gradients_equal():
    X, y = problem()
    model = Lars().fit(X, y)
    assert len(model.active_) == X.shape[1]
    for count, (alpha, coef) in enumerate(zip(model.alphas_, model.coef_path_.T, strict=True)):
        # The times' own gradients drown in the rounding of coef, but that of their difference does not.
        residual = y - X @ coef
        gradient = (residual - residual.mean()) @ np.c_[X[:, [0, 3, 4]], X[:, 2] - X[:, 1]] / len(y)
        active = np.isin([0, 3, 4], model.active_[:count])
        assert_allclose(abs(gradient[:3][active]), alpha, atol=1e-5)
        assert (abs(gradient) <= np.array([1, 1, 1, 2]) * alpha + 1e-5).all()


def test_cross_validation_scores_the_true_paths():
    X, y = problem()
    model = ElasticNetCV(l1_ratio=1.0, alphas=[1, 0.1, 1e-3], cv=3).fit(X, y)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        fits = [reference.lasso_by_active_set(X[train], y[train], alpha) for alpha in model.alphas_]
        errors = [np.mean((y[test] - X[test] @ coef - intercept) ** 2) for coef, intercept in fits]
        assert_allclose(model.mse_path_[:, fold], errors, rtol=1e-4)
    assert_least(X, y, model.alpha_, model.coef_, model.intercept_, model.dual_gap_)


@pytest.mark.parametrize("shape", [(200, 10), (40, 500)])
def test_ordinary_problems_do_not_pay_for_the_factor(shape, monkeypatch):
    monkeypatch.delattr(roots, "Root")
    X, y = plain(*shape)
    X[:, -3:] = dummies(len(y), 3)
    mixed, free = X * np.r_[1e9, 1e7, np.ones(shape[1] - 2)], np.arange(shape[1]) > 1
    for fit in (lasso(X, y, 1e-3, tol=0), lasso(mixed, y, 0.1), lasso(X, y, 0.1, penalty_factor=free)):
        assert fit.dual_gap < 1e-6 * y.var()
    assert lars_path(X, y)[0][-1] == 0


def test_years_in_float16_are_data():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2021, 2024, 40), rng.normal(size=(40, 500)) / 8].astype("f2")
    y = X[:, 0] - 2022.0 + rng.normal(size=40) / 10
    for fit in (lambda X: lasso(X, y, 0.1, standardize=True).coef, lambda X: LassoLars(0.1).fit(X, y).coef_):
        assert fit(X)[0] > 0.7
        assert_allclose(fit(X), fit(X.astype(float)), atol=1e-9)


def test_a_multi_task_path_sums_float32_in_float64():
    X, y = plain(targets=2)
    X = (X + 30).astype("f4")
    narrow, wide = (lasso_path(A, y, alphas=[0.1], tol=1e-9, max_iter=10**6)[1] for A in (X, X.astype(float)))
    assert_allclose(narrow, wide, rtol=1e-6)
