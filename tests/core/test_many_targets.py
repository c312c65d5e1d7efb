"""Many targets at once, held to exact arithmetic and to the same targets fitted alone."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import assert_exact, exact
from support.extended import extended
from support.problems import plain

from fastlinreg import (
    Lasso,
    LinearRegression,
    NormalEquations,
    Ridge,
    RidgeCV,
    lasso,
    ols,
    reference,
    ridge,
    ridge_path,
)
from fastlinreg._data.convert import as_matrix
from fastlinreg._kernels import kernels
from fastlinreg._passes import rounding


def target(fit, t):
    return SimpleNamespace(
        coef=fit.coef[t], intercept=fit.intercept[t], rss=fit.rss[t], nobs=fit.nobs, method=fit.method
    )


@pytest.mark.parametrize("count", [11, 12, 13, 101, 200])
@pytest.mark.parametrize("size", [1, 3, 8, 13, 131, 270])
def test_triangular_solves_with_many_sides(size, count):
    X, Y = plain(2 * size + 5, size, targets=count)
    assert_allclose(kernels.Cholesky(X.T @ X).solve(Y.T @ X), np.linalg.lstsq(X, Y)[0].T, atol=1e-9)


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-7])
@pytest.mark.parametrize(("rows", "features", "targets"), [(60, 5, 4300), (1500, 70, 130)])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_each_target_keeps_the_promise(rows, features, targets, noise, alpha):
    X, Y = plain(rows, features, targets=targets, noise=noise)
    Y[:, ::2] -= ridge(X, Y[:, ::2], alpha).intercept - 1e-2  # an intercept that is small beside its terms
    fit = ridge(X, Y, alpha)
    for t in (0, 1, targets // 2, targets - 1):
        assert_exact(target(fit, t), extended(X, Y[:, t], alpha))


@pytest.mark.parametrize("weights", [None, 1 + np.arange(30) % 3])
def test_small_intercepts_of_wide_data(weights):
    X, Y = plain(30, 600, targets=20)
    Y -= ridge(X, Y, 3.0, sample_weight=weights).intercept - 1e-2
    fit = ridge(X, Y, 3.0, sample_weight=weights)
    for t in (0, 19):
        assert_exact(target(fit, t), exact(X, Y[:, t], weights, 3.0))


def test_blocks_of_targets_join_into_one_fit():
    X, Y = plain(80, 4, targets=5000)
    fit, last = ols(X, Y), ols(X, Y[:, -1])
    assert_allclose(fit.stderr[-1], last.stderr, rtol=1e-10)
    assert_allclose(fit.rsquared[-1], last.rsquared, rtol=1e-10)
    for model in (Ridge(), LinearRegression()):
        whole = model.fit(X, Y).coef_
        assert_allclose(model.fit(X[:60], Y[:60]).partial_fit(X[60:], Y[60:]).coef_, whole, atol=1e-11)
    Y[7, 4321] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 4321"):
        ols(X, Y)


def test_float32_targets_in_very_different_units():
    X, Y = plain(4000, 100, targets=40, noise=20)
    X, Y = X.astype("f4"), (Y * np.geomspace(1e-4, 1e4, 40)).astype("f4")
    model, want = Ridge().fit(X[:3500], Y[:3500]), reference.ridge(X[:3500], Y[:3500])[0]
    assert "float32" in model.fit_.method
    assert (abs(model.coef_ - want).max(axis=1) <= 1e-5 * abs(want).max(axis=1)).all()
    want = reference.ridge(X, Y)[0]
    assert (abs(model.partial_fit(X[3500:], Y[3500:]).coef_ - want).max(axis=1) <= 1e-5 * abs(want).max(axis=1)).all()


def test_a_fit_resumes_though_only_some_blocks_kept_float32_sums():
    X, Y = plain(3000, 48, targets=1000, noise=20)
    X = X.astype("f4")
    Y[:, 500:] = X @ np.random.default_rng(0).normal(size=(48, 500)) + 5  # float32 sums cannot give these an rss
    assert "float32" not in Ridge().fit(X[:2700], Y[:2700, 500:]).fit_.method
    model = Ridge().fit(X[:2700], Y[:2700])
    assert "float32" in model.fit_.method
    model.partial_fit(X[2700:], Y[2700:])
    coef, intercept = reference.ridge(X, Y)
    assert (abs(model.coef_ - coef).max(axis=1) <= 1e-5 * abs(coef).max(axis=1)).all()
    assert_allclose(model.intercept_, intercept, atol=1e-5 * abs(intercept).max())


@pytest.mark.parametrize("mean", [30, 1e3, 1e6])
def test_many_alphas_on_wide_data_with_large_means(mean):
    X, Y = plain(12, 130, targets=45, noise=3)
    X += mean * np.cos(np.arange(130))
    alphas = np.geomspace(1e-2, 1e3, 45)
    fit, (_, coefs, intercepts) = ridge(X, Y, alphas), ridge_path(X, Y, alphas)
    for t in (0, 44):
        want, found = exact(X, Y[:, t], alpha=alphas[t]), target(fit, t)
        assert_exact(found, want)
        found.coef, found.intercept = coefs[t, :, t], intercepts[t, t]
        assert_exact(found, want)


@pytest.mark.parametrize("shape", [(300, 8), (20, 90)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_path_agrees_with_its_numpy_twin(shape, fit_intercept):
    X, Y = plain(*shape, targets=3, noise=3)
    X[:, 2] = 7 * fit_intercept
    alphas, weights = np.geomspace(0.1, 1e3, 20), 1.0 + np.arange(len(X)) % 3
    for y in (Y, Y[:, 0]):
        _, *found = ridge_path(X, y, alphas, sample_weight=weights, fit_intercept=fit_intercept)
        for part, want in zip(found, reference.ridge_path(X, y, alphas, weights, fit_intercept), strict=True):
            assert_allclose(part, want, atol=1e-10)


def test_a_float32_path_measures_its_columns_once(monkeypatch):
    calls, measure = [], rounding._measure
    monkeypatch.setattr(rounding, "_measure", lambda rows: calls.append(1) or measure(rows))
    X, Y = plain(300, 8, targets=20, noise=3)
    assert ridge_path(X.astype("f4"), Y, np.geomspace(0.1, 1e3, 20))[1].dtype == np.float32
    assert len(calls) == 1


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_sparse_products_of_rows_are_costed_without_a_transpose(form):
    X = sparse.csr_array(np.random.default_rng(0).random((30, 400)) < np.linspace(0.1, 0, 400)).asformat(form)
    assert as_matrix(X, "X").pairs_per_column == pytest.approx(np.mean(X.toarray().sum(axis=0) ** 2))


def test_one_number_is_no_penalty_factor():
    with pytest.raises(ValueError, match="one number for each of the 4 features"):
        ridge(*plain(20, 4), penalty_factor=2)


@pytest.mark.parametrize("shape", [(300, 8), (20, 90)])
@pytest.mark.parametrize("units", [1, 1e4])
def test_a_different_alpha_for_each_target(shape, units):
    X, Y = plain(*shape, targets=60, noise=3)
    X[:, 0] *= units
    alphas = np.geomspace(1e-2, 1e3, 60)
    fit = ridge(X, Y, alphas)
    assert units > 1 or fit.method.endswith("eigen")
    for t in (0, 31, 59):
        assert_exact(target(fit, t), exact(X, Y[:, t], alpha=alphas[t]))


@pytest.mark.parametrize("shape", [(300, 8), (20, 90)])
@pytest.mark.parametrize("count", [3, 20])
def test_the_path_is_ridge_at_each_alpha(shape, count):
    X, Y = plain(*shape, targets=2)
    given = np.random.default_rng(0).permutation(np.r_[0, np.geomspace(1e-3, 1e4, count)])
    for options in ({}, {"standardize": True, "sample_weight": 1 + np.arange(len(X)) % 3}):
        alphas, coefs, intercepts = ridge_path(X, Y, given, **options)
        assert_array_equal(alphas, given)
        for place, alpha in enumerate(given):
            want = ridge(X, Y, alpha, **options)
            assert_allclose(coefs[..., place], want.coef, atol=1e-11)
            assert_allclose(intercepts[:, place], want.intercept, atol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 6), (15, 40)])
@pytest.mark.parametrize("least", [0, 1])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_penalty_for_each_feature(container, shape, least, standardize):
    X, y = plain(*shape)
    X *= np.geomspace(0.1, 100, shape[1])
    factors = np.r_[least, 1 + np.arange(1, shape[1]) % 3]
    penalties = 5 * factors * (X.var(axis=0) if standardize else 1)
    coef, intercept = reference.ridge(X, y, penalties)
    options = {"penalty_factor": factors, "standardize": standardize}
    model = Ridge(5.0, **options).fit(container(X), y)
    assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[coef, intercept], rtol=1e-7, atol=1e-9)
    assert_allclose(NormalEquations().update(X, y).ridge(5.0, **options).coef, coef, rtol=1e-7, atol=1e-9)
    assert_allclose(ridge(X, y, 5.0, bounds=(-1e9, 1e9), **options).coef, coef, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("shape", [(150, 30), (60, 200)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-8), ("f4", 1e-4)])
@pytest.mark.parametrize("cv", [None, 3])
def test_searches_score_as_refitting_would(shape, dtype, tolerance, cv):
    X, Y = (part.astype(dtype) for part in plain(*shape, targets=70, noise=5))
    alphas, weights = np.geomspace(1, 1e4, 13), 1.0 + np.arange(len(X)) % 3
    model = RidgeCV(alphas, cv=cv, alpha_per_target=True, scoring="neg_mean_squared_error").fit(X, Y, weights)
    for place in (0, 7):
        errors = []
        for test in np.split(np.arange(len(X)), cv or len(X)):
            rest = [np.delete(part, test, axis=0) for part in (X, Y, weights)]
            coef, intercept = reference.dual_ridge(rest[0], rest[1], alphas[place], rest[2])
            errors.append(np.average((Y[test] - X[test] @ coef.T - intercept) ** 2, axis=0, weights=weights[test]))
        assert_allclose(-model.score_path_[place], np.average(errors, 0, None if cv else weights), rtol=tolerance)
    want = reference.dual_ridge(X, Y[:, 5], model.alpha_[5], weights)[0]
    assert_allclose(model.coef_[5], want, atol=tolerance * abs(want).max())


def test_a_lasso_whose_targets_share_their_passes():
    X, Y = plain(40, 600, targets=35)
    coef = Lasso(2.0, tol=1e-10).fit(X, Y).coef_
    for t in (0, 17, 34):
        assert_allclose(coef[t], lasso(X, Y[:, t], 2.0, tol=1e-10).coef, atol=1e-7)
