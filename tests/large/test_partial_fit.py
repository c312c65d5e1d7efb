"""partial_fit ends where fit on all the rows would."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.exact import assert_exact, exact
from support.problems import conditioned, dummies, plain

from fastlinreg import LinearRegression, NormalEquations, Ridge

each_kind = pytest.mark.parametrize("kind", [LinearRegression, Ridge])
MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    LinearRegression(tol=0.9),
    Ridge(30.0),
    Ridge(0.0, fit_intercept=False),
    Ridge(positive=True),
]


def assert_same_model(got, want, tolerance=1e-10):
    for name in ("coef_", "intercept_", "rank_", "singular_", "n_iter_", "n_features_in_"):
        assert hasattr(got, name) == hasattr(want, name)
        if hasattr(want, name):
            assert_allclose(getattr(got, name), getattr(want, name), tolerance, tolerance, strict=True)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("targets", [None, 1, 2])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_each_step_equals_fit_on_the_rows_so_far(model, targets, dtype):
    X, y = plain(600, targets=targets)
    X, weights, streamed = X.astype(dtype), 1 + np.arange(600) % 3, clone(model)
    for start, stop in [(0, 20), (20, 21), (21, 21), (21, 600)]:
        streamed.partial_fit(X[start:stop], y[start:stop], weights[start:stop])
        want = clone(model).fit(X[:stop], y[:stop], weights[:stop])
        assert_same_model(streamed, want, 1e-10 if dtype == np.float64 else 1e-6)


def hard(case, n):
    X, y = plain(n, 3)
    if case == "dummies":
        X = np.column_stack([X, dummies(n, 3), np.ones(n)])
    if case == "near-exact":
        y = X.sum(axis=1) + 1 + 1e-5 * y
    return X * [1e6, 1, 1e-3] if case == "units" else X, y


@each_kind
@pytest.mark.parametrize("case", ["plain", "dummies", "near-exact", "units"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_it_goes_on_from_fit(kind, case, fit_intercept, container):
    X, y = hard(case, 200)
    weights = 1e-3 + np.arange(200) % 4
    model = kind(fit_intercept=fit_intercept).fit(container(X[:150]), y[:150], weights[:150])
    model.coef_[:] = 0  # what a user does to the result is not data
    model.partial_fit(X[150:], y[150:], weights[150:])
    want = exact(X, y, weights, float(kind is Ridge), fit_intercept)
    assert model.fit_.nobs == 200
    assert_exact(model.fit_, want, 1e-9 if case == "near-exact" else 1e-10)


def test_ridge_carries_its_refined_answer_on():
    X = conditioned(100, 3, 300)
    y = X @ [1, 2, 3] + 1 + 1e-9 * plain(100)[1]
    model = Ridge([1e-9, 1e-8]).fit(X[:99], np.c_[y, -y][:99]).partial_fit(X[99:], np.c_[y, -y][99:])
    want = [exact(X, y, alpha=1e-9), exact(X, -y, alpha=1e-8)]
    assert_allclose(model.coef_, [each.coef for each in want], rtol=1e-13)
    assert_allclose(model.fit_.rss, [each.rss for each in want], rtol=1e-6)


def test_the_statistics_go_on_from_fit_in_any_units():
    X, y = plain(200, targets=2)
    X, weights = X * [1e200, 1, 1e-200, 1], np.geomspace(1e-80, 1e-78, 200)
    fit = LinearRegression().fit(X[:90], y[:90], weights[:90]).partial_fit(X[90:], y[90:], weights[90:]).fit_
    want = LinearRegression().fit(X, y, weights).fit_
    for name in ("coef", "stderr", "llf"):
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-10)


@pytest.mark.parametrize(
    "model, X, reason",
    [
        (LinearRegression(), plain(20, 90)[0], "more columns than rows"),
        (LinearRegression(), plain(20)[0] + 1e9, "mean is so large"),
        (Ridge(), plain(20, 90)[0], "holds no summary"),
        (Ridge(positive=True), plain(20)[0], "holds no summary"),
        (Ridge(), plain(20)[0] * 1e200, "holds no summary"),
        (Ridge(1e-12), conditioned(20, 4, 1e5), "ill-conditioned"),
    ],
)
def test_a_fit_that_kept_too_little_is_never_restarted(model, X, reason):
    y = plain(20)[1]
    before = model.fit(X, y).coef_
    with pytest.raises(ValueError, match=f"cannot go on.*{reason}"):
        model.partial_fit(X, y)
    assert model.coef_ is before


def test_parameters_that_the_fits_summary_cannot_serve():
    X, y = hard("dummies", 100)
    with pytest.raises(ValueError, match="kept no means"):
        LinearRegression(fit_intercept=False).fit(X, y).set_params(fit_intercept=True).partial_fit(X, y)
    with pytest.raises(ValueError, match=r"alpha of 2\.0 or more"):
        Ridge(2.0).fit(X, y).partial_fit(X, y).set_params(alpha=0.0).partial_fit(X, y)
    with pytest.raises(ValueError, match="Number of targets"):
        Ridge([1.0, 2.0]).partial_fit(X, y)
    with pytest.raises(ValueError, match="pickled"):
        pickle.loads(pickle.dumps(Ridge().fit(X, y))).partial_fit(X, y)
    by_hand = Ridge()
    by_hand.coef_ = np.ones(X.shape[1])
    with pytest.raises(ValueError, match="by hand"):
        by_hand.partial_fit(X, y)


@each_kind
def test_the_solve_waits_and_runs_once(kind, monkeypatch):
    X, y = plain()
    calls, solve = [], kind._solve
    monkeypatch.setattr(kind, "_solve", lambda self, rows: calls.append(rows.length()) or solve(self, rows))
    model = kind().partial_fit(X, y).partial_fit(X, y)
    assert not calls
    model.predict(X), model.coef_, model.score(X, y), model.fit_
    assert calls == [240]


def test_set_params_takes_effect_at_the_next_call():
    X, y = plain()
    model = Ridge(1.0).partial_fit(X, y).set_params(alpha=500.0)
    assert_exact(model.fit_, exact(X, y, alpha=1.0))
    assert_exact(model.partial_fit(X[:0], y[:0]).fit_, exact(X, y, alpha=500.0))


@each_kind
def test_fit_and_clone_start_again(kind):
    X, y = plain()
    model = kind().partial_fit(X[:, :2], -y)
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    assert_same_model(model.fit(X[:60], y[:60]).partial_fit(X[60:], y[60:]), kind().fit(X, y))


@each_kind
def test_a_refused_chunk_and_a_pickle_lose_nothing(kind):
    X, y = plain()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = kind().partial_fit(frame[:60], y[:60])
    for bad in [(frame * np.nan, y), (frame[list("dcba")], y), (frame, np.c_[y, y]), (frame, None)]:
        with pytest.raises(ValueError):
            model.partial_fit(*bad)
    model = pickle.loads(pickle.dumps(model)).partial_fit(frame[60:], y[60:])
    assert_same_model(model, kind().fit(frame, y))
    assert model.fit_.feature_names == tuple(model.feature_names_in_) == tuple("abcd")


def test_threads_that_feed_one_stream_lose_no_chunk():
    X, y = plain(2000)
    model, equations, interval = Ridge(), NormalEquations(), sys.getswitchinterval()

    def feed(row):
        equations.update(X[row : row + 1], y[row : row + 1])
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        return row % 50 or model.coef_

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(feed, range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert model.fit_.nobs == equations.nobs == 2000
    assert_exact(model.fit_, exact(X, y, alpha=1.0))


def test_no_rows_yet():
    X, y = plain()
    with pytest.raises(NotFittedError):
        LinearRegression().partial_fit(X, y, 0).predict(X)


@each_kind
def test_targets_must_keep_their_order_after_fit(kind):
    X, y = plain(targets=2)
    targets = pd.DataFrame(y, columns=["u", "v"])
    with pytest.raises(ValueError, match="Column 0 of y is 'v'"):
        kind().fit(X, targets).partial_fit(X, targets[["v", "u"]])
    assert kind().fit(X, targets).fit(X, y).partial_fit(X, targets[["v", "u"]]).fit_.nobs == 2 * len(X)


def test_the_deferred_solve_has_its_own_alphas():
    X, y = plain(targets=2)
    alphas = np.array([1.0, 2.0])
    model, want = Ridge(alphas).partial_fit(X, y), Ridge(alphas.copy()).fit(X, y)
    alphas *= 1000
    assert_allclose(model.coef_, want.coef_)


def test_a_model_with_no_rows_yet_has_no_coefficients():
    X, y = plain()
    assert not hasattr(LinearRegression().partial_fit(X[:0], y[:0]), "coef_")


@pytest.mark.parametrize("noise", [1e-7, 1e-10, 1e-12])
def test_standard_errors_after_fit_on_nearly_exact_data(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)) + 30 * rng.normal(size=(3000, 1))
    y = X @ rng.normal(size=6) + noise * rng.normal(size=3000)
    resumed = LinearRegression().fit(X[:2000], y[:2000]).partial_fit(X[2000:], y[2000:])
    assert_allclose(resumed.fit_.stderr, LinearRegression().fit(X, y).fit_.stderr, rtol=2e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("case", ["plain", "repeated row", "low rank", "huge means", "constant"])
def test_a_wide_stream_equals_the_fit_in_memory(case, fit_intercept):
    X, y = plain(14, 150, targets=2)
    X[5] = X[4] if case == "repeated row" else X[5]
    X = X[:, :5] @ X[:5] if case == "low rank" else X + 1e4 * (case == "huge means")
    X[:, 9] = 0.1 if case == "constant" else X[:, 9]
    options, weights = {"fit_intercept": fit_intercept}, np.arange(1.0, 15)
    got = LinearRegression(**options).partial_fit(X[:6], y[:6], weights[:6]).partial_fit(X[6:], y[6:], weights[6:])
    want = LinearRegression(**options).fit(X, y, weights)
    assert got.rank_ == want.rank_
    for name in ("coef_", "intercept_", "singular_"):
        assert_allclose(getattr(got, name), getattr(want, name), atol=1e-10 * np.abs(getattr(want, name)).max())
    assert_allclose(got.fit_.rss, want.fit_.rss, atol=1e-12)
