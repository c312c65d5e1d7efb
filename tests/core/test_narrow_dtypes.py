"""Narrow data predicts as well as the same numbers in float64, and rounding is still not taken for data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.problems import dummies, plain

import fastlinreg
from fastlinreg import LinearRegression, NormalEquations, grouped_ols, lstsq, ols, reference, ridge, rolling_ols


def design(kind, n=600, seed=0):
    """Return narrow X, in which a direction that matters to y is as small as the dtype's rounding."""
    rng = np.random.default_rng(seed)
    X, year = rng.normal(size=(n, 4)), rng.integers(2018, 2021, n).astype(float)
    signal = X @ [1, -2, 0, 0.5]
    if kind == "years":
        X, signal = np.c_[X, year].astype("f2"), signal + 3 * year - 6000
    elif kind == "squares":
        X, signal = np.c_[X, year, year**2].astype("f4"), signal + 3 * (year - 2019) ** 2
    elif kind == "seconds":
        X, signal = np.c_[X, 1.6e9 + 128 * (year - 2018)].astype("f4"), signal + 3 * year - 6000
    elif kind == "powers":
        x = rng.uniform(40, 50, n)
        X, signal = (x[:, None] ** np.arange(1, 5)).astype("f4"), np.sin(x / 2)
    else:
        X[7] = 999_999_999
        X = X.astype("f4")
        signal = {"sentinel": np.where(X[:, 0] > 1e6, 0, signal), "sentinel in y": 2.0 * X[:, 0]}[kind]
    return X, signal + 0.1 * rng.normal(size=n)


KINDS = ["years", "squares", "seconds", "powers", "sentinel", "sentinel in y"]
ROUTES = {
    "ols": lambda X, y: ols(X, y).predict(X),
    "ridge": lambda X, y: ridge(X, y, 1e-6).predict(X),
    "weighted": lambda X, y: ols(X, y, sample_weight=np.linspace(1, 2, len(y))).predict(X),
    "targets": lambda X, y: ols(X, np.c_[y[::-1], y]).predict(X)[:, 1],
    "estimator": lambda X, y: LinearRegression().fit(X, y).predict(X),
    "stream": lambda X, y: NormalEquations().update(X[:99], y[:99]).update(X[99:], y[99:]).ols().predict(X),
    "stack": lambda X, y: ols(np.stack([X, X]), np.stack([y, y])).predict(X)[1],
    "groups": lambda X, y: grouped_ols(X, y, np.arange(len(y)) % 2).predict(X, np.arange(len(y)) % 2),
    "windows": lambda X, y: np.nan_to_num(rolling_ols(X, y, 200).predict(X) - y) + y,
    "lstsq": lambda X, y: (A := np.c_[X, np.ones(len(X), X.dtype)]) @ lstsq(A, y)[0],
}


def error(route, X, y):
    """The sentinel's own row may be rounded with its prediction."""
    return np.delete(np.square(ROUTES[route](X, y) - y), 7).mean()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", KINDS)
def test_narrow_data_predicts_as_float64_does(kind, route):
    X, y = design(kind)
    assert error(route, X, y) <= 1.02 * error(route, X.astype(float), y)


@pytest.mark.parametrize("kind", ["squares", "sentinel"])
def test_the_embedded_solve_too(kind):
    X, y = design(kind)
    assert_allclose(fastlinreg.jit.ols(X, y)[0], ols(X.astype(float), y).coef, rtol=1e-9)


