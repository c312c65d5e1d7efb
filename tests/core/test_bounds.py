"""bounds and sum_to, held to the optimality conditions and to answers found in other ways."""

import os
import pickle
import signal
import threading
import time
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator
from support.exact import decimals, solve
from support.problems import conditioned, dummies, plain

from fastlinreg import Fit, LinearRegression, NormalEquations, ols, reference, ridge
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import one_thread

SEEDS = int(os.environ.get("BOUNDS_SEEDS", 300))


def assert_optimal(fit, X, y, low, high, total=None, alpha=0.0, weights=None, centered=True, tolerance=1e-10):
    coef, weights = fit.coef, np.ones(len(X)) if weights is None else weights
    assert ((low <= coef) & (coef <= high)).all()
    x_means, y_mean = (np.average(values, 0, weights) * centered for values in (X, y))
    assert abs(fit.intercept - (y_mean - x_means @ coef)) <= tolerance * (abs(y_mean) + abs(x_means) @ abs(coef))
    A, b = (X - x_means) * weights[:, None] ** 0.5, (y - y_mean) * weights**0.5
    norms = np.sqrt(np.square(A).sum(axis=0) + alpha) + 1e-4 * abs(x_means)
    noise = tolerance * norms * (np.linalg.norm(b) + norms @ abs(coef))
    downhill = (b - A @ coef) @ A - alpha * coef
    rise = (downhill - noise)[coef < high].max(initial=-np.inf)
    fall = (-downhill - noise)[coef > low].max(initial=-np.inf)
    if total is None:
        assert max(rise, fall) <= 0
    else:
        assert rise + fall <= 0
        assert abs(coef.sum() - total) <= 1e-14 * abs(coef).sum()


def random_limits(rng, features):
    kind = rng.integers(5)
    low, high = np.sort(rng.normal(size=(2, features)) * 10 ** rng.uniform(-2, 1), axis=0)
    if kind == 0:
        low[rng.random(features) < 0.3], high[rng.random(features) < 0.3] = -np.inf, np.inf
    elif kind == 1:
        high = np.where(rng.random(features) < 0.3, low, high)
    else:
        low[:], high[:] = [(0, np.inf), (0, 0.25), (-np.inf, np.inf)][kind - 2]
    point = rng.choice([0, 0.25, 1], features).clip(low, high)
    return low, high, point.sum() if rng.random() < 0.6 else None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_problems_meet_the_optimality_conditions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(crossovers, "MOST_AUGMENTED_FEATURES", rng.choice([0, 500]))
    monkeypatch.setattr(crossovers, "MOST_AUGMENTED_FEATURES_PER_ROW", 0)
    rows, features = rng.integers(3, rng.choice([12, 150])), rng.integers(1, rng.choice([6, 20, 90]))
    X = conditioned(rows, features, 10 ** rng.choice([0, 2, 8]), seed=seed) + rng.normal(size=features)
    if rng.random() < 0.3:
        X = np.c_[X, dummies(rows, 3, seed=seed), X[:, 0], -2 * X[:, -1], np.ones(rows), np.zeros(rows)]
    y = X @ rng.choice([0, 0.25, 1, -1], X.shape[1]) + rng.normal(size=rows) * rng.choice([0, 1e-3, 3])
    X = X * 10 ** (rng.uniform(-1, 1, X.shape[1]) * rng.choice([0, 0, 2, 9]))
    low, high, total = random_limits(rng, X.shape[1])
    alpha, centered = rng.choice([0, 0, 1e-4, 10]), bool(rng.random() < 0.7)
    weights = np.arange(rows) % 4 if rng.random() < 0.3 else None
    fit = ridge(X, y, alpha, sample_weight=weights, fit_intercept=centered, bounds=(low, high), sum_to=total)
    assert_optimal(fit, X, y, low, high, total, alpha, weights, centered)


