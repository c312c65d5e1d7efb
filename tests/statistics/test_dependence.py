"""Errors that are clustered in several ways, or correlated in time."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.problems import conditioned, plain

from fastlinreg import ols, reference, rolling_ols


def panel(seed=0, firms=30, years=20):
    """x and the errors each have a part for the firm and one for the year. The rows are shuffled."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(rng.permutation(firms * years), years)
    x, z, noise = (
        rng.normal(size=firms)[firm] + rng.normal(size=years)[year] + rng.normal(size=len(firm)) for _ in range(3)
    )
    zone = rng.choice(["east", "north", "west"], len(firm))
    return pd.DataFrame({"firm": firm, "year": year, "x": x, "z": z, "zone": zone, "y": 2 * x + noise})


def whole(fit):
    return fit.cov_params(with_intercept=True)


def test_real_data_agree_with_statsmodels():
    frame = sm.datasets.grunfeld.load_pandas().data
    model, X = sm.OLS(frame.invest, sm.add_constant(frame[["value", "capital"]])), frame[["value", "capital"]]
    year = frame.year.astype(int).to_numpy() - 1935
    want = model.fit(
        cov_type="hac-groupsum", cov_kwds={"time": year, "maxlags": 3, "use_correction": False}, use_t=True
    )
    fit = ols(X, frame.invest, cov_type="HAC", maxlags=3, times=frame.year)
    assert_allclose(whole(fit), want.cov_params(), rtol=1e-9)
    assert "Driscoll-Kraay on 20 times with maxlags 3" in str(fit.summary())
    want = model.fit(cov_type="cluster", cov_kwds={"groups": np.c_[frame.firm.factorize()[0], year]}, use_t=True)
    fit = ols("invest ~ value + capital", frame, cov_type="cluster", groups=["firm", "year"])
    assert "11 and 20 clusters" in str(fit.summary())
    assert_allclose(whole(fit), want.cov_params(), rtol=1e-9)
    assert_allclose(fit.pvalues, want.pvalues[1:], rtol=1e-9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(12, 60), st.integers(0, 9), st.floats(0, 0.99), st.booleans(), st.integers(0, 1000))
