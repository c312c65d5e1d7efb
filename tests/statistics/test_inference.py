"""Standard errors and the rest, against statsmodels, the reference and exact arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.exact import exact
from support.problems import conditioned, dummies, plain

from fastlinreg import LinearRegression, ols, reference

COVARIANCES = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
LAGS = {"maxlags": 3}
each_covariance = pytest.mark.parametrize("cov_type", COVARIANCES)


def fitted(X, y, cov_type, groups=None, **options):
    groups = np.arange(len(y)) % 17 if groups is None else groups
    return ols(X, y, cov_type=cov_type, **{"cluster": {"groups": groups}, "HAC": LAGS}.get(cov_type, {}), **options)


@each_covariance
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("use_t", [True, False])
def test_agrees_with_statsmodels(cov_type, weighted, fit_intercept, use_t):
    X, y = plain(150, noise=6)
    w, A = np.linspace(0.2, 3, 150) if weighted else np.ones(150), sm.add_constant(X) if fit_intercept else X
    fit = fitted(X, y, cov_type, sample_weight=w if weighted else None, fit_intercept=fit_intercept, use_t=use_t)
    keywords = {"groups": np.arange(150) % 17} if cov_type == "cluster" else LAGS if cov_type == "HAC" else None
    want = sm.WLS(y, A, w).fit(cov_type=cov_type, cov_kwds=keywords, use_t=use_t)
    for ours, intercepts, theirs in [
        (fit.stderr, fit.intercept_stderr, want.bse),
        (fit.tvalues, fit.intercept_tvalue, want.tvalues),
        (fit.pvalues, fit.intercept_pvalue, want.pvalues),
        (fit.conf_int(0.1), fit.intercept_conf_int(0.1), want.conf_int(0.1)),
    ]:
        assert_allclose([intercepts, *ours][not fit_intercept :], theirs, rtol=1e-9)
    assert_allclose(fit.cov_params(with_intercept=fit_intercept), want.cov_params(), rtol=1e-9)
    for name in ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic", "df_resid"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-9, err_msg=name)
    assert_allclose([fit.sigma**2, fit.noise_variance], [want.scale, want.ssr / 150])
    prediction = want.get_prediction(A[:7], weights=w[:7])
    prediction.dist_args = [16] if cov_type == "cluster" and use_t else prediction.dist_args
    assert_allclose(fit.confidence_interval(X[:7]), prediction.conf_int(), rtol=1e-9)
    assert_allclose(fit.prediction_interval(X[:7], sample_weight=w[:7]), prediction.conf_int(obs=True), rtol=1e-9)


@each_covariance
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_many_rows_and_targets(cov_type, container):
    X, y = plain(90_000, 12, targets=2)
    fit = fitted(container(X), y, cov_type)
    lags = LAGS if cov_type == "HAC" else {}
    want = [reference.covariance(X, target, cov_type, groups=np.arange(len(y)) % 17, **lags) for target in y.T]
    assert_allclose(fit.cov_params(with_intercept=True), want, rtol=1e-7, atol=1e-15)
    assert fit.conf_int().shape == (2, 12, 2)
    assert fit.prediction_interval(X[:3], sample_weight=2).shape == (3, 2, 2)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)
    assert "target 1" in str(fit.summary())


@each_covariance
def test_rows_that_do_not_count(cov_type):
    X, y = plain()
    groups, weights = np.arange(120) // 6, np.r_[np.zeros(12), np.linspace(1, 2, 108)]
    want = fitted(X[12:], y[12:], cov_type, groups[12:], sample_weight=weights[12:])
    X[:12], y[:12] = 1e300, -1e300
    by_weight = fitted(X, y, cov_type, groups, sample_weight=weights)
    X[:12, 0] = np.nan
    omitted = fitted(X, y, cov_type, groups, sample_weight=np.r_[np.ones(12), weights[12:]], nan_policy="omit")
    for fit in (by_weight, omitted):
        assert_allclose([*fit.stderr, fit.llf, fit.f_pvalue], [*want.stderr, want.llf, want.f_pvalue], rtol=1e-9)


@each_covariance
@pytest.mark.parametrize(("shift", "x_unit", "y_unit"), [(2.0**30, 1, 1), (0, 1e-200, 1), (0, 1e100, 1e200)])
def test_huge_means_and_extreme_units(cov_type, shift, x_unit, y_unit):
    X, y = plain()
    X = np.round(X * 1024) / 1024
    moved = fitted((X + shift) * x_unit, y * y_unit, cov_type)
    assert_allclose(moved.stderr * x_unit / y_unit, fitted(X, y, cov_type).stderr, rtol=1e-6 if shift else 1e-11)


def test_ill_conditioned_errors():
    X, y = conditioned(100, 5, 1e7), plain(100)[1]
    want = exact(X, y)
    assert_allclose(ols(X, y).stderr, np.sqrt(want.inverse_diagonal * want.rss / 94), rtol=1e-8)


@each_covariance
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_what_the_data_cannot_identify_is_nan_and_explained(cov_type, dtype):
    numbers, y = plain(120, 2)
    X = np.c_[numbers, dummies(120, 3), np.full(120, 2.0)].astype(dtype)
    fit, reduced = fitted(X, y, cov_type), fitted(X[:, :4], y, cov_type)
    assert_allclose(fit.stderr, [*reduced.stderr[:2], *[np.nan] * 4], rtol=1e-5)
    assert np.isnan(fit.intercept_stderr)
    assert_allclose(fit.confidence_interval(X[:9]), reduced.confidence_interval(X[:9, :4]), rtol=1e-5)
    assert np.isnan(fit.confidence_interval([[0, 0, 1, 1, 0, 2]])).all()
    assert "held at zero: x5" in str(fit.summary())
    assert "shown): intercept, x2, x3, x4" in str(fit.summary())


@each_covariance
@pytest.mark.parametrize("p", [9, 30, 100])
def test_no_degree_of_freedom(cov_type, p):
    X, y = plain(10, p)
    fit = fitted(X, y, cov_type)
    assert np.isnan([*fit.stderr, *fit.pvalues, fit.fvalue, *fit.prediction_interval(X[:1])[0]]).all()
    assert "too few rows" in str(fit.summary())


def test_the_summary_keeps_names_as_text():
    X, y = plain(p=2)
    summary = LinearRegression().fit(pd.DataFrame(X, columns=["<script>", "a&b"]), y).fit_.summary()
    assert f"{ols(X, y).stderr[0]:.4g}" in next(
        line for line in str(summary).splitlines() if line.startswith("<script>")
    )
    assert "<script>" not in summary._repr_html_()
    assert "<th>&lt;script&gt;</th>" in summary._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "needs groups"),
        ({"cov_type": "cluster", "groups": np.zeros(120)}, "at least two groups"),
        ({"cov_type": "cluster", "groups": [None, "a"] * 60}, "missing label"),
        ({"groups": np.arange(120)}, "no effect"),
        ({"cov_type": "HC1", "solver": "cg"}, "direct solve"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ols(*plain(), **options)