def exact_on_face(X, y, coef, low, high, total):
    """Solve for the free slopes in many digits, and check that releasing no other would help."""
    free = (low < coef) & (coef < high)
    with localcontext(prec=120):
        A, b, x = decimals(X), decimals(y), decimals(np.where(free, 0, coef))
        system, right, multiplier = A[:, free].T @ A[:, free], (b - A @ x) @ A[:, free], 0
        if total is not None:
            ones = decimals(np.ones(free.sum()))
            system, right = np.block([[system, ones[:, None]], [ones, 0]]), np.r_[right, Decimal(total) - x.sum()]
        solved = solve(system, right[:, None])[:, 0]
        x[free], multiplier = solved[: free.sum()], 0 if total is None else solved[-1]
        downhill = ((b - A @ x) @ A - multiplier).astype(float)
    assert (downhill[coef == low] <= 0).all() and (downhill[coef == high] >= 0).all()
    return x.astype(float)


@pytest.mark.parametrize("total", [None, 5.0])
@pytest.mark.parametrize("condition", [1e2, 1e6, 1e9])
def test_the_condition_number_is_not_squared(condition, total):
    X, truth = conditioned(60, 8, condition), np.array([0.5, 1, 0.75, 0.25, 0.5, 0.5, 0.5, 1])
    y, low = X @ truth, np.r_[0.5 + 1e-4, np.zeros(7)]
    coef = ols(X, y, fit_intercept=False, bounds=(low, 2), sum_to=total).coef
    assert coef[0] == low[0]
    assert_allclose(coef, exact_on_face(X, y, coef, low, 2, total), rtol=0, atol=1e-14 * condition)


@pytest.mark.parametrize("alpha", [0.0, [0.0, 1e-30]])
def test_bounds_that_tame_an_ill_conditioned_x_give_an_accurate_answer(alpha):
    X, Y = conditioned(60, 8, 1e12), plain(60, targets=2)[1]
    coef = ridge(X, Y, alpha, fit_intercept=False, bounds=(-5, 5)).coef[0]
    assert (abs(coef) < 5).any()
    assert_allclose(coef, exact_on_face(X, Y[:, 0], coef, -5, 5, None), rtol=1e-11)


@pytest.mark.parametrize("total", [None, 1.0])
@pytest.mark.parametrize("seed", range(20))
def test_columns_in_wildly_different_units(seed, total):
    X, y = plain(50, 6, seed=seed)
    X *= np.random.default_rng(seed).permutation([1e-12, 1e-6, 1, 1, 1e6, 1e12])
    coef = ols(X, y, fit_intercept=False, bounds=(-0.5, 0.7), sum_to=total).coef
    assert_allclose(coef, exact_on_face(X, y, coef, -0.5, 0.7, total), rtol=1e-11)


@pytest.mark.parametrize("total", [None, 1.0])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-300, 1e-300), (1e300, 1e300), (1e-150, 1e100), (1e200, 1e-50)])
@pytest.mark.parametrize("shape", [(50, 6), (8, 80)])
def test_extreme_units(shape, x_unit, y_unit, total):
    (X, y), ratio = plain(*shape), y_unit / x_unit
    want = ols(X, y, bounds=(-0.02, 0.4), sum_to=total).predict(X)
    fit = ols(X * x_unit, y * y_unit, bounds=(-0.02 * ratio, 0.4 * ratio), sum_to=total and total * ratio)
    assert_allclose(fit.predict(X * x_unit) / y_unit, want, rtol=1e-10)
    assert fit.coef.min() == -0.02 * ratio


@pytest.mark.parametrize("features", [1, 3, 4, 7, 8, 9, 33])
def test_agrees_with_scipy_and_the_reference(features):
    X, y = plain(80, features)
    coef = ols(X, y, fit_intercept=False, bounds=(-0.3, 1)).coef
    assert_allclose(coef, optimize.lsq_linear(X, y, (-0.3, 1), method="bvls", tol=1e-14).x, atol=1e-11)
    assert_allclose(coef, reference.bounded(X, y, -0.3, 1), atol=1e-11)
    coef = ols(X, y, fit_intercept=False, bounds=(-0.3, 1), sum_to=0.9).coef
    assert_allclose(coef, reference.bounded(X, y, -0.3, 1, 0.9), atol=1e-11)