def test_any_lags_and_width(count, features, share, weighted, seed):
    rng, lags = np.random.default_rng(seed), int(share * count)
    X, y = rng.normal(size=(count, features)), rng.normal(size=count)
    w = rng.uniform(0.1, 3, count) if weighted else None
    fit = ols(X, y, sample_weight=w, cov_type="HAC", maxlags=lags)
    assert_allclose(whole(fit), reference.covariance(X, y, "HAC", w, maxlags=lags), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("lags", [0, 1, 40])
@pytest.mark.parametrize("condition", [1, 1e3])
def test_windows_reach_across_slices_tasks_and_gaps(lags, condition):
    X, y = conditioned(150_000, 6, condition), plain(150_000)[1]
    y[20_000:60_000] = y[::7] = np.nan
    kept = np.isfinite(y)
    want = reference.covariance(X[kept], y[kept], "HAC", maxlags=lags)
    fit = ols(X, y, cov_type="HAC", maxlags=lags, nan_policy="omit")
    assert_allclose(np.diag(whole(fit)), np.diag(want), rtol=1e-8)


@pytest.mark.parametrize(("count", "lags"), [(4, 1), (100, 4), (1000, 6), (20_000, 12)])
def test_the_usual_number_of_lags(count, lags):
    X, y = plain(count, 1)
    fit = ols(X, y, cov_type="HAC")
    assert (fit.maxlags, ols(X, y).maxlags) == (lags, None)
    assert_array_equal(fit.stderr, ols(X, y, cov_type="HAC", maxlags=lags).stderr)
    assert f"Newey-West with maxlags {lags}" in str(pickle.loads(pickle.dumps(fit)).summary())


@pytest.mark.parametrize(
    "as_times",
    [
        lambda day: day,
        lambda day: (day / 4).tolist(),
        lambda day: np.datetime64("2020-01-01") + day,
        lambda day: pd.Series(pd.to_datetime(day, unit="D", utc=True)).dt.tz_convert("Europe/Oslo"),
        lambda day: pd.Series(pd.PeriodIndex.from_ordinals(day, freq="M")),
        lambda day: pd.Categorical(day, categories=np.arange(200)[::-1]),
        lambda day: pl.Series(day).cast(pl.Date),
    ],
)
def test_times_put_the_rows_in_order(as_times):
    (X, y), order = plain(200), np.random.default_rng(0).permutation(200)
    fit = ols(X[order], y[order], cov_type="HAC", times=as_times(order))
    assert_allclose(fit.pvalues, ols(X, y, cov_type="HAC").pvalues, rtol=1e-9)


def options_for(kind, frame):
    return {
        "rows": {"cov_type": "HAC", "maxlags": 5},
        "times": {"cov_type": "HAC", "maxlags": 2, "times": frame.year},
        "ways": {"cov_type": "cluster", "groups": frame[["firm", "year"]]},
    }[kind]


each_kind = pytest.mark.parametrize("kind", ["rows", "times", "ways"])


@each_kind
def test_categories_weights_and_targets_with_gaps(kind):
    frame = panel(firms=60, years=50)
    Y, w = np.c_[frame.y, (frame.y * frame.z).mask(frame.year == 3)], np.arange(len(frame)) % 4
    fit = ols(frame[["x", "zone"]], Y, sample_weight=w, nan_policy="omit", **options_for(kind, frame))
    for target, got in zip(Y.T, whole(fit), strict=True):
        own = frame[kept := np.isfinite(target) & (w > 0)]
        X = np.c_[own.x, own.zone == "north", own.zone == "west"]
        want = reference.covariance(X, target[kept], sample_weight=w[kept], **options_for(kind, own))
        assert_allclose(got, want, rtol=1e-8)


@each_kind
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + zone", "y ~ x + z | firm"])
def test_dask_gives_the_same(kind, formula):
    frame = panel()
    frame.loc[:100, "y"] = np.nan  # so that a whole partition has no row that counts
    named = {"times": {"times": "year"}, "ways": {"groups": ["firm", "year"]}}.get(kind, {})
    options = options_for(kind, frame) | named | {"nan_policy": "omit"}
    fit, want = ols(formula, dd.from_pandas(frame, 11), **options), ols(formula, frame, **options)
    assert_allclose([fit.stderr, fit.pvalues], [want.stderr, want.pvalues], rtol=1e-8)


@pytest.mark.parametrize("options", [{"times": "year"}, {"groups": ["firm", "year"]}])
def test_a_row_with_no_label_brings_no_level(options):
    frame = panel()
    frame["year"] = frame.year.mask(frame.zone == "east")
    options = options | {"cov_type": "HAC" if "times" in options else "cluster", "nan_policy": "omit"}
    fit, want = (ols("y ~ x * zone", own, **options).to_frame() for own in (frame, frame.dropna()))
    pd.testing.assert_frame_equal(fit, want, rtol=1e-9)


def test_a_row_with_no_group_brings_no_level_to_windows_of_time():
    frame = panel().assign(day=np.arange(600))
    frame["desk"] = np.where(frame.zone == "east", np.nan, 1)
    fit, want = (
        rolling_ols("y ~ x * zone", own, 100, groups="desk", times="day", nan_policy="omit")
        for own in (frame, frame.dropna())
    )
    assert fit.term_names == want.term_names
    assert_allclose(fit.coef[frame.desk.notna()][-1], want.coef[-1], rtol=1e-10)


def test_partitions_shorter_than_the_lags():
    X, y = plain(60)
    fit = ols(da.from_array(X, (3, -1)), y, cov_type="HAC", maxlags=10)
    assert_allclose(whole(fit), reference.covariance(X, y, "HAC", maxlags=10), rtol=1e-9)


@pytest.mark.parametrize("kind", ["rows", "times"])
def test_absorbed_effects_are_dummies(kind):
    frame = panel()
    fit = ols(frame[["x", "z"]], frame.y, absorb=frame.firm, **options_for(kind, frame))
    X = np.c_[frame.x, frame.z, np.eye(30)[frame.firm][:, 1:]]
    assert_allclose(fit.cov_params(), reference.covariance(X, frame.y, **options_for(kind, frame))[1:3, 1:3], rtol=1e-9)


def test_an_effect_nested_in_any_way_costs_no_freedom():
    frame = panel()
    within = frame[["x", "y"]] - frame.groupby("year")[["x", "y"]].transform("mean")
    fit = ols(frame.x, frame.y, absorb=frame.year, **options_for("ways", frame))
    assert_allclose(fit.stderr, ols(within.x, within.y, **options_for("ways", frame)).stderr, rtol=1e-9)


@pytest.mark.parametrize("container", [np.column_stack, list, lambda ways: dict(enumerate(ways)), pl.DataFrame])
def test_three_ways_in_any_container(container):
    frame = panel(firms=60, years=50)
    ways = [frame.firm.to_numpy(), frame.year.to_numpy(), np.arange(len(frame)) % 37]
    fit = ols(frame[["x", "z"]], frame.y, cov_type="cluster", groups=container(ways))
    want = reference.covariance(frame[["x", "z"]], frame.y, "cluster", groups=np.column_stack(ways))
    assert_allclose(whole(fit), want, rtol=1e-9)


def test_a_way_within_another_changes_nothing():
    frame = panel()
    fit = ols(frame.x, frame.y, cov_type="cluster", groups=[frame.firm, frame.firm // 3])
    assert_allclose(fit.pvalues, ols(frame.x, frame.y, cov_type="cluster", groups=frame.firm // 3).pvalues, rtol=1e-9)
    assert "mended" not in str(fit.summary())


def test_a_covariance_that_is_not_positive_is_mended_in_any_units():
    rng = np.random.default_rng(1)
    X, y, groups = rng.normal(size=(60, 6)), rng.normal(size=60), rng.integers(4, size=(60, 2))
    raw = reference.covariance(X, y, "cluster", groups=groups)
    assert np.linalg.eigvalsh(raw)[0] < -1e-4
    fit, units = ols(X, y, cov_type="cluster", groups=groups), 10.0 ** np.arange(6)
    assert np.linalg.eigvalsh(whole(fit))[0] > -1e-15
    assert np.linalg.eigvalsh(whole(fit) - raw)[0] > -1e-15
    assert np.linalg.matrix_rank(whole(fit), 1e-12) == (np.linalg.eigvalsh(raw) > 0).sum()
    assert "mended" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert_allclose(ols(X * units + 5, y, cov_type="cluster", groups=groups).stderr * units, fit.stderr, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"maxlags": 2}, ValueError, 'maxlags has no effect unless cov_type="HAC"'),
        ({"cov_type": "HC1", "times": np.arange(120)}, ValueError, "times has no effect"),
        ({"cov_type": "HAC", "groups": np.arange(120)}, ValueError, "groups has no effect"),
        ({"cov_type": "HAC", "maxlags": -1}, ValueError, "maxlags"),
        ({"cov_type": "HAC", "maxlags": 120}, ValueError, "less than the 120 rows"),
        ({"cov_type": "HAC", "maxlags": 3, "times": np.arange(120) % 3}, ValueError, "the 3 distinct times"),
        ({"cov_type": "HAC", "times": np.zeros(120)}, ValueError, "two times or more"),
        ({"cov_type": "HAC", "times": np.arange(119)}, ValueError, "times must have one label for each"),
        (
            {"cov_type": "HAC", "times": np.r_[np.arange(119), np.nan]},
            ValueError,
            "times has a missing label at row 119",
        ),
        ({"cov_type": "HAC", "times": ["1/9/2020", "1/10/2020"] * 60}, TypeError, "has the text '1/9/2020'"),
        ({"cov_type": "cluster", "groups": [[1, 2]] * 120}, ValueError, "a list of lists"),
        ({"cov_type": "cluster", "groups": np.c_[np.arange(120), np.ones(120)]}, ValueError, "at least two groups"),
        ({"cov_type": "cluster", "groups": np.eye(120)}, ValueError, "120 columns"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        ols(*plain(120), **options)


def persistent(rng, count, rho):
    from scipy.signal import lfilter

    return lfilter([1], [1, -rho], rng.normal(size=count), axis=0)


def newey_west(rng):
    x, noise = persistent(rng, (2000, 2), 0.4).T
    return ols(x, noise, cov_type="HAC")


def driscoll_kraay(rng):
    x, noise = (persistent(rng, (600, 1, 2), 0.3) + rng.normal(size=(600, 4, 2))).reshape(-1, 2).T
    return ols(x, noise, cov_type="HAC", times=np.arange(600).repeat(4))


def two_ways(rng):
    x, noise = (
        (rng.normal(size=(50, 1, 2)) + rng.normal(size=(1, 50, 2)) + rng.normal(size=(50, 50, 2))).reshape(-1, 2).T
    )
    return ols(x, noise, cov_type="cluster", groups=np.divmod(np.arange(2500), 50))


@pytest.mark.parametrize("draw", [newey_west, driscoll_kraay, two_ways])
def test_intervals_cover(draw):
    rng = np.random.default_rng(0)
    assert 0.93 <= np.mean([draw(rng).pvalues[0] > 0.05 for _ in range(2000)]) <= 0.97
