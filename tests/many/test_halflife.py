"""`rolling_ols` with weights that decay."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.exact import exact
from support.many import KINDS, assert_fits_rows, options_for, table
from support.problems import plain

from fastlinreg import ols, reference, ridge, rolling_ols


def decay(count, halflife):
    return 0.5 ** (np.arange(count)[::-1] / halflife)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_each_window_equals_weighted_ols(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind), 1])
    n, window, halflife = 900, [None, None, 40, 300, 130.5, None][seed], [8, 200, 25, 6.5, 40, 30][seed]
    X, y = table(kind, n, rng, targets=[None, None, 2][seed % 3])
    times = np.cumsum(rng.choice([0, 1, 2, 90], n, p=[0.3, 0.5, 0.197, 0.003])) if seed > 3 else None
    groups = rng.integers(2, size=n) if rng.random() < 0.3 else np.zeros(n)
    options = options_for(X, y, rng) | {"statistics": seed == 2}
    fit = rolling_ols(X, y, window, halflife=halflife, min_periods=1, times=times, groups=groups, **options)
    for end in [0, 1, 2, n - 1, *rng.integers(n, size=15)]:
        rows = np.flatnonzero(groups[: end + 1] == groups[end])
        ages = np.arange(len(rows))[::-1] if times is None else times[end] - times[rows]
        weights = np.zeros(n)
        weights[rows] = 0.5 ** (ages / halflife) * (ages < (window or np.inf))
        own = options | {"statistics": False, "sample_weight": weights * options.get("sample_weight", 1)}
        assert_fits_rows(fit, end, X, y, rows, **own)


@pytest.mark.parametrize("window", [None, 500])
@pytest.mark.parametrize("kind", ["plain", "walk", "time", "collinear"])
def test_a_long_series_neither_underflows_nor_drifts(kind, window):
    X, y = table(kind, 40_000, np.random.default_rng(0), p=2)
    if kind == "walk":
        X, y = X.cumsum(axis=0), y.cumsum()
    fit = rolling_ols(X, y, window, halflife=4, min_periods=3)
    assert np.isfinite(fit.coef[2:]).all() and fit.nobs[-1] == (window or 40_000)
    assert_array_equal(fit.coef[:20_011], rolling_ols(X[:20_011], y[:20_011], window, halflife=4, min_periods=3).coef)
    for stop in (16_384, 16_385, 32_769, 40_000):
        want = exact(X[stop - 500 : stop], y[stop - 500 : stop], decay(500, 4))
        error = (fit.coef[stop - 1] - want.coef) * want.x_sd
        assert np.abs(error).max() <= 2e-12 * np.abs(want.coef * want.x_sd).max()


def test_a_missing_row_ages_the_past():
    X, y = plain(6000, 2)
    y[100:130] = y[200:5900] = np.nan
    fit = rolling_ols(X, y, None, halflife=5, nan_policy="omit", statistics=True)
    want = ols(X[:135], y[:135], sample_weight=decay(135, 5), nan_policy="omit")
    assert_allclose([*fit.coef[134], fit.rss[134]], [*want.coef, want.rss], rtol=1e-11)
    for name in ("coef", "stderr", "df_resid", "rsquared", "nobs"):
        assert_allclose(getattr(fit, name)[5899], getattr(fit, name)[199], rtol=1e-10, err_msg=name)
    assert_allclose(fit.coef[-1], ols(X[5900:], y[5900:], sample_weight=decay(100, 5)).coef, rtol=1e-11)
    shrunk = rolling_ols(X, y, None, halflife=5, nan_policy="omit", alpha=2.0)
    want = ridge(X[:125], y[:125], 2.0, sample_weight=decay(125, 5), nan_policy="omit")
    assert_allclose(shrunk.coef[124], want.coef, rtol=1e-11)
    assert np.abs(shrunk.coef[5899]).max() < 1e-40


def test_an_overflow_is_forgotten():
    X, y = plain(3000, 2)
    y[50] = 1e200
    fit = rolling_ols(X, y, 200, halflife=20)
    for end in (249, 250, 2999):
        assert_fits_rows(fit, end, X[end - 199 :], y[end - 199 :], slice(200), sample_weight=decay(200, 20))


@pytest.mark.parametrize("window", [None, 150])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "collinear", "units", "exact"])
def test_errors_are_the_sandwich(kind, fit_intercept, window):
    """The truth comes from the matrix that maps y to the fit, with no sums of powers."""
    rng = np.random.default_rng(KINDS.index(kind))
    X, y = table(kind, 400, rng, p=3)
    weights = rng.uniform(0.2, 3, 400) * (rng.random(400) < 0.9)
    options = {"halflife": 12, "sample_weight": weights, "fit_intercept": fit_intercept, "statistics": True}
    fit = rolling_ols(X, y, window, min_periods=1, **options)
    for stop in (12, 151, 400):
        rows = np.flatnonzero(weights[:stop] * (np.arange(stop) >= stop - (window or stop)))
        d, root = decay(stop, 12)[rows], np.sqrt(weights[rows])
        Q, R = np.linalg.qr(np.c_[np.ones((400, int(fit_intercept))), X][rows] * (root * np.sqrt(d))[:, None])
        residual_maker = (np.eye(len(d)) - Q @ Q.T) * np.sqrt(d)
        form = residual_maker.T @ residual_maker
        errors = np.linalg.norm(np.linalg.solve(R, Q.T * np.sqrt(d)), axis=1) * np.sqrt(
            fit.rss[stop - 1] / form.trace()
        )
        assert_allclose(fit.stderr[stop - 1], errors[-3:], rtol=1e-7 if kind == "collinear" else 1e-10)
        assert_allclose(fit.intercept_stderr[stop - 1], errors[0] if fit_intercept else np.nan, rtol=1e-7)
        assert_allclose(fit.df_resid[stop - 1], form.trace() ** 2 / np.square(form).sum(), rtol=1e-7)


def test_errors_beside_dependent_columns_and_in_extreme_units():
    X, y = plain(300, 3)
    want = rolling_ols(X, y, None, halflife=9, statistics=True)
    fit = rolling_ols(np.c_[X[:, 0], np.zeros(300), X] * 1e-150, y * 1e-100, None, halflife=9, statistics=True)
    assert np.isnan(fit.stderr[:, :3]).all()
    assert_allclose(fit.stderr[9:, 3:] * 1e-50, want.stderr[9:, 1:], rtol=1e-9)
    assert_allclose(fit.intercept_stderr[9:] * 1e100, want.intercept_stderr[9:], rtol=1e-9)
    assert_allclose(fit.df_resid[9:], want.df_resid[9:], rtol=1e-9)


def test_no_decay_gives_the_classical_errors():
    X, Y = plain(200, 2, targets=2)
    fit, want = (rolling_ols(X, Y, 30, halflife=halflife, statistics=True) for halflife in (np.inf, None))
    for name in ("coef", "stderr", "intercept_stderr", "df_resid", "pvalues"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize(("halflife", "window"), [(4, None), (8, None), (30, None), (10, 15)])
def test_intervals_cover(halflife, window):
    rng, shape = np.random.default_rng(1), (4000, 120)
    X, weights = rng.normal(size=(shape[0] * shape[1], 2)), rng.uniform(0.2, 5, shape[0] * shape[1])
    y = X @ [1, -2] + 3 + rng.normal(size=len(X)) / np.sqrt(weights)
    y[rng.random(len(y)) < 0.1] = np.nan
    options = {"groups": np.arange(len(y)) // shape[1], "sample_weight": weights, "nan_policy": "omit"}
    fit, ends = rolling_ols(X, y, window, halflife=halflife, statistics=True, **options), slice(119, None, 120)
    errors = np.c_[(fit.coef - [1, -2]) / fit.stderr, (fit.intercept - 3) / fit.intercept_stderr][ends]
    covered = (np.abs(errors) < stats.t.ppf(0.975, fit.df_resid[ends])[:, None]).mean(axis=0)
    assert (np.abs(covered - 0.95) < 0.02).all(), covered


def test_intervals_use_the_effective_freedom():
    fit = rolling_ols(*plain(50, 2), None, halflife=4, statistics=True)
    assert_allclose(fit.conf_int()[-1].T, stats.t.interval(0.95, fit.df_resid[-1], fit.coef[-1], fit.stderr[-1]))
    with pytest.raises(AttributeError, match="statistics=True"):
        _ = rolling_ols(*plain(50, 2), None, halflife=4).df_resid


@pytest.mark.parametrize("window", [None, 25])
def test_the_twin_agrees(window):
    X, y = plain(120, 2)
    fit, (coef, intercept) = (
        rolling_ols(X, y, window, halflife=7, statistics=True),
        reference.rolling_ols(X, y, window, 7),
    )
    assert_allclose(np.c_[fit.coef, fit.intercept], np.c_[coef, intercept], atol=1e-9)
    errors, freedom = reference.decayed_errors(X[-(window or 120) :], y[-(window or 120) :], 7)
    assert_allclose([*fit.stderr[-1], fit.intercept_stderr[-1], fit.df_resid[-1]], [*errors, freedom])


@pytest.mark.parametrize("halflife", ["1D12h", pd.Timedelta("36h"), pd.offsets.Hour(36)])
def test_a_mean_over_time_is_that_of_pandas(halflife):
    rng = np.random.default_rng(0)
    y, times = rng.normal(size=500), pd.to_datetime(1_700_000_000 * 10**9 + np.cumsum(rng.integers(10**14, size=500)))
    fit = rolling_ols(np.empty((500, 0)), y, None, halflife=halflife, times=times)
    assert_allclose(fit.intercept, pd.Series(y).ewm(halflife="36h", times=times).mean(), atol=1e-11)


def test_ages_keep_their_nanoseconds_after_a_century():
    X, y = plain(40, 1)
    times = np.r_[0, 4 * 10**18 + np.arange(39) * 1001].astype("M8[ns]")
    fit = rolling_ols(X, y, None, halflife="10us", times=times)
    assert_allclose(fit.coef[-1], ols(X[1:], y[1:], sample_weight=decay(39, 10_000 / 1001)).coef, rtol=1e-12)


@pytest.mark.parametrize(
    ("halflife", "options", "message"),
    [
        (0, {}, "more than zero"),
        (np.nan, {}, "more than zero"),
        (1e-20, {}, "too short"),
        ("5D", {}, "needs times"),
        ("5D", {"times": np.arange(20)}, "halflife must be a number"),
        (5, {"times": np.arange(20).astype("M8[D]")}, "halflife must be a timedelta"),
        (5, {"times": np.arange(20) % 15}, "falls at row 15"),
    ],
)
def test_refusals(halflife, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rolling_ols(*plain(20, 2), None, halflife=halflife, **options)