def test_many_targets_do_not_depend_on_each_other_or_on_the_threads():
    X, Y = plain(60, 10, targets=5000)
    totals = np.linspace(0, 3, 5000)
    coef = ols(X, Y, bounds=(0, 0.5), sum_to=totals).coef
    with one_thread():
        assert_allclose(ols(X, Y, bounds=(0, 0.5), sum_to=totals).coef, coef, atol=1e-13)
    for t in range(0, 5000, 499):
        assert_allclose(coef[t], ols(X, Y[:, t], bounds=(0, 0.5), sum_to=totals[t]).coef, atol=1e-12)
    assert_array_equal(LinearRegression(positive=True).fit(X, Y).coef_, ols(X, Y, bounds=(0, None)).coef)


@pytest.mark.parametrize("shape", [(60, 5), (9, 70), (9, 600)])
def test_each_target_has_its_own_alpha_sum_and_gaps(shape):
    (X, Y), alphas, totals = plain(*shape, targets=4), [0, 1, 30, 1], [1, 0.5, -0.2, 2]
    Y[0, 1] = Y[1, 2] = Y[1, 3] = np.nan
    fit = ridge(X, Y, alphas, bounds=(-0.1, 0.6), sum_to=totals, nan_policy="omit")
    for t, kept in enumerate(~np.isnan(Y.T)):
        one = Fit()
        one.coef, one.intercept = fit.coef[t], fit.intercept[t]
        assert fit.nobs[t] == kept.sum()
        assert_optimal(one, X[kept], Y[kept, t], -0.1, 0.6, totals[t], alphas[t])


@pytest.mark.parametrize("seed", range(40))
def test_a_wide_ridge_that_starts_from_its_dual(seed, monkeypatch):
    monkeypatch.setattr(crossovers, "MOST_AUGMENTED_FEATURES", 0)
    rng, (X, y) = np.random.default_rng(seed), plain(7, 30, seed=seed)
    X *= 10 ** (rng.uniform(-1, 1, 30) * rng.choice([0, 9]))
    (low, high, total), alpha = random_limits(rng, 30), rng.choice([1e-12, 1, 1e60])
    assert_optimal(ridge(X, y, alpha, bounds=(low, high), sum_to=total), X, y, low, high, total, alpha)


@pytest.mark.parametrize("shape", [(60, 5), (9, 70)])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_streams_dask_sparse_x_and_a_basis(shape, alpha):
    da = pytest.importorskip("dask.array")
    (X, y), limits = plain(*shape), {"bounds": (0, 0.4), "sum_to": 1}
    stream = NormalEquations().update(X[:4], y[:4]).update(X[4:], y[4:])
    for fit in (
        stream.ridge(alpha, **limits) if alpha else stream.ols(**limits),
        ridge(da.from_array(X, (5, -1)), da.from_array(y, 5), alpha, **limits),
        ridge(sparse.csr_array(X), y, alpha, **limits),
        pickle.loads(pickle.dumps(ridge(X, y, alpha, **limits))),
    ):
        assert_optimal(fit, X, y, 0, 0.4, 1, alpha)
    assert_optimal(ridge(X, y, alpha, basis=np.sin, **limits), np.sin(X), y, 0, 0.4, 1, alpha)


@pytest.mark.parametrize("shape", [(60, 5), (9, 70)])
def test_bounds_that_do_not_bind_leave_the_least_norm_answer(shape):
    X, y = plain(*shape)
    X = np.c_[X, X[:, 0]]
    assert_allclose(ols(X, y, bounds=(-1e3, 1e3)).coef, ols(X, y).coef, atol=1e-13)


def test_a_sum_identifies_a_full_set_of_dummies():
    X = dummies(90, 4)
    fit = ols(X, X @ [1, 2, 4, 9], sum_to=0)
    assert_allclose(np.r_[fit.coef, fit.intercept], [-3, -2, 0, 5, 4], atol=1e-13)


def test_a_constant_column_stays_nearest_to_zero_or_takes_up_the_sum():
    X, y = plain()
    wider = np.c_[X, np.full(len(X), 0.1)]
    for alpha in (0, 1):
        assert ridge(wider, y, alpha, bounds=(-0.1, 0.1)).coef[-1] == 0
        assert ridge(wider, y, alpha, bounds=(0.05, 0.1)).coef[-1] == 0.05
    assert_allclose(ols(wider, y, sum_to=7).coef[:-1], ols(X, y).coef, rtol=1e-12)
    assert ols(np.ones((5, 2)), y[:5], bounds=(0, 0.75), sum_to=1).coef.sum() == 1


