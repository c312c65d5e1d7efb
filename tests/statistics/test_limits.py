"""What the data cannot support is NaN, with the reason in the summary."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from support.problems import dummies, plain

from fastlinreg import LinearRegression, NormalEquations, grouped_ols, jit, lasso, ols, ridge, rolling_ols, sgd

ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster"]


def fitted(X, y, cov_type, **options):
    return ols(X, y, cov_type=cov_type, groups=np.arange(len(y)) % 17 if cov_type == "cluster" else None, **options)


def test_a_clustered_test_keeps_its_size_with_few_clusters():
    rng, groups = np.random.default_rng(0), np.arange(120) % 6
    shared = rng.normal(size=(600, 2, 6))[..., groups] / 3
    fits = [ols(x, y, cov_type="cluster", groups=groups) for x, y in shared + rng.normal(size=shared.shape)]
    assert np.mean([fit.pvalues[0] < 0.05 for fit in fits]) < 0.085
    assert_allclose(fits[0].pvalues, 2 * stats.t(5).sf(abs(fits[0].tvalues)))
    assert "6 clusters" in str(fits[0].summary())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", ROBUST)
def test_an_error_that_rests_on_a_row_of_leverage_one(cov_type, weighted):
    X, y = plain(300, 2)
    weights, alone = np.linspace(1, 3, 300) if weighted else None, np.arange(300) == 41
    fit = fitted(np.c_[X, alone], y, cov_type, sample_weight=weights)
    assert np.isfinite([*fit.stderr[:2], fit.intercept_stderr]).all()
    assert np.isnan([fit.stderr[2], fit.pvalues[2], fit.fvalue, *fit.cov_params()[2]]).all()
    assert np.isnan(fit.confidence_interval([[0, 0, 0], [0, 0, 1]])[:, 0]).tolist() == [False, True]
    assert "leverage 1, which has no residual, so with no robust error: x2\n" in str(fit.summary())
    assert np.isfinite(ols(np.c_[X, alone], y).stderr).all()


def test_a_variance_that_too_few_clusters_leave_as_rounding():
    groups, y = np.arange(200) % 2, plain(200)[1]
    fit = ols(groups, y, cov_type="cluster", groups=groups)
    assert np.isnan([*fit.stderr, fit.intercept_stderr, fit.fvalue]).all()
    assert "too few clusters): intercept, x0" in str(fit.summary())
    fit = ols(*plain(200, 4), cov_type="cluster", groups=np.arange(200) % 4)
    assert np.isfinite(fit.stderr).all() and np.isnan(fit.f_pvalue)
    assert "no F test" in str(fit.summary())


@pytest.mark.parametrize("level", [0, 1e6])
@pytest.mark.parametrize("slopes", [[1, 1, 0], [0.1, -0.7, 0]])
def test_a_perfect_fit(slopes, level):
    X = np.random.default_rng(0).integers(0, 50, size=(300, 3)) + level
    y, noise = X @ slopes, plain(300)[1]
    stream = NormalEquations().update(X[:100], y[:100]).update(X[100:], y[100:])
    for fit in [*(fitted(X, y, cov_type) for cov_type in ["nonrobust", *ROBUST]), stream.ols()]:
        assert np.isnan([*fit.pvalues, fit.intercept_stderr, fit.f_pvalue]).all()
        assert "perfect" in str(fit.summary())
    both = np.c_[y, y + 1e-6 * noise]
    for errors in (
        ols(X, both).stderr,
        ols(X[None], both[None], statistics=True).stderr[0],
        grouped_ols(X, both, np.zeros(300), statistics=True).stderr[0],
        rolling_ols(X, both, 200, statistics=True).stderr[-1],
    ):
        assert np.isnan(errors[0]).all() and np.isfinite(errors[1]).all()


@pytest.mark.parametrize(("value", "fit_intercept"), [(0, True), (3.3, True), (0, False)])
def test_no_interval_where_a_constant_column_changes(value, fit_intercept):
    X, y = plain(p=2)
    fit = ols(np.c_[X, np.full(len(X), value)], y, fit_intercept=fit_intercept)
    for interval in (fit.confidence_interval, fit.prediction_interval):
        assert np.isnan(interval([[1, 1, value], [1, 1, value + 0.01]])[:, 0]).tolist() == [False, True]


def test_a_prediction_interval_ignores_the_scale_of_the_weights():
    X, y = plain()
    weights = np.linspace(0.5, 1.5, len(X))
    want = sm.WLS(y, sm.add_constant(X), weights).fit().get_prediction(sm.add_constant(X), weights=1).conf_int(obs=True)
    for scale in (1e-9, 1, 1e9):
        assert_allclose(ols(X, y, sample_weight=weights * scale).prediction_interval(X), want)


def with_constant(kind, n=150):
    X, y = plain(n, 2, noise=9)
    shares = np.random.default_rng(0).dirichlet([1, 2, 3], n)
    own = {"ones": np.ones(n), "sevens": np.full(n, 7.1), "dummies": dummies(n, 4), "shares": shares}
    X = np.c_[X, 1.7e9 + np.arange(n), np.ones(n)] if kind == "time" else np.c_[own[kind], X]
    return X, y + 40, np.delete(X, -1 if kind == "time" else 0, axis=1)


CONSTANTS = ["ones", "sevens", "dummies", "shares", "time"]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("kind", CONSTANTS)
def test_a_constant_in_the_span_counts_as_an_intercept(kind, cov_type):
    X, y, rest = with_constant(kind)
    weights = np.linspace(1, 2, len(y))
    fit = fitted(X, y, cov_type, fit_intercept=False, sample_weight=weights)
    want = fitted(rest, y, cov_type, sample_weight=weights)
    for name in ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "df_resid", "aic"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-5 if kind == "time" else 1e-9, err_msg=name)
    assert fit.has_constant and "Uncentred" not in str(fit.summary())


@pytest.mark.parametrize("kind", CONSTANTS)
def test_the_constant_is_found_on_every_route(kind):
    X, y, rest = with_constant(kind)
    options, want = {"fit_intercept": False, "statistics": True}, ols(rest, y).rsquared
    found = [
        NormalEquations().update(X[:9], y[:9]).update(X[9:], y[9:]).ols(fit_intercept=False).rsquared,
        LinearRegression(fit_intercept=False).fit(X[:99], y[:99]).partial_fit(X[99:], y[99:]).fit_.rsquared,
        ols(X[None], y[None], **options).rsquared[0],
        ridge(X[None], y[None], 1e-30, **options).rsquared[0],
        grouped_ols(X, y, np.zeros(len(y)), **options).rsquared[0],
        rolling_ols(X, y, None, **options).rsquared[-1],
    ]
    assert_allclose(found, want, rtol=1e-6)


@pytest.mark.parametrize("level", [0, 1e4, 1e8])
def test_an_uncentred_r2_is_labelled(level):
    X, y = plain(150, 1)
    fit = ols(X + level, y + 40, fit_intercept=False)
    many = grouped_ols(X + level, y + 40, np.zeros(150), fit_intercept=False, statistics=True)
    assert_allclose([fit.rsquared, many.rsquared[0]], 1 - fit.rss / np.square(y + 40).sum())
    assert not fit.has_constant and not many.has_constant[0]
    assert "Uncentred R²" in str(fit.summary())


@pytest.mark.parametrize("cov_type", ["nonrobust", *ROBUST])
@pytest.mark.parametrize("X", [np.empty((120, 0)), np.empty((120, 0), "f4"), pd.DataFrame(index=range(120))])
def test_no_columns_fit_the_mean(X, cov_type):
    y = plain()[1]
    fit, groups = fitted(X, y, cov_type), {"groups": np.arange(120) % 17} if cov_type == "cluster" else None
    want = sm.OLS(y, np.ones(120)).fit(cov_type=cov_type, cov_kwds=groups, use_t=True)
    assert_allclose([fit.intercept, fit.intercept_stderr, fit.aic], [*want.params, *want.bse, want.aic], rtol=1e-6)
    assert_allclose([fit.rsquared, fit.score(X, y)], 0, atol=1e-12)
    assert_allclose(fit.confidence_interval(X)[0], want.conf_int()[0], rtol=1e-6)
    assert fit.coef.shape == fit.stderr.shape == (0,) and "intercept" in str(fit.summary())


def test_no_columns_on_every_route():
    X, y = np.empty((120, 0)), plain()[1]
    stack = ols(X[None], y[None], statistics=True)
    means = [
        ridge(X, y, solver="cg").intercept,
        lasso(X, y).predict(X)[0],
        jit.ols(X, y)[1],
        NormalEquations().update(X[:5], y[:5]).update(X[5:], y[5:]).ols().intercept,
        stack.predict(X)[0, 0],
        grouped_ols(X, y, np.zeros(120)).predict(X, np.zeros(120))[0],
        rolling_ols(X, y, None).intercept[-1],
    ]
    assert_allclose(means, y.mean())
    assert_allclose(sgd(X, y, random_state=0).intercept, y.mean(), rtol=1e-2)
    assert_allclose(stack.intercept_stderr, stats.sem(y))
    assert_allclose(ols(X, y, fit_intercept=False).rss, y @ y)


def test_control_characters_in_names_are_spelled_out():
    X, y = plain(p=3)
    text = str(ols(pd.DataFrame(X, columns=["a\x1b[2Jb", "two\nlines\u202e", "größe m²"]), y).summary())
    assert "\na\\x1b[2Jb " in text and "\ntwo\\nlines\\u202e " in text and "\ngröße m² " in text
