"""Under nan_policy="omit", each target is fitted as if it were alone."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support.problems import plain

from fastlinreg import NormalEquations, grouped_ols, lasso, ols, ridge, rolling_ols

OMIT = {"nan_policy": "omit"}
LABELS = np.arange(200) % 8


def with_gaps(n=200, p=3):
    """Targets 1 and 3 share their gaps, 4 has none, and 5 has nothing else."""
    X, Y = plain(n, p, targets=6)
    gaps = np.random.default_rng(0).random(Y.shape) < 0.1
    gaps[:, 3], gaps[:, 4], gaps[:, 5] = gaps[:, 1], False, True
    X[5, 0], Y[gaps] = np.nan, np.nan
    return X, Y


def streamed(X, Y):
    equations = NormalEquations()
    for rows in np.split(np.arange(len(X)), [1, 3, 90]):
        equations = pickle.loads(pickle.dumps(equations + NormalEquations().update(X[rows], Y[rows], **OMIT)))
    return equations


def lazily(*arrays):
    return (da.from_array(array, (70, *array.shape[1:])) for array in arrays)


STATISTICS = ["stderr", "pvalues", "intercept_stderr", "df_resid", "rsquared_adj", "f_pvalue", "aic", "bic", "rank"]
ROUTES = {
    "ols": (lambda X, Y: ols(X, Y, sample_weight=LABELS, **OMIT), STATISTICS),
    "origin": (lambda X, Y: ols(pd.DataFrame(X), Y, fit_intercept=False, use_t=False, **OMIT), ["pvalues", "rsquared"]),
    "HC3": (lambda X, Y: ols(X, Y, cov_type="HC3", **OMIT), STATISTICS),
    "cluster": (lambda X, Y: ols(X, Y, cov_type="cluster", groups=LABELS, **OMIT), STATISTICS),
    "ridge": (lambda X, Y: ridge(X, Y, 5.0, **OMIT), ["rss"]),
    "cg": (lambda X, Y: ridge(sparse.csr_array(X), Y, solver="cg", **OMIT), ["rss"]),
    "lasso": (lambda X, Y: lasso(X, Y, 0.1, **OMIT), []),
    "stream": (lambda X, Y: streamed(X, Y).ols(), STATISTICS),
    "streamed lasso": (lambda X, Y: streamed(X, Y).lasso(0.1), []),
    "dask": (lambda X, Y: ols(*lazily(X, Y), cov_type="cluster", groups=LABELS, **OMIT), STATISTICS),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_target_keeps_its_rows(route):
    (X, Y), (make, names) = with_gaps(), ROUTES[route]
    fit = pickle.loads(pickle.dumps(make(X, Y)))
    for target in range(5):
        want = make(X, Y[:, target])
        for name in ["coef", "intercept", "nobs", *names]:
            assert_allclose(getattr(fit, name)[target], getattr(want, name), rtol=1e-8, err_msg=name)
    assert fit.nobs[5] == 0 and np.isnan(fit.coef[5]).all() and repr(fit)


def test_the_joined_fit_predicts_scores_and_summarises():
    X, Y = with_gaps()
    fit, alone, new = ols(X, Y, **OMIT), ols(X, Y[:, 2], **OMIT), plain(9, 3, targets=6)
    assert_allclose(fit.prediction_interval(new[0])[:, 2], alone.prediction_interval(new[0]))
    assert_allclose(fit.cov_params(with_intercept=True)[2], alone.cov_params(with_intercept=True))
    assert_allclose(fit.conf_int()[2], alone.conf_int())
    assert_allclose(fit.score(*new)[[2, 5]], [alone.score(new[0], new[1][:, 2]), np.nan])
    assert str(alone.summary()).replace("Least squares", "target 2") in str(fit.summary())
    assert "No row is left" in str(fit.summary())


def test_each_target_keeps_its_penalty_and_start():
    (X, Y), alphas = with_gaps(), np.arange(1.0, 7)
    fit = ridge(X, Y, alphas, **OMIT)
    assert_allclose(fit.coef[3], ridge(X, Y[:, 3], 4.0, **OMIT).coef)
    assert_allclose(fit.alpha, alphas)
    assert_allclose(lasso(X, Y, 0.1, coef_init=np.ones((6, 3)), **OMIT).coef, lasso(X, Y, 0.1, **OMIT).coef)


@pytest.mark.parametrize("shape", [(20_000, 40), (30, 100)])
@pytest.mark.parametrize("alpha", [0.0, 3.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_large_and_wide_data(shape, alpha, fit_intercept):
    X, Y = with_gaps(*shape)
    X[np.isnan(Y[:, 0]).argmax(), 1] = 1e9  # only the other targets see this outlier
    weights = np.linspace(0, 2, len(X))
    fit = ridge(X, Y, alpha, sample_weight=weights, fit_intercept=fit_intercept, **OMIT)
    for target in range(5):
        kept = ~np.isnan(np.c_[X, Y[:, target]]).any(axis=1)
        want = ridge(X[kept], Y[kept, target], alpha, sample_weight=weights[kept], fit_intercept=fit_intercept)
        assert_allclose(fit.coef[target], want.coef, atol=1e-11)
        assert_allclose([fit.rss[target], fit.nobs[target]], [want.rss, want.nobs], rtol=1e-11)


MANY = {
    "stack": lambda X, Y, alpha, **options: ridge(
        X.reshape(4, 50, 3), Y.reshape(4, 50, *Y.shape[1:]), alpha, **options
    ),
    "groups": lambda X, Y, alpha, **options: grouped_ols(X, Y, LABELS, alpha=alpha, residuals=True, **options),
    "windows": lambda X, Y, alpha, **options: rolling_ols(X, Y, 30, alpha=alpha, residuals=True, **options),
}


@pytest.mark.parametrize("alphas", [np.zeros(6), np.arange(6.0)])
@pytest.mark.parametrize("route", MANY)
def test_many_fits(route, alphas):
    X, Y = with_gaps()
    fit = MANY[route](X, Y, alphas, statistics=True, **OMIT)
    names = ["coef", "nobs", "rank", "rsquared", *["pvalues"] * (not alphas.any()), *["residuals"] * (route != "stack")]
    for target in range(5):
        want = MANY[route](X, Y[:, target], alphas[target], statistics=True, **OMIT)
        for name in names:
            assert_allclose(getattr(fit, name)[:, target], getattr(want, name), rtol=1e-8, atol=1e-12, err_msg=name)
    assert not fit.nobs[:, 5].any()
    X, Y = plain(200, 3, targets=6)
    options = {"groups": LABELS} if route == "groups" else {}
    X, Y = (X.reshape(4, 50, 3), Y.reshape(4, 50, 6)) if route == "stack" else (X, Y)
    assert_allclose(fit.score(X, Y, **options)[..., 4], want.score(X, Y[..., 4], **options))


def test_a_stream_has_means_for_each_target():
    X, Y = with_gaps()
    equations, kept = streamed(X, Y), ~np.isnan(np.c_[X, Y[:, 2]]).any(axis=1)
    assert equations.nobs[2] == kept.sum()
    assert_allclose([*equations.x_means[2], equations.y_means[2]], np.c_[X, Y[:, 2]][kept].mean(axis=0))


def test_targets_with_the_same_gaps_share_one_count():
    X, Y = with_gaps()
    assert ols(X, Y[:, [1, 3]], **OMIT).nobs == ols(X, Y[:, 1], **OMIT).nobs