@pytest.mark.parametrize("kind", ["squares", "sentinel"])
def test_sparse_data_too(kind):
    X, y = design(kind)
    X = np.c_[X, dummies(len(X), 60)].astype("f4")
    assert ols(sparse.csr_array(X), y).mse(X, y) <= 1.001 * ols(X.astype(float), y).mse(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_says_what_it_predicts(kind):
    X, y = design(kind)
    fit = ols(X, y)
    residuals = y - X.astype(float) @ fit.coef.astype(float) - float(fit.intercept)
    assert_allclose(1 - residuals.var() / y.var(), fit.rsquared, atol=1e-6)


def test_data_and_rounding_are_told_apart_in_one_design():
    X, y = design("squares", 5000)
    jitter = (X[:, 2] / np.float32(3) + np.float32(7)) - X[:, 2] / np.float32(3)
    X = np.c_[X, X[:, 1] + np.float32(273.15), jitter]
    fit = ols(X, y)
    assert fit.rank == reference.narrow_rank(X, y) == 6
    assert_allclose(fit.coef[[1, 6, 7, 5]], [-1, -1, 0, 3], atol=0.02)
    assert np.isnan(fit.stderr).tolist() == [False, True, False, False, False, False, True, True]


def test_sparse_rounding_is_tested_without_a_dense_pass():
    rng = np.random.default_rng(0)
    blocks = [(rng.random((3000, 40)) < 0.03) * rng.random((3000, 40)) + np.eye(40)[np.arange(3000) % 40] for _ in "ab"]
    X = np.hstack([block / block.sum(axis=1, keepdims=True) for block in blocks])
    y = X @ rng.normal(size=80) + rng.normal(size=3000)
    fit = ols(sparse.csr_array(X.astype("f4")), y)
    assert (fit.method, fit.rank) == ("cholesky+refinement", 78)
    assert_allclose(fit.coef, ols(X, y).coef, atol=1e-5)
    hidden = (X.astype("f4") - X)[:, 40:].sum(axis=1)
    assert ols(sparse.csr_array(X.astype("f4")), y + hidden / hidden.std()).rank == 79


@pytest.mark.parametrize("shape", [(26, 16), (90, 70)])
def test_squares_with_few_rows_to_spare(shape):
    X, y = plain(*shape, noise=0.05)
    year = 2020 + np.arange(len(X)) % 3
    X, y = np.c_[X, year, year**2].astype("f4"), y + 3 * (year - 2021) ** 2
    assert_allclose(ols(X, y).coef, ols(X.astype(float), y).coef, rtol=1e-6)


@pytest.mark.parametrize("shape", [(15, 15), (15, 14), (16, 36), (30, 24)])
@pytest.mark.parametrize("kind", ["years", "sentinels"])
def test_nearly_square_data(kind, shape):
    X, y = plain(*shape)
    if kind == "years":
        X[:, 0] = 2020 + np.arange(len(X)) % 3
        y += 9 * X[:, 0] - 18_000
    else:
        X[:3] = 999_999_999
    X = X.astype("f2" if kind == "years" else "f4")
    for fit in (ols, lambda X, y: NormalEquations().update(X, y).ols()):
        got, want = fit(X, y), fit(X.astype(float), y)
        assert got.rank == want.rank
        assert_allclose(got.coef, want.coef, atol=1e-5 * np.abs(want.coef).max())


@pytest.mark.parametrize("shape", [(20, 80), (70, 30), (2000, 30)])
@pytest.mark.parametrize(("dtype", "sentinel", "level"), [("f4", 999_999_999, 1.6e9), ("f2", -9999, 273.15)])
def test_a_sentinel_beside_a_column_of_large_values(dtype, sentinel, level, shape):
    X, y = plain(*shape, noise=0.01)
    X = np.c_[X, level + X[:, 0], X[:, :3].sum(axis=1)]
    X[5], y[5] = sentinel, 0
    X = X.astype(dtype)
    assert ols(X, y).mse(X, y) <= (1.01 + 30 / len(X)) * ols(X.astype(float), y).mse(X, y) + 1e-8


@pytest.mark.parametrize("seed", range(10))
def test_sharing_among_several_inexact_copies_does_no_harm(seed):
    X, y = plain(200, 3, seed=seed, noise=0.03)
    X = np.c_[X, X[:, 0] + 273.15, X.sum(axis=1)].astype("f2")
    fit = ols(X, y)
    assert_allclose(fit.mse(X, y), fit.rss / 200, rtol=0.05)


def test_unequal_weights_seldom_make_rounding_pass_for_data():
    rng = np.random.default_rng(0)
    celsius, weights = rng.normal(15, 8, size=(40, 5000, 1)), rng.lognormal(0, 1.5, (40, 5000))
    X, y = np.concatenate([celsius, celsius + 273.15], axis=-1), celsius[..., 0] + rng.normal(size=(40, 5000))
    assert (ols(X.astype("f4"), y, sample_weight=weights).rank == 1).all()


def test_a_constant_is_found_to_the_dtypes_rounding():
    celsius, y = np.random.default_rng(0).normal([[20], [50]], [[5], [1]], size=(2, 600))
    X, want = np.c_[celsius, celsius + 273.15].astype("f4"), ols(celsius, y).rsquared
    grouped = grouped_ols(X, y, np.zeros(600), fit_intercept=False, statistics=True)
    assert_allclose([ols(X, y, fit_intercept=False).rsquared, grouped.rsquared[0]], want, atol=1e-5)


def test_rounding_seldom_passes_for_data():
    X = np.random.default_rng(0).normal(15, 8, size=(500, 60, 1))
    y = X[..., 0] + np.random.default_rng(1).normal(size=(500, 60))
    assert (ols(np.concatenate([X, X + 273.15], axis=-1).astype("f4"), y).rank == 1).all()


@pytest.mark.parametrize("p", [30, 90])
@pytest.mark.parametrize("kind", ["sentinel", "years"])
def test_wide_data_is_passed_through(kind, p):
    X, y = plain(12, p)
    X[3] = 999_999_999 if kind == "sentinel" else X[3]
    X = X.astype("f4") if kind == "sentinel" else (2019 + np.sign(X - X.mean(axis=0))).astype("f2")
    assert_allclose(ols(X, y).predict(X), y, atol=1e-3)


@pytest.mark.parametrize("shape", [(200, 3), (10, 100)])
def test_results_are_rounded_only_if_that_is_harmless(shape):
    X, y = plain(*shape)
    X = X.astype("f4")
    for fit in (ols, ridge):
        assert fit(X, y).coef.dtype == np.float32
        for far in (fit(X, y + 1e7), fit(X + np.float32(1e6), y), fit(X, y * 1e50), fit(X, y * 1e-50)):
            assert far.coef.dtype == far.predict(X).dtype == np.float64


def test_many_fits_are_rounded_only_if_that_is_harmless_to_all():
    X, y = plain(200, 2)
    X, labels = X.astype("f4"), np.arange(200) // 50
    assert grouped_ols(X, y, labels).coef.dtype == np.float32
    assert grouped_ols(X, y + 1e7 * (labels == 2), labels).coef.dtype == np.float64
