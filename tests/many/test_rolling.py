"""`rolling_ols`."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.exact import exact
from support.many import KINDS, assert_fits_rows, options_for, table
from support.problems import plain

from fastlinreg import reference, rolling_ols


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_each_window_equals_ols(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, window = 1200, [3, 30, 64, 65, 130, 400, None, 150.5][seed]
    X, y = table(kind, n, rng, targets=[None, None, 2][seed % 3])
    times = np.cumsum(rng.choice([0, 1, 2, 200], n, p=[0.3, 0.5, 0.197, 0.003])) if seed == 7 else np.arange(n)
    groups = rng.integers(2, size=n) if rng.random() < 0.3 else np.zeros(n)
    options = options_for(X, y, rng)
    fit = rolling_ols(X, y, window, min_periods=1, times=times if seed == 7 else None, groups=groups, **options)
    for end in [0, 1, 2, n - 1, *rng.integers(n, size=25)]:
        rows = np.flatnonzero(groups[: end + 1] == groups[end])
        rows = rows[times[rows] > times[end] - window] if seed == 7 else rows[-(window or n) :]
        assert_fits_rows(fit, end, X, y, rows, **options)


def test_every_window_matches_its_twin():
    X, y = plain(400, 3)
    for window in (5, 70, None):
        fit, (coef, intercept) = rolling_ols(X, y, window), reference.rolling_ols(X, y, window)
        assert_allclose(fit.coef, coef, atol=1e-9)
        assert_allclose(fit.intercept, intercept, atol=1e-9)


@pytest.mark.parametrize("window", [40, 300])
def test_no_drift_after_a_glitch_with_unix_time(window):
    X, y = plain(1500, 2)
    X[:, 1], X[50, 0], y[400] = 1.7e9 + np.arange(1500), 1e9, 1e200
    fit = rolling_ols(X, y, window)
    for end in (49 + window, 50 + window, 399, 400 + window, 1499):
        want = exact(X[end - window + 1 : end + 1], y[end - window + 1 : end + 1])
        assert np.abs((fit.coef[end] - want.coef) * want.x_sd).max() <= 2e-12 * np.abs(want.coef * want.x_sd).max()


@pytest.mark.parametrize("kind", ["plain", "collinear", "dummies"])
@pytest.mark.parametrize("window", [250, 9000, None])
def test_later_rows_change_no_bit_and_tasks_join_up(kind, window):
    X, y = table(kind, 40_000, np.random.default_rng(0), p=2)
    whole, start = rolling_ols(X, y, window), rolling_ols(X[:20_011], y[:20_011], window)
    assert_array_equal(whole.coef[:20_011], start.coef)
    for end in (16_383, 16_384, 32_768, 39_999):
        assert_fits_rows(whole, end, X, y, slice(end + 1 - (window or end + 1), end + 1))


def test_min_periods():
    X, y = plain(30, 2)

    def unfitted(*arguments, **options):
        return np.flatnonzero(np.isnan(rolling_ols(X, y, *arguments, **options).intercept)).tolist()

    assert unfitted(6) == [0, 1, 2, 3, 4]
    assert unfitted(6, min_periods=4) == [0, 1, 2]
    assert unfitted(None) == [0, 1] and unfitted(None, fit_intercept=False) == [0]
    assert unfitted(10**30) == list(range(30))
    assert unfitted(4, groups=np.arange(30) // 20) == [0, 1, 2, 20, 21, 22]
    assert unfitted(3, groups=[None] * 26 + ["a"] * 4, nan_policy="omit") == list(range(28))
    y[10:14] = np.nan
    assert unfitted(6, nan_policy="omit") == [0, 1, 2, 3, 4, 13, 14, 15]
    assert unfitted(6, min_periods=6, nan_policy="omit") == [0, 1, 2, 3, 4, *range(10, 19)]


SPANS = ["36h", "2160min", "1.5D", "1D 11h60min", np.timedelta64(36, "h"), datetime.timedelta(1.5), pd.Timedelta("36h")]


@pytest.mark.parametrize("span", [*SPANS, pd.offsets.Hour(36), pd.DateOffset(days=1, hours=12)])
@pytest.mark.parametrize("form", [np.asarray, pd.Series, list, lambda t: t.tz_localize("Asia/Tokyo")])
def test_spans_of_time_are_those_of_pandas(span, form):
    X, y = plain(60, 1)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.cumsum(np.arange(60) % 4 * 6), "h")
    fit = rolling_ols(X, y, span, times=form(times), min_periods=1)
    assert_array_equal(fit.nobs, pd.Series(y, times).rolling("36h").count())


@pytest.mark.parametrize("span", ["W", "7D", pd.offsets.Day(7), pd.offsets.Week(), 7 * pd.DateOffset()])
def test_a_day_is_24_hours_when_the_clocks_change(span):
    times = pd.date_range("2024-03-20", periods=20, tz="Europe/Paris")
    fit = rolling_ols(*plain(20, 1), span, times=times, min_periods=1)
    assert fit.nobs[6:].tolist() == [7] * 6 + [8] * 7 + [7]
    assert rolling_ols(*plain(20, 1), span, times=times.tz_localize(None), min_periods=1).nobs.max() == 7


@pytest.mark.parametrize(
    "span", ["1M", "3ME", "1h30", "-1D", "", pd.offsets.BDay(), pd.offsets.Week(weekday=4), pd.DateOffset(months=1)]
)
def test_spans_with_no_fixed_length_are_refused(span):
    with pytest.raises((TypeError, ValueError), match=r"fixed length.*number the periods"):
        rolling_ols(*plain(20, 1), span, times=pd.date_range("2024", periods=20))


def test_a_span_finer_than_the_clock():
    X, y = plain(5, 1)
    days = np.datetime64("2024-01-30") + np.arange(5)
    assert rolling_ols(X, y, "25h", times=days, min_periods=1).nobs.tolist() == [1, 2, 2, 2, 2]
    assert rolling_ols(X, y, 2.5, times=np.arange(5), min_periods=1).nobs.tolist() == [1, 2, 3, 3, 3]


def test_the_finest_and_longest_spans():
    X, y = plain(5, 1)
    instants = pd.to_datetime(np.arange(5))
    assert rolling_ols(X, y, "2ns", times=list(instants), min_periods=1).nobs.tolist() == [1, 2, 2, 2, 2]
    for span in ("213504D", datetime.timedelta.max):
        assert rolling_ols(X, y, span, times=instants, min_periods=1).nobs.tolist() == [1, 2, 3, 4, 5]


def test_windows_around_a_long_gap():
    X, y = plain(3000, 2)
    y[700:1500] = np.nan
    fit = rolling_ols(X, y, 600, min_periods=1, nan_policy="omit")
    for end in range(650, 2200, 13):
        assert_fits_rows(fit, end, X, y, slice(end - 599, end + 1), nan_policy="omit")


def test_residuals_predictions_and_scores():
    X, y = plain(50, 2)
    fit = rolling_ols(X, y, 10, residuals=True)
    assert_allclose(fit.predict(X), (X * fit.coef).sum(axis=1) + fit.intercept)
    assert_allclose(fit.residuals, y - fit.predict(X))
    assert_allclose(fit.mse(X, y), np.mean(fit.residuals[9:] ** 2))
    assert_allclose(fit.score(X, y), 1 - fit.mse(X, y) / y[9:].var())
    assert rolling_ols(X.astype("f4"), y, 10).coef.dtype == np.float32


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (0, {}, "1 or more"),
        (2.5, {}, "number of rows"),
        ("5D", {}, "needs times"),
        (5, {"min_periods": 6}, "never reach"),
        (None, {"times": np.arange(20)}, "no effect"),
        (5, {"times": np.arange(20) % 15}, "falls at row 15"),
        (5, {"times": np.arange(19)}, "each of the 20 rows"),
        (5, {"times": np.full(20, np.nan)}, "missing"),
        (5, {"times": [pd.Timestamp(0)] * 19 + [pd.NaT]}, "missing"),
        (0, {"times": np.arange(20)}, "more than zero"),
        (5, {"times": np.arange(20).astype("M8[D]")}, "must be a timedelta"),
        ("5D", {"times": np.arange(20)}, "must be a number"),
        (50, {"sample_weight": np.r_[np.ones(19), np.nan]}, "NaN at row 19"),
    ],
)
def test_refusals(window, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rolling_ols(*plain(20, 2), window, **options)