@pytest.mark.parametrize(("features", "cap"), [(3, 1 / 3), (10, 0.1), (49, 1 / 49), (30, 0.1)])
def test_a_corner_is_met_exactly(features, cap):
    X, _ = plain(200, features)
    coef = ols(X, X @ np.arange(features) * 100, bounds=(0, cap), sum_to=1).coef
    assert set(coef) <= {0, cap} and np.count_nonzero(coef) == round(1 / cap)


@pytest.mark.parametrize(
    ("limits", "dtype"),
    [
        ({"bounds": (0, 0.25)}, np.float32),
        ({"bounds": (0, None), "sum_to": 1}, np.float32),
        ({"bounds": (-0.1, 0.1)}, np.float64),
        ({"sum_to": 1e-3}, np.float64),
    ],
)
def test_float32_is_kept_only_if_the_limits_survive(limits, dtype):
    X, y = plain(200, 8)
    narrow = X.astype(np.float32)
    coef, want = ols(narrow, y, **limits).coef, ols(narrow.astype(float), y, **limits).coef
    assert coef.dtype == dtype
    assert_allclose(coef, want, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": (1, 0)}, ValueError, "bounds of feature 0"),
        ({"bounds": ([0, 0, np.inf, 0], None)}, ValueError, "bounds of feature 2"),
        ({"bounds": (0, 0.2), "sum_to": 1}, ValueError, "sums from 0.0 to 0.8"),
        ({"bounds": (0, None), "sum_to": -1e-300}, ValueError, "sums from 0.0 to inf"),
        ({"bounds": (np.nan, 1)}, ValueError, "NaN"),
        ({"bounds": (0, [1, 2])}, ValueError, "each of the 4 features"),
        ({"bounds": 0}, TypeError, "a pair"),
        ({"bounds": [(0, 1)] * 4}, TypeError, "a pair"),
        ({"bounds": ("0", 1)}, TypeError, "only numbers"),
        ({"bounds": (pd.Series(0.0, list("bacd")), None)}, ValueError, "same order"),
        ({"sum_to": np.inf}, ValueError, "finite"),
        ({"sum_to": [1, 2]}, ValueError, "each of the 1 targets"),
        ({"sum_to": 1, "solver": "cg"}, ValueError, "cannot keep to"),
        ({"sum_to": 1, "cov_type": "HC1"}, ValueError, "no standard errors"),
        ({"sum_to": 1, "use_t": False}, ValueError, "no standard errors"),
    ],
)
def test_bad_limits_are_refused(options, error, message):
    X, y = plain()
    with pytest.raises(error, match=message):
        ols(pd.DataFrame(X, columns=list("abcd")), y, **options)


def test_x_that_cannot_take_limits_is_refused(monkeypatch):
    X, y = plain()
    with pytest.raises(ValueError, match="stack takes no bounds"):
        ridge(X[None], y[None], sum_to=1)
    with pytest.raises(TypeError, match="LinearOperator"):
        ols(aslinearoperator(X), y, sum_to=1)
    with pytest.raises(ValueError, match="within a factor of 1e100"):
        ols(X * [1e-80, 1, 1, 1e80], y, sum_to=1)
    monkeypatch.setattr(crossovers, "MOST_DIRECT_OLS_FEATURES", 0)
    with pytest.raises(ValueError, match="takes only bounds"):
        ols(sparse.csr_array(X), y, bounds=(0, 1))
    assert ols(sparse.csr_array(X), y, bounds=(0, None)).method == "cg"
    assert ols(sparse.csr_array(X), y, bounds=(0, 1), solver="direct").method == "bvls"


def test_ctrl_c_ends_the_work_and_not_just_the_wait(request):
    X, Y = plain(400, 3000, targets=60)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    give_up = time.monotonic() + 30
    with pytest.raises(KeyboardInterrupt):
        while time.monotonic() < give_up:
            ols(X, Y, bounds=(0, 0.01))
    deadline = time.monotonic() + 10
    while any(thread.name == "fastlinreg-detached" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
